//! Follows many path patterns down a path, one name at a time.

use std::collections::HashMap;
use std::rc::Rc;

use polc_core::pattern::States;
use polc_core::pattern::path::{self, PathGlob};

/// The patterns that can still match beneath a directory, and how far each has got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Progress(usize);

type Live = Rc<[(usize, States)]>;

pub struct Automaton<'p> {
    globs: Vec<&'p PathGlob>,
    live: Vec<Live>,
    numbers: HashMap<Live, Progress>,
    steps: HashMap<(Progress, char), Progress>,
    ends: HashMap<Progress, (Rc<[usize]>, Progress)>,
}

impl<'p> Automaton<'p> {
    /// Patterns are named by their places in this list.
    pub fn new(globs: Vec<&'p PathGlob>) -> Self {
        Self { globs, live: Vec::new(), numbers: HashMap::new(), steps: HashMap::new(), ends: HashMap::new() }
    }

    /// Each pattern in its own base.
    pub fn start(&mut self, patterns: &[usize]) -> Progress {
        let inside = |pattern: &usize| {
            let (language, base) = (self.globs[*pattern].language(), self.globs[*pattern].base());
            (*pattern, language.advance(language.start(), &path::child(base, "")))
        };
        self.number(patterns.iter().map(inside).collect())
    }

    /// The patterns that match an entry, and the progress of the others beneath it.
    pub fn enter(&mut self, directory: Progress, name: &str) -> (Rc<[usize]>, Progress) {
        let named = name.chars().fold(directory, |progress, c| self.step(progress, c));
        if let Some(known) = self.ends.get(&named) {
            return known.clone();
        }
        let (matched, others): (Vec<_>, Vec<_>) =
            self.live[named.0].iter().cloned().partition(|(at, states)| self.globs[*at].language().accepts(states));
        let others = self.number(others.into());
        let end = (matched.iter().map(|(pattern, _)| *pattern).collect(), self.step(others, '/'));
        self.ends.entry(named).or_insert(end).clone()
    }

    pub fn patterns(&self, progress: Progress) -> impl Iterator<Item = usize> {
        self.live[progress.0].iter().map(|(pattern, _)| *pattern)
    }

    pub fn is_over(&self, progress: Progress) -> bool {
        self.live[progress.0].is_empty()
    }

    fn step(&mut self, progress: Progress, c: char) -> Progress {
        if self.is_over(progress) {
            return progress;
        } else if let Some(known) = self.steps.get(&(progress, c)) {
            return *known;
        }
        let text = c.to_string();
        let moved = self.live[progress.0].iter().filter_map(|(pattern, states)| {
            let language = self.globs[*pattern].language();
            Some((*pattern, language.advance(states.clone(), &text)))
                .filter(|(_, it)| language.decided(it) != Some(false))
        });
        let next = self.number(moved.collect());
        self.steps.insert((progress, c), next);
        next
    }

    fn number(&mut self, live: Live) -> Progress {
        *self.numbers.entry(live.clone()).or_insert_with(|| {
            self.live.push(live);
            Progress(self.live.len() - 1)
        })
    }
}
