//! The comparisons of a guard, each turned so that it is an upper bound on what a call may do.

use polc_core::policy::{Aggregator, Comparison, Condition, Effect, Expr, Literal, LiteralKind, Rule};
use polc_syntax::value::{Number, Value};

use super::operands::{Definitions, Operand, Source, scaled};

pub struct Guard<'c> {
    pub rule: &'c Rule,
    /// The rule's condition, with its helper rules inlined.
    pub condition: &'c Condition,
    pub definitions: Definitions<'c>,
    pub bounds: Vec<Bound<'c>>,
}

/// A comparison that stops the call once the sum of its operands is too great.
pub struct Bound<'c> {
    pub literal: &'c Literal,
    /// 1 if that sum is the left side less the right one, and -1 if it is the reverse.
    pub sign: Number,
    pub operands: Vec<Operand<'c>>,
}

impl<'c> Guard<'c> {
    pub fn of(rule: &'c Rule, condition: &'c Condition) -> Self {
        let mut guard = Self { rule, condition, definitions: Definitions::of(&condition.literals), bounds: Vec::new() };
        guard.collect(&condition.literals, rule.effect == Effect::Allow);
        guard
    }

    /// `permits` is whether a call gets a looser answer if the literals are true.
    fn collect(&mut self, literals: &'c [Literal], permits: bool) {
        for literal in literals {
            match &literal.kind {
                LiteralKind::Not { literals, .. } => self.collect(literals, !permits),
                LiteralKind::Any { alternatives, .. } => alternatives.iter().for_each(|it| self.collect(it, permits)),
                LiteralKind::Compare(left, comparison, right) => {
                    let is_left_bounded = match comparison {
                        Comparison::Less | Comparison::AtMost => permits,
                        Comparison::Greater | Comparison::AtLeast => !permits,
                        _ if (*comparison == Comparison::Equal) != permits => continue,
                        // An argument that must equal something is at most that, and so is a count that must be zero.
                        _ if self.is_argument(left) || is_zero(right) && self.is_count(left) => true,
                        _ if self.is_argument(right) || is_zero(left) && self.is_count(right) => false,
                        _ => continue,
                    };
                    let sign = if is_left_bounded { Number::ONE } else { -&Number::ONE };
                    let mut operands = scaled(self.definitions.operands(left), &sign);
                    operands.extend(scaled(self.definitions.operands(right), &-&sign));
                    self.bounds.push(Bound { literal, sign, operands });
                }
                _ => {}
            }
        }
    }

    fn is_argument(&self, expr: &'c Expr) -> bool {
        matches!(self.definitions.operands(expr)[..], [Operand { source: Source::Request, .. }])
    }

    fn is_count(&self, expr: &'c Expr) -> bool {
        matches!(self.definitions.operands(expr)[..],
            [Operand { source: Source::Total(_, total), .. }] if total.aggregator == Aggregator::Count)
    }
}

impl<'c> Bound<'c> {
    /// The operands that use the budget up.
    pub fn spent(&self) -> impl Iterator<Item = &Operand<'c>> {
        self.operands.iter().filter(|operand| operand.factor > Number::ZERO)
    }

    /// The operands that add to the budget.
    pub fn available(&self) -> impl Iterator<Item = &Operand<'c>> {
        self.operands.iter().filter(|operand| operand.factor < Number::ZERO)
    }
}

fn is_zero(expr: &Expr) -> bool {
    matches!(expr, Expr::Constant(Value::Number(number)) if number.is_zero())
}
