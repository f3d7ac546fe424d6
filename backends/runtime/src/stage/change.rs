//! One change that a stage would make in the real tree.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

#[derive(Clone, PartialEq)]
pub enum Content {
    /// The mode always lets the owner use the directory.
    Directory {
        mode: u32,
    },
    /// `source` is the file that has the bytes.
    File {
        source: PathBuf,
        mode: u32,
    },
    Link(PathBuf),
    /// A pipe or a socket.
    Special,
}

pub struct Change {
    pub path: PathBuf,
    pub before: Option<Content>,
    pub after: Option<Content>,
    /// Whether the real entry has changed since the run began.
    pub has_conflict: bool,
}

pub(super) fn examine(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some),
    }
}
