//! Puts the results of `polc-analysis` into words: findings as diagnostics, changes as sentences, and the sign-off report.
//!
//! The types with `Serialize` are also the JSON that scripts read. Laying the words out for a terminal, Markdown or HTML
//! is left to the command line.
//!
//! This crate is a part of the `polc` program and has no stable API of its own.

pub mod checks;
pub mod diff;
pub mod located;
mod reason;
pub mod signoff;
mod witness;
