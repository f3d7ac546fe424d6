//! Which of a repository's files an agent's commands run or read, and what for.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::EntryKind;
use polc_formats::programs;
use polc_formats::tree::Node;

use super::files::AgentFiles;
use super::scripts::{Finder, Loaders, Script};
use super::settings::Settings;
use super::table::{self, Keys, Kind, Syntax};
use super::value::Value;
use super::{allow_rules, commands, markdown};
use crate::disk::DiskError;
use crate::disk::snapshot::{file_name, parent};

/// What a plugin of OpenCode handles to refuse a call.
const GUARD_EVENTS: [&str; 2] = ["tool.execute.before", "permission"];
/// A custom tool of one of these names takes the place of OpenCode's own, and may do less.
const BUILT_IN_TOOLS: [&str; 9] = ["bash", "edit", "glob", "grep", "patch", "read", "task", "webfetch", "write"];

/// Why a script runs, with the worst to lose last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A rule lets the agent start it without asking.
    Allowed,
    /// The agent starts it by itself.
    Program,
    /// The same, and it may be a guard.
    Unknown,
    Guard,
}

pub struct Usage {
    pub role: Role,
    /// The agent's file that gives the script this role.
    pub runner: String,
    /// All the agents' files that lead to the script.
    pub runners: BTreeSet<String>,
    pub loaders: Loaders,
    /// Whether a command names it, and not only another script.
    pub is_direct: bool,
    /// Whether it stands where a program does, and is not only read or named.
    pub is_run: bool,
    /// Whether the new side uses it.
    pub is_current: bool,
}

/// The scripts that either side uses. `policies` are the files that a reader takes.
pub fn find(
    sides: &[AgentFiles; 2],
    finders: &[Finder; 2],
    policies: &BTreeSet<&String>,
) -> Result<BTreeMap<Script, Usage>, DiskError> {
    let mut found: BTreeMap<Script, Usage> = BTreeMap::new();
    for ((side, finder), is_current) in sides.iter().zip(finders).zip([false, true]) {
        // Settings that a reader has recognised by their content have commands too.
        let recognised = policies.iter().filter(|name| !side.contains(name)).filter_map(|name| {
            let kinds = [(".json", table::CLAUDE_CODE), (".toml", table::CODEX)];
            kinds.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, kind)| (*name, kind))
        });
        for (name, kind) in side.kinds.iter().map(|(name, kind)| (name, *kind)).chain(recognised) {
            for (role, direct) in started_by(side, finder, name, kind)? {
                let named: BTreeSet<&Script> = direct.iter().collect();
                for (script, loaders) in finder.closure(name, direct.clone())? {
                    let (runners, unused) = (BTreeSet::new(), Loaders::new());
                    let first = Usage {
                        role,
                        runner: name.clone(),
                        runners,
                        loaders: unused,
                        is_direct: false,
                        is_run: false,
                        is_current,
                    };
                    let is_direct = named.contains(&script);
                    let usage = found.entry(script).or_insert(first);
                    if role > usage.role {
                        (usage.role, usage.runner) = (role, name.clone());
                    }
                    usage.runners.insert(name.clone());
                    usage.loaders.extend(loaders);
                    usage.is_direct |= is_direct;
                    usage.is_current |= is_current;
                }
            }
        }
    }
    for (script, usage) in &mut found {
        usage.is_run |= finders.iter().any(|finder| finder.is_run(&script.name));
    }
    Ok(found)
}

/// The scripts that an agent's file starts directly.
fn started_by(
    side: &AgentFiles,
    finder: &Finder,
    name: &str,
    kind: Kind,
) -> Result<Vec<(Role, Vec<Script>)>, DiskError> {
    if kind == table::PLUGIN_CODE {
        return Ok(vec![(role_of_code(side, finder, name)?, vec![Script::file(name.to_owned())])]);
    }
    if kind.syntax == Syntax::Script {
        return Ok(Vec::new());
    }
    let settings = side.settings(name, kind)?;
    let mut allowed = Vec::new();
    if let Some(root) = &settings.root {
        allow_rules::add_commands(root, &mut allowed);
    }
    let mut scripts = vec![
        (Role::Allowed, finder.allowed_by(name, &allowed)?),
        (Role::Program, side.plugin_programs(name, settings.root.as_ref())),
    ];
    for (role, commands) in commands_in(kind, &settings) {
        scripts.push((role, finder.named_by(name, &commands)?));
    }
    for plugin in settings.root.iter().flat_map(listed_plugins) {
        scripts.push(local_plugin(side, finder, name, plugin)?);
    }
    Ok(scripts)
}

/// The names and paths of the plugins in settings such as OpenCode's.
pub fn listed_plugins(root: &Value) -> impl Iterator<Item = &Value> {
    let plugins = ["plugin", "plugins"].into_iter().filter_map(|key| root.get(key)).flat_map(Value::one_or_more);
    let names = plugins.map(|plugin| plugin.items().first().or(plugin.get("package")).unwrap_or(plugin));
    names.filter(|name| name.as_text().is_some())
}

/// The repository's scripts that one of the [`listed_plugins`] of a file names, and their role.
pub fn local_plugin(
    side: &AgentFiles,
    finder: &Finder,
    file: &str,
    plugin: &Value,
) -> Result<(Role, Vec<Script>), DiskError> {
    let path = plugin.as_text().unwrap_or_default().replace('"', "\\\"");
    let scripts = finder.named_by(file, &format!("\"{path}\""))?;
    Ok((role_of_plugin(side, finder, file, scripts.clone())?, scripts))
}

/// Every command that a file has an agent run, as a shell script for each role.
fn commands_in(kind: Kind, settings: &Settings) -> BTreeMap<Role, String> {
    let mut scripts: BTreeMap<Role, String> = BTreeMap::new();
    for entry in &settings.entries {
        let role = match entry.meaning.kind {
            EntryKind::Guard => Role::Guard,
            // A marketplace's plugin may have hooks of its own.
            _ if entry.value.get("hooks").is_some() => Role::Unknown,
            _ => Role::Program,
        };
        let script = scripts.entry(role).or_default();
        commands::add(Keys::AllBut(&[]), &mut Vec::new(), &entry.value, script);
        if let Some(command) = entry.meaning.command.as_ref().filter(|_| !entry.value.is_map()) {
            commands::add_line(&entry.list, &entry.value, command, script);
        }
    }
    let unknown = scripts.entry(Role::Unknown).or_default();
    match &settings.rest {
        Some(rest) => commands::add(kind.keys, &mut Vec::new(), rest, unknown),
        None if kind.syntax == Syntax::Markdown => {
            *unknown += &commands::in_unparsed(markdown::find_front_matter(&settings.text).0);
        }
        None => *unknown += &commands::in_unparsed(&settings.text),
    }
    scripts
}

/// Cline names a hook's file for its event. OpenCode's plugins say in their code which events they handle.
fn role_of_code(side: &AgentFiles, finder: &Finder, name: &str) -> Result<Role, DiskError> {
    let (directory, stem) = (file_name(parent(name)), file_name(name).split('.').next().unwrap_or_default());
    if directory.eq_ignore_ascii_case("hooks") {
        let is_guard = programs::hook(stem, "", &Node::at(0..0)).kind == EntryKind::Guard;
        return Ok(if is_guard { Role::Guard } else { Role::Program });
    }
    if directory.to_ascii_lowercase().starts_with("tool") {
        return Ok(if BUILT_IN_TOOLS.contains(&stem) { Role::Unknown } else { Role::Program });
    }
    role_of_plugin(side, finder, name, vec![Script::file(name.to_owned())])
}

fn role_of_plugin(side: &AgentFiles, finder: &Finder, file: &str, scripts: Vec<Script>) -> Result<Role, DiskError> {
    for script in finder.closure(file, scripts)?.keys() {
        let bytes = side.snapshot.read(&script.name)?.unwrap_or_default();
        if GUARD_EVENTS.iter().any(|event| String::from_utf8_lossy(&bytes).contains(event)) {
            return Ok(Role::Guard);
        }
    }
    Ok(Role::Program)
}
