//! The errors of staging and promoting.

use std::path::PathBuf;

use polc_syntax::text::{quote, visible};

use crate::system::{FileError, RandomError, quote_path};

#[derive(Debug, thiserror::Error)]
pub enum StageError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Random(#[from] RandomError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{} is in use by another polc", quote_path(.0))]
    InUse(PathBuf),
    #[error("{} is not empty; promote or discard it, or name another", quote_path(.0))]
    NotEmpty(PathBuf),
    /// The manifest cannot be read, and the directory holds what an interrupted run or removal left.
    #[error("{source}; to remove what is left of the stage, run `polc promote {} --discard`", visible(&shlex::try_quote(&.directory.to_string_lossy()).unwrap_or_default()))]
    Remnant { directory: PathBuf, source: FileError },
    #[error("{} cannot be staged; only a directory below `/` can", quote(.0))]
    NotStageable(String),
    #[error("{} has been moved or removed since the run", quote_path(.0))]
    RootMoved(PathBuf),
    #[error("cannot change {}: it has changed since the run began", quote_path(.0))]
    Conflict(PathBuf),
    #[error("the stage is nested deeper than the limit of {limit} directories")]
    TooDeep { limit: usize },
}
