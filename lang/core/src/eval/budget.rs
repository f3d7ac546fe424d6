//! The limit on the work of one decision.

use std::cell::Cell;

use polc_syntax::limits;

/// The work that is left for one decision.
pub struct Budget(Cell<u64>);

#[derive(Debug)]
pub struct BudgetExhausted;

impl Default for Budget {
    fn default() -> Self {
        Self::new()
    }
}

impl Budget {
    pub fn new() -> Self {
        Self(Cell::new(limits::EVALUATION_STEPS))
    }

    pub fn spend(&self, steps: usize) -> Result<(), BudgetExhausted> {
        let left = self.0.get().checked_sub(steps as u64);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(BudgetExhausted)
    }
}
