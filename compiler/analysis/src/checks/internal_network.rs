use polc_core::pattern::host::Hosts;
use polc_core::pattern::{Language, address};
use polc_core::policy::{Effect, Endpoint, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Region};
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::text::quote;

use super::Check;
use super::checker::{Checker, Item};

pub const CHECK: Check = Check {
    code: Code::InternalNetwork,
    finds: "a network grant that reaches further than it seems to",
    about: r#"| Case | Why it matters | Fix |
|---|---|---|
| A range, or `"**"`, that takes in a cloud's metadata address, or both public and private addresses | Internal services often trust whoever can reach them | Name the hosts, or add `except` |
| A wildcard over a public suffix, such as `*.com` or `*.github.io` | Anyone can register a name there | Name the site |
| A restriction on names beside a grant of a public range | A client can connect to the address and give no name | Grant names, or restrict the range too |

A private range that is granted by itself is taken to be meant. The suffixes are those of the Public Suffix List."#,
    examples: [r#"allow connect "0.0.0.0/0:443""#, r#"allow connect "**.example.com""#],
    run,
};

const LINK_LOCAL: &[&str] = &["169.254.0.0/16", "fe80::/10"];
const PRIVATE: &[&str] = &["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"];

fn ranges(networks: &[&str]) -> Ranges {
    networks.iter().filter_map(|network| address::parse_range(network)).collect()
}

fn within(addresses: Ranges) -> Formula {
    Formula::of(&Region::numbers(Field::Address, addresses))
}

fn is_one(addresses: &Ranges) -> bool {
    addresses.iter().all(|(first, last)| first == last)
}

fn run(checker: &Checker) {
    for grant in checker.grants() {
        if let Some(endpoint) = grant.target.endpoint() {
            reaches_inside(checker, grant, endpoint);
            spans_a_suffix(checker, grant, endpoint);
        }
    }
    let on_names =
        |item: &Item| item.target.endpoint().is_some_and(|endpoint| matches!(endpoint.hosts, Hosts::Names(_)));
    let names: Vec<Item> = checker.restrictions().filter(on_names).collect();
    for grant in checker.grants().filter(|grant| !grant.has(Verb::Udp)) {
        let addresses = match grant.target.endpoint().map(|endpoint| &endpoint.hosts) {
            Some(Hosts::Any) => address::public().clone(),
            Some(Hosts::Addresses(addresses)) => addresses.intersection(address::public()),
            _ => continue,
        };
        let own = grant.rule.selector.except.iter().map(|target| Item { target, ..grant }).filter(on_names);
        if !is_one(&addresses) {
            own.chain(names.iter().copied()).any(|restriction| undoes(checker, grant, restriction, &addresses));
        }
    }
}

fn reaches_inside(checker: &Checker, grant: Item, endpoint: &Endpoint) {
    let (addresses, is_one_name) = match (&endpoint.hosts, &endpoint.at) {
        (Hosts::Names(names), Some(at)) => (at.clone(), names.as_literal().is_some()),
        (Hosts::Any, at) => (at.clone().unwrap_or_else(Ranges::all), false),
        (Hosts::Addresses(addresses), _) if !is_one(addresses) => (addresses.clone(), false),
        _ => return,
    };
    let metadata =
        checker.protections(Verb::Connect).flat_map(|rule| &rule.selector.patterns).filter_map(|target| match &target
            .endpoint()?
            .hosts
        {
            Hosts::Addresses(addresses) => Some(addresses.clone()),
            _ => None,
        });
    // One name's owner decides where it leads, and can be trusted with all but the addresses that hand out credentials.
    let is_broad = !is_one_name && !is_one(&addresses.intersection(address::public()));
    let kinds = [
        (ranges(&["169.254.169.254"]), "a cloud's metadata service", !is_one(&addresses)),
        (metadata.collect(), "a cloud's metadata service", is_broad),
        (ranges(LINK_LOCAL), "link-local addresses", is_broad),
        (ranges(PRIVATE), "private addresses", is_broad),
    ];
    let verb = grant.rule.selector.verbs[0];
    kinds.into_iter().filter(|(.., applies)| *applies).any(|(inside, what, _)| {
        let requests = checker.allowed_by(grant, verb).and(&within(inside));
        checker.report_requests(Code::InternalNetwork, grant, (verb, &requests, Effect::Allow), |_| {
            let help = "name the hosts that are needed, or add an `except` for the private ranges and import \"std/protect/metadata\"";
            grant.finding(Code::InternalNetwork, format!("{} also reaches {what}", grant.quoted())).help(help)
        })
    });
}

fn spans_a_suffix(checker: &Checker, grant: Item, endpoint: &Endpoint) {
    let Hosts::Names(names) = &endpoint.hosts else { return };
    let ending = names.literal_suffix();
    let Some(suffix) = ending.strip_prefix('.').filter(|suffix| names.matches(&format!("any-name.{suffix}"))) else {
        return;
    };
    let name = format!("any-name.{suffix}");
    if psl::suffix(name.as_bytes()).is_some_and(|public| public.is_known() && public.as_bytes().len() >= suffix.len()) {
        let verb = grant.rule.selector.verbs[0];
        let requests =
            checker.allowed_by(grant, verb).and(&Formula::of(&Region::texts(Field::Host, &Language::literal(&name))));
        checker.report_requests(Code::InternalNetwork, grant, (verb, &requests, Effect::Allow), |_| {
            let message = format!("{} is a public suffix, so strangers own names beneath it", quote(suffix));
            grant.finding(Code::InternalNetwork, message).help("name the hosts that are needed")
        });
    }
}

fn undoes(checker: &Checker, grant: Item, restriction: Item, addresses: &Ranges) -> bool {
    let Some(endpoint) = restriction.target.endpoint() else { return false };
    // A restriction with no port has all of them, but a granted database port does not undo one on a web site.
    let is_everywhere =
        endpoint.ports.contains(1) && addresses.iter().map(|(first, last)| last - first).max() < Some(1 << 24);
    let ports = if is_everywhere { [80, 443].map(Ranges::one).into_iter().collect() } else { endpoint.ports.clone() };
    let unnamed = Region::texts(Field::Host, &Language::literal("")).and(&Region::numbers(Field::Port, ports));
    let verb = grant.rule.selector.verbs[0];
    let requests = Formula::all([
        checker.allowed_by(grant, verb),
        Formula::of(&unnamed),
        within(addresses.clone()),
        checker.model.block(restriction.rule.block),
    ]);
    checker.report_requests(Code::InternalNetwork, grant, (verb, &requests, Effect::Allow), |_| {
        let message = format!(
            "{} grants addresses, so the restriction on the name {} can be walked around",
            grant.quoted(),
            restriction.quoted()
        );
        let help = "grant names and no addresses, or restrict the addresses too";
        grant.finding(Code::InternalNetwork, message).related(restriction.span(), "restricted by name").help(help)
    })
}
