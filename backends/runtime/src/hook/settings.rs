//! The settings that install the hook.

use std::path::{Path, PathBuf};

use polc_core::pattern::path::Anchors;
use polc_syntax::text;
use polc_targets::export::hook;
use serde_json::json;

use super::Agent;

/// The directory of an agent's configuration, in the home and in a project, and the variable that moves the former.
pub(crate) fn configuration(agent: Agent) -> (&'static str, &'static str) {
    match agent {
        Agent::ClaudeCode => (".claude", "CLAUDE_CONFIG_DIR"),
        Agent::Codex => (".codex", "CODEX_HOME"),
    }
}

/// The files in which the hook could be switched off. The hook is installed in the first.
pub fn settings_files(agent: Agent, Anchors { workspace, home }: &Anchors) -> Vec<PathBuf> {
    let names = match agent {
        Agent::ClaudeCode => ["settings.json", "settings.local.json"],
        Agent::Codex => ["hooks.json", "config.toml"],
    };
    let (usual, moved) = configuration(agent);
    let usual = [workspace, home].map(|directory| Path::new(directory).join(usual));
    let directories = usual.into_iter().chain(std::env::var_os(moved).map(PathBuf::from));
    directories.flat_map(|directory| names.map(|name| directory.join(name))).collect()
}

pub fn settings(agent: Agent, command: &[String], timeout_seconds: u64) -> String {
    text::json(&json!({"hooks": hook::events(command, timeout_seconds, agent == Agent::ClaudeCode)}), true)
}
