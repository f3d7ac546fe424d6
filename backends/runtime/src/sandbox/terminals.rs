//! Gives the sandbox pseudo-terminals of its own, in place of the host's. This runs in the first process.
//!
//! A terminal that is a standard stream keeps its name, since ttyname(3) looks for it there.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::mount::{MsFlags, mount};
use polc_targets::launcher::TERMINALS;
use rustix::fs::{FileType, OFlags};

use crate::kernel::mounts::{attach, copy, restrict};
use crate::kernel::open_without_links;

/// All of a machine's sandboxes draw on one pool, of about three thousand.
const MAX_TERMINALS: u32 = 1_024;
const MAJOR: u32 = 136;

fn name_of(number: u32) -> String {
    format!("{TERMINALS}/{number}")
}

/// The number of a stream that is one of the host's pseudo-terminals, and a read-only mount of it. By its name it
/// can be read and written, so the stream must allow both already.
fn of_host(stream: BorrowedFd) -> Option<(u32, File)> {
    let found = rustix::fs::fstat(stream).ok()?;
    let is_device = FileType::from_raw_mode(found.st_mode) == FileType::CharacterDevice;
    let number = rustix::fs::minor(found.st_rdev);
    let is_two_way = rustix::fs::fcntl_getfl(stream).ok()? & OFlags::ACCMODE == OFlags::RDWR;
    if !is_device || !is_two_way || rustix::fs::major(found.st_rdev) != MAJOR || number >= MAX_TERMINALS {
        return None;
    }
    let named = open_without_links(name_of(number)).ok()?;
    rustix::fs::fstat(&named).ok().filter(|it| (it.st_dev, it.st_ino) == (found.st_dev, found.st_ino))?;
    let copy = copy(&named).ok()?;
    restrict(&copy, libc::MOUNT_ATTR_RDONLY).ok().map(|()| (number, copy))
}

/// Mounts a new devpts. The files that it returns reserve the numbers of the host's terminals while they are open.
pub(super) fn mount_own() -> io::Result<Vec<File>> {
    let streams = [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()].map(of_host);
    let kept: BTreeMap<u32, File> = streams.into_iter().flatten().collect();
    let options = format!("newinstance,ptmxmode=0666,mode=0600,max={MAX_TERMINALS}");
    mount(Some("devpts"), TERMINALS, Some("devpts"), MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC, Some(&*options))?;

    // The kernel gives out the lowest free number. If it has too few left, the terminal goes without its name.
    let open = |_| File::options().read(true).custom_flags(libc::O_NOCTTY).open(format!("{TERMINALS}/ptmx")).ok();
    let masters: Vec<File> = (0..kept.last_key_value().map_or(0, |(number, _)| number + 1)).map_while(open).collect();
    let mut reserved = Vec::new();
    for (number, master) in (0..).zip(masters) {
        if let Some(terminal) = kept.get(&number) {
            attach(terminal, &open_without_links(name_of(number))?)?;
            reserved.push(master);
        }
    }
    Ok(reserved)
}
