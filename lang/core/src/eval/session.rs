//! The plain session. It keeps every event, holds every rule against every request and scans the whole history, so that
//! anything faster can be checked against it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use polc_syntax::text::Word;
use polc_syntax::value::{Decimal, Value};

use super::decision::{Quantifier, RuleMatcher};
use super::environment::{Database, Environment, Lookup};
use super::event::{Call, CallResult, Context, EventRecord, HistoryEvent, Labels};
use super::primitive::{Extent, PrimitiveRequest, as_declared};
use super::query::{Budget, QueryEvaluator, Truth};
use super::table::{Row, Table};
use super::{Answer, RequestPart, answer};
use crate::policy::ToolFailure;
use crate::policy::{Builtin, Condition, IdVec, LimitId, Policy, RelationRef, Scope, Selector};
use crate::request::Request;

/// A policy and what has happened under it.
#[derive(Clone)]
pub struct Session<'p> {
    policy: &'p Policy,
    /// Of the next request or event.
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

/// The session from where the next request or event stands.
struct Outlook<'a> {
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
        answer::decide(&self.outlook(None), request, &self.context)
    }

    /// Whether the request itself, not what it `does`, is matched as a restriction would match it. `None` if it is
    /// matched and the guard is an error. An analysis confirms its claims with this.
    pub fn matches(&self, selector: &Selector, guard: Option<&Condition>, request: &Request) -> Option<bool> {
        let (knowledge, budget) = (&self.outlook(None), &Budget::new());
        let acts = answer::expand(knowledge, request, &self.context, budget).primitives;
        let Some(act) = acts.first().filter(|act| act.may_match(selector)) else { return Some(false) };
        let mut solver = QueryEvaluator::new(knowledge, &act.inputs, budget);
        match (RuleMatcher { environment: knowledge, budget, primitive: act }).truth(
            &mut solver,
            guard,
            Quantifier::Any,
        ) {
            Truth::True(_) => Some(true),
            Truth::False => Some(false),
            Truth::Error(_) => None,
        }
    }

    /// The request itself, and then all that it amounts to.
    pub fn parts(&self, request: &Request) -> Vec<RequestPart> {
        let (knowledge, budget) = (self.outlook(None), Budget::new());
        let part = |PrimitiveRequest { request, spellings, interpretations: readings, .. }| RequestPart {
            request,
            spellings,
            is_literal: readings.iter().all(|reading| matches!(reading, Extent::One(_))),
        };
        answer::expand(&knowledge, request, &self.context, &budget).primitives.into_iter().map(part).collect()
    }

    fn outlook(&self, call: Option<usize>) -> Outlook<'_> {
        let Context { agent, after, .. } = &self.context;
        let mut parents = after.as_ref().map_or_else(|| self.newest.clone(), |after| after.iter().copied().collect());
        parents.extend(self.events.iter().rposition(|event| event.agent == *agent).into_iter().chain(call));
        Outlook { session: self, parents: Vec::from_iter(parents), ancestors: OnceCell::new(), taints: OnceCell::new() }
    }

    /// Adds an event to history, and gives its number.
    pub fn enter(&mut self, happening: HistoryEvent) -> usize {
        let mut copy = None;
        let happening = as_declared(self.policy, happening, &mut copy);
        let answered = if let HistoryEvent::Result(call, _) = happening { Some(call) } else { None };
        let call = answered.and_then(|call| self.events[call].call.take());
        let outlook = self.outlook(answered);
        let (labels, counts) = match happening {
            HistoryEvent::Request(request, _) => answer::labels_and_counts(&outlook, request, &self.context),
            _ => (call.as_ref().map_or_else(Labels::new, |call| call.labels.clone()), Vec::new()),
        };
        let (number, parents, occasion) = (self.events.len(), outlook.parents, &self.context);
        counts.into_iter().for_each(|limit| self.counted[limit].push(occasion.now));

        let event = EventRecord {
            number,
            event: happening,
            context: occasion,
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
        self.events.push(Recorded { agent: occasion.agent.clone(), parents, call });
        number
    }

    pub fn add_role(&mut self, role: &str) {
        self.context.roles.push(role.to_owned());
    }

    pub fn record_message(&mut self, role: &str, text: &str) {
        self.enter(HistoryEvent::Message { role, text });
    }

    pub fn record_refusal(&mut self, request: &Request) {
        self.enter(HistoryEvent::Refusal(request));
    }

    /// Records a request that went ahead, with the approval and the approver that let it, and a call's outcome.
    pub fn record(
        &mut self,
        request: &Request,
        approved: Option<&(String, String)>,
        outcome: Option<&Result<Value, ToolFailure>>,
    ) {
        let event = self.enter(HistoryEvent::Request(request, approved.map_or(&[], std::slice::from_ref)));
        if let (Request::Call(..), Some(outcome)) = (request, outcome) {
            self.enter(HistoryEvent::Result(event, &CallResult::from(outcome)));
        }
    }
}

impl Outlook<'_> {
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

impl Database for Outlook<'_> {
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

impl Environment for Outlook<'_> {
    fn counted(&self, limit: LimitId) -> (u64, Vec<usize>) {
        let Session { policy, context: occasion, counted, .. } = self.session;
        let period = policy.limits[limit].period.seconds();
        let is_recent = |time: &&Decimal| period.is_none_or(|seconds| occasion.now - **time < seconds.into());
        (counted[limit].iter().filter(is_recent).count() as u64, Vec::new())
    }
}
