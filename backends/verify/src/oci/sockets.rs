//! Unix sockets and named pipes. One that is inside a bind can be used, even if the bind is read-only.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, TargetName, Verb};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_targets::coverage::Status;
use polc_targets::subject::Subject;

use super::path_set::PathSet;
use crate::checker::Checker;
use crate::error::VerifyError;
use crate::files::{TreeView, usual_alias};
use crate::gap::{Gap, UNAVOIDABLE};
use crate::static_rules::{StaticRules, may_call};

/// Where a host's services and a user's session keep their sockets. A bind of one is a gap, and is not searched.
const SERVICE_DIRECTORIES: [&str; 4] = ["/run", "/var/run", "/run/user", "/tmp"];
/// These are large, and no program makes a socket or a pipe in them.
const SYSTEM_DIRECTORIES: [&str; 2] = ["/usr", "/sys"];

/// Each glob of a restriction or of a grant's `except`, with the requests that it refuses.
fn refusing_globs<'p>(rules: &StaticRules<'p>) -> Vec<(Subject, &'p PathGlob, Region)> {
    let disallowed = rules.allowed().negated();
    let restricted = rules.restrictions.iter().map(|it| (it.subject, &it.selector.patterns, &it.region));
    let excepted = rules.grants.iter().map(|it| (it.subject, &it.selector.except, &disallowed));
    let mut globs = Vec::new();
    for (subject, patterns, refused) in restricted.chain(excepted) {
        globs
            .extend(patterns.iter().flat_map(Pattern::paths).map(|it| (subject, it, Region::paths([it]).and(refused))));
    }
    globs
}

/// Reports the sockets and pipes of the tree that are inside a bind, and on which the policy refuses `socket`.
pub(crate) fn check_existing(checker: &mut Checker, tree: &mut TreeView, bound: &PathSet) -> Result<(), VerifyError> {
    if !tree.has_tree() {
        return Ok(());
    }
    let rules = checker.static_rules(Verb::Socket);
    let point = |name: &str| Request::Path(Verb::Socket, name.to_owned()).point();
    let mut refused_sockets = BTreeSet::new();
    for (_, glob, refused) in refusing_globs(&rules) {
        let Some(real) = tree.follow(glob.base())?.real else { continue };
        let moved = glob.moved_to(&real);
        let may_match = |directory: &str| moved.covers(directory) || moved.leads_through(directory);
        for socket in tree.special_files(&real, |it| bound.meets(it) && (it == real || may_match(it)), false)? {
            let name = path::join(glob.base(), &format!(".{}", &socket[path::subject(&real).len()..]));
            if bound.contains(&socket) && refused.contains(&point(&name)) {
                refused_sockets.insert(socket);
            }
        }
    }

    // gVisor opens no socket of the host's that no rule names. A grant of `/` has the service directories as its gap.
    let reading = checker.static_rules(Verb::Read);
    let mut readable = reading.grants.iter().flat_map(|grant| &grant.selector.patterns).flat_map(Pattern::paths);
    if checker.target != TargetName::Gvisor && !readable.any(|glob| glob.covers("/")) {
        // A grant may name its sockets through a link, such as /var/run.
        let mut granted = vec![rules.allowed()];
        for glob in rules.grants.iter().flat_map(|grant| &grant.selector.patterns).flat_map(Pattern::paths) {
            if let Some(real) = tree.follow(glob.base())?.real.filter(|real| real != glob.base()) {
                granted.push(Region::paths([&glob.moved_to(&real)]));
            }
        }
        let granted = Region::any(granted);
        for top in bound.tops() {
            if SERVICE_DIRECTORIES.contains(&top) || SYSTEM_DIRECTORIES.iter().any(|it| path::is_within(top, it)) {
                continue;
            }
            // No rule asks for this search, so a directory that cannot be listed is passed over.
            let sockets = tree.special_files(top, |it| bound.meets(it), true)?.into_iter();
            refused_sockets.extend(sockets.filter(|it| bound.contains(it) && !granted.contains(&point(it))));
        }
    }
    for socket in refused_sockets {
        checker.report_allowed(&Request::Path(Verb::Socket, socket));
    }
    Ok(())
}

/// The gaps of the sockets that may appear in a bind. Also checks the statuses of the `socket` statements.
pub fn gaps(checker: &mut Checker, bound: &PathSet) -> Vec<Gap> {
    let rules = checker.static_rules(Verb::Socket);
    let (mut gaps, mut statuses) = (Vec::new(), BTreeMap::new());
    let syscalls = checker.static_rules(Verb::Syscall).allowed();
    if ["connect", "sendto", "sendmsg", "sendmmsg"].iter().any(|name| may_call(&syscalls, name)) {
        for (subject, glob, refused) in refusing_globs(&rules) {
            let is_bound =
                |base: String| Region::paths([&glob.moved_to(&base)]).and(&bound.within(&base)).find() != Ok(None);
            let open =
                if usual_alias(glob.base()).is_some_and(is_bound) { Region::TRUE } else { bound.within(glob.base()) };
            let reachable = refused.and(&open);
            let is_reachable = reachable.find() != Ok(None);
            if checker.job.root.is_none() && is_reachable {
                gaps.push(Gap::anywhere(subject, Verb::Socket, UNAVOIDABLE, reachable));
            } else if checker.job.root.is_some() && (is_reachable || bound.has_boundary_at(glob.base())) {
                statuses.insert(subject, (Status::Snapshot, "it masks the sockets that were under `--root`"));
            }
        }
        for directory in SERVICE_DIRECTORIES.into_iter().filter(|directory| bound.contains(directory)) {
            let reachable = bound.within(directory).without(&rules.allowed());
            if reachable.find() != Ok(None) {
                gaps.push(Gap::anywhere(Subject::Default, Verb::Socket, UNAVOIDABLE, reachable));
            }
        }
    }
    for grant in &rules.grants {
        if grant.selector.patterns.iter().flat_map(Pattern::paths).any(|glob| !bound.contains(glob.base())) {
            statuses.insert(grant.subject, (Status::Stricter, "a socket is there only inside a bound directory"));
        }
    }
    for (subject, (status, reason)) in statuses {
        checker.require_status(subject, Verb::Socket, status, reason);
    }
    gaps
}
