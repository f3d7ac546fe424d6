//! `test-failed`: an `expect` that does not hold.

use polc_core::eval;

use super::checker::Checker;

pub fn run(checker: &Checker) {
    for failure in eval::run_tests(checker.policy) {
        checker.report(failure.into(), &[]);
    }
}
