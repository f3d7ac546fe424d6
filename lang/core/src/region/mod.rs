//! Sets of requests, and the search for a request in one.
//!
//! A region is a Boolean formula over the fields of a request. Intersections and differences stay formulas: nothing is
//! computed until [`Region::find`] asks for a member, and then only as far as the shortest one.

mod automaton;
mod guess;
mod refinement;
mod search;
mod shape;
mod text_search;

use std::sync::Arc;

use crate::logic::Logic;
use crate::pattern::Language;
use crate::pattern::path::PathGlob;
use crate::ranges::Ranges;

/// The search settles fields in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
    Path,
    /// A host's name, empty for a request made to an address.
    Host,
    Address,
    Port,
    Scheme,
    Method,
    /// One reading of a URL's path.
    UrlPath,
    /// The path of which that is a reading, if it has a separator that servers read in several ways.
    SentPath,
    /// The path of the program that makes a request, empty if it is not known.
    Program,
    /// A tool or an environment variable.
    Name,
    Command,
    Syscall,
    Argument(u8),
    Capability,
    /// Any string at all.
    Text,
    /// One of some numbered cases.
    Case,
    /// Something that an analysis varies beside the request's own fields. It takes the values that the other field does.
    Extra(u32, &'static Field),
}

impl Field {
    pub const OF_TARGETS: &[Field] = {
        use Field::*;
        &[Path, Host, Address, Port, Scheme, Method, UrlPath, SentPath, Program, Name, Command]
    };

    fn domain(self) -> Field {
        match self {
            Field::Extra(_, like) => like.domain(),
            Field::SentPath => Field::UrlPath,
            _ => self,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Set {
    Texts(Language),
    Numbers(Arc<Ranges>),
    /// Syscall arguments whose bits under the mask make one of these numbers.
    Masked(u64, Arc<Ranges>),
}

/// "This field is in this set."
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Atom {
    pub field: Field,
    pub set: Set,
}

pub type Region = Logic<Atom>;

/// One request, field by field. A field that is absent is empty or zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Point {
    texts: Vec<(Field, String)>,
    numbers: Vec<(Field, u128)>,
}

fn set<T>(values: &mut Vec<(Field, T)>, field: Field, value: T) {
    match values.binary_search_by_key(&field, |(field, _)| *field) {
        Ok(place) => values[place].1 = value,
        Err(place) => values.insert(place, (field, value)),
    }
}

fn get<T>(values: &[(Field, T)], field: Field) -> Option<&T> {
    values.binary_search_by_key(&field, |(field, _)| *field).ok().map(|place| &values[place].1)
}

impl Point {
    #[must_use]
    pub fn with_text(mut self, field: Field, text: &str) -> Self {
        set(&mut self.texts, field, text.to_owned());
        self
    }

    #[must_use]
    pub fn with_number(mut self, field: Field, number: impl Into<u128>) -> Self {
        set(&mut self.numbers, field, number.into());
        self
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        get(&self.texts, field).map(String::as_str)
    }

    pub fn number(&self, field: Field) -> Option<u128> {
        get(&self.numbers, field).copied()
    }

    /// Whether the atom holds, if the point has its field.
    pub fn decides(&self, atom: &Atom) -> Option<bool> {
        (self.text(atom.field).is_some() || self.number(atom.field).is_some()).then(|| self.satisfies(atom))
    }

    fn satisfies(&self, atom: &Atom) -> bool {
        let number = || self.number(atom.field).unwrap_or(0);
        match &atom.set {
            Set::Texts(texts) => texts.matches(self.text(atom.field).unwrap_or("")),
            Set::Numbers(numbers) => numbers.contains(number()),
            Set::Masked(mask, numbers) => numbers.contains(number() & u128::from(*mask)),
        }
    }
}

/// The search spent its budget. This says nothing about the region, and must never be read as "empty".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the patterns are too intricate to compare within the limit of {} steps", polc_syntax::limits::SEARCH_STEPS)]
pub struct OverBudget;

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

    /// A member that is easily found, if there is such a one.
    pub fn guess(&self) -> Option<Point> {
        search::guess(self)
    }
}
