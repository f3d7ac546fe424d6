//! A set of paths that is given by the mounts, such as all that can be written.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use polc_core::region::Region;

use crate::path_map::{beneath, nearest};

/// For each mount point, whether it and what is beneath it are members, until a deeper mount point.
pub(crate) struct PathSet(pub BTreeMap<String, bool>);

impl PathSet {
    pub fn contains(&self, path: &str) -> bool {
        nearest(&self.0, path) == Some(&true)
    }

    /// Whether some member is at or beneath the path.
    pub fn meets(&self, path: &str) -> bool {
        self.contains(path) || beneath(&self.0, path).any(|(_, is_member)| *is_member)
    }

    pub(crate) fn has_boundary_at(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    /// The members whose directories are not members.
    pub fn tops(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|path| self.contains(path) && self.changes_at(path))
    }

    fn changes_at(&self, path: &str) -> bool {
        self.contains(path) != path::parent(path).is_some_and(|parent| self.contains(parent))
    }

    /// The members at and beneath a directory.
    pub fn within(&self, directory: &str) -> Region {
        let changes = |top| beneath(&self.0, top).map(|(path, _)| &**path).filter(|path| self.changes_at(path));
        let tops = std::iter::once(directory).chain(changes(directory)).filter(|top| self.contains(top));
        Region::any(tops.map(|top| {
            let holes = changes(top).filter(|path| !self.contains(path));
            Region::tree(top).without(&Region::any(holes.map(Region::tree)))
        }))
    }
}
