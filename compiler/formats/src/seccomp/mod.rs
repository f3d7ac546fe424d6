//! Docker's, Podman's and the OCI runtime specification's seccomp profiles, with the meaning that runc gives them.

mod arguments;
mod host;
mod names;
mod precedence;

use std::collections::BTreeMap;

use polc_core::linux::{self, ENOSYS, EPERM};
use polc_core::policy::{Loss, Verb};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::FileId;
use polc_syntax::text;

use self::arguments::Comparison;
use self::host::{Host, Requirements};
use super::reader::{Entry, Reader};
use super::tree::{Node, Value};
use super::yaml;

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "defaultAction", "defaultErrnoRet", "defaultErrno", "architectures", "archMap", "flags", "listenerPath",
    "listenerMetadata", "syscalls",
];
const ENTRY_KEYS: &[&str] = &["names", "name", "action", "errnoRet", "errno", "args", "includes", "excludes"];

polc_syntax::words! {
    enum ActionName {
        Allow = "SCMP_ACT_ALLOW", Log = "SCMP_ACT_LOG", Errno = "SCMP_ACT_ERRNO", Kill = "SCMP_ACT_KILL",
        KillThread = "SCMP_ACT_KILL_THREAD", KillProcess = "SCMP_ACT_KILL_PROCESS", Trap = "SCMP_ACT_TRAP",
        Trace = "SCMP_ACT_TRACE", Notify = "SCMP_ACT_NOTIFY",
    }
}

/// Equal where runc takes two actions for the same.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Action {
    name: ActionName,
    number: u16,
}

/// What the language can do with a call, the strictest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Kill,
    Errno(u16),
    Allow,
}

/// One item of `syscalls`.
struct Rule<'n> {
    node: &'n Node,
    names: Vec<(&'n Node, &'n str)>,
    action: Action,
    comparisons: Vec<Comparison<'n>>,
    requirements: Requirements<'n>,
}

/// Whether a JSON or YAML file is a profile. In the native form, `syscalls` is a map.
pub fn is_profile(root: &Node) -> bool {
    let Value::Map(entries) = &root.value else { return false };
    entries.iter().any(|(key, value)| match (key.as_text(), &value.value) {
        (Some("syscalls"), Value::List(items)) => items.iter().any(|item| matches!(item.value, Value::Map(_))),
        (Some(key), Value::Text(action)) => key.eq_ignore_ascii_case("defaultAction") && action.starts_with("SCMP_"),
        _ => false,
    })
}

/// One that does not parse counts too, so that a broken profile is not passed over.
pub fn looks_like_profile(text: &str) -> bool {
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
            reader.imply(root, "allow syscall @all".to_owned());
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
    host.leave_out_others(reader, &rules, default, &mut losses);
    let applying: Vec<&Rule> = rules.iter().filter(|rule| rule.requirements.hold(host.arch)).collect();
    precedence::translate(reader, &applying, (stated.value, default), &mut losses);
    for (what, (node, loss, calls)) in losses.0 {
        if loss == Loss::Grant {
            let reach = calls.map(|calls| format!("syscall {calls}"));
            reader.unmodelled_grant(node, Verb::Syscall, what, reach.as_slice());
        } else {
            reader.unmodelled(node, Verb::Syscall, loss, what);
        }
    }
}

/// What cannot be represented, once each however often the profile says it. A grant has the syscalls that it may allow.
#[derive(Default)]
struct Losses<'n>(BTreeMap<String, (&'n Node, Loss, Option<String>)>);

impl<'n> Losses<'n> {
    fn add(&mut self, node: &'n Node, loss: Loss, what: String) {
        self.0.entry(what).or_insert((node, loss, None));
    }

    /// `calls` is what follows `syscall` in a selector, or is empty.
    fn add_grant(&mut self, node: &'n Node, what: String, calls: &str) {
        self.0.entry(what).or_insert_with(|| (node, Loss::Grant, (!calls.is_empty()).then(|| calls.to_owned())));
    }

    /// `calls` selects those that get the action, and `words` says the same.
    fn of_action(&mut self, node: &'n Node, action: Action, words: &str, calls: &str) {
        let what = format!("{action} {words}");
        match action.name {
            ActionName::Trace | ActionName::Notify => self.add_grant(node, what, calls),
            ActionName::Trap => self.add(node, Loss::Behaviour, what),
            ActionName::Errno if action.outcome() != Outcome::Errno(action.number) => {
                self.add(node, Loss::Behaviour, what)
            }
            _ => {}
        }
    }
}

/// The keys of an object as Go reads them: in any case, and without complaint about the rest.
struct Keys<'n>(Vec<Entry<'n>>);

impl<'n> Keys<'n> {
    fn read(reader: &mut Reader, node: Option<&'n Node>, known: &[&'static str]) -> Self {
        let mut keys = Self(Vec::new());
        let mut strays = Vec::new();
        for entry in reader.entries(node) {
            // Unicode folds these two into ASCII.
            let folded = entry.name.replace('\u{17f}', "s").replace('\u{212a}', "k");
            match known.iter().find(|name| name.eq_ignore_ascii_case(&folded)) {
                Some(name) if keys.0.iter().any(|earlier| earlier.name == *name) => {
                    reader.error::<()>(Code::Duplicate, entry.key, format!("the key `{name}` is repeated"));
                }
                Some(name) => keys.0.push(Entry { name, ..entry }),
                None if is_cosmetic(entry.name) => {}
                None => {
                    if !entry.name.to_lowercase().contains("comment") {
                        reader
                            .ignored_name("key", entry.key, known, |unknown| format!("runtimes ignore the {unknown}"));
                    }
                    strays.push(entry);
                }
            }
        }
        // Another runtime may read them. Below the top, what they bear on is the object in which they stand.
        if known == KEYS {
            for stray in strays {
                reader.compare_as_written(&text::quote(stray.name), stray.value);
            }
        } else if let Some(object) = node.filter(|_| !strays.is_empty()) {
            reader.compare_as_written("an object with an unknown key", object);
        }
        keys
    }

    fn get(&self, name: &str) -> Option<Entry<'n>> {
        self.0.iter().copied().find(|entry| entry.name == name && !matches!(entry.value.value, Value::Null))
    }

    fn value(&self, name: &str) -> Option<&'n Node> {
        self.get(name).map(|entry| entry.value)
    }

    fn required(&self, reader: &mut Reader, name: &str, owner: &Node) -> Option<Entry<'n>> {
        self.get(name).or_else(|| reader.error(Code::InvalidValue, owner, format!("this needs `{name}`")))
    }

    fn texts(&self, reader: &mut Reader, name: &str) -> Vec<(&'n Node, &'n str)> {
        let items = reader.list(self.value(name));
        reader.texts(items)
    }

    /// 0 if it is absent.
    fn number(&self, reader: &mut Reader, name: &str, most: u64) -> Option<u64> {
        let Some(node) = self.value(name) else { return Some(0) };
        let number = reader.spelling(node).parse().ok().filter(|number| *number <= most);
        let message = || format!("`{name}` is a decimal number from 0 to {most}, without quotes");
        number.or_else(|| reader.error(Code::InvalidValue, node, message()))
    }
}

fn is_cosmetic(key: &str) -> bool {
    ["comment", "comments", "schema"].contains(&key.to_lowercase().trim_matches(['_', '$', '#']))
}

impl<'n> Rule<'n> {
    fn read(reader: &mut Reader, node: &'n Node) -> Option<Self> {
        let keys = Keys::read(reader, Some(node), ENTRY_KEYS);
        let mut names = keys.texts(reader, "names");
        if let Some(name) = keys.value("name").filter(|name| name.as_text() != Some("")) {
            if !names.is_empty() {
                reader.error::<()>(Code::Conflict, name, "Docker refuses an entry with both `name` and `names`");
            }
            names.extend(reader.text(name).map(|text| (name, text)));
        }
        let written = reader.list(keys.value("args"));
        let comparisons: Vec<_> = written.iter().filter_map(|node| Comparison::read(reader, node)).collect();
        let requirements = Requirements::read(reader, &keys);
        let stated = keys.required(reader, "action", node)?;
        let action = Action::read(reader, stated, &keys, ["errnoRet", "errno"])?;
        for (node, _) in names.iter().filter(|(_, name)| *name == "write" && action.name == ActionName::Notify) {
            reader.error::<()>(Code::InvalidValue, node, "runc refuses `SCMP_ACT_NOTIFY` for `write`");
        }
        if names.is_empty() {
            reader.ineffective(stated.value, "this entry names no syscall", "add `names`, or remove it");
        }
        // runc adds one rule for each of these to every name.
        reader.spend(names.len().saturating_mul(64 * (written.len() + 1)), node)?;
        (comparisons.len() == written.len()).then_some(Self {
            node: stated.value,
            names,
            action,
            comparisons,
            requirements,
        })
    }
}

impl Action {
    /// Podman prefers an errno's name to its number, and Docker knows only the number.
    fn read(reader: &mut Reader, stated: Entry, keys: &Keys, [number_key, name_key]: [&str; 2]) -> Option<Self> {
        let name = match reader.word(stated)? {
            ActionName::Kill => ActionName::KillThread,
            name => name,
        };
        let numbered = keys.number(reader, number_key, u16::MAX.into())? as u16;
        let numbered = keys.get(number_key).map(|_| numbered);
        let Some(node) = keys.value(name_key).filter(|node| node.as_text() != Some("")) else {
            return Some(Self::new(name, numbered.unwrap_or(EPERM)));
        };
        let errno = reader.text(node)?;
        let Some(number) = linux::errnos().get(errno).copied().or(errno.parse().ok()) else {
            reader.report(Diagnostic::unknown("errno", errno, reader.span(node), linux::errnos().keys().copied()));
            return None;
        };
        let (podman, docker) = (Self::new(name, number), Self::new(name, numbered.unwrap_or(EPERM)));
        if podman != docker {
            let message = format!("Docker ignores `{name_key}`, and returns errno {} here", docker.number);
            reader.ineffective(node, message, &format!("set `{number_key}` to {number}; polc reads it as Podman does"));
            reader.set_aside(node, Verb::Syscall, Loss::Behaviour, format!("that Docker has {docker} for {podman}"));
        }
        Some(podman)
    }

    fn new(name: ActionName, number: u16) -> Self {
        Self { name, number: if matches!(name, ActionName::Errno | ActionName::Trace) { number } else { 0 } }
    }

    /// A tracer or a listener can let the call go ahead.
    fn may_allow(self) -> bool {
        matches!(self.name, ActionName::Allow | ActionName::Log | ActionName::Trace | ActionName::Notify)
    }

    fn outcome(self) -> Outcome {
        match self.name {
            ActionName::Allow | ActionName::Log => Outcome::Allow,
            ActionName::Errno if linux::errnos().values().any(|errno| *errno == self.number) => {
                Outcome::Errno(self.number)
            }
            ActionName::Errno => Outcome::Errno(EPERM),
            // What the kernel answers when no tracer or listener is there.
            ActionName::Trace | ActionName::Notify => Outcome::Errno(ENOSYS),
            ActionName::Kill | ActionName::KillThread | ActionName::KillProcess | ActionName::Trap => Outcome::Kill,
        }
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.name {
            ActionName::Errno | ActionName::Trace => write!(f, "{}({})", self.name, self.number),
            name => write!(f, "{name}"),
        }
    }
}

impl Outcome {
    /// `calls` is what follows `syscall`.
    fn statement(self, calls: &str) -> String {
        match self {
            Self::Allow => format!("allow syscall {calls}"),
            Self::Errno(errno) => format!("deny syscall {calls} with errno {}", linux::errno_name(errno)),
            Self::Kill => format!("deny syscall {calls} with kill"),
        }
    }
}
