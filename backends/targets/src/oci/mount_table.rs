//! A table of planned mounts, by mount point.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use polc_core::policy::Verb;

use crate::files::Rights;
use crate::path_map::nearest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum FileKind {
    Directory,
    File,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// What the host has under the same name. Without a tree its kind may be unknown.
    Host(Option<FileKind>),
    /// What the image has under the same name.
    Image,
    /// A private directory, which draws on the size of this scratch directory.
    Scratch(String),
    /// An empty file or directory that hides what is there.
    Mask(FileKind),
}

/// One mount. Its rights are what the kernel allows there, down to the next mount.
#[derive(Clone, Debug)]
pub struct PlannedMount {
    pub content: Content,
    pub rights: Rights,
}

pub type MountTable = BTreeMap<String, PlannedMount>;

/// Whether a runtime that finds no mount point at a path would make one on the host.
pub(crate) fn is_in_writable_bind(mount_table: &MountTable, path: &str) -> bool {
    let outer = path::parent(path).and_then(|parent| nearest(mount_table, parent));
    outer.is_some_and(|outer| matches!(outer.content, Content::Host(_)) && outer.rights.has(Verb::Write))
}

pub(crate) fn image_rights() -> Rights {
    [Verb::Read, Verb::Exec].into_iter().collect()
}
