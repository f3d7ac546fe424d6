//! Endpoints that can match the same host and port. They must agree on how the connection is handled, and one that
//! inspects requests takes over from those that do not.

use std::collections::{HashMap, HashSet};

use polc_core::region::{Field, Region};
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::destination::Kind;
use super::endpoint::Endpoint;
use super::{ambiguity, glob};
use crate::reader::Reader;

/// What comparing two endpoints counts as against the reader's limit.
const COMPARISON: usize = 16;

/// The endpoints with one host pattern and one port.
struct Site<'e> {
    port: u16,
    first: &'e Endpoint<'e>,
    /// The endpoints that compete to handle requests, by the specificity of their `path`. Of equal endpoints, only the
    /// first is kept.
    handlers: HashMap<usize, Vec<&'e Endpoint<'e>>>,
    known_handlers: HashSet<(&'e str, Vec<(&'static str, String)>)>,
    inspecting: Vec<&'e Endpoint<'e>>,
    /// The inspecting endpoints that have a `path`, and so can be more specific than another.
    routed: Vec<&'e Endpoint<'e>>,
    /// Whether the site's endpoints belong to several policies.
    is_shared: bool,
    /// The indices of the sites that share a host with this one, itself included.
    neighbours: Vec<usize>,
}

pub(crate) struct Overlaps<'e> {
    sites: Vec<Site<'e>>,
    indices: HashMap<(&'e str, u16), usize>,
}

impl<'e> Overlaps<'e> {
    pub fn new(reader: &mut Reader, endpoints: &'e [Endpoint<'e>]) -> Option<Self> {
        let (mut sites, mut indices) = (Vec::new(), HashMap::new());
        for endpoint in endpoints {
            for &port in &endpoint.destination.ports {
                let index = *indices.entry((&*endpoint.destination.host, port)).or_insert(sites.len());
                if index == sites.len() {
                    let (handlers, known_handlers, inspecting, routed, is_shared) = Default::default();
                    let neighbours = vec![index];
                    sites.push(Site {
                        port,
                        first: endpoint,
                        handlers,
                        known_handlers,
                        inspecting,
                        routed,
                        is_shared,
                        neighbours,
                    });
                }
                sites[index].add(endpoint);
            }
        }
        link(reader, &mut sites)?;
        Some(Self { sites, indices })
    }

    fn near(&self, endpoint: &'e Endpoint) -> impl Iterator<Item = &Site<'e>> {
        let own = endpoint.destination.ports.iter().map(|port| self.indices[&(&*endpoint.destination.host, *port)]);
        own.flat_map(|index| &self.sites[index].neighbours).map(|index| &self.sites[*index])
    }

    /// Reports the first earlier endpoint that this one disagrees with, for which OpenShell refuses the whole policy.
    pub fn check(&self, reader: &mut Reader, endpoint: &'e Endpoint<'e>) -> Option<()> {
        reader.spend(self.near(endpoint).count() * COMPARISON, endpoint.node)?;
        if let Some((other, port, key)) = self.conflict(reader, endpoint) {
            let message = format!("two endpoints can match the same host on port {port}, but differ in `{key}`");
            let error = Diagnostic::new(Code::Conflict, reader.span(endpoint.node), message)
                .help("OpenShell refuses such a policy, whatever the binaries; give both the same value");
            reader.report(error.related(reader.span(other.node), "the other one is here"));
        }
        Some(())
    }

    fn conflict(
        &self,
        reader: &mut Reader,
        endpoint: &'e Endpoint<'e>,
    ) -> Option<(&'e Endpoint<'e>, u16, &'static str)> {
        let is_earlier = |other: &&Endpoint| other.index < endpoint.index;
        for site in self.near(endpoint) {
            if let Some(key) = ambiguity::of_connection(endpoint, site.first).filter(|_| is_earlier(&site.first)) {
                return Some((site.first, site.port, key));
            }
            let handlers = site.handlers.get(&endpoint.specificity()).filter(|_| ambiguity::handles_requests(endpoint));
            for other in handlers.into_iter().flatten().copied().take_while(is_earlier) {
                reader.spend(COMPARISON, endpoint.node)?;
                if endpoint.shares_route(reader, other)?
                    && let Some(key) = ambiguity::of_requests(endpoint, other)
                {
                    return Some((other, site.port, key));
                }
            }
        }
        None
    }

    /// The inspecting endpoints, each with a port, that handle some of this one's requests in its place.
    pub(crate) fn competitors(
        &self,
        reader: &mut Reader,
        endpoint: &'e Endpoint<'e>,
    ) -> Option<Vec<(&'e Endpoint<'e>, u16)>> {
        let mut competitors = Vec::new();
        for site in self.near(endpoint) {
            let is_raw = endpoint.inspection().is_none();
            let candidates = if is_raw { &site.inspecting } else { &site.routed };
            reader.spend(candidates.len() * COMPARISON, endpoint.node)?;
            let takes_over = |other: &&&Endpoint| is_raw || other.specificity() > endpoint.specificity();
            competitors.extend(candidates.iter().filter(takes_over).map(|other| (*other, site.port)));
        }
        Some(competitors)
    }

    /// Whether an endpoint with a host's name or pattern inspects some connection that this one matches too.
    pub(crate) fn meets_inspected_name(&self, endpoint: &'e Endpoint<'e>) -> bool {
        let has_name = |site: &Site| matches!(site.first.destination.kind, Kind::Name | Kind::Wildcard(_));
        self.near(endpoint).any(|site| has_name(site) && !site.inspecting.is_empty())
    }

    /// Whether another policy has an endpoint that can match the same host and port.
    pub(crate) fn meets_other_policy(&self, endpoint: &'e Endpoint<'e>) -> bool {
        self.near(endpoint).any(|site| site.is_shared || site.first.policy != endpoint.policy)
    }
}

impl<'e> Site<'e> {
    fn add(&mut self, endpoint: &'e Endpoint<'e>) {
        self.is_shared |= self.first.policy != endpoint.policy;
        if ambiguity::handles_requests(endpoint)
            && self.known_handlers.insert((endpoint.written_path(), ambiguity::request_settings(endpoint)))
        {
            self.handlers.entry(endpoint.specificity()).or_default().push(endpoint);
        }
        if endpoint.inspection().is_some() {
            self.inspecting.push(endpoint);
            if endpoint.path.is_some() {
                self.routed.push(endpoint);
            }
        }
    }

    /// The labels that every matching host ends with.
    fn literal_end(&self) -> &'e str {
        let host = &*self.first.destination.host;
        match host.rfind(['*', '?', ']', '}']).filter(|_| self.is_pattern()) {
            Some(last) => host[last..].split_once('.').map_or("", |(_, labels)| labels),
            None => host,
        }
    }

    fn is_pattern(&self) -> bool {
        matches!(self.first.destination.kind, Kind::Wildcard(_) | Kind::Any)
    }
}

/// Fills in each site's neighbours. Two hosts can overlap only if one is a pattern whose literal end also ends the
/// other, so only those pairs are compared.
fn link(reader: &mut Reader, sites: &mut [Site]) -> Option<()> {
    let mut patterns: HashMap<(&str, u16), Vec<usize>> = HashMap::new();
    for (index, site) in sites.iter().enumerate().filter(|(_, site)| site.is_pattern()) {
        patterns.entry((site.literal_end(), site.port)).or_default().push(index);
    }
    for index in 0..sites.len() {
        let (own_end, port, endpoint) = (sites[index].literal_end(), sites[index].port, sites[index].first);
        let shorter = |end: &&'_ str| (!end.is_empty()).then(|| end.split_once('.').map_or(0, |(_, rest)| rest.len()));
        let ends = std::iter::successors(Some(own_end), |end| shorter(end).map(|length| &end[end.len() - length..]));
        for end in ends {
            let candidates = patterns.get(&(end, port)).map_or(&[][..], Vec::as_slice);
            // Patterns with the same end find each other from both sides; once is enough.
            let is_mutual = end == own_end && sites[index].is_pattern();
            for &other in candidates.iter().take_while(|other| !is_mutual || **other < index) {
                if share_a_host(reader, sites[other].first, endpoint)? {
                    sites[index].neighbours.push(other);
                    sites[other].neighbours.push(index);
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
        (Kind::Wildcard(_), Kind::Name | Kind::Wildcard(_))
            if pattern.destination.has_final_dot() != other.destination.has_final_dot() =>
        {
            false
        }
        (Kind::Wildcard(names), Kind::Name) => names.matches(hosts[1].trim_end_matches('.')),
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
