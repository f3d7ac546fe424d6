//! Linear forms over exact rationals, and bounds on them.

use std::collections::BTreeMap;

use polc_syntax::value::Number;

use super::{Kinds, Op, Sort, Term};

/// Reals that are no linear forms themselves, with their coefficients.
pub(crate) type LinearForm = Vec<(Number, Term)>;

impl Term {
    pub(crate) fn real(number: impl Into<Number>) -> Self {
        Self::node(Op::Linear([].into(), number.into()), [])
    }

    pub(crate) fn zero() -> Self {
        Self::real(Number::ZERO)
    }

    pub(crate) fn as_real(&self) -> Option<&Number> {
        if let (Op::Linear(_, constant), []) = (&self.op, &self.args[..]) { Some(constant) } else { None }
    }

    /// The variable part and the constant part.
    pub(crate) fn linear_form(&self) -> (LinearForm, Number) {
        match &self.op {
            Op::Linear(coefficients, constant) => {
                (coefficients.iter().cloned().zip(self.args.iter().cloned()).collect(), constant.clone())
            }
            _ => (vec![(Number::ONE, self.clone())], Number::ZERO),
        }
    }

    pub(crate) fn linear(parts: impl IntoIterator<Item = (Number, Term)>, mut constant: Number) -> Self {
        let mut sum: BTreeMap<Term, Number> = BTreeMap::new();
        for (factor, part) in parts {
            let (form, offset) = part.linear_form();
            constant = &constant + &(&factor * &offset);
            for (coefficient, leaf) in form {
                let total = sum.entry(leaf).or_insert(Number::ZERO);
                *total = &*total + &(&factor * &coefficient);
            }
        }
        let (mut leaves, coefficients): (Vec<_>, Vec<_>) = sum.into_iter().filter(|(_, it)| !it.is_zero()).unzip();
        if constant.is_zero() && coefficients == [Number::ONE] {
            return leaves.swap_remove(0);
        }
        Self::node(Op::Linear(coefficients.into(), constant), leaves)
    }

    pub(crate) fn total(parts: impl IntoIterator<Item = Term>) -> Self {
        Self::linear(parts.into_iter().map(|part| (Number::ONE, part)), Number::ZERO)
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        Self::total([self.clone(), other.clone()])
    }

    pub(crate) fn minus(&self, other: &Self) -> Self {
        Self::linear([(Number::ONE, self.clone()), (-&Number::ONE, other.clone())], Number::ZERO)
    }

    pub(crate) fn scaled(&self, factor: &Number) -> Self {
        Self::linear([(factor.clone(), self.clone())], Number::ZERO)
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        match (self.as_real(), other.as_real()) {
            (Some(factor), _) => other.scaled(factor),
            (_, Some(factor)) => self.scaled(factor),
            _ => Self::node(Op::Product, [self.min(other).clone(), self.max(other).clone()]),
        }
    }

    pub(crate) fn divided_by(&self, other: &Self) -> Self {
        match other.as_real().and_then(|divisor| Number::ONE.checked_div(divisor)) {
            Some(inverse) => self.scaled(&inverse),
            None => Self::node(Op::Quotient, [self.clone(), other.clone()]),
        }
    }

    /// That it is below zero, or at most zero. The form of the bound has 1 for its first coefficient.
    pub(super) fn is_negative(&self, is_strict: bool) -> Self {
        let (form, constant) = self.linear_form();
        let Some(inverse) = form.first().and_then(|(leading, _)| Number::ONE.checked_div(leading)) else {
            return Self::truth(constant < Number::ZERO || !is_strict && constant.is_zero());
        };
        let is_flipped = inverse < Number::ZERO;
        let form = Self::linear(form.into_iter().map(|(factor, leaf)| (&factor * &inverse, leaf)), Number::ZERO);
        let (mut limit, mut is_strict) = (-&(&constant * &inverse), is_strict != is_flipped);
        if form.sort == Sort::Integer {
            limit = if is_strict { &limit.ceil() - &Number::ONE } else { limit.floor() };
            is_strict = false;
        }
        let is_too_low = limit < Number::ZERO || is_strict && limit.is_zero();
        let bound = match is_too_low && form.is_never_negative() {
            true => Self::truth(false),
            false => Self::node(Op::Bound { limit, is_strict }, [form]),
        };
        bound.signed(!is_flipped)
    }

    /// Whether that is plain from its operators.
    pub(crate) fn is_never_negative(&self) -> bool {
        match &self.op {
            Op::Length => true,
            Op::Sum(_) => self.args[2].is_never_negative(),
            Op::Linear(coefficients, constant) => {
                coefficients.iter().chain([constant]).all(|number| *number >= Number::ZERO)
                    && self.args.iter().all(Self::is_never_negative)
            }
            _ => false,
        }
    }

    /// The lower bound that [`Self::is_never_negative`] takes for granted, as an atom.
    pub(crate) fn stated_lower_bound(&self) -> Self {
        Self::node(Op::Bound { limit: Number::ZERO, is_strict: true }, [self.clone()]).not()
    }

    pub(crate) fn at_most(&self, other: &Self) -> Self {
        self.minus(other).is_negative(false)
    }

    pub(crate) fn below(&self, other: &Self) -> Self {
        self.minus(other).is_negative(true)
    }

    pub(crate) fn is_whole(&self) -> Self {
        if self.sort == Sort::Integer { Self::truth(true) } else { Self::folded(Op::Whole, std::slice::from_ref(self)) }
    }

    /// The number, time or duration with this magnitude.
    pub(crate) fn as_quantity(&self, kind: Kinds) -> Self {
        Self::folded(Op::Quantity(kind), std::slice::from_ref(self))
    }

    pub(super) fn is_constructed_quantity(&self) -> bool {
        matches!(self.op, Op::Quantity(_) | Op::Constant(_)) && self.may_be(Kinds::QUANTITY)
    }

    pub(crate) fn magnitude(&self) -> Self {
        match (&self.op, &self.args[..]) {
            _ if !self.may_be(Kinds::QUANTITY) => Self::zero(),
            (Op::Quantity(_), [real]) => real.clone(),
            (Op::If, [_, only, other] | [_, other, only]) if !other.may_be(Kinds::QUANTITY) => only.magnitude(),
            (Op::If, [choice, then, otherwise]) if self.is_small_choice() => {
                choice.select(&then.magnitude(), &otherwise.magnitude())
            }
            _ => Self::folded(Op::Magnitude, std::slice::from_ref(self)),
        }
    }
}
