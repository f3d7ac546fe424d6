//! Inspects a stopped thread: its memory, its descriptors, and where its paths lead.

use std::ffi::OsString;
use std::fs;
use std::io::IoSliceMut;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::paths;

#[derive(Clone, Copy)]
pub struct Process(pub Pid);

impl Process {
    /// The path of one of the thread's entries in /proc.
    pub fn entry(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub(crate) fn descriptor(self, number: u64) -> PathBuf {
        self.entry(&format!("fd/{}", number as i32))
    }

    /// Reads the thread's memory. The result is shorter than `length` if the mapping ends first.
    pub fn bytes(self, address: u64, length: usize) -> Option<Vec<u8>> {
        let (mut bytes, remote) = (vec![0; length], RemoteIoVec { base: address as usize, len: length });
        let read = process_vm_readv(self.0, &mut [IoSliceMut::new(&mut bytes)], &[remote]).ok()?;
        bytes.truncate(read);
        Some(bytes)
    }

    pub fn word(self, address: u64) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes(address, size_of::<u64>())?.try_into().ok()?))
    }

    pub fn int(self, address: u64) -> Option<u32> {
        Some(u32::from_ne_bytes(self.bytes(address, size_of::<u32>())?.try_into().ok()?))
    }

    /// A null pointer is the empty text.
    pub fn text(self, address: u64) -> Option<PathBuf> {
        const SMALLEST_PAGE: u64 = 4_096;
        let mut text = Vec::new();
        // A page at a time, since the next may not be there.
        while address != 0 && !text.contains(&0) && text.len() < libc::PATH_MAX as usize {
            let next = address.checked_add(text.len() as u64)?;
            text.extend(self.bytes(next, (SMALLEST_PAGE - next % SMALLEST_PAGE) as usize).filter(|it| !it.is_empty())?);
        }
        Some(until_nul(&text))
    }

    /// The absolute form of a path that is given beside the descriptor of a directory, or AT_FDCWD.
    pub fn absolute(self, directory: u64, path: &Path) -> Option<PathBuf> {
        if let Some((descriptor, rest)) = through_descriptor(path) {
            return self.absolute(descriptor, rest);
        }
        if let Ok(rest) = path.strip_prefix("/proc/self").or_else(|_| path.strip_prefix("/proc/thread-self")) {
            return Some(self.entry("").join(rest).components().collect());
        }
        let start = match directory as i32 {
            _ if path.is_absolute() => PathBuf::new(),
            libc::AT_FDCWD => target(&self.entry("cwd"))?,
            _ => target(&self.descriptor(directory))?,
        };
        Some(start.join(path).components().collect())
    }

    /// Whether polc may inspect the thread at all.
    pub(crate) fn is_inspectable(self) -> bool {
        !fs::read_link(self.entry("cwd")).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> PathBuf {
    OsString::from_vec(bytes.iter().copied().take_while(|byte| *byte != 0).collect()).into()
}

/// For a path such as `/dev/fd/3/a`, the process's own descriptor that it starts with, and the rest of the path.
pub(crate) fn through_descriptor(path: &Path) -> Option<(u64, &Path)> {
    let streams = (0..).zip(["/dev/stdin", "/dev/stdout", "/dev/stderr"]);
    let stream = streams.filter_map(|(number, name)| Some((number, path.strip_prefix(name).ok()?))).next();
    stream.or_else(|| {
        let directories = ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"];
        let mut parts = directories.iter().find_map(|directory| path.strip_prefix(directory).ok())?.iter();
        Some((parts.next()?.to_str()?.parse().ok()?, parts.as_path()))
    })
}

/// The file behind a link of /proc, by the name that it has or last had. A pipe, a socket and a memfd have none.
pub fn target(link: &Path) -> Option<PathBuf> {
    let path = fs::read_link(link).ok().filter(|path| path.is_absolute())?;
    let is_unlinked = || fs::metadata(link).is_ok_and(|file| file.nlink() == 0);
    match path.as_os_str().as_bytes().strip_suffix(b" (deleted)").filter(|_| is_unlinked()) {
        Some(name) if name.starts_with(b"/memfd:") => None,
        Some(name) => Some(until_nul(name)),
        None => Some(path),
    }
}

/// The real path of an absolute path. Without `follows`, a link in the last component is not followed.
pub fn real(path: &Path, follows: bool) -> Option<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) if !follows => Some(paths::real(directory).ok()?.join(name)),
        _ => paths::real(path).ok(),
    }
}
