//! Texts: membership in regular languages, and the functions under which a language has a regular preimage.

use std::rc::Rc;

use polc_core::pattern::path::Anchors;
use polc_core::pattern::{Language, Step, Steps};
use polc_core::policy::{TextPattern, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Atom, Field, Region, Set};
use polc_syntax::value::Value;

use super::operator::compiled;
use super::{Kinds, Op, Reading, Term, Test};

impl Term {
    pub(crate) fn text(text: &str) -> Self {
        Self::constant(Value::text(text))
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Op::Constant(Value::Text(text)) = &self.op { Some(text) } else { None }
    }

    pub(crate) fn concat(&self, other: &Self) -> Self {
        match (&self.op, &self.args[..]) {
            _ if !self.may_be(Kinds::TEXT) || !other.may_be(Kinds::TEXT) => Self::text(""),
            (Op::Concat, [first, second]) if other.as_text().is_some() && second.as_text().is_some() => {
                first.concat(&second.concat(other))
            }
            _ => Self::folded(Op::Concat, &[self.clone(), other.clone()]),
        }
    }

    /// Says nothing of a value that is no text.
    pub(crate) fn in_language(&self, language: &Language) -> Self {
        if let Some(text) = self.as_text() {
            return Self::truth(language.matches(text));
        }
        if !self.may_be(Kinds::TEXT) {
            return Self::truth(false);
        }
        let atom = || match language.as_literal() {
            Some(text) => self.equals(&Self::text(&text)),
            None => Self::node(Op::In(Region::texts(Field::Text, language)), [self.clone()]),
        };
        self.pulled_back(language)
            .or_else(|| self.distributed(|branch| branch.in_language(language)))
            .unwrap_or_else(atom)
    }

    /// Membership of a function's result, as membership of its operand in the preimage.
    pub(super) fn pulled_back(&self, language: &Language) -> Option<Self> {
        match (&self.op, &self.args[..]) {
            (Op::Lower, [text]) => Some(text.in_language(&language.lowercase_preimage()?)),
            (Op::Concat, [start, end]) => match (start.as_text(), end.as_text()) {
                (Some(prefix), _) => Some(end.in_language(&language.after_prefix(prefix))),
                (_, Some(suffix)) => Some(start.in_language(&language.before_suffix(suffix))),
                _ => None,
            },
            _ => None,
        }
    }

    /// For an event, the region is one of requests. For a text, all of its atoms speak of that text.
    pub(crate) fn in_region(&self, region: &Region) -> Self {
        match region {
            Region::Const(value) => Self::truth(*value),
            Region::Not(inner) => self.in_region(inner).not(),
            _ if self.kinds() == Kinds::EVENT => Self::node(Op::In(region.clone()), [self.clone()]),
            Region::Atom(Atom { set: Set::Texts(language), .. }) => self.in_language(language),
            Region::Atom(_) => Self::truth(false),
            Region::All(parts) => Self::all(parts.iter().map(|part| self.in_region(part))),
            Region::Any(parts) => Self::any(parts.iter().map(|part| self.in_region(part))),
        }
    }

    pub(crate) fn operand_in(&self, reading: &Reading, region: &Region) -> Self {
        match region {
            Region::Const(value) => Self::truth(*value),
            Region::Not(inner) => self.operand_in(reading, inner).not(),
            _ => Self::folded(Op::OperandIn(reading.clone(), region.clone()), std::slice::from_ref(self)),
        }
    }

    pub(crate) fn is_operand(&self, reading: &Reading) -> Self {
        Self::test(&Test::IsOperand(reading.clone()), std::slice::from_ref(self))
    }

    pub(crate) fn test(test: &Test, args: &[Self]) -> Self {
        match (test, args) {
            (Test::Matches(test, anchors), [subject, source]) if let Some(source) = source.as_text() => {
                compiled(*test, source, anchors).map_or(Self::truth(false), |it| subject.matches(&it, anchors))
            }
            _ => Self::folded(Op::Test(test.clone()), args),
        }
    }

    /// False for a computed pattern.
    pub(crate) fn matches(&self, pattern: &TextPattern, anchors: &Rc<Anchors>) -> Self {
        match pattern {
            TextPattern::Like(language) => self.in_language(language),
            TextPattern::Matches(regex) => match regex.language() {
                Some(language) => self.in_language(&language),
                None => Self::test(&Test::Regex(regex.source().into()), std::slice::from_ref(self)),
            },
            TextPattern::Under(globs) => self.operand_in(&Reading::new(Verb::Read, anchors), &Region::paths(globs)),
            TextPattern::Computed(..) => Self::truth(false),
        }
    }

    /// The lexicographic order of two texts. Against a constant it is a regular language.
    pub(crate) fn sorts_before(&self, other: &Self) -> Self {
        match (self.as_text(), other.as_text()) {
            (_, Some("")) => Self::truth(false),
            (None, Some(limit)) => self.in_language(&texts_before(limit)),
            (Some(_), None) => other.sorts_before(self).or(&other.equals(self)).not(),
            _ => self.before(other),
        }
    }
}

/// The texts that sort before one that is not empty.
fn texts_before(limit: &str) -> Language {
    let mut rest: Option<Steps> = None;
    for character in limit.chars().rev() {
        let lower = u128::from(character).checked_sub(1).map(|last| Step::Class(Ranges::between(0, last).into()));
        let lower = lower.map(|class| Steps::listed(vec![class, Step::Run(None)]));
        let same = rest.map(|rest| Steps::of(Step::Char(character)).then(rest));
        rest = Some(Steps::either([Steps::default()].into_iter().chain(lower).chain(same)));
    }
    rest.unwrap_or_default().finish()
}
