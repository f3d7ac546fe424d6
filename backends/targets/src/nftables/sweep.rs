//! The difference of two sets of rectangles, as disjoint rectangles, since nft refuses elements that overlap.
//!
//! This is a sweep-line algorithm. The line moves over the addresses, and a segment tree over the ports knows which are
//! open under it. The sets of open ports are hash-consed, so what changed at an address is found without looking at
//! what did not. The cost is that of the input and the output, times a logarithm.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use polc_core::ranges::Ranges;

/// Both ranges are inclusive. Addresses are numbered as in [`polc_core::pattern::address`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rectangle {
    pub addresses: (u128, u128),
    pub ports: (u16, u16),
}

impl Rectangle {
    pub(crate) const EVERYTHING: Self = Self { addresses: (0, u128::MAX), ports: (1, u16::MAX) };

    pub fn overlap(self, other: Self) -> Option<Self> {
        let addresses = (self.addresses.0.max(other.addresses.0), self.addresses.1.min(other.addresses.1));
        let ports = (self.ports.0.max(other.ports.0), self.ports.1.min(other.ports.1));
        (addresses.0 <= addresses.1 && ports.0 <= ports.1).then_some(Self { addresses, ports })
    }

    pub(crate) fn port_range(self) -> (u128, u128) {
        (self.ports.0.into(), self.ports.1.into())
    }
}

/// Sorted, with each rectangle as wide in ports as it can be and then as long in addresses. `None` if that takes more
/// than `most` rectangles, as n address ranges that cross n port ranges take n².
pub fn difference(kept: &[Rectangle], removed: &[Rectangle], most: usize) -> Option<Vec<Rectangle>> {
    if kept.is_empty() {
        return Some(Vec::new());
    }
    let mut edges = Vec::new();
    for (is_kept, rectangles) in [(true, kept), (false, removed)] {
        for rectangle in rectangles {
            edges.push((rectangle.addresses.0, rectangle, is_kept, 1));
            edges.extend(rectangle.addresses.1.checked_add(1).map(|after| (after, rectangle, is_kept, -1)));
        }
    }
    edges.sort_unstable_by_key(|(address, ..)| *address);

    let mut tree = PortTree::new(kept.iter().chain(removed));
    let mut outline = Outline::default();
    for edges in edges.chunk_by(|a, b| a.0 == b.0) {
        let before = tree.open();
        for (_, rectangle, is_kept, change) in edges {
            tree.cover(ROOT, tree.slots(), &tree.slots_of(rectangle), *is_kept, *change);
        }
        let mut changes = Changes::default();
        tree.compare(before, tree.open(), tree.slots(), &mut changes);
        outline.apply(edges[0].0, changes);
        if outline.finished.len() + outline.growing.len() > most {
            return None;
        }
    }
    Some(outline.finish())
}

/// Which ports beneath a node are open: one of the two constants, or an index into [`PortTree::halves`].
type PortSet = usize;
const CLOSED: PortSet = 0;
const OPEN: PortSet = 1;
const ROOT: usize = 1;

#[derive(Clone, Copy)]
struct Node {
    /// How many rectangles of each set span this node and not its parent.
    kept: i32,
    removed: i32,
    open: PortSet,
    /// What is open if a kept rectangle spans an ancestor.
    open_if_kept: PortSet,
}

struct PortTree {
    /// Slot `n` is the ports from `cuts[n]` up to, and without, `cuts[n + 1]`.
    cuts: Vec<u128>,
    /// The children of node `n` are `2n` and `2n + 1`.
    nodes: Vec<Node>,
    halves: Vec<(PortSet, PortSet)>,
    interned: HashMap<(PortSet, PortSet), PortSet>,
}

#[derive(Default)]
struct Changes {
    opened: Vec<(u128, u128)>,
    closed: Vec<(u128, u128)>,
}

fn split(slots: Range<usize>) -> (Range<usize>, Range<usize>) {
    let middle = slots.start.midpoint(slots.end);
    (slots.start..middle, middle..slots.end)
}

impl PortTree {
    fn new<'a>(rectangles: impl Iterator<Item = &'a Rectangle>) -> Self {
        let ports = rectangles.map(|rectangle| rectangle.port_range());
        let mut cuts: Vec<u128> = ports.flat_map(|(first, last)| [first, last + 1]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let blank = Node { kept: 0, removed: 0, open: CLOSED, open_if_kept: OPEN };
        let halves = vec![(CLOSED, CLOSED), (OPEN, OPEN)];
        let interned = halves.iter().copied().zip([CLOSED, OPEN]).collect();
        Self { nodes: vec![blank; 2 * cuts.len().next_power_of_two()], cuts, halves, interned }
    }

    fn open(&self) -> PortSet {
        self.nodes[ROOT].open
    }

    fn slots(&self) -> Range<usize> {
        0..self.cuts.len() - 1
    }

    fn slots_of(&self, rectangle: &Rectangle) -> Range<usize> {
        let (first, last) = rectangle.port_range();
        self.cuts.partition_point(|cut| *cut < first)..self.cuts.partition_point(|cut| *cut <= last)
    }

    fn join(&mut self, halves: (PortSet, PortSet)) -> PortSet {
        *self.interned.entry(halves).or_insert_with(|| {
            self.halves.push(halves);
            self.halves.len() - 1
        })
    }

    fn cover(&mut self, at: usize, slots: Range<usize>, covered: &Range<usize>, is_kept: bool, change: i32) {
        if covered.end <= slots.start || slots.end <= covered.start {
            return;
        }
        if covered.start <= slots.start && slots.end <= covered.end {
            *(if is_kept { &mut self.nodes[at].kept } else { &mut self.nodes[at].removed }) += change;
        } else {
            let (low, high) = split(slots.clone());
            self.cover(2 * at, low, covered, is_kept, change);
            self.cover(2 * at + 1, high, covered, is_kept, change);
        }
        let (open, open_if_kept) = if self.nodes[at].removed != 0 {
            (CLOSED, CLOSED)
        } else if slots.len() == 1 {
            (CLOSED, OPEN)
        } else {
            let (low, high) = (self.nodes[2 * at], self.nodes[2 * at + 1]);
            (self.join((low.open, high.open)), self.join((low.open_if_kept, high.open_if_kept)))
        };
        let node = &mut self.nodes[at];
        node.open = if node.kept != 0 { open_if_kept } else { open };
        node.open_if_kept = open_if_kept;
    }

    fn compare(&self, before: PortSet, after: PortSet, slots: Range<usize>, changes: &mut Changes) {
        let ports = (self.cuts[slots.start], self.cuts[slots.end] - 1);
        match (before, after) {
            _ if before == after => {}
            (CLOSED, OPEN) => changes.opened.push(ports),
            (OPEN, CLOSED) => changes.closed.push(ports),
            _ => {
                let (before, after, (low, high)) = (self.halves[before], self.halves[after], split(slots));
                self.compare(before.0, after.0, low, changes);
                self.compare(before.1, after.1, high, changes);
            }
        }
    }
}

#[derive(Default)]
struct Outline {
    finished: Vec<Rectangle>,
    /// The rectangles under the line, by their first port. They reach the last address until something ends them.
    growing: BTreeMap<u128, Rectangle>,
}

impl Outline {
    /// Ends each rectangle that a change overlaps or adjoins, and starts the rectangles that replace it.
    fn apply(&mut self, address: u128, Changes { opened, closed }: Changes) {
        let mut ports = opened.clone();
        for (first, last) in opened.iter().chain(&closed) {
            while let Some((&key, &ended)) = self.growing.range(..=last + 1).next_back()
                && ended.port_range().1 + 1 >= *first
            {
                self.growing.remove(&key);
                self.finished.push(Rectangle { addresses: (ended.addresses.0, address - 1), ..ended });
                ports.push(ended.port_range());
            }
        }
        for (first, last) in Ranges::from_iter(ports).without(&Ranges::from_iter(closed)).iter() {
            let started = Rectangle { addresses: (address, u128::MAX), ports: (first as u16, last as u16) };
            self.growing.insert(first, started);
        }
    }

    fn finish(mut self) -> Vec<Rectangle> {
        self.finished.extend(self.growing.into_values());
        self.finished.sort_unstable();
        self.finished
    }
}
