//! Reduced ordered binary decision diagrams (BDDs) with numbers at their leaves, also called multi-terminal BDDs.
//! Equal functions are the same node, so two filters are compared on all their inputs at once, however each was laid out.

use std::collections::{BTreeSet, HashMap};

use polc_core::ranges::Ranges;

/// Bounds the time and the memory of one proof.
const MAX_STEPS: usize = 12_000_000;
const LEAF: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node(u32);

pub const FALSE: Node = Node(0);
pub const TRUE: Node = Node(1);

/// The variables of a number, from its highest bit down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BitVector {
    pub first: u16,
    pub width: u16,
    pub stride: u16,
}

impl BitVector {
    pub const fn new(first: u16, width: u16) -> Self {
        Self { first, width, stride: 1 }
    }

    pub const fn then(self, width: u16) -> Self {
        Self::new(self.first + self.width, width)
    }

    pub(crate) fn largest(self) -> u128 {
        low_bits(self.width)
    }

    fn variable(self, bit: u16) -> u16 {
        self.first + (self.width - 1 - bit) * self.stride
    }
}

fn low_bits(count: u16) -> u128 {
    u128::MAX.checked_shr(u32::from(128 - count)).unwrap_or(0)
}

/// An input, as the variables that are 1.
#[derive(Clone, Default)]
pub struct Assignment(BTreeSet<u16>);

impl Assignment {
    pub fn get(&self, bits: BitVector) -> u128 {
        (0..bits.width).filter(|bit| self.0.contains(&bits.variable(*bit))).map(|bit| 1 << bit).sum()
    }

    #[must_use]
    pub fn with(mut self, bits: BitVector, number: u128) -> Self {
        self.0.extend((0..bits.width).filter(|bit| number >> bit & 1 == 1).map(|bit| bits.variable(bit)));
        self
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it is too intricate to compare within the limit of {MAX_STEPS} steps")]
pub(crate) struct TooManySteps;

/// Past [`MAX_STEPS`] the operations give wrong nodes quickly, so pass every result through [`Bdd::checked`].
pub(crate) struct Bdd {
    /// A variable with the nodes for 0 and for 1. A leaf holds its number twice.
    nodes: Vec<(u16, Node, Node)>,
    /// The node for each triple in `nodes`, so that no two are equal.
    unique_table: HashMap<u128, Node>,
    ite_cache: HashMap<u128, Node>,
    steps: usize,
}

fn key(a: u32, b: Node, c: Node) -> u128 {
    u128::from(a) << 64 | u128::from(b.0) << 32 | u128::from(c.0)
}

impl Bdd {
    pub fn new() -> Self {
        let mut bdd = Self { nodes: Vec::new(), unique_table: HashMap::new(), ite_cache: HashMap::new(), steps: 0 };
        bdd.leaf(0);
        bdd.leaf(1);
        bdd
    }

    fn is_over_budget(&self) -> bool {
        self.nodes.len() + self.steps > MAX_STEPS
    }

    pub fn checked<T>(&self, result: T) -> Result<T, TooManySteps> {
        if self.is_over_budget() { Err(TooManySteps) } else { Ok(result) }
    }

    fn intern(&mut self, variable: u16, zero: Node, one: Node) -> Node {
        *self.unique_table.entry(key(variable.into(), zero, one)).or_insert_with(|| {
            self.nodes.push((variable, zero, one));
            Node(self.nodes.len() as u32 - 1)
        })
    }

    fn branch(&mut self, variable: u16, zero: Node, one: Node) -> Node {
        if zero == one { zero } else { self.intern(variable, zero, one) }
    }

    pub(crate) fn leaf(&mut self, number: u32) -> Node {
        self.intern(LEAF, Node(number), Node(number))
    }

    pub(crate) fn constant(&self, node: Node) -> Option<u32> {
        let (variable, Node(number), _) = self.nodes[node.0 as usize];
        (variable == LEAF).then_some(number)
    }

    fn variable(&self, node: Node) -> u16 {
        self.nodes[node.0 as usize].0
    }

    fn cofactors(&self, node: Node, variable: u16) -> (Node, Node) {
        let (own, zero, one) = self.nodes[node.0 as usize];
        if own == variable { (zero, one) } else { (node, node) }
    }

    /// If-then-else, by Shannon expansion on the first variable of the three.
    pub(crate) fn ite(&mut self, condition: Node, then: Node, otherwise: Node) -> Node {
        if condition == TRUE || then == otherwise {
            return then;
        } else if condition == FALSE || self.is_over_budget() {
            return otherwise;
        } else if then == TRUE && otherwise == FALSE {
            return condition;
        }
        let key = key(condition.0, then, otherwise);
        if let Some(known) = self.ite_cache.get(&key) {
            return *known;
        }
        self.steps += 1;
        let variable = self.variable(condition).min(self.variable(then)).min(self.variable(otherwise));
        let (c, t, o) =
            (self.cofactors(condition, variable), self.cofactors(then, variable), self.cofactors(otherwise, variable));
        let (zero, one) = (self.ite(c.0, t.0, o.0), self.ite(c.1, t.1, o.1));
        let chosen = self.branch(variable, zero, one);
        self.ite_cache.insert(key, chosen);
        chosen
    }

    pub fn not(&mut self, node: Node) -> Node {
        self.ite(node, FALSE, TRUE)
    }

    pub fn without(&mut self, kept: Node, removed: Node) -> Node {
        self.ite(removed, FALSE, kept)
    }

    pub fn all(&mut self, nodes: &[Node]) -> Node {
        self.join(nodes, TRUE, |bdd, a, b| bdd.ite(a, b, FALSE))
    }

    pub fn any(&mut self, nodes: &[Node]) -> Node {
        self.join(nodes, FALSE, |bdd, a, b| bdd.ite(a, TRUE, b))
    }

    /// Joins by halves, so that no large result is rebuilt for each small part.
    fn join(&mut self, nodes: &[Node], neutral: Node, pair: fn(&mut Self, Node, Node) -> Node) -> Node {
        match nodes {
            [] => neutral,
            [only] => *only,
            _ => {
                let (left, right) = nodes.split_at(nodes.len() / 2);
                let (left, right) = (self.join(left, neutral, pair), self.join(right, neutral, pair));
                if left == right { left } else { pair(self, left, right) }
            }
        }
    }

    pub fn is(&mut self, bits: BitVector, number: u128) -> Node {
        self.among(bits, &Ranges::one(number))
    }

    pub(crate) fn among(&mut self, bits: BitVector, numbers: &Ranges) -> Node {
        self.masked(bits, u128::MAX, numbers)
    }

    /// Whether the bits under the mask make one of the numbers.
    pub(crate) fn masked(&mut self, bits: BitVector, mask: u128, numbers: &Ranges) -> Node {
        self.completions(bits, mask, numbers, 0, bits.width)
    }

    /// The test of the `open` lowest bits, once the higher ones are those of `chosen`.
    fn completions(&mut self, bits: BitVector, mask: u128, numbers: &Ranges, chosen: u128, open: u16) -> Node {
        match numbers.covers(chosen, chosen | low_bits(open) & mask) {
            Some(true) => TRUE,
            Some(false) => FALSE,
            None if self.is_over_budget() => FALSE,
            None => {
                let bit = open - 1;
                let zero = self.completions(bits, mask, numbers, chosen, bit);
                if mask >> bit & 1 == 0 {
                    return zero;
                }
                let one = self.completions(bits, mask, numbers, chosen | 1 << bit, bit);
                self.branch(bits.variable(bit), zero, one)
            }
        }
    }

    /// Where two functions differ, and `counts` holds of their values.
    pub fn difference(&mut self, a: Node, b: Node, counts: fn(u32, u32) -> bool) -> Node {
        self.compare(a, b, counts, &mut HashMap::new())
    }

    fn compare(&mut self, a: Node, b: Node, counts: fn(u32, u32) -> bool, seen: &mut HashMap<u128, Node>) -> Node {
        if a == b || self.is_over_budget() {
            return FALSE;
        } else if let (Some(a), Some(b)) = (self.constant(a), self.constant(b)) {
            return if counts(a, b) { TRUE } else { FALSE };
        } else if let Some(known) = seen.get(&key(0, a, b)) {
            return *known;
        }
        self.steps += 1;
        let variable = self.variable(a).min(self.variable(b));
        let (left, right) = (self.cofactors(a, variable), self.cofactors(b, variable));
        let (zero, one) = (self.compare(left.0, right.0, counts, seen), self.compare(left.1, right.1, counts, seen));
        let differing = self.branch(variable, zero, one);
        seen.insert(key(0, a, b), differing);
        differing
    }

    /// What is left of a function once the variables before `end` are those of the input.
    pub(crate) fn restrict(&self, mut node: Node, input: &Assignment, end: u16) -> Node {
        while let (variable, zero, one) = self.nodes[node.0 as usize]
            && variable < end
        {
            node = if input.0.contains(&variable) { one } else { zero };
        }
        node
    }

    pub fn value(&self, node: Node, input: &Assignment) -> u32 {
        self.nodes[self.restrict(node, input, LEAF).0 as usize].1.0
    }

    /// The least input for which a condition holds.
    pub(crate) fn least_model(&self, mut condition: Node) -> Option<Assignment> {
        let mut input = Assignment::default();
        while let (variable, zero, one) = self.nodes[condition.0 as usize]
            && variable != LEAF
        {
            if zero == FALSE {
                input.0.insert(variable);
            }
            condition = if zero == FALSE { one } else { zero };
        }
        (condition == TRUE).then_some(input)
    }
}
