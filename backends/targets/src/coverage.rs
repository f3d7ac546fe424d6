//! `coverage.json`: how a build was made, and how each target enforces each statement.

use std::collections::BTreeMap;

use polc_core::policy::{TargetName, Verb};
use serde::{Deserialize, Serialize};

use crate::job::Options;
use crate::subject::Subject;

pub const FILE_NAME: &str = "coverage.json";
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Coverage {
    pub version: u32,
    pub options: Options,
    pub params: BTreeMap<String, String>,
    /// The files that the build wrote beside `coverage.json`.
    pub files: Vec<String>,
    pub targets: BTreeMap<TargetName, TargetSummary>,
    pub rules: Vec<Entry>,
}

/// What one target says of its artifacts as a whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetSummary {
    pub assumptions: Vec<String>,
    pub baseline: Vec<String>,
    pub requires: Vec<String>,
    pub warnings: Vec<String>,
    /// What stops working because the artifact is stricter than the policy.
    #[serde(rename = "losses", default, skip_serializing_if = "Vec::is_empty")]
    pub limitations: Vec<String>,
}

polc_syntax::words! {
    pub enum Kind {
        Rule = "rule",
        Limit = "limit",
        Setting = "setting",
        Credential = "credential",
        Unmodelled = "unmodelled",
        Default = "default",
    }
}

/// The coverage of one statement, for one of its verbs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// `None` in an entry that was read from `coverage.json`, since an id holds only for the policy that was built.
    #[serde(skip)]
    pub subject: Option<Subject>,
    pub kind: Kind,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub text: String,
    pub verb: Option<Verb>,
    pub targets: BTreeMap<TargetName, TargetEntry>,
}

/// One target's part of an [`Entry`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetEntry {
    pub status: Status,
    pub reason: String,
    /// A request that gets through a gap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_by: Option<TargetName>,
    /// The `because` of the waivers that accept a gap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waived: Option<String>,
}

impl TargetEntry {
    /// Whether this is a gap that no other target closes and no waiver accepts.
    pub fn is_open_gap(&self) -> bool {
        self.status == Status::Gap && self.closed_by.is_none() && self.waived.is_none()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("this polc reads version {VERSION} of the format, not version {0}")]
    Version(u32),
}

impl Coverage {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_str(text)?;
        if version != VERSION {
            return Err(ParseError::Version(version));
        }
        Ok(serde_json::from_str(text)?)
    }

    /// The verbs that none of the deployed targets governs.
    pub fn unenforced(&self, deployed: impl Fn(TargetName) -> bool) -> Vec<Verb> {
        let is_enforced = |entry: &Entry| {
            entry.targets.iter().any(|(target, own)| deployed(*target) && own.status != Status::Elsewhere)
        };
        self.rules
            .iter()
            .filter(|entry| entry.kind == Kind::Default && !is_enforced(entry))
            .filter_map(|entry| entry.verb)
            .collect()
    }
}

impl Entry {
    /// `policy.pol:3`, safe to print.
    pub fn location(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", polc_syntax::text::visible(file)),
            _ => "the default denial".to_owned(),
        }
    }
}

polc_syntax::words! {
    /// How a target enforces a statement. A status that is further from the policy compares greater.
    pub enum Status {
        Elsewhere = "elsewhere",
        Exact = "exact",
        Snapshot = "snapshot",
        Stricter = "stricter",
        Gap = "gap",
    }
}

/// The longest text of a statement in `coverage.json`, in characters.
pub const LONGEST_TEXT: usize = 400;
