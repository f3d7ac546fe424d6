//! The query evaluator: a backtracking join that finds the bindings under which a condition is true or an error.
//!
//! A computation that fails leaves its variable unbound and marks the row. The other literals are still evaluated, so
//! false wins in a conjunction whatever their order; those that can never be evaluated are passed over.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use polc_syntax::limits;
use polc_syntax::source::Span;
use polc_syntax::value::Value;

use super::ValueError;
pub use super::budget::{Budget, BudgetExhausted};
use super::database::Database;
pub use super::inputs::Inputs;
use super::operations;
use super::working_directory::is_relative;
use crate::pattern::{PatternText, path};
use crate::policy::{Comparison, Condition, Expr, Input, Literal, LiteralKind, RelationId, RelationRef, TextPattern};
use crate::table::{EvalError, Row, Table};

/// The greatest nesting depth of negations, aggregates and helper rules.
const DEEPEST: usize = 4 * limits::NESTING;

/// The value of a condition in three-valued logic. `True` holds a binding that makes it true.
pub enum Truth {
    True(Row),
    False,
    Error(EvalError),
}

impl Truth {
    /// `None` for an error.
    pub(super) fn as_bool(&self) -> Option<bool> {
        match self {
            Self::True(_) => Some(true),
            Self::False => Some(false),
            Self::Error(_) => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    All,
    /// Stop at the first true row.
    Truth,
}

/// The rows of the defined relations that an evaluator has derived.
#[derive(Default)]
pub(super) struct RelationCache<'a> {
    /// Relations that are complete, and those of the cycle being computed as far as they have got.
    pub whole: HashMap<RelationId, Arc<Table>>,
    pub calls: HashMap<(RelationId, Vec<Option<Value>>), Arc<Table>>,
    /// The deltas of semi-naive evaluation: literals that read only the rows that the last round added.
    pub deltas: Vec<(&'a Literal, Arc<Table>)>,
}

pub struct QueryEvaluator<'a> {
    pub(super) database: &'a dyn Database,
    pub(super) budget: &'a Budget,
    inputs: &'a Inputs,
    pub(super) cache: RelationCache<'a>,
    depth: usize,
}

impl<'a> QueryEvaluator<'a> {
    pub fn new(database: &'a dyn Database, inputs: &'a Inputs, budget: &'a Budget) -> Self {
        Self { database, budget, inputs, cache: Default::default(), depth: 0 }
    }

    /// Drops the rows of the relations that it has derived.
    pub fn forget(&mut self) {
        self.cache = Default::default();
    }

    pub fn truth(&mut self, condition: &'a Condition) -> Truth {
        let start = Row { values: vec![None; condition.variable_count], error: None };
        self.truth_of(&condition.literals, &start).unwrap_or_else(|BudgetExhausted| {
            let message = format!("the condition needs more than the limit of {} steps", limits::EVALUATION_STEPS);
            Truth::Error(EvalError {
                span: condition.literals.first().map_or_else(Span::default, |first| first.span),
                message: message.into(),
            })
        })
    }

    /// Tests that bind nothing need no search.
    fn truth_of_tests(&self, literals: &[Literal]) -> Result<Truth, BudgetExhausted> {
        let mut row = Row::default();
        for literal in literals {
            match self.test(&literal.kind, &mut row)? {
                Ok(true) => {}
                Ok(false) => return Ok(Truth::False),
                Err(error) => row.fail(literal.span, error),
            }
        }
        Ok(row.error.take().map_or(Truth::True(row), Truth::Error))
    }

    fn truth_of(&mut self, literals: &'a [Literal], outside: &Row) -> Result<Truth, BudgetExhausted> {
        let is_test = |literal: &Literal| matches!(literal.kind, LiteralKind::Compare(..) | LiteralKind::Text(..));
        if outside.values.is_empty() && literals.iter().all(is_test) {
            return self.truth_of_tests(literals);
        }
        let rows = self.solve(literals, &outside.values, Wanted::Truth)?;
        Ok(match rows.iter().find(|row| row.error.is_none()) {
            Some(row) => Truth::True(row.clone()),
            None => rows.into_iter().find_map(|row| row.error).map_or(Truth::False, Truth::Error),
        })
    }

    pub fn solve(
        &mut self,
        literals: &'a [Literal],
        given: &[Option<Value>],
        wanted: Wanted,
    ) -> Result<Vec<Row>, BudgetExhausted> {
        if self.depth == DEEPEST {
            // Relations may be left half computed, so nothing more may be evaluated.
            self.budget.spend(usize::MAX)?;
        }
        self.depth += 1;
        let rows = self.search(literals, given, wanted);
        self.depth -= 1;
        rows
    }

    fn search(
        &mut self,
        literals: &'a [Literal],
        given: &[Option<Value>],
        wanted: Wanted,
    ) -> Result<Vec<Row>, BudgetExhausted> {
        let mut found = Vec::new();
        let start: Rc<[&Literal]> = literals.iter().collect();
        let mut pending = vec![(Row { values: given.to_vec(), error: None }, start)];
        while let Some((mut row, waiting)) = pending.pop() {
            self.budget.spend(1 + waiting.len() / 8)?;
            let Some(index) = self.next(&waiting, &row) else {
                for literal in waiting.iter() {
                    row.fail(literal.span, ValueError::Unbound);
                }
                let is_true = row.error.is_none();
                found.push(row);
                if is_true && wanted == Wanted::Truth {
                    break;
                }
                continue;
            };
            let others = || waiting[..index].iter().chain(&waiting[index + 1..]).copied();
            if let LiteralKind::Any { alternatives, .. } = &waiting[index].kind
                && !self.is_ready(waiting[index], &row)
            {
                pending.extend(
                    alternatives
                        .iter()
                        .rev()
                        .map(|alternative| (row.clone(), alternative.iter().chain(others()).collect())),
                );
            } else {
                let (rows, rest) = (self.literal(waiting[index], row)?, others().collect::<Rc<[_]>>());
                self.budget.spend(rows.len() * (1 + given.len() / 8))?;
                pending.extend(rows.into_iter().rev().map(|row| (row, rest.clone())));
            }
        }
        Ok(found)
    }

    fn is_ready(&self, literal: &Literal, row: &Row) -> bool {
        literal.is_ready(&|variable| row.values[variable].is_some(), self.database.relations())
    }

    fn next(&self, waiting: &[&Literal], row: &Row) -> Option<usize> {
        if self.database.is_planned() {
            let can_go =
                |literal: &&Literal| matches!(literal.kind, LiteralKind::Any { .. }) || self.is_ready(literal, row);
            return waiting.iter().position(can_go);
        }
        Literal::cheapest(waiting, &|variable| row.values[variable].is_some(), self.database.relations())
    }

    /// The rows that result from evaluating a literal on one row.
    fn literal(&mut self, literal: &'a Literal, mut row: Row) -> Result<Vec<Row>, BudgetExhausted> {
        let span = literal.span;
        let holds = match &literal.kind {
            LiteralKind::Relation(relation, arguments) => return self.join(literal, *relation, arguments, &row),
            LiteralKind::Aggregate(aggregate) => return self.aggregate(aggregate, span, row),
            LiteralKind::Not { literals, .. } => match self.truth_of(literals, &row)? {
                Truth::True(_) => Ok(false),
                Truth::False => Ok(true),
                Truth::Error(eval_error) => Err(eval_error),
            },
            LiteralKind::Any { alternatives, .. } => {
                let mut holds = Ok(false);
                for alternative in alternatives {
                    match self.truth_of(alternative, &row)? {
                        Truth::True(_) => return Ok(vec![row]),
                        Truth::False => {}
                        Truth::Error(eval_error) => holds = holds.and(Err(eval_error)),
                    }
                }
                holds
            }
            LiteralKind::In(Expr::Variable(item), list) if row.values[*item].is_none() => {
                match self.items(list, &row)? {
                    Ok(items) => {
                        let bound = |value: &Value| {
                            let mut row = row.clone();
                            row.values[*item] = Some(value.clone());
                            row
                        };
                        return Ok(items.iter().map(bound).collect());
                    }
                    Err(error) => Err(EvalError::new(span, error)),
                }
            }
            _ => self.test(&literal.kind, &mut row)?.map_err(|error| EvalError::new(span, error)),
        };
        Ok(match holds {
            Ok(false) => Vec::new(),
            Ok(true) => vec![row],
            Err(eval_error) => vec![Row { error: row.error.or(Some(eval_error)), values: row.values }],
        })
    }

    /// A literal that makes at most one row and has no others within it.
    fn test(&self, kind: &LiteralKind, row: &mut Row) -> Result<Result<bool, ValueError>, BudgetExhausted> {
        let is_null = |expr: &Expr| matches!(expr, Expr::Constant(Value::Null));
        let (left, comparison, right) = match kind {
            LiteralKind::Bind(Expr::Variable(variable), source)
            | LiteralKind::Bind(source, Expr::Variable(variable))
                if row.values[*variable].is_none() =>
            {
                return Ok(self.value(source, row)?.map(|value| row.values[*variable].replace(value).is_none()));
            }
            LiteralKind::In(item, list) => return self.membership(item, list, row),
            LiteralKind::Text(subject, pattern) => return self.text_test(subject, pattern, row),
            LiteralKind::Has(subject, keys) => {
                let mut reached = self.value(subject, row)?.map(Some);
                for key in keys {
                    let key = self.value(key, row)?;
                    reached = reached.and_then(|base| key.map(|key| operations::index(&base?, &key).ok()));
                }
                return Ok(reached.map(|value| value.is_some()));
            }
            LiteralKind::Compare(left, comparison, right) => (left, *comparison, right),
            LiteralKind::Bind(left, right) => (left, Comparison::Equal, right),
            LiteralKind::Relation(..)
            | LiteralKind::Not { .. }
            | LiteralKind::Any { .. }
            | LiteralKind::Aggregate(_) => {
                unreachable!("`literal` takes these itself")
            }
        };
        let (a, b) = (self.value(left, row)?, self.value(right, row)?);
        Ok(a.and_then(|a| {
            // Anything may be asked whether it is `null`.
            let asks_for_null = comparison.is_equality() && (is_null(left) || is_null(right));
            if asks_for_null { Ok(comparison.holds(a.cmp(&b?))) } else { operations::compare(&a, comparison, &b?) }
        }))
    }

    fn items(&self, list: &Expr, row: &Row) -> Result<Result<Arc<[Value]>, ValueError>, BudgetExhausted> {
        Ok(self.value(list, row)?.and_then(|list| match list {
            Value::List(items) => Ok(items),
            other => Err(ValueError::NotList(other.kind())),
        }))
    }

    fn membership(&self, item: &Expr, list: &Expr, row: &Row) -> Result<Result<bool, ValueError>, BudgetExhausted> {
        let (value, items) = (self.value(item, row)?, self.items(list, row)?);
        let is_written_null = |expr: &Expr, value: &Value| matches!(expr, Expr::Constant(_)) && *value == Value::Null;
        Ok(value.and_then(|value| {
            let items = items?;
            if items.contains(&value) {
                return Ok(true);
            }
            let mut compared =
                items.iter().filter(|member| !is_written_null(item, &value) && !is_written_null(list, member));
            compared.try_fold(false, |is_found, member| Ok(operations::equal(&value, member)? || is_found))
        }))
    }

    fn text_test(
        &self,
        subject: &Expr,
        pattern: &TextPattern,
        row: &Row,
    ) -> Result<Result<bool, ValueError>, BudgetExhausted> {
        let text = |expr| {
            Ok(self.value(expr, row)?.and_then(|value| match value {
                Value::Text(text) => Ok(text),
                other => Err(ValueError::NotText(other.kind())),
            }))
        };
        let subject = match text(subject)? {
            Ok(subject) => subject,
            Err(error) => return Ok(Err(error)),
        };
        let anchors = &self.database.policy().anchors;
        let matches = |pattern: &TextPattern| {
            Ok(match pattern {
                TextPattern::Like(language) => {
                    self.budget.spend((subject.len() + 64) * language.size() / 256)?;
                    Ok(language.matches(&subject))
                }
                TextPattern::Matches(regex) => Ok(regex.is_match(&subject)),
                TextPattern::Under(globs) => anchors.resolve(&subject).map_err(ValueError::from).and_then(|resolved| {
                    let is_under = |path: &str| globs.iter().any(|glob| glob.covers(path));
                    // Unless the tool `does` something with the path, it is not known where the tool resolves it.
                    let directory = self.inputs.directory.as_ref().filter(|_| is_relative(&subject));
                    match (is_under(&resolved), directory.map(|directory| is_under(&path::join(directory, &subject)))) {
                        (at_workspace, Some(at_directory)) if at_workspace != at_directory => {
                            Err(ValueError::AmbiguousPath)
                        }
                        (at_workspace, _) => Ok(at_workspace),
                    }
                }),
                TextPattern::Computed(..) => unreachable!("a compiled pattern is never computed"),
            })
        };
        let TextPattern::Computed(test, source) = pattern else { return matches(pattern) };
        match text(source)?.and_then(|source| Ok(TextPattern::compile(*test, &PatternText::escaped(&source), anchors)?))
        {
            Ok(compiled) => matches(&compiled),
            Err(error) => Ok(Err(error)),
        }
    }

    fn join(
        &mut self,
        literal: &'a Literal,
        relation: RelationRef,
        arguments: &[Expr],
        row: &Row,
    ) -> Result<Vec<Row>, BudgetExhausted> {
        let wanted: Vec<Option<Value>> = arguments.iter().map(|argument| plain_value(argument, row)).collect();
        let table = self.table(Some(literal), relation, &wanted)?;
        let candidates = table.candidates(&wanted);
        self.budget.spend(candidates.len())?;
        Ok(candidates.into_iter().filter_map(|found| unified(row, arguments, found, literal.span)).collect())
    }

    /// The outer error ends the evaluation; the inner one belongs to this row.
    pub fn value(&self, expr: &Expr, row: &Row) -> Result<Result<Value, ValueError>, BudgetExhausted> {
        let value = self.compute(expr, row)?;
        self.budget
            .spend(value.as_ref().map_or(0, |value| value.size(limits::VALUE_PARTS) / 16 + value.arithmetic_cost()))?;
        Ok(value)
    }

    fn compute(&self, expr: &Expr, row: &Row) -> Result<Result<Value, ValueError>, BudgetExhausted> {
        self.budget.spend(1)?;
        Ok(match expr {
            Expr::Constant(_) | Expr::Variable(_) => plain_value(expr, row).ok_or(ValueError::Unbound),
            Expr::Input(input) => self.inputs.get(*input).cloned().ok_or(match input {
                Input::Args => ValueError::UndeclaredTool,
                _ => ValueError::MissingInput(*input),
            }),
            // Taking a field costs the same however large the rest is.
            Expr::Index(base, key) => {
                let (base, key) = (self.compute(base, row)?, self.compute(key, row)?);
                base.and_then(|base| operations::index(&base, &key?))
            }
            _ => {
                let operands: Vec<_> =
                    expr.operands().into_iter().map(|inner| self.value(inner, row)).collect::<Result<_, _>>()?;
                operands.into_iter().collect::<Result<_, _>>().and_then(|operands| operations::apply(expr, operands))
            }
        })
    }
}

/// The value of a variable or a constant.
pub fn plain_value(expr: &Expr, row: &Row) -> Option<Value> {
    match expr {
        Expr::Constant(value) => Some(value.clone()),
        _ => row.values[expr.as_variable()?].clone(),
    }
}

/// Unifies these variables and constants with the columns of `found`. `None` if that makes the row false.
pub(super) fn unified(row: &Row, arguments: &[Expr], found: &Row, span: Span) -> Option<Row> {
    let mut row = Row { values: row.values.clone(), error: row.error.clone().or_else(|| found.error.clone()) };
    // An error from history has no span until a literal reads it.
    if let Some(eval_error) = row.error.as_mut().filter(|eval_error| eval_error.span == Span::default()) {
        eval_error.span = span;
    }
    for (argument, value) in arguments.iter().zip(&found.values) {
        let Some(value) = value else { continue };
        match (plain_value(argument, &row), argument) {
            (Some(_), Expr::Constant(Value::Null)) if *value != Value::Null => return None,
            (Some(known), _) => match operations::equal(&known, value) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => row.fail(span, error),
            },
            (None, _) => row.values[argument.as_variable()?] = Some(value.clone()),
        }
    }
    Some(row)
}
