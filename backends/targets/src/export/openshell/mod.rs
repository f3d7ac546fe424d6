//! The `openshell` target: a policy for NVIDIA's OpenShell in which every rule is enforced, and none only audited.

pub(crate) mod format;

use polc_core::pattern::Language;
use polc_core::policy::{Isolation, Setting, Verb};
use polc_core::region::{Field, Region};

use self::format::{read, write};
use super::config::{PathAccess, SandboxConfig, rights_at};
use super::hosts::{self, ProxyDialect};
use super::network::Destination;
use super::path_lists::{self, PathListCoverage};
use super::{Export, ExportError, process};
use crate::approximation::{UnderApproximation, deny_all};
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::{Layout, Rights};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::landlock;
use crate::oci::{kernel, kernel_coverage};
use crate::subject::Subject;
use crate::warning::Warning;

pub const EXPORT: Export = Export {
    documents: &["openshell/policy.yaml"],
    attachments: &[],
    verbs: &[Verb::Read, Verb::Write, Verb::Delete, Verb::Connect, Verb::Http, Verb::Udp],
    monitored: &[],
    has_settings: true,
    assumptions: &[
        "OpenShell acts as its source of mid-2026 says; no test runs it",
        "no provider profile or preset is merged with this policy, and the runtime checks binaries",
        "OpenShell's proxy reads a request's path as the server does",
    ],
    baseline: &[
        "with any network policy, reading /usr, /lib, /etc, /app, /var/log, /proc, /dev/urandom and /tmp, and writing /dev/null",
        "requests to https://inference.local, which OpenShell passes to its gateway's model provider whatever the policy says",
    ],
    lower,
    write,
    read,
};

/// The paths that OpenShell adds if there is any network policy. /tmp is listed as read-only, or it would be writable.
const IMPLIED: [&str; 8] = ["/usr", "/lib", "/etc", "/app", "/var/log", "/proc", "/dev/urandom", "/tmp"];
/// The paths of `std/base` that every image has. OpenShell does not start if a listed one is missing.
#[rustfmt::skip]
const IN_EVERY_IMAGE: [&str; 16] = [
    "/usr", "/bin", "/sbin", "/lib", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/dev/null",
    "/dev/zero", "/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/filesystems",
];
/// Listed if no other path is, since with no paths OpenShell opens every file.
const HARMLESS: &str = "/dev/null";
const MOST_PATHS: usize = 256;
const CONTROL_PLANE_PORTS: [u16; 5] = [2379, 2380, 6443, 10250, 10255];

const DIALECT: ProxyDialect = ProxyDialect {
    fit,
    inspects: true,
    wider: GapCause::OpenShellRequests,
    narrower: "OpenShell has no entry for some of it that would not open more",
};

fn fit(destination: Destination) -> Option<Destination> {
    let labels: Vec<&str> = destination.host.split('.').collect();
    let is_taken = |(index, label): (usize, &&str)| index == 0 || *label == "*" || !label.contains('*');
    let is_host = !destination.is_wide() || labels.len() >= 3 && labels.iter().enumerate().all(is_taken);
    let is_blocked =
        destination.is_address() && ["127.", "169.254.", "0."].iter().any(|start| destination.host.starts_with(start));
    let is_program = destination.program.as_deref().is_none_or(path_lists::is_plain);
    let is_port = destination.port.is_some_and(|port| !CONTROL_PLANE_PORTS.contains(&port));
    (is_host && !is_blocked && is_program && is_port).then_some(destination)
}

fn lower(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    let mut config = SandboxConfig::default();
    hosts::lower(job, &DIALECT, &mut config, &mut out.coverage);
    deny_all(job, &[Verb::Udp], "OpenShell carries no UDP", &mut out.coverage);
    let layout = Layout::new(job)?;
    let implied = IMPLIED.into_iter().filter(|_| !config.allowed_hosts.is_empty());
    let mut baseline = path_lists::listed(implied.map(|path| (path, Rights::READABLE)));
    let may_be_missing = |path: &str| {
        let grants = layout.boundaries.get(path).map_or(&[][..], |boundary| &boundary.grants);
        let is_of_base = !grants.is_empty() && grants.iter().all(|(grant, _)| job.is_from_std_base(*grant));
        job.root.is_none() && is_of_base && !IN_EVERY_IMAGE.contains(&path)
    };
    config.paths = path_lists::fit_paths(&layout, &baseline, |candidate| {
        let implied = if baseline.contains_key(candidate.path) { Rights::READABLE } else { Rights::NONE };
        let wanted = if candidate.path == "/" || kernel::is_in_proc(candidate.path) {
            candidate.wanted & Rights::READABLE
        } else {
            candidate.wanted
        };
        candidate.outer | implied | if may_be_missing(candidate.path) { Rights::NONE } else { wanted }
    });
    if config.paths.is_empty() {
        baseline = path_lists::listed([(HARMLESS, Rights::READABLE)]);
        config.paths.clone_from(&baseline);
        out.baseline.push(format!("reading {HARMLESS}"));
        out.warnings.push(Warning::NoFileGranted);
    }
    if layout.boundaries.keys().any(|path| may_be_missing(path) && rights_at(&config.paths, path).is_empty()) {
        out.warnings.push(Warning::StdBasePathsLeftOut);
    }
    record_metadata_writes(job, &mut out.coverage);
    let wider = |_: &str, _| GapCause::OpenShellOnlyAdds;
    let narrower = "an image may lack it, or it is / or /proc and written, or it cannot be read";
    let has_proc = rights_at(&config.paths, "/proc") != Rights::NONE;
    PathListCoverage {
        layout: &layout,
        paths: &config.paths,
        baseline: &baseline,
        skips: if has_proc { kernel::is_in_proc } else { |_| false },
        wider: &wider,
        narrower,
    }
    .record_coverage(job, out)?;
    if has_proc {
        let within = layout.boundaries.keys().map(String::as_str).filter(|path| kernel::is_in_proc(path));
        path_lists::record_on_write_grants(&layout, within, narrower, &mut out.coverage);
        kernel_coverage::record_restrictions(job, &[], &mut out.coverage);
    }
    // OpenShell does not add a path that is listed already, and would add /tmp as writable.
    let tmp = PathAccess::Host(rights_at(&config.paths, "/tmp"));
    if baseline.contains_key("/tmp") {
        config.paths.insert("/tmp".to_owned(), tmp);
    }
    config.paths.retain(|path, _| path == "/tmp" || !IMPLIED.contains(&&**path) || !layout.rights_at(path).is_empty());
    if config.paths.len() > MOST_PATHS {
        return Err(ExportError::TooManyOpenShellPaths { count: config.paths.len(), limit: MOST_PATHS });
    }
    out.requires.extend(config.paths.keys().cloned());
    let (account, user) = process::account(job);
    config.account = account.filter(|account| account.uid != 0 && account.gid != 0);
    process::record_settings(job, Isolation::Container, &mut out.coverage, |setting| match setting {
        Setting::User(_) if account != config.account => Enforcement::gap(GapCause::OpenShellRoot, None, &[]),
        Setting::User(_) => user.clone(),
        _ => process::left_to_starter(setting),
    });
    Ok(config)
}

/// No list of paths refuses changes to metadata or truncation. They are one gap in the default denial, so that one
/// waiver accepts them and nothing else.
fn record_metadata_writes(job: &Job, coverage: &mut CoverageEntries) {
    let approximation = UnderApproximation::of(job, Verb::Write);
    let gap = Region::any([approximation.allowed(), Region::texts(Field::Path, &Language::literal(""))]).negated();
    if gap.find() != Ok(None) {
        coverage.record(Subject::Default, Verb::Write, Enforcement::gap(GapCause::OpenShellMetadata, Some(gap), &[]));
    }
    for restriction in &approximation.restrictions {
        let mut enforcement = Enforcement::exact();
        enforcement.reason += landlock::BUT_FOR_DEFAULT;
        coverage.record(restriction.subject, Verb::Write, enforcement);
    }
}
