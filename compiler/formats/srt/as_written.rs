//! Values that a diff compares as they are written. What may be a secret stands there as a digest.

use std::hash::{DefaultHasher, Hash, Hasher};

use polc_lang::policy::{Loss, Verb};

use super::types::{is_string, joined, members};
use crate::formats::reader::Reader;
use crate::formats::tree::{Node, Value};

/// Has a diff compare each key beneath `path` by itself, so that a review names the one that changed.
pub fn compare(reader: &mut Reader, path: &str, node: &Node) {
    let members = members(node);
    if members.is_empty() {
        let what = described(reader, path, node);
        reader.set_aside(node, Verb::Run, Loss::Behaviour, what);
    }
    for (name, _, value) in members {
        compare(reader, &joined(path, name), value);
    }
}

/// A key with its value.
pub fn described(reader: &Reader, path: &str, node: &Node) -> String {
    format!("{path}: {}", shown(reader, node, path.split('.').any(holds_secrets)))
}

/// A value on one line, whatever its layout and the order of its keys.
pub fn shown(reader: &Reader, node: &Node, is_secret: bool) -> String {
    match &node.value {
        Value::Text(text) if is_string(reader, node) && (is_secret || has_password(text)) => {
            let mut digest = DefaultHasher::new();
            text.hash(&mut digest);
            format!("(digest {:016x})", digest.finish())
        }
        Value::Null | Value::Text(_) => reader.canonical(node),
        Value::List(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| shown(reader, item, is_secret))).join(", "))
        }
        Value::Map(_) => {
            let entry = |(name, key, value): (&str, &Node, &Node)| {
                format!("{key}: {}", shown(reader, value, is_secret || holds_secrets(name)))
            };
            let mut entries: Vec<String> = members(node).into_iter().map(entry).collect();
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
    }
}

fn holds_secrets(name: &str) -> bool {
    let name = name.trim_matches('"').to_ascii_lowercase();
    ["env", "headers", "pluginconfigs", "oauth", "authorization"].contains(&&*name)
        || ["token", "secret", "password", "key"].iter().any(|ending| name.ends_with(ending))
}

/// Whether it has a URL with a user's name or password before the host.
fn has_password(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| rest.split(['/', ' ']).next().is_some_and(|host| host.contains('@')))
}
