//! An OCI profile, as any runtime may compile it.

use std::collections::{BTreeMap, HashMap, HashSet};

use polc_core::linux::{self, Arch, ENOSYS, EPERM};
use polc_core::policy::{Denial, TargetName, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};
use polc_syntax::text::{self, Word};
use polc_targets::launcher::NEEDED_SYSCALLS;
use polc_targets::ledger::Status;
use polc_targets::seccomp::profile::{Architecture, Comparison, Operator, Profile, ProfileAction, Rule};

use super::{ALLOW, KILL_PROCESS, Proof, answer, errno, prove};
use crate::Kind;
use crate::audit::Audit;
use crate::diagram::{NO, Node};

pub fn verify(audit: &mut Audit, profile: &Profile) {
    let own = match audit.job.options.arch {
        Arch::X86_64 => Architecture::X86_64,
        Arch::Aarch64 => Architecture::Aarch64,
    };
    if profile.architectures.is_empty() || profile.architectures.iter().any(|listed| *listed != own) {
        audit.report(Kind::Widens, format!("its architectures are not {} alone", own.word()));
    }
    let default = action(profile.default_action, Some(profile.default_errno_ret));
    if default != errno(EPERM) && default != errno(ENOSYS) {
        let kind = if default == ALLOW { Kind::Widens } else { Kind::Narrows };
        audit.report(kind, format!("for a number that it does not name, it says \"{}\"", answer(default)));
    }
    prove(audit, |proof, audit| compare(proof, audit, profile, default));
}

fn action(action: ProfileAction, number: Option<u16>) -> u32 {
    match action {
        ProfileAction::Allow => ALLOW,
        ProfileAction::Errno => errno(number.unwrap_or(EPERM)),
        ProfileAction::Kill => KILL_PROCESS,
    }
}

fn matched(proof: &mut Proof, rule: &Rule) -> Result<Node, String> {
    let mut compared = HashSet::new();
    let mut each = Vec::new();
    for &Comparison { index, value, value_two, op: Operator::MaskedEqual } in &rule.args {
        // runc reads two comparisons of one argument as alternatives, and libseccomp cuts a value to its mask.
        if index > 5 || !compared.insert(index) || value_two & !value != 0 {
            return Err(format!("runtimes differ on what a rule's comparison of argument {index} means"));
        }
        each.push(proof.diagram.masked(
            proof.data.argument(index.into()),
            value.into(),
            &Ranges::one(value_two.into()),
        ));
    }
    Ok(proof.diagram.all(&each))
}

fn compare(proof: &mut Proof, audit: &Audit, profile: &Profile, default: u32) -> Result<(), String> {
    let mut by_name: HashMap<&str, BTreeMap<u32, Vec<Node>>> =
        linux::syscalls().iter().map(|syscall| (syscall.name, BTreeMap::new())).collect();
    for rule in &profile.syscalls {
        let matched = matched(proof, rule)?;
        for name in &rule.names {
            let actions =
                by_name.get_mut(&**name).ok_or_else(|| format!("polc knows no syscall {}", text::quote(name)))?;
            actions.entry(action(rule.action, rule.errno_ret)).or_default().push(matched);
        }
    }

    let has_launcher = audit.job.options.launcher.is_some() && audit.target != TargetName::Seccomp;
    let mut outcome = Ok(());
    for syscall in linux::syscalls().iter().filter(|syscall| syscall.number(audit.job.options.arch).is_some()) {
        let (mut found, mut covered) = (proof.diagram.leaf(default), NO);
        // Where rules overlap, the one that allows is taken to win, so that a widening gets its request.
        let mut actions: Vec<_> = by_name[syscall.name].iter().collect();
        actions.sort_by_key(|(action, _)| **action == ALLOW);
        for (action, rules) in actions {
            let (matched, action) = (proof.diagram.any(rules), proof.diagram.leaf(*action));
            if proof.diagram.all(&[matched, covered]) != NO {
                outcome = Err(format!("rules for `{}` overlap, and runtimes differ on which wins", syscall.name));
            }
            covered = proof.diagram.any(&[matched, covered]);
            found = proof.diagram.choose(matched, action, found);
        }

        // The launcher's own filter decides these for the command, and the launcher cannot start without them.
        if has_launcher && NEEDED_SYSCALLS.contains(&syscall.name) {
            if proof.diagram.constant(found) != Some(ALLOW) {
                outcome = Err(format!("it refuses `{}`, which the launcher needs", syscall.name));
            }
            continue;
        }

        // A syscall that does not fit a profile is always denied, if coverage.json owns up to it.
        let (wanted, statements) = proof.wanted(syscall);
        let can_kill = {
            let call = Point::default().with_number(Field::Syscall, syscall.index);
            let mut kills = proof.standing.restrictions.iter().filter(|part| part.denial == Some(Denial::Kill));
            kills.any(|part| part.region.given(&call) != Region::FALSE)
        };
        let refused = proof.diagram.leaf(errno(syscall.default_errno()));
        let is_denied = can_kill && proof.diagram.constant(found) == Some(KILL_PROCESS)
            || found == refused && proof.diagram.difference(found, wanted, |_, wanted| wanted == KILL_PROCESS) == NO;
        if !is_denied || statements.iter().any(|subject| audit.claimed(*subject, Verb::Syscall) < Status::Stricter) {
            proof.compare(Some(syscall), found, wanted);
        }
    }
    outcome
}
