//! Propositional connectives. There are only conjunction and negation, as in an and-inverter graph.

use polc_syntax::value::Value;

use super::{Op, Sort, Term};

impl Term {
    pub(crate) fn truth(value: bool) -> Self {
        thread_local! {
            static TRUTHS: [Term; 2] = [Term::node(Op::Not, [Term::node(Op::And, [])]), Term::node(Op::And, [])];
        }
        TRUTHS.with(|truths| truths[usize::from(value)].clone())
    }

    pub(crate) fn is_true(&self) -> bool {
        self.args.is_empty() && self.op == Op::And
    }

    pub(crate) fn is_false(&self) -> bool {
        self.negand().is_some_and(Self::is_true)
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        (self.is_true() || self.is_false()).then(|| self.is_true())
    }

    /// What this is the negation of.
    pub(crate) fn negand(&self) -> Option<&Self> {
        matches!(self.op, Op::Not).then(|| &self.args[0])
    }

    pub(crate) fn not(&self) -> Self {
        self.negand().cloned().unwrap_or_else(|| Self::node(Op::Not, [self.clone()]))
    }

    /// The formula if `value` is true, and otherwise its negation.
    pub(crate) fn signed(&self, value: bool) -> Self {
        if value { self.clone() } else { self.not() }
    }

    pub(crate) fn conjuncts(&self) -> &[Self] {
        if matches!(self.op, Op::And) { &self.args } else { std::slice::from_ref(self) }
    }

    pub(crate) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut conjuncts = Vec::new();
        for part in parts {
            if part.is_false() {
                return part;
            }
            conjuncts.extend_from_slice(part.conjuncts());
        }
        conjuncts.sort_unstable();
        conjuncts.dedup();
        if conjuncts.len() == 1 {
            return conjuncts.swap_remove(0);
        }
        // Unit resolution and subsumption between the conjuncts and those among them that are disjunctions.
        let has = |term: &Self| conjuncts.binary_search(term).is_ok();
        let mut simpler = Vec::new();
        for (index, refuted) in conjuncts.iter().enumerate().filter_map(|(index, it)| Some((index, it.negand()?))) {
            let parts = refuted.conjuncts();
            if parts.iter().any(has) {
                simpler.push((index, Self::all(Vec::from_iter(parts.iter().filter(|part| !has(part)).cloned())).not()));
            } else if parts.len() > 1 && parts.iter().filter_map(Self::negand).any(has) {
                simpler.push((index, Self::truth(true)));
            }
        }
        if simpler.is_empty() {
            return Self::node(Op::And, conjuncts);
        }
        // Each is justified by smaller conjuncts only, so all can be replaced at once.
        simpler.into_iter().for_each(|(index, term)| conjuncts[index] = term);
        Self::all(conjuncts)
    }

    pub(crate) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::all(parts.into_iter().map(|part| part.not())).not()
    }

    /// A disjunction, with the conjuncts that all parts share factored out.
    pub(crate) fn any_factored(parts: &[Self]) -> Self {
        let parts: Vec<&Self> = parts.iter().filter(|part| !part.is_false()).collect();
        let [first, others @ ..] = &parts[..] else { return Self::truth(false) };
        let is_shared = |term: &&Self| others.iter().all(|other| other.conjuncts().binary_search(term).is_ok());
        let shared: Vec<Self> = first.conjuncts().iter().filter(is_shared).cloned().collect();
        let rest = |part: &&Self| {
            Self::all(part.conjuncts().iter().filter(|term| shared.binary_search(term).is_err()).cloned())
        };
        Self::any(parts.iter().map(rest)).and(&Self::all(shared))
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        if self.is_true() || other.is_true() {
            return if self.is_true() { other.clone() } else { self.clone() };
        }
        Self::all([self.clone(), other.clone()])
    }

    pub(crate) fn or(&self, other: &Self) -> Self {
        self.not().and(&other.not()).not()
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        self.and(&other.not())
    }

    pub(crate) fn implies(&self, other: &Self) -> Self {
        self.without(other).not()
    }

    /// If-then-else, for branches of any sort.
    pub(crate) fn select(&self, then: &Self, otherwise: &Self) -> Self {
        if self.is_true() || then == otherwise {
            return then.clone();
        }
        if let Some(opposite) = self.negand() {
            return opposite.select(otherwise, then);
        }
        match then.sort {
            Sort::Bool => self.and(then).or(&otherwise.without(self)),
            Sort::Value(kind) if then.is_constructed_quantity() && otherwise.sort == then.sort => {
                self.select(&then.magnitude(), &otherwise.magnitude()).as_quantity(kind)
            }
            _ => Self::node(Op::If, [self.clone(), then.clone(), otherwise.clone()]),
        }
    }

    /// Equality, for terms of any sort.
    pub(crate) fn same_as(&self, other: &Self) -> Self {
        match self.sort {
            Sort::Bool => self.select(other, &other.not()),
            Sort::Real | Sort::Integer => self.at_most(other).and(&other.at_most(self)),
            Sort::Value(_) => self.equals(other),
        }
    }

    /// The constant, with a formula as a bool and a real as a number.
    pub(crate) fn as_value(&self) -> Option<Value> {
        match &self.op {
            Op::Constant(value) => Some(value.clone()),
            _ => self.as_bool().map(Value::Bool).or_else(|| self.as_real().cloned().map(Value::Number)),
        }
    }

    /// The converse of [`Self::as_value`].
    pub(crate) fn of_sort(sort: Sort, value: Value) -> Self {
        match (sort, value) {
            (Sort::Bool, Value::Bool(value)) => Self::truth(value),
            (Sort::Real | Sort::Integer, Value::Number(number)) => Self::real(number),
            (_, value) => Self::constant(value),
        }
    }
}
