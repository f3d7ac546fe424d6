//! `landlock.json`: the part of the landlockconfig format that polc writes.
//!
//! Variables and the `abi.*` groups are refused on reading, so a file's rights and paths are the ones written in it.

use std::collections::BTreeSet;

use polc_syntax::text;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The format refuses an empty array, so every empty list is left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    pub abi: u8,
    pub ruleset: Vec<Ruleset>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path_beneath: Vec<PathBeneath>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub net_port: Vec<NetPort>,
}

/// What is refused unless a rule grants it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Ruleset {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub handled_access_fs: BTreeSet<FsRight>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub handled_access_net: BTreeSet<NetRight>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub scoped: BTreeSet<Scoped>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PathBeneath {
    pub allowed_access: BTreeSet<FsRight>,
    /// Real, absolute paths. In the file each `$` is doubled.
    #[serde(serialize_with = "escaped", deserialize_with = "unescaped")]
    pub parent: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NetPort {
    pub allowed_access: BTreeSet<NetRight>,
    pub port: Vec<u16>,
}

polc_syntax::words! {
    /// In the kernel's order: a right's bit is `1 << right as u32`.
    pub enum FsRight {
        Execute = "execute",
        WriteFile = "write_file",
        ReadFile = "read_file",
        ReadDir = "read_dir",
        RemoveDir = "remove_dir",
        RemoveFile = "remove_file",
        MakeChar = "make_char",
        MakeDir = "make_dir",
        MakeReg = "make_reg",
        MakeSock = "make_sock",
        MakeFifo = "make_fifo",
        MakeBlock = "make_block",
        MakeSym = "make_sym",
        Refer = "refer",
        Truncate = "truncate",
        IoctlDev = "ioctl_dev",
    }
}

polc_syntax::words! {
    /// In the kernel's order, like [`FsRight`].
    pub enum NetRight { BindTcp = "bind_tcp", ConnectTcp = "connect_tcp" }
}

polc_syntax::words! {
    /// What cannot reach outside the sandbox. In the kernel's order, like [`FsRight`].
    pub enum Scoped { AbstractUnixSocket = "abstract_unix_socket", Signal = "signal" }
}

impl FsRight {
    /// The first ABI that has this right.
    pub fn since(self) -> u8 {
        match self {
            Self::Refer => 2,
            Self::Truncate => 3,
            Self::IoctlDev => 5,
            _ => 1,
        }
    }

    /// Whether the kernel takes this right in a rule on something other than a directory. Whoever applies a ruleset
    /// drops the other rights from such a rule.
    pub fn fits_a_file(self) -> bool {
        matches!(self, Self::Execute | Self::WriteFile | Self::ReadFile | Self::Truncate | Self::IoctlDev)
    }
}

impl NetRight {
    pub const SINCE: u8 = 4;
}

impl Scoped {
    pub const SINCE: u8 = 6;
}

impl Config {
    /// All that the file handles: what it declares, and every right that one of its rules uses.
    pub fn handled(&self) -> Ruleset {
        let mut all = Ruleset::default();
        for ruleset in &self.ruleset {
            all.handled_access_fs.extend(&ruleset.handled_access_fs);
            all.handled_access_net.extend(&ruleset.handled_access_net);
            all.scoped.extend(&ruleset.scoped);
        }
        all.handled_access_fs.extend(self.path_beneath.iter().flat_map(|rule| &rule.allowed_access));
        all.handled_access_net.extend(self.net_port.iter().flat_map(|rule| &rule.allowed_access));
        all
    }
}

fn escaped<S: Serializer>(paths: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.replace('$', "$$")))
}

fn unescaped<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let unescape = |written: &String| {
        if !written.starts_with('/') {
            return Err(D::Error::custom(format!("the path {} is not absolute", text::quote(written))));
        }
        if written.split("$$").any(|piece| piece.contains('$')) {
            return Err(D::Error::custom(format!("the path {} has a `$` that is not doubled", text::quote(written))));
        }
        Ok(written.replace("$$", "$"))
    };
    Vec::<String>::deserialize(deserializer)?.iter().map(unescape).collect()
}
