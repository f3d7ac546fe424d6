//! What settings can bring into a model's context with no tool call: instructions, and OpenCode's substitutions.

use polc_core::policy::{EntryKind, Meaning, Risk};
use polc_syntax::text::quote;

use crate::other_keys;
use crate::reader::Reader;
use crate::tokens::redacted;
use crate::tree::{Node, Value};

/// The last keys of the settings that name files of instructions.
const INSTRUCTION_KEYS: [&str; 3] = ["instructions", "fileName", "contextFileName"];

/// What follows `start` in each `{env:NAME}` or `{file:PATH}` of a text.
fn substituted<'t>(text: &'t str, start: &'static str) -> impl Iterator<Item = &'t str> {
    text.split(start).skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// The path in each `{file:PATH}` of a text.
pub fn substituted_files(text: &str) -> impl Iterator<Item = &str> {
    substituted(text, "{file:")
}

/// Whether a path may leave the workspace, or names a list of variables.
fn may_be_secret(path: &str) -> bool {
    path.starts_with(['/', '\\', '~'])
        || path.contains(['$', ':'])
        || path
            .split(['/', '\\', '{', ',', '}'])
            .any(|part| part == ".." || part.split('.').skip(1).any(|it| it == "env"))
}

/// What a text brings in besides the project's own prose. `key` is the last key above it.
fn sources(key: &str, text: &str) -> Vec<(String, Risk)> {
    let is_prose = |path: &&str| [".md", ".mdc", ".txt"].iter().any(|it| path.ends_with(it)) && !may_be_secret(path);
    let variables = substituted(text, "{env:").map(|name| format!("{{env:{name}}}"));
    let files = substituted_files(text).filter(|path| !is_prose(path)).map(|path| format!("{{file:{path}}}"));
    let mut found = Vec::from_iter(variables.chain(files).map(|source| (source, Risk::Secret)));
    if INSTRUCTION_KEYS.contains(&key) && may_be_secret(text) {
        found.push((text.to_owned(), if text.contains("://") { Risk::WayOut } else { Risk::Secret }));
    }
    found
}

/// Whether a text counts even beneath a key that is otherwise cosmetic.
pub fn reaches_out(key: &str, text: &str) -> bool {
    !sources(key, text).is_empty()
}

/// Records what the texts at and beneath a cosmetic key bring in.
pub(crate) fn record(reader: &mut Reader, path: &str, node: &Node) {
    match &node.value {
        Value::Null => {}
        Value::List(items) => items.iter().for_each(|item| record(reader, path, item)),
        Value::Map(entries) => entries.iter().for_each(|(_, value)| record(reader, path, value)),
        Value::Text(text) => {
            for (source, risk) in sources(path.rsplit('.').next().unwrap_or(path), text) {
                let (verb, subject) =
                    (if risk == Risk::WayOut { "fetches" } else { "reads" }, quote(&redacted(&source)));
                let action = format!("{verb} {subject} for its {}, with no permission", quote(path));
                let meaning = Meaning::new(EntryKind::Grant, subject, action).with_risk(risk);
                let at = Node { range: node.range.clone(), value: Value::Text(source) };
                other_keys::record(reader, path, &at, meaning, |_| false);
            }
        }
    }
}

/// The same for each of these dotted paths that the settings have.
pub(crate) fn record_all(reader: &mut Reader, root: &Node, paths: &[&str]) {
    for path in paths {
        if let Some(node) = other_keys::value_at(root, path) {
            record(reader, path, node);
        }
    }
}
