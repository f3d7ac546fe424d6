//! The state of one target's verification. The reference evaluator answers each request before it becomes a witness.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use polc_core::eval::{Answer, Session};
use polc_core::linux;
use polc_core::policy::{Denial, Effect, TargetName, Verb};
use polc_core::request::Request;
use polc_syntax::text;
use polc_targets::coverage::{self, Status, TargetEntry};
use polc_targets::files::Rights;
use polc_targets::job::{Artifact, Job};
use polc_targets::subject::Subject;
use serde::de::DeserializeOwned;

use crate::claims::{Claims, describe};
use crate::gap::Gap;
use crate::report::{CheckedArtifact, Finding, FindingKind, Method, Output, Witness};
use crate::static_rules::StaticRules;

/// The most findings of one kind for one artifact. Each costs a pass over the whole policy.
pub(crate) const MAX_FINDINGS: usize = 10;

pub(crate) struct Checker<'a> {
    pub job: &'a Job<'a>,
    pub output: Output<'a>,
    pub claims: &'a Claims<'a>,
    pub target: TargetName,
    /// The artifacts that have been read. Findings are about the last.
    pub artifacts: Vec<CheckedArtifact>,
    /// The comparison that is under way, which each new finding records.
    pub method: Method,
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    /// What the artifact may allow at each path and beneath it, until a deeper one.
    pub open: BTreeMap<String, Rights>,
    /// The statements of a governed verb that the target rightly leaves to something else.
    pub delegated: HashSet<(Subject, Option<Verb>)>,
    /// The coverage entries that already have a finding.
    refuted: HashSet<(Subject, Option<Verb>)>,
}

impl<'a> Checker<'a> {
    pub fn new(job: &'a Job<'a>, output: Output<'a>, claims: &'a Claims<'a>, target: TargetName) -> Self {
        Self {
            job,
            output,
            claims,
            target,
            artifacts: Vec::new(),
            method: Method::Policy,
            findings: Vec::new(),
            gaps: Vec::new(),
            open: BTreeMap::new(),
            delegated: HashSet::new(),
            refuted: HashSet::new(),
        }
    }

    pub fn artifact(&self) -> &'static str {
        self.artifacts.last().map_or(coverage::FILE_NAME, |artifact| artifact.name)
    }

    pub(crate) fn set_method(&mut self, name: &str, method: Method) {
        for artifact in self.artifacts.iter_mut().filter(|artifact| artifact.name == name) {
            artifact.method = method;
        }
    }

    /// Starts on an artifact. `None`, with a finding, if the artifact is not there.
    pub fn bytes(&mut self, name: &'static str) -> Option<&'a [u8]> {
        self.artifacts.push(CheckedArtifact { name, target: self.target, method: Method::Policy });
        if let Some(Artifact::File(bytes)) = self.output.files.get(name) {
            return Some(bytes);
        }
        self.report(FindingKind::Unproved, "it is missing, or not a regular file");
        None
    }

    pub fn text(&mut self, name: &'static str) -> Option<&'a str> {
        let problem = match str::from_utf8(self.bytes(name)?) {
            Ok(text) if text.starts_with('\u{feff}') => "it starts with a byte-order mark",
            Ok(text) => return Some(text),
            Err(_) => "it is not UTF-8 text",
        };
        self.report(FindingKind::Unproved, problem);
        None
    }

    pub fn json<T: DeserializeOwned>(&mut self, name: &'static str) -> Option<T> {
        let parsed = serde_json::from_str(self.text(name)?);
        self.or_unproved(parsed)
    }

    /// Turns an error into a finding: what the verifier cannot make sense of never counts as safe.
    pub(crate) fn or_unproved<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.report_unproved(error)).ok()
    }

    pub(crate) fn report_unproved(&mut self, error: impl Display) {
        self.report(FindingKind::Unproved, text::shorten(&error.to_string(), 300));
    }

    pub(crate) fn static_rules(&self, verb: Verb) -> StaticRules<'a> {
        StaticRules::surely_allowed(self.job.policy, self.job.scope, verb)
    }

    /// What `coverage.json` says of a statement under this target.
    pub fn entry(&self, subject: Subject, verb: Option<Verb>) -> Option<&'a TargetEntry> {
        self.claims.entries.get(&(subject, verb))?.targets.get(&self.target)
    }

    /// A statement without an entry counts as `exact`.
    pub fn claimed(&self, subject: Subject, verb: impl Into<Option<Verb>>) -> Status {
        self.entry(subject, verb.into()).map_or(Status::Exact, |entry| entry.status)
    }

    pub(crate) fn declares_gap(&self, subject: Subject, verb: Verb) -> bool {
        self.claimed(subject, verb) == Status::Gap
    }

    /// Whether `coverage.json` says that nothing of a grant is lost, and nothing has shown otherwise yet.
    pub(crate) fn is_claimed_whole(&self, grant: Subject, verb: Verb) -> bool {
        matches!(self.claimed(grant, verb), Status::Exact | Status::Snapshot)
            && !self.refuted.contains(&(grant, Some(verb)))
    }

    pub(crate) fn is_full(&self, kind: FindingKind) -> bool {
        let artifact = self.artifact();
        self.findings.iter().filter(|it| it.kind == kind && it.artifact == artifact).count() >= MAX_FINDINGS
    }

    /// Adds a finding that no request of the policy language shows.
    pub fn report(&mut self, kind: FindingKind, message: impl Into<String>) {
        self.report_on(kind, Subject::Default, message);
    }

    pub(crate) fn report_on(&mut self, kind: FindingKind, subject: Subject, message: impl Into<String>) {
        let rules = self.claims.spans.get(&subject).copied().into_iter().collect();
        self.push(Finding { rules, ..Finding::new(self.artifact(), kind, message) });
    }

    pub fn push(&mut self, finding: Finding) {
        // Both comparisons may find one request, which is then reported once, as a difference from the policy.
        let is_same = |earlier: &&mut Finding| {
            earlier.method == Method::FreshBuild
                && (earlier.artifact, earlier.kind, &earlier.witness)
                    == (finding.artifact, finding.kind, &finding.witness)
        };
        let may_repeat = self.method == Method::Policy && finding.witness.is_some();
        if let Some(earlier) = self.findings.iter_mut().find(is_same).filter(|_| may_repeat) {
            earlier.method = Method::Policy;
        } else if !self.is_full(finding.kind) {
            self.findings.push(Finding { method: self.method, ..finding });
        }
    }

    pub fn decide(&self, request: &Request) -> Answer {
        Session::new(self.job.policy, self.job.scope).decide(request)
    }

    /// Reports that the artifact gives `answer` where the policy should give another. If the evaluator gives the same
    /// answer, the finding is `unproved`.
    pub(crate) fn report_difference(
        &mut self,
        kind: FindingKind,
        request: &Request,
        answer: &str,
        message: impl Into<String>,
    ) {
        if self.is_full(kind) || self.is_full(FindingKind::Unproved) {
            return;
        }
        let (decided, message) = (self.decide(request), message.into());
        let policy = decided.denial.map_or_else(|| decided.effect.to_string(), describe_denial);
        if policy == answer {
            let message = format!("{message}, such as {request}, which the policy answers alike without a history");
            return self.report(FindingKind::Unproved, message);
        }
        let origins = decided.causes.iter().filter_map(|cause| cause.origin(self.job.policy));
        let rules = origins.map(|origin| origin.span).take(3).collect();
        let witness = Some(Witness { request: request.to_string(), policy, artifact: answer.to_owned() });
        self.push(Finding { witness, rules, ..Finding::new(self.artifact(), kind, message) });
    }

    pub(crate) fn report_allowed(&mut self, request: &Request) {
        self.report_difference(FindingKind::Widens, request, "allow", "it allows what the policy does not");
    }

    /// Reports that the artifact refuses a request of a grant that `coverage.json` calls whole.
    pub(crate) fn report_refused(&mut self, grant: Subject, request: &Request) {
        let verb = request.verb();
        self.refuted.insert((grant, Some(verb)));
        let message = format!("it refuses part of a grant that coverage.json calls {}", self.claimed(grant, verb));
        self.report_difference(FindingKind::Narrows, request, &Effect::Deny.to_string(), message);
    }

    /// Reports a coverage entry that claims a better status than this one.
    pub(crate) fn require_status(
        &mut self,
        subject: Subject,
        verb: impl Into<Option<Verb>>,
        status: Status,
        reason: &str,
    ) {
        let verb = verb.into();
        let Some(claimed) = self.entry(subject, verb).map(|entry| entry.status) else { return };
        if claimed != Status::Elsewhere && claimed < status && self.refuted.insert((subject, verb)) {
            self.report_misstatement(subject, verb, &format!("{status}: {reason}"));
        }
    }

    pub(crate) fn report_misstatement(&mut self, subject: Subject, verb: Option<Verb>, truth: &str) {
        let (what, claimed) = (describe(subject, verb), self.claimed(subject, verb));
        self.report_on(
            FindingKind::Misstates,
            subject,
            format!("coverage.json calls {what} {claimed}, and it is {truth}"),
        );
    }
}

pub(crate) fn describe_denial(denial: Denial) -> String {
    match denial {
        Denial::Kill => "deny with kill".to_owned(),
        Denial::Errno(number) if linux::errnos().values().any(|known| *known == number) => {
            format!("deny with errno {}", linux::errno_name(number))
        }
        Denial::Errno(number) => format!("deny with errno {number}"),
    }
}
