//! Records a random session twice: in the reference evaluator, and as an interpretation.

use std::collections::BTreeSet;

use polc_core::eval::{CallResult, Context, HistoryEvent, Session};
use polc_core::policy::{Policy, Scope, Verb};
use polc_core::region::Point;
use polc_core::request::Request;
use polc_syntax::value::Value;

use super::random_expressions::extended;
use super::random_sessions::{Dice, Kind, Step, object, steps};
use crate::smt::Interpretation;
use crate::term::{Attribute, EventType, Op, Relation};

/// A request and the session before it.
pub struct Moment<'p> {
    pub session: Session<'p>,
    pub request: Request,
    pub interpretation: Interpretation,
    pub written: String,
}

/// Approvals are numbered from here, after all events.
const FIRST_APPROVAL: usize = 1_000;

struct Recorder<'p> {
    session: Session<'p>,
    interpretation: Interpretation,
    /// For each event, its parents and its ancestors.
    graph: Vec<[BTreeSet<usize>; 2]>,
    written: String,
}

fn json(text: &str) -> Value {
    polc_syntax::parse_json(text).unwrap().unwrap()
}

fn with_keys(keys: &[String]) -> Value {
    Value::Object(std::sync::Arc::new(keys.iter().map(|key| (key.clone(), Value::Null)).collect()))
}

impl Recorder<'_> {
    fn set(&mut self, event: usize, attribute: Attribute, value: Value) {
        self.interpretation.chosen.insert((Op::Attribute(attribute), vec![Value::Event(event)]), value);
    }

    fn relate(&mut self, relation: Relation, event: usize, member: usize, holds: bool) {
        let operands = vec![Value::Event(event), Value::Event(member)];
        self.interpretation.chosen.insert((Op::Related(relation), operands), Value::Bool(holds));
    }

    /// Gives the next event its context, and makes it the one that is being decided.
    fn begin(&mut self, step: &Step, call: Option<usize>) -> [BTreeSet<usize>; 2] {
        let event = self.graph.len();
        let Step { agent, seconds, after, labels, roles, .. } = step;
        self.session.context = Context {
            agent: (*agent).to_owned(),
            now: (*seconds).into(),
            after: after.clone(),
            labels: labels.clone(),
            roles: roles.clone(),
            ..Context::new(Scope::default())
        };
        self.interpretation.chosen.insert((Op::This, Vec::new()), Value::Event(event));
        self.interpretation.points.resize(event + 1, Point::default());
        self.set(event, Attribute::Agent, Value::text(agent));
        self.set(event, Attribute::Time, Value::Time((*seconds).into()));
        self.set(event, Attribute::Labels, with_keys(labels));
        self.set(event, Attribute::Roles, with_keys(roles));

        let newest = || (0..event).filter(|it| self.graph.iter().all(|[parents, _]| !parents.contains(it))).collect();
        let own = (0..event).rfind(|it| self.interpretation.text(*it, Attribute::Agent) == *agent);
        let parents = BTreeSet::from_iter(after.clone().unwrap_or_else(newest).into_iter().chain(own).chain(call));
        let ancestors = BTreeSet::from_iter(parents.iter().flat_map(|it| &self.graph[*it][1]).chain(&parents).copied());
        for earlier in 0..event {
            self.relate(Relation::Detached, event, earlier, !ancestors.contains(&earlier));
            self.relate(Relation::Rewired, event, earlier, parents.contains(&earlier) != (earlier + 1 == event));
        }
        [parents, ancestors]
    }

    fn call(&mut self, tool: &str, arguments: &str) -> Request {
        self.set(self.graph.len(), Attribute::Name, Value::text(tool));
        self.set(self.graph.len(), Attribute::Arguments, json(arguments));
        Request::Call(tool.to_owned(), json(arguments))
    }

    fn record(&mut self, step: &Step, dice: &mut Dice) {
        let call = if let Kind::Result(call, _) = step.kind { Some(call) } else { None };
        let (event, edges) = (self.graph.len(), self.begin(step, call));
        let event_type = match &step.kind {
            Kind::Message { role, text } => {
                self.set(event, Attribute::Role, Value::text(role));
                self.set(event, Attribute::Text, Value::text(text));
                self.session.enter(HistoryEvent::Message { role, text });
                EventType::Message
            }
            Kind::Refusal => {
                let request = Request::Call("a".to_owned(), Value::empty_object());
                self.set(event, Attribute::Refusal, Value::text(&request.to_string()));
                self.session.enter(HistoryEvent::Refusal(&request));
                EventType::Refusal
            }
            Kind::Call { tool, args, is_approved } => {
                let accounts = if *is_approved { &["u", "v"][..1 + dice.below(2)] } else { &[] };
                let approvals = Vec::from_iter(accounts.iter().map(|it| ("ops".to_owned(), (*it).to_owned())));
                for (approval, (name, account)) in (FIRST_APPROVAL + 2 * event..).zip(&approvals) {
                    self.set(approval, Attribute::Approval, Value::text(name));
                    self.set(approval, Attribute::Text, Value::text(account));
                    let members = self.interpretation.members.entry((Relation::Approval, Value::Event(event)));
                    members.or_default().push(Value::Event(approval));
                }
                let request = self.call(tool, args);
                self.session.enter(HistoryEvent::Request(&request, &approvals));
                EventType::Request(Verb::Call)
            }
            Kind::Result(call, value) => {
                for attribute in [Attribute::Name, Attribute::Arguments] {
                    self.set(event, attribute, self.interpretation.attribute(*call, attribute));
                }
                self.set(event, Attribute::Call, Value::Event(*call));
                self.set(event, Attribute::Text, Value::text("no"));
                self.set(event, Attribute::Result, value.as_deref().map_or(Value::Null, json));
                let (result, event_type) = match (value, dice.below(6)) {
                    (Some(value), _) => (CallResult::Returned(json(value)), EventType::Returned),
                    (None, 0) => (CallResult::Lost, EventType::Lost),
                    (None, 1) => (CallResult::Unreadable(String::new()), EventType::Unreadable),
                    (None, _) => (CallResult::Failed("no".to_owned()), EventType::Failed),
                };
                self.session.enter(HistoryEvent::Result(*call, &result));
                event_type
            }
        };
        self.set(event, Attribute::Type, Value::text(event_type.word()));
        self.written += &format!("  {} {step:?}\n", event_type.word()).replace('\\', "");
        self.graph.push(edges);
    }
}

/// A call before each event of a session. One value in `rarity` is at error.
pub fn moments<'p>(policy: &'p Policy, dice: &mut Dice, count: usize, rarity: usize) -> Vec<Moment<'p>> {
    let session = Session::new(policy, Scope::default());
    let mut recorder =
        Recorder { session, interpretation: Interpretation::default(), graph: Vec::new(), written: String::new() };
    let mut moments = Vec::new();
    for mut step in steps(dice, count, rarity) {
        let (tool, arguments) = (dice.pick(&["a", "b"]), object(dice, rarity));
        recorder.begin(&step, None);
        let request = recorder.call(tool, &extended(dice, &arguments, rarity));
        let Interpretation { chosen, members, points } = &recorder.interpretation;
        moments.push(Moment {
            session: recorder.session.clone(),
            written: format!("{}  {request} by {} at {}", recorder.written, step.agent, step.seconds),
            interpretation: Interpretation { chosen: chosen.clone(), members: members.clone(), points: points.clone() },
            request,
        });
        if let Kind::Call { args: value, .. } | Kind::Result(_, Some(value)) = &mut step.kind {
            *value = extended(dice, value, rarity);
        }
        recorder.record(&step, dice);
    }
    moments
}
