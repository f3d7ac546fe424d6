//! The `nftables` target: `connect`, `udp` and `listen` as a packet filter.

pub mod area;
pub mod filter;
pub mod form;
pub mod leaks;
pub mod ruleset;
pub mod sweep;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use polc_core::linux;
use polc_core::pattern::{Language, address};
use polc_core::policy::{Effect, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};
use polc_syntax::source::Origin;
use polc_syntax::text;

use self::filter::Filter;
use self::form::Form;
use self::ruleset::Ruleset;
use crate::job::{Emitted, Hook, Job};
use crate::ledger::{Ledger, Status, Subject, Verdict};
use crate::standing::Standing;

pub const FILE_NAME: &str = "ruleset.nft";
const DOCKER_RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 11);

pub fn emit(job: &Job) -> Result<Emitted, String> {
    let form = Form::new(job.options)?;
    let gate = job.options.gate.map(|gate| form.reachable_gate(gate)).transpose()?;

    let (mut ledger, mut shaping) = (Ledger::default(), BTreeSet::new());
    let mut passing = |verb| {
        Filter::new(job, &form, verb).map(|filter| {
            ledger.absorb(filter.ledger);
            shaping.extend(filter.shaping);
            filter.passing
        })
    };
    let (tcp, udp) = (passing(Verb::Connect)?, passing(Verb::Udp)?);
    let listen = passing(Verb::Listen)?.iter().map(|element| element.port_range()).collect();

    account_for_docker_resolver(job, &form, &mut ledger);

    let origin = |subject| match subject {
        Subject::Rule(index) => Some(&job.policy.rules[index].origin),
        Subject::Limit(index) => Some(&job.policy.limits[index].origin),
        Subject::Setting(_) | Subject::Credential(_) | Subject::Unmodelled(_) | Subject::Default => None,
    };
    let statements = shaping.into_iter().filter_map(origin);
    let statements = statements.map(|origin| format!("{}: {}", place(job, origin), origin.summary())).collect();

    Ok(Emitted {
        assumptions: form.assumptions(gate),
        baseline: form.baseline(gate),
        warnings: gate.map_or_else(|| missing_gate(job, &ledger), |_| None).into_iter().chain(bypass(job)).collect(),
        files: [(FILE_NAME.to_owned(), Ruleset { form, gate, tcp, udp, listen, statements }.to_string().into())].into(),
        ledger,
        ..Emitted::default()
    })
}

/// Docker answers DNS on the container's own loopback. If the host's resolver is on the host's loopback, as under
/// systemd-resolved, the daemon passes each query on from the host's namespace, and no packet crosses the interface.
pub fn account_for_docker_resolver(job: &Job, form: &Form, ledger: &mut Ledger) {
    if !matches!(form, Form::Interface(_, Hook::DockerUser)) {
        return;
    }
    let address = Region::numbers(Field::Address, Ranges::one(address::number(DOCKER_RESOLVER.into())));
    let queries = address.and(&Region::numbers(Field::Port, Ranges::one(53)));
    let by_address = queries.and(&Region::texts(Field::Host, &Language::literal("")));
    let leak = by_address.without(&Standing::new(job.policy, job.scope, Verb::Udp).allowed());
    if leak.find() != Ok(None) {
        let reason = "Docker's resolver can pass DNS queries on from the host, where the ruleset does not see them";
        let way_out = "start each container with `--dns ADDRESS`, whose queries cross the interface, and waive the gap";
        ledger.record(Subject::Default, Verb::Udp, Verdict::gap(reason, Some(leak), &[way_out]));
    }
}

fn place(job: &Job, origin: &Origin) -> String {
    format!("{}:{}", text::visible(job.sources.portable_name(origin.span.file)), job.sources.line(origin.span))
}

/// A warning about the grants that only a gate would let the sandbox use.
fn missing_gate(job: &Job, ledger: &Ledger) -> Option<String> {
    let mut stranded = job.rules().filter(|(subject, rule)| {
        let is_cut = ledger.get(*subject, Verb::Connect).is_some_and(|it| it.status == Status::Stricter);
        let needs_gate = rule.selector.verbs == [Verb::Http] || is_cut && filter::has_names_or_programs(&rule.selector);
        rule.effect == Effect::Allow && needs_gate
    });
    let first = place(job, &stranded.next()?.1.origin);
    let others = match stranded.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Some(format!("without --gate, the ruleset opens nothing for a grant by name, program or URL ({first}{others})"))
}

/// A warning if the policy itself grants what the first assumption rules out.
fn bypass(job: &Job) -> Option<String> {
    let allowed = Standing::new(job.policy, job.scope, Verb::Capability).allowed();
    let granted = (0_u128..).zip(linux::CAPABILITIES).filter(|(number, name)| {
        ["NET_ADMIN", "NET_RAW"].contains(name)
            && allowed.contains(&Point::default().with_number(Field::Capability, *number))
    });
    let names = text::some_of(granted.map(|(_, name)| name.to_string()), "capability")?;
    Some(format!("the policy grants {names}, with which a process can get around the ruleset"))
}
