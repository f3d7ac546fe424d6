//! Records what the translation leaves out of a `config.toml`: settings that start programs or give approvals, and all
//! other keys.

use polc_core::policy::{Effect, Loss, Verb};
use polc_syntax::ast::{Selector, With};
use polc_syntax::build::select;
use polc_syntax::text::quote;

use super::settings::{Setting, render_key};
use crate::layers::Layer;
use crate::selectors::{any_program, any_request};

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
    &["permissions", "*", "description"],
    &["mcp_servers", "*", "startup_timeout_sec"], &["mcp_servers", "*", "startup_timeout_ms"],
    &["mcp_servers", "*", "tool_timeout_sec"],
];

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
    let keys: Vec<String> = path.iter().map(|key| render_key(key)).collect();
    // A table may be merged from several layers, and only the highest of them reports its key.
    let holds_secrets = |key: &str| layers.iter().any(|layer| layer.reader.holds_secrets(key));
    let is_secret = path.iter().any(|key| holds_secrets(key));
    let what = format!("{} = {}", keys.join("."), setting.render(is_secret));
    let reader = setting.location.reader(layers);
    if !setting.is_handled() {
        reader.record_unmodelled(setting.location.node, Verb::Run, Loss::Behaviour, what);
    } else if reader.spend(what.len(), setting.location.node).is_some() {
        reader.record_modelled(what);
    }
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
        report_setting(layers, "", hooks, &upper_bound);
    }
    if let Some(notify) = config.get("notify") {
        let upper_bound = if notify.describe() == "[]" { Vec::new() } else { any_program() };
        report_setting(layers, "", notify, &upper_bound);
    }
    let is_any_enabled =
        |table: &Setting| table.children().any(|it| it.get("enabled").and_then(Setting::peek) != Some("false"));
    let program_with_tools =
        || any_program().into_iter().chain([select(&[Verb::Call], ["mcp__*"])]).collect::<Vec<_>>();
    for (key, upper_bound) in
        [("apps", vec![select(&[Verb::Call], ["mcp__codex_apps__*"])]), ("plugins", program_with_tools())]
    {
        if let Some(table) = config.get(key) {
            report_setting(layers, "", table, if is_any_enabled(table) { &upper_bound } else { &[] });
        }
    }
    for role in config.get("agents").into_iter().flat_map(Setting::children) {
        if let Some(file) = role.get("config_file") {
            let what = format!("the settings of the subagent {}, in {}", quote(role.name), file.describe());
            file.location.unmodelled_grant(layers, Verb::Call, what, &program_with_tools());
        }
    }
    for provider in config.get("model_providers").into_iter().flat_map(Setting::children) {
        let prefix = format!("model_providers.{}.", render_key(provider.name));
        // `auth` is a command that gives a token.
        for (key, upper_bound) in [("auth", any_program()), ("base_url", Vec::new())] {
            if let Some(setting) = provider.get(key) {
                report_setting(layers, &prefix, setting, &upper_bound);
            }
        }
    }
    for setting in ["auto_review", "projects"].into_iter().filter_map(|key| config.get(key)) {
        report_setting(layers, "", setting, &[]);
    }
    for switch in ["hooks", "codex_hooks"].into_iter().filter_map(|key| config.get("features")?.get(key)) {
        report_setting(layers, "features.", switch, &[]);
    }
    report_reviewer(layers, config);
}

fn report_setting(layers: &mut [Layer], prefix: &str, setting: &Setting, upper_bound: &[Selector]) {
    let what = format!("`{prefix}{}` = {}", setting.name, setting.describe());
    if upper_bound.is_empty() {
        setting.location.unmodelled(layers, Verb::Call, Loss::Behaviour, what);
    } else {
        setting.location.unmodelled_grant(layers, Verb::Call, what, upper_bound);
    }
}

fn report_reviewer(layers: &mut [Layer], config: &Setting) {
    let Some(reviewer) = config.get("approvals_reviewer") else { return };
    if reviewer.word(layers).is_some_and(|who: Reviewer| who != Reviewer::User) {
        let (what, upper_bound) = ("that a model gives the approvals in the user's place", asked(layers));
        reviewer.location.reader(layers).unmodelled_grant_under_denials(
            reviewer.location.node,
            Verb::Run,
            what.to_owned(),
            &upper_bound,
        );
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
