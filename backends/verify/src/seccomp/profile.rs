//! Compares an OCI profile, as any runtime may compile it, with the policy.

use std::collections::{BTreeMap, HashMap, HashSet};

use polc_core::linux::{self, Arch, ENOSYS, EPERM, Syscall};
use polc_core::policy::{Denial, Scope, TargetName, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};
use polc_formats::Format;
use polc_syntax::text::Word;
use polc_targets::container_launcher::NEEDED_SYSCALLS;
use polc_targets::coverage::Status;
use polc_targets::seccomp::profile::{Architecture, Comparison, Operator, Profile, ProfileAction, Rule};

use super::action::{ALLOW, KILL_PROCESS, answer, errno};
use super::error::FilterError;
use super::proof::{Proof, prove};
use crate::bdd::{FALSE, Node};
use crate::checker::Checker;
use crate::report::FindingKind;
use crate::static_rules::StaticRules;
use crate::tool_policy::{self, ReadError};

/// For a profile in a file of its own, which polc's reader of profiles then reads too.
pub fn verify_file(checker: &mut Checker, name: &'static str) {
    let Some(text) = checker.text(name) else { return };
    let Some(profile) = checker.or_unproved(serde_json::from_str(text)) else { return };
    let earlier_findings = checker.findings.len();
    verify(checker, &profile);
    // The reader would only repeat a finding.
    if checker.findings.len() > earlier_findings {
        return;
    }
    match tool_policy::read(Format::Seccomp, name, text, &checker.job.policy.anchors) {
        Ok(enforced) => {
            check_no_wider(checker, &StaticRules::possibly_allowed(&enforced, Scope::default(), Verb::Syscall))
        }
        // The comparison above is complete without the reader.
        Err(ReadError::TooLarge) => {}
        Err(error) => checker.report_unproved(error),
    }
}

/// Reports the calls that `enforced` allows and the policy does not.
fn check_no_wider(checker: &mut Checker, enforced: &StaticRules) {
    prove(checker, |proof, checker| {
        for syscall in native_syscalls(checker).filter(|syscall| !is_left_to_launcher(checker, syscall)) {
            let ((actual, _), (expected, _)) = (proof.actions(enforced, syscall), proof.expected(syscall));
            if proof.bdd.difference(actual, expected, |actual, _| actual == ALLOW) != FALSE {
                proof.compare(Some(syscall), actual, expected);
            }
        }
        Ok(())
    });
}

fn native_syscalls(checker: &Checker) -> impl Iterator<Item = &'static Syscall> {
    linux::syscalls().iter().filter(|syscall| syscall.number(checker.job.options.arch).is_some())
}

/// The launcher cannot start without these syscalls, and its own filter decides them for the command.
fn is_left_to_launcher(checker: &Checker, syscall: &Syscall) -> bool {
    checker.job.options.launcher.is_some()
        && checker.target != TargetName::Seccomp
        && NEEDED_SYSCALLS.contains(&syscall.name)
}

pub fn verify(checker: &mut Checker, profile: &Profile) {
    let own = match checker.job.options.arch {
        Arch::X86_64 => Architecture::X86_64,
        Arch::Aarch64 => Architecture::Aarch64,
    };
    if profile.architectures.is_empty() || profile.architectures.iter().any(|listed| *listed != own) {
        checker.report(FindingKind::Widens, format!("its architectures are not {} alone", own.word()));
    }
    let default = action(profile.default_action, Some(profile.default_errno_ret));
    if default != errno(EPERM) && default != errno(ENOSYS) {
        let kind = if default == ALLOW { FindingKind::Widens } else { FindingKind::Narrows };
        checker.report(kind, format!("for a number that it does not name, it says \"{}\"", answer(default)));
    }
    prove(checker, |proof, checker| compare(proof, checker, profile, default));
}

fn action(action: ProfileAction, number: Option<u16>) -> u32 {
    match action {
        ProfileAction::Allow => ALLOW,
        ProfileAction::Errno => errno(number.unwrap_or(EPERM)),
        ProfileAction::Kill => KILL_PROCESS,
    }
}

fn matched(proof: &mut Proof, rule: &Rule) -> Result<Node, FilterError> {
    let mut compared = HashSet::new();
    let mut each = Vec::new();
    for &Comparison { index, value, value_two, op: Operator::MaskedEqual } in &rule.args {
        // runc reads two comparisons of one argument as alternatives, and libseccomp cuts a value to its mask.
        if index > 5 || !compared.insert(index) || value_two & !value != 0 {
            return Err(FilterError::AmbiguousComparison(index));
        }
        each.push(proof.bdd.masked(proof.data.argument(index.into()), value.into(), &Ranges::one(value_two.into())));
    }
    Ok(proof.bdd.all(&each))
}

fn compare(proof: &mut Proof, checker: &Checker, profile: &Profile, default: u32) -> Result<(), FilterError> {
    let mut by_name: HashMap<&str, BTreeMap<u32, Vec<Node>>> =
        linux::syscalls().iter().map(|syscall| (syscall.name, BTreeMap::new())).collect();
    for rule in &profile.syscalls {
        let matched = matched(proof, rule)?;
        for name in &rule.names {
            let actions = by_name.get_mut(&**name).ok_or_else(|| FilterError::UnknownSyscall(name.clone()))?;
            actions.entry(action(rule.action, rule.errno_ret)).or_default().push(matched);
        }
    }

    let mut result = Ok(());
    for syscall in native_syscalls(checker) {
        let (mut actual, mut covered) = (proof.bdd.leaf(default), FALSE);
        // Where rules overlap, the one that allows is taken to win, so that a widening gets its request.
        let mut actions: Vec<_> = by_name[syscall.name].iter().collect();
        actions.sort_by_key(|(action, _)| **action == ALLOW);
        for (action, rules) in actions {
            let (matched, action) = (proof.bdd.any(rules), proof.bdd.leaf(*action));
            if proof.bdd.all(&[matched, covered]) != FALSE {
                result = Err(FilterError::OverlappingRules(syscall.name));
            }
            covered = proof.bdd.any(&[matched, covered]);
            actual = proof.bdd.ite(matched, action, actual);
        }

        if is_left_to_launcher(checker, syscall) {
            if proof.bdd.constant(actual) != Some(ALLOW) {
                result = Err(FilterError::RefusesLauncher(syscall.name));
            }
            continue;
        }

        // A syscall that does not fit a profile is always denied, if coverage.json says so.
        let (expected, statements) = proof.expected(syscall);
        let can_kill = {
            let call = Point::default().with_number(Field::Syscall, syscall.index);
            let mut kills = proof.rules.restrictions.iter().filter(|clause| clause.denial == Some(Denial::Kill));
            kills.any(|clause| clause.region.given(&call) != Region::FALSE)
        };
        let refused = proof.bdd.leaf(errno(syscall.default_errno()));
        let is_denied = can_kill && proof.bdd.constant(actual) == Some(KILL_PROCESS)
            || actual == refused
                && proof.bdd.difference(actual, expected, |_, expected| expected == KILL_PROCESS) == FALSE;
        if !is_denied || statements.iter().any(|subject| checker.claimed(*subject, Verb::Syscall) < Status::Stricter) {
            proof.compare(Some(syscall), actual, expected);
        }
    }
    result
}
