//! One session under the monitor.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;

use polc_core::eval::environment::{Database, Environment, Lookup};
use polc_core::eval::event::{Call, EventRecord, Labels};
use polc_core::eval::primitive::PrimitiveRequest;
use polc_core::eval::query::BudgetExhausted;
use polc_core::eval::table::{EvalError, Row, Table};
use polc_core::eval::{Answer, CallResult, Context, HistoryEvent, answer};
use polc_core::policy::{
    Builtin, Condition, LabelId, LimitId, Policy, RelationId, RelationRef, Relations, RuleId, Scope, ToolId,
};
use polc_core::request::Request;
use polc_syntax::value::{Decimal, Value};

use super::MOST_EVIDENCE;
use super::ancestry::{Graph, GraphPosition, Mark};
use super::arrival::Arrival;
use super::engine::Engine;
use super::lost::{self, Losses, Lost};
use super::program::Source;
use super::quota::Quota;
use super::view_store::ViewStore;

/// Events are numbered from 0 in the order in which they enter.
pub struct Session {
    engine: Arc<Engine>,
    state: State,
}

/// The state of a session. It is only valid for the engine that made it. It is stored with postcard, so the order of
/// fields and variants is a part of the format.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct State {
    graph: Graph,
    /// By view, once it has a row.
    stores: HashMap<usize, ViewStore>,
    /// By limit.
    quotas: HashMap<LimitId, Quota>,
    /// The calls that have no result yet. A host need never send one, so those that are alike are stored once.
    open_calls: HashMap<usize, Arc<Call>>,
    #[serde(skip)]
    bare_calls: HashSet<Arc<Call>>,
    losses: Losses,
}

/// The session as one request or event sees it.
struct SessionEnvironment<'a> {
    session: &'a Session,
    context: &'a Context,
    position: &'a GraphPosition,
    evidence: RefCell<Vec<usize>>,
    counts_limits: bool,
}

impl Session {
    pub fn new(engine: Arc<Engine>) -> Self {
        let has_clocks = engine.program.views.iter().any(|view| view.layout.is_inherited && !view.layout.is_mark());
        Self { engine, state: State { graph: Graph::new(has_clocks), ..State::default() } }
    }

    pub fn resume(engine: Arc<Engine>, state: State) -> Self {
        Self { engine, state }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Makes the state independent of the number of events, for a host that never says `after`.
    pub fn forget_graph(&mut self) {
        self.state.graph.forget();
    }

    pub fn events(&self) -> usize {
        self.state.graph.next_number()
    }

    pub fn author(&self, event: usize) -> Option<&str> {
        self.state.graph.author(event)
    }

    fn environment<'a>(&'a self, context: &'a Context, position: &'a GraphPosition) -> SessionEnvironment<'a> {
        SessionEnvironment { session: self, context, position, evidence: RefCell::default(), counts_limits: true }
    }

    /// Answers a request, and records nothing.
    pub fn decide(&self, request: &Request, context: &Context) -> Answer {
        answer::decide(&self.environment(context, &self.state.graph.position(context, None)), request, context)
    }

    /// Like [`Self::decide`], as if no limit had counted anything yet.
    pub fn decide_without_limits(&self, request: &Request, context: &Context) -> Answer {
        let position = self.state.graph.position(context, None);
        answer::decide(
            &SessionEnvironment { counts_limits: false, ..self.environment(context, &position) },
            request,
            context,
        )
    }

    /// The events that a request would depend on directly.
    pub fn parents(&self, context: &Context) -> Vec<usize> {
        self.state.graph.position(context, None).parents
    }

    /// Whether this event is a call that still lacks its result.
    pub fn awaits_result(&self, event: usize) -> bool {
        self.state.open_calls.contains_key(&event)
    }

    /// Adds an event to history, and gives its number. The events that it names must have entered.
    pub fn enter(&mut self, history_event: HistoryEvent, context: &Context) -> usize {
        let Ok(number) = self.enter_after(history_event, context, |_, _, _| Ok::<_, Infallible>(()));
        number
    }

    /// Like [`Self::enter`], but only if `prepare` succeeds. `prepare` is given the event's parents and labels, and
    /// whether a later answer may depend on the event.
    pub fn enter_after<E>(
        &mut self,
        history_event: HistoryEvent,
        context: &Context,
        prepare: impl FnOnce(&[usize], &mut dyn Iterator<Item = &str>, bool) -> Result<(), E>,
    ) -> Result<usize, E> {
        let (engine, number) = (self.engine.clone(), self.state.graph.next_number());
        let mut copy = None;
        let history_event = polc_core::eval::primitive::as_declared(&engine.policy, history_event, &mut copy);
        let answered = if let HistoryEvent::Result(call, _) = history_event { Some(call) } else { None };
        let call = answered.and_then(|call| self.state.open_calls.get(&call).cloned());
        let mut position = self.state.graph.position(context, answered);
        let environment = self.environment(context, &position);
        let (labels, counts) = match history_event {
            HistoryEvent::Request(request, _) => answer::labels_and_counts(&environment, request, context),
            _ => (call.as_ref().map_or_else(Labels::new, |call| call.labels.clone()), Vec::new()),
        };
        let event = EventRecord {
            number,
            event: history_event,
            context,
            parents: &position.parents,
            labels: &labels,
            call: call.as_deref(),
        };
        let arrival = Arrival::new(&environment, &event);
        let found: Vec<_> =
            arrival.views(&engine).into_iter().map(|view| (view, arrival.rows(&engine.program.views[view]))).collect();

        let is_needed = !counts.is_empty() || self.is_needed(&event, &position, &found);
        prepare(event.parents, &mut event.all_labels().map(|(label, _)| label), is_needed)?;

        if let Some(call) = answered {
            self.state.open_calls.remove(&call);
            self.recover(&Lost::Result(call));
        }
        if let Some(call) = event.as_call() {
            self.await_result(number, call);
        }
        for limit in counts {
            let time = context.now + context.clock_skew;
            self.state.quotas.entry(limit).or_default().count(&engine.policy.limits[limit], time, number);
        }
        for (view, rows) in found {
            let layout = engine.program.views[view].layout;
            match rows {
                Err(error) if layout.is_mark() => position.mark(view, &Mark { error: Some(error), event: number }),
                Err(error) => self.state.stores.entry(view).or_default().poison(error, number),
                Ok(table) => table.rows().iter().for_each(|row| match layout.is_mark() {
                    true => position.mark(view, &Mark { error: row.error.clone(), event: number }),
                    false => {
                        self.state.stores.entry(view).or_default().insert(layout, row.clone(), number, position.chain)
                    }
                }),
            }
        }
        self.state.graph.add(&context.agent, position);
        Ok(number)
    }

    /// Whether some condition could tell if the event were missing.
    fn is_needed(
        &self,
        event: &EventRecord,
        position: &GraphPosition,
        found: &[(usize, Result<Table, EvalError>)],
    ) -> bool {
        let Engine { program, triggered, .. } = &*self.engine;
        // A condition that reads a message or a result depends on its content even if that gives no row.
        let has_content = matches!(event.event, HistoryEvent::Message { .. } | HistoryEvent::Result(..));
        let is_read = found.iter().any(|(view, rows)| {
            let is_marked = position.marks.get(view).is_some_and(|mark| mark.error.is_none());
            !is_marked && (has_content || !rows.as_ref().is_ok_and(|table| table.rows().is_empty()))
        });
        // Without its call, a result is refused.
        let is_result_read = |tool: &String| {
            let triggers = [Builtin::Returned, Builtin::Failed].map(|it| [(it, None), (it, Some(tool.clone()))]);
            triggers.into_iter().flatten().any(|trigger| triggered.contains_key(&Some(trigger)))
        };
        // The event may pass what another agent has seen on to its own agent.
        let is_link = || {
            let previous = event.number.checked_sub(1).and_then(|previous| self.author(previous));
            (event.context.after.is_some() || previous.is_some_and(|agent| agent != event.context.agent))
                && program.views.iter().any(|view| view.layout.is_inherited)
        };
        is_read
            || matches!(event.event, HistoryEvent::Request(Request::Call(tool, _), _) if is_result_read(tool))
            || is_link()
    }

    /// The calls that still lack their results, in order.
    pub fn open_calls(&self) -> Vec<usize> {
        let mut calls: Vec<usize> = self.state.open_calls.keys().copied().collect();
        calls.sort_unstable();
        calls
    }

    /// Makes an event an error for each condition that would have read it, until it enters after all. `has_labels` says
    /// that the host may have attached any label to it.
    pub fn lose(&mut self, lost: Lost, has_labels: bool, context: &Context) {
        let (history_event, answered) = match &lost {
            Lost::Result(call) if !self.awaits_result(*call) => return,
            Lost::Result(call) => (HistoryEvent::Result(*call, &CallResult::Lost), Some(*call)),
            Lost::Message { .. } => (HistoryEvent::Message { role: "", text: "" }, None),
        };
        let call = answered.map(|call| &*self.state.open_calls[&call]);
        let error = lost::error(&call.map_or("a message could not be recorded".to_owned(), |call| {
            format!("a result of `{}` could not be recorded", call.tool)
        }));
        let (number, position) = (self.events(), self.state.graph.position(context, answered));
        let labels = call.map_or_else(Labels::new, |call| call.labels.clone());
        let event =
            EventRecord { number, event: history_event, context, parents: &position.parents, labels: &labels, call };
        let environment = self.environment(context, &position);
        let arrival = Arrival::new(&environment, &event);
        arrival.assume_row(Builtin::Author, &[answered.and_then(|call| self.author(call)).map(Value::text)], &error);
        if let Lost::Message { role, .. } = &lost {
            arrival.assume_row(Builtin::Message, &[role.as_deref().map(Value::text), None], &error);
        }
        if has_labels {
            arrival.assume_row(Builtin::Labeled, &[None], &error);
        }

        let mut rows = Vec::new();
        for (index, view) in self.engine.program.views.iter().enumerate() {
            let anything = |error| vec![Row { values: vec![None; view.columns.len()], error: Some(error) }];
            for row in arrival.rows(view).map_or_else(anything, |table| table.rows().to_vec()) {
                // A mark that follows from the call's labels is one that the call has left already.
                if row.error.is_none() && view.layout.is_mark() && call.is_some() {
                    continue;
                }
                // The event has no number, so it may be before or after any other.
                let values = row.values.into_iter().map(|value| value.filter(|it| *it != Value::Event(number)));
                rows.push((index, Row { values: values.collect(), error: Some(error.clone()) }));
            }
        }
        self.state.losses.last = Some(number);
        self.state.losses.add(lost, rows, &self.engine.program.views);
    }

    /// Whether some condition would have read an event that is still lost.
    pub fn has_losses(&self) -> bool {
        !self.state.losses.is_empty()
    }

    /// Forgets the loss of an event that has entered after all.
    pub fn recover(&mut self, lost: &Lost) {
        self.state.losses.remove(lost, &self.engine.program.views);
    }

    /// Records that any number of events of any kind are missing. What history lacks is then an error and never false,
    /// and each limit is used up until its period has passed from this time.
    pub fn add_gap(&mut self, time: Decimal) {
        self.state.losses.gap = Some(time);
        self.state.losses.last = Some(self.events());
    }

    pub fn has_gap(&self) -> bool {
        self.state.losses.gap.is_some()
    }

    fn await_result(&mut self, event: usize, call: Call) {
        let read = &self.engine.program.arguments_read;
        let call = if read.contains(&None) || read.contains(&Some(call.tool.clone())) {
            Arc::new(call)
        } else {
            let bare = Call { arguments: Value::Null, ..call };
            self.state.bare_calls.get(&bare).cloned().unwrap_or_else(|| {
                let bare = Arc::new(bare);
                self.state.bare_calls.insert(bare.clone());
                bare
            })
        };
        self.state.open_calls.insert(event, call);
    }
}

impl SessionEnvironment<'_> {
    fn view(&self, view: usize, wanted: &[Option<Value>]) -> Vec<Row> {
        let layout = self.session.engine.program.views[view].layout;
        let mut evidence = self.evidence.borrow_mut();
        let mut cite = |event| {
            if evidence.len() < MOST_EVIDENCE && !evidence.contains(&event) {
                evidence.push(event);
            }
        };
        if let Some(Mark { error, event }) = self.position.marks.get(&view) {
            cite(*event);
            return vec![Row { values: Vec::new(), error: error.clone() }];
        }
        let State { stores, losses, .. } = &self.session.state;
        let mut rows =
            stores.get(&view).map_or_else(Vec::new, |store| store.read(layout, wanted, self.position, &mut cite));
        rows.extend(losses.read(view, layout, wanted, self.position));
        rows
    }
}

impl Database for SessionEnvironment<'_> {
    fn policy(&self) -> &Policy {
        &self.session.engine.policy
    }

    fn stored(&self, relation: RelationRef, wanted: &[Option<Value>]) -> Lookup {
        let engine = &self.session.engine;
        Ok(Some(match relation {
            RelationRef::Defined(relation) => match engine.program.sources[relation] {
                Source::Derived(_) => return Ok(None),
                Source::Constant(_) => engine.tables[relation].clone().ok_or(BudgetExhausted)?,
                Source::View(view) => Arc::new(Table::unindexed(self.view(view, wanted))),
            },
            RelationRef::Builtin(Builtin::Role) => {
                Table::of_values(self.context.roles.iter().map(|role| Value::text(role)))
            }
            // Right after a loss, the parent may be the lost event.
            RelationRef::Builtin(Builtin::Parent) if self.session.state.losses.last == Some(self.session.events()) => {
                let error = Some(lost::error("the event before this one could not be recorded"));
                let parents = self.position.parents.iter().copied().chain([self.session.events()]);
                Arc::new(
                    parents
                        .map(|event| Row { values: vec![Some(Value::Event(event))], error: error.clone() })
                        .collect(),
                )
            }
            RelationRef::Builtin(Builtin::Parent) => {
                Table::of_values(self.position.parents.iter().copied().map(Value::Event))
            }
            RelationRef::Builtin(other) => unreachable!("the compiler leaves `{other}` only in views"),
        }))
    }

    fn relations(&self) -> &Relations {
        &self.session.engine.program.relations
    }

    fn facts(&self, relation: RelationId) -> Arc<Table> {
        self.session.engine.tables[relation].clone().unwrap_or_default()
    }

    fn is_planned(&self) -> bool {
        true
    }
}

impl Environment for SessionEnvironment<'_> {
    fn counted(&self, limit: LimitId) -> (u64, Vec<usize>) {
        let (State { quotas, losses, .. }, statement) = (&self.session.state, &self.policy().limits[limit]);
        let now = self.context.now + self.context.clock_skew;
        match quotas.get(&limit) {
            _ if !self.counts_limits => (0, Vec::new()),
            _ if losses.may_have_spent(statement, now) => (u64::MAX, Vec::new()),
            quota => quota.map(|quota| quota.counted(statement, now)).unwrap_or_default(),
        }
    }

    fn candidate_rules(&self, request: &PrimitiveRequest) -> Vec<RuleId> {
        self.session.engine.candidates(&self.session.engine.rules, request)
    }

    fn candidate_labels(&self, request: &PrimitiveRequest) -> Vec<LabelId> {
        self.session.engine.candidates(&self.session.engine.labels, request)
    }

    fn candidate_limits(&self, request: &PrimitiveRequest) -> Vec<LimitId> {
        self.session.engine.candidates(&self.session.engine.limits, request)
    }

    fn declarations(&self, tool: &str) -> Vec<ToolId> {
        let mut indexes = Vec::new();
        self.session.engine.declarations.before(tool.as_bytes(), &mut indexes);
        indexes.sort_unstable();
        indexes
    }

    fn rule_guard(&self, rule: RuleId) -> Option<&Condition> {
        self.session.engine.program.rules[rule].as_ref().map(|guard| &guard.condition)
    }

    fn label_guard(&self, label: LabelId) -> Option<&Condition> {
        self.session.engine.program.labels[label].as_ref().map(|guard| &guard.condition)
    }

    fn reachable_labels(&self, scope: Scope) -> Vec<String> {
        self.session.engine.reachable_labels(scope)
    }

    fn take_evidence(&self) -> Vec<usize> {
        let mut events = self.evidence.take();
        events.sort_unstable();
        events
    }
}
