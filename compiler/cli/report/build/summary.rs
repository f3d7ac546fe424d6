//! The summary of a build: what will stop working, what stays open, what was written and how to use it.

use std::collections::BTreeSet;

use polc_core::policy::{TargetName, Verb};
use polc_syntax::text::{self, visible};
use polc_targets::coverage::{Coverage, Entry, Status, TargetEntry};

use super::lines::{grouped, reason, statements_left_out, verbs_left_out};
use crate::report::verify::word;

/// How many lines one heading has. `coverage.json` has the rest.
const MAX_LINES: usize = 5;

/// `polc run --artifacts` enforces these from `launcher.json`, whether or not a target governs them.
const LAUNCHED: [Verb; 5] = [Verb::Exec, Verb::Listen, Verb::Socket, Verb::Syscall, Verb::Env];
/// The targets that take `--launcher`.
pub const CONTAINERS: [TargetName; 3] = [TargetName::Oci, TargetName::Docker, TargetName::Kubernetes];

pub fn summary(coverage: &Coverage, directory: &str) -> String {
    let mut lines = Vec::new();
    let mut section = |heading: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.push(heading.to_owned());
            lines.extend(body.iter().map(|line| format!("  {}", visible(line))));
        }
    };
    let has_landlock = coverage.targets.contains_key(&TargetName::Landlock);
    let is_bypass = |enforced: &TargetEntry| enforced.closed_by == Some(TargetName::Run);

    section(
        "With any loader but polc, landlock.json refuses more than the policy does:",
        landlock_limitations(coverage),
    );
    let gaps = lines_by_reason(coverage, |_, _, enforced| enforced.status == Status::Gap && !is_bypass(enforced));
    section("Gets through, though the policy refuses it:", gaps);
    // std/base names the system's files of many distributions, so some are always missing or links.
    let snapshots = lines_by_reason(coverage, |entry, target, enforced| {
        enforced.status == Status::Snapshot
            && entry.file.as_deref() != Some("std/base")
            && !is_in_limitations(coverage, entry, target)
    });
    section("Holds only for the files that are there now:", snapshots);
    // Entries for `delete` are left out: in nearly every build a granted path itself cannot be deleted, which is
    // harmless.
    let stricter = lines_by_reason(coverage, |entry, target, enforced| {
        enforced.status == Status::Stricter
            && entry.verb != Some(Verb::Delete)
            && !is_in_limitations(coverage, entry, target)
    });
    section("Refused, though the policy allows it:", stricter);
    let target_entries = coverage.rules.iter().filter_map(|entry| entry.targets.get(&TargetName::Landlock));
    let bypasses = target_entries.filter(|enforced| is_bypass(enforced)).map(|enforced| enforced.reason.clone());
    section("Gets past landlock.json, but not past `polc run --artifacts`:", bypasses.collect());
    let warnings = coverage
        .targets
        .iter()
        .flat_map(|(target, summary)| summary.warnings.iter().map(move |warning| (target, warning)));
    section("Warnings:", warnings.map(|(target, warning)| format!("{target}: {warning}")).collect());
    section("Not enforced by this build:", not_enforced(coverage, has_landlock));

    let mut names: Vec<String> = (coverage.files.iter())
        .map(|name| name.split_once('/').map_or(name.clone(), |(top, _)| format!("{top}/")))
        .collect();
    names.dedup_by(|next, kept| next.trim_end_matches('/') == kept.trim_end_matches('/'));
    if !lines.is_empty() {
        lines.push(String::new());
    }
    lines.push(format!("Wrote {} and coverage.json to {}", names.join(", "), visible(directory)));
    if has_landlock {
        let path = word(&format!("{}{directory}", if directory.starts_with('-') { "./" } else { "" }));
        lines.push(format!("Run a command inside it: polc run --artifacts {} -- COMMAND", visible(&path)));
        if let Some(workspace) =
            coverage.params.get("workspace").filter(|_| !coverage.options.set.contains_key("workspace"))
        {
            let workspace = text::quote(workspace);
            lines.push(format!(
                "For another loader, landlock.json takes the workspace to be {workspace}; --here uses this one."
            ));
        }
    }
    lines.join("\n") + "\n"
}

fn landlock_limitations(coverage: &Coverage) -> Vec<String> {
    let mut lines =
        coverage.targets.get(&TargetName::Landlock).map_or(Vec::new(), |summary| summary.limitations.clone());
    if !lines.is_empty() {
        let ways = if coverage.options.root.is_some() {
            "without --here or --root, `waive gap landlock` or --accept-gaps gives the whole grant, with a gap"
        } else {
            "--here grants the files that exist; `waive gap landlock` or --accept-gaps grants it all, with a gap"
        };
        lines.push(format!("Landlock cannot deny inside a grant: {ways}."));
        lines.push("`polc run --artifacts` has no such loss: it enforces the file rules as written.".to_owned());
    }
    lines
}

/// Whether the entry is about files, and the target's limitations already say what the file rules lose.
fn is_in_limitations(coverage: &Coverage, entry: &Entry, target: TargetName) -> bool {
    entry.verb.is_some_and(Verb::is_file)
        && coverage.targets.get(&target).is_some_and(|summary| !summary.limitations.is_empty())
}

/// One line for each target and reason among the entries that `fits` selects. Open gaps come before closed and waived
/// ones.
fn lines_by_reason(coverage: &Coverage, fits: impl Fn(&Entry, TargetName, &TargetEntry) -> bool) -> Vec<String> {
    let target_entries = coverage
        .rules
        .iter()
        .flat_map(|entry| entry.targets.iter().map(move |(target, enforced)| (entry, *target, enforced)));
    let keyed = target_entries.filter(|(entry, target, enforced)| fits(entry, *target, enforced)).map(
        |(entry, target, enforced)| {
            let is_excused = enforced.waived.is_some() || enforced.closed_by.is_some();
            // The policy's own statements matter more to its author than those of the standard library.
            let is_std = entry.file.as_deref().is_some_and(|file| file.starts_with("std/"));
            ((is_excused, target, reason(enforced)), entry, is_std)
        },
    );
    let (standard, own): (Vec<_>, Vec<_>) = keyed.partition(|(.., is_std)| *is_std);
    let mut groups = grouped(own.iter().chain(&standard).map(|(key, entry, _)| (key, *entry)));
    let own_keys: BTreeSet<_> = own.iter().map(|(key, ..)| key).collect();
    groups.sort_by_key(|(key, _)| (key.0, !own_keys.contains(key)));
    capped(
        groups.into_iter().map(|((_, target, reason), locations)| format!("{target}: {locations}: {reason}")).collect(),
    )
}

fn not_enforced(coverage: &Coverage, has_landlock: bool) -> Vec<String> {
    const MAX_GROUPS: usize = 3;
    let mut verbs = coverage.unenforced(|_| true);
    let has_container = CONTAINERS.iter().any(|target| coverage.targets.contains_key(target));
    let is_launched = has_landlock || has_container && coverage.options.launcher.is_some();
    verbs.retain(|verb| !is_launched || !LAUNCHED.contains(verb));
    let mut lines = verbs_left_out(&verbs);
    if lines.len() > MAX_GROUPS {
        lines = vec![format!("{}: coverage.json says what would enforce each", text::list(verbs, "and"))];
    }
    if is_launched {
        lines.push("exec, for a readable file that is run through an interpreter or `ld.so`".to_owned());
    }
    lines.extend(statements_left_out(coverage, &|_| true));
    lines
}

fn capped(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LINES {
        let hidden = lines.split_off(MAX_LINES - 1).len();
        lines.push(format!("… and {} in coverage.json", text::count(hidden, "other reason")));
    }
    lines
}
