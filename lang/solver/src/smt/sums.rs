//! Sums and counts. A sum is a variable, which lemmas tie to the signs of its weights, to other sums, and to its last
//! member.

use std::collections::BTreeSet;

use polc_core::policy::Verb;
use polc_core::region::OverBudget;
use polc_syntax::value::{Number, Value};

use super::axioms::OpenSum;
use super::candidate::Values;
use super::interpretation::Evaluator;
use super::solver::Solver;
use crate::blame::Obstacle;
use crate::term::{Attribute, Binder, Domain, EventType, Features, Op, Term};

/// How many of the formulas' constants are tried as bounds on a weight.
const MOST_CONSTANTS: usize = 12;

/// So many copies of an event would make up what a sum lacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Repetition {
    pub event: usize,
    pub copies: usize,
    /// Whether fewer copies of a heavier event might do.
    pub is_weighted: bool,
}

impl Solver<'_> {
    /// Where the quantifiers have just had lemmas, it only looks for repetitions.
    pub(super) fn check_sums(
        &mut self,
        values: &Values,
        evaluator: &mut Evaluator,
        is_busy: bool,
    ) -> Result<Option<Vec<Repetition>>, OverBudget> {
        let sums = values.assignment.terms.iter().filter(|term| matches!(term.op, Op::Sum(_)));
        let sums = sums
            .map(|sum| Ok((sum, values.numbers.value(sum), evaluator.weights(sum)?)))
            .collect::<Result<Vec<_>, _>>()?;
        let total = |weights: &[(Value, Number)]| weights.iter().fold(Number::ZERO, |sum, (_, weight)| &sum + weight);
        let wrong: Vec<_> = sums.iter().filter(|(_, value, weights)| *value != total(weights)).collect();
        if wrong.is_empty() {
            return Ok(None);
        }
        self.meet(Obstacle::Aggregate);
        let repetition = |(sum, value, weights): &&(&Term, Number, Vec<(Value, Number)>)| {
            let (Value::Event(event), weight) = weights.iter().max_by(|a, b| a.1.cmp(&b.1))? else { return None };
            let copies = (value - &total(weights)).checked_div(weight)?.ceil().whole().filter(|copies| *copies > 0)?;
            Some(Repetition { event: *event, copies, is_weighted: sum.args[2].as_real().is_none() })
        };
        let repetitions =
            wrong.iter().filter(|(sum, ..)| sum.op == Op::Sum(Domain::Earlier)).filter_map(repetition).collect();
        if is_busy {
            return Ok(Some(repetitions));
        }

        let (before, constants) = (self.clauses.count(), self.constants(|form| form.op == Op::Magnitude));
        self.instantiate_at_last_members(values)?;
        let over_calls =
            Vec::from_iter(sums.iter().map(|it| it.0).filter(|it| is_over(it, EventType::Request(Verb::Call))));
        for (sum, ..) in wrong.iter().filter(|_| !over_calls.is_empty()) {
            if sum.args[0] == Term::this() && EventType::RESULTS.iter().any(|it| is_over(sum, *it)) {
                self.reindex(sum, &over_calls);
            }
        }
        if self.clauses.count() > before {
            return Ok(Some(repetitions));
        }
        for (one, other) in wrong.iter().flat_map(|one| sums.iter().map(move |other| (*one, other))) {
            let is_same_domain =
                one.0.op == Op::Sum(Domain::Earlier) || values.value(&one.0.args[0]) == values.value(&other.0.args[0]);
            if one.0 == other.0 || one.0.op != other.0.op || !is_same_domain {
                continue;
            }
            let is_count = |sum: &Term| sum.args[2].as_real().is_some();
            let (one, other) = if is_count(one.0) { (other, one) } else { (one, other) };
            let factors = match (is_count(one.0) == is_count(other.0), one.0.generation.max(other.0.generation)) {
                (true, _) => &[Number::ONE][..],
                (false, 0 | 1) => &constants,
                _ => &[],
            };
            for factor in factors {
                self.budget.spend(8 + one.2.len() * other.2.len())?;
                let weight = |weights: &[(Value, Number)], member| {
                    weights.iter().find(|it| it.0 == member).map_or(Number::ZERO, |it| it.1.clone())
                };
                let order = one.1.cmp(&(factor * &other.1));
                let mut members = one.2.iter().chain(&other.2).map(|(member, _)| member);
                let margin =
                    |member: &Value| &(factor * &weight(&other.2, member.clone())) - &weight(&one.2, member.clone());
                if order.is_ne() && !members.clone().any(|it| Number::ZERO.cmp(&margin(it)) == order) {
                    self.compare(one.0, factor, other.0, order.is_gt(), None);
                } else if [one.0, other.0]
                    .iter()
                    .all(|it| it.op == Op::Sum(Domain::Earlier) && it.args[0] == Term::this() && it.generation == 0)
                    && members.clone().all(|it| margin(it) >= Number::ZERO)
                    && let Some(Value::Event(event)) = members.find(|it| &one.1 + &margin(it) > factor * &other.1)
                    && let Some(event) = values.name_of(*event).filter(|it| it.generation == 0)
                {
                    self.compare(one.0, factor, other.0, true, Some(event));
                }
            }
        }
        if self.clauses.count() == before {
            let youngest =
                wrong.iter().filter(|(sum, ..)| !self.expanded.contains(*sum)).map(|(sum, ..)| sum.generation).min();
            wrong.iter().filter(|(sum, ..)| Some(sum.generation) == youngest).for_each(|(sum, ..)| self.split(sum));
        }
        Ok(Some(repetitions))
    }

    /// The constants with which the formulas compare some linear forms.
    fn constants(&self, is_wanted: fn(&Term) -> bool) -> Vec<Number> {
        let limit = |term: Term| match &term.op {
            Op::Bound { limit, .. } if is_wanted(&term.args[0]) && !limit.is_zero() => Some(limit.clone()),
            _ => None,
        };
        let constants: BTreeSet<Number> =
            self.clauses.roots.iter().flat_map(|it| it.subterms(|_| true)).filter_map(limit).collect();
        constants.into_iter().chain([Number::ONE]).take(MOST_CONSTANTS).collect()
    }

    /// What holds of every event bounds a sum through its last member. No candidate shows that, since it has too few events
    /// to reach the bound.
    fn instantiate_at_last_members(&mut self, values: &Values) -> Result<(), OverBudget> {
        let members = Vec::from_iter(self.last_members.iter().filter(|it| values.assignment.is_relevant(it)).cloned());
        for (atom, value) in values.assignment.literals.iter().filter(|_| !members.is_empty()) {
            if !value
                && atom.op == Op::Exists(Domain::Earlier)
                && atom.generation == 0
                && atom.has_feature(Features::SUM)
            {
                for member in &members {
                    if self.expanded.insert(Term::row(atom, member)) {
                        let instance = self.instance(atom, member)?;
                        self.clauses.lemma(&[atom, member], &instance.implies(atom));
                    }
                }
            }
        }
        Ok(())
    }

    /// Each result has a call of its own, so a sum over results is one over their calls. It is then compared with the
    /// other sums over calls, taken up to the present.
    fn reindex(&mut self, sum: &Term, over_calls: &[&Term]) {
        for other in over_calls.iter().filter(|it| it.args[1..].iter().all(|body| body.generation == 0)) {
            let until_now = Term::apply(&other.op, &[Term::this(), other.args[1].clone(), other.args[2].clone()]);
            self.clauses.watch(sum, &until_now.at_most(sum));
        }
        let call = Binder::new(Domain::Earlier, &sum.args[0]);
        let result = call.variable.attribute(Attribute::Answer);
        let mut of_call = |term: &Term| match term.op {
            Op::Attribute(shared @ (Attribute::Name | Attribute::Arguments)) if term.args[0] == result => {
                Some(call.variable.attribute(shared))
            }
            _ => (!term.mentions(&call.variable)).then(|| term.clone()),
        };
        let [condition, weight] = [1, 2].map(|at| sum.args[at].instantiated(&result).rewritten(&mut of_call));
        let is_answered = Term::all([
            call.variable.has_type(EventType::Request(Verb::Call)),
            call.contains(&result),
            result.attribute(Attribute::Call).equals(&call.variable),
        ]);
        self.clauses.lemma(&[sum], &sum.same_as(&call.sum(&is_answered.and(&condition), &weight)));
    }

    /// If one sum is above or below a multiple of another, then so is what some member adds to it. The same holds of the
    /// two sums without one event.
    fn compare(&mut self, one: &Term, factor: &Number, other: &Term, is_above: bool, left_out: Option<&Term>) {
        let rest = |sum: &Term| {
            let Some(event) = left_out else { return sum.clone() };
            let [condition, weight] = [1, 2].map(|at| sum.args[at].instantiated(event));
            sum.minus(&event.before(&sum.args[0]).and(&condition).select(&weight, &Term::zero()))
        };
        let is_beyond =
            |a: &Term, b: &Term| if is_above { b.scaled(factor).below(a) } else { a.below(&b.scaled(factor)) };
        let in_domain_of = |sum: &Term| {
            let binder = Binder::new(sum.op.domain()?, &sum.args[0]);
            let added = |sum: &Term| {
                let is_member = match sum.args[0] == binder.of {
                    true => Term::truth(true),
                    false => Binder { of: sum.args[0].clone(), ..binder.clone() }.contains(&binder.variable),
                };
                let [condition, weight] = [1, 2].map(|at| sum.args[at].instantiated(&binder.variable));
                (is_member.and(&condition), weight)
            };
            let ((in_one, a), (in_other, b), zero) = (added(one), added(other), Term::zero());
            let where_one = in_other.select(&is_beyond(&a, &b), &is_beyond(&a, &zero));
            Some(binder.exists(&in_one.select(&where_one, &in_other.and(&is_beyond(&zero, &b)))))
        };
        let has_member = Term::any([one, other].into_iter().filter_map(in_domain_of));
        self.clauses.lemma(&[one, other], &is_beyond(&rest(one), &rest(other)).implies(&has_member));
    }

    /// A sum that has members is the weight of the last one plus the sum of those before it.
    fn split(&mut self, sum: &Term) {
        let Some(OpenSum { binder, condition, weight }) =
            OpenSum::of(sum).filter(|_| self.expanded.insert(sum.clone()))
        else {
            return;
        };
        let last = self.skolem(sum, binder.domain.sort());
        self.last_members.extend((binder.domain == Domain::Earlier).then(|| last.clone()));
        let is_before = |a: &Term, b: &Term| if binder.domain == Domain::Positions { a.below(b) } else { a.before(b) };
        let rest = match binder.domain {
            Domain::Earlier => Binder { of: last.clone(), ..binder.clone() }.sum(&condition, &weight),
            _ => binder.sum(&condition.and(&is_before(&binder.variable, &last)), &weight),
        };
        let own = weight.replaced(&binder.variable, &last);
        let is_split = Term::all([
            binder.contains(&last),
            condition.replaced(&binder.variable, &last),
            binder.exists(&condition.and(&is_before(&last, &binder.variable))).not(),
            sum.same_as(&rest.plus(&own)),
        ]);
        let has_members = binder.exists(&condition);
        self.clauses.lemma(&[sum], &has_members.select(&is_split, &sum.same_as(&Term::zero())));
        // Few large weights make a shorter session than many small ones.
        if own.as_real().is_none() {
            let constants =
                self.constants(|form| !form.has_feature(Features::CLOCK) || form.has_feature(Features::HISTORY));
            let is_large = |least: &Term| has_members.implies(&rest.same_as(&Term::zero()).or(&least.at_most(&own)));
            for least in constants.iter().filter(|it| **it > Number::ZERO).map(|it| Term::real(it.clone())) {
                self.clauses.prefer(&[sum], &is_large(&least));
            }
        }
        self.clauses.prefer(&[sum], &rest.same_as(&Term::zero()));
    }
}

/// Whether a sum has only events of this type for members.
fn is_over(sum: &Term, event_type: EventType) -> bool {
    sum.op == Op::Sum(Domain::Earlier) && EventType::all().all(|other| (other == event_type) != sum.skips(other))
}
