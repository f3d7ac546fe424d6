//! Both filters, interpreted, against `polc explain`.

use polc_core::linux::{self, Arch};
use polc_syntax::text::Word;
use proptest::prelude::*;
use proptest::sample::subsequence;

use super::interpreter::{ALLOW, KILL_PROCESS, audit_arch};
use super::libseccomp::{self, Layout};
use super::policies::{Call, Kind, Rule, Sample, request, sample};
use super::{Built, every_name};
use crate::support::{RestrictionCounter, seeded};

/// Arguments of every width, a call that aarch64 lacks, neighbours, the ends of both tables, and `clone3`.
const POOL: &[&str] =
    &["read", "write", "open", "mmap", "socket", "fchmod", "openat", "io_setup", "getpid", "clone3", "file_setattr"];

fn base() -> impl Strategy<Value = String> {
    prop_oneof![
        Just(String::new()),
        Just("allow syscall @all".to_owned()),
        Just("allow syscall @default".to_owned()),
        subsequence(every_name(), 1..300).prop_map(|names| format!("allow syscall {}", names.join(", "))),
    ]
}

/// The syscalls that coverage says the profile denies whole.
fn left_out(built: &Built) -> Vec<&'static str> {
    let warning = built.warnings().into_iter().find(|warning| warning.contains("OCI profile")).unwrap_or_default();
    every_name().into_iter().filter(|name| warning.contains(&format!("`{name}`"))).collect()
}

fn check(sample: &Sample) {
    let without_arguments = linux::syscalls().iter().map(|syscall| (syscall, [0; 6]));
    let calls: Vec<Call> = without_arguments.chain(sample.calls.iter().copied()).collect();
    let expected = sample.expected(&calls);
    for &arch in Arch::ALL {
        let built = Built::new(&sample.text(), arch);
        check_program(&built, sample, &calls, &expected);
        check_profile(&built, &calls, &expected);

        let left_out = left_out(&built);
        for (line, rule) in (1..).zip(&sample.rules) {
            let is_cut = rule.targets.iter().any(|name| left_out.contains(name));
            let status = built.status(line);
            // A rule that matches no call of a syscall loses nothing with it.
            let is_right = match status.as_str() {
                "stricter" => rule.is_lossy() || is_cut,
                "exact" => !rule.is_lossy() && (!is_cut || rule.condition.is_some()),
                _ => false,
            };
            assert!(is_right, "line {line} is {status} on {arch}");
        }
        let has_stricter = (1..=sample.text().lines().count()).any(|line| built.status(line) == "stricter");
        assert!(left_out.is_empty() || has_stricter);
    }
}

fn check_program(built: &Built, sample: &Sample, calls: &[Call], expected: &[u32]) {
    let (program, arch) = (built.program(), built.arch);
    for (call @ (syscall, arguments), expected) in calls.iter().zip(expected) {
        let Some(number) = syscall.number(arch) else { continue };
        let run = program.run(audit_arch(arch), number, *arguments);
        assert_eq!(run.action, *expected, "seccomp.bpf on {arch}: {}", request(call));
        let has_condition = |rule: &Rule| rule.condition.is_some() && rule.targets.contains(&syscall.name);
        assert!(!run.read_an_argument || sample.rules.iter().any(has_condition), "{} is not cached", syscall.name);
    }
}

fn check_profile(built: &Built, calls: &[Call], expected: &[u32]) {
    let (profile, arch, left_out) = (built.profile(), built.arch, left_out(built));
    for layout in [Layout::List, Layout::BinaryTree] {
        let program = libseccomp::compile(&profile, arch, layout);
        for (call @ (syscall, arguments), expected) in calls.iter().zip(expected) {
            let Some(number) = libseccomp::number(syscall.name, arch) else { continue };
            let action = program.run(audit_arch(arch), number, *arguments).action;
            if left_out.contains(&syscall.name) {
                assert!(action != ALLOW && (action == KILL_PROCESS || *expected != KILL_PROCESS), "{}", request(call));
            } else {
                assert_eq!(action, *expected, "seccomp.json as a {layout:?} on {arch}: {}", request(call));
            }
        }
    }
}

#[test]
#[ignore = "needs libseccomp"]
fn random_policies_agree_with_explain() {
    let restrictions = RestrictionCounter::default();
    let agrees = |sample: Sample| {
        sample.count_in(&restrictions);
        check(&sample);
        Ok(())
    };
    seeded(16).run(&sample(POOL, base(), 250), agrees).unwrap();
    restrictions.expect_many();
}

/// Without `explain` a case is cheap, so this one tries many more.
#[test]
#[ignore = "needs libseccomp"]
fn the_program_agrees_with_what_libseccomp_makes_of_the_profile() {
    let pool = ["write", "mmap", "fchmod"];
    let agrees = |sample: Sample| {
        let built = Built::new(&sample.text(), Arch::X86_64);
        let program = built.program();
        let action = |(syscall, arguments): &Call| {
            program.run(audit_arch(built.arch), syscall.number(built.arch).unwrap(), *arguments).action
        };
        check_profile(&built, &sample.calls, &sample.calls.iter().map(action).collect::<Vec<_>>());
        Ok(())
    };
    let base = prop_oneof![Just(String::new()), Just(format!("allow syscall {}", pool.join(", ")))];
    seeded(150).run(&sample(&pool, base, 400), agrees).unwrap();
}

/// Merged, these rules would need a node for every set of flags.
#[test]
#[ignore = "needs libseccomp"]
fn rules_that_pair_flags_with_values_stay_small() {
    let rule = |bit| Rule {
        kind: Kind::Allow,
        targets: vec!["mmap"],
        condition: Some(format!("arg0 & {} != 0, arg1 == {bit}", 1_u64 << bit)),
    };
    let mmap = linux::syscall("mmap").unwrap();
    let calls = (0..42).flat_map(|bit| [1 << bit, !(1 << bit), 2 << bit].map(|flags| (mmap, [flags, bit, 0, 0, 0, 0])));
    let sample = Sample { rules: (0..40).map(rule).collect(), base: String::new(), calls: calls.collect() };
    assert!(Built::new(&sample.text(), Arch::X86_64).program().length() <= 40 * 7);
    check(&sample);
}

#[test]
#[ignore = "needs libseccomp"]
fn the_table_of_numbers_agrees_with_libseccomp() {
    for &arch in Arch::ALL {
        let pairs = linux::syscalls().iter().filter_map(|ours| Some((ours, libseccomp::number(ours.name, arch)?)));
        let compared = pairs.inspect(|(ours, theirs)| assert_eq!(ours.number(arch), Some(*theirs), "{}", ours.name));
        assert!(compared.count() > 280);
    }
}
