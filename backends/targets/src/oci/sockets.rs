//! Unix sockets and named pipes. One that is inside a bind can be used, even if the bind is read-only.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};
use polc_core::region::{Field, Point, Region};

use super::process::Syscalls;
use crate::files::links::{self, Explorer, Sight};
use crate::files::{beneath, nearest};
use crate::job::Job;
use crate::ledger::{Ledger, Subject, Verdict};
use crate::standing::Standing;
use crate::tree::Entry;

/// Where a host's services and a user's session keep their sockets.
const USUAL_DIRECTORIES: [&str; 4] = ["/run", "/var/run", "/run/user", "/tmp"];
/// These are large, and no program makes a socket or a pipe in them.
const SYSTEM_DIRECTORIES: [&str; 2] = ["/usr", "/sys"];

/// Whether the sandbox sees the host's files at each path and beneath it, until a deeper one.
pub type Bound = BTreeMap<String, bool>;

fn is_bound(bound: &Bound, path: &str) -> bool {
    nearest(bound, path) == Some(&true)
}

/// The sockets and pipes that the job's tree has within the binds, and on which `socket` is refused, by real path.
/// gVisor opens none of the host's, and hangs on a masked pipe, so there only those that a rule names are sought.
pub fn refused_within(job: &Job, bound: &Bound, is_gvisor: bool) -> Result<BTreeSet<String>, String> {
    let mut sockets = BTreeSet::new();
    let Some(tree) = job.root else { return Ok(sockets) };
    let standing = Standing::new(job.policy, job.scope, Verb::Socket);
    let (mut explorer, allowed) = (Explorer::new(tree), standing.allowed());
    for (_, glob, refused) in refusals(&standing, &allowed) {
        let Some(real) = explorer.resolve(glob.base())?.real else { continue };
        let Sight::Entry(entry) = explorer.look(&real)? else { continue };
        let moved = glob.moved_to(&real);
        let language = moved.language();
        let list = |path: &str| match language.decided(&language.advance(language.start(), path::subject(path))) {
            Some(false) => Ok(Vec::new()),
            _ => tree.list(path),
        };
        for socket in special_files((real.clone(), entry), bound, list)? {
            let name = path::join(glob.base(), &format!(".{}", &socket[path::subject(&real).len()..]));
            if refused.contains(&point(&name)) {
                sockets.insert(socket);
            }
        }
    }

    if is_gvisor {
        return Ok(sockets);
    }
    let mut granted = vec![allowed];
    // A grant may name its sockets through a link, such as /var/run.
    for glob in standing.grants.iter().flat_map(|grant| &grant.selector.patterns).flat_map(Pattern::paths) {
        let real = explorer.resolve(glob.base())?.real.filter(|real| real != glob.base());
        granted.extend(real.map(|real| Region::paths([&glob.moved_to(&real)])));
    }
    let granted = Region::any(granted);
    for top in searched_binds(job, bound) {
        let Sight::Entry(entry) = explorer.look(top)? else { continue };
        // No rule asks for this search, so a directory that cannot be listed stops no build.
        let found = special_files((top.to_owned(), entry), bound, |path| Ok(tree.list(path).unwrap_or_default()))?;
        sockets.extend(found.into_iter().filter(|socket| !granted.contains(&point(socket))));
    }
    Ok(sockets)
}

fn point(path: &str) -> Point {
    Point::default().with_text(Field::Path, path)
}

/// The outermost binds that are searched for what no rule names. The usual directories are a gap instead, as is a
/// grant of `/`, which has them.
fn searched_binds<'b>(job: &Job, bound: &'b Bound) -> Vec<&'b str> {
    let reading = Standing::new(job.policy, job.scope, Verb::Read);
    let mut granted = reading.grants.iter().flat_map(|grant| &grant.selector.patterns).flat_map(Pattern::paths);
    if granted.any(|glob| glob.covers("/")) {
        return Vec::new();
    }
    let is_searched = |top: &&str| {
        !USUAL_DIRECTORIES.contains(top) && !SYSTEM_DIRECTORIES.iter().any(|system| path::is_within(top, system))
    };
    let is_outermost = |top: &&str| is_bound(bound, top) && !path::parent(top).is_some_and(|it| is_bound(bound, it));
    bound.keys().map(String::as_str).filter(is_outermost).filter(is_searched).collect()
}

/// Each pattern of a restriction or of a grant's `except`, with what it refuses.
fn refusals<'p>(standing: &Standing<'p>, allowed: &Region) -> Vec<(Subject, &'p PathGlob, Region)> {
    let restricted = standing.restrictions.iter().map(|it| (it.subject, &it.selector.patterns, it.region.clone()));
    let excepted = standing.grants.iter().map(|it| (it.subject, &it.selector.except, allowed.negated()));
    let mut refusals = Vec::new();
    for (subject, targets, refused) in restricted.chain(excepted) {
        let globs = targets.iter().flat_map(Pattern::paths);
        refusals.extend(globs.map(|glob| (subject, glob, Region::paths([glob]).and(&refused))));
    }
    refusals
}

/// At and beneath a real path, within the binds. No link is followed.
fn special_files(
    top: (String, Entry),
    bound: &Bound,
    list: impl Fn(&str) -> Result<Vec<(String, Entry)>, String>,
) -> Result<Vec<String>, String> {
    let (mut found, mut pending) = (Vec::new(), vec![top]);
    while let Some((path, entry)) = pending.pop() {
        if entry == Entry::Special && is_bound(bound, &path) {
            found.push(path);
        } else if entry == Entry::Directory
            && (is_bound(bound, &path) || beneath(bound, &path).any(|(_, is_bound)| *is_bound))
        {
            pending.extend(list(&path)?.into_iter().map(|(name, entry)| (path::child(&path, &name), entry)));
        }
    }
    Ok(found)
}

/// What is within the binds, at and beneath a path.
fn bound_within(bound: &Bound, directory: &str) -> Region {
    let tops = [directory].into_iter().chain(beneath(bound, directory).map(|(path, _)| &**path));
    Region::any(tops.filter(|top| is_bound(bound, top)).map(|top| {
        let hidden = beneath(bound, top).filter(|(_, is_bound)| !**is_bound);
        Region::tree(top).without(&Region::any(hidden.map(|(path, _)| Region::tree(path))))
    }))
}

/// With a tree, the sockets of [`refused_within`] are taken to be masked.
pub fn account(job: &Job, bound: &Bound, ledger: &mut Ledger) {
    const VERB: Verb = Verb::Socket;
    let standing = Standing::new(job.policy, job.scope, VERB);
    for grant in &standing.grants {
        if grant.selector.patterns.iter().flat_map(Pattern::paths).any(|glob| !is_bound(bound, glob.base())) {
            ledger.record(grant.subject, VERB, Verdict::stricter("a socket is there only inside a bound directory"));
        }
    }
    let (allowed, syscalls) = (standing.allowed(), Syscalls::of(job));
    if ["connect", "sendto", "sendmsg", "sendmmsg"].iter().any(|call| syscalls.may_allow(call)) {
        for (subject, glob, refused) in refusals(&standing, &allowed) {
            let is_reached = |base: &str| Region::paths([&glob.moved_to(base)]).and(&bound_within(bound, base));
            let leak = refused.and(&bound_within(bound, glob.base()));
            let leak = if links::alias(glob.base()).is_some_and(|other| is_reached(&other).find() != Ok(None)) {
                refused
            } else {
                leak
            };
            if job.root.is_some() && (leak.find() != Ok(None) || bound.contains_key(glob.base())) {
                ledger.record(subject, VERB, Verdict::snapshot("it masks the sockets that were under `--root`"));
            } else if job.root.is_none() && leak.find() != Ok(None) {
                let way_out = "build with `--root DIR`, to mask the sockets that are there now";
                let reason = "a socket inside a bind can be connected to";
                ledger.record(subject, VERB, Verdict::gap(reason, Some(leak), &[way_out]));
            }
        }
        for directory in USUAL_DIRECTORIES.into_iter().filter(|directory| is_bound(bound, directory)) {
            let leak = bound_within(bound, directory).without(&allowed);
            if leak.find() != Ok(None) {
                let reason = "the host's /run or /tmp is bound, and its services keep their sockets there";
                let way_out = "grant only what is needed inside it, or make it a `scratch` directory";
                ledger.record(Subject::Default, VERB, Verdict::gap(reason, Some(leak), &[way_out]));
            }
        }
    }
    ledger.absorb(standing.ledger);
}
