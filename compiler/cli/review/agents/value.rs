//! JSON, YAML and TOML as values that keep their types and the order of their keys.

use std::collections::BTreeSet;
use std::fmt;

use indexmap::IndexMap;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_saphyr::{Spanned, Tagged};
use toml::de::{DeTable, DeValue};

/// As deep as serde_json goes.
const MAX_JSON_DEPTH: usize = 128;
/// The key under which a YAML document's root lists what its values do not show.
pub const ANNOTATIONS: &str = "(tags)";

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
        let mut converter = YamlConverter { source: text, path: Vec::new(), annotations: BTreeSet::new() };
        let mut root = converter.value(serde_saphyr::from_str_with_options(text, options).ok()?);
        if !converter.annotations.is_empty() {
            let Self::Map(entries) = &mut root else { return None };
            if entries.iter().any(|(key, _)| key == ANNOTATIONS) {
                return None;
            }
            entries.push((ANNOTATIONS.to_owned(), Self::List(converter.annotations.into_iter().collect())));
        }
        Some(root)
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
        _ if depth > MAX_JSON_DEPTH => None,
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

struct YamlConverter<'s> {
    source: &'s str,
    /// The keys and list indexes that lead to the current node.
    path: Vec<String>,
    /// Each tag, and each key that YAML 1.1 reads as no string, with its path.
    annotations: BTreeSet<Value>,
}

impl<'s> YamlConverter<'s> {
    fn value(&mut self, Tagged(node, tag): YamlNode) -> Value {
        self.annotate("value", tag);
        let spelling = self.spelling(&node);
        match node.value {
            Yaml::Null => Value::Literal("null".to_owned()),
            Yaml::Literal(text) if ["true", "false"].contains(&&*text) => Value::Literal(text),
            Yaml::Literal(text) => Value::Literal(spelling.map_or(text, str::to_owned)),
            Yaml::Text(text) if spelling == Some(&text) && is_literal_in_yaml_1_1(&text) => Value::Literal(text),
            Yaml::Text(text) => Value::Text(text),
            Yaml::List(items) => {
                let mut values = Vec::new();
                for (index, item) in items.into_iter().enumerate() {
                    self.path.push(index.to_string());
                    values.push(self.value(item));
                    self.path.pop();
                }
                Value::List(values)
            }
            Yaml::Map(entries) => {
                let mut values = Vec::new();
                for (Tagged(key, tag), node) in entries {
                    self.path.push(key.value.clone());
                    let is_literal = self.spelling(&key) == Some(&key.value) && is_literal_in_yaml_1_1(&key.value);
                    self.annotate("key", tag.or_else(|| is_literal.then(|| "plain".to_owned())));
                    values.push((key.value, self.value(node)));
                    self.path.pop();
                }
                Value::Map(values)
            }
        }
    }

    fn spelling<T>(&self, node: &Spanned<T>) -> Option<&'s str> {
        let span = node.defined.span();
        let start = span.byte_offset()? as usize;
        self.source.get(start..start + span.byte_len()? as usize)
    }

    fn annotate(&mut self, part: &str, annotation: Option<String>) {
        if let Some(annotation) = annotation {
            let path = self.path.iter().cloned().map(Value::Text);
            self.annotations
                .insert(Value::List(path.chain([part.to_owned(), annotation].map(Value::Literal)).collect()));
        }
    }
}

/// Whether YAML 1.1, which PyYAML implements, may read this plain scalar as a boolean, a number or a time.
fn is_literal_in_yaml_1_1(text: &str) -> bool {
    let is_boolean = ["y", "n", "yes", "no", "on", "off", "true", "false"].contains(&&*text.to_ascii_lowercase());
    let unsigned = text.trim_start_matches(['+', '-', '.']);
    let is_digit = |c: char| c.is_ascii_digit() || "eEtTZ+-_.: ".contains(c);
    let is_decimal = unsigned.chars().all(is_digit) && text.matches('.').count() <= 1;
    is_boolean
        || unsigned.starts_with(|c: char| c.is_ascii_digit()) && is_decimal
        || ["0x", "0o", "0b"].iter().any(|prefix| unsigned.starts_with(prefix))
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
    Map(Vec<(Tagged<Spanned<String>>, YamlNode)>),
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
