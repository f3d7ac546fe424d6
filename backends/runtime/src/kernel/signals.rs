//! Signal handlers, and the calls that raise or consume a signal.

use std::os::fd::RawFd;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static PIPE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn write_number(signal: libc::c_int) {
    let (errno, byte) = (Errno::last_raw(), [signal as u8]);
    // SAFETY: one byte is there, and `write` may be called in a handler.
    unsafe { libc::write(PIPE.load(Ordering::Relaxed), byte.as_ptr().cast(), 1) };
    Errno::set_raw(errno);
}

/// Installs a handler that writes the signal's number to the pipe, which must stay open until the signal is [`reset`].
pub(crate) fn forward(signal: Signal, pipe: RawFd) {
    PIPE.store(pipe, Ordering::Relaxed);
    // SAFETY: the handler only writes.
    _ = unsafe {
        sigaction(signal, &SigAction::new(SigHandler::Handler(write_number), SaFlags::SA_RESTART, SigSet::empty()))
    };
}

/// Installs a handler so that [`interrupt`] makes a blocking call of this thread fail with EINTR.
pub(crate) fn allow_interruption() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    let action = SigAction::new(SigHandler::Handler(do_nothing), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler does nothing.
    _ = unsafe { sigaction(Signal::SIGURG, &action) }.and_then(|_| SigSet::from(Signal::SIGURG).thread_unblock());
}

pub(crate) fn interrupt(thread: &std::thread::JoinHandle<()>) {
    // SAFETY: a thread's id is valid for as long as there is a handle to join it with.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as libc::pthread_t, libc::SIGURG) };
}

pub(crate) fn reset(signal: libc::c_int) {
    // SAFETY: the default action runs no code of this program.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Takes the signal's default action.
pub(crate) fn take_default_action(signal: libc::c_int) {
    reset(signal);
    _ = SigSet::all().thread_unblock();
    // SAFETY: this takes no pointers.
    unsafe { libc::raise(signal) };
}

/// Consumes one of these signals if one is pending, and says whether one was.
pub fn take(signals: SigSet) -> bool {
    let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set and the time are live, and the details may be left out.
    unsafe { libc::sigtimedwait(signals.as_ref(), std::ptr::null_mut(), &now) > 0 }
}
