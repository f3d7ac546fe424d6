//! Path resolution on a caller's behalf, as path_resolution(7) describes it.
//!
//! Links are read here and spliced into the path. The kernel is only ever given paths with `RESOLVE_NO_SYMLINKS`, so what
//! it opens has the name that is decided, whatever is swapped meanwhile.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use polc_core::pattern::path;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use super::Result;
use super::caller::{At, Caller, Named, read_link};
use crate::names::{on_disk, spell};

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;
/// What /proc adds to the name of an open file that has been removed.
const DELETED: &str = " (deleted)";

/// The directories from which the supervisor looks things up.
pub struct Anchors {
    processes: OwnedFd,
    own_descriptors: OwnedFd,
    /// The command's first directory, if its account cannot reach that by name.
    unreachable_start: Option<(String, OwnedFd)>,
}

/// A real path, and the other names by which it was reached.
#[derive(Clone, Default)]
pub struct Names {
    pub real: String,
    pub aliases: Vec<String>,
}

/// A name in a directory, at which there may be nothing.
pub struct Entry {
    pub directory: OwnedFd,
    /// With the slash that followed it, so that the kernel answers as it would have.
    pub leaf: PathBuf,
    pub names: Names,
    pub found: Option<Stat>,
}

/// A handle on a file. A pipe, a socket and a memfd have no name.
pub struct Object {
    pub handle: OwnedFd,
    pub names: Option<Names>,
    pub found: Stat,
    /// Whether the caller named it by a descriptor.
    pub is_open: bool,
}

pub enum Resolved {
    Entry(Entry),
    /// What a link in `/proc/PID/fd` stands for.
    Descriptor(Object),
}

pub fn kind(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

pub fn is_at(path: &str, file: &Stat) -> bool {
    rustix::fs::lstat(&*on_disk(path)).is_ok_and(|found| (found.st_dev, found.st_ino) == (file.st_dev, file.st_ino))
}

/// Follows no link.
pub fn open_in(directory: impl AsFd, path: &std::path::Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    rustix::fs::openat2(directory, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)
}

fn is_number(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit())
}

/// For a path beneath the directory of a process or of one of its threads: the process, and the rest from its slash on.
fn in_process(real: &str) -> Option<(&str, &str)> {
    let numbered = |path: &'_ str, prefix| {
        let rest = path.strip_prefix(prefix)?;
        let end = rest.find('/').unwrap_or(rest.len());
        is_number(&rest[..end]).then_some(path.len() - rest.len() + end)
    };
    let end = numbered(real, "/proc/")?;
    Some((&real["/proc/".len()..end], &real[end + numbered(&real[end..], "/task/").unwrap_or(0)..]))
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

    /// A directory and a name in it, through which the kernel reaches the very file of a handle.
    pub fn through(&self, handle: &OwnedFd) -> (BorrowedFd<'_>, String) {
        (self.own_descriptors.as_fd(), handle.as_raw_fd().to_string())
    }

    pub fn reopen(&self, handle: &OwnedFd, flags: OFlags) -> Result<OwnedFd> {
        let (directory, name) = self.through(handle);
        rustix::fs::openat(directory, name, (flags | OFlags::CLOEXEC) - OFlags::NOFOLLOW, Mode::empty())
    }

    fn locate(&self, absolute: &str) -> (BorrowedFd<'_>, String) {
        match &self.unreachable_start {
            Some((start, handle)) if path::is_within(absolute, start) => {
                (handle.as_fd(), format!(".{}", &absolute[start.len()..]))
            }
            _ => (CWD, absolute.to_owned()),
        }
    }

    /// ELOOP if the path passes a link.
    pub fn open_directory(&self, absolute: &str, flags: OFlags) -> Result<OwnedFd> {
        let (from, path) = self.locate(absolute);
        open_in(from, &on_disk(&path), flags | OFlags::DIRECTORY, Mode::empty())
    }

    /// Where the first link in a directory's path ends.
    fn first_link(&self, directory: &str) -> Option<usize> {
        let mut ends = directory.match_indices('/').map(|(at, _)| at).skip(1).chain([directory.len()]);
        ends.find(|end| {
            let (from, path) = self.locate(&directory[..*end]);
            read_link(from, &path).is_ok()
        })
    }

    /// The kernel lets a process into its own directory in /proc without any check, so the supervisor must not go there
    /// for a caller. Where procfs is mounted elsewhere, it cannot tell which that is.
    fn is_supervisors(&self, directory: &OwnedFd, real: &str) -> bool {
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
    pub fn object_behind(&self, directory: BorrowedFd, link: &str) -> Result<Object> {
        let handle = rustix::fs::openat(directory, link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let (found, (descriptors, number)) = (rustix::fs::fstat(&handle)?, self.through(&handle));
        let name = read_link(descriptors, &number)?;
        let names = match name.strip_suffix(DELETED) {
            _ if !name.starts_with('/') => None,
            Some(former) if former.starts_with("/memfd:") && found.st_nlink == 0 => None,
            // A file may also be called so. Then the name leads to it.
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
            aliases
                .extend(["/net", "/mounts"].iter().any(|it| path::is_within(rest, it)).then(|| format!("/proc{rest}")));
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
    pub fn is_dot(&self) -> bool {
        self.leaf.as_os_str() == "."
    }

    pub fn into_object(self) -> Result<Object> {
        let handle = open_in(&self.directory, &self.leaf, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?;
        Ok(Object { found: rustix::fs::fstat(&handle)?, handle, names: Some(self.names), is_open: false })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Follow {
    Always,
    /// As for `O_NOFOLLOW`.
    BeforeSlash,
    /// As for the calls that make or remove a name.
    Never,
}

impl Caller<'_> {
    fn descriptor_link(number: i32) -> String {
        if number == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{number}") }
    }

    fn bad_descriptor(errno: Errno) -> Errno {
        if errno == Errno::NOENT { Errno::BADF } else { errno }
    }

    pub fn path(&self, at: At) -> Result<String> {
        self.text(at.path).map(spell)
    }

    /// The name itself, whatever is there.
    pub fn entry(&self, directory: i32, path: &str) -> Result<Entry> {
        match self.resolve(directory, path, Follow::Never)? {
            Resolved::Entry(entry) => Ok(entry),
            Resolved::Descriptor(_) => Err(Errno::PERM),
        }
    }

    pub fn object(&self, named: Named) -> Result<Object> {
        let behind = |number| {
            let (anchors, link) = (&self.supervisor.anchors, Self::descriptor_link(number));
            anchors.object_behind(anchors.processes(), &format!("{}/{link}", self.thread)).map_err(Self::bad_descriptor)
        };
        match named {
            Named::Descriptor(..0) => Err(Errno::BADF),
            Named::Descriptor(number) => behind(number),
            Named::Path { at, follows, may_be_empty } => match self.path(at)? {
                path if path.is_empty() && may_be_empty => behind(at.directory),
                path => self.object_at(at.directory, &path, if follows { Follow::Always } else { Follow::BeforeSlash }),
            },
        }
    }

    pub fn object_at(&self, directory: i32, path: &str, follow: Follow) -> Result<Object> {
        match self.resolve(directory, path, follow)? {
            Resolved::Entry(entry) => entry.into_object(),
            Resolved::Descriptor(object) => Ok(object),
        }
    }

    pub fn resolve(&self, directory: i32, written: &str, follow: Follow) -> Result<Resolved> {
        let anchors = &self.supervisor.anchors;
        let mut whole = match written.chars().next() {
            None => return Err(Errno::NOENT),
            Some('/') => written.to_owned(),
            Some(_) => match self.link(&Self::descriptor_link(directory)).map_err(Self::bad_descriptor)? {
                start if start.starts_with('/') => path::child(&start, written),
                _ => return Err(Errno::NOTDIR),
            },
        };
        let mut aliases = Vec::new();
        for _ in 0..=MOST_LINKS {
            let trimmed = whole.trim_end_matches('/');
            let (above, leaf) = match trimmed.rsplit_once('/') {
                None | Some((_, "." | "..")) => (&*whole, "."),
                Some((above, leaf)) => (if above.is_empty() { "/" } else { above }, leaf),
            };
            let link_end = match anchors.open_directory(above, OFlags::PATH) {
                // If the link has gone by now, the next round sees what is there.
                Err(Errno::LOOP) => match anchors.first_link(above) {
                    Some(end) => end,
                    None => continue,
                },
                Err(errno) => return Err(errno),
                Ok(mut directory) => {
                    let real_above = path::join("/", above);
                    // Where `..` leads depends on where a directory is at that moment.
                    if above.contains("/..") {
                        directory = anchors.open_directory(&real_above, OFlags::PATH)?;
                    }
                    let real = if leaf == "." { real_above } else { path::child(&real_above, leaf) };
                    if anchors.is_supervisors(&directory, &real) {
                        return Err(Errno::ACCESS);
                    }
                    let found = match rustix::fs::statat(&directory, &*on_disk(leaf), AtFlags::SYMLINK_NOFOLLOW) {
                        Err(Errno::NOENT) => None,
                        found => Some(found?),
                    };
                    let has_slash = trimmed.len() < whole.len() && leaf != ".";
                    let follows = follow == Follow::Always || follow == Follow::BeforeSlash && has_slash;
                    let Some(link) = found.filter(|found| follows && kind(found) == FileType::Symlink) else {
                        let leaf = on_disk(&format!("{leaf}{}", if has_slash { "/" } else { "" })).into_owned();
                        return Ok(Resolved::Entry(Entry { directory, leaf, names: Names::of(real, aliases), found }));
                    };
                    if !has_slash
                        && in_process(&real).is_some_and(|(_, rest)| rest.starts_with("/fd/") || rest == "/exe")
                    {
                        return anchors.object_behind(directory.as_fd(), leaf).map(Resolved::Descriptor);
                    }
                    if is_planted(&directory, &link)? {
                        return Err(Errno::ACCESS);
                    }
                    trimmed.len()
                }
            };
            let (link, rest) = (path::join("/", &whole[..link_end]), &whole[link_end..]);
            if !rest.contains("/..") {
                aliases.push(path::join(&link, &format!(".{rest}")));
            }
            whole = match self.text_of_link(&link) {
                Ok(text) if text.starts_with('/') => format!("{text}{rest}"),
                Ok(text) => format!("{}{rest}", path::child(path::parent(&link).unwrap_or("/"), &text)),
                Err(Errno::INVAL | Errno::NOENT) => continue,
                Err(errno) => return Err(errno),
            };
        }
        Err(Errno::LOOP)
    }

    /// The kernel would answer the first two for the supervisor.
    fn text_of_link(&self, link: &str) -> Result<String> {
        match link {
            "/proc/self" => Ok(self.process()?.to_string()),
            "/proc/thread-self" => Ok(format!("{}/task/{}", self.process()?, self.thread)),
            _ => {
                let (from, path) = self.supervisor.anchors.locate(link);
                read_link(from, &path)
            }
        }
    }
}

/// Whether it is another account's, in a directory such as /tmp. Under the usual `fs.protected_*` sysctls, the kernel follows no
/// such link, and opens no such file with `O_CREAT`.
pub fn is_planted(directory: &OwnedFd, found: &Stat) -> Result<bool> {
    if found.st_uid == nix::unistd::geteuid().as_raw() {
        return Ok(false);
    }
    let (directory, shared) = (rustix::fs::fstat(directory)?, libc::S_ISVTX | libc::S_IWOTH);
    Ok(directory.st_mode & shared == shared && directory.st_uid != found.st_uid)
}
