//! The checks and the diff on random policies, judged by asking the reference evaluator about every request.

#![allow(clippy::unwrap_used, clippy::disallowed_methods)]

mod alphabets;
mod business_rules;
mod checks;
mod diff;
#[path = "../../../../lang/tests/suite/random_sessions.rs"]
mod random_sessions;
mod small_sessions;
mod support;
mod verdicts;
