//! Selectors and their patterns: the region of requests that a rule, label, limit, assertion or waiver is about.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use polc_syntax::source::Span;

use super::ids::next_serial;
use crate::pattern::host::{Hosts, LOCALHOST};
use crate::pattern::path::PathGlob;
use crate::pattern::url::{Scheme, SpeltSeparators};
use crate::pattern::{Language, address};
use crate::ranges::Ranges;
use crate::region::{Field, Region};
use crate::verb::Verb;

/// How a pattern is read where it leaves something unsaid. Each statement gets the interpretation that allows less.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpretation {
    /// Narrow, and a name reaches public addresses only.
    Grant,
    /// An omitted port is 443, and a command is taken as spelt.
    Narrow,
    /// An omitted port is every port, either scheme matches, and a command's aliases match too.
    Wide,
}

impl Interpretation {
    pub(crate) fn of_except(self) -> Self {
        if self == Self::Wide { Self::Narrow } else { Self::Wide }
    }
}

#[derive(Debug)]
pub struct Selector {
    /// As written, with the `delete` that `write` includes.
    pub verbs: Vec<Verb>,
    pub patterns: Vec<Pattern>,
    pub except: Vec<Pattern>,
    /// The params that the selector names, directly or through a `let`.
    pub params: BTreeSet<String>,
    /// The requests of those verbs that the selector matches.
    matched: Region,
    /// The `http` requests of a `connect` selector are `matched` too; this is the converse, for restrictions.
    raw_connections: Region,
    /// The part of `matched` that is also matched against a request's aliases.
    aliased: Region,
}

/// Tells one [`Pattern`] from every other, in any policy, even from an equal one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PatternId(u64);

#[derive(Debug)]
pub struct Pattern {
    id: PatternId,
    pub span: Span,
    pub written: String,
    pub kind: PatternKind,
    /// Whether this is a command's pattern with `^`, which does not match the commands that a command starts in turn.
    pub is_direct: bool,
}

/// A clone can be changed, so it gets an id of its own.
impl Clone for Pattern {
    fn clone(&self) -> Self {
        self.with_kind(self.kind.clone())
    }
}

#[derive(Clone, Debug)]
pub enum PatternKind {
    Paths(Vec<PathGlob>),
    Endpoint(Box<Endpoint>),
    /// Ports, syscalls or capabilities.
    Numbers(Field, Ranges),
    /// Tools, environment variables or commands.
    Texts(Field, Language),
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub interpretation: Interpretation,
    pub hosts: Hosts,
    pub ports: Ranges,
    pub at: Option<Ranges>,
    pub programs: Option<Vec<PathGlob>>,
    pub scheme: Option<Scheme>,
    pub methods: Option<Vec<String>>,
    pub paths: Option<Language>,
    pub separators: Option<SpeltSeparators>,
}

impl Selector {
    pub fn new(verbs: Vec<Verb>, interpretation: Interpretation, patterns: Vec<Pattern>, except: Vec<Pattern>) -> Self {
        let matched = union(&patterns).without(&union(&except));
        let mut raw_connections = Region::FALSE;
        if verbs == [Verb::Http] && interpretation == Interpretation::Wide {
            raw_connections = Region::any(patterns.iter().map(Pattern::raw_connections))
                .without(&Region::any(except.iter().map(Pattern::freed_connections)));
        }
        let aliased = if patterns.iter().all(|pattern| !pattern.is_direct) {
            matched.clone()
        } else {
            Region::any(patterns.iter().filter(|it| !it.is_direct).map(Pattern::region)).without(&union(&except))
        };
        Self { verbs, patterns, except, params: BTreeSet::new(), matched, raw_connections, aliased }
    }

    /// The requests of this verb that the selector matches.
    pub fn region(&self, verb: Verb) -> &Region {
        match (verb, &self.verbs[..]) {
            (Verb::Http, [Verb::Connect]) => &self.matched,
            (Verb::Connect, [Verb::Http]) => &self.raw_connections,
            _ if self.verbs.contains(&verb) => &self.matched,
            _ => &Region::Const(false),
        }
    }

    /// The region that a request's aliases are matched against, such as the command that `sh -c` starts.
    pub(crate) fn alias_region(&self, verb: Verb) -> &Region {
        if self.verbs.contains(&verb) { &self.aliased } else { self.region(verb) }
    }

    pub fn concerns(&self, verb: Verb) -> bool {
        *self.region(verb) != Region::FALSE
    }

    /// The requests of one of the selector's verbs that its patterns match, before any `except`.
    pub fn named_by(&self, pattern: &Pattern, verb: Verb) -> Region {
        if self.is_raw(verb) { pattern.raw_connections() } else { pattern.region() }
    }

    /// The requests of one of the selector's verbs that its exceptions take out.
    pub fn freed_by(&self, except: &Pattern, verb: Verb) -> Region {
        if self.is_raw(verb) { except.freed_connections() } else { except.region() }
    }

    /// Whether the selector is about HTTP requests, and the verb opens a connection that could carry any of them.
    pub fn is_raw(&self, verb: Verb) -> bool {
        verb == Verb::Connect && self.verbs == [Verb::Http]
    }

    /// The requests that the selector's `except` takes out.
    pub fn excepted(&self) -> Region {
        union(&self.except)
    }
}

fn union(patterns: &[Pattern]) -> Region {
    Region::any(patterns.iter().map(Pattern::region))
}

impl Pattern {
    pub fn new(span: Span, written: String, kind: PatternKind) -> Self {
        Self { id: PatternId(next_serial()), span, written, kind, is_direct: false }
    }

    /// A new pattern with the same span, text and `^`, which matches something else.
    #[must_use]
    pub fn with_kind(&self, kind: PatternKind) -> Self {
        Self { is_direct: self.is_direct, ..Self::new(self.span, self.written.clone(), kind) }
    }

    pub fn id(&self) -> PatternId {
        self.id
    }

    pub fn region(&self) -> Region {
        match &self.kind {
            PatternKind::Paths(globs) => Region::paths(globs),
            PatternKind::Endpoint(endpoint) => endpoint.connections().and(&endpoint.requests()),
            PatternKind::Numbers(field, numbers) => Region::numbers(*field, numbers.clone()),
            PatternKind::Texts(field, texts) => Region::texts(*field, texts),
        }
    }

    fn raw_connections(&self) -> Region {
        self.endpoint().map_or(Region::FALSE, Endpoint::connections)
    }

    /// An exception covers a raw connection only if it covers every request that the connection could carry.
    fn freed_connections(&self) -> Region {
        let is_whole = |except: &&Endpoint| except.methods.is_none() && except.paths.is_none();
        self.endpoint().filter(is_whole).map_or(Region::FALSE, Endpoint::connections)
    }

    pub fn paths(&self) -> &[PathGlob] {
        if let PatternKind::Paths(globs) = &self.kind { globs } else { &[] }
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        if let PatternKind::Endpoint(endpoint) = &self.kind { Some(endpoint) } else { None }
    }
}

impl Endpoint {
    /// The constraints on the program, host, address and port, which do not depend on what is sent.
    fn connections(&self) -> Region {
        static PUBLIC: LazyLock<Region> = LazyLock::new(|| Region::numbers(Field::Address, address::public().clone()));
        let is_exactly = |field, text| Region::texts(field, &Language::literal(text));
        let programs = self.programs.as_ref().map_or(Region::TRUE, |globs| {
            let unknown = if self.interpretation == Interpretation::Wide {
                is_exactly(Field::Program, "")
            } else {
                Region::FALSE
            };
            Region::any(globs.iter().map(|glob| Region::texts(Field::Program, glob.language())).chain([unknown]))
        });
        let within = |addresses: &Ranges| Region::numbers(Field::Address, addresses.clone());
        let at = self.at.as_ref().map_or(Region::TRUE, within);
        let (unnamed, localhost) = (|| is_exactly(Field::Host, ""), || is_exactly(Field::Host, LOCALHOST));
        let loopback = || Region::any([localhost(), unnamed()]).and(&within(&address::loopback()));
        let hosts = match (&self.hosts, self.interpretation) {
            (Hosts::Any, Interpretation::Grant) if self.at.is_none() => {
                Region::any([unnamed(), PUBLIC.clone(), loopback()])
            }
            (Hosts::Any, _) => Region::TRUE,
            (Hosts::Localhost, Interpretation::Grant) => loopback(),
            (Hosts::Localhost, _) => Region::any([localhost(), within(&address::loopback())]),
            (Hosts::Names(names), Interpretation::Grant) if self.at.is_none() => named(names).and(&PUBLIC),
            (Hosts::Names(names), _) => named(names),
            (Hosts::Addresses(addresses), Interpretation::Grant) => unnamed().and(&within(addresses)),
            (Hosts::Addresses(addresses), _) => within(addresses),
        };
        Region::all([Region::numbers(Field::Port, self.ports.clone()), hosts, at, programs])
    }

    fn requests(&self) -> Region {
        let method = |method: &String| Region::texts(Field::Method, &Language::literal(method));
        let other_readings = self.separators.as_ref().map_or(Region::FALSE, |SpeltSeparators { sent, readings }| {
            Region::texts(Field::SentPath, sent).and(&Region::texts(Field::UrlPath, readings))
        });
        Region::all([
            self.scheme.map_or(Region::TRUE, |scheme| Region::numbers(Field::Scheme, Ranges::one(scheme as u128))),
            self.methods.as_ref().map_or(Region::TRUE, |methods| Region::any(methods.iter().map(method))),
            self.paths.as_ref().map_or(Region::TRUE, |paths| Region::texts(Field::UrlPath, paths).or(&other_readings)),
        ])
    }
}

/// `*` matches the empty run, but a request without a name has no name to match.
fn named(names: &Language) -> Region {
    let region = Region::texts(Field::Host, names);
    if names.matches("") { region.without(&Region::texts(Field::Host, &Language::literal(""))) } else { region }
}
