//! The masks and the coverage of Unix sockets and named pipes, which can be used inside a bind even if it is read-only.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};
use polc_core::region::{Field, Point, Region};

use super::process::Syscalls;
use crate::approximation::UnderApproximation;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::links::{self, Lookup, Resolver};
use crate::path_map::{beneath, nearest};
use crate::subject::Subject;
use crate::tree::{Entry, TreeError};

/// Where a host's services and a user's session keep their sockets.
const USUAL_DIRECTORIES: [&str; 4] = ["/run", "/var/run", "/run/user", "/tmp"];
/// These are large, and no program makes a socket or a pipe in them.
const SYSTEM_DIRECTORIES: [&str; 2] = ["/usr", "/sys"];

/// Whether the sandbox sees the host's files at each path and beneath it, down to the next entry.
pub(crate) type Bound = BTreeMap<String, bool>;

fn is_bound(bound: &Bound, path: &str) -> bool {
    nearest(bound, path) == Some(&true)
}

/// The sockets and pipes that the job's tree has within the binds, and on which `socket` is refused, by real path.
/// gVisor opens no socket or pipe of the host, and hangs on a masked pipe, so under gVisor only those that a rule names
/// are sought.
pub(crate) fn refused_within(job: &Job, bound: &Bound, is_gvisor: bool) -> Result<BTreeSet<String>, TreeError> {
    let mut sockets = BTreeSet::new();
    let Some(tree) = job.root else { return Ok(sockets) };
    let approximation = UnderApproximation::of(job, Verb::Socket);
    let (mut resolver, allowed) = (Resolver::new(tree), approximation.allowed());
    for (_, glob, refused) in refusals(&approximation, &allowed) {
        let Some(real) = resolver.resolve(glob.base())?.real else { continue };
        let Lookup::Entry(entry) = resolver.look(&real)? else { continue };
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
    for glob in approximation.grants.iter().flat_map(|grant| &grant.selector.patterns).flat_map(Pattern::paths) {
        let real = resolver.resolve(glob.base())?.real.filter(|real| real != glob.base());
        granted.extend(real.map(|real| Region::paths([&glob.moved_to(&real)])));
    }
    let granted = Region::any(granted);
    for top in searched_binds(job, bound) {
        let Lookup::Entry(entry) = resolver.look(top)? else { continue };
        // No rule asks for this search, so a directory that cannot be listed stops no build.
        let found = special_files((top.to_owned(), entry), bound, |path| Ok(tree.list(path).unwrap_or_default()))?;
        sockets.extend(found.into_iter().filter(|socket| !granted.contains(&point(socket))));
    }
    Ok(sockets)
}

fn point(path: &str) -> Point {
    Point::default().with_text(Field::Path, path)
}

/// The outermost binds that are searched for sockets that no rule names. The usual directories are a gap instead, as is
/// a grant of `/`, which contains them.
fn searched_binds<'b>(job: &Job, bound: &'b Bound) -> Vec<&'b str> {
    let reading = UnderApproximation::of(job, Verb::Read);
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
fn refusals<'p>(approximation: &UnderApproximation<'p>, allowed: &Region) -> Vec<(Subject, &'p PathGlob, Region)> {
    let restricted = approximation.restrictions.iter().map(|it| (it.subject, &it.selector.patterns, it.region.clone()));
    let excepted = approximation.grants.iter().map(|it| (it.subject, &it.selector.except, allowed.negated()));
    let mut refusals = Vec::new();
    for (subject, patterns, refused) in restricted.chain(excepted) {
        let globs = patterns.iter().flat_map(Pattern::paths);
        refusals.extend(globs.map(|glob| (subject, glob, Region::paths([glob]).and(&refused))));
    }
    refusals
}

/// The devices, sockets and pipes at and beneath a real path, within the binds. No link is followed.
fn special_files(
    top: (String, Entry),
    bound: &Bound,
    list: impl Fn(&str) -> Result<Vec<(String, Entry)>, TreeError>,
) -> Result<Vec<String>, TreeError> {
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
pub fn record(job: &Job, bound: &Bound, coverage: &mut CoverageEntries) {
    const VERB: Verb = Verb::Socket;
    let approximation = UnderApproximation::of(job, VERB);
    for grant in &approximation.grants {
        if grant.selector.patterns.iter().flat_map(Pattern::paths).any(|glob| !is_bound(bound, glob.base())) {
            coverage.record(
                grant.subject,
                VERB,
                Enforcement::stricter("a socket is there only inside a bound directory"),
            );
        }
    }
    let (allowed, syscalls) = (approximation.allowed(), Syscalls::of(job));
    if ["connect", "sendto", "sendmsg", "sendmmsg"].iter().any(|call| syscalls.may_allow(call)) {
        for (subject, glob, refused) in refusals(&approximation, &allowed) {
            let is_reached = |base: &str| Region::paths([&glob.moved_to(base)]).and(&bound_within(bound, base));
            let gap = refused.and(&bound_within(bound, glob.base()));
            let gap = if links::alias(glob.base()).is_some_and(|other| is_reached(&other).find() != Ok(None)) {
                refused
            } else {
                gap
            };
            if job.root.is_some() && (gap.find() != Ok(None) || bound.contains_key(glob.base())) {
                coverage.record(subject, VERB, Enforcement::snapshot("it masks the sockets that were under `--root`"));
            } else if job.root.is_none() && gap.find() != Ok(None) {
                let remedy = "build with `--root DIR`, to mask the sockets that are there now";
                coverage.record(subject, VERB, Enforcement::gap(GapCause::SocketInBind, Some(gap), &[remedy]));
            }
        }
        for directory in USUAL_DIRECTORIES.into_iter().filter(|directory| is_bound(bound, directory)) {
            let gap = bound_within(bound, directory).without(&allowed);
            if gap.find() != Ok(None) {
                let remedy = "grant only what is needed inside it, or make it a `scratch` directory";
                coverage.record(
                    Subject::Default,
                    VERB,
                    Enforcement::gap(GapCause::HostSocketsBound, Some(gap), &[remedy]),
                );
            }
        }
    }
    coverage.merge(approximation.coverage);
}
