//! Writes queries as SMT-LIB, for another solver to confirm.

use crate::smt::Solver;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Satisfiable,
    Unsatisfiable,
    Unknown,
}

pub(crate) fn record_terms(_: &Solver, _: Status) {}
