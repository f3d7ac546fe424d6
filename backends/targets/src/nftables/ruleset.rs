//! Writes `ruleset.nft`.

use std::fmt::{self, Display, Formatter};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use polc_core::pattern::address;
use polc_core::ranges::Ranges;
use polc_syntax::text;

use super::area::{self, Area};
use super::deployment::Deployment;
use super::sweep::Rectangle;
use crate::job::Hook;

const LONGEST_COMMENT: usize = 200;

pub struct Ruleset {
    pub deployment: Deployment,
    pub gate: Option<SocketAddr>,
    /// Disjoint, like `udp`.
    pub tcp: Area,
    pub udp: Area,
    pub listen: Ranges,
    /// The statements that shaped the sets, each with its location.
    pub statements: Vec<String>,
}

impl Display for Ruleset {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match &self.deployment {
            Deployment::Namespace => {
                writeln!(f, "# For the sandbox's own network namespace only: it would cut a host off.")
            }
            Deployment::Account(uid) => {
                writeln!(f, "# For a host: it filters the sockets of uid {uid} and nothing else.")
            }
            Deployment::Interface(name, _) => {
                writeln!(f, "# For a host: it filters interface {name} and nothing else.")
            }
        }?;
        writeln!(f, "# Written by polc. Load or reload it with `nft -f`, which is one transaction.")?;
        if !self.statements.is_empty() {
            writeln!(f, "#")?;
        }
        for statement in &self.statements {
            writeln!(f, "# {}", text::visible(&text::shorten(statement, LONGEST_COMMENT)))?;
        }

        // Declaring the table first lets the deletion succeed on the first load.
        let table = self.deployment.table();
        write!(f, "\ntable inet {table}\ndelete table inet {table}\n\ntable inet {table} {{\n")?;
        block(f, "counter denied", [""; 0])?;
        for (protocol, area) in [("tcp", &self.tcp), ("udp", &self.udp)] {
            let in_family = |family: &Ranges| area::overlaps(area, &area::at_addresses(family));
            let ipv4 = in_family(&address::ipv4());
            let ipv6 = in_family(&address::ipv4().complement());
            // An IPv4 address is the low 32 bits of its mapped form.
            let ipv4 = ipv4.iter().map(|element| destination(element, |bits| Ipv4Addr::from_bits(bits as u32)));
            let ipv6 = ipv6.iter().map(|element| destination(element, Ipv6Addr::from_bits));
            set(f, &format!("{protocol}4"), "ipv4_addr . inet_service", ipv4)?;
            set(f, &format!("{protocol}6"), "ipv6_addr . inet_service", ipv6)?;
        }
        set(f, "listening", "inet_service", self.listen.iter().map(ports))?;

        block(f, "chain refuse", REFUSE)?;
        block(f, "chain outbound", self.outbound())?;
        if !matches!(self.deployment, Deployment::Account(_)) {
            block(f, "chain inbound", [&DISCOVERY_IN[..], &TRACKING, &INBOUND].concat())?;
        }
        self.hooks(f)?;
        writeln!(f, "}}")
    }
}

const REFUSE: [&str; 3] =
    ["counter name \"denied\"", "meta l4proto tcp reject with tcp reset", "reject with icmpx admin-prohibited"];

/// A router lowers the hop limit, so these cannot leave the link.
const DISCOVERY_OUT: [&str; 2] = [
    "icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } ip6 hoplimit 255 accept",
    "icmpv6 type { mld-listener-report, mld2-listener-report } ip6 daddr ff02::/16 accept",
];
const DISCOVERY_IN: [&str; 2] = [
    "icmpv6 type { nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert } ip6 hoplimit 255 accept",
    "icmpv6 type mld-listener-query ip6 daddr ff02::/16 accept",
];

/// A stray segment is dropped, since a reset in answer would end the connection that it strayed from. The related
/// resets are those of `refuse`. No rule accepts `established`, so a reload applies to connections that are open.
const TRACKING: [&str; 3] = [
    "ct state invalid drop",
    "ct state related meta l4proto { icmp, ipv6-icmp } accept",
    "ct state related tcp flags & rst == rst accept",
];

/// Answering is `listen`, even to a peer that the sandbox could connect to.
const ANSWERS: [&str; 2] =
    ["ct direction reply tcp sport @listening accept", "ct direction reply meta l4proto tcp goto refuse"];

const DESTINATIONS: [&str; 5] = [
    "ip daddr . tcp dport @tcp4 accept",
    "ip6 daddr . tcp dport @tcp6 accept",
    "ip daddr . udp dport @udp4 accept",
    "ip6 daddr . udp dport @udp6 accept",
    "goto refuse",
];

const INBOUND: [&str; 3] = ["ct direction reply accept", "tcp dport @listening accept", "goto refuse"];

impl Ruleset {
    fn outbound(&self) -> Vec<String> {
        // The kernel's own neighbour discovery has no uid, so it never reaches this chain when an account is filtered.
        let discovery: &[&str] = if matches!(self.deployment, Deployment::Account(_)) { &[] } else { &DISCOVERY_OUT };
        let gate = self.gate.map(|gate| {
            let family = if gate.is_ipv4() { "ip" } else { "ip6" };
            format!("{family} daddr {} tcp dport {} accept comment \"the gate\"", gate.ip(), gate.port())
        });
        [discovery, &TRACKING, &ANSWERS, gate.as_deref().as_slice(), &DESTINATIONS]
            .concat()
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    fn hooks(&self, f: &mut Formatter) -> fmt::Result {
        // Docker's own chains have the priority `filter`, and DOCKER-USER runs just before them.
        let priority =
            if matches!(self.deployment, Deployment::Interface(_, Hook::DockerUser)) { "filter - 1" } else { "filter" };
        let policy = if self.deployment == Deployment::Namespace { "drop" } else { "accept" };
        let mut chain = |name: &str, hook: &str, rules: &[&str]| {
            let head = format!("type filter hook {hook} priority {priority}; policy {policy};");
            block(f, &format!("chain {name}"), [&[&*head], rules].concat())
        };
        match &self.deployment {
            Deployment::Namespace => {
                chain("output", "output", &["oifname \"lo\" accept", "jump outbound"])?;
                chain("input", "input", &["iifname \"lo\" accept", "jump inbound"])?;
                chain("forward", "forward", &[])
            }
            // Never `skuid != N accept`: a packet without a socket matches neither test, and would be filtered.
            Deployment::Account(uid) => chain("output", "output", &[&format!("meta skuid {uid} jump outbound")]),
            Deployment::Interface(name, _) => {
                let from = format!("iifname \"{name}\" jump outbound");
                let to = format!("oifname \"{name}\" jump inbound");
                chain("input", "input", &[&from])?;
                chain("output", "output", &[&to])?;
                // Two chains, so that a packet that leaves by the interface it came in on has to pass both.
                chain("forward_from", "forward", &[&from])?;
                chain("forward_to", "forward", &[&to])
            }
        }
    }
}

fn block(f: &mut Formatter, head: &str, lines: impl IntoIterator<Item = impl Display>) -> fmt::Result {
    writeln!(f, "\t{head} {{")?;
    lines.into_iter().try_for_each(|line| writeln!(f, "\t\t{line}"))?;
    writeln!(f, "\t}}")
}

fn set(f: &mut Formatter, name: &str, key: &str, elements: impl Iterator<Item = String>) -> fmt::Result {
    let mut lines = vec![format!("type {key}"), "flags interval".to_owned()];
    let mut elements = elements.peekable();
    // An empty list is a syntax error.
    if elements.peek().is_some() {
        lines.push("elements = {".to_owned());
        lines.extend(elements.map(|element| format!("\t{element},")));
        lines.push("}".to_owned());
    }
    block(f, &format!("set {name}"), lines)
}

fn ports((first, last): (u128, u128)) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

fn destination<A: Display>(element: &Rectangle, address: fn(u128) -> A) -> String {
    let (first, last) = element.addresses;
    let host_bits = first ^ last;
    let is_network = first & host_bits == 0 && host_bits & host_bits.wrapping_add(1) == 0;
    let addresses = if first == last {
        address(first).to_string()
    } else if is_network {
        format!("{}/{}", address(first), 8 * size_of::<A>() - host_bits.count_ones() as usize)
    } else {
        format!("{}-{}", address(first), address(last))
    };
    format!("{addresses} . {}", ports(element.port_range()))
}
