//! `polc hook`: answers one tool hook of an agent, in a worker process so that any failure blocks the call.

use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::Args;
use polc_runtime::agent::OuterRun;
use polc_runtime::hook::{self, Agent, Hook};
use polc_runtime::monitor::SharedMonitor;
use polc_runtime::system::cannot;

use super::exit::{FAILURE, SUCCESS};
use crate::arguments::{DEFAULT_POLICY, LoadArgs, ScopeArgs, seconds, word};
use crate::disk::{self, policies};
use crate::error::Result;
use crate::state::StateOptions;
use crate::{enforcement, loading, report};

/// The part of the time that a call may spend waiting for approval. The rest is for saying that nobody gave it.
const WAITING_SHARE: f64 = 0.9;

#[derive(Debug, thiserror::Error)]
enum HookError {
    #[error("nobody reads the answer")]
    ClosedStdout,
    #[error("the call is blocked, since the hook failed: {}", disk::reason(.0))]
    Worker(#[source] std::io::Error),
    #[error("the call is blocked, since the hook failed: {}", .0.to_string().to_lowercase())]
    WorkerCrashed(ExitStatus),
    /// The worker has printed its own error.
    #[error("the call is blocked")]
    WorkerFailed,
    #[error("the call is blocked, since there was no answer within {seconds}s")]
    Timeout { seconds: u64 },
    #[error("the call is blocked, since this hook is for an agent under `polc run`")]
    NoRun,
    #[error("the hook's input is not UTF-8 text")]
    NotUtf8,
    #[error("{}", disk::reason(.0))]
    OwnPath(#[source] std::io::Error),
}

/// Answer a tool hook of Claude Code or Codex; any failure blocks the call
#[derive(Args)]
#[command(
    after_help = "The state directory is polc in $XDG_STATE_HOME or ~/.local/state, unless --state names another.\n\nExample:\n  polc hook policy.pol --agent claude-code --print-settings"
)]
pub struct AnswerHook {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,

    #[arg(long, value_parser = word::<Agent>())]
    agent: Agent,

    /// Print the settings that install this very command, and answer nothing
    #[arg(long)]
    print_settings: bool,

    /// Block the call after this long, waiting for approval included; the host's own timeout must be longer
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = seconds)]
    timeout: u64,

    #[arg(long, hide = true)]
    worker: bool,

    /// Pass the input to the `polc run` that has installed this hook
    #[arg(long, hide = true)]
    in_run: bool,

    #[command(flatten)]
    state: StateOptions,

    #[command(flatten)]
    scope: ScopeArgs,

    #[command(flatten)]
    input: LoadArgs,
}

impl AnswerHook {
    pub fn run(self) -> Result<u8> {
        let output = match OuterRun::find() {
            _ if self.print_settings => self.settings()?,
            Some(run) if self.in_run => run.hook(std::io::stdin(), Duration::from_secs(self.timeout))?,
            None if self.in_run => return Err(HookError::NoRun.into()),
            // The user's own settings have this hook, and the run's hook decides in its place.
            Some(run) => run.expect_policy(&self.policy).map(|()| String::new())?,
            None if self.worker => self.answer()?,
            None => self.supervise()?,
        };
        if report::result(&output)? { Ok(SUCCESS) } else { Err(HookError::ClosedStdout.into()) }
    }

    /// The agents make the call when a hook crashes or hangs. So a worker process does the work, and this process exits
    /// with 2 unless the worker answers in time.
    fn supervise(&self) -> Result<String, HookError> {
        let mut worker = self.start_worker().map_err(HookError::Worker)?;
        let (pipe, (sender, receiver)) = (worker.stdout.take(), mpsc::channel());
        std::thread::Builder::new()
            .spawn(move || sender.send(pipe.and_then(|pipe| std::io::read_to_string(pipe).ok())))
            .map_err(HookError::Worker)?;
        let Ok(Some(output)) = receiver.recv_timeout(Duration::from_secs(self.timeout)) else {
            _ = worker.kill();
            return Err(HookError::Timeout { seconds: self.timeout });
        };
        match worker.wait().map_err(HookError::Worker)? {
            status if status.success() => Ok(output),
            status if status.code() == Some(FAILURE.into()) => Err(HookError::WorkerFailed),
            status => Err(HookError::WorkerCrashed(status)),
        }
    }

    fn start_worker(&self) -> std::io::Result<Child> {
        let worker = std::env::current_exe().and_then(|program| {
            let arguments = std::env::args_os().skip(2);
            Command::new(program).args(["hook", "--worker"]).args(arguments).stdout(Stdio::piped()).spawn()
        });
        // Without a worker, this process must record that the event is lost.
        if worker.is_err()
            && let Ok(state) = self.state.directory_or_default()
            && let (_, Some(note)) = hook::receive(std::io::stdin(), &state)
        {
            note.keep();
        }
        worker
    }

    fn answer(self) -> Result<String> {
        let deadline = Instant::now() + Duration::from_secs(self.timeout).mul_f64(WAITING_SHARE);
        let state = self.state.clone().with_default_directory()?;
        let (bytes, note) = hook::receive(std::io::stdin(), &state.directory_or_default()?);
        let output = bytes.map_err(Into::into).and_then(|bytes| self.decide(&bytes, &state, deadline));
        match note {
            Some(note) if output.is_ok() => note.cancel(),
            Some(note) => note.keep(),
            None => {}
        }
        output
    }

    fn decide(&self, bytes: &[u8], state: &StateOptions, deadline: Instant) -> Result<String> {
        let input = hook::Input::parse(&policies::decode(bytes).map_err(|_| HookError::NotUtf8)?)?;
        // The working directory follows the agent's `cd`, and the project directory does not.
        let project = std::env::var("CLAUDE_PROJECT_DIR").ok().filter(|_| self.agent == Agent::ClaudeCode);
        let loaded = loading::load_here(&self.policy, &self.input, Some(project.as_ref().unwrap_or(&input.cwd)))?;
        let loaded = enforcement::check_cached(loaded, &state.directory_or_default()?)?;
        let loaded = loading::with_agent_tools(loaded, self.agent)?.compile(&self.scope.names())?;
        let protected = state.protected(&loaded, hook::settings_files(self.agent, &loaded.policy().anchors));
        let mut monitor = state.monitor(loaded, false)?;
        monitor.is_short_lived = true;
        monitor.redact_command_credentials(&input.session_id)?;
        monitor.hosts.add_starter();
        let (monitor, approvals) = (SharedMonitor::new(monitor), Some(state.approvals_or_default()?));
        Ok(Hook { agent: self.agent, monitor, protected, approvals, prompting_modes: hook::PROMPTING_MODES, deadline }
            .answer(&input)?)
    }

    /// The agent's settings that install this hook. Every path is absolute, since the agent chooses where the hook
    /// runs.
    fn settings(self) -> Result<String> {
        let loaded =
            enforcement::check(loading::load_here(&self.policy, &self.input, None)?.compile(&self.scope.names())?)?;
        let absolute =
            |path: &Path| std::path::absolute(path).map(|path| policies::tidy(&path)).map_err(cannot("find", path));
        let program = std::env::current_exe().map_err(HookError::OwnPath)?;
        let mut command = vec![absolute(&program)?, "hook".to_owned(), absolute(Path::new(&self.policy))?];
        let mut add = |flag: &str, value: Option<String>| {
            if let Some(value) = value {
                command.extend([format!("--{flag}"), value]);
            }
        };
        add("agent", Some(self.agent.to_string()));
        add("timeout", Some(format!("{}s", self.timeout)));
        let (StateOptions { directory, audit, approvals, notify, sync, no_sync }, anchors) =
            (self.state.with_default_directory()?, &loaded.policy().anchors);
        let layers = self.input.layer.iter().map(|layer| ("layer", Some(layer.into())));
        for (flag, path) in [("state", directory), ("audit", audit), ("approvals", approvals)].into_iter().chain(layers)
        {
            add(flag, path.as_deref().map(absolute).transpose()?);
        }
        let fixed = [("workspace".to_owned(), anchors.workspace.clone()), ("home".to_owned(), anchors.home.clone())];
        let settings: std::collections::BTreeMap<_, _> = self.input.set.into_iter().chain(fixed).collect();
        for (name, value) in settings {
            add("set", Some(format!("{name}={value}")));
        }
        add("from", self.input.from.map(|format| format.to_string()));
        add("notify", notify);
        add("task", self.scope.task);
        add("tool", self.scope.tool);
        if sync {
            command.push("--sync".to_owned());
        }
        if no_sync {
            command.push("--no-sync".to_owned());
        }
        report::error(&format!("merge this into {}", disk::quoted(&hook::settings_files(self.agent, anchors)[0])));
        report::error(match self.agent {
            Agent::ClaudeCode => "start Claude Code again, and trust the project if it asks",
            Agent::Codex => {
                "start Codex again, trust the project, and trust the three hooks in /hooks; until then it skips them"
            }
        });
        report::error(&format!(
            "to confirm, send the prompt `{}`: the hook answers it if it is in force",
            hook::CONFIRMATION
        ));
        Ok(hook::settings(self.agent, &command, self.timeout))
    }
}
