//! What an unmodelled entry of another tool's file may grant.

use polc_syntax::source::Span;

use super::{Selector, Verb};
use crate::region::Region;

/// An over-approximation of the requests that an unmodelled entry may let through. No answer depends on it, but no
/// proof may rule these requests out. A reader gives the selectors as text.
#[derive(Clone, Debug)]
pub struct PossibleGrant<S> {
    pub span: Span,
    pub what: String,
    pub selectors: Vec<S>,
    /// Whether the policy's denials still win over it.
    pub yields_to_denials: bool,
    pub kind: GrantKind,
    /// For a rule that matches a command line as text, the words without which a line cannot match.
    pub needed_words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrantKind {
    /// It comes of an entry in the file.
    Entry,
    /// The tool makes it by itself. `ask` rules win over it too, and it starts no other command.
    BuiltIn,
    /// The model has it, but within a grant that is wider than the tool's. Only a diff needs it.
    Subsumed,
}

impl PossibleGrant<Selector> {
    /// The requests of a verb that it may let through. Unlike a restriction, one on `http` opens no raw connection.
    pub fn reach(&self, verb: Verb) -> Region {
        let selectors = self.selectors.iter().filter(|selector| !selector.is_raw(verb));
        Region::any(selectors.map(|selector| selector.region(verb).clone()))
    }

    pub fn concerns(&self, verb: Verb) -> bool {
        self.selectors.iter().any(|selector| selector.concerns(verb) && !selector.is_raw(verb))
    }
}
