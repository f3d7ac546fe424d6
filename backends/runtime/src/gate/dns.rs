//! Resolves host names, by `--hosts` or by DNS.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};

use hyper::StatusCode;
use polc_core::pattern::{PatternError, address, host};
use polc_core::request::Destination;
use polc_syntax::text::quote;

use super::proxies::UnusableProxy;

#[derive(Debug, thiserror::Error)]
pub enum HostsFileError {
    #[error("line {line} is not an address and its names")]
    Malformed { line: usize },
    #[error("line {line}: {source}")]
    Name { line: usize, source: PatternError },
}

/// Why an allowed request does not reach its server.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectError {
    #[error("cannot resolve {}: {source}", quote(.name))]
    Resolve { name: String, source: io::Error },
    #[error("the name has no address")]
    NoAddress,
    #[error("cannot connect to {to}: {source}")]
    Connect { to: SocketAddr, source: io::Error },
    #[error("cannot use the proxy that {variable} names: {source}")]
    Proxy { variable: &'static str, source: io::Error },
    #[error("the proxy that {variable} names answered {status}")]
    ProxyRefused { variable: &'static str, status: StatusCode },
    #[error(transparent)]
    UnusableProxy(#[from] UnusableProxy),
}

/// The names that `--hosts` pins.
#[derive(Clone, Default)]
pub struct PinnedHosts(HashMap<String, Vec<u128>>);

impl PinnedHosts {
    /// The format of hosts(5).
    pub fn parse(text: &str) -> Result<Self, HostsFileError> {
        let mut pinned: HashMap<_, Vec<_>> = HashMap::new();
        for (number, line) in (1..).zip(text.lines()) {
            let mut header_words = line.split('#').next().unwrap_or_default().split_whitespace().peekable();
            let Some(first) = header_words.next() else { continue };
            // macOS lists `fe80::1%lo0`. No destination has a zone, so such a line pins nothing.
            if first.split_once('%').is_some_and(|(address, _)| address.parse::<std::net::Ipv6Addr>().is_ok()) {
                continue;
            }
            let address = first.parse::<IpAddr>().ok().filter(|_| header_words.peek().is_some());
            let address = address.ok_or(HostsFileError::Malformed { line: number })?;
            for name in header_words {
                let name = host::normal_name(name).map_err(|source| HostsFileError::Name { line: number, source })?;
                pinned.entry(name).or_default().push(address::number(address));
            }
        }
        Ok(Self(pinned))
    }

    /// The addresses of a destination that are known without a DNS lookup.
    pub(super) fn known(&self, destination: &Destination) -> Option<Vec<u128>> {
        match destination.name.as_deref() {
            None => Some(vec![destination.address]),
            Some(name) if self.0.contains_key(name) => self.0.get(name).cloned(),
            Some(host::LOCALHOST) => Some(vec![address::LOOPBACK_V4, address::LOOPBACK_V6]),
            Some(_) => None,
        }
    }
}

/// Looks a name up in DNS. IPv4 addresses come first, since many machines have an IPv6 address and no route.
pub(super) async fn look_up(name: &str) -> Result<Vec<u128>, ConnectError> {
    let found = tokio::net::lookup_host((name, 0)).await;
    let found = found.map_err(|source| ConnectError::Resolve { name: name.to_owned(), source })?;
    let mut addresses: Vec<IpAddr> = found.map(|found| found.ip().to_canonical()).collect();
    addresses.sort_by_key(IpAddr::is_ipv6);
    addresses.dedup();
    Ok(addresses.into_iter().map(address::number).collect())
}

fn is_local(destination: &Destination) -> bool {
    destination.name.as_deref().is_none_or(|name| name == host::LOCALHOST)
        && address::loopback().contains(destination.address)
}

/// Whether a Host header or a TLS name means this destination.
pub(super) fn agrees(given: &str, destination: &Destination) -> bool {
    Destination::parse(given, destination.port).is_ok_and(|given| {
        let is_same = given.name == destination.name && (given.name.is_some() || given.address == destination.address);
        given.port == destination.port && (is_same || is_local(&given) && is_local(destination))
    })
}
