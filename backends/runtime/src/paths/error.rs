//! Why the paths of a call cannot be followed or may not be touched.

use std::path::PathBuf;

use polc_core::eval::shell::ShellError;
use polc_syntax::text::quote;

use crate::system::quote_path;

/// A path has too many symbolic links, or one in `/proc`.
#[derive(Debug, thiserror::Error)]
#[error("where {} leads cannot be told", quote_path(.0))]
pub struct LinkError(pub(super) PathBuf);

/// Why a call is denied whatever the rules say.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Shell(#[from] ShellError),
    #[error(transparent)]
    Globs(#[from] ignore::Error),
    #[error("{} is another Unicode form of {}; use that", quote(.name), quote(.stored))]
    UnicodeVariant { name: String, stored: String },
    #[error("a link leads to a name that is not UTF-8")]
    NotUtf8,
    #[error("it has more than the limit of {limit} words that could be paths")]
    TooManyPaths { limit: usize },
    #[error("it would search more than the limit of {limit} files; give a narrower `path`")]
    TooManyFiles { limit: usize },
    #[error(
        "it writes to a path that the shell computes, which could be polc's own; write the path out in full, or set its variable earlier in the same command"
    )]
    ComputedWrite,
    #[error("`polc audit` reads polc's log, which no tool may read")]
    ReadsAuditLog,
    #[error("{} belongs to polc's state, and no tool may read or change it", quote(.0))]
    TouchesState(String),
    #[error("{} belongs to polc's state, and no tool may read or change it; give a narrower path or pattern", quote_path(.0))]
    SearchesState(PathBuf),
    #[error("{} belongs to polc, and no tool may change it", quote(.0))]
    ChangesOwnFile(String),
    #[error("{} belongs to polc, and only a tool or a command that is known just to read it may name it", quote(.0))]
    NamesOwnFile(String),
}
