//! Decides a formula on patterns and scopes alone, by giving each thing that it speaks of a field of its own and searching
//! the region.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use polc_core::logic::Logic;
use polc_core::pattern::host::Hosts;
use polc_core::pattern::{Language, address, path};
use polc_core::policy::{Pattern, PatternKind};
use polc_core::ranges::Ranges;
use polc_core::region::{Atom, Field, OverBudget, Point, Region};

use super::predicate::{Formula, Predicate};
use super::smtlib::{self, Status};

/// Commands within one that a search will consider.
const MOST_COPIES: usize = 12;
/// Stands for a number of copies: each [`Predicate::Exists`] may be true or false, whatever the others are. That is an
/// over-approximation, so it only serves to prove that nothing satisfies a formula.
const OPAQUE: usize = 0;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Variable {
    Task,
    Runner,
    /// One of the commands that are started in turn.
    Launched(usize),
    /// An atom that nothing else bears on.
    Flag(Predicate),
}

/// The fields that stand for a formula's variables.
#[derive(Default)]
struct Fields {
    numbered: HashMap<Variable, Field>,
    tasks: Vec<Rc<str>>,
    copies: usize,
}

pub(crate) struct Solution {
    pub point: Point,
    fields: Fields,
}

/// Whether a cheap heuristic finds a request.
pub(crate) fn is_guessed(formula: &Formula) -> bool {
    formula.constant().unwrap_or_else(|| {
        let region = Fields::of(formula, 1).region(formula, 0);
        region.guess().inspect(|_| smtlib::record_region(&region, Status::Satisfiable)).is_some()
    })
}

pub(crate) fn solve(formula: &Formula) -> Result<Option<Solution>, OverBudget> {
    if let Some(holds) = formula.constant() {
        return Ok(holds.then(|| Solution { point: Point::default(), fields: Fields::default() }));
    }
    let mut wanted = HashSet::default();
    existentials(formula, true, &mut wanted);
    // Each of them may need a command of its own, but one command for all makes the plainest witness.
    match solve_with(formula, 1)? {
        None if wanted.len() > 2 && solve_with(formula, OPAQUE)?.is_none() => Ok(None),
        None if wanted.len() > MOST_COPIES => solve_with(formula, 2)?.map(Some).ok_or(OverBudget),
        None if wanted.len() > 1 => solve_with(formula, wanted.len()),
        found => Ok(found),
    }
}

fn solve_with(formula: &Formula, copies: usize) -> Result<Option<Solution>, OverBudget> {
    let mut fields = Fields::of(formula, copies);
    let region = fields.region(formula, 0);
    let found = region.find();
    let status = match found {
        Ok(Some(_)) => Status::Satisfiable,
        Ok(None) => Status::Unsatisfiable,
        Err(OverBudget) => Status::Unknown,
    };
    smtlib::record_region(&region, status);
    Ok(found?.map(|point| Solution { point, fields }))
}

/// A request's leading fields, for a pattern that names one thing.
pub(crate) fn sample(pattern: &Pattern) -> Option<Point> {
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
    fn of(formula: &Formula, copies: usize) -> Self {
        let task = |atom: &Predicate| if let Predicate::Task(task) = atom { task.clone() } else { None };
        let tasks: BTreeSet<_> = formula.atoms().into_iter().filter_map(task).collect();
        Self { copies, tasks: tasks.into_iter().collect(), ..Self::default() }
    }

    fn field(&mut self, variable: Variable, like: &'static Field) -> Field {
        let next = Field::Extra(self.numbered.len() as u32, like);
        *self.numbered.entry(variable).or_insert(next)
    }

    fn case(&mut self, variable: Variable, case: usize) -> Region {
        Region::numbers(self.field(variable, &Field::Case), Ranges::one(case as u128))
    }

    fn region(&mut self, formula: &Formula, copy: usize) -> Region {
        formula.substitute(&mut |predicate| match predicate {
            Predicate::Field(atom) => Region::Atom(atom.clone()),
            Predicate::Launched(atom) => Region::Atom(Atom {
                field: self.field(Variable::Launched(copy), &Field::Command),
                set: atom.set.clone(),
            }),
            Predicate::Task(task) => {
                let index = task.as_ref().and_then(|task| self.tasks.binary_search(task).ok());
                self.case(Variable::Task, index.map_or(0, |index| index + 1))
            }
            Predicate::Runner(names) => {
                let field = self.field(Variable::Runner, &Field::Text);
                let nobody =
                    if names.matches("") { Region::texts(field, &Language::literal("")) } else { Region::FALSE };
                Region::texts(field, names).without(&nobody)
            }
            Predicate::Exists(inner) if self.copies != OPAQUE => {
                Region::any((0..self.copies).map(|copy| self.region(inner, copy)).collect::<Vec<_>>())
            }
            Predicate::Exists(_) | Predicate::Condition(..) => self.case(Variable::Flag(predicate.clone()), 1),
        })
    }
}

impl Solution {
    fn text(&self, variable: &Variable) -> Option<&str> {
        self.point.text(*self.fields.numbered.get(variable)?)
    }

    pub fn task(&self) -> Option<String> {
        let case = self.point.number(*self.fields.numbered.get(&Variable::Task)?)?;
        self.fields.tasks.get((case as usize).checked_sub(1)?).map(|task| task.to_string())
    }

    pub fn runner(&self) -> Option<String> {
        self.text(&Variable::Runner).filter(|tool| !tool.is_empty()).map(str::to_owned)
    }

    pub fn launched(&self) -> Vec<Point> {
        let commands = (0..self.fields.copies).filter_map(|copy| self.text(&Variable::Launched(copy)));
        commands.map(|words| Point::default().with_text(Field::Command, words)).collect()
    }
}
