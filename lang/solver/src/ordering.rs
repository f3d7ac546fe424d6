//! Equality and order of values, as conditions test them.

use polc_syntax::value::{Decimal, Value};

use crate::predicate::Truth;
use crate::term::{Kinds, Term};

/// Values of two kinds are neither equal nor unequal.
pub(crate) fn equal(left: &Term, right: &Term) -> Truth<Term> {
    let (left, right) = (beside(left, right), beside(right, left));
    let is_equal = left.equals(&right);
    Truth { no: left.has_kind_of(&right).without(&is_equal), yes: is_equal }
}

/// Whether the left value is less than the right one.
pub(crate) fn order(left: &Term, right: &Term) -> Truth<Term> {
    let (a, b) = (beside(left, right), beside(right, left));
    let are = |kinds: Kinds| Term::any(kinds.each().map(|kind| a.is(kind).and(&b.is(kind))));
    let tests: [(Kinds, &dyn Fn() -> Term); 3] = [
        (Kinds::QUANTITY, &|| left.magnitude().below(&right.magnitude())),
        (Kinds::TEXT, &|| left.sorts_before(right)),
        (Kinds::EVENT, &|| left.before(right)),
    ];
    let cases = tests.into_iter().map(|(kinds, is_less)| (are(kinds), is_less)).filter(|(are, _)| !are.is_false());
    let (yes, no): (Vec<_>, Vec<_>) =
        cases.map(|(are, is_less)| (are.and(&is_less()), are.without(&is_less()))).unzip();
    Truth { yes: Term::any(yes), no: Term::any(no) }
}

/// The number 0 counts as a duration when the other operand is a time or a duration.
pub(crate) fn beside(value: &Term, other: &Term) -> Term {
    if !value.may_be(Kinds::NUMBER) || !other.may_be(Kinds::TIME | Kinds::DURATION) {
        return value.clone();
    }
    let is_zero = value.is(Kinds::NUMBER).and(&value.magnitude().same_as(&Term::zero()));
    is_zero.and(&other.is(Kinds::TIME | Kinds::DURATION)).select(&Term::constant(Value::Duration(Decimal::ZERO)), value)
}
