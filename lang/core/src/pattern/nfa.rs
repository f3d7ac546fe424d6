//! An NFA as a graph, for the constructions that do not compose as Thompson's fragments do.

use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::language::{Language, Step, Steps, any_character};
use crate::ranges::Ranges;

pub(super) enum Transition<S> {
    Accept,
    Epsilon(S),
    Read(Arc<Ranges>, S),
}

/// The transitions of the state before a language's step.
pub(super) fn transitions(language: &Language, at: usize) -> Vec<Transition<usize>> {
    use Transition::{Accept, Epsilon, Read};
    match language.steps().get(at) {
        None => vec![Accept],
        Some(Step::Char(c)) => vec![Read(Ranges::one((*c).into()).into(), at + 1)],
        Some(Step::Class(class)) => vec![Read(class.clone(), at + 1)],
        Some(Step::Run(barred)) => {
            let barred = barred.map(|c| Ranges::one(c.into())).unwrap_or_default();
            vec![Read(any_character().without(&barred).into(), at), Epsilon(at + 1)]
        }
        Some(Step::Fork(offset)) => vec![Epsilon(at + 1), Epsilon(at.wrapping_add_signed(*offset))],
        Some(Step::Jump(offset)) => vec![Epsilon(at.wrapping_add_signed(*offset))],
    }
}

/// The language of the NFA with this start state and transition function.
pub(super) fn language<S: Copy + Eq + Hash>(start: S, transitions: impl FnMut(S) -> Vec<Transition<S>>) -> Language {
    let mut nfa = Nfa::reachable(start, transitions);
    let order = nfa.trim();
    if order.is_empty() { Steps::either([]) } else { nfa.steps(&order) }.finish()
}

const ACCEPT: usize = 0;
const START: usize = 1;

/// The edges that leave each state.
struct Nfa(Vec<Vec<Edge>>);

struct Edge {
    /// `None` for an epsilon edge.
    class: Option<Arc<Ranges>>,
    to: usize,
}

impl Nfa {
    fn reachable<S: Copy + Eq + Hash>(start: S, mut transitions: impl FnMut(S) -> Vec<Transition<S>>) -> Self {
        let (mut edges, mut queue) = (vec![Vec::new()], VecDeque::from([start]));
        let mut indexes = HashMap::from_iter([(start, START)]);
        while let Some(state) = queue.pop_front() {
            let mut index = |state| {
                let new = START + indexes.len();
                *indexes.entry(state).or_insert_with(|| {
                    queue.push_back(state);
                    new
                })
            };
            let edge = |transition| match transition {
                Transition::Accept => Some(Edge { class: None, to: ACCEPT }),
                Transition::Epsilon(to) => Some(Edge { class: None, to: index(to) }),
                Transition::Read(class, to) => (!class.is_empty()).then(|| Edge { class: Some(class), to: index(to) }),
            };
            edges.push(transitions(state).into_iter().filter_map(edge).collect());
        }
        Self(edges)
    }

    /// For each state that can accept, the next state on a shortest path, by a breadth-first search backwards.
    fn shortest_paths(&self) -> Vec<Option<usize>> {
        let mut predecessors = vec![Vec::new(); self.0.len()];
        for (from, edges) in self.0.iter().enumerate() {
            edges.iter().for_each(|edge| predecessors[edge.to].push(from));
        }
        let (mut next, mut queue) = (vec![None; self.0.len()], VecDeque::from([ACCEPT]));
        while let Some(state) = queue.pop_front() {
            for &from in &predecessors[state] {
                if next[from].is_none() {
                    next[from] = Some(state);
                    queue.push_back(from);
                }
            }
        }
        next
    }

    /// Drops the edges to states that cannot accept, and lists the other states. A shortest path comes first, by the
    /// last edge of each state: that is the path that [`Language::example`] takes.
    fn trim(&mut self) -> Vec<usize> {
        let mut next = self.shortest_paths();
        for (state, edges) in self.0.iter_mut().enumerate() {
            edges.retain(|edge| edge.to == ACCEPT || next[edge.to].is_some());
            edges.sort_by_key(|edge| Some(edge.to) == next[state]);
        }
        let (mut order, mut state) = (Vec::new(), START);
        while let Some(to) = next[state].take() {
            order.push(std::mem::replace(&mut state, to));
        }
        order.extend((0..next.len()).filter(|state| next[*state].is_some()));
        order
    }

    fn steps(&self, order: &[usize]) -> Steps {
        let (mut steps, mut starts, mut jumps) = (Vec::new(), vec![0; self.0.len()], Vec::new());
        for (index, &state) in order.iter().enumerate() {
            starts[state] = steps.len();
            let mut edges = Vec::from_iter(&self.0[state]);
            let as_run = |edge: &Edge| edge.class.as_deref().filter(|_| edge.to == state).and_then(run);
            if let Some((at, step)) = edges.iter().enumerate().find_map(|(at, edge)| Some((at, as_run(edge)?))) {
                edges.remove(at);
                steps.push(step);
            }
            let following = order.get(index + 1).copied().unwrap_or(ACCEPT);
            for (at, edge) in edges.iter().enumerate() {
                let is_last = at + 1 == edges.len();
                steps.extend((!is_last).then_some(Step::Fork(2 + isize::from(edge.class.is_some()))));
                steps.extend(edge.class.as_ref().map(read));
                if !is_last || edge.to != following {
                    jumps.push((steps.len(), edge.to));
                    steps.push(Step::Jump(0));
                }
            }
        }
        starts[ACCEPT] = steps.len();
        for &(at, to) in &jumps {
            steps[at] = Step::Jump(starts[to] as isize - at as isize);
        }
        // Matching cuts off the leading characters, so nothing may jump back among them.
        let leading = steps.iter().take_while(|step| matches!(step, Step::Char(_))).count();
        if jumps.iter().any(|(_, to)| starts[*to] < leading) {
            steps.insert(0, Step::Jump(1));
        }
        Steps::listed(steps)
    }
}

fn read(class: &Arc<Ranges>) -> Step {
    only_character(class).map_or_else(|| Step::Class(class.clone()), Step::Char)
}

/// The step for a loop on this class, if it lacks at most one character.
fn run(class: &Ranges) -> Option<Step> {
    let barred = any_character().without(class);
    if barred.is_empty() { Some(Step::Run(None)) } else { only_character(&barred).map(|c| Step::Run(Some(c))) }
}

fn only_character(class: &Ranges) -> Option<char> {
    let mut numbers = class.numbers();
    let only = numbers.next().filter(|_| numbers.next().is_none())?;
    char::from_u32(only.try_into().ok()?)
}
