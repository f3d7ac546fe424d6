//! Questions about a policy: the checks, the diff, the dependency graph and the data of the sign-off report.
//!
//! This crate is a part of the `polc` program and has no stable API of its own.

pub mod checks;
pub mod diff;
pub mod finding;
pub mod graph;
pub mod signoff;
