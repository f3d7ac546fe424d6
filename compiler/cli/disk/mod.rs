//! Reads and writes files, and runs git.

pub mod artifacts;
mod atomic;
pub mod checkout;
pub mod discovery;
mod error;
mod git;
pub mod in_place;
pub mod launcher;
pub mod lookalikes;
pub mod output;
pub mod policies;
pub mod queries;
pub mod snapshot;
mod temporary;
pub mod tree;

use std::io::ErrorKind;
use std::path::Path;

pub use self::error::{DiskError, ReadError, cannot, cannot_parse, cannot_read, quoted, reason};

/// Reads and parses a text file that a flag names.
pub fn parse<T, E>(path: &Path, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T, DiskError>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let text = policies::read_text(path).map_err(|error| cannot_read(path, error))?;
    parse(&text).map_err(|error| cannot_parse(path, error))
}

/// Writes a policy that does not exist yet. Half of a policy may lack its restrictions, so the write is atomic.
pub fn create(path: &Path, text: &str) -> Result<(), DiskError> {
    atomic::create(path, text.as_bytes()).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => DiskError::PolicyExists(path.into()),
        _ => cannot("write", path)(error),
    })
}
