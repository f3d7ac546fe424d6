//! The rows of defined relations. Helper rules are inlined, and a recursive one is unfolded a few times.

use std::rc::Rc;

use polc_core::eval::query::{Budget, Inputs, QueryEvaluator};
use polc_core::policy::{Clause, Expr, RelationId, RelationRef};

use super::{Encoder, Rows, TooComplex, fingerprint};
use crate::rows::{Row, merged_rows, renamed};
use crate::term::{Binder, Domain, Kinds, Sort, Term};

/// Below this depth, the rows of a recursive relation are those of an uninterpreted table.
const MOST_UNFOLDINGS: usize = 3;
/// A row that is an error may lack any of its values, so such a table has a row for each subset of the columns.
const MOST_UNINTERPRETED_COLUMNS: usize = 4;

impl Encoder<'_, '_> {
    pub(super) fn join(&mut self, relation: RelationRef, arguments: &[Expr], row: &Row, is_live: &[bool]) -> Rows {
        let wanted: Vec<Option<Term>> = arguments.iter().map(|argument| row.value_of(argument)).collect();
        let is_read = |(argument, wanted): (&Expr, &Option<Term>)| {
            wanted.is_some()
                || argument.as_variable().is_some_and(|variable| is_live[variable])
                || arguments.iter().filter(|other| *other == argument).count() > 1
        };
        let is_read: Vec<bool> = arguments.iter().zip(&wanted).map(is_read).collect();
        let table = match relation {
            RelationRef::Builtin(builtin) => self
                .builtin(builtin, &wanted)?
                .into_iter()
                .map(|found| found.at_events(&wanted, &row.binders))
                .collect(),
            RelationRef::Defined(relation) => self.defined(relation, wanted, is_read)?,
        };
        Ok(table.iter().map(|found| row.unified(arguments, found)).collect())
    }

    fn defined(
        &mut self,
        id: RelationId,
        wanted: Vec<Option<Term>>,
        is_read: Vec<bool>,
    ) -> Result<Rc<[Row]>, TooComplex> {
        let (relation, rows_before) = (&self.model.policy.relations[id], self.rows_left);
        let request = || [&self.arguments.value, &self.arguments.is_defined, &self.query].map(Term::clone);
        let reads_request = !relation.uses.inputs.is_empty() || !relation.uses.request_relations.is_empty();
        let call = ((id, wanted, is_read), reads_request.then(request));
        let is_shared = self.unfolded == 0 && self.model.open_labels.borrow().is_empty();
        let known = self.model.calls.borrow().get(&call).filter(|_| is_shared).cloned();
        let is_paid = is_shared && !self.paid.insert(call.0.clone());
        if let Some((rows, cost)) = known {
            self.spend(if is_paid { rows.len() / 4 } else { cost })?;
            return Ok(renamed(&rows).into());
        }
        let (_, wanted, is_read) = &call.0;
        let reads_nothing = |id: &RelationId| {
            let uses = &self.model.policy.relations[*id].uses;
            !uses.reads_history && uses.inputs.is_empty() && uses.request_relations.is_empty()
        };
        let rows = if relation.cycle.is_empty() {
            self.derived(id, wanted, is_read)?
        } else if relation.cycle.iter().all(reads_nothing) {
            self.evaluated(id, wanted.len())?
        } else if self.unfolded == MOST_UNFOLDINGS {
            self.uninterpreted(id, wanted.len())?
        } else {
            // The evaluator computes the whole relation, so the caller's values are not passed in.
            self.unfolded += 1;
            let rows = self.derived(id, &vec![None; wanted.len()], is_read)?;
            self.unfolded -= 1;
            rows
        };
        let rows: Rc<[Row]> = merged_rows(rows.into_iter().map(|row| row.projected(|it| is_read[it])).collect()).into();
        if is_shared {
            self.model.calls.borrow_mut().insert(call, (rows.clone(), rows_before - self.rows_left));
        }
        Ok(rows)
    }

    fn derived(&mut self, id: RelationId, wanted: &[Option<Term>], is_read: &[bool]) -> Rows {
        let relation = &self.model.policy.relations[id];
        self.spend(relation.facts.len() / 4)?;
        let mut rows: Vec<Row> =
            relation.facts.iter().map(|fact| Row::over([], fact.iter().cloned().map(Term::constant))).collect();
        for Clause { head, body } in &relation.clauses {
            let (mut given, mut outputs) = (vec![None; body.variable_count], Vec::new());
            for (column, variable) in head.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_variable()?))) {
                given[variable] = given[variable].take().or_else(|| wanted[column].clone());
                outputs.extend(is_read[column].then_some(variable));
            }
            rows.extend(self.solve(&body.literals, &given, &outputs)?.into_iter().map(|row| row.with_columns(head)));
        }
        Ok(rows)
    }

    /// A recursive relation that follows from facts alone.
    fn evaluated(&mut self, id: RelationId, columns: usize) -> Rows {
        let (inputs, budget) = (Inputs::default(), Budget::new());
        let mut evaluator = QueryEvaluator::new(self.model.policy, &inputs, &budget);
        let table = evaluator.table(None, RelationRef::Defined(id), &vec![None; columns]).map_err(|_| TooComplex)?;
        self.spend(table.rows().len() / 4)?;
        let rows = table.rows().iter().map(|found| {
            let row = Row::of(found.values.iter().map(|value| value.clone().map(Term::constant)).collect());
            if found.error.is_some() { row.failed() } else { row }
        });
        Ok(rows.collect())
    }

    fn uninterpreted(&self, id: RelationId, columns: usize) -> Rows {
        let (name, can_fail) =
            (fingerprint::of_relation(self.model, id), self.model.policy.relations[id].uses.can_fail);
        if can_fail && columns > MOST_UNINTERPRETED_COLUMNS {
            return Err(TooComplex);
        }
        let rows = |table: usize, is_missing: &dyn Fn(usize) -> bool| {
            let table = [Term::this(), self.query.clone(), Term::real(table)];
            let table = Term::unknown(&name, Sort::Value(Kinds::LIST), table);
            let position = Binder::new(Domain::Positions, &table);
            let value =
                |column| (!is_missing(column)).then(|| table.item(&position.variable).item(&Term::real(column)));
            Row { binders: vec![position.clone()], ..Row::of((0..columns).map(value).collect()) }
        };
        let subsets = if can_fail { 1 << columns } else { 0 };
        let errors =
            (0..subsets).map(|missing: usize| rows(missing + 1, &|column| missing >> column & 1 == 1).failed());
        Ok([rows(0, &|_| false)].into_iter().chain(errors).collect())
    }
}
