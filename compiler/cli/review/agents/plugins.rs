//! The guards that go with a plugin which settings no longer load. Only the repository's own plugins show them.

use std::ops::Range;

use polc_core::policy::{EntryKind, Meaning};
use polc_formats::programs;
use polc_formats::tree::Node;

use super::files::AgentFiles;
use super::scripts::Finder;
use super::settings::Settings;
use super::table::{self, Contents};
use super::usage::{self, Role};
use super::value::Value;
use crate::disk::DiskError;
use crate::disk::snapshot::{is_within, join, parent};

/// An entry for each guard that the old version of a file loads and the new one does not. Each range is in the old text.
pub fn lost_guards(
    old: &AgentFiles,
    finder: &Finder,
    name: &str,
    [before, after]: [&Settings; 2],
) -> Result<Vec<(Meaning, Range<usize>)>, DiskError> {
    let empty = Value::empty();
    let [before, after] = [before, after].map(|side| side.root.as_ref().unwrap_or(&empty));
    let mut lost = Vec::new();
    for plugin in usage::listed_plugins(before) {
        let is_kept = usage::listed_plugins(after).any(|other| other == plugin);
        if !is_kept && usage::local_plugin(old, finder, name, plugin)?.0 == Role::Guard {
            lost.push(guard(plugin.as_text().unwrap_or_default(), plugin.range.clone()));
        }
    }
    let (was, is) = (switches(before), switches(after));
    let has = |switches: &[Switch], id: &str, is_on: bool| switches.iter().any(|it| it.id == id && it.is_on == is_on);
    let dropped = was.iter().filter(|it| it.is_on && !has(&is, it.id, true)).map(|it| (it.id, it.range.clone()));
    // Another file may be the one that enables it.
    let disabled = is.iter().filter(|it| !it.is_on && was.iter().all(|other| other.id != it.id));
    for (id, range) in dropped.chain(disabled.map(|it| (it.id, 0..0))) {
        if has_guard(old, id.split('@').next().unwrap_or(id))? {
            lost.push(guard(id, range));
        }
    }
    Ok(lost)
}

fn guard(plugin: &str, range: Range<usize>) -> (Meaning, Range<usize>) {
    let meaning = programs::plugin(plugin);
    let action = format!("loads {}, which can refuse what it does", meaning.subject);
    (Meaning { kind: EntryKind::Guard, action, ..meaning }, range)
}

/// A marketplace's plugin that Claude Code's or Codex's settings switch on or off.
struct Switch<'v> {
    id: &'v str,
    is_on: bool,
    range: Range<usize>,
}

fn switches(root: &Value) -> Vec<Switch<'_>> {
    let entries = ["enabledPlugins", "plugins"].into_iter().filter_map(|key| root.get(key)).flat_map(Value::entries);
    let is_on = |value: &Value| value.get("enabled").unwrap_or(value).as_bool() != Some(false);
    entries.map(|(id, value)| Switch { id, is_on: is_on(value), range: value.range.clone() }).collect()
}

/// Whether the repository holds a plugin of this name with a hook that can refuse.
fn has_guard(side: &AgentFiles, plugin: &str) -> Result<bool, DiskError> {
    let is_named = |value: &&Value| value.get("name").and_then(Value::as_text) == Some(plugin);
    let mut directories = Vec::new();
    for (name, kind) in side.kinds.iter().filter(|(_, kind)| **kind == table::PLUGIN) {
        let (Some(root), base) = (side.settings(name, *kind)?.root, parent(parent(name))) else { continue };
        let Some(listed) = root.get("plugins") else {
            directories.extend(is_named(&&root).then(|| base.to_owned()));
            continue;
        };
        let prefix = root.get("metadata").and_then(|it| it.get("pluginRoot")?.as_text()).unwrap_or(".");
        for entry in listed.items().iter().filter(is_named) {
            let mut events = entry.get("hooks").into_iter().flat_map(|it| it.get("hooks").unwrap_or(it).entries());
            if events.any(|(event, _)| programs::hook(event, "", &Node::at(0..0)).kind == EntryKind::Guard) {
                return Ok(true);
            }
            if let Some(source) = entry.get("source").and_then(|it| it.get("path").unwrap_or(it).as_text()) {
                directories.extend([join(base, source), join(&join(base, prefix), source)]);
            }
        }
    }
    for (name, kind) in &side.kinds {
        let may_have_hooks = matches!(kind.contents, Contents::Hooks | Contents::Manifest);
        if may_have_hooks && directories.iter().any(|directory| is_within(name, &side.snapshot.resolve(directory))) {
            // A manifest's `hooks` entry only names a file, which is looked at by itself.
            let entries = side.settings(name, *kind)?.entries;
            if entries.iter().any(|entry| entry.meaning.kind == EntryKind::Guard && entry.list != "hooks") {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
