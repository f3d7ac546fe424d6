//! From an interpretation to the steps of a session.

use polc_core::policy::{Policy, ToolFailure, Verb};
use polc_core::request::Request;
use polc_syntax::value::{Decimal, Value};

use crate::requests;
use crate::smt::{Interpretation, Repetition};
use crate::term::{Attribute, EventType, Relation};
use crate::witness::{Given, Witness};

/// JSON for which no value can stand.
const UNREADABLE: &str = r#"{"a": 1, "a": 2}"#;

fn as_text(value: &Value) -> String {
    if let Value::Text(text) = value { text.to_string() } else { String::new() }
}

fn keys(object: &Value) -> Vec<String> {
    if let Value::Object(fields) = object { fields.keys().cloned().collect() } else { Vec::new() }
}

fn delayed(time: Value, delay: Decimal) -> Option<Given> {
    if let Value::Time(time) = time { time.checked_add(delay).map(Given::Time) } else { None }
}

impl Interpretation {
    pub(crate) fn text(&self, event: usize, attribute: Attribute) -> String {
        as_text(&self.attribute(event, attribute))
    }

    pub(crate) fn event_type(&self, event: usize) -> Option<EventType> {
        EventType::of(&self.text(event, Attribute::Type))
    }

    fn related(&self, relation: Relation, event: usize) -> Vec<usize> {
        let number = |member: &Value| if let Value::Event(number) = member { Some(*number) } else { None };
        self.members(relation, &Value::Event(event)).iter().filter_map(number).collect()
    }

    /// The requests that an event may stand for, the likeliest first.
    fn requests(&self, event: usize, verb: Verb) -> Vec<Request> {
        if verb == Verb::Call {
            return vec![Request::Call(self.text(event, Attribute::Name), self.attribute(event, Attribute::Arguments))];
        }
        let launched =
            Vec::from_iter(self.related(Relation::Launched, event).into_iter().map(|it| self.points[it].clone()));
        let choices = [event].into_iter().chain(self.related(Relation::Query, event));
        let queries = Vec::from_iter(choices.map(|it| self.attribute(it, Attribute::Query)));
        let mut point = self.points[event].clone();
        if let Some(Value::Text(name)) = self.stated(event, Attribute::Name) {
            point = point.with_text(polc_core::region::Field::Name, name);
        }
        requests::candidates(verb, &point, &launched, &queries)
    }

    fn runner(&self, event: usize) -> Option<String> {
        Some(self.text(event, Attribute::Runner)).filter(|tool| !tool.is_empty())
    }

    /// The steps that set the context of an event, where it is not that of the event before.
    fn context(&self, event: usize, delay: Decimal) -> Vec<Given> {
        let changed = |attribute, first: Value| {
            let before = event.checked_sub(1).map_or(first, |it| self.attribute(it, attribute));
            Some(self.attribute(event, attribute)).filter(|now| *now != before)
        };
        let agent = changed(Attribute::Agent, Value::text("agent")).map(|agent| Given::Agent(as_text(&agent)));
        let time = changed(Attribute::Time, Value::Time(Decimal::ZERO));
        let time = time.and_then(|time| delayed(time, delay));
        let roles = keys(&self.attribute(event, Attribute::Roles)).into_iter().map(Given::Role);
        agent.into_iter().chain(time).chain(roles).collect()
    }

    /// The steps of an event, without its context. `None` if a test cannot state it.
    pub(crate) fn steps(&self, event: usize, policy: &Policy) -> Option<Vec<Given>> {
        let result = |outcome| Some(Given::Result(self.requests(event, Verb::Call).pop()?, outcome));
        let step = match self.event_type(event)? {
            EventType::Message => {
                Given::Message { role: self.text(event, Attribute::Role), text: self.text(event, Attribute::Text) }
            }
            EventType::Refusal => {
                Given::Refused(Request::parse(&self.text(event, Attribute::Refusal), &policy.anchors).ok()?)
            }
            EventType::Returned => result(Ok(match self.attribute(event, Attribute::Result) {
                // A text that is JSON would be read as such.
                ref value @ Value::Text(ref text) if polc_syntax::parse_json(text).is_some() => {
                    Value::text(&value.to_string())
                }
                value => value,
            }))?,
            EventType::Failed => result(Err(ToolFailure(self.text(event, Attribute::Text))))?,
            EventType::Unreadable => result(Ok(Value::text(UNREADABLE)))?,
            EventType::Lost | EventType::LostMessage => return None,
            EventType::Request(verb) => {
                let request = self.requests(event, verb).into_iter().next()?;
                match self.related(Relation::Approval, event).first() {
                    Some(it) => {
                        Given::Approved(request, (self.text(*it, Attribute::Approval), self.text(*it, Attribute::Text)))
                    }
                    None => Given::Request { request, tool: self.runner(event), result: None },
                }
            }
        };
        Some(keys(&self.attribute(event, Attribute::Labels)).into_iter().map(Given::Label).chain([step]).collect())
    }

    /// The steps before the request, up to and with its context. A repetition comes with the seconds between its copies.
    pub(crate) fn history(&self, policy: &Policy, repetition: Option<(Repetition, u32)>) -> Option<Vec<Given>> {
        let (mut given, mut delay) = (Vec::new(), Decimal::ZERO);
        for event in 0..self.this() {
            let own = self.steps(event, policy)?;
            given.extend(self.context(event, delay).into_iter().chain(own.iter().cloned()));
            let Some((Repetition { copies, .. }, pause)) = repetition.filter(|(it, _)| it.event == event) else {
                continue;
            };
            let call = match (own.last(), self.attribute(event, Attribute::Call)) {
                (Some(Given::Result(..)), Value::Event(call)) => self.steps(call, policy)?,
                _ => Vec::new(),
            };
            for _ in 0..copies {
                delay += Decimal::from(pause);
                given.extend(delayed(self.attribute(event, Attribute::Time), delay).filter(|_| pause > 0));
                given.extend(call.iter().chain(&own).cloned());
            }
        }
        given.extend(self.context(self.this(), delay));
        Some(given)
    }

    /// A witness for each request that the one being decided may stand for.
    pub(crate) fn witnesses(&self, verb: Verb, given: &[Given]) -> Vec<Witness> {
        let (task, tool) = (self.task_name(), self.runner(self.this()));
        let witness = |request| Witness { request, task: task.clone(), tool: tool.clone(), given: given.to_vec() };
        self.requests(self.this(), verb).into_iter().map(witness).collect()
    }

    pub(crate) fn task_name(&self) -> Option<String> {
        Some(as_text(&self.task())).filter(|task| !task.is_empty())
    }
}
