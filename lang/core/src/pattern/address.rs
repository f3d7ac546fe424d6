//! IP addresses as numbers in one space, with IPv4 in its IPv4-mapped place.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

use crate::ranges::Ranges;

const MAPPED: u128 = 0xffff << 32;

/// Stands for the public address of a name whose request gives none. Nothing is ever sent there.
pub const ORDINARY_PUBLIC: u128 = MAPPED | Ipv4Addr::new(100, 201, 77, 33).to_bits() as u128;
pub const LOOPBACK_V4: u128 = MAPPED | Ipv4Addr::LOCALHOST.to_bits() as u128;
pub const LOOPBACK_V6: u128 = Ipv6Addr::LOCALHOST.to_bits();

pub fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

pub fn from_number(number: u128) -> IpAddr {
    Ipv6Addr::from_bits(number).to_canonical()
}

pub fn ipv4() -> Ranges {
    Ranges::between(MAPPED, MAPPED | u128::from(u32::MAX))
}

fn without_brackets(text: &str) -> &str {
    text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text)
}

/// One address, with or without brackets.
pub fn parse(text: &str) -> Option<u128> {
    without_brackets(text).parse().ok().map(number)
}

/// An address or a CIDR range, with or without brackets. Host bits are dropped.
pub fn parse_range(text: &str) -> Option<Ranges> {
    let text = without_brackets(text);
    let (address, length) = text.split_once('/').map_or((text, None), |(address, length)| (address, Some(length)));
    // The standard parser refuses leading zeros, which other programs read as octal.
    let address: IpAddr = address.parse().ok()?;
    let network = match length {
        Some(length) => IpNet::new(address, length.parse().ok()?).ok()?,
        None => IpNet::from(address),
    };
    let range = Ranges::between(number(network.network()), number(network.broadcast()));
    let ipv6_part = range.without(&ipv4());
    // `::/0` is every IPv6 address, and does not take IPv4 along.
    Some(if ipv6_part.is_empty() { range } else { ipv6_part })
}

fn ranges(networks: &[&str]) -> Ranges {
    networks.iter().filter_map(|network| parse_range(network)).collect()
}

pub fn loopback() -> Ranges {
    ranges(&["127.0.0.0/8", "::1"])
}

/// What a granted name reaches without `at`. The documentation ranges count as public: they are nobody's inside.
pub fn public() -> &'static Ranges {
    #[rustfmt::skip]
    const NOT_PUBLIC: &[&str] = &[
        "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
        "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
        // Azure's host agent, which has an address from public space.
        "168.63.129.16",
        // The IETF's own block, with benchmarking and Teredo, and 6to4. The last two carry any IPv4 address.
        "2001::/23", "2002::/16",
    ];
    static PUBLIC: LazyLock<Ranges> = LazyLock::new(|| ranges(&["0.0.0.0/0", "2000::/3"]).without(&ranges(NOT_PUBLIC)));
    &PUBLIC
}
