//! A profile's actions, and the nearest that the language has to each.

use polc_core::linux::{self, ENOSYS, EPERM};
use polc_core::policy::{Loss, Verb};
use polc_syntax::ast::{Selector, With};
use polc_syntax::build::{self, GeneratedRule, allow, deny};
use polc_syntax::diagnostic::Diagnostic;

use super::keys::Keys;
use crate::reader::{Entry, Reader};

polc_syntax::words! {
    pub(crate) enum ActionName {
        Allow = "SCMP_ACT_ALLOW", Log = "SCMP_ACT_LOG", Errno = "SCMP_ACT_ERRNO", Kill = "SCMP_ACT_KILL",
        KillThread = "SCMP_ACT_KILL_THREAD", KillProcess = "SCMP_ACT_KILL_PROCESS", Trap = "SCMP_ACT_TRAP",
        Trace = "SCMP_ACT_TRACE", Notify = "SCMP_ACT_NOTIFY",
    }
}

/// An action with its errno. Two values are equal if runc treats them alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Action {
    pub name: ActionName,
    pub number: u16,
}

/// What the language can do with a call, the strictest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Response {
    Kill,
    Errno(u16),
    Allow,
}

impl Action {
    /// Podman prefers an errno's name to its number, and Docker knows only the number.
    pub fn read(reader: &mut Reader, stated: Entry, keys: &Keys, [number_key, name_key]: [&str; 2]) -> Option<Self> {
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
            reader.record_unmodelled(
                node,
                Verb::Syscall,
                Loss::Behaviour,
                format!("that Docker has {docker} for {podman}"),
            );
        }
        Some(podman)
    }

    fn new(name: ActionName, number: u16) -> Self {
        Self { name, number: if matches!(name, ActionName::Errno | ActionName::Trace) { number } else { 0 } }
    }

    /// A tracer or a listener can let the call go ahead.
    pub fn may_allow(self) -> bool {
        matches!(self.name, ActionName::Allow | ActionName::Log | ActionName::Trace | ActionName::Notify)
    }

    pub(crate) fn response(self) -> Response {
        match self.name {
            ActionName::Allow | ActionName::Log => Response::Allow,
            ActionName::Errno if linux::errnos().values().any(|errno| *errno == self.number) => {
                Response::Errno(self.number)
            }
            ActionName::Errno => Response::Errno(EPERM),
            // What the kernel answers when no tracer or listener is there.
            ActionName::Trace | ActionName::Notify => Response::Errno(ENOSYS),
            ActionName::Kill | ActionName::KillThread | ActionName::KillProcess | ActionName::Trap => Response::Kill,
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

impl Response {
    pub fn rule(self, calls: Selector) -> GeneratedRule {
        match self {
            Self::Allow => allow(calls),
            Self::Errno(errno) => deny(calls).with(With::Errno(build::word(linux::errno_name(errno)))),
            Self::Kill => deny(calls).with(With::Kill),
        }
    }
}
