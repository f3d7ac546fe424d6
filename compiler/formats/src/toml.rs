//! TOML as a tree. Only this file knows the TOML library.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::reader::Reader;
use crate::tree::{Node, Value};

pub fn parse(reader: &mut Reader, source: &str) -> Option<Node> {
    match DeTable::parse(source) {
        Ok(root) => Some(Node { range: 0..source.find('\n').unwrap_or(source.len()), value: table(root.get_ref()) }),
        Err(error) => {
            let range = error.span().unwrap_or(0..0);
            let range = source.floor_char_boundary(range.start)..source.ceil_char_boundary(range.end);
            reader.malformed(range, format!("invalid TOML: {}", error.message()))
        }
    }
}

/// Parses without reporting. `None` if the text is not TOML.
pub(crate) fn parse_quietly(source: &str) -> Option<Node> {
    DeTable::parse(source).ok().map(|root| Node { range: 0..0, value: table(root.get_ref()) })
}

/// Parses with error recovery, for detecting which tool a file belongs to.
pub(crate) fn parse_leniently(source: &str) -> Node {
    Node { range: 0..0, value: table(DeTable::parse_recoverable(source).0.get_ref()) }
}

fn table(entries: &DeTable) -> Value {
    let key = |key: &Spanned<_>| Node { range: key.span(), value: Value::Text(ToString::to_string(key.get_ref())) };
    Value::Map(entries.iter().map(|(name, value)| (key(name), node(value, name.span()))).collect())
}

fn node(value: &Spanned<DeValue>, key: Range<usize>) -> Node {
    let scalar = |text: String| Node { range: value.span(), value: Value::Text(text) };
    match value.get_ref() {
        DeValue::String(text) => scalar(text.to_string()),
        DeValue::Integer(number) => scalar(number.to_string()),
        DeValue::Float(number) => scalar(number.to_string()),
        DeValue::Boolean(flag) => scalar(flag.to_string()),
        DeValue::Datetime(time) => scalar(time.to_string()),
        DeValue::Array(items) => {
            Node { value: Value::List(items.iter().map(|item| node(item, key.clone())).collect()), range: key }
        }
        DeValue::Table(entries) => Node { range: key, value: table(entries) },
    }
}
