//! Comparisons of a syscall's argument with constants.

use std::cmp::Ordering;

use polc_syntax::ast::Test;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Span;
use polc_syntax::value::{Number, Value};

use super::Lowering;
use crate::policy::{Comparison, Expr, Literal, LiteralKind};

impl Lowering<'_, '_> {
    /// An order comparison of an argument whose negative values have a meaning, as ranges of its unsigned bits.
    pub(super) fn signed_comparison(
        &mut self,
        left: &Expr,
        comparison: Comparison,
        right: &Expr,
        span: Span,
    ) -> Option<Option<LiteralKind>> {
        let (input, comparison, bound) = match (left, right) {
            (Expr::Input(input), Expr::Constant(Value::Number(bound))) => (*input, comparison, bound),
            (Expr::Constant(Value::Number(bound)), Expr::Input(input)) => (*input, comparison.flipped(), bound),
            _ => return Some(None),
        };
        // A bound of 0x7fffffff or more is compared with the unsigned bits.
        let bound = bound.whole::<i32>().filter(|bound| *bound < i32::MAX && !comparison.is_equality());
        let Some((index, bound)) = input.syscall_argument().zip(bound.map(i64::from)) else { return Some(None) };
        let Some(signed) = self.syscalls.iter().find(|syscall| syscall.is_signed(index)) else { return Some(None) };
        if let Some(unsigned) = self.syscalls.iter().find(|syscall| !syscall.is_signed(index)) {
            let message = format!("`{input}` is signed for `{}` and unsigned for `{}`", signed.name, unsigned.name);
            let help = format!("write a rule for each, or compare the bits as `{input} & 0xffffffffffffffff`");
            return self.resolver.report(Diagnostic::new(Code::TypeMismatch, span, message).help(help));
        }
        let step = i64::from(!comparison.holds(Ordering::Equal));
        let (least, most) = match comparison.holds(Ordering::Less) {
            true => (i64::from(i32::MIN), bound - step),
            false => (bound + step, i64::from(i32::MAX)),
        };
        let test = |comparison, bound: i64| {
            let bits = Expr::Constant(Value::Number((bound as u32).into()));
            Literal::new(span, LiteralKind::Compare(Expr::Input(input), comparison, bits))
        };
        let ranges = [(least, most.min(-1)), (least.max(0), most)].into_iter().filter(|(first, last)| first <= last);
        let alternatives =
            ranges.map(|(first, last)| vec![test(Comparison::AtLeast, first), test(Comparison::AtMost, last)]);
        Some(Some(LiteralKind::Any { alternatives: alternatives.collect(), variables: Vec::new() }))
    }

    /// A syscall's argument is an unsigned number, so a negative constant that it is tested against becomes the bits
    /// that the kernel would see.
    pub(super) fn fit_to_argument(&mut self, left: Expr, test: Test, right: Expr, span: Span) -> Option<(Expr, Expr)> {
        let (argument, constant, is_mirrored) = match (&left, &right) {
            (argument, Expr::Constant(constant)) => (argument, constant, false),
            (Expr::Constant(constant), argument) => (argument, constant, true),
            _ => return Some((left, right)),
        };
        let Some((index, _)) = argument.masked_argument() else { return Some((left, right)) };
        let mut widths = self.syscalls.iter().map(|syscall| syscall.argument_mask(index));
        let width = widths.next().filter(|first| widths.all(|width| width == *first));
        let is_order = matches!(test, Test::Compare(comparison) if !comparison.is_equality());
        let asks_for_negative = matches!(
            (test, is_mirrored),
            (Test::Compare(Comparison::Less), false) | (Test::Compare(Comparison::Greater), true)
        );
        let fit = |value: &Value| match value {
            Value::Number(number) if *number < Number::ZERO || asks_for_negative && number.is_zero() => {
                let width = width.filter(|_| !is_order)?;
                let bits = number.whole::<i64>().filter(|number| number.unsigned_abs() <= width / 2 + 1)? as u64;
                Some(Value::Number((bits & width).into()))
            }
            other => Some(other.clone()),
        };
        let fitted = match constant {
            Value::List(items) => items.iter().map(fit).collect::<Option<_>>().map(Value::List),
            other => fit(other),
        };
        let Some(fitted) = fitted.map(Expr::Constant) else {
            let error = Diagnostic::new(
                Code::TypeMismatch,
                span,
                "this argument is compared as unsigned, so nothing is below 0",
            );
            return self.resolver.report(error.help("write the bits, such as 0xffffffff for an `int` that is -1"));
        };
        Some(if is_mirrored { (fitted, right) } else { (left, fitted) })
    }
}
