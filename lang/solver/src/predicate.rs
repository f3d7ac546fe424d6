//! The atoms of formulas.

use std::rc::Rc;

use polc_core::logic::Logic;
use polc_core::pattern::Language;
use polc_core::policy::{Comparison, Input, Verb};
use polc_core::region::Atom;
use polc_syntax::value::{Number, Value};

use super::term::{Head, Term};

pub type Formula = Logic<Predicate>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    /// A constraint on the request's own fields.
    Field(Atom),
    /// A constraint on a command that the request's command starts in turn. Stands only within [`Predicate::Exists`].
    Launched(Atom),
    /// The session's task, if it has one.
    Task(Option<Rc<str>>),
    /// The request is made by one of these tools, and not by the agent itself.
    Runner(Language),
    /// A set of [`Sort`]s.
    Is(Slot, u16),
    Text(Slot, Language),
    /// How a number or a time compares with this one.
    Amount(Slot, Comparison, Number),
    Whole(Slot),
    /// The call has no arguments but these.
    OnlyArguments(Rc<[String]>),
    /// A constraint on the request of this verb whose operand is this text.
    Derived(Slot, Verb, Rc<Predicate>),
    /// That text is no operand for the verb, or is a script with further parts that are refused.
    Malformed(Slot, Verb),
    /// An uninterpreted predicate, by its index in the vocabulary, is true or is false. If it is neither, it is an
    /// error.
    Unknown(usize, bool),
    /// This holds for some value of each repeated query name, or for some command that is started in turn.
    Exists(Rc<Formula>),
}

/// A value that conditions read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub root: Root,
    /// A field's name, or `None` for an item of a list. One item stands for all, since a single one can show what any
    /// list can.
    pub steps: Rc<[Option<Rc<str>>]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Root {
    Input(Input),
    Free(usize),
    /// How many requests a limit has counted.
    Counter(usize),
}

/// What a slot holds. A search tries them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Absent,
    Text,
    Number,
    False,
    True,
    List,
    Object,
    Null,
    /// A time, a duration or an event, none of which is JSON.
    Other,
}

impl Sort {
    pub const ALL: [Sort; 9] = {
        use Sort::*;
        [Absent, Text, Number, False, True, List, Object, Null, Other]
    };
}

impl Slot {
    pub fn new(root: Root) -> Self {
        Self { root, steps: Rc::new([]) }
    }

    pub fn argument(name: &str) -> Self {
        Self::new(Root::Input(Input::Args)).child(Some(name))
    }

    /// The slot that an expression such as `args.a.b` names.
    pub fn of(term: &Term) -> Option<Self> {
        match (term, term.parts()) {
            (Term::Input(input), _) if input.syscall_argument().is_none() => Some(Self::new(Root::Input(*input))),
            (Term::Free(variable), _) => Some(Self::new(Root::Free(*variable))),
            (Term::Node(Head::Index, _), [base, key]) => Some(Self::of(base)?.child(Some(key.as_text()?))),
            _ => None,
        }
    }

    #[must_use]
    pub fn child(&self, step: Option<&str>) -> Self {
        Self { root: self.root, steps: self.steps.iter().cloned().chain([step.map(Rc::from)]).collect() }
    }

    pub fn parent(&self) -> Option<Self> {
        self.steps.split_last().map(|(_, steps)| Self { root: self.root, steps: steps.into() })
    }

    pub(crate) fn is_query(&self) -> bool {
        self.root == Root::Input(Input::Query)
    }

    /// The sorts that it can hold under any policy.
    pub fn possible(&self) -> u16 {
        use Sort::*;
        bits(match (self.root, self.steps.len()) {
            (Root::Input(Input::Args | Input::Query), 0) => &[Object],
            (Root::Input(Input::Args), _) => &Sort::ALL[..Other as usize],
            (Root::Input(Input::Query), 1) => &[Absent, Text],
            (Root::Input(Input::Agent), 0) => &[Text],
            (Root::Input(Input::Now), 0) => &[Other],
            (Root::Counter(_), _) => &[Number],
            (Root::Free(_), 0) => &Sort::ALL[1..],
            (Root::Free(_), _) => &Sort::ALL,
            (Root::Input(_), _) => &[Absent],
        })
    }

    pub fn is(&self, sorts: &[Sort]) -> Formula {
        self.is_among(bits(sorts))
    }

    /// The same for a set of sorts as bits.
    pub fn is_among(&self, sorts: u16) -> Formula {
        match sorts & self.possible() {
            0 => Formula::FALSE,
            sorts if sorts == self.possible() => Formula::TRUE,
            sorts => Formula::Atom(Predicate::Is(self.clone(), sorts)),
        }
    }

    pub(crate) fn is_present(&self) -> Formula {
        self.is(&[Sort::Absent]).negated()
    }

    pub(crate) fn text_in(&self, texts: &Language) -> Formula {
        Formula::Atom(Predicate::Text(self.clone(), texts.clone()))
    }

    pub fn amount(&self, comparison: Comparison, bound: impl Into<Number>) -> Formula {
        Formula::Atom(Predicate::Amount(self.clone(), comparison, bound.into()))
    }

    /// That it holds this very value. `None` for a list or an object, which a formula sees only parts of.
    pub fn holds(&self, value: Option<&Value>) -> Option<Formula> {
        Some(match value {
            None => self.is(&[Sort::Absent]),
            Some(Value::Null) => self.is(&[Sort::Null]),
            Some(Value::Bool(truth)) => self.is(&[if *truth { Sort::True } else { Sort::False }]),
            Some(Value::Text(text)) => self.is(&[Sort::Text]).and(&self.text_in(&Language::literal(text))),
            Some(Value::Number(number)) => {
                self.is(&[Sort::Number]).and(&self.amount(Comparison::Equal, number.clone()))
            }
            Some(_) => return None,
        })
    }

    /// All file verbs read their operand alike, and `under` does too.
    pub fn derived(&self, verb: Verb, atom: Predicate) -> Formula {
        Formula::Atom(Predicate::Derived(self.clone(), reading(verb), Rc::new(atom)))
    }

    pub fn malformed(&self, verb: Verb) -> Formula {
        Formula::Atom(Predicate::Malformed(self.clone(), reading(verb)))
    }
}

fn reading(verb: Verb) -> Verb {
    if verb.is_file() || verb == Verb::Socket { Verb::Read } else { verb }
}

fn bits(sorts: &[Sort]) -> u16 {
    sorts.iter().fold(0, |bits, sort| bits | 1 << *sort as u16)
}

impl From<Atom> for Predicate {
    fn from(atom: Atom) -> Self {
        Self::Field(atom)
    }
}

/// The operations on a [`Formula`] that know of existential quantifiers.
pub(super) trait Quantified {
    fn exists(&self) -> Formula;

    /// Like [`Logic::substitute`], but also within [`Predicate::Exists`]. An atom for which there is no replacement
    /// stays.
    fn rewritten(&self, replace: &mut impl FnMut(&Predicate) -> Option<Formula>) -> Formula;

    /// Every atom, those within others included.
    fn facts(&self) -> Vec<&Predicate>;
}

impl Quantified for Formula {
    fn exists(&self) -> Self {
        self.constant().map_or_else(|| Self::Atom(Predicate::Exists(Rc::new(self.clone()))), Self::Const)
    }

    fn rewritten(&self, replace: &mut impl FnMut(&Predicate) -> Option<Formula>) -> Self {
        self.substitute(&mut |atom| match atom {
            Predicate::Exists(inner) => inner.rewritten(replace).exists(),
            _ => replace(atom).unwrap_or_else(|| Self::Atom(atom.clone())),
        })
    }

    fn facts(&self) -> Vec<&Predicate> {
        let mut facts = self.atoms();
        let mut next = 0;
        while let Some(atom) = facts.get(next) {
            if let Predicate::Exists(inner) = atom {
                facts.extend(inner.atoms());
            }
            next += 1;
        }
        facts
    }
}

/// When a condition is true and when it is false. Where it is neither, it is an error.
#[derive(Clone, Debug)]
pub struct Truth {
    pub yes: Formula,
    pub no: Formula,
}

impl Truth {
    pub const TRUE: Self = Self { yes: Formula::TRUE, no: Formula::FALSE };
    pub const FALSE: Self = Self { yes: Formula::FALSE, no: Formula::TRUE };
    pub(crate) const ERROR: Self = Self { yes: Formula::FALSE, no: Formula::FALSE };

    /// A test that is an error unless `defined` holds.
    pub(super) fn when(defined: &Formula, test: &Formula) -> Self {
        Self { yes: defined.and(test), no: defined.without(test) }
    }

    pub(super) fn all(parts: impl IntoIterator<Item = Truth>) -> Self {
        let (yes, no): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.yes, part.no)).unzip();
        Self { yes: Formula::all(yes), no: Formula::any(no) }
    }

    pub(super) fn any(parts: impl IntoIterator<Item = Truth>) -> Self {
        Self::all(parts.into_iter().map(Self::negated)).negated()
    }

    pub(super) fn negated(self) -> Self {
        Self { yes: self.no, no: self.yes }
    }

    /// This one where `choice` holds, and the other elsewhere.
    pub(super) fn or_else(&self, choice: &Formula, other: &Truth) -> Self {
        let pick = |this: &Formula, other: &Formula| choice.and(this).or(&other.without(choice));
        Self { yes: pick(&self.yes, &other.yes), no: pick(&self.no, &other.no) }
    }

    pub fn error(&self) -> Formula {
        if self.no == self.yes.negated() { Formula::FALSE } else { self.yes.or(&self.no).negated() }
    }
}
