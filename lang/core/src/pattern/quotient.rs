//! The left and right quotients of a language by one text.

use super::Language;
use super::nfa::{self, Transition};

impl Language {
    /// The texts `t` such that `prefix + t` matches: the Brzozowski derivative.
    #[must_use]
    pub fn after_prefix(&self, prefix: &str) -> Self {
        let reached = self.advance(self.start(), prefix);
        // A new start state leads to each state that the prefix reaches.
        let start = self.size() + 1;
        nfa::language(start, |at| {
            if at == start { reached.iter().map(Transition::Epsilon).collect() } else { nfa::transitions(self, at) }
        })
    }

    /// The texts `t` such that `t + suffix` matches.
    #[must_use]
    pub fn before_suffix(&self, suffix: &str) -> Self {
        let accepting = self.states_accepting(suffix);
        nfa::language(0, |at| {
            let mut transitions = if at < self.size() { nfa::transitions(self, at) } else { Vec::new() };
            transitions.extend(accepting.binary_search(&at).is_ok().then_some(Transition::Accept));
            transitions
        })
    }

    /// The sorted states that accept a text without a first epsilon transition, by simulating the reversed NFA.
    fn states_accepting(&self, text: &str) -> Vec<usize> {
        let (mut epsilon_sources, mut reads) = (vec![Vec::new(); self.size() + 1], Vec::new());
        for from in 0..self.size() {
            for transition in nfa::transitions(self, from) {
                match transition {
                    Transition::Accept => {}
                    Transition::Epsilon(to) => epsilon_sources[to].push(from),
                    Transition::Read(class, to) => reads.push((from, class, to)),
                }
            }
        }
        text.chars().rev().fold(vec![self.size()], |mut pending, c| {
            let mut closure = vec![false; self.size() + 1];
            while let Some(at) = pending.pop() {
                if !std::mem::replace(&mut closure[at], true) {
                    pending.extend(&epsilon_sources[at]);
                }
            }
            let taken = reads.iter().filter(|(_, class, to)| closure[*to] && class.contains(c.into()));
            taken.map(|(from, ..)| *from).collect()
        })
    }
}
