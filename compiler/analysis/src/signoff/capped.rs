//! Lists and statements as the sign-off report has them: cut to a size that a person can read.

use polc_syntax::source::{Origin, Sources};
use polc_syntax::text;
use serde::Serialize;

/// Of a statement or a pattern, in characters.
const LONGEST_TEXT: usize = 400;

/// The start of a list that grows with the policy.
#[derive(Serialize)]
pub struct Capped<T> {
    pub shown: Vec<T>,
    pub left_out: usize,
}

#[derive(Serialize, PartialEq)]
pub struct Statement {
    pub file: String,
    pub line: usize,
    pub text: String,
}

impl<T> Capped<T> {
    /// Calls `make` only for the items that are shown.
    pub fn of<S>(all: impl IntoIterator<Item = S>, most: usize, make: impl FnMut(S) -> T) -> Self {
        let mut all = all.into_iter();
        Self { shown: all.by_ref().take(most).map(make).collect(), left_out: all.count() }
    }
}

impl Statement {
    pub fn of(origin: &Origin, sources: &Sources) -> Self {
        let span = origin.span;
        Self {
            file: sources.file(span.file).name.clone(),
            line: sources.line(span),
            text: shortened(&origin.summary()),
        }
    }

    pub fn location(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

pub fn shortened(text: &str) -> String {
    text::shorten(text, LONGEST_TEXT)
}
