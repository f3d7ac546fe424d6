//! `polc run -- claude` and `polc run -- codex`: the agent's own additions to the policy, and its hook.

use std::path::Path;
use std::sync::Arc;

use polc_report::checks;
use polc_runtime::agent::{self, OuterRun, Service, Setup};
use polc_runtime::gate::Gate;
use polc_runtime::hook::Agent;
use polc_runtime::monitor::{RuntimePolicy, SharedMonitor};
use polc_runtime::sandbox::Sandbox;
use polc_runtime::system::cannot;
use polc_syntax::text::quote;

use super::arguments::Run;
use crate::commands::{installation, sandbox};
use crate::error::Result;
use crate::loading;
use crate::state::StateOptions;

/// How much longer than a call may wait for approval the hook waits for its answer.
const MARGIN_SECONDS: u64 = 30;
/// What Codex has beside its program, from that program's directory.
const CODEX_PARTS: [&str; 4] = ["codex-code-mode-host", "../codex-path", "../codex-resources", "../codex-package.json"];

#[derive(Debug, thiserror::Error)]
#[error("{0} that the agent's program or its configuration would break; make the assertion allow for them")]
struct BrokenAssertions(#[source] sandbox::NotStarted);

pub(super) struct AgentRun {
    agent: Agent,
    pub setup: Setup,
}

impl Run {
    /// The agent that the command starts, by the name of its program.
    fn agent(&self) -> Option<Agent> {
        match Path::new(self.command.first()?).file_name()?.to_str()? {
            "claude" => Some(Agent::ClaudeCode),
            "codex" => Some(Agent::Codex),
            _ => None,
        }
    }

    /// If the command starts an agent, prepares that, and adds to the policy what depends on this machine.
    pub(super) fn with_agent(&self, loaded: RuntimePolicy) -> Result<(RuntimePolicy, Option<AgentRun>)> {
        let Some(agent) = self.agent() else { return Ok((loaded, None)) };
        let profile = format!("std/agents/{agent}");
        let has_profile = loaded.sources.files.iter().any(|file| file.is_std && file.name == profile);
        if !has_profile && !loaded.policy().rules.iter().any(|it| it.selector.concerns(polc_core::policy::Verb::Call)) {
            self.note(format!("the policy lets the agent call no tool; add `import {}`", quote(&profile)));
        }

        let polc = std::env::current_exe().map_err(cannot("find", Path::new("polc")))?;
        let seconds = self.gate.wait.saturating_add(MARGIN_SECONDS);
        let hook = [&*polc.to_string_lossy(), "hook", "--in-run", "--agent", &agent.to_string(), "--timeout"]
            .map(str::to_owned)
            .into_iter()
            .chain([format!("{seconds}s")]);
        let mut setup = agent::prepare(agent, &self.command, loaded.policy(), &hook.collect::<Vec<_>>(), seconds)?;
        let program: Vec<String> = self.words().into_iter().take(1).map(Into::into).collect();
        let mut files = installation::files(&program, &loaded.policy().anchors);
        // A sandbox could have put a link or a script there, to have any other file granted.
        let found = program.first().and_then(|name| installation::find_program(name));
        let directory = found.and_then(|found| loading::real_path(found.parent()?));
        if directory.is_none_or(|it| Path::new(&it).starts_with(&loaded.policy().anchors.workspace)) {
            files.clear();
        }
        if agent == Agent::Codex {
            let programs = files.iter().map(Path::new).filter(|file| file.ends_with("bin/codex"));
            let parts = programs.flat_map(|program| CODEX_PARTS.map(|part| program.with_file_name(part)));
            files.extend(parts.filter_map(polc_runtime::paths::existing).collect::<Vec<_>>());
        }
        for file in files.iter().map(Path::new).chain([&*polc]) {
            setup.grant("read, exec", file);
        }

        let extended = loading::with_agent_tools(loading::extend(&loaded, &setup.statements)?, agent)?;
        let scoped = extended.into_scoped(&Default::default())?;
        let broken = checks::assertions(&scoped.policy, &scoped.sources);
        let extended = RuntimePolicy::new(scoped.policy, scoped.sources, loaded.scope, loaded.files.clone());
        sandbox::refuse_findings(&broken, "assertion", &extended).map_err(BrokenAssertions)?;
        Ok((extended, Some(AgentRun { agent, setup })))
    }
}

impl AgentRun {
    /// Tells the sandbox where the hook is answered, and answers it there.
    pub fn serve(
        &self,
        policy: &str,
        sandbox: &mut Sandbox,
        gate: &Arc<Gate>,
        monitor: &SharedMonitor,
        state: &StateOptions,
    ) -> Result<Arc<Service>> {
        let run =
            OuterRun { gate: sandbox.gate_address(), policy: Path::new(policy).canonicalize().unwrap_or_default() };
        sandbox.provide(self.setup.variables.clone(), OuterRun::FILE_NAME, serde_json::to_vec(&run)?);
        let protected = state.protected(&*monitor.loaded()?, self.setup.read_only.iter().cloned());
        Ok(Service::attach(self.agent, monitor.clone(), gate, protected))
    }
}
