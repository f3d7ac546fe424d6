//! The keys of `config.toml`, and several such files merged: tables key by key, and any other value whole.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use polc_lang::diagnostic::Code;
use polc_lang::policy::{Loss, Verb};
use polc_lang::text::{self, Word, quote};

use crate::formats::layers::Layer;
use crate::formats::reader::{Entry, Reader};
use crate::formats::tree::{Node, Value};

/// Where something is written.
#[derive(Clone, Copy)]
pub struct Place<'n> {
    pub layer: usize,
    pub node: &'n Node,
}

impl Place<'_> {
    pub fn reader<'l, 's>(self, layers: &'l mut [Layer<'s>]) -> &'l mut Reader<'s> {
        &mut layers[self.layer].reader
    }

    pub fn translate(self, layers: &mut [Layer], statements: String) {
        self.reader(layers).translate(self.node, statements);
    }

    pub fn imply(self, layers: &mut [Layer], statements: String) {
        self.reader(layers).imply(self.node, statements);
    }

    pub fn ineffective(self, layers: &mut [Layer], message: impl Into<String>, help: &str) {
        self.reader(layers).ineffective(self.node, message, help);
    }

    pub fn unmodelled(self, layers: &mut [Layer], verb: Verb, loss: Loss, what: String) {
        self.reader(layers).unmodelled(self.node, verb, loss, what);
    }

    pub fn refuse<T>(self, layers: &mut [Layer], what: &str) -> Option<T> {
        self.reader(layers).error(Code::InvalidValue, self.node, format!("Codex refuses {what}"))
    }
}

/// A key with the value that it has once the layers are merged.
#[derive(Clone)]
pub struct Setting<'n> {
    pub name: &'n str,
    /// Of its key, in the highest layer that has it.
    pub place: Place<'n>,
    value: &'n Node,
    children: BTreeMap<&'n str, Setting<'n>>,
}

impl<'n> Setting<'n> {
    pub fn new(layer: usize, key: &'n Node, value: &'n Node) -> Self {
        let entries: &[_] = if let Value::Map(entries) = &value.value { entries } else { &[] };
        let children = entries.iter().map(|(key, value)| Self::new(layer, key, value)).map(|child| (child.name, child));
        Self {
            name: key.as_text().unwrap_or_default(),
            place: Place { layer, node: key },
            value,
            children: children.collect(),
        }
    }

    #[must_use]
    pub fn beneath(self, mut higher: Self) -> Self {
        if self.is_table() && higher.is_table() {
            for (name, lower) in self.children {
                let merged = match higher.children.remove(name) {
                    Some(child) => lower.beneath(child),
                    None => lower,
                };
                higher.children.insert(name, merged);
            }
        }
        higher
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value.value, Value::Map(_))
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.children.get(name)
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.children.values()
    }

    /// The children of what must be a table.
    pub fn entries(&self, layers: &mut [Layer]) -> Vec<&Self> {
        if !self.is_table() {
            self.place.reader(layers).error::<()>(
                Code::TypeMismatch,
                self.value,
                format!("`{}` is a table", self.name),
            );
        }
        self.children().collect()
    }

    /// Warns of the keys that Codex ignores in a table.
    pub fn check_keys(&self, layers: &mut [Layer], known: &[&str]) {
        let strays = self.entries(layers).into_iter().filter(|child| !known.contains(&child.name));
        strays.for_each(|stray| stray.report_ignored(layers, known));
    }

    pub fn report_ignored(&self, layers: &mut [Layer], known: &[&str]) {
        self.place
            .reader(layers)
            .ignored_name("key", self.place.node, known, |unknown| format!("Codex ignores the {unknown}"));
    }

    pub fn text(&self, layers: &mut [Layer]) -> Option<&'n str> {
        self.place.reader(layers).text(self.value)
    }

    pub fn word<W: Word>(&self, layers: &mut [Layer]) -> Option<W> {
        self.place.reader(layers).word(Entry { name: self.name, key: self.place.node, value: self.value })
    }

    pub fn flag(&self, layers: &mut [Layer]) -> Option<bool> {
        let reader = self.place.reader(layers);
        let flag = reader.spelling(self.value).parse().ok().filter(|_| self.value.as_text().is_some());
        flag.or_else(|| reader.error(Code::TypeMismatch, self.value, "expected `true` or `false`, without quotes"))
    }

    /// The place of a flag beneath this one, if it is true.
    pub fn switched_on(&self, layers: &mut [Layer], name: &str) -> Option<Place<'n>> {
        self.get(name).filter(|flag| flag.flag(layers) == Some(true)).map(|flag| flag.place)
    }

    pub fn texts(&self, layers: &mut [Layer]) -> Vec<(Place<'n>, &'n str)> {
        let reader = self.place.reader(layers);
        let items = reader.list(Some(self.value));
        reader.texts(items).into_iter().map(|(node, text)| (Place { node, ..self.place }, text)).collect()
    }

    /// On one line, and the same however the files are laid out. What may be a secret is there as a digest.
    pub fn describe(&self) -> String {
        let described = match self.is_table() {
            true => {
                let child = |child: &Self| format!("{} = {}", quote(child.name), child.describe());
                format!("{{{}}}", self.children().map(child).collect::<Vec<_>>().join(", "))
            }
            false => self.value.to_string(),
        };
        if !["env", "set", "http_headers", "bearer_token"].contains(&self.name) {
            return described;
        }
        let mut digest = DefaultHasher::new();
        described.hash(&mut digest);
        let names = self.children().map(|child| text::visible(child.name) + ", ").collect::<String>();
        format!("{{{names}digest {:016x}}}", digest.finish())
    }
}
