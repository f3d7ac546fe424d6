//! How each key of a settings file is handled. A key that no table lists is compared as written.

use polc_core::policy::{EntryKind, Loss, Meaning, Risk, Verb};
use polc_syntax::build::select;
use polc_syntax::text;

use super::as_written::{self, described};
use super::types::{Type, joined, members};
use crate::layers::File;
use crate::programs;
use crate::reader::{Entry, Reader};
use crate::selectors::{READ_WRITE, any_program};
use crate::tree::{Node, Value};

#[derive(Clone, Copy)]
pub enum Kind {
    /// An object that has a table of its own.
    Section,
    /// The reader translates the key, and makes a diff compare any entry that it leaves out.
    Modelled,
    /// The key has no bearing on what the agent can do.
    Cosmetic,
    /// The key is compared as written, like an unknown key, but without a warning.
    Compared,
    /// Like `Compared`, for an unordered list or an object. Each entry is compared by itself, and an empty value equals
    /// an absent one.
    ComparedByEntry,
    /// Like `ComparedByEntry`, for the variables that the tool sets.
    Variables,
    /// Like `ComparedByEntry`, for entries that each forbid one thing of this sort, such as "the MCP server".
    Forbids(&'static str),
    /// A key that forbids what these words name, if its value is `"disable"`.
    Disables(&'static str),
    /// Unless the value is false, it names a program that runs outside every rule.
    Runs,
    /// Like `Runs`, for each entry of a list or an object, or for a flag. The function has the entry's name.
    RunsEach(fn(&str) -> Meaning),
    /// A flag that weakens the sandbox in a way that no rule can say.
    Weakens(Verb),
    /// A flag that opens no more than reading and writing the paths that match this pattern.
    Opens(&'static str),
    /// Anything else that no rule can say.
    Unmodelled(Verb, Loss),
}

/// What is known of a format's keys.
pub struct Schema {
    pub tool: &'static str,
    pub types: Type,
    /// What the tool does about a value of another type in this file.
    pub refusal: fn(&File) -> &'static str,
    /// By section, in which dots lead further down. The top level is the empty one.
    pub keys: &'static [(&'static str, &'static [(&'static str, Kind)])],
    /// Whether the top level also holds settings that have nothing to do with permissions.
    pub is_open: bool,
}

/// The names under which people keep a note in JSON.
const COMMENTS: [&str; 5] = ["$comment", "$schema", "#", "//", "_comment"];

/// The keys of a status line that only say how it looks.
const LAYOUT_KEYS: [&str; 2] = ["hideVimModeIndicator", "padding"];

impl Schema {
    pub fn section(&self, name: &str) -> impl Iterator<Item = (&'static str, Kind)> + Clone {
        self.keys.iter().filter(move |(section, _)| *section == name).flat_map(|(_, keys)| keys.iter().copied())
    }

    /// Deals with every key that is not modelled.
    pub fn read(&self, reader: &mut Reader, section: &str, node: &Node) {
        if !matches!(node.value, Value::Map(_)) {
            return;
        }
        for entry in reader.entries(Some(node)) {
            let (path, value) = (joined(section, entry.name), entry.value);
            match self.section(section).find(|(name, _)| *name == entry.name).map(|(_, kind)| kind) {
                None if COMMENTS.contains(&entry.name) => {}
                None => {
                    reader.note_unknown_key(entry.name);
                    self.warn_of_unknown_key(reader, section, entry);
                    as_written::compare(reader, &path, value);
                }
                Some(Kind::Section) => self.read(reader, &path, value),
                Some(Kind::Modelled | Kind::Cosmetic) => {}
                Some(Kind::Compared) => as_written::compare(reader, &path, value),
                Some(Kind::ComparedByEntry) => {
                    for (path, node) in parts(&path, value) {
                        as_written::compare(reader, &path, node);
                    }
                }
                Some(Kind::Variables) if matches!(value.value, Value::Map(_)) => {
                    for (name, _, node) in members(value).into_iter().filter(|it| !programs::is_cosmetic_variable(it.0))
                    {
                        reader.with_meaning(programs::variable(name), |reader| {
                            as_written::compare(reader, &joined(&path, name), node);
                        });
                    }
                }
                Some(Kind::Variables) => as_written::compare(reader, &path, value),
                Some(Kind::Forbids(sort)) => {
                    for (path, node) in parts(&path, value) {
                        let name = node.entry("serverName").map_or(node, |(_, name)| name).as_text();
                        let meaning = name.map(|name| forbidding(&format!("{sort} {}", text::quote(name))));
                        reader.with_meaning(meaning, |reader| as_written::compare(reader, &path, node));
                    }
                }
                Some(Kind::Disables(what)) => {
                    let meaning = (value.as_text() == Some("disable")).then(|| forbidding(what));
                    reader.with_meaning(meaning, |reader| as_written::compare(reader, &path, value));
                }
                Some(Kind::Runs) => {
                    read_program(reader, &path, value, programs::helper(&path, programs::command_line(value)));
                }
                Some(Kind::RunsEach(meaning)) => {
                    for (name, _, node) in members(value) {
                        read_program(reader, &joined(&path, name), node, meaning(name));
                    }
                    for (path, node) in
                        parts(&path, value).into_iter().filter(|_| !matches!(value.value, Value::Map(_)))
                    {
                        read_program(reader, &path, node, meaning(node.as_text().unwrap_or_default()));
                    }
                }
                Some(Kind::Weakens(_) | Kind::Opens(..)) if value.as_text() != Some("true") => {}
                Some(Kind::Weakens(verb)) => reader.with_meaning(weakening(&path), |reader| {
                    reader.unmodelled(entry.key, verb, Loss::Grant, format!("{path}: true"));
                }),
                Some(Kind::Opens(pattern)) => reader.with_meaning(weakening(&path), |reader| {
                    let upper_bound = [select(READ_WRITE, [pattern])];
                    reader.unmodelled_grant(entry.key, Verb::Write, format!("{path}: true"), &upper_bound);
                }),
                Some(Kind::Unmodelled(verb, loss)) => {
                    for item in value.items() {
                        reader.unmodelled(item, verb, loss, described(reader, &path, item));
                    }
                    match value.value {
                        Value::List(_) if value.items().is_empty() => as_written::compare(reader, &path, value),
                        Value::List(_) => {}
                        _ => reader.unmodelled(entry.key, verb, loss, described(reader, &path, value)),
                    }
                }
            }
        }
    }

    /// Warns of an unknown key. It is no error, since the tools accept such a file.
    fn warn_of_unknown_key(&self, reader: &mut Reader, section: &str, entry: Entry) {
        let name = text::shorten(entry.name, 80);
        let ignored = format!("{} ignores the key `{name}`", self.tool);
        let is_open = self.is_open && section.is_empty();
        let locations = self.keys.iter().filter(|(_, keys)| keys.iter().any(|(key, _)| *key == entry.name));
        let mut locations: Vec<String> = locations.map(|(parent, _)| format!("`{}`", joined(parent, &name))).collect();
        // The tools' own manuals write a nested key with dots, as in "sandbox.enabled".
        if let Some((parent, _)) = entry.name.rsplit_once('.')
            && self.section(format!("{section}.{parent}").trim_start_matches('.')).next().is_some()
        {
            locations.push("one object inside another".to_owned());
        }
        let significant = self.section(section).filter(|(_, kind)| !matches!(kind, Kind::Cosmetic)).map(|(key, _)| key);
        if !locations.is_empty() {
            let help = format!("write it as {}", text::list(locations, "or"));
            reader.ineffective(entry.key, format!("{ignored} here"), &help);
        } else if let Some(meant) =
            text::nearest(entry.name, significant).filter(|meant| !is_open || text::is_one_typo(meant, entry.name))
        {
            reader.misspelt(entry.key, ignored, meant);
        } else if !is_open && !entry.name.starts_with(['$', '_', '/', '#']) {
            let help = "a release newer than polc knows may read it; otherwise remove it";
            reader.ineffective(entry.key, format!("{ignored}, as far as polc knows"), help);
        }
    }
}

/// Each entry of a list or an object by itself, so that neither their order nor their files matter.
pub fn parts<'n>(path: &str, node: &'n Node) -> Vec<(String, &'n Node)> {
    match &node.value {
        Value::List(items) => items.iter().map(|item| (path.to_owned(), item)).collect(),
        Value::Map(_) => members(node).into_iter().map(|(name, _, value)| (joined(path, name), value)).collect(),
        Value::Null | Value::Text(_) => vec![(path.to_owned(), node)],
    }
}

fn forbidding(what: &str) -> Meaning {
    Meaning::new(EntryKind::Restriction, what, format!("is forbidden {what}"))
}

fn weakening(path: &str) -> Meaning {
    let key = text::quote(path);
    Meaning::new(EntryKind::Grant, &key, format!("has its restrictions weakened by {key}")).with_risk(Risk::LostGuard)
}

fn read_program(reader: &mut Reader, path: &str, node: &Node, meaning: Meaning) {
    if ["false", "null", "\"\""].contains(&reader.source_text(node)) {
        // It turns off what a file of lower precedence turns on.
        return reader.with_meaning(forbidding(&meaning.subject), |reader| as_written::compare(reader, path, node));
    }
    let what = match node.entry("command") {
        Some(_) => format!("{path}: {}", as_written::shown_except(reader, node, |key| LAYOUT_KEYS.contains(&key))),
        None => described(reader, path, node),
    };
    reader.with_meaning(meaning, |reader| {
        reader.record_grant(programs::main_value(node), Verb::Run, what, &any_program());
    });
}
