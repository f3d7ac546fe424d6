//! The polc that `--launcher` binds into a container: its files, its command line and its syscalls.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use serde::{Deserialize, Serialize};

/// Where the container has polc and the policy.
pub const DIRECTORY: &str = "/.polc";

const PROGRAM: &str = "polc";

const LOADER: &str = "ld.so";

/// A polc on the host, by absolute paths. It brings its own C library, so the image may have another or none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launcher {
    pub program: String,
    /// `None` if polc is linked statically.
    pub loader: Option<String>,
    /// The path of each library, by the name under which the loader looks for it.
    pub libraries: BTreeMap<String, String>,
}

pub fn inside(name: &str) -> String {
    format!("{DIRECTORY}/{name}")
}

pub fn is_inside(name: &str) -> bool {
    path::parent(name) == Some(DIRECTORY)
}

impl Launcher {
    /// Each path in the container, with the host's file that is bound there.
    pub fn binds(&self) -> BTreeMap<String, &str> {
        let libraries = self.libraries.iter().map(|(name, source)| (&**name, source));
        let all = libraries.chain([(PROGRAM, &self.program)]).chain(self.loader.iter().map(|it| (LOADER, it)));
        all.map(|(name, source)| (inside(name), &**source)).collect()
    }

    /// The words that come before the command.
    pub fn command(&self) -> Vec<String> {
        let loader = self.loader.as_ref().map(|_| [inside(LOADER), "--library-path".into(), DIRECTORY.into()]);
        let run = ["run", "--artifacts", DIRECTORY, "--"].map(str::to_owned);
        loader.into_iter().flatten().chain([inside(PROGRAM)]).chain(run).collect()
    }
}

/// The syscalls that `polc run --artifacts` itself makes, which a container around it must allow.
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
