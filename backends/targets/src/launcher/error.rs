//! Why `polc run` cannot plan a sandbox.

use polc_syntax::text::quote;

use crate::files::LayoutError;
use crate::tree::TreeError;

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("there is no file tree to run in")]
    NoTree,
    #[error("there cannot be a scratch directory at {}", quote(.0))]
    ScratchNotAllowed(String),
    #[error("{} is no directory, so it cannot be a scratch one", quote(.0))]
    ScratchNotDirectory(String),
    #[error(
        "the scratch directory {} is missing, and polc creates nothing in your tree; make it with mkdir",
        quote(.0)
    )]
    ScratchMissing(String),
    #[error("a `socket` grant reaches more than the limit of {limit} files")]
    TooManySocketEntries { limit: usize },
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Tree(#[from] TreeError),
}
