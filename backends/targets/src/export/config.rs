//! What a tool is told to let through, in terms that all the exports share.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Resource, Verb};

use super::network::{Destination, RequestFilter};
use crate::account::Account;
use crate::files::Rights;
use crate::oci::mount_table::FileKind;
use crate::path_map::nearest;

/// Whatever a tool has no setting for stays empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SandboxConfig {
    pub paths: PathTable,
    /// The symbolic links that the sandbox's own root has, each with its text.
    pub links: BTreeMap<String, String>,
    pub allowed_hosts: BTreeMap<Destination, RequestFilter>,
    /// They win over `doors`.
    pub denied_hosts: BTreeSet<Destination>,
    pub variables: BTreeSet<String>,
    pub limits: BTreeMap<Resource, u64>,
    pub account: Option<Account>,
    /// Where the command starts.
    pub directory: String,
}

/// Each holds until a deeper one.
pub type PathTable = BTreeMap<String, PathAccess>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathAccess {
    /// What the host has under the same name.
    Host(Rights),
    /// A private, writable directory of at most this many bytes.
    Scratch(Option<u64>),
    Mask(FileKind),
}

impl PathAccess {
    pub fn host(is_writable: bool) -> Self {
        Self::Host(if is_writable { Rights::WRITABLE } else { Rights::READABLE })
    }

    pub fn rights(self) -> Rights {
        match self {
            Self::Host(rights) => rights,
            Self::Scratch(_) => Rights::WRITABLE,
            Self::Mask(_) => Rights::NONE,
        }
    }

    pub fn is_writable(self) -> bool {
        self.rights().has(Verb::Write)
    }
}

pub fn rights_at(paths: &PathTable, path: &str) -> Rights {
    nearest(paths, path).map_or(Rights::NONE, |access| access.rights())
}

/// What a path would have without a place of its own.
pub fn rights_above(paths: &PathTable, name: &str) -> Rights {
    path::parent(name).map_or(Rights::NONE, |parent| rights_at(paths, parent))
}

/// `UID:GID`.
pub fn account_of(text: &str) -> Option<Account> {
    let (uid, gid) = text.split_once(':')?;
    Some(Account { uid: uid.parse().ok()?, gid: gid.parse().ok()? })
}

/// A rule goes by name, so renaming a directory above a restricted path would take that path out from under it.
/// These are the directories that `verb` would let be removed, or be made as a link.
pub fn pinned(paths: &PathTable, verb: Verb) -> BTreeSet<&str> {
    let narrows = |(name, access): &(&String, &PathAccess)| !(rights_above(paths, name) - access.rights()).is_empty();
    let above = paths.iter().filter(narrows).flat_map(|(name, _)| path::ancestors(name));
    above.filter(|name| rights_at(paths, name).has(verb)).collect()
}
