//! Approvals, credentials and sandbox settings.

use std::collections::BTreeMap;

use polc_syntax::source::Origin;

use super::{Block, Policy, Scope, Selector};

#[derive(Debug)]
pub struct Approval {
    pub origin: Origin,
    pub name: String,
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub quorum: u64,
    pub timeout_seconds: Option<u64>,
    pub lifetime: ApprovalLifetime,
}

/// A shorter lifetime compares as less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApprovalLifetime {
    Once,
    Seconds(u64),
    Session,
}

#[derive(Debug)]
pub struct Credential {
    pub origin: Origin,
    pub block: Block,
    pub name: String,
    pub source: (SecretSource, String),
    pub injection: (Injection, String),
    pub placeholders: Vec<String>,
    pub applies_to: Vec<Selector>,
    pub lifetime_seconds: Option<u64>,
}

polc_syntax::words! {
    pub enum SecretSource { Env = "env", File = "file", Command = "command" }
}

polc_syntax::words! {
    pub enum Injection { Header = "header", Basic = "basic", Query = "query" }
}

#[derive(Debug)]
pub struct SandboxSetting {
    pub origin: Origin,
    pub block: Block,
    pub setting: Setting,
}

/// A `cache` setting. It is no [`Setting`], since it restricts nothing: a target that ignores it allows less.
#[derive(Debug)]
pub struct Cache {
    pub origin: Origin,
    pub block: Block,
    pub path: String,
}

#[derive(Debug)]
pub enum Setting {
    User(User),
    /// In the resource's own unit.
    Limit(Resource, u64),
    Scratch {
        path: String,
        bytes: Option<u64>,
    },
    Isolation(Isolation),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum User {
    Ids {
        uid: u32,
        gid: u32,
    },
    /// A name, with `:group` after it if the group's differs.
    Named(String),
}

impl User {
    pub fn is_root(&self) -> bool {
        match self {
            Self::Ids { uid, .. } => *uid == 0,
            Self::Named(name) => name.split(':').next() == Some("root"),
        }
    }
}

polc_syntax::words! {
    pub enum Resource {
        /// Bytes.
        Memory = "memory",
        /// Thousandths of a processor.
        Cpus = "cpus",
        Processes = "processes",
        Files = "files",
        /// Seconds.
        Timeout = "timeout",
    }
}

polc_syntax::words! {
    /// Stronger isolation compares as greater.
    pub enum Isolation { Native = "native", Container = "container", Gvisor = "gvisor", Microvm = "microvm" }
}

impl Setting {
    pub fn key(&self) -> &'static str {
        match self {
            Self::User(_) => "user",
            Self::Limit(resource, _) => polc_syntax::text::Word::word(*resource),
            Self::Scratch { .. } => "scratch",
            Self::Isolation(_) => "isolation",
        }
    }
}

/// The settings of one scope, each at its strictest.
#[derive(Debug, Default)]
pub struct Sandbox {
    pub user: Option<User>,
    pub limits: BTreeMap<Resource, u64>,
    /// Each directory with its size, if that is bounded.
    pub scratch: BTreeMap<String, Option<u64>>,
}

impl Policy {
    pub fn sandbox_in(&self, scope: Scope) -> Sandbox {
        let mut sandbox = Sandbox::default();
        for entry in self.sandbox.iter().filter(|entry| scope.includes(entry.block)) {
            match &entry.setting {
                Setting::User(user) => sandbox.user = Some(user.clone()),
                Setting::Limit(resource, amount) => {
                    let limit = sandbox.limits.entry(*resource).or_insert(*amount);
                    *limit = (*limit).min(*amount);
                }
                Setting::Scratch { path, bytes } => {
                    let size = sandbox.scratch.entry(path.clone()).or_default();
                    *size = size.iter().chain(bytes).copied().min();
                }
                Setting::Isolation(_) => {}
            }
        }
        sandbox
    }
}
