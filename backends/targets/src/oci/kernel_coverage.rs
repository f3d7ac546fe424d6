//! The coverage of file rules in /proc, /dev and the other paths that a runtime provides.

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};
use polc_core::region::Region;

use super::kernel::{DEVICES, MASKED, owns};
use crate::approximation::UnderApproximation;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::{Layout, Rights};
use crate::gap_cause::GapCause;
use crate::job::Job;

/// Files of /proc that a policy might hide by their name alone.
#[rustfmt::skip]
const WELL_KNOWN: [&str; 12] = [
    "/proc/1/cmdline", "/proc/1/environ", "/proc/1/maps", "/proc/1/mem", "/proc/1/mountinfo", "/proc/1/status",
    "/proc/self/environ", "/proc/cpuinfo", "/proc/kallsyms", "/proc/meminfo", "/proc/modules", "/proc/version",
];

const OWN_DEV: &str = "/dev is the container's own, with the standard devices alone, and none of them can be deleted";

fn is_within_any(path: &str, directories: &[&str]) -> bool {
    directories.iter().any(|directory| path::is_within(path, directory))
}

fn rights_at(path: &str) -> Rights {
    if is_within_any(path, &DEVICES) {
        Rights::from(Verb::Read) | Verb::Write.into()
    } else if path::is_within(path, "/proc") && path != "/proc" && !is_within_any(path, &MASKED) {
        Verb::Read.into()
    } else {
        Rights::NONE
    }
}

/// `masked` are the parts of /proc that the sandbox hides.
pub fn record(job: &Job, layout: &Layout, masked: &[&str], coverage: &mut CoverageEntries) {
    let owned = || layout.boundaries.keys().map(String::as_str).filter(|path| owns(path)).chain(["/proc", "/dev"]);
    for verb in Verb::FILES {
        let lost = owned().filter(|path| (layout.rights_at(path) - rights_at(path)).has(verb));
        layout.record_on_grants(coverage, verb, lost, |path| {
            Enforcement::stricter(if path::is_within(path, "/proc") {
                "/proc is the container's own, read-only and in part masked"
            } else {
                OWN_DEV
            })
        });
        // With an image, a grant on the root is left out of the host's layout, so it is recorded here.
        if job.image.is_some() {
            for grant in UnderApproximation::of(job, verb).grants {
                if grant.selector.patterns.iter().flat_map(Pattern::paths).any(|glob| glob.covers("/")) {
                    coverage.record(grant.subject, verb, Enforcement::stricter(OWN_DEV));
                }
            }
        }
    }

    record_restrictions(job, masked, coverage);
}

pub(crate) fn record_restrictions(job: &Job, masked: &[&str], coverage: &mut CoverageEntries) {
    let trees = |paths: &[&str]| Region::any(paths.iter().map(|path| Region::tree(path)));
    let readable = Region::any([trees(&DEVICES), Region::tree("/proc").without(&trees(masked))]);

    for (verb, open) in [(Verb::Read, readable), (Verb::Write, trees(&DEVICES))] {
        record_on_restrictions(job, verb, &open, &named_here, GapCause::ProcAndDevices, coverage);
    }
}

/// Records the gaps for further paths that one runtime opens under any policy.
pub(crate) fn record_runtime_paths(
    job: &Job,
    verbs: &[Verb],
    paths: &'static [&'static str],
    coverage: &mut CoverageEntries,
) {
    let is_about_them =
        |glob: &&PathGlob| is_within_any(glob.base(), paths) || paths.iter().any(|path| glob.covers(path));
    let named = |patterns: &[Pattern]| Region::paths(patterns.iter().flat_map(Pattern::paths).filter(is_about_them));
    let open = Region::any(paths.iter().map(|path| Region::tree(path)));
    for verb in verbs {
        record_on_restrictions(job, *verb, &open, &named, GapCause::RuntimePaths(paths), coverage);
    }
}

fn record_on_restrictions(
    job: &Job,
    verb: Verb,
    open: &Region,
    named: &dyn Fn(&[Pattern]) -> Region,
    cause: GapCause,
    coverage: &mut CoverageEntries,
) {
    let approximation = UnderApproximation::of(job, verb);
    let allowed = approximation.allowed();
    let restricted = approximation
        .restrictions
        .iter()
        .map(|rule| (rule.subject, named(&rule.selector.patterns).without(&rule.selector.excepted())));
    let excepted = approximation.grants.iter().map(|rule| {
        let patterns = Region::any(rule.selector.patterns.iter().map(Pattern::region));
        (rule.subject, named(&rule.selector.except).and(&patterns).without(&allowed))
    });
    for (subject, refused) in restricted.chain(excepted) {
        let gap = refused.and(open);
        if gap != Region::FALSE && gap.find() != Ok(None) {
            coverage.record(subject, verb, Enforcement::gap(cause, Some(gap), &[]));
        }
    }
}

/// What the patterns match in /proc and /dev. A pattern such as `/**/.env` matches no file that exists there, so a
/// pattern that starts above them counts only for the well-known files that it covers.
pub(crate) fn named_here(patterns: &[Pattern]) -> Region {
    let of_glob = |glob: &PathGlob| {
        if owns(glob.base()) || glob.covers("/proc") || glob.covers("/dev") {
            return Region::paths([glob]);
        }
        let known = DEVICES.iter().chain(&WELL_KNOWN).filter(|path| glob.base() == "/" && glob.covers(path));
        Region::any(known.map(|path| Region::tree(path)))
    };
    Region::any(patterns.iter().flat_map(Pattern::paths).map(of_glob))
}
