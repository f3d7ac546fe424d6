//! Endpoints that can match the same host and port. They must agree on how the connection is handled, and one that
//! inspects requests takes over from those that do not.

use std::collections::HashMap;

use polc_lang::diagnostic::{Code, Diagnostic};
use polc_lang::region::{Field, Region};

use super::destination::Kind;
use super::endpoint::{Endpoint, Protocol};
use super::glob;
use crate::formats::reader::Reader;

/// What comparing two endpoints counts as against the reader's limit.
const COMPARISON: usize = 16;

/// The endpoints with one host pattern and one port.
struct Site<'e> {
    port: u16,
    first: &'e Endpoint<'e>,
    /// The first with a `protocol` for each `path`.
    parsers: HashMap<&'e str, &'e Endpoint<'e>>,
    inspecting: Vec<&'e Endpoint<'e>>,
    /// Those of them whose rules are on bodies, not on methods and paths.
    reading_bodies: Vec<&'e Endpoint<'e>>,
    /// The sites that share a host with it, itself included.
    neighbours: Vec<usize>,
}

pub struct Overlaps<'e> {
    sites: Vec<Site<'e>>,
    places: HashMap<(&'e str, u16), usize>,
}

impl<'e> Overlaps<'e> {
    pub fn new(reader: &mut Reader, endpoints: &'e [Endpoint<'e>]) -> Option<Self> {
        let (mut sites, mut places) = (Vec::new(), HashMap::new());
        for endpoint in endpoints {
            for &port in &endpoint.destination.ports {
                let place = *places.entry((&*endpoint.destination.host, port)).or_insert(sites.len());
                if place == sites.len() {
                    let (parsers, inspecting, reading_bodies) = Default::default();
                    let neighbours = vec![place];
                    sites.push(Site { port, first: endpoint, parsers, inspecting, reading_bodies, neighbours });
                }
                sites[place].add(endpoint);
            }
        }
        link(reader, &mut sites)?;
        Some(Self { sites, places })
    }

    fn near(&self, endpoint: &'e Endpoint) -> impl Iterator<Item = &Site<'e>> {
        let own = endpoint.destination.ports.iter().map(|port| self.places[&(&*endpoint.destination.host, *port)]);
        own.flat_map(|place| &self.sites[place].neighbours).map(|place| &self.sites[*place])
    }

    /// Reports the first earlier endpoint that this one disagrees with, for which OpenShell refuses the whole policy.
    pub fn check(&self, reader: &mut Reader, endpoint: &'e Endpoint<'e>) -> Option<()> {
        reader.spend(self.near(endpoint).count() * COMPARISON, endpoint.node)?;
        let conflict = self.near(endpoint).find_map(|site| {
            let parser = site.parsers.get(endpoint.written_path()).copied();
            let mut earlier =
                parser.into_iter().chain([site.first]).filter(|other| std::ptr::from_ref(*other) < endpoint);
            earlier.find_map(|other| Some((other, site.port, disagreement(endpoint, other)?)))
        });
        if let Some((other, port, key)) = conflict {
            let message = format!("two endpoints can match the same host on port {port}, but differ in `{key}`");
            let error = Diagnostic::new(Code::Conflict, reader.span(endpoint.node), message)
                .help("OpenShell refuses such a policy, whatever the binaries; give both the same value");
            reader.report(error.related(reader.span(other.node), "the other one is here"));
        }
        Some(())
    }

    /// The endpoints, each with a port, that take requests away from this one.
    pub fn rivals(&self, reader: &mut Reader, endpoint: &'e Endpoint<'e>) -> Option<Vec<(&'e Endpoint<'e>, u16)>> {
        let mut rivals = Vec::new();
        for site in self.near(endpoint) {
            let is_raw = endpoint.inspection().is_none();
            let candidates = if is_raw { &site.inspecting } else { &site.reading_bodies };
            reader.spend(candidates.len() * COMPARISON, endpoint.node)?;
            let takes_over = |other: &&&Endpoint| is_raw || other.specificity() > endpoint.specificity();
            rivals.extend(candidates.iter().filter(takes_over).map(|other| (*other, site.port)));
        }
        Some(rivals)
    }
}

impl<'e> Site<'e> {
    fn add(&mut self, endpoint: &'e Endpoint<'e>) {
        if endpoint.protocol.is_some() {
            self.parsers.entry(endpoint.written_path()).or_insert(endpoint);
        }
        if let Some(protocol) = endpoint.inspection() {
            self.inspecting.push(endpoint);
            if !matches!(protocol, Protocol::Rest | Protocol::WebSocket) {
                self.reading_bodies.push(endpoint);
            }
        }
    }

    /// The labels that every matching host ends with.
    fn literal_end(&self) -> &'e str {
        let host = &*self.first.destination.host;
        match host.rfind(['*', '?', ']', '}']).filter(|_| self.is_pattern()) {
            Some(last) => host[last..].split_once('.').map_or("", |(_, labels)| labels.trim_end_matches('.')),
            None => host,
        }
    }

    fn is_pattern(&self) -> bool {
        matches!(self.first.destination.kind, Kind::Wildcard(_) | Kind::Any)
    }
}

/// Two hosts can meet only if one is a pattern whose literal end also ends the other, so only those are compared.
fn link(reader: &mut Reader, sites: &mut [Site]) -> Option<()> {
    let mut patterns: HashMap<(&str, u16), Vec<usize>> = HashMap::new();
    for (place, site) in sites.iter().enumerate().filter(|(_, site)| site.is_pattern()) {
        patterns.entry((site.literal_end(), site.port)).or_default().push(place);
    }
    for place in 0..sites.len() {
        let (own_end, port, endpoint) = (sites[place].literal_end(), sites[place].port, sites[place].first);
        let shorter = |end: &&'_ str| (!end.is_empty()).then(|| end.split_once('.').map_or(0, |(_, rest)| rest.len()));
        let ends = std::iter::successors(Some(own_end), |end| shorter(end).map(|length| &end[end.len() - length..]));
        for end in ends {
            let candidates = patterns.get(&(end, port)).map_or(&[][..], Vec::as_slice);
            // Patterns with the same end find each other from both sides; once is enough.
            let is_mutual = end == own_end && sites[place].is_pattern();
            for &other in candidates.iter().take_while(|other| !is_mutual || **other < place) {
                if share_a_host(reader, sites[other].first, endpoint)? {
                    sites[place].neighbours.push(other);
                    sites[other].neighbours.push(place);
                }
            }
        }
    }
    Some(())
}

fn share_a_host(reader: &mut Reader, pattern: &Endpoint, other: &Endpoint) -> Option<bool> {
    let hosts = [&*pattern.destination.host, &other.destination.host];
    reader.spend(COMPARISON + hosts[0].len() + hosts[1].len(), other.node)?;
    Some(match (&pattern.destination.kind, &other.destination.kind) {
        (Kind::Wildcard(names), Kind::Name) => names.matches(hosts[1]),
        (Kind::Wildcard(_), Kind::Address) => false,
        (Kind::Wildcard(_), Kind::Wildcard(_)) if plainly_differ(hosts) => false,
        (Kind::Wildcard(names), Kind::Wildcard(other_names)) => {
            reader.spend(glob::search_cost(&hosts.concat()), other.node)?;
            Region::texts(Field::Host, names).and(&Region::texts(Field::Host, other_names)).find() != Ok(None)
        }
        _ => true,
    })
}

/// Whether two patterns have a label that starts or ends differently, which spares most searches.
fn plainly_differ([one, other]: [&str; 2]) -> bool {
    let differ = |(one, other): (&str, &str)| {
        let is_literal = |(a, b): &(u8, u8)| *a != b'*' && *b != b'*';
        let pairs = one.bytes().zip(other.bytes()).take_while(is_literal);
        pairs.chain(one.bytes().rev().zip(other.bytes().rev()).take_while(is_literal)).any(|(a, b)| a != b)
    };
    let has_only_stars = |host: &str| !host.contains(['?', '[', '{']) && !host.ends_with('.');
    has_only_stars(one) && has_only_stars(other) && one.rsplit('.').zip(other.rsplit('.')).any(differ)
}

fn disagreement(one: &Endpoint, other: &Endpoint) -> Option<&'static str> {
    let compete = one.protocol.is_some() && other.protocol.is_some() && one.written_path() == other.written_path();
    let differences = [
        ("tls", one.skips_tls != other.skips_tls),
        ("allowed_ips", one.destination.allowed_ips != other.destination.allowed_ips),
        ("protocol", compete && one.protocol != other.protocol),
        ("enforcement", compete && one.is_enforced != other.is_enforced),
        ("allow_encoded_slash", compete && one.allows_encoded_slash != other.allows_encoded_slash),
    ];
    differences.into_iter().find(|(_, differs)| *differs).map(|(key, _)| key)
}
