//! The rules on TCP ports. Landlock sees no address, so for outbound traffic it can only narrow.

use polc_core::pattern::host;
use polc_core::policy::{Pattern, PatternKind, Verb};
use polc_core::ranges::Ranges;

use super::{NetPort, NetRight};
use crate::approximation::{StaticRule, UnderApproximation};
use crate::job::Job;

pub fn listening(approximation: &UnderApproximation) -> Ranges {
    union(&approximation.grants).without(&union(&approximation.restrictions))
}

/// The ports that are restricted, or that a grant excepts and no other grants.
pub(crate) fn withheld(approximation: &UnderApproximation) -> Ranges {
    let excepted: Ranges = approximation.grants.iter().map(|rule| ports(&rule.selector.except)).collect();
    excepted.without(&union(&approximation.grants)).union(&union(&approximation.restrictions))
}

fn ports(patterns: &[Pattern]) -> Ranges {
    let numbers = patterns.iter().filter_map(|pattern| match &pattern.kind {
        PatternKind::Numbers(_, ports) => Some(ports.clone()),
        PatternKind::Paths(_) | PatternKind::Endpoint(_) | PatternKind::Texts(..) => None,
    });
    numbers.collect()
}

fn union(rules: &[StaticRule]) -> Ranges {
    rules.iter().map(|rule| ports(&rule.selector.patterns).without(&ports(&rule.selector.except))).collect()
}

/// The gate's port, or else the ports of the grants that need no approval and no history.
pub fn outbound(job: &Job) -> Ranges {
    if let Some(gate) = job.options.gate {
        return Ranges::one(gate.port().into());
    }
    // A `connect` grant also grants `http`.
    let grants = UnderApproximation::of(job, Verb::Http).grants;
    let endpoints = grants.iter().flat_map(|rule| &rule.selector.patterns).filter_map(Pattern::endpoint);
    endpoints.map(|endpoint| endpoint.ports.clone()).collect()
}

/// `None` if every port is granted, in which case the right is better left unhandled.
pub(super) fn rule(right: NetRight, ports: &Ranges) -> Option<NetPort> {
    let port = || ports.numbers().filter_map(|port| u16::try_from(port).ok()).collect();
    (*ports != host::all_ports()).then(|| NetPort { allowed_access: [right].into(), port: port() })
}
