//! The repository's files whose text OpenCode puts into its settings, in the place of `{file:PATH}`.

use std::collections::BTreeMap;

use polc_formats::context;

use super::files::AgentFiles;
use super::table::{self, Keys};
use super::value::Value;
use crate::disk::DiskError;
use crate::disk::snapshot::{join, parent};

/// Each file with the settings that name it. A prompt's file is left out, since it is prose.
pub fn find<'f>(side: &'f AgentFiles) -> Result<BTreeMap<String, &'f String>, DiskError> {
    let mut found = BTreeMap::new();
    for (name, kind) in side.kinds.iter().filter(|(_, kind)| kind.keys == table::OPENCODE.keys) {
        let settings = side.settings(name, *kind)?;
        let mut paths = Vec::new();
        match &settings.root {
            Some(root) => add_paths(kind.keys, &mut Vec::new(), root, &mut paths),
            // A substitution may stand where JSON allows none.
            None => paths.extend(context::substituted_files(&settings.text)),
        }
        found.extend(paths.into_iter().map(|path| (join(parent(name), path), name)));
    }
    Ok(found)
}

fn add_paths<'v>(keys: Keys, path: &mut Vec<String>, value: &'v Value, found: &mut Vec<&'v str>) {
    found.extend(value.as_text().into_iter().flat_map(context::substituted_files));
    for item in value.items() {
        add_paths(keys, path, item, found);
    }
    for (key, child) in value.entries() {
        found.extend(context::substituted_files(key));
        path.push(key.clone());
        if keys.counts(path) {
            add_paths(keys, path, child, found);
        }
        path.pop();
    }
}
