//! Programs that are given a command to run. Patterns see through plain wrappers themselves; these need a parser.

use super::words::{Count, Word, Words};
use crate::pattern::command;

const SHELLS: &[&str] = &["ash", "bash", "dash", "fish", "ksh", "mksh", "sh", "zsh"];
/// They hand the value of `-c` to a shell.
const WITH_COMMAND_OPTION: &[&str] = &["flock", "runuser", "script", "su"];

pub enum Launched {
    Script(String),
    Command(Words),
}

fn anything() -> Vec<Launched> {
    vec![Launched::Command(Words::any_command())]
}

/// What a command runs in turn. `words` start at its program.
pub fn launched(words: &[Word]) -> Vec<Launched> {
    let is_wrapped = words.first().and_then(Word::program).is_some_and(command::is_wrapper);
    // A wrapper's options are not known, so any later word may be the program.
    let starts = 0..if is_wrapped { words.len() } else { words.len().min(1) };
    let mut found = Vec::new();
    for start in starts {
        found.extend(
            words[start].program().map(|program| launched_by(program, &words[start + 1..])).unwrap_or_default(),
        );
        if found.len() > crate::limits::NESTING {
            return anything();
        }
    }
    found
}

fn launched_by(program: &str, arguments: &[Word]) -> Vec<Launched> {
    let is_option = |word: &&Word| word.literal().is_some_and(|text| text.starts_with('-'));
    match program {
        "eval" => script(arguments.strip_prefix(&[Word::Literal("--".into())]).unwrap_or(arguments)),
        "trap" | "watch" => arguments
            .iter()
            .filter(|word| !is_option(word))
            .flat_map(|word| script(std::slice::from_ref(word)))
            .collect(),
        "env" => option_value(arguments, 'S', "--split-string")
            .map(|(value, rest)| script(&[&[Word::Literal("env".into()), value], rest].concat()))
            .unwrap_or_default(),
        "xargs" => {
            let is_replacing = arguments
                .iter()
                .filter_map(Word::literal)
                .any(|text| ["-I", "-i", "--replace"].iter().any(|option| text.starts_with(option)));
            let filled = |word: &Word| if is_replacing { filled_in(word) } else { word.clone() };
            let words =
                [Word::Literal("xargs".into())].into_iter().chain(arguments.iter().map(filled)).chain([Word::ANYTHING]);
            vec![Launched::Command(Words(words.collect()))]
        }
        "find" => {
            let actions =
                arguments.split(|word| matches!(word.literal(), Some("-exec" | "-execdir" | "-ok" | "-okdir"))).skip(1);
            let command = |action: &[Word]| {
                action.iter().take_while(|word| !matches!(word.literal(), Some(";" | "+"))).map(filled_in).collect()
            };
            let with_inner = |words: Vec<Word>| launched(&words).into_iter().chain([Launched::Command(Words(words))]);
            actions.map(command).flat_map(with_inner).collect()
        }
        _ if SHELLS.contains(&program) => shell(arguments),
        _ if WITH_COMMAND_OPTION.contains(&program) => {
            option_value(arguments, 'c', "--command").map(|(value, _)| script(&[value])).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

/// `{}` stands for a name that the program finds.
fn filled_in(word: &Word) -> Word {
    match word.literal().and_then(|text| text.split_once("{}").zip(text.rsplit_once("{}"))) {
        Some(((start, _), (_, end))) => {
            Word::Computed { start: start.to_owned(), end: end.to_owned(), count: Count::Alike }
        }
        None => word.clone(),
    }
}

/// The words, joined and parsed again.
fn script(words: &[Word]) -> Vec<Launched> {
    let texts: Option<Vec<&str>> = words.iter().map(Word::literal).collect();
    texts.map_or_else(anything, |texts| vec![Launched::Script(texts.join(" "))])
}

/// The value of an option in any of its spellings, and the words after it.
fn option_value<'w>(arguments: &'w [Word], short: char, long: &str) -> Option<(Word, &'w [Word])> {
    arguments.iter().enumerate().find_map(|(at, word)| {
        let text = word.literal()?;
        let attached = match text.strip_prefix("--") {
            Some(_) => {
                let (name, value) = text.split_once('=').unwrap_or((text, ""));
                (name.len() > 2 && long.starts_with(name)).then_some(value)?
            }
            None => text.strip_prefix('-')?.split_once(short)?.1,
        };
        let rest = &arguments[at + 1..];
        if attached.is_empty() {
            rest.split_first().map(|(value, rest)| (value.clone(), rest))
        } else {
            Some((Word::Literal(attached.to_owned()), rest))
        }
    })
}

fn shell(arguments: &[Word]) -> Vec<Launched> {
    let (mut has_command, mut reads_input) = (false, false);
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        let Some(text) = word.literal() else { return anything() };
        match text.strip_prefix(['-', '+']) {
            Some("-version" | "-help") => return Vec::new(),
            Some("-rcfile" | "-init-file") => _ = words.next(),
            Some(long) if long.starts_with('-') => {}
            Some(letters) => {
                has_command |= letters.contains('c');
                reads_input |= letters.contains('s');
                letters.matches(['o', 'O']).for_each(|_| _ = words.next());
            }
            None if has_command => return vec![Launched::Script(text.to_owned())],
            None if reads_input || text.starts_with("/dev/") || text.starts_with("/proc/") => break,
            // A script in a file is a program like any other.
            None => return Vec::new(),
        }
    }
    anything()
}
