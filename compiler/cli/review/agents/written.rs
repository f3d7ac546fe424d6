//! The keys of an agent's file that have no known meaning, in a form that formatting does not change.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use polc_formats::context;
use polc_syntax::text::quote;

use super::parse::ANNOTATIONS;
use super::table::{Keys, Kind, Syntax};
use super::value::{Data, Value};
use super::{markdown, wildcard};

/// Lists whose order means nothing.
#[rustfmt::skip]
const UNORDERED_LISTS: &[&str] = &[
    "allow", "ask", "deny", "allowed", "core", "exclude", "excluded", "confirmationRequired", "*Allowlist", "*Denylist",
    "*tools", "*Paths", "*Domains", "autoApprove", "alwaysAllow",
];
/// A report names keys down to this depth.
const MAX_KEY_DEPTH: usize = 4;

/// Each value that counts, by the path of its key.
#[derive(Default)]
pub struct Written(BTreeMap<Vec<String>, Value>);

/// A sentence with no value in it, since any may be a secret, and the bytes that it is about on each side.
pub struct Difference {
    pub sentence: String,
    pub ranges: [Option<Range<usize>>; 2],
}

impl Written {
    /// Adds one of the file's top-level keys.
    pub fn add(&mut self, kind: Kind, key: &str, value: &Value) {
        let is_empty_section = kind.syntax != Syntax::Markdown && value.is_map() && value.is_empty();
        if key == ANNOTATIONS && !value.items().is_empty() {
            let path = |annotation: &Value| annotation.texts().into_iter().map(str::to_owned).collect::<Vec<_>>();
            let counted: Vec<Value> = value.items().iter().filter(|it| kind.keys.counts(&path(it))).cloned().collect();
            if let Some(range) = counted.first().map(|first| first.range.clone()) {
                self.0.insert(vec![key.to_owned()], Data::List(counted).at(range));
            }
        } else if !is_empty_section {
            self.add_at(kind, &mut vec![key.to_owned()], value);
        }
    }

    fn add_at(&mut self, kind: Kind, path: &mut Vec<String>, value: &Value) {
        let key = path[path.len() - 1].clone();
        // OpenCode takes the last rule that matches.
        let is_ordered = key == "permission" || key == "tools" && value.entries().iter().any(|it| it.0.contains('*'));
        let children: Vec<(String, &Value)> = match &value.data {
            Data::Map(entries) if !is_ordered => entries.iter().map(|(key, it)| (key.clone(), it)).collect(),
            Data::List(items) if items.iter().all(Value::is_map) => {
                items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            _ => Vec::new(),
        };
        let is_agents = kind.syntax == Syntax::Jsonc && matches!(kind.keys, Keys::AllBut(_));
        let reaches_out = || is_agents && value.texts().iter().any(|text| context::reaches_out(&key, text));
        if children.is_empty() && (kind.keys.counts(path) || reaches_out()) {
            self.0.insert(path.clone(), normalised(kind, &key, value));
        }
        for (key, child) in children {
            path.push(key);
            self.add_at(kind, path, child);
            path.pop();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `is_explained` says of a top-level key whether a review reports its arrival in another way.
    pub fn differences(&self, new: &Self, is_explained: &dyn Fn(&str) -> bool) -> Vec<Difference> {
        let mut differences = Vec::new();
        let paths: BTreeSet<&Vec<String>> =
            self.0.keys().chain(new.0.keys().filter(|path| !is_explained(&path[0]))).collect();
        for path in paths.into_iter().filter(|path| self.0.get(*path) != new.0.get(*path)) {
            let depth = path.iter().take(MAX_KEY_DEPTH).take_while(|key| is_printable(key)).count();
            // A whole section that comes or goes is named once.
            let lone = (2..=depth).chain([depth]).find(|depth| self.has(&path[..*depth]) != new.has(&path[..*depth]));
            let shown = &path[..lone.unwrap_or(depth)];
            let verb = match (self.has(shown), new.has(shown)) {
                (false, _) => "adds",
                (_, false) => "removes",
                _ => "changes",
            };
            let ranges = match [self.0.get(path), new.0.get(path)] {
                [Some(before), Some(after)] => before.first_difference(after).1,
                sides => sides.map(|side| side.map(|value| value.range.clone())),
            };
            differences.push(Difference { sentence: format!("{verb} {}", key_name(shown)), ranges });
        }
        differences.dedup_by(|one, other| one.sentence == other.sentence);
        differences
    }

    fn has(&self, prefix: &[String]) -> bool {
        self.0.range(prefix.to_vec()..).next().is_some_and(|(path, _)| path.starts_with(prefix))
    }
}

/// As much of a path of keys as a report may show.
pub fn key_name(path: &[impl AsRef<str>]) -> String {
    let keys = path.iter().map(|key| key.as_ref());
    let shown: Vec<&str> = keys.take(MAX_KEY_DEPTH).take_while(|key| is_printable(key)).collect();
    if shown.is_empty() { "a key".to_owned() } else { quote(&shown.join(".")) }
}

fn normalised(kind: Kind, key: &str, value: &Value) -> Value {
    let is_unordered = UNORDERED_LISTS.iter().any(|pattern| wildcard::matches(pattern, key));
    let items: BTreeSet<Value> = match &value.data {
        Data::Text(text) if is_unordered && kind.syntax == Syntax::Markdown && !text.trim().is_empty() => {
            let rules = markdown::tool_rules(text).into_iter();
            rules.map(|rule| Data::Text(rule.to_owned()).at(value.range.clone())).collect()
        }
        Data::List(items) if is_unordered => items.iter().cloned().collect(),
        _ => return value.clone(),
    };
    Data::List(items.into_iter().collect()).at(value.range.clone())
}

/// Whether a report may show a key. A key that is a command, a URL or a long word with digits may hold a secret.
fn is_printable(key: &str) -> bool {
    let mut words = key.split(['-', '_', '.']);
    let is_like_token = words.any(|word| word.len() >= 12 && word.bytes().filter(u8::is_ascii_digit).count() >= 2);
    key.len() <= 80 && !is_like_token && key.chars().all(|c| c.is_alphanumeric() || "-_.$@".contains(c))
}
