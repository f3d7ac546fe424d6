//! File rules for a tool that takes lists of paths: what to list, and where the result departs from the policy.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Pattern, Verb};
use polc_core::region::Region;
use polc_syntax::text::quote;

use super::config::{PathAccess, PathTable, rights_at};
use crate::approximation::UnderApproximation;
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::{Found, Layout, LayoutError, Nesting, Rights, uncreated};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::oci::mount_coverage::refused_by;
use crate::oci::output;
use crate::path_map::beneath;
use crate::subject::Subject;
use crate::tree::Entry;

/// A path at which the rights may have to change.
pub struct Candidate<'a> {
    pub path: &'a str,
    pub found: &'a Found,
    /// None, reading, or reading and writing: as much of that as the policy and the baseline allow.
    pub wanted: Rights,
    /// The rights that the entries chosen so far give the path.
    pub outer: Rights,
    pub above: &'a PathTable,
}

impl Candidate<'_> {
    pub fn may_be_directory(&self) -> bool {
        matches!(self.found, Found::Unknown | Found::Missing | Found::Entry(Entry::Directory))
    }
}

/// Whether a path is free of the characters that these tools take for a pattern. Some of the tools skip patterns.
pub fn is_plain(path: &str) -> bool {
    !path.contains(['*', '?', '[', ']', '{', '}', '\\'])
}

pub fn listed(paths: impl IntoIterator<Item = (impl Into<String>, Rights)>) -> PathTable {
    paths.into_iter().map(|(path, rights)| (path.into(), PathAccess::Host(rights))).collect()
}

/// Asks `fit` for the rights at each path of the layout and of `baseline`, parents first.
pub(crate) fn fit_paths(layout: &Layout, baseline: &PathTable, fit: impl Fn(&Candidate) -> Rights) -> PathTable {
    let mut paths = PathTable::new();
    for path in layout.boundaries.keys().chain(baseline.keys()).collect::<BTreeSet<_>>() {
        let found = layout.boundaries.get(path).map_or(&Found::Unknown, |boundary| &boundary.found);
        let allowed = layout.rights_at(path) | (rights_at(baseline, path) - layout.restricted_at(path));
        let wanted = match (allowed.has(Verb::Read), allowed.has(Verb::Write)) {
            (true, true) => Rights::WRITABLE,
            (true, false) => Rights::READABLE,
            (false, _) => Rights::NONE,
        };
        let outer = rights_at(&paths, path);
        let is_moot = *found == Found::Missing && !outer.has(Verb::Write) && !baseline.contains_key(path);
        if !is_moot && !matches!(found, Found::Entry(Entry::Link(_))) {
            let rights = fit(&Candidate { path, found, wanted, outer, above: &paths });
            if rights != outer {
                paths.insert(path.clone(), PathAccess::Host(rights));
            }
        }
    }
    paths
}

/// Compares the paths that a tool is given with the policy, and records the differences.
pub(crate) struct PathListCoverage<'a> {
    pub layout: &'a Layout<'a>,
    pub paths: &'a PathTable,
    /// What the tool opens under any policy. These paths are no gap in the default denial, but are one in a
    /// restriction.
    pub baseline: &'a PathTable,
    /// The paths whose coverage the caller records itself.
    pub skips: fn(&str) -> bool,
    /// Why a path is open although the policy refuses the verb there.
    pub wider: &'a dyn Fn(&str, Verb) -> GapCause,
    /// Why a path is closed although the policy allows it, as a clause.
    pub narrower: &'static str,
}

impl PathListCoverage<'_> {
    pub(crate) fn record_coverage(&self, job: &Job, out: &mut Emitted) -> Result<(), LayoutError> {
        let layout = self.layout;
        out.coverage.merge(layout.coverage(Nesting::Replaces)?);
        out.assumptions.extend(layout.assumptions());
        out.warnings.extend(layout.warnings.iter().cloned());
        out.warnings.extend(output::warning(job, |directory| rights_at(self.paths, directory).has(Verb::Write)));
        let paths = layout.boundaries.keys().chain(self.paths.keys()).chain(self.baseline.keys());
        let cuts: BTreeMap<String, ()> = paths.map(|path| (path.clone(), ())).collect();
        let compared = || cuts.keys().filter(|path| !(self.skips)(path) && !layout.links.contains_key(*path));
        for verb in Verb::FILES {
            let (mut ungranted, mut lost) = (Vec::new(), Vec::new());
            for path in compared() {
                let is_open = rights_at(self.paths, path).has(verb);
                if is_open == layout.rights_at(path).has(verb) || self.is_snapshot(path, verb, &mut out.coverage) {
                    continue;
                } else if !is_open {
                    lost.push(&**path);
                    continue;
                }
                let deeper = Region::any(beneath(&cuts, path).map(|(path, _)| Region::tree(path)));
                let cell = Region::tree(path).without(&deeper);
                if !self.record_on_restrictions(job, path, verb, &cell, &mut out.coverage) {
                    if !rights_at(self.baseline, path).has(verb) {
                        out.coverage.record(Subject::Default, verb, self.gap(path, verb, Some(cell.clone())));
                    }
                    ungranted.push((path, cell));
                }
            }
            layout.record_on_grants(&mut out.coverage, verb, lost, |path| {
                Enforcement::stricter(format!("{} is left out: {}", quote(path), self.narrower))
            });
            self.record_on_wildcards(job, verb, &ungranted, &mut out.coverage);
        }
        let writable = self.paths.iter().map(|(path, access)| (path.clone(), access.is_writable()));
        Ok(uncreated::record(job, writable.collect(), &mut out.coverage)?)
    }

    fn gap(&self, path: &str, verb: Verb, requests: Option<Region>) -> Enforcement {
        let cause = (self.wider)(path, verb);
        Enforcement::detailed_gap(cause, format!("{} stays open: {cause}", quote(path)), requests, &[])
    }

    /// Nothing is at a missing path, and a link is as open as its target, unless the sandbox can put something there.
    fn is_snapshot(&self, path: &str, verb: Verb, coverage: &mut CoverageEntries) -> bool {
        let Some(boundary) = self.layout.boundaries.get(path) else { return false };
        let may_change = (boundary.rights | rights_at(self.paths, path)).has(Verb::Write);
        let what = match boundary.found {
            Found::Missing if !may_change => "was missing",
            Found::Entry(Entry::Link(_)) if !matches!(verb, Verb::Write | Verb::Delete) => "stands for what it led to",
            Found::Missing | Found::Unknown | Found::Entry(_) => return false,
        };
        for (subject, _) in boundary.grants.iter().chain(&boundary.restrictions).filter(|(_, verbs)| verbs.has(verb)) {
            coverage.record(*subject, verb, Enforcement::snapshot(format!("{} {what} under `--root`", quote(path))));
        }
        true
    }

    /// Records a gap in each statement that refuses the path, and returns whether there was any.
    fn record_on_restrictions(
        &self,
        job: &Job,
        path: &str,
        verb: Verb,
        cell: &Region,
        coverage: &mut CoverageEntries,
    ) -> bool {
        let boundaries = path::ancestors(path).filter_map(|above| self.layout.boundaries.get(above));
        let restrictions = boundaries.flat_map(|boundary| &boundary.restrictions).filter(|(_, verbs)| verbs.has(verb));
        let mut is_recorded = false;
        for (subject, _) in restrictions.filter(|(subject, _)| *subject != Subject::Default) {
            let gap = refused_by(job.policy, *subject, verb).and(cell);
            let gap = (gap.find() != Ok(None)).then_some(gap);
            // Without requests: a restricted link leads to the path, and the policy does not refuse the path's own
            // name.
            if gap.is_some() || self.layout.restricted_at(path).has(verb) && !is_recorded {
                coverage.record(*subject, verb, self.gap(path, verb, gap));
                is_recorded = true;
            }
        }
        is_recorded
    }

    /// A layout matches a wildcard only within the policy's grants, so it has not seen what else the tool opens.
    fn record_on_wildcards(
        &self,
        job: &Job,
        verb: Verb,
        ungranted: &[(&String, Region)],
        coverage: &mut CoverageEntries,
    ) {
        for rule in UnderApproximation::of(job, verb).restrictions {
            let globs = rule.selector.patterns.iter().flat_map(Pattern::paths).filter(|glob| !glob.is_literal());
            for glob in globs {
                let is_near = |path: &str| path::is_within(path, glob.base()) || path::is_within(glob.base(), path);
                for (path, cell) in ungranted.iter().filter(|(path, _)| is_near(path)) {
                    let gap = rule.region.and(cell);
                    if gap.find() != Ok(None) {
                        coverage.record(rule.subject, verb, self.gap(path, verb, Some(gap)));
                    }
                }
            }
        }
    }
}

/// Records that write grants are stricter because the tool keeps something read-only in or around these directories.
pub(crate) fn record_on_write_grants<'a>(
    layout: &Layout,
    paths: impl Iterator<Item = &'a str> + Clone,
    why: &str,
    coverage: &mut CoverageEntries,
) {
    for verb in [Verb::Write, Verb::Delete] {
        layout.record_on_grants(coverage, verb, paths.clone(), |_| Enforcement::stricter(why));
    }
}
