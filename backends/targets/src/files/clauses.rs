//! The file statements of one scope, taken apart into single patterns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Selector, Verb};
use polc_core::region::Region;

use super::Rights;
use crate::approximation::UnderApproximation;
use crate::enforcement::CoverageEntries;
use crate::job::Job;
use crate::subject::Subject;

/// A grant or a restriction, for all its verbs at once.
pub(super) struct Clause {
    pub subject: Subject,
    pub is_grant: bool,
    pub verbs: Rights,
    pub excepted: Region,
    pub has_glob_except: bool,
}

pub(super) struct ClauseGlob<'p> {
    /// An index into [`Clauses::clauses`].
    pub clause: usize,
    pub role: Role,
    pub glob: &'p PathGlob,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) enum Role {
    Grant,
    GrantExcept,
    Restriction,
    RestrictionExcept,
}

impl Role {
    /// Whether a match can take a right away.
    pub fn narrows(self) -> bool {
        matches!(self, Self::Restriction | Self::GrantExcept)
    }
}

/// A match: the pattern covers the path that is the hit's key in [`Hits`], and all beneath that path.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    /// An index into [`Clauses::patterns`].
    pub pattern: usize,
    pub verbs: Rights,
    /// Whether the pattern reaches the path only through a link or an alias.
    pub is_linked: bool,
}

pub(super) type Hits = BTreeMap<String, Vec<Hit>>;

pub(super) struct Clauses<'p> {
    pub clauses: Vec<Clause>,
    pub patterns: Vec<ClauseGlob<'p>>,
    /// What [`UnderApproximation`] says of each statement.
    pub coverage: CoverageEntries,
}

impl<'p> Clauses<'p> {
    pub fn new(job: &Job<'p>) -> Self {
        let mut all = Self { clauses: Vec::new(), patterns: Vec::new(), coverage: CoverageEntries::default() };
        let mut statements: BTreeMap<(Subject, bool), (&Selector, Rights)> = BTreeMap::new();
        for verb in Verb::FILES {
            let approximation = UnderApproximation::of(job, verb);
            for (rules, is_grant) in [(&approximation.grants, true), (&approximation.restrictions, false)] {
                // For a file verb, the region of a static rule is the whole of its selector.
                for rule in rules {
                    statements.entry((rule.subject, is_grant)).or_insert((rule.selector, Rights::NONE)).1 |=
                        verb.into();
                }
            }
            all.coverage.merge(approximation.coverage);
        }
        for ((subject, is_grant), (selector, verbs)) in statements {
            let clause = all.clauses.len();
            let (matched, except) =
                if is_grant { (Role::Grant, Role::GrantExcept) } else { (Role::Restriction, Role::RestrictionExcept) };
            for (patterns, role) in [(&selector.patterns, matched), (&selector.except, except)] {
                all.patterns.extend(patterns.iter().flat_map(Pattern::paths).map(|glob| ClauseGlob {
                    clause,
                    role,
                    glob,
                }));
            }
            let has_glob_except = selector.except.iter().flat_map(Pattern::paths).any(|glob| !glob.is_literal());
            all.clauses.push(Clause { subject, is_grant, verbs, excepted: selector.excepted(), has_glob_except });
        }
        all
    }

    /// Keeps only the grant patterns that `keeps` picks, and adds a grant of `everywhere` on `/`. A kept pattern inherits
    /// the clauses of the plain paths that were dropped above it.
    pub(crate) fn regranted(mut self, keeps: impl Fn(&PathGlob, Rights) -> bool, everywhere: Rights) -> Self {
        static ROOT: LazyLock<PathGlob> = LazyLock::new(|| PathGlob::tree("/"));
        let is_dropped = |it: &mut ClauseGlob| it.role == Role::Grant && !keeps(it.glob, self.clauses[it.clause].verbs);
        let mut dropped: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
        for pattern in self.patterns.extract_if(.., is_dropped).filter(|it| it.glob.is_literal()) {
            dropped.entry(pattern.glob.base()).or_default().insert(pattern.clause);
        }
        let inherited = self.patterns.iter().filter(|it| it.role == Role::Grant).flat_map(|kept| {
            let clauses = path::ancestors(kept.glob.base()).filter_map(|path| dropped.get(path)).flatten();
            clauses.map(|&clause| ClauseGlob { clause, ..*kept })
        });
        self.patterns.extend(inherited.collect::<Vec<_>>());
        if !everywhere.is_empty() {
            self.patterns.push(ClauseGlob { clause: self.clauses.len(), role: Role::Grant, glob: &ROOT });
            let (subject, excepted) = (Subject::Default, Region::FALSE);
            self.clauses.push(Clause { subject, is_grant: true, verbs: everywhere, excepted, has_glob_except: false });
        }
        self
    }

    /// Adds restrictions that are no part of the policy.
    pub(crate) fn guarding(mut self, guarded: &'p [(PathGlob, Rights)]) -> Self {
        for (glob, verbs) in guarded {
            self.patterns.push(ClauseGlob { clause: self.clauses.len(), role: Role::Restriction, glob });
            let (subject, excepted) = (Subject::Default, Region::FALSE);
            self.clauses.push(Clause { subject, is_grant: false, verbs: *verbs, excepted, has_glob_except: false });
        }
        self
    }

    pub fn of(&self, pattern: usize) -> &Clause {
        &self.clauses[self.patterns[pattern].clause]
    }

    pub fn hit(&self, hits: &mut Hits, path: &str, pattern: usize, is_linked: bool) {
        hits.entry(path.to_owned()).or_default().push(Hit { pattern, verbs: self.of(pattern).verbs, is_linked });
    }

    /// The patterns with wildcards whose role satisfies `fits`, by the directory in which they start.
    pub(crate) fn globs_by_base(&self, fits: impl Fn(Role) -> bool) -> BTreeMap<&'p str, Vec<usize>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, pattern) in self.patterns.iter().enumerate() {
            if fits(pattern.role) && !pattern.glob.is_literal() {
                groups.entry(pattern.glob.base()).or_default().push(index);
            }
        }
        groups
    }
}
