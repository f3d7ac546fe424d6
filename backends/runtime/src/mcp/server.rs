//! The process behind the proxy.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use polc_syntax::text::quote;

use super::secrets::Secrets;

/// How long a server may take to end after each signal.
const AFTER_SIGNAL: [(Signal, Duration); 2] =
    [(Signal::SIGTERM, Duration::from_secs(2)), (Signal::SIGKILL, Duration::from_secs(60))];

pub struct Server {
    pub(super) input: Box<dyn Write + Send>,
    pub(super) output: Box<dyn Read + Send>,
    /// Its stderr, unless that is polc's.
    pub(super) errors: Option<Box<dyn Read + Send>>,
    pub(super) process: Box<dyn Process>,
}

pub(super) trait Process {
    /// `None` if it has not ended by then. Otherwise its exit code, if it has one.
    fn wait_until(&mut self, deadline: Instant) -> Option<Option<i32>>;

    fn signal(&self, signal: Signal);

    /// Ends it as the protocol's lifecycle says, once its input is closed. Gives its exit code if it needed no signal.
    fn reap(&mut self, deadline: Instant) -> Option<i32> {
        if let Some(code) = self.wait_until(deadline) {
            return code;
        }
        for (signal, patience) in AFTER_SIGNAL {
            self.signal(signal);
            if self.wait_until(Instant::now() + patience).is_some() {
                break;
            }
        }
        None
    }
}

impl Process for Child {
    fn wait_until(&mut self, deadline: Instant) -> Option<Option<i32>> {
        loop {
            match self.try_wait() {
                Ok(None) if Instant::now() >= deadline => return None,
                Ok(None) => std::thread::sleep(Duration::from_millis(10)),
                ended => return Some(ended.ok().flatten().and_then(|status| status.code())),
            }
        }
    }

    fn signal(&self, signal: Signal) {
        _ = kill(Pid::from_raw(self.id().cast_signed()), signal);
    }
}

impl Server {
    /// With all that this process may do, but without the variables that hold a policy's credentials.
    pub fn unconfined(command: &[String], secrets: Option<&Secrets>) -> Result<Self, String> {
        let (program, arguments) = command.split_first().ok_or("the server's command is missing; put it after `--`")?;
        let is_withheld =
            |(name, value): &(OsString, OsString)| secrets.is_some_and(|it| it.is_in_variable(name, value));
        let mut command = Command::new(program);
        std::env::vars_os().filter(is_withheld).for_each(|(name, _)| _ = command.env_remove(name));
        command.stderr(if secrets.is_some() { Stdio::piped() } else { Stdio::inherit() });
        let started = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| format!("cannot start {}: {error}", quote(program)))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("the server has no pipes")?;
        let errors = child.stderr.take().map(|errors| Box::new(errors) as _);
        Ok(Self { input: Box::new(input), output: Box::new(output), errors, process: Box::new(child) })
    }
}

#[cfg(target_os = "linux")]
mod confined {
    use std::io::{PipeReader, PipeWriter};
    use std::sync::mpsc::{self, Receiver};

    use super::{Instant, Process, Server, Signal};
    use crate::sandbox::{Ending, Running};

    struct Confined<S> {
        signal: S,
        ended: Receiver<i32>,
        code: Option<i32>,
    }

    impl<S: Fn(Signal)> Process for Confined<S> {
        fn wait_until(&mut self, deadline: Instant) -> Option<Option<i32>> {
            let patience = deadline.saturating_duration_since(Instant::now());
            self.code = self.code.or_else(|| self.ended.recv_timeout(patience).ok());
            self.code.map(Some)
        }

        fn signal(&self, signal: Signal) {
            (self.signal)(signal);
        }
    }

    impl Server {
        /// A thread supervises the sandbox. `conclude` gives the exit code for its ending.
        pub fn confined(
            running: Running,
            (input, output, errors): (PipeWriter, PipeReader, PipeReader),
            conclude: impl FnOnce(Ending) -> i32 + Send + 'static,
        ) -> Result<Self, String> {
            let (signal, (ends, ended)) = (running.signaller()?, mpsc::channel());
            crate::system::detach(move || _ = ends.send(conclude(running.wait())))?;
            let process = Box::new(Confined { signal, ended, code: None });
            Ok(Self { input: Box::new(input), output: Box::new(output), errors: Some(Box::new(errors)), process })
        }
    }
}
