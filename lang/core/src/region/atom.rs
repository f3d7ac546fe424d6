//! The fields of a request, the atoms that constrain them, and points that give them values.

use std::sync::Arc;

use crate::logic::Logic;
use crate::pattern::Language;
use crate::ranges::Ranges;

/// A field of a request. The search assigns fields in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
    Path,
    /// A host's name, empty for a request made to an address.
    Host,
    Address,
    Port,
    Scheme,
    Method,
    /// One interpretation of a URL's path.
    UrlPath,
    /// The path as it was sent, if it has a separator that servers read in several ways.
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

    pub(super) fn domain(self) -> Field {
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
        Ok(index) => values[index].1 = value,
        Err(index) => values.insert(index, (field, value)),
    }
}

fn get<T>(values: &[(Field, T)], field: Field) -> Option<&T> {
    values.binary_search_by_key(&field, |(field, _)| *field).ok().map(|index| &values[index].1)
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

    pub(super) fn satisfies(&self, atom: &Atom) -> bool {
        let number = || self.number(atom.field).unwrap_or(0);
        match &atom.set {
            Set::Texts(texts) => texts.matches(self.text(atom.field).unwrap_or("")),
            Set::Numbers(numbers) => numbers.contains(number()),
            Set::Masked(mask, numbers) => numbers.contains(number() & u128::from(*mask)),
        }
    }
}
