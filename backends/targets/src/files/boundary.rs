//! The paths at which file statements start to apply, with the rights that hold there.

use std::collections::BTreeMap;

use super::Rights;
use crate::subject::Subject;
use crate::tree::Entry;

pub type Boundaries = BTreeMap<String, Boundary>;

#[derive(Clone, Debug)]
pub struct Boundary {
    pub rights: Rights,
    /// The rights in the directory that holds it.
    pub above: Rights,
    pub found: Found,
    /// The grants that start here, each with its verbs.
    pub grants: Vec<(Subject, Rights)>,
    /// The restrictions that start here, and the grants whose `except` does.
    pub restrictions: Vec<(Subject, Rights)>,
    /// The verbs that a restriction holds for, whether or not they are granted.
    pub(super) restricted: Rights,
    /// What the policy allows under this name and not under another.
    pub(super) lost_to_links: Rights,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// There is no tree.
    Unknown,
    Missing,
    Entry(Entry),
}

/// What a target makes of a mark beneath another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// The deeper one's rights stand, as with mounts.
    Replaces,
    /// Rights only add up, so the target asks [`NestedRestrictions`] where it can give them, and what then gets through.
    Adds,
}

impl Boundary {
    pub fn gained(&self) -> Rights {
        self.rights - self.above
    }

    pub fn lost(&self) -> Rights {
        self.above - self.rights
    }
}
