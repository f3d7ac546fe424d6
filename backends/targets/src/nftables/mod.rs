//! The `nftables` target: `connect`, `udp` and `listen` as a packet filter.

pub(crate) mod area;
pub mod deployment;
pub(crate) mod filter;
pub(crate) mod name_gaps;
pub mod ruleset;
pub(crate) mod sweep;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use polc_core::linux;
use polc_core::pattern::{Language, address};
use polc_core::policy::{Effect, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};
use polc_syntax::source::Origin;
use polc_syntax::text;

use self::area::TooManyRectangles;
pub use self::deployment::FILE_NAME;
use self::deployment::{Deployment, DeploymentError};
use self::filter::Filter;
use self::ruleset::Ruleset;
use crate::approximation::UnderApproximation;
use crate::coverage::Status;
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::job::{Hook, Job};
use crate::subject::Subject;
use crate::warning::Warning;

const DOCKER_RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 11);

#[derive(Debug, thiserror::Error)]
pub enum NftablesError {
    #[error(transparent)]
    Deployment(#[from] DeploymentError),
    #[error(transparent)]
    TooManyRectangles(#[from] TooManyRectangles),
}

pub fn emit(job: &Job) -> Result<Emitted, NftablesError> {
    let deployment = Deployment::new(job.options)?;
    let gate = job.options.gate.map(|gate| deployment.reachable_gate(gate)).transpose()?;

    let (mut coverage, mut shaping) = (CoverageEntries::default(), BTreeSet::new());
    let mut passing = |verb| {
        Filter::new(job, &deployment, verb).map(|filter| {
            coverage.merge(filter.coverage);
            shaping.extend(filter.shaping);
            filter.passing
        })
    };
    let (tcp, udp) = (passing(Verb::Connect)?, passing(Verb::Udp)?);
    let listen = passing(Verb::Listen)?.iter().map(|element| element.port_range()).collect();

    record_docker_resolver(job, &deployment, &mut coverage);

    let statements = shaping.into_iter().filter_map(|subject| subject.origin(job.policy));
    let statements = statements.map(|origin| format!("{}: {}", location(job, origin), origin.summary())).collect();

    Ok(Emitted {
        assumptions: deployment.assumptions(gate),
        baseline: deployment.baseline(gate),
        warnings: gate.map_or_else(|| missing_gate(job, &coverage), |_| None).into_iter().chain(bypass(job)).collect(),
        files: [(FILE_NAME.to_owned(), Ruleset { deployment, gate, tcp, udp, listen, statements }.to_string().into())]
            .into(),
        coverage,
        ..Emitted::default()
    })
}

/// Docker answers DNS on the container's own loopback. If the host's resolver is on the host's loopback, as under
/// systemd-resolved, the daemon passes each query on from the host's namespace, and no packet crosses the interface.
pub(crate) fn record_docker_resolver(job: &Job, deployment: &Deployment, coverage: &mut CoverageEntries) {
    if !matches!(deployment, Deployment::Interface(_, Hook::DockerUser)) {
        return;
    }
    let address = Region::numbers(Field::Address, Ranges::one(address::number(DOCKER_RESOLVER.into())));
    let queries = address.and(&Region::numbers(Field::Port, Ranges::one(53)));
    let by_address = queries.and(&Region::texts(Field::Host, &Language::literal("")));
    let gap = by_address.without(&UnderApproximation::of(job, Verb::Udp).allowed());
    if gap.find() != Ok(None) {
        let remedy = "start each container with `--dns ADDRESS`, whose queries cross the interface, and waive the gap";
        coverage.record(Subject::Default, Verb::Udp, Enforcement::gap(GapCause::DockerResolver, Some(gap), &[remedy]));
    }
}

fn location(job: &Job, origin: &Origin) -> String {
    text::visible(&job.location(origin.span))
}

/// A warning about the grants that only a gate would let the sandbox use.
fn missing_gate(job: &Job, coverage: &CoverageEntries) -> Option<Warning> {
    let mut gated = job.rules().filter(|(subject, rule)| {
        let is_cut = coverage.get(*subject, Verb::Connect).is_some_and(|it| it.status == Status::Stricter);
        let needs_gate = rule.selector.verbs == [Verb::Http] || is_cut && filter::has_names_or_programs(&rule.selector);
        rule.effect == Effect::Allow && needs_gate
    });
    let first = location(job, &gated.next()?.1.origin);
    Some(Warning::GrantsNeedGate { first, others: gated.count() })
}

/// A warning if the policy grants CAP_NET_ADMIN or CAP_NET_RAW, which the ruleset assumes that the sandbox lacks.
fn bypass(job: &Job) -> Option<Warning> {
    let allowed = UnderApproximation::of(job, Verb::Capability).allowed();
    let granted = (0_u128..).zip(linux::CAPABILITIES).filter(|(number, name)| {
        ["NET_ADMIN", "NET_RAW"].contains(name)
            && allowed.contains(&Point::default().with_number(Field::Capability, *number))
    });
    let names: Vec<&str> = granted.map(|(_, name)| *name).collect();
    (!names.is_empty()).then_some(Warning::CapabilitiesBypassRuleset(names))
}
