//! Reads hooks. A diff compares each hook as written, and a hook may do whatever its program can.
//!
//! Claude Code skips a hook that it cannot load. But if that hook is on an event that decides a call, it drops the file.

use polc_core::policy::{Feature, Loss, Verb};
use polc_syntax::build::select;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, quote};

use super::permissions::requests_matching;
use super::schema;
use super::source::{Source, managed_only};
use crate::programs;
use crate::selectors::{any_program, any_request};
use crate::srt::as_written;
use crate::srt::schema::{has, word};
use crate::srt::settings::{Located, Settings};
use crate::srt::types::{Type, joined, members};
use crate::tree::{Node, Value};

/// A hook on one of these can allow a call that the rules would ask about, refuse one, or change its input.
const DECIDING_EVENTS: [&str; 3] = ["PreToolUse", "PermissionRequest", "PreSkillShellCommand"];
#[rustfmt::skip]
const OTHER_EVENTS: &[&str] = &[
    "ConfigChange", "CwdChanged", "DirectoryAdded", "Elicitation", "ElicitationResult", "FileChanged",
    "InstructionsLoaded", "Interrupt", "MessageDisplay", "Notification", "PermissionDenied", "PostCompact",
    "PostModelSwitch", "PostToolBatch", "PostToolUse", "PostToolUseFailure", "PreCompact", "PreModelSwitch", "SessionEnd",
    "SessionStart", "Setup", "Stop", "StopFailure", "SubagentStart", "SubagentStop", "TaskCompleted", "TaskCreated",
    "TeammateIdle", "UserPromptExpansion", "UserPromptSubmit", "WorktreeCreate", "WorktreeRemove",
];
/// The keys beneath which names are the author's own, so that Claude Code looks for no misplaced hook there.
#[rustfmt::skip]
const FREE_KEYS: &[&str] = &[
    "enabledPlugins", "env", "extraKnownMarketplaces", "lspServers", "managedMcpServers", "mcpServers", "modelSettings",
    "pluginConfigs", "skillOverrides",
];
/// How many levels down Claude Code looks for a misplaced hook.
const SEARCH_DEPTH: usize = 3;

pub fn events() -> impl Iterator<Item = &'static str> + Clone {
    DECIDING_EVENTS.iter().chain(OTHER_EVENTS).copied()
}

fn is_event(name: &str) -> bool {
    events().any(|event| event == name)
}

pub fn read(settings: &mut Settings) {
    for root in settings.roots() {
        for (name, at) in root.members().filter(|(name, _)| *name != "hooks" && !FREE_KEYS.contains(name)) {
            if is_deciding(name, at.node) || has_misplaced_hooks(at.node, SEARCH_DEPTH, !is_event(name), FREE_KEYS) {
                refuse(settings, at, &format!("`{}` holds hooks, which belong in `hooks`", text::shorten(name, 80)));
            }
        }
    }
    for hooks in settings.values("hooks") {
        let is_object = |node: &Node| matches!(node.value, Value::Map(_));
        if is_group(hooks.node) || hooks.node.items().iter().any(|item| is_object(item) || !item.items().is_empty()) {
            refuse(settings, hooks, "`hooks` must be an object with a list for each event");
        } else if !is_object(hooks.node) {
            settings.ignored(
                hooks,
                "hooks",
                "Claude Code ignores `hooks` unless it is an object",
                "name an event in it",
            );
        } else {
            settings.reader(hooks).entries(Some(hooks.node));
            for (event, groups) in hooks.members() {
                read_event(settings, event, groups);
            }
        }
    }
}

fn read_event(settings: &mut Settings, event: &str, groups: Located) {
    let path = joined("hooks", event);
    let is_list = matches!(groups.node.value, Value::List(_));
    if !is_event(event) || !is_list {
        let counts_groups = !is_event(event) && !is_list;
        if is_deciding(event, groups.node) || has_misplaced_hooks(groups.node, SEARCH_DEPTH, counts_groups, &[]) {
            return refuse(settings, groups, &format!("`{path}` must be a known event with a list of matchers"));
        }
        let message = format!("Claude Code ignores `{}`", text::shorten(&path, 80));
        match text::nearest(event, events()).filter(|_| !is_event(event)) {
            Some(meant) => settings.reader(groups).misspelt(groups.key, message, meant),
            None => settings.ineffective(groups, message, "write a known event with a list of matchers"),
        }
        settings.reader(groups).note_unknown_key(event);
        return settings.compare(groups, &path);
    }
    for (index, group) in groups.items().enumerate() {
        let key_path = format!("{path}[{index}]");
        if has_misplaced_hooks(group.node, SEARCH_DEPTH, false, &[]) {
            refuse(settings, group, &format!("`{key_path}` holds an event where a matcher belongs"));
        } else if loads(settings, event, &schema::HOOK_GROUP, &key_path, group) {
            let is_active = is_active(settings, group);
            for (index, hook) in group.get("hooks").into_iter().flat_map(Located::items).enumerate() {
                if loads(settings, event, &schema::HOOK, &format!("{key_path}.hooks[{index}]"), hook) {
                    read_hook(settings, event, group, hook, is_active);
                }
            }
        }
    }
}

/// Whether Claude Code loads an entry, which must have the expected type. Any other entry is reported, and a diff
/// compares it.
fn loads(settings: &mut Settings, event: &str, expected: &Type, key_path: &str, at: Located) -> bool {
    let Some(error) = expected.validate(settings.reader(at), key_path, at.node).into_iter().next() else { return true };
    if DECIDING_EVENTS.contains(&event) {
        settings.refuse(at, error);
    } else {
        let message = format!("Claude Code skips this hook: {}", error.message);
        let help = r#"write {"matcher": "…", "hooks": [{"type": "command", "command": "…"}]}"#;
        settings.ignored(at, &joined("hooks", event), message, help);
    }
    false
}

fn is_active(settings: &mut Settings, group: Located) -> bool {
    let is_managed = |at: Located| Source::of(settings.file(at)) == Source::Managed;
    let is_disabled = settings.on("disableAllHooks").is_some_and(|by| !is_managed(group) || is_managed(by));
    !is_disabled && !managed_only(settings, "allowManagedHooksOnly", "hooks", vec![group]).is_empty()
}

fn read_hook(settings: &mut Settings, event: &str, group: Located, hook: Located, is_active: bool) {
    let reader = settings.reader(hook);
    let matcher = word(group.node, "matcher").filter(|matcher| !matcher.is_empty()).unwrap_or("*");
    let meaning = programs::hook(event, matcher, hook.node);
    let settings = as_written::shown_except(reader, hook.node, |key| programs::is_cosmetic_in_hook(key, &meaning));
    let mut what = format!("the {event} hook on {}: {settings}", quote(matcher));
    let mut others: Vec<String> = (members(group.node).into_iter())
        .filter(|(name, ..)| !["matcher", "hooks", "description"].contains(name))
        .map(|(name, _, value)| format!(", with {}", as_written::described(reader, &joined("", name), value)))
        .collect();
    others.sort();
    what.extend(others);

    let own_bound = match word(hook.node, "type") {
        Some("prompt" | "agent") => Vec::new(),
        Some("http") => vec![select(&[Verb::Http], ["https://**"]).methods(["POST"])],
        _ => any_program(),
    };
    let node = programs::main_value(hook.node);
    reader.with_meaning(is_active.then_some(meaning), |reader| {
        if is_active && DECIDING_EVENTS.contains(&event) {
            reader.unmodelled_grant(node, Verb::Call, what, &[any_program(), vec![any_request(Verb::Call)]].concat());
            reader.with_feature(Feature::Hook, |reader| {
                reader.built_in_grant(node, "which calls a hook approves", &requests_matching(matcher));
            });
        } else if is_active && !own_bound.is_empty() {
            reader.record_grant(node, Verb::Run, what, &own_bound);
        } else {
            reader.record_unmodelled(node, Verb::Run, Loss::Behaviour, what);
        }
    });
}

fn refuse(settings: &mut Settings, at: Located, message: &str) {
    let error = Diagnostic::new(Code::InvalidValue, settings.reader(at).span(at.key), message);
    settings.refuse(at, error);
}

/// Whether a key is a deciding event with something under it.
fn is_deciding(name: &str, value: &Node) -> bool {
    let is_empty = matches!(&value.value, Value::List(items) if items.is_empty()) || matches!(value.value, Value::Null);
    DECIDING_EVENTS.contains(&name) && !is_empty
}

/// Whether a node looks like a matcher with its hooks.
fn is_group(node: &Node) -> bool {
    let Some((_, hooks)) = node.entry("hooks") else { return false };
    let is_single = matches!(hooks.value, Value::Map(_)) && (has(node, "matcher") || has(hooks, "type"));
    let is_table_of_events = !has(node, "matcher") && members(node).iter().any(|(name, ..)| is_event(name));
    !is_table_of_events && (is_single || !hooks.items().is_empty())
}

/// Whether a value has a deciding event in it or, with `counts_groups`, a matcher that is under no event.
fn has_misplaced_hooks(node: &Node, depth: usize, counts_groups: bool, skipped: &[&str]) -> bool {
    let entries = members(node);
    if entries.iter().any(|(name, _, value)| is_deciding(name, value)) || counts_groups && is_group(node) {
        return true;
    }
    let Some(depth) = depth.checked_sub(1) else { return false };
    let in_entry = |(name, _, value): &(&str, &Node, &Node)| {
        let counts_groups = counts_groups && !is_event(name);
        !skipped.contains(name) && has_misplaced_hooks(value, depth, counts_groups, skipped)
    };
    node.items().iter().any(|item| has_misplaced_hooks(item, depth, counts_groups, skipped))
        || entries.iter().any(in_entry)
}
