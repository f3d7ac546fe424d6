//! The warnings that targets give, each with its wording.

use polc_syntax::text::{self, quote};

pub(crate) const DELEGATE: &str =
    "start polc in a cgroup of its own, as `systemd-run --user --scope -p Delegate=yes` does";

/// Something that the user should know about a build or a run, and that is no gap. A list in a variant is never empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    // Any target for files.
    #[error("the symbolic link in {} is not followed, since {why}", quote(path))]
    LinkNotFollowed { path: String, why: LinkRefusal },
    #[error("the sandbox can rewrite this build in {}; choose an --out that it cannot write", quote(.0))]
    BuildIsWritable(String),

    // `landlock` and `polc run`.
    #[error("{} missing under `--root`, and Landlock can grant only what exists", paths_are(.0))]
    LandlockMissingGrants(Vec<String>),
    #[error("{} writable only in place: saving by rename needs a grant on the directory", paths_are(.0))]
    WritableOnlyInPlace(Vec<String>),
    #[error(
        "{} granted more than the writable directory above, so whatever one run leaves under that name, a link \
         included, has those rights in the next",
        paths_are(.0)
    )]
    ReplaceableGrants(Vec<String>),
    #[error("granted paths do not exist, and grant nothing unless they are made first: {}", paths(.0))]
    MissingAtStart(Vec<String>),
    #[error("with no cgroup, {0}; {DELEGATE}")]
    NoCgroup(LimitFallback),

    // `seccomp`.
    #[error("no syscall is granted, so nothing will start under the filter; `import \"std/base\"` grants some")]
    NoSyscallGranted,
    #[error("`execve` is not granted, so a launcher that loads the filter cannot start a program with it")]
    FilterDeniesExecve,
    #[error(
        "`clone3` is denied with something other than ENOSYS, so glibc can start no thread; deny it with errno \
         ENOSYS, which in a profile is \"errnoRet\": 38"
    )]
    ThreadsCannotStart,
    #[error("{0}; seccomp.bpf enforces the conditions as written")]
    ProfileOverflow(ProfileOverflow),

    // `nftables`.
    /// `first` is the location of the first such grant.
    #[error(
        "without --gate, the ruleset opens nothing for a grant by name, program or URL ({first}{})",
        and_more(*others)
    )]
    GrantsNeedGate { first: String, others: usize },
    #[error("the policy grants {}, with which a process can get around the ruleset", capabilities(.0))]
    CapabilitiesBypassRuleset(Vec<&'static str>),

    // Containers and mounts.
    #[error("`execve` is not granted, so the command cannot start; `import \"std/base\"` grants it")]
    CommandCannotStart,
    #[error("the bundle has more than the {limit} mounts that `fs.mount-max` usually allows")]
    TooManyMounts { limit: usize },
    #[error("the runtime will make mount points in the image: {}", paths(.0))]
    MountPointsMadeInImage(Vec<String>),
    #[error("the container lacks symbolic links that grants lead through: {}", paths(.0))]
    LinksMissing(Vec<String>),
    #[error("granted paths are missing under `--root`, and are left out: {}", paths(.0))]
    MissingGrantsLeftOut(Vec<String>),
    #[error("granted paths inside a scratch directory are not the host's: {}", paths(.0))]
    GrantsInScratch(Vec<String>),
    #[error("`scratch` grants nothing, and no rule allows writing here: {}", paths(.0))]
    ScratchNotWritable(Vec<String>),
    #[error(
        "without `--root`, names decide which masks are files, and a wrong guess or a missing path stops the start: \
         {}",
        paths(.0)
    )]
    MaskKindsGuessed(Vec<String>),
    #[error("a grant on \"/\" binds nothing without `--root`")]
    RootGrantNeedsTree,
    #[error(
        "the bundle starts only where every path under `requires` exists{}; `--root /` fits it to this host",
        if *binds_std_base { ", and few hosts have all of std/base's, such as /lib32 and /etc/pki" } else { "" }
    )]
    BundleNeedsPaths { binds_std_base: bool },
    #[error(
        "a restriction holds for what is mounted, and the image is not examined; `--rootfs DIR` holds the policy \
         against an unpacked copy of it"
    )]
    ImageNotExamined,
    #[error("runsc's own threads count against `processes`; below some hundreds it does not start")]
    RunscThreadsCount,

    // One export each.
    #[error(
        "the agent finds `gate` only if runsc has `--network=host` among its `runtimeArgs`; otherwise it cannot \
         reach Docker's resolver"
    )]
    RunscNeedsHostNetwork,
    #[error("Claude Code has no setting that keeps a granted name from resolving to a private address")]
    NamesResolvePrivately,
    #[error("no file is granted, so no program will start; `import \"std/base\"` grants some")]
    NoFileGranted,
    #[error(
        "the paths of std/base that an image may lack are left out, since a missing one stops the start; `--root \
         DIR` lists those of an unpacked image"
    )]
    StdBasePathsLeftOut,
    #[error("make ~/{0} and start it with that as TMPDIR, or its proxy is not reached")]
    SrtNeedsSocketDirectory(&'static str),
}

impl Warning {
    /// The warning of this kind about the paths, if there are any.
    pub fn about(kind: fn(Vec<String>) -> Self, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Self> {
        let paths: Vec<String> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        (!paths.is_empty()).then(|| kind(paths))
    }
}

/// Why a grant does not follow a symbolic link.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkRefusal {
    #[error("it leads to no fixed place")]
    NoFixedTarget,
    #[error("{} is in a directory that the sandbox can write", quote(.0))]
    InWritableDirectory(String),
    #[error("it leads out of the workspace, and the build had no `--here` or `--root`")]
    LeavesWorkspace,
    #[error("the grant excepts it")]
    Excepted,
    #[error("it or its target {} is restricted", quote(target))]
    Restricted { target: String },
}

/// What `polc run` enforces of a limit when it has no cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LimitFallback {
    #[error("`memory` bounds the heap of each process, and not their sum or other mappings")]
    Memory,
    #[error("`cpus` is rounded up to whole processors")]
    Cpus,
}

/// The syscalls whose conditions do not fit in an OCI seccomp profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the OCI profile holds at most {limit} comparisons of arguments, so it always denies {}",
    text::some_of(syscalls.iter().map(|name| format!("`{name}`")), "syscall").unwrap_or_default()
)]
pub struct ProfileOverflow {
    pub syscalls: Vec<&'static str>,
    pub limit: usize,
}

fn paths(paths: &[String]) -> String {
    text::some_of(paths.iter().map(|path| quote(path)), "path").unwrap_or_default()
}

fn paths_are(subjects: &[String]) -> String {
    format!("{} {}", paths(subjects), if subjects.len() == 1 { "is" } else { "are" })
}

fn capabilities(names: &[&str]) -> String {
    text::some_of(names.iter().map(|name| (*name).to_owned()), "capability").unwrap_or_default()
}

fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { format!(" and {count} more") }
}
