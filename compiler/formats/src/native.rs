//! Reads the native YAML and JSON format: lists of patterns, with `rules` for everything else.

use polc_core::policy::{Effect, Verb};
use polc_syntax::build::{rule, select};
use polc_syntax::text::{self, Word, escape_glob};

use crate::reader::{Fields, Reader};
use crate::selectors::READ_WRITE_EXEC;
use crate::syntax_hints::{CURLY_QUOTES, NO_BREAK_SPACE};
use crate::tree::{Node, Value};

pub(crate) const KEYS: &[&str] =
    &["version", "filesystem", "network", "tools", "commands", "env", "syscalls", "capabilities", "rules", "$schema"];

const EFFECTS: &[&str] = &["allow", "ask", "deny"];
/// The effects for what is fixed before the agent starts, when there is no request to ask about.
const FIXED_EFFECTS: &[&str] = &["allow", "deny"];

/// The sections that are lists by effect: the key, its verb, and the effects that it takes.
const SECTIONS: [(&str, Verb, &[&str]); 5] = [
    ("tools", Verb::Call, EFFECTS),
    ("commands", Verb::Run, EFFECTS),
    ("env", Verb::Env, FIXED_EFFECTS),
    ("syscalls", Verb::Syscall, FIXED_EFFECTS),
    ("capabilities", Verb::Capability, FIXED_EFFECTS),
];

/// Whether these may be the entries of a section. Other programs have a `tools` or a `network` too.
pub(crate) fn may_be_section(entries: &[(Node, Node)]) -> bool {
    let known = || EFFECTS.iter().chain(&["read", "write", "exec", "egress", "listen"]);
    let is_known = |key: &str| known().any(|known| key == *known || text::is_one_typo(key, known));
    entries.is_empty() || entries.iter().any(|(key, _)| key.as_text().is_some_and(is_known))
}

pub fn read(reader: &mut Reader, root: &Node) {
    let top = reader.fields(Some(root), KEYS);
    if let Some(version) = top.value("version") {
        reader.version(version);
    }

    let filesystem = reader.fields(top.value("filesystem"), &["read", "write", "exec", "deny"]);
    for verb in READ_WRITE_EXEC {
        translate_list(reader, &filesystem, verb.word(), Effect::Allow, |_| vec![*verb]);
    }
    translate_list(reader, &filesystem, "deny", Effect::Deny, |_| READ_WRITE_EXEC.into());

    let network = reader.fields(top.value("network"), &["egress", "listen"]);
    let egress = reader.fields(network.value("egress"), EFFECTS);
    translate_effects(reader, &egress, |pattern| if pattern.contains("://") { Verb::Http } else { Verb::Connect });
    translate_list(reader, &network, "listen", Effect::Allow, |_| vec![Verb::Listen]);

    for (key, verb, effects) in SECTIONS {
        let section = reader.fields(top.value(key), effects);
        translate_effects(reader, &section, |_| verb);
    }

    for (node, statements) in strings(reader, &top, "rules") {
        reader.embed(node, statements);
    }
}

fn translate_effects(reader: &mut Reader, section: &Fields, verb: impl Fn(&str) -> Verb) {
    for effect in Effect::ALL {
        translate_list(reader, section, effect.word(), *effect, |pattern| vec![verb(pattern)]);
    }
}

fn translate_list(reader: &mut Reader, section: &Fields, key: &str, effect: Effect, verbs: impl Fn(&str) -> Vec<Verb>) {
    if let Some(all) = section.value(key).filter(|value| value.as_text() == Some("all")) {
        if effect != Effect::Deny {
            let help = "list what is meant, with a wildcard if need be; `[all]` is the one thing of that name";
            reader.invalid::<()>(all, "`all` is only for `deny`, where it states the default", help);
        }
        return;
    }
    for (node, pattern) in strings(reader, section, key) {
        if pattern.contains("${") || pattern.starts_with('$') {
            let help = "`~` is the home and `.` the workspace; statements under `rules` can use params";
            reader.ineffective(node, "`$` is plain text in a list, and nothing is filled in", help);
        }
        let verbs = verbs(pattern);
        check_one_item(reader, node, pattern, verbs == [Verb::Run]);
        reader.translate(node, rule(effect, select(&verbs, [without_params(pattern)])));
    }
}

/// Reports a list item that is probably several, such as lines without their `-`. YAML reads those as one string, and a
/// rule with that pattern would match nothing.
fn check_one_item(reader: &mut Reader, node: &Node, pattern: &str, is_command: bool) {
    let source_text = reader.source_text(node);
    if source_text.starts_with(['"', '\'']) {
        return;
    }
    let help = "start each item with `- ` at the same indentation, or put quotes around one that is meant so";
    if source_text.trim().contains('\n') || pattern.contains('\n') {
        reader.invalid::<()>(node, "YAML reads these lines as one item", help);
    } else if pattern.contains(", ") && !is_command {
        reader.invalid::<()>(node, "without `[` and `]`, YAML reads this as one item", help);
    } else if pattern.starts_with(CURLY_QUOTES) {
        reader.invalid::<()>(node, "YAML reads curly quotes as a part of the item", "replace them with straight ones");
    } else if pattern.contains(NO_BREAK_SPACE) {
        let help = "replace it with a plain one, or put quotes around an item that is meant so";
        reader.invalid::<()>(node, "YAML reads the no-break space as a part of this item", help);
    }
}

/// A list of strings, or a single one.
fn strings<'n>(reader: &mut Reader, section: &Fields<'n>, key: &str) -> Vec<(&'n Node, &'n str)> {
    let Some(node) = section.written(key).map(|entry| entry.value) else { return Vec::new() };
    match &node.value {
        Value::List(items) => reader.texts(items),
        // `deny: ~` may well mean the home, and must not pass for an empty list.
        Value::Null if reader.source_text(node) != "~" => Vec::new(),
        Value::Null | Value::Text(_) | Value::Map(_) => reader.texts(std::slice::from_ref(node)),
    }
}

/// The same pattern with each `${…}` as literal text.
fn without_params(mut pattern: &str) -> String {
    let mut out = String::new();
    while let Some(start) = pattern.find("${") {
        let end = pattern[start..].find('}').map_or(pattern.len(), |brace| start + brace + 1);
        out.extend([&pattern[..start], &escape_glob(&pattern[start..end])]);
        pattern = &pattern[end..];
    }
    out + pattern
}
