//! The file statements, indexed by the literal prefixes of their patterns, and what they say at one path.

use std::collections::BTreeMap;

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Selector, Verb};
use polc_core::region::Region;
use polc_targets::files::Rights;
use polc_targets::subject::Subject;

use super::dfa::{DfaState, LazyDfa};
use crate::static_rules::StaticRules;

pub struct Statement {
    pub subject: Subject,
    pub is_grant: bool,
    pub verbs: Rights,
    pub excepted: Region,
}

#[derive(Clone, Copy)]
pub(crate) struct RuleGlob<'p> {
    pub statement: usize,
    pub is_except: bool,
    pub glob: &'p PathGlob,
}

pub struct Rules<'p> {
    pub statements: Vec<Statement>,
    pub patterns: Vec<RuleGlob<'p>>,
    /// The patterns without wildcards, by their path.
    pub literals: BTreeMap<&'p str, Vec<usize>>,
    /// The others, by their base.
    pub globs: BTreeMap<&'p str, DfaState>,
    /// For a real path, the patterns that cover it under another name, each with that name.
    pub linked: BTreeMap<String, Vec<(usize, String)>>,
    pub dfa: LazyDfa<'p>,
}

/// Where the deepest of a statement's patterns, or of its exceptions, starts to cover a path: the length of that
/// ancestor's name.
#[derive(Clone, Default)]
pub(crate) struct Match {
    pub by_name: Option<usize>,
    /// The same for a match under another name of the path, with that name.
    pub by_link: Option<(usize, String)>,
    pub is_literal: bool,
}

impl Match {
    fn is_some(&self) -> bool {
        self.by_name.is_some() || self.by_link.is_some()
    }
}

/// A statement with a pattern that covers the path.
#[derive(Clone)]
pub(crate) struct StatementMatch {
    pub statement: usize,
    pub subject: Subject,
    pub is_grant: bool,
    pub verbs: Rights,
    pub pattern: Match,
    pub except: Match,
}

impl StatementMatch {
    /// The match by which the statement can refuse the path: a restriction's pattern, or a grant's `except`.
    pub(crate) fn refusing_match(&self) -> &Match {
        if self.is_grant { &self.except } else { &self.pattern }
    }

    /// Whether no `except` frees the path. A link never frees what a restriction covers by name.
    pub fn holds(&self) -> bool {
        let is_named = !self.is_grant && self.pattern.by_name.is_some();
        if is_named { self.except.by_name.is_none() } else { !self.except.is_some() }
    }
}

/// The statements that cover one path.
pub(crate) struct PathMatches {
    all: Vec<StatementMatch>,
    /// The restrictions with a pattern that covers the path and the grants with such an `except`, with their verbs.
    pub narrowing: Vec<(Subject, Rights)>,
    /// The patterns with wildcards that can still match beneath the path.
    pub beneath: Vec<DfaState>,
}

impl PathMatches {
    pub fn of(&self, verb: Verb, is_grant: bool) -> impl Iterator<Item = &StatementMatch> {
        self.all.iter().filter(move |hit| hit.is_grant == is_grant && hit.verbs.has(verb))
    }

    pub fn grants(&self, verb: Verb) -> impl Iterator<Item = &StatementMatch> {
        self.of(verb, true).filter(|hit| hit.holds())
    }

    pub fn restrictions(&self, verb: Verb) -> impl Iterator<Item = &StatementMatch> {
        self.of(verb, false).filter(|hit| hit.holds())
    }

    pub fn allows(&self, verb: Verb) -> bool {
        self.grants(verb).next().is_some() && self.restrictions(verb).next().is_none()
    }

    /// The restrictions that hold, and if no grant holds, the grants with the deepest `except`.
    pub(crate) fn refusing(&self, verb: Verb) -> Vec<&StatementMatch> {
        let mut refusing: Vec<_> = self.restrictions(verb).collect();
        if self.grants(verb).next().is_none() {
            let deepest = self.of(verb, true).map(|grant| grant.except.by_name).max();
            refusing.extend(self.of(verb, true).filter(|grant| Some(grant.except.by_name) == deepest));
        }
        refusing
    }

    /// The other name under which the path is refused, if no statement refuses it under its own.
    pub(crate) fn refused_name(&self, verb: Verb) -> Option<&str> {
        let matches: Vec<&Match> = self.refusing(verb).into_iter().map(StatementMatch::refusing_match).collect();
        let (_, name) = matches.iter().find_map(|it| it.by_link.as_ref())?;
        matches.iter().all(|it| it.by_name.is_none()).then_some(name)
    }
}

impl<'p> Rules<'p> {
    pub fn new(rules_for: impl Fn(Verb) -> StaticRules<'p>) -> Self {
        let mut selectors: BTreeMap<(bool, Subject), (&Selector, Rights)> = BTreeMap::new();
        for verb in Verb::FILES {
            let rules = rules_for(verb);
            let clauses =
                rules.grants.iter().map(|it| (true, it)).chain(rules.restrictions.iter().map(|it| (false, it)));
            for (is_grant, clause) in clauses {
                selectors.entry((is_grant, clause.subject)).or_insert((clause.selector, Rights::NONE)).1 |= verb.into();
            }
        }
        let (mut statements, mut patterns) = (Vec::new(), Vec::new());
        for (statement, ((is_grant, subject), (selector, verbs))) in selectors.into_iter().enumerate() {
            for (is_except, written) in [(false, &selector.patterns), (true, &selector.except)] {
                patterns.extend(written.iter().flat_map(Pattern::paths).map(|glob| RuleGlob {
                    statement,
                    is_except,
                    glob,
                }));
            }
            statements.push(Statement { subject, is_grant, verbs, excepted: selector.excepted() });
        }

        let [mut literals, mut globs]: [BTreeMap<&str, Vec<usize>>; 2] = Default::default();
        for (index, RuleGlob { glob, .. }) in patterns.iter().enumerate() {
            (if glob.is_literal() { &mut literals } else { &mut globs }).entry(glob.base()).or_default().push(index);
        }
        let mut dfa = LazyDfa::new(patterns.iter().map(|pattern| pattern.glob).collect());
        let globs = globs.into_iter().map(|(base, group)| (base, dfa.start(&group))).collect();
        Self { statements, patterns, literals, globs, linked: BTreeMap::new(), dfa }
    }

    pub(crate) fn statement_of(&self, pattern: usize) -> &Statement {
        &self.statements[self.patterns[pattern].statement]
    }

    /// Whether a match of the pattern gives rights, and does not take them away.
    pub fn widens(&self, pattern: usize) -> bool {
        self.statement_of(pattern).is_grant != self.patterns[pattern].is_except
    }

    pub(crate) fn is_grant_pattern(&self, pattern: usize) -> bool {
        self.widens(pattern) && !self.patterns[pattern].is_except
    }

    fn granted_by(&self, patterns: impl Iterator<Item = usize>, verb: Verb) -> Region {
        let granting = patterns.filter(|it| self.is_grant_pattern(*it) && self.statement_of(*it).verbs.has(verb));
        Region::any(granting.map(|it| Region::paths([self.patterns[it].glob]).without(&self.statement_of(it).excepted)))
    }

    /// What the wildcards that are still live in these states grant.
    pub(crate) fn wildcard_grants(&self, live: &[DfaState], verb: Verb) -> Region {
        self.granted_by(live.iter().flat_map(|state| self.dfa.patterns(*state)), verb)
    }

    /// All that is granted at or beneath a directory.
    fn granted_near(&self, directory: &str, verb: Verb) -> Region {
        let (literals, globs) = (&self.literals, &self.globs);
        let inside = path::child(directory, "");
        let is_inside = |base: &str| base.starts_with(&inside);
        let literal = path::ancestors(directory).filter_map(|base| literals.get(base));
        let literal = literal.chain(literals.range(&*inside..).take_while(|it| is_inside(it.0)).map(|it| it.1));
        let wild = path::ancestors(directory).filter_map(|base| globs.get(base));
        let wild = wild.chain(globs.range(&*inside..).take_while(|it| is_inside(it.0)).map(|it| it.1));
        let wild = wild.flat_map(|state| self.dfa.patterns(*state));
        self.granted_by(literal.flatten().copied().chain(wild), verb)
    }

    /// For each wildcard that is live in the state and takes the verb away, its statement and what it refuses.
    pub(crate) fn refused_by_wildcards(&self, state: DfaState, verb: Verb) -> impl Iterator<Item = (Subject, Region)> {
        let live =
            self.dfa.patterns(state).filter(move |it| !self.widens(*it) && self.statement_of(*it).verbs.has(verb));
        live.map(move |pattern| {
            let (statement, glob) = (self.statement_of(pattern), self.patterns[pattern].glob);
            let spared =
                if statement.is_grant { self.granted_near(glob.base(), verb) } else { statement.excepted.clone() };
            (statement.subject, Region::paths([glob]).without(&spared))
        })
    }

    pub fn at(&mut self, path: &str) -> PathMatches {
        let mut matches: BTreeMap<usize, [Match; 2]> = BTreeMap::new();
        let mut beneath: Vec<DfaState> = Vec::new();
        for ancestor in path::ancestors(path).collect::<Vec<_>>().into_iter().rev() {
            let mut named = self.literals.get(ancestor).cloned().unwrap_or_default();
            beneath.retain_mut(|state| {
                let (matched, next) = self.dfa.enter(*state, ancestor.rsplit('/').next().unwrap_or(ancestor));
                named.extend(matched.iter());
                *state = next;
                !self.dfa.is_dead(next)
            });
            beneath.extend(self.globs.get(ancestor));
            let linked = self.linked.get(ancestor).into_iter().flatten().map(|(pattern, name)| (*pattern, Some(name)));
            for (pattern, name) in named.into_iter().map(|pattern| (pattern, None)).chain(linked) {
                let RuleGlob { statement, is_except, glob } = self.patterns[pattern];
                let matched = &mut matches.entry(statement).or_default()[usize::from(is_except)];
                matched.is_literal |= glob.is_literal();
                match name {
                    None => matched.by_name = Some(ancestor.len()),
                    Some(name) => {
                        let rest = &path::subject(path)[path::subject(ancestor).len()..];
                        matched.by_link = Some((ancestor.len(), format!("{name}{rest}")));
                    }
                }
            }
        }
        let mut narrowing = Vec::new();
        for (statement, [pattern, except]) in &matches {
            let Statement { subject, is_grant, verbs, .. } = self.statements[*statement];
            if (if is_grant { except } else { pattern }).is_some() {
                narrowing.push((subject, verbs));
            }
        }
        let hit = |(statement, [pattern, except]): (usize, [Match; 2])| {
            let Statement { subject, is_grant, verbs, .. } = self.statements[statement];
            pattern.is_some().then_some(StatementMatch { statement, subject, is_grant, verbs, pattern, except })
        };
        PathMatches { all: matches.into_iter().filter_map(hit).collect(), narrowing, beneath }
    }
}
