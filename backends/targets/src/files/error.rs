//! Why file rules cannot be laid out.

use polc_core::region::OverBudget;

use crate::tree::TreeError;

#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error("{}", OverBudget)]
    OverBudget,
    #[error("the patterns reach more than the limit of {limit} files under `--root`")]
    TooManyEntries { limit: usize },
}
