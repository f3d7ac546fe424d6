//! Codex's `config.toml` and `.rules` files, with the meaning that Codex 0.177 gives them.

mod commands;
mod environment;
mod files;
mod network;
mod recognition;
mod rules;
mod sandbox;
mod settings;
mod starlark;
mod tools;
mod unmodelled;

use polc_core::pattern::path;
use polc_syntax::text;

pub use self::recognition::{is_config, is_rules};
use self::rules::Rules;
use self::sandbox::Sandbox;
use self::settings::{Place, Setting};
use super::layers::{File, Layer};
use super::reader::any_program;
use super::tree::Node;
use super::{Format, toml};

/// The top-level keys that bear on permissions, and that few other programs' settings have.
#[rustfmt::skip]
const TELLING_KEYS: &[&str] = &[
    "approval_policy", "approvals_reviewer", "default_permissions", "sandbox_mode", "sandbox_workspace_write",
    "shell_environment_policy",
];
/// Where the machine's files are, and the user's.
const DIRECTORIES: [&str; 2] = ["/etc/codex", "~/.codex"];
const OTHER_KEYS: &[&str] = &["permissions", "mcp_servers", "web_search"];
/// Codex drops these from a project's file, so that a repository cannot choose where credentials go.
#[rustfmt::skip]
const IGNORED_IN_PROJECTS: &[&str] = &[
    "apps_mcp_product_sku", "chatgpt_base_url", "experimental_realtime_webrtc_call_base_url",
    "experimental_realtime_ws_base_url", "model_provider", "model_providers", "notify", "openai_base_url", "otel",
    "profile", "profiles", "responses_api_metadata",
];

/// The machine's files lie beneath the user's, and those beneath a project's. In each, rules come after settings.
pub fn precedence(file: &File) -> u8 {
    let level = DIRECTORIES.iter().take_while(|directory| !path::is_within(&file.place, directory)).count();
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
        if recognition::is_something_else(&file.place, &root) {
            let help = "of TOML files, polc reads Codex's `config.toml` only";
            reader.invalid::<()>(&Node::at(0..0), "this is not a configuration of Codex", help);
        } else {
            configs.push((layer, *file, root));
        }
    }
    let mut rules = Rules::default();
    calls.iter().for_each(|(layer, calls)| rules.add(layers, *layer, calls));
    let (mut settings, mut hooks) = (Vec::new(), Vec::new());
    for (layer, file, root) in &configs {
        let mut config = Setting::new(*layer, &file.text, root, root);
        if recognition::is_of_project(&file.place) {
            drop_ignored_keys(layers, &mut config);
        }
        check_places(layers, &config);
        hooks.extend(config.remove("hooks"));
        settings.push(config);
    }
    let config = settings.into_iter().reduce(Setting::beneath);

    let start = Node::at(0..0);
    let approvals = Approvals::read(layers, config.as_ref(), Place { layer: layers.len() - 1, node: &start });
    let asked = if approvals.asks_for_every_command { " with approval" } else { "" };
    approvals.place.imply(layers, format!("allow run \"**\"{asked}"));
    commands::translate(layers, &rules, &approvals);
    let Some(config) = &config else { return network::translate_rules(layers, &rules) };

    let Some(sandbox) = Sandbox::read(layers, config) else { return };
    files::translate(layers, &sandbox.paths);
    if !sandbox.is_absent {
        // The sandbox has a /dev of its own, whatever the entries say.
        sandbox.place.imply(layers, r#"allow read, write "/dev/null""#.to_owned());
    }
    let has_proxy = network::translate(layers, config, &sandbox, &rules);
    if has_proxy && !approvals.never_asks && !approvals.asks_to_leave_sandbox {
        // No granular switch stops the proxy from asking about a host that is not listed.
        approvals.place.imply(layers, r#"allow connect "**:*" with approval"#.to_owned());
    }
    if approvals.asks_to_leave_sandbox && !sandbox.is_absent {
        let grants = ["allow read, write, exec \"/\""].into_iter().chain(network::EVERYTHING);
        let grants = grants.chain(["allow syscall @all"]);
        approvals.place.imply(layers, grants.map(|grant| format!("{grant} with approval\n")).collect());
    }
    environment::translate(layers, config);
    let is_unchecked = sandbox.is_absent && approvals.never_asks;
    tools::translate(layers, config, is_unchecked);
    // The model allows every command anyway, so no answer shows that this last prompt is gone.
    let what = "that with full access and `never`, Codex does not ask about the commands that it takes for dangerous";
    let reach = Vec::from_iter(is_unchecked.then(|| r#"run "**""#.to_owned()));
    approvals.place.reader(layers).subsumed_grant(approvals.place.node, what, &reach);
    check_profile(layers, config);
    unmodelled::report(layers, config, &hooks);
    unmodelled::compare_the_rest(layers, config, &mut Vec::new());
}

fn drop_ignored_keys(layers: &mut [Layer], config: &mut Setting) {
    for setting in IGNORED_IN_PROJECTS.iter().filter_map(|key| config.remove(key)) {
        let message = format!("Codex ignores `{}` in a project's file", setting.name);
        setting.ignored(layers, message, "it counts only in the user's or the machine's `config.toml`");
        unmodelled::compare_the_rest(layers, &setting, &mut vec![setting.name]);
    }
}

/// Reports the keys that were meant to restrict something and that Codex does not read where they stand.
fn check_places(layers: &mut [Layer], config: &Setting) {
    let known = [TELLING_KEYS, OTHER_KEYS].concat();
    for setting in config.children() {
        let name = setting.name;
        if sandbox::WORKSPACE_WRITE_KEYS.contains(&name) {
            setting.place.ineffective(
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
            child.place.ineffective(layers, message, "move it above the first `[table]` of the file");
        } else {
            check_nested(layers, child);
        }
    }
}

/// Earlier releases chose among `[profiles]` with `profile`. In those, the profile can undo any setting.
fn check_profile(layers: &mut [Layer], config: &Setting) {
    let Some(choice) = config.get("profile") else { return };
    let help = "move that profile's settings to the top level; polc does not apply them";
    choice.ignored(layers, "Codex 0.177 refuses to start with `profile` set", help);
    choice.place.possible_grant(layers, format!("the profile {}", choice.spell(false)), &any_program());
}

polc_syntax::words! {
    enum ApprovalPolicy { OnRequest = "on-request", OnFailure = "on-failure", Never = "never", Untrusted = "untrusted" }
}

/// When Codex turns to its user. Where it may not, it refuses.
struct Approvals<'n> {
    place: Place<'n>,
    asks_for_rules: bool,
    asks_to_leave_sandbox: bool,
    asks_for_every_command: bool,
    never_asks: bool,
}

impl<'n> Approvals<'n> {
    fn read(layers: &mut [Layer], config: Option<&Setting<'n>>, start: Place<'n>) -> Self {
        let stated = config.and_then(|config| config.get("approval_policy"));
        let policy = stated.filter(|stated| !stated.is_table()).and_then(|stated| stated.word(layers));
        let never_asks = policy == Some(ApprovalPolicy::Never);
        let mut approvals = Self {
            place: stated.map_or(start, |stated| stated.place),
            asks_for_rules: !never_asks,
            asks_to_leave_sandbox: !never_asks,
            asks_for_every_command: policy == Some(ApprovalPolicy::Untrusted),
            never_asks,
        };
        if approvals.asks_for_every_command {
            let help = "use `on-request`; polc asks for every command that no rule allows";
            approvals.place.ineffective(layers, "Codex 0.177 refuses to start with `untrusted`", help);
        }
        if let Some(table) = stated.filter(|stated| stated.is_table()) {
            approvals.read_granular(layers, table);
        }
        approvals
    }

    fn read_granular(&mut self, layers: &mut [Layer], table: &Setting) -> Option<()> {
        let keys = ["sandbox_approval", "rules", "mcp_elicitations", "request_permissions", "skill_approval"];
        let is_complete = |granular: &&Setting| keys[..3].iter().all(|key| granular.get(key).is_some());
        let Some(granular) = table.get("granular").filter(is_complete) else {
            return table
                .place
                .refuse(layers, "a table here without `granular.sandbox_approval`, `.rules` and `.mcp_elicitations`");
        };
        granular.check_keys(layers, &keys);
        let [sandbox, rules, permissions, skills] =
            ["sandbox_approval", "rules", "request_permissions", "skill_approval"]
                .map(|key| granular.switched_on(layers, key).is_some());
        (self.asks_for_rules, self.asks_to_leave_sandbox) = (rules, sandbox || permissions || skills);
        Some(())
    }
}
