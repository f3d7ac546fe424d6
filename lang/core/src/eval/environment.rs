//! What a decision asks of a session. The defaults are the plain answers, which the monitor replaces with prepared ones.

use std::sync::Arc;

use polc_syntax::value::Value;

use super::primitive::PrimitiveRequest;
use super::query::BudgetExhausted;
use super::table::{Row, Table};
use crate::policy::{Condition, Policy, Relation, RelationRef, Scope};

pub type Lookup = Result<Option<Arc<Table>>, BudgetExhausted>;

/// Where conditions get their rows.
pub trait Database {
    fn policy(&self) -> &Policy;

    /// At least the rows that fit `wanted`, or `None` for a relation that has to be derived from its clauses.
    fn stored(&self, relation: RelationRef, wanted: &[Option<Value>]) -> Lookup;

    fn relations(&self) -> &[Relation] {
        &self.policy().relations
    }

    fn facts(&self, relation: usize) -> Arc<Table> {
        let Relation { facts, table, .. } = &self.relations()[relation];
        table.get_or_init(|| Arc::new(facts.iter().cloned().map(Row::of).collect())).clone()
    }

    /// Whether literals already stand in the order in which to take them.
    fn is_planned(&self) -> bool {
        false
    }
}

/// A session in which nothing has happened, and nobody asks.
impl Database for Policy {
    fn policy(&self) -> &Policy {
        self
    }

    fn stored(&self, relation: RelationRef, _wanted: &[Option<Value>]) -> Lookup {
        Ok(matches!(relation, RelationRef::Builtin(_)).then(Arc::default))
    }
}

/// The statements that have selectors.
#[derive(Clone, Copy)]
pub enum List {
    Rules,
    Labels,
    Limits,
}

/// A session, as one request sees it. Numbers are places in the policy's lists.
pub trait Environment: Database {
    /// How many requests a limit has counted within its period, and the events of the last few.
    fn counted(&self, limit: usize) -> (u64, Vec<usize>);

    /// At least the statements that may match the act, in order.
    fn near(&self, list: List, _act: &PrimitiveRequest) -> Vec<usize> {
        let Policy { rules, labels, limits, .. } = self.policy();
        (0..[rules.len(), labels.len(), limits.len()][list as usize]).collect()
    }

    /// At least the declarations of a tool, in order.
    fn declarations(&self, _tool: &str) -> Vec<usize> {
        (0..self.policy().tools.len()).collect()
    }

    fn rule_guard(&self, rule: usize) -> Option<&Condition> {
        self.policy().rules[rule].condition.as_ref()
    }

    fn label_guard(&self, label: usize) -> Option<&Condition> {
        self.policy().labels[label].condition.as_ref()
    }

    fn reachable_labels(&self, scope: Scope) -> Vec<String> {
        super::labels::reachable_labels(self.policy(), scope)
    }

    /// The events whose rows were read since this was last asked, where that is known.
    fn take_evidence(&self) -> Vec<usize> {
        Vec::new()
    }
}
