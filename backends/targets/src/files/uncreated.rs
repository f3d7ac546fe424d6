//! The gaps in restricted paths that do not exist at build time. Neither a mount nor a list of real paths can keep them
//! from being created.

use std::collections::BTreeMap;

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};
use polc_core::region::Region;

use crate::approximation::UnderApproximation;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::links::{Lookup, Resolver};
use crate::path_map::{beneath, nearest};
use crate::subject::Subject;
use crate::tree::{Entry, TreeError};

const CREATE_IT: &str = "create the path before the build";
pub const RUN: &str = "use `polc run`, which decides each write by its name";

/// `writable` says whether the artifact allows writing at each real path and beneath it, down to the next entry.
/// Without a tree a wildcard is a gap already, and a missing path stops the start.
pub fn record(
    job: &Job,
    mut writable: BTreeMap<String, bool>,
    coverage: &mut CoverageEntries,
) -> Result<(), TreeError> {
    let Some(tree) = job.root else { return Ok(()) };
    let mut resolver = Resolver::new(tree);
    for (path, is_writable) in writable.iter_mut().filter(|(_, is_writable)| **is_writable) {
        *is_writable = !matches!(resolver.look(path)?, Lookup::Entry(Entry::File | Entry::Special));
    }

    let approximation = UnderApproximation::of(job, Verb::Write);
    let ungranted = approximation.ungranted();
    let restricted =
        approximation.restrictions.iter().map(|rule| (rule.subject, &rule.selector.patterns, &rule.region));
    let excepted = approximation.grants.iter().map(|rule| (rule.subject, &rule.selector.except, &ungranted));
    for (subject, patterns, refused) in restricted.chain(excepted) {
        for glob in patterns.iter().flat_map(Pattern::paths) {
            let Some(real) = resolver.resolve(glob.base())?.real else { continue };
            if !glob.is_literal() || matches!(resolver.look(&real)?, Lookup::Missing) {
                record_pattern(subject, glob, refused, &real, &writable, coverage);
            }
        }
    }
    Ok(())
}

/// `real` is where the pattern's base leads.
fn record_pattern(
    subject: Subject,
    glob: &PathGlob,
    refused: &Region,
    real: &str,
    writable: &BTreeMap<String, bool>,
    coverage: &mut CoverageEntries,
) {
    let is_writable = |path: &str| nearest(writable, path) == Some(&true);
    let changes = |path: &&str| is_writable(path) != path::parent(path).is_some_and(is_writable);
    let changes_beneath = |top| beneath(writable, top).map(|(path, _)| &**path).filter(changes);
    let tops = [real].into_iter().chain(changes_beneath(real)).filter(|path| is_writable(path));
    let open = Region::any(tops.map(|top| {
        let closed = changes_beneath(top).filter(|path| !is_writable(path));
        Region::tree(top).without(&Region::any(closed.map(Region::tree)))
    }));

    let mut gap = Region::paths([glob]).and(refused);
    if real == glob.base() {
        gap = gap.and(&open);
    } else if Region::paths([&glob.moved_to(real)]).and(&open).find() == Ok(None) {
        return;
    }
    if open != Region::FALSE && gap.find() != Ok(None) {
        let (cause, remedies): (_, &[_]) = if glob.is_literal() {
            (GapCause::MissingPathCreatable, &[CREATE_IT, RUN])
        } else {
            (GapCause::NewMatchCreatable, &[RUN])
        };
        coverage.record(subject, Verb::Write, Enforcement::gap(cause, Some(gap), remedies));
    }
}
