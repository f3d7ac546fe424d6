//! Collects the rules of OpenCode's files in the order in which it applies them.

use std::collections::{BTreeMap, HashMap};

use polc_core::policy::Effect;
use polc_syntax::text::Word;

use crate::srt::settings::Located;
use crate::tree::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    BuiltIn,
    /// `permission` or `tools`.
    V1,
    /// `permissions`.
    V2,
}

#[derive(Clone, Copy)]
pub struct Rule<'n> {
    pub at: Located<'n>,
    pub origin: Origin,
    /// A pattern on the names of permissions, most of which are named after their tool.
    pub permission: &'n str,
    pub pattern: &'n str,
    pub effect: Effect,
}

pub struct Rules<'n> {
    pub global: Vec<Rule<'n>>,
    /// Each agent's own, which follow the global ones.
    pub of_agents: BTreeMap<&'n str, Vec<Rule<'n>>>,
}

/// Keys in order, each with the values that are merged into its value, lowest precedence first.
type Members<'n> = Vec<(&'n str, Vec<Located<'n>>)>;

/// OpenCode merges deeply. A key keeps the place of its first use, and a value that is no object replaces the others.
fn merged<'n>(members: impl IntoIterator<Item = (&'n str, Located<'n>)>) -> Members<'n> {
    let is_object = |at: &Located| matches!(at.node.value, Value::Map(_));
    let (mut merged, mut places) = (Members::new(), HashMap::new());
    for (name, at) in members {
        let place = *places.entry(name).or_insert(merged.len());
        if place == merged.len() {
            merged.push((name, Vec::new()));
        }
        let values = &mut merged[place].1;
        values.retain(|earlier| is_object(earlier) && is_object(&at));
        values.push(at);
    }
    merged
}

/// An effect alone stands for `{"*": effect}`.
fn members_or_all<'n>(at: &Located<'n>) -> Vec<(&'n str, Located<'n>)> {
    if at.text().is_some() { vec![("*", *at)] } else { at.members().collect() }
}

pub fn read<'n>(roots: &[Located<'n>]) -> Rules<'n> {
    let sections = ["agents", "agent", "mode"].iter().flat_map(|key| roots.iter().filter_map(|root| root.get(key)));
    let agents = merged(sections.flat_map(Located::members));
    Rules { global: rules_in(roots), of_agents: agents.iter().map(|(name, at)| (*name, rules_in(at))).collect() }
}

/// The rules of the top level or of one agent, which each of `objects` adds to.
fn rules_in<'n>(objects: &[Located<'n>]) -> Vec<Rule<'n>> {
    let values = |key: &'static str| objects.iter().filter_map(move |object| object.get(key));
    let tools = merged(values("tools").flat_map(Located::members)).into_iter().filter_map(|(tool, mut values)| {
        Some((if ["write", "patch"].contains(&tool) { "edit" } else { tool }, values.pop()?))
    });
    let mut rules = Vec::new();
    for (permission, values) in merged(tools.chain(values("permission").flat_map(|at| members_or_all(&at)))) {
        for (pattern, values) in merged(values.iter().flat_map(members_or_all)) {
            let Some(at) = values.last().copied() else { continue };
            let effect = match at.text() {
                Some("true") => Some(Effect::Allow),
                Some("false") => Some(Effect::Deny),
                word => word.and_then(Effect::from_word),
            };
            rules.extend(effect.map(|effect| Rule { at, origin: Origin::V1, permission, pattern, effect }));
        }
    }
    let of_v2 = |rule: Located<'n>| {
        let (at, effect) = (rule.get("resource")?, Effect::from_word(rule.get("effect")?.text()?)?);
        Some(Rule { at, origin: Origin::V2, permission: rule.get("action")?.text()?, pattern: at.text()?, effect })
    };
    rules.extend(values("permissions").flat_map(Located::items).filter_map(of_v2));
    rules
}
