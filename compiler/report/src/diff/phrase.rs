//! How a person would name the requests that a change is about.

use polc_analysis::diff::{Action, Novelty, Subject};
use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::text::{self, quote};

pub fn quoted(text: &str) -> String {
    quote(&text::shorten(text, 160))
}

/// As in `reading and writing "./src"`.
pub fn action(action: &Action) -> String {
    let Action { verbs, pattern, is_partial, .. } = action;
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
    let from = from_clause(action);
    let part = if *is_partial { "some " } else { "" };
    format!("{part}{} {}{from}", text::list(verbs.iter().map(doing), "and"), quoted(&pattern.written))
}

/// As in `read and write "./src"`.
pub fn infinitive(action: &Action) -> String {
    let Action { verbs, pattern, is_translated, .. } = action;
    let mut methods: Vec<&String> =
        pattern.endpoint().iter().flat_map(|endpoint| endpoint.methods.iter().flatten()).collect();
    // A tool that allows GET allows these with it.
    if *is_translated && methods.iter().any(|method| *method == "GET") {
        methods.retain(|method| !["HEAD", "WEBSOCKET"].contains(&method.as_str()));
    }
    let doing = |verb: &Verb| match verb {
        Verb::Read | Verb::Write | Verb::Delete | Verb::Run => verb.to_string(),
        Verb::Exec => "execute".to_owned(),
        Verb::Connect if pattern.written.contains("://") => "open raw connections to the host of".to_owned(),
        Verb::Connect if action.novelty == Some(Novelty::Uninspected) => {
            "bypass the inspection of requests to".to_owned()
        }
        Verb::Connect => "connect to".to_owned(),
        Verb::Http if methods.is_empty() => "send any request to".to_owned(),
        Verb::Http if methods == ["WEBSOCKET"] => "open a WebSocket to".to_owned(),
        Verb::Http => format!("send {} requests to", text::list(&methods, "and")),
        Verb::Udp => "send datagrams to".to_owned(),
        Verb::Listen => "listen on".to_owned(),
        Verb::Socket => "use the socket".to_owned(),
        Verb::Syscall => "call the syscall".to_owned(),
        Verb::Capability => "use the capability".to_owned(),
        Verb::Env => "read the variable".to_owned(),
        Verb::Call => "use the tool".to_owned(),
    };
    let is_any_host = Subject::of(pattern) == Subject::AnyHost && !pattern.written.contains("/**/");
    let (verbs, object) = (text::list(verbs.iter().map(doing), "and"), spelling(action));
    match (action.verbs[0], &*object) {
        (Verb::Run, "*" | "**") => "run any command".to_owned(),
        (Verb::Call, "*") => "use any tool".to_owned(),
        (verb, "/") if verb.is_file() => format!("{verbs} any file"),
        _ if is_any_host && *is_translated => format!("{verbs} any host{}", from_clause(action)),
        _ => format!("{verbs} {}{}", quoted(&object), from_clause(action)),
    }
}

/// A pattern as its author would write it. Other tools have one wildcard, and leave the usual ports out.
fn spelling(Action { verbs, pattern, is_translated, .. }: &Action) -> String {
    let written = &pattern.written;
    match verbs[0] {
        Verb::Run if *is_translated => {
            let unescaped = ["$", "?", "[", "{", "}"]
                .iter()
                .fold(written.clone(), |it, sign| it.replace(&format!("[{sign}]"), sign));
            unescaped.trim_start_matches('^').replace("* **", "**").replace("**", "*")
        }
        Verb::Http | Verb::Connect if *is_translated => {
            let rest = written.strip_prefix("https://").or(written.strip_prefix("http://")).unwrap_or(written);
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let host = authority.strip_suffix(":*").or(authority.strip_suffix(":443")).unwrap_or(authority);
            format!("{}{}", host.replace("**", "*"), path.replace("/*/**", "/**"))
        }
        _ => written.clone(),
    }
}

/// The programs that the requests come from, with a space before them. Empty for any program.
pub fn from_clause(action: &Action) -> String {
    let name = |program: &path::PathGlob| match program.is_literal() {
        true => quoted(program.base()),
        false => quoted(&format!("{}*", program.language().literal_prefix())),
    };
    let mut names: Vec<String> = action.programs.iter().filter(|program| program.base() != "/").map(name).collect();
    names.dedup();
    let noun = match (action.novelty, names.len()) {
        (Some(Novelty::Programs), 1) => "a further program, ",
        (Some(Novelty::Programs), _) => "further programs, ",
        _ => "",
    };
    text::some_of(names, "program").map(|programs| format!(" from {noun}{programs}")).unwrap_or_default()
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
    format!("{kind}{}", quoted(&if action.verbs[0] == Verb::Run { spelling(action) } else { name }))
}
