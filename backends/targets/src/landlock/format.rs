//! The file names of the target, and what `coverage.json` says of every ruleset.

use std::ops::RangeInclusive;

use super::config::{FsRight, Scoped};

pub const FILE_NAME: &str = "landlock.json";

/// The whole policy, in the format of `monitor.json`, for `polc run --artifacts` to enforce as written.
pub const POLICY_FILE: &str = "launcher.json";

/// The supported ABIs. The format has no names for the rights of later ABIs.
pub const ABIS: RangeInclusive<u8> = 1..=6;

pub const ASSUMPTIONS: [&str; 3] = [
    "a path that is missing when the ruleset is applied grants nothing, and cannot be created by its own grant",
    "a rule stays with the file or directory that had its name at launch, through any rename or replacement",
    "whatever applies the ruleset refuses a kernel that lacks its ABI, and drops directory rights from rules on files",
];

pub fn baseline(abi: u8) -> Vec<String> {
    let below = |since: u8, what: &'static str| (abi < since).then_some(what);
    let allowed = [
        Some("looking up any path: stat, access, readlink, chdir, inotify and getxattr"),
        Some("ioctl on any file but a device, such as setting its inode flags"),
        Some("running a readable file through the loader (`ld.so FILE`), an interpreter or a copy in memory"),
        Some("connecting to any port with MPTCP, or on some kernels with TCP Fast Open"),
        Some("using the descriptors that the process starts with"),
        below(FsRight::IoctlDev.since(), "ioctl on any device that the account may open, granted or not"),
        below(Scoped::SINCE, "signals and abstract Unix sockets that reach outside the sandbox"),
    ];
    allowed.into_iter().flatten().map(str::to_owned).collect()
}

/// Follows the reason of a restriction that is otherwise exact.
pub const BUT_FOR_DEFAULT: &str = ", but for the gap in the default denial";
