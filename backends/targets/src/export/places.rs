//! File rules for a tool that takes lists of paths: what to list, and where the result departs from the policy.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Pattern, Verb};
use polc_core::region::Region;
use polc_syntax::text::quote;

use super::design::{Place, Places, rights_above, rights_at};
use crate::files::{Found, Layout, Nesting, Rights, beneath};
use crate::job::{Emitted, Job};
use crate::ledger::{Cause, Ledger, Subject, Verdict};
use crate::oci::losses::refused_by;
use crate::oci::{output, uncreated};
use crate::standing::Standing;
use crate::tree::Entry;

/// A path at which the rights may have to change.
pub struct Choice<'a> {
    pub path: &'a str,
    pub found: &'a Found,
    /// None, reading, or reading and writing: as much of that as the policy and the baseline allow.
    pub wanted: Rights,
    /// What the places so far give it.
    pub outer: Rights,
    pub above: &'a Places,
}

impl Choice<'_> {
    pub fn may_be_directory(&self) -> bool {
        matches!(self.found, Found::Unknown | Found::Missing | Found::Entry(Entry::Directory))
    }
}

/// These tools take such characters for a pattern, and some skip patterns.
pub fn is_plain(path: &str) -> bool {
    !path.contains(['*', '?', '[', ']', '{', '}', '\\'])
}

pub fn listed(paths: impl IntoIterator<Item = (impl Into<String>, Rights)>) -> Places {
    paths.into_iter().map(|(path, rights)| (path.into(), Place::Host(rights))).collect()
}

/// Asks `fit` for the rights at each path of the layout and of `baseline`, parents first.
pub fn weigh(layout: &Layout, baseline: &Places, fit: impl Fn(&Choice) -> Rights) -> Places {
    let mut places = Places::new();
    for path in layout.marks.keys().chain(baseline.keys()).collect::<BTreeSet<_>>() {
        let found = layout.marks.get(path).map_or(&Found::Unknown, |mark| &mark.found);
        let allowed = layout.rights_at(path) | (rights_at(baseline, path) - layout.restricted_at(path));
        let wanted = match (allowed.has(Verb::Read), allowed.has(Verb::Write)) {
            (true, true) => Rights::WRITABLE,
            (true, false) => Rights::READABLE,
            (false, _) => Rights::NONE,
        };
        let outer = rights_at(&places, path);
        let is_moot = *found == Found::Missing && !outer.has(Verb::Write) && !baseline.contains_key(path);
        if !is_moot && !matches!(found, Found::Entry(Entry::Link(_))) {
            let rights = fit(&Choice { path, found, wanted, outer, above: &places });
            places.extend((rights != outer).then(|| (path.clone(), Place::Host(rights))));
        }
    }
    places
}

/// The places of a tool, as it will act on them.
pub struct Outcome<'a> {
    pub layout: &'a Layout<'a>,
    pub places: &'a Places,
    /// What it opens under any policy. That excuses the default denial, and no restriction.
    pub baseline: &'a Places,
    /// The paths that are accounted for in another way.
    pub skips: fn(&str) -> bool,
    /// Why a path is open against the policy, as a clause.
    pub wider: &'a dyn Fn(&str, Verb) -> &'static str,
    /// Why one is closed.
    pub narrower: &'static str,
}

impl Outcome<'_> {
    pub fn account(&self, job: &Job, out: &mut Emitted) -> Result<(), String> {
        let layout = self.layout;
        out.ledger.absorb(layout.ledger(Nesting::Replaces)?);
        out.assumptions.extend(layout.assumptions());
        out.warnings.extend(layout.warnings.iter().cloned());
        out.warnings.extend(output::warning(job, |directory| rights_at(self.places, directory).has(Verb::Write)));
        let paths = layout.marks.keys().chain(self.places.keys()).chain(self.baseline.keys());
        let cuts: BTreeMap<String, ()> = paths.map(|path| (path.clone(), ())).collect();
        let weighed = || cuts.keys().filter(|path| !(self.skips)(path) && !layout.links.contains_key(*path));
        for verb in Verb::FILES {
            let (mut ungranted, mut lost) = (Vec::new(), Vec::new());
            for path in weighed() {
                let is_open = rights_at(self.places, path).has(verb);
                if is_open == layout.rights_at(path).has(verb) || self.is_snapshot(path, verb, &mut out.ledger) {
                    continue;
                } else if !is_open {
                    lost.push(&**path);
                    continue;
                }
                let deeper = Region::any(beneath(&cuts, path).map(|(path, _)| Region::tree(path)));
                let cell = Region::tree(path).without(&deeper);
                if !self.blame_restrictions(job, path, verb, &cell, &mut out.ledger) {
                    if !rights_at(self.baseline, path).has(verb) {
                        out.ledger.record(Subject::Default, verb, self.gap(path, verb, Some(cell.clone())));
                    }
                    ungranted.push((path, cell));
                }
            }
            layout.blame_grants(&mut out.ledger, verb, lost, |path| {
                Verdict::stricter(format!("{} is left out: {}", quote(path), self.narrower))
            });
            self.blame_patterns(job, verb, &ungranted, &mut out.ledger);
        }
        let writable = self.places.iter().map(|(path, place)| (path.clone(), place.is_writable()));
        uncreated::account(job, writable.collect(), &mut out.ledger)
    }

    fn gap(&self, path: &str, verb: Verb, requests: Option<Region>) -> Verdict {
        let why = (self.wider)(path, verb);
        Verdict::gap(format!("{} stays open: {why}", quote(path)), requests, &[]).caused_by(&Cause::Limit(why))
    }

    /// Nothing is at a missing path, and a link is as open as its target, unless the sandbox can put something there.
    fn is_snapshot(&self, path: &str, verb: Verb, ledger: &mut Ledger) -> bool {
        let Some(mark) = self.layout.marks.get(path) else { return false };
        let may_change = (mark.rights | rights_at(self.places, path)).has(Verb::Write);
        let what = match mark.found {
            Found::Missing if !may_change => "was missing",
            Found::Entry(Entry::Link(_)) if !matches!(verb, Verb::Write | Verb::Delete) => "stands for what it led to",
            Found::Missing | Found::Unknown | Found::Entry(_) => return false,
        };
        for (subject, _) in mark.grants.iter().chain(&mark.restrictions).filter(|(_, verbs)| verbs.has(verb)) {
            ledger.record(*subject, verb, Verdict::snapshot(format!("{} {what} under `--root`", quote(path))));
        }
        true
    }

    /// Says whether any statement refuses the path.
    fn blame_restrictions(&self, job: &Job, path: &str, verb: Verb, cell: &Region, ledger: &mut Ledger) -> bool {
        let marks = path::ancestors(path).filter_map(|above| self.layout.marks.get(above));
        let restrictions = marks.flat_map(|mark| &mark.restrictions).filter(|(_, verbs)| verbs.has(verb));
        let mut is_blamed = false;
        for (subject, _) in restrictions.filter(|(subject, _)| *subject != Subject::Default) {
            let leak = refused_by(job.policy, *subject, verb).and(cell);
            let leak = (leak.find() != Ok(None)).then_some(leak);
            // A restricted link leads here, and the policy itself does not refuse this name.
            if leak.is_some() || self.layout.restricted_at(path).has(verb) && !is_blamed {
                ledger.record(*subject, verb, self.gap(path, verb, leak));
                is_blamed = true;
            }
        }
        is_blamed
    }

    /// A layout holds a wildcard against the policy's grants only, so it has not seen what else the tool opens.
    fn blame_patterns(&self, job: &Job, verb: Verb, ungranted: &[(&String, Region)], ledger: &mut Ledger) {
        for part in Standing::new(job.policy, job.scope, verb).restrictions {
            let globs = part.selector.patterns.iter().flat_map(Pattern::paths).filter(|glob| !glob.is_literal());
            for glob in globs {
                let is_near = |path: &str| path::is_within(path, glob.base()) || path::is_within(glob.base(), path);
                for (path, cell) in ungranted.iter().filter(|(path, _)| is_near(path)) {
                    let leak = part.region.and(cell);
                    if leak.find() != Ok(None) {
                        ledger.record(part.subject, verb, self.gap(path, verb, Some(leak)));
                    }
                }
            }
        }
    }
}

/// For what a tool keeps read-only by itself, within or around these directories.
pub fn blame_writers<'a>(
    layout: &Layout,
    paths: impl Iterator<Item = &'a str> + Clone,
    why: &str,
    ledger: &mut Ledger,
) {
    for verb in [Verb::Write, Verb::Delete] {
        layout.blame_grants(ledger, verb, paths.clone(), |_| Verdict::stricter(why));
    }
}

/// A rule goes by name, so renaming a directory above a restricted path would take that path out from under it.
/// These are the directories that `verb` would let be removed, or be made as a link.
pub fn pinned(places: &Places, verb: Verb) -> BTreeSet<&str> {
    let narrows = |(name, place): &(&String, &Place)| !(rights_above(places, name) - place.rights()).is_empty();
    let above = places.iter().filter(narrows).flat_map(|(name, _)| path::ancestors(name));
    above.filter(|name| rights_at(places, name).has(verb)).collect()
}
