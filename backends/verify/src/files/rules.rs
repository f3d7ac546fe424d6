//! What the file statements say at one path, found through their literal parts.

use std::collections::BTreeMap;

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Selector, Verb};
use polc_core::region::Region;
use polc_targets::files::Rights;
use polc_targets::ledger::Subject;

use super::automaton::{Automaton, Progress};
use crate::audit::Audit;

pub struct Statement {
    pub subject: Subject,
    pub is_grant: bool,
    pub verbs: Rights,
    pub excepted: Region,
}

#[derive(Clone, Copy)]
pub struct RuleGlob<'p> {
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
    pub globs: BTreeMap<&'p str, Progress>,
    /// For a real path, the patterns that cover it under another name, each with that name.
    pub linked: BTreeMap<String, Vec<(usize, String)>>,
    pub automaton: Automaton<'p>,
}

/// Where the deepest of a statement's targets, or of its exceptions, starts to cover a path: the length of that
/// ancestor's name.
#[derive(Clone, Default)]
pub struct Reach {
    pub by_name: Option<usize>,
    /// With the path's other name.
    pub by_link: Option<(usize, String)>,
    pub is_literal: bool,
}

impl Reach {
    fn is_some(&self) -> bool {
        self.by_name.is_some() || self.by_link.is_some()
    }
}

/// A statement with a target that covers the path.
#[derive(Clone)]
pub struct Cover {
    pub statement: usize,
    pub subject: Subject,
    pub is_grant: bool,
    pub verbs: Rights,
    pub target: Reach,
    pub except: Reach,
}

impl Cover {
    /// A link never frees what a restriction covers by name.
    pub fn holds(&self) -> bool {
        let is_named = !self.is_grant && self.target.by_name.is_some();
        if is_named { self.except.by_name.is_none() } else { !self.except.is_some() }
    }
}

pub struct Covers {
    all: Vec<Cover>,
    /// The patterns with wildcards that can still match beneath the path.
    pub beneath: Vec<Progress>,
}

impl Covers {
    pub fn of(&self, verb: Verb, is_grant: bool) -> impl Iterator<Item = &Cover> {
        self.all.iter().filter(move |cover| cover.is_grant == is_grant && cover.verbs.has(verb))
    }

    pub fn grants(&self, verb: Verb) -> impl Iterator<Item = &Cover> {
        self.of(verb, true).filter(|cover| cover.holds())
    }

    pub fn restrictions(&self, verb: Verb) -> impl Iterator<Item = &Cover> {
        self.of(verb, false).filter(|cover| cover.holds())
    }

    pub fn allows(&self, verb: Verb) -> bool {
        self.grants(verb).next().is_some() && self.restrictions(verb).next().is_none()
    }
}

impl<'p> Rules<'p> {
    pub fn new(audit: &Audit<'p>) -> Self {
        let mut selectors: BTreeMap<(bool, Subject), (&Selector, Rights)> = BTreeMap::new();
        for verb in Verb::FILES {
            let standing = audit.standing(verb);
            let parts =
                standing.grants.iter().map(|it| (true, it)).chain(standing.restrictions.iter().map(|it| (false, it)));
            for (is_grant, part) in parts {
                selectors.entry((is_grant, part.subject)).or_insert((part.selector, Rights::NONE)).1 |= verb.into();
            }
        }
        let (mut statements, mut patterns) = (Vec::new(), Vec::new());
        for (statement, ((is_grant, subject), (selector, verbs))) in selectors.into_iter().enumerate() {
            for (is_except, targets) in [(false, &selector.patterns), (true, &selector.except)] {
                patterns.extend(targets.iter().flat_map(Pattern::paths).map(|glob| RuleGlob {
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
        let mut automaton = Automaton::new(patterns.iter().map(|pattern| pattern.glob).collect());
        let globs = globs.into_iter().map(|(base, group)| (base, automaton.start(&group))).collect();
        Self { statements, patterns, literals, globs, linked: BTreeMap::new(), automaton }
    }

    pub fn statement_of(&self, pattern: usize) -> &Statement {
        &self.statements[self.patterns[pattern].statement]
    }

    /// Whether a match of the pattern gives rights, and does not take them away.
    pub fn widens(&self, pattern: usize) -> bool {
        self.statement_of(pattern).is_grant != self.patterns[pattern].is_except
    }

    pub fn is_granting(&self, pattern: usize) -> bool {
        self.widens(pattern) && !self.patterns[pattern].is_except
    }

    pub fn at(&mut self, path: &str) -> Covers {
        let mut reaches: BTreeMap<usize, [Reach; 2]> = BTreeMap::new();
        let mut beneath: Vec<Progress> = Vec::new();
        for ancestor in path::ancestors(path).collect::<Vec<_>>().into_iter().rev() {
            let mut named = self.literals.get(ancestor).cloned().unwrap_or_default();
            beneath.retain_mut(|progress| {
                let (matched, next) = self.automaton.enter(*progress, ancestor.rsplit('/').next().unwrap_or(ancestor));
                named.extend(matched.iter());
                *progress = next;
                !self.automaton.is_over(next)
            });
            beneath.extend(self.globs.get(ancestor));
            let linked = self.linked.get(ancestor).into_iter().flatten().map(|(pattern, name)| (*pattern, Some(name)));
            for (pattern, name) in named.into_iter().map(|pattern| (pattern, None)).chain(linked) {
                let RuleGlob { statement, is_except, glob } = self.patterns[pattern];
                let reach = &mut reaches.entry(statement).or_default()[usize::from(is_except)];
                reach.is_literal |= glob.is_literal();
                match name {
                    None => reach.by_name = Some(ancestor.len()),
                    Some(name) => {
                        let rest = &path::subject(path)[path::subject(ancestor).len()..];
                        reach.by_link = Some((ancestor.len(), format!("{name}{rest}")));
                    }
                }
            }
        }
        let cover = |(statement, [target, except]): (usize, [Reach; 2])| {
            let Statement { subject, is_grant, verbs, .. } = self.statements[statement];
            target.is_some().then_some(Cover { statement, subject, is_grant, verbs, target, except })
        };
        Covers { all: reaches.into_iter().filter_map(cover).collect(), beneath }
    }
}
