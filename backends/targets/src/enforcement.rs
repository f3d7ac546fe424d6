//! The coverage entries that one target records while it lowers a policy.

use std::collections::BTreeMap;

use polc_core::policy::Verb;
use polc_core::region::Region;

use crate::coverage::Status;
use crate::gap_cause::GapCause;
use crate::subject::Subject;

/// How a target enforces one statement, for one verb.
#[derive(Clone, Debug)]
pub struct Enforcement {
    pub status: Status,
    /// A clause in lower case, without a full stop. For a gap, each of `gaps` has its own reason.
    pub reason: String,
    pub gaps: Vec<Gap>,
}

/// Requests that the artifact lets through and the policy does not.
#[derive(Clone, Debug)]
pub struct Gap {
    pub cause: GapCause,
    pub reason: String,
    /// The requests, of which there is at least one. Waivers are subtracted from them, and the witness is one of them.
    /// `None` if no request shows the gap, as for a `sandbox` setting; a waiver must then name the whole statement.
    pub requests: Option<Region>,
    /// What would close the gap, other than a waiver or `--accept-gaps`.
    pub remedies: Vec<String>,
}

impl Enforcement {
    fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), gaps: Vec::new() }
    }

    pub fn exact() -> Self {
        Self::new(Status::Exact, "enforced as written")
    }

    pub fn stricter(reason: impl Into<String>) -> Self {
        Self::new(Status::Stricter, reason)
    }

    pub fn snapshot(reason: impl Into<String>) -> Self {
        Self::new(Status::Snapshot, reason)
    }

    pub fn elsewhere(reason: impl Into<String>) -> Self {
        Self::new(Status::Elsewhere, reason)
    }

    /// A gap whose reason is the wording of its cause.
    pub fn gap(cause: GapCause, requests: Option<Region>, remedies: &[&str]) -> Self {
        Self::detailed_gap(cause, cause.to_string(), requests, remedies)
    }

    /// A gap whose reason says more than its cause, such as which path is open.
    pub(crate) fn detailed_gap(cause: GapCause, reason: String, requests: Option<Region>, remedies: &[&str]) -> Self {
        let remedies = remedies.iter().map(|remedy| (*remedy).to_owned()).collect();
        let gap = Gap { cause, reason: reason.clone(), requests, remedies };
        Self { status: Status::Gap, reason, gaps: vec![gap] }
    }
}

/// One target's [`Enforcement`] of each subject and verb. A `sandbox` setting has no verb.
#[derive(Clone, Debug, Default)]
pub struct CoverageEntries(BTreeMap<(Subject, Option<Verb>), Enforcement>);

impl CoverageEntries {
    /// If a subject and verb are recorded several times, the status furthest from the policy is kept, with all the
    /// gaps.
    pub fn record(&mut self, subject: Subject, verb: impl Into<Option<Verb>>, enforcement: Enforcement) {
        let current = self
            .0
            .entry((subject, verb.into()))
            .or_insert_with(|| Enforcement::new(enforcement.status, &enforcement.reason));
        if enforcement.status > current.status {
            (current.status, current.reason) = (enforcement.status, enforcement.reason);
        }
        current.gaps.extend(enforcement.gaps);
    }

    pub fn get(&self, subject: Subject, verb: impl Into<Option<Verb>>) -> Option<&Enforcement> {
        self.0.get(&(subject, verb.into()))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&(Subject, Option<Verb>), &Enforcement)> {
        self.0.iter()
    }

    pub fn has_gap(&self) -> bool {
        self.0.values().any(|enforcement| enforcement.status == Status::Gap)
    }

    pub fn merge(&mut self, other: CoverageEntries) {
        for ((subject, verb), enforcement) in other.0 {
            self.record(subject, verb, enforcement);
        }
    }
}
