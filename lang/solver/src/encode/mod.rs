//! Symbolic evaluation of conditions. It follows the reference evaluator literal by literal, but a row holds terms, and
//! stands for every binding that its quantified variables can give.

mod aggregate;
mod comparison;
mod expression;
mod fingerprint;
mod history;
mod relations;

use std::rc::Rc;

use polc_core::policy::{Comparison, Condition, Expr, Literal, LiteralKind, Variable};

pub(crate) use self::expression::Computed;
use crate::model::Model;
use crate::predicate::Truth;
use crate::rows::{Call, Row, merged, merged_rows};
use crate::term::{Optionals, Set, Sort, Term};

/// A condition that makes more rows than this, with those of its helper rules, is left uninterpreted.
const MOST_ROWS: usize = 40_000;
/// The same for the depth of negations, aggregates and helper rules.
const DEEPEST: usize = 48;

/// The condition is too large to write out, or reads a label that it helps to define.
pub(crate) struct TooComplex;

type Rows = Result<Vec<Row>, TooComplex>;

pub(crate) struct Encoder<'m, 'a> {
    model: &'m Model<'a>,
    /// The value of `args`.
    arguments: Computed,
    /// Whose query is read: the request, or one of its choices of values.
    query: Term,
    rows_left: usize,
    depth: usize,
    /// How many recursive rules are being unfolded.
    unfolded: usize,
    /// The calls that this condition has made.
    paid: Set<Call>,
}

impl<'m, 'a> Encoder<'m, 'a> {
    /// `is_declared` is whether the request is a call of a declared tool.
    pub fn new(model: &'m Model<'a>, optionals: &Optionals, is_declared: Term, query: Term) -> Self {
        let arguments = Computed { value: Term::this().arguments(optionals), is_defined: is_declared };
        Self { model, arguments, query, rows_left: MOST_ROWS, depth: 0, unfolded: 0, paid: Set::default() }
    }

    pub fn condition(&mut self, condition: &Condition) -> Truth<Term> {
        self.truth(&condition.literals, &vec![None; condition.variable_count]).unwrap_or_else(|TooComplex| {
            let name = fingerprint::of_condition(self.model, condition);
            let [is_true, is_error] = [0, 1]
                .map(|which| Term::unknown(&name, Sort::Bool, [Term::this(), self.query.clone(), Term::real(which)]));
            let is_error = is_error.and(&Term::truth(condition.uses.can_fail));
            Truth { no: is_true.or(&is_error).not(), yes: is_true }
        })
    }

    /// Holds for any values of the variables for which the literals do, whatever binds those values.
    pub fn for_some_values(&mut self, literals: &[Literal], variable_count: usize) -> Term {
        let mut given = vec![None; variable_count];
        for variable in literals.iter().flat_map(Literal::variables) {
            let name = format!("variable {variable}").into();
            given[variable] = Some(Term::unknown(&name, Sort::Value(crate::term::Kinds::ALL), []));
        }
        self.truth(literals, &given).map_or(Term::truth(true), |truth| truth.yes)
    }

    fn truth(&mut self, literals: &[Literal], given: &[Option<Term>]) -> Result<Truth<Term>, TooComplex> {
        let rows = self.solve(literals, given, &[])?;
        let any = |part: fn(&Row) -> &Term| Term::any(rows.iter().map(|row| row.closed(part(row))));
        Ok(Truth { yes: any(|row| &row.is_true), no: any(|row| &row.is_present).not() })
    }

    /// The rows of a conjunction, projected on the outputs. It goes breadth first, so that rows which come to differ only
    /// in their conditions are merged before the next literal.
    fn solve(&mut self, literals: &[Literal], given: &[Option<Term>], outputs: &[Variable]) -> Rows {
        if self.depth == DEEPEST {
            return Err(TooComplex);
        }
        self.depth += 1;
        let (mut pending, mut found) =
            (vec![(Waiting(literals.iter().collect()), Row::of(given.to_vec()))], Vec::new());
        while !pending.is_empty() {
            let mut next = Vec::new();
            for (waiting, row) in pending {
                self.advance(&waiting.0, row, outputs, &mut next, &mut found)?;
            }
            pending = merged(next);
        }
        self.depth -= 1;
        Ok(merged_rows(found))
    }

    fn advance<'l>(
        &mut self,
        waiting: &[&'l Literal],
        row: Row,
        outputs: &[Variable],
        next: &mut Vec<(Waiting<'l>, Row)>,
        found: &mut Vec<Row>,
    ) -> Result<(), TooComplex> {
        let (relations, is_bound) = (&self.model.policy.relations, |variable: Variable| row.values[variable].is_some());
        let Some(index) = Literal::cheapest(waiting, &is_bound, relations) else {
            let row = if waiting.is_empty() { row } else { row.failed() };
            found.push(row.projected(|variable| outputs.contains(&variable)));
            return Ok(());
        };
        let rest: Rc<[&Literal]> = waiting[..index].iter().chain(&waiting[index + 1..]).copied().collect();
        if let LiteralKind::Any { alternatives, .. } = &waiting[index].kind
            && !waiting[index].is_ready(&is_bound, relations)
        {
            let with = |literals: &'l Vec<Literal>| Waiting(literals.iter().chain(rest.iter().copied()).collect());
            next.extend(alternatives.iter().map(|alternative| (with(alternative), row.clone())));
            return self.spend(alternatives.len());
        }
        let mut is_live = vec![false; row.values.len()];
        rest.iter().flat_map(|it| it.variables()).chain(outputs.iter().copied()).for_each(|it| is_live[it] = true);
        let rows = self.literal(waiting[index], row, &is_live)?;
        self.spend(1 + rows.len() + rest.len() / 8)?;
        let rows = rows.into_iter().filter(|row| !row.is_present.is_false());
        next.extend(rows.map(|row| (Waiting(rest.clone()), row.projected(|variable| is_live[variable]))));
        Ok(())
    }

    fn spend(&mut self, rows: usize) -> Result<(), TooComplex> {
        self.rows_left = self.rows_left.checked_sub(rows).ok_or(TooComplex)?;
        Ok(())
    }

    /// `is_live` says of each variable whether anything reads it afterwards.
    fn literal(&mut self, literal: &Literal, row: Row, is_live: &[bool]) -> Rows {
        let values = &row.values;
        let truth = match &literal.kind {
            LiteralKind::Relation(relation, arguments) => return self.join(*relation, arguments, &row, is_live),
            LiteralKind::Aggregate(aggregate) => return self.aggregate(aggregate, &row),
            LiteralKind::Not { literals, .. } => self.truth(literals, values)?.negated(),
            LiteralKind::Any { alternatives, .. } => {
                let truths = alternatives.iter().map(|alternative| self.truth(alternative, values));
                Truth::<Term>::any(truths.collect::<Result<_, _>>()?)
            }
            LiteralKind::In(Expr::Variable(item), list) if values[*item].is_none() => {
                let (is_list, members) = self.members(list, values);
                let rows = members.into_iter().map(|(binder, member)| {
                    let mut row = row.clone().only_if(&is_list).with(*item, member);
                    row.binders.extend(binder);
                    row
                });
                return Ok(rows.chain([row.clone().only_if(&is_list.not()).failed()]).collect());
            }
            LiteralKind::Bind(Expr::Variable(variable), source)
            | LiteralKind::Bind(source, Expr::Variable(variable))
                if values[*variable].is_none() =>
            {
                let Computed { value, is_defined } = self.value(source, values);
                let failed = row.clone().only_if(&is_defined.not()).failed();
                return Ok(vec![row.only_if(&is_defined).with(*variable, value), failed]);
            }
            LiteralKind::Bind(left, right) => self.comparison(left, Comparison::Equal, right, values),
            LiteralKind::Compare(left, comparison, right) => self.comparison(left, *comparison, right, values),
            LiteralKind::In(item, list) => self.membership(item, list, values),
            LiteralKind::Text(subject, pattern) => self.text_test(subject, pattern, values),
            LiteralKind::Has(subject, keys) => self.has(subject, keys, values),
        };
        Ok(vec![row.tested(&truth)])
    }
}

/// The literals that a row has yet to pass. They are told apart by address.
#[derive(Clone)]
struct Waiting<'a>(Rc<[&'a Literal]>);

impl PartialEq for Waiting<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&*other.0).all(|(a, b)| std::ptr::eq(*a, *b))
    }
}

impl Eq for Waiting<'_> {}

impl std::hash::Hash for Waiting<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
    }
}
