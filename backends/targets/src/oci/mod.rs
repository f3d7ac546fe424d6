//! The `oci` target: a bundle for runc and other runtimes.
//!
//! File rules become mounts: [`plan`] decides them, [`mount_coverage`] records their coverage, and [`root`] puts them
//! on an empty root or an image.

pub mod config;
pub mod error;
pub(crate) mod format;
pub mod kernel;
pub(crate) mod kernel_coverage;
pub mod launch;
pub mod launcher_policy;
pub(crate) mod mount_coverage;
pub(crate) mod mount_table;
pub mod mounts;
pub mod output;
pub(crate) mod plan;
pub mod process;
pub(crate) mod root;
pub(crate) mod scratch;
pub(crate) mod settings;
pub mod sockets;

use polc_core::policy::Isolation;
use polc_syntax::text::{self, Word};

use self::config::{Config, Linux, Namespace, NamespaceKind, Process};
pub use self::error::OciError;
use self::format::arguments;
pub use self::format::{
    ASSUMPTIONS, EMPTY_FILE, FILE_NAME, LAUNCHER_POLICY, NO_MOVES_ACROSS, OPEN_SOCKETS, ROOTFS, baseline,
};
use self::process::Syscalls;
use crate::emitted::Emitted;
use crate::job::Job;
use crate::seccomp;
use crate::warning::Warning;

pub fn emit(job: &Job) -> Result<Emitted, OciError> {
    let (config, mut out) = lower(job, Isolation::Container)?;
    out.files.insert(FILE_NAME.to_owned(), text::json(&config, true).into());
    launch::adjust_coverage(job, &mut out);
    Ok(out)
}

/// The `config.json` of a bundle whose runtime gives the `provided` isolation, and the rest of the output.
pub fn lower(job: &Job, provided: Isolation) -> Result<(Config, Emitted), OciError> {
    let (seccomp, coverage) = seccomp::profile(job);
    let assumptions = ASSUMPTIONS.map(str::to_owned).into();
    let mut out = Emitted { coverage, assumptions, baseline: baseline(job), ..Emitted::default() };

    let settings = settings::lower(job, &job.policy.sandbox_in(job.scope), provided, &mut out.coverage)?;
    let tree = root::build(job, settings.account, provided == Isolation::Gvisor, &mut out)?;
    let syscalls = Syscalls::of(job);
    if !syscalls.may_allow("execve") {
        out.warnings.push(Warning::CommandCannotStart);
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
            args: arguments(job),
            env: process::environment(job, &mut out.coverage),
            cwd: tree.cwd,
            capabilities: process::capabilities(job, &syscalls, &mut out.coverage),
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
    Ok((config, out))
}
