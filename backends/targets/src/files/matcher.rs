//! Matches many path patterns at once with a lazy DFA: the subset construction over the patterns' NFAs, with each
//! transition computed on first use and cached. A name costs one lookup a character, however many patterns there are.

use std::collections::HashMap;
use std::rc::Rc;

use polc_core::pattern::{States, path};
use polc_syntax::limits;

use super::clauses::Clauses;
use super::{LayoutError, Rights};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct State(usize);

/// The patterns that can still match, each with its set of NFA states.
type Live = Rc<[(usize, States)]>;

struct DfaState {
    live: Live,
    verbs: Rights,
    /// The cached transitions, sorted by character.
    next: Vec<(char, State)>,
    at_end_of_name: Option<(State, Rc<[usize]>)>,
}

pub(super) struct Matcher<'a> {
    clauses: &'a Clauses<'a>,
    dfa_states: Vec<DfaState>,
    ids: HashMap<Live, State>,
    steps_left: u64,
}

impl<'a> Matcher<'a> {
    pub fn new(clauses: &'a Clauses<'a>) -> Self {
        Self { clauses, dfa_states: Vec::new(), ids: HashMap::new(), steps_left: limits::SEARCH_STEPS }
    }

    /// The state in which each of these patterns has read its own base.
    pub fn start(&mut self, patterns: &[usize]) -> State {
        let at_base = |pattern: &usize| {
            let glob = self.clauses.patterns[*pattern].glob;
            (*pattern, glob.language().advance(glob.language().start(), path::subject(glob.base())))
        };
        self.intern(patterns.iter().map(at_base).collect())
    }

    pub fn advance(&mut self, state: State, text: &str) -> Result<State, LayoutError> {
        text.chars().try_fold(state, |state, c| self.step(state, c))
    }

    /// At the end of a name: the state without the patterns that match there, and those patterns.
    pub(crate) fn end_name(&mut self, state: State) -> (State, Rc<[usize]>) {
        if let Some(at_end_of_name) = &self.dfa_states[state.0].at_end_of_name {
            return at_end_of_name.clone();
        }
        let accepts = |(pattern, states): &(usize, _)| self.clauses.patterns[*pattern].glob.language().accepts(states);
        let (matched, rest): (Vec<_>, Vec<_>) = self.dfa_states[state.0].live.iter().cloned().partition(accepts);
        let at_end_of_name = (self.intern(rest.into()), matched.iter().map(|(pattern, _)| *pattern).collect());
        self.dfa_states[state.0].at_end_of_name.insert(at_end_of_name).clone()
    }

    pub fn patterns(&self, state: State) -> impl Iterator<Item = usize> {
        self.dfa_states[state.0].live.iter().map(|(pattern, _)| *pattern)
    }

    /// The verbs of the patterns that can still match.
    pub fn verbs(&self, state: State) -> Rights {
        self.dfa_states[state.0].verbs
    }

    fn step(&mut self, state: State, c: char) -> Result<State, LayoutError> {
        let current = &self.dfa_states[state.0];
        let index = match current.next.binary_search_by_key(&c, |(c, _)| *c) {
            Ok(index) => return Ok(current.next[index].1),
            Err(index) => index,
        };
        self.steps_left = self.steps_left.checked_sub(current.live.len() as u64).ok_or(LayoutError::OverBudget)?;
        let text = c.to_string();
        let moved = current.live.iter().filter_map(|(pattern, states)| {
            let language = self.clauses.patterns[*pattern].glob.language();
            let states = language.advance(states.clone(), &text);
            (language.decided(&states) != Some(false)).then_some((*pattern, states))
        });
        let next = self.intern(moved.collect());
        self.dfa_states[state.0].next.insert(index, (c, next));
        Ok(next)
    }

    fn intern(&mut self, live: Live) -> State {
        *self.ids.entry(live).or_insert_with_key(|live| {
            let verbs = live.iter().fold(Rights::NONE, |verbs, (pattern, _)| verbs | self.clauses.of(*pattern).verbs);
            self.dfa_states.push(DfaState { live: live.clone(), verbs, next: Vec::new(), at_end_of_name: None });
            State(self.dfa_states.len() - 1)
        })
    }
}
