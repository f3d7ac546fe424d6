//! The file names of the target, and what `coverage.json` says of every filter.

use polc_core::linux::Arch;

pub const PROGRAM_FILE: &str = "seccomp.bpf";

pub const PROFILE_FILE: &str = "seccomp.json";

pub const LISTING_FILE: &str = "seccomp.txt";

pub const ASSUMPTIONS: [&str; 6] = [
    "the kernel is Linux 4.14 or later, and the filter is loaded for every thread before untrusted code runs",
    "a rule is about one syscall and its registers: not about memory that they point to, nor another syscall that \
     does the same job",
    "the kernel reads each argument at the width in polc's table; a call may still ignore some of those bits",
    "no process outside the filter acts for one inside it, as one that may be traced would",
    "under seccomp.json, a name that the runtime's libseccomp does not know is denied, and the runtime chooses \
     between EPERM and ENOSYS for it and for numbers past the last that the profile names",
    "under seccomp.json, the runtime refuses other entry points in its own way, which may kill only the thread",
];

pub fn baseline(arch: Arch) -> Vec<String> {
    let everywhere = [
        "calls that the vDSO answers without entering the kernel, such as clock_gettime, gettimeofday and getrandom",
        "the operations of an io_uring ring, if the policy grants io_uring_setup or the process is handed a ring",
    ];
    let probes = match arch {
        Arch::X86_64 => Some("uretprobe and uprobe, which recent kernels pass through every filter"),
        Arch::Aarch64 => None,
    };
    everywhere.into_iter().chain(probes).map(str::to_owned).collect()
}
