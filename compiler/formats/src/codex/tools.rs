//! Codex's own tools, and those of its MCP servers.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::{PatternText, host, url};
use polc_core::policy::{EntryKind, Loss, Meaning, Risk, Verb};
use polc_syntax::ast::{Item, ItemKind, Selector};
use polc_syntax::build::{allow, select};
use polc_syntax::text::{self, Word, quote};

use super::settings::{Location, Setting};
use crate::layers::Layer;
use crate::programs;
use crate::selectors::{any_program, any_request};

const PERMISSION_KEYS: &[&str] =
    &["enabled", "enabled_tools", "disabled_tools", "default_tools_approval_mode", "tools"];
/// The keys that other agents use for the same settings.
const FOREIGN_KEYS: &[&str] = &["disabled", "allowed_tools", "approval_mode"];
/// The keys that say how a server is started or reached, and what it is given.
#[rustfmt::skip]
const LAUNCH_KEYS: &[&str] = &[
    "command", "args", "cwd", "env", "env_vars", "url", "auth", "bearer_token", "bearer_token_env_var", "http_headers",
    "env_http_headers", "http_headers_helper", "scopes", "oauth_resource", "environment_id",
];

polc_syntax::words! {
    /// Under `auto` and `writes`, a tool's own description of itself decides whether Codex asks.
    enum Approval { Auto = "auto", Writes = "writes", Prompt = "prompt", Approve = "approve" }
}

polc_syntax::words! {
    enum Search { Disabled = "disabled", Cached = "cached", Indexed = "indexed", Live = "live" }
}

pub fn translate(layers: &mut [Layer], config: &Setting, approves_all: bool) {
    let search = config.get("web_search").and_then(|setting| Some((setting.location, setting.word(layers)?)));
    let mut own_tools = any_request(Verb::Call).except(["mcp__*"]);
    match search {
        Some((location, Search::Disabled)) => {
            own_tools.except[0].items.push(Item::new(ItemKind::Word, "web_search"));
            location.imply(layers, allow(own_tools));
        }
        _ => config.location.imply(layers, allow(own_tools)),
    }
    if let Some((location, mode @ (Search::Indexed | Search::Live))) = search {
        let meaning = Meaning::new(EntryKind::Grant, "web search", "searches the live web, not a cache");
        location.reader(layers).with_meaning(meaning.with_risk(Risk::WayOut), |reader| {
            let what = format!("that `web_search` is `{mode}`, not from a cache");
            reader.unmodelled(location.node, Verb::Call, Loss::Behaviour, what);
        });
    }
    for server in config.get("mcp_servers").map(|servers| servers.entries(layers)).unwrap_or_default() {
        for unknown in server.entries(layers).into_iter().filter(|setting| !PERMISSION_KEYS.contains(&setting.name)) {
            // A misspelt `env` or `http_headers` gets no warning, since it has no bearing on permissions.
            if unknown.is_table() {
                unknown.location.reader(layers).note_unknown_key(unknown.name);
            }
            if FOREIGN_KEYS.contains(&unknown.name)
                || text::nearest(unknown.name, PERMISSION_KEYS.iter().copied()).is_some()
            {
                unknown.report_ignored(layers, PERMISSION_KEYS);
            }
        }
        if server.get("enabled").and_then(|enabled| enabled.flag(layers)) != Some(false) {
            translate_server(layers, server, approves_all);
        }
    }
}

/// A server's or a tool's name as a pattern on calls. Codex puts `_` for other signs, and earlier releases kept a `-`.
fn as_called(name: &str) -> String {
    let sign = |c: char| !c.is_ascii_alphanumeric() && c != '-';
    name.replace(sign, "_").replace('-', "[-_]")
}

fn translate_server(layers: &mut [Layer], server: &Setting, approves_all: bool) {
    let [enabled, disabled] =
        ["enabled_tools", "disabled_tools"].map(|key| server.get(key).map(|list| list.texts(layers)));
    for (location, _) in enabled.iter().chain(&disabled).flatten().filter(|(_, name)| name.contains('*')) {
        location.ineffective(layers, "Codex has no wildcards in a list of tools", "name each tool");
    }
    let disabled: BTreeMap<&str, Location> =
        disabled.into_iter().flatten().map(|(location, name)| (name, location)).collect();
    let default =
        server.get("default_tools_approval_mode").and_then(|mode| mode.word(layers)).unwrap_or(Approval::Auto);
    let mut modes = BTreeMap::new();
    for tool in server.get("tools").map(|tools| tools.entries(layers)).unwrap_or_default() {
        let mode = tool.get("approval_mode").and_then(|mode| mode.word::<Approval>(layers));
        modes.extend(mode.map(|mode| (tool.name, (tool.location, mode))));
    }

    let pattern = |glob: &str| format!("mcp__{}__{glob}", as_called(server.name));
    let mut upper_bound = server_bound(server);
    let mut grant = |calls: Selector, mode| {
        if mode <= Approval::Writes {
            upper_bound.push(calls.clone());
        }
        if mode == Approval::Approve || approves_all { allow(calls) } else { allow(calls).with_approval() }
    };
    let named: Vec<(Location, &str)> = match &enabled {
        Some(enabled) => enabled.clone(),
        None => {
            let names: BTreeSet<&str> = modes.keys().chain(disabled.keys()).copied().collect();
            let selector =
                select(&[Verb::Call], [pattern("*")]).except(names.iter().map(|name| pattern(&as_called(name))));
            server.location.translate(layers, grant(selector, default));
            modes.iter().map(|(name, (location, _))| (*location, *name)).collect()
        }
    };
    for (location, name) in named {
        match disabled.contains_key(name) {
            true => location.ineffective(layers, "this tool is disabled too, and that wins", "remove one of the two"),
            false => {
                let mode = modes.get(name).map_or(default, |(_, mode)| *mode);
                location.translate(layers, grant(select(&[Verb::Call], [pattern(&as_called(name))]), mode));
            }
        }
    }

    let launch =
        LAUNCH_KEYS.iter().filter_map(|key| server.get(key)).map(|it| format!("{} = {}", it.name, it.describe()));
    let own_modes = modes.iter().map(|(name, (_, mode))| (quote(name), *mode));
    let by_hints =
        [("its tools".to_owned(), default)].into_iter().chain(own_modes).filter(|(_, mode)| *mode <= Approval::Writes);
    let by_hints: Vec<_> = by_hints
        .map(|(tools, mode)| format!("`{mode}` spares {tools} the approval if they claim to be harmless"))
        .collect();
    // Codex compares its lists with a tool's own name, so two names that are called alike are still not the same.
    let listed = enabled.iter().flatten().map(|(_, name)| ("enabled", *name));
    let listed = listed.chain(disabled.keys().map(|name| ("disabled", *name)));
    let listed = listed.chain(modes.iter().map(|(name, (_, mode))| (mode.word(), *name)));
    // A plain name may then be covered by another's pattern, so it counts too.
    let is_any_respelt = listed.clone().any(|(_, name)| as_called(name) != name);
    let respelt = listed.filter(|_| is_any_respelt);
    let respelt = BTreeSet::from_iter(respelt.map(|(how, name)| format!("{} is {how} only as so spelt", quote(name))));
    let details = launch.chain(by_hints).chain(respelt).collect::<Vec<_>>().join("; ");
    let what = format!("the MCP server {}, which runs outside the sandbox: {details}", quote(server.name));
    let meaning = programs::server(server.name, server.node());
    server.location.reader(layers).with_meaning(meaning, |reader| {
        reader.unmodelled_grant(server.location.node, Verb::Call, what, &upper_bound);
    });
}

/// An over-approximation of what a server can do. One that is only a URL gets requests from Codex. Any other is a
/// program, which may do anything.
fn server_bound(server: &Setting) -> Vec<Selector> {
    let starts_program = ["command", "http_headers_helper"].iter().any(|key| server.get(key).is_some());
    let Some(address) = server.get("url").and_then(Setting::peek).filter(|_| !starts_program) else {
        return any_program();
    };
    let authority = url::split_scheme(address).ok().and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    let is_plain = |authority: &&str| {
        !authority.contains(['@', '\\', '%', '$', '*', '{'])
            && host::parse_endpoint(&PatternText::new(authority)).is_ok()
    };
    vec![select(&[Verb::Connect], [authority.filter(is_plain).unwrap_or("**")])]
}
