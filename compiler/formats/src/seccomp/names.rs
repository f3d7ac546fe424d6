//! Syscalls that profiles name, and that neither x86_64 nor aarch64 has.

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "_llseek", "_newselect", "arm_fadvise64_64", "arm_sync_file_range", "bdflush", "break", "breakpoint", "cachectl",
    "cacheflush", "chown32", "clock_adjtime64", "clock_getres_time64", "clock_gettime64", "clock_nanosleep_time64",
    "clock_settime64", "fadvise64_64", "fchown32", "fcntl64", "fstat64", "fstatat64", "fstatfs64", "ftime",
    "ftruncate64", "futex_time64", "get_tls", "getegid32", "geteuid32", "getgid32", "getgroups32", "getresgid32",
    "getresuid32", "getuid32", "gtty", "idle", "io_pgetevents_time64", "ipc", "lchown32", "lock", "lstat64", "mmap2",
    "mpx", "mq_timedreceive_time64", "mq_timedsend_time64", "multiplexer", "nice", "oldfstat", "oldlstat",
    "oldolduname", "oldstat", "olduname", "pciconfig_iobase", "pciconfig_read", "pciconfig_write", "ppoll_time64",
    "prof", "profil", "pselect6_time64", "readdir", "recv", "recvmmsg_time64", "riscv_flush_icache", "riscv_hwprobe",
    "rt_sigtimedwait_time64", "rtas", "s390_guarded_storage", "s390_pci_mmio_read", "s390_pci_mmio_write",
    "s390_runtime_instr", "s390_sthyi", "sched_rr_get_interval_time64", "semtimedop_time64", "send", "sendfile64",
    "set_tls", "setfsgid32", "setfsuid32", "setgid32", "setgroups32", "setregid32", "setresgid32", "setresuid32",
    "setreuid32", "setuid32", "sgetmask", "sigaction", "signal", "sigpending", "sigprocmask", "sigreturn",
    "sigsuspend", "socketcall", "spu_create", "spu_run", "ssetmask", "stat64", "statfs64", "stime", "stty",
    "subpage_prot", "swapcontext", "switch_endian", "sync_file_range2", "sys_debug_setcontext", "syscall", "sysmips",
    "timer_gettime64", "timer_settime64", "timerfd", "timerfd_gettime64", "timerfd_settime64", "truncate64",
    "ugetrlimit", "ulimit", "umount", "usr26", "usr32", "utimensat_time64", "vm86", "vm86old", "waitpid",
];

pub(crate) fn is_of_other_architectures(name: &str) -> bool {
    NAMES.contains(&name)
}

pub(crate) fn of_other_architectures() -> impl Iterator<Item = &'static str> {
    NAMES.iter().copied()
}

/// The 64-bit syscalls that do the work of another architecture's syscall. The result may have a name that no syscall
/// has.
#[rustfmt::skip]
pub fn counterparts(name: &str) -> Vec<&str> {
    match name {
        "socketcall" => vec![
            "accept", "accept4", "bind", "connect", "getpeername", "getsockname", "getsockopt", "listen", "recvfrom",
            "recvmmsg", "recvmsg", "sendmmsg", "sendmsg", "sendto", "setsockopt", "shutdown", "socket", "socketpair",
        ],
        "ipc" => vec![
            "msgctl", "msgget", "msgrcv", "msgsnd", "semctl", "semget", "semop", "semtimedop", "shmat", "shmctl",
            "shmdt", "shmget",
        ],
        "_llseek" => vec!["lseek"],
        "_newselect" => vec!["select"],
        "arm_fadvise64_64" | "fadvise64_64" => vec!["fadvise64"],
        "arm_sync_file_range" | "sync_file_range2" => vec!["sync_file_range"],
        "fstatat64" => vec!["newfstatat"],
        "mmap2" => vec!["mmap"],
        "nice" => vec!["setpriority"],
        "readdir" => vec!["getdents"],
        "recv" => vec!["recvfrom"],
        "send" => vec!["sendto"],
        "sgetmask" | "sigprocmask" | "ssetmask" => vec!["rt_sigprocmask"],
        "sigaction" | "signal" => vec!["rt_sigaction"],
        "sigpending" => vec!["rt_sigpending"],
        "sigreturn" => vec!["rt_sigreturn"],
        "sigsuspend" => vec!["rt_sigsuspend"],
        "stime" => vec!["settimeofday"],
        "ugetrlimit" => vec!["getrlimit"],
        "umount" => vec!["umount2"],
        "waitpid" => vec!["wait4"],
        _ => {
            let stem = ["_time64", "64", "32"].iter().find_map(|suffix| name.strip_suffix(suffix));
            vec![stem.unwrap_or(name).trim_start_matches("old")]
        }
    }
}
