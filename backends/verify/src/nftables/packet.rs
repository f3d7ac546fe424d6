//! All that a ruleset can ask of a packet, as the variables of a BDD.

use std::net::{Ipv4Addr, Ipv6Addr};

use polc_core::pattern::address;
use polc_core::ranges::Ranges;

use crate::bdd::{Assignment, Bdd, BitVector, Node};

pub(crate) const HOOK: BitVector = BitVector::new(0, 2);
/// Indices into the list of the interfaces' names.
pub(crate) const IN: BitVector = HOOK.then(8);
pub(crate) const OUT: BitVector = IN.then(8);
pub(crate) const HAS_OWNER: BitVector = OUT.then(1);
pub(crate) const OWNER: BitVector = HAS_OWNER.then(32);
pub(crate) const STATE: BitVector = OWNER.then(3);
pub(crate) const IS_REPLY: BitVector = STATE.then(1);
pub(crate) const IS_IPV6: BitVector = IS_REPLY.then(1);
pub(crate) const PROTOCOL: BitVector = IS_IPV6.then(8);
pub(crate) const IS_RESET: BitVector = PROTOCOL.then(1);
pub(crate) const ICMP_TYPE: BitVector = IS_RESET.then(8);
pub(crate) const HOP_LIMIT: BitVector = ICMP_TYPE.then(8);
pub(crate) const SOURCE_PORT: BitVector = HOP_LIMIT.then(16);
pub const PORT: BitVector = SOURCE_PORT.then(16);
pub(crate) const IPV4: BitVector = PORT.then(32);
pub(crate) const IPV6: BitVector = IPV4.then(128);

pub const HOOKS: [&str; 3] = ["output", "input", "forward"];
pub(crate) const STATES: [&str; 5] = ["new", "established", "related", "invalid", "untracked"];
const DIRECTIONS: [&str; 2] = ["original", "reply"];
const PROTOCOLS: [(&str, u128); 5] = [("tcp", 6), ("udp", 17), ("icmp", 1), ("ipv6-icmp", 58), ("icmpv6", 58)];
const ICMP_TYPES: [(&str, u128); 9] = [
    ("echo-request", 128),
    ("echo-reply", 129),
    ("mld-listener-query", 130),
    ("mld-listener-report", 131),
    ("nd-router-solicit", 133),
    ("nd-router-advert", 134),
    ("nd-neighbor-solicit", 135),
    ("nd-neighbor-advert", 136),
    ("mld2-listener-report", 143),
];

/// The number that a word stands for in a field.
pub fn named(field: BitVector, word: &str) -> Option<u128> {
    let index = |words: &[&str]| words.iter().position(|it| *it == word).map(|index| index as u128);
    let listed = |table: &[(&str, u128)]| table.iter().find(|it| it.0 == word).map(|it| it.1);
    match field {
        HOOK => index(&HOOKS),
        STATE => index(&STATES),
        IS_REPLY => index(&DIRECTIONS),
        PROTOCOL => listed(&PROTOCOLS),
        ICMP_TYPE => listed(&ICMP_TYPES),
        _ => None,
    }
}

pub(crate) fn one_of(bdd: &mut Bdd, field: BitVector, words: &[&str]) -> Node {
    bdd.among(field, &words.iter().filter_map(|word| named(field, word)).map(Ranges::one).collect())
}

/// Only these packets have a direction.
pub(crate) fn is_tracked(bdd: &mut Bdd) -> Node {
    one_of(bdd, STATE, &["new", "established", "related"])
}

/// `addresses` are numbered as the policy numbers them, with IPv4 in its mapped range.
pub(crate) fn destined(bdd: &mut Bdd, addresses: &Ranges) -> Node {
    let low = |number: u128| number & IPV4.largest();
    let ipv4 = addresses.intersection(&address::ipv4()).iter().map(|(first, last)| (low(first), low(last))).collect();
    let (ipv4, ipv6) = (bdd.among(IPV4, &ipv4), bdd.among(IPV6, &addresses.without(&address::ipv4())));
    let is_ipv6 = bdd.is(IS_IPV6, 1);
    bdd.ite(is_ipv6, ipv6, ipv4)
}

pub fn destination(packet: &Assignment) -> u128 {
    match packet.get(IS_IPV6) {
        0 => address::number(Ipv4Addr::from_bits(packet.get(IPV4) as u32).into()),
        _ => packet.get(IPV6),
    }
}

pub fn describe(packet: &Assignment, interfaces: &[String]) -> String {
    let word = |words: &[&'static str], field| words.get(packet.get(field) as usize).copied().unwrap_or("other");
    let interface = |field| interfaces.get(packet.get(field) as usize).filter(|name| !name.is_empty());
    let protocol = packet.get(PROTOCOL);
    let to = match packet.get(IS_IPV6) {
        0 => Ipv4Addr::from_bits(packet.get(IPV4) as u32).to_string(),
        _ => Ipv6Addr::from_bits(packet.get(IPV6)).to_string(),
    };
    let mut parts = vec![
        format!("hook {}", word(&HOOKS, HOOK)),
        format!("ct {} {}", word(&STATES, STATE), word(&DIRECTIONS, IS_REPLY)),
        PROTOCOLS.iter().find(|it| it.1 == protocol).map_or(format!("protocol {protocol}"), |it| it.0.to_owned()),
        format!("to {to}"),
    ];
    parts.extend(
        [("iifname", IN), ("oifname", OUT)]
            .into_iter()
            .filter_map(|(key, it)| Some(format!("{key} {}", interface(it)?))),
    );
    if packet.get(HAS_OWNER) == 1 {
        parts.push(format!("skuid {}", packet.get(OWNER)));
    }
    let numbers =
        [("dport", PORT), ("sport", SOURCE_PORT), ("type", ICMP_TYPE), ("hoplimit", HOP_LIMIT), ("rst", IS_RESET)];
    parts.extend(
        numbers.into_iter().filter(|it| packet.get(it.1) != 0).map(|(key, it)| format!("{key} {}", packet.get(it))),
    );
    parts.join(", ")
}
