//! `config.json`, as far as polc uses the OCI runtime specification. Reading one back fails on any other key.

use serde::{Deserialize, Serialize};

use crate::account::Account;
use crate::seccomp::Profile;

/// The first version with recursive mount options.
pub const VERSION: &str = "1.1.0";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    pub oci_version: String,
    pub hostname: String,
    pub root: Root,
    pub process: Process,
    /// In the order of mounting.
    pub mounts: Vec<Mount>,
    pub linux: Linux,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Root {
    pub path: String,
    pub readonly: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Process {
    pub terminal: bool,
    pub user: Account,
    pub args: Vec<String>,
    pub env: Vec<String>,
    pub cwd: String,
    pub capabilities: Capabilities,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rlimits: Vec<Rlimit>,
    pub no_new_privileges: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Capabilities {
    pub bounding: Vec<String>,
    pub effective: Vec<String>,
    pub permitted: Vec<String>,
    pub inheritable: Vec<String>,
    pub ambient: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rlimit {
    #[serde(rename = "type")]
    pub kind: String,
    pub soft: u64,
    pub hard: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub destination: String,
    #[serde(rename = "type")]
    pub kind: FileSystem,
    pub source: String,
    pub options: Vec<String>,
}

impl Mount {
    /// A new file system, which needs no source.
    pub(super) fn fresh(
        destination: &str,
        kind: FileSystem,
        options: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let options = options.into_iter().map(Into::into).collect();
        Self { destination: destination.to_owned(), kind, source: kind.to_string(), options }
    }
}

polc_syntax::words! {
    pub enum FileSystem { Bind = "bind", Tmpfs = "tmpfs", Proc = "proc", Devpts = "devpts" }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Linux {
    pub namespaces: Vec<Namespace>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uid_mappings: Vec<IdMapping>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gid_mappings: Vec<IdMapping>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    pub masked_paths: Vec<String>,
    pub readonly_paths: Vec<String>,
    pub seccomp: Profile,
}

/// Always a new namespace, since there is no `path` to join.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Namespace {
    #[serde(rename = "type")]
    pub kind: NamespaceKind,
}

polc_syntax::words! {
    pub enum NamespaceKind {
        Mount = "mount",
        Pid = "pid",
        Network = "network",
        Ipc = "ipc",
        Uts = "uts",
        Cgroup = "cgroup",
        User = "user",
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IdMapping {
    #[serde(rename = "containerID")]
    pub container_id: u32,
    #[serde(rename = "hostID")]
    pub host_id: u32,
    pub size: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    pub devices: Vec<DeviceRule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids: Option<Pids>,
}

/// A rule for every device. The runtime adds its own for the standard ones.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeviceRule {
    pub allow: bool,
    pub access: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    pub limit: i64,
    /// Memory and swap together.
    pub swap: i64,
}

/// In microseconds.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cpu {
    pub quota: i64,
    pub period: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pids {
    pub limit: i64,
}

pub(crate) const CPU_PERIOD_MICROSECONDS: u64 = 100_000;

pub(crate) const QUOTA_PER_THOUSANDTH: u64 = CPU_PERIOD_MICROSECONDS / 1_000;

/// The kernel's `PID_MAX_LIMIT`, above which it refuses a value for `pids.max`.
pub const MOST_PROCESSES: u64 = 1 << 22;
