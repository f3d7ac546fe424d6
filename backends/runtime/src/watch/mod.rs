//! Watches a command with ptrace(2), for `polc learn`. Nothing is confined, and a command that wants to can mislead it.

mod calls;
mod files;
mod process;
mod ptrace;
mod sockets;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use indexmap::IndexSet;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use polc_core::linux::Arch;
use polc_syntax::text::Word;

use self::calls::{Call, Recorder};
use self::process::Process;
use self::ptrace::{Event, Held};
use crate::kernel::process::Program;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    List,
    /// Of its content, mode, owner or times.
    Write,
    Execute,
    Create,
    /// A directory that it would have created, had it been missing.
    Ensure,
    Remove,
    /// The path is another name for this one, or has taken its place.
    Arrive(PathBuf),
    /// Of a Unix socket.
    Connect,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Touch {
    pub access: Access,
    /// With every link followed, as Landlock sees it.
    pub real: PathBuf,
    /// Absolute, and otherwise as the program gave it.
    pub named: PathBuf,
}

/// What a command and all that it started did with success.
#[derive(Default)]
pub struct Trace {
    /// In the order in which each first happened.
    pub touches: IndexSet<Touch>,
    /// Each with the arguments that choose what it does, and zero for the others.
    pub syscalls: BTreeSet<(&'static str, [u64; 6])>,
    /// Where TCP connections went.
    pub connections: BTreeSet<SocketAddr>,
    pub datagrams: BTreeSet<SocketAddr>,
    /// The abstract Unix sockets of others that it connected to.
    pub abstract_sockets: BTreeSet<String>,
    /// The TCP ports on which it listened.
    pub ports: BTreeSet<u16>,
    /// Whether the kernel chose one of those.
    pub has_chosen_port: bool,
    /// Why some of what it did may be missing.
    pub blind_spots: BTreeSet<&'static str>,
    /// How many processes and threads outlived the command, and were killed.
    pub stragglers: usize,
}

pub enum Watched {
    Ended(ExitStatus, Box<Trace>),
    NotStarted(io::Error),
}

/// A command that starts once it is followed, on the thread that made it. If polc ends, so do all its processes.
pub struct Watch {
    held: Held,
    arch: Arch,
}

impl Watch {
    /// `variables` are each `NAME=VALUE`. With `diverts_output`, what the command prints goes to stderr.
    pub fn new(command: &[OsString], variables: Vec<OsString>, diverts_output: bool) -> Result<Self, String> {
        let arch = Arch::from_word(std::env::consts::ARCH).ok_or("polc has no syscall table for this processor")?;
        let (arguments, variables) = (Program::words(command)?, Program::words(&variables)?);
        let program = Program::new(&arguments, &variables).ok_or("there is no command")?;
        let held = Held::start(&program, diverts_output).map_err(|error| {
            format!(
                "cannot trace the command ({error}); a sandbox, a debugger or kernel.yama.ptrace_scope may forbid it"
            )
        })?;
        Ok(Self { held, arch })
    }

    /// Returns when the command has ended, and all that it left running has been killed.
    pub fn follow(self) -> Result<Watched, String> {
        let cannot = |error: io::Error| format!("cannot trace the command: {error}");
        let root = self.held.release().map_err(cannot)?;
        let mut recorder = Recorder::new(self.arch);
        // Each thread that has stopped and not ended, with the call that it is in.
        let mut threads: HashMap<Pid, Option<Call>> = HashMap::new();
        let (mut status, mut has_started, mut stragglers) = (None, false, 0);
        while let Some((thread, event)) = ptrace::next_event().map_err(cannot)? {
            let (process, mut signal) = (Process(thread), 0);
            let call = threads.entry(thread).or_default();
            match event {
                Event::Ended(raw) => {
                    threads.remove(&thread);
                    if thread == root && status.is_none() {
                        (status, stragglers) = (Some(ExitStatus::from_raw(raw)), threads.len());
                        threads.keys().for_each(|thread| _ = kill(*thread, Signal::SIGKILL));
                    }
                    continue;
                }
                // It was being born when the others were killed.
                _ if status.is_some() => _ = kill(thread, Signal::SIGKILL),
                Event::Entering { number, arguments } => *call = recorder.enter(process, number, arguments),
                Event::Leaving(result) => call.take().into_iter().for_each(|it| recorder.leave(process, it, result)),
                Event::Foreign => recorder.miss("a program is built for another processor"),
                Event::Executed { former } => {
                    // A thread that executes a program takes the id of its process, and its own is never heard of again.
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
        let status = status.ok_or("the command's end was not heard")?;
        Ok(match status.code().filter(|_| !has_started) {
            Some(errno) => Watched::NotStarted(io::Error::from_raw_os_error(errno)),
            None => Watched::Ended(status, Box::new(Trace { stragglers, ..recorder.finish() })),
        })
    }
}
