//! /proc and /dev, which every container gets afresh, whatever the policy says.

use polc_lang::pattern::path::{self, PathGlob};
use polc_lang::policy::{Target, Verb};
use polc_lang::region::Region;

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

/// The parts of /proc that steer the host. They stay read-only under a runtime that does not keep /proc so.
pub const READ_ONLY: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

/// Whether the policy has no say in what is mounted at a path.
pub fn owns(path: &str) -> bool {
    path::is_within(path, "/proc") || path::is_within(path, "/dev") && !path::is_within(path, SHARED_MEMORY)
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

pub fn account(job: &Job, layout: &Layout, ledger: &mut Ledger) {
    let owned = || layout.marks.keys().map(String::as_str).filter(|path| owns(path)).chain(["/proc", "/dev"]);
    for verb in Verb::FILES {
        let lost = owned().filter(|path| (layout.rights_at(path) - rights_at(path)).has(verb));
        layout.blame_grants(ledger, verb, lost, |path| {
            Verdict::stricter(if path::is_within(path, "/proc") {
                "/proc is the container's own, read-only and in part masked"
            } else {
                "/dev is the container's own, with the standard devices alone, and none of them can be deleted"
            })
        });
    }

    let trees = |paths: &[&str]| Region::any(paths.iter().map(|path| Region::tree(path)));
    let readable = Region::any([trees(&DEVICES), Region::tree("/proc").without(&trees(&MASKED))]);
    // A pattern such as `/**/.env` could match here in name only.
    let is_aimed_here = |glob: &PathGlob| owns(glob.base()) || glob.covers("/proc") || glob.covers("/dev");
    for (verb, open) in [(Verb::Read, readable), (Verb::Write, trees(&DEVICES))] {
        for part in Standing::new(job.policy, job.scope, verb).restrictions {
            let aimed = part.selector.targets.iter().flat_map(Target::paths).filter(|glob| is_aimed_here(glob));
            let leak = Region::paths(aimed).without(&part.selector.excepted()).and(&open);
            if leak != Region::FALSE && leak.find() != Ok(None) {
                let reason = "every container has /proc and the standard devices, and no mask is put on them";
                ledger.record(part.subject, verb, Verdict::gap(reason, Some(leak), &[]));
            }
        }
    }
}
