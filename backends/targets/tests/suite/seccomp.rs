//! `seccomp.bpf` and `seccomp.json`, interpreted, against the evaluator.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::document::Location;
use polc_core::eval::Session;
use polc_core::linux::{self, Arch};
use polc_core::policy::{Denial, Policy, Scope};
use polc_core::request::Request;
use polc_syntax::text::Word;
use polc_targets::job::{Artifact, Job, Options};
use polc_targets::seccomp::FilterTooLarge;
use polc_targets::warning::Warning;
use serde_json::Value;

use crate::interpreter::{ALLOW, ENOSYS, EPERM, KILL_PROCESS, Program, Run, audit_arch, errno};

struct Compiled {
    text: String,
    policy: Policy,
    arch: Arch,
    program: Program,
    profile: Value,
    /// Whether every syscall fitted it.
    is_profile_whole: bool,
    listing: String,
}

impl Compiled {
    fn on(arch: Arch, text: &str) -> Result<Self, FilterTooLarge> {
        let mut files = BTreeMap::from([("p.pol".to_owned(), text.to_owned())]);
        let root = Location { name: "p.pol".into(), identity: "p.pol".into() };
        let resolution = polc_core::resolve(&mut files, &root, &BTreeMap::new()).unwrap();
        let policy = resolution.policy.unwrap_or_else(|| panic!("{text}\n{:#?}", resolution.diagnostics));
        let (sources, options) = (&resolution.sources, &Options { arch, ..Options::default() });
        let job = Job { policy: &policy, sources, scope: Scope::default(), options, root: None, image: None };
        let emitted = polc_targets::seccomp::emit(&job)?;
        let file = |name: &str| match &emitted.files[name] {
            Artifact::File(bytes) => bytes.clone(),
            other => panic!("{name} is {other:?}"),
        };
        let is_profile_whole = !emitted.warnings.iter().any(|warning| matches!(warning, Warning::ProfileOverflow(_)));
        let profile = serde_json::from_slice(&file("seccomp.json")).unwrap();
        let (program, listing) = (Program::new(&file("seccomp.bpf")), String::from_utf8(file("seccomp.txt")).unwrap());
        Ok(Self { text: text.to_owned(), policy, arch, program, profile, is_profile_whole, listing })
    }

    fn new(text: &str) -> Self {
        Self::on(Arch::X86_64, text).unwrap()
    }

    fn run(&self, name: &str, arguments: [u64; 6]) -> Run {
        self.program.run(audit_arch(self.arch), linux::syscall(name).unwrap().number(self.arch).unwrap(), arguments)
    }

    /// The run, once the evaluator has agreed with it.
    #[track_caller]
    fn judged(&self, name: &str, arguments: [u64; 6]) -> Run {
        let request = Request::syscall(linux::syscall(name).unwrap(), arguments);
        let expected = match Session::new(&self.policy, Scope::default()).decide(&request).denial {
            None => ALLOW,
            Some(Denial::Errno(number)) => errno(number.into()),
            Some(Denial::Kill) => KILL_PROCESS,
        };
        let run = self.run(name, arguments);
        assert_eq!(run.action, expected, "{name}{arguments:#x?} on {} under\n{}", self.arch, self.text);
        if let (profile, true) = (&self.profile, self.is_profile_whole) {
            assert_eq!(under_profile(profile, name, arguments), expected, "{name}{arguments:#x?} under {profile}");
        }
        run
    }
}

/// Runtimes give no order to rules that overlap, so at most one may match.
fn under_profile(profile: &Value, name: &str, arguments: [u64; 6]) -> u32 {
    let number = |value: &Value| value.as_u64().unwrap();
    let holds = |test: &Value| arguments[number(&test["index"]) as usize] & number(&test["value"]) == test["valueTwo"];
    let matches = |rule: &&Value| {
        rule["names"].as_array().unwrap().iter().any(|it| it == name)
            && rule["args"].as_array().into_iter().flatten().all(holds)
    };
    let (action, errno_number) =
        match profile["syscalls"].as_array().unwrap().iter().filter(matches).collect::<Vec<_>>()[..] {
            [] => (&profile["defaultAction"], &profile["defaultErrnoRet"]),
            [rule] => (&rule["action"], &rule["errnoRet"]),
            ref several => panic!("these overlap: {several:?}"),
        };
    match action.as_str().unwrap() {
        "SCMP_ACT_ALLOW" => ALLOW,
        "SCMP_ACT_ERRNO" => errno(number(errno_number) as u32),
        "SCMP_ACT_KILL_PROCESS" => KILL_PROCESS,
        other => panic!("{other} is no action"),
    }
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % end
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// A condition on the first two arguments, of which the kernel reads the bits under `width`.
fn condition(dice: &mut Dice, constants: &[u64], width: u64, depth: usize) -> String {
    if depth > 0 && dice.below(2) == 0 {
        let [left, right] = [(); 2].map(|()| condition(dice, constants, width, depth - 1));
        return match dice.below(3) {
            0 => format!("(({left}) or ({right}))"),
            1 => format!("not ({left}, {right})"),
            _ => format!("{left}, {right}"),
        };
    }
    let mask = width & dice.pick(&[u64::MAX, u64::MAX, u64::MAX, 1, 3, 6, 0b1010, 0xf, 0x3_0000_0005]);
    let subject = format!("arg{} & {mask:#x}", dice.below(2));
    let [a, b, c] = [(); 3].map(|()| dice.pick(constants) & mask);
    match dice.pick(&["==", "!=", "<=", ">", "in", "not in"]) {
        operator @ ("in" | "not in") => format!("{subject} {operator} [{a:#x}, {b:#x}, {c:#x}]"),
        operator => format!("{subject} {operator} {a:#x}"),
    }
}

#[test]
fn random_rules_get_the_evaluators_answers() {
    let (dice, mut actions) = (&mut Dice(1), BTreeSet::new());
    let edges = [0, 1, 2, 3, 5, 6, 8, 10, 15, 0x7fff_ffff, 0xffff_ffff, 1 << 32, 0x2_0000_0004, 1 << 63, u64::MAX];
    for case in 0..60 {
        let (name, width) = dice.pick(&[("munmap", u64::MAX), ("munmap", u64::MAX), ("kill", 0xffff_ffff)]);
        let constants = [(); 4].map(|()| dice.pick(&edges));
        let endings = [("allow", ""), ("allow", ""), ("deny", ""), ("deny", " with kill"), ("deny", " with errno EIO")];
        let mut text = dice.pick(&["", "allow syscall munmap, kill\n"]).to_owned();
        for _ in 0..=dice.below(5) {
            let (effect, ending) = dice.pick(&endings);
            text += &format!("{effect} syscall {name} if {}{ending}\n", condition(dice, &constants, width, 2));
        }
        let compiled = Compiled::on(Arch::ALL[case % 2], &text).unwrap();
        let beside = |n: u64| [n, n, n.wrapping_sub(1), n.wrapping_add(1), n ^ 2, n ^ 1 << 32, !n];
        let values = constants.map(beside).concat();
        for _ in 0..80 {
            actions.insert(compiled.judged(name, [dice.pick(&values), dice.pick(&values), 0, 0, 0, 0]).action);
        }
    }
    assert_eq!(actions, BTreeSet::from([ALLOW, EPERM, errno(5), KILL_PROCESS]));
}

#[test]
fn a_bound_may_have_bits_that_its_mask_lacks() {
    for (mask, bound) in [0b101, 0b1010, 0b1011].into_iter().flat_map(|mask| (1..=mask).map(move |bound| (mask, bound)))
    {
        let compiled = Compiled::new(&format!("allow syscall umask if arg0 & {mask} >= {bound}"));
        assert!(compiled.is_profile_whole);
        assert!((0..16).all(|mode| (compiled.judged("umask", [mode; 6]).action == ALLOW) == (mode & mask >= bound)));
    }
}

#[test]
fn each_half_of_each_argument_is_read_from_its_own_offset() {
    let wanted = |index: u64| (index + 1) << 32 | (index + 11);
    let tests: Vec<String> = (0..6).map(|index| format!("arg{index} == {:#x}", wanted(index))).collect();
    let compiled = Compiled::new(&format!("allow syscall getpid if {}", tests.join(", ")));
    let arguments = [0, 1, 2, 3, 4, 5].map(wanted);
    assert_eq!(compiled.judged("getpid", arguments).action, ALLOW);
    for (index, bit) in (0..6).flat_map(|index| [(index, 0), (index, 32)]) {
        let mut changed = arguments;
        changed[index] ^= 1 << bit;
        assert_eq!(compiled.judged("getpid", changed).action, EPERM);
    }
}

/// The kernel skips the filter for a syscall that is allowed before any argument is read.
#[test]
fn every_number_is_decided_without_an_argument() {
    for &arch in Arch::ALL {
        let compiled = Compiled::on(arch, "allow syscall @default\ndeny syscall ptrace with kill").unwrap();
        let action = |audit_arch, number| compiled.program.run(audit_arch, number, [0; 6]).action;
        let known: BTreeMap<u32, &str> =
            linux::syscalls().iter().filter_map(|syscall| Some((syscall.number(arch)?, syscall.name))).collect();
        assert!(known.values().all(|name| !compiled.judged(name, [0; 6]).read_an_argument));
        for number in (0..1_100).chain([0x3fff_ffff, u32::MAX]).filter(|number| !known.contains_key(number)) {
            assert_eq!(action(audit_arch(arch), number), ENOSYS, "{number}");
        }

        let (i386, arm) = (0x4000_0003, 0x4000_0028);
        let others = Arch::ALL.iter().filter(|other| **other != arch).map(|other| audit_arch(*other));
        for other in others.chain([i386, arm, 0, audit_arch(arch) - 1, audit_arch(arch) + 1]) {
            assert!((0..600).all(|number| action(other, number) == KILL_PROCESS), "{other:#x}");
        }
        for x32 in (0x4000_0000..0x4000_0000 + 600).chain([0x8000_0000, u32::MAX - 1]) {
            assert_eq!(action(audit_arch(arch), x32), if arch == Arch::X86_64 { KILL_PROCESS } else { ENOSYS });
        }
    }
}

/// The first test clears bits of the accumulator that the second does not need and the third does.
#[test]
fn a_word_is_loaded_again_after_a_mask() {
    for rules in [
        &["arg0 & 9 == 9 with kill", "(arg0 & 1 != 0 or arg0 & 7 != 0)"][..],
        &["arg0 & 3 == 2 with kill", "arg0 & 1 != 0 with errno EIO", "arg0 == 8"],
    ] {
        let denials: String = rules.iter().map(|rule| format!("deny syscall umask if {rule}\n")).collect();
        let compiled = Compiled::new(&format!("{denials}allow syscall umask"));
        assert!((0..16).filter(|mode| compiled.judged("umask", [*mode; 6]).action == ALLOW).count() > 1);
    }
}

fn multiples(name: &str, step: u64, count: u64) -> String {
    let values: Vec<String> = (1..=count).map(|n| (n * step).to_string()).collect();
    format!("allow syscall {name} if arg0 in [{}]\n", values.join(", "))
}

#[test]
fn a_long_list_is_searched_by_halves_and_long_jumps_arrive() {
    let compiled = Compiled::new(&[multiples("umask", 3, 600), multiples("close", 5, 600)].concat());
    assert!(compiled.program.long_jumps() > 2);
    let mut targets = compiled.listing.lines().filter_map(|line| Some(line.split_once("  ja    ")?.1));
    assert!(targets.all(|at| !compiled.listing.contains(&format!("\n{at}  ret"))), "a far return is copied instead");
    for (name, step) in [("umask", 3), ("close", 5)] {
        for value in 0..602 * step {
            let run = compiled.run(name, [value; 6]);
            let is_listed = value.is_multiple_of(step) && (1..=600).contains(&(value / step));
            assert_eq!(run.action, if is_listed { ALLOW } else { EPERM }, "{name}({value})");
            assert!(run.executed < 28, "{name}({value}) takes {}", run.executed);
        }
    }
}

#[test]
fn a_program_is_refused_only_past_the_kernels_limit() {
    let length = |count| Compiled::on(Arch::X86_64, &multiples("umask", 3, count)).map(|it| it.program.length());
    assert!(length(2_000).unwrap() > 2_000);
    assert!(length(4_000).unwrap_err().to_string().contains("`umask`"));
}

/// The instructions that a condition adds, beyond the plain grant.
fn cost(name: &str, condition: &str) -> usize {
    let length = |guard: &str| Compiled::new(&format!("allow syscall {name}{guard}")).program.length();
    length(&format!(" if {condition}")) - length("")
}

/// Each figure is what the condition takes when it is written by hand: a load, perhaps a mask, and the comparisons.
#[test]
fn everyday_conditions_take_no_more_than_by_hand() {
    for (condition, by_hand) in [
        ("arg0 == 5", 2),
        ("arg0 >= 5", 2),
        ("arg0 >= 4", 2),
        ("arg0 >= 5, arg0 <= 9", 3),
        ("arg0 in [3, 6, 9]", 4),
        ("arg0 & 4 != 0", 2),
        ("arg0 & 0x14 == 0", 2),
        ("arg0 & 0x16 >= 4", 2),
        ("arg0 & 0x14 == 4", 3),
        ("arg0 & 0xa in [2, 8]", 4),
        ("arg0 & 4 != 0, arg0 & 16 != 0", 3),
        ("(arg0 == 3 or arg0 == 4 or arg0 == 5 or arg0 == 6)", 3),
        ("not (arg0 != 3, arg0 != 4, arg0 != 5)", 3),
        ("((arg0 == 1, arg1 == 7) or (arg0 == 3, arg1 == 7))", 5),
    ] {
        assert_eq!(cost("dup2", condition), by_hand, "{condition}");
    }
}

#[test]
fn a_rule_for_each_value_is_merged_into_one_search() {
    let rules: String = (0..200).map(|n| format!("allow syscall ioctl if arg1 == {}\n", 3 * n)).collect();
    let compiled = Compiled::new(&rules);
    assert!((0..600).all(|value| compiled.run("ioctl", [value; 6]).executed < 22));
}

/// Merging takes a level of recursion for each mask.
#[test]
fn hundreds_of_masks_on_one_path_are_still_decided() {
    let tests: Vec<String> = (1..=300).map(|n| format!("arg0 & {} != 0", 2 * n + 1)).collect();
    let compiled = Compiled::new(&format!("allow syscall umask if {}", tests.join(", ")));
    assert_eq!([0, 1, 2, 0x3fe].map(|mode| compiled.judged("umask", [mode; 6]).action), [EPERM, ALLOW, EPERM, ALLOW]);
}

/// Lone numbers would take half of a plain binary search for themselves.
#[test]
fn a_long_run_of_syscalls_is_found_before_scattered_ones() {
    let on_x86 = |syscall: &&linux::Syscall| syscall.number(Arch::X86_64).is_some_and(|n| n < 250 || n % 2 == 0);
    let names: Vec<&str> = linux::syscalls().iter().filter(on_x86).map(|syscall| syscall.name).collect();
    let compiled = Compiled::new(&format!("allow syscall {}", names.join(", ")));
    // The architecture's load and test, the number's load, one comparison and the return.
    assert_eq!(compiled.judged("read", [0; 6]).executed, 5);
    assert!(names.iter().all(|name| compiled.run(name, [0; 6]).executed <= 14));
}

#[test]
fn a_call_that_does_not_fit_the_profile_is_killed_if_the_policy_could_kill_it() {
    let values =
        (0..600_u64).map(|value| (value * value * 7_919 % 1_000_003).to_string()).collect::<Vec<_>>().join(", ");
    for (denial, action) in [("with kill", KILL_PROCESS), ("", EPERM)] {
        let compiled =
            Compiled::new(&format!("allow syscall ioctl  deny syscall ioctl if arg1 in [{values}] {denial}"));
        assert!(!compiled.is_profile_whole);
        assert_eq!(under_profile(&compiled.profile, "ioctl", [0, 1, 0, 0, 0, 0]), action);
    }
}
