//! Why a project's `polc.toml` or baseline cannot be used.

use polc_syntax::text::quote;

use crate::disk::DiskError;
use crate::disk::checkout::CheckoutError;
use crate::disk::in_place::ReplaceError;

#[derive(Debug, thiserror::Error)]
pub enum ProjectError {
    #[error("{name}:{}:{}: {}", mistake.line, mistake.column, mistake.message)]
    Invalid { name: &'static str, mistake: Mistake },
    #[error("cannot write {}: {source}", quote(name))]
    Write { name: &'static str, source: ReplaceError },
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Checkout(#[from] CheckoutError),
}

/// Lines and columns count from 1.
#[derive(Debug)]
pub struct Mistake {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl Mistake {
    pub fn at(text: &str, offset: usize, message: impl Into<String>) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Self { line: before.matches('\n').count() + 1, column, message: message.into() }
    }
}
