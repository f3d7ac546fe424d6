//! Removes the assertions of a regular expression, such as `\b` and `^`, from its NFA.
//!
//! Thompson's construction takes each assertion for a symbol outside the alphabet. The product of that NFA with the kind
//! of the previous character, and with the kinds that the next may have, then needs no such symbols.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use regex_syntax::hir::{Class, HirKind, Look, LookSet};

use super::language::{Language, Step, any_character};
use super::nfa::{self, Transition};
use crate::ranges::Ranges;

const FIRST_SYMBOL: u128 = char::MAX as u128 + 1;

/// The step that stands for an assertion until [`eliminate`] removes it.
pub(super) fn symbol(look: Look) -> Step {
    Step::Class(Ranges::one(FIRST_SYMBOL + u128::from(look.as_repr())).into())
}

fn assertion(class: &Ranges) -> Option<Look> {
    Look::from_repr(class.numbers().next()?.checked_sub(FIRST_SYMBOL)?.try_into().ok()?)
}

/// `looks` has each assertion that has a [`symbol`] in the language.
pub(super) fn eliminate(language: &Language, looks: LookSet) -> Language {
    let partition = partition(looks);
    let mut parts: HashMap<(Arc<Ranges>, Kind), Arc<Ranges>> = HashMap::default();
    nfa::language((0, Kind::Edge, Kinds::ALL), |(at, previous, next)| {
        let mut product = Vec::new();
        for transition in nfa::transitions(language, at) {
            match transition {
                Transition::Accept => product.extend(next.contains(Kind::Edge).then_some(Transition::Accept)),
                Transition::Epsilon(to) => product.push(Transition::Epsilon((to, previous, next))),
                Transition::Read(class, to) if let Some(look) = assertion(&class) => {
                    product.push(Transition::Epsilon((to, previous, next.filter(|kind| holds(look, previous, kind)))));
                }
                Transition::Read(class, to) => {
                    for (kind, characters) in partition.iter().filter(|(kind, _)| next.contains(*kind)) {
                        let part = parts.entry((class.clone(), *kind));
                        let part = part.or_insert_with(|| class.intersection(characters).into());
                        product.push(Transition::Read(part.clone(), (to, *kind, Kinds::ALL)));
                    }
                }
            }
        }
        product
    })
}

/// All that an assertion can see on one side of a position.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    /// The start or the end of the text.
    Edge,
    LineFeed,
    CarriageReturn,
    AsciiWord,
    OtherWord,
    Other,
}

const KINDS: [Kind; 6] =
    [Kind::Edge, Kind::LineFeed, Kind::CarriageReturn, Kind::AsciiWord, Kind::OtherWord, Kind::Other];

/// A bit set.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kinds(u8);

impl Kinds {
    const ALL: Self = Self((1 << KINDS.len()) - 1);

    fn contains(self, kind: Kind) -> bool {
        self.0 & 1 << kind as u8 != 0
    }

    fn filter(self, is_kept: impl Fn(Kind) -> bool) -> Self {
        Self(KINDS.into_iter().filter(|kind| self.contains(*kind) && is_kept(*kind)).map(|kind| 1 << kind as u8).sum())
    }
}

fn holds(look: Look, previous: Kind, next: Kind) -> bool {
    use Kind::*;
    let is_unicode = LookSet::singleton(look).contains_word_unicode();
    let [word_before, word_after] = [previous, next].map(|kind| kind == AsciiWord || is_unicode && kind == OtherWord);
    let splits_crlf = (previous, next) == (CarriageReturn, LineFeed);
    match look {
        Look::Start => previous == Edge,
        Look::End => next == Edge,
        Look::StartLF => matches!(previous, Edge | LineFeed),
        Look::EndLF => matches!(next, Edge | LineFeed),
        Look::StartCRLF => matches!(previous, Edge | LineFeed | CarriageReturn) && !splits_crlf,
        Look::EndCRLF => matches!(next, Edge | LineFeed | CarriageReturn) && !splits_crlf,
        Look::WordAscii | Look::WordUnicode => word_before != word_after,
        Look::WordAsciiNegate | Look::WordUnicodeNegate => word_before == word_after,
        Look::WordStartAscii | Look::WordStartUnicode => !word_before && word_after,
        Look::WordEndAscii | Look::WordEndUnicode => word_before && !word_after,
        Look::WordStartHalfAscii | Look::WordStartHalfUnicode => !word_before,
        Look::WordEndHalfAscii | Look::WordEndHalfUnicode => !word_after,
    }
}

/// The groups of characters that these assertions tell apart, each with one of its kinds.
fn partition(looks: LookSet) -> Vec<(Kind, Ranges)> {
    let is_alike = |one, other| {
        let sees_alike = |look, kind| {
            holds(look, one, kind) == holds(look, other, kind) && holds(look, kind, one) == holds(look, kind, other)
        };
        looks.iter().all(|look| KINDS.into_iter().all(|kind| sees_alike(look, kind)))
    };
    let mut groups: Vec<(Kind, Ranges)> = Vec::new();
    for (kind, characters) in CHARACTERS.iter() {
        match groups.iter_mut().find(|(other, _)| is_alike(*kind, *other)) {
            Some((_, group)) => *group = group.union(characters),
            None => groups.push((*kind, characters.clone())),
        }
    }
    groups
}

static CHARACTERS: LazyLock<[(Kind, Ranges); 5]> = LazyLock::new(|| {
    let Ok(HirKind::Class(Class::Unicode(word))) = regex_syntax::parse(r"\w").map(|parsed| parsed.into_kind()) else {
        unreachable!("`\\w` is a class")
    };
    let word: Ranges = word.iter().map(|range| (range.start().into(), range.end().into())).collect();
    let [line_feed, carriage_return] = ['\n', '\r'].map(|c| Ranges::one(c.into()));
    let (ascii, other) = (Ranges::between(0, 0x7f), any_character().without(&word));
    [
        (Kind::Other, other.without(&line_feed).without(&carriage_return)),
        (Kind::LineFeed, line_feed),
        (Kind::CarriageReturn, carriage_return),
        (Kind::AsciiWord, word.intersection(&ascii)),
        (Kind::OtherWord, word.without(&ascii)),
    ]
});
