//! The types that a tool demands of its JSON settings, and the values that do not have them.

use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, quote};

use crate::reader::Reader;
use crate::tree::{Node, Value};

/// Keys with their type. One entry may name several keys, with spaces between them.
pub type Keys = &'static [(&'static str, Type)];

#[derive(Clone, Copy)]
pub enum Type {
    Any,
    Flag,
    Text,
    /// A string that passes a test, and the words for such a string.
    TextWhere(fn(&str) -> bool, &'static str),
    NumberWhere(fn(f64) -> bool, &'static str),
    /// With the least and the greatest.
    Integer(i64, i64),
    /// One of these strings.
    Word(&'static [&'static str]),
    List(&'static Type),
    /// An object whose keys the author chooses.
    Map(&'static Type),
    /// An object that may also have other keys.
    Object(Keys),
    /// An object that may have no other keys.
    Closed(Keys),
    /// An object whose other keys depend on the word under the first one.
    Tagged(&'static str, &'static [(&'static str, Keys)]),
    /// The first of these that is for the value's kind: string, number, list and so on.
    Either(&'static [Type]),
    /// For a key that must be there.
    Required(&'static Type),
    OrNull(&'static Type),
    /// A type with a further test, which gives what is wrong.
    Refined(&'static Type, fn(&Node) -> Option<&'static str>),
}

pub const TEXTS: Type = Type::List(&Type::Text);
pub const REQUIRED_TEXT: Type = Type::Required(&Type::Text);
pub const FILLED_TEXT: Type = Type::TextWhere(|text| !text.is_empty(), "a string that is not empty");
pub const URL: Type = Type::TextWhere(is_url, "a URL");
pub const NUMBER: Type = Type::NumberWhere(|_| true, "a number");
pub const PORT: Type = Type::Integer(1, 65_535);
pub const POSITIVE_INTEGER: Type = Type::Integer(1, GREATEST_INTEGER);
/// The greatest that JavaScript holds exactly.
pub const GREATEST_INTEGER: i64 = (1 << 53) - 1;

fn is_url(text: &str) -> bool {
    let Some((scheme, rest)) = text.trim().split_once(':') else { return false };
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let authority = rest.trim_start_matches('/').split(['/', '?', '#']).next().unwrap_or_default();
    let place = authority.rsplit('@').next().unwrap_or_default();
    let (host, port) = place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, ""));
    let has_host = !host.is_empty()
        && !host.contains([' ', '<', '>', '^', '|'])
        && (port.is_empty() || port.parse::<u16>().is_ok());
    is_scheme && (has_host || !["http", "https"].contains(&&*scheme.to_ascii_lowercase()))
}

/// What JSON tells apart.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Null,
    Boolean,
    Number,
    Text,
    List,
    Object,
}

impl Kind {
    fn of(reader: &Reader, node: &Node) -> Self {
        match &node.value {
            Value::Null => Self::Null,
            Value::List(_) => Self::List,
            Value::Map(_) => Self::Object,
            Value::Text(_) if reader.spelling(node).starts_with('"') => Self::Text,
            Value::Text(text) if text.parse::<bool>().is_ok() => Self::Boolean,
            Value::Text(_) => Self::Number,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "`true` or `false`",
            Self::Number => "a number",
            Self::Text => "a string",
            Self::List => "a list",
            Self::Object => "an object",
        }
    }
}

/// The entries of an object as JavaScript reads it: of a repeated key, the last.
pub fn members(node: &Node) -> Vec<(&str, &Node, &Node)> {
    let Value::Map(entries) = &node.value else { return Vec::new() };
    let mut seen = std::collections::HashSet::new();
    let named = entries.iter().rev().map(|(key, value)| (key.as_text().unwrap_or_default(), key, value));
    let mut members: Vec<_> = named.filter(|(name, ..)| seen.insert(*name)).collect();
    members.reverse();
    members
}

/// The dotted path of a key. A name that could be taken for several is quoted.
pub fn joined(path: &str, name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-$@".contains(c));
    let name = if is_plain { name.to_owned() } else { quote(name) };
    if path.is_empty() { name } else { format!("{path}.{name}") }
}

impl Type {
    /// An error for each value at or beneath `node` that has another type. No message quotes a value.
    pub fn faults(&self, reader: &Reader, path: &str, node: &Node) -> Vec<Diagnostic> {
        let mut walk = Walk { reader, faults: Vec::new() };
        walk.check(self, path, node);
        walk.faults
    }

    /// The keys of an object.
    pub fn keys(&self) -> Vec<&'static str> {
        match self {
            Self::Object(keys) | Self::Closed(keys) => keys.iter().flat_map(|(names, _)| names.split(' ')).collect(),
            Self::Refined(inner, _) => inner.keys(),
            _ => Vec::new(),
        }
    }

    fn kinds(&self) -> Vec<Kind> {
        match self {
            Self::Any => vec![Kind::Null, Kind::Boolean, Kind::Number, Kind::Text, Kind::List, Kind::Object],
            Self::Flag => vec![Kind::Boolean],
            Self::Text | Self::TextWhere(..) | Self::Word(_) => vec![Kind::Text],
            Self::NumberWhere(..) | Self::Integer(..) => vec![Kind::Number],
            Self::List(_) => vec![Kind::List],
            Self::Map(_) | Self::Object(_) | Self::Closed(_) | Self::Tagged(..) => vec![Kind::Object],
            Self::Either(types) => types.iter().flat_map(Self::kinds).collect(),
            Self::Required(inner) | Self::OrNull(inner) | Self::Refined(inner, _) => inner.kinds(),
        }
    }
}

struct Walk<'r, 's> {
    reader: &'r Reader<'s>,
    faults: Vec<Diagnostic>,
}

impl Walk<'_, '_> {
    fn fault(&mut self, code: Code, path: &str, node: &Node, problem: &str) -> &mut Diagnostic {
        let subject = if path.is_empty() { "this file".to_owned() } else { format!("`{}`", text::shorten(path, 120)) };
        self.faults.push_mut(Diagnostic::new(code, self.reader.span(node), format!("{subject} {problem}")))
    }

    fn demand(&mut self, holds: bool, path: &str, node: &Node, expected: &str) {
        if !holds {
            self.fault(Code::InvalidValue, path, node, &format!("must be {expected}"));
        }
    }

    fn check(&mut self, expected: &Type, path: &str, node: &Node) {
        let (kind, text) = (Kind::of(self.reader, node), node.as_text().unwrap_or_default());
        let number = || text.parse::<f64>().unwrap_or(f64::NAN);
        match expected {
            Type::OrNull(_) if kind == Kind::Null => {}
            Type::Required(inner) | Type::OrNull(inner) => self.check(inner, path, node),
            _ if !expected.kinds().contains(&kind) => {
                let kinds = text::list(expected.kinds().into_iter().map(Kind::words), "or");
                self.fault(Code::TypeMismatch, path, node, &format!("must be {kinds}, not {}", kind.words()));
            }
            Type::Any | Type::Flag | Type::Text => {}
            Type::TextWhere(test, words) => self.demand(test(text), path, node, words),
            Type::NumberWhere(test, words) => self.demand(test(number()), path, node, words),
            Type::Integer(least, greatest) => {
                let fits = number().fract() == 0.0 && (*least as f64..=*greatest as f64).contains(&number());
                let limit = if *greatest == GREATEST_INTEGER { "on".to_owned() } else { format!("to {greatest}") };
                self.demand(fits, path, node, &format!("a whole number from {least} {limit}"));
            }
            Type::Word(words) => self.check_word(words, path, node),
            Type::List(item) => {
                for (index, value) in node.items().iter().enumerate() {
                    self.check(item, &format!("{path}[{index}]"), value);
                }
            }
            Type::Map(item) => {
                for (name, _, value) in members(node) {
                    self.check(item, &joined(path, name), value);
                }
            }
            Type::Object(keys) => self.check_object(keys, false, path, node),
            Type::Closed(keys) => self.check_object(keys, true, path, node),
            Type::Tagged(tag, variants) => self.check_tagged(tag, variants, path, node),
            Type::Either(types) => {
                if let Some(fitting) = types.iter().find(|one| one.kinds().contains(&kind)) {
                    self.check(fitting, path, node);
                }
            }
            Type::Refined(inner, test) => {
                let before = self.faults.len();
                self.check(inner, path, node);
                if let Some(problem) = test(node).filter(|_| self.faults.len() == before) {
                    self.fault(Code::InvalidValue, path, node, problem);
                }
            }
        }
    }

    fn check_word(&mut self, words: &[&str], path: &str, node: &Node) {
        let written = node.as_text().unwrap_or_default();
        if !words.contains(&written) {
            let problem = format!("must be {}", text::list(words.iter().map(|word| quote(word)), "or"));
            let error = self.fault(Code::InvalidValue, path, node, &problem);
            *error = error.clone().suggest_word(text::nearest(written, words.iter().copied()));
        }
    }

    fn check_object(&mut self, keys: Keys, is_closed: bool, path: &str, node: &Node) {
        let members = members(node);
        let known = || keys.iter().flat_map(|(names, of)| names.split_whitespace().map(move |name| (name, of)));
        let before = self.faults.len();
        for (name, key, value) in &members {
            match known().find(|(known, _)| known == name) {
                Some((_, expected)) => self.check(expected, &joined(path, name), value),
                None if is_closed => _ = self.fault(Code::UnknownName, &joined(path, name), key, "is not a known key"),
                None => {}
            }
        }
        for (name, _) in known().filter(|(_, expected)| matches!(expected, Type::Required(_))) {
            if self.faults.len() == before && !members.iter().any(|(written, ..)| *written == name) {
                self.fault(Code::InvalidValue, path, node, &format!("cannot do without `{}`", joined(path, name)));
            }
        }
    }

    fn check_tagged(&mut self, tag: &str, variants: &[(&'static str, Keys)], path: &str, node: &Node) {
        let Some((_, _, word)) = members(node).into_iter().find(|(name, ..)| *name == tag) else {
            self.fault(Code::InvalidValue, path, node, &format!("cannot do without `{}`", joined(path, tag)));
            return;
        };
        match variants.iter().find(|(name, _)| word.as_text() == Some(name)) {
            Some((_, keys)) => self.check_object(keys, false, path, node),
            None => self.check_word(&Vec::from_iter(variants.iter().map(|(name, _)| *name)), &joined(path, tag), word),
        }
    }
}
