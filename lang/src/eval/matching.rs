//! Holds a selector and a guard against a request, so that an analysis can confirm what it claims.

use super::Session;
use super::decision::Needs;
use super::solver::{Budget, Solver, Truth};
use crate::policy::{Condition, Selector};
use crate::request::Request;

impl Session<'_> {
    /// Whether the request itself, not what it `does`, is matched as a restriction would match it. `None` if it is
    /// matched and the guard is an error.
    pub fn matches(&self, selector: &Selector, guard: Option<&Condition>, request: &Request) -> Option<bool> {
        let budget = Budget::new();
        let expansion = self.expand(request, &budget);
        let Some(act) = expansion.acts.first().filter(|act| act.may_match(selector)) else { return Some(false) };
        let mut solver = Solver::new(self.policy, &self.history, &act.inputs, &budget);
        match self.judge(act, &budget).truth(&mut solver, guard, Needs::Any) {
            Truth::True(_) => Some(true),
            Truth::False => Some(false),
            Truth::Error(_) => None,
        }
    }
}
