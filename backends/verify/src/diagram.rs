//! Functions from bits to numbers, as reduced ordered decision diagrams. Equal functions are the same node, so two
//! filters are compared on all their inputs at once, however each was laid out.

use std::collections::{BTreeSet, HashMap};

use polc_core::ranges::Ranges;

/// Bounds the time and the memory of one proof.
const MOST_NODES: usize = 12_000_000;
const LEAF: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(u32);

pub const NO: Node = Node(0);
pub const YES: Node = Node(1);

/// The variables of a number, from its highest bit down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bits {
    pub first: u16,
    pub width: u16,
    pub stride: u16,
}

impl Bits {
    pub const fn new(first: u16, width: u16) -> Self {
        Self { first, width, stride: 1 }
    }

    pub const fn then(self, width: u16) -> Self {
        Self::new(self.first + self.width, width)
    }

    pub fn largest(self) -> u128 {
        low_bits(self.width)
    }

    fn variable(self, bit: u16) -> u16 {
        self.first + (self.width - 1 - bit) * self.stride
    }
}

fn low_bits(count: u16) -> u128 {
    u128::MAX.checked_shr(u32::from(128 - count)).unwrap_or(0)
}

/// The variables that are set.
#[derive(Clone, Default)]
pub struct Input(BTreeSet<u16>);

impl Input {
    pub fn get(&self, bits: Bits) -> u128 {
        (0..bits.width).filter(|bit| self.0.contains(&bits.variable(*bit))).map(|bit| 1 << bit).sum()
    }

    #[must_use]
    pub fn with(mut self, bits: Bits, number: u128) -> Self {
        self.0.extend((0..bits.width).filter(|bit| number >> bit & 1 == 1).map(|bit| bits.variable(bit)));
        self
    }
}

/// Past its limit it gives wrong nodes quickly, so ask [`Diagram::checked`] before believing any.
pub struct Diagram {
    /// A variable with the nodes for 0 and for 1. A leaf holds its number twice.
    nodes: Vec<(u16, Node, Node)>,
    numbers: HashMap<u128, Node>,
    choices: HashMap<u128, Node>,
    steps: usize,
}

fn key(a: u32, b: Node, c: Node) -> u128 {
    u128::from(a) << 64 | u128::from(b.0) << 32 | u128::from(c.0)
}

impl Diagram {
    pub fn new() -> Self {
        let mut diagram = Self { nodes: Vec::new(), numbers: HashMap::new(), choices: HashMap::new(), steps: 0 };
        diagram.leaf(0);
        diagram.leaf(1);
        diagram
    }

    fn is_spent(&self) -> bool {
        self.nodes.len() + self.steps > MOST_NODES
    }

    pub fn checked<T>(&self, outcome: T) -> Result<T, String> {
        let refusal = || format!("it is too intricate to compare within the limit of {MOST_NODES} steps");
        if self.is_spent() { Err(refusal()) } else { Ok(outcome) }
    }

    fn intern(&mut self, variable: u16, zero: Node, one: Node) -> Node {
        *self.numbers.entry(key(variable.into(), zero, one)).or_insert_with(|| {
            self.nodes.push((variable, zero, one));
            Node(self.nodes.len() as u32 - 1)
        })
    }

    fn branch(&mut self, variable: u16, zero: Node, one: Node) -> Node {
        if zero == one { zero } else { self.intern(variable, zero, one) }
    }

    pub fn leaf(&mut self, number: u32) -> Node {
        self.intern(LEAF, Node(number), Node(number))
    }

    pub fn constant(&self, node: Node) -> Option<u32> {
        let (variable, Node(number), _) = self.nodes[node.0 as usize];
        (variable == LEAF).then_some(number)
    }

    fn variable(&self, node: Node) -> u16 {
        self.nodes[node.0 as usize].0
    }

    fn sides(&self, node: Node, variable: u16) -> (Node, Node) {
        let (own, zero, one) = self.nodes[node.0 as usize];
        if own == variable { (zero, one) } else { (node, node) }
    }

    pub fn choose(&mut self, condition: Node, then: Node, otherwise: Node) -> Node {
        if condition == YES || then == otherwise {
            return then;
        } else if condition == NO || self.is_spent() {
            return otherwise;
        } else if then == YES && otherwise == NO {
            return condition;
        }
        let key = key(condition.0, then, otherwise);
        if let Some(known) = self.choices.get(&key) {
            return *known;
        }
        self.steps += 1;
        let variable = self.variable(condition).min(self.variable(then)).min(self.variable(otherwise));
        let (c, t, o) = (self.sides(condition, variable), self.sides(then, variable), self.sides(otherwise, variable));
        let (zero, one) = (self.choose(c.0, t.0, o.0), self.choose(c.1, t.1, o.1));
        let chosen = self.branch(variable, zero, one);
        self.choices.insert(key, chosen);
        chosen
    }

    pub fn not(&mut self, node: Node) -> Node {
        self.choose(node, NO, YES)
    }

    pub fn without(&mut self, kept: Node, removed: Node) -> Node {
        self.choose(removed, NO, kept)
    }

    pub fn all(&mut self, nodes: &[Node]) -> Node {
        self.join(nodes, YES, |diagram, a, b| diagram.choose(a, b, NO))
    }

    pub fn any(&mut self, nodes: &[Node]) -> Node {
        self.join(nodes, NO, |diagram, a, b| diagram.choose(a, YES, b))
    }

    /// By halves, so that no large result is rebuilt for each small part.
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

    pub fn is(&mut self, bits: Bits, number: u128) -> Node {
        self.among(bits, &Ranges::one(number))
    }

    pub fn among(&mut self, bits: Bits, numbers: &Ranges) -> Node {
        self.masked(bits, u128::MAX, numbers)
    }

    /// Whether the bits under the mask make one of the numbers.
    pub fn masked(&mut self, bits: Bits, mask: u128, numbers: &Ranges) -> Node {
        self.completions(bits, mask, numbers, 0, bits.width)
    }

    fn completions(&mut self, bits: Bits, mask: u128, numbers: &Ranges, chosen: u128, open: u16) -> Node {
        match numbers.covers(chosen, chosen | low_bits(open) & mask) {
            Some(true) => YES,
            Some(false) => NO,
            None if self.is_spent() => NO,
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
        if a == b || self.is_spent() {
            return NO;
        } else if let (Some(a), Some(b)) = (self.constant(a), self.constant(b)) {
            return if counts(a, b) { YES } else { NO };
        } else if let Some(known) = seen.get(&key(0, a, b)) {
            return *known;
        }
        self.steps += 1;
        let variable = self.variable(a).min(self.variable(b));
        let (left, right) = (self.sides(a, variable), self.sides(b, variable));
        let (zero, one) = (self.compare(left.0, right.0, counts, seen), self.compare(left.1, right.1, counts, seen));
        let differing = self.branch(variable, zero, one);
        seen.insert(key(0, a, b), differing);
        differing
    }

    /// What is left of a function once the variables before `end` are those of the input.
    pub fn given(&self, mut node: Node, input: &Input, end: u16) -> Node {
        while let (variable, zero, one) = self.nodes[node.0 as usize]
            && variable < end
        {
            node = if input.0.contains(&variable) { one } else { zero };
        }
        node
    }

    pub fn value(&self, node: Node, input: &Input) -> u32 {
        self.nodes[self.given(node, input, LEAF).0 as usize].1.0
    }

    /// The least input for which a condition holds.
    pub fn example(&self, mut condition: Node) -> Option<Input> {
        let mut input = Input::default();
        while let (variable, zero, one) = self.nodes[condition.0 as usize]
            && variable != LEAF
        {
            input.0.extend((zero == NO).then_some(variable));
            condition = if zero == NO { one } else { zero };
        }
        (condition == YES).then_some(input)
    }
}
