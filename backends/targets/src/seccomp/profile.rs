//! `seccomp.json`: the OCI profile, which a runtime compiles with libseccomp.
//!
//! A rule there compares each argument at most once, all 64 bits of it, and which of two matching rules wins is not
//! defined. So every rule written here is a cube, one `MASKED_EQ` an argument, and no two cubes of a syscall overlap.
//! The default denies, since a runtime skips the names that its libseccomp does not know.

use serde::{Deserialize, Serialize};

/// The `linux.seccomp` object of the OCI runtime specification.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Profile {
    pub default_action: ProfileAction,
    pub default_errno_ret: u16,
    pub architectures: Vec<Architecture>,
    pub syscalls: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    pub names: Vec<String>,
    pub action: ProfileAction,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub errno_ret: Option<u16>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<Comparison>,
}

/// Holds if `argument & value == value_two`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Comparison {
    pub index: u8,
    pub value: u64,
    pub value_two: u64,
    pub op: Operator,
}

polc_syntax::words! {
    pub enum ProfileAction { Allow = "SCMP_ACT_ALLOW", Errno = "SCMP_ACT_ERRNO", Kill = "SCMP_ACT_KILL_PROCESS" }
}

polc_syntax::words! {
    pub enum Architecture { X86_64 = "SCMP_ARCH_X86_64", Aarch64 = "SCMP_ARCH_AARCH64" }
}

polc_syntax::words! {
    pub enum Operator { MaskedEqual = "SCMP_CMP_MASKED_EQ" }
}
