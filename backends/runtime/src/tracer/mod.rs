//! Traces a command with ptrace(2), for `polc learn`. Nothing is confined, and a hostile command can mislead the
//! tracer.

mod calls;
mod files;
mod process;
mod ptrace;
mod sockets;
mod trace;

use std::collections::HashMap;
use std::ffi::{NulError, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use polc_core::linux::Arch;
use polc_syntax::text::Word;

use self::calls::{Call, Recorder};
use self::process::Process;
use self::ptrace::{Event, StoppedChild};
pub use self::trace::{Access, BlindSpot, FileEvent, Trace};
use crate::kernel::process::Program;

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("polc has no syscall table for this processor")]
    UnknownArch,
    #[error(transparent)]
    NulInCommand(#[from] NulError),
    #[error("there is no command")]
    NoCommand,
    #[error("cannot trace the command ({0}); a sandbox, a debugger or kernel.yama.ptrace_scope may forbid it")]
    Attach(io::Error),
    #[error("cannot trace the command: {0}")]
    Trace(io::Error),
    #[error("the command's end was not heard")]
    NoExitStatus,
}

pub enum TraceResult {
    Ended(ExitStatus, Box<Trace>),
    NotStarted(io::Error),
}

/// A command that starts when [`Self::follow`] is called, on the thread that made this value. If polc ends, so do all
/// the command's processes.
pub struct Tracer {
    child: StoppedChild,
    arch: Arch,
}

impl Tracer {
    /// `variables` are each `NAME=VALUE`. With `diverts_output`, what the command prints goes to stderr.
    pub fn new(command: &[OsString], variables: Vec<OsString>, diverts_output: bool) -> Result<Self, TraceError> {
        let arch = Arch::from_word(std::env::consts::ARCH).ok_or(TraceError::UnknownArch)?;
        let (arguments, variables) = (Program::words(command)?, Program::words(&variables)?);
        let program = Program::new(&arguments, &variables).ok_or(TraceError::NoCommand)?;
        let child = StoppedChild::start(&program, diverts_output).map_err(TraceError::Attach)?;
        Ok(Self { child, arch })
    }

    /// Returns when the command has ended, and all that it left running has been killed.
    pub fn follow(self) -> Result<TraceResult, TraceError> {
        let root = self.child.release().map_err(TraceError::Trace)?;
        let mut recorder = Recorder::new(self.arch);
        // Each thread that has stopped and not ended, with the call that it is in.
        let mut threads: HashMap<Pid, Option<Call>> = HashMap::new();
        let (mut status, mut has_started, mut stragglers) = (None, false, 0);
        while let Some((thread, event)) = ptrace::next_event().map_err(TraceError::Trace)? {
            let (process, mut signal) = (Process(thread), 0);
            let call = threads.entry(thread).or_default();
            match event {
                Event::Ended(raw) => {
                    threads.remove(&thread);
                    if thread == root && status.is_none() {
                        (status, stragglers) = (Some(ExitStatus::from_raw(raw)), threads.len());
                        for thread in threads.keys() {
                            _ = kill(*thread, Signal::SIGKILL);
                        }
                    }
                    continue;
                }
                // This thread was being created when the others were killed.
                _ if status.is_some() => _ = kill(thread, Signal::SIGKILL),
                Event::Entering { number, arguments } => *call = recorder.enter(process, number, arguments),
                Event::Leaving(result) => {
                    if let Some(call) = call.take() {
                        recorder.leave(process, call, result);
                    }
                }
                Event::Foreign => recorder.add_blind_spot(BlindSpot::ForeignArch),
                Event::Executed { former } => {
                    // A thread that executes a program takes the id of its process, and its own is never heard of
                    // again.
                    threads.remove(&former);
                    threads.insert(thread, None);
                    has_started = true;
                    recorder.executed(process);
                }
                Event::Signal(number) => signal = number,
                Event::Suspended => {
                    ptrace::leave_suspended(thread);
                    continue;
                }
                Event::Other => {}
            }
            ptrace::resume(thread, signal);
        }
        let status = status.ok_or(TraceError::NoExitStatus)?;
        Ok(match status.code().filter(|_| !has_started) {
            Some(errno) => TraceResult::NotStarted(io::Error::from_raw_os_error(errno)),
            None => TraceResult::Ended(status, Box::new(Trace { stragglers, ..recorder.finish() })),
        })
    }
}
