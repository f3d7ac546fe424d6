//! Which requests of a gap the policy waives.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::host::Hosts;
use polc_core::pattern::path;
use polc_core::policy::{GapSubject, Pattern, Policy, Scope, Selector, TargetName, Verb, Waived};
use polc_core::region::Region;
use polc_targets::subject::Subject;

use crate::path_map::beneath;

/// The waivers in scope for one target's gaps.
pub(crate) struct GapWaivers<'p> {
    policy: &'p Policy,
    /// Those that name a kind of statement, or every gap.
    unselective: Vec<&'p GapSubject>,
    /// Those that name requests.
    selectors: Vec<&'p Selector>,
    /// Indices into `selectors` by [`index_keys`], since a policy may have thousands of gaps and of waivers.
    index: BTreeMap<String, Vec<usize>>,
}

impl<'p> GapWaivers<'p> {
    pub fn new(policy: &'p Policy, scope: Scope, target: TargetName) -> Self {
        let mut waivers = Self { policy, unselective: Vec::new(), selectors: Vec::new(), index: BTreeMap::new() };
        for waiver in policy.waivers.iter().filter(|waiver| scope.includes(waiver.block)) {
            match (&waiver.subject, &waiver.selector) {
                (Waived::Gap(own, GapSubject::Anything), Some(selector)) if *own == target => {
                    for key in index_keys(selector) {
                        waivers.index.entry(key).or_default().push(waivers.selectors.len());
                    }
                    waivers.selectors.push(selector);
                }
                (Waived::Gap(own, subject), _) if *own == target => waivers.unselective.push(subject),
                _ => {}
            }
        }
        waivers
    }

    /// The waived requests of a statement's gap. A gap that no request shows is waived wholly or not at all.
    pub fn waived(&self, subject: Subject, verb: Option<Verb>, has_requests: bool) -> Region {
        if self.unselective.iter().any(|named| self.names(named, subject, verb)) {
            return Region::TRUE;
        }
        let Some(verb) = verb else { return Region::FALSE };
        let statement = subject.selector(self.policy);
        let mut candidates = self.candidates(statement).into_iter().map(|index| self.selectors[index].region(verb));
        if has_requests {
            return Region::any(candidates.cloned());
        }
        Region::Const(statement.is_some_and(|statement| {
            candidates.any(|it| *it != Region::FALSE && statement.region(verb).without(it).find() == Ok(None))
        }))
    }

    fn names(&self, named: &GapSubject, subject: Subject, verb: Option<Verb>) -> bool {
        // `write` includes `delete`.
        let includes = |own: &Verb| verb == Some(*own) || *own == Verb::Write && verb == Some(Verb::Delete);
        match (named, subject) {
            (GapSubject::Anything, _) => true,
            (GapSubject::Setting(key), Subject::Setting(index)) => self.policy.sandbox[index].setting.key() == *key,
            (GapSubject::Default(own), Subject::Default) | (GapSubject::Unmodelled(own), Subject::Unmodelled(_)) => {
                includes(own)
            }
            (GapSubject::Setting(_) | GapSubject::Default(_) | GapSubject::Unmodelled(_), _) => false,
        }
    }

    /// A superset of the selectors that overlap what a statement matches or excepts.
    fn candidates(&self, statement: Option<&Selector>) -> BTreeSet<usize> {
        let Some(statement) = statement else { return (0..self.selectors.len()).collect() };
        let mut candidates = BTreeSet::new();
        for key in index_keys(statement) {
            candidates.extend(path::ancestors(&key).filter_map(|above| self.index.get(above)).flatten());
            candidates.extend(beneath(&self.index, &key).flat_map(|(_, indices)| indices));
        }
        candidates
    }
}

/// Paths such that two selectors overlap only if a key of one is within a key of the other. `/` stands for anything.
fn index_keys(selector: &Selector) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for pattern in selector.patterns.iter().chain(&selector.except) {
        match pattern.paths() {
            [] => _ = keys.insert(path::child("/", &literal_host(pattern).unwrap_or_default())),
            globs => keys.extend(globs.iter().map(|glob| glob.base().to_owned())),
        }
    }
    keys
}

/// The one host name that a pattern matches, if it matches no other host.
pub(crate) fn literal_host(pattern: &Pattern) -> Option<String> {
    let Hosts::Names(names) = &pattern.endpoint()?.hosts else { return None };
    names.as_literal().map(|name| name.to_string())
}
