//! Linear arithmetic over rationals and integers: the simplex method, with branch and bound through lemmas.

use std::collections::BTreeMap;

use polc_core::region::OverBudget;
use polc_syntax::value::Number;

use super::budget::Budget;
use super::clauses::Clauses;
use super::congruence::Classes;
use super::relevancy::Assignment;
use super::simplex::{Delta, Simplex};
use crate::term::{Map, Op, Sort, Term};

/// The value of each relevant real that is no linear form.
pub(super) struct Numbers(Map<Term, Number>);

impl Numbers {
    pub fn value(&self, real: &Term) -> Number {
        let (form, constant) = real.linear_form();
        form.iter().fold(constant, |sum, (factor, leaf)| &sum + &(factor * self.0.get(leaf).unwrap_or(&Number::ZERO)))
    }
}

/// The values are of no use if a lemma was added.
pub(super) fn solve(
    assignment: &Assignment,
    classes: &Classes,
    clauses: &mut Clauses,
    budget: &Budget,
) -> Result<Numbers, OverBudget> {
    let is_leaf = |term: &&Term| matches!(term.sort, Sort::Real | Sort::Integer) && !matches!(term.op, Op::Linear(..));
    let (mut simplex, mut by_signature) = (Simplex::default(), Map::default());
    // Congruent applications share the variable of the first.
    let mut variables: Map<&Term, (usize, &Term)> = Map::default();
    let leaves: Vec<&Term> = assignment.terms.iter().filter(is_leaf).collect();
    for leaf in &leaves {
        variables
            .insert(leaf, *by_signature.entry(classes.signature(leaf)).or_insert_with(|| (simplex.variable(), *leaf)));
    }
    for (index, (atom, value)) in assignment.literals.iter().enumerate() {
        let (Op::Bound { limit, is_strict }, [form]) = (&atom.op, &atom.args[..]) else { continue };
        if !variables.contains_key(form) {
            let mut row = BTreeMap::new();
            for (factor, leaf) in form.linear_form().0 {
                let sum = row.entry(variables[&leaf].0).or_insert(Number::ZERO);
                *sum = &*sum + &factor;
            }
            variables.insert(form, (simplex.slack(row), form));
        }
        let limit = match (*value, *is_strict) {
            (false, false) if form.sort == Sort::Integer => Delta(&limit.floor() + &Number::ONE, Number::ZERO),
            (false, false) => Delta(limit.clone(), Number::ONE),
            (true, true) => Delta(limit.clone(), -&Number::ONE),
            _ => Delta(limit.clone(), Number::ZERO),
        };
        simplex.bound(variables[form].0, *value, limit, index);
    }
    let conflicts = simplex.solve(budget)?;
    for conflict in &conflicts {
        let mut literals = Vec::new();
        for (atom, value) in conflict.iter().map(|index| &assignment.literals[*index]) {
            literals.push(atom.signed(*value));
            for (_, leaf) in atom.args[0].linear_form().0 {
                literals.push(classes.explain_operands(&leaf, variables[&leaf].1, clauses));
            }
        }
        clauses.conflict(literals);
    }
    if !conflicts.is_empty() {
        return Ok(Numbers(Map::default()));
    }

    let wholes: Vec<_> = assignment.literals.iter().filter(|(atom, _)| matches!(atom.op, Op::Whole)).collect();
    let at = |delta: &Number| {
        Numbers(leaves.iter().map(|it| (Term::clone(it), simplex.values[variables[*it].0].at(delta))).collect())
    };
    let deltas = (0..).flat_map(|digits| [Number::scaled(1, -digits), Number::scaled(5, -digits - 1)]);
    let mut choices = deltas.take(400).filter(|delta| simplex.admits(delta)).map(|delta| at(&delta)).take(3).peekable();
    let first = choices.next().ok_or(OverBudget)?;
    let has_fractions = |numbers: &Numbers| {
        wholes.iter().all(|(atom, is_whole)| *is_whole || !numbers.value(&atom.args[0]).is_integer())
    };
    let numbers = if has_fractions(&first) { first } else { choices.find(has_fractions).unwrap_or(first) };

    for (atom, is_whole) in wholes {
        let (real, value) = (&atom.args[0], numbers.value(&atom.args[0]));
        match (is_whole, value.is_integer()) {
            (true, false) => clauses.lemma(&[atom], &atom.implies(&is_outside(real, &value.floor(), &value.ceil()))),
            (false, true) => clauses.lemma(&[atom], &real.same_as(&Term::real(value)).implies(atom)),
            _ => {}
        }
    }
    for leaf in leaves {
        let value = numbers.value(leaf);
        if leaf.sort == Sort::Integer && !value.is_integer() {
            clauses.lemma(&[leaf], &is_outside(leaf, &value.floor(), &value.ceil()));
        } else if is_written_out(leaf) && !value.is_decimal() {
            // No request holds a fraction such as 1/3.
            clauses.lemma(&[leaf], &leaf.same_as(&Term::real(value.clone())).not());
            let (hundredths, cent) = (&value * &Number::scaled(1, 2), Number::scaled(1, -2));
            clauses.prefer(&[leaf], &is_outside(leaf, &(&hundredths.floor() * &cent), &(&hundredths.ceil() * &cent)));
        } else if leaf.op == Op::TimeOf && value < Number::ZERO {
            clauses.prefer(&[leaf], &Term::zero().at_most(leaf));
        }
    }
    Ok(numbers)
}

fn is_outside(real: &Term, low: &Number, high: &Number) -> Term {
    real.at_most(&Term::real(low.clone())).or(&Term::real(high.clone()).at_most(real))
}

/// Whether a real comes from JSON or from a clock.
fn is_written_out(leaf: &Term) -> bool {
    fn is_given(value: &Term) -> bool {
        matches!(value.op, Op::Field | Op::Attribute(_)) || value.op == Op::Item && is_given(&value.args[0])
    }
    leaf.op == Op::TimeOf || leaf.op == Op::Magnitude && is_given(&leaf.args[0])
}
