//! A lazy DFA over many path globs at once: the subset construction of their NFAs, built only as far as paths need it.

use std::collections::HashMap;
use std::rc::Rc;

use polc_core::pattern::States;
use polc_core::pattern::path::{self, PathGlob};

/// The patterns that can still match beneath a directory, and how far each has got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct DfaState(usize);

type Live = Rc<[(usize, States)]>;

pub(crate) struct LazyDfa<'p> {
    globs: Vec<&'p PathGlob>,
    live: Vec<Live>,
    interned: HashMap<Live, DfaState>,
    transitions: HashMap<(DfaState, char), DfaState>,
    ends: HashMap<DfaState, (Rc<[usize]>, DfaState)>,
}

impl<'p> LazyDfa<'p> {
    /// A pattern is identified by its index in this list.
    pub fn new(globs: Vec<&'p PathGlob>) -> Self {
        Self { globs, live: Vec::new(), interned: HashMap::new(), transitions: HashMap::new(), ends: HashMap::new() }
    }

    /// The state in which each pattern has read its own base.
    pub fn start(&mut self, patterns: &[usize]) -> DfaState {
        let inside = |pattern: &usize| {
            let (language, base) = (self.globs[*pattern].language(), self.globs[*pattern].base());
            (*pattern, language.advance(language.start(), &path::child(base, "")))
        };
        self.intern(patterns.iter().map(inside).collect())
    }

    /// The patterns that match an entry, and the state of the others beneath it.
    pub fn enter(&mut self, directory: DfaState, name: &str) -> (Rc<[usize]>, DfaState) {
        let named = name.chars().fold(directory, |state, c| self.step(state, c));
        if let Some(known) = self.ends.get(&named) {
            return known.clone();
        }
        let (matched, others): (Vec<_>, Vec<_>) =
            self.live[named.0].iter().cloned().partition(|(at, states)| self.globs[*at].language().accepts(states));
        let others = self.intern(others.into());
        let end = (matched.iter().map(|(pattern, _)| *pattern).collect(), self.step(others, '/'));
        self.ends.entry(named).or_insert(end).clone()
    }

    pub fn patterns(&self, state: DfaState) -> impl Iterator<Item = usize> {
        self.live[state.0].iter().map(|(pattern, _)| *pattern)
    }

    pub fn is_dead(&self, state: DfaState) -> bool {
        self.live[state.0].is_empty()
    }

    fn step(&mut self, state: DfaState, c: char) -> DfaState {
        if self.is_dead(state) {
            return state;
        } else if let Some(known) = self.transitions.get(&(state, c)) {
            return *known;
        }
        let text = c.to_string();
        let moved = self.live[state.0].iter().filter_map(|(pattern, states)| {
            let language = self.globs[*pattern].language();
            Some((*pattern, language.advance(states.clone(), &text)))
                .filter(|(_, it)| language.decided(it) != Some(false))
        });
        let next = self.intern(moved.collect());
        self.transitions.insert((state, c), next);
        next
    }

    fn intern(&mut self, live: Live) -> DfaState {
        *self.interned.entry(live.clone()).or_insert_with(|| {
            self.live.push(live);
            DfaState(self.live.len() - 1)
        })
    }
}
