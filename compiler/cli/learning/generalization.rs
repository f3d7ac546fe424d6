//! Generalizes many paths to a few grants on their directories.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_core::request::Request;

use super::baseline::Baseline;

/// A directory is granted whole once this many of its entries are needed.
const MIN_ENTRIES: usize = 5;
/// A directory with more beneath it is not searched for what is protected, and so is not granted whole.
const MAX_SEARCHED: usize = 20_000;

/// The paths on which each verb is granted.
#[derive(Default)]
pub struct Paths(BTreeMap<Verb, BTreeSet<String>>);

impl Paths {
    pub fn add(&mut self, verb: Verb, path: &str) {
        self.0.entry(verb).or_default().insert(path.to_owned());
    }

    fn has(&self, verb: Verb, path: &str) -> bool {
        self.0.get(&verb).is_some_and(|paths| paths.contains(path))
    }

    pub fn covers(&self, verb: Verb, path: &str) -> bool {
        path::ancestors(path).any(|above| self.has(verb, above))
    }

    /// Removes every path at or beneath a directory.
    pub fn remove(&mut self, verb: Verb, directory: &str) {
        self.0.entry(verb).or_default().retain(|path| !path::is_within(path, directory));
    }

    /// Adds a grant on each directory of which many entries are needed, unless that grant would cover a protected path
    /// or one of the `excluded` requests.
    pub fn generalize(&mut self, excluded: &[Request], baseline: &Baseline) {
        for verb in Verb::FILES {
            let mut entries: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
            for step in self.0.get(&verb).into_iter().flatten().flat_map(|path| path::ancestors(path)) {
                if let Some(directory) = path::parent(step) {
                    entries.entry(directory).or_default().insert(step);
                }
            }
            let candidates = entries.into_iter().filter(|(_, entries)| entries.len() >= MIN_ENTRIES);
            // A program must be readable too.
            let verbs = if verb == Verb::Exec { &[Verb::Read, verb][..] } else { &[verb] };
            for directory in candidates.map(|(directory, _)| directory.to_owned()).collect::<Vec<_>>() {
                let is_inside =
                    |request: &Request| matches!(request, Request::Path(_, path) if path::is_within(path, &directory));
                if !self.covers(verb, &directory)
                    && baseline.may_generalize_to(verb, &directory)
                    && !excluded.iter().any(is_inside)
                    && !holds_protected(verb, &directory, baseline)
                {
                    for verb in verbs {
                        self.add(*verb, &directory);
                    }
                }
            }
        }
    }

    /// Each path with the verbs that nothing else grants on it.
    pub fn grants(&self) -> BTreeMap<&str, Vec<Verb>> {
        let mut grants: BTreeMap<&str, Vec<Verb>> = BTreeMap::new();
        for (verb, path) in self.0.iter().flat_map(|(verb, paths)| paths.iter().map(move |path| (*verb, path))) {
            let is_included = verb == Verb::Delete && self.covers(Verb::Write, path);
            if !is_included && !path::parent(path).is_some_and(|directory| self.covers(verb, directory)) {
                grants.entry(path).or_default().push(verb);
            }
        }
        grants
    }
}

/// Searches a directory of the workspace for a protected file, since patterns protect files there at any depth.
fn holds_protected(verb: Verb, directory: &str, baseline: &Baseline) -> bool {
    if !path::is_within(directory, &baseline.anchors().workspace) {
        return false;
    }
    let (mut pending, mut searched) = (vec![directory.into()], 0);
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir::<std::path::PathBuf>(directory).into_iter().flatten().flatten() {
            searched += 1;
            let request = Request::Path(verb, entry.path().to_string_lossy().into_owned());
            if searched > MAX_SEARCHED || baseline.protection(&request).is_some() {
                return true;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
    false
}
