//! `connect` and `http` for a tool that has a proxy of its own.
//!
//! A grant becomes the nearest entry that the tool has. An entry through which something restricted would pass is
//! narrowed with the tool's denials or left out, so only the default denial can have a gap.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::{Pattern, Verb};
use polc_core::region::Region;

use super::design::Design;
use super::reach::{self, Door, Passage, Requests};
use crate::job::Job;
use crate::ledger::{Ledger, Subject, Verdict};
use crate::standing::{Part, Standing};

const VERBS: [Verb; 2] = [Verb::Connect, Verb::Http];

pub struct Dialect {
    /// The nearest door that the tool has, if any.
    pub fit: fn(Door) -> Option<Door>,
    /// Whether it has rules on requests. If not, it has a list of denied hosts.
    pub inspects: bool,
    /// Why an entry lets more through than its grant, and why a grant loses something.
    pub wider: &'static str,
    pub narrower: &'static str,
}

/// Things by the hosts that they name, so that each is compared only with those that it can meet.
struct Filed<T> {
    by_host: BTreeMap<String, Vec<usize>>,
    /// Those that may be about any host.
    wide: Vec<usize>,
    all: Vec<T>,
}

/// `None` stands for any host.
type Names = Option<Vec<String>>;

fn names_in(targets: &[Pattern]) -> Names {
    let each: Option<Vec<_>> = targets.iter().map(reach::hosts_of).collect();
    each.map(|each| each.concat())
}

impl<T> Filed<T> {
    fn new(things: impl IntoIterator<Item = (Names, T)>) -> Self {
        let mut filed = Self { by_host: BTreeMap::new(), wide: Vec::new(), all: Vec::new() };
        for (names, thing) in things {
            // An address is also that of any name.
            let is_name = |name: &String| !name.contains('*') && !name.ends_with(|c: char| c.is_ascii_digit());
            match names.filter(|names| names.iter().all(is_name)) {
                Some(names) => {
                    names.into_iter().for_each(|it| filed.by_host.entry(it).or_default().push(filed.all.len()))
                }
                None => filed.wide.push(filed.all.len()),
            }
            filed.all.push(thing);
        }
        filed
    }

    fn near(&self, names: &Names) -> Vec<&T> {
        let Some(names) = names.as_ref().filter(|names| names.iter().all(|name| !name.contains('*'))) else {
            return self.all.iter().collect();
        };
        let places = names.iter().filter_map(|name| self.by_host.get(name)).flatten().chain(&self.wide);
        places.collect::<BTreeSet<_>>().into_iter().map(|place| &self.all[*place]).collect()
    }
}

fn only(door: &Door) -> Names {
    Some(vec![door.host.clone()])
}

/// A restriction, or the `except` of a grant.
struct Barrier<'p> {
    targets: &'p [Pattern],
    /// What it refuses of each of [`VERBS`].
    refused: [Region; 2],
}

impl Barrier<'_> {
    fn stops(&self, door: &Door, passage: &Passage, denied: &BTreeSet<Door>) -> bool {
        let shut = Region::any(denied.iter().map(Door::shut));
        let meets = |(verb, refused): (Verb, &Region)| door.passing(passage, verb).without(&shut).and(refused).find();
        VERBS.into_iter().zip(&self.refused).map(meets).any(|found| found != Ok(None))
    }
}

pub fn design(job: &Job, dialect: &Dialect, design: &mut Design, ledger: &mut Ledger) {
    let standing = Standing::new(job.policy, job.scope, Verb::Http);
    let restrictions = Filed::new(standing.restrictions.iter().map(|Part { selector, .. }| {
        let refused = VERBS.map(|verb| selector.region(verb).clone());
        (names_in(&selector.patterns), Barrier { targets: &selector.patterns, refused })
    }));
    for Part { selector, .. } in &standing.grants {
        let own = Barrier { targets: &selector.except, refused: VERBS.map(|_| selector.excepted()) };
        // The tools do not take an address for a name, so such a grant would reach others than it says.
        for target in selector.patterns.iter().filter(|it| it.endpoint().is_some_and(|it| it.at.is_none())) {
            let allowed = if selector.verbs == [Verb::Http] { reach::requests_of(target) } else { BTreeSet::new() };
            if selector.verbs == [Verb::Http] && (allowed.is_empty() || !dialect.inspects) {
                continue;
            }
            for door in reach::doors_of(target).into_iter().filter_map(dialect.fit) {
                let barriers: Vec<&Barrier> = restrictions.near(&only(&door)).into_iter().chain([&own]).collect();
                let passage = Passage { allowed: allowed.clone(), refused: BTreeSet::new() };
                if let Some((passage, denied)) = narrowed(dialect, &door, passage, &barriers) {
                    design.denied.extend(denied);
                    merge(design, door, passage);
                }
            }
        }
    }
    design.doors.retain(|door, _| !design.denied.contains(door));
    inspect_overlaps(design);
    design.doors.values_mut().for_each(|passage| *passage = std::mem::take(passage).tidied());
    VERBS.into_iter().for_each(|verb| account(job, dialect, design, verb, ledger));
}

/// The passage and the denials with which a door lets nothing restricted through, and still something else.
fn narrowed(
    dialect: &Dialect,
    door: &Door,
    mut passage: Passage,
    barriers: &[&Barrier],
) -> Option<(Passage, BTreeSet<Door>)> {
    let mut denied = BTreeSet::new();
    for barrier in barriers {
        for target in barrier.targets {
            if !barrier.stops(door, &passage, &denied) {
                break;
            } else if door.passing(&passage, Verb::Http).and(&target.region()).find() == Ok(None) {
                // Its requests are elsewhere, but a raw connection could carry them.
                passage.allowed.extend((dialect.inspects && passage.allowed.is_empty()).then(Requests::all));
            } else if dialect.inspects {
                passage.allowed.extend(passage.allowed.is_empty().then(Requests::all));
                let as_get =
                    |it: Requests| if it.method == "WEBSOCKET" { Requests { method: "GET".into(), ..it } } else { it };
                passage.refused.extend(reach::requests_of(target).into_iter().map(as_get));
            } else {
                let whole = |it: Door| Door { host: deepened(&it.host), program: None, ..it };
                denied.extend(reach::doors_of(target).into_iter().map(whole).filter_map(dialect.fit));
            }
        }
        if barrier.stops(door, &passage, &denied) {
            return None;
        }
    }
    let left = door.passing(&passage, Verb::Http).without(&Region::any(denied.iter().map(Door::shut)));
    matches!(left.find(), Ok(Some(_))).then_some((passage, denied))
}

/// Every name beneath what follows the last wildcard.
fn deepened(host: &str) -> String {
    let parent = host.rsplit_once('*').and_then(|(_, rest)| rest.split_once('.'));
    parent.map_or(host.to_owned(), |(_, parent)| format!("**.{parent}"))
}

fn merge(design: &mut Design, door: Door, passage: Passage) {
    let kept = design.doors.entry(door).or_insert_with(|| passage.clone());
    if kept.allowed.is_empty() || passage.allowed.is_empty() {
        *kept = Passage::default();
    } else {
        kept.allowed.extend(passage.allowed);
        kept.refused.extend(passage.refused);
    }
}

/// Where an inspected door and a plain one both match, a tool inspects and the plain one gives nothing.
fn inspect_overlaps(design: &mut Design) {
    let inspected = design.doors.iter().filter(|(_, passage)| !passage.allowed.is_empty());
    let inspected = Filed::new(inspected.map(|(door, _)| (only(door), Door { program: None, ..door.clone() }.shut())));
    for (door, passage) in design.doors.iter_mut().filter(|(_, passage)| passage.allowed.is_empty()) {
        if inspected.near(&only(door)).into_iter().any(|other| other.and(&door.shut()).find() != Ok(None)) {
            passage.allowed.insert(Requests::all());
        }
    }
}

fn account(job: &Job, dialect: &Dialect, design: &Design, verb: Verb, ledger: &mut Ledger) {
    let standing = Standing::new(job.policy, job.scope, verb);
    let filed =
        |parts: &[Part]| Filed::new(parts.iter().map(|it| (names_in(&it.selector.patterns), it.region.clone())));
    let (grants, restrictions) = (filed(&standing.grants), filed(&standing.restrictions));
    let doors = Filed::new(design.doors.iter().map(|(door, passage)| (only(door), door.passing(passage, verb))));
    let denied = Filed::new(design.denied.iter().map(|door| (only(door), door.shut())));
    let near = |filed: &Filed<Region>, names: &Names| Region::any(filed.near(names).into_iter().cloned());
    for grant in &standing.grants {
        let is_kept = |target: &Pattern| {
            let names = reach::hosts_of(target);
            let wanted = target.region().without(&grant.selector.excepted()).without(&near(&restrictions, &names));
            wanted.without(&near(&doors, &names).without(&near(&denied, &names))).find() == Ok(None)
        };
        if !grant.selector.patterns.iter().all(is_kept) {
            // A `connect` grant is listed under that verb alone, also where it is its requests that are lost.
            for verb in [verb].iter().chain(&grant.selector.verbs).filter(|it| VERBS.contains(it)) {
                ledger.record(grant.subject, *verb, Verdict::stricter(dialect.narrower));
            }
        }
    }
    for (door, passage) in &design.doors {
        let names = only(door);
        let leak = door.passing(passage, verb).without(&near(&denied, &names)).without(&near(&grants, &names));
        if leak.find() != Ok(None) {
            ledger.record(Subject::Default, verb, Verdict::gap(dialect.wider, Some(leak), &["grant that as well"]));
        }
    }
    ledger.absorb(standing.ledger);
}
