//! Starting, stopping and resuming what is traced. `nix` knows no real-time signals, so much of this is done by hand.

#![allow(unsafe_code)]

use std::io::{self, PipeWriter, Write};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::{ForkResult, Pid, fork};

use crate::kernel::process::Program;

const PTRACE_SYSCALL: libc::c_long = 24;
const PTRACE_LISTEN: libc::c_long = 0x4208;
const PTRACE_GET_SYSCALL_INFO: libc::c_long = 0x420e;
const PTRACE_EVENT_STOP: libc::c_int = 128;
/// AUDIT_ARCH_X86_64 or AUDIT_ARCH_AARCH64.
const OWN_ARCH: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

/// A traced child that has not yet executed its program. If it cannot, it exits with the errno.
pub(crate) struct StoppedChild {
    child: Pid,
    go: PipeWriter,
}

impl StoppedChild {
    pub fn start(program: &Program, diverts_output: bool) -> io::Result<Self> {
        let (wait, go) = io::pipe()?;
        // SAFETY: the child allocates nothing, takes no lock and never returns. Its one pointer is to a live byte.
        let child = unsafe {
            match fork()? {
                ForkResult::Parent { child } => child,
                ForkResult::Child => {
                    libc::close(go.as_raw_fd());
                    // Rust ignores SIGPIPE, and the command would inherit that.
                    libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                    let is_ready = libc::read(wait.as_raw_fd(), [0_u8].as_mut_ptr().cast(), 1) == 1
                        && (!diverts_output || libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) >= 0);
                    let errno = if is_ready { program.execute().raw_os_error() } else { None };
                    libc::_exit(errno.unwrap_or(libc::ECANCELED))
                }
            }
        };
        let descendants = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
        let others = Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_EXITKILL;
        ptrace::seize(child, descendants | others)?;
        Ok(Self { child, go })
    }

    /// Lets the child execute its program. From now on the terminal's interrupt ends only the command, so that a server
    /// can be traced too.
    pub(crate) fn release(mut self) -> io::Result<Pid> {
        for signal in [libc::SIGINT, libc::SIGQUIT] {
            // SAFETY: ignoring a signal runs no code.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        self.go.write_all(&[0]).map(|()| self.child)
    }
}

pub enum Event {
    /// With the status that waitpid(2) gives.
    Ended(libc::c_int),
    Entering {
        number: u64,
        arguments: [u64; 6],
    },
    Leaving(Result<u64, Errno>),
    /// A call whose number is another architecture's.
    Foreign,
    Executed {
        former: Pid,
    },
    /// A signal on its way to the thread, which arrives only if the tracer passes it on.
    Signal(libc::c_int),
    /// A group stop, by job control.
    Suspended,
    Other,
}

/// `None` once nothing is traced any more.
pub(crate) fn next_event() -> io::Result<Option<(Pid, Event)>> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    let thread = match Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) }) {
        Ok(thread) => Pid::from_raw(thread),
        Err(Errno::ECHILD) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let event = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Event::Ended(status),
        (0, signal) if signal == libc::SIGTRAP | 0x80 => syscall_stop(thread)?,
        (0, signal) => Event::Signal(signal),
        (libc::PTRACE_EVENT_EXEC, _) => {
            Event::Executed { former: ptrace::getevent(thread).map_or(thread, |id| Pid::from_raw(id as libc::pid_t)) }
        }
        (PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Event::Suspended,
        _ => Event::Other,
    };
    Ok(Some((thread, event)))
}

/// `struct ptrace_syscall_info`, which the C libraries do not all have.
#[derive(Default)]
#[repr(C)]
struct SyscallInfo {
    operation: u8,
    arch: u32,
    pointers: [u64; 2],
    /// The call's number on entry, and its result on exit.
    value: u64,
    arguments: [u64; 6],
}

fn syscall_stop(thread: Pid) -> io::Result<Event> {
    const ENTRY: u8 = 1;
    const EXIT: u8 = 2;
    const MAX_ERRNO: i64 = 4_095;
    let (mut info, id) = (SyscallInfo::default(), libc::c_long::from(thread.as_raw()));
    // SAFETY: the kernel writes no more than the size given.
    let asked = unsafe {
        libc::syscall(libc::SYS_ptrace, PTRACE_GET_SYSCALL_INFO, id, size_of::<SyscallInfo>(), &raw mut info)
    };
    Ok(match (Errno::result(asked), info.operation, info.value as i64) {
        // It has been killed since it stopped.
        (Err(Errno::ESRCH), ..) => Event::Other,
        (Err(error), ..) => return Err(error.into()),
        _ if info.arch != OWN_ARCH => Event::Foreign,
        (_, ENTRY, _) => Event::Entering { number: info.value, arguments: info.arguments },
        (_, EXIT, value) if (-MAX_ERRNO..0).contains(&value) => Event::Leaving(Err(Errno::from_raw(-value as i32))),
        (_, EXIT, _) => Event::Leaving(Ok(info.value)),
        _ => Event::Other,
    })
}

/// Restarts a stopped thread. This fails only for a thread that has been killed, whose end is then its next event.
fn restart(request: libc::c_long, thread: Pid, signal: libc::c_int) {
    let [id, signal] = [thread.as_raw(), signal].map(libc::c_long::from);
    // SAFETY: neither of the two requests takes a pointer.
    unsafe { libc::syscall(libc::SYS_ptrace, request, id, 0_usize, signal) };
}

/// Resumes a thread until its next system call, with a signal or 0.
pub(crate) fn resume(thread: Pid, signal: libc::c_int) {
    restart(PTRACE_SYSCALL, thread, signal);
}

/// Leaves a thread stopped until SIGCONT.
pub(crate) fn leave_suspended(thread: Pid) {
    restart(PTRACE_LISTEN, thread, 0);
}
