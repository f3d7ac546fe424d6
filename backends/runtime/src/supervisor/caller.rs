//! The thread whose call is being answered: its memory, and what /proc says of it.
//!
//! If the thread is killed and its id is reused, this reads another process of the sandbox. That is harmless, since
//! every decision is on the name that is then used, whoever gave it.

use std::ffi::OsString;
use std::io::IoSliceMut;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::answer::{Refusal, Result, errno};
use super::lookup::read_link;
use super::state::Supervisor;

/// No page is smaller.
const PAGE: u64 = 4_096;
const USUAL_PATH: u64 = 256;

/// A path as a call gives it: a descriptor or `AT_FDCWD`, and the address of a C string.
#[derive(Clone, Copy)]
pub(crate) struct At {
    pub directory: i32,
    pub path: u64,
}

/// How a call names an existing file.
#[derive(Clone, Copy)]
pub enum Named {
    Path { at: At, follows: bool, may_be_empty: bool },
    Descriptor(i32),
}

#[derive(Clone, Copy)]
pub(crate) struct Caller<'s> {
    pub supervisor: &'s Arc<Supervisor>,
    /// The id of the notification.
    pub id: u64,
    pub thread: i32,
}

impl Caller<'_> {
    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec { base: address as usize, len: length }];
        match process_vm_readv(Pid::from_raw(self.thread), &mut [IoSliceMut::new(&mut bytes)], &remote) {
            Ok(read) if read == length => Ok(bytes),
            Ok(_) => Err(Errno::FAULT),
            Err(nix::errno::Errno::EPERM | nix::errno::Errno::ENOSYS) => {
                (self.supervisor.report)(Refusal::NoAccessToMemory);
                Err(Errno::ACCESS)
            }
            Err(other) => Err(errno(other)),
        }
    }

    /// Reads a C string. No read crosses a page boundary, since the next page may be unmapped.
    pub fn text(&self, mut address: u64) -> Result<OsString> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let length = (PAGE - address % PAGE).min(if text.is_empty() { USUAL_PATH } else { PAGE });
            let part = self.bytes(address, length as usize)?;
            let end = memchr::memchr(0, &part);
            text.extend(&part[..end.unwrap_or(part.len())]);
            if end.is_some() && text.len() < libc::PATH_MAX as usize {
                return Ok(OsString::from_vec(text));
            }
            address = address.wrapping_add(length);
        }
        Err(Errno::NAMETOOLONG)
    }

    /// The target of one of the thread's links in /proc, such as `cwd`.
    pub fn link(&self, name: &str) -> Result<String> {
        read_link(self.supervisor.anchors.processes(), &format!("{}/{name}", self.thread))
    }

    fn file(&self, name: &str) -> Result<String> {
        let (path, mut bytes) = (format!("{}/{name}", self.thread), [0; PAGE as usize]);
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let file = rustix::fs::openat(self.supervisor.anchors.processes(), path, flags, Mode::empty())?;
        let length = rustix::io::read(file, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
    }

    /// Numbers from `status`, in whose first line the kernel escapes the command's name.
    fn status<const N: usize>(&self, keys: [&str; N], radix: u32) -> Result<[u64; N]> {
        let (status, mut numbers) = (self.file("status")?, [0; N]);
        for (key, number) in keys.into_iter().zip(&mut numbers) {
            let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(":\t"));
            *number = value.and_then(|value| u64::from_str_radix(value, radix).ok()).ok_or(Errno::IO)?;
        }
        Ok(numbers)
    }

    pub fn process(&self) -> Result<i32> {
        self.status(["Tgid"], 10).map(|[process]| process as i32)
    }

    pub fn umask(&self) -> Result<u32> {
        self.status(["Umask"], 8).map(|[umask]| umask as u32)
    }

    /// Whether an unblocked signal is pending for the thread, and whether one is pending for its process.
    pub(crate) fn pending_signals(&self) -> Result<[bool; 2]> {
        let [own, shared, blocked] = self.status(["SigPnd", "ShdPnd", "SigBlk"], 16)?;
        Ok([own, shared].map(|signals| signals & !blocked != 0))
    }

    /// The device number of the thread's controlling terminal, or 0.
    pub fn terminal(&self) -> Result<u64> {
        let stat = self.file("stat")?;
        let field = stat.rsplit_once(')').and_then(|(_, fields)| fields.split_whitespace().nth(4));
        field.and_then(|number| number.parse::<i32>().ok()).map(|number| u64::from(number as u32)).ok_or(Errno::IO)
    }
}
