//! What a terminal can show safely: colour, escape sequences and text from outside.

use std::io::{self, IsTerminal};

use polc_syntax::text;

/// Where rendered text will be written.
#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
    #[cfg(test)]
    File,
}

impl Stream {
    pub fn has_colour(self) -> bool {
        let is_terminal = match self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::Stderr => io::stderr().is_terminal(),
            #[cfg(test)]
            Self::File => false,
        };
        is_terminal && understands_escapes() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
    }
}

pub fn understands_escapes() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Escapes the control characters within each line, and keeps the line breaks.
pub fn visible_lines(text: &str) -> String {
    text.lines().map(text::visible).collect::<Vec<_>>().join("\n")
}
