//! Evaluates views on the event that is arriving.

use std::cell::OnceCell;
use std::sync::Arc;

use polc_core::eval::environment::{Database, Lookup};
use polc_core::eval::event::{EventRecord, HistoryEvent};
use polc_core::eval::query::{Budget, BudgetExhausted, Inputs, QueryEvaluator, Wanted, plain_value};
use polc_core::eval::table::{EvalError, Row, Table};
use polc_core::policy::{Builtin, Literal, LiteralKind, Policy, RelationId, RelationRef, Relations};
use polc_core::request::Request;
use polc_syntax::limits;
use polc_syntax::source::Span;
use polc_syntax::text::Word;
use polc_syntax::value::Value;

use super::engine::Engine;
use super::program::View;

/// The delta of incremental evaluation: a database whose built-in relations hold only the arriving event, and whose
/// views hold the events before it.
pub(crate) struct Arrival<'a> {
    history: &'a dyn Database,
    event: &'a EventRecord<'a>,
    tables: [OnceCell<Arc<Table>>; Builtin::ALL.len()],
}

impl<'a> Arrival<'a> {
    pub fn new(history: &'a dyn Database, event: &'a EventRecord<'a>) -> Self {
        Self { history, event, tables: Default::default() }
    }

    /// Replaces the event's rows in a relation by one row that is an error. For `labeled`, the known labels stay too.
    pub(crate) fn assume_row(&self, relation: Builtin, columns: &[Option<Value>], error: &EvalError) {
        let values = [&[Some(Value::Event(self.event.number))][..], columns].concat();
        let mut rows = if relation == Builtin::Labeled { self.event.rows(relation) } else { Vec::new() };
        rows.push(Row { values, error: Some(error.clone()) });
        _ = self.tables[relation as usize].set(Arc::new(rows.into_iter().collect()));
    }

    /// The views to which the event may give rows.
    pub fn views(&self, engine: &Engine) -> Vec<usize> {
        let mut subjects: Vec<(Builtin, &str)> =
            self.event.all_labels().map(|(label, _)| (Builtin::Labeled, label)).collect();
        match self.event.event {
            HistoryEvent::Message { role, .. } => subjects.push((Builtin::Message, role)),
            HistoryEvent::Refusal(_) => subjects.push((Builtin::Refused, "")),
            HistoryEvent::Request(request, approvals) => {
                subjects.extend(approvals.iter().map(|(approval, _)| (Builtin::Approved, &**approval)));
                if let Request::Call(tool, _) = request {
                    subjects.push((Builtin::Called, tool));
                }
            }
            HistoryEvent::Result(_, outcome) => {
                if let Some(call) = self.event.call {
                    subjects.extend(outcome.relations().iter().map(|relation| (*relation, &*call.tool)));
                }
            }
        }
        let triggers = subjects
            .into_iter()
            .flat_map(|(relation, text)| [Some((relation, None)), Some((relation, Some(text.to_owned())))]);
        let mut views: Vec<usize> =
            triggers.chain([None]).filter_map(|trigger| engine.triggered.get(&trigger)).flatten().copied().collect();
        views.sort_unstable();
        views.dedup();
        views
    }

    /// The distinct rows that the event gives a view.
    pub fn rows(&self, view: &View) -> Result<Table, EvalError> {
        let mut given = vec![None; view.variable_count];
        if let Some(anchor) = view.anchor {
            given[anchor] = Some(Value::Event(self.event.number));
        }
        let wanted = if view.columns.is_empty() { Wanted::Truth } else { Wanted::All };
        let (inputs, budget) = (Inputs::default(), Budget::new());
        let rows = QueryEvaluator::new(self, &inputs, &budget).solve(&view.body, &given, wanted).map_err(
            |BudgetExhausted| EvalError {
                span: Span::default(),
                message: format!("an earlier event needed more than the limit of {} steps", limits::EVALUATION_STEPS)
                    .into(),
            },
        )?;
        let columns = |row: Row| Row {
            values: view.columns.iter().map(|column| plain_value(column, &row)).collect(),
            error: row.error,
        };
        Ok(rows.into_iter().map(columns).collect())
    }
}

impl Engine {
    /// Whether an answer may depend on earlier events.
    pub fn reads_history(&self) -> bool {
        !self.program.views.is_empty() || !self.policy.limits.is_empty()
    }

    /// Whether some condition reads when an earlier event happened.
    pub fn reads_event_times(&self) -> bool {
        fn reads(literals: &[Literal]) -> bool {
            literals.iter().any(|literal| {
                matches!(literal.kind, LiteralKind::Relation(RelationRef::Builtin(Builtin::Happened), _))
                    || literal.parts().into_iter().any(reads)
            })
        }
        let mut clauses = self.program.relations.iter().flat_map(|relation| &relation.clauses);
        self.program.views.iter().any(|view| reads(&view.body)) || clauses.any(|clause| reads(&clause.body.literals))
    }
}

impl Database for Arrival<'_> {
    fn policy(&self) -> &Policy {
        self.history.policy()
    }

    fn stored(&self, relation: RelationRef, wanted: &[Option<Value>]) -> Lookup {
        let RelationRef::Builtin(relation) = relation else { return self.history.stored(relation, wanted) };
        Ok(Some(
            self.tables[relation as usize]
                .get_or_init(|| Arc::new(self.event.rows(relation).into_iter().collect()))
                .clone(),
        ))
    }

    fn relations(&self) -> &Relations {
        self.history.relations()
    }

    fn facts(&self, relation: RelationId) -> Arc<Table> {
        self.history.facts(relation)
    }

    fn is_planned(&self) -> bool {
        true
    }
}
