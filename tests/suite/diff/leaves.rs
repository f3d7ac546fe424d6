//! Changes one leaf of a settings file at a time. Each change must be modelled, cosmetic or reported.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use toml::de::{DeTable, DeValue};

use crate::support::{Scratch, seeded, shared};

/// The keys that change nothing that an agent can do. This list is the test's own, apart from the readers'.
#[rustfmt::skip]
const COSMETIC: &[&str] = &[
    "$schema", "comment", "description", "name", "model", "model_reasoning_effort", "model_reasoning_summary",
    "model_verbosity", "personality", "startup_timeout_sec", "tool_timeout_sec", "alwaysThinkingEnabled", "attribution",
    "cleanupPeriodDays", "effortLevel", "includeCoAuthoredBy", "language", "statusMessage", "outputStyle", "padding",
    "max_threads", "max_depth", "developer_instructions", "project_doc_max_bytes",
];

/// A file's path in a project, and its content.
struct Settings {
    name: &'static str,
    value: Value,
}

#[derive(Clone, Copy, Debug)]
enum Edit {
    Change,
    Remove,
    AddKey,
}

fn from_toml(value: &DeValue) -> Value {
    match value {
        DeValue::String(text) => json!(text),
        DeValue::Boolean(flag) => json!(flag),
        DeValue::Integer(number) => serde_json::from_str(&number.to_string()).unwrap(),
        DeValue::Float(number) => serde_json::from_str(&number.to_string()).unwrap(),
        DeValue::Datetime(time) => json!(time.to_string()),
        DeValue::Array(items) => items.iter().map(|item| from_toml(item.get_ref())).collect(),
        DeValue::Table(table) => {
            table.iter().map(|(key, value)| (key.get_ref().to_string(), from_toml(value.get_ref()))).collect()
        }
    }
}

fn toml_entries(table: &Value) -> Vec<String> {
    table.as_object().unwrap().iter().map(|(key, value)| format!("{} = {}", json!(key), to_toml(value))).collect()
}

fn to_toml(value: &Value) -> String {
    match value {
        Value::Object(_) => format!("{{ {} }}", toml_entries(value).join(", ")),
        Value::Array(items) => format!("[{}]", items.iter().map(to_toml).collect::<Vec<_>>().join(", ")),
        scalar => scalar.to_string(),
    }
}

impl Settings {
    fn parse(name: &'static str, text: &str) -> Option<Self> {
        let value = match name.ends_with(".toml") {
            true => from_toml(&DeValue::Table(DeTable::parse(text).ok()?.into_inner())),
            false => serde_yaml::from_str(text).ok()?,
        };
        Some(Self { name, value })
    }

    /// JSON is also YAML.
    fn text(&self, value: &Value) -> String {
        if self.name.ends_with(".toml") { toml_entries(value).join("\n") } else { value.to_string() }
    }

    /// The JSON pointer of each scalar.
    fn leaves(&self) -> Vec<String> {
        let (mut leaves, mut pending) = (Vec::new(), vec![(String::new(), &self.value)]);
        while let Some((at, value)) = pending.pop() {
            let escaped = |key: &String| key.replace('~', "~0").replace('/', "~1");
            match value {
                Value::Object(fields) => {
                    pending.extend(fields.iter().map(|(key, it)| (format!("{at}/{}", escaped(key)), it)))
                }
                Value::Array(items) => {
                    pending.extend(items.iter().enumerate().map(|(n, it)| (format!("{at}/{n}"), it)))
                }
                _ => leaves.push(at),
            }
        }
        leaves
    }

    /// With the pointer of what was edited. `None` if the edit does not apply there.
    fn edited(&self, leaf: &str, edit: Edit) -> Option<(Value, String)> {
        let (mut value, (parent, key)) = (self.value.clone(), leaf.rsplit_once('/')?);
        match edit {
            Edit::Change => {
                let scalar = value.pointer_mut(leaf)?;
                *scalar = match &*scalar {
                    Value::Bool(flag) => json!(!flag),
                    Value::Number(number) => json!(number.as_u64()?.checked_add(1)?),
                    Value::String(text) if text.ends_with(')') => json!(text.replacen('(', "(x", 1)),
                    Value::String(text) => json!(format!("{text}x")),
                    _ => json!("x"),
                };
            }
            Edit::Remove => {
                // Leaving out a `false` may say the same, and an item of a list may stand in it twice.
                let removed = value.pointer_mut(parent)?.as_object_mut()?.remove(key)?;
                if removed != json!(true) && !removed.as_str().is_some_and(|text| text.contains(['/', ' '])) {
                    return None;
                }
            }
            Edit::AddKey => {
                value.pointer_mut(parent)?.as_object_mut()?.insert("keyOfALaterRelease".to_owned(), json!("./x.sh"));
                return Some((value, format!("{parent}/keyOfALaterRelease")));
            }
        }
        Some((value, leaf.to_owned()))
    }

    /// Whether the edit was tried, or else why it went unseen.
    fn try_edit(&self, leaf: &str, edit: Edit) -> Result<bool, String> {
        let Some((edited, at)) = self.edited(leaf, edit) else { return Ok(false) };
        let scratch = Scratch::new();
        let [old, new] = ["old", "new"].map(|side| format!("{side}/{}", self.name));
        scratch.write(&old, self.text(&self.value));
        scratch.write(&new, self.text(&edited));
        let statements = |file: &str| {
            let imported = scratch.polc(&["import", file]);
            let lines = imported.stdout.lines().filter(|line| !line.starts_with('#'));
            (imported.code == Some(0)).then(|| lines.collect::<String>())
        };
        let Some(before) = statements(&old) else { return Ok(false) };
        let is_modelled_or_refused = statements(&new) != Some(before);
        let is_guard =
            ["/PreToolUse/", "/PermissionRequest/", "/UserPromptSubmit/"].iter().any(|event| at.contains(event));
        let is_cosmetic = at.split('/').any(|key| COSMETIC.contains(&key) || key.ends_with("_MODEL"))
            || at.starts_with("/hooks/") && at.ends_with("/timeout") && !is_guard;
        let is_reported = || {
            let diff = scratch.polc(&["diff", &old, &new, "--format", "json"]).json();
            diff["verdict"] != "equivalent" || diff["findings"] != json!([])
        };
        match is_modelled_or_refused || is_cosmetic || is_reported() {
            true => Ok(true),
            false => Err(format!("{edit:?} at {at} of {} goes unseen: {:?}", self.name, self.value.pointer(leaf))),
        }
    }
}

#[test]
fn each_leaf_of_a_sample_is_modelled_cosmetic_or_reported() {
    let samples = [
        (".claude/settings.json", include_str!("samples/claude-code.json")),
        ("srt-settings.json", include_str!("samples/srt.json")),
        (".codex/config.toml", include_str!("samples/codex.toml")),
        ("policy.yaml", include_str!("samples/openshell.yaml")),
        ("seccomp.json", include_str!("samples/seccomp.json")),
    ];
    let mut unseen = Vec::new();
    for (name, text) in samples {
        let settings = Settings::parse(name, text).unwrap();
        let mut tried = 0;
        for leaf in settings.leaves() {
            for edit in [Edit::Change, Edit::Remove, Edit::AddKey] {
                match settings.try_edit(&leaf, edit) {
                    Ok(is_tried) => tried += usize::from(is_tried),
                    Err(why) => unseen.push(why),
                }
            }
        }
        assert!(tried > 10, "{name} is not read");
    }
    assert!(unseen.is_empty(), "{unseen:#?}");
}

fn only_file_in(directory: &Path) -> PathBuf {
    let path = fs::read_dir(directory).unwrap().next().unwrap().unwrap().path();
    if path.is_dir() { only_file_in(&path) } else { path }
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn each_leaf_of_a_real_file_is_modelled_cosmetic_or_reported() {
    let corpus = shared("corpus/changes");
    let index = fs::read_to_string(corpus.join("INDEX.tsv")).unwrap();
    let read = |row: &str| {
        let columns: Vec<&str> = row.split('\t').collect();
        let name = match columns[1] {
            "claude" => ".claude/settings.json",
            "codex" => ".codex/config.toml",
            "openshell" => "policy.yaml",
            _ => "seccomp.json",
        };
        Settings::parse(name, &fs::read_to_string(only_file_in(&corpus.join(columns[0]).join("new"))).unwrap())
    };
    let files: Vec<Settings> = index.lines().skip(1).filter_map(read).filter(|it| !it.leaves().is_empty()).collect();
    let tried = Cell::new(0);
    let edits = prop::sample::select(&[Edit::Change, Edit::Change, Edit::Remove, Edit::AddKey][..]);
    seeded(150)
        .run(&(any::<Index>(), any::<Index>(), any::<Index>(), edits).no_shrink(), |(file, key, item, edit)| {
            // A key is drawn first, or nearly every leaf would be an item of the longest list.
            let (settings, key_of) = (file.get(&files), |leaf: &String| leaf.replace(char::is_numeric, ""));
            let leaves = settings.leaves();
            let keys = Vec::from_iter(std::collections::BTreeSet::from_iter(leaves.iter().map(key_of)));
            let alike: Vec<&String> = leaves.iter().filter(|leaf| key_of(leaf) == *key.get(&keys)).collect();
            let is_tried = settings.try_edit(alike[item.index(alike.len())], edit).map_err(TestCaseError::fail)?;
            tried.set(tried.get() + usize::from(is_tried));
            Ok(())
        })
        .unwrap();
    assert!(tried.get() > 50, "{}", tried.get());
}
