//! Restricted names that nothing had at the build. A mount or a list of real paths cannot keep them from being created.

use std::collections::BTreeMap;

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};
use polc_core::region::Region;

use crate::files::links::{Explorer, Sight};
use crate::files::{beneath, nearest};
use crate::job::Job;
use crate::ledger::{Ledger, Subject, Verdict};
use crate::standing::Standing;
use crate::tree::Entry;

const MISSING: &str = "a restricted path is missing from a writable directory, so it can be created";
const WILDCARD: &str = "a wildcard stands for what it matched under `--root`, so a new match can be created";
const CREATE_IT: &str = "create the path before the build";
pub const RUN: &str = "use `polc run`, which decides each write by its name";

/// `writable` says whether the artifact allows writing at each real path and beneath it, until a deeper one.
/// Without a tree a wildcard is a gap already, and a missing path stops the start.
pub fn account(job: &Job, mut writable: BTreeMap<String, bool>, ledger: &mut Ledger) -> Result<(), String> {
    let Some(tree) = job.root else { return Ok(()) };
    let mut explorer = Explorer::new(tree);
    for (path, is_writable) in writable.iter_mut().filter(|(_, is_writable)| **is_writable) {
        *is_writable = !matches!(explorer.look(path)?, Sight::Entry(Entry::File | Entry::Special));
    }

    let standing = Standing::new(job.policy, job.scope, Verb::Write);
    let ungranted = standing.ungranted();
    let restricted = standing.restrictions.iter().map(|part| (part.subject, &part.selector.patterns, &part.region));
    let excepted = standing.grants.iter().map(|part| (part.subject, &part.selector.except, &ungranted));
    for (subject, targets, refused) in restricted.chain(excepted) {
        for glob in targets.iter().flat_map(Pattern::paths) {
            let Some(real) = explorer.resolve(glob.base())?.real else { continue };
            if !glob.is_literal() || matches!(explorer.look(&real)?, Sight::Missing) {
                record(subject, glob, refused, &real, &writable, ledger);
            }
        }
    }
    Ok(())
}

/// `real` is where the pattern's base leads.
fn record(
    subject: Subject,
    glob: &PathGlob,
    refused: &Region,
    real: &str,
    writable: &BTreeMap<String, bool>,
    ledger: &mut Ledger,
) {
    let is_writable = |path: &str| nearest(writable, path) == Some(&true);
    let changes = |path: &&str| is_writable(path) != path::parent(path).is_some_and(is_writable);
    let changes_beneath = |top| beneath(writable, top).map(|(path, _)| &**path).filter(changes);
    let tops = [real].into_iter().chain(changes_beneath(real)).filter(|path| is_writable(path));
    let open = Region::any(tops.map(|top| {
        let closed = changes_beneath(top).filter(|path| !is_writable(path));
        Region::tree(top).without(&Region::any(closed.map(Region::tree)))
    }));

    let mut leak = Region::paths([glob]).and(refused);
    if real == glob.base() {
        leak = leak.and(&open);
    } else if Region::paths([&glob.moved_to(real)]).and(&open).find() == Ok(None) {
        return;
    }
    if open != Region::FALSE && leak.find() != Ok(None) {
        let (reason, ways_out): (_, &[_]) =
            if glob.is_literal() { (MISSING, &[CREATE_IT, RUN]) } else { (WILDCARD, &[RUN]) };
        ledger.record(subject, Verb::Write, Verdict::gap(reason, Some(leak), ways_out));
    }
}
