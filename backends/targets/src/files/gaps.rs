//! The gaps in restrictions and `except` lists when there is no tree to resolve paths against.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_core::region::Region;

use super::clauses::Role;
use super::matcher::{Matcher, State};
use super::{Layout, LayoutError, Rights, uncreated};
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::links::{ALIASES, alias};
use crate::path_map::{beneath, nearest};

const ROOT: &str = "build with `--here` or `--root DIR`, to hold it against the files that are there now";
const MOUNTS: &str = "add a target that masks by mounts, such as `oci`";

/// Beyond this many cells, a search for a witness in all of them at once is slow.
const FEW: usize = 8;

/// What the artifact really allows at each path and beneath it, down to the next entry.
type Open = BTreeMap<String, Rights>;

/// The patterns of grants, by the directory in which they start.
pub(super) type Grants = BTreeMap<String, Vec<usize>>;

/// Open subtrees, called cells, in which the same patterns can still match.
pub(super) struct Cells {
    each: Vec<Region>,
    all: Region,
}

impl Cells {
    pub fn new(each: Vec<Region>) -> Self {
        Self { all: Region::any(each.iter().cloned()), each }
    }
}

/// The patterns of one clause that may have a gap, for one verb.
#[derive(Default)]
pub(super) struct Candidates<'a> {
    pub literals: Vec<usize>,
    pub globs: Vec<(usize, &'a Cells)>,
}

impl Layout<'_> {
    pub(super) fn record_gaps(&self, coverage: &mut CoverageEntries) -> Result<(), LayoutError> {
        let (open, grants) = (self.open(), self.grants_by_base());
        let mut matcher = Matcher::new(&self.clauses);
        let globs = self.clauses.globs_by_base(Role::narrows);
        let starts: Vec<_> = globs.iter().map(|(base, patterns)| (*base, matcher.start(patterns))).collect();

        for verb in Verb::FILES {
            let mut reached = Vec::new();
            for (base, start) in &starts {
                if matcher.verbs(*start).has(verb) {
                    reached.extend(cells_by_state(&open, verb, base, *start, &mut matcher)?);
                }
            }
            let mut candidates: BTreeMap<usize, Candidates> = BTreeMap::new();
            for (state, cells) in &reached {
                for index in matcher.patterns(*state).filter(|index| self.clauses.of(*index).verbs.has(verb)) {
                    candidates.entry(self.clauses.patterns[index].clause).or_default().globs.push((index, cells));
                }
            }
            for (index, pattern) in self.clauses.patterns.iter().enumerate() {
                let base = pattern.glob.base();
                if pattern.role.narrows()
                    && pattern.glob.is_literal()
                    && self.clauses.of(index).verbs.has(verb)
                    && (open_at(&open, base) - self.rights_at(base)).has(verb)
                {
                    candidates.entry(pattern.clause).or_default().literals.push(index);
                }
            }
            self.record_candidates(candidates, verb, &grants, coverage);
        }
        Ok(())
    }

    pub(super) fn grants_by_base(&self) -> Grants {
        let mut grants = Grants::new();
        for (index, pattern) in self.clauses.patterns.iter().enumerate() {
            if pattern.role == Role::Grant {
                grants.entry(pattern.glob.base().to_owned()).or_default().push(index);
            }
        }
        grants
    }

    /// The keys of `candidates` are indices of clauses.
    pub(super) fn record_candidates(
        &self,
        candidates: BTreeMap<usize, Candidates>,
        verb: Verb,
        grants: &Grants,
        coverage: &mut CoverageEntries,
    ) {
        for (clause, candidates) in candidates {
            for enforcement in self.gaps(clause, verb, &candidates, grants) {
                coverage.record(self.clauses.clauses[clause].subject, verb, enforcement);
            }
        }
    }

    /// What a pattern matches and the policy refuses. An `except` refuses only what no other grant allows.
    pub(super) fn refused(&self, pattern: usize, verb: Verb, grants: &Grants) -> Region {
        let matched = |pattern: usize| Region::paths([self.clauses.patterns[pattern].glob]);
        let clause = self.clauses.of(pattern);
        if !clause.is_grant {
            return matched(pattern).without(&clause.excepted);
        }
        let base = self.clauses.patterns[pattern].glob.base();
        let near = path::ancestors(base).filter_map(|path| grants.get(path));
        let near = near.chain(beneath(grants, base).map(|(_, patterns)| patterns)).flatten();
        let others = near.filter(|other| self.clauses.of(**other).verbs.has(verb));
        let allowed = others.map(|other| matched(*other).without(&self.clauses.of(*other).excepted));
        matched(pattern).without(&Region::any(allowed))
    }

    /// A path is open if either of its names is.
    fn open(&self) -> Open {
        let named: Open = self.boundaries.iter().map(|(path, boundary)| (path.clone(), boundary.rights)).collect();
        let ends = ALIASES.into_iter().flat_map(|(link, target)| [link, target].map(str::to_owned));
        let paths = named.keys().flat_map(|path| [Some(path.clone()), alias(path)]).flatten().chain(ends);
        let under_either_name = |path: String| {
            let rights = open_at(&named, &path) | alias(&path).map_or(Rights::NONE, |other| open_at(&named, &other));
            (path, rights)
        };
        paths.map(under_either_name).collect()
    }

    fn gaps(&self, clause: usize, verb: Verb, candidates: &Candidates, grants: &Grants) -> Vec<Enforcement> {
        let clause = &self.clauses.clauses[clause];
        let refused = |pattern: usize| self.refused(pattern, verb, grants);
        let what = if clause.is_grant { "an `except`" } else { "a restriction" };

        let literals: Vec<Region> = candidates.literals.iter().map(|pattern| refused(*pattern)).collect();
        let whole = Region::any(literals.iter().cloned());
        let reason = format!("this target cannot enforce {what} inside a grant");
        let literal_gaps = gap_regions(literals.iter().cloned(), literals.len(), whole).into_iter().map(|gap| {
            Enforcement::detailed_gap(GapCause::PathInsideGrant, reason.clone(), Some(gap), &[ROOT, MOUNTS])
        });

        let globs: Vec<_> = candidates.globs.iter().map(|(pattern, cells)| (refused(*pattern), *cells)).collect();
        let pieces = globs.iter().flat_map(|(refused, cells)| cells.each.iter().map(|cell| refused.and(cell)));
        let count = globs.iter().map(|(_, cells)| cells.each.len()).sum();
        let whole = Region::any(globs.iter().map(|(refused, cells)| refused.and(&cells.all)));
        let reason = format!("{what} with a wildcard can match inside a grant, and this target takes only real paths");
        // `--root` is no remedy for `write`, since a new match could still be written.
        let remedy = if verb == Verb::Write { uncreated::RUN } else { ROOT };
        let glob_gaps = gap_regions(pieces, count, whole)
            .into_iter()
            .map(|gap| Enforcement::detailed_gap(GapCause::WildcardInsideGrant, reason.clone(), Some(gap), &[remedy]));
        literal_gaps.chain(glob_gaps).collect()
    }
}

/// The regions of a gap. `whole` is the union of the pieces. If there are many pieces, a region of a few comes first,
/// as a cheap source of a witness.
fn gap_regions(mut pieces: impl Iterator<Item = Region>, count: usize, whole: Region) -> Vec<Region> {
    match pieces.find(may_have_members) {
        None => Vec::new(),
        Some(_) if count <= FEW => vec![whole],
        Some(first) => vec![Region::any([first].into_iter().chain(pieces.take(FEW))), whole],
    }
}

fn may_have_members(region: &Region) -> bool {
    matches!(region, Region::Atom(_)) || region.find() != Ok(None)
}

fn open_at(open: &Open, path: &str) -> Rights {
    nearest(open, path).copied().unwrap_or_default()
}

/// The open cells at and beneath `base`, grouped by the DFA state that the patterns starting at `base` reach there.
fn cells_by_state(
    open: &Open,
    verb: Verb,
    base: &str,
    start: State,
    matcher: &mut Matcher,
) -> Result<Vec<(State, Cells)>, LayoutError> {
    // Each path at which the verb opens, with those beneath it at which it closes again.
    let mut tops: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    if open_at(open, base).has(verb) {
        tops.insert(base, Vec::new());
    }
    for (path, rights) in beneath(open, base) {
        match (path::parent(path).is_some_and(|parent| open_at(open, parent).has(verb)), rights.has(verb)) {
            (false, true) => drop(tops.insert(path, Vec::new())),
            (true, false) => {
                if let Some(top) = path::ancestors(path).find(|top| tops.contains_key(top)) {
                    tops.entry(top).or_default().push(path);
                }
            }
            (true, true) | (false, false) => {}
        }
    }
    let mut groups: BTreeMap<State, Vec<Region>> = BTreeMap::new();
    for (top, closed) in tops {
        let state = matcher.advance(start, &path::subject(top)[path::subject(base).len()..])?;
        let state = matcher.advance(state, "/")?;
        if matcher.verbs(state).has(verb) {
            let cell = Region::tree(top).without(&Region::any(closed.into_iter().map(Region::tree)));
            groups.entry(state).or_default().push(cell);
        }
    }
    Ok(groups.into_iter().map(|(state, each)| (state, Cells::new(each))).collect())
}
