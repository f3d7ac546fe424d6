//! What the policy does with each syscall of one architecture.

use std::collections::BTreeMap;

use polc_core::linux::{self, Arch, Syscall, SyscallGroup};
use polc_core::logic::Logic;
use polc_core::policy::Denial;
use polc_core::ranges::Ranges;
use polc_core::region::{Atom, Field, Point, Region, Set};

use super::decide;
use super::graph::{Action, Graph, Id};
use crate::approximation::UnderApproximation;
use crate::subject::Subject;

pub struct Calls {
    pub arch: Arch,
    pub graph: Graph,
    /// Sorted by syscall number.
    pub calls: Vec<Call>,
}

pub struct Call {
    pub syscall: &'static Syscall,
    pub number: u32,
    /// The decision in the fewest instructions.
    pub shortest: Id,
    /// The same decision with its rules merged, where that could be done.
    pub merged: Id,
    /// The statements that match the syscall for some arguments.
    pub subjects: Vec<Subject>,
}

/// Calls that a filter denies whatever the policy says.
pub struct Refusal {
    pub calls: Region,
    pub denial: Option<Denial>,
    /// A phrase that names the calls and the reason.
    pub what: &'static str,
}

/// What a statement does to the calls that it matches. If several match, the least variant wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RankedEffect {
    Kill,
    Errno(u16),
    Deny,
    Grant,
}

/// A statement, or one alternative of its region.
struct Disjunct<'s> {
    subject: Subject,
    effect: RankedEffect,
    region: &'s Region,
}

/// The work that merging may take for each instruction of the chain. Merging `n` values takes about `2n log n`.
const MERGE_EFFORT: usize = 64;

impl Calls {
    pub fn new(approximation: &UnderApproximation, granted: &Region, refused: &[Refusal], arch: Arch) -> Self {
        let mut disjuncts = disjuncts(approximation, refused);
        disjuncts.push(Disjunct { subject: Subject::Default, effect: RankedEffect::Grant, region: granted });
        let mut by_syscall = vec![Vec::new(); linux::syscalls().len()];
        let all = SyscallGroup::All.members();
        for disjunct in &disjuncts {
            for index in syscalls_in(disjunct.region, &all).numbers() {
                by_syscall[index as usize].push(disjunct);
            }
        }

        let mut numbered: Vec<_> =
            linux::syscalls().iter().filter_map(|syscall| Some((syscall.number(arch)?, syscall))).collect();
        numbered.sort_by_key(|(number, _)| *number);
        let mut graph = Graph::default();
        // A program is laid out from its end, so the last syscall's nodes are made first.
        let decide = |(number, syscall): (u32, &'static Syscall)| {
            Call::new(&mut graph, syscall, number, &by_syscall[syscall.index as usize])
        };
        let mut calls: Vec<Call> = numbered.into_iter().rev().map(decide).collect();
        calls.reverse();
        Self { arch, graph, calls }
    }
}

impl Call {
    fn new(graph: &mut Graph, syscall: &'static Syscall, number: u32, disjuncts: &[&Disjunct]) -> Self {
        let point = Point::default().with_number(Field::Syscall, syscall.index);
        let mut effects: BTreeMap<RankedEffect, Vec<Region>> = BTreeMap::new();
        let mut subjects = Vec::new();
        for disjunct in disjuncts {
            let arguments = disjunct.region.given(&point);
            if arguments != Region::FALSE {
                effects.entry(disjunct.effect).or_default().push(arguments);
                subjects.push(disjunct.subject);
            }
        }

        let denied = Action::Errno(syscall.default_errno());
        let layer = |(effect, regions)| {
            let action = match effect {
                RankedEffect::Kill => Action::Kill,
                RankedEffect::Errno(errno) => Action::Errno(errno),
                RankedEffect::Deny => denied,
                RankedEffect::Grant => Action::Allow,
            };
            (Region::any(regions), action)
        };
        let layers: Vec<_> = effects.into_iter().map(layer).collect();
        let chain = decide::chain(graph, &layers, denied);
        if layers.first().is_none_or(|(arguments, _)| *arguments == Region::TRUE) {
            return Self { syscall, number, shortest: chain, merged: chain, subjects };
        }
        let chain_size = graph.size(chain);
        let merged = decide::merged(graph, &layers, denied, MERGE_EFFORT * chain_size).unwrap_or(chain);
        let shortest = if graph.size(merged) <= chain_size { merged } else { chain };
        Self { syscall, number, shortest, merged, subjects }
    }
}

fn disjuncts<'s>(approximation: &'s UnderApproximation, refused: &'s [Refusal]) -> Vec<Disjunct<'s>> {
    let denying = |denial| match denial {
        Some(Denial::Kill) => RankedEffect::Kill,
        Some(Denial::Errno(errno)) => RankedEffect::Errno(errno),
        None => RankedEffect::Deny,
    };
    let grants = approximation.grants.iter().map(|rule| (rule.subject, RankedEffect::Grant, &rule.region));
    let restrictions = approximation.restrictions.iter().map(|rule| (rule.subject, denying(rule.denial), &rule.region));
    let refusals = refused.iter().map(|refusal| (Subject::Default, denying(refusal.denial), &refusal.calls));
    let mut disjuncts = Vec::new();
    for (subject, effect, region) in grants.chain(restrictions).chain(refusals) {
        // A rule with a condition has a disjunct for each of its syscalls, and each syscall should see only its own.
        let alternatives = match region {
            Logic::Any(alternatives) => alternatives,
            whole => std::slice::from_ref(whole),
        };
        disjuncts.extend(alternatives.iter().map(|region| Disjunct { subject, effect, region }));
    }
    disjuncts
}

/// An over-approximation of the syscalls of which the region contains some call.
fn syscalls_in(region: &Region, all: &Ranges) -> Ranges {
    match region {
        Logic::Const(false) => Ranges::default(),
        Logic::Atom(Atom { field: Field::Syscall, set: Set::Numbers(syscalls) }) => Ranges::clone(syscalls),
        Logic::Const(true) | Logic::Atom(_) | Logic::Not(_) => all.clone(),
        Logic::All(parts) => parts.iter().fold(all.clone(), |kept, part| kept.intersection(&syscalls_in(part, all))),
        Logic::Any(parts) => parts.iter().map(|part| syscalls_in(part, all)).collect(),
    }
}
