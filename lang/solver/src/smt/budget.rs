//! The limit on a query's work. It counts steps and not time, so an answer is the same on every machine.

use std::cell::Cell;

use polc_core::region::OverBudget;

/// The steps that one query has left. A step is about one visit to a term.
pub(crate) struct Budget(Cell<u64>);

impl Budget {
    pub fn new(steps: u64) -> Self {
        Self(Cell::new(steps))
    }

    pub fn spend(&self, steps: usize) -> Result<(), OverBudget> {
        let left = self.0.get().checked_sub(steps as u64);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(OverBudget)
    }

    pub fn left(&self) -> u64 {
        self.0.get()
    }
}
