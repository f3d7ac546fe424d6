//! Docker picks a profile's entries by the machine and the container. polc reads it for one such host.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::linux::{self, Arch};
use polc_core::policy::{Loss, Unmodelled, Verb};
use polc_syntax::ast::Selector;
use polc_syntax::diagnostic::Code;
use polc_syntax::text::{self, Word};

use super::action::{Action, Response};
use super::keys::Keys;
use super::losses::Losses;
use super::requirements::{KERNEL, names_of};
use super::rule::Rule;
use super::{arguments, entries, names};
use crate::reader::Reader;
use crate::selectors::syscalls;
use crate::tree::Node;

pub struct Host<'n> {
    pub arch: Arch,
    /// The entry points that the profile opens beside the native one.
    entry_points: BTreeMap<&'n str, &'n Node>,
    /// Those of them that it opens on this host.
    own_entry_points: Vec<(&'n str, &'n Node)>,
}

impl<'n> Host<'n> {
    pub fn read(reader: &mut Reader, top: &Keys<'n>) -> Self {
        let mut listed = top.texts(reader, "architectures");
        let mapped = reader.list(top.value("archMap"));
        if let (Some((node, _)), [_, ..]) = (listed.first(), mapped) {
            reader.error::<()>(
                Code::Conflict,
                node,
                "Docker refuses a profile with both `architectures` and `archMap`",
            );
        }
        // Each name, with the architecture under which `archMap` lists it, if any.
        let mut written: Vec<_> = listed.iter().map(|&(node, name)| (node, name, None)).collect();
        for item in mapped {
            let keys = Keys::read(reader, Some(item), &["architecture", "subArchitectures"]);
            let main = keys.value("architecture").and_then(|node| Some((node, reader.text(node)?)));
            for (node, name) in main.into_iter().chain(keys.texts(reader, "subArchitectures")) {
                listed.push((node, name));
                written.push((node, name, Some(main.map_or("", |(_, name)| name))));
            }
        }
        for (node, _) in listed.iter().filter(|(_, name)| !name.starts_with("SCMP_ARCH_")) {
            reader.invalid::<()>(node, "runc does not know this architecture", "write it like `SCMP_ARCH_X86_64`");
        }
        let is_listed = |arch: &Arch| listed.iter().any(|(_, name)| *name == names_of(*arch).1);
        let arch = Arch::ALL.iter().copied().find(is_listed).unwrap_or(Arch::X86_64);
        let (_, native, of_native) = names_of(arch);
        let mut own_entry_points = Vec::new();
        for (node, name, main) in written {
            if main.is_some_and(|main| main != native) || name != native && !of_native.contains(&name) {
                let under = main.filter(|main| *main != name).map(|main| format!(" under {}", text::quote(main)));
                let what = format!("the architecture {}{}", text::quote(name), under.unwrap_or_default());
                reader.with_meaning(entries::architecture(name), |reader| {
                    reader.record_unmodelled(node, Verb::Syscall, Loss::Behaviour, what);
                });
            } else if name != native {
                own_entry_points.push((name, node));
            }
        }
        let is_entry_point = |name: &str| Arch::ALL.iter().any(|arch| names_of(*arch).2.contains(&name));
        let entry_points = listed.iter().filter(|(_, name)| is_entry_point(name)).map(|&(node, name)| (name, node));
        Self { arch, entry_points: entry_points.collect(), own_entry_points }
    }

    /// Records all that the profile says of other hosts and entry points, so that a change there is not missed.
    pub(crate) fn record_other_hosts(
        &self,
        reader: &mut Reader,
        rules: &[Rule<'n>],
        default: Action,
        losses: &mut Losses<'n>,
    ) {
        let theirs = describe(rules.iter(), names::is_of_other_architectures);
        let has_foreign_name = |rule: &&Rule| rule.names.iter().any(|(_, name)| names::is_of_other_architectures(name));
        let is_foreign =
            |rule: &Rule, name: &str| rule.requirements.is_empty() && names::is_of_other_architectures(name);
        let mut parts = entries::by_syscall(reader, rules, is_foreign);
        if let Some(node) = self.entry_points.values().min_by_key(|node| node.range.start) {
            let names = text::list(self.entry_points.keys(), "and");
            let separator = if theirs.is_empty() { "" } else { ", with their own syscalls: " };
            let open = may_be_allowed(rules, default, names::of_other_architectures());
            let calls = known_syscalls(open.into_iter().flat_map(names::counterparts));
            parts.extend(self.own_entry_points.iter().map(|(name, node)| {
                Unmodelled::new(reader.span(node), format!("calls through {name}"), Some(entries::architecture(name)))
            }));
            losses.add_grant(node, format!("calls through {names}{separator}{theirs}"), calls).parts = Some(parts);
        } else if let Some(rule) = rules.iter().find(has_foreign_name) {
            let what = format!("the syscalls of other architectures: {theirs}");
            reader.with_parts(Some(parts), |reader| {
                reader.record_unmodelled(rule.node, Verb::Syscall, Loss::Behaviour, what)
            });
        }
        let conditional = || rules.iter().filter(|rule| !rule.requirements.is_empty());
        if let Some(first) = conditional().next() {
            let (arch, (major, minor)) = (self.arch, KERNEL);
            let what = format!(
                "hosts other than {arch} with Linux {major}.{minor} and Docker's default capabilities, for which \
                 these entries differ: {}",
                describe(conditional(), |_| true)
            );
            // Another host may get a grant that this one lacks, or lack a denial that this one gets.
            let loosening = conditional().filter(|rule| rule.requirements.hold(arch) != rule.action.may_allow());
            let names = loosening.flat_map(|rule| &rule.names).map(|(_, name)| *name);
            losses.add_grant(first.node, what, known_syscalls(may_be_allowed(rules, default, names))).parts =
                Some(entries::by_syscall(reader, rules, |rule, _| !rule.requirements.is_empty()));
        }
        // A filter for the other architecture is built from the same statements.
        for (rule, &other) in conditional().flat_map(|rule| Arch::ALL.iter().map(move |arch| (rule, arch))) {
            let is_grant = rule.action.response() == Response::Allow;
            let is_there = |name: &str| linux::syscall(name).is_some_and(|syscall| syscall.number(other).is_some());
            let is_stricter =
                rule.requirements.hold(self.arch) == is_grant && rule.requirements.hold(other) != is_grant;
            if is_stricter && rule.names.iter().any(|(_, name)| is_there(name)) {
                let what = format!("what is stricter on {other}: {}", describe([rule].into_iter(), is_there));
                // A diff finds this among the entries for other hosts.
                losses.add(rule.node, Loss::Restriction, what).parts = Some(Vec::new());
            }
        }
    }
}

/// The names for which some call may be allowed on some host.
fn may_be_allowed<'a>(rules: &[Rule], default: Action, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let named_by = |is_wanted: fn(&Rule) -> bool| -> BTreeSet<&str> {
        rules.iter().filter(|rule| is_wanted(rule)).flat_map(|rule| &rule.names).map(|(_, name)| *name).collect()
    };
    let granted = named_by(|rule| rule.action.may_allow());
    let always_decided = named_by(|rule| rule.comparisons.is_empty() && rule.requirements.is_empty());
    names.filter(|name| granted.contains(name) || default.may_allow() && !always_decided.contains(name)).collect()
}

/// A selector for those of the names that are in polc's table of syscalls, if any are.
fn known_syscalls<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<Selector> {
    let known: BTreeSet<&str> = names.into_iter().filter(|name| linux::syscall(name).is_some()).collect();
    (!known.is_empty()).then(|| syscalls(&Vec::from_iter(known)))
}

/// Describes the rules, independently of how the entries are ordered or split.
fn describe<'r, 'n: 'r>(rules: impl Iterator<Item = &'r Rule<'n>>, is_wanted: impl Fn(&str) -> bool) -> String {
    let mut groups: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for rule in rules {
        let (condition, hosts) = (arguments::describe(&rule.comparisons), rule.requirements.describe());
        let names = rule.names.iter().filter(|(_, name)| is_wanted(name)).map(|(_, name)| text::visible(name));
        groups.entry(format!("{}{condition}{hosts}", rule.action)).or_default().extend(names);
    }
    let groups = groups.into_iter().filter(|(_, names)| !names.is_empty());
    groups
        .map(|(effect, names)| format!("{} get {effect}", Vec::from_iter(names).join(", ")))
        .collect::<Vec<_>>()
        .join("; ")
}
