//! What is restricted beneath a directory, for a target whose rights only add up along a path.
//!
//! A right on a directory holds for every name that is ever beneath it. So it can be given only if no restriction and
//! no `except` can match there, or if the policy's waivers or `--accept-gaps` accept all that could.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_core::pattern::path;
use polc_core::policy::{TargetName, Verb};
use polc_core::region::Region;

use super::clauses::Role;
use super::gaps::{Candidates, Cells, Grants};
use super::matcher::{Matcher, State};
use super::{Layout, LayoutError};
use crate::enforcement::CoverageEntries;
use crate::job::Job;
use crate::links::{ALIASES, alias, real};
use crate::path_map::beneath;
use crate::subject::Subject;
use crate::waivers::Waivers;

pub struct NestedRestrictions<'a> {
    job: &'a Job<'a>,
    layout: &'a Layout<'a>,
    waivers: Waivers,
    matcher: Matcher<'a>,
    grants: Grants,
    /// The patterns with wildcards that take rights away, by the directory in which they start.
    globs: BTreeMap<String, State>,
    /// The plain paths that take rights away. With a tree there are none, since grants are split around the layout's
    /// boundaries.
    literals: BTreeMap<String, Vec<usize>>,
    /// Each base of a wildcard that passes a link in the tree, with where it leads.
    linked_bases: Vec<(&'a str, String)>,
    unaccepted: HashMap<(usize, Verb), Unaccepted>,
}

/// What a pattern refuses and no waiver accepts.
enum Unaccepted {
    Nothing,
    AllThatItMatches,
    StaticRule(Region),
}

impl<'a> NestedRestrictions<'a> {
    pub fn new(job: &'a Job<'a>, layout: &'a Layout<'a>, target: TargetName) -> Result<Self, LayoutError> {
        let mut matcher = Matcher::new(&layout.clauses);
        let (mut globs, mut linked_bases) = (BTreeMap::new(), Vec::new());
        for (base, patterns) in layout.clauses.globs_by_base(Role::narrows) {
            globs.insert(base.to_owned(), matcher.start(&patterns));
            if let Some(tree) = job.root
                && let Some((real, _)) = real(tree, base)?
                && real != base
            {
                linked_bases.push((base, real));
            }
        }
        let mut literals: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, pattern) in layout.clauses.patterns.iter().enumerate() {
            if !layout.has_tree && pattern.role.narrows() && pattern.glob.is_literal() {
                literals.entry(pattern.glob.base().to_owned()).or_default().push(index);
            }
        }
        let (waivers, grants) = (Waivers::new(job, target), layout.grants_by_base());
        Ok(Self { job, layout, waivers, matcher, grants, globs, literals, linked_bases, unaccepted: HashMap::new() })
    }

    /// Up to `most` of the statements that keep the verb from being given on the directory.
    pub(crate) fn obstacles(
        &mut self,
        directory: &str,
        verb: Verb,
        most: usize,
    ) -> Result<BTreeSet<Subject>, LayoutError> {
        let mut obstacles = BTreeSet::new();
        if self.job.options.accept_gaps {
            return Ok(obstacles);
        }
        for name in self.names(directory) {
            for pattern in self.patterns_within(&name, verb)? {
                let subject = self.layout.clauses.of(pattern).subject;
                if !obstacles.contains(&subject) && self.is_obstacle(pattern, verb, &name) {
                    obstacles.insert(subject);
                }
                if obstacles.len() == most {
                    return Ok(obstacles);
                }
            }
        }
        Ok(obstacles)
    }

    /// Records the gaps that result from giving the verb on these directories.
    pub(crate) fn record_gaps(
        &mut self,
        directories: &BTreeSet<&str>,
        verb: Verb,
        coverage: &mut CoverageEntries,
    ) -> Result<(), LayoutError> {
        let layout = self.layout;
        let (mut cells, mut reached) = (Vec::new(), BTreeMap::<usize, Vec<usize>>::new());
        for directory in directories {
            for name in self.names(directory) {
                let patterns = self.patterns_within(&name, verb)?;
                if patterns.is_empty() {
                    continue;
                }
                let closed = beneath(&layout.boundaries, &name)
                    .filter(|(_, boundary)| layout.has_tree && boundary.lost().has(verb));
                for pattern in patterns {
                    reached.entry(pattern).or_default().push(cells.len());
                }
                cells.push(Region::tree(&name).without(&Region::any(closed.map(|(path, _)| Region::tree(path)))));
            }
        }
        let is_literal = |pattern: usize| layout.clauses.patterns[pattern].glob.is_literal();
        let mut shared: BTreeMap<&[usize], Cells> = BTreeMap::new();
        for (_, indices) in reached.iter().filter(|(pattern, _)| !is_literal(**pattern)) {
            shared.entry(indices).or_insert_with(|| Cells::new(indices.iter().map(|at| cells[*at].clone()).collect()));
        }
        let mut candidates: BTreeMap<usize, Candidates> = BTreeMap::new();
        for (&pattern, indices) in &reached {
            let own = candidates.entry(layout.clauses.patterns[pattern].clause).or_default();
            if is_literal(pattern) {
                own.literals.push(pattern);
            } else {
                own.globs.push((pattern, &shared[indices.as_slice()]));
            }
        }
        layout.record_candidates(candidates, verb, &self.grants, coverage);
        Ok(())
    }

    /// The names under which a right on the directory opens something.
    fn names(&self, directory: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::from([directory.to_owned()]);
        if !self.layout.has_tree {
            let ends = ALIASES.into_iter().flat_map(|(link, target)| [link, target]);
            let inside = ends.filter(|end| path::is_within(end, directory));
            names.extend(inside.chain([directory]).filter_map(alias));
        }
        for (base, real) in &self.linked_bases {
            if path::is_within(directory, real) {
                names.insert(format!("{base}{}", &path::subject(directory)[path::subject(real).len()..]));
            } else if path::is_within(real, directory) {
                names.insert((*base).to_owned());
            }
        }
        names
    }

    /// The patterns that take the verb away and can match at or beneath a name.
    fn patterns_within(&mut self, name: &str, verb: Verb) -> Result<Vec<usize>, LayoutError> {
        let mut states: Vec<State> = beneath(&self.globs, name).map(|(_, start)| *start).collect();
        for base in path::ancestors(name) {
            if let Some(start) = self.globs.get(base) {
                let state = self.matcher.advance(*start, &path::subject(name)[path::subject(base).len()..])?;
                states.push(self.matcher.advance(state, "/")?);
            }
        }
        let mut patterns: Vec<usize> = states.into_iter().flat_map(|state| self.matcher.patterns(state)).collect();
        for (path, own) in self.literals.get_key_value(name).into_iter().chain(beneath(&self.literals, name)) {
            if !self.layout.rights_at(path).has(verb) {
                patterns.extend(own);
            }
        }
        patterns.retain(|pattern| self.layout.clauses.of(*pattern).verbs.has(verb));
        Ok(patterns)
    }

    fn is_obstacle(&mut self, pattern: usize, verb: Verb, name: &str) -> bool {
        let unaccepted = self.unaccepted.entry((pattern, verb)).or_insert_with(|| {
            let clause = self.layout.clauses.of(pattern);
            let waived = self.waivers.waived(self.job.policy, clause.subject, Some(verb), true);
            if waived == Region::FALSE && !clause.is_grant && clause.excepted == Region::FALSE {
                return Unaccepted::AllThatItMatches;
            }
            let left = self.layout.refused(pattern, verb, &self.grants).without(&waived);
            if left.has_member() == Ok(false) { Unaccepted::Nothing } else { Unaccepted::StaticRule(left) }
        });
        match unaccepted {
            Unaccepted::Nothing => false,
            Unaccepted::AllThatItMatches => true,
            Unaccepted::StaticRule(left) => left.and(&Region::tree(name)).has_member() != Ok(false),
        }
    }
}
