//! Decides a formula by giving each thing that it speaks of a field of its own, and searching the region.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use polc_core::logic::Logic;
use polc_core::pattern::host::Hosts;
use polc_core::pattern::{Language, address, path};
use polc_core::policy::{Comparison, Input, Pattern, PatternKind, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Atom, Field, OverBudget, Point, Region};
use polc_syntax::limits;
use polc_syntax::value::Number;

use super::model::Model;
use super::predicate::Quantified;
use super::predicate::{Formula, Predicate, Root, Slot, Sort};

/// Values of one repeated query name, or commands within one, that a search will consider.
const MOST_COPIES: usize = 12;
/// Stands for a number of copies: each [`Predicate::Exists`] may be true or false, whatever the others are. That is an
/// over-approximation, so it only serves to prove that nothing satisfies a formula.
const OPAQUE: usize = 0;
/// Unknowns are compared in pairs, so past this many they are taken to be unrelated.
const MOST_RELATED: usize = 64;

/// A number after a name says which value of a repeated query name, or which inner command, is meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Variable {
    Task,
    Runner,
    Sort(Slot),
    Text(Slot, usize),
    Amount(Slot),
    Derived(Slot, Verb, Field, usize),
    Launched(usize),
    Unknown(usize, usize),
    /// An atom that nothing else bears on.
    Flag(Predicate, usize),
    /// The call has an argument that no formula names.
    StrayArgument,
}

/// The fields that stand for a formula's variables.
#[derive(Default)]
pub(crate) struct Fields {
    pub numbered: HashMap<Variable, Field>,
    /// The values worth trying for each number: the whole ones in order, then the others in order.
    amounts: BTreeMap<Slot, (Vec<Number>, Vec<Number>)>,
    tasks: Vec<std::rc::Rc<str>>,
    /// With all that lead to them.
    pub slots: BTreeSet<Slot>,
    query_unknowns: HashSet<usize>,
    pub copies: usize,
}

pub(crate) struct Solution {
    pub point: Point,
    pub fields: Fields,
}

impl Model<'_> {
    /// `near` is a pattern that the formula may well hold for, which is tried before any search.
    pub fn is_possible(&self, formula: &Formula, near: Option<&Pattern>) -> Result<bool, OverBudget> {
        if let Some(sample) = near.and_then(sample) {
            let there = formula
                .assume(|predicate| if let Predicate::Field(atom) = predicate { sample.decides(atom) } else { None });
            if self.is_guessed(&there) || self.solve(&there)?.is_some() {
                return Ok(true);
            }
        }
        Ok(self.is_guessed(formula) || self.solve(formula)?.is_some())
    }

    fn is_guessed(&self, formula: &Formula) -> bool {
        formula.constant().unwrap_or_else(|| self.as_region(formula, 1).0.guess().is_some())
    }

    pub(super) fn solve(&self, formula: &Formula) -> Result<Option<Solution>, OverBudget> {
        if let Some(holds) = formula.constant() {
            return Ok(holds.then(|| Solution { point: Point::default(), fields: Fields::default() }));
        }
        let mut wanted = HashSet::default();
        existentials(formula, true, &mut wanted);
        // Each of them may need a value of its own, but one value for all makes the plainest witness.
        match self.solve_with(formula, 1)? {
            None if wanted.len() > 2 && self.solve_with(formula, OPAQUE)?.is_none() => Ok(None),
            None if wanted.len() > MOST_COPIES => self.solve_with(formula, 2)?.map(Some).ok_or(OverBudget),
            None if wanted.len() > 1 => self.solve_with(formula, wanted.len()),
            found => Ok(found),
        }
    }

    /// What is known of the formula's unknowns: which are never an error, and which are never truer than others.
    fn axioms(&self, formula: &Formula) -> Formula {
        let number = |atom: &Predicate| if let Predicate::Unknown(unknown, _) = atom { Some(*unknown) } else { None };
        let unknowns: BTreeSet<usize> = formula.facts().into_iter().filter_map(number).collect();
        let is = |unknown: &usize, truth| Formula::Atom(Predicate::Unknown(*unknown, truth));
        let mut axioms = Vec::new();
        for one in &unknowns {
            axioms.extend(self.vocabulary.total.borrow().contains(one).then(|| is(one, true).or(&is(one, false))));
            for other in unknowns.iter().filter(|other| unknowns.len() <= MOST_RELATED && *other != one) {
                if self.vocabulary.implies(*one, *other) {
                    axioms.extend([
                        is(one, true).negated().or(&is(other, true)),
                        is(other, false).negated().or(&is(one, false)),
                    ]);
                }
            }
        }
        Formula::all(axioms)
    }

    fn as_region(&self, formula: &Formula, copies: usize) -> (Region, Fields) {
        let mut fields = Fields::of(formula, self, copies);
        let axioms = self.axioms(formula);
        let known = Region::all((0..copies).map(|copy| fields.region(&axioms, copy)).collect::<Vec<_>>());
        (Region::all([fields.region(formula, 0), known, fields.consistency()]), fields)
    }

    fn solve_with(&self, formula: &Formula, copies: usize) -> Result<Option<Solution>, OverBudget> {
        let (region, fields) = self.as_region(formula, copies);
        // A policy that defeats the search once tends to do so at every rule.
        let found = region.find_within(limits::SEARCH_STEPS >> (3 * self.exhausted.get()).min(9));
        self.exhausted.set(self.exhausted.get() + u32::from(found.is_err()));
        Ok(found?.map(|point| Solution { point, fields }))
    }
}

/// A request's leading fields, for a pattern that names one thing.
fn sample(pattern: &Pattern) -> Option<Point> {
    let empty = Point::default();
    match &pattern.kind {
        PatternKind::Paths(globs) => globs.first().map(|glob| empty.with_text(Field::Path, path::subject(glob.base()))),
        PatternKind::Texts(field, texts) => texts.as_literal().map(|text| empty.with_text(*field, &text)),
        PatternKind::Endpoint(endpoint) => match &endpoint.hosts {
            Hosts::Names(names) => {
                let name = names
                    .as_literal()
                    .or_else(|| names.literal_suffix().strip_prefix('.').map(|rest| format!("a.{rest}")));
                name.map(|name| {
                    empty.with_text(Field::Host, &name).with_number(Field::Address, address::ORDINARY_PUBLIC)
                })
            }
            _ => None,
        },
        PatternKind::Numbers(..) => None,
    }
}

/// The [`Predicate::Exists`] that may have to be true.
fn existentials<'f>(formula: &'f Formula, is_positive: bool, found: &mut HashSet<&'f Predicate>) {
    match formula {
        Logic::Atom(atom @ Predicate::Exists(_)) if is_positive => _ = found.insert(atom),
        Logic::Not(inner) => existentials(inner, !is_positive, found),
        Logic::All(parts) | Logic::Any(parts) => parts.iter().for_each(|part| existentials(part, is_positive, found)),
        Logic::Const(_) | Logic::Atom(_) => {}
    }
}

impl Fields {
    fn of(formula: &Formula, model: &Model, copies: usize) -> Self {
        let mut fields = Self { copies, ..Self::default() };
        let mut bounds: BTreeMap<Slot, BTreeSet<Number>> = BTreeMap::new();
        let mut tasks = BTreeSet::new();
        for atom in formula.facts() {
            match atom {
                Predicate::Task(task) => tasks.extend(task.clone()),
                Predicate::Amount(slot, _, bound) => _ = bounds.entry(slot.clone()).or_default().insert(bound.clone()),
                Predicate::Whole(slot) => _ = bounds.entry(slot.clone()).or_default(),
                Predicate::Unknown(unknown, _) if copies > 1 => {
                    let mut is_query = |term: &super::term::Term| *term == super::term::Term::Input(Input::Query);
                    if model.vocabulary.reaches(&model.vocabulary.unknowns.get(*unknown), &mut is_query) {
                        fields.query_unknowns.insert(*unknown);
                    }
                }
                _ => {}
            }
            let new = atom.slot().filter(|slot| !fields.slots.contains(slot));
            fields.slots.extend(std::iter::successors(new.cloned(), Slot::parent));
        }
        fields.tasks = tasks.into_iter().collect();
        fields.amounts =
            bounds.into_iter().map(|(slot, bounds)| (slot.clone(), representatives(&slot, &bounds))).collect();
        fields
    }

    fn field(&mut self, variable: Variable, like: Field) -> Field {
        let like = [&Field::Text, &Field::Case].into_iter().chain(Field::OF_TARGETS).find(|field| **field == like);
        let next = Field::Extra(self.numbered.len() as u32, like.unwrap_or(&Field::Case));
        *self.numbered.entry(variable).or_insert(next)
    }

    fn case(&mut self, variable: Variable, cases: Ranges) -> Region {
        Region::numbers(self.field(variable, Field::Case), cases)
    }

    fn sorts(&mut self, slot: &Slot, sorts: u16) -> Region {
        let cases = (0..16).filter(|sort| sorts >> sort & 1 == 1).map(|sort| (sort, sort)).collect();
        self.case(Variable::Sort(slot.clone()), cases)
    }

    fn region(&mut self, formula: &Formula, copy: usize) -> Region {
        formula.substitute(&mut |atom| self.predicate(atom, copy))
    }

    fn predicate(&mut self, predicate: &Predicate, copy: usize) -> Region {
        let copy_of = |slot: &Slot| if slot.is_query() { copy } else { 0 };
        let moved = |field, atom: &Atom| Region::Atom(Atom { field, set: atom.set.clone() });
        match predicate {
            Predicate::Field(atom) => Region::Atom(atom.clone()),
            Predicate::Launched(atom) => moved(self.field(Variable::Launched(copy), atom.field), atom),
            Predicate::Task(task) => {
                let index = task.as_ref().and_then(|task| self.tasks.binary_search(task).ok());
                self.case(Variable::Task, Ranges::one(index.map_or(0, |index| index as u128 + 1)))
            }
            Predicate::Runner(names) => {
                let field = self.field(Variable::Runner, Field::Text);
                let nobody =
                    if names.matches("") { Region::texts(field, &Language::literal("")) } else { Region::FALSE };
                Region::texts(field, names).without(&nobody)
            }
            Predicate::Is(slot, sorts) => self.sorts(slot, *sorts),
            Predicate::Text(slot, texts) => {
                Region::texts(self.field(Variable::Text(slot.clone(), copy_of(slot)), Field::Text), texts)
            }
            Predicate::Amount(slot, comparison, bound) => {
                let (whole, fractions) = &self.amounts[slot];
                let cases =
                    compared(whole, 0, *comparison, bound).union(&compared(fractions, whole.len(), *comparison, bound));
                self.case(Variable::Amount(slot.clone()), cases)
            }
            Predicate::Whole(slot) => self.case(Variable::Amount(slot.clone()), first(self.amounts[slot].0.len())),
            Predicate::OnlyArguments(names) => {
                let is_other = |slot: &&Slot| {
                    slot.root == Root::Input(Input::Args)
                        && matches!(&slot.steps[..], [Some(name)] if !names.iter().any(|known| **known == **name))
                };
                let others: Vec<Formula> =
                    self.slots.iter().filter(is_other).map(|slot| slot.is_present().negated()).collect();
                self.region(&Formula::all(others), 0).and(&self.case(Variable::StrayArgument, Ranges::one(0)))
            }
            Predicate::Derived(slot, verb, inner) => match &**inner {
                Predicate::Field(atom) => moved(
                    self.field(Variable::Derived(slot.clone(), *verb, atom.field, copy_of(slot)), atom.field),
                    atom,
                ),
                _ => self.case(Variable::Flag(predicate.clone(), 0), Ranges::one(1)),
            },
            Predicate::Malformed(slot, _) => {
                self.case(Variable::Flag(predicate.clone(), copy_of(slot)), Ranges::one(1))
            }
            Predicate::Unknown(unknown, truth) => {
                let copy = if self.query_unknowns.contains(unknown) { copy } else { 0 };
                self.case(Variable::Unknown(*unknown, copy), Ranges::one((*truth).into()))
            }
            Predicate::Exists(_) if self.copies == OPAQUE => {
                self.case(Variable::Flag(predicate.clone(), 0), Ranges::one(1))
            }
            Predicate::Exists(inner) => {
                Region::any((0..self.copies).map(|copy| self.region(inner, copy)).collect::<Vec<_>>())
            }
        }
    }

    /// What holds of every real request: each field has one of its cases, and only an object has fields.
    fn consistency(&mut self) -> Region {
        let mut rules = Vec::new();
        for slot in self.slots.clone() {
            if slot.possible().count_ones() > 1 {
                rules.push(self.sorts(&slot, slot.possible()));
            }
            if let Some(parent) = slot.parent() {
                let holder =
                    parent.is(&[if slot.steps[parent.steps.len()].is_some() { Sort::Object } else { Sort::List }]);
                rules.push(self.region(&slot.is_present().negated().or(&holder), 0));
            }
        }
        for (slot, (whole, fractions)) in self.amounts.clone() {
            let cases = match slot.root {
                Root::Counter(_) => compared(&whole, 0, Comparison::AtLeast, &Number::ZERO),
                _ => first(whole.len() + fractions.len()),
            };
            rules.push(self.case(Variable::Amount(slot), cases));
        }
        Region::all(rules)
    }
}

impl Predicate {
    pub(super) fn slot(&self) -> Option<&Slot> {
        match self {
            Predicate::Is(slot, _)
            | Predicate::Text(slot, _)
            | Predicate::Amount(slot, ..)
            | Predicate::Whole(slot)
            | Predicate::Derived(slot, ..)
            | Predicate::Malformed(slot, _) => Some(slot),
            _ => None,
        }
    }
}

fn first(count: usize) -> Ranges {
    Ranges::between(count as u128, u128::MAX).complement()
}

/// The indexes, counted from `offset`, of the sorted numbers that satisfy the comparison.
fn compared(numbers: &[Number], offset: usize, comparison: Comparison, bound: &Number) -> Ranges {
    let (below, above) =
        (numbers.partition_point(|number| number < bound), numbers.partition_point(|number| number <= bound));
    let sides = [(0, below), (below, above), (above, numbers.len())].into_iter().zip([-1, 0, 1]);
    let chosen = sides.filter(|((start, end), side)| start < end && comparison.holds(side.cmp(&0)));
    chosen.map(|((start, end), _)| ((offset + start) as u128, (offset + end - 1) as u128)).collect()
}

/// Each bound, and between and beyond them an integer and another decimal, wherever there is one.
fn representatives(slot: &Slot, bounds: &BTreeSet<Number>) -> (Vec<Number>, Vec<Number>) {
    let mut numbers = bounds.clone();
    for bound in bounds {
        // Below the least bound, a number that is not negative reads best.
        numbers.extend([&bound.floor() + &Number::ONE, &bound.ceil() - &Number::ONE]);
    }
    numbers.extend(bounds.is_empty().then_some(Number::ONE));
    let sorted = Vec::from_iter(numbers.iter().cloned());
    numbers.extend(sorted.windows(2).map(|pair| pair[0].decimal_before(&pair[1])));
    numbers.extend(sorted.last().map(|last| last + &Number::scaled(5, -1)));
    // Only a variable can hold a fraction such as 1/3: a request cannot.
    numbers.retain(|number| number.is_decimal() || matches!(slot.root, Root::Free(_)));
    numbers.into_iter().partition(Number::is_integer)
}

impl Solution {
    pub fn case(&self, variable: &Variable) -> Option<usize> {
        self.fields.numbered.get(variable).map(|field| self.point.number(*field).unwrap_or(0) as usize)
    }

    pub fn is_set(&self, variable: &Variable) -> bool {
        self.case(variable).is_some_and(|case| case == 1)
    }

    pub fn text(&self, variable: &Variable) -> Option<&str> {
        self.point.text(*self.fields.numbered.get(variable)?)
    }

    pub fn task(&self) -> Option<String> {
        self.fields.tasks.get(self.case(&Variable::Task)?.checked_sub(1)?).map(|task| task.to_string())
    }

    pub fn sort(&self, slot: &Slot) -> Sort {
        let usual = slot.possible().trailing_zeros() as usize;
        Sort::ALL[self.case(&Variable::Sort(slot.clone())).unwrap_or(usual)]
    }

    pub fn amount(&self, slot: &Slot) -> Option<Number> {
        let (whole, fractions) = self.fields.amounts.get(slot)?;
        whole.iter().chain(fractions).nth(self.case(&Variable::Amount(slot.clone()))?).cloned()
    }

    /// The request of which a slot is the operand, if the formula speaks of one.
    pub fn derived(&self, slot: &Slot, copy: usize) -> Option<(Verb, Point)> {
        let of_slot = |(variable, field): (&Variable, &Field)| match variable {
            Variable::Derived(of, verb, like, this) if of == slot && *this == copy => Some((*verb, *like, *field)),
            _ => None,
        };
        let fields: BTreeSet<_> = self.fields.numbered.iter().filter_map(of_slot).collect();
        let (verb, ..) = *fields.first()?;
        let add = |point: Point, (_, like, field): &(Verb, Field, Field)| match (
            self.point.text(*field),
            self.point.number(*field),
        ) {
            (Some(text), _) => point.with_text(*like, text),
            (_, Some(number)) => point.with_number(*like, number),
            _ => point,
        };
        Some((verb, fields.iter().filter(|(other, ..)| *other == verb).fold(Point::default(), add)))
    }
}
