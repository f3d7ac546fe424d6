//! The formatter. It changes blanks and nothing else, and never breaks or joins a line. `docs/editor.md` has the style.

mod columns;
mod lines;

use self::lines::BLANKS;
use super::parser;
use super::trace::Lexeme;
use crate::diagnostic::{Code, Diagnostic};
use crate::limits;
use crate::source::{FileId, Span};

/// `text` has plain line ends and no byte-order mark. The errors are placed in it as in [`FileId::ROOT`].
pub fn format(text: &str) -> Result<String, Vec<Diagnostic>> {
    let refusal = |code, at: usize, message| vec![Diagnostic::new(code, Span::new(FileId::ROOT, at..at), message)];
    let within_limit = |text: &str, verb: &str| {
        let message = format!("this file {verb} larger than the limit of {} MiB", limits::FILE_BYTES >> 20);
        if text.len() > limits::FILE_BYTES { Err(refusal(Code::TooLarge, 0, message)) } else { Ok(()) }
    };
    within_limit(text, "is")?;
    let (before, errors) = parser::trace(text);
    if !errors.is_empty() {
        return Err(errors);
    }
    let formatted = columns::join(lines::of(text, &before.lexemes));
    within_limit(&formatted, "would become")?;

    // A blank can matter: `sum-1` subtracts, and `sum - 1` starts an aggregate.
    let (after, errors) = parser::trace(&formatted);
    let (old, new) = (&before.lexemes, &after.lexemes);
    let kept = old.iter().zip(new).take_while(|(old, new)| (old.text, old.role) == (new.text, new.role)).count();
    let is_whole = errors.is_empty() && kept == old.len() && kept == new.len();
    if !is_whole || !comments(text, old).eq(comments(&formatted, new)) {
        let message = "with the usual spacing this would read differently; rename what is named like a keyword";
        return Err(refusal(Code::Syntax, old.get(kept).map_or(0, |lexeme| lexeme.start), message.to_owned()));
    }
    Ok(formatted)
}

/// Each comment, with the number of tokens before it.
fn comments<'t>(text: &'t str, lexemes: &[Lexeme]) -> impl Iterator<Item = (usize, &'t str)> {
    let starts = std::iter::once(0).chain(lexemes.iter().map(Lexeme::end));
    let ends = lexemes.iter().map(|lexeme| lexeme.start).chain([text.len()]);
    let lines = starts.zip(ends).enumerate().flat_map(move |(index, (start, end))| {
        text[start..end].split('\n').map(move |line| (index, line.trim_matches(BLANKS)))
    });
    lines.filter(|(_, comment)| !comment.is_empty())
}
