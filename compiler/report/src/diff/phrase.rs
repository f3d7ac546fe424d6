//! How a person would name the requests that a change is about.

use polc_analysis::diff::{Action, Subject};
use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::text::{self, quote};

pub fn quoted(text: &str) -> String {
    quote(&text::shorten(text, 160))
}

/// As in `reading and writing "./src"`.
pub fn action(Action { verbs, pattern, is_partial }: &Action) -> String {
    let endpoint = pattern.endpoint();
    let methods =
        endpoint.and_then(|endpoint| endpoint.methods.as_ref()).map(|methods| text::list(methods, "and") + " ");
    let either = |whole: &str, part: &str| if *is_partial { part } else { whole }.to_owned();
    let doing = |verb: &Verb| match verb {
        Verb::Read => either("reading", "reads of"),
        Verb::Write => either("writing", "writes to"),
        Verb::Delete => either("deleting", "deletions of"),
        Verb::Exec => either("executing", "executions of"),
        Verb::Run => either("running", "runs of"),
        Verb::Connect if pattern.written.contains("://") => "raw connections to the host of".to_owned(),
        Verb::Connect => "connections to".to_owned(),
        Verb::Http => format!("{}requests to", methods.clone().unwrap_or_default()),
        Verb::Udp => "datagrams to".to_owned(),
        Verb::Listen => "listening on".to_owned(),
        Verb::Socket => "use of the socket".to_owned(),
        Verb::Syscall => "calls of the syscall".to_owned(),
        Verb::Capability => "use of the capability".to_owned(),
        Verb::Env => "passing in".to_owned(),
        Verb::Call => "calls of".to_owned(),
    };
    let programs = endpoint
        .into_iter()
        .flat_map(|endpoint| endpoint.programs.iter().flatten())
        .filter(|program| program.base() != "/");
    let name = |program: &path::PathGlob| {
        quoted(&if program.is_literal() { program.base().to_owned() } else { path::child(program.base(), "…") })
    };
    let from =
        text::some_of(programs.map(name), "program").map(|programs| format!(" from {programs}")).unwrap_or_default();
    let part = if *is_partial { "some " } else { "" };
    format!("{part}{} {}{from}", text::list(verbs.iter().map(doing), "and"), quoted(&pattern.written))
}

/// What a change is listed under.
pub fn subject(action: &Action) -> String {
    let Subject::Named(name) = Subject::of(&action.pattern) else { return "any host".to_owned() };
    let kind = match action.verbs[0] {
        Verb::Call => "the tool ",
        Verb::Run => "the command ",
        Verb::Syscall => "the syscall ",
        Verb::Capability => "the capability ",
        Verb::Env => "the variable ",
        Verb::Listen => "the port ",
        _ => "",
    };
    format!("{kind}{}", quoted(&name))
}
