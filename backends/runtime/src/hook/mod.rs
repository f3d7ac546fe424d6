//! Answers one tool hook of Claude Code or Codex.

mod patch;
mod receiving;
mod search;
mod settings;
mod transcript;

use std::path::PathBuf;
use std::time::Instant;

use polc_core::policy::Effect;
use polc_syntax::limits;
use polc_syntax::text::{self, shorten};
use polc_syntax::value::Value;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

pub use self::receiving::receive;
pub use self::settings::{settings, settings_files};
use crate::approvals::{Desk, POLL};
use crate::monitor::{Event, Loaded, Reply, Shared, Turn, exact, raw};
use crate::paths::Protected;

/// Claude Code cuts what a hook says at 10,000 characters.
const LONGEST_REASON: usize = 4_000;

polc_syntax::words! {
    pub enum Agent { ClaudeCode = "claude-code", Codex = "codex" }
}

/// The hosts add keys with each release, so unknown ones are passed over.
#[derive(Deserialize)]
pub struct Input {
    hook_event_name: String,
    pub session_id: String,
    pub cwd: String,
    permission_mode: Option<String>,
    agent_id: Option<String>,
    transcript_path: Option<PathBuf>,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
    tool_input: Option<Box<RawValue>>,
    tool_response: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
    prompt: Option<String>,
}

pub struct Hook {
    pub agent: Agent,
    pub monitor: Shared,
    pub protected: Protected,
    pub approvals: PathBuf,
    /// When a call that still waits for approval is denied.
    pub deadline: Instant,
}

impl Input {
    pub fn parse(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map_err(|error| format!("cannot read the hook's input: {error}"))
    }

    fn own(&self, event: Event) -> Event {
        Event { agent: self.agent_id.clone(), ..event }
    }
}

fn text_argument(call: &Event, key: &str) -> Option<String> {
    match exact(call.args.as_deref()?).ok()?.field(key)? {
        Value::Text(text) => Some(text.to_string()),
        _ => None,
    }
}

/// Codex has no hook for failures, so an MCP tool's shows only in its result.
fn is_failure(response: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Outcome {
        #[serde(rename = "isError")]
        is_error: bool,
    }
    response.get().starts_with('{') && serde_json::from_str(response.get()).is_ok_and(|it: Outcome| it.is_error)
}

impl Hook {
    /// What to print. An allowed call gets nothing, so that the host's own permissions still apply.
    pub fn answer(&self, input: &Input) -> Result<String, String> {
        let output = match &*input.hook_event_name {
            "PreToolUse" => self.before(input),
            "PostToolUse" => self.after(input, input.tool_response.as_deref(), self.has_failed(input)),
            "PostToolUseFailure" => self.after(input, input.error.as_deref(), Some(true)),
            "UserPromptSubmit" => {
                let message = input.own(Event::message("user", input.prompt.clone().unwrap_or_default()));
                // No hook tells of a prompt that was declined, but one that is still open would have kept the user from typing.
                let record = |turn: &mut Turn| {
                    turn.withdraw_all("the user went on without approving it").and_then(|()| turn.submit(message))
                };
                self.turn(&input.session_id, record).map(|_| None)
            }
            other => Err(format!("polc has no answer to the hook {}", text::quote(&shorten(other, 100)))),
        };
        let fault = |error: &String| {
            _ = self
                .monitor
                .lock()
                .map(|it| it.fault(input.tool_use_id.clone(), Some(&input.session_id), error.clone()))
        };
        Ok(output.inspect_err(fault)?.map_or_else(String::new, |output| text::json(&output, false)))
    }

    /// For a call that the host reports as done. `None` if that cannot be told.
    fn has_failed(&self, input: &Input) -> Option<bool> {
        if self.agent == Agent::Codex && input.tool_name.as_deref() == Some("Bash") {
            return transcript::has_failed(input.transcript_path.as_deref()?, input.tool_use_id.as_deref()?);
        }
        Some(input.tool_response.as_deref().is_some_and(is_failure))
    }

    fn turn<T>(&self, session: &str, work: impl FnOnce(&mut Turn) -> Result<T, String>) -> Result<T, String> {
        self.monitor.durably(|monitor| monitor.turn(session, work))
    }

    /// The call, and why it must be refused whatever the rules say.
    fn call(&self, input: &Input, loaded: &Loaded) -> Result<(Event, Option<String>), String> {
        let (Some(id), Some(tool), Some(arguments)) = (&input.tool_use_id, &input.tool_name, &input.tool_input) else {
            return Err("the hook's input lacks `tool_use_id`, `tool_name` or `tool_input`".to_owned());
        };
        if arguments.get().len() > limits::EVENT_BYTES {
            return Err(format!("the call is longer than the limit of {} MiB", limits::EVENT_BYTES >> 20));
        }
        let mut event = input.own(Event::call(id.clone(), tool.clone(), Some(arguments.clone())));
        event.cwd = Some(input.cwd.clone());
        event.body(loaded)?;
        let completed = match (self.agent, &**tool) {
            (Agent::Codex, "apply_patch") => patch::complete(&mut event),
            (Agent::Codex, "Bash") => patch::complete_command(&mut event),
            (Agent::Codex, "view_image") => patch::plain(&text_argument(&event, "path").unwrap_or_default()).map(drop),
            (Agent::ClaudeCode, "Glob" | "Grep") => search::complete(&mut event, loaded),
            _ => crate::paths::restrict_undeclared_tool(&mut event, loaded),
        };
        let objection = completed.and_then(|()| self.protected.examine(&mut event, loaded)).err();
        Ok((event, objection))
    }

    fn before(&self, input: &Input) -> Result<Option<serde_json::Value>, String> {
        let (session, loaded) = (&input.session_id, self.monitor.loaded()?);
        let (event, objection) = self.call(input, &loaded)?;
        // Codex takes `ask` for a failure of the hook, and in other modes Claude Code may not ask anyone.
        let prompts = self.agent == Agent::ClaudeCode
            && matches!(input.permission_mode.as_deref(), Some("default" | "acceptEdits" | "plan"));
        let (mut reply, card) = self.turn(session, |turn| {
            let objection = if prompts && objection.is_none() { turn.conflict(&event)? } else { objection };
            let reply = turn.answer(event, objection)?;
            let card = reply.waiting().filter(|_| prompts).map(|ticket| turn.prompt(ticket)).transpose()?.flatten();
            Ok((reply, card))
        })?;
        if let (Some(ticket), None) = (reply.waiting(), &card) {
            reply = self.await_approval(session, ticket)?;
        }
        let (decision, reason) = match (reply.decision, card) {
            (Effect::Allow, _) => return Ok(None),
            (Effect::Ask, Some(card)) => ("ask", format!("polc asks for your approval.\n{}", card.grounds())),
            (Effect::Ask | Effect::Deny, _) => {
                ("deny", format!("polc denied this call: {}", reply.reason.unwrap_or_default()))
            }
        };
        let reason = shorten(&reason, LONGEST_REASON);
        Ok(Some(
            json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}}),
        ))
    }

    fn await_approval(&self, session: &str, ticket: &str) -> Result<Reply, String> {
        let _desk = Desk::open(&self.approvals, &self.monitor)?;
        loop {
            std::thread::sleep(POLL);
            let is_out_of_time = Instant::now() > self.deadline;
            if let Some(reply) = self.turn(session, |turn| turn.poll(ticket, is_out_of_time))? {
                return Ok(reply);
            }
        }
    }

    /// A call that the host's own prompt approved is first heard of again here.
    fn after(
        &self,
        input: &Input,
        value: Option<&RawValue>,
        has_failed: Option<bool>,
    ) -> Result<Option<serde_json::Value>, String> {
        let (loaded, id) = (self.monitor.loaded()?, input.tool_use_id.clone().unwrap_or_default());
        let breach = self.turn(&input.session_id, |turn| {
            let breach =
                if turn.awaits_result(&id) { None } else { turn.observe_prompted(self.call(input, &loaded)?.0)? };
            let unreadable = value.is_some_and(|value| value.get().len() > limits::EVENT_BYTES);
            let value = if unreadable { raw(&"") } else { value.map_or_else(|| raw(&()), RawValue::to_owned) };
            let result = match has_failed {
                Some(has_failed) => Event { unreadable, ..Event::result(id, value, has_failed) },
                None => Event { unreadable: true, value: None, ..Event::result(id, value, false) },
            };
            turn.submit(input.own(result))?;
            Ok(breach)
        })?;
        let told = |reason: String| {
            shorten(&format!("polc does not allow the call that was just made: {reason}"), LONGEST_REASON)
        };
        Ok(breach.map(|reason| json!({"decision": "block", "reason": told(reason)})))
    }
}
