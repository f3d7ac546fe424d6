//! Sets of strings, as small nondeterministic automata. Matching and the region search run the same steps.

use std::sync::Arc;

use crate::ranges::Ranges;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Char(char),
    Class(Arc<Ranges>),
    /// Any run of characters, the empty one included, that lacks the given one.
    Run(Option<char>),
    /// Go on both with the next step and with the one this far away.
    Fork(isize),
    Jump(isize),
}

/// An automaton being built. Jumps are relative, so pieces join without adjustment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Steps(Vec<Step>);

impl Steps {
    pub fn text(text: &str) -> Self {
        Self(text.chars().map(Step::Char).collect())
    }

    pub fn of(step: Step) -> Self {
        Self(vec![step])
    }

    pub fn then(mut self, next: Steps) -> Self {
        self.0.extend(next.0);
        self
    }

    pub fn optional(self) -> Self {
        Self::of(Step::Fork(self.length() + 1)).then(self)
    }

    pub fn repeated(self) -> Self {
        let back = Step::Jump(-self.length() - 1);
        self.then(Self::of(back)).optional()
    }

    pub fn either(alternatives: impl IntoIterator<Item = Steps>) -> Self {
        let mut alternatives: Vec<Steps> = alternatives.into_iter().collect();
        let Some(last) = alternatives.pop() else { return Self::of(Step::Class(Arc::default())) };
        let end = alternatives.iter().map(|steps| steps.length() + 2).sum::<isize>() + last.length();
        let mut all = Self::default();
        for steps in alternatives {
            all = all.then(Self::of(Step::Fork(steps.length() + 2))).then(steps);
            all.0.push(Step::Jump(end - all.length()));
        }
        all.then(last)
    }

    /// Any number of parts, each led by the separator.
    pub fn parts(separator: char) -> Self {
        Self(vec![Step::Char(separator), Step::Run(None)]).optional()
    }

    pub fn finish(self) -> Language {
        Language(self.0.into())
    }

    fn length(&self) -> isize {
        self.0.len() as isize
    }
}

impl FromIterator<Steps> for Steps {
    fn from_iter<I: IntoIterator<Item = Steps>>(pieces: I) -> Self {
        pieces.into_iter().fold(Self::default(), Self::then)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Language(Arc<[Step]>);

/// The steps that an automaton may be at, sorted. One past the last step means that it accepts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct States(Vec<usize>);

impl Language {
    pub fn literal(text: &str) -> Self {
        Steps::text(text).finish()
    }

    pub fn matches(&self, text: &str) -> bool {
        // Most candidates differ within the literal start, which needs no state sets.
        let mut characters = text.chars();
        let mut at = 0;
        while let Some(Step::Char(expected)) = self.0.get(at) {
            if characters.next() != Some(*expected) {
                return false;
            }
            at += 1;
        }
        self.accepts(&self.advance(self.settle(vec![at]), characters.as_str()))
    }

    /// The text that every match starts with.
    pub fn literal_prefix(&self) -> String {
        self.0.iter().map_while(|step| if let Step::Char(c) = step { Some(*c) } else { None }).collect()
    }

    /// The text that every match ends with.
    pub fn literal_suffix(&self) -> String {
        let after = |(at, step): (usize, &Step)| match step {
            Step::Char(_) => 0,
            Step::Fork(offset) | Step::Jump(offset) => at.wrapping_add_signed(*offset).max(at + 1),
            Step::Class(_) | Step::Run(_) => at + 1,
        };
        Self(self.0[self.0.iter().enumerate().map(after).max().unwrap_or(0)..].into()).literal_prefix()
    }

    /// Each match of this one, followed by each match of the other.
    #[must_use]
    pub fn followed_by(&self, next: &Language) -> Self {
        Self(self.0.iter().chain(next.0.iter()).cloned().collect())
    }

    /// The only string that matches, if the pattern is plain text.
    pub fn as_literal(&self) -> Option<String> {
        self.0.iter().all(|step| matches!(step, Step::Char(_))).then(|| self.literal_prefix())
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// A measure of what one character can cost.
    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }

    pub fn start(&self) -> States {
        self.settle(vec![0])
    }

    pub fn advance(&self, mut states: States, text: &str) -> States {
        for c in text.chars() {
            if self.verdict(&states).is_some() {
                break;
            }
            states = self.step(&states, c);
        }
        states
    }

    pub(crate) fn step(&self, states: &States, c: char) -> States {
        let moved = states.0.iter().filter_map(|&at| match self.0.get(at)? {
            Step::Char(expected) => (*expected == c).then_some(at + 1),
            Step::Class(class) => class.contains(c.into()).then_some(at + 1),
            Step::Run(barred) => (*barred != Some(c)).then_some(at),
            Step::Fork(_) | Step::Jump(_) => None,
        });
        self.settle(moved.collect())
    }

    pub fn accepts(&self, states: &States) -> bool {
        states.0.last() == Some(&self.0.len())
    }

    /// The answer for every continuation, once no further character can change it.
    pub fn verdict(&self, states: &States) -> Option<bool> {
        let absorbs = |&at: &usize| self.0.get(at) == Some(&Step::Run(None)) && self.accepts(&self.settle(vec![at]));
        if states.0.is_empty() {
            Some(false)
        } else {
            (self.accepts(states) && states.0.iter().any(absorbs)).then_some(true)
        }
    }

    /// The steps that will look at the next character.
    pub(crate) fn waiting<'a>(&'a self, states: &'a States) -> impl Iterator<Item = &'a Step> {
        states.0.iter().filter_map(|at| self.0.get(*at))
    }

    /// Follows every step that takes no character.
    fn settle(&self, mut pending: Vec<usize>) -> States {
        if pending.iter().all(|at| matches!(self.0.get(*at), None | Some(Step::Char(_) | Step::Class(_)))) {
            return States(pending);
        }
        let mut seen = vec![0_u64; self.0.len() / 64 + 1];
        let mut states = Vec::new();
        while let Some(at) = pending.pop() {
            if seen[at / 64] & 1 << (at % 64) != 0 {
                continue;
            }
            seen[at / 64] |= 1 << (at % 64);
            match self.0.get(at) {
                Some(Step::Fork(offset)) => pending.extend([at + 1, at.wrapping_add_signed(*offset)]),
                Some(Step::Jump(offset)) => pending.push(at.wrapping_add_signed(*offset)),
                Some(Step::Run(_)) => {
                    states.push(at);
                    pending.push(at + 1);
                }
                Some(Step::Char(_) | Step::Class(_)) | None => states.push(at),
            }
        }
        states.sort_unstable();
        States(states)
    }
}
