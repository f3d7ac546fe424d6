//! The command's standard streams, and the rights that holding them gives.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use polc_core::policy::Verb;
use polc_targets::files::Rights;
use rustix::fs::{FileType, OFlags};

use super::lookup::kind;

/// A standard stream. What the command can do with it already, it may also do through /dev/stdout and the like.
pub struct Stream {
    pub(super) identity: (u64, u64),
    pub rights: Rights,
}

impl Stream {
    fn of(stream: BorrowedFd) -> io::Result<Self> {
        let (found, mode) = (rustix::fs::fstat(stream)?, rustix::fs::fcntl_getfl(stream)?);
        let verbs: &[Verb] = match mode & (OFlags::ACCMODE | OFlags::PATH) {
            _ if kind(&found) == FileType::Directory => return Err(io::Error::other("one of them is a directory")),
            OFlags::RDONLY => &[Verb::Read],
            OFlags::WRONLY => &[Verb::Write],
            OFlags::RDWR => &[Verb::Read, Verb::Write],
            _ => &[],
        };
        Ok(Self { identity: (found.st_dev, found.st_ino), rights: verbs.iter().copied().collect() })
    }
}

/// Input, output and stderr.
pub fn standard_streams() -> io::Result<Vec<Stream>> {
    [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()].into_iter().map(Stream::of).collect()
}
