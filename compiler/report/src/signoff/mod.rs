//! The sign-off report in words, which is also its JSON. The command line lays it out as a page.

mod cases;
mod claims;
pub mod coverage;
pub mod evidence;
pub(crate) mod owasp;
pub mod waivers;

use std::collections::{BTreeMap, BTreeSet};

use polc_analysis::graph::listing::Listing;
use polc_analysis::signoff::radius::Radius;
use polc_analysis::signoff::{Assessment, Capped};
use polc_core::ScopedPolicy;
use polc_core::policy::TargetName;
use polc_formats::secrets::Redaction;
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::FileId;
use polc_targets::job::Job;
use serde::Serialize;

use self::coverage::Comparison;
use self::evidence::DescribedEvidence;
use self::waivers::Waiver;
use crate::checks;
use crate::located::LocatedDiagnostic;

const VERSION: u32 = 1;
const MOST_FINDINGS: usize = 50;

const NOTICE: &str = "This report certifies nothing. It is evidence about what a policy says, for a person to weigh. \
    It does not show that the policy is deployed, or that it is the right one.";

const NOT_ADDRESSED: &[&str] = &[
    "Misuse of what is allowed. An agent that is misled or mistaken can do all that its blast radius lists.",
    "Prompt injection itself. A sandbox bounds what injected text can achieve, and does not keep the model from obeying it.",
    "Data that leaves through an allowed destination, the model's API and the agent's own answers among them.",
    "What the agent writes and someone later runs, merges or believes outside the sandbox.",
    "What a tool or a remote service does once it is called. A declaration is the author's word for it.",
    "Faults in the kernel, the container runtime, the hardware or polc, and side channels such as timing.",
    "A tampered model, package or image, and a person who approves without reading.",
];

#[derive(Serialize)]
pub struct SignOff {
    version: u32,
    pub polc: &'static str,
    pub policy: String,
    pub notice: &'static str,
    pub params: BTreeMap<String, String>,
    pub is_translated: bool,
    pub errors: usize,
    pub warnings: usize,
    pub findings: Capped<LocatedDiagnostic>,
    pub scopes: Capped<Radius>,
    pub evidence: Vec<DescribedEvidence>,
    pub owasp: &'static [owasp::Risk],
    pub coverage: Comparison,
    pub waivers: Vec<Waiver>,
    /// `None` if the policy is too large for one.
    pub graph: Option<Listing>,
    pub not_addressed: &'static [&'static str],
}

impl SignOff {
    pub fn of(scoped: &ScopedPolicy, job: &Job, targets: &BTreeSet<TargetName>) -> Self {
        let ScopedPolicy { policy, sources, .. } = scoped;
        let Assessment { is_translated, findings, unused_waivers, scopes, evidence, graph } = Assessment::of(scoped);
        let mut findings = checks::diagnostics(&findings, policy, sources);
        findings.sort_by_key(|finding| !finding.is_error());
        let errors = findings.iter().filter(|finding| finding.is_error()).count();
        let coverage = Comparison::of(job, targets, errors);
        let redaction = Redaction::of(sources);
        let located = |finding: &Diagnostic| LocatedDiagnostic::unredacted(&redaction.diagnostic(finding), sources);
        Self {
            version: VERSION,
            polc: env!("CARGO_PKG_VERSION"),
            policy: sources.file(FileId::ROOT).name.clone(),
            notice: NOTICE,
            params: policy.params.clone(),
            is_translated,
            errors,
            warnings: findings.len() - errors,
            findings: Capped::of(&findings, MOST_FINDINGS, located),
            scopes,
            evidence: evidence.iter().map(|evidence| DescribedEvidence::of(evidence, policy, sources)).collect(),
            owasp: owasp::RISKS,
            waivers: waivers::list(job, &unused_waivers, &coverage),
            coverage,
            graph,
            not_addressed: NOT_ADDRESSED,
        }
    }
}
