//! Which format a file has, and whether it is a policy at all.

use polc_lang::source::FileId;
use polc_lang::text;

use super::tree::{Node, Value};
use super::{Format, claude_code, codex, native, openshell, seccomp, srt, yaml};

/// In lower case.
pub fn extension(name: &str) -> Option<String> {
    name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase())
}

/// The format that a file's name and keys tell. `text` has no byte-order mark and no CRLF.
pub fn detect(name: &str, text: &str) -> Format {
    match extension(name).as_deref() {
        Some("yaml" | "yml" | "json") => {
            let root = yaml::parse(text, FileId::ROOT).ok();
            settings_format(name, text, root.as_ref()).or(root.as_ref().map(by_keys)).unwrap_or(Format::Native)
        }
        Some("toml") => Format::Codex,
        Some("rules") => Format::CodexRules,
        _ => Format::Pol,
    }
}

/// Claude Code's and srt's files are JSON. One that does not parse is judged by its words.
fn settings_format(name: &str, text: &str, root: Option<&Node>) -> Option<Format> {
    let says = |words: &[&str]| root.is_none() && words.iter().all(|word| text.contains(word));
    if claude_code::has_its_name(name) {
        Some(Format::ClaudeCode)
    } else if name.ends_with("srt-settings.json") {
        Some(Format::Srt)
    } else if !text.trim_start().starts_with('{') {
        None
    } else if root.is_some_and(claude_code::is_recognised) || says(&["\"permissions\"", "\"Bash("]) {
        Some(Format::ClaudeCode)
    } else if root.is_some_and(srt::is_recognised) || says(&["\"allowedDomains\""]) {
        Some(Format::Srt)
    } else {
        // Settings that say nothing of permissions still mean the tool's defaults.
        let is_policy = |root| by_keys(root) != Format::Native || has_policy_keys(text);
        (name.ends_with("/settings.json") && !root.is_some_and(is_policy)).then_some(Format::ClaudeCode)
    }
}

/// Whether a file that nobody named looks like a policy.
pub fn is_policy(name: &str, text: &str) -> bool {
    match extension(name).as_deref() {
        Some("toml") => codex::is_config(name, text),
        Some("rules") => codex::is_rules(text),
        _ if claude_code::has_its_name(&format!("/{name}")) => true,
        _ => seccomp::looks_like_profile(text) || has_policy_keys(text),
    }
}

/// YAML or JSON that does not parse is judged by how its lines start, so that a broken policy is not passed over.
fn has_policy_keys(text: &str) -> bool {
    const TELLING: &[&str] = &[
        "filesystem_policy",
        "network_policies",
        "filesystem",
        "network",
        "tools",
        "commands",
        "syscalls",
        "capabilities",
    ];
    if ["\"permissions\"", "\"sandbox\"", "\"PreToolUse\"", "Domains\"", "\"allowWrite\""]
        .iter()
        .any(|key| text.contains(key))
    {
        let root = yaml::parse(text, FileId::ROOT).ok();
        match settings_format("", text, root.as_ref()) {
            Some(Format::ClaudeCode) => return root.as_ref().is_none_or(claude_code::has_permissions),
            Some(_) => return true,
            None => {}
        }
    }
    if !TELLING.iter().chain(&["rules"]).any(|key| text.contains(key)) {
        return false;
    }
    let known = |key: &str| {
        let keys = || openshell::KEYS.iter().chain(native::KEYS).copied();
        keys().any(|known| known == key) || text::nearest(key, keys()).is_some()
    };
    let keys: Vec<(String, bool)> = match yaml::parse(text, FileId::ROOT).map(|root| root.value) {
        Ok(Value::Map(entries)) => {
            let is_telling = |key: &str, value: &Node| match value.value {
                Value::Map(_) => TELLING.contains(&key),
                _ => key == "rules" && value.as_text().is_some(),
            };
            entries
                .iter()
                .filter_map(|(key, value)| key.as_text().map(|key| (key.to_owned(), is_telling(key, value))))
                .collect()
        }
        Ok(_) => Vec::new(),
        Err(_) => {
            let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t', '{']).len();
            let entries = || {
                text.lines().filter(|line| line[indent(line)..].starts_with(|c: char| c == '"' || c.is_alphabetic()))
            };
            let least = entries().map(indent).min();
            let top = entries()
                .filter(|line| Some(indent(line)) == least)
                .filter_map(|line| line[indent(line)..].split_once(':'));
            top.map(|(key, _)| key.trim_matches('"')).map(|key| (key.to_owned(), TELLING.contains(&key))).collect()
        }
    };
    keys.iter().any(|(_, is_telling)| *is_telling) && 2 * keys.iter().filter(|(key, _)| known(key)).count() > keys.len()
}

/// The format that most keys belong to, or nearly do, so that a misspelt key is reported in the right format's terms.
fn by_keys(root: &Node) -> Format {
    if seccomp::is_profile(root) {
        return Format::Seccomp;
    }
    let Value::Map(entries) = &root.value else { return Format::Native };
    let keys: Vec<&str> = entries.iter().filter_map(|(key, _)| key.as_text()).collect();
    let votes = |known: &[&str]| {
        keys.iter().filter(|key| known.contains(key) || text::nearest(key, known.iter().copied()).is_some()).count()
    };
    if keys == ["version"] || votes(openshell::KEYS) > votes(native::KEYS) { Format::OpenShell } else { Format::Native }
}
