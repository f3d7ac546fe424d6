//! The baseline: the findings that a project had when it adopted polc, and that fail no check.

use std::collections::BTreeSet;

use polc_syntax::text;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

use super::error::Mistake;

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    version: Version,
    pub findings: BTreeSet<KnownFinding>,
}

/// All three must match, so an entry excuses only what a reviewer of the file takes it for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownFinding {
    /// From the project's root.
    pub file: String,
    /// Text, since another release of polc may have other checks.
    pub code: String,
    pub fingerprint: String,
}

#[derive(Serialize)]
struct Version(u32);

impl Default for Version {
    fn default() -> Self {
        Self(VERSION)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            VERSION => Ok(Self::default()),
            other => Err(D::Error::custom(format!("this polc reads version {VERSION} of a baseline, and not {other}"))),
        }
    }
}

impl Baseline {
    pub fn of(findings: impl IntoIterator<Item = KnownFinding>) -> Self {
        Self { version: Version::default(), findings: findings.into_iter().collect() }
    }

    pub(super) fn parse(text: &str) -> Result<Self, Mistake> {
        /// The version is read first, since another one may have other keys.
        #[derive(Deserialize)]
        struct Header {
            #[serde(rename = "version")]
            _version: Version,
        }
        from_json::<Header>(text)?;
        from_json(text)
    }

    pub(super) fn text(&self) -> String {
        text::json(self, true)
    }
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    serde_json::from_str(text).map_err(|error| {
        let (line, column, message) = (error.line(), error.column(), error.to_string());
        let message = message.strip_suffix(&format!(" at line {line} column {column}")).unwrap_or(&message);
        Mistake { line: line.max(1), column: column.max(1), message: text::shorten(message, 200) }
    })
}
