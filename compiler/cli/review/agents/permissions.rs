//! Takes the permissions out of an agent's file: those of front matter, of Cursor and of VS Code, and ignored paths.
//! What is not recognised stays in the file's tree, and is compared as written.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::{EntryKind, Meaning, Risk};
use polc_formats::{secrets, tool_rules};
use polc_syntax::text::quote;

use super::entry::{Condition, Entry, Extent};
use super::markdown;
use super::value::Value;

pub const ALLOWED_TOOLS: &str = "allowed-tools";
pub const MODE: &str = "permissionMode";
/// The list of the entry which says that only some tools are available.
pub const TOOL_LIMIT: &str = "tool limit";

/// The modes of a subagent. Of two that are grants, the one of higher rank allows all that the other does.
#[rustfmt::skip]
const MODES: &[(&str, EntryKind, Extent, Option<Risk>, &str)] = &[
    ("bypassPermissions", EntryKind::Grant, Extent::Rank(3), Some(Risk::AnyCode), "skips every permission prompt"),
    ("auto", EntryKind::Grant, Extent::Rank(2), Some(Risk::AnyCode), "lets a model answer permission prompts"),
    ("acceptEdits", EntryKind::Grant, Extent::Rank(1), None, "edits files without asking"),
    ("default", EntryKind::Grant, Extent::Middle, None, "uses the default permission mode"),
    ("dontAsk", EntryKind::Restriction, Extent::Exact, None, "refuses what it would ask about"),
    ("plan", EntryKind::Restriction, Extent::Exact, None, "stays in plan mode"),
];

fn shown(text: &str) -> String {
    quote(&secrets::redacted(text))
}

/// `what` is a noun phrase, and `place` is empty or starts with a space.
fn grant(what: &str, place: &str, risk: Option<Risk>) -> Meaning {
    Meaning::new(EntryKind::Grant, format!("{what}{place}"), format!("uses {what} without asking{place}"))
        .with_risk(risk)
}

fn denial(what: &str, place: &str) -> Meaning {
    Meaning::new(EntryKind::Restriction, format!("{what}{place}"), format!("refuses {what}{place}"))
}

fn risk_of_prefix(prefix: &str) -> Option<Risk> {
    tool_rules::risk(&format!("Bash({prefix}:*)"))
}

/// Takes a list of rules, or a string of them, unless one is an exception to the others.
fn take_rules(root: &mut Value, path: &[&str], entries: &mut Vec<Entry>, entry: &dyn Fn(&str, &Value) -> Entry) {
    root.take(path, &mut |list| {
        let items = list.one_or_more();
        let is_plain = items.iter().all(|item| item.as_text().is_some_and(|text| !text.contains("(!")));
        for item in items.iter().filter(|_| is_plain) {
            let text = item.as_text().unwrap_or_default();
            let rules = if list.is_scalar() { markdown::tool_rules(text) } else { vec![text] };
            entries.extend(rules.into_iter().map(|rule| entry(rule, item)));
        }
        is_plain
    });
}

/// `owner` names the skill, the command or the subagent.
pub fn take_front_matter(owner: &str, root: &mut Value, entries: &mut Vec<Entry>) {
    let place = format!(" in {owner}");
    let rule_entry = |list: &str, rule: &str, item: &Value, meaning| Entry {
        extent: Extent::Rule,
        ..Entry::of_text(list, rule, &item.range, meaning)
    };
    // Each spelling is a list of its own, since an agent heeds only one of them.
    for key in [ALLOWED_TOOLS, "allowedTools", "allowed_tools"] {
        take_rules(root, &[key], entries, &|rule, item| {
            rule_entry(key, rule, item, grant(&shown(rule), &place, tool_rules::risk(rule)))
        });
    }
    for key in ["disallowed-tools", "disallowedTools"] {
        take_rules(root, &[key], entries, &|rule, item| rule_entry(key, rule, item, denial(&shown(rule), &place)));
    }
    take_opencode_rules(&place, root, entries);
    take_available_tools(owner, root, entries);
    root.take(&[MODE], &mut |mode| {
        let Some((_, kind, extent, risk, action)) = MODES.iter().find(|(name, ..)| mode.as_text() == Some(*name))
        else {
            return false;
        };
        let meaning = Meaning::new(*kind, format!("the permission mode of {owner}"), format!("{action}{place}"));
        entries.push(Entry { extent: *extent, ..Entry::new(MODE, mode.clone(), meaning.with_risk(*risk)) });
        true
    });
    root.take(&["mcpServers"], &mut |servers| {
        servers.take_items(|server| {
            let Some(name) = server.as_text() else { return false };
            let subject = format!("the MCP server {}", shown(name));
            let meaning = Meaning::new(EntryKind::Grant, &subject, format!("uses {subject}{place}"));
            entries.push(Entry::new("mcpServers", server.clone(), meaning));
            true
        })
    });
    root.take(&["disable-model-invocation"], &mut |flag| {
        if flag.as_bool() == Some(true) {
            let meaning = Meaning::new(EntryKind::Restriction, owner, format!("waits for the user to start {owner}"));
            entries
                .push(Entry { condition: Some(Condition::Grants), ..Entry::new("invocation", flag.clone(), meaning) });
        }
        flag.as_bool().is_some()
    });
}

/// Without a list of `tools`, all are available. The agents differ on what an empty one means.
fn take_available_tools(owner: &str, root: &mut Value, entries: &mut Vec<Entry>) {
    let Some(tools) = root.get("tools").cloned() else { return };
    let rules: Vec<&str> = tools.texts().into_iter().flat_map(markdown::tool_rules).collect();
    if rules == ["*"] {
        root.take(&["tools"], &mut |_| true);
    }
    if rules.is_empty() || rules.contains(&"*") {
        return;
    }
    take_rules(root, &["tools"], entries, &|rule, item| {
        let subject = format!("the tool {} of {owner}", shown(rule));
        let meaning = Meaning::new(EntryKind::Grant, subject, format!("gives {owner} the tool {}", shown(rule)));
        Entry {
            extent: Extent::Rule,
            condition: Some(Condition::ListsTools),
            ..Entry::of_text("tools", rule, &item.range, meaning)
        }
    });
    if root.get("tools").is_none() {
        let action = format!("limits {owner} to the tools {}", shown(&rules.join(", ")));
        let meaning = Meaning::new(EntryKind::Restriction, format!("the tools of {owner}"), action);
        entries.push(Entry::of_text(TOOL_LIMIT, "", &tools.range, meaning));
    }
}

/// A tool, a pattern and an effect.
type OpenCodeRule<'v> = (&'v str, &'v str, &'v Value);

/// The last rule that matches wins. So while the order stays, an `allow` can only loosen and a `deny` only tighten.
fn take_opencode_rules(place: &str, root: &mut Value, entries: &mut Vec<Entry>) {
    let Some(rules) = opencode_rules(root) else { return };
    let read: Option<Vec<Entry>> = rules.iter().map(|rule| opencode_rule(*rule, place)).collect();
    let Some(read) = read else { return };
    // A rule for `*` overrides those before it.
    let (mut decided, mut live) = (BTreeSet::new(), Vec::new());
    for ((tool, pattern, _), entry) in rules.into_iter().zip(read).rev() {
        if !decided.contains(tool) && !decided.contains("*") {
            live.push(entry);
        }
        decided.extend((pattern == "*").then_some(tool));
    }
    entries.extend(live.into_iter().rev());
    root.take(&["tools"], &mut |tools| tools.is_map());
    root.take(&["permission"], &mut |_| true);
}

/// In OpenCode's order: a tool's rules in `permission` replace its switch in `tools`, and take its place.
fn opencode_rules(root: &Value) -> Option<Vec<OpenCodeRule<'_>>> {
    let mut written: Vec<(&str, &Value)> = Vec::new();
    for (tool, switch) in root.get("tools").map_or(&[][..], Value::entries) {
        switch.as_bool()?;
        written.push((if ["write", "patch"].contains(&tool.as_str()) { "edit" } else { tool.as_str() }, switch));
    }
    let switches = written.len();
    match root.get("permission") {
        Some(tools) if tools.is_map() => written.extend(tools.entries().iter().map(|(tool, it)| (tool.as_str(), it))),
        Some(effect) => written.push(("*", effect)),
        None => {}
    }
    // OpenCode refuses `true` and `false` in `permission`.
    let has_flag = |it: &Value| it.as_bool().is_some() || it.entries().iter().any(|(_, it)| it.as_bool().is_some());
    if written[switches..].iter().any(|(_, rules)| has_flag(rules)) {
        return None;
    }
    let mut last: BTreeMap<&str, &Value> = written.iter().copied().collect();
    let mut rules = Vec::new();
    for (tool, rule) in written.iter().filter_map(|(tool, _)| last.remove_entry(tool)) {
        rules.extend(rule.entries().iter().map(|(pattern, effect)| (tool, pattern.as_str(), effect)));
        rules.extend(rule.entries().is_empty().then_some((tool, "*", rule)));
    }
    Some(rules)
}

fn opencode_rule((tool, pattern, effect): OpenCodeRule, place: &str) -> Option<Entry> {
    let what = if pattern == "*" { shown(tool) } else { format!("{} for {}", shown(tool), shown(pattern)) };
    let risk = || match tool {
        "bash" | "*" => tool_rules::risk(&format!("Bash({pattern})")),
        _ => (tool == "webfetch").then_some(Risk::WayOut),
    };
    let word = effect.as_bool().map(|is_on| if is_on { "allow" } else { "deny" }).or(effect.as_text())?;
    let (meaning, extent) = match word {
        "allow" => {
            // Without the rule, OpenCode's default may allow the same.
            (
                Meaning { action: format!("has a rule that allows {what}{place}"), ..grant(&what, place, risk()) },
                Extent::Exact,
            )
        }
        "deny" => (denial(&what, place), Extent::Exact),
        "ask" => {
            (Meaning { action: format!("asks before it uses {what}{place}"), ..denial(&what, place) }, Extent::Middle)
        }
        _ => return None,
    };
    let list = format!("permission {} {}", quote(tool), quote(pattern));
    Some(Entry { extent, is_ordered: true, ..Entry::of_text(list, word, &effect.range, meaning) })
}

pub fn take_cursor_rules(root: &mut Value, entries: &mut Vec<Entry>) {
    let take_list = |root: &mut Value, path: &[&str], entries: &mut Vec<Entry>, meaning: &dyn Fn(&str) -> Meaning| {
        if path.iter().try_fold(&*root, |value, key| value.get(key)).is_some_and(|list| !list.is_scalar()) {
            take_rules(root, path, entries, &|rule, item| Entry::new(path.join("."), item.clone(), meaning(rule)));
        }
    };
    take_list(root, &["permissions", "allow"], entries, &|rule| {
        let program = rule.strip_prefix("Shell(").and_then(|rest| rest.strip_suffix(')'));
        let prefix = program.map(|it| it.trim_end_matches(":*")).filter(|it| *it != "*");
        grant(&shown(rule), "", prefix.map_or_else(|| tool_rules::risk(rule), risk_of_prefix))
    });
    take_list(root, &["permissions", "deny"], entries, &|rule| denial(&shown(rule), ""));
    take_list(root, &["terminalAllowlist"], entries, &|prefix| {
        grant(&format!("the command {}", shown(prefix)), "", risk_of_prefix(prefix))
    });
    take_list(root, &["mcpAllowlist"], entries, &|tool| grant(&format!("the MCP tool {}", shown(tool)), "", None));
}

/// VS Code approves a command that matches a `true` and no `false`. A `null` takes a built-in rule away, which may be either.
pub fn take_editor_approvals(root: &mut Value, entries: &mut Vec<Entry>) {
    let mut add = |list: String, what: String, flag: &Value, risk| {
        let meaning = match flag.as_bool().or(flag.get("approve").and_then(Value::as_bool).filter(|it| *it)) {
            Some(true) => grant(&what, "", risk),
            Some(false) => Meaning { action: format!("asks before it uses {what}"), ..denial(&what, "") },
            None => return false,
        };
        entries.push(Entry::new(list, flag.clone(), meaning));
        true
    };
    for above in [&[][..], &["settings"][..], &["customizations", "vscode", "settings"][..]] {
        let path = |key: &'static str| [above, &[key][..]].concat();
        for key in ["chat.tools.autoApprove", "chat.tools.global.autoApprove"] {
            let path = path(key);
            root.take(&path, &mut |flag| add(path.join("."), "any tool".to_owned(), flag, Some(Risk::AnyCode)));
        }
        let path = path("chat.tools.terminal.autoApprove");
        root.take(&path, &mut |rules| {
            rules.take_entries(|command, flag| {
                let is_any = ["/.*/", "/^.*$/", "/.+/", "/./"].contains(&command);
                let risk = if is_any { Some(Risk::AnyCode) } else { risk_of_prefix(command) };
                add(format!("{} {command}", path.join(".")), format!("the command {}", shown(command)), flag, risk)
            })
        });
    }
}

/// The lines of a file such as `.cursorignore`, of which the last that matches wins.
pub fn ignored_paths(text: &str) -> Vec<Entry> {
    let (mut entries, mut start) = (Vec::new(), 0);
    for line in text.split('\n') {
        let range = start..start + line.len();
        start = range.end + 1;
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        let (kind, action) = match line.strip_prefix('!') {
            // Cline reads further patterns from another file.
            Some(rest) if rest.starts_with("include ") => (EntryKind::Guard, format!("follows {}", shown(line))),
            Some(pattern) => (EntryKind::Grant, format!("sees {}, though another line hides it", shown(pattern))),
            None => (EntryKind::Restriction, format!("hides {} from the model", shown(line))),
        };
        let meaning = Meaning::new(kind, shown(line), action);
        entries.push(Entry { is_ordered: true, ..Entry::of_text(line, "", &range, meaning) });
    }
    entries
}
