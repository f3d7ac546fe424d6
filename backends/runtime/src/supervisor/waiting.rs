//! An `open` that waits, for the other end of a FIFO or for a lease.
//!
//! One thread waits in it. The caller sleeps until it is answered or killed, so another thread interrupts the first when the
//! caller has a signal to handle, or has gone.

use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::caller::Caller;
use super::opening::for_existing;
use super::{Answer, Result, errno};
use crate::kernel::signals;

/// The kernel turns it into EINTR, or starts the call again after the handler, in a thread that has a signal to take.
const ERESTARTSYS: i32 = 512;
/// How often the caller is looked at.
const PATIENCE: Duration = Duration::from_millis(10);
/// After this many looks, a signal for the process is taken to be for this thread, since no other has taken it.
const LOOKS_FOR_OTHER_THREADS: u32 = 5;

impl Caller<'_> {
    pub fn open_later(&self, handle: OwnedFd, flags: OFlags) -> Result<Answer> {
        let (supervisor, id, thread) = (self.supervisor.clone(), self.id, self.thread);
        let answer = move || {
            let caller = Caller { supervisor: &supervisor, id, thread };
            supervisor.reply(id, caller.await_open(handle, flags).and_then(|file| caller.hand_over(file, flags)));
        };
        self.supervisor.spawn(answer).map(|_| Answer::Later).map_err(errno)
    }

    fn await_open(&self, handle: OwnedFd, flags: OFlags) -> Result<OwnedFd> {
        let (supervisor, (sender, receiver)) = (self.supervisor.clone(), mpsc::channel());
        let open = move || {
            signals::allow_interruption();
            _ = sender.send(supervisor.anchors.reopen(&handle, for_existing(flags)));
        };
        let opening = self.supervisor.spawn(open).map_err(errno)?;
        let (mut looks, mut interruption) = (0, None);
        loop {
            match receiver.recv_timeout(PATIENCE) {
                Ok(opened) => {
                    return opened.map_err(|errno| interruption.filter(|_| errno == Errno::INTR).unwrap_or(errno));
                }
                Err(RecvTimeoutError::Disconnected) => return Err(Errno::IO),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let [own, shared] = self.pending_signals().unwrap_or_default();
            looks = if shared { looks + 1 } else { 0 };
            // The kernel offers a signal for the process to its first thread first.
            if own || looks > 1 && self.process() == Ok(self.thread) {
                interruption = Some(Errno::from_raw_os_error(ERESTARTSYS));
            } else if looks > LOOKS_FOR_OTHER_THREADS || !self.supervisor.listener.wait().is_waiting(self.id) {
                interruption = Some(Errno::INTR);
            }
            if interruption.is_some() {
                signals::interrupt(&opening);
            }
        }
    }
}
