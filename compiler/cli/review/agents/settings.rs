//! What an agent's file says, key by key, in a form that formatting does not change.

use std::collections::{BTreeMap, BTreeSet};

use polc_syntax::limits;
use polc_syntax::text::quote;

use super::table::{ACTIVATION_KEYS, Keys, Kind, Syntax};
use super::value::{ANNOTATIONS, Value};
use super::{allow_rules, markdown, wildcard};
use crate::disk::policies;

/// Lists whose order means nothing.
#[rustfmt::skip]
const UNORDERED_LISTS: &[&str] = &[
    "allow", "ask", "deny", "allowed", "core", "exclude", "excluded", "confirmationRequired", "*Allowlist", "*Denylist",
    "*tools", "*Paths", "*Domains", "autoApprove", "alwaysAllow",
];
/// The keys whose strings are commands, or name code that is loaded.
#[rustfmt::skip]
const COMMAND_KEYS: &[&str] = &[
    "*command", "*Helper", "*Wrapper", "*Executable", "*AuthRefresh", "awsCredentialExport", "notify", "bash", "powershell",
    "windows", "linux", "osx", "install", "start", "plugin", "*-cmd",
];
/// A report names keys down to this depth.
const MAX_KEY_DEPTH: usize = 4;

#[derive(Default)]
pub struct Settings {
    /// Each value that counts, by the path of its key.
    values: BTreeMap<Vec<String>, Value>,
    /// The commands that are embedded in a prompt.
    inline_commands: Vec<String>,
    /// The text that could not be parsed.
    unparsed: Option<Vec<u8>>,
    /// Whether the file is past the limit on size, so that its end was not read.
    pub is_cut_short: bool,
    /// Every command that the file has an agent run, as a shell script.
    pub commands: String,
    /// The commands that the file lets an agent run without asking.
    pub allowed_commands: Vec<String>,
    pub root: Option<Value>,
}

impl Settings {
    pub fn read(kind: Kind, bytes: &[u8]) -> Self {
        let text = policies::plain(&String::from_utf8_lossy(bytes));
        let is_markdown = kind.syntax == Syntax::Markdown;
        let (structured, is_closed) = if is_markdown { markdown::find_front_matter(&text) } else { (&*text, true) };
        // Any change of bytes is a change in a file that was cut short or is not UTF-8. Prose may be in any encoding.
        let is_cut_short = bytes.len() > limits::FILE_BYTES;
        let is_whole =
            !is_cut_short && (str::from_utf8(bytes).is_ok() || !structured.contains(char::REPLACEMENT_CHARACTER));
        let root = match kind.syntax {
            _ if !is_whole || !is_closed => None,
            Syntax::Json if !text.trim().is_empty() => Value::from_json(&text),
            Syntax::Json | Syntax::Jsonc => Value::from_jsonc(&text),
            Syntax::Toml | Syntax::TomlPrompt => Value::from_toml(&text),
            Syntax::Yaml if text.lines().all(markdown::is_blank_in_yaml) => Some(Value::Map(Vec::new())),
            Syntax::Yaml => Value::from_yaml(&text),
            Syntax::Markdown => markdown::parse_front_matter(structured),
            Syntax::Script => None,
        };
        let inline_commands = if is_markdown { markdown::inline_commands(&text) } else { Vec::new() };
        let mut settings = Self { inline_commands, is_cut_short, ..Self::default() };
        match root.filter(|root| matches!(root, Value::Map(_))) {
            Some(root) => settings.add_root(kind, root),
            None => {
                settings.unparsed = Some(if is_whole { structured.as_bytes() } else { bytes }.to_vec());
                // The agent's parser may be more lenient.
                let lines = structured.lines().filter(|line| line.contains("command") || line.contains("args"));
                settings.commands = lines.map(|line| line.replace([':', ',', '[', ']'], " ") + "\n").collect();
            }
        }
        // Claude Code ends the front matter at the first `---`, even in the middle of a line.
        if is_markdown && structured.contains("---") && !settings.values.is_empty() {
            settings.unparsed = Some(structured.into());
        }
        settings.commands.extend(settings.inline_commands.iter().map(|command| format!("{command}\n")));
        settings
    }

    fn add_root(&mut self, kind: Kind, root: Value) {
        for (key, value) in root.entries() {
            let is_empty_section = kind.syntax != Syntax::Markdown && *value == Value::Map(Vec::new());
            let is_activation = kind.syntax == Syntax::Markdown && ACTIVATION_KEYS.contains(&key.as_str());
            if let (ANNOTATIONS, Value::List(annotations)) = (key.as_str(), value) {
                let path = |annotation: &Value| annotation.texts().into_iter().map(str::to_owned).collect::<Vec<_>>();
                let counted: Vec<Value> =
                    annotations.iter().filter(|it| kind.keys.counts(&path(it))).cloned().collect();
                if !counted.is_empty() {
                    self.values.insert(vec![key.clone()], Value::List(counted));
                }
            } else if !is_empty_section && !is_activation {
                self.add(kind, &mut vec![key.clone()], value);
            }
        }
        if kind.syntax == Syntax::TomlPrompt {
            let prompt = root.get("prompt").and_then(Value::as_text);
            self.inline_commands = markdown::braced_commands(prompt.unwrap_or_default());
        }
        if kind.syntax == Syntax::Markdown && !self.is_empty() {
            let activation = root.entries().iter().filter(|(key, _)| ACTIVATION_KEYS.contains(&key.as_str()));
            self.values.extend(activation.map(|(key, value)| (vec![key.clone()], value.clone())));
        }
        add_commands(kind.keys, &mut Vec::new(), &root, &mut self.commands);
        add_allowed_commands(&root, &mut self.allowed_commands);
        self.root = Some(root);
    }

    fn add(&mut self, kind: Kind, path: &mut Vec<String>, value: &Value) {
        let keys: Vec<&str> = path.iter().map(String::as_str).collect();
        let key = keys[keys.len() - 1];
        // OpenCode takes the last rule that matches.
        let is_ordered = key == "permission" || key == "tools" && value.entries().iter().any(|it| it.0.contains('*'));
        let children: Vec<(String, &Value)> = match (value, &keys[..]) {
            (Value::Map(entries), _) if !is_ordered => entries.iter().map(|(key, it)| (key.clone(), it)).collect(),
            (Value::List(items), _) if items.iter().all(|item| matches!(item, Value::Map(_))) => {
                named_items(key, items)
            }
            (Value::Text(template), ["command", _, "template"]) => {
                self.inline_commands.extend(markdown::inline_commands(template));
                return;
            }
            _ => Vec::new(),
        };
        if children.is_empty() && kind.keys.counts(path) {
            self.values.insert(path.clone(), normalised(kind, key, value));
        }
        for (key, child) in children {
            path.push(key);
            self.add(kind, path, child);
            path.pop();
        }
    }

    /// Whether the file says nothing about what an agent may do.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.inline_commands.is_empty() && self.is_parsed()
    }

    pub fn is_parsed(&self) -> bool {
        self.unparsed.is_none()
    }

    /// A sentence for each difference. No value is in them, since any may be a secret.
    pub fn differences(&self, new: &Self) -> Vec<String> {
        let mut sentences = Vec::new();
        if self.unparsed != new.unparsed {
            let side = if new.is_parsed() { "old" } else { "new" };
            sentences.push(format!("the {side} version does not parse, so polc cannot tell what changed"));
        } else {
            let paths: BTreeSet<&Vec<String>> = self.values.keys().chain(new.values.keys()).collect();
            for path in paths.into_iter().filter(|path| self.values.get(*path) != new.values.get(*path)) {
                let depth = path.iter().take(MAX_KEY_DEPTH).take_while(|key| is_printable(key)).count();
                // A whole server or section that comes or goes is named once.
                let lone =
                    (2..=depth).chain([depth]).find(|depth| self.has(&path[..*depth]) != new.has(&path[..*depth]));
                let shown = &path[..lone.unwrap_or(depth)];
                let verb = match (self.has(shown), new.has(shown)) {
                    (false, _) => "adds",
                    (_, false) => "removes",
                    _ => "changes",
                };
                let what = if shown.is_empty() { "a key".to_owned() } else { quote(&shown.join(".")) };
                sentences.push(format!("{verb} {what}"));
            }
            sentences.dedup();
        }
        if self.inline_commands != new.inline_commands {
            sentences.push("changes the commands that its prompt runs".to_owned());
        }
        sentences
    }

    fn has(&self, prefix: &[String]) -> bool {
        self.values.range(prefix.to_vec()..).next().is_some_and(|(path, _)| path.starts_with(prefix))
    }
}

/// A marketplace's plugins go by their names, and other items by their indices.
fn named_items<'v>(key: &str, items: &'v [Value]) -> Vec<(String, &'v Value)> {
    let mut taken = BTreeSet::new();
    let mut named = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let name = item.get("name").and_then(Value::as_text).filter(|_| key == "plugins");
        let name = name.filter(|name| name.parse::<usize>().is_err() && taken.insert(*name));
        named.push((name.map_or_else(|| index.to_string(), str::to_owned), item));
    }
    named
}

fn normalised(kind: Kind, key: &str, value: &Value) -> Value {
    let is_unordered = UNORDERED_LISTS.iter().any(|pattern| wildcard::matches(pattern, key));
    let items: BTreeSet<Value> = match value {
        Value::Text(text) if is_unordered && kind.syntax == Syntax::Markdown && !text.trim().is_empty() => {
            markdown::tool_rules(text).into_iter().map(|rule| Value::Text(rule.to_owned())).collect()
        }
        Value::List(items) if is_unordered => items.iter().cloned().collect(),
        _ => return value.clone(),
    };
    Value::List(items.into_iter().collect())
}

/// Whether a report may show a key. A key that is a command, a URL or a long word with digits may hold a secret.
fn is_printable(key: &str) -> bool {
    let mut words = key.split(['-', '_', '.']);
    let is_like_token = words.any(|word| word.len() >= 12 && word.bytes().filter(u8::is_ascii_digit).count() >= 2);
    key.len() <= 80 && !is_like_token && key.chars().all(|c| c.is_alphanumeric() || "-_.$@".contains(c))
}

fn add_allowed_commands(value: &Value, commands: &mut Vec<String>) {
    if let Value::List(items) = value {
        for item in items {
            add_allowed_commands(item, commands);
        }
    }
    for (key, child) in value.entries() {
        commands.extend(allow_rules::commands(value, key, child));
        add_allowed_commands(child, commands);
    }
}

/// Writes the commands at and beneath a value as lines of a shell script.
fn add_commands(keys: Keys, path: &mut Vec<String>, value: &Value, script: &mut String) {
    let quoted = |word: &str| format!(" \"{}\"", word.replace('"', "\\\""));
    if let Value::List(items) = value {
        for item in items {
            add_commands(keys, path, item, script);
        }
    }
    for (key, child) in value.entries() {
        path.push(key.clone());
        let is_command = COMMAND_KEYS.iter().any(|pattern| wildcard::matches(pattern, key));
        let words: String = child.texts().into_iter().map(quoted).collect();
        let arguments = || value.get("args").into_iter().flat_map(Value::texts).map(quoted).collect::<String>();
        match (key.as_str(), child) {
            _ if !keys.counts(path) => {}
            ("plugin", _) => script.extend(child.texts().into_iter().map(|file| quoted(file) + "\n")),
            ("lint-cmd", _) => {
                // Aider lets a language's name and a colon come first.
                script.extend(child.texts().into_iter().map(|line| line.replacen(": ", "\n", 1) + "\n"));
            }
            // The text is a line for a shell, or the path of a program.
            (_, Value::Text(line)) if is_command => *script += &format!("{line}{0}\n{words}{0}\n", arguments()),
            (_, Value::List(_)) if is_command => *script += &format!("{words}\n"),
            ("cwd", _) => *script += &format!("cd{words}\n"),
            ("envFile", _) => *script += &format!("source{words}\n"),
            ("path", _) if path.iter().any(|key| key.ends_with("Helper")) => *script += &format!("{words}\n"),
            ("env" | "environment", Value::Map(variables)) => {
                for (name, value) in variables {
                    script.extend(value.as_text().map(|text| format!("{name}={}\n", quoted(text).trim_start())));
                }
            }
            _ => {}
        }
        add_commands(keys, path, child, script);
        path.pop();
    }
}
