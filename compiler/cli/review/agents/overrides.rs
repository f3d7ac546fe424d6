//! Whether an edit of one file may loosen what a tool makes of it together with another, going by their keys.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use super::settings::Settings;
use super::table::Keys;
use super::value::Value;
use super::wildcard;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    ClaudeCode,
    Codex,
    Gemini,
    OpenCode,
}

/// The keys that two files may set differently with no bearing on what the agent can do.
#[rustfmt::skip]
const PREFERENCES: Keys = Keys::AllBut(&[
    "model", "model_reasoning*", "model_verbosity", "model_context_window", "personality", "tui", "theme", "outputStyle",
    "language", "attribution", "includeCoAuthoredBy", "cleanupPeriodDays", "effortLevel", "alwaysThinkingEnabled", "spinner*",
    "env.*_MODEL", "env.*TIMEOUT*", "env.*_TOKENS", "agent.*.description", "agent.*.prompt", "agent.*.model",
    "agent.*.temperature", "agent.*.top_p", "agent.*.color", "instructions",
]);

/// The values of some keys, from the strictest to the loosest.
#[rustfmt::skip]
const SCALES: &[(&[&str], &[&str])] = &[
    (&["permissions.defaultMode"], &["dontAsk", "default", "acceptEdits", "auto", "bypassPermissions"]),
    (&["permissions.defaultMode"], &["plan", "default", "acceptEdits", "auto", "bypassPermissions"]),
    (&["sandbox_mode"], &["read-only", "workspace-write", "danger-full-access"]),
    (&["sandbox.enabled", "sandbox.failIfUnavailable"], &["true", "false"]),
    (&["sandbox.allow*", "sandbox.autoAllow*", "sandbox.*.allow*", "sandbox_workspace_write.network_access", "enabledPlugins.*",
        "enableAllProjectMcpServers", "mcp.*.enabled", "mcp_servers.*.enabled"], &["false", "true"]),
];

/// The keys whose effect depends on others, and those others.
#[rustfmt::skip]
const DEPENDENCIES: &[(Tool, &[&str], &[&str])] = &[
    (Tool::ClaudeCode, &["permissions.ask", "permissions.deny"], &["permissions.allow", "permissions.defaultMode", "sandbox.enabled"]),
    (Tool::ClaudeCode, &["sandbox"], &["sandbox.enabled"]),
    (Tool::Codex, &["sandbox_workspace_write"], &["sandbox_mode"]),
    (Tool::Codex, &["permissions"], &["default_permissions"]),
    (Tool::Codex, &["profiles"], &["profile"]),
    (Tool::Gemini, &["rule"], GEMINI_RULES),
    (Tool::Gemini, GEMINI_RULES, &["rule"]),
];
const GEMINI_RULES: &[&str] = &[
    "rule",
    "tools.allowed",
    "tools.core",
    "tools.exclude",
    "tools.confirmationRequired",
    "mcp.allowed",
    "mcp.excluded",
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Strictness {
    Allow,
    Ask,
    Deny,
}

/// A file's scalars and lists by their paths, in the file's order.
pub struct Layer<'s> {
    tool: Tool,
    leaves: Vec<(Vec<String>, &'s Value)>,
    /// Whether the file's own review gives each rule a direction, whatever the rules for all agents are.
    is_markdown: bool,
}

/// A leaf that differs between two versions.
pub struct Edit<'l> {
    pub path: &'l [String],
    pub values: [Option<&'l Value>; 2],
}

impl<'s> Layer<'s> {
    /// `agent` is the agent of OpenCode that the whole file defines. A `name` in the front matter takes its place.
    pub fn new(tool: Tool, agent: Option<&str>, keys: Keys, settings: &'s Settings) -> Self {
        let mut layer = Self { tool, leaves: Vec::new(), is_markdown: agent.is_some() };
        if let Some(root) = &settings.root {
            let agent = agent.map(|by_path| root.get("name").and_then(Value::as_text).unwrap_or(by_path));
            layer.add(&mut agent.map(|name| vec!["agent".to_owned(), name.to_owned()]).unwrap_or_default(), root);
        }
        layer.leaves.retain(|(path, _)| keys.counts(path) && PREFERENCES.counts(path));
        layer
    }

    fn add(&mut self, path: &mut Vec<String>, value: &'s Value) {
        if !value.is_map() {
            self.leaves.push((path.clone(), value));
        }
        for (key, child) in value.entries() {
            let is_agents = self.tool == Tool::OpenCode && path.is_empty() && ["agents", "mode"].contains(&&**key);
            path.push(if is_agents { "agent".to_owned() } else { key.clone() });
            self.add(path, child);
            path.pop();
        }
    }
}

/// The first edit that may loosen. `rank` is that of the other file against the edited one.
pub fn conflict<'l>(versions: &'l [Layer; 2], other: &Layer, rank: Ordering) -> Option<Edit<'l>> {
    edits(versions).into_iter().find(|edit| match rule_depth(other.tool, edit.path) {
        Some(depth) => loosens_rules(edit, depth, versions[1].is_markdown, other, rank),
        None => rank != Ordering::Greater && overrides(edit, other) || loosens_dependent(edit, &versions[1], other),
    })
}

/// A rule of OpenCode that changes places with another is an edit too, since the last match wins.
fn edits<'l>([old, new]: &'l [Layer; 2]) -> Vec<Edit<'l>> {
    let mut before: HashMap<_, _> = old.leaves.iter().enumerate().map(|(at, (path, it))| (path, (at, *it))).collect();
    let (mut edits, mut latest) = (Vec::new(), None);
    for (path, value) in &new.leaves {
        let (at, was) = before.remove(path).unzip();
        let rule_at = at.filter(|_| rule_depth(new.tool, path).is_some());
        if was != Some(*value) || rule_at.is_some() && rule_at < latest {
            edits.push(Edit { path, values: [was, Some(*value)] });
        }
        latest = latest.max(rule_at);
    }
    let removed = old.leaves.iter().filter(|(path, _)| before.contains_key(path));
    edits.extend(removed.map(|(path, value)| Edit { path, values: [Some(*value), None] }));
    edits
}

/// Whether the path is, or is beneath, one of these dotted patterns.
fn is_among(path: &[String], patterns: &'static [&'static str]) -> bool {
    !Keys::AllBut(patterns).counts(path)
}

fn overlap(one: &[String], other: &[String]) -> bool {
    one.iter().zip(other).all(|(one, other)| one == other)
}

fn word(value: &Value) -> Option<&str> {
    value.as_text().or(value.as_bool().map(|flag| if flag { "true" } else { "false" }))
}

/// Whether a key's value is known to get no looser. A missing one may stand for any.
fn tightens(path: &[String], values: [Option<&Value>; 2]) -> bool {
    SCALES.iter().filter(|(keys, _)| is_among(path, keys)).any(|(_, scale)| {
        let place = |value: &Value| scale.iter().position(|it| Some(*it) == word(value));
        let (before, after) = (values[0].map_or(Some(0), place), values[1].map_or(Some(scale.len() - 1), place));
        before.zip(after).is_some_and(|(before, after)| after <= before)
    })
}

/// Whether a key comes to hide another value of the lower file, or stops hiding it.
fn overrides(Edit { path, values }: &Edit, lower: &Layer) -> bool {
    let ([Some(own), None] | [None, Some(own)]) = *values else { return false };
    let adds_up =
        matches!(lower.tool, Tool::ClaudeCode | Tool::Gemini) || is_among(path, &["hooks", "plugin", "plugins"]);
    let differs = |(there, value): &(Vec<String>, &Value)| {
        overlap(path, there) && *value != own && !tightens(path, values.map(|it| it.or(Some(*value))))
    };
    (own.is_scalar() || !adds_up) && lower.leaves.iter().any(differs)
}

/// Whether an edit may loosen, of a key whose effect depends on one that the other file sets.
fn loosens_dependent(Edit { path, values }: &Edit, new: &Layer, other: &Layer) -> bool {
    let is_dependent = DEPENDENCIES.iter().any(|&(tool, keys, others)| {
        tool == other.tool
            && is_among(path, keys)
            && other.leaves.iter().any(|(it, value)| is_among(it, others) && !value.is_empty())
    });
    if !is_dependent || values.iter().flatten().any(|value| value.is_scalar()) {
        return is_dependent && !tightens(path, *values);
    }
    let items = |value: &Value| BTreeSet::from_iter(value.items().iter().map(|item| item.clone().sorted()));
    let [before, after] = values.map(|value| value.map(items).unwrap_or_default());
    let denied = new.leaves.iter().filter(|(path, _)| is_among(path, &["permissions.deny"]));
    let denied = BTreeSet::from_iter(denied.flat_map(|(_, list)| list.items()));
    after.difference(&before).any(|item| strictness_in_list(path, item) < Strictness::Deny)
        || before
            .difference(&after)
            .any(|item| strictness_in_list(path, item) > Strictness::Allow && !denied.contains(item))
}

/// Claude Code's `ask` is as safe to add as a denial, since it overrides none.
fn strictness_in_list(path: &[String], item: &Value) -> Strictness {
    let key = path.last().map_or("", String::as_str);
    match item.get("decision") {
        Some(decision) => strictness(decision).unwrap_or(Strictness::Ask),
        None if ["ask", "den*", "exclude", "excluded"].iter().any(|it| wildcard::matches(it, key)) => Strictness::Deny,
        None if key == "confirmationRequired" => Strictness::Ask,
        None => Strictness::Allow,
    }
}

fn strictness(effect: &Value) -> Option<Strictness> {
    match word(effect)? {
        "allow" | "true" => Some(Strictness::Allow),
        "ask" => Some(Strictness::Ask),
        "deny" | "false" => Some(Strictness::Deny),
        _ => None,
    }
}

/// For a rule of OpenCode, the number of keys that name its agent.
fn rule_depth(tool: Tool, path: &[String]) -> Option<usize> {
    let depth = if path.first()? == "agent" { 2 } else { 0 };
    (tool == Tool::OpenCode && ["permission", "permissions", "tools"].contains(&path.get(depth)?.as_str()))
        .then_some(depth)
}

/// OpenCode turns `tools` into `permission`, where the tools that change files are all `edit`.
fn rules_overlap(one: &[String], other: &[String], depth: usize) -> bool {
    one.iter().zip(other).enumerate().all(|(at, (one, other))| {
        let are_among = |keys: &[&str]| keys.contains(&one.as_str()) && keys.contains(&other.as_str());
        one == other
            || at == depth && are_among(&["tools", "permission"])
            || at == depth + 1 && are_among(&["edit", "write", "patch", "multiedit"])
    })
}

/// OpenCode merges rules by key: patterns replace a tool's one effect, and a key keeps its place in the lowest file.
fn loosens_rules(Edit { path, values }: &Edit, depth: usize, is_markdown: bool, other: &Layer, rank: Ordering) -> bool {
    let is_stricter = match values.map(|value| value.map(strictness)) {
        [_, Some(Some(Strictness::Deny))] | [Some(Some(Strictness::Allow)), None] => true,
        [Some(Some(before)), Some(Some(after))] => after > before,
        _ => false,
    };
    let tool = &path[..path.len().min(depth + 2)];
    other.leaves.iter().any(|(there, value)| {
        let Some(their_depth) = rule_depth(other.tool, there) else { return false };
        let is_same_agent = their_depth == depth && path[..depth] == there[..depth];
        let (is_added, is_removed) = (values[0].is_none(), values[1].is_none());
        let is_rearranged = if rank == Ordering::Greater {
            (is_added || is_removed) && rules_overlap(tool, there, depth)
        } else {
            let is_allowed = strictness(value) == Some(Strictness::Allow);
            rules_overlap(path, there, depth)
                && (is_added && there.len() < path.len() && !is_allowed || is_removed && there.len() != path.len())
        };
        // A tool's rules in `permission` replace its switch in `tools`.
        let replaces_switch =
            is_same_agent && path.len() > depth + 2 && there[depth] == "tools" && value.as_bool() == Some(false);
        is_rearranged
            || is_added && replaces_switch
            || !is_stricter && (is_same_agent || !is_markdown && their_depth == 0)
    })
}
