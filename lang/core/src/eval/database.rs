//! Where the query evaluator gets the rows of relations.

use std::sync::Arc;

use polc_syntax::value::Value;

use super::budget::BudgetExhausted;
use crate::policy::{Policy, Relation, RelationId, RelationRef, Relations};
use crate::table::{Row, Table};

pub type Lookup = Result<Option<Arc<Table>>, BudgetExhausted>;

/// Where conditions get their rows.
pub trait Database {
    fn policy(&self) -> &Policy;

    /// At least the rows that fit `wanted`, or `None` for a relation that has to be derived from its clauses.
    fn stored(&self, relation: RelationRef, wanted: &[Option<Value>]) -> Lookup;

    fn relations(&self) -> &Relations {
        &self.policy().relations
    }

    fn facts(&self, relation: RelationId) -> Arc<Table> {
        let Relation { facts, table, .. } = &self.relations()[relation];
        table.get_or_init(|| Arc::new(facts.iter().cloned().map(Row::of).collect())).clone()
    }

    /// Whether literals are already in the order in which to evaluate them.
    fn is_planned(&self) -> bool {
        false
    }
}

/// A policy alone is a database with an empty history and no request.
impl Database for Policy {
    fn policy(&self) -> &Policy {
        self
    }

    fn stored(&self, relation: RelationRef, _wanted: &[Option<Value>]) -> Lookup {
        Ok(matches!(relation, RelationRef::Builtin(_)).then(Arc::default))
    }
}
