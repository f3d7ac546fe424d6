//! Boolean formulas that fold their constants as they are built.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Logic<A> {
    Const(bool),
    Atom(A),
    Not(Arc<Logic<A>>),
    All(Arc<[Logic<A>]>),
    Any(Arc<[Logic<A>]>),
}

impl<A: Clone> Logic<A> {
    pub const TRUE: Self = Self::Const(true);
    pub const FALSE: Self = Self::Const(false);

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, true, Self::All)
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, false, Self::Any)
    }

    fn join(parts: impl IntoIterator<Item = Self>, neutral: bool, node: fn(Arc<[Self]>) -> Self) -> Self {
        let mut kept = Vec::new();
        for part in parts {
            match part {
                Self::Const(value) if value == neutral => {}
                Self::Const(_) => return part,
                _ => kept.push(part),
            }
        }
        if kept.len() > 1 { node(kept.into()) } else { kept.pop().unwrap_or(Self::Const(neutral)) }
    }

    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        Self::all([self.clone(), other.clone()])
    }

    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        Self::any([self.clone(), other.clone()])
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        self.and(&other.negated())
    }

    #[must_use]
    pub fn negated(&self) -> Self {
        match self {
            Self::Const(value) => Self::Const(!value),
            Self::Not(inner) => Self::clone(inner),
            _ => Self::Not(Arc::new(self.clone())),
        }
    }

    pub fn constant(&self) -> Option<bool> {
        if let Self::Const(value) = self { Some(*value) } else { None }
    }

    /// Puts a formula in the place of each atom.
    pub(crate) fn substitute<B: Clone>(&self, replace: &mut impl FnMut(&A) -> Logic<B>) -> Logic<B> {
        match self {
            Self::Const(value) => Logic::Const(*value),
            Self::Atom(atom) => replace(atom),
            Self::Not(inner) => inner.substitute(replace).negated(),
            Self::All(parts) => Logic::all(parts.iter().map(|part| part.substitute(replace))),
            Self::Any(parts) => Logic::any(parts.iter().map(|part| part.substitute(replace))),
        }
    }

    /// What is left to decide once some atoms are known.
    #[must_use]
    pub(crate) fn assume(&self, mut known: impl FnMut(&A) -> Option<bool>) -> Self {
        self.substitute(&mut |atom| known(atom).map_or_else(|| Self::Atom(atom.clone()), Self::Const))
    }

    pub fn holds(&self, truth: &impl Fn(&A) -> bool) -> bool {
        match self {
            Self::Const(value) => *value,
            Self::Atom(atom) => truth(atom),
            Self::Not(inner) => !inner.holds(truth),
            Self::All(parts) => parts.iter().all(|part| part.holds(truth)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(truth)),
        }
    }

    /// Every atom, from left to right, with repeats.
    pub fn atoms(&self) -> Vec<&A> {
        let mut atoms = Vec::new();
        let mut pending = vec![self];
        while let Some(formula) = pending.pop() {
            match formula {
                Self::Const(_) => {}
                Self::Atom(atom) => atoms.push(atom),
                Self::Not(inner) => pending.push(inner),
                Self::All(parts) | Self::Any(parts) => pending.extend(parts.iter().rev()),
            }
        }
        atoms
    }
}
