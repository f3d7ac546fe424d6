//! What is private to a sandbox with namespaces, and so needs no grant. The policy's restrictions still hold there, and
//! so does a grant's `except`.

use polc_core::linux;
use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Effect, Pattern, Selector, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Region};

use super::error::PlanError;
use super::files::{Files, Mount};
use crate::files::Rights;
use crate::job::Job;
use crate::tree::{Entry, Tree};

pub const TERMINALS: &str = "/dev/pts";
const NEW_TERMINAL: &str = "/dev/ptmx";

/// Adds /dev/shm, the pseudo-terminals and the processes in /proc to a plan.
pub(super) fn grant_files(job: &Job, host: &dyn Tree, files: &mut Files) -> Result<(), PlanError> {
    let shared_memory = files.shared_memory.clone();
    // What is carried into /dev/shm is the host's.
    if !files.carried.iter().any(|carried| path::is_within(carried, &shared_memory)) {
        grant_directory(job, files, &shared_memory, Rights::WRITABLE);
    }

    // A policy that grants one of the host's terminals by its name keeps the host's directory.
    let is_of_a_terminal = |glob: &PathGlob| glob.is_literal() && path::parent(glob.base()) == Some(TERMINALS);
    files.has_own_terminals = host.entry(TERMINALS)? == Some(Entry::Directory)
        && !paths_of_grants(job, |selector| &selector.patterns).any(is_of_a_terminal);
    if files.has_own_terminals && files.rules.decide(NEW_TERMINAL).restrictions.is_empty() {
        let verbs = Rights::READABLE | Verb::Write.into();
        grant_directory(job, files, TERMINALS, verbs);
        // It may instead be a link into that directory.
        if host.entry(NEW_TERMINAL)? == Some(Entry::Special) {
            grant(job, files, NEW_TERMINAL, verbs);
        }
    }

    // Landlock cannot tell a process's directory from the rest of /proc, which is the host's.
    files.reads_own_processes = files.supervises_reads && !is_excepted(job, "/proc");
    Ok(())
}

fn paths_of_grants<'j>(job: &'j Job, part: fn(&Selector) -> &Vec<Pattern>) -> impl Iterator<Item = &'j PathGlob> {
    let grants = job.policy.rules.iter().filter(|it| it.effect == Effect::Allow && job.scope.includes(it.block));
    grants.flat_map(move |rule| part(&rule.selector)).flat_map(Pattern::paths)
}

fn is_excepted(job: &Job, named: &str) -> bool {
    paths_of_grants(job, |selector| &selector.except)
        .any(|glob| glob.covers(named) || path::is_within(glob.base(), named))
}

/// Returns the verbs that it granted.
fn grant(job: &Job, files: &mut Files, named: &str, wanted: Rights) -> Rights {
    let decision = files.rules.decide(named);
    let verbs: Rights = wanted.verbs().filter(|verb| decision.restriction(*verb).is_none()).collect();
    if verbs.is_empty() || is_excepted(job, named) {
        return Rights::NONE;
    }
    files.supervises_reads |= verbs.has(Verb::Read) && files.rules.narrows_within(named, Verb::Read);
    files.grant(named, verbs);
    verbs
}

fn grant_directory(job: &Job, files: &mut Files, directory: &str, wanted: Rights) {
    let mount = files.mount_at(directory);
    if grant(job, files, directory, wanted).has(Verb::Write) && !mount.writable {
        files.mounts.insert(directory.to_owned(), Mount { writable: true, ..mount });
    }
}

/// The socket through which a program lists its network's interfaces. Without a capability it can change nothing.
pub(super) fn route_sockets() -> Region {
    const AF_NETLINK: u128 = 16;
    const NETLINK_ROUTE: u128 = 0;
    let socket = linux::syscall("socket").map(|it| Ranges::one(it.index)).unwrap_or_default();
    let is = |argument, value| Region::argument(argument, u32::MAX.into(), Ranges::one(value));
    Region::numbers(Field::Syscall, socket).and(&is(0, AF_NETLINK)).and(&is(2, NETLINK_ROUTE))
}
