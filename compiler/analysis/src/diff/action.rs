//! The requests that a change is about, and how much it matters that they are allowed.

use polc_core::pattern::host::Hosts;
use polc_core::pattern::path::{self, Anchors};
use polc_core::policy::{Pattern, Verb};
use polc_core::request::Request;

/// Requests of some verbs on one pattern.
pub struct Action {
    pub verbs: Vec<Verb>,
    pub pattern: Pattern,
    /// Whether only some of those requests are meant.
    pub is_partial: bool,
}

/// What a pattern is about. All the patterns on one host have the same subject.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    AnyHost,
    Named(String),
}

impl Action {
    pub(super) fn all(verb: Verb, pattern: &Pattern) -> Self {
        Self { verbs: vec![verb], pattern: pattern.clone(), is_partial: false }
    }

    pub(super) fn some(verb: Verb, pattern: &Pattern) -> Self {
        Self { is_partial: true, ..Self::all(verb, pattern) }
    }
}

impl Subject {
    pub fn of(pattern: &Pattern) -> Self {
        let name = match pattern.endpoint().map(|endpoint| &endpoint.hosts) {
            Some(Hosts::Any) => return Self::AnyHost,
            Some(Hosts::Names(_) | Hosts::Localhost) => {
                let authority = pattern.written.split_once("://").map_or(&*pattern.written, |(_, rest)| rest);
                authority.split(['/', ':']).next().unwrap_or(authority)
            }
            _ => &pattern.written,
        };
        Self::Named(name.to_owned())
    }
}

/// From about 10 to 100. A way out or a way to more rights counts most, and a broad pattern adds to either.
pub(super) fn severity(verb: Verb, pattern: &Pattern, witness: Option<&Request>, anchors: &Anchors) -> u32 {
    let only_reads = pattern.endpoint().and_then(|endpoint| endpoint.methods.as_ref()).is_some_and(|methods| {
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
    let is_everything = matches!(pattern.endpoint().map(|endpoint| &endpoint.hosts), Some(Hosts::Any))
        || pattern.paths().iter().any(|glob| glob.is_literal() && path::is_within(&anchors.home, glob.base()))
        || matches!(&*pattern.written, "*" | "**" | "@all" | "0.0.0.0/0");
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
