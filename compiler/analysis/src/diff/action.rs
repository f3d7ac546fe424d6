//! The requests that a change is about.

use polc_core::pattern::host::Hosts;
use polc_core::pattern::path::PathGlob;
use polc_core::policy::{Pattern, Verb};

/// Requests of some verbs on one pattern.
pub struct Action {
    pub verbs: Vec<Verb>,
    pub pattern: Pattern,
    /// Whether only some of those requests are meant.
    pub is_partial: bool,
    /// For requests to a host, the programs that are meant. Empty for any program.
    pub programs: Vec<PathGlob>,
    /// What sets these requests apart, if the other side has a like grant for the same host.
    pub novelty: Option<Novelty>,
    /// Whether the pattern stands for an entry of another tool's file.
    pub is_translated: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Novelty {
    /// They come from further programs.
    Programs,
    /// They are raw connections, and the other side inspects each request.
    Uninspected,
}

/// What a pattern is about. All the patterns on one host have the same subject.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    AnyHost,
    Named(String),
}

impl Action {
    pub(super) fn all(verb: Verb, pattern: &Pattern) -> Self {
        let programs = pattern.endpoint().and_then(|endpoint| endpoint.programs.clone()).unwrap_or_default();
        Self {
            verbs: vec![verb],
            pattern: pattern.clone(),
            is_partial: false,
            programs,
            novelty: None,
            is_translated: false,
        }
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
