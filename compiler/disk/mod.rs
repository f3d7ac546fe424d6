//! Everything that reads or writes files. Errors are plain sentences.

pub mod artifacts;
pub mod discovery;
pub mod git;
pub mod output;
pub mod policies;
pub mod rewriting;
pub mod tree;

use std::path::Path;

use polc_lang::text::quote;

pub fn cannot_read(path: impl AsRef<Path>, reason: &str) -> String {
    format!("cannot read {}: {reason}", quote(&path.as_ref().to_string_lossy()))
}

/// An I/O error without its number.
pub fn reason(error: &std::io::Error) -> String {
    let message = error.to_string();
    message.split(" (os error").next().unwrap_or(&message).to_lowercase()
}
