//! Conditions on syscall arguments, as regions.

use std::cmp::Ordering;

use polc_syntax::value::Value;

use super::{Arithmetic, Comparison, Condition, Expr, Literal, LiteralKind};
use crate::linux::Syscall;
use crate::ranges::Ranges;
use crate::region::Region;

/// An under-approximation and an over-approximation of the syscalls for which a condition holds. They are equal for a
/// condition that only compares arguments, or their bits, with constants.
pub struct Bounds {
    pub surely: Region,
    pub possibly: Region,
}

impl Bounds {
    fn exactly(region: Region) -> Self {
        Self { surely: region.clone(), possibly: region }
    }

    fn join(parts: impl Iterator<Item = Bounds>, join: fn(Vec<Region>) -> Region) -> Self {
        let (surely, possibly) = parts.map(|part| (part.surely, part.possibly)).unzip();
        Self { surely: join(surely), possibly: join(possibly) }
    }
}

impl Condition {
    pub fn bounds(&self, syscall: &Syscall) -> Bounds {
        conjunction(&self.literals, syscall)
    }
}

fn conjunction(literals: &[Literal], syscall: &Syscall) -> Bounds {
    Bounds::join(literals.iter().map(|literal| bounds(literal, syscall)), Region::all)
}

fn bounds(literal: &Literal, syscall: &Syscall) -> Bounds {
    match &literal.kind {
        LiteralKind::Not { literals, .. } => {
            let inner = conjunction(literals, syscall);
            Bounds { surely: inner.possibly.negated(), possibly: inner.surely.negated() }
        }
        LiteralKind::Any { alternatives, .. } => {
            Bounds::join(alternatives.iter().map(|literals| conjunction(literals, syscall)), Region::any)
        }
        _ => match argument_test(literal) {
            Some((index, mask, numbers)) => {
                Bounds::exactly(Region::argument(index as u8, mask & syscall.argument_mask(index), numbers))
            }
            None => Bounds { surely: Region::FALSE, possibly: Region::TRUE },
        },
    }
}

/// The argument that a literal tests, the bits that it looks at, and the numbers that they must make.
fn argument_test(literal: &Literal) -> Option<(usize, u64, Ranges)> {
    let (subject, numbers) = match &literal.kind {
        LiteralKind::In(subject, Expr::Constant(Value::List(items))) => (
            subject,
            items.iter().map(|item| word(item).map(|number| Ranges::one(number.into()))).collect::<Option<_>>()?,
        ),
        LiteralKind::Compare(subject, comparison, Expr::Constant(bound)) => {
            (subject, compared(*comparison, word(bound)?, |order| order))
        }
        LiteralKind::Compare(Expr::Constant(bound), comparison, subject) => {
            (subject, compared(*comparison, word(bound)?, Ordering::reverse))
        }
        LiteralKind::Bind(subject, Expr::Constant(bound)) => (subject, Ranges::one(word(bound)?.into())),
        _ => return None,
    };
    let (index, mask) = subject.masked_argument()?;
    Some((index, mask, numbers))
}

fn word(value: &Value) -> Option<u64> {
    if let Value::Number(number) = value { number.whole() } else { None }
}

fn compared(comparison: Comparison, bound: u64, orient: fn(Ordering) -> Ordering) -> Ranges {
    let bound = u128::from(bound);
    let below = bound.checked_sub(1).map(|last| Ranges::between(0, last)).unwrap_or_default();
    let sides = [
        (Ordering::Less, below),
        (Ordering::Equal, Ranges::one(bound)),
        (Ordering::Greater, Ranges::between(bound + 1, u64::MAX.into())),
    ];
    sides.into_iter().filter(|(order, _)| comparison.holds(orient(*order))).map(|(_, numbers)| numbers).collect()
}

impl Literal {
    /// Whether the literal compares a syscall's argument with constants, which can never be an error.
    pub(crate) fn is_argument_test(&self) -> bool {
        argument_test(self).is_some()
    }
}

impl Expr {
    /// The index and the mask of `argN` or `argN & MASK`.
    pub(crate) fn masked_argument(&self) -> Option<(usize, u64)> {
        match self {
            Expr::Input(input) => Some((input.syscall_argument()?, u64::MAX)),
            Expr::Binary(left, Arithmetic::And, right) => match (&**left, &**right) {
                (subject, Expr::Constant(bits)) | (Expr::Constant(bits), subject) => {
                    let (index, mask) = subject.masked_argument()?;
                    Some((index, mask & word(bits)?))
                }
                _ => None,
            },
            _ => None,
        }
    }
}
