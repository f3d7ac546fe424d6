//! Starts processes, and drops their privileges.

use std::ffi::{CString, NulError, OsString};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use nix::sched::CloneFlags;
use nix::unistd::Pid;

use super::checked;

/// Runs `work` in a forked child, in these new namespaces, with only these descriptors beside the standard three. The
/// child has one thread and may allocate, so every other thread of this process must be idle.
pub(crate) fn fork(namespaces: CloneFlags, mut kept: Vec<RawFd>, work: impl FnOnce()) -> io::Result<Pid> {
    let flags = (namespaces.bits() | libc::SIGCHLD) as libc::c_ulong;
    // SAFETY: with no stack given this is a fork, and the copy never returns to code that owns what it closes.
    unsafe {
        let child = checked(libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize))?;
        if child != 0 {
            return Ok(Pid::from_raw(child as libc::pid_t));
        }
        kept.sort_unstable();
        let starts = [3].into_iter().chain(kept.iter().map(|kept| kept + 1));
        let gaps = starts.zip(kept.iter().map(|kept| kept - 1).chain([RawFd::MAX]));
        if gaps
            .filter(|(first, last)| first <= last)
            .all(|(first, last)| libc::syscall(libc::SYS_close_range, first, last, 0) == 0)
        {
            _ = catch_unwind(AssertUnwindSafe(work));
        }
        libc::_exit(0)
    }
}

/// The descriptors beyond the standard three that polc inherited. Those that polc opens itself are all close-on-exec.
pub(crate) fn inherited_descriptors() -> io::Result<Vec<RawFd>> {
    let names = crate::system::file_names("/proc/self/fd".as_ref())?;
    // SAFETY: this request takes no pointer, and fails for a descriptor that is not open.
    let is_inherited = |number: &RawFd| *number > 2 && unsafe { libc::fcntl(*number, libc::F_GETFD) } == 0;
    Ok(names.iter().filter_map(|name| name.parse().ok()).filter(is_inherited).collect())
}

/// Runs `work` in a child that shares this process's memory and descriptors, as vfork(2) does. Returns once the child
/// has executed a program or ended.
pub(crate) fn start_sharing_memory(mut work: impl FnMut()) -> io::Result<Pid> {
    let mut stack = vec![0; 1 << 20];
    let work = Box::new(|| {
        work();
        127
    });
    let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_FILES | CloneFlags::CLONE_VFORK;
    // SAFETY: this thread, whose thread-local storage the child uses, waits meanwhile. The stack is far larger than the
    // work needs.
    Ok(unsafe { nix::sched::clone(work, &mut stack, flags, Some(libc::SIGCHLD)) }?)
}

/// The status of a child that has ended or stopped, as waitpid(2) gives it. `nix` knows no real-time signals.
pub(crate) fn reap(waits: bool) -> Option<(Pid, libc::c_int)> {
    let (mut status, flags) = (0, libc::__WALL | if waits { 0 } else { libc::WNOHANG | libc::WUNTRACED });
    // SAFETY: the pointer is to a live integer.
    let child = unsafe { libc::waitpid(-1, &mut status, flags) };
    (child > 0).then(|| (Pid::from_raw(child), status))
}

/// Changes the ids of the calling thread alone. The C library's wrappers would look for threads that a forked child
/// lacks.
pub(crate) fn change_account(uid: u32, gid: u32) -> io::Result<()> {
    // SAFETY: the one pointer is to a list of no groups.
    unsafe {
        checked(libc::syscall(libc::SYS_setgroups, 0_usize, std::ptr::null::<libc::gid_t>()))?;
        checked(libc::syscall(libc::SYS_setresgid, gid, gid, gid))?;
        checked(libc::syscall(libc::SYS_setresuid, uid, uid, uid)).map(drop)
    }
}

/// Empties the capability bounding set, so that not even root gains a capability by executing a program.
pub(crate) fn empty_bounding_set() -> io::Result<()> {
    // SAFETY: this option takes no pointers.
    let drop_one =
        |capability: libc::c_ulong| checked(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) });
    match (0..).map(drop_one).find_map(Result::err) {
        Some(error) if error.raw_os_error() != Some(libc::EINVAL) => Err(error),
        _ => Ok(()),
    }
}

/// Drops all capabilities but those in `kept`, a bit mask over the first 32.
pub(crate) fn drop_capabilities(kept: u32) -> io::Result<()> {
    const LINUX_CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    let (header, mut sets) = ([LINUX_CAPABILITY_VERSION_3, 0], [0_u32; 6]);
    // SAFETY: this version takes a header of two words, and two sets of three: effective, permitted and inheritable.
    unsafe {
        checked(libc::syscall(libc::SYS_capget, &header, &mut sets))?;
        checked(libc::syscall(libc::SYS_capset, &header, &[sets[0] & kept, sets[1] & kept, 0, 0, 0, 0])).map(drop)
    }
}

/// Loads a seccomp filter, and returns what seccomp(2) returns for these flags.
pub(crate) fn load_filter(filter: &[u8], flags: libc::c_ulong) -> io::Result<RawFd> {
    let length = u16::try_from(filter.len() / size_of::<libc::sock_filter>());
    let length = length.map_err(|_| io::Error::from_raw_os_error(libc::EINVAL))?;
    let program = libc::sock_fprog { len: length, filter: filter.as_ptr().cast_mut().cast() };
    // SAFETY: the kernel only copies from the pointer, and `length` instructions are there.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
        .map(|it| it as RawFd)
}

/// Loads the filter as the last step before `execve`, so that the filter need not allow polc's own calls. `on_refusal`
/// maps the error if the kernel rejects the filter.
pub(crate) fn filter_on_exec(command: &mut Command, filter: Vec<u8>, on_refusal: fn(io::Error) -> io::Error) {
    // SAFETY: the command is started by `exec`, without a fork, so the closure runs in an ordinary process.
    unsafe { command.pre_exec(move || load_filter(&filter, 0).map(drop).map_err(on_refusal)) };
}

/// A program with its arguments and variables, laid out so that executing it allocates nothing.
pub struct Program<'a> {
    name: &'a CString,
    lists: [Vec<*const libc::c_char>; 2],
}

impl<'a> Program<'a> {
    /// Arguments or variables as the kernel takes them.
    pub fn words(texts: &[OsString]) -> Result<Vec<CString>, NulError> {
        texts.iter().map(|text| CString::new(text.as_bytes())).collect()
    }

    pub fn new(arguments: &'a [CString], variables: &'a [CString]) -> Option<Self> {
        let list = |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
        Some(Self { name: arguments.first()?, lists: [arguments, variables].map(list) })
    }

    /// Searches this process's PATH, and returns only on failure.
    pub(crate) fn execute(&self) -> io::Error {
        // SAFETY: each list ends with a null pointer, and its strings outlive `self`.
        unsafe { libc::execvpe(self.name.as_ptr(), self.lists[0].as_ptr(), self.lists[1].as_ptr()) };
        io::Error::last_os_error()
    }
}
