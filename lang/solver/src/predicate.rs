//! Formulas on a request, and their atoms.

use std::rc::Rc;

use polc_core::logic::Logic;
use polc_core::pattern::Language;
use polc_core::region::Atom;

use super::blame::Suspects;
use super::term::{Map, Term};

pub type Formula = Logic<Predicate>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    /// A constraint on the request's own fields.
    Field(Atom),
    /// A constraint on a command that the request's command starts in turn. Stands only within [`Predicate::Exists`].
    Launched(Atom),
    /// The session's task, if it has one.
    Task(Option<Rc<str>>),
    /// The request is made by one of these tools, and not by the agent itself.
    Runner(Language),
    /// This holds for some command that is started in turn.
    Exists(Rc<Formula>),
    /// Anything else: a term on the request's arguments, its context and its history.
    Condition(Term, Suspects),
}

impl From<Atom> for Predicate {
    fn from(atom: Atom) -> Self {
        Self::Field(atom)
    }
}

impl Term {
    pub(crate) fn as_formula(&self) -> Formula {
        self.with_suspects(&Suspects::default())
    }

    pub(crate) fn with_suspects(&self, suspects: &Suspects) -> Formula {
        match (self.as_bool(), self.negand()) {
            (Some(value), _) => Formula::Const(value),
            (_, Some(inner)) => inner.with_suspects(suspects).negated(),
            _ => Formula::Atom(Predicate::Condition(self.clone(), suspects.clone())),
        }
    }
}

/// The operations on a [`Formula`] that know what its atoms hold.
pub(super) trait Quantified {
    fn exists(&self) -> Formula;

    /// Like [`Logic::substitute`], but also within [`Predicate::Exists`]. An atom for which there is no replacement
    /// stays.
    fn rewritten(&self, replace: &mut impl FnMut(&Predicate) -> Option<Formula>) -> Formula;

    /// With each term rewritten from the top down.
    fn with_terms(&self, replace: impl FnMut(&Term) -> Option<Term>) -> Formula;

    fn terms(&self) -> impl Iterator<Item = &Term>;
}

impl Quantified for Formula {
    fn exists(&self) -> Self {
        self.constant().map_or_else(|| Self::Atom(Predicate::Exists(Rc::new(self.clone()))), Self::Const)
    }

    fn rewritten(&self, replace: &mut impl FnMut(&Predicate) -> Option<Formula>) -> Self {
        self.substitute(&mut |atom| match atom {
            Predicate::Exists(inner) => inner.rewritten(replace).exists(),
            _ => replace(atom).unwrap_or_else(|| Self::Atom(atom.clone())),
        })
    }

    fn with_terms(&self, mut replace: impl FnMut(&Term) -> Option<Term>) -> Self {
        let mut done = Map::default();
        self.rewritten(&mut |atom| match atom {
            Predicate::Condition(term, suspects) => {
                Some(term.rewritten_with(&mut done, &mut replace).with_suspects(suspects))
            }
            _ => None,
        })
    }

    fn terms(&self) -> impl Iterator<Item = &Term> {
        self.atoms()
            .into_iter()
            .filter_map(|atom| if let Predicate::Condition(term, _) = atom { Some(term) } else { None })
    }
}

/// When a condition is true and when it is false. Where it is neither, it is an error.
#[derive(Clone, Debug)]
pub struct Truth<F = Formula> {
    pub yes: F,
    pub no: F,
}

impl<F> Truth<F> {
    pub(crate) fn negated(self) -> Self {
        Self { yes: self.no, no: self.yes }
    }

    pub(crate) fn map<G>(&self, mut change: impl FnMut(&F) -> G) -> Truth<G> {
        Truth { yes: change(&self.yes), no: change(&self.no) }
    }
}

impl Truth {
    pub const TRUE: Self = Self { yes: Formula::TRUE, no: Formula::FALSE };
    pub const FALSE: Self = Self { yes: Formula::FALSE, no: Formula::TRUE };

    pub fn error(&self) -> Formula {
        if self.no == self.yes.negated() { Formula::FALSE } else { self.yes.or(&self.no).negated() }
    }
}

impl Truth<Term> {
    /// A test that is never an error.
    pub(crate) fn of(test: Term) -> Self {
        Self { no: test.not(), yes: test }
    }

    /// The same, but an error unless a condition holds.
    pub(crate) fn provided(&self, condition: &Term) -> Self {
        self.map(|term| term.and(condition))
    }

    pub(crate) fn any(parts: Vec<Self>) -> Self {
        let (yes, no): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.yes, part.no)).unzip();
        Self { yes: Term::any(yes), no: Term::all(no) }
    }

    pub(crate) fn error(&self) -> Term {
        self.yes.or(&self.no).not()
    }
}
