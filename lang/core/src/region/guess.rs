//! Shortcuts that spare a walk of automata. Most questions have an obvious answer, and only the rest need the search.

use super::search::{Formula, Found, Search};
use super::shape::{self, Shape};
use super::{Atom, Field, Region, Set};
use crate::logic::Logic;

/// Patterns of which an example is tried.
const MOST_EXAMPLES: usize = 3;
/// Few names have it, so a wildcard's example seldom meets another pattern.
const FILLER: char = 'q';

impl Search<'_> {
    /// Tries an example of each of the first patterns that must match. Finding nothing proves nothing.
    pub(super) fn guess_text(&mut self, formula: &Formula, field: Field) -> Found {
        let atoms = self.atoms;
        let language = |atom: &usize| match &atoms[*atom] {
            Atom { field: of, set: Set::Texts(language) } if *of == field => Some(language),
            _ => None,
        };
        let mut wanted = Vec::new();
        affirmed(formula, true, &mut wanted);
        let examples = wanted.iter().filter_map(language).take(MOST_EXAMPLES).map(|it| it.example(FILLER));
        let others = ["q", "/q", "GET", "\0q"].into_iter().map(str::to_owned);
        for text in examples.chain(others).filter(|text| is_well_shaped(field.domain(), text)) {
            self.spend(atoms.len())?;
            if let Some(point) = self.solve(&formula.assume(|atom| Some(language(atom)?.matches(&text))))? {
                return Ok(Some(point.with_text(field, &text)));
            }
        }
        Ok(None)
    }
}

fn affirmed(formula: &Formula, is_positive: bool, atoms: &mut Vec<usize>) {
    match formula {
        Logic::Const(_) => {}
        Logic::Atom(atom) => atoms.extend(is_positive.then_some(atom)),
        Logic::Not(inner) => affirmed(inner, !is_positive, atoms),
        Logic::All(parts) | Logic::Any(parts) => parts.iter().for_each(|part| affirmed(part, is_positive, atoms)),
    }
}

fn is_well_shaped(field: Field, text: &str) -> bool {
    let alphabet = shape::alphabet(field);
    let step = |shape: Shape, c: char| shape.step(field, c).filter(|_| alphabet.contains(c.into()));
    text.chars().try_fold(Shape::Empty, step).is_some_and(|shape| shape.is_complete(field))
}

/// The same region, without the patterns that the literal start of one that must match rules out.
pub(super) fn without_strangers(region: &Region) -> Region {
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
