//! The file names of a bundle, and what `coverage.json` says of every bundle.

use polc_syntax::text;

use super::kernel;
use crate::container_launcher::Launcher;
use crate::job::Job;

pub const FILE_NAME: &str = "config.json";

pub const ROOTFS: &str = "rootfs";

/// The file of the bundle that is bound over masked files. A device would take writes and lose them, or with `nodev`
/// stop `git add`.
pub const EMPTY_FILE: &str = "empty";

/// What the container has as `launcher.json`. Beside a bundle, that name is the `landlock` target's.
pub const LAUNCHER_POLICY: &str = "oci-launcher.json";

pub const NO_MOVES_ACROSS: &str =
    "a rename or a hard link from one mount to another fails with EXDEV, even where the policy allows it";

pub const OPEN_SOCKETS: &str =
    "a bind holds no named pipe and no ungranted Unix socket, other than those that the build masked under `--root`";

pub const ASSUMPTIONS: [&str; 9] = [
    "the runtime applies all of config.json, recursive mount options included, as runc 1.1 does on Linux 5.12 or later",
    "the sandbox cannot write the bundle or its image, and nothing outside replaces a mount point while it runs",
    "the process makes no mount namespace of its own; std/base grants no syscall that could",
    "the account's own permissions still apply, and no device opens through a bind",
    NO_MOVES_ACROSS,
    OPEN_SOCKETS,
    "`noexec` does not stop an interpreter from reading a script, nor a program from running a copy in memory",
    "the network namespace is empty, so the container reaches no host, granted or not, until something joins it up",
    "the syscall filter holds on the assumptions that the `seccomp` target lists for seccomp.json",
];

pub fn baseline(job: &Job) -> Vec<String> {
    let mut baseline = vec![
        format!("reading a fresh /proc, other than {}", text::list(kernel::MASKED, "and")),
        format!("listing /dev, and reading and writing {}", text::list(kernel::DEVICES, "and")),
        "listing the directories that lead to a mount, and reading a mask, which is empty".to_owned(),
        "the standard input, output and error that the runtime is given".to_owned(),
        "HOME, which the runtime sets from the container's /etc/passwd if the bundle does not".to_owned(),
        "the container's own loopback interface".to_owned(),
    ];
    baseline
        .extend(job.image.map(|_| "reading and executing what is in the image, unless it is restricted".to_owned()));
    baseline
}

/// The command, after the launcher's words if there is one.
pub fn arguments(job: &Job) -> Vec<String> {
    job.options.launcher.iter().flat_map(Launcher::command).chain(job.options.command.clone()).collect()
}
