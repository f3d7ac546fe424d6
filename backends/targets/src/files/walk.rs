//! Expands the patterns with wildcards. The walk enters a directory only if a pattern can still match in it and a match
//! would matter.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use polc_core::pattern::path;

use super::clauses::{Clauses, Hits, Role};
use super::matcher::{Matcher, State};
use super::{Boundaries, LayoutError, Rights};
use crate::links::{Lookup, Resolver};
use crate::path_map::nearest;
use crate::tree::Entry;

/// The most directory entries that one walk may read.
const MOST_ENTRIES: usize = 10_000_000;

/// Where restrictions and exceptions have to be looked for.
pub(super) struct Area {
    granted: Boundaries,
    /// For each directory above a grant, the verbs that are granted beneath it.
    above: HashMap<String, Rights>,
    /// The names that the policy writes out, by directory. They are matched whether they exist or not.
    written: HashMap<String, BTreeSet<String>>,
}

impl Area {
    pub fn new<'s>(granted: Boundaries, written_paths: impl Iterator<Item = &'s str>) -> Self {
        let mut above: HashMap<String, Rights> = HashMap::new();
        for (path, boundary) in &granted {
            for directory in path::ancestors(path).skip(1) {
                let beneath = above.entry(directory.to_owned()).or_default();
                if (boundary.rights - *beneath).is_empty() {
                    break;
                }
                *beneath |= boundary.rights;
            }
        }
        let mut written: HashMap<String, BTreeSet<String>> = HashMap::new();
        for path in written_paths {
            for (child, directory) in path::ancestors(path).zip(path::ancestors(path).skip(1)) {
                let name = &child[path::subject(directory).len() + 1..];
                if !written.entry(directory.to_owned()).or_default().insert(name.to_owned()) {
                    break;
                }
            }
        }
        Self { granted, above, written }
    }

    fn matters(&self, directory: &str, verbs: Rights) -> bool {
        nearest(&self.granted, directory).is_some_and(|boundary| boundary.rights.meets(verbs))
            || self.above.get(directory).is_some_and(|beneath| beneath.meets(verbs))
    }
}

struct Visit {
    path: String,
    state: State,
    is_directory: bool,
    is_linked: bool,
}

struct Walk<'a, 't> {
    clauses: &'a Clauses<'a>,
    resolver: Option<&'a mut Resolver<'t>>,
    /// `None` when grants are expanded, which look everywhere and follow no link.
    area: Option<&'a Area>,
    hits: &'a mut Hits,
    matcher: Matcher<'a>,
    /// Visits through links come last, since most of them would only repeat another.
    pending: VecDeque<Visit>,
    entries_left: usize,
}

/// Adds a hit for each match. Without an area it expands the grants, and with an area all the other patterns.
pub(super) fn expand(
    clauses: &Clauses,
    resolver: Option<&mut Resolver>,
    area: Option<&Area>,
    hits: &mut Hits,
) -> Result<(), LayoutError> {
    let matcher = Matcher::new(clauses);
    let mut walk =
        Walk { clauses, resolver, area, hits, matcher, pending: VecDeque::new(), entries_left: MOST_ENTRIES };
    for (base, patterns) in clauses.globs_by_base(|role| (role == Role::Grant) == area.is_none()) {
        let state = walk.matcher.start(&patterns);
        let is_directory = walk.resolver.as_mut().map_or(Ok(false), |resolver| resolver.is_directory(base))?;
        walk.push(Visit { path: base.to_owned(), state, is_directory, is_linked: false });
        walk.follow(base, state, &[])?;
    }
    let mut seen = HashSet::new();
    while let Some(visit) = walk.pending.pop_front() {
        if seen.insert((visit.path.clone(), visit.state)) {
            walk.visit(&visit)?;
        }
    }
    Ok(())
}

impl Walk<'_, '_> {
    fn push(&mut self, visit: Visit) {
        match (self.matcher.verbs(visit.state).is_empty(), visit.is_linked) {
            (true, _) => {}
            (false, true) => self.pending.push_back(visit),
            (false, false) => self.pending.push_front(visit),
        }
    }

    fn visit(&mut self, visit: &Visit) -> Result<(), LayoutError> {
        let inside = self.matcher.advance(visit.state, "/")?;
        let written = self.area.and_then(|area| area.written.get(&visit.path));
        for (name, entry) in self.children(visit, written)? {
            let state = self.matcher.advance(inside, &name)?;
            let (state, matched) = self.matcher.end_name(state);
            let is_directory = entry == Some(Entry::Directory);
            let is_link = matches!(entry, Some(Entry::Link(_)));
            let is_written = written.is_some_and(|names| names.contains(&name));
            if matched.is_empty() && !is_directory && !is_link && !is_written {
                continue;
            }
            let path = path::child(&visit.path, &name);
            for pattern in matched.iter() {
                self.clauses.hit(self.hits, &path, *pattern, visit.is_linked);
            }
            if is_link && self.area.is_some() {
                self.follow(&path, state, &matched)?;
            }
            if is_directory || is_written {
                self.push(Visit { path, state, is_directory, is_linked: visit.is_linked });
            }
        }
        Ok(())
    }

    fn children(
        &mut self,
        visit: &Visit,
        written: Option<&BTreeSet<String>>,
    ) -> Result<BTreeMap<String, Option<Entry>>, LayoutError> {
        let mut children: BTreeMap<_, _> = written.into_iter().flatten().map(|name| (name.clone(), None)).collect();
        let Some(resolver) = self.resolver.as_mut().filter(|_| visit.is_directory) else { return Ok(children) };
        if self.area.is_none_or(|area| area.matters(&visit.path, self.matcher.verbs(visit.state))) {
            let listed = resolver.tree.list(&visit.path)?;
            self.entries_left = self
                .entries_left
                .checked_sub(listed.len())
                .ok_or(LayoutError::TooManyEntries { limit: MOST_ENTRIES })?;
            children.extend(listed.into_iter().map(|(name, entry)| (name, Some(entry))));
        } else {
            for (name, entry) in &mut children {
                if let Lookup::Entry(found) = resolver.look(&path::child(&visit.path, name))? {
                    *entry = Some(found);
                }
            }
        }
        Ok(children)
    }

    /// If the path passes a link, the patterns that matched the path also cover the link's target, and the other
    /// patterns continue matching there.
    fn follow(&mut self, path: &str, state: State, matched: &[usize]) -> Result<(), LayoutError> {
        let is_wanted = !matched.is_empty() || !self.matcher.verbs(state).is_empty();
        let Some(resolver) = self.resolver.as_mut().filter(|_| is_wanted) else { return Ok(()) };
        let resolution = resolver.resolve(path)?;
        for name in resolution.names() {
            for pattern in matched {
                self.clauses.hit(self.hits, name, *pattern, true);
            }
        }
        if let Some(real) = resolution.real.filter(|real| real != path) {
            let is_directory = resolver.is_directory(&real)?;
            self.push(Visit { path: real, state, is_directory, is_linked: true });
        }
        Ok(())
    }
}
