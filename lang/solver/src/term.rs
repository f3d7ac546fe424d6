//! Conditions as canonical terms, free of their policy: no spans, no names of variables or relations, no order of
//! literals. Two equal terms mean the same, in whichever policy they stand.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::rc::Rc;

use polc_core::policy::{Aggregator, Arithmetic, Builtin, Comparison, Conversion, Expr, Function, Input, TextTest};
use polc_syntax::value::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    Constant(Value),
    Variable(usize),
    Input(Input),
    /// A variable that is given one value for the whole condition, as an argument is.
    Free(usize),
    Node(Head, Rc<[Term]>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Head {
    /// The three whose parts have no order.
    All,
    Any,
    Set,
    /// A conjunction whose meaning depends on the policy's optional arguments, with their index in
    /// [`Vocabulary::optionals`].
    AllUnder(usize),
    Not,
    Builtin(Builtin),
    /// `labeled` or `tainted`, with the index of its labels' statements in [`Vocabulary::labellings`].
    Labelled(Builtin, usize),
    /// An index into [`Vocabulary::definitions`].
    Defined(usize),
    /// A relation of the cycle that is being defined, or one that a label reads and that reads labels.
    Recursive(Rc<str>),
    /// Its head as a list, and its body.
    Clause,
    Compare(Comparison),
    Bind,
    In,
    /// An index into [`Vocabulary::patterns`].
    Pattern(usize),
    Computed(TextTest),
    Has,
    /// Its result, value, order, body, hidden variables and groups.
    Aggregate(Aggregator),
    List,
    Index,
    Negate,
    Binary(Arithmetic),
    Call(Function),
    Convert(Conversion),
}

impl Term {
    pub fn node(head: Head, parts: impl IntoIterator<Item = Term>) -> Self {
        Self::Node(head, parts.into_iter().collect())
    }

    pub fn parts(&self) -> &[Term] {
        if let Self::Node(_, parts) = self { parts } else { &[] }
    }

    pub fn head(&self) -> Option<&Head> {
        if let Self::Node(head, _) = self { Some(head) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Constant(Value::Text(text)) = self { Some(text) } else { None }
    }

    /// Itself and all within it, outermost first.
    pub fn descendants(&self) -> impl Iterator<Item = &Term> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|term| pending.extend(term.parts().iter().rev())))
    }

    /// With repeats.
    pub fn variables(&self) -> impl Iterator<Item = usize> {
        self.descendants().filter_map(|term| if let Self::Variable(variable) = term { Some(*variable) } else { None })
    }

    /// Replaces the outermost terms for which `replace` has another.
    pub fn rewritten(&self, replace: &mut impl FnMut(&Term) -> Option<Term>) -> Self {
        replace(self).unwrap_or_else(|| match self {
            Self::Node(head, parts) => Self::node(head.clone(), parts.iter().map(|part| part.rewritten(replace))),
            leaf => leaf.clone(),
        })
    }

    pub(crate) fn with_variables(&self, values: &HashMap<usize, Term>) -> Self {
        self.rewritten(&mut |term| {
            if let Self::Variable(variable) = term { values.get(variable).cloned() } else { None }
        })
    }

    /// The same for most terms that differ only in the order of literals and the names of variables.
    pub(crate) fn canonical(&self) -> Self {
        let blind =
            |term: &Term| term.rewritten(&mut |term| matches!(term, Self::Variable(_)).then_some(Self::Variable(0)));
        let ordered = self.sorted(&blind);
        let mut numbers = HashMap::new();
        for variable in ordered.variables() {
            let next = Self::Variable(numbers.len());
            numbers.entry(variable).or_insert(next);
        }
        ordered.with_variables(&numbers).sorted(&Term::clone)
    }

    fn sorted(&self, key: &impl Fn(&Term) -> Term) -> Self {
        let Self::Node(head, parts) = self else { return self.clone() };
        let mut parts: Vec<Term> = parts.iter().map(|part| part.sorted(key)).collect();
        let is_equality = matches!(head, Head::Compare(comparison) if comparison.is_equality());
        if is_equality || matches!(head, Head::All | Head::Any | Head::Set | Head::Bind) {
            parts.sort_by_cached_key(key);
        }
        Self::node(head.clone(), parts)
    }
}

pub fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().collect()
}

pub fn expression(expr: &Expr) -> Term {
    let head = match expr {
        Expr::Constant(value) => return Term::Constant(value.clone()),
        Expr::Variable(variable) => return Term::Variable(*variable),
        Expr::Input(input) => return Term::Input(*input),
        Expr::List(_) => Head::List,
        Expr::Index(..) => Head::Index,
        Expr::Negate(_) => Head::Negate,
        Expr::Binary(_, operator, _) => Head::Binary(*operator),
        Expr::Call(function, _) => Head::Call(*function),
        Expr::Convert(conversion, _) => Head::Convert(*conversion),
    };
    Term::node(head, expr.operands().into_iter().map(expression))
}
