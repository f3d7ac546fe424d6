//! The checks and the diff on random policies, judged by asking the reference evaluator about every request.

#![allow(clippy::unwrap_used, clippy::disallowed_methods)]

mod alphabets;
mod checks;
mod diff;
mod support;
