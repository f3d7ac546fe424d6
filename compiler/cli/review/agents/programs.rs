//! Takes the programs that an agent starts out of its file: servers, hooks, helpers and plugins. What is not recognised
//! stays in the file's tree, and is compared as written.

use std::collections::{HashMap, HashSet};

use polc_core::policy::{EntryKind, Meaning, Risk};
use polc_formats::{programs, secrets};
use polc_syntax::text::quote;

use super::entry::Entry;
use super::table::{self, Contents, Kind, Syntax};
use super::value::{Data, Value};

/// Where the clients keep their servers.
#[rustfmt::skip]
const SERVER_LISTS: &[&[&str]] = &[
    &["mcpServers"], &["mcp_servers"], &["mcp-servers"], &["amp.mcpServers"], &["context_servers"], &["mcp", "servers"],
    &["mcp"], &["settings", "mcp", "servers"], &["customizations", "vscode", "mcp", "servers"],
];
/// A server or a hook has one of these keys.
const PROGRAM_KEYS: &[&str] = &["command", "bash", "powershell", "url", "httpUrl", "serverUrl", "prompt"];
const COSMETIC_IN_SERVER: &[&str] =
    &["description", "gallery", "timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec"];
/// The lists of a server's tools that need no approval.
const APPROVAL_LISTS: &[&str] = &["autoApprove", "alwaysAllow"];
/// The settings whose value is a command that checks nothing.
#[rustfmt::skip]
const HELPERS: &[&[&str]] = &[
    &["apiKeyHelper"], &["awsAuthRefresh"], &["awsCredentialExport"], &["otelHeadersHelper"], &["statusLine"],
    &["subagentStatusLine"], &["fileSuggestion"], &["notify"], &["tools", "discoveryCommand"], &["tools", "callCommand"],
    &["lint-cmd"], &["test-cmd"], &["notifications-command"], &["install"], &["start"],
];
/// The keys by which a manifest names the files of its parts. Losing the file of its hooks may lose a guard.
const PARTS: &[(&str, &str, EntryKind, Option<Risk>)] = &[
    ("hooks", "hooks", EntryKind::Guard, Some(Risk::AnyCode)),
    ("mcpServers", "MCP servers", EntryKind::Grant, Some(Risk::AnyCode)),
    ("lspServers", "language servers", EntryKind::Grant, Some(Risk::AnyCode)),
    ("skills", "skills", EntryKind::Grant, None),
    ("commands", "commands", EntryKind::Grant, None),
    ("agents", "subagents", EntryKind::Grant, None),
];

/// `name` is the file's path.
pub fn take(kind: Kind, name: &str, root: &mut Value, entries: &mut Vec<Entry>) {
    let keys: HashSet<String> = root.entries().iter().map(|(key, _)| key.clone()).collect();
    let counts = |path: &[&str]| {
        let beneath = || path.iter().chain(&["*"]).map(|key| (*key).to_owned()).collect::<Vec<_>>();
        path.first().is_none_or(|first| keys.contains(*first)) && kind.keys.counts(&beneath())
    };
    // A plugin's list needs no key around it.
    let own_lists: &[&[&str]] = if kind.contents == Contents::Servers { &[&["servers"], &[]] } else { &[] };
    for path in SERVER_LISTS.iter().chain(own_lists).filter(|path| counts(path)) {
        root.take(path, &mut |list| take_servers(name, &path.join("."), list, entries));
    }
    if counts(&["hooks"]) {
        take_hooks(kind, root, entries);
    }
    for path in HELPERS.iter().filter(|path| kind.syntax != Syntax::Markdown && counts(path)) {
        root.take(path, &mut |helper| {
            let (key, command) = (path.join("."), programs::command_line(&helper.to_node()));
            entries.extend(command.clone().map(|it| program(&key, helper.clone(), programs::helper(&key, Some(it)))));
            command.is_some()
        });
    }
    if kind.contents == Contents::Manifest {
        take_manifest(kind, root, entries);
    }
}

fn program(list: &str, value: Value, meaning: Meaning) -> Entry {
    let range = programs::main_value(&value.to_node()).range.clone();
    Entry { range, ..Entry::new(list, value, meaning) }
}

fn is_program(value: &Value) -> bool {
    PROGRAM_KEYS.iter().filter_map(|key| value.get(key)).any(|it| !it.texts().is_empty() || it.get("path").is_some())
}

/// A client reads one list and ignores the others, so `key` is a part of each entry.
fn take_servers(file: &str, key: &str, list: &mut Value, entries: &mut Vec<Entry>) -> bool {
    let mut names = HashMap::new();
    let mut take_map = |map: &mut Value, is_item: bool| {
        map.take_entries(|name, server| {
            let list = format!("{key} {is_item} {}", numbered(name, &mut names));
            add_server(file, &list, name, server, entries)
        })
    };
    take_map(list, false) || list.take_items(|item| take_map(item, true))
}

/// A name with how often it has occurred, since of two entries with one name only one counts.
fn numbered(name: &str, counts: &mut HashMap<String, usize>) -> String {
    let count = counts.entry(name.to_owned()).or_default();
    *count += 1;
    format!("{count} {name}")
}

fn add_server(file: &str, list: &str, name: &str, server: &Value, entries: &mut Vec<Entry>) -> bool {
    if !is_program(server) {
        return false;
    }
    let switch = table::off_switch(file);
    if switch.is_some_and(|(key, off)| server.get(key).and_then(Value::as_bool) == Some(off)) {
        return true;
    }
    let is_approvals = |key: &str, value: &Value| {
        APPROVAL_LISTS.contains(&key) && !value.is_scalar() && value.texts().len() == value.items().len()
    };
    let is_default = |key: &str, value: &Value| match key {
        "type" => value.as_text() == Some("stdio") && server.get("command").is_some() && server.get("url").is_none(),
        "args" | "env" | "environment" | "headers" => value.is_empty(),
        "disabled" => value.as_bool() == Some(false),
        "enabled" => value.as_bool() == Some(true),
        _ => COSMETIC_IN_SERVER.contains(&key) && value.is_scalar(),
    };
    let meaning = if server.get("extensionToLanguage").is_some() {
        programs::language_server(name, &server.to_node())
    } else {
        programs::server(name, &server.to_node())
    };
    for (key, tools) in server.entries().iter().filter(|(key, value)| is_approvals(key, value)) {
        for tool in tools.items() {
            let subject = format!("the tool {} of {}", quote(tool.as_text().unwrap_or_default()), meaning.subject);
            let approval = Meaning::new(EntryKind::Grant, &subject, format!("calls {subject} without asking"));
            entries.push(Entry::new(format!("{key} of {list}"), tool.clone(), approval));
        }
    }
    let value = server.filtered(|key, value| !is_default(key, value) && !is_approvals(key, value));
    entries.push(program(list, value, meaning));
    true
}

/// An event has a list of hooks, or of groups that each have a matcher and such a list.
fn take_hooks(kind: Kind, root: &mut Value, entries: &mut Vec<Entry>) {
    // Cursor and Copilot load no hook of a file whose version they do not know.
    let version = root.filtered(|key, _| kind.contents == Contents::Hooks && key == "version");
    root.take(&["hooks"], &mut |events| {
        events.take_entries(|event, groups| {
            // An unknown event may keep the whole file from loading.
            if groups.is_empty() && !programs::is_known_event(event) {
                return false;
            }
            groups.take_items(|group| {
                let around = group.filtered(|key, _| key != "hooks");
                let hooks = group.get("hooks").map_or(std::slice::from_ref(&*group), Value::items);
                let is_known = !hooks.is_empty() && hooks.iter().all(is_program);
                for hook in hooks.iter().filter(|_| is_known) {
                    let group = Some(&around).filter(|_| group.get("hooks").is_some());
                    entries.push(hook_entry(event, hook, group, &version));
                }
                is_known
            })
        })
    });
    if root.get("hooks").is_none() && !version.is_empty() {
        root.take(&["version"], &mut |_| true);
    }
}

fn hook_entry(event: &str, hook: &Value, group: Option<&Value>, version: &Value) -> Entry {
    let matcher = group.unwrap_or(hook).get("matcher").and_then(Value::as_text).unwrap_or_default();
    let meaning = programs::hook(event, matcher, &hook.to_node());
    // A value of another type may keep the hook, or the whole file, from loading.
    let is_cosmetic = |key: &str, value: &Value| {
        let is_number = matches!(&value.data, Data::Literal(text) if text.parse::<f64>().is_ok_and(|it| it > 0.0));
        let has_its_type = if key.starts_with("timeout") { is_number } else { value.as_text().is_some() };
        has_its_type && programs::is_cosmetic_in_hook(key, &meaning)
    };
    let is_for_all = |key: &str, value: &Value| key == "matcher" && matches!(value.as_text(), Some("" | "*"));
    let mut said = hook.filtered(|key, value| !is_cosmetic(key, value)).entries().to_vec();
    let around = group.into_iter().flat_map(Value::entries).chain(version.entries());
    said.extend(around.filter(|(key, value)| !is_cosmetic(key, value) && !is_for_all(key, value)).map(
        |(key, value)| (if hook.get(key).is_some() { format!("outer-{key}") } else { key.clone() }, value.clone()),
    ));
    let list = format!("hook {event}{}", if group.is_some() { " in a group" } else { "" });
    program(&list, Data::Map(said).at(hook.range.clone()), meaning)
}

fn take_manifest(kind: Kind, root: &mut Value, entries: &mut Vec<Entry>) {
    let (is_marketplace, mut names) = (root.get("plugins").is_some(), HashMap::new());
    root.take(&["plugins"], &mut |plugins| {
        plugins.take_items(|plugin| {
            let Some(name) = plugin.get("name").and_then(Value::as_text) else { return false };
            let value = plugin.filtered(|key, _| kind.keys.counts(&["plugins", name, key].map(str::to_owned)));
            let source = plugin.get("source");
            let place = |source: &Value| {
                let place = ["url", "repo", "package", "path"].iter().find_map(|key| source.get(key));
                place.unwrap_or(source).as_text().map(str::to_owned)
            };
            let meaning = programs::listed_plugin(name, source.and_then(place).as_deref());
            let range = source.unwrap_or(&value).range.clone();
            entries
                .push(Entry { range, ..Entry::new(format!("plugin {}", numbered(name, &mut names)), value, meaning) });
            true
        })
    });
    if !is_marketplace {
        root.take(&["name"], &mut |name| {
            entries.extend(name.as_text().map(|text| Entry::new("name", name.clone(), programs::plugin(text))));
            name.as_text().is_some()
        });
    }
    root.take(&["lspServers"], &mut |list| take_servers("", "lspServers", list, entries));
    for (key, parts, entry_kind, risk) in PARTS {
        root.take(&[*key], &mut |paths| {
            if paths.texts().len() != paths.one_or_more().len() {
                return false;
            }
            for path in paths.one_or_more() {
                let text = path.as_text().unwrap_or_default();
                let subject = format!("the {parts} in {}", quote(&secrets::redacted(text)));
                let meaning = Meaning::new(*entry_kind, &subject, format!("loads {subject}")).with_risk(*risk);
                entries.push(Entry::of_text(*key, text.trim_end_matches('/'), &path.range, meaning));
            }
            // The key itself is left, since it may stand in the place of a default directory.
            paths.data = Data::List(Vec::new());
            false
        });
    }
}

/// Whether what is left of a manifest's key says only how its entries are found.
pub fn qualifies_manifest(key: &str, value: &Value) -> bool {
    key == "name" || value.is_empty() && PARTS.iter().any(|(part, ..)| *part == key)
}
