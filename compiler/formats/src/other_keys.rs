//! Records the keys of OpenCode's and Gemini CLI's settings that are not permissions, for a diff to compare.

use polc_core::policy::{EntryKind, Loss, Meaning, Risk, Verb};

use crate::programs;
use crate::reader::Reader;
use crate::selectors::{any_program, any_request};
use crate::srt::as_written;
use crate::srt::types::{joined, members};
use crate::tree::{Node, Value};

/// Compares every key as written, but for notes and those beneath one of the dotted paths, in which `*` is any name.
pub fn compare_all_but(reader: &mut Reader, root: &Node, paths: &[&[&str]]) {
    let paths: Vec<Vec<&str>> = paths.concat().into_iter().map(|path| path.split('.').collect()).collect();
    compare_members(reader, "", root, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>());
}

fn compare_members(reader: &mut Reader, path: &str, node: &Node, skipped: &[&[&str]]) {
    for (name, _, value) in members(node) {
        let beneath = skipped.iter().filter_map(|path| path.split_first());
        let beneath: Vec<&[&str]> =
            beneath.filter(|(first, _)| [name, "*"].contains(*first)).map(|(_, rest)| rest).collect();
        let is_note = name.starts_with("//") || ["$schema", "$comment", "_comment", "#"].contains(&name);
        if is_note || beneath.iter().any(|rest| rest.is_empty()) {
            continue;
        }
        if beneath.is_empty() || !matches!(value.value, Value::Map(_)) {
            reader.note_unknown_key(name);
            as_written::compare(reader, &joined(path, name), value);
        } else {
            compare_members(reader, &joined(path, name), value, &beneath);
        }
    }
}

/// Records the entry at `path`, whose meaning is known. Its keys that pass `is_left_out` are not compared.
pub fn record(reader: &mut Reader, path: &str, node: &Node, meaning: Meaning, is_left_out: impl Fn(&str) -> bool) {
    let mut parts: Vec<String> = (members(node).into_iter())
        .filter(|(name, ..)| !is_left_out(name))
        .map(|(name, _, value)| as_written::described(reader, &joined("", name), value))
        .collect();
    parts.sort();
    let what = match node.value {
        Value::Map(_) => format!("{path}: {{{}}}", parts.join(", ")),
        _ => as_written::described(reader, path, node),
    };
    let (at, risk) = (programs::main_value(node), meaning.risk.filter(|_| meaning.kind != EntryKind::Restriction));
    reader.with_meaning(meaning, |reader| match risk {
        Some(Risk::AnyCode) => reader.record_grant(at, Verb::Run, what, &any_program()),
        Some(Risk::WayOut) => reader.record_grant(at, Verb::Run, what, &[any_request(Verb::Connect)]),
        _ => reader.record_unmodelled(at, Verb::Run, Loss::Behaviour, what),
    });
}

/// A setting that has a direction when it has one of some values.
pub struct Switch {
    pub path: &'static str,
    /// These two are in JSON.
    pub default: &'static str,
    pub values: &'static [&'static str],
    pub kind: EntryKind,
    pub risk: Option<Risk>,
    /// See [`Meaning::action`].
    pub action: &'static str,
}

/// The value that dotted keys lead to.
pub fn value_at<'n>(root: &'n Node, path: &str) -> Option<&'n Node> {
    path.split('.').try_fold(root, |node, name| Some(node.entry(name)?.1))
}

impl Switch {
    /// Records the setting, unless it is absent or has its default.
    pub fn record(&self, reader: &mut Reader, root: &Node) {
        let Some(node) = value_at(root, self.path).filter(|node| reader.canonical(node) != self.default) else {
            return;
        };
        if self.values.contains(&&*reader.canonical(node)) {
            let meaning = Meaning::new(self.kind, format!("the setting `{}`", self.path), self.action);
            record(reader, self.path, node, meaning.with_risk(self.risk), |_| false);
        } else {
            as_written::compare(reader, self.path, node);
        }
    }
}
