//! Linux's names and numbers: syscalls, capabilities, errnos and the constants that conditions may use.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::ranges::Ranges;

polc_syntax::words! {
    pub enum Arch { X86_64 = "x86_64", Aarch64 = "aarch64" }
}

pub const EPERM: u16 = 1;
pub const ENOSYS: u16 = 38;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Syscall {
    /// The syscall's index in [`syscalls`], which is how regions name it whatever the architecture.
    pub index: u128,
    pub name: &'static str,
    x86_64: Option<u32>,
    aarch64: Option<u32>,
    widths: Vec<u32>,
    is_default: bool,
}

impl Syscall {
    pub fn number(&self, arch: Arch) -> Option<u32> {
        match arch {
            Arch::X86_64 => self.x86_64,
            Arch::Aarch64 => self.aarch64,
        }
    }

    /// The bits of an argument that the kernel reads. A register that the call ignores is compared whole.
    pub fn argument_mask(&self, argument: usize) -> u64 {
        u64::MAX >> (64 - self.widths.get(argument).unwrap_or(&64))
    }

    /// Whether an argument is a 32-bit `int` whose negative values have a meaning: a process group, a priority or
    /// `AT_FDCWD`.
    pub fn is_signed(&self, argument: usize) -> bool {
        let signed: &[usize] = match self.name {
            "kill" | "wait4" | "statx" | "open_tree" => &[0],
            "setpriority" => &[2],
            "perf_event_open" => &[1, 2, 3],
            "symlinkat" => &[1],
            "linkat" | "renameat" | "renameat2" | "move_mount" => &[0, 2],
            "stat" | "fstat" | "lstat" | "ustat" | "cachestat" | "creat" | "shmat" => &[],
            name if name.ends_with("at") || name.ends_with("at2") => &[0],
            _ => &[],
        };
        signed.contains(&argument)
    }

    /// libc falls back from `clone3` to `clone` only on ENOSYS.
    pub fn default_errno(&self) -> u16 {
        if self.name == "clone3" { ENOSYS } else { EPERM }
    }
}

fn rows(table: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    table.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').collect())
}

pub fn syscalls() -> &'static [Syscall] {
    static TABLE: LazyLock<Vec<Syscall>> = LazyLock::new(|| {
        let syscall = |(index, row): (u128, Vec<&'static str>)| Syscall {
            index,
            name: row[0],
            x86_64: row[1].parse().ok(),
            aarch64: row[2].parse().ok(),
            widths: row[3].split(',').filter_map(|width| width.parse().ok()).collect(),
            is_default: row[4] == "default",
        };
        (0..).zip(rows(include_str!("syscalls.tsv"))).map(syscall).collect()
    });
    &TABLE
}

pub fn syscall(name: &str) -> Option<&'static Syscall> {
    syscalls().iter().find(|syscall| syscall.name == name)
}

polc_syntax::words! {
    pub enum SyscallGroup { All = "@all", Default = "@default" }
}

impl SyscallGroup {
    pub fn members(self) -> Ranges {
        static DEFAULT: LazyLock<Ranges> = LazyLock::new(|| {
            syscalls()
                .iter()
                .filter(|syscall| syscall.is_default)
                .map(|syscall| (syscall.index, syscall.index))
                .collect()
        });
        match self {
            Self::All => Ranges::between(0, syscalls().len() as u128 - 1),
            Self::Default => DEFAULT.clone(),
        }
    }
}

/// The capabilities, in the order of their numbers.
#[rustfmt::skip]
pub const CAPABILITIES: &[&str] = &[
    "CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP",
    "LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "IPC_OWNER",
    "SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT", "SYS_ADMIN", "SYS_BOOT", "SYS_NICE",
    "SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD", "LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP",
    "MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG", "WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF",
    "CHECKPOINT_RESTORE",
];

/// The number of a capability, named with or without `CAP_`.
pub fn capability(name: &str) -> Option<usize> {
    CAPABILITIES.iter().position(|known| *known == name.strip_prefix("CAP_").unwrap_or(name))
}

fn numbers<N: std::str::FromStr>(table: &'static str) -> impl Iterator<Item = (&'static str, N)> {
    rows(table).filter_map(|row| Some((row[0], row[1].parse().ok()?)))
}

pub fn errnos() -> &'static BTreeMap<&'static str, u16> {
    static TABLE: LazyLock<BTreeMap<&str, u16>> = LazyLock::new(|| numbers(include_str!("errnos.tsv")).collect());
    &TABLE
}

pub fn errno_name(errno: u16) -> &'static str {
    errnos().iter().find(|(_, number)| **number == errno).map_or("an unknown errno", |(name, _)| name)
}

/// Every constant, errnos included.
pub fn constants() -> &'static BTreeMap<&'static str, i64> {
    static TABLE: LazyLock<BTreeMap<&str, i64>> =
        LazyLock::new(|| numbers(include_str!("constants.tsv")).chain(numbers(include_str!("errnos.tsv"))).collect());
    &TABLE
}
