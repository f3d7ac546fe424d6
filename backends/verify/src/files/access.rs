//! What an artifact allows on a path.

use polc_targets::files::Rights;

use super::tree_view::FileKind;

/// The rights on a path, and on the names beneath it that the artifact does not treat otherwise.
#[derive(Clone, Copy, Default)]
pub struct PathRights {
    pub itself: Rights,
    pub beneath: Rights,
}

impl PathRights {
    pub fn all(self) -> Rights {
        self.itself | self.beneath
    }
}

/// The meaning of an artifact's file rules.
pub trait FileAccess {
    const MECHANISM: Mechanism;

    /// The paths at which the rights can change.
    fn paths(&self) -> impl Iterator<Item = &str>;

    /// An over-approximation: the verbs of which the artifact allows some part.
    fn possibly(&self, path: &str, kind: FileKind) -> PathRights;

    /// An under-approximation: the verbs that the artifact allows in full.
    fn surely(&self, path: &str, kind: FileKind) -> PathRights;

    /// Whether an entry of the directory can take another name there, whatever rights that name has.
    fn renames_in(&self, _directory: &str) -> bool {
        false
    }
}

/// How an artifact enforces file rules.
#[derive(Clone, Copy, PartialEq)]
pub enum Mechanism {
    /// Rights only add up along a path.
    Additive,
    /// What is mounted can be read, and what can be written can be deleted.
    Mounts,
    /// Mounts within an image, all of which is granted.
    Image,
}
