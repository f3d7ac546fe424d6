//! The paths at which file statements start to apply, with the rights that hold there.

use std::collections::BTreeMap;

use super::Rights;
use crate::subject::Subject;
use crate::tree::Entry;

pub type Boundaries = BTreeMap<String, Boundary>;

/// A path at which some statement starts to apply.
#[derive(Clone, Debug)]
pub struct Boundary {
    pub rights: Rights,
    /// The rights in the parent directory.
    pub above: Rights,
    pub found: Found,
    /// The grants that start here, each with its verbs.
    pub grants: Vec<(Subject, Rights)>,
    /// The restrictions that start here, and the grants whose `except` starts here.
    pub restrictions: Vec<(Subject, Rights)>,
    /// The verbs that a restriction applies to, whether or not they are granted.
    pub(super) restricted: Rights,
    /// The verbs that the policy allows under this name, and refuses under another name that leads here.
    pub(super) lost_to_links: Rights,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// There is no tree.
    Unknown,
    Missing,
    Entry(Entry),
}

/// How a target treats a boundary beneath another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// The rights of the deeper boundary replace those above it, as with mounts.
    Replaces,
    /// Rights only add up, as in Landlock. The target asks `NestedRestrictions` where it can give them, and what then
    /// gets through.
    Adds,
}

impl Boundary {
    pub(crate) fn gained(&self) -> Rights {
        self.rights - self.above
    }

    pub fn lost(&self) -> Rights {
        self.above - self.rights
    }
}
