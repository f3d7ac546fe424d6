//! The error type of the commands, and the diagnostics that an error can carry to the place where it is printed.

use std::fmt;
use std::ops::Deref;

use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::Sources;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error on its way to [`crate::report::failure`]. `?` converts each module's own error type to this one.
///
/// A `miette::Report` alone converts only from a `miette::Diagnostic`, which the other crates do not implement.
#[derive(Debug)]
pub struct Error(miette::Report);

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        Self(miette::Report::from_err(error))
    }
}

/// Lets an [`Error`] be the `#[source]` of another error.
impl Deref for Error {
    type Target = dyn std::error::Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&**self, f)
    }
}

/// A policy's errors, with the files that they point into. It displays as their number.
///
/// Where this is among the sources of an error, the diagnostics are drawn above that error's message.
#[derive(thiserror::Error)]
#[error("{}", polc_syntax::text::count(self.errors.len(), "error"))]
pub struct PolicyErrors {
    pub errors: Vec<Diagnostic>,
    pub sources: Sources,
}

/// Leaves out the files' text, which may hold secrets.
impl fmt::Debug for PolicyErrors {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("PolicyErrors").field("count", &self.errors.len()).finish_non_exhaustive()
    }
}
