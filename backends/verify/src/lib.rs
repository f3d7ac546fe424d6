//! Reads artifacts back, and proves them against the policy and against what `coverage.json` says of them.
//!
//! Only for ascent's source and the exports does anything here call an emitter. Any other reader works out what the
//! bytes allow, and tells an [`audit::Audit`] where that departs from the policy. `gaps` then settles what the target
//! cannot help letting through, and `accounts` checks the rest of `coverage.json`.

mod accounts;
mod ascent;
mod audit;
mod diagram;
mod export;
mod files;
mod gaps;
mod gvisor;
mod landlock;
mod monitor;
mod nftables;
mod oci;
mod seccomp;

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::TargetName;
use polc_syntax::source::Span;
use polc_syntax::text::{self, Word};
use polc_targets::catalogue::{self, Role};
use polc_targets::coverage::{self, Coverage};
use polc_targets::job::{Artifact, Job};

use accounts::Claims;
use audit::Audit;

/// What a build left in a directory.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub files: &'a BTreeMap<String, Artifact>,
    pub coverage: &'a Coverage,
    /// Where the directory is within `--root`, if it is. No snapshot can include it.
    pub place: Option<&'a str>,
}

#[derive(Default)]
pub struct Report {
    /// Each artifact that was read, with its target.
    pub artifacts: Vec<(&'static str, TargetName)>,
    pub findings: Vec<Finding>,
    /// For each target, how many entries of `coverage.json` have a gap that is excused in each way.
    pub gaps: BTreeMap<(TargetName, Excuse), usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    Waived,
    ClosedBy(TargetName),
    Accepted,
}

polc_syntax::words! {
    pub enum Kind {
        /// The artifact allows more than the policy or the baseline.
        Widens = "widens",
        /// It refuses what `coverage.json` promises, or refuses in another way than the policy says.
        Narrows = "narrows",
        /// `coverage.json` is wrong, or does not match the directory.
        Misstates = "misstates",
        Unproved = "unproved",
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub artifact: &'static str,
    pub kind: Kind,
    pub message: String,
    pub witness: Option<Witness>,
    /// The statements concerned.
    pub rules: Vec<Span>,
}

/// A request that the evaluator has answered.
#[derive(Clone, Debug)]
pub struct Witness {
    pub request: String,
    pub policy: String,
    pub artifact: String,
}

/// Whether a path of an output directory is in a bundle's root, where a runtime may make entries of its own.
pub fn is_in_root(name: &str) -> bool {
    let name = name.strip_prefix(polc_targets::gvisor::DIRECTORY).unwrap_or(name);
    name.split('/').next() == Some(polc_targets::oci::ROOTFS)
}

/// The options in force are those of the job; `output.coverage.options` is not read. An error means that a tree could
/// not be examined, or that the options make no sense.
pub fn verify(job: &Job, output: Output) -> Result<Report, String> {
    let claims = Claims::new(job, output.coverage);
    let bundle = gvisor::bundle(output.files);
    let mut report = Report::default();
    let mut audits = Vec::new();
    for &target in output.coverage.targets.keys() {
        let mut audit = Audit::new(job, output, &claims, target);
        match (target, catalogue::of(target).role) {
            (_, Role::Export(export)) => export::verify(&mut audit, export)?,
            (TargetName::Landlock, _) => landlock::verify(&mut audit)?,
            (TargetName::Seccomp, _) => seccomp::verify(&mut audit),
            (TargetName::Nftables, _) => nftables::verify(&mut audit)?,
            (TargetName::Oci, _) => oci::verify(&mut audit)?,
            (TargetName::Monitor, _) => monitor::verify(&mut audit),
            (TargetName::Ascent, _) => ascent::verify(&mut audit)?,
            (TargetName::Gvisor, _) => gvisor::verify(&mut audit, &bundle)?,
            (_, Role::Layer(..) | Role::Sandbox(_) | Role::Launcher) => {
                return Err(format!("`{target}` has no artifacts to verify"));
            }
        }
        accounts::check(&mut audit);
        report.artifacts.extend(audit.read.iter().map(|name| (*name, target)));
        audits.push(audit);
    }
    report.gaps = gaps::settle(&mut audits);
    report.findings.extend(audits.into_iter().flat_map(|audit| audit.findings));

    let misstated = stray_files(output).into_iter().chain(claims.mismatches.iter().cloned());
    report.findings.extend(misstated.take(audit::MOST_FINDINGS).map(|(message, span)| Finding {
        artifact: coverage::FILE_NAME,
        kind: Kind::Misstates,
        message,
        witness: None,
        rules: span.into_iter().collect(),
    }));
    report.findings.sort_by_key(|finding| finding.kind);
    Ok(report)
}

fn stray_files(Output { files, coverage, .. }: Output) -> Vec<(String, Option<Span>)> {
    let mut messages = Vec::new();
    if coverage.targets.is_empty() {
        messages.push("it lists no target".to_owned());
    }
    for name in coverage.files.iter().filter(|name| !files.contains_key(*name)) {
        messages.push(format!("it lists {}, which is not an artifact in the directory", text::quote(name)));
    }
    let is_listed = |name: &str| coverage.files.iter().any(|listed| listed.split('/').next() == Some(name));
    for target in TargetName::ALL {
        // A runtime may make a root of its own beside a bundle, so only files count.
        let present = catalogue::entries(*target)
            .into_iter()
            .filter(|name| files.get(*name).is_some_and(|it| *it != Artifact::Directory));
        for name in present.filter(|name| !coverage.targets.contains_key(target) || !is_listed(name)) {
            messages.push(format!("it leaves out {name}, which is in the directory"));
        }
    }
    // Compose and the agents read whatever else they find beside their files.
    let is_own = |name: &str| name.contains('/') && !is_in_root(name);
    let listed: BTreeSet<&String> = coverage.files.iter().collect();
    for (name, _) in
        files.iter().filter(|(name, it)| is_own(name) && **it != Artifact::Directory && !listed.contains(name))
    {
        messages.push(format!("it leaves out {}, which is in the directory", text::quote(name)));
    }
    if catalogue::with_companions(&coverage.targets.keys().copied().collect()).len() > coverage.targets.len() {
        messages.push("it lists firecracker without the targets that come with it".to_owned());
    }
    messages.into_iter().map(|message| (message, None)).collect()
}
