//! What someone who signs a policy off needs to know, as data. `report::signoff` turns it into a page.

pub mod coverage;
pub mod evidence;
pub mod grants;
pub mod owasp;
pub mod radius;
pub mod waivers;

use std::collections::{BTreeMap, BTreeSet};

use polc_core::ScopedPolicy;
use polc_core::policy::{Effect, Policy, Scope, TargetName};
use polc_formats::secrets::Redaction;
use polc_solver::{Model, Vocabulary};
use polc_syntax::diagnostic::{Diagnostic, Severity};
use polc_syntax::source::{Authorship, FileId, Origin, Sources, Span};
use polc_syntax::text;
use polc_targets::job::Job;
use serde::Serialize;

use self::coverage::Comparison;
use self::evidence::Evidence;
use self::radius::Radius;
use self::waivers::Waiver;
use crate::checks::Checker;
use crate::finding::Finding;
use crate::graph::Graph;
use crate::graph::listing::Listing;

const VERSION: u32 = 1;
const MOST_FINDINGS: usize = 50;
/// Each edge of the graph takes several searches.
const MOST_GRAPHED_TARGETS: usize = 2_000;
/// Of a statement or a pattern, in characters.
const LONGEST_TEXT: usize = 400;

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
    /// Whether some statement was read from another format, whose own tool may enforce less than polc takes it to say.
    pub is_translated: bool,
    pub errors: usize,
    pub warnings: usize,
    pub findings: Capped<Finding>,
    pub scopes: Capped<Radius>,
    pub evidence: Vec<Evidence>,
    pub owasp: &'static [owasp::Risk],
    pub coverage: Comparison,
    pub waivers: Vec<Waiver>,
    /// `None` if the policy is too large for one.
    pub graph: Option<Listing>,
    pub not_addressed: &'static [&'static str],
}

/// The start of a list that grows with the policy.
#[derive(Serialize, Clone, PartialEq)]
pub struct Capped<T> {
    pub shown: Vec<T>,
    pub left_out: usize,
}

#[derive(Serialize, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Statement {
    pub file: String,
    pub line: usize,
    pub text: String,
}

impl SignOff {
    pub fn of(ready: &ScopedPolicy, job: &Job, targets: &BTreeSet<TargetName>) -> Self {
        let ScopedPolicy { policy, sources, .. } = ready;
        let vocabulary = Vocabulary::default();
        let model = Model::new(policy, &vocabulary);
        let checker = Checker::new(&model, &vocabulary, sources);
        checker.run(ready.warnings.clone(), Severity::Warning);
        let idle = checker.waivers.idle();
        let mut findings = checker.finish();
        findings.sort_by_key(|finding| !finding.is_error());
        let errors = findings.iter().filter(|finding| finding.is_error()).count();

        let only = Some(ready.scope).filter(|scope| *scope != Scope::default());
        let grants = policy.rules.iter().filter(|rule| rule.effect == Effect::Allow);
        let is_drawn = grants.map(|rule| rule.selector.patterns.len()).sum::<usize>() <= MOST_GRAPHED_TARGETS;
        let coverage = Comparison::of(job, targets, errors);
        let redaction = Redaction::of(sources);
        let finding = |finding: &Diagnostic| Finding::unredacted(&redaction.diagnostic(finding), sources);
        Self {
            version: VERSION,
            polc: env!("CARGO_PKG_VERSION"),
            policy: sources.file(FileId::ROOT).name.clone(),
            notice: NOTICE,
            params: policy.params.clone(),
            is_translated: is_translated(policy),
            errors,
            warnings: findings.len() - errors,
            findings: Capped::of(&findings, MOST_FINDINGS, finding),
            scopes: radius::of_scopes(&model, sources, only),
            evidence: evidence::gather(&Checker::new(&model, &vocabulary, sources)),
            owasp: owasp::RISKS,
            waivers: waivers::list(job, &idle, &coverage),
            coverage,
            graph: is_drawn.then(|| Listing::of(&Graph::whole(&model), sources, only)),
            not_addressed: NOT_ADDRESSED,
        }
    }
}

impl<T> Capped<T> {
    /// Only what is shown is made.
    fn of<S>(all: impl IntoIterator<Item = S>, most: usize, make: impl FnMut(S) -> T) -> Self {
        let mut all = all.into_iter();
        Self { shown: all.by_ref().take(most).map(make).collect(), left_out: all.count() }
    }
}

impl<T> Default for Capped<T> {
    fn default() -> Self {
        Self { shown: Vec::new(), left_out: 0 }
    }
}

impl Statement {
    fn of(origin: &Origin, sources: &Sources) -> Self {
        Self::at(origin.span, &origin.summary(), sources)
    }

    fn at(span: Span, text: &str, sources: &Sources) -> Self {
        Self { file: sources.file(span.file).name.clone(), line: sources.line(span), text: shortened(text) }
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

fn is_translated(policy: &Policy) -> bool {
    policy.rules.iter().any(|rule| rule.origin.authorship != Authorship::Written) || !policy.unmodelled.is_empty()
}

fn shortened(text: &str) -> String {
    text::shorten(text, LONGEST_TEXT)
}
