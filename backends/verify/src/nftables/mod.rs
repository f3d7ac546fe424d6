//! Compares `ruleset.nft` with the policy and the baseline, for every packet on every hook.

mod error;
mod expected;
mod packet;
mod rule;
mod syntax;
mod table;

use std::net::{Ipv4Addr, SocketAddr};

use polc_core::pattern::host::{self, Hosts, LOCALHOST};
use polc_core::pattern::{Language, address};
use polc_core::policy::{Effect, Pattern, Selector, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};
use polc_core::request::Request;
use polc_targets::coverage::Status;
use polc_targets::job::Hook;
use polc_targets::subject::Subject;

use self::expected::{Deployment, ExpectedPackets, Names, Passing, packets_in};
use self::packet::{PORT, SOURCE_PORT};
use self::table::TableSpec;
use crate::bdd::{Assignment, Bdd, FALSE, Node};
use crate::checker::Checker;
use crate::coverage_check::check_assumptions;
use crate::error::VerifyError;
use crate::fresh_build;
use crate::gap::{Gap, Open, UNAVOIDABLE};
use crate::report::FindingKind;
use crate::static_rules::{Clause, StaticRules};

/// The rules for `connect` or for `udp`, with the packets to addresses that they refuse and allow.
struct Outbound<'p> {
    verb: Verb,
    rules: StaticRules<'p>,
    restricted: Node,
    passing: Node,
}

impl<'p> Outbound<'p> {
    fn new(checker: &Checker<'p>, bdd: &mut Bdd, verb: Verb, unreachable: &Ranges) -> Self {
        let rules = checker.static_rules(verb);
        let mut union = |parts: &[Clause]| {
            let region = Region::any(parts.iter().map(|clause| clause.region.clone()));
            packets_in(bdd, &region, Names::Of(&Point::default()))
        };
        let (granted, restricted) = (union(&rules.grants), union(&rules.restrictions));
        let reachable = packet::destined(bdd, &unreachable.complement());
        let granted = bdd.all(&[granted, reachable]);
        Self { verb, rules, restricted, passing: bdd.without(granted, restricted) }
    }
}

pub fn verify(checker: &mut Checker) -> Result<(), VerifyError> {
    let options = checker.job.options;
    let (assumptions, baseline) = fresh_build::nftables_assumptions(checker)?;
    let (deployment, is_for_docker) = (Deployment::of(options), options.hook == Some(Hook::DockerUser));
    let gate = options.gate.map(|gate| SocketAddr::new(gate.ip().to_canonical(), gate.port()));
    let text = checker.text(polc_targets::nftables::FILE_NAME);
    check_assumptions(checker, assumptions, baseline);
    if gate.is_some() {
        let policy = checker.job.policy;
        let rules = policy.rules.iter_enumerated().map(|(at, rule)| (Subject::Rule(at), &rule.selector));
        let limits = policy.limits.iter_enumerated().map(|(at, limit)| (Subject::Limit(at), &limit.selector));
        let needs_gate = rules.chain(limits).filter(|(_, selector)| has_names(selector) || is_for_any_host(selector));
        checker.delegated.extend(needs_gate.map(|(subject, _)| (subject, Some(Verb::Connect))));
    }
    if is_for_docker {
        add_docker_resolver_gap(checker);
    }
    let Some(text) = text else { return Ok(()) };

    let mut bdd = Bdd::new();
    let mut interfaces = vec![String::new(), "lo".to_owned(), options.iface.clone().unwrap_or_default()];
    // The chains must come before Docker's own rules.
    let spec = TableSpec { name: &deployment.table_name(), priority: -i32::from(is_for_docker) };
    let actual = table::accepted(text, &spec, &mut bdd, &mut interfaces);
    let unreachable =
        if matches!(deployment, Deployment::Account(_)) { Ranges::default() } else { address::loopback() };
    let [tcp, udp] = [Verb::Connect, Verb::Udp].map(|verb| Outbound::new(checker, &mut bdd, verb, &unreachable));
    let passing =
        Passing { tcp: tcp.passing, udp: udp.passing, listening: checker.static_rules(Verb::Listen).allowed() };
    let expected = expected::packets(&mut bdd, &deployment, gate, &passing);
    let Some(actual) = checker.or_unproved(bdd.checked(actual)).and_then(|actual| checker.or_unproved(actual)) else {
        return Ok(());
    };

    let mut comparison = Comparison { checker, bdd, unreachable };
    comparison.compare(actual, &expected, &deployment, &interfaces);
    let to_gate = gate.map(|gate| (address::number(gate.ip()), gate.port().into()));
    comparison.check_exact_grants(&tcp, to_gate);
    comparison.check_exact_grants(&udp, None);
    comparison.add_name_gaps(&tcp);
    comparison.checker.or_unproved(comparison.bdd.checked(()));
    Ok(())
}

/// Docker answers DNS on the container's own loopback, and may pass each query on from the host's namespace. No such
/// packet crosses the interface.
fn add_docker_resolver_gap(checker: &mut Checker) {
    let (resolver, port) = (address::number(Ipv4Addr::new(127, 0, 0, 11).into()), 53);
    let query = Point::default().with_number(Field::Address, resolver).with_number(Field::Port, port);
    if !checker.static_rules(Verb::Udp).allowed().contains(&query) {
        let queries = Region::all([
            Region::numbers(Field::Address, Ranges::one(resolver)),
            Region::numbers(Field::Port, Ranges::one(port)),
            Region::texts(Field::Host, &Language::literal("")),
        ]);
        checker.gaps.push(Gap::anywhere(Subject::Default, Verb::Udp, UNAVOIDABLE, queries));
    }
}

fn has_names(selector: &Selector) -> bool {
    let mut endpoints = selector.patterns.iter().chain(&selector.except).filter_map(Pattern::endpoint);
    endpoints.any(|it| it.programs.is_some() || matches!(it.hosts, Hosts::Names(_)))
}

fn is_for_any_host(selector: &Selector) -> bool {
    selector.patterns.iter().filter_map(Pattern::endpoint).any(|it| matches!(it.hosts, Hosts::Any | Hosts::Localhost))
}

fn sent_to(point: Point, packet: &Assignment) -> Point {
    point.with_number(Field::Address, packet::destination(packet)).with_number(Field::Port, packet.get(PORT))
}

struct Comparison<'p, 'a> {
    checker: &'p mut Checker<'a>,
    bdd: Bdd,
    /// The host's loopback, for a sandbox in another namespace.
    unreachable: Ranges,
}

impl Comparison<'_, '_> {
    /// One of the packets, with an ordinary destination if any has one.
    fn example(&mut self, packets: Node) -> Option<Assignment> {
        if packets == FALSE {
            return None;
        }
        let d = &mut self.bdd;
        let usual = [d.is(PORT, 443), packet::destined(d, &Ranges::one(address::ORDINARY_PUBLIC))];
        let possible = [packet::destined(d, address::public()), d.among(PORT, &host::all_ports())];
        let narrowed = usual.into_iter().chain(possible).fold(packets, |kept, preference| {
            Some(d.all(&[kept, preference])).filter(|narrowed| *narrowed != FALSE).unwrap_or(kept)
        });
        d.checked(d.least_model(narrowed)).ok()?
    }

    fn compare(&mut self, actual: Node, expected: &ExpectedPackets, deployment: &Deployment, interfaces: &[String]) {
        let sides = [
            (FindingKind::Widens, actual, expected.accepted, "allow"),
            (FindingKind::Narrows, expected.accepted, actual, "deny"),
        ];
        for (kind, more, less, answer) in sides {
            let (differing, mut is_shown) = (self.bdd.without(more, less), false);
            let what = if kind == FindingKind::Widens { "it accepts more" } else { "it accepts less" };
            let message = format!("{what} than the policy and the baseline");
            let unreachable = packet::destined(&mut self.bdd, &self.unreachable);
            let differing_requests = self.bdd.without(differing, unreachable);
            for (verb, packets) in
                [(Verb::Connect, expected.connects), (Verb::Udp, expected.sends), (Verb::Listen, expected.listens)]
            {
                let packets = self.bdd.all(&[differing_requests, packets]);
                let Some(packet) = self.example(packets) else { continue };
                let request = match (verb, deployment) {
                    (Verb::Listen, Deployment::Account(_)) => Request::Listen(packet.get(SOURCE_PORT) as u16),
                    _ => Request::from_point(verb, &sent_to(Point::default(), &packet)),
                };
                if (self.checker.decide(&request).effect == Effect::Allow) == (kind == FindingKind::Narrows) {
                    self.checker.report_difference(kind, &request, answer, &message);
                    is_shown = true;
                }
            }
            if let Some(packet) = self.bdd.checked(self.bdd.least_model(differing)).ok().flatten().filter(|_| !is_shown)
            {
                self.checker
                    .report(kind, format!("{message}, such as the packet: {}", packet::describe(&packet, interfaces)));
            }
        }
    }

    /// A grant that is called exact must lose nothing to its names, its programs or the host's loopback.
    fn check_exact_grants(&mut self, outbound: &Outbound, gate: Option<(u128, u128)>) {
        let d = &mut self.bdd;
        let to_gate = gate.map_or([FALSE; 2], |(to, port)| [packet::destined(d, &Ranges::one(to)), d.is(PORT, port)]);
        let settled = [outbound.passing, outbound.restricted, d.all(&to_gate)];
        let (settled, possible) = (d.any(&settled), packet::destined(d, &Ranges::all()));
        let lost = d.without(possible, settled);
        for grant in &outbound.rules.grants {
            if self.checker.claimed(grant.subject, outbound.verb) != Status::Exact
                || self.checker.is_full(FindingKind::Narrows)
            {
                continue;
            }
            let has_names = has_names(grant.selector) || is_for_any_host(grant.selector);
            let loose = has_names.then(|| packets_in(&mut self.bdd, &grant.region, Names::Assumed(true)));
            let may_lose_names = loose.is_some_and(|loose| self.bdd.all(&[loose, lost]) != FALSE);
            let patterns = grant.selector.patterns.iter().filter(|_| may_lose_names);
            let named =
                patterns.filter_map(|pattern| pattern.region().without(&grant.selector.excepted()).find().ok()?);
            for names in [Point::default()].into_iter().chain(named) {
                let granted = packets_in(&mut self.bdd, &grant.region, Names::Of(&names));
                let packets = self.bdd.all(&[granted, lost]);
                let Some(packet) = self.example(packets) else { continue };
                let request = Request::from_point(outbound.verb, &sent_to(names, &packet));
                if self.checker.decide(&request).effect == Effect::Allow {
                    self.checker.report_refused(grant.subject, &request);
                    break;
                }
            }
        }
    }

    /// A packet carries no name, so an open address lets through the names that the policy closes there.
    fn add_name_gaps(&mut self, Outbound { rules, passing, .. }: &Outbound) {
        const REASON: &str = "a packet carries no name, so a granted address lets the name through";
        let host = |name| Region::texts(Field::Host, &Language::literal(name));
        let among = |field, numbers: &Ranges| Region::numbers(field, numbers.clone());
        let named =
            Region::any([host(""), host(LOCALHOST).without(&among(Field::Address, &address::loopback()))]).negated();
        let unnamed = Point::default().with_text(Field::Host, "").with_text(Field::Program, "");
        let open = rules.allowed().given(&unnamed).without(&among(Field::Address, &self.unreachable));
        let granted = rules.granted();

        let restricted = rules.restrictions.iter().map(|clause| (clause, clause.region.clone(), Region::TRUE));
        let excepted = rules.grants.iter().filter(|grant| !grant.selector.except.is_empty());
        let excepted =
            excepted.map(|it| (it, it.region.given(&unnamed).and(&it.selector.excepted()), granted.negated()));
        for (clause, closed, elsewhere) in restricted.chain(excepted).filter(|(clause, ..)| has_names(clause.selector))
        {
            let loose = packets_in(&mut self.bdd, &closed, Names::Assumed(true));
            let packets = self.bdd.all(&[loose, *passing]);
            let Some(packet) = self.example(packets) else { continue };
            let [address, port] = [packet::destination(&packet), packet.get(PORT)].map(Ranges::one);
            let sample = among(Field::Address, &address).and(&among(Field::Port, &port));
            let open = Open::Regions(vec![sample.and(&elsewhere), open.and(&elsewhere)]);
            self.checker.gaps.push(Gap::within(clause.subject, Verb::Connect, REASON, closed.and(&named), open));
        }
    }
}
