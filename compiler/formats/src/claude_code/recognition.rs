//! Whether a JSON file of any name is Claude Code's. Many programs have a key `permissions`, `sandbox` or `hooks`.

use polc_syntax::text::{self, Word};

use super::keys::{self, SCHEMA};
use super::{hooks, mode};
use crate::srt::settings::Located;
use crate::tree::{Node, Value};

const SECTIONS: [&str; 3] = ["permissions", "sandbox", "hooks"];

/// Whether a file has permission settings in words that other programs' files do not use.
pub fn is_plainly_settings(root: &Node) -> bool {
    let root = Located { layer: 0, key: root, node: root };
    let is_rule = |rule: &str| {
        let tool = rule.split_once('(').map_or(rule, |(tool, _)| tool);
        tool.starts_with("mcp__") || keys::built_in_tools().any(|known| known == tool)
    };
    let known = root.members().filter(|(name, _)| is_known(name)).count();
    let mostly_known = 2 * known > root.members().count();
    let sandbox_keys = root.get("sandbox").map_or(0, |sandbox| known_in("sandbox", sandbox));
    let has_rule = rules(root).any(is_rule) && (mostly_known || rules(root).any(|rule| rule.starts_with("Bash")));
    let has_mode =
        root.get("permissions.defaultMode").and_then(Located::text).and_then(mode::ModeName::from_word).is_some();
    let has_own_key = root.get("permissions.additionalDirectories").is_some() || sandbox_keys > 1;
    let has_shared_key = sandbox_keys == 1 || root.get("hooks.PreToolUse").is_some();
    let has_other_keys = root.members().filter(|(name, _)| is_known(name) && *name != "$schema").count() > 1;
    !is_cursors(root) && (has_rule || mostly_known && (has_mode || has_own_key || has_shared_key && has_other_keys))
}

/// Like [`is_plainly_settings`], for a file that the user named and that may say little or have a mistake.
pub fn may_be_settings(root: &Node) -> bool {
    let at = Located { layer: 0, key: root, node: root };
    let section = |name: &str| SECTIONS.into_iter().find(|it| name == *it || text::is_one_typo(name, it));
    let fits = |(name, value): (&str, Located)| {
        section(name).is_some_and(|section| {
            matches!(value.node.value, Value::Map(_)) && 2 * known_in(section, value) >= value.members().count()
        })
    };
    let known = at.members().filter(|(name, _)| is_known(name) || section(name).is_some()).count();
    let names_schema =
        at.get("$schema").and_then(Located::text).is_some_and(|url| url.contains("claude-code-settings"));
    names_schema
        || is_plainly_settings(root)
        || !is_cursors(at) && at.members().any(fits) && 2 * known > at.members().count()
}

fn rules(root: Located<'_>) -> impl Iterator<Item = &str> {
    let lists = ["permissions.allow", "permissions.ask", "permissions.deny"];
    lists.into_iter().filter_map(move |key| root.get(key)).flat_map(Located::items).filter_map(Located::text)
}

/// Cursor's files have the same shape, with `Shell` for `Bash`.
fn is_cursors(root: Located) -> bool {
    rules(root).any(|rule| rule.starts_with("Shell(")) && !rules(root).any(|rule| rule.starts_with("Bash"))
}

fn is_known(name: &str) -> bool {
    SCHEMA.section("").any(|(known, _)| known == name) || SCHEMA.types.keys().contains(&name)
}

/// How many of an object's keys belong in this section, or nearly so.
fn known_in(section: &str, object: Located) -> usize {
    let known: Vec<&str> = match section {
        "hooks" => hooks::events().collect(),
        _ => SCHEMA.section(section).map(|(name, _)| name).collect(),
    };
    object.members().filter(|(name, _)| known.iter().any(|it| it == name || text::is_one_typo(name, it))).count()
}
