//! The entries of another tool's file that no rule can stand for.

use std::collections::BTreeSet;

use polc_syntax::source::Span;

use super::Verb;

/// An entry of another tool's file that the model cannot represent.
#[derive(Clone, Debug)]
pub struct Unmodelled {
    pub span: Span,
    pub verb: Verb,
    /// All that the entry says. A diff takes two entries with one description for equal.
    pub what: String,
    pub loss: Loss,
    /// Without it, adding or removing the entry is unproved.
    pub meaning: Option<Meaning>,
    /// What a diff compares in this entry's place, if the entry sums several up.
    pub parts: Option<Vec<Unmodelled>>,
}

polc_syntax::words! {
    /// What the model lacks by leaving an entry out.
    pub enum Loss {
        /// The model refuses what the tool would allow.
        Grant = "grant",
        /// The model allows what the tool would refuse.
        Restriction = "restriction",
        /// Something that changes no answer, such as adding a credential.
        Behaviour = "behaviour",
    }
}

/// What an unmodelled entry does, as far as a reviewer needs to know. A user's text stands in it only within double quotes.
#[derive(Clone, Debug)]
pub struct Meaning {
    pub kind: EntryKind,
    pub risk: Option<Risk>,
    /// What the entry is, in words that an edit of it leaves the same, as in `the MCP server "docs"`.
    pub subject: String,
    /// What it does, in words that read on from "the agent now" and "the agent no longer", as in `runs "make" when it stops`.
    pub action: String,
    /// The command line of the program that the entry starts.
    pub command: Option<String>,
    /// All the conditions under which it applies, if it has no others. It then includes each entry of its kind and subject
    /// that has these conditions and more.
    pub conditions: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EntryKind {
    /// Adding it widens, and removing it narrows.
    Grant,
    /// Adding it narrows, and removing it widens.
    Restriction,
    /// A program that can refuse what the agent does. Adding it runs more code and removing it loses a check, so both widen.
    Guard,
}

polc_syntax::words! {
    /// Why a widening matters, with the worst last.
    pub enum Risk { LostGuard = "lost-guard", Secret = "secret", WayOut = "way-out", AnyCode = "any-code" }
}

impl Unmodelled {
    /// An entry that changes no answer, and that only a diff or a check looks at.
    pub fn new(span: Span, what: String, meaning: Option<Meaning>) -> Self {
        Self { span, verb: Verb::Run, what, loss: Loss::Behaviour, meaning, parts: None }
    }
}

impl Meaning {
    pub fn new(kind: EntryKind, subject: impl Into<String>, action: impl Into<String>) -> Self {
        Self { kind, risk: None, subject: subject.into(), action: action.into(), command: None, conditions: None }
    }

    #[must_use]
    pub fn with_risk(self, risk: impl Into<Option<Risk>>) -> Self {
        Self { risk: risk.into(), ..self }
    }
}
