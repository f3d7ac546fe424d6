use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc;

use clap::Args;
use polc_runtime::approvals::Desk;
use polc_runtime::monitor::{Loaded, Shared, server};
use polc_runtime::system;
use polc_syntax::text::quote;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::FINE;
use crate::arguments::{DEFAULT_POLICY, Input, ScopeArgs};
use crate::keeping::{self, Keeping};
use crate::{disk, loading, report};

/// Decide live events: one JSON object a line in, one answer a line out
#[derive(Args)]
#[command(
    after_help = "SIGHUP reloads the policy. With --socket, state and log are kept in polc in $XDG_STATE_HOME or ~/.local/state, unless --state names another directory. With neither, sessions end with the process.\n\nExample:\n  echo '{\"type\": \"call\", \"id\": \"c1\", \"tool\": \"search\", \"args\": {}}' | polc monitor policy.pol"
)]
pub struct MonitorEvents {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,

    /// Serve any number of clients of this account on this Unix socket, in the place of stdin and stdout
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,

    #[command(flatten)]
    keeping: Keeping,

    #[command(flatten)]
    scope: ScopeArgs,

    #[command(flatten)]
    input: Input,
}

enum Cue {
    Reload,
    End(io::Result<()>),
}

impl MonitorEvents {
    pub fn run(mut self) -> Result<u8, String> {
        if let Some(socket) = &self.socket {
            self.keeping = self.keeping.settled_for_socket(socket)?;
        }
        let trouble = |error: io::Error| format!("cannot go on: {}", disk::reason(&error));
        // Caught from the start, since a reload would otherwise end the process.
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM]).map_err(trouble)?;
        let mut monitor = self.keeping.monitor_of_checked(self.load()?, true)?;
        monitor.audit_load()?;
        monitor.resume_tickets()?;
        if self.socket.is_none() && !io::stdin().is_terminal() {
            monitor.hosts.add_starter();
        }
        let monitor = Shared::new(monitor);
        let mut desk = self.desk(&monitor)?;
        let listener = self.socket.as_deref().map(|path| system::listen(path, 0o600)).transpose()?;

        let (cue, cues) = mpsc::channel();
        let (served, ended) = (monitor.clone(), cue.clone());
        let serve = move || match listener {
            Some(listener) => server::serve(&served, &listener),
            None => _ = ended.send(Cue::End(server::converse(&served, io::stdin().lock(), io::stdout().lock()))),
        };
        let hear = move || {
            for signal in signals.forever() {
                _ = cue.send(if signal == SIGHUP { Cue::Reload } else { Cue::End(Ok(())) });
            }
        };
        let server = system::spawn(serve).and_then(|server| system::spawn(hear).map(|_| server)).map_err(trouble)?;
        self.socket.iter().for_each(|path| report::error(&format!("listening on {}", quote(&path.to_string_lossy()))));

        let outcome = loop {
            match cues.recv_timeout(std::time::Duration::from_secs(1)) {
                Ok(Cue::End(outcome)) => break outcome,
                Ok(Cue::Reload) => self.reload(&monitor, &mut desk),
                Err(_) if server.is_finished() => break Err(io::Error::other("the monitor has failed")),
                Err(_) => {}
            }
        };
        self.socket.iter().for_each(|path| _ = std::fs::remove_file(path));
        outcome
            .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(trouble(error)) })
            .map(|()| FINE)
    }

    fn load(&self) -> Result<Loaded, String> {
        let loaded = keeping::prepare(loading::load(&self.policy, &self.input)?, &self.scope.names())?;
        keeping::check(loaded.policy(), &loaded.sources)?;
        loaded.redactor.run_commands();
        Ok(loaded)
    }

    fn reload(&self, monitor: &Shared, desk: &mut Option<Desk>) {
        match self.load().and_then(|loaded| monitor.lock()?.reload(loaded)) {
            Ok(()) => {
                *desk = desk.take().or_else(|| self.desk(monitor).ok()?);
                report::error(&format!("reloaded {}", quote(&self.policy)));
            }
            Err(error) => {
                _ = monitor.lock().map(|monitor| {
                    monitor.audit("policy-refused", serde_json::json!({"file": self.policy, "error": error}))
                });
                report::error(&format!("keeping the old policy: {error}"));
            }
        }
    }

    /// With no directory named, the usual one serves if the policy can ask.
    fn desk(&self, monitor: &Shared) -> Result<Option<Desk>, String> {
        if let Some(directory) = self.keeping.approvals() {
            return Desk::open(&directory, monitor).map(Some);
        }
        let can_ask = monitor.loaded()?.policy().rules.iter().any(|rule| rule.approver.is_some());
        let usual = || Desk::open(&self.keeping.approvals_or_usual()?, monitor);
        Ok(can_ask
            .then(usual)
            .and_then(|desk| desk.inspect_err(|error| report::error(&format!("nobody can approve: {error}"))).ok()))
    }
}
