//! The `codex` target: a permission profile that confines commands, and the hook that decides every tool call.
//!
//! It writes no `.rules` file, since an `allow` there runs the command outside the sandbox.

pub(crate) mod format;

use polc_core::pattern::path;
use polc_core::policy::{Isolation, Verb};

use self::format::{INSTALLATION, read, write};
use super::config::{PathAccess, SandboxConfig, pinned, rights_above};
use super::hosts::{self, ProxyDialect};
use super::network::Destination;
use super::path_lists::{self, PathListCoverage};
use super::{Attachment, Export, ExportError, hook, process};
use crate::approximation::deny_all;
use crate::emitted::Emitted;
use crate::files::{Layout, Purpose, Rights};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::links;
use crate::oci::{kernel, kernel_coverage};

pub const EXPORT: Export = Export {
    documents: &["codex/config.toml", "codex/hooks.json"],
    attachments: &[("codex/monitor.json", Attachment::Monitor)],
    verbs: {
        use Verb::*;
        &[Read, Write, Delete, Connect, Http, Udp, Env, Call, Run]
    },
    monitored: &hook::VERBS,
    has_settings: true,
    assumptions: &[
        "the three files are in the workspace's .codex, and Codex 0.177 or later trusts the project and its hooks",
        "no other layer or flag sets `sandbox_mode`, adds to this profile, or has a .rules file that allows a command",
        "Codex is installed in a directory that the policy lets be read, and the polc on PATH in none that is writable",
        "Codex itself and its MCP servers are outside the sandbox",
        "a restricted path that is missing at the start is not made from outside while a command runs",
    ],
    baseline: &[
        "reading /bin, /sbin, /usr, /etc, /lib, /lib64, /nix/store and /run/current-system/sw, unless it is restricted",
        "reading /proc, listing /dev, and reading and writing the standard devices",
        "a granted variable in another case, and those that Codex sets for the sandbox and its proxy",
    ],
    lower,
    write,
    read,
};

/// The paths that Codex's `:minimal` stands for. No command starts without `:minimal`.
const MINIMAL: [&str; 8] = ["/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store", "/run/current-system/sw"];

const DIALECT: ProxyDialect = ProxyDialect {
    fit: |destination| {
        (destination.program.is_none() && destination.domain().is_some())
            .then_some(Destination { port: None, ..destination })
    },
    inspects: false,
    wider: GapCause::CodexDropsPorts,
    narrower: "Codex lists whole domains, and has no entry for some of this that would not open more",
};

fn lower(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    let mut config =
        SandboxConfig { variables: process::variables(job, false, &mut out.coverage), ..SandboxConfig::default() };
    hosts::lower(job, &DIALECT, &mut config, &mut out.coverage);
    deny_all(job, &[Verb::Udp], "the sandbox carries no UDP", &mut out.coverage);
    process::record_settings(job, Isolation::Native, &mut out.coverage, process::left_to_starter);
    let guarded = INSTALLATION.guarded(job);
    let layout = Layout::guarded(job, &guarded, Purpose::Build)?;
    let baseline = path_lists::listed(MINIMAL.map(|path| (path, Rights::READABLE)));
    config.paths = path_lists::fit_paths(&layout, &baseline, |candidate| match candidate.path {
        _ if !path_lists::is_plain(candidate.path) || kernel::owns(candidate.path) => candidate.outer,
        path if MINIMAL.contains(&path) => candidate.wanted | Rights::READABLE,
        // Codex looks for .git inside each writable path, and does not start if the path is a file.
        _ if !candidate.may_be_directory() && candidate.wanted != candidate.outer => {
            candidate.wanted & Rights::READABLE
        }
        _ => candidate.wanted,
    });
    // Each writable path becomes a mount point, which cannot be renamed.
    let pinned: Vec<String> = pinned(&config.paths, Verb::Delete).into_iter().map(str::to_owned).collect();
    config.paths.extend(pinned.into_iter().map(|path| (path, PathAccess::host(true))));
    let wider = |_: &str, verb| {
        if verb == Verb::Delete { GapCause::WritableIsDeletable } else { GapCause::CodexCannotList }
    };
    let narrower = "Codex lists plain paths, and writes only in directories that it can read";
    PathListCoverage {
        layout: &layout,
        paths: &config.paths,
        baseline: &baseline,
        skips: kernel::owns,
        wider: &wider,
        narrower,
    }
    .record_coverage(job, out)?;
    kernel_coverage::record(job, &layout, &[], &mut out.coverage);
    let writable = config.paths.iter().filter(|(_, access)| access.is_writable()).map(|(path, _)| &**path);
    let why = "Codex keeps .git, .agents, .codex and .aws read-only at the top of each writable directory";
    path_lists::record_on_write_grants(&layout, writable, why, &mut out.coverage);
    INSTALLATION.record_coverage(job, &layout, &config, out)?;
    // `:minimal` covers these paths already, and some of them are links or missing.
    let all = config.paths.clone();
    let is_in_writable = |name: &str| rights_above(&all, name).has(Verb::Write);
    config.paths.retain(|name, access| !MINIMAL.contains(&&**name) || access.is_writable() || is_in_writable(name));
    // Where /lib is a link into /usr, Codex mounts it as a second copy, which no entry for /usr reaches.
    for (name, access) in all.iter().filter(|(name, access)| name.starts_with("/usr/") && !access.is_writable()) {
        let is_copied = |other: &String| MINIMAL.iter().any(|copy| path::is_within(other, copy));
        let is_same = |other: &String| {
            job.root.is_none_or(|tree| match (links::real(tree, other), links::real(tree, name)) {
                (Ok(other), Ok(own)) => other == own,
                (Err(_), _) | (_, Err(_)) => false,
            })
        };
        config.paths.extend(links::alias(name).filter(is_copied).filter(is_same).map(|other| (other, *access)));
    }
    Ok(config)
}
