//! `coverage.json`: how a build was made, and what became of every statement.

use std::collections::BTreeMap;

use polc_core::policy::{TargetName, Verb};
use serde::{Deserialize, Serialize};

use crate::job::Options;
use crate::ledger::Status;

pub const FILE_NAME: &str = "coverage.json";
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Coverage {
    pub version: u32,
    pub options: Options,
    pub params: BTreeMap<String, String>,
    /// All that the build wrote beside this file.
    pub files: Vec<String>,
    pub targets: BTreeMap<TargetName, Terms>,
    pub rules: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub assumptions: Vec<String>,
    pub baseline: Vec<String>,
    pub requires: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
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

/// One statement, for one of its verbs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub text: String,
    pub verb: Option<Verb>,
    pub targets: BTreeMap<TargetName, Account>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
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

impl Coverage {
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if version != VERSION {
            return Err(format!("this polc reads version {VERSION} of the format, not version {version}"));
        }
        serde_json::from_str(text).map_err(|error| error.to_string())
    }

    /// The verbs that none of these targets governs.
    pub fn unenforced(&self, deployed: impl Fn(TargetName) -> bool) -> Vec<Verb> {
        let is_enforced = |entry: &Entry| {
            entry.targets.iter().any(|(target, account)| deployed(*target) && account.status != Status::Elsewhere)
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
    pub fn place(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", polc_syntax::text::visible(file)),
            _ => "the default denial".to_owned(),
        }
    }
}
