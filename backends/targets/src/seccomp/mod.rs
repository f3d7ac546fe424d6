//! The `seccomp` target: a BPF program, its listing, and a profile for OCI runtimes.
//!
//! The rules of each syscall become a node of one decision diagram. The program is that diagram compiled, and the
//! profile lists its paths.

pub(crate) mod bits;
pub mod bpf;
pub(crate) mod calls;
pub(crate) mod cubes;
pub(crate) mod decide;
pub(crate) mod filter;
pub(crate) mod format;
pub mod graph;
pub mod listing;
pub mod profile;

use std::collections::{BTreeMap, BTreeSet};

use polc_core::linux::{self, ENOSYS};
use polc_core::policy::{Denial, Verb};
use polc_core::region::{Field, Point, Region};
use polc_syntax::source::FileId;
use polc_syntax::text;

pub use self::calls::Refusal;
use self::calls::{Call, Calls};
use self::cubes::MOST_COMPARISONS;
pub use self::filter::FilterTooLarge;
pub use self::format::{ASSUMPTIONS, LISTING_FILE, PROFILE_FILE, PROGRAM_FILE, baseline};
use self::graph::Action;
pub use self::profile::Profile;
use crate::approximation::UnderApproximation;
use crate::container_launcher::NEEDED_SYSCALLS;
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::job::{Artifact, Job};
use crate::subject::Subject;
use crate::warning::{ProfileOverflow, Warning};

pub fn emit(job: &Job) -> Result<Emitted, FilterTooLarge> {
    let (mut calls, mut coverage) = decide_calls(job);
    let filter = filter::compile(&mut calls)?;
    // The BPF program loses nothing further, so the target's coverage is that of the profile.
    let (profile, left_out) = cubes::profile(&calls);
    record_left_out(&left_out, &mut coverage);

    let listing = listing::write(job.sources.portable_name(FileId::ROOT), &calls, &filter);
    let files = [
        (PROGRAM_FILE, Artifact::File(filter.bytes())),
        (PROFILE_FILE, text::json(&profile, true).into()),
        (LISTING_FILE, listing.into()),
    ];
    let syscalls: Vec<&str> = left_out.iter().map(|call| call.syscall.name).collect();
    let left_out = (!syscalls.is_empty())
        .then_some(Warning::ProfileOverflow(ProfileOverflow { syscalls, limit: MOST_COMPARISONS }));
    Ok(Emitted {
        files: files.into_iter().map(|(name, artifact)| (name.to_owned(), artifact)).collect(),
        coverage,
        assumptions: ASSUMPTIONS.map(str::to_owned).into(),
        baseline: baseline(calls.arch),
        warnings: nothing_starts(&calls).into_iter().chain(threads_cannot_start(job)).chain(left_out).collect(),
        ..Emitted::default()
    })
}

/// The `linux.seccomp` object of a container, and the coverage of that filter alone. A launcher gets the calls that it
/// needs, and loads the policy's own filter for the command.
pub fn profile(job: &Job) -> (Profile, CoverageEntries) {
    let (calls, mut coverage) = decide_calls(job);
    let (mut profile, left_out) = cubes::profile(&calls);
    record_left_out(&left_out, &mut coverage);
    if job.options.launcher.is_some() {
        profile.allow(NEEDED_SYSCALLS);
    }
    (profile, coverage)
}

/// The bytes of a filter that also grants and denies some calls of its own, and the coverage of the policy's part in
/// it.
pub fn program(job: &Job, granted: &Region, refused: &[Refusal]) -> Result<(Vec<u8>, CoverageEntries), FilterTooLarge> {
    let approximation = UnderApproximation::of(job, Verb::Syscall);
    let filter = filter::compile(&mut Calls::new(&approximation, granted, refused, job.options.arch))?;
    Ok((filter.bytes(), approximation.coverage))
}

fn decide_calls(job: &Job) -> (Calls, CoverageEntries) {
    let approximation = UnderApproximation::of(job, Verb::Syscall);
    (Calls::new(&approximation, &Region::FALSE, &[], job.options.arch), approximation.coverage)
}

fn record_left_out(left_out: &[&Call], coverage: &mut CoverageEntries) {
    let mut by_subject: BTreeMap<Subject, BTreeSet<&str>> = BTreeMap::new();
    for call in left_out {
        for subject in &call.subjects {
            by_subject.entry(*subject).or_default().insert(call.syscall.name);
        }
    }
    for (subject, names) in by_subject {
        let overflow = ProfileOverflow { syscalls: names.into_iter().collect(), limit: MOST_COMPARISONS };
        coverage.record(subject, Verb::Syscall, Enforcement::stricter(overflow.to_string()));
    }
}

/// A launcher loads the filter first, and then executes the program under it.
fn nothing_starts(calls: &Calls) -> Option<Warning> {
    let is_granted = |call: &&Call| calls.graph.actions(call.merged).contains(&Action::Allow);
    let granted: Vec<&str> = calls.calls.iter().filter(is_granted).map(|call| call.syscall.name).collect();
    if granted.is_empty() {
        Some(Warning::NoSyscallGranted)
    } else if !granted.contains(&"execve") {
        Some(Warning::FilterDeniesExecve)
    } else {
        None
    }
}

/// glibc tries `clone3` first, and falls back to `clone` only if that gives ENOSYS.
pub(crate) fn threads_cannot_start(job: &Job) -> Option<Warning> {
    let approximation = UnderApproximation::of(job, Verb::Syscall);
    let call = |name| Some(Point::default().with_number(Field::Syscall, linux::syscall(name)?.index));
    let (clone, clone3) = (call("clone")?, call("clone3")?);
    let mut refusals = approximation.restrictions.iter().filter(|rule| rule.region.given(&clone3) != Region::FALSE);
    let is_final = refusals.any(|rule| rule.denial.is_some_and(|denial| denial != Denial::Errno(ENOSYS)));
    (is_final && approximation.allowed().given(&clone) != Region::FALSE).then_some(Warning::ThreadsCannotStart)
}
