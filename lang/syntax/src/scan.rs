//! A lenient tokenizer, for the jobs that must work on text that does not parse.

use pest::Parser as _;

use crate::grammar::{Grammar, Rule};
use crate::limits;

#[rustfmt::skip]
pub const RESERVED: &[&str] = &[
    "version", "import", "param", "let", "allow", "ask", "deny", "label", "limit", "tool", "task", "rule", "fact",
    "approval", "credential", "sandbox", "assert", "test", "waive",
];

#[derive(Clone, Copy)]
pub struct Token<'t> {
    pub text: &'t str,
    pub start: usize,
    pub starts_line: bool,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_word(&self) -> bool {
        self.text.starts_with(|c: char| c.is_alphabetic() || c == '_')
    }
}

/// The words, strings and other characters from `offset` on, without blanks and comments.
pub fn tokens(text: &str, mut offset: usize) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let mut starts_line = false;
        loop {
            let rest = &text[offset..];
            let first = rest.chars().next()?;
            let until = |ends: fn(char) -> bool| rest.find(ends).unwrap_or(rest.len());
            let length = match first {
                '#' => until(|c| matches!(c, '\n' | '\r')),
                '"' => string_length(rest),
                _ if first.is_alphanumeric() || first == '_' => {
                    until(|c| !(c.is_alphanumeric() || matches!(c, '_' | '-')))
                }
                _ => first.len_utf8(),
            };
            offset += length;
            starts_line |= first == '\n';
            if !matches!(first, '#' | ' ' | '\t' | '\r' | '\n') {
                return Some(Token { text: &rest[..length], start: offset - length, starts_line });
            }
        }
    })
}

/// Up to the closing quote, or to the end of the line if there is none.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        match c {
            '\n' => return at,
            '"' if !is_escaped => return at + 1,
            _ => is_escaped = c == '\\' && !is_escaped,
        }
    }
    text.len()
}

/// The first bracket past the nesting limit. Everything that walks a syntax tree relies on there being none.
pub fn too_deep(text: &str) -> Option<Token<'_>> {
    let mut depth = 0_usize;
    tokens(text, 0).find(|token| {
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limits::NESTING
    })
}

/// A statement without its comments and line breaks.
pub fn on_one_line(text: &str) -> String {
    let mut line = String::new();
    let mut end = 0;
    for token in tokens(text, 0) {
        line.extend([if token.start > end && !line.is_empty() { " " } else { "" }, token.text]);
        end = token.end();
    }
    line
}

/// Whether a request can name this tool without quotes.
pub fn is_bare_operand(text: &str) -> bool {
    [Rule::name, Rule::quantity]
        .into_iter()
        .any(|rule| Grammar::parse(rule, text).is_ok_and(|pairs| pairs.as_str() == text))
}
