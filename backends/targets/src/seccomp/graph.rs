//! A multi-valued decision diagram (a BDD whose nodes switch on ranges) over the 32-bit words that a filter can load.
//! Nodes are hash-consed, so whatever two syscalls or two rules have in common is compiled once.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use polc_core::ranges::Ranges;

use super::bits;

/// What the filter tells the kernel to do. A stricter action compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    Allow,
    Errno(u16),
    Kill,
}

/// A word of the kernel's `seccomp_data`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Word {
    Arch,
    Number,
    Argument(u8, Half),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Half {
    High,
    Low,
}

/// The bits of a word that a node looks at. Their value is given as a [`bits::rank`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub word: Word,
    pub mask: u32,
}

impl Key {
    pub fn whole(word: Word) -> Self {
        Self { word, mask: u32::MAX }
    }

    fn ranks(self) -> u64 {
        1 << self.mask.count_ones()
    }
}

/// The index of a node. A node's children have smaller ids than the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(usize);

/// Where the ranks from `first` to `last` lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    pub first: u64,
    pub last: u64,
    pub next: Id,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Return(Action),
    /// Two cases or more, in order, which cover every rank. Neighbours lead to different nodes.
    Switch(Key, Rc<[Case]>),
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    ids: HashMap<Node, Id>,
}

impl Graph {
    pub fn node(&self, id: Id) -> &Node {
        &self.nodes[id.0]
    }

    pub fn cases(&self, id: Id) -> &[Case] {
        match self.node(id) {
            Node::Return(_) => &[],
            Node::Switch(_, cases) => cases,
        }
    }

    pub fn action(&self, id: Id) -> Option<Action> {
        match self.node(id) {
            Node::Return(action) => Some(*action),
            Node::Switch(..) => None,
        }
    }

    fn intern(&mut self, node: Node) -> Id {
        *self.ids.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            Id(self.nodes.len() - 1)
        })
    }

    pub fn leaf(&mut self, action: Action) -> Id {
        self.intern(Node::Return(action))
    }

    /// Leads to `from_zero` until the first step, and to each step's node from its rank on. Steps are in order, and of
    /// two at one rank the later counts.
    pub(crate) fn switch(&mut self, key: Key, from_zero: Id, steps: impl IntoIterator<Item = (u64, Id)>) -> Id {
        let mut cases: Vec<Case> = Vec::new();
        let (mut first, mut next) = (0, from_zero);
        let steps = steps.into_iter().take_while(|(rank, _)| *rank < key.ranks());
        for step in steps.chain([(key.ranks(), from_zero)]) {
            if step.0 > first {
                match cases.last_mut() {
                    Some(previous) if previous.next == next => previous.last = step.0 - 1,
                    _ => cases.push(Case { first, last: step.0 - 1, next }),
                }
            }
            (first, next) = step;
        }
        if let [only] = cases[..] { only.next } else { self.intern(Node::Switch(key, cases.into())) }
    }

    /// Leads to `yes` if the bits of an argument under `mask` make one of `numbers`. A half that the mask leaves out
    /// is never loaded.
    pub fn test(&mut self, argument: u8, mask: u64, numbers: &Ranges, yes: Id, no: Id) -> Id {
        let high = Key { word: Word::Argument(argument, Half::High), mask: (mask >> 32) as u32 };
        let low = Key { word: Word::Argument(argument, Half::Low), mask: mask as u32 };
        let per_high = u128::from(low.ranks());
        let ranks = numbers.boundaries().map(|boundary| bits::rank(boundary, mask));
        let steps: Vec<(u128, Id)> = ranks.zip([yes, no].into_iter().cycle()).collect();

        let mut high_steps = Vec::new();
        let mut current = no;
        for group in steps.chunk_by(|a, b| a.0 / per_high == b.0 / per_high) {
            let rank = (group[0].0 / per_high) as u64;
            let within = self.switch(low, current, group.iter().map(|(rank, next)| ((rank % per_high) as u64, *next)));
            current = group[group.len() - 1].1;
            high_steps.extend([(rank, within), (rank + 1, current)]);
        }
        self.switch(high, no, high_steps)
    }

    /// The nodes at and beneath this one, children first.
    pub fn beneath(&self, root: Id) -> BTreeSet<Id> {
        let (mut seen, mut pending) = (BTreeSet::from([root]), vec![root]);
        while let Some(id) = pending.pop() {
            pending.extend(self.cases(id).iter().map(|case| case.next).filter(|next| seen.insert(*next)));
        }
        seen
    }

    pub fn actions(&self, root: Id) -> BTreeSet<Action> {
        self.beneath(root).into_iter().filter_map(|id| self.action(id)).collect()
    }

    /// About how many instructions the node takes: a load for each switch, and a comparison between each two cases.
    pub fn size(&self, root: Id) -> usize {
        self.beneath(root).into_iter().map(|id| self.cases(id).len()).sum()
    }
}
