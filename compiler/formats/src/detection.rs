//! Detects a file's format, and whether the file is a policy at all.

use polc_syntax::source::FileId;
use polc_syntax::text;

use crate::format::Format;
use crate::tree::{Node, Value};
use crate::{claude_code, codex, gemini, native, opencode, openshell, seccomp, srt, yaml};

/// A file name's extension, in lower case.
pub fn extension(name: &str) -> Option<String> {
    name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase())
}

/// The format that a file's name and keys tell. `text` has no byte-order mark and no CRLF.
pub fn detect(name: &str, text: &str) -> Format {
    match extension(name).as_deref() {
        _ if opencode::has_settings_path(name) => Format::OpenCode,
        _ if gemini::has_settings_path(name) => Format::Gemini,
        Some("json" | "jsonc") if opencode::names_schema(text) => Format::OpenCode,
        Some("toml") if gemini::is_policy_file(name, text) => Format::Gemini,
        Some("yaml" | "yml" | "json" | "jsonc") => {
            let root = yaml::parse(text, FileId::ROOT).ok();
            settings_format(name, text, root.as_ref()).or(root.as_ref().map(by_keys)).unwrap_or(Format::Native)
        }
        Some("toml") => Format::Codex,
        Some("rules") => Format::CodexRules,
        _ => Format::Pol,
    }
}

/// Whether a file is another program's, and has nothing of a policy either.
pub fn is_foreign(name: &str, text: &str) -> bool {
    is_another_programs(name) && !has_policy_keys(text)
}

/// Whether a JSON file's path shows that it is another program's, whatever keys it shares with Claude Code's or srt's.
fn is_another_programs(name: &str) -> bool {
    #[rustfmt::skip]
    const DIRECTORIES: &[&str] = &[
        ".augment", ".codebuddy", ".codex", ".continue", ".copilot", ".cursor", ".devin", ".factory", ".gemini", ".junie",
        ".kiro", ".opencode", ".qoder", ".qwen", ".trae", ".vscode", ".windsurf", ".zed",
    ];
    const NAMES: &[&str] = &["hooks.json", "manifest.json", "package.json"];
    let mut parts = name.rsplit('/');
    let (file, directory) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    file.ends_with(".json") && (NAMES.contains(&file) || DIRECTORIES.contains(&directory) && !file.contains("claude"))
}

/// Detects the settings of Claude Code and srt, which are JSON.
fn settings_format(name: &str, text: &str, root: Option<&Node>) -> Option<Format> {
    if name.ends_with("srt-settings.json") {
        return Some(Format::Srt);
    }
    if is_another_programs(name) {
        return None;
    }
    if claude_code::has_settings_path(name) {
        return Some(Format::ClaudeCode);
    }
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let by_content = match root {
        None => by_words(text),
        Some(root) if claude_code::may_be_settings(root) => Some(Format::ClaudeCode),
        Some(root) => (srt::required_lists_in(root) > 0 && srt::has_mostly_known_keys(root)).then_some(Format::Srt),
    };
    // Settings that say nothing of permissions still mean the tool's defaults. An editor's have keys such as `a.b`.
    let is_editors = |root: &Node| matches!(&root.value, Value::Map(entries) if has_mostly_dotted_keys(entries));
    let is_other = |root| by_keys(root) != Format::Native || has_policy_keys(text) || is_editors(root);
    by_content
        .or_else(|| (name.ends_with("/settings.json") && !root.is_some_and(is_other)).then_some(Format::ClaudeCode))
}

fn has_mostly_dotted_keys(entries: &[(Node, Node)]) -> bool {
    let is_dotted = |key: &str| key.contains('.') && !key.starts_with("permissions.") && !key.starts_with("sandbox.");
    2 * entries.iter().filter(|(key, _)| key.as_text().is_some_and(is_dotted)).count() > entries.len()
}

/// Detects settings that do not parse by their text, so that a broken file is not skipped.
fn by_words(text: &str) -> Option<Format> {
    let says = |words: [&str; 2]| words.iter().all(|word| text.contains(word));
    if says(["\"permissions\"", "\"Bash("]) {
        Some(Format::ClaudeCode)
    } else {
        says(["\"allowedDomains\"", "\"filesystem\""]).then_some(Format::Srt)
    }
}

/// Whether a file that was found by a search, and not named by the user, looks like a policy.
pub fn is_policy(name: &str, text: &str) -> bool {
    match extension(name).as_deref() {
        _ if opencode::has_settings_path(name) || gemini::has_settings_path(name) => true,
        Some("jsonc") => false,
        // Rules elsewhere are more often an example than a policy.
        Some("toml") => gemini::is_policy_file(name, "") || codex::is_config(name, text),
        Some("rules") => codex::is_rules(text),
        _ if is_another_programs(name) => seccomp::looks_like_profile(text) || has_policy_keys(text),
        _ if claude_code::has_settings_path(&format!("/{name}")) => true,
        _ => seccomp::looks_like_profile(text) || is_plainly_settings(text) || has_policy_keys(text),
    }
}

fn is_plainly_settings(text: &str) -> bool {
    const WORDS: [&str; 5] = ["\"permissions\"", "\"sandbox\"", "\"PreToolUse\"", "Domains\"", "\"allowWrite\""];
    if !text.trim_start().starts_with('{') || !WORDS.iter().any(|word| text.contains(word)) {
        return false;
    }
    match yaml::parse(text, FileId::ROOT) {
        Ok(root) => {
            claude_code::is_plainly_settings(&root)
                || srt::required_lists_in(&root) > 1 && srt::has_mostly_known_keys(&root)
        }
        Err(_) => by_words(text).is_some(),
    }
}

/// Whether a file has the keys of the native format or of OpenShell's. A file that does not parse is judged by how its
/// lines start, so that a broken policy is not skipped.
fn has_policy_keys(text: &str) -> bool {
    const DISTINCTIVE: &[&str] = &[
        "filesystem_policy",
        "network_policies",
        "filesystem",
        "network",
        "tools",
        "commands",
        "syscalls",
        "capabilities",
    ];
    if !DISTINCTIVE.iter().chain(&["rules"]).any(|key| text.contains(key)) {
        return false;
    }
    let known = |key: &str| {
        let keys = || openshell::KEYS.iter().chain(native::KEYS).copied();
        keys().any(|known| known == key) || text::nearest(key, keys()).is_some()
    };
    let keys: Vec<(String, bool)> = match yaml::parse(text, FileId::ROOT).map(|root| root.value) {
        Ok(Value::Map(entries)) => {
            let is_distinctive = |key: &str, value: &Node| match &value.value {
                Value::Map(inner) if native::KEYS.contains(&key) => {
                    DISTINCTIVE.contains(&key) && native::may_be_section(inner)
                }
                Value::Map(_) => DISTINCTIVE.contains(&key),
                _ => key == "rules" && value.as_text().is_some(),
            };
            entries
                .iter()
                .filter_map(|(key, value)| key.as_text().map(|key| (key.to_owned(), is_distinctive(key, value))))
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
            top.map(|(key, _)| key.trim_matches('"')).map(|key| (key.to_owned(), DISTINCTIVE.contains(&key))).collect()
        }
    };
    keys.iter().any(|(_, is_distinctive)| *is_distinctive)
        && 2 * keys.iter().filter(|(key, _)| known(key)).count() > keys.len()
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
