//! Starts Claude Code itself, with a scripted model.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Scratch, repository, require, require_programs};

/// The path at which `.ci/tools` installs Claude Code.
pub fn program() -> String {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let path =
        repository().join(format!("target/claude/node_modules/@anthropic-ai/claude-code-linux-{architecture}/claude"));
    require_programs(&["python3", "unshare", "ip"]);
    require(path.exists(), "Claude Code");
    path.canonicalize().unwrap().display().to_string()
}

/// Add the agent's command to this. It starts in `work`, where the model makes these calls, and the output says which went
/// ahead. In a network namespace of its own, it can reach the model and nothing else.
pub fn scripted(scratch: &Scratch, calls: &[Value]) -> Command {
    let mut command = scratch.command("unshare");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("SHELL", "/bin/bash");
    command.env("HOME", scratch.path("home")).env("TMPDIR", scratch.root()).current_dir(scratch.path("work"));
    command.args(["-Urn", "sh", "-c", "ip link set lo up && exec \"$@\"", "sh", "python3"]);
    command.arg(repository().join("tests/consumers/claude_model.py")).arg(json!(calls).to_string());
    command
}
