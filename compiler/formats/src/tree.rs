//! The tree that YAML, JSON, TOML and Starlark are all parsed into: values with their byte ranges.

use std::fmt;
use std::ops::Range;

use polc_syntax::text;

pub struct Node {
    /// The value's bytes in the file. For an alias they are those of the anchor, and for a list or a map only its first
    /// line.
    pub range: Range<usize>,
    pub value: Value,
}

pub enum Value {
    Null,
    /// Any other scalar. Numbers and booleans keep their spelling, so `1.10` is not `1.1`; the key says what is meant.
    Text(String),
    List(Vec<Node>),
    /// In the order written, repeated keys included.
    Map(Vec<(Node, Node)>),
}

impl Node {
    /// A null node, for reporting at a range where nothing was parsed.
    pub fn at(range: Range<usize>) -> Self {
        Self { range, value: Value::Null }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    /// The items of a list. Any other value has none.
    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// The key of this name in a map, and its value, unless that is null.
    pub fn entry(&self, name: &str) -> Option<(&Node, &Node)> {
        let Value::Map(entries) = &self.value else { return None };
        let (key, value) = entries.iter().find(|(key, _)| key.as_text() == Some(name))?;
        (!matches!(value.value, Value::Null)).then_some((key, value))
    }
}

/// Prints the value on one line, independently of the file's layout and order of keys.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        match &self.value {
            Value::Null => f.write_str("null"),
            Value::Text(plain) if !plain.is_empty() && plain.chars().all(is_plain) => f.write_str(plain),
            Value::Text(other) => f.write_str(&text::quote(other)),
            Value::List(items) => write!(f, "[{}]", items.iter().map(Node::to_string).collect::<Vec<_>>().join(", ")),
            Value::Map(entries) => {
                let mut entries: Vec<String> = entries.iter().map(|(key, value)| format!("{key}: {value}")).collect();
                entries.sort();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}
