//! The session's dependency graph, without its edges: each event holds what it has inherited.
//!
//! A mark says that some ancestor gave a view a row. For views with keys there is a vector clock as well. Each event
//! depends on its agent's previous one, so an agent's events form a chain, and a clock says how far it sees into each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;
use polc_core::eval::Context;
use polc_core::eval::table::EvalError;

/// An agent's index, in the order of the agents' first events.
pub type Chain = usize;

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Mark {
    /// Set unless some ancestor surely gave a row.
    pub error: Option<EvalError>,
    pub event: usize,
}

/// The marks by view. Events share one map for as long as nothing new is marked.
type Marks = Arc<BTreeMap<usize, Mark>>;

#[derive(PartialEq, serde::Serialize, serde::Deserialize)]
struct Clock {
    /// Every event before this one is an ancestor.
    floor: usize,
    /// In each of these chains, every event before the given one is an ancestor too. The event's own chain is left out.
    ends: Box<[(Chain, usize)]>,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Node {
    chain: Chain,
    marks: Marks,
    /// `None` if all earlier events are ancestors, or if no view needs to know.
    clock: Option<Arc<Clock>>,
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Graph {
    has_clocks: bool,
    /// How many events come before the first of `nodes`.
    skipped: usize,
    nodes: Vec<Node>,
    /// The skipped events that are some agent's last event.
    carried: BTreeMap<usize, Node>,
    /// The agents by chain, each with its last event.
    agents: IndexMap<String, usize>,
    /// The events that no other depends on.
    newest: BTreeSet<usize>,
}

/// The parents, marks and vector clock of a request, or of the event that is arriving.
pub(crate) struct GraphPosition {
    pub parents: Vec<usize>,
    pub chain: Chain,
    pub marks: Marks,
    clock: Option<Arc<Clock>>,
}

impl GraphPosition {
    pub(crate) fn descends_from(&self, chain: Chain, event: usize) -> bool {
        let Some(Clock { floor, ends }) = self.clock.as_deref().filter(|_| chain != self.chain) else { return true };
        event < *floor
            || ends.binary_search_by_key(&chain, |(chain, _)| *chain).is_ok_and(|index| event < ends[index].1)
    }

    /// Sets a mark. A mark without an error beats one with an error, and otherwise the earlier mark stays.
    pub fn mark(&mut self, view: usize, mark: &Mark) {
        let weight = |mark: &Mark| (mark.error.is_some(), mark.event);
        if self.marks.get(&view).is_none_or(|old| weight(mark) < weight(old)) {
            Arc::make_mut(&mut self.marks).insert(view, mark.clone());
        }
    }
}

impl Graph {
    pub fn new(has_clocks: bool) -> Self {
        Self { has_clocks, ..Self::default() }
    }

    pub(crate) fn next_number(&self) -> usize {
        self.skipped + self.nodes.len()
    }

    fn node(&self, event: usize) -> Option<&Node> {
        event.checked_sub(self.skipped).map_or_else(|| self.carried.get(&event), |index| self.nodes.get(index))
    }

    pub fn author(&self, event: usize) -> Option<&str> {
        self.agents.get_index(self.node(event)?.chain).map(|(agent, _)| &**agent)
    }

    /// Drops the nodes that only an `after` could name.
    pub fn forget(&mut self) {
        self.carried = self.agents.values().filter_map(|last| Some((*last, self.node(*last)?.clone()))).collect();
        self.skipped = self.next_number();
        self.nodes.clear();
    }

    pub fn position(&self, context: &Context, call: Option<usize>) -> GraphPosition {
        let own = self.agents.get_full(&context.agent).map(|(chain, _, last)| (chain, *last));
        // What a forgotten event inherited is not known, so it stands for all events.
        let after =
            context.after.as_ref().filter(|after| after.iter().chain(&call).all(|event| self.node(*event).is_some()));
        let mut parents = after.cloned().unwrap_or_else(|| self.newest.iter().copied().collect());
        parents.extend(own.map(|(_, last)| last).into_iter().chain(call));
        parents.sort_unstable();
        parents.dedup();

        let chain = own.map_or(self.agents.len(), |(chain, _)| chain);
        let clock = (self.has_clocks && after.is_some()).then(|| {
            let clock = self.clock(chain, &parents);
            let previous = own.and_then(|(_, last)| self.node(last)?.clock.clone());
            previous.filter(|previous| **previous == clock).unwrap_or_else(|| Arc::new(clock))
        });
        let inherited: Vec<&Marks> = parents.iter().filter_map(|parent| Some(&self.node(*parent)?.marks)).collect();
        let marks = inherited.last().map_or_else(Marks::default, |marks| Marks::clone(marks));
        let mut position = GraphPosition { parents, chain, marks, clock };
        for marks in &inherited {
            if !Arc::ptr_eq(marks, &position.marks) {
                for (view, mark) in marks.iter() {
                    position.mark(*view, mark);
                }
            }
        }
        if let Some(same) = inherited.into_iter().find(|marks| **marks == position.marks) {
            position.marks = same.clone();
        }
        position
    }

    fn clock(&self, own: Chain, parents: &[usize]) -> Clock {
        let (mut floor, mut ends) = (0, BTreeMap::new());
        for (parent, Node { chain, clock, .. }) in
            parents.iter().filter_map(|parent| Some((parent, self.node(*parent)?)))
        {
            floor = floor.max(clock.as_ref().map_or(parent + 1, |clock| clock.floor));
            for (chain, end) in clock.iter().flat_map(|clock| &clock.ends).copied().chain([(*chain, parent + 1)]) {
                ends.entry(chain).and_modify(|known: &mut usize| *known = end.max(*known)).or_insert(end);
            }
        }
        Clock { floor, ends: ends.into_iter().filter(|(chain, end)| *chain != own && *end > floor).collect() }
    }

    pub fn add(&mut self, agent: &str, GraphPosition { parents, chain, marks, clock }: GraphPosition) {
        let number = self.next_number();
        self.nodes.push(Node { chain, marks, clock });
        for parent in parents.iter() {
            self.newest.remove(parent);
        }
        self.newest.insert(number);
        self.agents.insert(agent.to_owned(), number);
    }
}
