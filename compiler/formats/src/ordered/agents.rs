//! Joins the translations of several agents' lists, so that a rule that they share is stated once.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use polc_syntax::ast::{Expr, Literal, LiteralKind};
use polc_syntax::build::GeneratedRule;

use crate::quoting::quoted;

/// Distinct items in the order of their first use, each with the agents whose lists have it. `None` is all other agents.
pub struct ByAgents<'a, K, T> {
    places: HashMap<K, usize>,
    pub items: Vec<(T, BTreeSet<Option<&'a str>>)>,
}

impl<K, T> Default for ByAgents<'_, K, T> {
    fn default() -> Self {
        Self { places: HashMap::new(), items: Vec::new() }
    }
}

impl<'a, K: Eq + Hash, T> ByAgents<'a, K, T> {
    pub fn add(&mut self, agent: Option<&'a str>, key: K, item: T) {
        let place = *self.places.entry(key).or_insert(self.items.len());
        if place == self.items.len() {
            self.items.push((item, BTreeSet::new()));
        }
        self.items[place].1.insert(agent);
    }
}

/// The agents for which a rule holds.
pub enum Holders<'a> {
    AllBut(Vec<&'a str>),
    Only(Vec<&'a str>),
}

impl<'a> Holders<'a> {
    pub fn of(holders: &BTreeSet<Option<&'a str>>, agents: &[&'a str]) -> Self {
        let (with, without) = agents.iter().copied().partition(|agent| holders.contains(&Some(*agent)));
        if holders.contains(&None) { Self::AllBut(without) } else { Self::Only(with) }
    }

    /// Puts the test of `agent` before the rule's own condition.
    pub fn limit(self, mut rule: GeneratedRule) -> GeneratedRule {
        let (Self::AllBut(agents) | Self::Only(agents)) = &self;
        if agents.is_empty() {
            return rule;
        }
        // A `${` would name a param.
        let names = agents.iter().map(|agent| Expr::string(agent.replace("${", "$ {")));
        let mut test = Expr::name("agent").not_in(names);
        if let (Self::Only(_), LiteralKind::Not(is_among)) = (&self, &test.value) {
            test = (**is_among).clone();
        }
        let own = match rule.decision.guard.take() {
            Some(Literal { value: LiteralKind::All(literals), .. }) => literals,
            other => Vec::from_iter(other),
        };
        rule.when([test].into_iter().chain(own))
    }

    pub fn words(self) -> String {
        match self {
            Self::AllBut(agents) if agents.is_empty() => String::new(),
            Self::AllBut(agents) => format!(", but for the agents {}", quoted(agents)),
            Self::Only(agents) => format!(", for the agents {}", quoted(agents)),
        }
    }
}
