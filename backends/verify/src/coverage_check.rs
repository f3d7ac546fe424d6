//! The checks of `coverage.json` that need no artifact's contents.

use std::collections::{BTreeSet, HashMap};

use polc_core::policy::{Loss, TargetName, Verb};
use polc_syntax::text::{self, Word};
use polc_targets::catalogue::{self, Role};
use polc_targets::coverage::Status;
use polc_targets::job::{Artifact, Job};
use polc_targets::subject::Subject;

use crate::checker::Checker;
use crate::gap::Gap;
use crate::report::{FindingKind, Output};

/// Runs after the target's artifacts have been read, since that fills in `checker.delegated`.
pub(crate) fn check_entries(checker: &mut Checker) {
    let Job { policy, scope, .. } = *checker.job;
    let is_monitor = checker.target == TargetName::Monitor;
    let evaluates = is_monitor || checker.target == TargetName::Ascent;
    let monitored = if let Role::Export(export) = catalogue::of(checker.target).role { export.monitored } else { &[] };
    let governed = Verb::ALL
        .iter()
        .filter(|verb| !evaluates && !monitored.contains(verb) && catalogue::governs(checker.target, Some(**verb)));
    let mut inexact = HashMap::new();
    for &verb in governed {
        inexact
            .extend(checker.static_rules(verb).inexact.into_iter().map(|(subject, why)| ((subject, Some(verb)), why)));
    }

    for statement in &checker.claims.statements {
        for &verb in &statement.verbs {
            let loss = if let Subject::Unmodelled(index) = statement.subject {
                Some(policy.unmodelled[index].loss)
            } else {
                None
            };
            let is_governed = catalogue::governs(checker.target, verb)
                && (is_monitor || scope.includes(statement.block))
                && (catalogue::adds_credentials(checker.target)
                    || !matches!(statement.subject, Subject::Credential(_)))
                && loss != Some(Loss::Behaviour);
            match loss.filter(|_| is_governed) {
                Some(Loss::Restriction) => {
                    checker.gaps.push(Gap::without_request(
                        statement.subject,
                        verb,
                        "polc cannot represent this restriction",
                    ));
                }
                Some(_) => checker.require_status(
                    statement.subject,
                    verb,
                    Status::Stricter,
                    "polc cannot represent this grant",
                ),
                None => {}
            }
            let Some(entry) = checker.entry(statement.subject, verb) else { continue };
            match (is_governed, entry.status) {
                (false, Status::Elsewhere) => {}
                (false, _) => checker.report_misstatement(statement.subject, verb, "not for this target to enforce"),
                (true, Status::Elsewhere) if !checker.delegated.contains(&(statement.subject, verb)) => {
                    checker.report_misstatement(statement.subject, verb, "for this target to enforce");
                }
                (true, _) => {}
            }
            if let Some(reason) = inexact.get(&(statement.subject, verb)) {
                checker.require_status(statement.subject, verb, Status::Stricter, reason);
            }
        }
    }
}

/// The assumptions and the baseline are fixed for each target, so they can be neither shortened nor added to.
pub(crate) fn check_assumptions(checker: &mut Checker, assumptions: Vec<String>, baseline: Vec<String>) {
    let terms = &checker.output.coverage.targets[&checker.target];
    for (what, mut fixed, stated) in
        [("assumptions", assumptions, &terms.assumptions), ("baseline", baseline, &terms.baseline)]
    {
        let mut stated = stated.clone();
        stated.sort();
        fixed.sort();
        if stated != fixed {
            let message = format!("`{what}` in coverage.json is not the target's list for the options in force");
            checker.report(FindingKind::Misstates, message);
        }
    }
}

/// Whether a path of an output directory is in a bundle's root, where a runtime may make entries of its own.
pub fn is_in_root(name: &str) -> bool {
    let name = name.strip_prefix(polc_targets::gvisor::DIRECTORY).unwrap_or(name);
    name.split('/').next() == Some(polc_targets::oci::ROOTFS)
}

/// What is wrong with the lists of targets and files, as messages.
pub(crate) fn check_file_list(Output { files, coverage, .. }: Output) -> Vec<String> {
    let mut messages = Vec::new();
    if coverage.targets.is_empty() {
        messages.push("it lists no target".to_owned());
    }
    for name in coverage.files.iter().filter(|name| !files.contains_key(*name)) {
        messages.push(format!("it lists {}, which is not an artifact in the directory", text::quote(name)));
    }
    let is_listed = |name: &str| coverage.files.iter().any(|listed| listed.split('/').next() == Some(name));
    for target in TargetName::ALL {
        // A runtime may make a root of its own beside a bundle, so only files count.
        let present = catalogue::entries(*target)
            .into_iter()
            .filter(|name| files.get(*name).is_some_and(|it| *it != Artifact::Directory));
        for name in present.filter(|name| !coverage.targets.contains_key(target) || !is_listed(name)) {
            messages.push(format!("it leaves out {name}, which is in the directory"));
        }
    }
    // Compose and the agents read whatever else they find beside their files.
    let is_own = |name: &str| name.contains('/') && !is_in_root(name);
    let listed: BTreeSet<&String> = coverage.files.iter().collect();
    for (name, _) in
        files.iter().filter(|(name, it)| is_own(name) && **it != Artifact::Directory && !listed.contains(name))
    {
        messages.push(format!("it leaves out {}, which is in the directory", text::quote(name)));
    }
    if catalogue::with_companions(&coverage.targets.keys().copied().collect()).len() > coverage.targets.len() {
        messages.push("it lists firecracker without the targets that come with it".to_owned());
    }
    messages
}
