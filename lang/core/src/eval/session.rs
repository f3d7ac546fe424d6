//! The reference evaluator. It keeps every event, matches every rule against every request and scans the whole history,
//! so that anything faster can be checked against it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use polc_syntax::text::Word;
use polc_syntax::value::{Decimal, Value};

use super::decision::{Quantifier, RuleMatcher};
use super::environment::{Database, Environment, Lookup};
use super::event::{Call, CallResult, Context, EventRecord, HistoryEvent, Labels};
use super::primitive::{Extent, PrimitiveRequest, as_declared};
use super::query::{Budget, Inputs, QueryEvaluator};
use super::{Answer, RequestPart, answer};
use crate::policy::ToolFailure;
use crate::policy::{Builtin, Condition, IdVec, Input, LimitId, Policy, RelationRef, Scope, Selector, without_absent};
use crate::request::Request;
use crate::table::{Row, Table};

/// A policy and what has happened under it.
#[derive(Clone)]
pub struct Session<'p> {
    policy: &'p Policy,
    /// The context of the next request or event.
    pub context: Context,
    events: Vec<Recorded>,
    relations: BTreeMap<Builtin, Arc<Table>>,
    /// The events that no other depends on.
    newest: BTreeSet<usize>,
    /// For each limit, when each request that it counts was made.
    counted: IdVec<LimitId, Vec<Decimal>>,
}

#[derive(Clone)]
struct Recorded {
    agent: String,
    parents: Vec<usize>,
    call: Option<Call>,
}

/// The session as the next request or event sees it.
struct SessionEnvironment<'a> {
    session: &'a Session<'a>,
    parents: Vec<usize>,
    ancestors: OnceCell<Arc<Table>>,
    taints: OnceCell<Arc<Table>>,
}

impl<'p> Session<'p> {
    pub fn new(policy: &'p Policy, scope: Scope) -> Self {
        Self {
            policy,
            context: Context::new(scope),
            events: Vec::new(),
            relations: BTreeMap::new(),
            newest: BTreeSet::new(),
            counted: vec![Vec::new(); policy.limits.len()].into(),
        }
    }

    /// Answers a request, and records nothing.
    pub fn decide(&self, request: &Request) -> Answer {
        answer::decide(&self.environment(None), request, &self.context)
    }

    /// Whether the request itself, not what it `does`, is matched as a restriction would match it. `None` if it is
    /// matched and the guard is an error. An analysis confirms its claims with this.
    pub fn matches(&self, selector: &Selector, guard: Option<&Condition>, request: &Request) -> Option<bool> {
        let (environment, budget) = (&self.environment(None), &Budget::new());
        let primitives = answer::expand(environment, request, &self.context, budget).primitives;
        let Some(primitive) = primitives.first().filter(|primitive| primitive.may_match(selector)) else {
            return Some(false);
        };
        let mut evaluator = QueryEvaluator::new(environment, &primitive.inputs, budget);
        RuleMatcher { environment, budget, primitive }.truth(&mut evaluator, guard, Quantifier::Any).as_bool()
    }

    /// Whether a condition on history holds now. `None` if it is an error.
    pub fn holds(&self, condition: &Condition) -> Option<bool> {
        let inputs = Inputs::default().with(Input::Now, Value::Time(self.context.now));
        QueryEvaluator::new(&self.environment(None), &inputs, &Budget::new()).truth(condition).as_bool()
    }

    /// The request itself, and then its other primitive requests.
    pub fn parts(&self, request: &Request) -> Vec<RequestPart> {
        let (environment, budget) = (self.environment(None), Budget::new());
        let part = |PrimitiveRequest { request, spellings, interpretations, .. }| RequestPart {
            request,
            spellings,
            is_literal: interpretations.iter().all(|interpretation| matches!(interpretation, Extent::One(_))),
        };
        answer::expand(&environment, request, &self.context, &budget).primitives.into_iter().map(part).collect()
    }

    fn environment(&self, call: Option<usize>) -> SessionEnvironment<'_> {
        let Context { agent, after, .. } = &self.context;
        let mut parents = after.as_ref().map_or_else(|| self.newest.clone(), |after| after.iter().copied().collect());
        parents.extend(self.events.iter().rposition(|event| event.agent == *agent).into_iter().chain(call));
        SessionEnvironment {
            session: self,
            parents: Vec::from_iter(parents),
            ancestors: OnceCell::new(),
            taints: OnceCell::new(),
        }
    }

    /// Adds an event to history, and gives its number.
    pub fn enter(&mut self, history_event: HistoryEvent) -> usize {
        let mut copy = None;
        let history_event = as_declared(self.policy, history_event, &mut copy);
        let answered = if let HistoryEvent::Result(call, _) = history_event { Some(call) } else { None };
        let call = answered.and_then(|call| self.events[call].call.take());
        let environment = self.environment(answered);
        let (labels, counts) = match history_event {
            HistoryEvent::Request(request, _) => answer::labels_and_counts(&environment, request, &self.context),
            _ => (call.as_ref().map_or_else(Labels::new, |call| call.labels.clone()), Vec::new()),
        };
        let (number, parents, context) = (self.events.len(), environment.parents, &self.context);
        for limit in counts {
            self.counted[limit].push(context.now);
        }

        let event = EventRecord {
            number,
            event: history_event,
            context,
            parents: &parents,
            labels: &labels,
            call: call.as_ref(),
        };
        for relation in Builtin::ALL {
            for row in event.rows(*relation) {
                Arc::make_mut(self.relations.entry(*relation).or_default()).insert(row);
            }
        }
        let call = event.as_call();
        self.newest.retain(|event| parents.binary_search(event).is_err());
        self.newest.insert(number);
        self.events.push(Recorded { agent: context.agent.clone(), parents, call });
        number
    }

    pub fn add_role(&mut self, role: &str) {
        self.context.roles.push(role.to_owned());
    }

    /// Attaches a label to the next event that is recorded.
    pub fn add_label(&mut self, name: &str) {
        self.context.labels.push(name.to_owned());
    }

    /// Enters an event, which uses up the attached labels.
    fn record_event(&mut self, history_event: HistoryEvent) -> usize {
        let number = self.enter(history_event);
        self.context.labels.clear();
        number
    }

    pub fn record_message(&mut self, role: &str, text: &str) {
        self.record_event(HistoryEvent::Message { role, text });
    }

    pub fn record_refusal(&mut self, request: &Request) {
        self.record_event(HistoryEvent::Refusal(request));
    }

    /// Records a request that went ahead, with the approval and the approver that let it, and a call's outcome.
    pub fn record(
        &mut self,
        request: &Request,
        approved: Option<&(String, String)>,
        outcome: Option<&Result<Value, ToolFailure>>,
    ) {
        let event = self.record_event(HistoryEvent::Request(request, approved.map_or(&[], std::slice::from_ref)));
        if let (Request::Call(..), Some(outcome)) = (request, outcome) {
            self.record_event(HistoryEvent::Result(event, &CallResult::from(outcome)));
        }
    }

    /// Records the result of the [pending call](Self::pending_call), if there is one.
    pub fn record_result(&mut self, call: &Request, result: &Result<Value, ToolFailure>) {
        if let Some(event) = self.pending_call(call) {
            self.record_event(HistoryEvent::Result(event, &CallResult::from(result)));
        }
    }

    /// The number of the earliest call with this tool and these arguments that has no result yet.
    pub fn pending_call(&self, call: &Request) -> Option<usize> {
        let Request::Call(tool, arguments) = call else { return None };
        let present = without_absent(arguments, self.policy.declarations_of(tool));
        let is_same = |call: &Call| call.tool == *tool && call.arguments == *present.as_ref().unwrap_or(arguments);
        self.events.iter().position(|event| event.call.as_ref().is_some_and(is_same))
    }
}

impl SessionEnvironment<'_> {
    fn recorded(&self, relation: Builtin) -> Arc<Table> {
        self.session.relations.get(&relation).cloned().unwrap_or_default()
    }

    fn ancestors(&self) -> BTreeSet<usize> {
        let (mut found, mut pending) = (BTreeSet::new(), self.parents.clone());
        while let Some(event) = pending.pop() {
            if found.insert(event) {
                pending.extend(&self.session.events[event].parents);
            }
        }
        found
    }

    fn taints(&self) -> Table {
        let ancestors = self.ancestors();
        let is_inherited =
            |row: &&Row| matches!(row.values[0], Some(Value::Event(event)) if ancestors.contains(&event));
        let label = |row: &Row| Row { values: row.values[1..].to_vec(), error: row.error.clone() };
        self.recorded(Builtin::Labeled).rows().iter().filter(is_inherited).map(label).collect()
    }
}

impl Database for SessionEnvironment<'_> {
    fn policy(&self) -> &Policy {
        self.session.policy
    }

    fn stored(&self, relation: RelationRef, _wanted: &[Option<Value>]) -> Lookup {
        let RelationRef::Builtin(relation) = relation else { return Ok(None) };
        Ok(Some(match relation {
            Builtin::Role => Table::of_values(self.session.context.roles.iter().map(|role| Value::text(role))),
            Builtin::Parent => Table::of_values(self.parents.iter().copied().map(Value::Event)),
            Builtin::Ancestor => {
                self.ancestors.get_or_init(|| Table::of_values(self.ancestors().into_iter().map(Value::Event))).clone()
            }
            Builtin::Tainted => self.taints.get_or_init(|| Arc::new(self.taints())).clone(),
            _ => self.recorded(relation),
        }))
    }
}

impl Environment for SessionEnvironment<'_> {
    fn counted(&self, limit: LimitId) -> (u64, Vec<usize>) {
        let Session { policy, context, counted, .. } = self.session;
        let period = policy.limits[limit].period.seconds();
        let is_recent = |time: &&Decimal| period.is_none_or(|seconds| context.now - **time < seconds.into());
        (counted[limit].iter().filter(is_recent).count() as u64, Vec::new())
    }
}
