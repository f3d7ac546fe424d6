//! The `seccomp` target: a BPF program, its listing, and a profile for OCI runtimes.
//!
//! The rules of each syscall become a node of one decision graph. The program is that graph compiled, and the profile
//! is its paths.

pub mod bits;
pub mod bpf;
pub mod calls;
pub mod decide;
pub mod filter;
pub mod graph;
pub mod listing;
pub mod profile;

use std::collections::{BTreeMap, BTreeSet};

use polc_core::linux::{self, Arch, ENOSYS};
use polc_core::policy::{Denial, Verb};
use polc_core::region::{Field, Point, Region};
use polc_syntax::source::FileId;
use polc_syntax::text;

pub use self::calls::Refusal;
use crate::job::{Artifact, Emitted, Job};
use crate::launcher::NEEDED_SYSCALLS;
use crate::ledger::{Ledger, Subject, Verdict};
use crate::phrase::some_of;
use crate::standing::Standing;
use calls::{Call, Calls};
use graph::Action;
use profile::MOST_COMPARISONS;
pub use profile::Profile;

pub fn emit(job: &Job) -> Result<Emitted, String> {
    let (mut calls, mut ledger) = decide_calls(job);
    let filter = filter::compile(&mut calls)?;
    // The program loses nothing further, so the profile's account is the weaker of the two.
    let (profile, left_out) = profile::build(&calls);
    account_for(&left_out, &mut ledger);

    let listing = listing::write(job.sources.portable_name(FileId::ROOT), &calls, &filter);
    let files = [
        ("seccomp.bpf", Artifact::File(filter.bytes())),
        ("seccomp.json", text::json(&profile, true).into()),
        ("seccomp.txt", listing.into()),
    ];
    let left_out = (!left_out.is_empty()).then(|| left_out_of_profile(left_out.iter().map(|call| call.syscall.name)));
    let left_out = left_out.map(|loss| format!("{loss}; seccomp.bpf enforces the conditions as written"));
    Ok(Emitted {
        files: files.into_iter().map(|(name, artifact)| (name.to_owned(), artifact)).collect(),
        ledger,
        assumptions: ASSUMPTIONS.map(str::to_owned).into(),
        baseline: baseline(calls.arch),
        warnings: nothing_starts(&calls).into_iter().chain(threads_cannot_start(job)).chain(left_out).collect(),
        ..Emitted::default()
    })
}

/// The `linux.seccomp` object of a container, and the account of that filter alone. A launcher gets the calls that it
/// needs, and loads the policy's own filter for the command.
pub fn profile(job: &Job) -> Result<(Profile, Ledger), String> {
    let (calls, mut ledger) = decide_calls(job);
    let (mut profile, left_out) = profile::build(&calls);
    account_for(&left_out, &mut ledger);
    if job.options.launcher.is_some() {
        profile.allow(NEEDED_SYSCALLS);
    }
    Ok((profile, ledger))
}

/// The bytes of a filter that also grants and denies some calls of its own, and the account of the policy's part in it.
pub fn program(job: &Job, granted: &Region, refused: &[Refusal]) -> Result<(Vec<u8>, Ledger), String> {
    let standing = Standing::new(job.policy, job.scope, Verb::Syscall);
    let filter = filter::compile(&mut Calls::new(&standing, granted, refused, job.options.arch))?;
    Ok((filter.bytes(), standing.ledger))
}

fn decide_calls(job: &Job) -> (Calls, Ledger) {
    let standing = Standing::new(job.policy, job.scope, Verb::Syscall);
    (Calls::new(&standing, &Region::FALSE, &[], job.options.arch), standing.ledger)
}

fn account_for(left_out: &[&Call], ledger: &mut Ledger) {
    let mut losses: BTreeMap<Subject, BTreeSet<&str>> = BTreeMap::new();
    for call in left_out {
        for subject in &call.subjects {
            losses.entry(*subject).or_default().insert(call.syscall.name);
        }
    }
    for (subject, names) in losses {
        ledger.record(subject, Verb::Syscall, Verdict::stricter(left_out_of_profile(names.into_iter())));
    }
}

fn left_out_of_profile<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = some_of(names.map(|name| format!("`{name}`")), "syscall").unwrap_or_default();
    format!("the OCI profile holds at most {MOST_COMPARISONS} comparisons of arguments, so it always denies {names}")
}

/// A launcher loads the filter first, and then executes the program under it.
fn nothing_starts(calls: &Calls) -> Option<String> {
    let is_granted = |call: &&Call| calls.graph.actions(call.merged).contains(&Action::Allow);
    let granted: Vec<&str> = calls.calls.iter().filter(is_granted).map(|call| call.syscall.name).collect();
    if granted.is_empty() {
        Some("no syscall is granted, so nothing will start under the filter; `import \"std/base\"` grants some".into())
    } else if !granted.contains(&"execve") {
        Some("`execve` is not granted, so a launcher that loads the filter cannot start a program with it".into())
    } else {
        None
    }
}

/// glibc tries `clone3` first, and falls back to `clone` only if that gives ENOSYS.
pub fn threads_cannot_start(job: &Job) -> Option<String> {
    let standing = Standing::new(job.policy, job.scope, Verb::Syscall);
    let call = |name| Some(Point::default().with_number(Field::Syscall, linux::syscall(name)?.index));
    let (clone, clone3) = (call("clone")?, call("clone3")?);
    let mut refusals = standing.restrictions.iter().filter(|part| part.region.given(&clone3) != Region::FALSE);
    let is_final = refusals.any(|part| part.denial.is_some_and(|denial| denial != Denial::Errno(ENOSYS)));
    (is_final && standing.allowed().given(&clone) != Region::FALSE).then(|| {
        "`clone3` is denied with something other than ENOSYS, so glibc can start no thread; deny it with errno ENOSYS, \
         which in a profile is \"errnoRet\": 38"
            .to_owned()
    })
}

pub const ASSUMPTIONS: [&str; 6] = [
    "the kernel is Linux 4.14 or later, and the filter is loaded for every thread before untrusted code runs",
    "a rule is about one syscall and its registers: not about memory that they point to, nor another syscall that \
     does the same job",
    "the kernel reads each argument at the width in polc's table; a call may still ignore some of those bits",
    "no process outside the filter acts for one inside it, as one that may be traced would",
    "under seccomp.json, a name that the runtime's libseccomp does not know is denied, and the runtime chooses \
     between EPERM and ENOSYS for it and for numbers past the last that the profile names",
    "under seccomp.json, the runtime refuses other entry points in its own way, which may kill only the thread",
];

pub fn baseline(arch: Arch) -> Vec<String> {
    let everywhere = [
        "calls that the vDSO answers without entering the kernel, such as clock_gettime, gettimeofday and getrandom",
        "the operations of an io_uring ring, if the policy grants io_uring_setup or the process is handed a ring",
    ];
    let probes = match arch {
        Arch::X86_64 => Some("uretprobe and uprobe, which recent kernels pass through every filter"),
        Arch::Aarch64 => None,
    };
    everywhere.into_iter().chain(probes).map(str::to_owned).collect()
}
