//! The limit on a query's work. It counts steps and not time, so an answer is the same on every machine.

use std::cell::Cell;

use polc_core::region::OverBudget;

/// The steps that one query has left. A step is about one visit to a term.
pub(crate) struct Budget {
    steps: u64,
    left: Cell<u64>,
}

impl Budget {
    pub fn new(steps: u64) -> Self {
        Self { steps, left: Cell::new(steps) }
    }

    pub fn spend(&self, steps: usize) -> Result<(), OverBudget> {
        let left = self.left.get().checked_sub(steps as u64);
        self.left.set(left.unwrap_or(0));
        left.map(drop).ok_or(OverBudget)
    }

    pub fn spent(&self) -> u64 {
        self.steps - self.left()
    }

    pub fn left(&self) -> u64 {
        self.left.get()
    }
}
