//! What a verification is given, and what it gives back.

use std::collections::BTreeMap;

use polc_core::policy::TargetName;
use polc_syntax::source::Span;
use polc_targets::coverage::Coverage;
use polc_targets::job::Artifact;

/// What a build left in a directory.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub files: &'a BTreeMap<String, Artifact>,
    pub coverage: &'a Coverage,
    /// The directory's path within `--root`, if it lies there. No snapshot can include the directory.
    pub path_in_root: Option<&'a str>,
}

#[derive(Default)]
pub struct Report {
    pub artifacts: Vec<CheckedArtifact>,
    pub findings: Vec<Finding>,
    /// For each target, how many coverage entries have a gap that is excused in each way.
    pub gaps: BTreeMap<(TargetName, Excuse), usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct CheckedArtifact {
    pub name: &'static str,
    pub target: TargetName,
    pub method: Method,
}

polc_syntax::words! {
    /// What an artifact was compared with.
    pub enum Method {
        /// What the verifier derives from the policy by itself.
        Policy = "policy",
        /// The policy for some parts of the artifact, and only a fresh build for the others.
        Mixed = "mixed",
        /// What the target emits now. That shows an edit, and no fault of the target.
        FreshBuild = "fresh-build",
    }
}

/// Why a gap is not a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    Waived,
    ClosedBy(TargetName),
    Accepted,
}

polc_syntax::words! {
    pub enum FindingKind {
        /// The artifact allows more than the policy or the baseline.
        Widens = "widens",
        /// The artifact refuses what `coverage.json` promises, or refuses in another way than the policy says.
        Narrows = "narrows",
        /// `coverage.json` is wrong, or does not match the directory.
        Misstates = "misstates",
        Unproved = "unproved",
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub artifact: &'static str,
    pub kind: FindingKind,
    pub message: String,
    pub witness: Option<Witness>,
    /// The statements concerned.
    pub rules: Vec<Span>,
    /// The comparison that gave the finding. It is never [`Method::Mixed`].
    pub method: Method,
}

impl Finding {
    /// A finding without a witness or a statement.
    pub fn new(artifact: &'static str, kind: FindingKind, message: impl Into<String>) -> Self {
        Self { artifact, kind, message: message.into(), witness: None, rules: Vec::new(), method: Method::Policy }
    }
}

/// A request, with the reference evaluator's answer and the artifact's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Witness {
    pub request: String,
    pub policy: String,
    pub artifact: String,
}
