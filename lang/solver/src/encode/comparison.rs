//! The literals that test values and bind nothing.

use polc_core::policy::{Comparison, Expr, TextPattern, TextTest, Verb};
use polc_syntax::value::Value;

use super::Encoder;
use super::expression::{Computed, index};
use crate::ordering::{equal, order};
use crate::predicate::Truth;
use crate::term::{Kinds, Reading, Term, Test};

fn is_null(expr: &Expr) -> bool {
    matches!(expr, Expr::Constant(Value::Null))
}

impl Encoder<'_, '_> {
    pub(super) fn comparison(
        &self,
        left: &Expr,
        comparison: Comparison,
        right: &Expr,
        values: &[Option<Term>],
    ) -> Truth<Term> {
        let (a, b) = (self.value(left, values), self.value(right, values));
        let is_equal = || match is_null(left) || is_null(right) {
            true => Truth::of(a.value.equals(&b.value)),
            false => equal(&a.value, &b.value),
        };
        let truth = match comparison {
            Comparison::Equal => is_equal(),
            Comparison::NotEqual => is_equal().negated(),
            Comparison::Less => order(&a.value, &b.value),
            Comparison::AtLeast => order(&a.value, &b.value).negated(),
            Comparison::Greater => order(&b.value, &a.value),
            Comparison::AtMost => order(&b.value, &a.value).negated(),
        };
        truth.provided(&a.is_defined.and(&b.is_defined))
    }

    /// An item that is found makes it true. Otherwise an item of another kind makes it an error.
    pub(super) fn membership(&self, item: &Expr, list: &Expr, values: &[Option<Term>]) -> Truth<Term> {
        let (Computed { value, is_defined }, (is_list, members)) =
            (self.value(item, values), self.members(list, values));
        let some = |test: &dyn Fn(&Term) -> Term| {
            Term::any(
                members.iter().map(|(binder, it)| binder.as_ref().map_or_else(|| test(it), |of| of.exists(&test(it)))),
            )
        };
        let compared =
            |member: &Term| match is_null(item) || matches!(list, Expr::Constant(_)) && *member == Term::null() {
                true => Truth::of(value.equals(member)),
                false => equal(&value, member),
            };
        let (is_found, is_equal) = (some(&|member| value.equals(member)), some(&|member| compared(member).yes));
        let yes = match is_equal == is_found {
            true => is_found,
            false => is_found.or(&is_equal.without(&some(&|member| compared(member).error()))),
        };
        Truth { yes, no: some(&|member| compared(member).no.not()).not() }.provided(&is_defined.and(&is_list))
    }

    pub(super) fn text_test(&self, subject: &Expr, pattern: &TextPattern, values: &[Option<Term>]) -> Truth<Term> {
        let (subject, anchors) = (self.value(subject, values), &self.model.anchors);
        let mut defined = vec![subject.is_defined, subject.value.is(Kinds::TEXT)];
        if matches!(pattern, TextPattern::Under(_) | TextPattern::Computed(TextTest::Under, _)) {
            defined.push(subject.value.is_operand(&Reading::new(Verb::Read, anchors)));
        }
        let matches = match pattern {
            TextPattern::Computed(test, source) => {
                let Computed { value: source, is_defined } = self.value(source, values);
                let is_pattern = Term::test(&Test::IsPattern(*test, anchors.clone()), std::slice::from_ref(&source));
                defined.extend([is_defined, source.is(Kinds::TEXT), is_pattern]);
                Term::test(&Test::Matches(*test, anchors.clone()), &[subject.value, source])
            }
            _ => subject.value.matches(pattern, anchors),
        };
        Truth::of(matches).provided(&Term::all(defined))
    }

    pub(super) fn has(&self, subject: &Expr, keys: &[Expr], values: &[Option<Term>]) -> Truth<Term> {
        let Computed { value: mut reached, mut is_defined } = self.value(subject, values);
        let mut is_there = Term::truth(true);
        for key in keys.iter().map(|key| self.value(key, values)) {
            let next = index(&reached, &key.value);
            (reached, is_there, is_defined) =
                (next.value, is_there.and(&next.is_defined), is_defined.and(&key.is_defined));
        }
        Truth::of(is_there).provided(&is_defined)
    }
}
