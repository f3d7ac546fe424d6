//! `dangerous-privilege`: a right that is close to owning the machine.

use polc_core::linux;
use polc_core::pattern::{Language, path};
use polc_core::policy::{Effect, Setting, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Region};
use polc_formats::Format;
use polc_formats::commands::Power;
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::facts::DangerousPrivilege;
use super::finding::Finding;
use crate::rule_pattern::RulePattern;

#[rustfmt::skip]
const CAPABILITIES: &[&str] = &[
    "SYS_ADMIN", "SYS_MODULE", "SYS_PTRACE", "SYS_RAWIO", "SYS_BOOT", "NET_ADMIN", "NET_RAW", "DAC_READ_SEARCH",
    "DAC_OVERRIDE", "BPF", "PERFMON", "MAC_ADMIN", "MAC_OVERRIDE", "SETFCAP", "MKNOD", "SETUID",
];

/// The default profiles of Docker and Podman allow these, and leave them to the kernel's own checks.
const USUAL_IN_PROFILES: &[&str] = &["chroot", "process_vm_readv", "process_vm_writev", "ptrace"];

pub fn run(checker: &Checker) {
    checker.report_hazards(Power::Elevate, DangerousPrivilege::Elevator);
    for entry in checker.policy.sandbox.iter().filter(|entry| checker.is_own(&entry.origin)) {
        if matches!(&entry.setting, Setting::User(user) if user.is_root()) {
            let finding = Finding::new(entry.origin.span, DangerousPrivilege::Root);
            checker.report(finding, &[(Verb::Capability, checker.model.block(entry.block))]);
        }
    }

    let syscalls = checker
        .protections(Verb::Syscall)
        .flat_map(|rule| &rule.selector.patterns)
        .filter_map(|pattern| linux::syscall(&pattern.written));
    // `clone3` is denied because a filter cannot see its flags. `narrow-deny` reports that case.
    let syscalls: Vec<_> =
        syscalls.filter(|syscall| syscall.name != "clone3").map(|syscall| (syscall.name, syscall.index)).collect();
    let unusual: Vec<_> = syscalls.iter().copied().filter(|(name, _)| !USUAL_IN_PROFILES.contains(name)).collect();
    let capabilities: Vec<_> =
        CAPABILITIES.iter().filter_map(|name| Some((*name, linux::capability(name)? as u128))).collect();
    for grant in checker.grants() {
        match grant.rule.selector.verbs[0] {
            Verb::Syscall if checker.tool_format(&grant.rule.origin) == Some(Format::Seccomp) => {
                report_members(checker, grant, Field::Syscall, &unusual, DangerousPrivilege::Syscalls)
            }
            Verb::Syscall => report_members(checker, grant, Field::Syscall, &syscalls, DangerousPrivilege::Syscalls),
            Verb::Capability => {
                report_members(checker, grant, Field::Capability, &capabilities, DangerousPrivilege::Capabilities)
            }
            _ if grant.has(Verb::Write) => report_whole_tree(checker, grant),
            _ => {}
        }
    }

    let sockets = checker.protected_paths(Verb::Socket, |_| true);
    checker.report_paths(Code::DangerousPrivilege, Verb::Socket, &sockets, DangerousPrivilege::EngineSockets);
}

/// Reports which of the `risky` syscalls or capabilities a grant allows. Each has its name and its number.
fn report_members(
    checker: &Checker,
    grant: RulePattern,
    field: Field,
    risky: &[(&'static str, u128)],
    facts: fn(Vec<&'static str>) -> DangerousPrivilege,
) {
    let verb = grant.rule.selector.verbs[0];
    let these = |members: &[(&str, u128)]| {
        Formula::of(&Region::numbers(field, members.iter().map(|(_, number)| Ranges::one(*number)).collect()))
    };
    let requests = checker.allowed_by(grant, verb).and(&these(risky));
    checker.report_requests(Code::DangerousPrivilege, grant, (verb, &requests, Effect::Allow), |left| {
        let names = risky.iter().filter(|member| checker.is_possible(grant, &left.and(&these(&[**member]))));
        Finding::new(grant.span(), facts(names.map(|(name, _)| *name).collect()))
    });
}

fn report_whole_tree(checker: &Checker, grant: RulePattern) {
    let anchors = &checker.policy.anchors;
    // Where the workspace is the home, writing all of the home is intended.
    let trees = [("/", DangerousPrivilege::WritesEveryFile), (&*anchors.home, DangerousPrivilege::WritesWholeHome)]
        .into_iter()
        .filter(|(tree, _)| *tree == "/" || *tree != anchors.workspace);
    let mut covered =
        trees.filter(|(tree, _)| grant.pattern.paths().iter().any(|glob| glob.covers(&path::child(tree, "any-name"))));
    covered.any(|(tree, facts)| {
        let anywhere = Region::texts(Field::Path, &Language::literal(&path::child(tree, "any-name")));
        let requests = checker.allowed_by(grant, Verb::Write).and(&Formula::of(&anywhere));
        checker.report_requests(Code::DangerousPrivilege, grant, (Verb::Write, &requests, Effect::Allow), |_| {
            Finding::new(grant.span(), facts)
        })
    });
}
