//! A small schema language for a tool's JSON settings, and its validator.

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
    /// A whole number between these bounds, inclusive.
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
    /// The first of these types that has the value's kind: string, number, list and so on.
    Either(&'static [Type]),
    /// For a key that must be there.
    Required(&'static Type),
    OrNull(&'static Type),
    /// A type with a further test, which gives what is wrong.
    Refined(&'static Type, fn(&Node) -> Option<&'static str>),
}

pub(crate) const TEXTS: Type = Type::List(&Type::Text);
pub(crate) const REQUIRED_TEXT: Type = Type::Required(&Type::Text);
pub(crate) const NON_EMPTY_TEXT: Type = Type::TextWhere(|text| !text.is_empty(), "a string that is not empty");
pub(crate) const URL: Type = Type::TextWhere(is_url, "a URL");
pub const NUMBER: Type = Type::NumberWhere(|_| true, "a number");
pub const PORT: Type = Type::Integer(1, 65_535);
pub(crate) const POSITIVE_INTEGER: Type = Type::Integer(1, MAX_SAFE_INTEGER);
/// The greatest integer that JavaScript holds exactly.
pub(crate) const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

fn is_url(text: &str) -> bool {
    let Some((scheme, rest)) = text.trim().split_once(':') else { return false };
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let authority = rest.trim_start_matches('/').split(['/', '?', '#']).next().unwrap_or_default();
    let host_and_port = authority.rsplit('@').next().unwrap_or_default();
    let (host, port) =
        host_and_port.rsplit_once(':').filter(|_| !host_and_port.ends_with(']')).unwrap_or((host_and_port, ""));
    let has_host = !host.is_empty()
        && !host.contains([' ', '<', '>', '^', '|'])
        && (port.is_empty() || port.parse::<u16>().is_ok());
    is_scheme && (has_host || !["http", "https"].contains(&&*scheme.to_ascii_lowercase()))
}

/// The kinds of JSON value.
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
            Value::Text(_) if reader.source_text(node).starts_with('"') => Self::Text,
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
    pub fn validate(&self, reader: &Reader, path: &str, node: &Node) -> Vec<Diagnostic> {
        let mut validator = Validator { reader, errors: Vec::new() };
        validator.check(self, path, node);
        validator.errors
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

struct Validator<'r, 's> {
    reader: &'r Reader<'s>,
    errors: Vec<Diagnostic>,
}

impl Validator<'_, '_> {
    fn report(&mut self, code: Code, path: &str, node: &Node, problem: &str) -> &mut Diagnostic {
        let subject = if path.is_empty() { "this file".to_owned() } else { format!("`{}`", text::shorten(path, 120)) };
        self.errors.push_mut(Diagnostic::new(code, self.reader.span(node), format!("{subject} {problem}")))
    }

    fn demand(&mut self, holds: bool, path: &str, node: &Node, expected: &str) {
        if !holds {
            self.report(Code::InvalidValue, path, node, &format!("must be {expected}"));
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
                self.report(Code::TypeMismatch, path, node, &format!("must be {kinds}, not {}", kind.words()));
            }
            Type::Any | Type::Flag | Type::Text => {}
            Type::TextWhere(test, words) => self.demand(test(text), path, node, words),
            Type::NumberWhere(test, words) => self.demand(test(number()), path, node, words),
            Type::Integer(min, max) => {
                let fits = number().fract() == 0.0 && (*min as f64..=*max as f64).contains(&number());
                let limit = if *max == MAX_SAFE_INTEGER { "on".to_owned() } else { format!("to {max}") };
                self.demand(fits, path, node, &format!("a whole number from {min} {limit}"));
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
                let before = self.errors.len();
                self.check(inner, path, node);
                if let Some(problem) = test(node).filter(|_| self.errors.len() == before) {
                    self.report(Code::InvalidValue, path, node, problem);
                }
            }
        }
    }

    fn check_word(&mut self, words: &[&str], path: &str, node: &Node) {
        let written = node.as_text().unwrap_or_default();
        if !words.contains(&written) {
            let problem = format!("must be {}", text::list(words.iter().map(|word| quote(word)), "or"));
            let error = self.report(Code::InvalidValue, path, node, &problem);
            *error = error.clone().suggest_word(text::nearest(written, words.iter().copied()));
        }
    }

    fn check_object(&mut self, keys: Keys, is_closed: bool, path: &str, node: &Node) {
        let members = members(node);
        let known = || keys.iter().flat_map(|(names, of)| names.split_whitespace().map(move |name| (name, of)));
        let before = self.errors.len();
        for (name, key, value) in &members {
            match known().find(|(known, _)| known == name) {
                Some((_, expected)) => self.check(expected, &joined(path, name), value),
                None if is_closed => _ = self.report(Code::UnknownName, &joined(path, name), key, "is not a known key"),
                None => {}
            }
        }
        for (name, _) in known().filter(|(_, expected)| matches!(expected, Type::Required(_))) {
            if self.errors.len() == before && !members.iter().any(|(written, ..)| *written == name) {
                self.report(Code::InvalidValue, path, node, &format!("cannot do without `{}`", joined(path, name)));
            }
        }
    }

    fn check_tagged(&mut self, tag: &str, variants: &[(&'static str, Keys)], path: &str, node: &Node) {
        let Some((_, _, word)) = members(node).into_iter().find(|(name, ..)| *name == tag) else {
            self.report(Code::InvalidValue, path, node, &format!("cannot do without `{}`", joined(path, tag)));
            return;
        };
        match variants.iter().find(|(name, _)| word.as_text() == Some(name)) {
            Some((_, keys)) => self.check_object(keys, false, path, node),
            None => self.check_word(&Vec::from_iter(variants.iter().map(|(name, _)| *name)), &joined(path, tag), word),
        }
    }
}
