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

    /// The same formula over a wider type of atom.
    pub fn of<B: Clone + Into<A>>(formula: &Logic<B>) -> Self {
        formula.substitute(&mut |atom| Self::Atom(atom.clone().into()))
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, true, Self::All)
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, false, Self::Any)
    }

    fn join(parts: impl IntoIterator<Item = Self>, neutral: bool, node: fn(Arc<[Self]>) -> Self) -> Self {
        // Most have two parts at most, and those need no list.
        let (mut first, mut second, mut rest) = (None, None, Vec::new());
        for part in parts {
            match part {
                Self::Const(value) if value == neutral => {}
                Self::Const(_) => return part,
                _ if first.is_none() => first = Some(part),
                _ if second.is_none() => second = Some(part),
                _ => rest.push(part),
            }
        }
        match (first, second) {
            (Some(first), Some(second)) => node([first, second].into_iter().chain(rest).collect()),
            (only, _) => only.unwrap_or(Self::Const(neutral)),
        }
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
    pub fn substitute<'a, B: Clone>(&'a self, replace: &mut impl FnMut(&'a A) -> Logic<B>) -> Logic<B> {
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
    pub fn assume(&self, mut known: impl FnMut(&A) -> Option<bool>) -> Self {
        self.changed_by(&mut known).unwrap_or_else(|| self.clone())
    }

    /// `None` if no atom is known, so that such a part is shared and not copied.
    fn changed_by(&self, known: &mut impl FnMut(&A) -> Option<bool>) -> Option<Self> {
        match self {
            Self::Const(_) => None,
            Self::Atom(atom) => known(atom).map(Self::Const),
            Self::Not(inner) => inner.changed_by(known).map(|inner| inner.negated()),
            Self::All(parts) | Self::Any(parts) => {
                let (index, changed) =
                    parts.iter().enumerate().find_map(|(at, it)| Some((at, it.changed_by(known)?)))?;
                let later = parts[index + 1..].iter().map(|it| it.changed_by(known).unwrap_or_else(|| it.clone()));
                let parts = parts[..index].iter().cloned().chain([changed]).chain(later);
                Some(if matches!(self, Self::All(_)) { Self::all(parts) } else { Self::any(parts) })
            }
        }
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
        self.each_atom(&mut |atom| atoms.push(atom));
        atoms
    }

    pub(crate) fn each_atom<'a>(&'a self, visit: &mut impl FnMut(&'a A)) {
        match self {
            Self::Const(_) => {}
            Self::Atom(atom) => visit(atom),
            Self::Not(inner) => inner.each_atom(visit),
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.each_atom(visit)),
        }
    }
}
