//! Where the mounts of a plan allow less than the policy, and where they allow more.

use std::collections::{BTreeSet, HashMap};

use polc_core::pattern::{Language, path};
use polc_core::policy::{Effect, Policy, Rule, Verb};
use polc_core::region::{Field, Region};
use polc_syntax::text::quote;

use super::kernel;
use super::mount_table::{Content, FileKind, MountTable, image_rights};
use super::plan::Plan;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::{Boundary, Found, Layout, LayoutError};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::path_map::{beneath, nearest};
use crate::subject::Subject;
use crate::tree::Entry;

pub fn record(plan: &Plan, policy: &Policy, coverage: &mut CoverageEntries) {
    for verb in Verb::FILES {
        refusals(plan, verb, coverage);
    }
    for (path, boundary) in plan.layout.changes().filter(|(path, _)| !kernel::owns(path)) {
        match boundary.found {
            Found::Missing if !is_scratch(plan, path) => missing(path, boundary, coverage),
            Found::Entry(Entry::Link(_)) => replaceable_link(plan, policy, path, boundary, coverage),
            Found::Missing | Found::Unknown | Found::Entry(Entry::Directory | Entry::File | Entry::Special) => {}
        }
    }
    unread_writes(plan, coverage);
    undenied_deletes(plan, policy, coverage);
}

/// Records the coverage in the image. The image is the root and so cannot be masked itself, and nothing in it is
/// granted or written.
pub(crate) fn record_image(plan: &Plan, policy: &Policy, coverage: &mut CoverageEntries) {
    let boundaries = &plan.layout.boundaries;
    let is_refused = |path: &&String| !(plan.layout.rights_at(path) - plan.rights_at(path)).is_empty();
    let above_refused: BTreeSet<&str> =
        plan.wanted.keys().filter(is_refused).flat_map(|it| path::ancestors(it)).collect();
    let reason =
        "in the image, an `except` frees nothing beneath its restriction, and what is masked cannot be executed";
    for (subject, verbs) in
        above_refused.iter().filter_map(|path| boundaries.get(*path)).flat_map(|boundary| &boundary.restrictions)
    {
        for verb in (*verbs & image_rights()).verbs() {
            coverage.record(*subject, verb, Enforcement::stricter(reason));
        }
    }
    for (subject, _) in boundaries.get("/").into_iter().flat_map(|boundary| &boundary.restrictions) {
        let gap = refused_by(policy, *subject, Verb::Read).and(&exactly("/"));
        if gap.find() != Ok(None) {
            coverage.record(*subject, Verb::Read, Enforcement::gap(GapCause::ImageRootListed, Some(gap), &[]));
        }
    }
}

/// All of an image is open unless it is restricted, so the `except` of a grant closes nothing there. The job's tree is
/// the image, and `mount_table` has all the mounts.
pub(crate) fn record_excepts_in_image(
    job: &Job,
    mount_table: &MountTable,
    coverage: &mut CoverageEntries,
) -> Result<(), LayoutError> {
    let has_except = |rule: &Rule| rule.effect == Effect::Allow && !rule.selector.except.is_empty();
    if !job.policy.rules.iter().any(|rule| has_except(rule) && rule.selector.verbs.iter().any(|verb| verb.is_file())) {
        return Ok(());
    }
    let layout = Layout::new(job)?;
    for (path, boundary) in layout.changes().filter(|(path, _)| !kernel::owns(path)) {
        let shown = nearest(mount_table, path).filter(|mount| mount.content == Content::Image);
        let Some(mount) = shown.filter(|_| matches!(boundary.found, Found::Entry(Entry::Directory | Entry::File)))
        else {
            continue;
        };
        for (subject, verbs) in &boundary.restrictions {
            if !matches!(subject, Subject::Rule(index) if has_except(&job.policy.rules[*index])) {
                continue;
            }
            for verb in (*verbs & boundary.lost() & mount.rights).verbs() {
                let granted = beneath(&layout.boundaries, path).filter(|(_, boundary)| boundary.rights.has(verb));
                let gap = Region::tree(path).without(&Region::any(granted.map(|(path, _)| Region::tree(path))));
                let reason = format!("{} is in the image, where only a restriction closes a path", quote(path));
                coverage.record(
                    *subject,
                    verb,
                    Enforcement::detailed_gap(GapCause::ExceptInImage, reason, Some(gap), &["`deny` it as well"]),
                );
            }
        }
    }
    Ok(())
}

pub fn is_scratch(plan: &Plan, path: &str) -> bool {
    nearest(&plan.mount_table, path).is_some_and(|mount| matches!(mount.content, Content::Scratch(_)))
}

fn refusals(plan: &Plan, verb: Verb, coverage: &mut CoverageEntries) {
    let layout = plan.layout;
    let paths: BTreeSet<&str> =
        plan.wanted.keys().chain(plan.mount_table.keys()).map(String::as_str).chain(["/"]).collect();
    let (mut reasons, mut mount_points) = (HashMap::new(), Vec::new());
    for path in paths.iter().copied().filter(|path| layout.rights_at(path).has(verb)) {
        if !plan.rights_at(path).has(verb) {
            reasons.extend(refusal(plan, path, verb).map(|reason| (path, reason)));
        } else if verb == Verb::Delete && plan.mount_table.contains_key(path) {
            mount_points.push(path);
        }
    }
    layout.record_on_grants(coverage, verb, paths.into_iter().filter(|path| reasons.contains_key(path)), |path| {
        Enforcement::stricter(format!("{} {}", quote(path), reasons[path]))
    });
    layout.record_on_grants(coverage, verb, mount_points, |path| {
        Enforcement::stricter(format!("{} is a mount point, so it cannot itself be deleted or replaced", quote(path)))
    });
}

/// Why a verb that the policy allows at a path is refused there. `None` if nothing is there to use it on.
fn refusal(plan: &Plan, path: &str, verb: Verb) -> Option<&'static str> {
    let rights = plan.layout.rights_at(path);
    let found = plan.layout.boundaries.get(path).map(|boundary| &boundary.found).filter(|_| !is_scratch(plan, path));
    let is_missing = found == Some(&Found::Missing);
    Some(match (verb, found) {
        _ if path == "/" => "cannot be bound: `--root` binds its entries instead, and `--rootfs` takes its place",
        (Verb::Write, _) if is_missing => "was missing under `--root`, and cannot be created",
        (Verb::Read | Verb::Exec | Verb::Delete, _) if is_missing && !rights.has(Verb::Write) => return None,
        _ if is_missing => "was missing under `--root`",
        (_, Some(Found::Entry(Entry::Special))) => "is a device, a pipe or a socket, and is not bound",
        _ if plan.mount_table.contains_key(path) && !plan.wanted.contains_key(path) => {
            "is a pipe or a refused socket, and is masked"
        }
        (Verb::Delete, _) if !rights.has(Verb::Write) => "cannot be written, so nothing in it can be deleted",
        _ => "may not be read, and a mount that hides it allows nothing else",
    })
}

fn missing(path: &str, boundary: &Boundary, coverage: &mut CoverageEntries) {
    let enforcement = Enforcement::snapshot(format!("{} was missing under `--root`", quote(path)));
    for (statements, changed) in [(&boundary.grants, boundary.gained()), (&boundary.restrictions, boundary.lost())] {
        for (subject, verbs) in statements {
            for verb in (*verbs & changed).verbs() {
                coverage.record(*subject, verb, enforcement.clone());
            }
        }
    }
}

/// A runtime follows a link in a mount's destination, so only the link's target can be guarded.
fn replaceable_link(plan: &Plan, policy: &Policy, link: &str, boundary: &Boundary, coverage: &mut CoverageEntries) {
    let reason = format!("{} is a symbolic link in a writable directory, and no mount holds it in place", quote(link));
    for (subject, verbs) in &boundary.restrictions {
        for verb in (*verbs & boundary.lost()).verbs() {
            let enforcement = if matches!(verb, Verb::Write | Verb::Delete) && plan.rights_at(link).has(verb) {
                // A link further along the way has a name that the policy itself does not refuse.
                let gap = refused_by(policy, *subject, verb).and(&Region::tree(link));
                let gap = (gap.find() != Ok(None)).then_some(gap);
                Enforcement::detailed_gap(
                    GapCause::ReplaceableLink,
                    reason.clone(),
                    gap,
                    &["put what the link leads to in its place"],
                )
            } else {
                Enforcement::snapshot(format!("{} stands for what it led to under `--root`", quote(link)))
            };
            coverage.record(*subject, verb, enforcement);
        }
    }
}

fn unread_writes(plan: &Plan, coverage: &mut CoverageEntries) {
    for top in plan.wanted.keys().filter(|path| starts_gap(plan, path, Verb::Read)) {
        let reason = format!("{} may be written and not read, and a writable mount can always be read", quote(top));
        let requests = Some(gap_from(plan, top, Verb::Read));
        let gap = Enforcement::detailed_gap(
            GapCause::WritableMountIsReadable,
            reason,
            requests,
            &["grant `read` there as well"],
        );
        coverage.record(Subject::Default, Verb::Read, gap);
    }
}

fn undenied_deletes(plan: &Plan, policy: &Policy, coverage: &mut CoverageEntries) {
    const VERB: Verb = Verb::Delete;
    let is_restricting = |boundary: &Boundary| boundary.restrictions.iter().any(|(_, verbs)| verbs.has(VERB));
    for (path, boundary) in plan.layout.boundaries.iter().filter(|(_, boundary)| is_restricting(boundary)) {
        let inner = beneath(&plan.wanted, path).map(|(path, _)| path).filter(|path| starts_gap(plan, path, VERB));
        let tops = has_gap(plan, path, VERB).then_some(path).into_iter().chain(inner);
        let gaps = Region::any(tops.map(|top| gap_from(plan, top, VERB)));
        if gaps == Region::FALSE {
            continue;
        }
        for (subject, _) in boundary.restrictions.iter().filter(|(_, verbs)| verbs.has(VERB)) {
            let gap = gaps.and(&refused_by(policy, *subject, VERB));
            if gap.find() != Ok(None) {
                coverage.record(
                    *subject,
                    VERB,
                    Enforcement::gap(GapCause::WritableMountIsDeletable, Some(gap), &["deny `write` there as well"]),
                );
            }
        }
    }
}

fn has_gap(plan: &Plan, path: &str, verb: Verb) -> bool {
    let wanted = nearest(&plan.wanted, path).copied().unwrap_or_default();
    ((wanted & plan.rights_at(path)) - plan.layout.rights_at(path)).has(verb)
}

fn starts_gap(plan: &Plan, path: &str, verb: Verb) -> bool {
    has_gap(plan, path, verb) && !path::parent(path).is_some_and(|parent| has_gap(plan, parent, verb))
}

/// The requests that get through at and beneath `top`, down to where the gap ends.
fn gap_from(plan: &Plan, top: &str, verb: Verb) -> Region {
    let ends = beneath(&plan.wanted, top).filter(|(path, _)| !has_gap(plan, path, verb));
    let gap = Region::tree(top).without(&Region::any(ends.map(|(path, _)| Region::tree(path))));
    match plan.mount_table.get(top).filter(|_| verb == Verb::Delete).map(|mount| &mount.content) {
        None => gap,
        Some(Content::Host(Some(FileKind::File))) => Region::FALSE,
        Some(_) => gap.without(&exactly(top)),
    }
}

fn exactly(path: &str) -> Region {
    Region::texts(Field::Path, &Language::literal(path::subject(path)))
}

/// What a statement among a boundary's restrictions takes away.
pub(crate) fn refused_by(policy: &Policy, subject: Subject, verb: Verb) -> Region {
    match subject {
        Subject::Rule(index) => match &policy.rules[index] {
            // A grant whose condition can fail restricts what it matches.
            rule if rule.effect == Effect::Allow && rule.condition.is_none() => rule.selector.excepted(),
            rule => rule.selector.region(verb).clone(),
        },
        Subject::Limit(index) => policy.limits[index].selector.region(verb).clone(),
        Subject::Setting(_) | Subject::Credential(_) | Subject::Unmodelled(_) | Subject::Default => Region::FALSE,
    }
}
