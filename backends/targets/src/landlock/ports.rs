//! The rules on TCP ports. Landlock sees no address, so for outbound traffic it can only narrow.

use polc_core::pattern::host;
use polc_core::policy::{Pattern, PatternKind, Verb};
use polc_core::ranges::Ranges;

use super::{NetPort, NetRight};
use crate::job::Job;
use crate::standing::{Part, Standing};

pub fn listening(standing: &Standing) -> Ranges {
    let ports = |targets: &[Pattern]| -> Ranges {
        let numbers = targets.iter().filter_map(|target| match &target.kind {
            PatternKind::Numbers(_, ports) => Some(ports.clone()),
            PatternKind::Paths(_) | PatternKind::Endpoint(_) | PatternKind::Texts(..) => None,
        });
        numbers.collect()
    };
    let union = |parts: &[Part]| -> Ranges {
        parts.iter().map(|part| ports(&part.selector.patterns).without(&ports(&part.selector.except))).collect()
    };
    union(&standing.grants).without(&union(&standing.restrictions))
}

/// The gate's port, or else those of the grants that need no approval and no history.
pub fn outbound(job: &Job) -> Ranges {
    if let Some(gate) = job.options.gate {
        return Ranges::one(gate.port().into());
    }
    // A `connect` grant is also one for `http`.
    let grants = Standing::new(job.policy, job.scope, Verb::Http).grants;
    let endpoints = grants.iter().flat_map(|part| &part.selector.patterns).filter_map(Pattern::endpoint);
    endpoints.map(|endpoint| endpoint.ports.clone()).collect()
}

/// `None` if every port is granted, in which case the right is better left unhandled.
pub(super) fn rule(right: NetRight, ports: &Ranges) -> Option<NetPort> {
    let port = || ports.numbers().filter_map(|port| u16::try_from(port).ok()).collect();
    (*ports != host::all_ports()).then(|| NetPort { allowed_access: [right].into(), port: port() })
}
