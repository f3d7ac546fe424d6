//! One SMT-LIB script: its header, its declarations and its assertions.

use std::collections::{BTreeMap, BTreeSet};

use super::syntax::{self, LAST_CHARACTER};
use crate::term::{Map, Set};

const FORMAT_VERSION: u32 = 1;
/// A longer expression gets a name, so that the script is linear in the size of a term's graph.
const LONGEST_INLINE: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    Satisfiable,
    Unsatisfiable,
    Unknown,
}

impl Status {
    pub(super) fn header(self) -> String {
        let word = match self {
            Self::Satisfiable => "sat",
            Self::Unsatisfiable => "unsat",
            Self::Unknown => "unknown",
        };
        format!("; polc query, format {FORMAT_VERSION}\n(set-info :smt-lib-version 2.6)\n(set-info :status {word})\n")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Section {
    Axioms,
    Goal,
    Assumptions,
}

impl Section {
    fn comment(self) -> &'static str {
        match self {
            Self::Axioms => "Axioms: what the functions above mean.",
            Self::Goal => "Goal.",
            Self::Assumptions => "Assumptions: the session began under this policy.",
        }
    }
}

/// A bound variable's name and sort.
pub(super) type Parameter = (String, &'static str);

#[derive(Default)]
pub(super) struct Script {
    declarations: String,
    declared: Set<String>,
    /// The name of each expression that has one.
    shared: Map<String, String>,
    counts: Map<&'static str, usize>,
    assertions: BTreeMap<Section, Vec<String>>,
    asserted: Set<String>,
    /// The operators that mean more to polc than the script says.
    pub uninterpreted: BTreeSet<&'static str>,
    /// Whether the query needs a character that SMT-LIB does not have.
    pub lacks_characters: bool,
}

impl Script {
    pub fn command(&mut self, command: &str) {
        self.declarations.extend([command.trim_end(), "\n"]);
    }

    /// A name that has not been used.
    pub fn fresh(&mut self, prefix: &'static str) -> String {
        let count = self.counts.entry(prefix).or_default();
        *count += 1;
        format!("{prefix}{count}")
    }

    /// Declares a function unless that has been done, and returns its name.
    pub fn declare(&mut self, name: &str, operands: &[&str], sort: &str) -> String {
        if self.declared.insert(name.to_owned()) {
            self.command(&format!("(declare-fun {name} ({}) {sort})", operands.join(" ")));
        }
        name.to_owned()
    }

    /// The expression if it is short, and otherwise a call of a function that is defined as it.
    pub fn share(&mut self, parameters: &[Parameter], sort: &str, expression: String) -> String {
        if expression.len() <= LONGEST_INLINE {
            return expression;
        }
        let definition = format!("{} {sort} {expression}", syntax::parameters(parameters));
        let name = self.shared.get(&definition).cloned().unwrap_or_else(|| {
            let name = self.fresh(if sort == "RegLan" { "r" } else { "t" });
            self.command(&format!("(define-fun {name} {definition})"));
            self.shared.insert(definition, name.clone());
            name
        });
        syntax::call(&name, parameters.iter().map(|(name, _)| name))
    }

    pub fn assert(&mut self, section: Section, formula: String) {
        if self.asserted.insert(formula.clone()) {
            self.assertions.entry(section).or_default().push(formula);
        }
    }

    /// The literal of a user's text.
    pub fn string(&mut self, text: &str) -> String {
        self.lacks_characters |= text.chars().any(|c| u32::from(c) > LAST_CHARACTER);
        syntax::string(text.chars().map(|c| u32::from(c).min(LAST_CHARACTER)))
    }

    /// All that follows the header.
    pub fn finish(self) -> String {
        let mut text = String::new();
        if self.lacks_characters {
            text += "; The status is withheld: the query needs characters that SMT-LIB does not have.\n";
        }
        if !self.uninterpreted.is_empty() {
            text += &format!("; Uninterpreted: {}.\n", Vec::from_iter(self.uninterpreted).join(", "));
        }
        text.extend(["(set-logic ALL)\n", &self.declarations]);
        for (section, formulas) in self.assertions {
            text.extend(["; ", section.comment(), "\n"]);
            text.extend(formulas.iter().flat_map(|formula| ["(assert ", formula, ")\n"]));
        }
        text + "(check-sat)\n"
    }
}
