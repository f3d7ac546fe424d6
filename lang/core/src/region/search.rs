//! Finds a member of a region by backtracking search: it assigns one field at a time, which leaves a smaller formula.
//! Formulas that are unsatisfiable are memoised.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::automaton::Automaton;
use super::{Atom, Field, Point, Region, Set};
use crate::linux;
use crate::logic::Logic;
use crate::pattern::{address, host};
use crate::ranges::Ranges;

/// The search spent its budget. This says nothing about the region, and must never be read as "empty".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the patterns are too intricate to compare within the limit of {} steps", polc_syntax::limits::SEARCH_STEPS)]
pub struct OverBudget;

/// A region whose atoms are indexes into [`Search::atoms`].
pub(super) type Formula = Logic<usize>;
pub(super) type Found = Result<Option<Point>, OverBudget>;

pub(super) struct Search<'a> {
    pub atoms: &'a [Atom],
    /// For the atoms on text, once the search has come to them.
    pub automata: Vec<Option<Rc<RefCell<Automaton>>>>,
    failed: HashSet<Formula>,
    steps_left: u64,
    pub strategy: Strategy,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strategy {
    /// A cheap heuristic, which proves nothing.
    Guess,
    /// All patterns are walked at once, except many on commands.
    RefineCommands,
    RefineAll,
}

/// A union of more parts than this makes every step of a search slow.
const WIDE: usize = 64;
/// The initial capacity for atoms, which spares a small search all reallocation.
const USUAL_ATOMS: usize = 14;
/// The budget of a guess, for each atom.
const STEPS_OF_A_GUESS: u64 = 32;

pub(super) fn find(region: &Region, steps: u64) -> Found {
    // Often a region is empty for a reason that has nothing to do with its thousands of alternatives.
    let region = &without_conflicting_patterns(region);
    let loose = loosened(region);
    if loose != *region && search(&loose, Strategy::RefineCommands, steps) == Ok(None) {
        return Ok(None);
    }
    search(region, Strategy::RefineCommands, steps / 8)
        .or_else(|OverBudget| search(region, Strategy::RefineAll, steps))
        .or_else(|OverBudget| search(region, Strategy::RefineCommands, steps))
}

pub(super) fn guess(region: &Region) -> Option<Point> {
    search(region, Strategy::Guess, STEPS_OF_A_GUESS).ok().flatten()
}

/// An over-approximation of the region, in which wide unions are true. Subformulas under a negation are unchanged.
fn loosened(region: &Region) -> Region {
    match region {
        Logic::Any(parts) if parts.len() > WIDE => Region::TRUE,
        Logic::Any(parts) => Region::any(parts.iter().map(loosened)),
        Logic::All(parts) => Region::all(parts.iter().map(loosened)),
        Logic::Const(_) | Logic::Atom(_) | Logic::Not(_) => region.clone(),
    }
}

/// A guess has its `steps` for each atom.
fn search(region: &Region, strategy: Strategy, steps: u64) -> Found {
    if let Some(holds) = region.constant() {
        return Ok(holds.then(Point::default));
    }
    let mut atoms = Vec::with_capacity(USUAL_ATOMS);
    let mut indexes = HashMap::with_capacity_and_hasher(USUAL_ATOMS, Default::default());
    let formula = region.substitute(&mut |atom| {
        Formula::Atom(*indexes.entry(atom).or_insert_with(|| {
            atoms.push(atom.clone());
            atoms.len() - 1
        }))
    });
    let is_guessing = strategy == Strategy::Guess;
    let steps_left = if is_guessing { steps * atoms.len() as u64 } else { steps };
    let mut search =
        Search { atoms: &atoms, automata: vec![None; atoms.len()], failed: HashSet::default(), steps_left, strategy };
    if is_guessing { search.solve(&formula) } else { search.refine(&formula) }
}

impl Search<'_> {
    pub fn spend(&mut self, steps: usize) -> Result<(), OverBudget> {
        self.steps_left = self.steps_left.checked_sub(steps as u64).ok_or(OverBudget)?;
        Ok(())
    }

    pub fn solve(&mut self, formula: &Formula) -> Found {
        let mut first = None;
        formula.each_atom(&mut |atom| first = first.into_iter().chain([self.atoms[*atom].field]).min());
        let Some(field) = first else {
            return Ok((*formula == Formula::TRUE).then(Point::default));
        };
        if !self.failed.is_empty() && self.failed.contains(formula) {
            return Ok(None);
        }
        let found = match field.domain() {
            Field::Address => self.settle_number(formula, field, &Ranges::all(), address::ORDINARY_PUBLIC),
            Field::Port => self.settle_number(formula, field, &host::all_ports(), 443),
            Field::Scheme => self.settle_number(formula, field, &Ranges::between(0, 1), 0),
            Field::Syscall => self.settle_number(formula, field, &linux::SyscallGroup::All.members(), 0),
            Field::Capability => {
                self.settle_number(formula, field, &Ranges::between(0, linux::CAPABILITIES.len() as u128 - 1), 0)
            }
            Field::Case | Field::Extra(..) => self.settle_number(formula, field, &Ranges::all(), 0),
            Field::Argument(_) => self.settle_bits(formula, field, 0, u64::BITS, &mut HashSet::default()),
            Field::Path
            | Field::Program
            | Field::Host
            | Field::Method
            | Field::UrlPath
            | Field::SentPath
            | Field::Name
            | Field::Text
            | Field::Command => {
                if self.strategy == Strategy::Guess {
                    self.guess_text(formula, field)
                } else {
                    self.settle_text(formula, field)
                }
            }
        }?;
        if found.is_none() {
            self.failed.insert(formula.clone());
        }
        Ok(found)
    }

    /// The distinct atoms of a formula that speak of one field, in order.
    pub(crate) fn atoms_on(&self, formula: &Formula, field: Field) -> Vec<usize> {
        let mut atoms = Vec::new();
        formula.each_atom(&mut |atom| {
            if self.atoms[*atom].field == field {
                atoms.push(*atom);
            }
        });
        atoms.sort_unstable();
        atoms.dedup();
        atoms
    }

    /// Tries the usual value, then one number from each interval in which no atom changes.
    fn settle_number(&mut self, formula: &Formula, field: Field, universe: &Ranges, usual: u128) -> Found {
        let atoms = self.atoms;
        let numbers = |atom: usize| match &atoms[atom].set {
            Set::Numbers(numbers) if atoms[atom].field == field => Some(numbers),
            _ => None,
        };
        let live = self.atoms_on(formula, field);
        let boundaries =
            live.iter().filter_map(|atom| numbers(*atom)).flat_map(|set| set.boundaries()).chain(universe.boundaries());
        let mut candidates = Vec::with_capacity(2 * live.len() + 3);
        candidates.extend(boundaries.chain([0]).filter(|number| *number != usual));
        candidates.sort_unstable();
        candidates.dedup();
        if field.domain() == Field::Address {
            let ipv4 = address::ipv4();
            candidates.sort_by_key(|number| (!address::public().contains(*number), !ipv4.contains(*number)));
        }
        for number in [usual].into_iter().chain(candidates).filter(|number| universe.contains(*number)) {
            self.spend(live.len())?;
            let rest = formula.assume(|atom| numbers(*atom).map(|set| set.contains(number)));
            if let Some(point) = self.solve(&rest)? {
                return Ok(Some(point.with_number(field, number)));
            }
        }
        Ok(None)
    }

    /// Chooses an argument's bits from the top, zero first. `value` has all but the last `open` bits chosen.
    fn settle_bits(
        &mut self,
        formula: &Formula,
        field: Field,
        value: u64,
        open: u32,
        seen: &mut HashSet<(u32, Formula, Vec<u64>)>,
    ) -> Found {
        let atoms = self.atoms;
        let masked = |atom: usize| match &atoms[atom].set {
            Set::Masked(mask, numbers) if atoms[atom].field == field => Some((*mask, numbers)),
            _ => None,
        };
        let highest = value | u64::MAX.checked_shr(u64::BITS - open).unwrap_or(0);
        let rest = formula.assume(|atom| {
            let (mask, numbers) = masked(*atom)?;
            numbers.covers((value & mask).into(), (highest & mask).into())
        });
        let live = self.atoms_on(&rest, field);
        self.spend(live.len() + 1)?;
        if live.is_empty() {
            return Ok(self.solve(&rest)?.map(|point| point.with_number(field, value)));
        }
        let chosen = live.iter().filter_map(|atom| masked(*atom)).map(|(mask, _)| value & mask).collect();
        if !seen.insert((open, rest.clone(), chosen)) {
            return Ok(None);
        }
        match self.settle_bits(&rest, field, value, open - 1, seen)? {
            None => self.settle_bits(&rest, field, value | 1 << (open - 1), open - 1, seen),
            found => Ok(found),
        }
    }
}

/// The same region, with each pattern made false that conflicts with the literal prefix of a pattern that must match.
fn without_conflicting_patterns(region: &Region) -> Region {
    let Some((field, start)) = longest_start(region) else { return region.clone() };
    region.assume(|atom| match &atom.set {
        Set::Texts(language) if atom.field == field && !language.may_start_with(&start) => Some(false),
        _ => None,
    })
}

fn longest_start(region: &Region) -> Option<(Field, String)> {
    match region {
        Logic::Atom(Atom { field, set: Set::Texts(language) }) => Some((*field, language.literal_prefix())),
        Logic::All(parts) => parts.iter().filter_map(longest_start).max_by_key(|(_, start)| start.len()),
        _ => None,
    }
}
