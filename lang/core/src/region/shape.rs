//! A small DFA for the well-formed strings of each field, so that the search never offers `/a/../b` or `a..com`.

use super::Field;
use crate::pattern::command;
use crate::ranges::Ranges;

/// A state of the DFA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    Empty,
    AfterSeparator,
    OneDot,
    TwoDots,
    Zero,
    Digits,
    Hex,
    Plain,
}

/// The characters that a field may hold.
pub(super) fn alphabet(field: Field) -> Ranges {
    let of =
        |ranges: &[(char, char)]| ranges.iter().map(|(first, last)| (u128::from(*first), u128::from(*last))).collect();
    match field {
        Field::Host => of(&[('a', 'z'), ('0', '9'), ('-', '.'), ('_', '_')]),
        Field::Method => of(&[('A', 'Z'), ('-', '-'), ('_', '_')]),
        Field::UrlPath => of(&[('!', '"'), ('$', '>'), ('@', '~')]),
        Field::Command | Field::Text => of(&[('\0', '\u{d7ff}'), ('\u{e000}', char::MAX)]),
        _ => of(&[('\u{1}', '\u{d7ff}'), ('\u{e000}', char::MAX)]),
    }
}

/// The characters that [`Shape::step`] tells apart from all others.
pub(super) fn landmarks(field: Field) -> &'static str {
    match field {
        Field::Path | Field::Program | Field::UrlPath => "/.",
        Field::Host => ".0123456789x",
        Field::Command => "\0",
        _ => "",
    }
}

impl Shape {
    pub fn step(self, field: Field, c: char) -> Option<Self> {
        use Shape::*;
        match field {
            Field::Path | Field::Program | Field::UrlPath => match (self, c) {
                (Empty | Plain, '/') => Some(AfterSeparator),
                (AfterSeparator, '/') => (field == Field::UrlPath).then_some(AfterSeparator),
                (Empty, _) | (_, '/') => None,
                (AfterSeparator, '.') => Some(OneDot),
                (OneDot, '.') => Some(TwoDots),
                _ => Some(Plain),
            },
            Field::Host => match (self, c) {
                (Empty | AfterSeparator, '.') => None,
                (_, '.') => Some(AfterSeparator),
                (Empty | AfterSeparator, '0') => Some(Zero),
                (Zero, 'x') | (Hex, _) => Some(Hex),
                (Empty | AfterSeparator | Zero | Digits, '0'..='9') => Some(Digits),
                _ => Some(Plain),
            },
            Field::Command if c == command::SEPARATOR => Some(AfterSeparator),
            Field::Command => (self != Empty).then_some(Plain),
            _ => Some(Plain),
        }
    }

    pub fn is_complete(self, field: Field) -> bool {
        match self {
            Shape::Plain => true,
            Shape::Empty => matches!(field, Field::Path | Field::Program | Field::Host | Field::Text),
            Shape::AfterSeparator => matches!(field, Field::UrlPath | Field::Command),
            Shape::OneDot | Shape::TwoDots | Shape::Zero | Shape::Digits | Shape::Hex => false,
        }
    }
}
