//! The commands of `xargs -I` and `find -exec`, in which a placeholder stands for a name that the program finds.

use super::words::{Count, Word};

/// The command after `xargs -I`, if every option is understood.
pub fn command_of_xargs(arguments: &[Word]) -> Option<Vec<Word>> {
    let (mut words, mut placeholders, mut may_append) = (arguments.iter(), Vec::new(), false);
    while let Some(option) = words.as_slice().first()?.literal()?.strip_prefix('-') {
        words.next().filter(|_| !option.is_empty())?;
        let option = match option {
            "-" => break,
            "-null" | "-no-run-if-empty" | "-verbose" => continue,
            letters => letters.trim_start_matches(['0', 'r', 't', 'x']),
        };
        let Some((letter, attached)) = option.split_at_checked(1) else {
            option.is_empty().then_some(())?;
            continue;
        };
        let mut value =
            || if attached.is_empty() { words.next().cloned() } else { Some(Word::Literal(attached.to_owned())) };
        match letter {
            "i" => placeholders.push(if attached.is_empty() { "{}" } else { attached }.to_owned()),
            "I" => placeholders.push(value()?.literal()?.to_owned()),
            "L" | "P" | "a" | "d" | "n" | "s" => {
                value().filter(Word::is_single)?;
                // These undo an earlier `-I`.
                may_append |= matches!(letter, "L" | "n") && !placeholders.is_empty();
            }
            _ => return None,
        }
    }
    let [placeholder] = &placeholders[..] else { return None };
    let command = words.map(|word| filled_in(word, placeholder, "", Count::One));
    (!placeholder.is_empty()).then(|| command.chain(may_append.then_some(Word::ANYTHING)).collect())
}

/// The command of one of find's actions. `arguments` are all of find's.
pub fn command_of_find(arguments: &[Word], action: &Word, command: &[Word]) -> Vec<Word> {
    let is_operator = |word: &&Word| word.start().starts_with('-') || matches!(word.literal(), Some("(" | "!"));
    let mut starts = arguments.iter().take_while(|word| !is_operator(word)).map(Word::start);
    // Each name starts with one of the paths that find is given, unless the action moves to its directory.
    let first = starts.next().filter(|_| matches!(action.literal(), Some("-exec" | "-ok"))).unwrap_or_default();
    let shared = starts.fold(first, |shared, other| {
        let length = shared.chars().zip(other.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum();
        &shared[..length]
    });
    let count = if arguments.iter().any(|word| word.may_be("+")) { Count::Alike } else { Count::One };
    // A tilde or a slash at the end may not reach the names as it is written.
    let shared = shared.split('~').next().unwrap_or_default().trim_end_matches('/');
    command.iter().map(|word| filled_in(word, "{}", shared, count)).collect()
}

/// A word in which each placeholder is replaced by text that starts with `prefix`.
fn filled_in(word: &Word, placeholder: &str, prefix: &str, count: Count) -> Word {
    match word {
        Word::Literal(text) => match text.split_once(placeholder).zip(text.rsplit_once(placeholder)) {
            Some(((start, _), (_, end))) => {
                Word::Computed { start: format!("{start}{prefix}"), end: end.to_owned(), count, is_number: false }
            }
            None => word.clone(),
        },
        // A placeholder may be partly in what the shell computes.
        Word::Computed { start, end, count, .. } => {
            let is_part = |c: char| placeholder.contains(c);
            let (start, end) = (start.split(is_part).next(), end.rsplit(is_part).next());
            let (start, end) = (start.unwrap_or_default().to_owned(), end.unwrap_or_default().to_owned());
            Word::Computed { start, end, count: *count, is_number: false }
        }
    }
}
