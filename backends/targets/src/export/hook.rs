//! The settings that make `polc hook` decide an agent's tool calls.

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Effect, TargetName, Verb};
use polc_core::region::{Field, Point};
use serde_json::{Map, Value, json};

use super::config::{SandboxConfig, rights_at};
use super::{ExportError, path_lists};
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::{Layout, Rights};
use crate::gap_cause::GapCause;
use crate::gate::coverage::record_as_exact;
use crate::job::Job;
use crate::shell::quoted;
use crate::subject::Subject;

pub(crate) const VERBS: [Verb; 2] = [Verb::Call, Verb::Run];
/// The tools of Claude Code that the hook has no declaration for: they take another language, or paths under several keys.
const UNDESCRIBED: &[(&str, Verb)] = &[("PowerShell", Verb::Run), ("Artifact", Verb::Read), ("Workflow", Verb::Read)];
/// The agent must wait longer than the hook does, since the agent lets the call go ahead when its own time runs out.
const MARGIN_SECONDS: u64 = 30;
const USUAL_SECONDS: u64 = 50;

/// The value of `hooks`. `hears_failures` is for Claude Code, the only agent that reports a failed call.
pub fn events(command: &[String], timeout_seconds: u64, hears_failures: bool) -> Value {
    let line = command.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(" ");
    // Only exit code 2 blocks a call, and a shell that cannot find polc gives 127. Codex also wants a reason on stderr,
    // which a polc that was killed has not given.
    let line = format!("{line} || {{ echo 'the polc hook failed' >&2; exit 2; }}");
    let hooks = json!([{"type": "command", "command": line, "timeout": timeout_seconds + MARGIN_SECONDS}]);
    let events = ["PreToolUse", "PostToolUse", "UserPromptSubmit"].into_iter();
    let events = events.chain(hears_failures.then_some("PostToolUseFailure"));
    events.map(|event| (event.to_owned(), json!([{"hooks": hooks}]))).collect::<Map<_, _>>().into()
}

/// An agent whose settings, and `monitor.json` with them, go into this directory of the workspace.
pub(crate) struct Installation {
    pub agent: TargetName,
    pub directory: &'static str,
}

impl Installation {
    fn directory(&self, job: &Job) -> String {
        path::child(&job.policy.anchors.workspace, self.directory)
    }

    fn state(job: &Job) -> String {
        path::join(&job.policy.anchors.home, ".local/state/polc")
    }

    pub fn events(&self, job: &Job) -> Value {
        let anchors = &job.policy.anchors;
        let policy = path::child(&self.directory(job), crate::monitor::FILE_NAME);
        let (workspace, home) = (format!("workspace={}", anchors.workspace), format!("home={}", anchors.home));
        let (agent, state) = (self.agent.to_string(), Self::state(job));
        let command =
            ["polc", "hook", &policy, "--agent", &agent, "--state", &state, "--set", &workspace, "--set", &home];
        events(&command.map(str::to_owned), USUAL_SECONDS, self.agent == TargetName::ClaudeCode)
    }

    /// The paths that no command may touch, since it could then switch the hook off or approve its own requests.
    pub fn guarded(&self, job: &Job) -> Vec<(PathGlob, Rights)> {
        let changing = Rights::WRITABLE - Rights::READABLE;
        let own = path::child(&job.policy.anchors.home, self.directory);
        let guarded = [(self.directory(job), changing), (own, changing), (Self::state(job), Rights::WRITABLE)];
        guarded.map(|(path, rights)| (PathGlob::tree(&path), rights)).into()
    }

    pub(crate) fn record_coverage(
        &self,
        job: &Job,
        layout: &Layout,
        config: &SandboxConfig,
        out: &mut Emitted,
    ) -> Result<(), ExportError> {
        let guarded = self.guarded(job);
        let is_writable = |path: &&str| rights_at(&config.paths, path).has(Verb::Write);
        if let Some(path) = guarded.iter().map(|(glob, _)| glob.base()).find(is_writable) {
            return Err(ExportError::HookFilesWritable(path.to_owned()));
        }
        let why = "no command may change the agent's settings or polc's state";
        path_lists::record_on_write_grants(layout, guarded.iter().map(|(glob, _)| glob.base()), why, &mut out.coverage);
        layout.record_on_grants(&mut out.coverage, Verb::Read, [&*Self::state(job)], |_| {
            Enforcement::stricter("no command may read polc's state")
        });

        record_as_exact(job, VERBS, &mut out.coverage);
        if self.agent == TargetName::ClaudeCode {
            Self::record_own_tools(job, &mut out.coverage);
        }
        Ok(())
    }

    /// The hook applies the rules of a verb to a tool only through the tool's declared effects.
    fn record_own_tools(job: &Job, coverage: &mut CoverageEntries) {
        for (tool, verb) in UNDESCRIBED {
            let call = Point::default().with_text(Field::Name, tool);
            let rules =
                || job.rules().map(|(_, rule)| rule).filter(|it| it.selector.region(Verb::Call).contains(&call));
            let is_denied = rules().any(|rule| rule.effect == Effect::Deny && rule.condition.is_none());
            let is_held = job.policy.declarations_of(tool).flat_map(|it| &it.does).any(|does| does.verb == *verb);
            if !is_held && !is_denied && rules().any(|rule| rule.effect == Effect::Allow) {
                let remedy = format!("add `deny call {tool}`");
                coverage.record(
                    Subject::Default,
                    *verb,
                    Enforcement::gap(GapCause::UndescribedTool(tool), None, &[&remedy]),
                );
            }
        }
    }
}
