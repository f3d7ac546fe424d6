//! What a profile says of each syscall on other hosts, in the form in which a diff gives it a direction.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::{EntryKind, Meaning, Unmodelled};
use polc_syntax::text::quote;

use super::action::{Action, Response};
use super::arguments;
use super::rule::Rule;
use crate::reader::Reader;

fn subject(syscall: &str) -> String {
    format!("the syscall {}", quote(syscall))
}

/// What it means that a syscall gets this action. `hosts` says where, and starts with a space unless it is empty.
pub(super) fn meaning(syscall: &str, action: Action, hosts: &str) -> Meaning {
    let (kind, verb) =
        if action.may_allow() { (EntryKind::Grant, "can call") } else { (EntryKind::Restriction, "is refused") };
    Meaning::new(kind, subject(syscall), format!("{verb} {}{hosts}", subject(syscall)))
}

pub(super) fn architecture(name: &str) -> Meaning {
    let subject = format!("the architecture {}", quote(name));
    Meaning::new(EntryKind::Grant, &subject, format!("can make syscalls of {subject}"))
}

/// The syscalls that some entries allow and others refuse. The order of those entries matters.
fn contested<'n>(rules: &[Rule<'n>]) -> BTreeSet<&'n str> {
    let named = |allows: bool| -> BTreeSet<&str> {
        let rules = rules.iter().filter(|rule| (rule.action.response() == Response::Allow) == allows);
        rules.flat_map(|rule| &rule.names).map(|(_, name)| *name).collect()
    };
    named(true).intersection(&named(false)).copied().collect()
}

/// Records the syscalls that are allowed on every host and with any arguments. No other grant of one adds anything.
pub(super) fn record_plain_grants(reader: &mut Reader, rules: &[Rule]) {
    let contested = contested(rules);
    let is_plain = |rule: &&Rule| {
        rule.action.response() == Response::Allow && rule.comparisons.is_empty() && rule.requirements.is_empty()
    };
    for (_, name) in rules.iter().filter(is_plain).flat_map(|rule| &rule.names) {
        if !contested.contains(name) {
            reader.record_modelled(subject(name));
        }
    }
}

/// An entry for each wanted name of each rule, on each kind of host.
pub(super) fn by_syscall(
    reader: &mut Reader,
    rules: &[Rule],
    is_wanted: impl Fn(&Rule, &str) -> bool,
) -> Vec<Unmodelled> {
    let contested = contested(rules);
    let (mut entries, mut ranks) = (Vec::new(), BTreeMap::<&str, usize>::new());
    for rule in rules {
        let (alternatives, arguments) = (rule.requirements.alternatives(), arguments::describe(&rule.comparisons));
        let arguments = (!arguments.is_empty()).then(|| format!("if {}", quote(arguments.trim_start_matches(" if "))));
        for &(node, name) in &rule.names {
            let rank = contested.contains(name).then(|| *ranks.entry(name).and_modify(|rank| *rank += 1).or_insert(1));
            for hosts in alternatives.iter().filter(|_| is_wanted(rule, name)) {
                let conditions: BTreeSet<String> = hosts.iter().chain(&arguments).cloned().collect();
                let words: String = hosts.iter().chain(&arguments).map(|it| format!(" {it}")).collect();
                let position = rank.map(|rank| format!(", as its entry {rank}")).unwrap_or_default();
                let what = format!("{} gets {}{words}{position}", quote(name), rule.action);
                if reader.spend(3 * what.len(), node).is_none() {
                    return entries;
                }
                let words = if words.is_empty() { " on the architectures that have it" } else { &words };
                let is_comparable = rank.is_none() && rule.action.response() == Response::Allow;
                let meaning =
                    Meaning { conditions: is_comparable.then_some(conditions), ..meaning(name, rule.action, words) };
                entries.push(Unmodelled::new(reader.span(node), what, Some(meaning)));
            }
        }
    }
    entries
}
