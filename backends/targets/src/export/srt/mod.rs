//! The `srt` target: the settings of Anthropic's sandbox-runtime, whose lists Claude Code's sandbox has too.

pub(crate) mod format;

use polc_core::pattern::path;
use polc_core::policy::{Isolation, Verb};

use self::format::{LOGS, read, write};
pub use self::format::{lists, read_lists};
use super::config::{PathAccess, PathTable, SandboxConfig, rights_above, rights_at};
use super::hosts::{self, ProxyDialect};
use super::path_lists::{self, PathListCoverage};
use super::{Export, ExportError, process};
use crate::approximation::deny_all;
use crate::emitted::Emitted;
use crate::files::{Layout, Rights};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::oci::{kernel, kernel_coverage};
use crate::path_map::beneath;
use crate::warning::Warning;

pub(crate) const LATE_PATHS: &str =
    "a restricted path that is missing at the start is not made from outside while a command runs";
pub(crate) const LOST_WRITES: &str =
    "a write to a hidden directory may seem to succeed, and is thrown away with the sandbox";
pub const OWN_FILES: &str = "reading /proc, listing /, and reading and writing /tmp/claude and a private /dev";

pub const EXPORT: Export = Export {
    documents: &["srt/settings.json"],
    attachments: &[],
    verbs: &[Verb::Read, Verb::Write, Verb::Delete, Verb::Connect, Verb::Http, Verb::Udp],
    monitored: &[],
    has_settings: true,
    assumptions: &[
        "srt is 0.0.84 or later, on Linux, and is installed in a directory that the policy lets be read",
        "the sandbox cannot write this file",
        LATE_PATHS,
        LOST_WRITES,
    ],
    baseline: &[OWN_FILES, "the sandbox's own loopback, and the variables that tell programs of the proxy"],
    lower: |job, out| lower(job, &Layout::new(job)?, false, out),
    write,
    read,
};

const TEMPORARY: &str = "/tmp/claude";
/// The sandbox reaches its proxy through sockets in the starter's TMPDIR, which a denial of reading would hide. They
/// are opened by name from outside, so no command may be able to replace them.
const SOCKETS: &str = ".cache/srt-sockets";

const DIALECT: ProxyDialect = ProxyDialect {
    fit: |destination| (destination.program.is_none() && destination.domain().is_some()).then_some(destination),
    inspects: false,
    wider: GapCause::SrtWiderEntry,
    narrower: "the sandbox lists whole domains and ports, and has no entry for some of this that would not open more",
};

/// `opens_workspace` is for a tool that makes the workspace writable by itself.
pub fn lower(
    job: &Job,
    layout: &Layout,
    opens_workspace: bool,
    out: &mut Emitted,
) -> Result<SandboxConfig, ExportError> {
    let (mut config, workspace) = (SandboxConfig::default(), &*job.policy.anchors.workspace);
    // The tool opens paths in these directories by itself, and an entry with a pattern's characters would not close
    // them again.
    let opened = [Some(&*job.policy.anchors.home), opens_workspace.then_some(workspace)];
    if let Some(directory) = opened.into_iter().flatten().find(|directory| !path_lists::is_plain(directory)) {
        return Err(ExportError::SrtPatternInPath(directory.to_owned()));
    }
    hosts::lower(job, &DIALECT, &mut config, &mut out.coverage);
    deny_all(job, &[Verb::Udp], "the sandbox carries no UDP", &mut out.coverage);
    process::record_settings(job, Isolation::Native, &mut out.coverage, process::left_to_starter);
    let sockets = (!config.allowed_hosts.is_empty()).then(|| path::join(&job.policy.anchors.home, SOCKETS));
    let mut baseline = path_lists::listed([(TEMPORARY, Rights::WRITABLE)]);
    if let Some(sockets) = &sockets {
        baseline.insert(sockets.clone(), PathAccess::host(false));
        out.baseline.push(format!("reading ~/{SOCKETS}"));
        out.warnings.push(Warning::SrtNeedsSocketDirectory(SOCKETS));
    }
    // A denial wins over every allowance beneath it, so the workspace can be denied only if nothing in it is written.
    let has_writable_part =
        beneath(&layout.boundaries, workspace).any(|(_, boundary)| boundary.rights.has(Verb::Write));
    if opens_workspace {
        baseline.insert(workspace.to_owned(), PathAccess::Host(Rights::NONE));
    }
    config.paths = path_lists::fit_paths(layout, &baseline, |candidate| {
        let is_denied = |above: &str| {
            rights_above(candidate.above, above).has(Verb::Write) && !rights_at(candidate.above, above).has(Verb::Write)
        };
        let logs = LOGS.map(|log| path::join(&job.policy.anchors.home, log));
        let is_kept = logs.iter().chain(&sockets).any(|kept| path::is_within(candidate.path, kept));
        match candidate.path {
            _ if !path_lists::is_plain(candidate.path) || kernel::owns(candidate.path) => candidate.outer,
            _ if is_kept || path::ancestors(candidate.path).skip(1).any(is_denied) => {
                candidate.wanted & Rights::READABLE
            }
            TEMPORARY => Rights::WRITABLE,
            path if opens_workspace && path == workspace && has_writable_part => Rights::WRITABLE,
            path if opens_workspace && path == workspace => candidate.wanted | Rights::READABLE,
            _ => candidate.wanted,
        }
    });
    let wider = |path: &str, verb| match verb {
        _ if opens_workspace && path == workspace && verb != Verb::Delete => GapCause::SrtOpensWorkspace,
        Verb::Delete => GapCause::WritableIsDeletable,
        _ => GapCause::SrtCannotList,
    };
    let narrower = "the sandbox lists plain paths, writes only what it can read, and opens nothing in a `denyWrite`";
    PathListCoverage {
        layout,
        paths: &config.paths,
        baseline: &baseline,
        skips: kernel::owns,
        wider: &wider,
        narrower,
    }
    .record_coverage(job, out)?;
    kernel_coverage::record(job, layout, &[], &mut out.coverage);
    let within = beneath(&layout.boundaries, workspace).map(|(path, _)| &**path).collect::<Vec<_>>();
    let why = "the sandbox keeps shell, git, editor and agent settings in the workspace read-only";
    path_lists::record_on_write_grants(layout, within.into_iter().chain([workspace]), why, &mut out.coverage);
    open_links(layout, &mut config.paths);
    Ok(config)
}

/// Makes each link that a grant leads through readable too.
fn open_links(layout: &Layout, paths: &mut PathTable) {
    for (link, text) in &layout.links {
        let target = path::join(path::parent(link).unwrap_or("/"), text);
        let is_bare = beneath(paths, &target).all(|(_, access)| access.rights().has(Verb::Read));
        let is_plain = path_lists::is_plain(link) && !kernel::owns(link);
        if is_plain && is_bare && rights_at(paths, link).is_empty() && rights_at(paths, &target).has(Verb::Read) {
            paths.insert(link.clone(), PathAccess::host(false));
        }
    }
}
