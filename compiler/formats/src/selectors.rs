//! Selectors and clauses that several readers build.

use polc_core::policy::Verb;
use polc_syntax::ast::{Patterns, Selector};
use polc_syntax::build::{GeneratedRule, allow, select};

pub(crate) const READ_EXEC: &[Verb] = &[Verb::Read, Verb::Exec];
pub(crate) const READ_WRITE: &[Verb] = &[Verb::Read, Verb::Write];
pub(crate) const READ_WRITE_EXEC: &[Verb] = &[Verb::Read, Verb::Write, Verb::Exec];
pub(crate) const ANY_ADDRESS: [&str; 2] = ["0.0.0.0/0", "::/0"];
pub(crate) const ANY_URL: [&str; 2] = ["https://**:*", "http://**:*"];

/// Every request of a verb, and of the verbs that a reader does not tell apart from it.
pub(crate) fn any_request(verb: Verb) -> Selector {
    match verb {
        Verb::Read => select(READ_EXEC, ["/"]),
        Verb::Write | Verb::Delete | Verb::Exec => select(READ_WRITE_EXEC, ["/"]),
        Verb::Connect | Verb::Http => select(&[Verb::Connect], ["**"]),
        Verb::Udp => select(&[verb], ANY_ADDRESS),
        Verb::Socket => select(&[verb], ["/"]),
        Verb::Syscall => syscalls_except(&[]),
        Verb::Listen | Verb::Capability | Verb::Env | Verb::Call => select(&[verb], ["*"]),
        Verb::Run => select(&[verb], ["**"]),
    }
}

/// All that a command can do once it is outside the sandbox, apart from running other commands.
pub(crate) fn outside_sandbox() -> Vec<Selector> {
    [Verb::Write, Verb::Connect, Verb::Udp, Verb::Listen, Verb::Socket, Verb::Syscall, Verb::Env]
        .map(any_request)
        .into()
}

/// All that a program can do when nothing confines it.
pub(crate) fn any_program() -> Vec<Selector> {
    let mut selectors = outside_sandbox();
    selectors.push(any_request(Verb::Run));
    selectors
}

/// UDP to every address and port. Unlike [`any_request`], it is complete when read as a grant.
pub(crate) fn any_udp_port() -> Selector {
    select(&[Verb::Udp], ["0.0.0.0/0:*", "[::/0]:*"])
}

/// The names must be in polc's table of syscalls.
pub fn syscalls(names: &[&str]) -> Selector {
    Selector::new(&[Verb::Syscall], Patterns::names(names))
}

/// The names must be in polc's table of syscalls.
pub(crate) fn syscalls_except(names: &[&str]) -> Selector {
    syscalls(&["@all"]).except_each([Patterns::names(names)])
}

/// Adds another tool's text as the `because` clause. A `${` in that text is broken up, so that it names no variable.
pub(crate) fn with_reason(rule: GeneratedRule, reason: Option<&str>) -> GeneratedRule {
    match reason {
        Some(reason) => rule.because(reason.replace("${", "$ {")),
        None => rule,
    }
}

/// The grants for listening on any port and connecting to loopback.
pub(crate) fn local_binding() -> [GeneratedRule; 2] {
    [any_request(Verb::Listen), select(&[Verb::Connect], ["localhost:*"])].map(allow)
}
