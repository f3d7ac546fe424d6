//! JSON, YAML and TOML as values that keep their types and the order of their keys.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use toml::de::{DeTable, DeValue};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    /// Null, a boolean, a number or a time.
    Literal(String),
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl Value {
    pub fn from_json(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn from_jsonc(text: &str) -> Option<Self> {
        let json = without_comments(text)?;
        if json.trim_ascii().is_empty() { Some(Self::Map(Vec::new())) } else { serde_json::from_slice(&json).ok() }
    }

    pub fn from_yaml(text: &str) -> Option<Self> {
        serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true }).ok()
    }

    pub fn from_toml(text: &str) -> Option<Self> {
        DeTable::parse(text).ok().map(|root| from_toml_table(root.get_ref()))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Empty unless it is a map.
    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The string that it is, or the strings that it lists.
    pub fn texts(&self) -> Vec<&str> {
        let items = if let Self::List(items) = self { items } else { std::slice::from_ref(self) };
        items.iter().filter_map(Self::as_text).collect()
    }
}

fn from_toml_table(table: &DeTable) -> Value {
    Value::Map(table.iter().map(|(key, value)| (key.get_ref().to_string(), from_toml_value(value.get_ref()))).collect())
}

fn from_toml_value(value: &DeValue) -> Value {
    match value {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => Value::Literal(number.to_string()),
        DeValue::Float(number) => Value::Literal(number.to_string()),
        DeValue::Boolean(flag) => Value::Literal(flag.to_string()),
        DeValue::Datetime(time) => Value::Literal(time.to_string()),
        DeValue::Array(items) => Value::List(items.iter().map(|item| from_toml_value(item.get_ref())).collect()),
        DeValue::Table(table) => from_toml_table(table),
    }
}

/// JSONC as JSON: comments and trailing commas become spaces. `None` if a comment is not closed.
fn without_comments(text: &str) -> Option<Vec<u8>> {
    let mut json = text.as_bytes().to_vec();
    let (mut at, mut last_comma) = (0, None);
    while at < json.len() {
        let comment_length = match &json[at..] {
            // Some parsers end a line at these separators too.
            [b'/', b'/', ..] => text[at..].find(['\n', '\u{2028}', '\u{2029}']).unwrap_or(text.len() - at),
            [b'/', b'*', ..] => text[at + 2..].find("*/")? + 4,
            _ => 0,
        };
        json[at..at + comment_length].fill(b' ');
        match json[at] {
            b' ' | b'\t' | b'\n' => {}
            b',' => last_comma = Some(at),
            b']' | b'}' => {
                if let Some(comma) = last_comma.take() {
                    json[comma] = b' ';
                }
            }
            b'"' => {
                last_comma = None;
                at += 1;
                while *json.get(at)? != b'"' {
                    at += if json[at] == b'\\' { 2 } else { 1 };
                }
            }
            _ => last_comma = None,
        }
        at += comment_length.max(1);
    }
    Some(json)
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! literals {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> { Ok(Value::Literal(value.to_string())) })+
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    literals!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Literal("null".to_owned()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    /// As in JavaScript, a repeated key keeps its first place and takes its last value.
    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let (mut entries, mut places) = (Vec::new(), HashMap::new());
        while let Some((key, value)) = access.next_entry::<String, Value>()? {
            let place = *places.entry(key.clone()).or_insert(entries.len());
            match entries.get_mut(place) {
                Some(entry) => *entry = (key, value),
                None => entries.push((key, value)),
            }
        }
        Ok(Value::Map(entries))
    }
}
