//! /proc and /dev, which every container gets afresh, whatever the policy says.

use polc_core::pattern::path;

use super::config::{FileSystem, Mount};

/// A scratch directory even if the policy does not call it one.
pub const SHARED_MEMORY: &str = "/dev/shm";

/// What a runtime puts in /dev.
#[rustfmt::skip]
pub const DEVICES: [&str; 12] = [
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts",
    "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr",
];

/// The parts of /proc that reveal the host's hardware, memory and keys.
#[rustfmt::skip]
pub const MASKED: [&str; 10] = [
    "/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
    "/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
];

/// The parts of /proc that control the host. They stay read-only even under a runtime that leaves /proc writable.
pub const READ_ONLY: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

/// Whether the runtime decides what is mounted at a path, whatever the policy says.
pub(crate) fn owns(path: &str) -> bool {
    path::is_within(path, "/proc") || path::is_within(path, "/dev") && !path::is_within(path, SHARED_MEMORY)
}

pub(crate) fn is_in_proc(path: &str) -> bool {
    path::is_within(path, "/proc")
}

pub fn mounts() -> [Mount; 3] {
    [
        Mount::fresh("/proc", FileSystem::Proc, ["ro", "nosuid", "nodev", "noexec"]),
        Mount::fresh("/dev", FileSystem::Tmpfs, ["ro", "nosuid", "noexec", "mode=755", "size=65536"]),
        Mount::fresh("/dev/pts", FileSystem::Devpts, ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"]),
    ]
}

/// Capabilities that get around the mounts, each with the syscalls through which it does.
pub const AROUND_MOUNTS: &[(&str, &[&str])] = &[
    ("SYS_ADMIN", &["mount", "umount2", "mount_setattr", "move_mount", "open_tree", "open_tree_attr", "fsopen"]),
    ("DAC_READ_SEARCH", &["open_by_handle_at"]),
    ("SYS_MODULE", &["init_module", "finit_module"]),
];

/// tmpfs rounds a size up to whole pages, and takes a size of 0 for no limit.
pub const PAGE: u64 = 4096;

pub const SHARED_MEMORY_BYTES: u64 = 64 << 20;
