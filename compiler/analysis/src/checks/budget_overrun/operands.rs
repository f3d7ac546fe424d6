//! Reads an expression as a linear combination of operands, following the variables of its condition.

use std::collections::{HashMap, HashSet};

use polc_core::policy::{
    Aggregate, Arithmetic, Builtin, Expr, Function, Input, Literal, LiteralKind, RelationRef, Variable,
};
use polc_syntax::value::{Number, Value};

#[derive(Clone, Copy)]
pub enum Source<'c> {
    /// The arguments of the call being decided.
    Request,
    /// The arguments of an earlier call.
    Arguments,
    /// The result of an earlier call.
    Result,
    /// A `count` or a `sum`, with its literal.
    Total(&'c Literal, &'c Aggregate),
}

pub struct Operand<'c> {
    pub source: Source<'c>,
    pub factor: Number,
    /// The fields that lead from the source to the value.
    pub path: Vec<&'c str>,
    /// Whether the value is just the one at `path`, and no item of a list, function or product of it.
    pub is_plain: bool,
}

/// Where the variables of a condition get their values.
#[derive(Default)]
pub struct Definitions<'c> {
    sources: HashMap<Variable, Source<'c>>,
    /// The expressions that a variable equals or, with `false`, that it is an item of.
    values: HashMap<Variable, Vec<(&'c Expr, bool)>>,
}

impl<'c> Definitions<'c> {
    pub fn of(literals: &'c [Literal]) -> Self {
        let mut definitions = Self::default();
        definitions.add(literals);
        definitions
    }

    fn add(&mut self, literals: &'c [Literal]) {
        for literal in literals {
            let mut define = |target: Option<Variable>, value: &'c Expr, is_equal: bool| {
                target.into_iter().for_each(|it| self.values.entry(it).or_default().push((value, is_equal)));
            };
            match &literal.kind {
                LiteralKind::Bind(left, right) => {
                    define(left.as_variable(), right, true);
                    define(right.as_variable(), left, true);
                }
                LiteralKind::In(item, list) => define(item.as_variable(), list, false),
                LiteralKind::Aggregate(aggregate) if aggregate.aggregator.is_total() => {
                    self.sources.insert(aggregate.result, Source::Total(literal, aggregate));
                }
                LiteralKind::Aggregate(aggregate) => {
                    aggregate.value.iter().for_each(|value| define(Some(aggregate.result), value, true));
                }
                LiteralKind::Relation(RelationRef::Builtin(Builtin::Called | Builtin::Returned), columns) => {
                    let columns = columns.iter().skip(2).zip([Source::Arguments, Source::Result]);
                    self.sources.extend(columns.filter_map(|(column, source)| Some((column.as_variable()?, source))));
                }
                _ => {}
            }
            literal.parts().into_iter().for_each(|part| self.add(part));
        }
    }

    /// Constants, facts and whatever else has no [`Source`] are left out.
    pub fn operands(&self, expr: &'c Expr) -> Vec<Operand<'c>> {
        self.within(expr, &mut HashSet::new())
    }

    /// Each variable is followed once, which keeps the work linear.
    fn within(&self, expr: &'c Expr, seen: &mut HashSet<Variable>) -> Vec<Operand<'c>> {
        let one = |source| vec![Operand { source, factor: Number::ONE, path: Vec::new(), is_plain: true }];
        let minus = -&Number::ONE;
        match expr {
            Expr::Input(Input::Args) => one(Source::Request),
            Expr::Variable(variable) => match self.sources.get(variable) {
                Some(source) => one(*source),
                None if seen.insert(*variable) => {
                    let values = self.values.get(variable).into_iter().flatten();
                    let mut found = values.map(|(value, is_equal)| plain_if(*is_equal, self.within(value, seen)));
                    found.find(|operands| !operands.is_empty()).unwrap_or_default()
                }
                None => Vec::new(),
            },
            Expr::Index(base, key) => {
                let mut operands = self.within(base, seen);
                let Expr::Constant(Value::Text(name)) = &**key else { return plain_if(false, operands) };
                operands.iter_mut().for_each(|operand| operand.path.push(name));
                operands
            }
            Expr::Negate(inner) => scaled(self.within(inner, seen), &minus),
            Expr::Binary(left, operator, right) => {
                let (mut first, second) = (self.within(left, seen), self.within(right, seen));
                match (operator, number(left), number(right)) {
                    (Arithmetic::Add, ..) => first.extend(second),
                    (Arithmetic::Subtract, ..) => first.extend(scaled(second, &minus)),
                    (Arithmetic::Multiply, Some(factor), _) => first = scaled(second, factor),
                    (Arithmetic::Multiply, _, Some(factor)) => first = scaled(first, factor),
                    (Arithmetic::Divide, _, Some(divisor)) => {
                        first = scaled(first, &Number::ONE.checked_div(divisor).unwrap_or(Number::ZERO));
                    }
                    _ => first = plain_if(false, first.into_iter().chain(second).collect()),
                }
                first
            }
            // Both grow with each of their operands.
            Expr::Call(Function::Min | Function::Max, items) => {
                items.iter().flat_map(|it| self.within(it, seen)).collect()
            }
            Expr::Convert(_, inner) => plain_if(false, self.within(inner, seen)),
            Expr::Call(..) | Expr::Constant(_) | Expr::Input(_) | Expr::List(_) => Vec::new(),
        }
    }
}

fn number(expr: &Expr) -> Option<&Number> {
    if let Expr::Constant(Value::Number(number)) = expr { Some(number) } else { None }
}

pub fn scaled<'c>(mut operands: Vec<Operand<'c>>, factor: &Number) -> Vec<Operand<'c>> {
    operands.iter_mut().for_each(|operand| operand.factor = &operand.factor * factor);
    operands
}

fn plain_if(is_plain: bool, mut operands: Vec<Operand>) -> Vec<Operand> {
    operands.iter_mut().for_each(|operand| operand.is_plain &= is_plain);
    operands
}
