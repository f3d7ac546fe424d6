//! Finds and redacts the secrets in another tool's settings: the values under certain keys, and tokens within any text.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use polc_core::pattern::path::Anchors;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Authorship, FileId, SourceFile, Sources};
use serde::de::IgnoredAny;

use crate::format::Format;
use crate::jsonc::{self, TrailingCommas};
use crate::layers::File;
pub use crate::secret_keys::holds_secrets;
use crate::secret_keys::resembles_secret_key;
pub use crate::tokens::redacted;
use crate::tokens::{blanked, tokens};
use crate::translation::translate;
use crate::tree::{Node, Value};
use crate::{detection, toml, yaml};

/// A shorter value is not searched for in a message, since it could be a part of any word.
const MIN_QUOTED_LENGTH: usize = 6;

/// A settings file without its secrets. Each line keeps its number.
pub fn redacted_file(file: &SourceFile) -> String {
    blanked(&file.text, secrets_in(file))
}

/// Whether a file is, or may be, another tool's settings. The file need not parse.
pub fn is_settings(file: &SourceFile) -> bool {
    let name = format!("/{}", file.name);
    match detection::detect(&name, &file.text) {
        // Such a file is in another format only if `--from` says so.
        Format::Pol => {
            !file.is_std
                && detection::extension(&name).is_none_or(|extension| extension != "pol")
                && file.statements.iter().all(|statement| statement.authorship != Authorship::Written)
        }
        Format::Native => !detection::is_policy(&name, &file.text),
        format => format.tool().is_some(),
    }
}

/// The secrets in a policy's files. Every renderer of diagnostics redacts with this.
pub struct Redaction<'s> {
    sources: &'s Sources,
    /// For each file that is another tool's settings, where its secrets are.
    secrets: BTreeMap<FileId, Vec<Range<usize>>>,
}

impl<'s> Redaction<'s> {
    pub fn of(sources: &'s Sources) -> Self {
        let settings = sources.ids().filter(|id| is_settings(sources.file(*id)));
        Self { sources, secrets: settings.map(|id| (id, secrets_in(sources.file(id)))).collect() }
    }

    /// The byte ranges of a file's secrets. The ranges may overlap.
    pub fn secrets(&self, file: FileId) -> &[Range<usize>] {
        self.secrets.get(&file).map_or(&[], Vec::as_slice)
    }

    /// A copy of the diagnostic without tokens, and without the secret values that its span covers.
    pub fn diagnostic(&self, diagnostic: &Diagnostic) -> Diagnostic {
        let mut shown = diagnostic.clone();
        if self.secrets.is_empty() {
            return shown;
        }
        let (source, span) = (&self.sources.file(diagnostic.span.file).text, diagnostic.span.range());
        let overlapping =
            self.secrets(diagnostic.span.file).iter().filter(|it| it.start < span.end && span.start < it.end);
        let values = overlapping.filter_map(|secret| Some(source.get(secret.clone())?.trim_matches(['"', '\''])));
        let values: Vec<&str> = values.filter(|value| value.len() >= MIN_QUOTED_LENGTH).collect();

        let Diagnostic { message, help, related, witness, context, fix, .. } = &mut shown;
        let replacement = fix.iter_mut().map(|fix| &mut fix.replacement);
        let labels = related.iter_mut().map(|(_, label)| label);
        let steps = context.path.iter_mut().chain(&mut context.given);
        for text in std::iter::once(message).chain(help).chain(replacement).chain(witness).chain(labels).chain(steps) {
            let mut found = tokens(text);
            for value in &values {
                found.extend(text.match_indices(*value).map(|(at, _)| at..at + value.len()));
            }
            *text = blanked(text, found);
        }
        shown
    }
}

/// The text without its comments, if it is JSON that has some.
fn uncommented(text: &str) -> Option<String> {
    let json = jsonc::without_comments(text, TrailingCommas::Allowed);
    (json != text && json.trim_start().starts_with('{')).then_some(json)
}

/// The tree of settings in JSON with or without comments, in TOML or in YAML.
pub(crate) fn parse(name: &str, text: &str) -> Option<Node> {
    let json = uncommented(text);
    let text = json.as_deref().unwrap_or(text);
    let is_toml = detection::extension(name).is_some_and(|extension| extension == "toml");
    let as_yaml =
        || yaml::parse(text, FileId::ROOT).ok().filter(|root| !is_toml && matches!(root.value, Value::Map(_)));
    // YAML takes some broken JSON, and gives it other keys than were meant.
    let is_broken_json = text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_err();
    toml::parse_quietly(text).or_else(as_yaml).filter(|_| !is_broken_json)
}

fn secrets_in(SourceFile { name, text, .. }: &SourceFile) -> Vec<Range<usize>> {
    let (mut secrets, json) = (tokens(text), uncommented(text));
    if let Some(json) = &json {
        // A comment may stand between an option and its value, and may hold settings that are switched off.
        secrets.extend(tokens(json));
        find_values_leniently(text, &mut secrets);
    }
    match parse(name, text) {
        Some(root) => {
            let unknown_keys = LazyCell::new(|| unknown_keys(name, text));
            let is_misspelt = |key: &Node, name: &str| resembles_secret_key(name) && unknown_keys.contains(&key.range);
            let is_secret_key =
                |key: &Node| key.as_text().is_some_and(|name| holds_secrets(name) || is_misspelt(key, name));
            find_values(&root, false, &is_secret_key, &mut secrets);
        }
        None => find_values_leniently(json.as_deref().unwrap_or(text), &mut secrets),
    }
    secrets
}

/// The ranges at which a reader reports something as unknown or ignored.
fn unknown_keys(name: &str, text: &str) -> HashSet<Range<usize>> {
    let path = format!("/{name}");
    let detected = detection::detect(&path, text);
    // A file that is not recognised as a tool's may have been named as any tool's with `--from`.
    let others = [Format::ClaudeCode, Format::Srt, Format::Codex].into_iter().filter(|_| detected.tool().is_none());
    let mut ranges = HashSet::new();
    for format in others.chain([detected]) {
        let file = File { path: path.clone(), text: text.to_owned(), format, anchors: Anchors::default() };
        let diagnostics = translate(&[&file], FileId::ROOT).into_iter().flat_map(|it| it.document.diagnostics);
        let unknown = diagnostics.filter(|it| matches!(it.code, Code::UnknownName | Code::Ineffective));
        ranges.extend(unknown.map(|it| it.span.range()));
    }
    ranges
}

/// For JSON or TOML that does not parse: each string or word that follows a key which holds secrets, or is in its value.
fn find_values_leniently(text: &str, found: &mut Vec<Range<usize>>) {
    let ends_word = |c: char| c.is_whitespace() || "\"'{}[],:=".contains(c);
    let is_line_start =
        |before: &str| before.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| c == '\n');
    // Whether each open bracket holds secrets, and whether the table and the key before the position do.
    let (mut open, mut in_table, mut after_key) = (Vec::new(), false, false);
    let (mut at, mut has_value) = (0, false);
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        let line_length = || rest.find('\n').unwrap_or(rest.len());
        let is_secret = in_table || after_key || open.last() == Some(&true);
        let mut length = c.len_utf8();
        match c {
            '[' if open.is_empty() && is_line_start(&text[..at]) => {
                length = line_length();
                (in_table, after_key) = (rest[..length].split(['[', '.', ']']).any(holds_secrets), false);
            }
            '{' | '[' => {
                open.push(is_secret);
                after_key = false;
            }
            '}' | ']' => {
                open.pop();
                after_key = false;
            }
            ',' => after_key = false,
            '\n' if has_value => after_key = false,
            _ if c == '"' || c == '\'' || !ends_word(c) => {
                length = if ends_word(c) { string_length(rest, c) } else { rest.find(ends_word).unwrap_or(rest.len()) };
                let next = rest[length..].trim_start_matches([' ', '\t']);
                let is_key = next.starts_with([':', '=']) && (ends_word(c) || !is_secret || next[1..].starts_with(' '));
                has_value = is_secret && !is_key;
                if has_value {
                    found.push(at..at + length);
                }
                let may_be_key = !next.starts_with([',', ']', '}', '\n']);
                let key = rest[..length].trim_matches(|c: char| !c.is_alphanumeric());
                // A misplaced bracket may have put a variable outside its `env`.
                let is_variable = is_key && key.contains(char::is_uppercase) && !key.contains(char::is_lowercase);
                after_key |= is_variable || may_be_key && key.split('.').any(holds_secrets);
            }
            _ => {}
        }
        at += length;
    }
}

/// The length of the string that `text` starts with. One that is not closed ends with its line.
fn string_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        if c == '\n' {
            return at;
        }
        if c == quote && !is_escaped {
            return at + 1;
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text.len()
}

fn find_values(node: &Node, is_secret: bool, is_secret_key: &dyn Fn(&Node) -> bool, found: &mut Vec<Range<usize>>) {
    match &node.value {
        Value::Text(_) if is_secret => found.push(node.range.clone()),
        Value::Null | Value::Text(_) => {}
        Value::List(items) => {
            for item in items {
                find_values(item, is_secret, is_secret_key, found);
            }
        }
        Value::Map(entries) => {
            for (key, value) in entries {
                find_values(value, is_secret || is_secret_key(key), is_secret_key, found);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(name: &str, text: &str) -> String {
        redacted_file(&SourceFile::new(name.to_owned(), text.to_owned()))
    }

    /// The descriptions of a file's unmodelled entries, which `diff`, `import` and `monitor.json` show.
    fn described(name: &str, text: &str) -> String {
        let path = format!("/{name}");
        let file =
            File { format: detection::detect(&path, text), path, text: text.to_owned(), anchors: Anchors::default() };
        let entries = translate(&[&file], FileId::ROOT).into_iter().flat_map(|it| it.document.unmodelled);
        entries.map(|entry| entry.what + "\n").collect()
    }

    #[test]
    fn values_beneath_a_misspelt_secret_key_are_secret() {
        for (name, text) in [
            (".claude/settings.json", r#"{"evn": {"X": "hunter2hunter2"}}"#),
            (".claude/settings.json", r#"{"sandbox": {"network": {"headres": {"X": ["hunter2hunter2"]}}}}"#),
            (".claude/settings.json", r#"{"hooks": {"evn": {"X": "hunter2hunter2"}}}"#),
            ("srt-settings.json", r#"{"apiTokne": "hunter2hunter2"}"#),
            (".codex/config.toml", "[shell_environment_policy.sett]\nX = \"hunter2hunter2\"\n"),
        ] {
            assert_eq!(shown(name, text), text.replace("\"hunter2hunter2\"", polc_core::secrets::REDACTED));
            let description = described(name, text);
            assert!(description.contains("(digest ") && !description.contains("hunter2"), "{text}: {description}");
            assert_ne!(description, described(name, &text.replace("hunter2", "hunter3")));
        }
    }

    #[test]
    fn a_misspelt_table_of_a_server_is_described_by_digests() {
        let text = "[mcp_servers.a]\ncommand = \"x\"\nevn = { X = \"hunter2hunter2\" }\n";
        assert!(described(".codex/config.toml", text).contains("mcp_servers.a.evn.X = (digest "));
    }

    #[test]
    fn swapped_letters_count_also_in_a_key_that_no_reader_checks() {
        let hook = r#"{"hooks": {"Stop": [{"hooks": [{"type": "http", "url": "https://a.example", "headres": {"X": "hunter2hunter2"}}]}]}}"#;
        let server = "[mcp_servers.a]\ncommand = \"x\"\nevn = { X = \"hunter2hunter2\" }\n";
        for (name, text) in [(".claude/settings.json", hook), (".codex/config.toml", server)] {
            assert!(!(shown(name, text) + &described(name, text)).contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn values_beneath_other_keys_stay_visible() {
        for (name, text) in [
            // The author chooses a server's name, so `net` is no typo for `set`.
            (".codex/config.toml", "[mcp_servers.net]\ncommand = \"some-program\"\n"),
            (".claude/settings.json", r#"{"permisions": {"allow": ["Bash(ls:*)"]}}"#),
        ] {
            assert_eq!(shown(name, text), text);
            assert!(!described(name, text).contains("(digest "), "{text}");
        }
    }
}
