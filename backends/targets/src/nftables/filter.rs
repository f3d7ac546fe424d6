//! Lowers one verb to the addresses and ports that pass, and records the coverage of each statement.

use std::collections::BTreeMap;

use polc_core::pattern::address;
use polc_core::pattern::host::Hosts;
use polc_core::policy::{Pattern, Selector, Verb};

use super::area::{self, Area, Bound, Index, Projection, Projector, TooManyRectangles};
use super::deployment::Deployment;
use super::name_gaps::NameGaps;
use crate::approximation::{StaticRule, UnderApproximation};
use crate::coverage::Status;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::job::Job;
use crate::subject::Subject;

const BY_THE_GATE: &str = "names and programs are enforced by the gate";

pub struct Filter {
    /// Disjoint rectangles. For `listen`, only the ports mean anything.
    pub passing: Area,
    pub coverage: CoverageEntries,
    /// The statements that open or close some address.
    pub shaping: Vec<Subject>,
}

/// Whether a selector tells requests apart by something that no packet shows.
pub(crate) fn has_names_or_programs(selector: &Selector) -> bool {
    let mut endpoints = selector.patterns.iter().chain(&selector.except).filter_map(Pattern::endpoint);
    endpoints.any(|endpoint| matches!(endpoint.hosts, Hosts::Names(_)) || endpoint.programs.is_some())
}

impl Filter {
    pub fn new(job: &Job, deployment: &Deployment, verb: Verb) -> Result<Self, TooManyRectangles> {
        let approximation = UnderApproximation::of(job, verb);
        let mut projector = Projector::default();
        let is_loopback_shut = verb != Verb::Listen && !deployment.shares_loopback();
        let out_of_reach = if is_loopback_shut { area::at_addresses(&address::loopback()) } else { Area::new() };

        let granted = projector.union(approximation.grants.iter().map(|rule| &rule.region), Projection::Packets)?;
        let restricted =
            projector.union(approximation.restrictions.iter().map(|rule| &rule.region), Projection::Packets)?;
        let passing = projector.difference(&granted, &[&restricted[..], &out_of_reach].concat())?;

        // `lost` gives what the policy allows at some time and the ruleset refuses.
        let unconditional =
            || approximation.restrictions.iter().filter(|rule| is_unconditional(job, &approximation, verb, rule));
        let mut lost = |projection: fn(Bound) -> Projection| -> Result<Index, TooManyRectangles> {
            let wanted =
                projector.union(approximation.grants.iter().map(|rule| &rule.region), projection(Bound::Outer))?;
            let withheld = projector.union(unconditional().map(|rule| &rule.region), projection(Bound::Inner))?;
            Ok(Index::new(&projector.difference(&wanted, &[&passing[..], &withheld].concat())?))
        };
        let lost_unnamed = lost(Projection::Unnamed)?;
        let lost_named = if verb == Verb::Connect { lost(Projection::Named)? } else { Index::new(&[]) };

        let has_gate = verb == Verb::Connect && job.options.gate.is_some();
        let mut classifier = Classifier { projector, has_gate, out_of_reach, lost_unnamed, lost_named };
        let (mut coverage, mut shaping) = (CoverageEntries::default(), Vec::new());
        coverage.record(Subject::Default, verb, Enforcement::exact());

        let grants: BTreeMap<_, _> = approximation.grants.iter().map(|rule| (rule.subject, rule)).collect();
        let rules = job.policy.rules.iter_enumerated().map(|(index, rule)| (Subject::Rule(index), &rule.selector));
        let limits = job.policy.limits.iter_enumerated().map(|(at, limit)| (Subject::Limit(at), &limit.selector));
        let restrictions: BTreeMap<_, _> = approximation.restrictions.iter().map(|rule| (rule.subject, rule)).collect();
        for (subject, selector) in rules.chain(limits) {
            let Some(inherited) = approximation.coverage.get(subject, verb) else { continue };
            let direct = classifier.projector.project(selector.region(verb), Projection::Packets)?;
            let enforcement = match (grants.get(&subject), restrictions.get(&subject)) {
                (Some(grant), _) => classifier.grant(grant, &direct)?,
                _ if has_gate && direct.is_empty() && has_names_or_programs(selector) => {
                    Enforcement::elsewhere(BY_THE_GATE)
                }
                (None, Some(restriction)) if inherited.status == Status::Exact => {
                    classifier.restriction(restriction, &direct)?
                }
                (None, _) => inherited.clone(),
            };
            coverage.record(subject, verb, enforcement);
            if !direct.is_empty() && (grants.contains_key(&subject) || restrictions.contains_key(&subject)) {
                shaping.push(subject);
            }
        }

        let mut name_gaps = None;
        let rules = approximation.grants.iter().chain(&approximation.restrictions);
        for rule in rules.filter(|rule| has_names_or_programs(rule.selector)) {
            let name_gaps = name_gaps.get_or_insert_with(|| NameGaps::new(&passing, &approximation.grants));
            let gap = if grants.contains_key(&rule.subject) {
                name_gaps.of_grant(&mut classifier.projector, rule)?
            } else {
                name_gaps.of_restriction(&mut classifier.projector, rule)?
            };
            if let Some(gap) = gap {
                coverage.record(rule.subject, verb, gap);
            }
        }
        Ok(Self { passing, coverage, shaping })
    }
}

/// Whether the policy itself never plainly allows what this restriction matches.
fn is_unconditional(job: &Job, approximation: &UnderApproximation, verb: Verb, restriction: &StaticRule) -> bool {
    if let Subject::Rule(index) = restriction.subject {
        job.policy.rules[index].condition.is_none()
    } else {
        approximation
            .coverage
            .get(restriction.subject, verb)
            .is_some_and(|enforcement| enforcement.status == Status::Exact)
    }
}

struct Classifier {
    projector: Projector,
    has_gate: bool,
    out_of_reach: Area,
    lost_unnamed: Index,
    lost_named: Index,
}

impl Classifier {
    fn grant(&mut self, grant: &StaticRule, direct: &Area) -> Result<Enforcement, TooManyRectangles> {
        if self.lost_unnamed.meets(&area::overlaps(direct, &self.out_of_reach)) {
            return Ok(Enforcement::stricter("the host's loopback cannot be reached from another network namespace"));
        }
        if self.lost_unnamed.meets(direct) {
            return Ok(Enforcement::stricter("a restriction that this target has to apply always closes part of it"));
        }
        let is_lost =
            self.lost_unnamed.meets(&self.projector.project(&grant.region, Projection::Unnamed(Bound::Outer))?)
                || self.lost_named.meets(&self.projector.project(&grant.region, Projection::Named(Bound::Outer))?);
        Ok(match (is_lost, self.has_gate) {
            (false, _) => Enforcement::exact(),
            (true, true) => Enforcement::elsewhere(BY_THE_GATE),
            (true, false) => Enforcement::stricter("a packet carries no name or program, so these need --gate"),
        })
    }

    fn restriction(&mut self, restriction: &StaticRule, direct: &Area) -> Result<Enforcement, TooManyRectangles> {
        if !has_names_or_programs(restriction.selector) {
            return Ok(Enforcement::exact());
        }
        if self.has_gate {
            return Ok(Enforcement::elsewhere(BY_THE_GATE));
        }
        let spared =
            self.projector.narrow(direct.clone(), &restriction.region.negated(), Projection::Named(Bound::Outer))?;
        Ok(if spared.is_empty() {
            Enforcement::exact()
        } else {
            Enforcement::stricter("a packet carries no name or program, so the addresses are closed to all of them")
        })
    }
}
