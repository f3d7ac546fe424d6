//! What a decision asks of a session. The defaults are the plain answers, which the monitor replaces with prepared ones.

use std::sync::Arc;

use polc_syntax::value::Value;

use super::primitive::PrimitiveRequest;
use super::query::BudgetExhausted;
use super::table::{Row, Table};
use crate::policy::{
    Condition, LabelId, LimitId, Policy, Relation, RelationId, RelationRef, Relations, RuleId, Scope, ToolId,
};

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

/// A session, as one request sees it.
pub trait Environment: Database {
    /// How many requests a limit has counted within its period, and the events of the last few.
    fn counted(&self, limit: LimitId) -> (u64, Vec<usize>);

    /// A superset of the rules that match the request, in order.
    fn candidate_rules(&self, _request: &PrimitiveRequest) -> Vec<RuleId> {
        self.policy().rules.keys().collect()
    }

    /// A superset of the labels that match the request, in order.
    fn candidate_labels(&self, _request: &PrimitiveRequest) -> Vec<LabelId> {
        self.policy().labels.keys().collect()
    }

    /// A superset of the limits that match the request, in order.
    fn candidate_limits(&self, _request: &PrimitiveRequest) -> Vec<LimitId> {
        self.policy().limits.keys().collect()
    }

    /// A superset of the declarations of a tool, in order.
    fn declarations(&self, _tool: &str) -> Vec<ToolId> {
        self.policy().tools.keys().collect()
    }

    fn rule_guard(&self, rule: RuleId) -> Option<&Condition> {
        self.policy().rules[rule].condition.as_ref()
    }

    fn label_guard(&self, label: LabelId) -> Option<&Condition> {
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
