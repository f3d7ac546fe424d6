//! /proc and /dev, which every container gets afresh, whatever the policy says.

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};
use polc_core::region::Region;

use super::config::{FileSystem, Mount};
use crate::files::{Layout, Rights};
use crate::job::Job;
use crate::ledger::{Ledger, Verdict};
use crate::standing::Standing;

/// A scratch directory even if the policy does not call it one.
pub const SHARED_MEMORY: &str = "/dev/shm";

/// What a runtime puts in /dev.
#[rustfmt::skip]
pub const DEVICES: [&str; 12] = [
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts",
    "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr",
];

/// The parts of /proc that tell of the host's hardware, memory and keys.
#[rustfmt::skip]
pub const MASKED: [&str; 10] = [
    "/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
    "/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
];

/// Files of /proc that a policy might hide by their name alone.
#[rustfmt::skip]
const WELL_KNOWN: [&str; 12] = [
    "/proc/1/cmdline", "/proc/1/environ", "/proc/1/maps", "/proc/1/mem", "/proc/1/mountinfo", "/proc/1/status",
    "/proc/self/environ", "/proc/cpuinfo", "/proc/kallsyms", "/proc/meminfo", "/proc/modules", "/proc/version",
];

/// The parts of /proc that steer the host. They stay read-only under a runtime that does not keep /proc so.
pub const READ_ONLY: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

const OWN_DEV: &str = "/dev is the container's own, with the standard devices alone, and none of them can be deleted";

/// Whether the policy has no say in what is mounted at a path.
pub fn owns(path: &str) -> bool {
    path::is_within(path, "/proc") || path::is_within(path, "/dev") && !path::is_within(path, SHARED_MEMORY)
}

pub fn is_in_proc(path: &str) -> bool {
    path::is_within(path, "/proc")
}

pub fn mounts() -> [Mount; 3] {
    [
        Mount::fresh("/proc", FileSystem::Proc, ["ro", "nosuid", "nodev", "noexec"]),
        Mount::fresh("/dev", FileSystem::Tmpfs, ["ro", "nosuid", "noexec", "mode=755", "size=65536"]),
        Mount::fresh("/dev/pts", FileSystem::Devpts, ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"]),
    ]
}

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
pub fn account(job: &Job, layout: &Layout, masked: &[&str], ledger: &mut Ledger) {
    let owned = || layout.marks.keys().map(String::as_str).filter(|path| owns(path)).chain(["/proc", "/dev"]);
    for verb in Verb::FILES {
        let lost = owned().filter(|path| (layout.rights_at(path) - rights_at(path)).has(verb));
        layout.blame_grants(ledger, verb, lost, |path| {
            Verdict::stricter(if path::is_within(path, "/proc") {
                "/proc is the container's own, read-only and in part masked"
            } else {
                OWN_DEV
            })
        });
        // An image supplies a grant on the root, so the layout of the host does not have it.
        if job.image.is_some() {
            for grant in Standing::new(job.policy, job.scope, verb).grants {
                if grant.selector.patterns.iter().flat_map(Pattern::paths).any(|glob| glob.covers("/")) {
                    ledger.record(grant.subject, verb, Verdict::stricter(OWN_DEV));
                }
            }
        }
    }

    account_for_restrictions(job, masked, ledger);
}

pub fn account_for_restrictions(job: &Job, masked: &[&str], ledger: &mut Ledger) {
    let trees = |paths: &[&str]| Region::any(paths.iter().map(|path| Region::tree(path)));
    let readable = Region::any([trees(&DEVICES), Region::tree("/proc").without(&trees(masked))]);
    let reason = "the sandbox always has /proc and the standard devices, and no mask is put on them";
    for (verb, open) in [(Verb::Read, readable), (Verb::Write, trees(&DEVICES))] {
        blame_restrictions(job, verb, &open, &named_here, reason, ledger);
    }
}

/// For further paths that one runtime opens under any policy.
pub fn account_for_open(job: &Job, verbs: &[Verb], paths: &[&str], ledger: &mut Ledger) {
    let is_about_them =
        |glob: &&PathGlob| is_within_any(glob.base(), paths) || paths.iter().any(|path| glob.covers(path));
    let named = |targets: &[Pattern]| Region::paths(targets.iter().flat_map(Pattern::paths).filter(is_about_them));
    let open = Region::any(paths.iter().map(|path| Region::tree(path)));
    let reason = format!("the sandbox always has its own {}", polc_syntax::text::list(paths, "and"));
    verbs.iter().for_each(|verb| blame_restrictions(job, *verb, &open, &named, &reason, ledger));
}

fn blame_restrictions(
    job: &Job,
    verb: Verb,
    open: &Region,
    named: &dyn Fn(&[Pattern]) -> Region,
    reason: &str,
    ledger: &mut Ledger,
) {
    let standing = Standing::new(job.policy, job.scope, verb);
    let allowed = standing.allowed();
    let restricted = standing
        .restrictions
        .iter()
        .map(|part| (part.subject, named(&part.selector.patterns).without(&part.selector.excepted())));
    let excepted = standing.grants.iter().map(|part| {
        let targets = Region::any(part.selector.patterns.iter().map(Pattern::region));
        (part.subject, named(&part.selector.except).and(&targets).without(&allowed))
    });
    for (subject, refused) in restricted.chain(excepted) {
        let leak = refused.and(open);
        if leak != Region::FALSE && leak.find() != Ok(None) {
            ledger.record(subject, verb, Verdict::gap(reason, Some(leak), &[]));
        }
    }
}

/// What the targets match in /proc and /dev. A pattern such as `/**/.env` matches there in name only, so one that
/// starts above them counts for the well-known files that it covers.
pub fn named_here(targets: &[Pattern]) -> Region {
    let of_glob = |glob: &PathGlob| {
        if owns(glob.base()) || glob.covers("/proc") || glob.covers("/dev") {
            return Region::paths([glob]);
        }
        let known = DEVICES.iter().chain(&WELL_KNOWN).filter(|path| glob.base() == "/" && glob.covers(path));
        Region::any(known.map(|path| Region::tree(path)))
    };
    Region::any(targets.iter().flat_map(Pattern::paths).map(of_glob))
}
