//! What `polc run` does with a policy on one machine. It is planned and accounted for like a target, and the runtime
//! carries it out.
//!
//! The sandbox sees the host's tree. A supervisor decides operations on files by name. Beneath it, Landlock and the mounts
//! bound what the supervisor itself can do.

pub mod files;
pub mod process;
pub mod sockets;
pub mod view;

use std::collections::{BTreeMap, BTreeSet};

use polc_core::linux;
use polc_core::pattern::host;
use polc_core::policy::{Policy, Resource, Scope, TargetName, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};
use polc_core::request::Request;
use polc_syntax::text;

pub use self::files::{Files, Mount, Protected};
pub use self::view::Scratch;
use crate::build::{self, Build};
use crate::export::gate;
use crate::files::Rights;
use crate::job::{Emitted, Job};
use crate::landlock::{self, NetRight, Scoped};
use crate::ledger::{Ledger, Subject, Verdict};
pub use crate::oci::config::Account;
use crate::seccomp;
use crate::standing::Standing;

/// The first Landlock ABI that decides connections to a Unix socket by its path.
pub const SOCKETS_SINCE: u8 = 9;

/// What `polc run --artifacts` itself calls, and so what a container around it must allow.
#[rustfmt::skip]
pub const NEEDED_SYSCALLS: &[&str] = &[
    "access", "arch_prctl", "bind", "brk", "capget", "capset", "chdir", "clock_nanosleep", "clone", "close", "close_range",
    "dup2", "dup3", "execve", "exit", "exit_group", "faccessat", "faccessat2", "fchdir", "fchmodat", "fchownat", "fcntl",
    "fstat", "fstatfs", "ftruncate", "futex", "getcwd", "getdents64", "getegid", "geteuid", "getpgid", "getpgrp", "getpid",
    "getrandom", "getsockname", "gettid", "getxattr", "ioctl", "kill", "landlock_add_rule", "landlock_create_ruleset",
    "landlock_restrict_self", "linkat", "listen", "lseek", "madvise", "memfd_create", "mkdir", "mkdirat", "mknodat", "mmap", "mprotect",
    "mremap", "munmap", "newfstatat", "open", "openat", "openat2", "pidfd_getfd", "pidfd_open", "pipe2", "poll", "ppoll", "prctl",
    "pread64", "prlimit64", "process_vm_readv", "read", "readlink", "readlinkat", "recvmsg", "removexattr", "renameat",
    "renameat2", "rseq", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "rt_sigtimedwait", "sched_getaffinity", "sched_yield",
    "seccomp", "sendmsg", "set_robust_list", "set_tid_address", "setxattr", "shutdown", "sigaltstack", "signalfd4",
    "socketpair", "statfs", "statx", "symlinkat", "tgkill", "umask", "unlinkat", "utimensat", "wait4", "waitid", "write",
];

/// What a command is confined with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Namespaces, the gate and the `sandbox` settings, beside the supervisor.
    Namespaces,
    /// The supervisor, Landlock and seccomp alone.
    Artifacts {
        /// Whether Landlock narrows the ports of outbound connections. In a container, the network around it does.
        narrows_ports: bool,
        /// Whether syscalls are denied by default even if nothing could start then.
        has_seccomp: bool,
        /// Whether a grant follows a link out of the workspace. In a stranger's repository, `./src` may lead to `~/.ssh`.
        trusts_links: bool,
    },
}

pub struct Machine {
    pub mode: Mode,
    /// The Landlock ABI to use.
    pub abi: u8,
    /// Whoever starts polc.
    pub account: Account,
    /// The limits that a cgroup holds.
    pub cgroups: BTreeSet<Resource>,
    /// polc's own files, each with what the command may not do to it.
    pub guarded: Vec<(String, Rights)>,
}

pub struct Plan {
    pub files: Files,
    /// The Unix sockets that the command may connect to.
    pub sockets: BTreeSet<String>,
    /// The ports that it may bind, unless those are all.
    pub listening: Option<Vec<u16>>,
    /// The ports that it may connect to, unless those are all.
    pub connecting: Option<Vec<u16>>,
    /// What exists in the workspace, and may not be read or may not be deleted.
    pub protected: Vec<Protected>,
    /// If not, only the policy's restrictions and the launcher's own refuse a syscall.
    pub denies_syscalls_by_default: bool,
    pub account: Account,
    /// The limits that no cgroup holds.
    pub limits: BTreeMap<Resource, u64>,
    /// What the user should know at each start.
    pub warnings: Vec<String>,
    variables: Region,
    refused_calls: Vec<seccomp::Refusal>,
    abi: u8,
    ledger: Ledger,
}

/// The job's root is the machine's.
pub fn plan(job: &Job, machine: &Machine) -> Result<Plan, String> {
    let (mut ledger, mut warnings) = (Ledger::default(), Vec::new());
    let host = job.root.ok_or("there is no file tree to run in")?;
    let view = match machine.mode {
        Mode::Namespaces => view::View::with_scratches(job, host)?,
        Mode::Artifacts { .. } => view::View::plain(host),
    };
    let (files, protected) =
        files::plan(&Job { root: Some(&view), ..*job }, &view, machine, &mut ledger, &mut warnings)?;
    let sockets = sockets::granted(job, &view, &files, machine.abi, &mut ledger)?;
    let (account, limits) = match machine.mode {
        Mode::Namespaces => process::settle(job, machine, &mut ledger, &mut warnings),
        Mode::Artifacts { .. } => (machine.account, BTreeMap::new()),
    };

    let refused_calls = process::refused_calls(machine, &limits);
    let [syscalls, listening, variables] =
        [Verb::Syscall, Verb::Listen, Verb::Env].map(|verb| Standing::new(job.policy, job.scope, verb));
    let listed = |ports: Ranges| (ports != host::all_ports()).then(|| ports.numbers().map(|it| it as u16).collect());
    let (connecting, denies_syscalls_by_default) = match machine.mode {
        Mode::Namespaces => (None, true),
        Mode::Artifacts { narrows_ports, has_seccomp, .. } => {
            let execve = linux::syscall("execve").map(|execve| Request::Syscall(execve, [0; 6]).point());
            let can_start = execve.is_some_and(|execve| syscalls.allowed().contains(&execve));
            (narrows_ports.then(|| listed(landlock::outbound(job))).flatten(), has_seccomp || can_start)
        }
    };
    let (ports, variables_passed) = (landlock::listening(&listening), variables.allowed());
    [syscalls.ledger, listening.ledger, variables.ledger].into_iter().for_each(|own| ledger.absorb(own));
    Ok(Plan {
        listening: listed(ports),
        variables: variables_passed,
        abi: machine.abi,
        connecting,
        protected,
        denies_syscalls_by_default,
        files,
        sockets,
        account,
        limits,
        warnings,
        refused_calls,
        ledger,
    })
}

/// The requests of a verb that each statement restricts.
pub fn restrictions(policy: &Policy, scope: Scope, verb: Verb) -> Vec<(Region, Subject)> {
    Standing::new(policy, scope, verb).restrictions.into_iter().map(|part| (part.region, part.subject)).collect()
}

impl Plan {
    /// The calls that the launcher refuses under any policy, each with a phrase for them.
    pub fn refused_calls(&self) -> Vec<(Region, &'static str)> {
        self.refused_calls.iter().map(|refusal| (refusal.calls.clone(), refusal.what)).collect()
    }

    /// The seccomp program. Nothing else in the plan depends on it, so it can be compiled while the mounts are made.
    pub fn filter(&self, job: &Job) -> Result<Vec<u8>, String> {
        seccomp::program(job, &Region::Const(!self.denies_syscalls_by_default), &self.refused_calls)
            .map(|(filter, _)| filter)
    }

    pub fn passes_variable(&self, name: &str) -> bool {
        self.variables.contains(&Point::default().with_text(Field::Name, name))
    }

    /// If not, there is no need to draw up the accounts before a start.
    pub fn may_have_gaps(&self, job: &Job) -> bool {
        self.ledger.has_gap() || !job.policy.unmodelled.is_empty()
    }

    /// What becomes of every statement, as a build says it.
    pub fn accounts(&self, job: &Job) -> Build {
        let mut ledger = self.ledger.clone();
        ledger.reword(view::at_the_start);
        gate::account_as_exact(job, gate::VERBS, &mut ledger);
        for (verb, loss) in [
            (Verb::Udp, "the gate carries no UDP"),
            (Verb::Capability, "the command has no capabilities, since some would undo the sandbox"),
            (Verb::Listen, "the port is on the sandbox's own loopback, which nothing outside reaches"),
        ] {
            let standing = Standing::new(job.policy, job.scope, verb);
            standing.grants.iter().for_each(|grant| ledger.record(grant.subject, verb, Verdict::stricter(loss)));
            ledger.absorb(standing.ledger);
        }
        for grant in Standing::new(job.policy, job.scope, Verb::Syscall).grants {
            let met = self.refused_calls.iter().filter(|refusal| grant.region.and(&refusal.calls).find() != Ok(None));
            if let met @ [_, ..] = &met.map(|refusal| refusal.what).collect::<Vec<_>>()[..] {
                let reason = format!("the launcher always refuses {}", text::list(met, "and"));
                ledger.record(grant.subject, Verb::Syscall, Verdict::stricter(reason));
            }
        }
        let emitted = Emitted {
            ledger,
            assumptions: ASSUMPTIONS.map(str::to_owned).into(),
            baseline: baseline(self.abi),
            warnings: self.warnings.clone(),
            ..Emitted::default()
        };
        build::settle(job, [(TargetName::Run, emitted)].into())
    }
}

const ASSUMPTIONS: [&str; 6] = [
    "no granted file is also a restricted one, by a hard link or a bind mount",
    "a file that is a standard stream may be changed through that stream, whatever the rules and a stage say",
    "a file that is open stays open when something outside gives it a restricted name",
    "a readable file is not run through the loader (`ld.so FILE`), an interpreter or a copy, or by changing its path \
     during execve",
    "outside the workspace, a granted file or directory that something replaces is no longer granted",
    "a program that `from` names does only what it was meant to, though whoever starts it can steer it",
];

fn baseline(abi: u8) -> Vec<String> {
    let allowed = [
        Some("looking up any path: stat, access, readlink, chdir, inotify and getxattr"),
        Some(
            "under std/protect/git, in a `.git` directory that the run made: sample hooks, and a `config` whose \
             settings run no command",
        ),
        Some("the standard input, output and error, also by name, and /dev/tty if one of them is a terminal"),
        Some("the sandbox's own loopback, and the Unix sockets that its own processes make"),
        Some("the variables and files that tell programs of the gate, and git of the user's name and address"),
        (abi < NetRight::SINCE).then_some("listening on any port of the sandbox's own loopback"),
        (abi < Scoped::SINCE).then_some("signals to the sandbox's first process, which ignores them"),
    ];
    allowed.into_iter().flatten().map(str::to_owned).collect()
}
