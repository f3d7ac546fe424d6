//! Random policies, with `polc explain` on one side and the kernel on the other.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::IpAddr;

use polc_core::pattern::address;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

use super::Built;
use super::topology::{self, Form, HOST, PORTS, SANDBOX, Topology, WORLD};
use crate::support::{POLC, RestrictionCounter, buildable, run_with_input, seeded};

const ADDRESSES: &[&str] = &[
    "192.0.2.2",
    "192.0.2.3",
    "192.0.2.2/31",
    "192.0.2.0/29",
    "192.0.2.4/30",
    "192.0.2.0/24",
    "198.51.100.0/24",
    "[::ffff:192.0.2.8]",
    "[2001:db8::2]",
    "[2001:db8::2/127]",
    "[2001:db8::/125]",
    "[2001:db8::/64]",
    "[2001:db8::/32]",
    "0.0.0.0/0",
    "[::/0]",
    "**",
];
const NAMES: &[&str] = &["a.example", "*.example", "localhost"];
const PORT_PATTERNS: &[&str] = &["", ":80", ":443", ":80-443", ":443-8000", ":8000-8001", ":8001-65535", ":*", ":*"];

fn targets(hosts: Vec<&'static str>, count: std::ops::Range<usize>) -> impl Strategy<Value = String> {
    let target = (select(hosts), select(PORT_PATTERNS)).prop_map(|(host, ports)| format!("\"{host}{ports}\""));
    prop::collection::vec(target, count).prop_map(|targets| targets.join(", "))
}

fn rule(verb: &'static str, hosts: Vec<&'static str>, shapes: &'static [&'static str]) -> BoxedStrategy<String> {
    let except = prop::option::weighted(0.3, targets(hosts.clone(), 1..3));
    let rule = (select(shapes), targets(hosts, 1..4), except).prop_map(move |(shape, targets, except)| {
        let except = except.map_or(String::new(), |except| format!(" except {except}"));
        shape.replace('_', &format!("{verb} {targets}{except}"))
    });
    rule.boxed()
}

fn policy() -> impl Strategy<Value = String> {
    const PLAIN: &[&str] = &["allow _", "allow _", "allow _", "deny _"];
    const LOSSY: &[&str] = &[
        "ask _",
        "allow _ with approval",
        "allow _ if role(\"admin\")",
        "allow _ unless tainted(\"private\")",
        "deny _ if tainted(\"private\")",
        "deny _ unless role(\"admin\")",
        "limit _ to 5 per session",
    ];
    const PARTICULAR: &[&str] = &[
        "deny http POST \"https://192.0.2.3/admin/**\"",
        "limit http \"https://[2001:db8::3]:8000\" to 5 per minute",
        "deny http DELETE \"https://a.example\"",
        "allow http GET \"https://192.0.2.4\"",
        "allow connect \"192.0.2.0/24:*\" from \"/usr/bin/git\"",
        "allow connect \"a.example:*\" at \"192.0.2.0/30\"",
        "allow connect \"**:*\" at \"2001:db8::/126\"",
    ];
    let statement = prop_oneof![
        4 => rule("connect", ADDRESSES.to_vec(), PLAIN),
        4 => rule("udp", ADDRESSES.to_vec(), PLAIN),
        3 => rule("connect", [ADDRESSES, NAMES, NAMES, NAMES].concat(), PLAIN),
        1 => rule("connect", [ADDRESSES, NAMES].concat(), LOSSY),
        1 => rule("udp", ADDRESSES.to_vec(), LOSSY),
        2 => select(PARTICULAR).prop_map(str::to_owned),
    ];
    prop::collection::vec(statement, 1..10).prop_map(|lines| buildable(&lines.join("\n")).join("\n"))
}

/// Each request's decision, with the lines behind it.
fn explain(built: &Built, requests: &[String]) -> Vec<(String, Vec<u64>)> {
    let mut command = built.scratch.command(POLC);
    let answers =
        run_with_input(command.args(["explain", "--format", "json", "policy.pol", "-"]), &requests.join("\n"));
    let answer = |line| {
        let answer: Value = serde_json::from_str(line).unwrap();
        let lines = answer["rules"].as_array().unwrap().iter().map(|rule| rule["line"].as_u64().unwrap());
        (answer["decision"].as_str().unwrap().to_owned(), lines.collect())
    };
    let answers: Vec<_> = answers.success().stdout.lines().map(answer).collect();
    assert_eq!(answers.len(), requests.len());
    answers
}

fn packets_agree_with_explain(form: Form) {
    let topology = Topology::new();
    let topology = RefCell::new(topology);
    // The neighbour on the link comes in by the input hook, and the world by the forward hook.
    let addresses = [&WORLD[..], if form == Form::Uid { &SANDBOX } else { &HOST }].concat();
    let seen = RefCell::new(BTreeMap::new());
    let counter = RestrictionCounter::default();
    let outcome = seeded(24).run(&policy(), |policy| {
        let built = Built::new(&policy, &[form.flags(), &["--accept-gaps"]].concat());
        let mut topology = topology.borrow_mut();
        topology.load(form.table_node(), &built.ruleset);
        let statements: Vec<&str> = policy.lines().collect();

        let mut tried = Vec::new();
        for (verb, protocol) in [("connect", "tcp"), ("udp", "udp")] {
            // Each request, with whether its packets pass and whether it has a name.
            let mut cases = Vec::new();
            for (address, port) in addresses.iter().flat_map(|address| PORTS.map(|port| (address, port))) {
                let answer = topology.at(form.agent_node()).ask(&format!("{protocol} {address}:{port}"));
                prop_assert_ne!(&answer, "silent", "{} {}:{}", protocol, address, port);
                let (passes, request) = (answer == "open", format!("{verb} \"{address}:{port}\""));
                if verb == "connect" {
                    cases.push((format!("{request} from \"/usr/bin/git\""), passes, false));
                    cases.push((
                        format!("connect \"a.example:{port}\" at \"{}\"", topology::bare(address)),
                        passes,
                        true,
                    ));
                }
                cases.push((request, passes, false));
            }
            let statuses: BTreeMap<_, _> = built.verdicts(verb).map(|(line, it)| (line, &it["status"])).collect();
            let requests: Vec<String> = cases.iter().map(|(request, ..)| request.clone()).collect();
            for ((request, passes, is_named), (decision, lines)) in cases.iter().zip(explain(&built, &requests)) {
                let is_grant = |line: &&u64| statements[**line as usize - 1].starts_with("allow");
                let (grants, restrictions): (Vec<&u64>, Vec<&u64>) = lines.iter().partition(is_grant);
                let is_accounted_for = match (decision == "allow", passes) {
                    (true, true) | (false, false) => true,
                    (true, false) => !grants.is_empty() && grants.iter().all(|line| statuses[line] != "exact"),
                    (false, true) => *is_named && restrictions.iter().all(|line| statuses[line] == "gap"),
                };
                prop_assert!(is_accounted_for, "{request}: {decision} by {lines:?}, passes: {passes}, {statuses:?}");
                *seen.borrow_mut().entry((verb, decision == "allow", *passes)).or_insert(0) += 1;
            }
            tried.extend(requests);
        }
        counter.count(&policy, &tried);
        Ok(())
    });
    outcome.unwrap();
    counter.expect_many();
    let seen = seen.into_inner();
    println!("(verb, allowed, passes): {seen:?}");
    for verb in ["connect", "udp"] {
        assert!(seen.contains_key(&(verb, true, true)) && seen.contains_key(&(verb, false, false)), "{seen:?}");
    }
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn in_a_namespace() {
    packets_agree_with_explain(Form::Namespace);
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn for_an_account() {
    packets_agree_with_explain(Form::Uid);
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn for_an_interface() {
    packets_agree_with_explain(Form::Forward);
}

/// The addresses and ports of an element, as `nft -j` lists it.
fn bounds(value: &Value) -> (u128, u128) {
    let number = |value: &Value| match value.as_str() {
        Some(text) => address::number(text.parse::<IpAddr>().unwrap()),
        None => value.as_u64().unwrap().into(),
    };
    if let Some(prefix) = value.get("prefix") {
        let width = if prefix["addr"].as_str().unwrap().contains(':') { 128 } else { 32 };
        let host_bits = u128::MAX.checked_shr(128 - width + prefix["len"].as_u64().unwrap() as u32).unwrap_or(0);
        return (number(&prefix["addr"]), number(&prefix["addr"]) | host_bits);
    }
    value.get("range").map_or_else(|| (number(value), number(value)), |ends| (number(&ends[0]), number(&ends[1])))
}

/// No packet can be sent to most addresses, so the sets are read back from the kernel instead.
#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn the_loaded_sets_hold_exactly_what_is_allowed_up_to_the_ends_of_the_address_space() {
    topology::require_nft();
    const RANGES: &[&str] = &[
        "**",
        "0.0.0.0/0",
        "0.0.0.0",
        "0.0.0.0/1",
        "127.0.0.0/8",
        "192.0.2.0/25",
        "192.0.2.64/27",
        "192.0.2.77",
        "255.255.255.255",
        "[::/0]",
        "[::]",
        "[::1]",
        "[::/64]",
        "[::1.2.3.0/120]",
        "[2001:db8::/33]",
        "[8000::/1]",
        "[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff]",
    ];
    let mut points = std::collections::BTreeSet::new();
    for (first, last) in
        RANGES.iter().filter_map(|range| address::parse_range(range)).flat_map(|it| Vec::from_iter(it.iter()))
    {
        let addresses = [first.saturating_sub(1), first, last, last.saturating_add(1)];
        let ports = [1, 79, 80, 81, 442, 443, 444, 8000, 8001, 8002, 65_535];
        points.extend(addresses.into_iter().flat_map(|address| ports.map(|port| (address, port))));
    }
    // The kernel turns the unspecified address into loopback before any filter sees it.
    points.retain(|(number, _)| !address::from_number(*number).is_unspecified());
    let request = |&(number, port): &(u128, u16)| {
        format!("udp \"{}\"", std::net::SocketAddr::new(address::from_number(number), port))
    };
    let requests: Vec<String> = points.iter().map(request).collect();

    let (allowed, restrictions) = (Cell::new(0), RestrictionCounter::default());
    let policies = prop::collection::vec(rule("udp", RANGES.to_vec(), &["allow _", "allow _", "deny _"]), 1..12);
    let outcome = seeded(32).run(&policies.prop_map(|lines| buildable(&lines.join("\n")).join("\n")), |policy| {
        restrictions.count(&policy, &requests);
        let built = Built::new(&policy, Form::Uid.flags());
        prop_assert!(built.statuses("udp").iter().all(|status| *status == "exact"));
        let listing = topology::with_ruleset(&built.ruleset, "nft -f ruleset.nft; nft -j list ruleset");
        let listing: Value = serde_json::from_str(&listing).unwrap();
        let sets = listing["nftables"].as_array().unwrap().iter().filter_map(|item| item["set"]["elem"].as_array());
        let elements: Vec<_> = sets.flatten().map(|it| (bounds(&it["concat"][0]), bounds(&it["concat"][1]))).collect();
        let decisions = built.scratch.decisions(&["policy.pol"], &requests);
        for (((address, port), request), decision) in points.iter().zip(&requests).zip(decisions) {
            let within = |(first, last), number| first <= number && number <= last;
            let holding = elements.iter().filter(|it| within(it.0, *address) && within(it.1, u128::from(*port)));
            prop_assert_eq!(holding.count(), usize::from(decision == "allow"), "{}", request);
            allowed.set(allowed.get() + usize::from(decision == "allow"));
        }
        Ok(())
    });
    outcome.unwrap();
    restrictions.expect_many();
    assert!(allowed.get() > 0);
}
