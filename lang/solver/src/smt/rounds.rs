//! The main loop: an assignment, its check in each theory, and a candidate.

use polc_core::region::OverBudget;
use polc_syntax::value::Value;

use super::candidate::Values;
use super::congruence::Classes;
use super::interpretation::{Evaluator, Interpretation};
use super::relevancy::Assignment;
use super::solver::Solver;
use super::sums::Repetition;
use super::{arithmetic, kinds, order};
use crate::term::{Attribute, Domain, EventType, Relation, Term};

/// Concrete values that agree with an assignment in every theory, though perhaps not with its quantifiers and sums.
pub(crate) struct Candidate {
    pub interpretation: Interpretation,
    /// Whether a lemma or a preference that it breaks has been added, so that it will not come again.
    pub is_excluded: bool,
    /// Whether it breaks no preference that was new.
    pub is_plain: bool,
    /// If some sum is not that of its members, the events that would make up what it lacks.
    pub repetitions: Option<Vec<Repetition>>,
    /// The literals by which it satisfies the first formula.
    justification: Vec<Term>,
}

impl Solver<'_> {
    /// Excludes every assignment that satisfies the goal as this candidate does. After that, "unsatisfiable" is no proof.
    pub fn block(&mut self, candidate: &Candidate) {
        // No test can state these, so every candidate that has one would fail alike.
        let unstated = Relation::UNSTATED.into_iter();
        let mut is_excluded = false;
        for relation in unstated.filter(|it| candidate.interpretation.members.keys().any(|(other, _)| other == it)) {
            let has_some = |event: &Term| Term::some(Domain::Related(relation), event, |_| Term::truth(true));
            is_excluded |=
                self.assert(&has_some(&Term::this()).or(&Term::some(Domain::Earlier, &Term::this(), has_some)).not());
        }
        for loss in EventType::LOSSES {
            let is_lost =
                |event| candidate.interpretation.attribute(event, Attribute::Type) == Value::text(loss.word());
            if (0..=candidate.interpretation.this()).any(is_lost) {
                is_excluded |=
                    self.assert(&Term::some(Domain::Earlier, &Term::this().after(), |it| it.has_type(loss)).not());
            }
        }
        // Nor can a test take a role away.
        let has_roles = |event| candidate.interpretation.attribute(event, Attribute::Roles) != Value::empty_object();
        if !is_excluded && (0..candidate.interpretation.this()).any(has_roles) {
            let is_lost = |role: &Term| Term::this().attribute(Attribute::Roles).has(role).not();
            let loses_one = |event: &Term| Term::some(Domain::Keys, &event.attribute(Attribute::Roles), is_lost);
            is_excluded = self.assert(&Term::some(Domain::Earlier, &Term::this(), loses_one).not());
        }
        if !is_excluded {
            self.clauses.conflict(candidate.justification.iter().cloned());
        }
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
            return Ok(None);
        }
        let kinds = kinds::choose(assignment, &classes, &mut self.clauses);
        let numbers = arithmetic::solve(assignment, &classes, &mut self.clauses, self.budget)?;
        let order = order::sort(assignment, &classes, &numbers, &mut self.clauses);
        if self.clauses.count() > before {
            return Ok(None);
        }
        let mut values = Values::new(assignment, &classes, kinds, &order, numbers);
        values.complete(&order, self)?;
        if self.clauses.count() > before {
            return Ok(None);
        }
        let interpretation = self.check_applications(&values)?;
        if self.clauses.count() > before {
            return Ok(None);
        }
        self.prefer_plain(assignment);
        self.prefer_few_events(&values, &interpretation);
        let is_plain = self.clauses.count() == before;
        let mut repetitions = None;
        if is_plain {
            let mut evaluator = Evaluator::new(&interpretation, values.known(), self.budget);
            self.check_quantifiers(&values, &mut evaluator)?;
            repetitions = self.check_sums(&values, &mut evaluator, self.clauses.count() > before)?;
        }
        let (is_excluded, justification) = (self.clauses.count() > before, assignment.justification());
        Ok(Some(Candidate { interpretation, is_excluded, is_plain, repetitions, justification }))
    }
}
