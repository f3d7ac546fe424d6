//! `internal-network`: a network grant that reaches further than it seems to.

use polc_core::pattern::host::Hosts;
use polc_core::pattern::{Language, address};
use polc_core::policy::{Effect, Endpoint, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Region};
use polc_formats::Format;
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::facts::{InternalAddresses, InternalNetwork};
use super::finding::{Finding, Role};
use crate::rule_pattern::RulePattern;

const LINK_LOCAL: &[&str] = &["169.254.0.0/16", "fe80::/10"];
const PRIVATE: &[&str] = &["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"];

fn ranges(networks: &[&str]) -> Ranges {
    networks.iter().filter_map(|network| address::parse_range(network)).collect()
}

fn within(addresses: Ranges) -> Formula {
    Formula::of(&Region::numbers(Field::Address, addresses))
}

/// Whether the set is of single addresses only.
fn has_no_range(addresses: &Ranges) -> bool {
    addresses.iter().all(|(first, last)| first == last)
}

pub fn run(checker: &Checker) {
    for grant in checker.grants() {
        // OpenCode fetches from any host by default.
        let is_usual = checker.tool_format(&grant.rule.origin) == Some(Format::OpenCode);
        if let Some(endpoint) = grant.pattern.endpoint().filter(|_| !is_usual) {
            report_internal_addresses(checker, grant, endpoint);
            report_public_suffix(checker, grant, endpoint);
        }
    }
    let on_names =
        |item: &RulePattern| item.pattern.endpoint().is_some_and(|endpoint| matches!(endpoint.hosts, Hosts::Names(_)));
    let names: Vec<RulePattern> = checker.restrictions().filter(on_names).collect();
    for grant in checker.grants().filter(|grant| !grant.has(Verb::Udp)) {
        let addresses = match grant.pattern.endpoint().map(|endpoint| &endpoint.hosts) {
            Some(Hosts::Any) => address::public().clone(),
            Some(Hosts::Addresses(addresses)) => addresses.intersection(address::public()),
            _ => continue,
        };
        let own = grant.exceptions().filter(on_names);
        if !has_no_range(&addresses) {
            own.chain(names.iter().copied())
                .any(|restriction| report_bypass_by_address(checker, grant, restriction, &addresses));
        }
    }
}

fn report_internal_addresses(checker: &Checker, grant: RulePattern, endpoint: &Endpoint) {
    let (addresses, is_one_name) = match (&endpoint.hosts, &endpoint.at) {
        (Hosts::Names(names), Some(at)) => (at.clone(), names.as_literal().is_some()),
        (Hosts::Any, at) => (at.clone().unwrap_or_else(Ranges::all), false),
        (Hosts::Addresses(addresses), _) if !has_no_range(addresses) => (addresses.clone(), false),
        _ => return,
    };
    let protected = checker.protections(Verb::Connect).flat_map(|rule| &rule.selector.patterns);
    let metadata = protected.filter_map(|pattern| match &pattern.endpoint()?.hosts {
        Hosts::Addresses(addresses) => Some(addresses.clone()),
        _ => None,
    });
    // The owner of a single name decides where it leads, and is trusted with all but the addresses that hand out credentials.
    let is_broad = !is_one_name && !has_no_range(&addresses.intersection(address::public()));
    let kinds = [
        (ranges(&["169.254.169.254"]), InternalAddresses::Metadata, !has_no_range(&addresses)),
        (metadata.collect(), InternalAddresses::Metadata, is_broad),
        (ranges(LINK_LOCAL), InternalAddresses::LinkLocal, is_broad),
        (ranges(PRIVATE), InternalAddresses::Private, is_broad),
    ];
    let verb = grant.rule.selector.verbs[0];
    kinds.into_iter().filter(|(.., applies)| *applies).any(|(inside, addresses, _)| {
        let requests = checker.allowed_by(grant, verb).and(&within(inside));
        checker.report_requests(Code::InternalNetwork, grant, (verb, &requests, Effect::Allow), |_| {
            Finding::new(grant.span(), InternalNetwork::Reaches { pattern: grant.written(), addresses })
        })
    });
}

fn report_public_suffix(checker: &Checker, grant: RulePattern, endpoint: &Endpoint) {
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
            Finding::new(grant.span(), InternalNetwork::PublicSuffix { suffix: suffix.to_owned() })
        });
    }
}

/// Reports a restriction on a name that can be avoided by connecting to an address. Returns whether it can.
fn report_bypass_by_address(
    checker: &Checker,
    grant: RulePattern,
    restriction: RulePattern,
    addresses: &Ranges,
) -> bool {
    let Some(endpoint) = restriction.pattern.endpoint() else { return false };
    // A restriction with no port covers every port, but a grant of a database port does not undo a restriction on a web site.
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
        let facts = InternalNetwork::ByAddress { grant: grant.written(), restriction: restriction.written() };
        Finding::new(grant.span(), facts).related(restriction.span(), Role::RestrictsByName)
    })
}
