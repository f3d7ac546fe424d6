//! The `oci` target: a bundle for runc and other runtimes.
//!
//! File rules become mounts: `plan` decides them, `losses` accounts for them, and `root` puts them on an empty root or
//! an image.

pub mod config;
pub mod kernel;
pub mod launch;
pub mod losses;
pub mod mounts;
pub mod output;
pub mod plan;
pub mod process;
pub mod root;
pub mod scratch;
pub mod settings;
pub mod sockets;
pub mod uncreated;

use polc_core::policy::Isolation;
use polc_syntax::text::{self, Word};

use crate::job::{Emitted, Job};
use crate::seccomp;
use config::{Config, Linux, Namespace, NamespaceKind, Process};
use process::Syscalls;

pub const FILE_NAME: &str = "config.json";
pub const ROOTFS: &str = "rootfs";
/// The file of the bundle that is bound over masked files. A device would take writes and lose them, or with `nodev`
/// stop `git add`.
pub const EMPTY_FILE: &str = "empty";
/// What the container has as `launcher.json`. Beside a bundle, that name is the `landlock` target's.
pub const LAUNCHER_POLICY: &str = "oci-launcher.json";

pub fn emit(job: &Job) -> Result<Emitted, String> {
    let mut out = emit_for(job, Isolation::Container)?;
    launch::settle(job, &mut out);
    Ok(out)
}

/// A bundle for a runtime that isolates so much.
pub fn emit_for(job: &Job, provided: Isolation) -> Result<Emitted, String> {
    let (seccomp, ledger) = seccomp::profile(job)?;
    let assumptions = ASSUMPTIONS.map(str::to_owned).into();
    let mut out = Emitted { ledger, assumptions, baseline: baseline(job), ..Emitted::default() };

    let settings = settings::settle(job, &job.policy.sandbox_in(job.scope), provided, &mut out.ledger)?;
    let tree = root::build(job, settings.account, provided == Isolation::Gvisor, &mut out)?;
    let syscalls = Syscalls::of(job);
    if !syscalls.may_allow("execve") {
        out.warnings
            .push("`execve` is not granted, so the command cannot start; `import \"std/base\"` grants it".into());
    }
    out.warnings.extend(seccomp::threads_cannot_start(job));
    let namespaces =
        NamespaceKind::ALL.iter().filter(|kind| **kind != NamespaceKind::User || job.options.rootless.is_some());

    let config = Config {
        oci_version: config::VERSION.to_owned(),
        hostname: "sandbox".to_owned(),
        root: tree.root,
        process: Process {
            terminal: false,
            user: settings.account,
            args: process::arguments(job),
            env: process::environment(job, &mut out.ledger),
            cwd: tree.cwd,
            capabilities: process::capabilities(job, &syscalls, &mut out.ledger),
            rlimits: settings.rlimits,
            no_new_privileges: true,
        },
        mounts: tree.mounts,
        linux: Linux {
            namespaces: namespaces.map(|kind| Namespace { kind: *kind }).collect(),
            uid_mappings: settings.uid_mappings,
            gid_mappings: settings.gid_mappings,
            resources: settings.resources,
            masked_paths: kernel::MASKED.map(str::to_owned).into(),
            readonly_paths: kernel::READ_ONLY.map(str::to_owned).into(),
            seccomp,
        },
    };
    out.files.insert(FILE_NAME.to_owned(), text::json(&config, true).into());
    Ok(out)
}

pub const NO_MOVES_ACROSS: &str =
    "a rename or a hard link from one mount to another fails with EXDEV, even where the policy allows it";
pub const OPEN_SOCKETS: &str =
    "a bind holds no named pipe and no ungranted Unix socket, other than those that the build masked under `--root`";

pub const ASSUMPTIONS: [&str; 9] = [
    "the runtime applies all of config.json, recursive mount options included, as runc 1.1 does on Linux 5.12 or later",
    "the sandbox cannot write the bundle or its image, and nothing outside replaces a mount point while it runs",
    "the process makes no mount namespace of its own; std/base grants no syscall that could",
    "the account's own permissions still apply, and no device opens through a bind",
    NO_MOVES_ACROSS,
    OPEN_SOCKETS,
    "`noexec` does not stop an interpreter from reading a script, nor a program from running a copy in memory",
    "the network namespace is empty, so the container reaches no host, granted or not, until something joins it up",
    "the syscall filter holds on the assumptions that the `seccomp` target lists for seccomp.json",
];

pub fn baseline(job: &Job) -> Vec<String> {
    let mut baseline = vec![
        format!("reading a fresh /proc, other than {}", text::list(kernel::MASKED, "and")),
        format!("listing /dev, and reading and writing {}", text::list(kernel::DEVICES, "and")),
        "listing the directories that lead to a mount, and reading a mask, which is empty".to_owned(),
        "the standard input, output and error that the runtime is given".to_owned(),
        "HOME, which the runtime sets from the container's /etc/passwd if the bundle does not".to_owned(),
        "the container's own loopback interface".to_owned(),
    ];
    baseline
        .extend(job.image.map(|_| "reading and executing what is in the image, unless it is restricted".to_owned()));
    baseline
}
