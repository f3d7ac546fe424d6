//! Where the mounts of a plan allow less than the policy, and where they allow more.

use std::collections::{BTreeSet, HashMap};

use polc_core::pattern::{Language, path};
use polc_core::policy::{Effect, Policy, Rule, Verb};
use polc_core::region::{Field, Region};
use polc_syntax::text::quote;

use super::kernel;
use super::plan::{Content, Places, Plan, Shape, image_rights};
use crate::files::{Found, Layout, Mark, beneath, nearest};
use crate::job::Job;
use crate::ledger::{Cause, Ledger, Subject, Verdict};
use crate::tree::Entry;

pub fn account(plan: &Plan, policy: &Policy, ledger: &mut Ledger) {
    for verb in Verb::FILES {
        refusals(plan, verb, ledger);
    }
    for (path, mark) in plan.layout.changes().filter(|(path, _)| !kernel::owns(path)) {
        match mark.found {
            Found::Missing if !is_scratch(plan, path) => missing(path, mark, ledger),
            Found::Entry(Entry::Link(_)) => replaceable_link(plan, policy, path, mark, ledger),
            Found::Missing | Found::Unknown | Found::Entry(Entry::Directory | Entry::File | Entry::Special) => {}
        }
    }
    unread_writes(plan, ledger);
    undenied_deletes(plan, policy, ledger);
}

/// For the image, which is the root and so cannot be masked itself, and in which nothing is granted or written.
pub fn account_for_image(plan: &Plan, policy: &Policy, ledger: &mut Ledger) {
    let marks = &plan.layout.marks;
    let is_refused = |path: &&String| !(plan.layout.rights_at(path) - plan.rights_at(path)).is_empty();
    let above_refused: BTreeSet<&str> =
        plan.wanted.keys().filter(is_refused).flat_map(|it| path::ancestors(it)).collect();
    let reason =
        "in the image, an `except` frees nothing beneath its restriction, and what is masked cannot be executed";
    for (subject, verbs) in above_refused.iter().filter_map(|path| marks.get(*path)).flat_map(|mark| &mark.restrictions)
    {
        (*verbs & image_rights()).verbs().for_each(|verb| ledger.record(*subject, verb, Verdict::stricter(reason)));
    }
    for (subject, _) in marks.get("/").into_iter().flat_map(|mark| &mark.restrictions) {
        let leak = refused_by(policy, *subject, Verb::Read).and(&exactly("/"));
        if leak.find() != Ok(None) {
            ledger.record(*subject, Verb::Read, Verdict::gap("the root can be listed", Some(leak), &[]));
        }
    }
}

/// All of an image is open unless it is restricted, so the `except` of a grant closes nothing there. The job's tree is
/// the image, and `places` are all the mounts.
pub fn account_for_excepts_in_image(job: &Job, places: &Places, ledger: &mut Ledger) -> Result<(), String> {
    let has_except = |rule: &Rule| rule.effect == Effect::Allow && !rule.selector.except.is_empty();
    if !job.policy.rules.iter().any(|rule| has_except(rule) && rule.selector.verbs.iter().any(|verb| verb.is_file())) {
        return Ok(());
    }
    let layout = Layout::new(job)?;
    for (path, mark) in layout.changes().filter(|(path, _)| !kernel::owns(path)) {
        let shown = nearest(places, path).filter(|place| place.content == Content::Image);
        let Some(place) = shown.filter(|_| matches!(mark.found, Found::Entry(Entry::Directory | Entry::File))) else {
            continue;
        };
        for (subject, verbs) in &mark.restrictions {
            if !matches!(subject, Subject::Rule(index) if has_except(&job.policy.rules[*index])) {
                continue;
            }
            for verb in (*verbs & mark.lost() & place.rights).verbs() {
                let granted = beneath(&layout.marks, path).filter(|(_, mark)| mark.rights.has(verb));
                let leak = Region::tree(path).without(&Region::any(granted.map(|(path, _)| Region::tree(path))));
                let reason = format!("{} is in the image, where only a restriction closes a path", quote(path));
                ledger.record(
                    *subject,
                    verb,
                    Verdict::gap(reason, Some(leak), &["`deny` it as well"])
                        .caused_by(&Cause::Limit("in the image, only a restriction closes a path")),
                );
            }
        }
    }
    Ok(())
}

pub fn is_scratch(plan: &Plan, path: &str) -> bool {
    nearest(&plan.places, path).is_some_and(|place| matches!(place.content, Content::Scratch(_)))
}

fn refusals(plan: &Plan, verb: Verb, ledger: &mut Ledger) {
    let layout = plan.layout;
    let paths: BTreeSet<&str> = plan.wanted.keys().chain(plan.places.keys()).map(String::as_str).chain(["/"]).collect();
    let (mut reasons, mut mount_points) = (HashMap::new(), Vec::new());
    for path in paths.iter().copied().filter(|path| layout.rights_at(path).has(verb)) {
        if !plan.rights_at(path).has(verb) {
            reasons.extend(refusal(plan, path, verb).map(|reason| (path, reason)));
        } else if verb == Verb::Delete && plan.places.contains_key(path) {
            mount_points.push(path);
        }
    }
    layout.blame_grants(ledger, verb, paths.into_iter().filter(|path| reasons.contains_key(path)), |path| {
        Verdict::stricter(format!("{} {}", quote(path), reasons[path]))
    });
    layout.blame_grants(ledger, verb, mount_points, |path| {
        Verdict::stricter(format!("{} is a mount point, so it cannot itself be deleted or replaced", quote(path)))
    });
}

/// Why a verb that the policy allows at a path is refused there. `None` if nothing is there to use it on.
fn refusal(plan: &Plan, path: &str, verb: Verb) -> Option<&'static str> {
    let rights = plan.layout.rights_at(path);
    let found = plan.layout.marks.get(path).map(|mark| &mark.found).filter(|_| !is_scratch(plan, path));
    let is_missing = found == Some(&Found::Missing);
    Some(match (verb, found) {
        _ if path == "/" => "cannot be bound: `--root` binds its entries instead, and `--rootfs` takes its place",
        (Verb::Write, _) if is_missing => "was missing under `--root`, and cannot be created",
        (Verb::Read | Verb::Exec | Verb::Delete, _) if is_missing && !rights.has(Verb::Write) => return None,
        _ if is_missing => "was missing under `--root`",
        (_, Some(Found::Entry(Entry::Special))) => "is a device, a pipe or a socket, and is not bound",
        _ if plan.places.contains_key(path) && !plan.wanted.contains_key(path) => {
            "is a pipe or a refused socket, and is masked"
        }
        (Verb::Delete, _) if !rights.has(Verb::Write) => "cannot be written, so nothing in it can be deleted",
        _ => "may not be read, and a mount that hides it allows nothing else",
    })
}

fn missing(path: &str, mark: &Mark, ledger: &mut Ledger) {
    let verdict = Verdict::snapshot(format!("{} was missing under `--root`", quote(path)));
    for (statements, changed) in [(&mark.grants, mark.gained()), (&mark.restrictions, mark.lost())] {
        for (subject, verbs) in statements {
            (*verbs & changed).verbs().for_each(|verb| ledger.record(*subject, verb, verdict.clone()));
        }
    }
}

/// A runtime follows a link in a destination, so only its target can be guarded.
fn replaceable_link(plan: &Plan, policy: &Policy, link: &str, mark: &Mark, ledger: &mut Ledger) {
    let reason = format!("{} is a symbolic link in a writable directory, and no mount holds it in place", quote(link));
    for (subject, verbs) in &mark.restrictions {
        for verb in (*verbs & mark.lost()).verbs() {
            let verdict = if matches!(verb, Verb::Write | Verb::Delete) && plan.rights_at(link).has(verb) {
                // A link further along the way has a name that the policy itself does not refuse.
                let leak = refused_by(policy, *subject, verb).and(&Region::tree(link));
                let leak = (leak.find() != Ok(None)).then_some(leak);
                Verdict::gap(&reason, leak, &["put what the link leads to in its place"])
                    .caused_by(&Cause::Limit("no mount holds a symbolic link in place"))
            } else {
                Verdict::snapshot(format!("{} stands for what it led to under `--root`", quote(link)))
            };
            ledger.record(*subject, verb, verdict);
        }
    }
}

fn unread_writes(plan: &Plan, ledger: &mut Ledger) {
    for top in plan.wanted.keys().filter(|path| starts_leak(plan, path, Verb::Read)) {
        let reason = format!("{} may be written and not read, and a writable mount can always be read", quote(top));
        let leak = Verdict::gap(reason, Some(leak_from(plan, top, Verb::Read)), &["grant `read` there as well"])
            .caused_by(&Cause::Limit("a writable mount can always be read"));
        ledger.record(Subject::Default, Verb::Read, leak);
    }
}

fn undenied_deletes(plan: &Plan, policy: &Policy, ledger: &mut Ledger) {
    const VERB: Verb = Verb::Delete;
    let is_restricting = |mark: &Mark| mark.restrictions.iter().any(|(_, verbs)| verbs.has(VERB));
    for (path, mark) in plan.layout.marks.iter().filter(|(_, mark)| is_restricting(mark)) {
        let inner = beneath(&plan.wanted, path).map(|(path, _)| path).filter(|path| starts_leak(plan, path, VERB));
        let tops = is_leaking(plan, path, VERB).then_some(path).into_iter().chain(inner);
        let leaks = Region::any(tops.map(|top| leak_from(plan, top, VERB)));
        if leaks == Region::FALSE {
            continue;
        }
        for (subject, _) in mark.restrictions.iter().filter(|(_, verbs)| verbs.has(VERB)) {
            let leak = leaks.and(&refused_by(policy, *subject, VERB));
            if leak.find() != Ok(None) {
                let reason = "whatever is in a writable mount can be deleted";
                ledger.record(*subject, VERB, Verdict::gap(reason, Some(leak), &["deny `write` there as well"]));
            }
        }
    }
}

fn is_leaking(plan: &Plan, path: &str, verb: Verb) -> bool {
    let wanted = nearest(&plan.wanted, path).copied().unwrap_or_default();
    ((wanted & plan.rights_at(path)) - plan.layout.rights_at(path)).has(verb)
}

fn starts_leak(plan: &Plan, path: &str, verb: Verb) -> bool {
    is_leaking(plan, path, verb) && !path::parent(path).is_some_and(|parent| is_leaking(plan, parent, verb))
}

/// What leaks at and beneath a path, down to where the leak ends.
fn leak_from(plan: &Plan, top: &str, verb: Verb) -> Region {
    let ends = beneath(&plan.wanted, top).filter(|(path, _)| !is_leaking(plan, path, verb));
    let leak = Region::tree(top).without(&Region::any(ends.map(|(path, _)| Region::tree(path))));
    match plan.places.get(top).filter(|_| verb == Verb::Delete).map(|place| &place.content) {
        None => leak,
        Some(Content::Host(Some(Shape::File))) => Region::FALSE,
        Some(_) => leak.without(&exactly(top)),
    }
}

fn exactly(path: &str) -> Region {
    Region::texts(Field::Path, &Language::literal(path::subject(path)))
}

/// What a statement among a mark's restrictions takes away.
pub fn refused_by(policy: &Policy, subject: Subject, verb: Verb) -> Region {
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
