//! Look-ups in a map whose keys are absolute paths.

use std::collections::BTreeMap;

use polc_core::pattern::path;

/// The value at the longest key that is the path or a directory above it.
pub fn nearest<'m, T>(map: &'m BTreeMap<String, T>, path: &str) -> Option<&'m T> {
    path::ancestors(path).find_map(|key| map.get(key))
}

/// The entries strictly beneath a directory, parents first.
pub fn beneath<'m, T>(
    map: &'m BTreeMap<String, T>,
    directory: &str,
) -> impl Iterator<Item = (&'m String, &'m T)> + use<'m, T> {
    let prefix = path::child(directory, "");
    map.range(prefix.clone()..).take_while(move |(key, _)| key.starts_with(&prefix)).filter(|(key, _)| *key != "/")
}

/// The name that a path within `from` has once that directory is called `to`. Neither directory is the root.
pub(crate) fn rebase(name: &str, from: &str, to: &str) -> Option<String> {
    path::is_within(name, from).then(|| format!("{to}{}", &name[from.len()..]))
}
