//! Sets of requests, and the search for a request in one.
//!
//! A region is a Boolean formula over the fields of a request. Intersections and differences stay formulas: nothing is
//! computed until [`Region::find`] asks for a member, and then only as far as the shortest one.

mod atom;
mod automaton;
mod guess;
mod refinement;
mod search;
mod shape;
mod text_search;

use std::sync::Arc;

pub use self::atom::{Atom, Field, Point, Region, Set};
pub use self::search::OverBudget;
use crate::pattern::Language;
use crate::pattern::path::PathGlob;
use crate::ranges::Ranges;

impl Region {
    pub fn texts(field: Field, texts: &Language) -> Self {
        Self::Atom(Atom { field, set: Set::Texts(texts.clone()) })
    }

    pub fn numbers(field: Field, numbers: Ranges) -> Self {
        if numbers.is_empty() { Self::FALSE } else { Self::Atom(Atom { field, set: Set::Numbers(Arc::new(numbers)) }) }
    }

    pub fn argument(index: u8, mask: u64, numbers: Ranges) -> Self {
        Self::Atom(Atom { field: Field::Argument(index), set: Set::Masked(mask, Arc::new(numbers)) })
    }

    pub fn paths<'a>(globs: impl IntoIterator<Item = &'a PathGlob>) -> Self {
        Self::any(globs.into_iter().map(|glob| Self::texts(Field::Path, glob.language())))
    }

    /// A literal path and everything beneath it.
    pub fn tree(path: &str) -> Self {
        Self::paths([&PathGlob::tree(path)])
    }

    pub fn contains(&self, point: &Point) -> bool {
        self.holds(&|atom| point.satisfies(atom))
    }

    /// What is left of the region once the fields that `point` has are known.
    #[must_use]
    pub fn given(&self, point: &Point) -> Self {
        self.assume(|atom| point.decides(atom))
    }

    /// A short, readable member. Fields on which nothing depends are left out of it.
    pub fn find(&self) -> Result<Option<Point>, OverBudget> {
        self.find_within(polc_syntax::limits::SEARCH_STEPS)
    }

    pub fn find_within(&self, steps: u64) -> Result<Option<Point>, OverBudget> {
        search::find(self, steps)
    }

    /// Quicker than [`Self::find`], where any member will do.
    pub fn has_member(&self) -> Result<bool, OverBudget> {
        Ok(self.guess().is_some() || self.find()?.is_some())
    }

    /// A member, if a cheap heuristic finds one.
    pub fn guess(&self) -> Option<Point> {
        search::guess(self)
    }
}
