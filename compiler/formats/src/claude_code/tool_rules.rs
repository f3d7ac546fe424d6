//! Single rules such as `Bash(git log:*)`, as the front matter of skills, commands and subagents lists them.

use polc_core::pattern::{self, Language};
use polc_core::policy::{Effect, Risk};

use super::command::{self, Command};
use crate::commands::{Power, powers};

/// What Claude Code and Cursor call their shells.
const SHELLS: [&str; 3] = ["Bash", "PowerShell", "Shell"];

/// The tool and the specifier, which a rule for every use of the tool lacks.
fn parts(rule: &str) -> (&str, Option<&str>) {
    match rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) {
        Some((tool, specifier)) => (tool, Some(specifier).filter(|specifier| *specifier != "*")),
        None => (rule, None),
    }
}

fn commands(specifier: &str) -> Option<Language> {
    let Command::Pattern(pattern) = command::translate(specifier) else { return None };
    pattern::commands(&pattern).ok()
}

/// The most powerful well-known command that a rule allows, as words.
pub fn power(rule: &str) -> Option<(Power, Vec<String>)> {
    let (tool, specifier) = parts(rule);
    let commands = SHELLS.contains(&tool).then(|| commands(specifier.unwrap_or("*")))??;
    powers(&commands).next()
}

/// Why it matters that a rule allows something.
pub fn risk(rule: &str) -> Option<Risk> {
    match parts(rule) {
        ("WebFetch", None | Some("domain:*")) => Some(Risk::WayOut),
        _ => power(rule).map(|(power, _)| power.risk()),
    }
}

/// Whether one rule surely matches all that another of the same effect does.
pub fn covers(wide: &str, narrow: &str, effect: Effect) -> bool {
    let is_beneath = |directory: &str, path: &str| {
        // Two slashes start at the root, and one does not.
        path.strip_prefix(directory).is_some_and(|rest| !rest.starts_with('/') && !rest.contains(".."))
    };
    match (parts(wide), parts(narrow)) {
        (one, other) if one == other => true,
        ((tool, None), (other, None)) => tool.strip_prefix("mcp__").is_some_and(|rest| {
            let server = rest.strip_suffix("__*").unwrap_or(rest);
            !server.contains("__") && other.starts_with(&format!("mcp__{server}__"))
        }),
        ((tool, _), (other, _)) if tool != other => false,
        // With a path, these govern further tools.
        (("Edit", None), _) => false,
        (("Read", None), _) => effect == Effect::Allow,
        ((_, None), _) => true,
        (("Bash", Some(wide)), (_, Some(narrow))) => covers_commands(wide, narrow).unwrap_or(false),
        (("Read" | "Edit", Some(wide)), (_, Some(narrow))) => {
            wide.strip_suffix("**").is_some_and(|directory| directory.ends_with('/') && is_beneath(directory, narrow))
        }
        _ => false,
    }
}

/// Claude Code matches text, so only a specifier of plain words says no more and no less than its pattern.
fn covers_commands(wide: &str, narrow: &str) -> Option<bool> {
    let is_plain =
        |specifier: &str| command::beyond_pattern(specifier).is_empty() && !specifier.contains(['"', '\'', '\\']);
    let (all, some) = (commands(wide)?, commands(narrow)?);
    let covers = match some.as_literal() {
        Some(command) => all.matches(&command),
        None => all == some || all.decided(&all.advance(all.start(), &some.literal_prefix())) == Some(true),
    };
    // A wildcard within the program's name, as in `git*`.
    let start = wide.strip_suffix('*').filter(|start| !start.contains('*') && !start.ends_with([':', ' ']));
    let covers = covers || start.is_some_and(|start| narrow.starts_with(start));
    Some(covers && is_plain(wide) && is_plain(narrow))
}
