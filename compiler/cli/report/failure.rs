//! Prints an error: the diagnostics that it carries, and then its message.

use std::error::Error;

use super::terminal::Stream;
use super::{human, streams};
use crate::error::PolicyErrors;

pub fn failure(error: &(dyn Error + 'static)) {
    diagnostics_of(error);
    streams::error(&error.to_string());
}

/// Draws the [`PolicyErrors`] among an error's sources, if it has any.
pub fn diagnostics_of(error: &(dyn Error + 'static)) {
    let mut chain = std::iter::successors(Some(error), |error| (*error).source());
    if let Some(PolicyErrors { errors, sources }) = chain.find_map(|error| error.downcast_ref()) {
        streams::note(&human::diagnostics(errors, sources, Stream::Stderr));
    }
}
