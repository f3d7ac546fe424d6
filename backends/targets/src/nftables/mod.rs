//! The `nftables` target: `connect`, `udp` and `listen` as a packet filter.

mod area;
mod filter;
pub mod form;
mod leaks;
mod ruleset;
mod sweep;

use std::collections::BTreeSet;

use polc_lang::linux;
use polc_lang::policy::{Effect, Verb};
use polc_lang::region::{Field, Point};
use polc_lang::source::Origin;
use polc_lang::text;

use self::filter::Filter;
use self::form::Form;
use self::ruleset::Ruleset;
use crate::job::{Emitted, Job};
use crate::ledger::{Ledger, Status, Subject};
use crate::standing::Standing;

pub const FILE_NAME: &str = "ruleset.nft";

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
