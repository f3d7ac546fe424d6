//! Writes queries as SMT-LIB 2, for another solver to confirm. `docs/smt.md` describes the files.

mod binders;
mod collections;
mod fields;
mod recording;
mod regex;
mod script;
mod syntax;
mod terms;

pub use self::recording::record_queries;
pub(crate) use self::recording::{record_region, record_terms};
pub(crate) use self::script::Status;
