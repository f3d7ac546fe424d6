//! Evaluates the aggregates `count`, `sum`, `min`, `max`, `latest` and `first`.

use std::cmp::Ordering;

use polc_syntax::limits;
use polc_syntax::source::Span;
use polc_syntax::value::{Number, Value};

use super::ValueError;
use super::operations;
use super::query::{BudgetExhausted, QueryEvaluator, Wanted, plain_value, unified};
use crate::policy::{Aggregate, Aggregator, Arithmetic, Expr};
use crate::table::{Row, Table};

impl<'a> QueryEvaluator<'a> {
    pub(super) fn aggregate(
        &mut self,
        aggregate: &'a Aggregate,
        span: Span,
        row: Row,
    ) -> Result<Vec<Row>, BudgetExhausted> {
        let is_grouped = |row: &Row| aggregate.groups.iter().all(|group| row.values[*group].is_some());
        if is_grouped(&row) {
            return Ok(self.over_group(aggregate, span, row)?.into_iter().collect());
        }
        let groups: Vec<Expr> = aggregate.groups.iter().copied().map(Expr::Variable).collect();
        let mut rows = Vec::new();
        for key in self.distinct(aggregate, &row, &groups)?.rows() {
            let Some(mut grouped) = unified(&row, &groups, &Row { values: key.values.clone(), error: None }, span)
            else {
                continue;
            };
            if is_grouped(&grouped) {
                rows.extend(self.over_group(aggregate, span, grouped)?);
            } else {
                grouped.error = grouped.error.or_else(|| key.error.clone());
                grouped.fail(span, "a group of this aggregate could not be computed");
                rows.push(grouped);
            }
        }
        Ok(rows)
    }

    /// The distinct values that the body gives to some variables and constants.
    fn distinct(
        &mut self,
        aggregate: &'a Aggregate,
        outside: &Row,
        columns: &[Expr],
    ) -> Result<Table, BudgetExhausted> {
        let mut table = Table::default();
        for row in self.solve(&aggregate.body, &outside.values, Wanted::All)? {
            let values: Vec<_> = columns.iter().map(|column| plain_value(column, &row)).collect();
            self.budget.spend(values.iter().flatten().map(|value| 1 + value.size(limits::VALUE_PARTS) / 16).sum())?;
            table.insert(Row { values, error: row.error });
        }
        Ok(table)
    }

    fn over_group(
        &mut self,
        aggregate: &'a Aggregate,
        span: Span,
        mut row: Row,
    ) -> Result<Option<Row>, BudgetExhausted> {
        let outputs = aggregate.value.iter().chain(&aggregate.by).cloned();
        let columns: Vec<Expr> = outputs.chain(aggregate.own.iter().copied().map(Expr::Variable)).collect();
        let table = self.distinct(aggregate, &row, &columns)?;
        if let Some(eval_error) = table.rows().iter().find_map(|member| member.error.clone()) {
            row.error.get_or_insert(eval_error);
            return Ok(Some(row));
        }
        let combined = match aggregate.aggregator {
            Aggregator::Count => Ok(Some(Value::Number(table.rows().len().into()))),
            Aggregator::Sum => self.total(table.rows())?.map(Some),
            Aggregator::Min => best(aggregate, table.rows(), 0, Ordering::Less),
            Aggregator::Max => best(aggregate, table.rows(), 0, Ordering::Greater),
            Aggregator::First => best(aggregate, table.rows(), 1, Ordering::Less),
            Aggregator::Latest => best(aggregate, table.rows(), 1, Ordering::Greater),
        };
        Ok(match combined {
            Ok(None) => None,
            Ok(Some(result)) => unified(&row, &[Expr::Variable(aggregate.result)], &Row::of([result]), span),
            Err(error) => {
                row.fail(span, error);
                Some(row)
            }
        })
    }

    /// The sum of the first column.
    fn total(&self, rows: &[Row]) -> Result<Result<Value, ValueError>, BudgetExhausted> {
        let mut sum = Value::Number(Number::ZERO);
        for amount in rows.iter().filter_map(|row| row.values.first()?.as_ref()) {
            self.budget.spend(sum.arithmetic_cost() + amount.arithmetic_cost())?;
            match add(&sum, amount) {
                Ok(next) => sum = next,
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(sum))
    }
}

pub fn add(sum: &Value, next: &Value) -> Result<Value, ValueError> {
    operations::equal(sum, next).map_err(|_| ValueError::MixedSum { sum: sum.kind(), next: next.kind() })?;
    operations::binary(sum, Arithmetic::Add, next)
}

/// The value of the row whose column `keys` is furthest in the `wanted` direction. Each row starts with the aggregate's
/// value and its `by`.
fn best(aggregate: &Aggregate, rows: &[Row], keys: usize, wanted: Ordering) -> Result<Option<Value>, ValueError> {
    let column = |index: usize| rows.iter().filter_map(move |row| row.values.get(index)?.as_ref());
    let Some(first) = column(keys).next() else { return Ok(None) };
    let best = column(keys).try_fold(first, |best, key| {
        operations::order(key, best).map(|order| if order == wanted { key } else { best })
    })?;
    let mut winners = column(0).zip(column(keys)).filter(|(_, key)| *key == best).map(|(value, _)| value);
    let winner = winners.next();
    if winners.any(|other| Some(other) != winner) {
        return Err(ValueError::Tie(aggregate.aggregator));
    }
    Ok(winner.cloned())
}
