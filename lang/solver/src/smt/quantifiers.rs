//! Model-based quantifier instantiation, and Skolemisation on demand.

use polc_core::policy::Verb;
use polc_core::region::OverBudget;
use polc_syntax::value::Value;

use super::candidate::Values;
use super::interpretation::Evaluator;
use super::solver::Solver;
use crate::blame::Obstacle;
use crate::term::{Attribute, Binder, Domain, EventType, Op, Term};

/// How many instances of one universal formula are added in a round.
const MOST_INSTANCES: usize = 8;

impl Solver<'_> {
    pub(super) fn check_quantifiers(&mut self, values: &Values, evaluator: &mut Evaluator) -> Result<(), OverBudget> {
        let quantifiers = values.assignment.literals.iter().filter(|(atom, _)| matches!(atom.op, Op::Exists(_)));
        let before = self.clauses.count();
        for (atom, _) in quantifiers.clone().filter(|(_, value)| !value) {
            for member in counterexamples(atom, values, evaluator)? {
                let triggers = if values.assignment.is_relevant(&member) { vec![atom, &member] } else { vec![atom] };
                let instance = self.instance(atom, &member)?;
                self.clauses.lemma(&triggers, &instance.implies(atom));
            }
        }
        let has_instances = self.clauses.count() > before;
        for (atom, _) in quantifiers.filter(|(_, value)| *value) {
            if self.expanded.contains(atom) || !evaluator.witnesses(atom, 1)?.is_empty() {
                continue;
            }
            if atom.op == Op::Exists(Domain::Earlier) {
                self.meet(Obstacle::History);
            }
            // The search is breadth first: a constant for the sake of another is the last resort.
            if atom.generation > 0 && (has_instances || self.clauses.prefer(&[atom], &atom.not())) {
                continue;
            }
            let member = self.skolem(atom, atom.op.domain().map_or(atom.sort, Domain::sort));
            let mut instance = self.instance(atom, &member)?;
            if atom.op == Op::Exists(Domain::Earlier) && atom.generation > 0 {
                // The earliest such event will do, and it ends a chain in which each event needs an earlier one.
                instance = instance.without(&Term::apply(&atom.op, &[member, atom.args[1].clone()]));
            }
            self.clauses.lemma(&[atom], &atom.implies(&instance));
            self.expanded.insert(atom.clone());
            if atom.op == Op::Exists(Domain::Earlier) && atom.generation > 1 {
                self.name_first_call(atom)?;
            }
        }
        Ok(())
    }

    /// If the tool that a quantifier names is ever called, some call is its first. That ends a chain in which each call
    /// needs another, whatever their arguments are.
    fn name_first_call(&mut self, quantifier: &Term) -> Result<(), OverBudget> {
        let is_name = |it: &Term| it.op == Op::Attribute(Attribute::Name) && it.loose == 1;
        let mut equalities =
            quantifier.args[1].conjuncts().iter().filter(|it| it.op == Op::Equal && it.args.iter().any(is_name));
        let Some(tool) = equalities.find_map(|it| it.args.iter().find(|it| it.as_text().is_some())) else {
            return Ok(());
        };
        let is_call = |event: &Term| {
            event.has_type(EventType::Request(Verb::Call)).and(&event.attribute(Attribute::Name).equals(tool))
        };
        let is_called = Term::some(Domain::Earlier, &Term::this(), is_call);
        if self.expanded.insert(Term::row(&is_called, tool)) {
            let first = self.skolem(&is_called, Domain::Earlier.sort());
            let is_first = self.instance(&is_called, &first)?.without(&Term::some(Domain::Earlier, &first, is_call));
            self.clauses.lemma(&[], &is_called.implies(&is_first));
        }
        Ok(())
    }

    /// That a term is a member of a quantifier's domain, and satisfies its body.
    pub(super) fn instance(&self, quantifier: &Term, member: &Term) -> Result<Term, OverBudget> {
        self.budget.spend(20 * quantifier.size.min(2_000) as usize)?;
        let binder = Binder {
            domain: quantifier.op.domain().ok_or(OverBudget)?,
            of: quantifier.args[0].clone(),
            variable: member.clone(),
        };
        Ok(binder.contains(member).and(&quantifier.args[1].instantiated(member)))
    }
}

/// Terms for members that satisfy the body. A term that the formulas have is better than a constant, since a proof has to
/// hold for all of its values.
fn counterexamples(quantifier: &Term, values: &Values, evaluator: &mut Evaluator) -> Result<Vec<Term>, OverBudget> {
    let class = values.classes.class(&quantifier.args[0]);
    let named: Vec<&Term> = match quantifier.op {
        Op::Exists(Domain::Positions) => {
            class.iter().flat_map(|it| &values.uses[*it]).filter(|it| it.op == Op::Item).map(|it| &it.args[1]).collect()
        }
        Op::Exists(Domain::Keys) => {
            let atoms = class.iter().flat_map(|it| &values.literals[*it]);
            atoms.filter(|(atom, has)| *has && atom.op == Op::Has).map(|(atom, _)| &atom.args[1]).collect()
        }
        _ => Vec::new(),
    };
    let name = |member: &Value| match member {
        Value::Event(number) => values.name_of(*number),
        _ => {
            named.iter().copied().filter(|term| values.value(term) == *member).min_by_key(|it| it.as_value().is_some())
        }
    };
    let (with_names, others): (Vec<_>, Vec<_>) =
        evaluator.domain(quantifier)?.into_iter().partition(|it| name(it).is_some());
    let mut found = Vec::new();
    for member in with_names {
        if found.len() < MOST_INSTANCES && evaluator.is_witness(quantifier, &member)? {
            found.extend(name(&member).cloned());
        }
    }
    for member in others {
        if found.is_empty() && evaluator.is_witness(quantifier, &member)? {
            found.push(Term::of_sort(quantifier.op.domain().map_or(quantifier.sort, Domain::sort), member));
        }
    }
    Ok(found)
}
