//! An SMT solver for terms: lazy DPLL(T) with model-based quantifier instantiation.
//!
//! Each round takes an assignment from the SAT solver and checks its relevant literals in the theories of equality, order,
//! arithmetic and regular languages. It then builds concrete values from it, and evaluates each literal on those. What
//! disagrees gives a lemma. Every lemma is valid, so "unsatisfiable" is a proof; a preference for plain values is only a
//! soft constraint, which is dropped when it is in an unsatisfiable core.

mod arithmetic;
mod axioms;
mod candidate;
mod clauses;
mod congruence;
mod interpretation;
mod kinds;
mod languages;
mod order;
mod quantifiers;
mod refinement;
mod relevancy;
mod simplex;
mod sums;
#[cfg(test)]
mod tests;
mod texts;

use std::cell::Cell;

use polc_core::region::OverBudget;

use self::candidate::Values;
use self::clauses::Clauses;
use self::congruence::Classes;
use self::interpretation::Evaluator;
pub(crate) use self::interpretation::Interpretation;
use self::languages::RegionSearch;
use self::relevancy::Assignment;
pub(crate) use self::sums::Repetition;
use crate::blame::Obstacle;
use crate::term::{Map, Set, Term};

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

pub(crate) struct Solver<'b> {
    budget: &'b Budget,
    clauses: Clauses,
    regions: RegionSearch,
    /// The quantifiers that have a Skolem constant, and the sums that have been split.
    expanded: Set<Term>,
    /// How often each application has had its operands fixed at constants.
    pins: Map<Term, usize>,
    skolems: u32,
    /// The greatest that the solver has met.
    pub obstacle: Obstacle,
}

/// Concrete values that agree with an assignment in every theory, though perhaps not with its quantifiers and sums.
pub(crate) struct Candidate {
    pub interpretation: Interpretation,
    /// Whether a lemma or a preference that it breaks has been added, so that it will not come again.
    pub is_excluded: bool,
    /// Whether it breaks no preference that was new.
    pub is_plain: bool,
    /// Events that would make up what a sum lacks.
    pub repetitions: Vec<Repetition>,
    /// The literals by which it satisfies the first formula.
    justification: Vec<Term>,
}

impl<'b> Solver<'b> {
    pub fn new(goal: &Term, budget: &'b Budget) -> Self {
        let mut clauses = Clauses::new();
        clauses.assert(goal);
        let (regions, expanded, pins) = Default::default();
        Self { budget, clauses, regions, expanded, pins, skolems: 0, obstacle: Obstacle::Test }
    }

    /// Whether it is new.
    pub fn assert(&mut self, formula: &Term) -> bool {
        self.clauses.assert(formula)
    }

    /// The goal, and then the assumptions on history that were needed.
    pub fn assertions(&self) -> &[Term] {
        &self.clauses.roots
    }

    /// The valid formulas that were added for single terms.
    pub fn lemmas(&self) -> impl Iterator<Item = &Term> {
        self.clauses.lemmas.iter().filter(|lemma| !lemma.is_soft).map(|lemma| &lemma.formula)
    }

    pub fn prefer(&mut self, formula: &Term) {
        self.clauses.prefer(&[], formula);
    }

    /// Excludes every assignment that satisfies the goal as this candidate does. After that, "unsatisfiable" is no proof.
    pub fn block(&mut self, candidate: &Candidate) {
        self.clauses.conflict(candidate.justification.iter().cloned());
    }

    /// `None` if the formulas are unsatisfiable.
    pub fn next_candidate(&mut self) -> Result<Option<Candidate>, OverBudget> {
        while self.clauses.solve(self.budget)? {
            let assignment = Assignment::of(&mut self.clauses);
            self.budget.spend(64 + 8 * assignment.size())?;
            if let Some(candidate) = self.check(&assignment)? {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// `None` if a theory has refuted the assignment.
    fn check(&mut self, assignment: &Assignment) -> Result<Option<Candidate>, OverBudget> {
        let before = self.clauses.count();
        let classes = Classes::of(assignment);
        classes.check(assignment, &mut self.clauses);
        if self.clauses.count() > before {
            trace!("congruence");
            return Ok(None);
        }
        let kinds = kinds::choose(assignment, &classes, &mut self.clauses);
        let numbers = arithmetic::solve(assignment, &classes, &mut self.clauses, self.budget)?;
        let order = order::sort(assignment, &classes, &numbers, &mut self.clauses);
        if self.clauses.count() > before {
            trace!("theory");
            return Ok(None);
        }
        let mut values = Values::new(assignment, &classes, kinds, &order, numbers);
        values.complete(&order, self)?;
        if self.clauses.count() > before {
            trace!("values");
            return Ok(None);
        }
        let interpretation = self.check_applications(&values)?;
        if self.clauses.count() > before {
            trace!("applications");
            return Ok(None);
        }
        axioms::prefer_plain(assignment, &mut self.clauses);
        self.prefer_few_events(&values, &interpretation);
        let is_plain = self.clauses.count() == before;
        let mut repetitions = Vec::new();
        if is_plain {
            let mut evaluator = Evaluator::new(&interpretation, values.known(), self.budget);
            self.check_quantifiers(&values, &mut evaluator)?;
            repetitions = self.check_sums(&values, &mut evaluator, self.clauses.count() > before)?;
        }
        trace!(
            "candidate {} events, {} literals, {} left",
            interpretation.this(),
            assignment.literals.len(),
            self.budget.left()
        );
        let (is_excluded, justification) = (self.clauses.count() > before, assignment.justification());
        Ok(Some(Candidate { interpretation, is_excluded, is_plain, repetitions, justification }))
    }

    fn meet(&mut self, obstacle: Obstacle) {
        self.obstacle = self.obstacle.max(obstacle);
    }

    /// A new constant, for the sake of a formula or a sum.
    fn skolem(&mut self, parent: &Term, sort: crate::term::Sort) -> Term {
        self.skolems += 1;
        Term::skolem(self.skolems, parent.generation.saturating_add(1), sort)
    }
}
