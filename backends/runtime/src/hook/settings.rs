//! The settings that install the hook.

use std::path::{Path, PathBuf};

use polc_core::pattern::path::Anchors;
use polc_syntax::text;
use polc_targets::export::hook;
use serde_json::json;

use super::Agent;

/// The files in which the hook could be switched off. The hook is installed in the first.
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

pub fn settings(agent: Agent, command: &[String], timeout_seconds: u64) -> String {
    text::json(&json!({"hooks": hook::events(command, timeout_seconds, agent == Agent::ClaudeCode)}), true)
}
