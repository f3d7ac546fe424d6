//! What a decision asks of a session. The defaults serve the reference evaluator; the monitor overrides them with
//! indexes.

pub use super::database::{Database, Lookup};
use super::primitive::PrimitiveRequest;
use crate::policy::{Condition, LabelId, LimitId, RuleId, Scope, ToolId};

/// The evaluation environment: a session, as one request sees it.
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
        super::reachable::reachable_labels(self.policy(), scope)
    }

    /// The events whose rows were read since this was last asked, where that is known.
    fn take_evidence(&self) -> Vec<usize> {
        Vec::new()
    }
}
