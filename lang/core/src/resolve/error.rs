//! The errors of resolution that have no place in a file, and so cannot be diagnostics.

use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::limits;
use polc_syntax::source::Span;
use polc_syntax::text::quote;

use crate::document::LoaderError;

#[derive(Debug, thiserror::Error)]
pub enum ResolveError {
    #[error("cannot read {}: {source}", quote(.name))]
    UnreadableRoot { name: String, source: OpenError },
    /// The value of `workspace` or `home`.
    #[error("`{name}` must be an absolute path without `..`, not {}", quote(.value))]
    InvalidAnchor { name: &'static str, value: String },
    #[error("{}", Diagnostic::unknown("param", .name, Span::default(), known.iter().map(String::as_str)).one_line())]
    UnknownParam { name: String, known: Vec<String> },
}

/// Why a file cannot be added to a policy.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the policy has more than the limit of {} files", limits::FILES)]
    TooManyFiles,
    #[error("{0}")]
    Loader(#[from] LoaderError),
}
