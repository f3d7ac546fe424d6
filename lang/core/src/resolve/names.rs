//! The built-in params, and the other names that a param or a let cannot have.

use std::collections::BTreeMap;

use polc_syntax::text::Word;

use super::ResolveError;
use crate::pattern::path::{self, Anchors};
use crate::policy::Input;

pub const BUILT_IN_PARAMS: [(&str, &str); 2] = [("workspace", "/workspace"), ("home", "/home/agent")];

/// Why a param or a let cannot have this name.
pub(crate) fn why_unavailable(name: &str) -> Option<String> {
    if BUILT_IN_PARAMS.iter().any(|(built_in, _)| *built_in == name) {
        Some(format!("`{name}` is built in; give it a value with `--set {name}=…`"))
    } else if Input::from_word(name).is_some() || matches!(name, "true" | "false" | "null") {
        Some(format!("`{name}` already has a meaning in conditions"))
    } else {
        (!name.starts_with(char::is_lowercase))
            .then(|| format!("`{name}` would read as a variable or a constant; start it with a small letter"))
    }
}

pub fn anchors(settings: &BTreeMap<String, String>) -> Result<Anchors, ResolveError> {
    let [workspace, home] = BUILT_IN_PARAMS.map(|(name, default)| {
        let value = settings.get(name).map_or(default, String::as_str);
        let is_valid = value.starts_with('/') && !value.contains('\0') && !value.split('/').any(|part| part == "..");
        is_valid
            .then(|| path::join("/", value))
            .ok_or_else(|| ResolveError::InvalidAnchor { name, value: value.to_owned() })
    });
    Ok(Anchors { workspace: workspace?, home: home? })
}
