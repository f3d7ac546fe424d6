//! Reads the seccomp profiles of Docker, Podman and the OCI runtime specification, with the meaning that runc gives
//! them.

mod action;
mod arguments;
mod entries;
mod host;
mod keys;
mod losses;
mod names;
mod precedence;
mod requirements;
mod rule;

use polc_core::policy::{Loss, Verb};
use polc_syntax::build::allow;
use polc_syntax::diagnostic::Code;
use polc_syntax::source::FileId;
use polc_syntax::text;

use self::action::{Action, ActionName};
use self::host::Host;
use self::keys::{KEYS, Keys};
use self::losses::Losses;
use self::rule::Rule;
use crate::reader::Reader;
use crate::selectors::any_request;
use crate::tree::{Node, Value};
use crate::yaml;

/// Whether a JSON or YAML file is a profile. In the native form, `syscalls` is a map.
pub(crate) fn is_profile(root: &Node) -> bool {
    let Value::Map(entries) = &root.value else { return false };
    entries.iter().any(|(key, value)| match (key.as_text(), &value.value) {
        (Some("syscalls"), Value::List(items)) => items.iter().any(|item| matches!(item.value, Value::Map(_))),
        (Some(key), Value::Text(action)) => key.eq_ignore_ascii_case("defaultAction") && action.starts_with("SCMP_"),
        _ => false,
    })
}

/// Whether a text is a profile. A text that does not parse counts too, so that a broken profile is not skipped.
pub(crate) fn looks_like_profile(text: &str) -> bool {
    text.contains("SCMP_ACT_")
        && yaml::parse(text, FileId::ROOT).map_or(text.starts_with('{'), |root| is_profile(&root))
}

pub fn read(reader: &mut Reader, root: &Node) {
    let top = Keys::read(reader, Some(root), KEYS);
    let entries = reader.list(top.value("syscalls"));
    let rules: Vec<Rule> = entries.iter().filter_map(|entry| Rule::read(reader, entry)).collect();
    let host = Host::read(reader, &top);
    let Some(stated) = top.get("defaultAction") else {
        if entries.is_empty() {
            reader.imply(root, allow(any_request(Verb::Syscall)));
            let message = "with no `defaultAction` and no `syscalls`, Docker loads no filter";
            reader.ineffective(root, message, "add `\"defaultAction\": \"SCMP_ACT_ERRNO\"` and list what to allow");
        } else {
            reader.invalid::<()>(
                root,
                "a seccomp profile needs a `defaultAction`",
                "`SCMP_ACT_ERRNO` is the usual one",
            );
        }
        return;
    };
    let Some(default) = Action::read(reader, stated, &top, ["defaultErrnoRet", "defaultErrno"]) else { return };
    if default.name == ActionName::Notify {
        reader.error::<()>(Code::InvalidValue, stated.value, "runc refuses `SCMP_ACT_NOTIFY` as the default action");
    }
    let mut losses = Losses::default();
    for entry in ["flags", "listenerPath", "listenerMetadata"].into_iter().filter_map(|key| top.get(key)) {
        let values =
            if entry.name == "flags" { reader.list(Some(entry.value)) } else { std::slice::from_ref(entry.value) };
        for (node, value) in reader.texts(values).into_iter().filter(|(_, value)| !value.is_empty()) {
            losses.add(node, Loss::Behaviour, format!("`{}` {}", entry.name, text::quote(value)));
        }
    }
    entries::record_plain_grants(reader, &rules);
    host.record_other_hosts(reader, &rules, default, &mut losses);
    let applying: Vec<&Rule> = rules.iter().filter(|rule| rule.requirements.hold(host.arch)).collect();
    precedence::translate(reader, &applying, (stated.value, default), &mut losses);
    losses.report(reader);
}
