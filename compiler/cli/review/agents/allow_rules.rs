//! The shell commands that an agent's permission rules let it run without asking.

use regex_syntax::hir::literal::{Extractor, Literal};

use super::markdown;
use super::value::Value;

/// What Claude Code, Cursor and Gemini CLI call their shell in a permission rule.
const SHELL_TOOLS: &[&str] = &["Bash", "PowerShell", "Shell", "run_shell_command", "ShellTool"];

/// Adds the commands that the rules at and beneath a value allow.
pub fn add_commands(value: &Value, found: &mut Vec<String>) {
    for item in value.items() {
        add_commands(item, found);
    }
    for (key, child) in value.entries() {
        found.extend(commands(value, key, child));
        add_commands(child, found);
    }
}

/// The commands that the entry `key` of `parent` allows. Each is a shell pattern, in which `*` stands for any text.
fn commands(parent: &Value, key: &str, value: &Value) -> Vec<String> {
    let is_allowed = || parent.get("decision").and_then(Value::as_text) == Some("allow");
    match key {
        "allowed-tools" | "allowedTools" | "allowed_tools" | "allow" | "allowed" | "core" | "coreTools" => {
            value.texts().into_iter().flat_map(markdown::tool_rules).filter_map(of_tool_rule).collect()
        }
        "terminalAllowlist" | "commandAllowlist" => value.texts().into_iter().map(of_prefix).collect(),
        // Gemini CLI's policies.
        "commandPrefix" if is_allowed() => value.texts().into_iter().map(of_prefix).collect(),
        "commandRegex" if is_allowed() => value.texts().into_iter().flat_map(of_regex).collect(),
        // OpenCode's permissions and VS Code's automatic approvals have commands as keys.
        _ if key == "bash" || key.ends_with("terminal.autoApprove") => {
            value.entries().iter().filter(|(_, rule)| is_grant(rule)).flat_map(|(command, _)| of_key(command)).collect()
        }
        _ => Vec::new(),
    }
}

fn is_grant(rule: &Value) -> bool {
    let rule = rule.get("approve").unwrap_or(rule);
    rule.as_text() == Some("allow") || rule.as_bool() == Some(true)
}

/// A rule such as `Bash(./check.sh:*)`.
fn of_tool_rule(rule: &str) -> Option<String> {
    let (tool, command) = rule.strip_suffix(')')?.split_once('(')?;
    SHELL_TOOLS.contains(&tool).then(|| of_prefix(command))
}

/// A prefix that ends in a directory allows every program beneath that directory.
fn of_prefix(prefix: &str) -> String {
    let prefix = prefix.strip_suffix(":*").unwrap_or(prefix);
    if prefix.ends_with('/') { format!("{prefix}*") } else { prefix.to_owned() }
}

/// VS Code takes a key between slashes for a regular expression.
fn of_key(key: &str) -> Vec<String> {
    let regex = key.strip_prefix('/').and_then(|rest| rest.trim_end_matches(['i', 'm', 's', 'u']).strip_suffix('/'));
    regex.map_or_else(|| vec![of_prefix(key)], of_regex)
}

/// The literal prefixes of a regular expression's matches.
fn of_regex(regex: &str) -> Vec<String> {
    let regex = regex.replace("\\s+", " ").replace("\\s", " ");
    // JavaScript has lookaheads, which this parser lacks. What stands before the first still gives a prefix.
    let before_lookahead = || regex_syntax::parse(&format!("{}.*", regex.split("(?").next()?)).ok();
    let Some(parsed) = regex_syntax::parse(&regex).ok().or_else(before_lookahead) else { return Vec::new() };
    let command = |literal: &Literal| {
        let text = String::from_utf8_lossy(literal.as_bytes());
        if literal.is_exact() { of_prefix(&text) } else { format!("{text}*") }
    };
    Extractor::new().extract(&parsed).literals().unwrap_or_default().iter().map(command).collect()
}
