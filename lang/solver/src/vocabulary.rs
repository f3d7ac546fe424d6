//! The interned terms, definitions and patterns that the formulas of several policies share.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::rc::Rc;

use polc_core::pattern::Language;
use polc_core::policy::Verb;
use polc_core::region::Region;
use polc_syntax::value::Value;

use super::predicate::Predicate;
use super::term::{Head, Term};

/// The tools and the arguments for which a policy takes `null` for absent.
pub(crate) type Optionals = Vec<(Language, String)>;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Definition {
    pub facts: Vec<Vec<Value>>,
    pub clauses: Vec<Term>,
    /// For a recursive relation: the facts and clauses of each relation in its cycle.
    pub cycle: Vec<Member>,
}

/// A relation's name, facts and clauses.
pub type Member = (Rc<str>, Vec<Vec<Value>>, Vec<Term>);

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    Texts(Language),
    Paths(Region),
    /// A regular expression that no search can walk.
    Opaque(String),
}

/// The requests that a statement matches in a block. `None` is the top level.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Matched {
    pub block: Option<Predicate>,
    pub verbs: Vec<Verb>,
    pub region: Region,
}

/// Interns values: gives equal values one number.
pub(crate) struct Interner<T>(RefCell<Numbered<T>>);

type Numbered<T> = (Vec<Rc<T>>, HashMap<Rc<T>, usize>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Eq + Hash> Interner<T> {
    pub fn number(&self, thing: T) -> usize {
        let (things, numbers) = &mut *self.0.borrow_mut();
        *numbers.entry(Rc::new(thing)).or_insert_with_key(|thing| {
            things.push(thing.clone());
            things.len() - 1
        })
    }

    pub fn get(&self, number: usize) -> Rc<T> {
        self.0.borrow().0[number].clone()
    }
}

/// What the formulas of several policies share, so that they can be compared.
#[derive(Default)]
pub struct Vocabulary {
    pub(super) definitions: Interner<Definition>,
    pub(super) patterns: Interner<Pattern>,
    /// One pattern of a `label` statement, with its name and guard.
    pub(super) labels: Interner<(String, Matched, Option<Term>)>,
    pub(super) labellings: Interner<BTreeSet<usize>>,
    /// What a limit counts, and over how many seconds.
    pub(super) counters: Interner<(Matched, Option<u32>)>,
    pub(super) unknowns: Interner<Term>,
    pub(super) optionals: Interner<Optionals>,
    /// The unknowns that are never an error.
    pub(super) total: RefCell<BTreeSet<usize>>,
    pub(super) implications: RefCell<HashMap<(usize, usize), bool>>,
}

impl Vocabulary {
    /// Whether some part of the term is such, here or in a relation that it reads.
    pub(super) fn reaches(&self, term: &Term, is_such: &mut impl FnMut(&Term) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![term.clone()], BTreeSet::new());
        while let Some(term) = pending.pop() {
            for part in term.descendants() {
                if is_such(part) {
                    return true;
                }
                if let Some(Head::Defined(number)) = part.head()
                    && seen.insert(*number)
                {
                    let definition = self.definitions.get(*number);
                    let of_cycle = definition.cycle.iter().flat_map(|(.., clauses)| clauses);
                    pending.extend(definition.clauses.iter().chain(of_cycle).cloned());
                }
            }
        }
        false
    }
}
