//! `execve`, which no supervisor can perform for its caller.
//!
//! The program and its interpreters are decided and the call continues, within Landlock's rules and the mounts. Another
//! thread may change the path meanwhile. So the program that really runs is decided too, at the next call of its
//! process, which comes before its loader opens a library.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use polc_core::policy::Verb;
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::answer::{Answer, Refusal, Result};
use super::caller::{Caller, Named};
use super::lookup::{Object, kind};
use super::program;
use super::resolver::Follow;
use crate::names::encode_name;
use crate::system::locked;

/// The program, as many scripts as the kernel follows, and a loader.
const MAX_CHAIN_LENGTH: usize = 7;

impl Caller<'_> {
    fn check_exec(&self, program: &Object) -> Result<()> {
        self.supervisor.require_of_object(Verb::Exec, program, false)?;
        self.supervisor.require_of_object(Verb::Read, program, false)
    }

    pub(crate) fn execute(&self, named: Named) -> Result<Answer> {
        let _guard = self.supervisor.lock_names_shared();
        let mut next = self.object(named)?;
        for _ in 0..MAX_CHAIN_LENGTH {
            if kind(&next.found) != FileType::RegularFile {
                return Err(Errno::ACCESS);
            }
            self.check_exec(&next)?;
            let file = self.supervisor.anchors.reopen(&next.handle, OFlags::RDONLY | OFlags::NONBLOCK)?;
            let Some(interpreter) = program::interpreter(&file.into()) else { break };
            next = self.object_at(libc::AT_FDCWD, &encode_name(interpreter), Follow::Always)?;
        }
        let (process, earlier) = (self.process()?, self.link("exe")?);
        locked(&self.supervisor.pending_execs).insert(process, (self.thread, earlier));
        Ok(Answer::Continue)
    }

    /// Kills a process that has come to run what it may not. After `execve`, its one thread has the process's number.
    pub(crate) fn check_program(&self) -> Result<()> {
        let (started, anchors) = (&self.supervisor.pending_execs, &self.supervisor.anchors);
        let Some((thread, earlier)) = locked(started).get(&self.thread).cloned() else { return Ok(()) };
        let now = self.link("exe").inspect_err(|errno| {
            if *errno == Errno::ACCESS {
                (self.supervisor.report)(Refusal::NoAccessToMemory);
            }
        });
        let has_changed = now? != earlier;
        if has_changed {
            let program = anchors.object_behind(anchors.processes(), &format!("{}/exe", self.thread));
            program
                .and_then(|it| self.check_exec(&it))
                .inspect_err(|_| _ = kill(Pid::from_raw(self.thread), Signal::SIGKILL))?;
        }
        // Otherwise another thread's `execve` may still be under way.
        if has_changed || thread == self.thread {
            locked(started).remove(&self.thread);
        }
        Ok(())
    }
}
