//! The pins file, which holds a digest of each tool's definition.

use std::collections::BTreeMap;

use polc_syntax::text;
use serde::{Deserialize, Serialize};

use super::json::Object;
use crate::monitor::{ExactJsonError, exact, raw};
use crate::system::sha256;

const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum PinsError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("this polc reads version {VERSION} of it, not version {0}")]
    Version(u32),
}

/// The digest of each tool's whole definition, by its name.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pins {
    pub(super) polc_pins: u32,
    pub(super) tools: BTreeMap<String, String>,
}

/// The digest of a tool's definition, which does not depend on the order of keys or on spacing.
pub(crate) fn digest(tool: &Object) -> Result<String, ExactJsonError> {
    exact(&raw(tool)).map(|definition| sha256(definition.to_string()))
}

impl Pins {
    pub(super) fn of(tools: &[Object]) -> Result<Self, ExactJsonError> {
        let pin = |tool: &Object| Ok((tool.get("name").unwrap_or_default(), digest(tool)?));
        Ok(Self { polc_pins: VERSION, tools: tools.iter().map(pin).collect::<Result<_, ExactJsonError>>()? })
    }

    pub fn parse(text: &str) -> Result<Self, PinsError> {
        match serde_json::from_str(text)? {
            pins @ Self { polc_pins: VERSION, .. } => Ok(pins),
            Self { polc_pins, .. } => Err(PinsError::Version(polc_pins)),
        }
    }

    pub fn text(&self) -> String {
        text::json(self, true)
    }
}
