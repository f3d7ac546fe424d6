//! The faults that a guard may have, each with the guard as its author meant it.

use polc_core::pattern::Language;
use polc_core::policy::{
    Aggregate, Aggregator, Arithmetic, Builtin, Comparison, Condition, Expr, Input, Literal, LiteralKind, Pattern,
    PatternKind, RelationRef, Verb,
};
use polc_core::region::{Field, Point};
use polc_syntax::source::Span;
use polc_syntax::value::{Number, Value};

use super::bounds::{Bound, Guard};
use super::build::{binary, event, field, is_named, literal, on_history, total};
use super::names;
use super::operands::{Operand, Source};
use super::rewrite::replaced;
use crate::checks::facts::BudgetOverrun;

pub struct Correction {
    pub span: Span,
    pub facts: BudgetOverrun,
    pub guard: Condition,
    /// Conditions on history under which the corrected guard could be stricter than was meant.
    pub excluded: Vec<Condition>,
    /// The tools that spend.
    pub tools: Vec<Language>,
}

/// A tool and one of its arguments, whose sum a rule on that tool bounds from below. Its amounts are meant to be signed.
pub type Balance<'c> = (&'c str, Vec<&'c str>);

pub fn balances<'c>(guards: &[Guard<'c>]) -> Vec<Balance<'c>> {
    let mut found = Vec::new();
    for guard in guards {
        for (_, sum) in guard.bounds.iter().flat_map(Bound::available).filter_map(as_total) {
            for tool in tools(sum).into_iter().filter(|tool| is_selected(guard, tool)) {
                found.extend(summands(guard, sum).into_iter().map(|summand| (tool, summand.path)));
            }
        }
    }
    found
}

pub fn of(guard: &Guard, pattern: &Pattern, balances: &[Balance]) -> Vec<Correction> {
    let PatternKind::Texts(_, names) = &pattern.kind else { return Vec::new() };
    let mut found = Vec::new();
    for bound in &guard.bounds {
        let budget = Budget { guard, bound, names };
        for (written, aggregate) in bound.spent().filter_map(as_total) {
            found.extend(budget.negative_amount(written, aggregate, balances));
            found.extend(budget.calls_in_flight(written, aggregate));
        }
        found.extend(budget.lookup_pays_twice());
    }
    found
}

/// One bound of a guard, on the calls of the tools with these names.
struct Budget<'b, 'c> {
    guard: &'b Guard<'c>,
    bound: &'b Bound<'c>,
    names: &'b Language,
}

impl<'c> Budget<'_, 'c> {
    /// Takes the negative amounts out of a sum over earlier calls.
    fn negative_amount(&self, written: &Literal, sum: &'c Aggregate, balances: &[Balance]) -> Option<Correction> {
        let (summands, tools) = (summands(self.guard, sum), tools(sum));
        let is_signed = |summand: &Operand| tools.iter().any(|tool| balances.contains(&(tool, summand.path.clone())));
        if !summands.iter().any(|it| matches!(it.source, Source::Arguments)) || summands.iter().any(is_signed) {
            return None;
        }
        let mut negative = sum.clone();
        let zero = Expr::Constant(Value::Number(Number::ZERO));
        negative.body.push(literal(LiteralKind::Compare(sum.value.clone()?, Comparison::Less, zero)));
        let amount = if let [only] = &summands[..] { only.is_plain.then(|| only.path.join(".")) } else { None };
        Some(Correction {
            span: written.span,
            facts: BudgetOverrun::NegativeAmount { amount },
            guard: self.with_total(written, sum, Arithmetic::Subtract, negative),
            excluded: Vec::new(),
            tools: tools.into_iter().map(Language::literal).chain([self.names.clone()]).collect(),
        })
    }

    /// Adds the calls to a total over their results, in sessions in which none has an outcome yet.
    fn calls_in_flight(&self, written: &Literal, aggregate: &'c Aggregate) -> Option<Correction> {
        let totals = self.bound.spent().filter_map(as_total);
        let counts_calls = totals
            .flat_map(|(_, it)| events(&it.body))
            .any(|(relation, columns)| relation == Builtin::Called && self.may_spend(&columns[1]));
        let own = events(&aggregate.body).into_iter().filter(|(_, columns)| self.may_spend(&columns[1]));
        let own: Vec<&[Expr]> = own.map(|(_, columns)| columns).collect();
        if counts_calls || own.is_empty() {
            return None;
        }
        let mut pending = aggregate.clone();
        pending.body = replaced(&aggregate.body, &mut |it| {
            let LiteralKind::Relation(_, columns) = &it.kind else { return None };
            own.iter().any(|other| std::ptr::eq(*other, &columns[..])).then(|| {
                let called = LiteralKind::Relation(RelationRef::Builtin(Builtin::Called), columns[..3].to_vec());
                vec![literal(called), is_named(columns[1].clone(), self.names)]
            })
        });
        for columns in own {
            self.without_result(&mut pending, columns)?;
        }
        Some(Correction {
            span: written.span,
            facts: BudgetOverrun::CallsInFlight,
            guard: self.with_total(written, aggregate, Arithmetic::Add, pending),
            excluded: [Builtin::Returned, Builtin::Failed].map(|it| on_history(event(it, Some(self.names), 0))).into(),
            tools: vec![self.names.clone()],
        })
    }

    /// Makes a sum do without the result in a row of `returned`: a pending call is taken to succeed, and to report the
    /// amount that it was given. A count that tests results, as of errors, is no budget.
    fn without_result(&self, pending: &mut Aggregate, columns: &[Expr]) -> Option<()> {
        let result = columns[3].as_variable();
        let reads_it = |it: &Literal| result.is_some_and(|result| it.variables().contains(&result));
        let (readers, mut body): (Vec<_>, Vec<_>) = std::mem::take(&mut pending.body).into_iter().partition(reads_it);
        if pending.aggregator == Aggregator::Count && (result.is_none() || !readers.is_empty())
            || result
                .is_some_and(|result| pending.groups.contains(&result) || pending.value == Some(Expr::Variable(result)))
        {
            return None;
        }
        for reader in readers {
            match &reader.kind {
                LiteralKind::Bind(value, Expr::Index(..)) if pending.value.as_ref() == Some(value) => {
                    let amount = field(columns[2].clone(), &self.amount()?.path);
                    body.push(literal(LiteralKind::Bind(value.clone(), amount)));
                }
                _ if reader.parts().is_empty()
                    && !reader.expressions().into_iter().any(Expr::reads_request)
                    && reader.variables().into_iter().all(|variable| Some(variable) == result) => {}
                _ => return None,
            }
        }
        pending.body = body;
        pending.own.retain(|variable| Some(*variable) != result);
        Some(())
    }

    /// Adds to an amount those of the earlier calls that differ in nothing else that the guard reads, in sessions in
    /// which nothing was looked up since the first call.
    fn lookup_pays_twice(&self) -> Option<Correction> {
        let LiteralKind::Compare(left, comparison, right) = &self.bound.literal.kind else { return None };
        let (amount, tool) = (self.amount()?, self.names.as_literal());
        let is_stock = |it: &Operand| {
            matches!(it.source, Source::Result)
                && names::uses_up(tool.as_deref().unwrap_or_default(), &amount.path, &it.path)
        };
        if !self.bound.available().any(is_stock) || self.bound.operands.iter().any(|it| as_total(it).is_some()) {
            return None;
        }
        let read = self.guard.condition.uses.fields.keys().filter(|(input, _)| *input == Input::Args);
        let keys: Vec<&str> = read.map(|(_, name)| &**name).filter(|name| amount.path.first() != Some(name)).collect();

        let first = self.guard.condition.variable_count;
        let (arguments, value, result) = (Expr::Variable(first + 2), Expr::Variable(first + 3), first + 4);
        let mut body = event(Builtin::Called, Some(self.names), first);
        body.push(literal(LiteralKind::Bind(value.clone(), field(arguments.clone(), &amount.path))));
        body.extend(keys.iter().map(|key| {
            let [earlier, own] = [arguments.clone(), Expr::Input(Input::Args)].map(|base| field(base, &[key]));
            literal(LiteralKind::Compare(earlier, Comparison::Equal, own))
        }));
        let earlier = total(Aggregate {
            result,
            aggregator: Aggregator::Sum,
            value: Some(value),
            by: None,
            body,
            groups: Vec::new(),
            needs: Vec::new(),
            own: vec![first],
            hidden: Vec::new(),
        });
        let factor = Expr::Constant(Value::Number(&amount.factor * &self.bound.sign));
        let left = binary(left.clone(), Arithmetic::Add, binary(factor, Arithmetic::Multiply, Expr::Variable(result)));
        let corrected = [earlier, literal(LiteralKind::Compare(left, *comparison, right.clone()))];

        let is_later = literal(LiteralKind::Compare(Expr::Variable(0), Comparison::Less, Expr::Variable(3)));
        let looks_again =
            [event(Builtin::Called, Some(self.names), 0), event(Builtin::Returned, None, 3), vec![is_later]];
        let keys = keys.into_iter().filter(|key| !is_tested(&self.guard.condition.literals, key)).map(str::to_owned);
        Some(Correction {
            span: self.bound.literal.span,
            facts: BudgetOverrun::LookupPaysTwice { tool, amount: amount.path.join("."), keys: keys.collect() },
            guard: self.replacing(self.bound.literal, &corrected, 5),
            excluded: vec![on_history(looks_again.concat())],
            tools: vec![self.names.clone()],
        })
    }

    /// The one argument of the call that the bound charges for.
    fn amount(&self) -> Option<&Operand<'c>> {
        let mut charged = self.bound.spent().filter(|it| matches!(it.source, Source::Request));
        charged.next().filter(|it| it.is_plain && charged.next().is_none())
    }

    /// Whether the tool of an event may be one of those that the budget is on.
    fn may_spend(&self, tool: &Expr) -> bool {
        text(tool).is_none_or(|tool| self.names.matches(tool) && is_selected(self.guard, tool))
    }

    /// The guard with another total added to one of its own, or subtracted from it.
    fn with_total(&self, written: &Literal, own: &Aggregate, operator: Arithmetic, other: Aggregate) -> Condition {
        let [first, second] = [0, 1].map(|offset| self.guard.condition.variable_count + offset);
        let combined = binary(Expr::Variable(first), operator, Expr::Variable(second));
        let literals = [
            total(Aggregate { result: first, ..own.clone() }),
            total(Aggregate { result: second, ..other }),
            literal(LiteralKind::Bind(Expr::Variable(own.result), combined)),
        ];
        self.replacing(written, &literals, 2)
    }

    fn replacing(&self, written: &Literal, replacement: &[Literal], new_variables: usize) -> Condition {
        let Condition { literals, variable_count, uses } = self.guard.condition;
        let literals = replaced(literals, &mut |it| std::ptr::eq(it, written).then(|| replacement.to_vec()));
        Condition { literals, variable_count: variable_count + new_variables, uses: uses.clone() }
    }
}

fn as_total<'c>(operand: &Operand<'c>) -> Option<(&'c Literal, &'c Aggregate)> {
    if let Source::Total(literal, aggregate) = operand.source { Some((literal, aggregate)) } else { None }
}

fn summands<'c>(guard: &Guard<'c>, sum: &'c Aggregate) -> Vec<Operand<'c>> {
    sum.value.iter().flat_map(|value| guard.definitions.operands(value)).collect()
}

/// The rows of `called` and `returned` that a total ranges over.
fn events(literals: &[Literal]) -> Vec<(Builtin, &[Expr])> {
    let found = literals.iter().flat_map(|literal| match &literal.kind {
        LiteralKind::Relation(RelationRef::Builtin(it @ (Builtin::Called | Builtin::Returned)), columns) => {
            vec![(*it, &columns[..])]
        }
        LiteralKind::Any { alternatives, .. } => alternatives.iter().flat_map(|it| events(it)).collect(),
        _ => Vec::new(),
    });
    found.collect()
}

/// The tools that a total names in those rows.
fn tools(aggregate: &Aggregate) -> Vec<&str> {
    events(&aggregate.body).into_iter().filter_map(|(_, columns)| text(&columns[1])).collect()
}

fn text(expr: &Expr) -> Option<&str> {
    if let Expr::Constant(Value::Text(text)) = expr { Some(text) } else { None }
}

fn is_selected(guard: &Guard, tool: &str) -> bool {
    guard.rule.selector.region(Verb::Call).contains(&Point::default().with_text(Field::Name, tool))
}

/// Whether an argument is compared with a constant or a pattern, and so is no key of a lookup.
fn is_tested(literals: &[Literal], name: &str) -> bool {
    let argument = field(Expr::Input(Input::Args), &[name]);
    literals.iter().any(|literal| match &literal.kind {
        LiteralKind::Compare(subject, _, Expr::Constant(_))
        | LiteralKind::In(subject, Expr::Constant(_))
        | LiteralKind::Text(subject, _) => *subject == argument,
        _ => literal.parts().into_iter().any(|part| is_tested(part, name)),
    })
}
