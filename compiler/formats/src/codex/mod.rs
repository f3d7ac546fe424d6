//! Reads Codex's `config.toml` and `.rules` files, with the meaning that Codex 0.177 gives them.

mod approvals;
mod commands;
mod environment;
mod files;
mod keys;
mod network;
mod recognition;
mod rules;
mod sandbox;
mod settings;
mod starlark;
mod tools;
mod unmodelled;

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::build::{allow, select};
use polc_syntax::text;

use self::approvals::Approvals;
use self::keys::{DIRECTORIES, DISTINCTIVE_KEYS, OTHER_KEYS};
pub use self::recognition::{is_config, is_rules};
use self::rules::Rules;
use self::sandbox::Sandbox;
use self::settings::{Location, Setting};
use crate::format::Format;
use crate::layers::{File, Layer};
use crate::selectors::{READ_WRITE, READ_WRITE_EXEC, any_program, any_request};
use crate::toml;
use crate::tree::Node;

/// Codex drops these from a project's file, so that a repository cannot choose where credentials go.
#[rustfmt::skip]
const IGNORED_IN_PROJECTS: &[&str] = &[
    "apps_mcp_product_sku", "chatgpt_base_url", "experimental_realtime_webrtc_call_base_url",
    "experimental_realtime_ws_base_url", "model_provider", "model_providers", "notify", "openai_base_url", "otel",
    "profile", "profiles", "responses_api_metadata",
];

/// A file's rank: the machine's files are lowest, then the user's, then a project's. At each level, rules outrank
/// settings.
pub fn precedence(file: &File) -> u8 {
    let level = DIRECTORIES.iter().take_while(|directory| !path::is_within(&file.path, directory)).count();
    2 * level as u8 + u8::from(file.format == Format::CodexRules)
}

pub fn read(layers: &mut [Layer]) {
    let (mut configs, mut calls) = (Vec::new(), Vec::new());
    for (layer, Layer { file, reader }) in layers.iter_mut().enumerate() {
        if file.format == Format::CodexRules {
            calls.extend(starlark::parse(reader, &file.text).map(|calls| (layer, calls)));
            continue;
        }
        let Some(root) = toml::parse(reader, &file.text) else { continue };
        if recognition::is_something_else(&file.path, &root) {
            let help = "of TOML files, polc reads Codex's `config.toml` only";
            reader.invalid::<()>(&Node::at(0..0), "this is not a configuration of Codex", help);
        } else {
            configs.push((layer, *file, root));
        }
    }
    let mut rules = Rules::default();
    for (layer, calls) in &calls {
        rules.add(layers, *layer, calls);
    }
    let (mut settings, mut hooks) = (Vec::new(), Vec::new());
    for (layer, file, root) in &configs {
        let mut config = Setting::new(*layer, &file.text, root, root);
        if recognition::is_of_project(&file.path) {
            drop_ignored_keys(layers, &mut config);
        }
        check_key_positions(layers, &config);
        hooks.extend(config.remove("hooks"));
        settings.push(config);
    }
    let config = settings.into_iter().reduce(Setting::merged_under);

    let start = Node::at(0..0);
    let approvals = Approvals::read(layers, config.as_ref(), Location { layer: layers.len() - 1, node: &start });
    let commands = allow(any_request(Verb::Run));
    approvals
        .location
        .imply(layers, if approvals.asks_for_every_command { commands.with_approval() } else { commands });
    commands::translate(layers, &rules, &approvals);
    let Some(config) = &config else { return network::translate_rules(layers, &rules) };

    let Some(sandbox) = Sandbox::read(layers, config) else { return };
    files::translate(layers, &sandbox.paths);
    if !sandbox.is_absent {
        // The sandbox has a /dev of its own, whatever the entries say.
        sandbox.location.imply(layers, allow(select(READ_WRITE, ["/dev/null"])));
    }
    let has_proxy = network::translate(layers, config, &sandbox, &rules);
    if has_proxy && !approvals.never_asks && !approvals.asks_to_leave_sandbox {
        // No granular switch stops the proxy from asking about a host that is not listed.
        approvals.location.imply(layers, allow(select(&[Verb::Connect], ["**:*"])).with_approval());
    }
    if approvals.asks_to_leave_sandbox && !sandbox.is_absent {
        let files = [select(READ_WRITE_EXEC, ["/"])];
        for selector in files.into_iter().chain(network::everything()).chain([any_request(Verb::Syscall)]) {
            approvals.location.imply(layers, allow(selector).with_approval());
        }
    }
    environment::translate(layers, config);
    let is_unchecked = sandbox.is_absent && approvals.never_asks;
    tools::translate(layers, config, is_unchecked);
    // The translation allows every command anyway, so no answer shows that this last prompt is gone.
    let what = "that with full access and `never`, Codex does not ask about the commands that it takes for dangerous";
    let upper_bound = Vec::from_iter(is_unchecked.then(|| any_request(Verb::Run)));
    approvals.location.reader(layers).subsumed_grant(approvals.location.node, what, &upper_bound);
    check_profile(layers, config);
    unmodelled::report(layers, config, &hooks);
    unmodelled::compare_the_rest(layers, config, &mut Vec::new());
}

fn drop_ignored_keys(layers: &mut [Layer], config: &mut Setting) {
    for setting in IGNORED_IN_PROJECTS.iter().filter_map(|key| config.remove(key)) {
        if unmodelled::has_default(&setting, &[setting.name]) {
            continue;
        }
        let message = format!("Codex ignores `{}` in a project's file", setting.name);
        setting.ignored(layers, message, "it counts only in the user's or the machine's `config.toml`");
        unmodelled::compare_the_rest(layers, &setting, &mut vec![setting.name]);
    }
}

/// Reports the keys that were meant to restrict something, and that are misspelt or in the wrong table.
fn check_key_positions(layers: &mut [Layer], config: &Setting) {
    let known = [DISTINCTIVE_KEYS, OTHER_KEYS].concat();
    for setting in config.children() {
        let name = setting.name;
        if sandbox::WORKSPACE_WRITE_KEYS.contains(&name) {
            setting.location.ineffective(
                layers,
                format!("Codex ignores `{name}` here"),
                "put it in `[sandbox_workspace_write]`",
            );
        } else if ["sandbox", "ask_for_approval", "approval_mode"].contains(&name)
            || !known.contains(&name) && text::nearest(name, known.iter().copied()).is_some()
        {
            setting.report_ignored(layers, &known);
        } else if name != "profiles" && !known.contains(&name) || name == "mcp_servers" {
            check_nested(layers, setting);
        }
    }
}

/// In TOML, a key that is written after a table's header belongs to that table.
fn check_nested(layers: &mut [Layer], table: &Setting) {
    for child in table.children() {
        if ["approval_policy", "default_permissions", "sandbox_mode"].contains(&child.name) {
            let message = format!("Codex ignores `{}` in the table `{}`", child.name, text::shorten(table.name, 80));
            child.location.ineffective(layers, message, "move it above the first `[table]` of the file");
        } else {
            check_nested(layers, child);
        }
    }
}

/// Warns of `profile`. Earlier releases chose among `[profiles]` with it, and there the profile can undo any setting.
fn check_profile(layers: &mut [Layer], config: &Setting) {
    let Some(choice) = config.get("profile") else { return };
    let help = "move that profile's settings to the top level; polc does not apply them";
    choice.ignored(layers, "Codex 0.177 refuses to start with `profile` set", help);
    choice.location.possible_grant(layers, format!("the profile {}", choice.render(false)), &any_program());
}
