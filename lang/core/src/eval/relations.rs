//! Computes the rows of defined relations. A relation that is not recursive is evaluated top-down, memoised by the
//! values that its caller gives. A recursive one is evaluated bottom-up to its fixed point, by semi-naive evaluation.

use std::collections::HashMap;
use std::sync::Arc;

use polc_syntax::limits;
use polc_syntax::value::Value;

use super::query::{BudgetExhausted, QueryEvaluator, Wanted, plain_value};
use crate::policy::{Clause, Literal, LiteralKind, RelationId, RelationRef};
use crate::table::{Row, Table};

/// The literals of a body that read one of these relations, which is never under a negation or an aggregate.
fn readers<'a>(literals: &'a [Literal], cycle: &[RelationId]) -> Vec<(&'a Literal, RelationId)> {
    let within = |literal: &'a Literal| match literal.kind {
        LiteralKind::Relation(RelationRef::Defined(relation), _) if cycle.contains(&relation) => {
            vec![(literal, relation)]
        }
        _ => literal.parts().into_iter().flat_map(|part| readers(part, cycle)).collect(),
    };
    literals.iter().flat_map(within).collect()
}

/// Whether both literals are one occurrence of a relation. Copies that the resolver makes of an occurrence match the same
/// rows in any one derivation, so they may read the delta together.
fn is_same_atom(a: &Literal, b: &Literal) -> bool {
    a.span == b.span
        && matches!((&a.kind, &b.kind), (LiteralKind::Relation(p, xs), LiteralKind::Relation(q, ys)) if p == q && xs == ys)
}

impl<'a> QueryEvaluator<'a> {
    /// A table that has at least the rows which fit `wanted`.
    pub fn table(
        &mut self,
        reader: Option<&Literal>,
        relation: RelationRef,
        wanted: &[Option<Value>],
    ) -> Result<Arc<Table>, BudgetExhausted> {
        let index = match (self.database.stored(relation, wanted)?, relation) {
            (None, RelationRef::Defined(index)) => index,
            (stored, _) => return Ok(stored.unwrap_or_default()),
        };
        let is_reader = |literal: &Literal| reader.is_some_and(|reader| is_same_atom(literal, reader));
        if let Some((_, delta)) = self.cache.deltas.iter().find(|(literal, _)| is_reader(literal)) {
            return Ok(delta.clone());
        }
        let relation = &self.database.relations()[index];
        if !self.cache.whole.contains_key(&index) {
            self.budget.spend(relation.facts.len())?;
            if relation.cycle.is_empty() {
                self.cache.whole.insert(index, self.database.facts(index));
            } else {
                self.fixed_point(&relation.cycle)?;
            }
        }
        let whole = self.cache.whole[&index].clone();
        if !relation.cycle.is_empty() || relation.clauses.is_empty() {
            return Ok(whole);
        }

        let call = (index, wanted.to_vec());
        if let Some(table) = self.cache.calls.get(&call) {
            return Ok(table.clone());
        }
        let mut rows: Vec<Row> = whole.candidates(wanted).into_iter().cloned().collect();
        self.budget.spend(rows.len())?;
        for clause in &relation.clauses {
            rows.extend(self.derive(clause, wanted)?);
        }
        let table = Arc::new(Table::from_iter(rows));
        self.cache.calls.insert(call, table.clone());
        Ok(table)
    }

    fn derive(&mut self, clause: &'a Clause, wanted: &[Option<Value>]) -> Result<Vec<Row>, BudgetExhausted> {
        let mut given = vec![None; clause.body.variable_count];
        for (column, value) in clause.head.iter().zip(wanted) {
            if let Some(variable) = column.as_variable().filter(|variable| given[*variable].is_none()) {
                given[variable].clone_from(value);
            }
        }
        let head = |row: Row| Row {
            values: clause.head.iter().map(|column| plain_value(column, &row)).collect(),
            error: row.error,
        };
        let rows: Vec<Row> = self.solve(&clause.body.literals, &given, Wanted::All)?.into_iter().map(head).collect();
        let values = rows.iter().flat_map(|row| row.values.iter().flatten());
        values.into_iter().try_for_each(|value| self.budget.spend(1 + value.size(limits::VALUE_PARTS) / 16))?;
        Ok(rows)
    }

    /// Semi-naive evaluation: after the first round, a derivation has to use a row that the round before it added.
    fn fixed_point(&mut self, cycle: &'a [RelationId]) -> Result<(), BudgetExhausted> {
        let relations = self.database.relations();
        let clauses =
            || cycle.iter().flat_map(|member| relations[*member].clauses.iter().map(move |clause| (*member, clause)));
        for member in cycle {
            self.cache.whole.insert(*member, self.database.facts(*member));
        }
        let mut derived = Vec::new();
        for (member, clause) in clauses() {
            derived.push((member, self.derive(clause, &[])?));
        }
        while !derived.is_empty() {
            let mut added: HashMap<RelationId, Arc<Table>> = HashMap::new();
            for (member, rows) in derived.drain(..) {
                let whole = Arc::make_mut(self.cache.whole.entry(member).or_default());
                for row in rows.into_iter().filter(|row| whole.insert(row.clone())) {
                    Arc::make_mut(added.entry(member).or_default()).insert(row);
                }
            }
            for (member, clause) in clauses() {
                for (literal, read) in readers(&clause.body.literals, cycle) {
                    let Some(delta) = added.get(&read) else { continue };
                    self.cache.deltas.push((literal, delta.clone()));
                    let rows = self.derive(clause, &[]);
                    self.cache.deltas.pop();
                    derived.push((member, rows?));
                }
            }
        }
        Ok(())
    }
}
