//! JSON, YAML and TOML as values that keep their types and the order of their keys.

use std::fmt;

use indexmap::IndexMap;
use polc_syntax::limits;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_saphyr::{Spanned, Tagged};
use toml::de::{DeTable, DeValue};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    /// Null, a boolean, a number or a time, as it is spelt, since parsers differ in what they make of a spelling.
    Literal(String),
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl Value {
    pub fn from_json(text: &str) -> Option<Self> {
        from_raw_json(serde_json::from_str(text).ok()?, 0)
    }

    pub fn from_jsonc(text: &str) -> Option<Self> {
        let json = without_comments(text)?;
        if json.trim_ascii().is_empty() {
            Some(Self::Map(Vec::new()))
        } else {
            Self::from_json(str::from_utf8(&json).ok()?)
        }
    }

    pub fn from_yaml(text: &str) -> Option<Self> {
        let options = serde_saphyr::options! { strict_booleans: true };
        Some(from_yaml_node(serde_saphyr::from_str_with_options(text, options).ok()?, text))
    }

    pub fn from_toml(text: &str) -> Option<Self> {
        DeTable::parse(text).ok().map(|root| from_toml_table(root.get_ref()))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The entries of a map. Any other value has none.
    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The value itself if it is a string, or the strings in a list.
    pub fn texts(&self) -> Vec<&str> {
        let items = if let Self::List(items) = self { items } else { std::slice::from_ref(self) };
        items.iter().filter_map(Self::as_text).collect()
    }
}

/// As in JavaScript, a repeated key keeps its first position and takes its last value.
fn from_raw_json(raw: &RawValue, depth: usize) -> Option<Value> {
    let (text, child) = (raw.get(), |raw| from_raw_json(raw, depth + 1));
    match text.as_bytes().first()? {
        _ if depth > limits::NESTING => None,
        b'{' => {
            let entries: IndexMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            entries.into_iter().map(|(key, raw)| Some((key, child(raw)?))).collect::<Option<_>>().map(Value::Map)
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            items.into_iter().map(child).collect::<Option<_>>().map(Value::List)
        }
        b'"' => serde_json::from_str(text).ok().map(Value::Text),
        _ => Some(Value::Literal(text.to_owned())),
    }
}

/// A tag becomes the first item of a list, before the value that has it.
fn from_yaml_node(Tagged(node, tag): YamlNode, source: &str) -> Value {
    let span = node.defined.span();
    let bytes = span.byte_offset().zip(span.byte_len());
    let spelling = bytes.and_then(|(start, length)| source.get(start as usize..(start + length) as usize));
    let value = match node.value {
        Yaml::Null => Value::Literal("null".to_owned()),
        Yaml::Literal(text) => Value::Literal(spelling.map_or(text, str::to_owned)),
        Yaml::Text(text) if spelling == Some(&text) && is_literal_in_yaml_1_1(&text) => Value::Literal(text),
        Yaml::Text(text) => Value::Text(text),
        Yaml::List(items) => Value::List(items.into_iter().map(|item| from_yaml_node(item, source)).collect()),
        Yaml::Map(entries) => {
            let name = |Tagged(key, tag): Tagged<String>| tag.map(|tag| tag + " ").unwrap_or_default() + &key;
            Value::Map(entries.into_iter().map(|(key, node)| (name(key), from_yaml_node(node, source))).collect())
        }
    };
    match tag {
        Some(tag) => Value::List(vec![Value::Literal(tag), value]),
        None => value,
    }
}

/// Whether YAML 1.1, which PyYAML implements, may read this plain scalar as a boolean, a number or a time.
fn is_literal_in_yaml_1_1(text: &str) -> bool {
    let is_boolean = ["y", "n", "yes", "no", "on", "off", "true", "false"].contains(&&*text.to_ascii_lowercase());
    let is_numeric = text.trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_hexdigit() || "xotTZ+-_.: ".contains(c));
    is_boolean || is_numeric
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

type YamlNode = Tagged<Spanned<Yaml>>;

/// A value as the YAML library hands it over.
enum Yaml {
    Null,
    Literal(String),
    Text(String),
    List(Vec<YamlNode>),
    Map(Vec<(Tagged<String>, YamlNode)>),
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! literals {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Yaml, E> { Ok(Yaml::Literal(value.to_string())) })+
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    literals!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Yaml, E> {
        Ok(Yaml::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Yaml::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Yaml::Map)
    }
}
