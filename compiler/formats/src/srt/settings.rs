//! JSON settings in several files, of which the lists add up and the last single value holds. Claude Code's sandbox is
//! srt, so the two formats share this and the modules beside it.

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
pub struct At<'n> {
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
            for fault in schema.types.faults(reader, "", root) {
                reader.report(refused(schema, file, fault));
            }
            schema.read(reader, "", root);
        }
        roots.push(root.unwrap_or(Node::at(0..0)));
    }
    translate(&mut Settings { layers, roots: &roots, schema });
}

fn refused(schema: &Schema, file: &File, fault: Diagnostic) -> Diagnostic {
    Diagnostic { message: format!("{}, or {}", fault.message, (schema.refusal)(file)), ..fault }
}

impl<'n> At<'n> {
    /// What dotted keys lead to from here.
    pub fn get(self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self, |at, name| {
            let (key, node) = at.node.entry(name)?;
            Some(At { key, node, ..at })
        })
    }

    pub fn text(self) -> Option<&'n str> {
        self.node.as_text()
    }

    pub fn is_true(self) -> bool {
        self.text() == Some("true")
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.node.items().iter().map(move |node| At { key: node, node, ..self })
    }

    pub fn members(self) -> impl Iterator<Item = (&'n str, Self)> {
        members(self.node).into_iter().map(move |(name, key, node)| (name, At { key, node, ..self }))
    }
}

/// Values of the wrong type have been reported, and are passed over here.
impl<'n, 's> Settings<'n, 's> {
    fn root(&self, layer: usize) -> At<'n> {
        At { layer, key: &self.roots[layer], node: &self.roots[layer] }
    }

    pub fn roots(&self) -> Vec<At<'n>> {
        (0..self.roots.len()).map(|layer| self.root(layer)).collect()
    }

    /// Where the defaults go that no key asks for.
    pub fn top(&self) -> At<'n> {
        self.root(self.roots.len() - 1)
    }

    pub fn values(&self, path: &str) -> Vec<At<'n>> {
        (0..self.roots.len()).filter_map(|layer| self.root(layer).get(path)).collect()
    }

    pub fn last(&self, path: &str) -> Option<At<'n>> {
        self.values(path).pop()
    }

    /// The flag, if the last layer that has it sets it.
    pub fn on(&self, path: &str) -> Option<At<'n>> {
        self.last(path).filter(|at| at.is_true())
    }

    pub fn items(&self, path: &str) -> Vec<At<'n>> {
        self.values(path).into_iter().flat_map(At::items).collect()
    }

    pub fn file(&self, at: At) -> &'s File {
        self.layers[at.layer].file
    }

    pub fn anchors(&self) -> &'s Anchors {
        &self.layers[0].file.anchors
    }

    pub fn reader(&mut self, at: At) -> &mut Reader<'s> {
        &mut self.layers[at.layer].reader
    }

    pub fn translate(&mut self, at: At, rule: GeneratedRule) {
        self.reader(at).translate(at.key, rule);
    }

    pub fn imply(&mut self, at: At, statement: impl Into<Generated>) {
        self.reader(at).imply(at.key, statement);
    }

    pub fn imply_all(&mut self, at: At, rules: impl IntoIterator<Item = GeneratedRule>) {
        for rule in rules {
            self.imply(at, rule);
        }
    }

    pub fn ineffective(&mut self, at: At, message: impl Into<String>, help: &str) {
        self.reader(at).ineffective(at.key, message, help);
    }

    /// Warns of an entry under `path` that the tool passes over. Another release may obey it, so a diff compares it.
    pub fn ignored(&mut self, at: At, path: &str, message: impl Into<String>, help: &str) {
        self.ineffective(at, message, help);
        self.compare(at, path);
    }

    pub fn compare(&mut self, at: At, path: &str) {
        as_written::compare(self.reader(at), path, at.node);
    }

    /// Has a diff compare the modelled keys of a section while they are out of use, as another file can change that.
    pub fn compare_unless_in_use(&mut self, section: &str, is_in_use: bool) {
        let schema = self.schema;
        for (name, kind) in schema.section(section) {
            let path = joined(section, name);
            if kind == Kind::Section {
                self.compare_unless_in_use(&path, is_in_use);
            }
            for at in self.values(&path).into_iter().filter(|_| kind == Kind::Modelled) {
                let reader = self.reader(at);
                for (path, node) in parts(&path, at.node) {
                    let what = as_written::described(reader, &path, node);
                    if is_in_use {
                        reader.note_modelled(what);
                    } else {
                        reader.set_aside(node, Verb::Run, Loss::Behaviour, what);
                    }
                }
            }
        }
    }

    /// Reports an error for which the tool does not use the file.
    pub fn refuse(&mut self, at: At, fault: Diagnostic) {
        let error = refused(self.schema, self.file(at), fault);
        self.reader(at).report(error);
    }

    pub fn unmodelled(&mut self, at: At, verb: Verb, loss: Loss, what: String) {
        self.reader(at).unmodelled(at.key, verb, loss, what);
    }

    pub fn set_aside(&mut self, at: At, verb: Verb, loss: Loss, what: String) {
        self.reader(at).set_aside(at.key, verb, loss, what);
    }

    pub fn invalid<T>(&mut self, at: At, message: impl Into<String>, help: &str) -> Option<T> {
        self.reader(at).invalid(at.node, message, help)
    }
}
