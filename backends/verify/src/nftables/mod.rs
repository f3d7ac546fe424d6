//! Holds `ruleset.nft` against the policy and the baseline, for every packet on every hook.

mod packet;
mod rule;
mod syntax;
mod table;
mod wanted;

use polc_core::pattern::host::{self, Hosts, LOCALHOST};
use polc_core::pattern::{Language, address};
use polc_core::policy::{Effect, Pattern, Selector, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};
use polc_core::request::Request;
use polc_targets::job::Hook;
use polc_targets::ledger::{Ledger, Status, Subject};
use polc_targets::nftables::form::Form;
use polc_targets::standing::{Part, Standing};

use super::audit::Audit;
use super::diagram::{Diagram, Input, NO, Node};
use super::gaps::{Gap, Open};
use super::landlock::ports_in as ports;
use super::{Kind, accounts, export};
use packet::{PORT, SOURCE_PORT};
use table::Expected;
use wanted::{Names, Passing, Wanted, plane};

/// One of `connect` and `udp`, for requests to addresses.
struct Outbound<'p> {
    verb: Verb,
    standing: Standing<'p>,
    restricted: Node,
    passing: Node,
}

impl<'p> Outbound<'p> {
    fn new(audit: &Audit<'p>, diagram: &mut Diagram, verb: Verb, unreachable: &Ranges) -> Self {
        let standing = audit.standing(verb);
        let mut union = |parts: &[Part]| {
            let region = Region::any(parts.iter().map(|part| part.region.clone()));
            plane(diagram, &region, Names::Of(&Point::default()))
        };
        let (granted, restricted) = (union(&standing.grants), union(&standing.restrictions));
        let reachable = packet::destined(diagram, &unreachable.complement());
        let granted = diagram.all(&[granted, reachable]);
        Self { verb, standing, restricted, passing: diagram.without(granted, restricted) }
    }
}

pub fn verify(audit: &mut Audit) -> Result<(), String> {
    let form = Form::new(audit.job.options)?;
    let gate = audit.job.options.gate.map(|gate| form.reachable_gate(gate)).transpose()?;
    let text = audit.text(polc_targets::nftables::FILE_NAME);
    accounts::check_terms(audit, form.assumptions(gate), form.baseline(gate));
    if gate.is_some() {
        let policy = audit.job.policy;
        let rules = policy.rules.iter_enumerated().map(|(at, rule)| (Subject::Rule(at), &rule.selector));
        let limits = policy.limits.iter_enumerated().map(|(at, limit)| (Subject::Limit(at), &limit.selector));
        let needs_gate = rules.chain(limits).filter(|(_, selector)| has_names(selector) || is_for_any_host(selector));
        audit.delegated.extend(needs_gate.map(|(subject, _)| (subject, Some(Verb::Connect))));
    }
    let mut ledger = Ledger::default();
    polc_targets::nftables::account_for_docker_resolver(audit.job, &form, &mut ledger);
    export::adopt(audit, &ledger);
    let Some(text) = text else { return Ok(()) };

    let mut diagram = Diagram::new();
    let (own, priority) = match &form {
        Form::Interface(name, hook) => (name.clone(), -i32::from(*hook == Hook::DockerUser)),
        Form::Namespace | Form::Account(_) => (String::new(), 0),
    };
    let mut interfaces = vec![String::new(), "lo".to_owned(), own];
    let found = table::accepted(text, &Expected { name: &form.table(), priority }, &mut diagram, &mut interfaces);
    let unreachable = if form.shares_loopback() { Ranges::default() } else { address::loopback() };
    let [tcp, udp] = [Verb::Connect, Verb::Udp].map(|verb| Outbound::new(audit, &mut diagram, verb, &unreachable));
    let passing = Passing { tcp: tcp.passing, udp: udp.passing, listening: audit.standing(Verb::Listen).allowed() };
    let wanted = wanted::wanted(&mut diagram, &form, gate, &passing);
    let Some(found) = audit.understood(diagram.checked(found).flatten()) else { return Ok(()) };

    let mut proof = Proof { audit, diagram, unreachable };
    proof.compare(found, &wanted, &form, &interfaces);
    let to_gate = gate.map(|gate| (address::number(gate.ip()), gate.port().into()));
    proof.promises(&tcp, to_gate);
    proof.promises(&udp, None);
    proof.names(&tcp);
    proof.audit.understood(proof.diagram.checked(()));
    Ok(())
}

fn has_names(selector: &Selector) -> bool {
    let mut endpoints = selector.patterns.iter().chain(&selector.except).filter_map(Pattern::endpoint);
    endpoints.any(|it| it.programs.is_some() || matches!(it.hosts, Hosts::Names(_)))
}

fn is_for_any_host(selector: &Selector) -> bool {
    selector.patterns.iter().filter_map(Pattern::endpoint).any(|it| matches!(it.hosts, Hosts::Any | Hosts::Localhost))
}

fn sent_to(point: Point, packet: &Input) -> Point {
    point.with_number(Field::Address, packet::destination(packet)).with_number(Field::Port, packet.get(PORT))
}

struct Proof<'p, 'a> {
    audit: &'p mut Audit<'a>,
    diagram: Diagram,
    /// The host's loopback, for a sandbox in another namespace.
    unreachable: Ranges,
}

impl Proof<'_, '_> {
    /// An ordinary destination, if the packets have one.
    fn example(&mut self, packets: Node) -> Option<Input> {
        if packets == NO {
            return None;
        }
        let d = &mut self.diagram;
        let usual = [d.is(PORT, 443), packet::destined(d, &Ranges::one(address::ORDINARY_PUBLIC))];
        let possible = [packet::destined(d, address::public()), d.among(PORT, &host::all_ports())];
        let narrowed = usual
            .into_iter()
            .chain(possible)
            .fold(packets, |kept, wish| Some(d.all(&[kept, wish])).filter(|narrowed| *narrowed != NO).unwrap_or(kept));
        d.checked(d.example(narrowed)).ok()?
    }

    fn compare(&mut self, found: Node, wanted: &Wanted, form: &Form, interfaces: &[String]) {
        let sides = [(Kind::Widens, found, wanted.accepted, "allow"), (Kind::Narrows, wanted.accepted, found, "deny")];
        for (kind, more, less, answer) in sides {
            let (differing, mut is_shown) = (self.diagram.without(more, less), false);
            let what = if kind == Kind::Widens { "it accepts more" } else { "it accepts less" };
            let message = format!("{what} than the policy and the baseline");
            let unreachable = packet::destined(&mut self.diagram, &self.unreachable);
            let differing_requests = self.diagram.without(differing, unreachable);
            for (verb, packets) in
                [(Verb::Connect, wanted.connects), (Verb::Udp, wanted.sends), (Verb::Listen, wanted.listens)]
            {
                let packets = self.diagram.all(&[differing_requests, packets]);
                let Some(packet) = self.example(packets) else { continue };
                let request = match (verb, form) {
                    (Verb::Listen, Form::Account(_)) => Request::Listen(packet.get(SOURCE_PORT) as u16),
                    _ => Request::from_point(verb, &sent_to(Point::default(), &packet)),
                };
                if (self.audit.decide(&request).effect == Effect::Allow) == (kind == Kind::Narrows) {
                    self.audit.differs(kind, &request, answer, &message);
                    is_shown = true;
                }
            }
            if let Some(packet) =
                self.diagram.checked(self.diagram.example(differing)).ok().flatten().filter(|_| !is_shown)
            {
                self.audit
                    .report(kind, format!("{message}, such as the packet: {}", packet::describe(&packet, interfaces)));
            }
        }
    }

    /// A grant that is called exact must lose nothing to its names, its programs or the host's loopback.
    fn promises(&mut self, outbound: &Outbound, gate: Option<(u128, u128)>) {
        let d = &mut self.diagram;
        let to_gate = gate.map_or([NO; 2], |(to, port)| [packet::destined(d, &Ranges::one(to)), d.is(PORT, port)]);
        let settled = [outbound.passing, outbound.restricted, d.all(&to_gate)];
        let (settled, possible) = (d.any(&settled), packet::destined(d, &Ranges::all()));
        let lost = d.without(possible, settled);
        for grant in &outbound.standing.grants {
            if self.audit.claimed(grant.subject, outbound.verb) != Status::Exact || self.audit.is_full(Kind::Narrows) {
                continue;
            }
            let has_names = has_names(grant.selector) || is_for_any_host(grant.selector);
            let loose = has_names.then(|| plane(&mut self.diagram, &grant.region, Names::Assumed(true)));
            let may_lose_names = loose.is_some_and(|loose| self.diagram.all(&[loose, lost]) != NO);
            let targets = grant.selector.patterns.iter().filter(|_| may_lose_names);
            let named = targets.filter_map(|target| target.region().without(&grant.selector.excepted()).find().ok()?);
            for names in [Point::default()].into_iter().chain(named) {
                let granted = plane(&mut self.diagram, &grant.region, Names::Of(&names));
                let packets = self.diagram.all(&[granted, lost]);
                let Some(packet) = self.example(packets) else { continue };
                let request = Request::from_point(outbound.verb, &sent_to(names, &packet));
                if self.audit.decide(&request).effect == Effect::Allow {
                    self.audit.refuses(grant.subject, &request);
                    break;
                }
            }
        }
    }

    /// A packet carries no name, so an open address lets through the names that the policy closes there.
    fn names(&mut self, Outbound { standing, passing, .. }: &Outbound) {
        const REASON: &str = "a packet carries no name, so a granted address lets the name through";
        let host = |name| Region::texts(Field::Host, &Language::literal(name));
        let among = |field, numbers: &Ranges| Region::numbers(field, numbers.clone());
        let named =
            Region::any([host(""), host(LOCALHOST).without(&among(Field::Address, &address::loopback()))]).negated();
        let unnamed = Point::default().with_text(Field::Host, "").with_text(Field::Program, "");
        let open = standing.allowed().given(&unnamed).without(&among(Field::Address, &self.unreachable));
        let granted = Region::any(standing.grants.iter().map(|grant| grant.region.clone()));

        let restricted = standing.restrictions.iter().map(|part| (part, part.region.clone(), Region::TRUE));
        let excepted = standing.grants.iter().filter(|grant| !grant.selector.except.is_empty());
        let excepted =
            excepted.map(|it| (it, it.region.given(&unnamed).and(&it.selector.excepted()), granted.negated()));
        for (part, closed, elsewhere) in restricted.chain(excepted).filter(|(part, ..)| has_names(part.selector)) {
            let loose = plane(&mut self.diagram, &closed, Names::Assumed(true));
            let packets = self.diagram.all(&[loose, *passing]);
            let Some(packet) = self.example(packets) else { continue };
            let [address, port] = [packet::destination(&packet), packet.get(PORT)].map(Ranges::one);
            let sample = among(Field::Address, &address).and(&among(Field::Port, &port));
            self.audit.gaps.push(Gap {
                subject: part.subject,
                verb: Some(Verb::Connect),
                reason: REASON,
                refused: closed.and(&named),
                open: Open::Regions(vec![sample.and(&elsewhere), open.and(&elsewhere)]),
            });
        }
    }
}
