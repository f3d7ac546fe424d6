//! Describes the values that a diff compares as written. A value that may be a secret is replaced by its digest.

use polc_core::policy::{Loss, Verb};

use super::types::{joined, members};
use crate::reader::Reader;
use crate::secret_keys::digest_if_secret;
use crate::tree::{Node, Value};

/// Makes a diff compare each key beneath `path` by itself, so that a review names the key that changed.
pub fn compare(reader: &mut Reader, path: &str, node: &Node) {
    let members = members(node);
    if members.is_empty() {
        let what = described(reader, path, node);
        reader.record_unmodelled(node, Verb::Run, Loss::Behaviour, what);
    }
    for (name, _, value) in members {
        compare(reader, &joined(path, name), value);
    }
}

/// A key with its value.
pub fn described(reader: &Reader, path: &str, node: &Node) -> String {
    format!("{path}: {}", shown(reader, node, path.split('.').any(|key| reader.holds_secrets(key))))
}

/// A value on one line, whatever its layout and the order of its keys.
pub fn shown(reader: &Reader, node: &Node, is_secret: bool) -> String {
    match &node.value {
        Value::Null | Value::Text(_) => {
            let value = reader.canonical(node);
            let is_flag = ["false", "null", "true"].contains(&&*value);
            digest_if_secret(&value, is_secret && !is_flag).unwrap_or(value)
        }
        Value::List(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| shown(reader, item, is_secret))).join(", "))
        }
        Value::Map(_) => shown_object(reader, node, is_secret, |_| false),
    }
}

/// An object on one line, without its cosmetic keys.
pub fn shown_except(reader: &Reader, node: &Node, is_cosmetic: impl Fn(&str) -> bool) -> String {
    shown_object(reader, node, false, is_cosmetic)
}

fn shown_object(reader: &Reader, node: &Node, is_secret: bool, is_cosmetic: impl Fn(&str) -> bool) -> String {
    let entry = |(name, key, value): (&str, &Node, &Node)| {
        format!("{key}: {}", shown(reader, value, is_secret || reader.holds_secrets(name)))
    };
    let mut entries: Vec<String> =
        members(node).into_iter().filter(|(name, ..)| !is_cosmetic(name)).map(entry).collect();
    entries.sort();
    format!("{{{}}}", entries.join(", "))
}
