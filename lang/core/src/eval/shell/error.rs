//! Why a command line cannot be expanded.

use polc_syntax::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShellError {
    #[error("it has more than the limit of {} commands and redirections", limits::PARTS_OF_REQUEST)]
    TooManyParts,
    #[error("its words expand to more than the limit of {limit} names; use narrower patterns")]
    TooManyNames { limit: usize },
}
