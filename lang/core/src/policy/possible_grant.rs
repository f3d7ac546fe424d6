//! What an unmodelled entry of another tool's file may grant.

use polc_syntax::source::Span;

use super::{Selector, Verb};
use crate::region::Region;

/// An over-approximation of the requests that an unmodelled entry may let through. No answer depends on it, but no
/// proof may rule these requests out. A reader gives the selectors as syntax trees.
#[derive(Clone, Debug)]
pub struct PossibleGrant<S> {
    pub span: Span,
    pub what: String,
    pub selectors: Vec<S>,
    /// Whether the policy's denials still win over the grant.
    pub yields_to_denials: bool,
    pub kind: GrantKind,
    /// For a rule that matches a command line as text, the words without which a line cannot match.
    pub needed_words: Vec<String>,
    pub feature: Option<Feature>,
}

/// A feature of Claude Code that makes a possible grant, for `polc explain` to tell when the grant applies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Feature {
    Skills,
    DocumentationSites,
    ReadOnlyCommands,
    /// The absolute paths in commands that the mode `acceptEdits` accepts.
    AcceptedPaths,
    /// An allowed command behind a wrapper such as `timeout`.
    Wrappers,
    /// The path of the rule with this text, in its other cases. The selectors are exact.
    IgnoredCase(String),
    Hook,
    /// The classifier of the mode `auto`, where the settings choose that mode.
    AutoMode,
    /// The same classifier, where no file chooses a mode.
    AutoModeByDefault,
    /// The same classifier, which answers for commands in the mode `plan`.
    AutoModeDuringPlan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrantKind {
    /// An entry of the file makes the grant.
    Entry,
    /// The tool makes the grant by itself. `ask` rules win over such a grant too, and it starts no other command.
    BuiltIn,
    /// The translation has the grant, but within another that is wider than the tool's. Only a diff needs it.
    Subsumed,
}

impl PossibleGrant<Selector> {
    /// The requests of a verb that the grant may let through. A selector on `http` does not cover raw connections here,
    /// though it does in a restriction.
    pub fn reach(&self, verb: Verb) -> Region {
        let selectors = self.selectors.iter().filter(|selector| !selector.is_raw(verb));
        Region::any(selectors.map(|selector| selector.region(verb).clone()))
    }

    pub fn concerns(&self, verb: Verb) -> bool {
        self.selectors.iter().any(|selector| selector.concerns(verb) && !selector.is_raw(verb))
    }
}
