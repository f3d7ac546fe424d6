//! The preimage of a language under [`str::to_lowercase`].
//!
//! Lower-casing maps one character to one, with two exceptions: `İ` becomes `i` and a combining dot, and `Σ` becomes `σ`
//! or `ς` by its context. So it is a finite transducer, and the preimage is its product with the NFA.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

use super::final_sigma::Context;
use super::nfa::{self, Transition};
use super::{Language, Step};
use crate::ranges::Ranges;

const DOTTED_I: char = '\u{130}';
const COMBINING_DOT: char = '\u{307}';

/// No later plane has letters with case.
const LAST_CASED: char = '\u{1ffff}';

/// Tracking the context of `Σ` copies each step several times, with classes of hundreds of ranges.
const MOST_STEPS_WITH_CONTEXT: usize = 4_096;

/// Each character that becomes one other character, with that one. `Σ` is listed with `σ`.
static MAPPINGS: LazyLock<Vec<(char, char)>> = LazyLock::new(|| {
    let mapping = |c: char| c.to_lowercase().next().filter(|lower| *lower != c).map(|lower| (c, lower));
    ('\0'..=LAST_CASED).filter(|c| *c != DOTTED_I).filter_map(mapping).collect()
});

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    at: usize,
    /// Whether the NFA has read the `i` of an `İ`, and has yet to read its dot.
    awaits_dot: bool,
    /// `None` if no step tells `σ` from `ς`.
    context: Option<Context>,
}

impl Language {
    /// The texts that match once they are in lower case. `None` only for a very large NFA that tells `σ` from `ς`.
    pub fn lowercase_preimage(&self) -> Option<Self> {
        let context = self.steps().iter().any(tells_sigmas_apart).then(Context::default);
        if context.is_some() && self.size() > MOST_STEPS_WITH_CONTEXT {
            return None;
        }
        let mut preimages = Preimages::default();
        Some(nfa::language(State { at: 0, awaits_dot: false, context }, |state| {
            let mut product = Vec::new();
            for transition in nfa::transitions(self, state.at) {
                match transition {
                    Transition::Accept => {
                        let may_end = !state.awaits_dot && state.context.is_none_or(Context::may_end);
                        product.extend(may_end.then_some(Transition::Accept));
                    }
                    Transition::Epsilon(at) => product.push(Transition::Epsilon(State { at, ..state })),
                    Transition::Read(class, at) if state.awaits_dot => {
                        let next = Transition::Epsilon(State { at, awaits_dot: false, ..state });
                        product.extend(class.contains(COMBINING_DOT.into()).then_some(next));
                    }
                    Transition::Read(class, to) => product.extend(preimages.reads(state, &class, to)),
                }
            }
            product
        }))
    }
}

fn tells_sigmas_apart(step: &Step) -> bool {
    match step {
        Step::Char(c) | Step::Run(Some(c)) => matches!(c, 'σ' | 'ς'),
        Step::Class(class) => class.contains('σ'.into()) != class.contains('ς'.into()),
        Step::Run(None) | Step::Fork(_) | Step::Jump(_) => false,
    }
}

/// Memoises [`preimage`].
#[derive(Default)]
struct Preimages(HashMap<(Arc<Ranges>, bool), Arc<Ranges>>);

impl Preimages {
    /// The product's transitions for one transition of the NFA on a class.
    fn reads(&mut self, from: State, class: &Arc<Ranges>, to: usize) -> Vec<Transition<State>> {
        let is_loop = to == from.at;
        let whole = self.0.entry((class.clone(), is_loop)).or_insert_with(|| preimage(class, is_loop).into());
        let mut reads = Vec::new();
        let mut add = |characters: &Arc<Ranges>, to: State| match from.context {
            None => reads.push(Transition::Read(characters.clone(), to)),
            Some(context) => reads.extend(context.split(characters).map(|(characters, context)| {
                Transition::Read(characters.into(), State { context: Some(context), ..to })
            })),
        };
        add(whole, State { at: to, ..from });
        // A loop that reads the dot too has `İ` in its own preimage, so here the dot is left to a later step.
        if class.contains('i'.into()) {
            add(&Ranges::one(DOTTED_I.into()).into(), State { at: from.at + 1, awaits_dot: true, ..from });
        }
        let sigmas = from.context.into_iter().flat_map(Context::sigmas);
        reads.extend(sigmas.filter(|(lower, _)| class.contains((*lower).into())).map(|(_, context)| {
            Transition::Read(Ranges::one('Σ'.into()).into(), State { at: to, context: Some(context), ..from })
        }));
        reads
    }
}

/// The characters whose lower case is one character of the class, or for a loop any number of them.
fn preimage(class: &Ranges, is_loop: bool) -> Ranges {
    let has = |c: char| class.contains(c.into());
    let dotted_i = (DOTTED_I, is_loop && has('i') && has(COMBINING_DOT));
    let (mut added, mut removed) = (Vec::new(), Vec::new());
    for (c, belongs) in MAPPINGS.iter().map(|(c, lower)| (*c, has(*lower))).chain([dotted_i]) {
        if belongs != has(c) {
            if belongs { &mut added } else { &mut removed }.push((c.into(), c.into()));
        }
    }
    class.without(&Ranges::from_iter(removed)).iter().chain(added).collect()
}
