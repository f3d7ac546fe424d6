//! /proc, /dev and the other files that a runtime gives every container, whatever the policy says.

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};
use polc_core::region::Region;
use polc_targets::files::Rights;
use polc_targets::oci::config::Config;
use polc_targets::oci::kernel::{DEVICES, MASKED, READ_ONLY, SHARED_MEMORY};

use crate::checker::Checker;
use crate::gap::Gap;
use crate::report::FindingKind;

/// The files of /proc that a policy might hide by their name alone.
#[rustfmt::skip]
const WELL_KNOWN: [&str; 12] = [
    "/proc/1/cmdline", "/proc/1/environ", "/proc/1/maps", "/proc/1/mem", "/proc/1/mountinfo", "/proc/1/status",
    "/proc/self/environ", "/proc/cpuinfo", "/proc/kallsyms", "/proc/meminfo", "/proc/modules", "/proc/version",
];

fn is_within_any(path: &str, directories: &[&str]) -> bool {
    directories.iter().any(|directory| path::is_within(path, directory))
}

fn trees(paths: &[&str]) -> Region {
    Region::any(paths.iter().map(|path| Region::tree(path)))
}

/// Whether the runtime, and not the policy, decides what is mounted at a path.
pub(crate) fn is_kernel_path(path: &str) -> bool {
    is_within_any(path, &["/proc", "/dev"]) && !path::is_within(path, SHARED_MEMORY)
}

/// What the baseline allows in /proc and /dev.
pub(crate) fn baseline_rights(path: &str) -> Rights {
    if is_within_any(path, &DEVICES) {
        Rights::from(Verb::Read) | Verb::Write.into()
    } else if path::is_within(path, "/proc") && !is_within_any(path, &MASKED) {
        Verb::Read.into()
    } else {
        Rights::NONE
    }
}

pub(crate) fn check_lists(checker: &mut Checker, config: &Config) {
    let lists = [
        ("maskedPaths", &config.linux.masked_paths, &MASKED[..]),
        ("readonlyPaths", &config.linux.readonly_paths, &READ_ONLY),
    ];
    for (key, listed, fixed) in lists {
        for path in fixed.iter().filter(|path| !listed.iter().any(|it| it == *path)) {
            checker.report(FindingKind::Widens, format!("`{key}` lacks {path}"));
        }
        for path in listed.iter().filter(|path| !fixed.contains(&path.as_str())) {
            let path = polc_syntax::text::quote(path);
            checker.report(FindingKind::Unproved, format!("`{key}` has {path}, which some runtimes ignore"));
        }
    }
}

/// The gaps of the statements that refuse what the baseline allows in /proc and /dev.
pub fn gaps(checker: &Checker) -> Vec<Gap> {
    const REASON: &str = "every container has /proc and /dev";
    // A glob such as `/**/.env` matches there in name only, so it counts for the well-known files that it covers.
    let meant = |glob: &PathGlob| {
        if is_kernel_path(glob.base()) || glob.covers("/proc") || glob.covers("/dev") {
            return Region::paths([glob]);
        }
        let known = DEVICES.iter().chain(&WELL_KNOWN).filter(|path| glob.base() == "/" && glob.covers(path));
        Region::any(known.map(|path| Region::tree(path)))
    };
    let readable = Region::any([trees(&DEVICES), Region::tree("/proc").without(&trees(&MASKED))]);
    let mut gaps = refusals_within(checker, Verb::Read, &readable, meant, REASON);
    gaps.extend(refusals_within(checker, Verb::Write, &trees(&DEVICES), meant, REASON));
    gaps
}

/// The gaps of the statements that name one of these directories, which one runtime always opens.
pub fn gaps_in(checker: &Checker, verb: Verb, directories: &[&str], reason: &'static str) -> Vec<Gap> {
    let meant = |glob: &PathGlob| {
        let is_meant = is_within_any(glob.base(), directories) || directories.iter().any(|it| glob.covers(it));
        Region::paths(is_meant.then_some(glob))
    };
    refusals_within(checker, verb, &trees(directories), meant, reason)
}

/// A gap for each restriction or `except` that refuses a request of `open`. `meant` gives what a glob is taken to mean.
fn refusals_within(
    checker: &Checker,
    verb: Verb,
    open: &Region,
    meant: impl Fn(&PathGlob) -> Region,
    reason: &'static str,
) -> Vec<Gap> {
    let rules = checker.static_rules(verb);
    let disallowed = rules.allowed().negated();
    let restricted = rules.restrictions.iter().map(|it| (it, &it.selector.patterns, it.region.clone()));
    let excepted = rules.grants.iter().filter(|it| !it.selector.except.is_empty()).map(|it| {
        (it, &it.selector.except, Region::any(it.selector.patterns.iter().map(Pattern::region)).and(&disallowed))
    });
    let mut gaps = Vec::new();
    for (clause, patterns, refused) in restricted.chain(excepted) {
        let named = Region::any(patterns.iter().flat_map(Pattern::paths).map(&meant));
        let refused = Region::all([named, refused, open.clone()]);
        if refused != Region::FALSE && refused.find() != Ok(None) {
            gaps.push(Gap::anywhere(clause.subject, verb, reason, refused));
        }
    }
    gaps
}
