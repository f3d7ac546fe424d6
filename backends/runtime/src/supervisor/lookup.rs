//! Looks files up without following links, and holds what a lookup finds.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use polc_core::pattern::path;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use super::answer::Result;
use crate::names::{self, on_disk};

/// What /proc adds to the name of an open file that has been removed.
const DELETED: &str = " (deleted)";

/// What `ps` and `uptime` read beside the processes. sysinfo(2) and uname(2) tell as much.
const BESIDE_PROCESSES: [&str; 8] = [
    "/proc",
    "/proc/loadavg",
    "/proc/uptime",
    "/proc/version",
    "/proc/tty/drivers",
    "/proc/sys/kernel/osrelease",
    "/proc/sys/kernel/ostype",
    "/proc/sys/kernel/pid_max",
];

/// The directories from which the supervisor looks things up.
pub struct Anchors {
    processes: OwnedFd,
    own_descriptors: OwnedFd,
    /// The command's first directory, if its account cannot reach that by name.
    unreachable_start: Option<(String, OwnedFd)>,
}

/// A real path, and the other names by which it was reached.
#[derive(Clone, Default)]
pub(crate) struct Names {
    pub real: String,
    pub aliases: Vec<String>,
}

/// A name in a directory, at which there may be no file.
pub struct Entry {
    pub directory: OwnedFd,
    /// The last component, with its trailing slash, so that the kernel answers as it would have answered the caller.
    pub leaf: PathBuf,
    pub names: Names,
    pub found: Option<Stat>,
}

/// A handle on a file. A pipe, a socket and a memfd have no name.
pub(crate) struct Object {
    pub handle: OwnedFd,
    pub names: Option<Names>,
    pub found: Stat,
    /// Whether the caller named it by a descriptor.
    pub is_open: bool,
}

pub fn kind(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

pub(crate) fn is_at(path: &str, file: &Stat) -> bool {
    rustix::fs::lstat(&*on_disk(path)).is_ok_and(|found| (found.st_dev, found.st_ino) == (file.st_dev, file.st_ino))
}

/// Opens a path, and fails at any symbolic link.
pub(crate) fn open_in(directory: impl AsFd, path: &std::path::Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    rustix::fs::openat2(directory, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)
}

fn is_number(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit())
}

/// For a path beneath the directory of a process or of one of its threads: the process, and the rest from its slash on.
pub(crate) fn in_process(real: &str) -> Option<(&str, &str)> {
    let numbered = |path: &'_ str, prefix| {
        let rest = path.strip_prefix(prefix)?;
        let end = rest.find('/').unwrap_or(rest.len());
        is_number(&rest[..end]).then_some(path.len() - rest.len() + end)
    };
    let end = numbered(real, "/proc/")?;
    Some((&real["/proc/".len()..end], &real[end + numbered(&real[end..], "/task/").unwrap_or(0)..]))
}

/// Whether a real path is among what /proc says of the sandbox's processes. Their memory is for a debugger, which needs
/// a grant. The resolver has refused the supervisor's own directory already.
pub(super) fn describes_processes(real: &str) -> bool {
    in_process(real).map_or_else(|| BESIDE_PROCESSES.contains(&real), |(_, rest)| rest != "/mem")
}

impl Anchors {
    pub fn open() -> io::Result<Self> {
        let open = |directory: BorrowedFd, path: &str| {
            rustix::fs::openat(
                directory,
                &*on_disk(path),
                OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
                Mode::empty(),
            )
        };
        let processes = open(CWD, "/proc")?;
        if read_link(processes.as_fd(), "self")? != std::process::id().to_string() {
            return Err(io::Error::other("/proc is that of another pid namespace"));
        }
        let start = read_link(processes.as_fd(), "self/cwd")?;
        let is_unreachable = open(CWD, &start).is_err_and(|errno| errno == Errno::ACCESS);
        Ok(Self {
            own_descriptors: open(processes.as_fd(), "self/fd")?,
            unreachable_start: is_unreachable.then(|| open(CWD, ".").ok().map(|handle| (start, handle))).flatten(),
            processes,
        })
    }

    pub fn processes(&self) -> BorrowedFd<'_> {
        self.processes.as_fd()
    }

    /// A directory and a name in it, through which the kernel reaches the exact file of a descriptor.
    pub fn through(&self, handle: &OwnedFd) -> (BorrowedFd<'_>, String) {
        (self.own_descriptors.as_fd(), handle.as_raw_fd().to_string())
    }

    pub(crate) fn reopen(&self, handle: &OwnedFd, flags: OFlags) -> Result<OwnedFd> {
        let (directory, name) = self.through(handle);
        rustix::fs::openat(directory, name, (flags | OFlags::CLOEXEC) - OFlags::NOFOLLOW, Mode::empty())
    }

    pub(super) fn locate(&self, absolute: &str) -> (BorrowedFd<'_>, String) {
        match &self.unreachable_start {
            Some((start, handle)) if path::is_within(absolute, start) => {
                (handle.as_fd(), format!(".{}", &absolute[start.len()..]))
            }
            _ => (CWD, absolute.to_owned()),
        }
    }

    /// ELOOP if the path passes a link.
    pub(crate) fn open_directory(&self, absolute: &str, flags: OFlags) -> Result<OwnedFd> {
        let (from, path) = self.locate(absolute);
        open_in(from, &on_disk(&path), flags | OFlags::DIRECTORY, Mode::empty())
    }

    /// Where the first link in a directory's path ends.
    pub(super) fn first_link(&self, directory: &str) -> Option<usize> {
        let mut ends = directory.match_indices('/').map(|(at, _)| at).skip(1).chain([directory.len()]);
        ends.find(|end| {
            let (from, path) = self.locate(&directory[..*end]);
            read_link(from, &path).is_ok()
        })
    }

    /// Whether a path is in the supervisor's own directory of /proc. The kernel lets a process into its own directory
    /// without any check, so the supervisor must not go there for a caller. Where procfs is mounted elsewhere, every
    /// numbered directory counts.
    pub(crate) fn is_supervisors(&self, directory: &OwnedFd, real: &str) -> bool {
        match in_process(real) {
            Some((process, _)) => {
                rustix::fs::statat(&self.processes, format!("self/task/{process}"), AtFlags::empty()).err()
                    != Some(Errno::NOENT)
            }
            None => {
                !path::is_within(real, "/proc")
                    && real.split('/').any(is_number)
                    && !rustix::fs::fstatfs(directory).is_ok_and(|found| found.f_type != rustix::fs::PROC_SUPER_MAGIC)
            }
        }
    }

    /// The file behind a link in /proc, under the name that it has now.
    pub(crate) fn object_behind(&self, directory: BorrowedFd, link: &str) -> Result<Object> {
        let handle = rustix::fs::openat(directory, link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let (found, (descriptors, number)) = (rustix::fs::fstat(&handle)?, self.through(&handle));
        let name = read_link(descriptors, &number)?;
        let names = match name.strip_suffix(DELETED) {
            _ if !name.starts_with('/') => None,
            Some(former) if former.starts_with("/memfd:") && found.st_nlink == 0 => None,
            // A file's own name may also end in " (deleted)". Then that name leads to the file.
            Some(former) if !is_at(&name, &found) => {
                Some(Names { real: former.to_owned(), aliases: vec![name.clone()] })
            }
            _ => Some(Names::of(name, Vec::new())),
        };
        if names.as_ref().is_some_and(|names| self.is_supervisors(&handle, &names.real)) {
            return Err(Errno::ACCESS);
        }
        Ok(Object { handle, names, found, is_open: true })
    }
}

impl Names {
    /// A rule on `/proc/self` and the like holds for the directory of every process.
    pub fn of(real: String, mut aliases: Vec<String>) -> Self {
        if let Some((process, rest)) = in_process(&real) {
            aliases.extend([process, "self", "thread-self"].map(|name| format!("/proc/{name}{rest}")));
            if ["/net", "/mounts"].iter().any(|it| path::is_within(rest, it)) {
                aliases.push(format!("/proc{rest}"));
            }
        }
        Self { real, aliases }
    }

    pub fn child(&self, name: &str) -> Self {
        Self {
            real: path::child(&self.real, name),
            aliases: self.aliases.iter().map(|it| path::child(it, name)).collect(),
        }
    }
}

impl Entry {
    /// Whether the path ended in `.` or `..`, and so names no entry that could be made, moved or removed.
    pub(crate) fn is_dot(&self) -> bool {
        self.leaf.as_os_str() == "."
    }

    pub(crate) fn into_object(self) -> Result<Object> {
        let handle = open_in(&self.directory, &self.leaf, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?;
        Ok(Object { found: rustix::fs::fstat(&handle)?, handle, names: Some(self.names), is_open: false })
    }
}

pub fn read_link(directory: BorrowedFd, path: &str) -> Result<String> {
    let text = rustix::fs::readlinkat(directory, &*names::on_disk(path), Vec::new())?;
    Ok(names::encode_name(OsString::from_vec(text.into_bytes())))
}

/// Whether a file is another account's, in a sticky directory such as /tmp. Under the usual `fs.protected_*` sysctls,
/// the kernel follows no such link, and opens no such file with `O_CREAT`.
pub(crate) fn is_planted(directory: &OwnedFd, found: &Stat) -> Result<bool> {
    if found.st_uid == nix::unistd::geteuid().as_raw() {
        return Ok(false);
    }
    let (directory, shared) = (rustix::fs::fstat(directory)?, libc::S_ISVTX | libc::S_IWOTH);
    Ok(directory.st_mode & shared == shared && directory.st_uid != found.st_uid)
}
