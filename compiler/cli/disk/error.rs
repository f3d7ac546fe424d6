//! The errors of reading and writing files.

use std::io;
use std::path::{Path, PathBuf};

use polc_syntax::text::quote;

/// Why a file cannot be read. The message does not name the file; [`cannot_read`] adds that.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{}", reason(.0))]
    Io(#[from] io::Error),
    #[error("it must be smaller than the limit of {} MiB", limit >> 20)]
    TooLarge { limit: usize },
    #[error("it is not UTF-8 text")]
    NotUtf8 {
        /// The text before the first invalid byte.
        valid_prefix: String,
    },
    #[error("it is not a regular file")]
    NotRegular,
    #[error("its name is not UTF-8")]
    NameNotUtf8,
    #[error("a build there has not finished; if it was killed, run `polc build` again")]
    UnfinishedBuild,
    #[error("there are more than the limit of {limit} entries")]
    TooManyEntries { limit: usize },
}

impl ReadError {
    /// The part of the file that could be decoded.
    pub fn valid_prefix(&self) -> &str {
        if let Self::NotUtf8 { valid_prefix } = self { valid_prefix } else { "" }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error("cannot read {}: {source}", quoted(path))]
    Read { path: PathBuf, source: ReadError },
    #[error("cannot read {}: {source}", quoted(path))]
    Parse { path: PathBuf, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot {action} {}: {}", quoted(path), reason(source))]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot write to a temporary directory: {}", reason(.0))]
    Temporary(#[source] io::Error),
    #[error("{} exists already, and polc replaces no policy; move it away first", quoted(.0))]
    PolicyExists(PathBuf),
}

pub fn cannot_read(path: impl AsRef<Path>, reason: impl Into<ReadError>) -> DiskError {
    DiskError::Read { path: path.as_ref().into(), source: reason.into() }
}

pub fn cannot_parse(path: impl AsRef<Path>, error: impl std::error::Error + Send + Sync + 'static) -> DiskError {
    DiskError::Parse { path: path.as_ref().into(), source: Box::new(error) }
}

/// For `map_err`. `action` is a verb, such as "open".
pub fn cannot(action: &'static str, path: impl AsRef<Path>) -> impl Fn(io::Error) -> DiskError {
    move |source| DiskError::Io { action, path: path.as_ref().into(), source }
}

/// A path as messages show it.
pub fn quoted(path: &Path) -> String {
    quote(&path.to_string_lossy())
}

/// An I/O error's message without its number. The system's own words are put in lower case. The rest of a custom error
/// keeps its case, since it may name a file.
pub fn reason(error: &io::Error) -> String {
    let message = error.to_string();
    match message.split_once(" (os error") {
        Some((start, _)) => {
            let (context, description) = start.split_at(start.rfind(": ").unwrap_or(0));
            context.to_owned() + &description.to_lowercase()
        }
        None if error.get_ref().is_some() => message,
        None => message.to_lowercase(),
    }
}
