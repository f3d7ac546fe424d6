//! JSON settings in several files, of which the lists add up and the last single value holds. Claude Code's sandbox is
//! srt, so the two formats share this and the modules beside it.

use polc_lang::diagnostic::Code;
use polc_lang::pattern::path::Anchors;
use polc_lang::policy::{Loss, Verb};
use polc_lang::text;

use crate::formats::layers::{File, Layer};
use crate::formats::reader::{Entry, Reader};
use crate::formats::tree::{Node, Value};

/// What a key holds.
#[derive(Clone, Copy)]
pub enum Kind {
    Section,
    Flag,
    Text,
    Texts,
    List,
    /// Nothing that polc needs to look into.
    Other,
    /// A flag that weakens the sandbox in a way that no rule can say.
    Weakens(Verb),
    /// Anything else that no rule can say.
    Unmodelled(Verb, Loss),
    /// The same, for a setting that changes no answer of polc's. Only a comparison of two files has a use for it.
    Compared(Verb, Loss),
}

/// What is known of a format's keys.
pub struct Schema {
    pub tool: &'static str,
    /// By section, in which dots lead further down. The top level is the empty one.
    pub keys: &'static [(&'static str, &'static [(&'static str, Kind)])],
    /// Whether the top level also holds settings that have nothing to do with permissions.
    pub is_open: bool,
}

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
    pub tool: &'static str,
}

/// Checks every layer's keys, and lets `translate` say what they mean together.
pub fn read(layers: &mut [Layer], schema: &Schema, translate: fn(&mut Settings)) {
    let roots: Vec<Node> = layers.iter_mut().map(|layer| layer.reader.parse_json().unwrap_or(Node::at(0..0))).collect();
    for (layer, root) in layers.iter_mut().zip(&roots) {
        schema.check(&mut layer.reader, "", root);
    }
    translate(&mut Settings { layers, roots: &roots, tool: schema.tool });
}

impl Schema {
    fn section(&self, name: &str) -> impl Iterator<Item = (&'static str, Kind)> + Clone {
        self.keys.iter().filter(move |(section, _)| *section == name).flat_map(|(_, keys)| keys.iter().copied())
    }

    fn check(&self, reader: &mut Reader, section: &str, node: &Node) {
        for entry in reader.entries(Some(node)) {
            let (path, value) = (joined(section, entry.name), entry.value);
            match self.section(section).find(|(name, _)| *name == entry.name).map(|(_, kind)| kind) {
                None => self.report_stray(reader, section, entry),
                Some(Kind::Section) => self.check(reader, &path, value),
                Some(Kind::Flag) => _ = flag(reader, value),
                Some(Kind::Text) => _ = reader.text(value),
                Some(Kind::Texts) => {
                    let items = reader.list(Some(value));
                    reader.texts(items);
                }
                Some(Kind::List) => _ = reader.list(Some(value)),
                Some(Kind::Other) => {}
                Some(Kind::Weakens(verb)) => {
                    if flag(reader, value) == Some(true) {
                        reader.unmodelled(entry.key, verb, Loss::Grant, format!("{path}: true"));
                    }
                }
                Some(Kind::Unmodelled(verb, loss)) => {
                    described(&path, entry).for_each(|(node, what)| reader.unmodelled(node, verb, loss, what));
                }
                Some(Kind::Compared(verb, loss)) => {
                    described(&path, entry).for_each(|(node, what)| reader.set_aside(node, verb, loss, what));
                }
            }
        }
    }

    fn report_stray(&self, reader: &mut Reader, section: &str, entry: Entry) {
        let name = text::shorten(entry.name, 80);
        let ignored = format!("{} ignores the key `{name}`", self.tool);
        let is_open = self.is_open && section.is_empty();
        let homes = self.keys.iter().filter(|(_, keys)| keys.iter().any(|(key, _)| *key == entry.name));
        let mut homes: Vec<String> = homes.map(|(home, _)| format!("`{}`", joined(home, &name))).collect();
        // A key such as "sandbox.enabled" is how the tools' own manuals name a place.
        if entry.name.rsplit_once('.').is_some_and(|(home, _)| self.section(&joined(section, home)).next().is_some()) {
            homes.push("one object inside another".to_owned());
        }
        // The tools accept such a file, so these are warnings.
        if !homes.is_empty() {
            let help = format!("write it as {}", text::list(homes, "or"));
            reader.ineffective(entry.key, format!("{ignored} here"), &help);
        } else if let Some(meant) = text::nearest(entry.name, self.section(section).map(|(key, _)| key))
            .filter(|meant| !is_open || text::is_one_typo(meant, entry.name))
        {
            reader.ineffective(entry.key, ignored, &format!("did you mean `{meant}`?"));
        } else if !is_open && !entry.name.starts_with(['$', '_', '/', '#']) {
            let help = "a release newer than polc knows may read it; otherwise remove it";
            reader.ineffective(entry.key, format!("{ignored}, as far as polc knows"), help);
            let path = joined(section, entry.name);
            described(&path, entry).for_each(|(node, what)| reader.set_aside(node, Verb::Call, Loss::Grant, what));
        }
    }
}

fn joined(section: &str, key: &str) -> String {
    if section.is_empty() { key.to_owned() } else { format!("{section}.{key}") }
}

fn flag(reader: &mut Reader, node: &Node) -> Option<bool> {
    if reader.spelling(node).starts_with('"') {
        return reader.error(Code::TypeMismatch, node, "expected `true` or `false`, without quotes");
    }
    reader.flag(node)
}

/// Each item of a list by itself, so that neither their order nor their files matter.
fn described<'n>(path: &str, entry: Entry<'n>) -> impl Iterator<Item = (&'n Node, String)> {
    let parts = match &entry.value.value {
        Value::List(items) => items.iter().map(|item| (item, item)).collect(),
        _ => vec![(entry.key, entry.value)],
    };
    parts.into_iter().map(move |(place, value)| (place, format!("{path}: {}", in_order(value))))
}

/// The same however a file orders its keys and lists. Only a command's `args` have an order that means something.
pub fn in_order(node: &Node) -> String {
    let sorted = |mut parts: Vec<String>| {
        parts.sort();
        parts.join(", ")
    };
    let entry = |(key, value): &(Node, Node)| match key.as_text() {
        Some("args") => format!("{key}: {value}"),
        _ => format!("{key}: {}", in_order(value)),
    };
    match &node.value {
        Value::Null | Value::Text(_) => node.to_string(),
        Value::List(items) => format!("[{}]", sorted(items.iter().map(in_order).collect())),
        Value::Map(entries) => format!("{{{}}}", sorted(entries.iter().map(entry).collect())),
    }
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
        let items = if let Value::List(items) = &self.node.value { &items[..] } else { &[] };
        items.iter().map(move |node| At { key: node, node, ..self })
    }
}

/// Values of the wrong type have been reported, and are passed over here.
impl<'n, 's> Settings<'n, 's> {
    fn root(&self, layer: usize) -> At<'n> {
        At { layer, key: &self.roots[layer], node: &self.roots[layer] }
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

    pub fn translate(&mut self, at: At, statement: String) {
        self.reader(at).translate(at.key, statement);
    }

    pub fn imply(&mut self, at: At, statements: impl Into<String>) {
        self.reader(at).imply(at.key, statements.into());
    }

    pub fn ineffective(&mut self, at: At, message: impl Into<String>, help: &str) {
        self.reader(at).ineffective(at.key, message, help);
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
