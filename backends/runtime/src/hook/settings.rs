//! The settings that install the hook.

use std::path::{Path, PathBuf};

use polc_lang::pattern::path::Anchors;
use polc_lang::text;
use serde_json::{Map, json};

use super::Agent;

/// The host must wait longer than the hook does, since it goes ahead when its own time runs out.
const MARGIN_SECONDS: u64 = 30;

/// The files in which the hook could be switched off. The first is the one to install it in.
pub fn settings_files(agent: Agent, Anchors { workspace, home }: &Anchors) -> Vec<PathBuf> {
    let (names, moved) = match agent {
        Agent::ClaudeCode => ([".claude/settings.json", ".claude/settings.local.json"], "CLAUDE_CONFIG_DIR"),
        Agent::Codex => ([".codex/hooks.json", ".codex/config.toml"], "CODEX_HOME"),
    };
    let usual = [workspace, home].into_iter().flat_map(|directory| names.map(|name| Path::new(directory).join(name)));
    let elsewhere = std::env::var_os(moved).into_iter().flat_map(|directory| {
        names.map(|name| Path::new(&directory).join(Path::new(name).file_name().unwrap_or_default()))
    });
    usual.chain(elsewhere).collect()
}

pub fn settings(agent: Agent, command: &[String], timeout_seconds: u64) -> Result<String, String> {
    let line = shlex::try_join(command.iter().map(String::as_str)).map_err(|error| error.to_string())?;
    // Only exit code 2 blocks, and a shell that cannot find polc gives 127.
    let hooks = json!([{"type": "command", "command": format!("{line} || exit 2"), "timeout": timeout_seconds + MARGIN_SECONDS}]);
    let failures = (agent == Agent::ClaudeCode).then_some("PostToolUseFailure");
    let events = ["PreToolUse", "PostToolUse", "UserPromptSubmit"].into_iter().chain(failures);
    let events: Map<_, _> = events.map(|event| (event.to_owned(), json!([{"hooks": hooks}]))).collect();
    Ok(text::json(&json!({"hooks": events}), true))
}
