//! The mount calls of Linux 5.12, which work on descriptors, so that no link can redirect them.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::{checked, opened};

const WHOLE_TREE: libc::c_uint = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as libc::c_uint;

/// A detached copy of the mount tree at a path.
pub fn copy(source: &File) -> io::Result<File> {
    let flags = WHOLE_TREE | libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC;
    // SAFETY: the path is a C string.
    unsafe { opened(libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), c"".as_ptr(), flags)) }
}

/// Sets `MOUNT_ATTR_*` flags on a mount and all beneath it.
pub(crate) fn restrict(mount: &File, flags: u64) -> io::Result<()> {
    // `struct mount_attr`: to set, to clear, propagation, user namespace.
    let change: [u64; 4] = [flags, 0, 0, 0];
    // SAFETY: the path is a C string, and the size is that of `change`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            WHOLE_TREE,
            &change,
            size_of_val(&change),
        )
    };
    checked(result).map(drop)
}

pub(crate) fn attach(mount: &File, onto: &File) -> io::Result<()> {
    let (empty, flags) = (c"".as_ptr(), libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH);
    // SAFETY: both paths are C strings.
    checked(unsafe { libc::syscall(libc::SYS_move_mount, mount.as_raw_fd(), empty, onto.as_raw_fd(), empty, flags) })
        .map(drop)
}
