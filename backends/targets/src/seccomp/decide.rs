//! Turns the rules of one syscall into a node of the decision diagram, as a chain or merged. Neither is always smaller.

use std::collections::HashMap;

use polc_core::logic::Logic;
use polc_core::region::{Atom, Field, Region, Set};

use super::graph::{Action, Graph, Id, Node};

/// Sets of arguments, each with its action. The first set that contains a call decides it.
pub(crate) type Layers = [(Region, Action)];

/// Tests the rules one after another, so the result is never larger than the rules.
pub fn chain(graph: &mut Graph, layers: &Layers, otherwise: Action) -> Id {
    let otherwise = graph.leaf(otherwise);
    layers.iter().rev().fold(otherwise, |no, (region, action)| {
        let yes = graph.leaf(*action);
        branch(graph, region, yes, no)
    })
}

fn branch(graph: &mut Graph, region: &Region, yes: Id, no: Id) -> Id {
    match region {
        Logic::Const(true) => yes,
        Logic::Const(false) => no,
        Logic::Atom(Atom { field: Field::Argument(argument), set: Set::Masked(mask, numbers) }) => {
            graph.test(*argument, *mask, numbers, yes, no)
        }
        Logic::Atom(_) => unreachable!("once the syscall is known, only its arguments are left"),
        Logic::Not(inner) => branch(graph, inner, no, yes),
        Logic::All(parts) => parts.iter().rev().fold(yes, |rest, part| branch(graph, part, rest, no)),
        Logic::Any(parts) => parts.iter().rev().fold(no, |rest, part| branch(graph, part, yes, rest)),
    }
}

/// Merges the rules into an ordered decision diagram, so that no path looks at the same bits twice and a thousand
/// values are one search. Rules that pair different masks with different values can make the diagram exponential, so
/// merging gives up after `steps`.
pub fn merged(graph: &mut Graph, layers: &Layers, otherwise: Action, steps: usize) -> Option<Id> {
    let [holds, fails, otherwise] = [Action::Allow, Action::Kill, otherwise].map(|action| graph.leaf(action));
    let mut merger = Merger { graph, holds, fails, computed: HashMap::new(), steps };
    layers.iter().rev().try_fold(otherwise, |no, (region, action)| {
        let (condition, yes) = (merger.condition(region)?, merger.graph.leaf(*action));
        merger.if_then_else([condition, yes, no], 0)
    })
}

/// The most keys on one path, which bounds the recursion.
const DEEPEST: usize = 256;

/// Builds an ordered diagram: every path meets its keys in ascending order.
struct Merger<'g> {
    graph: &'g mut Graph,
    /// The leaves that stand for true and false in a condition. Any two distinct leaves would do.
    holds: Id,
    fails: Id,
    computed: HashMap<[Id; 3], Id>,
    steps: usize,
}

impl Merger<'_> {
    fn condition(&mut self, region: &Region) -> Option<Id> {
        match region {
            Logic::Const(_) | Logic::Atom(_) => Some(branch(self.graph, region, self.holds, self.fails)),
            Logic::Not(inner) => {
                let inner = self.condition(inner)?;
                self.if_then_else([inner, self.fails, self.holds], 0)
            }
            Logic::All(parts) => self.join(parts, |merger, left, right| [left, right, merger.fails]),
            Logic::Any(parts) => self.join(parts, |merger, left, right| [left, merger.holds, right]),
        }
    }

    /// Combines the parts by halves, since adding one part at a time would copy the growing switch for each.
    fn join(&mut self, parts: &[Region], operands_of: fn(&Self, Id, Id) -> [Id; 3]) -> Option<Id> {
        if let [only] = parts {
            return self.condition(only);
        }
        let (left, right) = parts.split_at(parts.len() / 2);
        let (left, right) = (self.join(left, operands_of)?, self.join(right, operands_of)?);
        self.if_then_else(operands_of(self, left, right), 0)
    }

    /// The memoised if-then-else (ITE) operation of a BDD: the node that is `yes` where `condition` holds and `no`
    /// elsewhere.
    fn if_then_else(&mut self, operands @ [condition, yes, no]: [Id; 3], depth: usize) -> Option<Id> {
        if condition == self.holds || yes == no {
            return Some(yes);
        }
        if condition == self.fails {
            return Some(no);
        }
        if let Some(known) = self.computed.get(&operands) {
            return Some(*known);
        }
        if depth == DEEPEST {
            return None;
        }
        let keys = operands.map(|id| match self.graph.node(id) {
            Node::Return(_) => None,
            Node::Switch(key, _) => Some(*key),
        });
        let key = keys.into_iter().flatten().min()?;

        let mut steps = Vec::new();
        let mut rank = 0;
        while rank >> key.mask.count_ones() == 0 {
            self.steps = self.steps.checked_sub(1)?;
            let (mut beneath, mut last) = (operands, u64::MAX);
            for (id, _) in beneath.iter_mut().zip(keys).filter(|(_, own)| *own == Some(key)) {
                let cases = self.graph.cases(*id);
                let case = cases[cases.partition_point(|case| case.last < rank)];
                (*id, last) = (case.next, last.min(case.last));
            }
            steps.push((rank, self.if_then_else(beneath, depth + 1)?));
            rank = last + 1;
        }
        let id = self.graph.switch(key, steps[0].1, steps);
        self.computed.insert(operands, id);
        Some(id)
    }
}
