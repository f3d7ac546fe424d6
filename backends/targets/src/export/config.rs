//! The configuration of another tool's sandbox, in terms that all the exports share.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Resource, Verb};

use super::network::{Destination, RequestFilter};
use crate::account::Account;
use crate::files::Rights;
use crate::oci::mount_table::FileKind;
use crate::path_map::nearest;

/// A field stays empty if the tool has no setting for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SandboxConfig {
    pub paths: PathTable,
    /// The symbolic links that the sandbox's own root has, each with its text.
    pub links: BTreeMap<String, String>,
    pub allowed_hosts: BTreeMap<Destination, RequestFilter>,
    /// These win over `allowed_hosts`.
    pub denied_hosts: BTreeSet<Destination>,
    pub variables: BTreeSet<String>,
    pub limits: BTreeMap<Resource, u64>,
    pub account: Option<Account>,
    /// Where the command starts.
    pub directory: String,
}

/// Each entry applies to its path and beneath it, down to the next entry.
pub(crate) type PathTable = BTreeMap<String, PathAccess>;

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

/// The rights that a path would have without an entry of its own.
pub(crate) fn rights_above(paths: &PathTable, name: &str) -> Rights {
    path::parent(name).map_or(Rights::NONE, |parent| rights_at(paths, parent))
}

/// Parses `UID:GID`.
pub(crate) fn account_of(text: &str) -> Option<Account> {
    let (uid, gid) = text.split_once(':')?;
    Some(Account { uid: uid.parse().ok()?, gid: gid.parse().ok()? })
}

/// The directories at or above a restricted path on which `verb` is allowed, so that they could be removed or be made
/// as a link. A tool's rules go by name, so renaming such a directory would free the restricted path.
pub fn pinned(paths: &PathTable, verb: Verb) -> BTreeSet<&str> {
    let narrows = |(name, access): &(&String, &PathAccess)| !(rights_above(paths, name) - access.rights()).is_empty();
    let above = paths.iter().filter(narrows).flat_map(|(name, _)| path::ancestors(name));
    above.filter(|name| rights_at(paths, name).has(verb)).collect()
}
