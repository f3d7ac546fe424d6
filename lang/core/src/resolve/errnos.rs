//! Checks that no two denials give one syscall different errnos.

use std::collections::BTreeMap;

use polc_syntax::diagnostic::{Code, Diagnostic};

use super::Resolver;
use crate::linux;
use crate::policy::{Denial, Rule, Verb};
use crate::ranges::Ranges;
use crate::region::{Atom, Field, Point, Region, Set};

impl Resolver<'_> {
    pub(super) fn check_errnos(&mut self, rules: &[Rule]) {
        let with_errno: Vec<&Rule> =
            rules.iter().filter(|rule| matches!(rule.denial, Some(Denial::Errno(_)))).collect();
        if with_errno.iter().all(|rule| rule.denial == with_errno[0].denial) {
            return;
        }
        let mut conflicts = BTreeMap::new();
        for syscall in linux::syscalls() {
            let point = Point::default().with_number(Field::Syscall, syscall.index);
            let calls = |rule: &Rule| {
                rule.condition.as_ref().map_or(Region::TRUE, |condition| condition.bounds(syscall).possibly)
            };
            let matching = with_errno.iter().filter(|rule| rule.selector.region(Verb::Syscall).contains(&point));
            let (rules, calls): (Vec<&Rule>, Vec<Region>) = matching.map(|rule| (*rule, calls(rule))).unzip();
            for group in groups_that_may_meet(&calls) {
                for (index, &own) in group.iter().enumerate() {
                    let conflicts_with = |other: &&usize| {
                        rules[**other].denial != rules[own].denial
                            && rules[**other].block.meets(rules[own].block)
                            && calls[own].and(&calls[**other]).find() != Ok(None)
                    };
                    if let Some(other) = group[..index].iter().find(conflicts_with) {
                        conflicts.entry(rules[own].origin.span).or_insert((syscall.name, rules[*other].origin.span));
                    }
                }
            }
        }
        for (span, (name, other)) in conflicts {
            let error = Diagnostic::new(Code::Conflict, span, format!("`{name}` is denied with two different errnos"));
            self.diagnostics.push(error.related(other, "the other one is here"));
        }
    }
}

/// Partitions `calls` into groups of ascending indexes. No syscall request is in two groups, so only pairs within one
/// group need a search.
fn groups_that_may_meet(calls: &[Region]) -> Vec<Vec<usize>> {
    let (mut pending, mut settled) = (vec![Vec::from_iter(0..calls.len())], Vec::new());
    while let Some(group) = pending.pop() {
        // Bits that one member leaves free cannot split the group, so only the tests of any one member need to be
        // tried.
        let tests = group.first().map_or(Vec::new(), |first| calls[*first].atoms());
        let mut bits: Vec<Bits> = tests.into_iter().filter_map(|atom| Some(tested(atom)?.0)).collect();
        bits.sort_unstable();
        bits.dedup();
        match bits.into_iter().map(|bits| parted(&group, calls, bits)).find(|parts| parts.len() > 1) {
            Some(parts) => pending.extend(parts),
            None => settled.push(group),
        }
    }
    settled
}

/// An argument under a mask.
type Bits = (Field, u64);

fn tested(atom: &Atom) -> Option<(Bits, &Ranges)> {
    let Set::Masked(mask, numbers) = &atom.set else { return None };
    Some(((atom.field, *mask), numbers))
}

/// An over-approximation of the values that the masked bits take in the region, or outside the region.
fn values(region: &Region, is_inside: bool, bits: Bits) -> Ranges {
    match region {
        Region::Const(_) => Ranges::all(),
        Region::Atom(atom) => match tested(atom).filter(|(own, _)| *own == bits) {
            Some((_, numbers)) if is_inside => numbers.clone(),
            Some((_, numbers)) => numbers.complement(),
            None => Ranges::all(),
        },
        Region::Not(inner) => values(inner, !is_inside, bits),
        Region::All(parts) | Region::Any(parts) => {
            let each = parts.iter().map(|part| values(part, is_inside, bits));
            if matches!(region, Region::Any(_)) == is_inside {
                each.collect()
            } else {
                each.map(|numbers| numbers.complement()).collect::<Ranges>().complement()
            }
        }
    }
}

/// Splits the group so that members whose values overlap stay together.
fn parted(group: &[usize], calls: &[Region], bits: Bits) -> Vec<Vec<usize>> {
    let mut spans = Vec::new();
    for (member, index) in group.iter().enumerate() {
        spans.extend(values(&calls[*index], true, bits).iter().map(|(first, last)| (first, last, member)));
    }
    spans.sort_unstable();
    let mut leaders = Vec::from_iter(0..group.len());
    let mut furthest: Option<(u128, usize)> = None;
    for (first, last, member) in spans {
        if let Some((_, other)) = furthest.filter(|(end, _)| first <= *end) {
            let [own, other] = [member, other].map(|member| leader(&mut leaders, member));
            leaders[own] = other;
        }
        furthest = furthest.max(Some((last, member)));
    }
    let mut parts: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (member, index) in group.iter().enumerate() {
        parts.entry(leader(&mut leaders, member)).or_default().push(*index);
    }
    parts.into_values().collect()
}

fn leader(leaders: &mut [usize], mut member: usize) -> usize {
    while leaders[member] != member {
        leaders[member] = leaders[leaders[member]];
        member = leaders[member];
    }
    member
}

#[cfg(test)]
mod tests {
    use super::*;

    fn argument(index: u8, first: u128, last: u128) -> Region {
        Region::argument(index, u64::MAX, Ranges::between(first, last))
    }

    #[test]
    fn rules_for_different_values_are_never_paired() {
        let shapes: [fn(u128) -> Region; 3] = [
            |n| argument(0, n, n),
            |n| argument(0, n / 70, n / 70).and(&argument(1, n % 70, n % 70)),
            |n| argument(2, n, n).or(&argument(2, n + 9_000, n + 9_000)).without(&argument(0, 1, 1)),
        ];
        for shape in shapes {
            assert_eq!(groups_that_may_meet(&Vec::from_iter((0..5_000).map(shape))).len(), 5_000);
        }
    }

    #[test]
    fn rules_that_share_a_call_share_a_group() {
        let low_bit = Region::argument(0, 1, Ranges::one(1));
        let tests = [argument(0, 0, 1), argument(0, 1, 2), argument(0, 3, 3), argument(1, 0, 0), low_bit];
        let pairs = tests.iter().flat_map(|a| tests.iter().flat_map(move |b| [a.and(b), a.or(b), a.without(b)]));
        let regions: Vec<Region> = pairs.flat_map(|region| [region.negated(), region]).collect();
        for (a, b) in regions.iter().flat_map(|a| regions.iter().map(move |b| (a, b))) {
            let is_parted = groups_that_may_meet(&[a.clone(), b.clone()]).len() > 1;
            assert!(!is_parted || a.and(b).find() == Ok(None), "{a:?} and {b:?}");
        }
    }
}
