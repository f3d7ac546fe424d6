//! File rules as real paths: the step that every target for files takes first.
//!
//! [`Layout::new`] turns the `read`, `write`, `delete` and `exec` statements of a job into [`Layout::boundaries`]. A
//! [`Boundary`] gives the [`Rights`] at its path and beneath it, down to the next boundary; above every boundary there
//! are none. There is a boundary wherever a statement starts to apply, so many repeat the rights above them. A target
//! needs to act only on [`Layout::changes`], which come parents first.
//!
//! [`Layout::coverage`] has an entry for each statement and file verb, and says what this step alone loses. A target
//! starts from those entries and records what it loses in turn: on the statements that a boundary names, or with
//! [`Layout::record_on_grants`]. It also passes on [`Layout::warnings`] and [`Layout::assumptions`].
//!
//! | | Without a tree | With [`Job::root`] |
//! |---|---|---|
//! | A grant with a wildcard | left out: `stricter` | a boundary on each match: `snapshot` |
//! | A restriction or `except` with one | a `gap`, with its requests, if it can match in a grant | a boundary on each match in or above a grant: `snapshot` |
//! | A restricted link | only the usual aliases, such as `/bin`, get a boundary under both names | the link and its target both get a boundary |
//! | A granted link | taken for a plain path | its target gets a boundary and the link is in [`Layout::links`], unless the sandbox could have made it or an end is restricted: `stricter` |
//! | [`Boundary::found`] | [`Found::Unknown`] | what is there. No boundary is beneath a link, and one on a link only takes rights away |

pub mod assumptions;
pub(crate) mod boundary;
pub(crate) mod clauses;
pub mod error;
pub(crate) mod fold;
pub(crate) mod gaps;
pub(crate) mod matcher;
pub(crate) mod nested;
pub(crate) mod rights;
pub(crate) mod rooted;
pub mod rules;
pub(crate) mod uncreated;
pub(crate) mod walk;

use std::collections::{BTreeMap, HashSet};

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::Verb;
use polc_syntax::text::quote;

pub use self::assumptions::assumptions;
pub use self::boundary::{Boundaries, Boundary, Found, Nesting};
use self::clauses::{Clauses, Hits, Role};
pub use self::error::LayoutError;
pub use self::nested::NestedRestrictions;
pub use self::rights::Rights;
pub use self::rules::{Decision, FileRules};
use self::walk::Area;
use crate::coverage::Status;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::job::Job;
use crate::links;
use crate::path_map::nearest;
use crate::subject::Subject;
use crate::warning::Warning;

pub struct Layout<'p> {
    pub boundaries: Boundaries,
    /// The links that grants lead through, each with its text. A target that builds a tree of its own needs them.
    pub links: BTreeMap<String, String>,
    pub warnings: Vec<Warning>,
    clauses: Clauses<'p>,
    /// The coverage that results from following links, or from not following them.
    link_coverage: CoverageEntries,
    has_tree: bool,
    /// The paths that patterns match only through a link.
    linked: Hits,
    purpose: Purpose,
    /// A directory out of which no granted link is followed.
    distrusted: Option<&'p str>,
}

/// What a layout is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Build,
    /// `polc run`. Without `trusts_links`, no grant follows a link out of the workspace.
    Run {
        trusts_links: bool,
    },
}

impl<'p> Layout<'p> {
    pub fn new(job: &Job<'p>) -> Result<Self, LayoutError> {
        Self::of(job, Clauses::new(job), Purpose::Build)
    }

    /// The layout as if the policy granted only the patterns that `keeps` picks, and `everywhere` on `/`. What is
    /// kept still has the rights of the grants above it.
    pub(crate) fn regranted(
        job: &Job<'p>,
        keeps: impl Fn(&PathGlob, Rights) -> bool,
        everywhere: Rights,
    ) -> Result<Self, LayoutError> {
        Self::of(job, Clauses::new(job).regranted(keeps, everywhere), Purpose::Build)
    }

    /// The layout as if the policy also denied these verbs on these paths.
    pub fn guarded(job: &Job<'p>, guarded: &'p [(PathGlob, Rights)], purpose: Purpose) -> Result<Self, LayoutError> {
        Self::of(job, Clauses::new(job).guarding(guarded), purpose)
    }

    fn of(job: &Job<'p>, clauses: Clauses<'p>, purpose: Purpose) -> Result<Self, LayoutError> {
        let mut layout = Self {
            boundaries: Boundaries::new(),
            links: BTreeMap::new(),
            warnings: Vec::new(),
            clauses,
            link_coverage: CoverageEntries::default(),
            has_tree: job.root.is_some(),
            linked: Hits::new(),
            purpose,
            distrusted: (purpose == Purpose::Run { trusts_links: false }).then_some(&*job.policy.anchors.workspace),
        };
        match job.root {
            Some(tree) => layout.resolve_in(tree)?,
            None => layout.resolve_by_name()?,
        }
        layout.warnings.sort_by_cached_key(Warning::to_string);
        layout.warnings.dedup();
        Ok(layout)
    }

    /// The boundaries whose rights differ from those above them, parents first.
    pub fn changes(&self) -> impl Iterator<Item = (&str, &Boundary)> {
        self.boundaries
            .iter()
            .filter(|(_, boundary)| boundary.rights != boundary.above)
            .map(|(path, boundary)| (&**path, boundary))
    }

    pub fn rights_at(&self, path: &str) -> Rights {
        nearest(&self.boundaries, path).map_or(Rights::NONE, |boundary| boundary.rights)
    }

    /// The verbs that a restriction applies to at a path, whether or not they are granted.
    pub(crate) fn restricted_at(&self, path: &str) -> Rights {
        nearest(&self.boundaries, path).map_or(Rights::NONE, |boundary| boundary.restricted)
    }

    /// Records the enforcement on each grant of the verb that starts at or above one of the paths.
    pub(crate) fn record_on_grants<'a>(
        &self,
        coverage: &mut CoverageEntries,
        verb: Verb,
        paths: impl IntoIterator<Item = &'a str>,
        enforcement: impl Fn(&str) -> Enforcement,
    ) {
        let mut seen = HashSet::new();
        for path in paths {
            let boundaries =
                path::ancestors(path).take_while(|path| seen.insert(*path)).filter_map(|at| self.boundaries.get(at));
            for (subject, _) in boundaries.flat_map(|boundary| &boundary.grants).filter(|(_, verbs)| verbs.has(verb)) {
                coverage.record(*subject, verb, enforcement(path));
            }
        }
    }

    /// The coverage of this step alone. With a tree it has no gaps, and a target whose rights only add up has to split
    /// its grants.
    pub fn coverage(&self, nesting: Nesting) -> Result<CoverageEntries, LayoutError> {
        let mut coverage = CoverageEntries::default();
        if !self.has_tree && nesting == Nesting::Replaces {
            self.record_gaps(&mut coverage)?;
        }
        let earlier = self.coverage_by_name();
        self.record_globs(nesting, &earlier, &mut coverage);
        coverage.merge(earlier);
        Ok(coverage)
    }

    /// The coverage for an enforcer that decides each request by its name, so that wildcards apply as they are written.
    pub(crate) fn coverage_by_name(&self) -> CoverageEntries {
        let mut coverage = self.clauses.coverage.clone();
        coverage.merge(self.link_coverage.clone());
        for verb in Verb::FILES {
            let lost = self
                .boundaries
                .iter()
                .filter(|(_, boundary)| boundary.lost_to_links.has(verb))
                .map(|(path, _)| &**path);
            self.record_on_grants(&mut coverage, verb, lost, |path| {
                let path = quote(path);
                Enforcement::stricter(format!("{path} is left out, since a restricted or excepted name can lead to it"))
            });
        }
        coverage
    }

    pub fn assumptions(&self) -> Vec<String> {
        assumptions(self.has_tree)
    }

    fn resolve_by_name(&mut self) -> Result<(), LayoutError> {
        let mut hits = Hits::new();
        for (index, pattern) in self.clauses.patterns.iter().enumerate().filter(|(_, it)| it.glob.is_literal()) {
            let base = pattern.glob.base();
            self.clauses.hit(&mut hits, base, index, false);
            if pattern.role != Role::Grant {
                let leads_inside = |(link, target): &(&str, &str)| {
                    *target != base && path::is_within(target, base) && !path::is_within(link, base)
                };
                let inward = links::ALIASES.into_iter().filter(leads_inside).map(|(link, _)| link.to_owned());
                for other in inward.chain(links::alias(base)) {
                    self.clauses.hit(&mut hits, &other, index, true);
                }
            }
        }
        let area = self.area(&hits, std::iter::empty());
        walk::expand(&self.clauses, None, Some(&area), &mut hits)?;
        self.boundaries = fold::fold(&self.clauses, &hits);
        Ok(())
    }

    /// An over-approximation of what is granted, from the hits of grants and of literal paths.
    fn area<'s>(&'s self, hits: &'s Hits, other_names: impl Iterator<Item = &'s str>) -> Area {
        let mut sure = hits.clone();
        for here in sure.values_mut() {
            here.retain(|hit| self.clauses.of(hit.pattern).is_grant || !self.clauses.of(hit.pattern).has_glob_except);
        }
        let bases = self.clauses.patterns.iter().map(|pattern| pattern.glob.base());
        Area::new(fold::fold(&self.clauses, &sure), hits.keys().map(String::as_str).chain(bases).chain(other_names))
    }

    fn record_globs(&self, nesting: Nesting, earlier: &CoverageEntries, coverage: &mut CoverageEntries) {
        const MATCHED: &str = "a wildcard stands for what it matched under `--root`";
        let marked: HashSet<Subject> =
            self.boundaries.values().flat_map(|boundary| &boundary.restrictions).map(|(subject, _)| *subject).collect();
        for (index, pattern) in self.clauses.patterns.iter().enumerate().filter(|(_, it)| !it.glob.is_literal()) {
            let clause = self.clauses.of(index);
            for verb in clause.verbs.verbs() {
                let stricter =
                    earlier.get(clause.subject, verb).filter(|enforcement| enforcement.status == Status::Stricter);
                let enforcement = match (self.has_tree, pattern.role, stricter) {
                    (true, role, _) if role.narrows() && nesting == Nesting::Adds => continue,
                    // `stricter` alone would hide that a later match is not restricted.
                    (true, _, Some(stricter)) => Enforcement::stricter(format!("{}; {MATCHED}", stricter.reason)),
                    (true, _, None) => Enforcement::snapshot(MATCHED),
                    (false, Role::Grant, _) => Enforcement::stricter("a wildcard grants nothing without `--root`"),
                    (false, Role::RestrictionExcept, _) if marked.contains(&clause.subject) => {
                        Enforcement::stricter("a wildcard in its `except` frees nothing without `--root`")
                    }
                    (false, Role::RestrictionExcept | Role::Restriction | Role::GrantExcept, _) => continue,
                };
                coverage.record(clause.subject, verb, enforcement);
            }
        }
    }
}
