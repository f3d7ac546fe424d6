//! Records what the translation leaves out of a `config.toml`: settings that start programs or give approvals, and all
//! other keys.

use polc_core::policy::{Effect, EntryKind, Loss, Meaning, Risk, Unmodelled, Verb};
use polc_syntax::ast::{Selector, With};
use polc_syntax::build::select;
use polc_syntax::text::quote;

use super::settings::{Setting, render_key};
use crate::layers::Layer;
use crate::programs;
use crate::reader::Reader;
use crate::selectors::{any_program, any_request};
use crate::srt::as_written::shown_except;
use crate::srt::types::members;
use crate::tree::Value;

/// The only keys whose change a diff ignores: the choice of model, appearance, descriptions and timeouts. `*` stands
/// for any one name.
#[rustfmt::skip]
const COSMETIC: &[&[&str]] = &[
    &["$schema"], &["model"], &["review_model"], &["model_reasoning_effort"], &["plan_mode_reasoning_effort"],
    &["model_reasoning_summary"], &["model_verbosity"], &["model_context_window"], &["model_auto_compact_token_limit"],
    &["service_tier"], &["personality"], &["hide_agent_reasoning"], &["show_raw_agent_reasoning"], &["file_opener"],
    &["suppress_unstable_features_warning"],
    &["tui", "theme"], &["tui", "animations"], &["tui", "alternate_screen"], &["tui", "show_tooltips"],
    &["tui", "status_line"], &["tui", "terminal_title"], &["tui", "notifications"],
    &["permissions", "*", "description"], &["agents", "*", "description"], &["agents", "*", "nickname_candidates"],
    &["agents", "max_threads"], &["agents", "max_depth"], &["developer_instructions"], &["project_doc_max_bytes"],
    &["mcp_servers", "*", "startup_timeout_sec"], &["mcp_servers", "*", "startup_timeout_ms"],
    &["mcp_servers", "*", "tool_timeout_sec"], &["notice", "model_migrations", "*"],
    &["features", "fast_mode"], &["features", "personality"], &["features", "prevent_idle_sleep"],
    &["features", "enable_request_compression"],
];

/// The keys that say nothing while they have these values, which are their defaults.
#[rustfmt::skip]
const DEFAULTS: &[(&[&str], &str)] = &[
    (&["model_provider"], "\"openai\""), (&["features", "multi_agent"], "true"), (&["features", "shell_tool"], "true"),
    (&["features", "shell_snapshot"], "true"), (&["features", "unified_exec"], "true"), (&["features", "hooks"], "true"),
    (&["features", "codex_hooks"], "true"),
];
const HOOK_SWITCHES: [&str; 2] = ["hooks", "codex_hooks"];
/// The features that only give the agent tools, and those tools.
const TOOL_FEATURES: [(&str, &str); 2] = [("multi_agent", "subagents"), ("shell_tool", "its shell")];

polc_syntax::words! {
    enum Reviewer { User = "user", Model = "auto_review", Guardian = "guardian_subagent" }
}

/// Makes a diff compare each value in `setting` that is neither handled nor cosmetic. `path` is the keys that lead to
/// `setting`.
pub(crate) fn compare_the_rest<'n>(layers: &mut [Layer], setting: &Setting<'n>, path: &mut Vec<&'n str>) {
    for child in setting.children() {
        path.push(child.name);
        compare_the_rest(layers, child, path);
        path.pop();
    }
    if path.is_empty() || setting.children().next().is_some() || !setting.is_table() && is_cosmetic(path) {
        return;
    }
    if has_default(setting, path) {
        return;
    }
    let keys: Vec<String> = path.iter().map(|key| render_key(key)).collect();
    // A table may be merged from several layers, and only the highest of them reports its key.
    let holds_secrets = |key: &str| layers.iter().any(|layer| layer.reader.holds_secrets(key));
    let is_secret = path.iter().any(|key| holds_secrets(key));
    let what = format!("{} = {}", keys.join("."), setting.render(is_secret));
    let reader = setting.location.reader(layers);
    if !setting.is_handled() {
        reader.with_meaning(disabled_tool(setting, path), |reader| {
            reader.record_unmodelled(setting.location.node, Verb::Run, Loss::Behaviour, what);
        });
    } else if reader.spend(what.len(), setting.location.node).is_some() {
        reader.record_modelled(what);
    }
}

pub(crate) fn has_default(setting: &Setting, path: &[&str]) -> bool {
    DEFAULTS.iter().any(|(keys, value)| *keys == path && setting.render(false) == *value)
}

fn disabled_tool(setting: &Setting, path: &[&str]) -> Option<Meaning> {
    let (_, tool) = TOOL_FEATURES.into_iter().find(|(name, _)| path == ["features", *name])?;
    (setting.render(false) == "false")
        .then(|| Meaning::new(EntryKind::Restriction, tool, format!("has {tool} switched off")))
}

fn is_cosmetic(path: &[&str]) -> bool {
    let path = if let ["profiles", _, rest @ ..] = path { rest } else { path };
    let matches = |pattern: &&[&str]| {
        pattern.len() == path.len() && pattern.iter().zip(path).all(|(wanted, key)| *wanted == "*" || wanted == key)
    };
    COSMETIC.iter().any(matches)
}

/// `hooks` are those of each layer, since Codex runs them all. The rest of the configuration is translated already.
pub fn report(layers: &mut [Layer], config: &Setting, hooks: &[Setting]) {
    for hooks in hooks {
        // `state` only records which hooks are trusted or turned off.
        let has_handlers = hooks.children().any(|event| event.name != "state");
        let mut upper_bound = if has_handlers { any_program() } else { Vec::new() };
        if hooks.get("PermissionRequest").is_some() {
            upper_bound.extend(asked(layers));
        }
        let handlers = handlers(hooks.location.reader(layers), hooks);
        hooks.location.reader(layers).with_parts(handlers, |reader| report_setting(reader, "", hooks, &upper_bound));
    }
    if let Some(notify) = config.get("notify") {
        let upper_bound = if notify.describe() == "[]" { Vec::new() } else { any_program() };
        let meaning = programs::command_line(notify.node()).map(|command| programs::helper("notify", Some(command)));
        notify.location.reader(layers).with_meaning(meaning, |reader| report_setting(reader, "", notify, &upper_bound));
    }
    let is_any_enabled =
        |table: &Setting| table.children().any(|it| it.get("enabled").and_then(Setting::peek) != Some("false"));
    let program_with_tools =
        || any_program().into_iter().chain([select(&[Verb::Call], ["mcp__*"])]).collect::<Vec<_>>();
    for (key, upper_bound) in
        [("apps", vec![select(&[Verb::Call], ["mcp__codex_apps__*"])]), ("plugins", program_with_tools())]
    {
        if let Some(table) = config.get(key) {
            let parts = (key == "plugins" && table.is_table()).then(|| plugins(layers, table));
            let upper_bound = if is_any_enabled(table) { &upper_bound[..] } else { &[] };
            table.location.reader(layers).with_parts(parts, |reader| report_setting(reader, "", table, upper_bound));
        }
    }
    for role in config.get("agents").into_iter().flat_map(Setting::children) {
        if let Some(file) = role.get("config_file") {
            let what = format!("the settings of the subagent {}, in {}", quote(role.name), file.describe());
            let subject = format!("the subagent {}", quote(role.name));
            let action = format!("can start {subject}, which has settings of its own");
            file.location.reader(layers).with_meaning(Meaning::new(EntryKind::Grant, subject, action), |reader| {
                reader.unmodelled_grant(file.location.node, Verb::Call, what, &program_with_tools());
            });
        }
    }
    for provider in config.get("model_providers").into_iter().flat_map(Setting::children) {
        let prefix = format!("model_providers.{}.", render_key(provider.name));
        // `auth` is a command that gives a token.
        for (key, upper_bound) in [("auth", any_program()), ("base_url", Vec::new())] {
            if let Some(setting) = provider.get(key) {
                let path = format!("{prefix}{key}");
                let meaning = match setting.peek() {
                    Some(url) => {
                        let action = format!("can send its prompts to {}", quote(&crate::tokens::redacted(url)));
                        Meaning::new(EntryKind::Grant, quote(&path), action).with_risk(Risk::WayOut)
                    }
                    None => programs::helper(&path, programs::command_line(setting.node())),
                };
                let reader = setting.location.reader(layers);
                reader.with_meaning(meaning, |reader| report_setting(reader, &prefix, setting, &upper_bound));
            }
        }
    }
    if let Some(setting) = config.get("auto_review") {
        report_setting(setting.location.reader(layers), "", setting, &[]);
    }
    if let Some(table) = config.get("projects") {
        let parts = table.is_table().then(|| projects(layers, table));
        table.location.reader(layers).with_parts(parts, |reader| report_setting(reader, "", table, &[]));
    }
    report_hook_switches(layers, config);
    report_reviewer(layers, config);
}

fn report_setting(reader: &mut Reader, prefix: &str, setting: &Setting, upper_bound: &[Selector]) {
    let what = format!("`{prefix}{}` = {}", setting.name, setting.describe());
    if upper_bound.is_empty() {
        reader.unmodelled(setting.location.node, Verb::Call, Loss::Behaviour, what);
    } else {
        reader.unmodelled_grant(setting.location.node, Verb::Call, what, upper_bound);
    }
}

/// An entry for each handler of one layer's `hooks`. `None` if the table holds anything else.
fn handlers(reader: &Reader, hooks: &Setting) -> Option<Vec<Unmodelled>> {
    let mut entries = Vec::new();
    for event in hooks.children() {
        let Value::List(groups) = &event.node().value else { return None };
        for group in groups {
            let matcher = group.entry("matcher").and_then(|(_, matcher)| matcher.as_text()).unwrap_or_default();
            let selection = shown_except(reader, group, |key| key == "hooks");
            for handler in Some(group.entry("hooks")?.1.items()).filter(|handlers| !handlers.is_empty())? {
                members(handler).first()?;
                let meaning = programs::hook(event.name, matcher, handler);
                let settings = shown_except(reader, handler, |key| programs::is_cosmetic_in_hook(key, &meaning));
                let what = format!("the {} hook {selection}: {settings}", render_key(event.name));
                entries.push(Unmodelled::new(reader.span(programs::main_value(handler)), what, Some(meaning)));
            }
        }
    }
    hooks.is_table().then_some(entries)
}

fn plugins(layers: &mut [Layer], table: &Setting) -> Vec<Unmodelled> {
    let entry = |plugin: &Setting| {
        let what = format!("plugins.{} = {}", render_key(plugin.name), plugin.describe());
        let mut meaning = programs::plugin(plugin.name);
        if plugin.get("enabled").and_then(Setting::peek) == Some("false") {
            meaning =
                Meaning::new(EntryKind::Restriction, &meaning.subject, format!("is forbidden {}", meaning.subject));
        }
        Unmodelled::new(plugin.location.reader(layers).span(plugin.location.node), what, Some(meaning))
    };
    table.children().map(entry).collect()
}

fn projects(layers: &mut [Layer], table: &Setting) -> Vec<Unmodelled> {
    let entry = |project: &Setting| {
        let (subject, value) = (format!("the project {}", quote(project.name)), project.describe());
        let meaning = match value.as_str() {
            r#"{trust_level = "trusted"}"# => {
                let action = format!("trusts {subject}, and loads its settings, hooks and servers");
                Some(Meaning::new(EntryKind::Grant, &subject, action).with_risk(Risk::AnyCode))
            }
            r#"{trust_level = "untrusted"}"# => {
                Some(Meaning::new(EntryKind::Restriction, &subject, format!("distrusts {subject}")))
            }
            _ => None,
        };
        let what = format!("projects.{} = {value}", render_key(project.name));
        Unmodelled::new(project.location.reader(layers).span(project.location.node), what, meaning)
    };
    table.children().map(entry).collect()
}

/// Hooks are on by default, and the feature has two names.
fn report_hook_switches(layers: &mut [Layer], config: &Setting) {
    let switches = HOOK_SWITCHES.into_iter().filter_map(|key| config.get("features")?.get(key));
    if switches.clone().any(|switch| switch.render(false) != "true") {
        for switch in switches {
            report_setting(switch.location.reader(layers), "features.", switch, &[]);
        }
    }
}

fn report_reviewer(layers: &mut [Layer], config: &Setting) {
    let Some(reviewer) = config.get("approvals_reviewer") else { return };
    if reviewer.word(layers).is_some_and(|who: Reviewer| who != Reviewer::User) {
        let (what, upper_bound) = ("that a model gives the approvals in the user's place", asked(layers));
        let meaning = Meaning::new(EntryKind::Grant, "the reviewer", "has a model answer its permission prompts");
        reviewer.location.reader(layers).with_meaning(meaning.with_risk(Risk::LostGuard), |reader| {
            reader.unmodelled_grant_under_denials(reviewer.location.node, Verb::Run, what.to_owned(), &upper_bound);
        });
    }
}

/// Selectors for the requests that the translation asks the user about.
fn asked(layers: &[Layer]) -> Vec<Selector> {
    let mut selectors = Vec::new();
    for rule in layers.iter().flat_map(|layer| layer.reader.rules()) {
        if rule.with.as_ref().is_some_and(|with| with.value == With::Approval) {
            selectors.push(rule.selector.clone());
        } else if rule.effect == Effect::Ask {
            // Only a prefix rule becomes an `ask`.
            selectors.push(any_request(Verb::Run));
        }
    }
    selectors.sort_by_cached_key(Selector::to_string);
    selectors.dedup();
    selectors
}
