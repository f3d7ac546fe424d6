use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::Args;
use polc_runtime::hook::{self, Agent, Hook};
use polc_runtime::monitor::Shared;
use polc_runtime::system::cannot;
use polc_syntax::text::quote;

use super::FINE;
use crate::arguments::{DEFAULT_POLICY, Input, ScopeArgs, seconds, word};
use crate::disk::{self, policies};
use crate::keeping::{self, Keeping};
use crate::{loading, report};

/// The part of the time that a call may spend waiting for approval. The rest is for saying that nobody gave it.
const WAITING_SHARE: f64 = 0.9;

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

    #[command(flatten)]
    keeping: Keeping,

    #[command(flatten)]
    scope: ScopeArgs,

    #[command(flatten)]
    input: Input,
}

impl AnswerHook {
    pub fn run(self) -> Result<u8, String> {
        let output = match (self.print_settings, self.worker) {
            (true, _) => self.settings()?,
            (_, true) => self.answer()?,
            _ => self.supervise()?,
        };
        if report::result(&output)? { Ok(FINE) } else { Err("nobody reads the answer".to_owned()) }
    }

    /// The hosts go ahead when a hook crashes or hangs. So the work is done by another process, and whatever becomes of
    /// that short of an answer is exit code 2.
    fn supervise(&self) -> Result<String, String> {
        let blocked =
            |error: std::io::Error| format!("the call is blocked, since the hook failed: {}", disk::reason(&error));
        let mut worker = self.start_worker().map_err(blocked)?;
        let (pipe, (sender, receiver)) = (worker.stdout.take(), mpsc::channel());
        std::thread::Builder::new()
            .spawn(move || sender.send(pipe.and_then(|pipe| std::io::read_to_string(pipe).ok())))
            .map_err(blocked)?;
        let Ok(Some(output)) = receiver.recv_timeout(Duration::from_secs(self.timeout)) else {
            _ = worker.kill();
            return Err(format!("the call is blocked, since there was no answer within {}s", self.timeout));
        };
        match worker.wait().map_err(blocked)? {
            status if status.success() => Ok(output),
            status if status.code() == Some(super::COULD_NOT.into()) => Err("the call is blocked".to_owned()),
            status => Err(blocked(std::io::Error::other(status.to_string()))),
        }
    }

    fn start_worker(&self) -> std::io::Result<Child> {
        let worker = std::env::current_exe().and_then(|program| {
            let arguments = std::env::args_os().skip(2);
            Command::new(program).args(["hook", "--worker"]).args(arguments).stdout(Stdio::piped()).spawn()
        });
        // No worker will note that the event is lost.
        if worker.is_err()
            && let Ok(state) = self.keeping.state_or_usual()
            && let (_, Some(note)) = hook::receive(std::io::stdin(), &state)
        {
            note.keep();
        }
        worker
    }

    fn answer(self) -> Result<String, String> {
        let deadline = Instant::now() + Duration::from_secs(self.timeout).mul_f64(WAITING_SHARE);
        let keeping = self.keeping.clone().settled()?;
        let (bytes, note) = hook::receive(std::io::stdin(), &keeping.state_or_usual()?);
        let output = bytes.and_then(|bytes| self.decide(&bytes, &keeping, deadline));
        match note {
            Some(note) if output.is_ok() => note.cancel(),
            Some(note) => note.keep(),
            None => {}
        }
        output
    }

    fn decide(&self, bytes: &[u8], keeping: &Keeping, deadline: Instant) -> Result<String, String> {
        let input = hook::Input::parse(&policies::decode(bytes).map_err(|_| "the hook's input is not UTF-8 text")?)?;
        // The working directory follows the agent's `cd`, and the project's does not.
        let project = std::env::var("CLAUDE_PROJECT_DIR").ok().filter(|_| self.agent == Agent::ClaudeCode);
        let loaded = loading::load_here(&self.policy, &self.input, Some(project.as_ref().unwrap_or(&input.cwd)))?;
        keeping.check_once(&loaded)?;
        let loaded = keeping::prepare(loaded.with_tools_of(self.agent)?, &self.scope.names())?;
        let protected = keeping.protected(&loaded, hook::settings_files(self.agent, &loaded.policy().anchors));
        let mut monitor = keeping.monitor_of_checked(loaded, false)?;
        monitor.is_short_lived = true;
        monitor.redact_command_credentials(&input.session_id)?;
        monitor.hosts.add_starter();
        let approvals = keeping.approvals_or_usual()?;
        Hook { agent: self.agent, monitor: Shared::new(monitor), protected, approvals, deadline }.answer(&input)
    }

    /// With every path absolute, since the host chooses where the hook runs.
    fn settings(self) -> Result<String, String> {
        let loaded = keeping::prepare(loading::load_here(&self.policy, &self.input, None)?, &self.scope.names())?;
        keeping::check(loaded.policy(), &loaded.sources)?;
        let absolute =
            |path: &Path| std::path::absolute(path).map(|path| policies::tidy(&path)).map_err(cannot("find", path));
        let program = std::env::current_exe().map_err(|error| disk::reason(&error))?;
        let mut command = vec![absolute(&program)?, "hook".to_owned(), absolute(Path::new(&self.policy))?];
        let mut add = |flag: &str, value: Option<String>| {
            command.extend(value.into_iter().flat_map(|value| [format!("--{flag}"), value]))
        };
        add("agent", Some(self.agent.to_string()));
        add("timeout", Some(format!("{}s", self.timeout)));
        let (Keeping { state, audit, approvals, notify, sync, no_sync }, anchors) =
            (self.keeping.settled()?, &loaded.policy().anchors);
        let layers = self.input.layer.iter().map(|layer| ("layer", Some(layer.into())));
        for (flag, path) in [("state", state), ("audit", audit), ("approvals", approvals)].into_iter().chain(layers) {
            add(flag, path.as_deref().map(absolute).transpose()?);
        }
        let fixed = [("workspace".to_owned(), anchors.workspace.clone()), ("home".to_owned(), anchors.home.clone())];
        let settings: std::collections::BTreeMap<_, _> = self.input.set.into_iter().chain(fixed).collect();
        settings.iter().for_each(|(name, value)| add("set", Some(format!("{name}={value}"))));
        add("from", self.input.from.map(|format| format.to_string()));
        add("notify", notify);
        add("task", self.scope.task);
        add("tool", self.scope.tool);
        command.extend(sync.then(|| "--sync".to_owned()));
        command.extend(no_sync.then(|| "--no-sync".to_owned()));
        report::error(&format!(
            "merge this into {}",
            quote(&hook::settings_files(self.agent, anchors)[0].to_string_lossy())
        ));
        Ok(hook::settings(self.agent, &command, self.timeout))
    }
}
