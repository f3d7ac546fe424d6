//! What a tool is told to let through, in terms that all the exports share.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Resource, Verb};
use serde_json::Value;

use super::reach::{Door, Passage};
use crate::files::{Rights, nearest};
use crate::oci::config::Account;
use crate::oci::plan::Shape;

/// Whatever a tool has no setting for stays empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Design {
    pub places: Places,
    /// The symbolic links that the sandbox's own root has, each with its text.
    pub links: BTreeMap<String, String>,
    pub doors: BTreeMap<Door, Passage>,
    /// They win over `doors`.
    pub denied: BTreeSet<Door>,
    pub variables: BTreeSet<String>,
    pub limits: BTreeMap<Resource, u64>,
    pub account: Option<Account>,
    /// Where the command starts.
    pub directory: String,
}

/// Each holds until a deeper one.
pub type Places = BTreeMap<String, Place>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// What the host has under the same name.
    Host(Rights),
    /// A private, writable directory of at most this many bytes.
    Scratch(Option<u64>),
    Mask(Shape),
}

impl Place {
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

pub fn rights_at(places: &Places, path: &str) -> Rights {
    nearest(places, path).map_or(Rights::NONE, |place| place.rights())
}

/// What a path would have without a place of its own.
pub fn rights_above(places: &Places, name: &str) -> Rights {
    path::parent(name).map_or(Rights::NONE, |parent| rights_at(places, parent))
}

/// A list, or nothing if the value is something else.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn texts(value: &Value) -> impl Iterator<Item = &str> {
    items(value).filter_map(Value::as_str)
}

/// A string, or the empty one if the value is something else.
pub fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `UID:GID`.
pub fn account_of(text: &str) -> Option<Account> {
    let (uid, gid) = text.split_once(':')?;
    Some(Account { uid: uid.parse().ok()?, gid: gid.parse().ok()? })
}
