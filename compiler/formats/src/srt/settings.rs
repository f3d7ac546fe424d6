//! Merges JSON settings from several files: lists add up, and of a single value the last one holds. Claude Code's
//! sandbox is srt, so the two readers share this module and its siblings.

use polc_core::pattern::path::Anchors;
use polc_core::policy::{Loss, Verb};
use polc_syntax::build::{Generated, GeneratedRule};
use polc_syntax::diagnostic::Diagnostic;

use super::as_written;
use super::keys::{Kind, Schema, parts};
use super::types::{joined, members};
use crate::layers::{File, Layer};
use crate::reader::Reader;
use crate::tree::Node;

/// A value in one of the layers. An item of a list is its own `key`.
#[derive(Clone, Copy)]
pub(crate) struct Located<'n> {
    pub layer: usize,
    pub key: &'n Node,
    pub node: &'n Node,
}

pub struct Settings<'n, 's> {
    layers: &'n mut [Layer<'s>],
    roots: &'n [Node],
    pub schema: &'n Schema,
}

/// Checks every layer's keys, and lets `translate` say what they mean together.
pub fn read(layers: &mut [Layer], schema: &Schema, translate: fn(&mut Settings)) {
    let mut roots = Vec::new();
    for Layer { file, reader } in layers.iter_mut() {
        let root = reader.parse_json();
        if let Some(root) = &root {
            for error in schema.types.validate(reader, "", root) {
                reader.report(refused(schema, file, error));
            }
            schema.read(reader, "", root);
        }
        roots.push(root.unwrap_or(Node::at(0..0)));
    }
    translate(&mut Settings { layers, roots: &roots, schema });
}

fn refused(schema: &Schema, file: &File, error: Diagnostic) -> Diagnostic {
    Diagnostic { message: format!("{}, or {}", error.message, (schema.refusal)(file)), ..error }
}

impl<'n> Located<'n> {
    /// What dotted keys lead to from here.
    pub fn get(self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self, |at, name| {
            let (key, node) = at.node.entry(name)?;
            Some(Located { key, node, ..at })
        })
    }

    pub fn text(self) -> Option<&'n str> {
        self.node.as_text()
    }

    pub(crate) fn is_true(self) -> bool {
        self.text() == Some("true")
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.node.items().iter().map(move |node| Located { key: node, node, ..self })
    }

    pub fn members(self) -> impl Iterator<Item = (&'n str, Self)> {
        members(self.node).into_iter().map(move |(name, key, node)| (name, Located { key, node, ..self }))
    }
}

/// Values of the wrong type have been reported already, and these methods skip them.
impl<'n, 's> Settings<'n, 's> {
    fn root(&self, layer: usize) -> Located<'n> {
        Located { layer, key: &self.roots[layer], node: &self.roots[layer] }
    }

    pub fn roots(&self) -> Vec<Located<'n>> {
        (0..self.roots.len()).map(|layer| self.root(layer)).collect()
    }

    /// The root of the last layer, which gets the defaults that no key asks for.
    pub fn top(&self) -> Located<'n> {
        self.root(self.roots.len() - 1)
    }

    pub fn values(&self, path: &str) -> Vec<Located<'n>> {
        (0..self.roots.len()).filter_map(|layer| self.root(layer).get(path)).collect()
    }

    pub fn last(&self, path: &str) -> Option<Located<'n>> {
        self.values(path).pop()
    }

    /// The flag, if the last layer that has it sets it.
    pub fn on(&self, path: &str) -> Option<Located<'n>> {
        self.last(path).filter(|at| at.is_true())
    }

    pub fn items(&self, path: &str) -> Vec<Located<'n>> {
        self.values(path).into_iter().flat_map(Located::items).collect()
    }

    pub fn file(&self, at: Located) -> &'s File {
        self.layers[at.layer].file
    }

    pub fn anchors(&self) -> &'s Anchors {
        &self.layers[0].file.anchors
    }

    pub fn reader(&mut self, at: Located) -> &mut Reader<'s> {
        &mut self.layers[at.layer].reader
    }

    pub fn translate(&mut self, at: Located, rule: GeneratedRule) {
        self.reader(at).translate(at.key, rule);
    }

    pub(crate) fn imply(&mut self, at: Located, statement: impl Into<Generated>) {
        self.reader(at).imply(at.key, statement);
    }

    pub(crate) fn imply_all(&mut self, at: Located, rules: impl IntoIterator<Item = GeneratedRule>) {
        for rule in rules {
            self.imply(at, rule);
        }
    }

    pub fn ineffective(&mut self, at: Located, message: impl Into<String>, help: &str) {
        self.reader(at).ineffective(at.key, message, help);
    }

    /// Warns of an entry under `path` that the tool ignores. Another release may obey the entry, so a diff compares it.
    pub fn ignored(&mut self, at: Located, path: &str, message: impl Into<String>, help: &str) {
        self.ineffective(at, message, help);
        self.compare(at, path);
    }

    pub fn compare(&mut self, at: Located, path: &str) {
        as_written::compare(self.reader(at), path, at.node);
    }

    /// Makes a diff compare the modelled keys of a section while the section is not in use, since another file can
    /// activate it.
    pub(crate) fn compare_unless_in_use(&mut self, section: &str, is_in_use: bool) {
        let schema = self.schema;
        for (name, kind) in schema.section(section) {
            let path = joined(section, name);
            if matches!(kind, Kind::Section) {
                self.compare_unless_in_use(&path, is_in_use);
            }
            for at in self.values(&path).into_iter().filter(|_| matches!(kind, Kind::Modelled)) {
                let reader = self.reader(at);
                for (path, node) in parts(&path, at.node) {
                    let what = as_written::described(reader, &path, node);
                    if is_in_use {
                        reader.record_modelled(what);
                    } else {
                        reader.record_unmodelled(node, Verb::Run, Loss::Behaviour, what);
                    }
                }
            }
        }
    }

    /// Reports an error for which the tool does not use the file.
    pub fn refuse(&mut self, at: Located, error: Diagnostic) {
        let error = refused(self.schema, self.file(at), error);
        self.reader(at).report(error);
    }

    pub fn unmodelled(&mut self, at: Located, verb: Verb, loss: Loss, what: String) {
        self.reader(at).unmodelled(at.key, verb, loss, what);
    }

    pub(crate) fn record_unmodelled(&mut self, at: Located, verb: Verb, loss: Loss, what: String) {
        self.reader(at).record_unmodelled(at.key, verb, loss, what);
    }

    pub fn invalid<T>(&mut self, at: Located, message: impl Into<String>, help: &str) -> Option<T> {
        self.reader(at).invalid(at.node, message, help)
    }
}
