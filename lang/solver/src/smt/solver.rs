//! What the solver keeps from one round to the next.

use super::budget::Budget;
use super::clauses::Clauses;
use super::languages::RegionSearch;
use crate::blame::Obstacle;
use crate::term::{Map, Set, Sort, Term};

pub(crate) struct Solver<'b> {
    pub(super) budget: &'b Budget,
    pub(super) clauses: Clauses,
    pub(super) regions: RegionSearch,
    /// The quantifiers that have a Skolem constant, and the sums that have been split.
    pub(super) expanded: Set<Term>,
    /// How often each application has had its operands fixed at constants.
    pub(super) pins: Map<Term, usize>,
    /// The last member of each sum over history that has been split.
    pub(super) last_members: Vec<Term>,
    skolems: u32,
    /// The greatest that the solver has met.
    pub obstacle: Obstacle,
}

impl<'b> Solver<'b> {
    pub fn new(goal: &Term, budget: &'b Budget) -> Self {
        let mut clauses = Clauses::new();
        clauses.assert(goal);
        let (regions, expanded, pins) = Default::default();
        Self {
            budget,
            clauses,
            regions,
            expanded,
            pins,
            last_members: Vec::new(),
            skolems: 0,
            obstacle: Obstacle::Test,
        }
    }

    /// Whether it is new.
    pub fn assert(&mut self, formula: &Term) -> bool {
        self.clauses.assert(formula)
    }

    /// The goal, and then the assumptions on history that were needed.
    pub fn assertions(&self) -> &[Term] {
        &self.clauses.roots
    }

    pub fn prefer(&mut self, formula: &Term) {
        self.clauses.prefer(&[], formula);
    }

    pub(super) fn meet(&mut self, obstacle: Obstacle) {
        self.obstacle = self.obstacle.max(obstacle);
    }

    /// A new constant, for the sake of a formula or a sum.
    pub(super) fn skolem(&mut self, parent: &Term, sort: Sort) -> Term {
        self.skolems += 1;
        Term::skolem(self.skolems, parent.generation.saturating_add(1), sort)
    }
}
