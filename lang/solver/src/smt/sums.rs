//! Sums and counts. A sum is a variable, which lemmas tie to the signs of its weights, to other sums, and to its last
//! member.

use std::collections::BTreeSet;

use polc_core::region::OverBudget;
use polc_syntax::value::{Number, Value};

use super::Solver;
use super::candidate::Values;
use super::interpretation::Evaluator;
use crate::blame::Obstacle;
use crate::term::{Binder, Domain, Op, Term};

/// How many of the formulas' constants are tried as bounds on a weight.
const MOST_CONSTANTS: usize = 12;

/// So many copies of an event would make up what a sum lacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Repetition {
    pub event: usize,
    pub copies: usize,
}

/// A sum with a free variable in the place of its own.
struct Opened {
    binder: Binder,
    condition: Term,
    weight: Term,
}

impl Opened {
    fn of(sum: &Term) -> Option<Self> {
        let (binder, scope) = sum.opened()?;
        let [condition, weight] = scope.try_into().ok()?;
        Some(Self { binder, condition, weight })
    }

    fn has_weight(&self, test: &Term) -> Term {
        self.binder.exists(&self.condition.and(test))
    }
}

pub(super) fn axioms(sum: &Term) -> Vec<Term> {
    let (Some(opened), zero) = (Opened::of(sum), Term::zero()) else { return Vec::new() };
    let has_positive = opened.has_weight(&zero.below(&opened.weight));
    if !sum.is_never_negative() {
        let has_negative = opened.has_weight(&opened.weight.below(&zero));
        return vec![zero.below(sum).implies(&has_positive), sum.below(&zero).implies(&has_negative)];
    }
    let most = opened.weight.as_real().filter(|_| opened.binder.domain == Domain::Positions);
    let is_bounded = most.map(|weight| sum.at_most(&opened.binder.of.length().scaled(weight)));
    [sum.stated_lower_bound(), zero.below(sum).same_as(&has_positive)].into_iter().chain(is_bounded).collect()
}

impl Solver<'_> {
    /// Where the quantifiers have just had lemmas, it only looks for repetitions.
    pub(super) fn check_sums(
        &mut self,
        values: &Values,
        evaluator: &mut Evaluator,
        is_busy: bool,
    ) -> Result<Vec<Repetition>, OverBudget> {
        let sums = values.assignment.terms.iter().filter(|term| matches!(term.op, Op::Sum(_)));
        let sums = sums
            .map(|sum| Ok((sum, values.numbers.value(sum), evaluator.weights(sum)?)))
            .collect::<Result<Vec<_>, _>>()?;
        let total = |weights: &[(Value, Number)]| weights.iter().fold(Number::ZERO, |sum, (_, weight)| &sum + weight);
        let wrong: Vec<_> = sums.iter().filter(|(_, value, weights)| *value != total(weights)).collect();
        if wrong.is_empty() {
            return Ok(Vec::new());
        }
        self.meet(Obstacle::Aggregate);
        let repetition = |(_, value, weights): &&(&Term, Number, Vec<(Value, Number)>)| {
            let (Value::Event(event), weight) = weights.iter().max_by(|a, b| a.1.cmp(&b.1))? else { return None };
            let copies = (value - &total(weights)).checked_div(weight)?.ceil().whole().filter(|copies| *copies > 0)?;
            Some(Repetition { event: *event, copies })
        };
        let repetitions =
            wrong.iter().filter(|(sum, ..)| sum.op == Op::Sum(Domain::Earlier)).filter_map(repetition).collect();
        if is_busy {
            return Ok(repetitions);
        }

        let (before, constants) = (self.clauses.count(), self.constants());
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
                if order.is_ne()
                    && !members
                        .any(|it| weight(&one.2, it.clone()).cmp(&(factor * &weight(&other.2, it.clone()))) == order)
                {
                    self.compare(one.0, factor, other.0, order.is_gt());
                }
            }
        }
        if self.clauses.count() == before {
            let youngest =
                wrong.iter().filter(|(sum, ..)| !self.expanded.contains(*sum)).map(|(sum, ..)| sum.generation).min();
            wrong
                .iter()
                .filter(|(sum, ..)| Some(sum.generation) == youngest)
                .for_each(|(sum, ..)| self.split(sum, &constants));
        }
        Ok(repetitions)
    }

    /// The constants with which the formulas compare one number.
    fn constants(&self) -> Vec<Number> {
        let limit = |term: Term| match &term.op {
            Op::Bound { limit, .. } if term.args[0].op == Op::Magnitude && !limit.is_zero() => Some(limit.clone()),
            _ => None,
        };
        let constants: BTreeSet<Number> =
            self.clauses.roots.iter().flat_map(|it| it.subterms(|_| true)).filter_map(limit).collect();
        constants.into_iter().chain([Number::ONE]).take(MOST_CONSTANTS).collect()
    }

    /// If one sum is above or below a multiple of another, then so is what some member adds to it.
    fn compare(&mut self, one: &Term, factor: &Number, other: &Term, is_above: bool) {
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
        trace!("  compare {one:.1?} {factor} {other:.1?} {is_above}");
        let has_member = Term::any([one, other].into_iter().filter_map(in_domain_of));
        self.clauses.lemma(&[one, other], &is_beyond(one, other).implies(&has_member));
    }

    /// A sum that has members is the weight of the last one plus the sum of those before it.
    fn split(&mut self, sum: &Term, constants: &[Number]) {
        let Some(Opened { binder, condition, weight }) = Opened::of(sum).filter(|_| self.expanded.insert(sum.clone()))
        else {
            return;
        };
        let last = self.skolem(sum, binder.domain.sort());
        trace!("  split {last:?} of {sum:.3?}");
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
            let is_large = |least: &Term| has_members.implies(&rest.same_as(&Term::zero()).or(&least.at_most(&own)));
            for least in constants.iter().filter(|it| **it > Number::ZERO).map(|it| Term::real(it.clone())) {
                self.clauses.prefer(&[sum], &is_large(&least));
            }
        }
        self.clauses.prefer(&[sum], &rest.same_as(&Term::zero()));
    }
}
