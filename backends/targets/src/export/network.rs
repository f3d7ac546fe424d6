//! Hosts and HTTP requests as other tools write them, and the requests that each such entry matches.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::{Ipv4Subnets, Ipv6Subnets};
use polc_core::pattern::host::{self, Hosts};
use polc_core::pattern::path::PathGlob;
use polc_core::pattern::{self, PatternText, address, url};
use polc_core::policy::{Endpoint, Interpretation, Pattern, PatternKind, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Region};
use polc_syntax::source::Span;

/// A range of more ports than this is not enumerated.
const MOST_PORTS: usize = 16;
const ANY: &str = "*";
pub(crate) const ANY_PATH: &str = "/**";

/// A host and port, and the program that may connect to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    /// A pattern of the language, without braces or classes.
    pub host: String,
    /// `None` is every port.
    pub port: Option<u16>,
    pub program: Option<String>,
}

/// The HTTP requests that may go to a destination.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RequestFilter {
    /// If this is empty, the destination is not inspected and everything passes.
    pub allowed: BTreeSet<RequestPattern>,
    pub refused: BTreeSet<RequestPattern>,
}

/// HTTP requests in either scheme. `GET` also stands for `HEAD` and an upgrade, as it does in OpenShell.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestPattern {
    pub method: String,
    pub path: String,
}

impl RequestPattern {
    pub fn all() -> Self {
        Self { method: ANY.to_owned(), path: ANY_PATH.to_owned() }
    }
}

impl RequestFilter {
    /// Without the paths that a final `/**` covers anyway.
    pub(crate) fn tidied(self) -> Self {
        let tidy = |all: BTreeSet<RequestPattern>| {
            let is_covered = |it: &RequestPattern| {
                all.contains(&RequestPattern { path: format!("{}{ANY_PATH}", it.path), ..it.clone() })
            };
            all.iter().filter(|it| !is_covered(it)).cloned().collect()
        };
        Self { allowed: tidy(self.allowed), refused: tidy(self.refused) }
    }
}

impl Destination {
    pub(crate) fn is_address(&self) -> bool {
        self.host.parse::<Ipv4Addr>().is_ok()
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.host.contains('*')
    }

    /// The host in the syntax of the tools in which `*.` matches any depth. They have no other wildcard, and no name
    /// without a dot.
    pub fn domain(&self) -> Option<String> {
        let name = self.host.strip_prefix("**.").unwrap_or(&self.host);
        (name.contains('.') && !name.contains('*')).then(|| self.host.replacen("**.", "*.", 1))
    }

    pub(crate) fn of_domain(written: &str) -> Self {
        let (host, port) = host::split_port(written);
        let host = host.strip_prefix("*.").map_or(host.to_owned(), |parent| format!("**.{parent}"));
        Self { host, port: port.and_then(|port| port.parse().ok()), program: None }
    }

    /// A host or a path that cannot be parsed matches nothing.
    fn matching(&self, interpretation: Interpretation, requests: Option<&RequestPattern>) -> Region {
        let Ok((hosts, None)) = host::parse_endpoint(&PatternText::new(&self.host)) else { return Region::FALSE };
        let paths = requests.filter(|it| it.path != ANY_PATH).map(|it| url::parse_paths(&PatternText::new(&it.path)));
        let Ok(paths) = paths.transpose() else { return Region::FALSE };
        let methods = requests.filter(|it| it.method != ANY).map(|it| match &*it.method {
            "GET" => ["GET", "HEAD", "WEBSOCKET"].map(str::to_owned).into(),
            method => vec![method.to_owned()],
        });
        let endpoint = Endpoint {
            interpretation,
            hosts,
            ports: self.port.map_or_else(host::all_ports, |port| Ranges::one(port.into())),
            at: None,
            programs: self.program.as_ref().map(|program| vec![PathGlob::tree(program)]),
            scheme: None,
            methods,
            paths,
            separators: None,
        };
        Pattern::new(Span::default(), String::new(), PatternKind::Endpoint(endpoint.into())).region()
    }

    /// The requests that this destination stops as an entry of a deny list.
    pub fn as_denial(&self) -> Region {
        // A tool compares the text of a host, so a denied address does not stop a name that resolves to it.
        self.matching(if self.is_address() { Interpretation::Grant } else { Interpretation::Wide }, None)
    }

    pub fn passing(&self, filter: &RequestFilter, verb: Verb) -> Region {
        let union = |all: &BTreeSet<RequestPattern>| {
            Region::any(all.iter().map(|it| self.matching(Interpretation::Grant, Some(it))))
        };
        match (filter.allowed.is_empty(), verb) {
            (true, _) => self.matching(Interpretation::Grant, None),
            (false, Verb::Http) => union(&filter.allowed).without(&union(&filter.refused)),
            (false, _) => Region::FALSE,
        }
    }
}

/// The hosts that a pattern names, or `None` if they are not names and IPv4 addresses that can be listed.
pub(crate) fn hosts_of(pattern: &Pattern) -> Option<Vec<String>> {
    let (authority, _) = split(&pattern.written);
    let written = host::split_port(authority).0;
    match &pattern.endpoint()?.hosts {
        Hosts::Any | Hosts::Localhost => None,
        // The kernel takes the unspecified address for the loopback.
        Hosts::Addresses(_) => {
            written.parse::<Ipv4Addr>().ok().filter(|it| !it.is_unspecified()).map(|it| vec![it.to_string()])
        }
        Hosts::Names(_) => {
            let normal = |name: String| match name.contains('*') {
                true => name.is_ascii().then(|| name.trim_end_matches('.').to_ascii_lowercase()),
                false => host::normal_name(&name).ok().filter(|name| name != host::LOCALHOST),
            };
            pattern::alternatives(written)?.into_iter().map(normal).collect()
        }
    }
}

/// Splits the text of a pattern into its host and port, and its path.
fn split(written: &str) -> (&str, &str) {
    let Ok((_, rest)) = url::split_scheme(written) else { return (written, ANY_PATH) };
    rest.find('/').map_or((rest, ANY_PATH), |slash| rest.split_at(slash))
}

/// Empty if the pattern's hosts or ports cannot be enumerated, or if none of its programs is a plain path.
pub(crate) fn destinations_of(pattern: &Pattern) -> Vec<Destination> {
    let Some((endpoint, hosts)) = pattern.endpoint().zip(hosts_of(pattern)) else { return Vec::new() };
    let ports: Vec<Option<u16>> = match endpoint.ports.numbers().nth(MOST_PORTS) {
        None => endpoint.ports.numbers().map(|port| Some(port as u16)).collect(),
        Some(_) if endpoint.ports == host::all_ports() => vec![None],
        Some(_) => Vec::new(),
    };
    let programs: Vec<Option<String>> = match &endpoint.programs {
        None => vec![None],
        Some(globs) => globs.iter().filter(|it| it.is_literal()).map(|it| Some(it.base().to_owned())).collect(),
    };
    let mut destinations = Vec::new();
    for (host, port) in hosts.iter().flat_map(|host| ports.iter().map(move |port| (host, *port))) {
        destinations.extend(programs.iter().map(|program| Destination {
            host: host.clone(),
            port,
            program: program.clone(),
        }));
    }
    destinations
}

/// The requests of a pattern whose paths have `**` only at the end, and no character that polc's globs and the tool's
/// read differently.
pub(crate) fn requests_of(pattern: &Pattern) -> BTreeSet<RequestPattern> {
    let is_simple = |path: &String| {
        let inner = path.strip_suffix(ANY_PATH).unwrap_or(path);
        !inner.contains("**") && !path.contains("//") && !inner.contains(['%', '\\', ';'])
    };
    let paths = pattern::alternatives(split(&pattern.written).1).unwrap_or_default();
    let methods = pattern.endpoint().and_then(|it| it.methods.clone()).unwrap_or_else(|| vec![ANY.to_owned()]);
    // The text of a pattern does not show whether a `*` or a brace came from a param and so is no wildcard. Each path
    // is therefore checked against the IR.
    let is_meant = |path: &String| {
        let Some(meant) = pattern.endpoint().and_then(|it| it.paths.as_ref()) else { return true };
        let meant = Region::texts(Field::UrlPath, meant);
        url::parse_paths(&PatternText::new(path))
            .is_ok_and(|spelt| Region::texts(Field::UrlPath, &spelt).without(&meant).find() == Ok(None))
    };
    let simple = paths.into_iter().filter(|path| is_simple(path) && path.chars().all(|c| c.is_ascii_graphic()));
    simple
        .filter(is_meant)
        .flat_map(|path| {
            methods.iter().map(move |method| RequestPattern { method: method.clone(), path: path.clone() })
        })
        .collect()
}

/// The addresses as CIDR ranges.
pub(crate) fn networks(addresses: &Ranges) -> Vec<String> {
    let mut networks = Vec::new();
    for (first, last) in addresses.intersection(&address::ipv4()).iter() {
        networks.extend(Ipv4Subnets::new((first as u32).into(), (last as u32).into(), 0).map(|it| it.to_string()));
    }
    for (first, last) in addresses.without(&address::ipv4()).iter() {
        networks.extend(Ipv6Subnets::new(first.into(), last.into(), 0).map(|it| it.to_string()));
    }
    networks
}
