//! A target's account of what became of each statement.

use std::collections::BTreeMap;

use polc_core::policy::{LimitId, Policy, RuleId, Selector, Verb};
use polc_core::region::Region;
use polc_syntax::source::Origin;

/// Something that a target has to account for. Numbers are places in the policy's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Subject {
    Rule(RuleId),
    Limit(LimitId),
    /// The only subject without a verb.
    Setting(usize),
    Credential(usize),
    Unmodelled(usize),
    /// The denial of what nothing grants.
    Default,
}

impl Subject {
    /// That of a rule or a limit.
    pub fn origin(self, policy: &Policy) -> Option<&Origin> {
        match self {
            Self::Rule(index) => Some(&policy.rules[index].origin),
            Self::Limit(index) => Some(&policy.limits[index].origin),
            Self::Setting(_) | Self::Credential(_) | Self::Unmodelled(_) | Self::Default => None,
        }
    }

    pub fn selector(self, policy: &Policy) -> Option<&Selector> {
        match self {
            Self::Rule(index) => Some(&policy.rules[index].selector),
            Self::Limit(index) => Some(&policy.limits[index].selector),
            Self::Setting(_) | Self::Credential(_) | Self::Unmodelled(_) | Self::Default => None,
        }
    }
}

polc_syntax::words! {
    /// Further from the policy is greater.
    pub enum Status {
        Elsewhere = "elsewhere",
        Exact = "exact",
        Snapshot = "snapshot",
        Stricter = "stricter",
        Gap = "gap",
    }
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub status: Status,
    /// A clause in lower case, without a full stop. For a gap, see its leaks.
    pub reason: String,
    pub leaks: Vec<Leak>,
}

/// Requests that the artifact lets through and the policy does not.
#[derive(Clone, Debug)]
pub struct Leak {
    pub cause: Cause,
    pub reason: String,
    /// Never empty. Waivers are held against it, and the witness is taken from it. `None` where no request shows the
    /// gap, as for a `sandbox` setting; a waiver then has to name the whole statement.
    pub requests: Option<Region>,
    /// What would close the gap, other than a waiver or `--accept-gaps`.
    pub ways_out: Vec<String>,
}

/// The leaks of one target that have the same cause are reported together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A wildcard can match inside a grant.
    Wildcard,
    /// A plain path is restricted inside a grant.
    InsideGrant,
    /// A limit of the target that keeps paths open, whichever they are.
    Limit(&'static str),
    /// It has no other name than the leak's reason.
    Other(String),
}

impl Verdict {
    fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), leaks: Vec::new() }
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

    pub fn gap(reason: impl Into<String>, requests: Option<Region>, ways_out: &[&str]) -> Self {
        let reason = reason.into();
        let ways_out = ways_out.iter().map(|way| (*way).to_owned()).collect();
        let leak = Leak { cause: Cause::Other(reason.clone()), reason: reason.clone(), requests, ways_out };
        Self { status: Status::Gap, reason, leaks: vec![leak] }
    }

    #[must_use]
    pub fn caused_by(mut self, cause: &Cause) -> Self {
        for leak in &mut self.leaks {
            leak.cause = cause.clone();
        }
        self
    }
}

#[derive(Clone, Debug, Default)]
pub struct Ledger(BTreeMap<(Subject, Option<Verb>), Verdict>);

impl Ledger {
    /// Of several verdicts on one thing, the one furthest from the policy stands, with the leaks of all.
    pub fn record(&mut self, subject: Subject, verb: impl Into<Option<Verb>>, verdict: Verdict) {
        let standing =
            self.0.entry((subject, verb.into())).or_insert_with(|| Verdict::new(verdict.status, &verdict.reason));
        if verdict.status > standing.status {
            (standing.status, standing.reason) = (verdict.status, verdict.reason);
        }
        standing.leaks.extend(verdict.leaks);
    }

    pub fn get(&self, subject: Subject, verb: impl Into<Option<Verb>>) -> Option<&Verdict> {
        self.0.get(&(subject, verb.into()))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&(Subject, Option<Verb>), &Verdict)> {
        self.0.iter()
    }

    pub fn has_gap(&self) -> bool {
        self.0.values().any(|verdict| verdict.status == Status::Gap)
    }

    pub fn reword(&mut self, change: fn(&str) -> String) {
        self.0.values_mut().for_each(|verdict| verdict.reason = change(&verdict.reason));
    }

    pub fn absorb(&mut self, other: Ledger) {
        other.0.into_iter().for_each(|((subject, verb), verdict)| self.record(subject, verb, verdict));
    }
}
