//! What a reader reports to. Every request passes through the evaluator here before it becomes a finding.

use std::collections::{BTreeMap, HashSet};

use polc_core::eval::{Answer, Session};
use polc_core::linux;
use polc_core::policy::{Denial, Effect, TargetName, Verb};
use polc_core::request::Request;
use polc_syntax::text;
use polc_targets::coverage::{self, Account};
use polc_targets::files::Rights;
use polc_targets::job::{Artifact, Job};
use polc_targets::ledger::{Status, Subject};
use polc_targets::standing::Standing;
use polc_targets::waivers::Waivers;
use serde::de::DeserializeOwned;

use super::accounts::Claims;
use super::gaps::Gap;
use super::{Finding, Kind, Output, Witness};

/// Of each kind, for one artifact. Each costs a pass over the whole policy.
pub const MOST_FINDINGS: usize = 10;

pub struct Audit<'a> {
    pub job: &'a Job<'a>,
    pub output: Output<'a>,
    pub claims: &'a Claims<'a>,
    pub target: TargetName,
    pub waivers: Waivers,
    /// The artifacts so far. Findings are about the last.
    pub read: Vec<&'static str>,
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    /// What the artifact may allow at each path and beneath it, until a deeper one.
    pub open: BTreeMap<String, Rights>,
    /// The statements of a governed verb that the target rightly leaves to something else.
    pub delegated: HashSet<(Subject, Option<Verb>)>,
    disproved: HashSet<(Subject, Option<Verb>)>,
}

impl<'a> Audit<'a> {
    pub fn new(job: &'a Job<'a>, output: Output<'a>, claims: &'a Claims<'a>, target: TargetName) -> Self {
        Self {
            job,
            output,
            claims,
            target,
            waivers: Waivers::new(job, target),
            read: Vec::new(),
            findings: Vec::new(),
            gaps: Vec::new(),
            open: BTreeMap::new(),
            delegated: HashSet::new(),
            disproved: HashSet::new(),
        }
    }

    pub fn artifact(&self) -> &'static str {
        self.read.last().copied().unwrap_or(coverage::FILE_NAME)
    }

    /// Turns to an artifact. `None`, with a finding, if it is not there.
    pub fn bytes(&mut self, name: &'static str) -> Option<&'a [u8]> {
        self.read.push(name);
        if let Some(Artifact::File(bytes)) = self.output.files.get(name) {
            return Some(bytes);
        }
        self.report(Kind::Unproved, "it is missing, or not a regular file");
        None
    }

    pub fn text(&mut self, name: &'static str) -> Option<&'a str> {
        let text = str::from_utf8(self.bytes(name)?).map_err(|_| "it is not UTF-8 text".to_owned());
        let has_mark = text.as_ref().is_ok_and(|text| text.starts_with('\u{feff}'));
        self.understood(if has_mark { Err("it starts with a byte-order mark".to_owned()) } else { text })
    }

    pub fn json<T: DeserializeOwned>(&mut self, name: &'static str) -> Option<T> {
        let parsed = serde_json::from_str(self.text(name)?);
        self.understood(parsed.map_err(|error| error.to_string()))
    }

    /// What a reader cannot make sense of is never counted as safe.
    pub fn understood<T>(&mut self, outcome: Result<T, String>) -> Option<T> {
        outcome.map_err(|reason| self.report(Kind::Unproved, text::shorten(&reason, 300))).ok()
    }

    pub fn standing(&self, verb: Verb) -> Standing<'a> {
        Standing::new(self.job.policy, self.job.scope, verb)
    }

    pub fn account(&self, subject: Subject, verb: Option<Verb>) -> Option<&'a Account> {
        self.claims.entries.get(&(subject, verb))?.targets.get(&self.target)
    }

    /// A statement without an entry is held to `exact`.
    pub fn claimed(&self, subject: Subject, verb: impl Into<Option<Verb>>) -> Status {
        self.account(subject, verb.into()).map_or(Status::Exact, |account| account.status)
    }

    /// Whether `coverage.json` says that nothing of a grant is lost, and nothing has shown otherwise yet.
    pub fn is_promised(&self, grant: Subject, verb: Verb) -> bool {
        matches!(self.claimed(grant, verb), Status::Exact | Status::Snapshot)
            && !self.disproved.contains(&(grant, Some(verb)))
    }

    pub fn is_full(&self, kind: Kind) -> bool {
        let artifact = self.artifact();
        self.findings.iter().filter(|it| it.kind == kind && it.artifact == artifact).count() >= MOST_FINDINGS
    }

    /// A finding that no request of the policy language shows.
    pub fn report(&mut self, kind: Kind, message: impl Into<String>) {
        self.report_on(kind, Subject::Default, message);
    }

    pub fn report_on(&mut self, kind: Kind, subject: Subject, message: impl Into<String>) {
        let rules = self.claims.spans.get(&subject).copied().into_iter().collect();
        self.push(Finding { artifact: self.artifact(), kind, message: message.into(), witness: None, rules });
    }

    pub fn push(&mut self, finding: Finding) {
        if !self.is_full(finding.kind) {
            self.findings.push(finding);
        }
    }

    pub fn decide(&self, request: &Request) -> Answer {
        Session::new(self.job.policy, self.job.scope).decide(request)
    }

    /// The artifact gives this answer, and the reader holds that the policy gives another.
    pub fn differs(&mut self, kind: Kind, request: &Request, answer: &str, message: impl Into<String>) {
        if self.is_full(kind) || self.is_full(Kind::Unproved) {
            return;
        }
        let (decided, message) = (self.decide(request), message.into());
        let policy = decided.denial.map_or_else(|| decided.effect.to_string(), denial);
        if policy == answer {
            let message = format!("{message}, such as {request}, which the policy answers alike without a history");
            return self.report(Kind::Unproved, message);
        }
        let origins = decided.causes.iter().filter_map(|cause| cause.origin(self.job.policy));
        let rules = origins.map(|origin| origin.span).take(3).collect();
        let witness = Some(Witness { request: request.to_string(), policy, artifact: answer.to_owned() });
        self.push(Finding { artifact: self.artifact(), kind, message, witness, rules });
    }

    pub fn allows(&mut self, request: &Request) {
        self.differs(Kind::Widens, request, "allow", "it allows what the policy does not");
    }

    /// The artifact refuses a request of a grant that is promised.
    pub fn refuses(&mut self, grant: Subject, request: &Request) {
        let verb = request.verb();
        self.disproved.insert((grant, Some(verb)));
        let message = format!("it refuses part of a grant that coverage.json calls {}", self.claimed(grant, verb));
        self.differs(Kind::Narrows, request, &Effect::Deny.to_string(), message);
    }

    /// The status of a statement is no better than this.
    pub fn derive(&mut self, subject: Subject, verb: impl Into<Option<Verb>>, status: Status, reason: &str) {
        let verb = verb.into();
        let Some(claimed) = self.account(subject, verb).map(|account| account.status) else { return };
        if claimed != Status::Elsewhere && claimed < status && self.disproved.insert((subject, verb)) {
            self.misstated(subject, verb, &format!("{status}: {reason}"));
        }
    }

    pub fn misstated(&mut self, subject: Subject, verb: Option<Verb>, truth: &str) {
        let (what, claimed) = (describe(subject, verb), self.claimed(subject, verb));
        self.report_on(Kind::Misstates, subject, format!("coverage.json calls {what} {claimed}, and it is {truth}"));
    }
}

pub fn describe(subject: Subject, verb: Option<Verb>) -> String {
    match (subject, verb) {
        (Subject::Default, Some(verb)) => format!("the default denial of `{verb}`"),
        (_, Some(verb)) => format!("`{verb}` in this statement"),
        (_, None) => "this setting".to_owned(),
    }
}

pub fn denial(denial: Denial) -> String {
    match denial {
        Denial::Kill => "deny with kill".to_owned(),
        Denial::Errno(number) if linux::errnos().values().any(|known| *known == number) => {
            format!("deny with errno {}", linux::errno_name(number))
        }
        Denial::Errno(number) => format!("deny with errno {number}"),
    }
}
