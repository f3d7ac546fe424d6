//! From an NFA to a regular expression, by state elimination.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::{Language, Step};
use polc_core::ranges::Ranges;

use super::script::Script;
use super::syntax::{self, LAST_CHARACTER, call, joined};

const EMPTY_TEXT: &str = "(str.to_re \"\")";

#[derive(Clone, PartialEq)]
enum Factor {
    Char(char),
    Expression(String),
}

/// A concatenation.
type Label = Vec<Factor>;

/// A generalised NFA: at most one edge leads from one state to another, and it is labelled with an expression.
struct Graph<'s> {
    script: &'s mut Script,
    outgoing: Vec<BTreeMap<usize, Label>>,
    incoming: Vec<BTreeSet<usize>>,
}

pub(super) fn of_language(language: &Language, script: &mut Script) -> String {
    let (accept, start) = (language.size(), language.size() + 1);
    let (outgoing, incoming) = (vec![BTreeMap::new(); start + 1], vec![BTreeSet::new(); start + 1]);
    let mut graph = Graph { script, outgoing, incoming };
    graph.connect(start, 0, Vec::new());
    for (at, step) in language.steps().iter().enumerate() {
        let factor = match step {
            Step::Char(c) => Factor::Char(*c),
            Step::Class(class) => Factor::Expression(of_class(class, graph.script)),
            Step::Run(None) => Factor::Expression("re.all".to_owned()),
            Step::Run(Some(barred)) => {
                let others = Ranges::one((*barred).into()).complement();
                Factor::Expression(call("re.*", [of_class(&others, graph.script)]))
            }
            Step::Fork(offset) | Step::Jump(offset) => {
                graph.connect(at, at.wrapping_add_signed(*offset), Vec::new());
                if matches!(step, Step::Fork(_)) {
                    graph.connect(at, at + 1, Vec::new());
                }
                continue;
            }
        };
        graph.connect(at, at + 1, vec![factor]);
    }
    // The state that adds the fewest edges goes first, which keeps the expression small.
    let mut queue: BTreeSet<_> = (0..accept).map(|state| (graph.cost(state), state)).collect();
    while let Some((_, state)) = queue.pop_first() {
        let neighbours = graph.incoming[state].iter().chain(graph.outgoing[state].keys());
        let waiting = Vec::from_iter(neighbours.copied().filter(|it| queue.remove(&(graph.cost(*it), *it))));
        graph.eliminate(state);
        queue.extend(waiting.into_iter().map(|it| (graph.cost(it), it)));
    }
    graph.outgoing[start].remove(&accept).map_or_else(|| "re.none".to_owned(), |label| graph.written(&label))
}

/// No text of polc's has a surrogate, so those are treated like the next character.
fn of_class(class: &Ranges, script: &mut Script) -> String {
    let (surrogates, alphabet) = (Ranges::between(0xd800, 0xdfff), Ranges::between(0, LAST_CHARACTER.into()));
    let whole = if class.contains(0xe000) { class.union(&surrogates) } else { class.without(&surrogates) };
    let class = whole.intersection(&alphabet);
    script.lacks_characters |= class.is_empty() && !whole.is_empty();
    if class == alphabet {
        return "re.allchar".to_owned();
    }
    let range = |(first, last): (u128, u128)| match [first, last].map(|code| syntax::string([code as u32])) {
        [only, _] if first == last => call("str.to_re", [only]),
        ends => call("re.range", ends),
    };
    script.share(&[], "RegLan", joined("re.union", "re.none", class.iter().map(range)))
}

impl Graph<'_> {
    fn cost(&self, state: usize) -> usize {
        self.incoming[state].len() * self.outgoing[state].len()
    }

    fn connect(&mut self, from: usize, to: usize, label: Label) {
        let label = match self.outgoing[from].remove(&to) {
            Some(other) if other != label => {
                let union = match (&other[..], &label[..]) {
                    ([], only) | (only, []) => call("re.opt", [self.written(only)]),
                    _ => call("re.union", [self.written(&other), self.written(&label)]),
                };
                vec![Factor::Expression(self.script.share(&[], "RegLan", union))]
            }
            _ => label,
        };
        self.outgoing[from].insert(to, label);
        self.incoming[to].insert(from);
    }

    fn eliminate(&mut self, state: usize) {
        let mut leaving = std::mem::take(&mut self.outgoing[state]);
        let repeated = leaving.remove(&state).map(|label| Factor::Expression(call("re.*", [self.written(&label)])));
        for from in std::mem::take(&mut self.incoming[state]) {
            let Some(arriving) = self.outgoing[from].remove(&state) else { continue };
            for (to, label) in &leaving {
                self.connect(from, *to, [&arriving, repeated.as_slice(), label].concat());
            }
        }
        leaving.keys().for_each(|to| _ = self.incoming[*to].remove(&state));
    }

    fn written(&mut self, label: &[Factor]) -> String {
        let runs = label.chunk_by(|a, b| matches!((a, b), (Factor::Char(_), Factor::Char(_))));
        let factors = runs.map(|run| match run {
            [Factor::Expression(expression)] => expression.clone(),
            _ => {
                let characters = run.iter().filter_map(|it| if let Factor::Char(c) = it { Some(c) } else { None });
                call("str.to_re", [self.script.string(&String::from_iter(characters))])
            }
        });
        let concatenation = joined("re.++", EMPTY_TEXT, factors);
        self.script.share(&[], "RegLan", concatenation)
    }
}
