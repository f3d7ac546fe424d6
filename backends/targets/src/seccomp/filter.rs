//! Compiles the decision diagram to a BPF program: the architecture, a search for the number, the arguments, the
//! returns.
//!
//! No argument is loaded before the number is settled. The kernel can then see which syscalls are always allowed, and
//! does not run the filter for those.

use std::collections::{HashMap, HashSet};

use polc_core::linux::{Arch, ENOSYS};

use super::bits;
use super::bpf::{Assembler, Instruction, Label, MOST_INSTRUCTIONS, Test};
use super::calls::Calls;
use super::graph::{Action, Case, Graph, Id, Key, Node, Word};

/// On x86_64, the numbers from here on are those of the x32 entry point.
pub(crate) const X32: u32 = 0x4000_0000;
/// The number with which a tracer skips a call.
pub(crate) const SKIPPED: u32 = u32::MAX;

/// The most single values that are tested one by one. Each takes one comparison that way, and two in a binary search.
const LONGEST_RUN: usize = 3;
/// What each syscall adds to the weight of a range of numbers, which is 1 with none.
const SYSCALL_WEIGHT: usize = 16;

pub struct Filter {
    pub instructions: Vec<Instruction>,
    /// Where each node begins.
    pub addresses: HashMap<Id, usize>,
}

impl Filter {
    /// As an array of `struct sock_filter`.
    pub fn bytes(&self) -> Vec<u8> {
        self.instructions.iter().flat_map(|instruction| instruction.bytes()).collect()
    }
}

/// The kernel's `AUDIT_ARCH_*`.
fn audit_arch(arch: Arch) -> u64 {
    match arch {
        Arch::X86_64 => 0xc000_003e,
        Arch::Aarch64 => 0xc000_00b7,
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the seccomp filter needs {instructions} instructions, and the kernel takes at most {MOST_INSTRUCTIONS}; use \
     fewer conditions on arguments, beginning with those on `{largest}`"
)]
pub struct FilterTooLarge {
    pub instructions: usize,
    /// The syscall that takes the most instructions.
    pub largest: &'static str,
}

pub fn compile(calls: &mut Calls) -> Result<Filter, FilterTooLarge> {
    let root = dispatch(calls);
    let numbers: Vec<u64> = calls.calls.iter().map(|call| call.number.into()).collect();
    let filter = lay_out(&calls.graph, root, &numbers);
    if filter.instructions.len() <= MOST_INSTRUCTIONS {
        return Ok(filter);
    }
    let largest = calls.calls.iter().max_by_key(|call| calls.graph.size(call.shortest));
    Err(FilterTooLarge {
        instructions: filter.instructions.len(),
        largest: largest.map_or("", |call| call.syscall.name),
    })
}

fn dispatch(Calls { arch, graph, calls }: &mut Calls) -> Id {
    let [unknown, kill] = [Action::Errno(ENOSYS), Action::Kill].map(|action| graph.leaf(action));
    let only = |number: u64, next, after| [(number, next), (number + 1, after)];
    let mut steps: Vec<_> = calls.iter().flat_map(|call| only(call.number.into(), call.shortest, unknown)).collect();
    if *arch == Arch::X86_64 {
        steps.extend([(X32.into(), kill), (SKIPPED.into(), unknown)]);
    }
    let by_number = graph.switch(Key::whole(Word::Number), unknown, steps);
    graph.switch(Key::whole(Word::Arch), kill, only(audit_arch(*arch), by_number, kill))
}

fn lay_out(graph: &Graph, root: Id, numbers: &[u64]) -> Filter {
    let nodes = graph.beneath(root);
    let mut needs_load = HashSet::from([root]);
    for parent in &nodes {
        let children = graph.cases(*parent).iter().map(|case| case.next);
        needs_load.extend(children.filter(|child| !is_loaded(graph, *parent, *child)));
    }

    let mut assembler = Assembler::default();
    let mut starts = HashMap::new();
    let mut past_loads = HashMap::new();
    for (id, action) in nodes.iter().filter_map(|id| Some((*id, graph.action(*id)?))) {
        starts.insert(id, assembler.prepend(Instruction::Return(action)));
    }
    for id in nodes {
        let Node::Switch(key, cases) = graph.node(id) else { continue };
        let arm = |case: &Case| {
            let syscalls = numbers.partition_point(|number| *number <= case.last)
                - numbers.partition_point(|number| *number < case.first);
            Arm {
                first: bits::value(case.first, key.mask),
                is_single: case.first == case.last,
                target: if is_loaded(graph, id, case.next) { past_loads[&case.next] } else { starts[&case.next] },
                weight: 1 + if key.word == Word::Number { SYSCALL_WEIGHT * syscalls } else { 0 },
            }
        };
        let arms: Vec<Arm> = cases.iter().map(arm).collect();
        let mut start = match tested_bits(*key, cases) {
            Some(bits) => assembler.branch(Test::AnyBit, bits, arms[1].target, arms[0].target),
            None => search(&mut assembler, &arms),
        };
        if needs_masking(*key, cases) {
            start = assembler.prepend(Instruction::And(key.mask));
        }
        past_loads.insert(id, start);
        if needs_load.contains(&id) {
            starts.insert(id, assembler.prepend(Instruction::Load(key.word)));
        }
    }
    let addresses = starts.into_iter().map(|(id, label)| (id, assembler.ahead_of(label))).collect();
    Filter { instructions: assembler.finish(), addresses }
}

/// For a masked switch whose second and last case is "any of these bits is set", those bits.
fn tested_bits(key: Key, cases: &[Case]) -> Option<u32> {
    let [_, second] = cases else { return None };
    (key.mask != u32::MAX && second.first.is_power_of_two())
        .then(|| key.mask & !bits::value(second.first - 1, key.mask))
}

fn needs_masking(key: Key, cases: &[Case]) -> bool {
    key.mask != u32::MAX && tested_bits(key, cases).is_none()
}

/// Whether the parent leaves the child's word in the accumulator. The word has to be unmasked, since the child may hand
/// it on.
fn is_loaded(graph: &Graph, parent: Id, child: Id) -> bool {
    let (Node::Switch(key, cases), Node::Switch(next, _)) = (graph.node(parent), graph.node(child)) else {
        return false;
    };
    key.word == next.word && !needs_masking(*key, cases)
}

/// A case of a switch, ready to be jumped to.
struct Arm {
    first: u32,
    is_single: bool,
    target: Label,
    weight: usize,
}

/// A weight-balanced binary search. Each comparison halves the weight, so a range of many syscalls is found early.
fn search(assembler: &mut Assembler, arms: &[Arm]) -> Label {
    let background = arms.iter().find(|arm| !arm.is_single).unwrap_or(&arms[0]).target;
    let others = || arms.iter().filter(|arm| arm.target != background);
    if others().all(|arm| arm.is_single) && others().count() <= LONGEST_RUN {
        return others().rev().fold(background, |no, arm| assembler.branch(Test::Equal, arm.first, arm.target, no));
    }

    let total: usize = arms.iter().map(|arm| arm.weight).sum();
    let imbalances = arms.iter().scan(0, |below, arm| {
        *below += arm.weight;
        Some(total.abs_diff(2 * *below))
    });
    let middle = (1..arms.len()).zip(imbalances).min_by_key(|(_, imbalance)| *imbalance).map_or(1, |(at, _)| at);
    let above = search(assembler, &arms[middle..]);
    let below = search(assembler, &arms[..middle]);
    assembler.branch(Test::AtLeast, arms[middle].first, above, below)
}
