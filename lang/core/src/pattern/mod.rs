//! The one glob language, and what it means for each kind of pattern: paths, hosts, URLs, names and commands.

pub mod address;
pub mod command;
pub(crate) mod direct;
mod error;
mod final_sigma;
pub mod glob;
pub mod host;
mod language;
mod length;
mod look_around;
mod lowercase;
mod nfa;
pub mod path;
mod quotient;
mod regex;
pub mod url;

pub use error::PatternError;
pub use glob::PatternText;
pub use language::Steps;
pub use language::{Language, States, Step};
pub use regex::Regex;

/// A pattern on commands, as a grant reads it. `~` is not expanded.
pub fn commands(pattern: &str) -> Result<Language, PatternError> {
    command::exact(&PatternText::new(pattern), "~")
}

/// A pattern without separators, as for names and `like`.
pub fn names(text: &PatternText) -> Result<Language, PatternError> {
    let alternatives = glob::expand(text, None)?;
    Ok(Steps::either(alternatives.iter().map(|tokens| glob::steps(tokens, None))).finish())
}

/// A pattern without its braces. `None` if it has a class, or a character that would read as syntax once spelt out.
pub fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let spelt = |token: &glob::Token| match token {
        glob::Token::Char(c) => (!"*?[]{}".contains(*c)).then(|| c.to_string()),
        glob::Token::Class(_) => None,
        glob::Token::Star => Some("*".to_owned()),
        glob::Token::DoubleStar => Some("**".to_owned()),
    };
    let expanded = glob::expand(&PatternText::new(pattern), None).ok()?;
    expanded.iter().map(|tokens| tokens.iter().map(spelt).collect()).collect()
}
