//! Enforces file rules by name, through seccomp user notification.
//!
//! The filter sends the supervisor each call that opens or changes a file. It copies the path once, resolves it as the
//! kernel would for the caller, decides the real path, and performs the operation itself on what it decided. It lets a
//! call continue only where Landlock or a later check catches a path that another thread changes meanwhile.
//!
//! The supervisor has the command's account and runs inside a Landlock ruleset of the grants. The command is in a nested
//! domain, so it can neither trace the supervisor nor change a file without it.

mod attributes;
mod caller;
mod calls;
mod deciding;
mod entries;
mod executing;
pub mod filter;
mod git_config;
mod git_files;
mod opening;
mod program;
mod repositories;
mod resolving;
mod sockets;
mod waiting;

use std::collections::BTreeSet;
use std::io;
use std::os::fd::RawFd;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use polc_core::policy::Verb;
use polc_targets::files::FileRules;
use polc_targets::ledger::Subject;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use self::caller::Caller;
pub use self::deciding::{Stream, standard_streams};
use crate::kernel::notify::{Listener, Notification};

type Result<T> = std::result::Result<T, Errno>;

/// More threads would only wait for each other in the file system.
const MOST_THREADS: usize = 8;

/// How many threads answer calls. A limit on processes leaves room for them.
pub fn threads() -> usize {
    let processors = nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(0))
        .map_or(1, |set| (0..nix::sched::CpuSet::count()).filter(|it| set.is_set(*it) == Ok(true)).count());
    processors.clamp(2, MOST_THREADS)
}

/// What was not let through.
#[derive(Serialize, Deserialize)]
pub enum Refusal {
    File {
        verb: Verb,
        path: String,
        cause: Cause,
    },
    Syscall {
        number: u32,
        arguments: [u64; 6],
    },
    Listen(u16),
    /// The kernel keeps the supervisor from the caller's memory.
    NoAccessToMemory,
    /// Or from its socket.
    NoAccessToSocket,
}

#[derive(Serialize, Deserialize)]
pub enum Cause {
    NoGrant,
    Restricted(Subject),
    /// What is there, such as a link or a `.git` file, would choose what is at a path that this restricts.
    LeadsToRestricted(Subject),
    /// The `config` of a new repository may not have this line.
    GitSetting(String),
    /// It is the host's, though the command may write to it: a device, or a standard stream beneath a stage.
    OutsideSandbox,
}

/// What the supervisor enforces.
#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    pub files: FileRules,
    /// The statements of `std/protect/git`, which leave room for a new repository.
    pub of_git: BTreeSet<Subject>,
    /// The ports on which the command may listen, unless that is left to Landlock and a network namespace.
    pub listening: Option<Vec<u16>>,
}

enum Answer {
    Done,
    Continue,
    /// It is the caller's already.
    Descriptor(i64),
    /// Another thread will answer.
    Later,
}

pub struct Supervisor {
    rules: Rules,
    /// For file systems that ignore case.
    folded: FileRules,
    /// The policy's filter, which says how a refused syscall fails.
    program: Vec<u8>,
    streams: Vec<Stream>,
    anchors: resolving::Anchors,
    /// Held alone while something is renamed, so that no directory moves between a decision and its operation.
    names: RwLock<()>,
    repositories: repositories::Made,
    started: executing::Started,
    listener: OnceLock<Listener>,
    report: Box<dyn Fn(Refusal) + Send + Sync>,
}

impl Supervisor {
    /// To be called in the command's directory, with its account.
    pub fn new(
        rules: Rules,
        program: Vec<u8>,
        streams: Vec<Stream>,
        report: impl Fn(Refusal) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            folded: rules.files.case_folded(),
            anchors: resolving::Anchors::open()?,
            names: RwLock::default(),
            repositories: Default::default(),
            started: Default::default(),
            listener: OnceLock::new(),
            report: Box::new(report),
            rules,
            program,
            streams,
        }))
    }

    /// Starts the threads. `listener` waits for the filter to be loaded, and gives `None` if that has failed.
    pub fn serve(
        self: &Arc<Self>,
        threads: usize,
        listener: impl FnOnce() -> Option<RawFd> + Send + 'static,
    ) -> io::Result<()> {
        let mut first = Some(listener);
        for _ in 0..threads {
            let (supervisor, listener) = (self.clone(), first.take());
            supervisor.clone().spawn(move || {
                if let Some(number) = listener.and_then(|listener| listener()) {
                    _ = supervisor.listener.set(Listener::take(number));
                }
                while let Some(notification) = supervisor.listener.wait().receive() {
                    supervisor.reply(notification.id, supervisor.handle(&notification));
                }
            })?;
        }
        Ok(())
    }

    /// A panic would leave a caller waiting for ever, so it ends the supervisor.
    fn spawn(&self, work: impl FnOnce() + Send + 'static) -> io::Result<std::thread::JoinHandle<()>> {
        std::thread::Builder::new().stack_size(1 << 19).spawn(|| {
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
                std::process::exit(1);
            }
        })
    }

    fn handle(self: &Arc<Self>, notification: &Notification) -> Result<Answer> {
        let (number, arguments) = (notification.data.nr as u32, notification.data.args);
        if let Some(errno) = filter::errno_of(&self.program, &notification.data) {
            (self.report)(Refusal::Syscall { number, arguments });
            return Err(Errno::from_raw_os_error(errno));
        }
        let caller = Caller { supervisor: self, id: notification.id, thread: notification.pid as i32 };
        caller.check_program()?;
        calls::find(number).ok_or(Errno::NOSYS).and_then(|call| (call.perform)(&caller, arguments))
    }

    fn reply(&self, id: u64, answer: Result<Answer>) {
        let listener = self.listener.wait();
        match answer {
            Ok(Answer::Done) => listener.answer(id, 0, 0),
            Ok(Answer::Descriptor(number)) => listener.answer(id, number, 0),
            Ok(Answer::Continue) => listener.let_continue(id),
            Ok(Answer::Later) => {}
            Err(errno) => listener.answer(id, 0, errno.raw_os_error()),
        }
    }

    fn hold_names(&self) -> RwLockReadGuard<'_, ()> {
        self.names.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn hold_names_alone(&self) -> RwLockWriteGuard<'_, ()> {
        self.names.write().unwrap_or_else(PoisonError::into_inner)
    }
}

fn errno(error: impl Into<io::Error>) -> Errno {
    Errno::from_io_error(&error.into()).unwrap_or(Errno::IO)
}
