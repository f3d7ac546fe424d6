//! Detects which files are Codex's.

use polc_core::pattern::path;
use polc_syntax::text::{self, Word};

use super::approvals::ApprovalPolicy;
use super::keys::{DIRECTORIES, DISTINCTIVE_KEYS, OTHER_KEYS};
use super::sandbox::Mode;
use crate::toml;
use crate::tree::{Node, Value};

/// Codex's usual top-level keys that do not bear on the sandbox. Its keys that start with `model_` count too.
#[rustfmt::skip]
const FURTHER_KEYS: &[&str] = &[
    "$schema", "agents", "allow_login_shell", "analytics", "apps", "auto_review", "chatgpt_base_url",
    "check_for_update_on_startup", "cli_auth_credentials_store", "compact_prompt", "developer_instructions", "features",
    "feedback", "file_opener", "forced_login_method", "hide_agent_reasoning", "history", "hooks", "instructions",
    "marketplaces", "memories", "model", "notice", "notify", "openai_base_url", "oss_provider", "otel", "personality",
    "plan_mode_reasoning_effort", "plugins", "profile", "profiles", "project_doc_fallback_filenames",
    "project_doc_max_bytes", "project_root_markers", "projects", "review_model", "service_tier",
    "show_raw_agent_reasoning", "skills", "suppress_unstable_features_warning", "tool_output_token_limit", "tools",
    "tui", "windows",
];

/// Counts of a file's top-level keys, as evidence that the file is Codex's.
struct Evidence {
    keys: usize,
    /// The keys that Codex has, and misspellings of those that bear on permissions.
    known: usize,
    distinctive: usize,
    /// The distinctive keys whose value only Codex would give them.
    with_codex_values: usize,
}

impl Evidence {
    fn of(root: &Node) -> Self {
        let entries: &[_] = if let Value::Map(entries) = &root.value { entries } else { &[] };
        let count = |holds: &dyn Fn(&str, &Node) -> bool| {
            entries.iter().filter(|(key, value)| holds(key.as_text().unwrap_or_default(), value)).count()
        };
        Self {
            keys: entries.len(),
            known: count(&|key, _| is_known(key)),
            distinctive: count(&|key, _| DISTINCTIVE_KEYS.contains(&key)),
            with_codex_values: count(&has_codex_value),
        }
    }
}

fn is_known(key: &str) -> bool {
    let of_permissions = || DISTINCTIVE_KEYS.iter().chain(OTHER_KEYS).chain(&["sandbox"]).copied();
    of_permissions().chain(FURTHER_KEYS.iter().copied()).any(|known| known == key)
        || key.starts_with("model_")
        || text::nearest(key, of_permissions()).is_some()
}

fn has_codex_value(key: &str, value: &Node) -> bool {
    match (key, value.as_text()) {
        ("sandbox_mode", Some(word)) => Mode::from_word(word).is_some(),
        ("approval_policy", Some(word)) => ApprovalPolicy::from_word(word).is_some(),
        ("approval_policy", None) => value.entry("granular").is_some(),
        ("approvals_reviewer" | "default_permissions", Some(_)) => true,
        ("sandbox_workspace_write" | "shell_environment_policy", None) => true,
        _ => false,
    }
}

/// Whether a TOML file that was found by a search is Codex's. A file that does not parse is judged by the part that
/// does.
pub fn is_config(path: &str, text: &str) -> bool {
    match path.rsplit('/').take(3).collect::<Vec<_>>()[..] {
        ["config.toml", ".codex", ..] | ["config.toml", "codex", "etc"] => return true,
        // An administrator's limits, and the definitions of subagents, share some keys.
        ["requirements.toml", ..] | [_, "agents", ..] => return false,
        _ => {}
    }
    if !DISTINCTIVE_KEYS.iter().any(|key| text.contains(key)) {
        return false;
    }
    let Evidence { keys, known, distinctive, with_codex_values } = Evidence::of(&toml::parse_leniently(text));
    // Another tool may share one key, so one counts only if nothing else in the file is foreign.
    distinctive >= 2 && 2 * known > keys || with_codex_values >= 2 || with_codex_values == 1 && known == keys
}

/// Whether a file that the user named is not Codex's. Any TOML is a valid configuration that grants Codex's defaults,
/// so a file that was named by mistake must be refused.
pub(crate) fn is_something_else(path: &str, root: &Node) -> bool {
    let Evidence { keys, known, with_codex_values, .. } = Evidence::of(root);
    let is_foreign = 2 * known < keys && with_codex_values < 2;
    path.ends_with("/requirements.toml") || is_foreign && !path.ends_with("config.toml")
}

/// Whether Codex loads a configuration as a project's, which it trusts less than the user's.
pub(crate) fn is_of_project(path: &str) -> bool {
    path.ends_with("/.codex/config.toml") && path::parent(path).is_none_or(|parent| !DIRECTORIES.contains(&parent))
}

/// Whether a `.rules` file is Codex's. udev, Snort and Firebase use that extension too.
pub fn is_rules(text: &str) -> bool {
    let calls = |line: &str, function| {
        line.trim_start().strip_prefix(function).is_some_and(|rest| rest.trim_start().starts_with('('))
    };
    text.lines()
        .any(|line| ["prefix_rule", "network_rule", "host_executable"].iter().any(|function| calls(line, *function)))
}
