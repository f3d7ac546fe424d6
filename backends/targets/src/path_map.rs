//! Queries on maps whose keys are absolute paths.

use std::collections::BTreeMap;
use std::ops::Bound;

use polc_core::pattern::path;

/// The value at a path, or else at the nearest directory above it.
pub fn nearest<'m, T>(map: &'m BTreeMap<String, T>, path: &str) -> Option<&'m T> {
    path::ancestors(path).find_map(|path| map.get(path))
}

/// The entries strictly beneath a directory, parents first.
pub fn beneath<'m, T>(
    map: &'m BTreeMap<String, T>,
    directory: &str,
) -> impl Iterator<Item = (&'m String, &'m T)> + use<'m, T> {
    // `0` is the character after the separator.
    let [first, end] = ['/', '0'].map(|last| Bound::Excluded(format!("{}{last}", path::subject(directory))));
    map.range((first, end))
}
