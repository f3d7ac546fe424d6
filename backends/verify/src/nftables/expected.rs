//! Works out which packets the policy and the target's baseline let pass.

use std::net::SocketAddr;

use polc_core::pattern::{address, host};
use polc_core::ranges::Ranges;
use polc_core::region::{Atom, Field, Point, Region, Set};
use polc_targets::job::Options;

use super::packet::{self, *};
use crate::bdd::{Bdd, FALSE, Node, TRUE};
use crate::static_rules::numbers_in;

/// Where a ruleset is loaded, and how it picks the sandbox's packets.
pub enum Deployment<'o> {
    /// In the sandbox's own network namespace.
    Namespace,
    /// On a host, for the sockets of one account.
    Account(u32),
    /// On a host, for the interface behind which the sandbox is.
    Interface(&'o str),
}

impl<'o> Deployment<'o> {
    pub fn of(options: &'o Options) -> Self {
        let interface = options.iface.as_deref().map(Self::Interface);
        options.uid.map(Self::Account).or(interface).unwrap_or(Self::Namespace)
    }

    pub(crate) fn table_name(&self) -> String {
        match self {
            Self::Namespace => "polc".to_owned(),
            Self::Account(uid) => format!("polc_uid_{uid}"),
            Self::Interface(name) => format!("polc_iface_{name}"),
        }
    }
}

/// Indices into the list of interfaces.
pub(crate) const LOOPBACK: u128 = 1;
pub(crate) const SANDBOX: u128 = 2;

/// How to treat the names and programs in a region, which no packet shows.
#[derive(Clone, Copy)]
pub(crate) enum Names<'n> {
    /// They are those of this request, or absent.
    Of(&'n Point),
    /// The request is to some name. Each test of one comes out this way, or the other under a negation.
    Assumed(bool),
}

/// The addresses and ports of a region.
pub(crate) fn packets_in(bdd: &mut Bdd, region: &Region, names: Names) -> Node {
    let truth = |holds| if holds { TRUE } else { FALSE };
    match (region, names) {
        (Region::Const(holds), _) => truth(*holds),
        (Region::Atom(Atom { field: Field::Address, set: Set::Numbers(all) }), _) => packet::destined(bdd, all),
        (Region::Atom(Atom { field: Field::Port, set: Set::Numbers(all) }), _) => bdd.among(PORT, all),
        (Region::Atom(_), Names::Of(point)) => truth(region.contains(point)),
        (Region::Atom(atom), Names::Assumed(holds)) => {
            let is_unnamed = matches!(&atom.set, Set::Texts(it) if it.as_literal().is_some_and(|name| name.is_empty()));
            truth(holds && !(atom.field == Field::Host && is_unnamed))
        }
        (Region::Not(inner), _) => {
            let inner =
                packets_in(bdd, inner, if let Names::Assumed(holds) = names { Names::Assumed(!holds) } else { names });
            bdd.not(inner)
        }
        (Region::Any(parts), _) => {
            let each: Vec<_> = parts.iter().map(|clause| packets_in(bdd, clause, names)).collect();
            bdd.any(&each)
        }
        (Region::All(parts), _) => {
            let each = parts.iter().map(|clause| Some(packets_in(bdd, clause, names)).filter(|node| *node != FALSE));
            each.collect::<Option<Vec<_>>>().map_or(FALSE, |each| bdd.all(&each))
        }
    }
}

/// What the policy allows, by address and port.
pub(crate) struct Passing {
    pub tcp: Node,
    pub udp: Node,
    pub listening: Region,
}

pub(crate) struct ExpectedPackets {
    pub accepted: Node,
    /// The packets that stand for `connect`, `udp` and `listen` requests.
    pub connects: Node,
    pub sends: Node,
    pub listens: Node,
}

pub(crate) fn packets(
    bdd: &mut Bdd,
    deployment: &Deployment,
    gate: Option<SocketAddr>,
    passing: &Passing,
) -> ExpectedPackets {
    let d = bdd;
    let [is_tcp, is_udp] = ["tcp", "udp"].map(|word| one_of(d, PROTOCOL, &[word]));
    let [output, input, forward] = HOOKS.map(|word| one_of(d, HOOK, &[word]));
    let [is_new, is_established, is_related, is_invalid, _] = STATES.map(|word| one_of(d, STATE, &[word]));
    let parts = [packet::is_tracked(d), d.is(IS_REPLY, 1)];
    let is_reply = d.all(&parts);
    let parts = [is_tcp, d.is(IS_RESET, 1)];
    let parts = [d.all(&parts), one_of(d, PROTOCOL, &["icmp", "ipv6-icmp"])];
    let parts = [is_related, d.any(&parts)];
    let is_error = d.all(&parts);
    let with_baseline = |d: &mut Bdd, discovery: Node, otherwise: Node| {
        let valid = d.any(&[is_error, otherwise]);
        let valid = d.without(valid, is_invalid);
        d.any(&[discovery, valid])
    };

    let to_gate = gate.map_or(FALSE, |gate| {
        let parts = [d.is(PORT, gate.port().into()), packet::destined(d, &Ranges::one(address::number(gate.ip())))];
        d.all(&parts)
    });
    let (listening, answering) =
        (packets_in(d, &passing.listening, Names::Assumed(false)), numbers_in(&passing.listening));
    let (connected, answering) = (d.any(&[passing.tcp, to_gate]), d.among(SOURCE_PORT, &answering));
    let (tcp, udp) = (d.ite(is_reply, answering, connected), d.all(&[is_udp, passing.udp]));
    let sent = d.ite(is_tcp, tcp, udp);
    let solicited = discovery(d, "nd-router-solicit", &["mld-listener-report", "mld2-listener-report"]);
    let outbound = with_baseline(d, if matches!(deployment, Deployment::Account(_)) { FALSE } else { solicited }, sent);
    let (taken, advertised) = (d.all(&[is_tcp, listening]), discovery(d, "nd-router-advert", &["mld-listener-query"]));
    let received = d.any(&[is_reply, taken]);
    let inbound = with_baseline(d, advertised, received);

    let both = |d: &mut Bdd, hooks: &[Node], test: Node| {
        let hooks = d.any(hooks);
        d.all(&[hooks, test])
    };
    let (leaves, arrives, is_barred) = match deployment {
        Deployment::Namespace => {
            let (out, into) = (d.is(OUT, LOOPBACK), d.is(IN, LOOPBACK));
            (d.without(output, out), d.without(input, into), forward)
        }
        Deployment::Account(uid) => {
            let parts = [output, d.is(HAS_OWNER, 1), d.is(OWNER, (*uid).into())];
            (d.all(&parts), FALSE, FALSE)
        }
        Deployment::Interface(..) => {
            let (from, to) = (d.is(IN, SANDBOX), d.is(OUT, SANDBOX));
            (both(d, &[input, forward], from), both(d, &[output, forward], to), FALSE)
        }
    };
    let parts = [d.ite(leaves, outbound, TRUE), d.ite(arrives, inbound, TRUE), d.not(is_barred)];
    let accepted = d.all(&parts);

    let (only_leaves, only_arrives) = (d.without(leaves, arrives), d.without(arrives, leaves));
    let parts = [d.without(is_new, is_reply), d.among(PORT, &host::all_ports()), packet::destined(d, &Ranges::all())];
    let opens = d.all(&parts);
    let listens = match deployment {
        Deployment::Account(_) => {
            [leaves, is_established, is_reply, is_tcp, d.among(SOURCE_PORT, &host::all_ports())].to_vec()
        }
        Deployment::Namespace | Deployment::Interface(..) => [only_arrives, opens, is_tcp].to_vec(),
    };
    let [connects, sends] = [is_tcp, is_udp].map(|protocol| d.all(&[only_leaves, opens, protocol]));
    ExpectedPackets { accepted, connects, sends, listens: d.all(&listens) }
}

/// Neighbour discovery with its multicast listener messages, as far as it cannot leave the link.
fn discovery(d: &mut Bdd, router: &str, listeners: &[&str]) -> Node {
    const LINK_MULTICAST: u128 = 0xff02 << 112;
    let parts = [one_of(d, ICMP_TYPE, &[router, "nd-neighbor-solicit", "nd-neighbor-advert"]), d.is(HOP_LIMIT, 255)];
    let neighbours = d.all(&parts);
    let on_link = Ranges::between(LINK_MULTICAST, LINK_MULTICAST | u128::MAX >> 16);
    let parts = [one_of(d, ICMP_TYPE, listeners), d.among(IPV6, &on_link)];
    let listeners = d.all(&parts);
    let parts = [d.is(IS_IPV6, 1), one_of(d, PROTOCOL, &["ipv6-icmp"]), d.any(&[neighbours, listeners])];
    d.all(&parts)
}
