//! Settles a text field by walking all its patterns at once, breadth first.
//!
//! A pattern leaves the walk as soon as its answer is fixed, or as soon as the formula stops depending on it. That
//! keeps twenty `**/x` patterns from multiplying each other's states.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::rc::Rc;

use super::search::{Formula, Found, Search};
use super::shape::{self, Shape};
use super::{Atom, Field, Set};
use crate::pattern::{Language, States, Step};
use crate::ranges::{self, Ranges};

/// The characters that make the plainest witnesses, best first.
const READABLE: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

#[derive(PartialEq, Eq, Hash)]
struct Position {
    formula: Formula,
    /// The undecided patterns, by atom, in order.
    patterns: Vec<(usize, States)>,
    shape: Shape,
}

fn language(atom: &Atom) -> &Language {
    match &atom.set {
        Set::Texts(language) => language,
        Set::Numbers(_) | Set::Masked(..) => unreachable!("a text field is only ever compared with patterns"),
    }
}

fn states_of(patterns: &[(usize, States)], atom: usize) -> Option<&States> {
    patterns.binary_search_by_key(&atom, |(atom, _)| *atom).ok().map(|index| &patterns[index].1)
}

impl Search<'_> {
    pub(super) fn settle_text(&mut self, formula: &Formula, field: Field) -> Found {
        let atoms = self.atoms;
        let alphabet = shape::alphabet(field.domain());
        let started = self.atoms_on(formula, field).into_iter().map(|atom| (atom, language(&atoms[atom]).start()));
        let start = Rc::new(self.position(formula, field, started.collect(), Shape::Empty));
        let mut seen = HashSet::from([start.clone()]);
        // Each string is stored as its last character and the place of the string before it.
        let mut trail: Vec<(Option<usize>, char)> = Vec::new();
        let mut queue = VecDeque::from([(start, None)]);

        while let Some((position, end)) = queue.pop_front() {
            if position.shape.is_complete(field.domain()) {
                let accepts = |atom: &usize| {
                    states_of(&position.patterns, *atom).map(|states| language(&atoms[*atom]).accepts(states))
                };
                if let Some(point) = self.solve(&position.formula.assume(accepts))? {
                    let backwards: Vec<char> =
                        std::iter::successors(end, |at: &usize| trail[*at].0).map(|at| trail[at].1).collect();
                    return Ok(Some(point.with_text(field, &backwards.into_iter().rev().collect::<String>())));
                }
                if position.patterns.is_empty() {
                    continue;
                }
            }
            let waiting =
                || position.patterns.iter().flat_map(|(atom, states)| language(&atoms[*atom]).waiting(states));
            let cost = waiting().count() + position.patterns.len() + 8;
            for c in distinguished_characters(waiting(), field, &alphabet) {
                let Some(shape) = position.shape.step(field.domain(), c) else { continue };
                self.spend(cost)?;
                let moved =
                    position.patterns.iter().map(|(atom, states)| (*atom, language(&atoms[*atom]).step(states, c)));
                let next = Rc::new(self.position(&position.formula, field, moved.collect(), shape));
                if next.formula != Formula::FALSE && seen.insert(next.clone()) {
                    trail.push((end, c));
                    queue.push_back((next, Some(trail.len() - 1)));
                }
            }
        }
        Ok(None)
    }

    fn position(&self, formula: &Formula, field: Field, mut patterns: Vec<(usize, States)>, shape: Shape) -> Position {
        let formula = formula
            .assume(|atom| states_of(&patterns, *atom).and_then(|states| language(&self.atoms[*atom]).verdict(states)));
        let live = self.atoms_on(&formula, field);
        patterns.retain(|(atom, _)| live.binary_search(atom).is_ok());
        Position { formula, patterns, shape }
    }
}

fn readability(c: char) -> (usize, bool, char) {
    (READABLE.find(c).unwrap_or(READABLE.len()), !c.is_ascii_graphic(), c)
}

/// One character from each group that the waiting steps treat alike, the most readable first.
fn distinguished_characters<'a>(waiting: impl Iterator<Item = &'a Step>, field: Field, alphabet: &Ranges) -> Vec<char> {
    let mut named: BTreeSet<char> = shape::landmarks(field.domain()).chars().collect();
    let mut classes = HashSet::new();
    for step in waiting {
        match step {
            Step::Char(c) | Step::Run(Some(c)) => drop(named.insert(*c)),
            Step::Class(class) => drop(classes.insert(class)),
            Step::Run(None) | Step::Fork(_) | Step::Jump(_) => {}
        }
    }
    let is_possible = |c: &char| alphabet.contains((*c).into());
    let is_free = |c: &char| is_possible(c) && !named.contains(c);
    let boundaries = classes.iter().flat_map(|class| class.boundaries()).chain(alphabet.boundaries());
    let mut best_of_group: HashMap<Vec<bool>, char> = HashMap::new();
    for (first, last) in
        ranges::cut(0, char::MAX.into(), boundaries).into_iter().filter(|(first, _)| alphabet.contains(*first))
    {
        let readable = READABLE.chars().filter(|c| (first..=last).contains(&(*c).into()));
        let others = (first.max(0x21)..=last).chain(first..=last).filter_map(|number| char::from_u32(number as u32));
        if let Some(c) = readable.chain(others).find(is_free) {
            let best = best_of_group.entry(classes.iter().map(|class| class.contains(first)).collect()).or_insert(c);
            *best = std::cmp::min_by_key(*best, c, |c| readability(*c));
        }
    }
    let mut characters: Vec<char> =
        named.iter().copied().filter(is_possible).chain(best_of_group.into_values()).collect();
    characters.sort_unstable_by_key(|c| readability(*c));
    characters
}
