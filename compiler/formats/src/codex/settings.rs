//! The keys of `config.toml`, and several such files merged: tables key by key, and any other value whole.
//!
//! Reading a value marks it as handled. Whatever is left unmarked in the end is compared as written.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use polc_core::policy::{Loss, Verb};
use polc_syntax::ast::Selector;
use polc_syntax::build::GeneratedRule;
use polc_syntax::diagnostic::Code;
use polc_syntax::text::{Word, quote};

use crate::layers::Layer;
use crate::reader::{Entry, Reader};
use crate::secret_keys::{digest_if_secret, holds_secrets};
use crate::tree::{Node, Value};

/// A node, and the layer that has it.
#[derive(Clone, Copy)]
pub struct Location<'n> {
    pub layer: usize,
    pub node: &'n Node,
}

impl Location<'_> {
    pub fn reader<'l, 's>(self, layers: &'l mut [Layer<'s>]) -> &'l mut Reader<'s> {
        &mut layers[self.layer].reader
    }

    pub fn translate(self, layers: &mut [Layer], rule: GeneratedRule) {
        self.reader(layers).translate(self.node, rule);
    }

    pub(crate) fn imply(self, layers: &mut [Layer], rule: GeneratedRule) {
        self.reader(layers).imply(self.node, rule);
    }

    pub fn ineffective(self, layers: &mut [Layer], message: impl Into<String>, help: &str) {
        self.reader(layers).ineffective(self.node, message, help);
    }

    pub fn unmodelled(self, layers: &mut [Layer], verb: Verb, loss: Loss, what: String) {
        self.reader(layers).unmodelled(self.node, verb, loss, what);
    }

    pub(crate) fn unmodelled_grant(self, layers: &mut [Layer], verb: Verb, what: String, upper_bound: &[Selector]) {
        self.reader(layers).unmodelled_grant(self.node, verb, what, upper_bound);
    }

    /// Records what Codex lets through in spite of the translation, denials included.
    pub(crate) fn possible_grant(self, layers: &mut [Layer], what: String, upper_bound: &[Selector]) {
        self.reader(layers).possible_grant(self.node, what, upper_bound, false);
    }

    /// Makes a diff compare an entry that the translation leaves out, without a warning.
    pub(crate) fn record_unmodelled(self, layers: &mut [Layer], what: String) {
        self.reader(layers).record_unmodelled(self.node, Verb::Run, Loss::Behaviour, what);
    }

    pub fn refuse<T>(self, layers: &mut [Layer], what: &str) -> Option<T> {
        self.reader(layers).error(Code::InvalidValue, self.node, format!("Codex refuses {what}"))
    }
}

/// A key with the value that it has once the layers are merged.
#[derive(Clone)]
pub struct Setting<'n> {
    pub name: &'n str,
    /// The location of the key, in the highest layer that has it.
    pub location: Location<'n>,
    value: &'n Node,
    /// The text of that layer.
    source: &'n str,
    children: BTreeMap<&'n str, Setting<'n>>,
    /// Whether the value is modelled or is part of an unmodelled entry. Clones share the flag.
    is_handled: Rc<Cell<bool>>,
}

impl<'n> Setting<'n> {
    pub fn new(layer: usize, source: &'n str, key: &'n Node, value: &'n Node) -> Self {
        let entries: &[_] = if let Value::Map(entries) = &value.value { entries } else { &[] };
        let children = entries.iter().map(|(key, value)| Self::new(layer, source, key, value));
        Self {
            name: key.as_text().unwrap_or_default(),
            location: Location { layer, node: key },
            value,
            source,
            children: children.map(|child| (child.name, child)).collect(),
            is_handled: Rc::default(),
        }
    }

    #[must_use]
    pub(crate) fn merged_under(self, mut higher: Self) -> Self {
        if self.is_table() && higher.is_table() {
            for (name, lower) in self.children {
                let merged = match higher.children.remove(name) {
                    Some(child) => lower.merged_under(child),
                    None => lower,
                };
                higher.children.insert(name, merged);
            }
        }
        higher
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self.value.value, Value::Map(_))
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        // Looking up a key marks the table as handled, even if the table is empty. Its keys have flags of their own.
        if self.is_table() {
            self.is_handled.set(true);
        }
        self.children.get(name)
    }

    pub fn remove(&mut self, name: &str) -> Option<Self> {
        self.children.remove(name)
    }

    pub(crate) fn is_handled(&self) -> bool {
        self.is_handled.get()
    }

    /// Warns that Codex ignores this setting. The translation does too, so a diff compares it as written.
    pub fn ignored(&self, layers: &mut [Layer], message: impl Into<String>, help: &str) {
        self.is_handled.set(false);
        self.location.ineffective(layers, message, help);
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.children.values()
    }

    /// The children of what must be a table.
    pub fn entries(&self, layers: &mut [Layer]) -> Vec<&Self> {
        if !self.is_table() {
            self.location.reader(layers).error::<()>(
                Code::TypeMismatch,
                self.value,
                format!("`{}` is a table", self.name),
            );
        }
        self.is_handled.set(true);
        self.children().collect()
    }

    /// Warns of the keys that Codex ignores in a table.
    pub(crate) fn check_keys(&self, layers: &mut [Layer], known: &[&str]) {
        for unknown in self.entries(layers).into_iter().filter(|child| !known.contains(&child.name)) {
            unknown.report_ignored(layers, known);
        }
    }

    pub(crate) fn report_ignored(&self, layers: &mut [Layer], known: &[&str]) {
        self.location
            .reader(layers)
            .ignored_name("key", self.location.node, known, |unknown| format!("Codex ignores the {unknown}"));
    }

    pub fn text(&self, layers: &mut [Layer]) -> Option<&'n str> {
        self.is_handled.set(true);
        self.string(layers, self.value)
    }

    fn string(&self, layers: &mut [Layer], node: &'n Node) -> Option<&'n str> {
        let reader = self.location.reader(layers);
        let text = reader.text(node)?;
        if self.is_string(node) {
            Some(text)
        } else {
            reader.error(Code::TypeMismatch, node, "expected a string, in quotes")
        }
    }

    fn is_string(&self, scalar: &Node) -> bool {
        self.source[scalar.range.clone()].starts_with(['"', '\''])
    }

    /// The value in the highest layer that has the key.
    pub(crate) fn node(&self) -> &'n Node {
        self.value
    }

    /// The text of a scalar, without marking it as handled.
    pub(crate) fn peek(&self) -> Option<&'n str> {
        self.value.as_text()
    }

    pub fn word<W: Word>(&self, layers: &mut [Layer]) -> Option<W> {
        self.is_handled.set(true);
        self.location.reader(layers).word(Entry { name: self.name, key: self.location.node, value: self.value })
    }

    pub fn flag(&self, layers: &mut [Layer]) -> Option<bool> {
        self.is_handled.set(true);
        let reader = self.location.reader(layers);
        let flag = reader.source_text(self.value).parse().ok().filter(|_| self.value.as_text().is_some());
        flag.or_else(|| reader.error(Code::TypeMismatch, self.value, "expected `true` or `false`, without quotes"))
    }

    /// The location of a flag in this table, if the flag is true.
    pub(crate) fn switched_on(&self, layers: &mut [Layer], name: &str) -> Option<Location<'n>> {
        self.get(name).filter(|flag| flag.flag(layers) == Some(true)).map(|flag| flag.location)
    }

    pub fn texts(&self, layers: &mut [Layer]) -> Vec<(Location<'n>, &'n str)> {
        self.is_handled.set(true);
        let items = self.location.reader(layers).list(Some(self.value));
        items.iter().filter_map(|node| Some((Location { node, ..self.location }, self.string(layers, node)?))).collect()
    }

    /// The whole value, for the text of an unmodelled entry.
    pub fn describe(&self) -> String {
        self.mark_all();
        self.render(false)
    }

    fn mark_all(&self) {
        self.is_handled.set(true);
        for child in self.children() {
            child.mark_all();
        }
    }

    /// The value on one line, whatever the layout and the order of keys. A string that may be a secret is a digest.
    pub(crate) fn render(&self, is_within_secret: bool) -> String {
        let is_secret = is_within_secret || holds_secrets(self.name);
        match &self.value.value {
            Value::Map(_) => {
                let entry = |child: &Self| format!("{} = {}", render_key(child.name), child.render(is_secret));
                format!("{{{}}}", self.children().map(entry).collect::<Vec<_>>().join(", "))
            }
            Value::List(items) => {
                let item =
                    |node| Self::new(self.location.layer, self.source, self.location.node, node).render(is_secret);
                format!("[{}]", items.iter().map(item).collect::<Vec<_>>().join(", "))
            }
            Value::Text(literal) if !self.is_string(self.value) => literal.clone(),
            Value::Text(text) => digest_if_secret(text, is_secret).unwrap_or_else(|| quote(text)),
            Value::Null => String::new(),
        }
    }
}

/// A key as TOML writes it, so that a dot in the key is not taken for nesting.
pub(crate) fn render_key(key: &str) -> String {
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if is_bare { key.to_owned() } else { quote(key) }
}
