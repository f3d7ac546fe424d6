//! The system calls that the standard library lacks.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn landlock_abi() -> io::Result<u8> {
    const LANDLOCK_CREATE_RULESET_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call takes a null pointer and a size of 0, and only returns a number.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0_usize,
            LANDLOCK_CREATE_RULESET_VERSION,
        )
    };
    checked(abi).map(|abi| u8::try_from(abi).unwrap_or(u8::MAX))
}

/// A handle on the path, or ELOOP if any part of it is a symbolic link.
pub fn open_without_links(path: &str) -> io::Result<File> {
    let path = CString::new(path)?;
    // `struct open_how`: flags, mode, resolve.
    let how: [u64; 3] = [(libc::O_PATH | libc::O_CLOEXEC) as u64, 0, libc::RESOLVE_NO_SYMLINKS];
    // SAFETY: both pointers are valid for the call, and the size is that of `how`.
    let descriptor =
        checked(unsafe { libc::syscall(libc::SYS_openat2, libc::AT_FDCWD, path.as_ptr(), &how, size_of_val(&how)) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor as libc::c_int) })
}

/// For the calling thread, which is the one that becomes the command.
pub fn give_up_new_privileges() -> io::Result<()> {
    let [on, unused]: [libc::c_ulong; 2] = [1, 0];
    // SAFETY: this option takes no pointers.
    checked(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused) }.into()).map(drop)
}

/// Loads the filter as the last step before `execve`, so that it need not allow what polc itself does.
/// `on_refusal` is told if the kernel rejects it.
pub fn filter_on_exec(command: &mut Command, filter: Vec<u8>, on_refusal: fn(io::Error) -> io::Error) {
    let load = move || {
        let length = u16::try_from(filter.len() / size_of::<libc::sock_filter>())
            .map_err(|_| io::Error::from_raw_os_error(libc::EINVAL))?;
        let program = libc::sock_fprog { len: length, filter: filter.as_ptr().cast_mut().cast() };
        // SAFETY: the kernel only copies from the pointer, and `length` instructions are there.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) }).map(drop)
    };
    // SAFETY: the command is started by `exec`, without a fork, so the closure runs in an ordinary process.
    unsafe { command.pre_exec(move || load().map_err(on_refusal)) };
}
