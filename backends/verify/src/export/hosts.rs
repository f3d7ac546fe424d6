//! Checks that another tool's network rules allow nothing beyond the policy and the declared gaps.

use std::collections::{HashMap, HashSet};

use polc_core::pattern::Language;
use polc_core::pattern::host::Hosts;
use polc_core::policy::{Pattern, Verb};
use polc_core::region::{Field, OverBudget, Point, Region};
use polc_core::request::Request;
use polc_targets::subject::Subject;

use crate::checker::Checker;
use crate::report::FindingKind;
use crate::static_rules::{Clause, StaticRules};
use crate::waivers::literal_host;

/// A union of regions, indexed by host name so that a search meets only the few that it can overlap.
#[derive(Default)]
struct HostIndex {
    regions: Vec<Region>,
    by_name: HashMap<String, Vec<usize>>,
    /// The regions that are not about one name.
    others: Vec<usize>,
}

impl HostIndex {
    fn insert(&mut self, host: Option<String>, region: Region) {
        host.map_or(&mut self.others, |host| self.by_name.entry(host).or_default()).push(self.regions.len());
        self.regions.push(region);
    }

    fn insert_clause(&mut self, clause: &Clause, verb: Verb) {
        for (pattern, region) in by_pattern(clause, verb) {
            self.insert(literal_host(pattern), region);
        }
    }

    /// The indices of a superset of the regions that have a request to this host. `None` stands for any host.
    fn candidates(&self, host: Option<&str>) -> Vec<usize> {
        let Some(host) = host else { return (0..self.regions.len()).collect() };
        self.by_name.get(host).into_iter().flatten().chain(&self.others).copied().collect()
    }
}

/// A clause's requests, split by the pattern that names them.
fn by_pattern<'p>(clause: &Clause<'p>, verb: Verb) -> impl Iterator<Item = (&'p Pattern, Region)> + use<'p> {
    let selector = clause.selector;
    let freed = Region::any(selector.except.iter().map(|except| selector.freed_by(except, verb)));
    selector.patterns.iter().map(move |pattern| (pattern, selector.named_by(pattern, verb).without(&freed)))
}

/// A member of the region that is in none of the unions. The search is by counterexample-guided refinement: a part of a
/// union joins the formula only when it overlaps the current member.
fn find_outside(mut region: Region, unions: &[&HostIndex]) -> Result<Option<Point>, OverBudget> {
    let mut subtracted = HashSet::new();
    while let Some(point) = region.find()? {
        let mut overlapping = Vec::new();
        for (number, union) in unions.iter().enumerate() {
            for index in union.candidates(point.text(Field::Host)) {
                if union.regions[index].given(&point) != Region::FALSE && subtracted.insert((number, index)) {
                    overlapping.push(union.regions[index].clone());
                }
            }
        }
        if overlapping.is_empty() {
            return Ok(Some(point));
        }
        region = region.without(&Region::any(overlapping));
    }
    Ok(None)
}

/// Every request to a host that the pattern names, whatever its port, scheme, method or path.
fn whole_hosts(pattern: &Pattern) -> Region {
    match pattern.endpoint().map(|endpoint| &endpoint.hosts) {
        Some(Hosts::Names(names)) => Region::texts(Field::Host, names),
        Some(Hosts::Addresses(addresses)) => Region::numbers(Field::Address, addresses.clone()),
        Some(Hosts::Any | Hosts::Localhost) | None => Region::FALSE,
    }
}

/// `actual` are the rules that the tool enforces. The tool reaches `baseline_host` under any policy.
pub fn compare(checker: &mut Checker, verb: Verb, actual: &StaticRules, baseline_host: Option<&str>) {
    let expected = checker.static_rules(verb);
    let [mut granted, mut restricted, mut ignored]: [HostIndex; 3] = Default::default();
    for clause in &expected.grants {
        granted.insert_clause(clause, verb);
    }
    // A tool's entry may be coarser than its grant. That gap never opens a host that no grant names, nor an `except`.
    if checker.declares_gap(Subject::Default, verb) {
        for Clause { selector, .. } in checker.static_rules(Verb::Http).grants {
            let excepted = selector.excepted();
            for pattern in &selector.patterns {
                granted.insert(literal_host(pattern), whole_hosts(pattern).without(&excepted));
            }
        }
    }
    for clause in &expected.restrictions {
        let union = if checker.declares_gap(clause.subject, verb) { &mut ignored } else { &mut restricted };
        union.insert_clause(clause, verb);
    }
    for clause in &actual.restrictions {
        ignored.insert_clause(clause, verb);
    }
    if let Some(host) = baseline_host {
        ignored.insert(Some(host.to_owned()), Region::texts(Field::Host, &Language::literal(host)));
    }

    for (pattern, open) in actual.grants.iter().flat_map(|clause| by_pattern(clause, verb)) {
        if checker.is_full(FindingKind::Widens) || checker.is_full(FindingKind::Unproved) {
            break;
        }
        let restrictions = restricted.candidates(literal_host(pattern).as_deref()).into_iter();
        let inside_restrictions =
            restrictions.map(|index| find_outside(open.and(&restricted.regions[index]), &[&ignored]));
        let mut searches =
            std::iter::once(find_outside(open.clone(), &[&granted, &ignored])).chain(inside_restrictions);
        match searches.find_map(Result::transpose) {
            Some(Ok(point)) => checker.report_allowed(&Request::from_point(verb, &point)),
            Some(Err(error)) => checker.report_unproved(error),
            None => {}
        }
    }
}
