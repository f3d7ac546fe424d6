//! How a person would name some requests, and how much it matters that they open.

use polc_core::pattern::host::Hosts;
use polc_core::pattern::path::{self, Anchors};
use polc_core::policy::{Pattern, Verb};
use polc_core::request::Request;
use polc_syntax::text::{self, quote};

pub fn quoted(text: &str) -> String {
    quote(&text::shorten(text, 160))
}

/// As in `reading and writing "./src"`.
pub fn action(verbs: &[Verb], target: &Pattern, is_partial: bool) -> String {
    let endpoint = target.endpoint();
    let methods =
        endpoint.and_then(|endpoint| endpoint.methods.as_ref()).map(|methods| text::list(methods, "and") + " ");
    let either = |whole: &str, part: &str| if is_partial { part } else { whole }.to_owned();
    let doing = |verb: &Verb| match verb {
        Verb::Read => either("reading", "reads of"),
        Verb::Write => either("writing", "writes to"),
        Verb::Delete => either("deleting", "deletions of"),
        Verb::Exec => either("executing", "executions of"),
        Verb::Run => either("running", "runs of"),
        Verb::Connect if target.written.contains("://") => "raw connections to the host of".to_owned(),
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
    let part = if is_partial { "some " } else { "" };
    format!("{part}{} {}{from}", text::list(verbs.iter().map(doing), "and"), quoted(&target.written))
}

/// What a change is listed under.
pub fn subject(verb: Verb, target: &Pattern) -> String {
    let name = match target.endpoint().map(|endpoint| &endpoint.hosts) {
        Some(Hosts::Any) => return "any host".to_owned(),
        Some(Hosts::Names(_) | Hosts::Localhost) => {
            let authority = target.written.split_once("://").map_or(&*target.written, |(_, rest)| rest);
            authority.split(['/', ':']).next().unwrap_or(authority)
        }
        _ => &target.written,
    };
    let kind = match verb {
        Verb::Call => "the tool ",
        Verb::Run => "the command ",
        Verb::Syscall => "the syscall ",
        Verb::Capability => "the capability ",
        Verb::Env => "the variable ",
        Verb::Listen => "the port ",
        _ => "",
    };
    format!("{kind}{}", quoted(name))
}

/// From about 10 to 100. A way out or a way to more rights counts most, and breadth adds to either.
pub fn gravity(verb: Verb, target: &Pattern, witness: Option<&Request>, anchors: &Anchors) -> u32 {
    let only_reads = target.endpoint().and_then(|endpoint| endpoint.methods.as_ref()).is_some_and(|methods| {
        methods.iter().all(|method| ["GET", "HEAD", "OPTIONS", "WEBSOCKET"].contains(&&**method))
    });
    let base = match verb {
        Verb::Capability | Verb::Socket => 65,
        Verb::Connect | Verb::Udp => 60,
        Verb::Http if !only_reads => 55,
        Verb::Syscall | Verb::Run | Verb::Exec => 50,
        Verb::Write | Verb::Delete | Verb::Call => 45,
        Verb::Http => 40,
        Verb::Read | Verb::Env | Verb::Listen => 30,
    };
    let is_everything = matches!(target.endpoint().map(|endpoint| &endpoint.hosts), Some(Hosts::Any))
        || target.paths().iter().any(|glob| glob.is_literal() && path::is_within(&anchors.home, glob.base()))
        || matches!(&*target.written, "*" | "**" | "@all" | "0.0.0.0/0");
    // Dot files in the home are where keys and start-up scripts are kept.
    let is_private = matches!(witness, Some(Request::Path(_, path)) if path.starts_with(&path::child(&anchors.home, ".")) || path.contains("/.env") || path.contains("/.git/"));
    base + if is_everything {
        40
    } else if is_private {
        35
    } else {
        0
    }
}
