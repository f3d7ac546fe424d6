//! What passes for one verb, and what that makes of each statement.

use std::collections::BTreeMap;

use polc_core::pattern::address;
use polc_core::pattern::host::Hosts;
use polc_core::policy::{Pattern, Selector, Verb};

use super::area::{self, Area, Bound, Index, Plotter, View};
use super::form::Form;
use super::leaks::Leaks;
use crate::job::Job;
use crate::ledger::{Ledger, Status, Subject, Verdict};
use crate::standing::{Part, Standing};

const BY_THE_GATE: &str = "names and programs are enforced by the gate";

pub struct Filter {
    /// Disjoint. For `listen`, only the ports mean anything.
    pub passing: Area,
    pub ledger: Ledger,
    /// The statements that open or close some address.
    pub shaping: Vec<Subject>,
}

/// Whether a selector tells requests apart by something that no packet shows.
pub fn has_names_or_programs(selector: &Selector) -> bool {
    let mut endpoints = selector.patterns.iter().chain(&selector.except).filter_map(Pattern::endpoint);
    endpoints.any(|endpoint| matches!(endpoint.hosts, Hosts::Names(_)) || endpoint.programs.is_some())
}

impl Filter {
    pub fn new(job: &Job, form: &Form, verb: Verb) -> Result<Self, String> {
        let standing = Standing::new(job.policy, job.scope, verb);
        let mut plotter = Plotter::default();
        let is_loopback_shut = verb != Verb::Listen && !form.shares_loopback();
        let out_of_reach = if is_loopback_shut { area::at_addresses(&address::loopback()) } else { Area::new() };

        let granted = plotter.union(standing.grants.iter().map(|part| &part.region), View::Packets)?;
        let restricted = plotter.union(standing.restrictions.iter().map(|part| &part.region), View::Packets)?;
        let passing = plotter.difference(&granted, &[&restricted[..], &out_of_reach].concat())?;

        // What the policy allows at some time, and the ruleset refuses.
        let firm = || standing.restrictions.iter().filter(|part| is_firm(job, &standing, verb, part));
        let mut lost = |view: fn(Bound) -> View| -> Result<Index, String> {
            let wanted = plotter.union(standing.grants.iter().map(|part| &part.region), view(Bound::Outer))?;
            let withheld = plotter.union(firm().map(|part| &part.region), view(Bound::Inner))?;
            Ok(Index::new(&plotter.difference(&wanted, &[&passing[..], &withheld].concat())?))
        };
        let lost_unnamed = lost(View::Unnamed)?;
        let lost_named = if verb == Verb::Connect { lost(View::Named)? } else { Index::new(&[]) };

        let has_gate = verb == Verb::Connect && job.options.gate.is_some();
        let mut judge = Judge { plotter, has_gate, out_of_reach, lost_unnamed, lost_named };
        let (mut ledger, mut shaping) = (Ledger::default(), Vec::new());
        ledger.record(Subject::Default, verb, Verdict::exact());

        let grants: BTreeMap<_, _> = standing.grants.iter().map(|part| (part.subject, part)).collect();
        let rules = job.policy.rules.iter_enumerated().map(|(index, rule)| (Subject::Rule(index), &rule.selector));
        let limits = job.policy.limits.iter_enumerated().map(|(at, limit)| (Subject::Limit(at), &limit.selector));
        let restrictions: BTreeMap<_, _> = standing.restrictions.iter().map(|part| (part.subject, part)).collect();
        for (subject, selector) in rules.chain(limits) {
            let Some(inherited) = standing.ledger.get(subject, verb) else { continue };
            let direct = judge.plotter.plot(selector.region(verb), View::Packets)?;
            let verdict = match (grants.get(&subject), restrictions.get(&subject)) {
                (Some(grant), _) => judge.grant(grant, &direct)?,
                _ if has_gate && direct.is_empty() && has_names_or_programs(selector) => {
                    Verdict::elsewhere(BY_THE_GATE)
                }
                (None, Some(restriction)) if inherited.status == Status::Exact => {
                    judge.restriction(restriction, &direct)?
                }
                (None, _) => inherited.clone(),
            };
            ledger.record(subject, verb, verdict);
            if !direct.is_empty() && (grants.contains_key(&subject) || restrictions.contains_key(&subject)) {
                shaping.push(subject);
            }
        }

        let mut leaks = None;
        let parts = standing.grants.iter().chain(&standing.restrictions);
        for part in parts.filter(|part| has_names_or_programs(part.selector)) {
            let leaks = leaks.get_or_insert_with(|| Leaks::new(&passing, &standing.grants));
            let gap = if grants.contains_key(&part.subject) {
                leaks.of_grant(&mut judge.plotter, part)?
            } else {
                leaks.of_restriction(&mut judge.plotter, part)?
            };
            gap.into_iter().for_each(|gap| ledger.record(part.subject, verb, gap));
        }
        Ok(Self { passing, ledger, shaping })
    }
}

/// Whether the policy itself never plainly allows what this restriction matches.
fn is_firm(job: &Job, standing: &Standing, verb: Verb, restriction: &Part) -> bool {
    if let Subject::Rule(index) = restriction.subject {
        job.policy.rules[index].condition.is_none()
    } else {
        standing.ledger.get(restriction.subject, verb).is_some_and(|verdict| verdict.status == Status::Exact)
    }
}

struct Judge {
    plotter: Plotter,
    has_gate: bool,
    out_of_reach: Area,
    lost_unnamed: Index,
    lost_named: Index,
}

impl Judge {
    fn grant(&mut self, grant: &Part, direct: &Area) -> Result<Verdict, String> {
        if self.lost_unnamed.meets(&area::overlaps(direct, &self.out_of_reach)) {
            return Ok(Verdict::stricter("the host's loopback cannot be reached from another network namespace"));
        }
        if self.lost_unnamed.meets(direct) {
            return Ok(Verdict::stricter("a restriction that this target has to apply always closes part of it"));
        }
        let is_lost = self.lost_unnamed.meets(&self.plotter.plot(&grant.region, View::Unnamed(Bound::Outer))?)
            || self.lost_named.meets(&self.plotter.plot(&grant.region, View::Named(Bound::Outer))?);
        Ok(match (is_lost, self.has_gate) {
            (false, _) => Verdict::exact(),
            (true, true) => Verdict::elsewhere(BY_THE_GATE),
            (true, false) => Verdict::stricter("a packet carries no name or program, so these need --gate"),
        })
    }

    fn restriction(&mut self, restriction: &Part, direct: &Area) -> Result<Verdict, String> {
        if !has_names_or_programs(restriction.selector) {
            return Ok(Verdict::exact());
        }
        if self.has_gate {
            return Ok(Verdict::elsewhere(BY_THE_GATE));
        }
        let spared = self.plotter.narrow(direct.clone(), &restriction.region.negated(), View::Named(Bound::Outer))?;
        Ok(if spared.is_empty() {
            Verdict::exact()
        } else {
            Verdict::stricter("a packet carries no name or program, so the addresses are closed to all of them")
        })
    }
}
