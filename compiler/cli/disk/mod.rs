//! Everything that reads or writes files. Errors are plain sentences.

pub mod artifacts;
mod atomic;
pub mod checkout;
pub mod discovery;
mod git;
pub mod launcher;
pub mod output;
pub mod policies;
pub mod rewriting;
pub mod snapshot;
mod temporary;
pub mod tree;

use std::io::ErrorKind;
use std::path::Path;

use polc_syntax::text::quote;

pub fn cannot_read(path: impl AsRef<Path>, reason: &str) -> String {
    format!("cannot read {}: {reason}", quote(&path.as_ref().to_string_lossy()))
}

/// Reads a file that a flag names.
pub fn parse<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
    policies::read_text(path).and_then(|text| parse(&text)).map_err(|why| cannot_read(path, &why))
}

/// Writes a policy that is not there yet. Half of one may lack its restrictions, so none is left behind.
pub fn create(path: &Path, text: &str) -> Result<(), String> {
    atomic::create(path, text.as_bytes()).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => in_the_way(path),
        _ => format!("cannot write {}: {}", quote(&path.to_string_lossy()), reason(&error)),
    })
}

pub fn in_the_way(path: &Path) -> String {
    format!("{} exists already, and polc replaces no policy; move it away first", quote(&path.to_string_lossy()))
}

/// An I/O error without its number.
pub fn reason(error: &std::io::Error) -> String {
    let message = error.to_string();
    message.split(" (os error").next().unwrap_or(&message).to_lowercase()
}
