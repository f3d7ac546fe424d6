//! The general simplex method of Dutertre and de Moura, with Bland's rule, over exact rationals.

use std::collections::BTreeMap;

use polc_core::region::OverBudget;
use polc_syntax::value::Number;

use super::budget::Budget;

/// A number plus a multiple of an infinitesimal, with which a strict bound is a weak one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Delta(pub Number, pub Number);

impl Delta {
    const ZERO: Self = Self(Number::ZERO, Number::ZERO);

    fn plus(&self, factor: &Number, other: &Self) -> Self {
        Self(&self.0 + &(factor * &other.0), &self.1 + &(factor * &other.1))
    }

    pub fn at(&self, delta: &Number) -> Number {
        &self.0 + &(&self.1 * delta)
    }
}

/// A limit, and the caller's number for the constraint.
type Bound = Option<(Delta, usize)>;

#[derive(Default)]
pub(super) struct Simplex {
    pub values: Vec<Delta>,
    /// For each variable, its lower and its upper bound.
    bounds: Vec<[Bound; 2]>,
    /// For each basic variable, the coefficients of the others.
    rows: BTreeMap<usize, BTreeMap<usize, Number>>,
}

impl Simplex {
    pub fn variable(&mut self) -> usize {
        self.values.push(Delta::ZERO);
        self.bounds.push([None, None]);
        self.values.len() - 1
    }

    /// A slack variable for a sum of variables that are no slack variables.
    pub fn slack(&mut self, mut row: BTreeMap<usize, Number>) -> usize {
        let variable = self.variable();
        row.retain(|_, coefficient| !coefficient.is_zero());
        self.rows.insert(variable, row);
        variable
    }

    pub fn bound(&mut self, variable: usize, is_upper: bool, limit: Delta, constraint: usize) {
        let bound = &mut self.bounds[variable][usize::from(is_upper)];
        if bound.as_ref().is_none_or(|(known, _)| if is_upper { limit < *known } else { limit > *known }) {
            *bound = Some((limit, constraint));
        }
    }

    /// Whether every bound holds when the infinitesimal is this number.
    pub fn admits(&self, delta: &Number) -> bool {
        self.values.iter().zip(&self.bounds).all(|(value, [lower, upper])| {
            lower.as_ref().is_none_or(|(limit, _)| limit.at(delta) <= value.at(delta))
                && upper.as_ref().is_none_or(|(limit, _)| value.at(delta) <= limit.at(delta))
        })
    }

    /// Whether the bound that a variable breaks is its upper one, and that bound.
    fn violation(&self, variable: usize) -> Option<(bool, (Delta, usize))> {
        let ([lower, upper], value) = (&self.bounds[variable], &self.values[variable]);
        let below = lower.as_ref().filter(|(limit, _)| value < limit).map(|bound| (false, bound.clone()));
        below.or_else(|| upper.as_ref().filter(|(limit, _)| value > limit).map(|bound| (true, bound.clone())))
    }

    /// Sets of constraints that cannot all hold. If there is none, the values satisfy every bound.
    pub fn solve(&mut self, budget: &Budget) -> Result<Vec<Vec<usize>>, OverBudget> {
        let mut conflicts = Vec::new();
        for variable in 0..self.values.len() {
            if let [Some((lower, one)), Some((upper, other))] = &self.bounds[variable]
                && lower > upper
            {
                conflicts.push(vec![*one, *other]);
                self.bounds[variable] = [None, None];
            }
            match (self.rows.get(&variable), self.violation(variable)) {
                (None, Some((_, (limit, _)))) => self.values[variable] = limit,
                (None, None) => {}
                (Some(row), _) => {
                    self.values[variable] =
                        row.iter().fold(Delta::ZERO, |sum, (it, factor)| sum.plus(factor, &self.values[*it]));
                }
            }
        }
        while let Some((basic, (is_above, (limit, constraint)))) =
            self.rows.keys().find_map(|it| Some((*it, self.violation(*it)?)))
        {
            budget.spend(2 * self.rows.len())?;
            // The bound that would keep each variable from moving the basic one towards its own.
            let in_the_way = |(variable, factor): (&usize, &Number)| {
                let bound = &self.bounds[*variable][usize::from((*factor > Number::ZERO) != is_above)];
                bound.as_ref().filter(|(limit, _)| *limit == self.values[*variable]).map(|(_, constraint)| *constraint)
            };
            match self.rows[&basic].iter().find(|entry| in_the_way(*entry).is_none()) {
                Some((entering, _)) => self.pivot(basic, *entering, &limit, budget)?,
                None => {
                    conflicts.push(self.rows[&basic].iter().filter_map(in_the_way).chain([constraint]).collect());
                    self.bounds[basic] = [None, None];
                }
            }
        }
        Ok(conflicts)
    }

    /// Swaps a basic variable for another, and moves it to a value.
    fn pivot(&mut self, leaving: usize, entering: usize, value: &Delta, budget: &Budget) -> Result<(), OverBudget> {
        let mut row = self.rows.remove(&leaving).unwrap_or_default();
        let inverse = row.remove(&entering).and_then(|factor| Number::ONE.checked_div(&factor)).ok_or(OverBudget)?;
        let step = Delta::ZERO.plus(&inverse, &value.plus(&-&Number::ONE, &self.values[leaving]));
        self.values[leaving] = value.clone();
        self.values[entering] = self.values[entering].plus(&Number::ONE, &step);
        row.values_mut().for_each(|factor| *factor = -&(&*factor * &inverse));
        row.insert(leaving, inverse);
        for (basic, other) in &mut self.rows {
            let Some(factor) = other.remove(&entering) else { continue };
            budget.spend(row.len() * (4 + factor.cost()))?;
            self.values[*basic] = self.values[*basic].plus(&factor, &step);
            for (variable, coefficient) in &row {
                let sum = other.entry(*variable).or_insert(Number::ZERO);
                *sum = &*sum + &(&factor * coefficient);
            }
            other.retain(|_, coefficient| !coefficient.is_zero());
        }
        self.rows.insert(entering, row);
        Ok(())
    }
}
