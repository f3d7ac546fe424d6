//! Lowers `connect` and `http` for a tool that has a proxy of its own.
//!
//! A grant becomes the nearest entry that the tool has. An entry through which something restricted would pass is
//! narrowed with the tool's denials or left out, so only the default denial can have a gap.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::policy::{Pattern, Verb};
use polc_core::region::Region;

use super::config::SandboxConfig;
use super::network::{self, Destination, RequestFilter, RequestPattern};
use crate::approximation::{StaticRule, UnderApproximation};
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::subject::Subject;

const VERBS: [Verb; 2] = [Verb::Connect, Verb::Http];

pub struct ProxyDialect {
    /// The nearest destination that the tool can express, if any.
    pub fit: fn(Destination) -> Option<Destination>,
    /// Whether the tool has rules on HTTP requests. If not, it has a list of denied hosts.
    pub inspects: bool,
    /// Why an entry lets more through than its grant.
    pub wider: GapCause,
    /// Why part of a grant is left out.
    pub narrower: &'static str,
}

/// An index of items by the hosts that they name, so that each is compared only with the items that it can overlap.
struct HostIndex<T> {
    by_host: BTreeMap<String, Vec<usize>>,
    /// The indices of the items that may be about any host.
    wide: Vec<usize>,
    all: Vec<T>,
}

/// `None` stands for any host.
type Names = Option<Vec<String>>;

fn names_in(patterns: &[Pattern]) -> Names {
    let each: Option<Vec<_>> = patterns.iter().map(network::hosts_of).collect();
    each.map(|each| each.concat())
}

impl<T> HostIndex<T> {
    fn new(items: impl IntoIterator<Item = (Names, T)>) -> Self {
        let mut indexed = Self { by_host: BTreeMap::new(), wide: Vec::new(), all: Vec::new() };
        for (names, item) in items {
            // Any name may resolve to an address, so an item with an address may be about any host.
            let is_name = |name: &String| !name.contains('*') && !name.ends_with(|c: char| c.is_ascii_digit());
            match names.filter(|names| names.iter().all(is_name)) {
                Some(names) => {
                    for name in names {
                        indexed.by_host.entry(name).or_default().push(indexed.all.len());
                    }
                }
                None => indexed.wide.push(indexed.all.len()),
            }
            indexed.all.push(item);
        }
        indexed
    }

    fn near(&self, names: &Names) -> Vec<&T> {
        let Some(names) = names.as_ref().filter(|names| names.iter().all(|name| !name.contains('*'))) else {
            return self.all.iter().collect();
        };
        let indices = names.iter().filter_map(|name| self.by_host.get(name)).flatten().chain(&self.wide);
        indices.collect::<BTreeSet<_>>().into_iter().map(|index| &self.all[*index]).collect()
    }
}

fn names_of(destination: &Destination) -> Names {
    Some(vec![destination.host.clone()])
}

/// A restriction, or the `except` of a grant.
struct Restriction<'p> {
    patterns: &'p [Pattern],
    /// The requests that are refused, for each of [`VERBS`].
    refused: [Region; 2],
}

impl Restriction<'_> {
    fn stops(&self, destination: &Destination, filter: &RequestFilter, denied: &BTreeSet<Destination>) -> bool {
        let denied = Region::any(denied.iter().map(Destination::as_denial));
        let meets =
            |(verb, refused): (Verb, &Region)| destination.passing(filter, verb).without(&denied).and(refused).find();
        VERBS.into_iter().zip(&self.refused).map(meets).any(|found| found != Ok(None))
    }
}

pub fn lower(job: &Job, dialect: &ProxyDialect, config: &mut SandboxConfig, coverage: &mut CoverageEntries) {
    let approximation = UnderApproximation::of(job, Verb::Http);
    let restrictions = HostIndex::new(approximation.restrictions.iter().map(|StaticRule { selector, .. }| {
        let refused = VERBS.map(|verb| selector.region(verb).clone());
        (names_in(&selector.patterns), Restriction { patterns: &selector.patterns, refused })
    }));
    for StaticRule { selector, .. } in &approximation.grants {
        let own = Restriction { patterns: &selector.except, refused: VERBS.map(|_| selector.excepted()) };
        // The tools cannot tie a name to an address, so a grant with `at` would reach more hosts than it says.
        for pattern in selector.patterns.iter().filter(|it| it.endpoint().is_some_and(|it| it.at.is_none())) {
            let allowed = if selector.verbs == [Verb::Http] { network::requests_of(pattern) } else { BTreeSet::new() };
            if selector.verbs == [Verb::Http] && (allowed.is_empty() || !dialect.inspects) {
                continue;
            }
            for destination in network::destinations_of(pattern).into_iter().filter_map(dialect.fit) {
                let applicable: Vec<&Restriction> =
                    restrictions.near(&names_of(&destination)).into_iter().chain([&own]).collect();
                let filter = RequestFilter { allowed: allowed.clone(), refused: BTreeSet::new() };
                if let Some((filter, denied)) = narrowed(dialect, &destination, filter, &applicable) {
                    config.denied_hosts.extend(denied);
                    add_destination(config, destination, filter);
                }
            }
        }
    }
    config.allowed_hosts.retain(|destination, _| !config.denied_hosts.contains(destination));
    inspect_overlaps(config);
    for filter in config.allowed_hosts.values_mut() {
        *filter = std::mem::take(filter).tidied();
    }
    for verb in VERBS {
        record_coverage(job, dialect, config, verb, coverage);
    }
}

/// The filter and the denials with which a destination lets nothing restricted through. `None` if there are none, or if
/// they leave nothing allowed.
fn narrowed(
    dialect: &ProxyDialect,
    destination: &Destination,
    mut filter: RequestFilter,
    applicable: &[&Restriction],
) -> Option<(RequestFilter, BTreeSet<Destination>)> {
    let mut denied = BTreeSet::new();
    for restriction in applicable {
        for pattern in restriction.patterns {
            if !restriction.stops(destination, &filter, &denied) {
                break;
            } else if destination.passing(&filter, Verb::Http).and(&pattern.region()).find() == Ok(None) {
                // No restricted request goes to this destination, but a raw connection could carry one.
                if dialect.inspects && filter.allowed.is_empty() {
                    filter.allowed.insert(RequestPattern::all());
                }
            } else if dialect.inspects {
                if filter.allowed.is_empty() {
                    filter.allowed.insert(RequestPattern::all());
                }
                let as_get = |it: RequestPattern| {
                    if it.method == "WEBSOCKET" { RequestPattern { method: "GET".into(), ..it } } else { it }
                };
                filter.refused.extend(network::requests_of(pattern).into_iter().map(as_get));
            } else {
                let whole = |it: Destination| Destination { host: widened_host(&it.host), program: None, ..it };
                denied.extend(network::destinations_of(pattern).into_iter().map(whole).filter_map(dialect.fit));
            }
        }
        if restriction.stops(destination, &filter, &denied) {
            return None;
        }
    }
    let left =
        destination.passing(&filter, Verb::Http).without(&Region::any(denied.iter().map(Destination::as_denial)));
    matches!(left.find(), Ok(Some(_))).then_some((filter, denied))
}

/// Widens a host to every name beneath the domain that follows its last wildcard.
fn widened_host(host: &str) -> String {
    let parent = host.rsplit_once('*').and_then(|(_, rest)| rest.split_once('.'));
    parent.map_or(host.to_owned(), |(_, parent)| format!("**.{parent}"))
}

fn add_destination(config: &mut SandboxConfig, destination: Destination, filter: RequestFilter) {
    let kept = config.allowed_hosts.entry(destination).or_insert_with(|| filter.clone());
    if kept.allowed.is_empty() || filter.allowed.is_empty() {
        *kept = RequestFilter::default();
    } else {
        kept.allowed.extend(filter.allowed);
        kept.refused.extend(filter.refused);
    }
}

/// Makes each plain destination that overlaps an inspected one inspected too. Where both match, the tool inspects and
/// the plain destination allows nothing.
fn inspect_overlaps(config: &mut SandboxConfig) {
    let inspected = config.allowed_hosts.iter().filter(|(_, filter)| !filter.allowed.is_empty());
    let inspected = HostIndex::new(inspected.map(|(destination, _)| {
        (names_of(destination), Destination { program: None, ..destination.clone() }.as_denial())
    }));
    for (destination, filter) in config.allowed_hosts.iter_mut().filter(|(_, filter)| filter.allowed.is_empty()) {
        if inspected
            .near(&names_of(destination))
            .into_iter()
            .any(|other| other.and(&destination.as_denial()).find() != Ok(None))
        {
            filter.allowed.insert(RequestPattern::all());
        }
    }
}

fn record_coverage(
    job: &Job,
    dialect: &ProxyDialect,
    config: &SandboxConfig,
    verb: Verb,
    coverage: &mut CoverageEntries,
) {
    let approximation = UnderApproximation::of(job, verb);
    let indexed = |rules: &[StaticRule]| {
        HostIndex::new(rules.iter().map(|it| (names_in(&it.selector.patterns), it.region.clone())))
    };
    let (grants, restrictions) = (indexed(&approximation.grants), indexed(&approximation.restrictions));
    let destinations = HostIndex::new(
        config
            .allowed_hosts
            .iter()
            .map(|(destination, filter)| (names_of(destination), destination.passing(filter, verb))),
    );
    let denied =
        HostIndex::new(config.denied_hosts.iter().map(|destination| (names_of(destination), destination.as_denial())));
    let near = |indexed: &HostIndex<Region>, names: &Names| Region::any(indexed.near(names).into_iter().cloned());
    for grant in &approximation.grants {
        let is_kept = |pattern: &Pattern| {
            let names = network::hosts_of(pattern);
            let wanted = pattern.region().without(&grant.selector.excepted()).without(&near(&restrictions, &names));
            wanted.without(&near(&destinations, &names).without(&near(&denied, &names))).find() == Ok(None)
        };
        if !grant.selector.patterns.iter().all(is_kept) {
            // A `connect` grant has a coverage entry only for `connect`, even if what it loses is HTTP requests.
            for verb in [verb].iter().chain(&grant.selector.verbs).filter(|it| VERBS.contains(it)) {
                coverage.record(grant.subject, *verb, Enforcement::stricter(dialect.narrower));
            }
        }
    }
    for (destination, filter) in &config.allowed_hosts {
        let names = names_of(destination);
        let gap = destination.passing(filter, verb).without(&near(&denied, &names)).without(&near(&grants, &names));
        if gap.find() != Ok(None) {
            coverage.record(
                Subject::Default,
                verb,
                Enforcement::gap(dialect.wider, Some(gap), &["grant that as well"]),
            );
        }
    }
    coverage.merge(approximation.coverage);
}
