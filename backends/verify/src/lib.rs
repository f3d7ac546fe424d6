//! The verifier: reads artifacts back, and compares them with the policy and with what `coverage.json` says of them.
//!
//! `static_rules` derives the expected behaviour from the IR. Each target's module works out what the bytes of its
//! artifacts allow, and tells a `Checker` where the two differ. `settlement` then decides which gaps are excused, and
//! `coverage_check` checks the rest of `coverage.json`.
//!
//! This crate shares file formats with `polc-targets`, and no lowering. The one exception is `fresh_build`, which runs
//! a target again; what rests on it alone is reported as [`Method::FreshBuild`] or [`Method::Mixed`].

mod bdd;
mod checker;
mod claims;
mod coverage_check;
mod error;
mod export;
mod files;
mod fresh_build;
mod gap;
mod gvisor;
mod landlock;
mod monitor;
mod nftables;
mod oci;
mod path_map;
mod report;
mod seccomp;
mod settlement;
mod static_rules;
mod tool_policy;
mod waivers;

use polc_core::policy::TargetName;
use polc_targets::catalogue::{self, Role};
use polc_targets::coverage;
use polc_targets::job::Job;

use self::checker::{Checker, MAX_FINDINGS};
use self::claims::Claims;
pub use self::coverage_check::is_in_root;
pub use self::error::VerifyError;
pub use self::report::{CheckedArtifact, Excuse, Finding, FindingKind, Method, Output, Report, Witness};

/// The options in force are those of the job; `output.coverage.options` is not read.
pub fn verify(job: &Job, output: Output) -> Result<Report, VerifyError> {
    let claims = Claims::new(job, output.coverage);
    let bundle = gvisor::bundle(output.files);
    let mut report = Report::default();
    let mut checkers = Vec::new();
    for &target in output.coverage.targets.keys() {
        let mut checker = Checker::new(job, output, &claims, target);
        match (target, catalogue::of(target).role) {
            (_, Role::Export(export)) => export::verify(&mut checker, export)?,
            (TargetName::Landlock, _) => landlock::verify(&mut checker)?,
            (TargetName::Seccomp, _) => seccomp::verify(&mut checker),
            (TargetName::Nftables, _) => nftables::verify(&mut checker)?,
            (TargetName::Oci, _) => oci::verify(&mut checker)?,
            (TargetName::Monitor, _) => monitor::verify(&mut checker),
            (TargetName::Ascent, _) => fresh_build::compare_ascent(&mut checker)?,
            (TargetName::Gvisor, _) => gvisor::verify(&mut checker, &bundle)?,
            (_, Role::Layer(..) | Role::Sandbox(_) | Role::Launcher) => return Err(VerifyError::NoArtifacts(target)),
        }
        coverage_check::check_entries(&mut checker);
        report.artifacts.extend(&checker.artifacts);
        checkers.push(checker);
    }
    report.gaps = settlement::settle(&mut checkers);
    report.findings.extend(checkers.into_iter().flat_map(|checker| checker.findings));

    let file_list = coverage_check::check_file_list(output).into_iter().map(|message| (message, None));
    for (message, span) in file_list.chain(claims.mismatches.iter().cloned()).take(MAX_FINDINGS) {
        let finding = Finding::new(coverage::FILE_NAME, FindingKind::Misstates, message);
        report.findings.push(Finding { rules: Vec::from_iter(span), ..finding });
    }
    report.findings.sort_by_key(|finding| finding.kind);
    Ok(report)
}
