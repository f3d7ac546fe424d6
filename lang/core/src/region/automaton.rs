//! A pattern's automaton, made deterministic only as far as searches walk it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use crate::pattern::{Language, States, Step};
use crate::ranges::Ranges;

/// Patterns of this size, such as those on commands, are costly to step and recur in search after search.
const WORTH_KEEPING: usize = 200;
const MOST_STATES_KEPT: usize = 100_000;

pub struct Automaton {
    language: Language,
    states: Vec<State>,
    places: HashMap<States, usize>,
}

pub struct State {
    members: States,
    pub accepts: bool,
    /// The answer for every continuation, once no further character can change it.
    pub verdict: Option<bool>,
    /// The characters and the classes that it tells apart from the rest.
    pub named: Vec<char>,
    pub classes: Vec<Arc<Ranges>>,
    /// What one step costs. It does not depend on what is cached, so neither does the outcome of a search.
    pub weight: usize,
    next: Vec<(char, usize)>,
}

thread_local! {
    static KEPT: RefCell<HashMap<Language, Rc<RefCell<Automaton>>>> = RefCell::default();
}

impl Automaton {
    /// Its start is state 0.
    pub fn of(language: &Language) -> Rc<RefCell<Self>> {
        let new = || {
            let mut automaton = Self { language: language.clone(), states: Vec::new(), places: HashMap::default() };
            automaton.place(language.start());
            Rc::new(RefCell::new(automaton))
        };
        if language.size() < WORTH_KEEPING {
            return new();
        }
        KEPT.with_borrow_mut(|kept| {
            if !kept.contains_key(language)
                && kept.values().map(|kept| 100 + kept.borrow().states.len()).sum::<usize>() > MOST_STATES_KEPT
            {
                kept.clear();
            }
            kept.entry(language.clone()).or_insert_with(new).clone()
        })
    }

    pub fn state(&self, place: usize) -> &State {
        &self.states[place]
    }

    pub fn step(&mut self, from: usize, c: char) -> usize {
        self.states[from]
            .next
            .binary_search_by_key(&c, |(c, _)| *c)
            .map(|at| self.states[from].next[at].1)
            .unwrap_or_else(|at| {
                let to = self.place(self.language.step(&self.states[from].members, c));
                self.states[from].next.insert(at, (c, to));
                to
            })
    }

    fn place(&mut self, members: States) -> usize {
        if let Some(place) = self.places.get(&members) {
            return *place;
        }
        let (mut named, mut classes, mut weight) = (Vec::new(), Vec::new(), 1);
        for step in self.language.waiting(&members) {
            weight += 1;
            match step {
                Step::Char(c) | Step::Run(Some(c)) => named.push(*c),
                Step::Class(class) => classes.push(class.clone()),
                Step::Run(None) | Step::Fork(_) | Step::Jump(_) => {}
            }
        }
        named.sort_unstable();
        named.dedup();
        let (accepts, verdict) = (self.language.accepts(&members), self.language.decided(&members));
        self.places.insert(members.clone(), self.states.len());
        self.states.push(State { members, accepts, verdict, named, classes, weight, next: Vec::new() });
        self.states.len() - 1
    }
}
