//! The keys of Gemini CLI's settings that become rules.

use std::collections::BTreeMap;

use polc_core::policy::Effect::{Allow, Ask, Deny};
use polc_syntax::text::quote;

use super::rule::{ALLOWED_TOOLS, CORE_TOOLS, Rule, SHELL, USER_TIER, condition, tools_named, tools_of};
use crate::layers::Layer;
use crate::ordered::Wildcard;
use crate::srt::settings::Located;
use crate::srt::types::{TEXTS, Type};
use crate::tree::Value;

const EXCLUDED_SERVERS: u32 = USER_TIER + 900;
const EXCLUDED_TOOLS: u32 = USER_TIER + 400;
const CONFIRMED_TOOLS: u32 = USER_TIER + 350;
const CORE: u32 = USER_TIER + 250;
const TRUSTED_SERVERS: u32 = USER_TIER + 200;
const ALLOWED_SERVERS: u32 = USER_TIER + 100;
/// How far beneath a list's grants the denial of all else is.
const REST: u32 = 10;
/// A tool that is not registered cannot be called, whatever the rules say.
const UNREGISTERED: u32 = u32::MAX;

const LIST: Type = Type::OrNull(&TEXTS);
const SERVER: Type = Type::Object(&[("trust", Type::Flag), ("includeTools excludeTools", LIST)]);
const TYPES: Type = Type::Object(&[
    ("tools", Type::Object(&[("core allowed confirmationRequired exclude", LIST)])),
    ("mcp", Type::Object(&[("allowed excluded", LIST)])),
    ("mcpServers", Type::Map(&Type::Either(&[SERVER, Type::Text]))),
    ("context", Type::Object(&[("includeDirectories", LIST)])),
]);

/// The files of settings, lowest precedence first.
pub struct Settings<'n> {
    pub roots: Vec<Located<'n>>,
}

impl<'n> Settings<'n> {
    pub fn validated(layers: &mut [Layer], roots: Vec<Located<'n>>) -> Self {
        // A file that did not parse has an error already.
        for root in roots.iter().filter(|root| !root.node.range.is_empty()) {
            let reader = &mut layers[root.layer].reader;
            for error in TYPES.validate(reader, "", root.node) {
                reader.report(error);
            }
        }
        Self { roots }
    }

    pub fn last(&self, path: &str) -> Option<Located<'n>> {
        self.roots.iter().rev().find_map(|root| root.get(path))
    }

    /// The items of a list that the last file to have it sets.
    pub fn texts(&self, path: &str) -> Vec<(Located<'n>, &'n str)> {
        texts(self.last(path))
    }

    /// The items of a list that every file adds to.
    pub fn all_texts(&self, path: &str) -> Vec<(Located<'n>, &'n str)> {
        self.roots.iter().flat_map(|root| texts(root.get(path))).collect()
    }

    /// The approval mode, by its name in a policy file. A session that starts in `plan` goes on in the default mode.
    pub fn mode(&self) -> &'static str {
        let written = self.last("general.defaultApprovalMode").and_then(Located::text);
        if written == Some("auto_edit") { "autoEdit" } else { "default" }
    }

    /// A later file replaces a server whole.
    pub fn servers(&self) -> BTreeMap<&'n str, Located<'n>> {
        let servers = self.roots.iter().filter_map(|root| root.get("mcpServers")).flat_map(Located::members);
        servers.filter(|(_, server)| matches!(server.node.value, Value::Map(_))).collect()
    }

    pub fn starts_server(&self, name: &str) -> bool {
        let allowed = self.texts("mcp.allowed");
        self.texts("mcp.excluded").iter().all(|(_, excluded)| *excluded != name)
            && (allowed.is_empty() || allowed.iter().any(|(_, allowed)| [name, "*"].contains(allowed)))
    }

    /// Of two rules with one priority, the earlier wins.
    pub fn rules(&self, layers: &mut [Layer]) -> Vec<Rule<'n>> {
        let mut rules = Vec::new();
        let servers = |path, effect, priority| {
            self.texts(path).into_iter().map(move |(at, name)| Rule::new(at, effect, tools_of(name), priority))
        };
        rules.extend(servers("mcp.excluded", Deny, EXCLUDED_SERVERS));
        for (at, name) in self.all_texts("tools.exclude") {
            // An excluded tool is also taken away by the name of its class.
            let name = CORE_TOOLS.iter().find(|(_, class)| *class == name).map_or(name, |(tool, _)| *tool);
            rules.extend(whole_tool(layers, at, name).map(|tools| Rule::new(at, Deny, tools, EXCLUDED_TOOLS)));
        }
        for (at, name) in self.texts("tools.confirmationRequired") {
            rules.extend(whole_tool(layers, at, name).map(|tools| Rule::new(at, Ask, tools, CONFIRMED_TOOLS)));
        }

        let allowed = self.grants(layers, "tools.allowed", ALLOWED_TOOLS);
        if let Some(list) = self.last("tools.allowed").filter(|_| allowed.iter().any(|rule| rule.commands.is_some())) {
            rules.push(Rule::new(list, Deny, tools_named(SHELL), ALLOWED_TOOLS - REST));
        }
        rules.extend(allowed);
        if let Some(list) = self.last("tools.core") {
            rules.extend(self.core_rules(layers, list));
        }

        let trusted = self.servers().into_iter().filter_map(|(name, server)| Some((name, server.get("trust")?)));
        let trusted: BTreeMap<&str, Located> = trusted.filter(|(_, trust)| trust.is_true()).collect();
        rules.extend(trusted.iter().map(|(name, at)| Rule::new(*at, Allow, tools_of(name), TRUSTED_SERVERS)));
        rules.extend(servers("mcp.allowed", Allow, ALLOWED_SERVERS));
        let is_any_untrusted = self.texts("mcp.allowed").iter().any(|(_, name)| !trusted.contains_key(name));
        if let Some(list) = self.last("mcp.allowed").filter(|_| is_any_untrusted && self.last("tools.core").is_none()) {
            let message = "`mcp.allowed` is no mere filter: every tool of these servers runs without a prompt";
            let help = "to keep the prompts, list the other servers in `mcp.excluded` instead";
            layers[list.layer].reader.ineffective(list.key, message, help);
        }
        rules
    }

    /// The grants of a list whose items are `tool` or `tool(argument)`.
    fn grants(&self, layers: &mut [Layer], path: &str, priority: u32) -> Vec<Rule<'n>> {
        let mut rules = Vec::new();
        for (at, written) in self.texts(path) {
            let (tool, argument) = split(written);
            let mut rule = Rule::new(at, Allow, tools_named(tool), priority);
            let reader = &mut layers[at.layer].reader;
            match argument {
                // Gemini CLI fills in variables before it reads the entry.
                _ if written.contains('$') => {
                    rule.entry.condition = Some(condition(path, written));
                    rule.entry.wildcard = if tool.contains('$') { tools_named("*") } else { rule.entry.wildcard };
                    rule.commands = argument.filter(|_| tool == SHELL).map(|_| Wildcard::new("*"));
                }
                Some(prefix) if tool == SHELL => {
                    if prefix.ends_with('*') {
                        let message = "a `*` is a plain character here, so the usual commands do not match";
                        reader.ineffective(at.key, message, "leave it out: any arguments may follow a prefix");
                    }
                    rule = rule.with_prefix(prefix);
                }
                Some(_) => {
                    let message = format!("Gemini CLI drops the argument, and allows every call of {}", quote(tool));
                    reader.ineffective(at.key, message, "match arguments with `argsPattern` in a policy file");
                }
                None => {}
            }
            rules.push(rule);
        }
        rules
    }

    fn core_rules(&self, layers: &mut [Layer], list: Located<'n>) -> Vec<Rule<'n>> {
        let mut rules = self.grants(layers, "tools.core", CORE);
        let decided: Vec<&str> = (["tools.allowed", "tools.confirmationRequired", "tools.exclude"].iter())
            .flat_map(|path| self.texts(path))
            .map(|(_, written)| split(written).0)
            .collect();
        let is_listed = |name: &str| self.texts("tools.core").iter().any(|(_, written)| split(written).0 == name);
        let is_registered =
            |name: &str| self.texts("tools.core").iter().any(|(_, it)| it.split('(').next() == Some(name));
        let unprompted = CORE_TOOLS[..4].iter().map(|(tool, _)| *tool);
        let unprompted =
            Vec::from_iter(unprompted.filter(|tool| is_listed(tool) && !decided.contains(tool)).map(quote));
        if !unprompted.is_empty() {
            let message =
                format!("`tools.core` is no mere filter: it allows {} without a prompt", unprompted.join(", "));
            let help = "to keep the prompts, also list the tools in `tools.confirmationRequired`";
            layers[list.layer].reader.ineffective(list.key, message, help);
        }
        rules.push(Rule::new(list, Deny, tools_named("*"), CORE - REST));
        let left_out = CORE_TOOLS.iter().filter(|(tool, class)| !is_registered(tool) && !is_registered(class));
        for (tool, _) in left_out {
            let mut rule = Rule::new(list, Deny, tools_named(tool), UNREGISTERED);
            rule.entry.is_implied = true;
            rules.push(rule);
        }
        rules
    }
}

pub fn texts(list: Option<Located<'_>>) -> Vec<(Located<'_>, &str)> {
    list.into_iter().flat_map(Located::items).filter_map(|at| Some((at, at.text()?))).collect()
}

/// A tool, and what follows it in parentheses.
fn split(written: &str) -> (&str, Option<&str>) {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let call = written.strip_suffix(')').and_then(|rest| rest.split_once('(')).filter(|(tool, _)| is_name(tool));
    let (tool, argument) = call.map_or((written, None), |(tool, argument)| (tool, Some(argument)));
    (if tool == "ShellTool" { SHELL } else { tool }, argument)
}

/// The tools that an item of a restricting list names. `None` if it has an argument, which has been reported.
fn whole_tool(layers: &mut [Layer], at: Located, written: &str) -> Option<Wildcard> {
    let (tool, argument) = split(written);
    if argument.is_some() {
        let message = "this list takes only the names of tools, so this entry restricts nothing";
        let help = "write a rule with `commandPrefix` or `argsPattern` in a policy file";
        layers[at.layer].reader.ineffective(at.key, message, help);
    }
    argument.is_none().then(|| tools_named(tool))
}
