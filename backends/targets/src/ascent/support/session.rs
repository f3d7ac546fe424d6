// What follows is the same for every policy.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use num_rational::BigRational;
use rust_decimal::Decimal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub decision: Decision,
    /// The file and line of each statement that gives this decision.
    pub rules: Vec<&'static str>,
}

/// One session. Its public fields describe the next call or event, and events are numbered from 0.
#[derive(Clone, Default)]
pub struct Session {
    pub agent: String,
    /// Seconds since 1970 began.
    pub now: Decimal,
    pub roles: Vec<String>,
    pub labels: Vec<String>,
    /// The events that it depends on, beside its agent's previous one. `None` is all so far.
    pub after: Option<Vec<usize>>,
    authors: Vec<String>,
    edges: Vec<(usize, usize)>,
    history: Vec<(&'static str, Row)>,
    /// The row of each call that lacks its result, and its labels, each with whether it is sure.
    calls: BTreeMap<usize, (Row, Vec<(String, bool)>)>,
    /// Each limit that has counted a call, and when.
    counted: Vec<(usize, Decimal)>,
}

struct Statement {
    place: &'static str,
    role: Role,
    names: &'static [Pattern],
    except: &'static [Pattern],
}

#[derive(PartialEq)]
enum Role {
    Allow,
    AllowWithApproval,
    Ask,
    Deny,
    Label(&'static str),
    /// So many, in so many seconds or in the session.
    Limit(usize, Option<u32>),
}

struct Tool {
    names: Pattern,
    is_open: bool,
    does_more: bool,
    /// Each with whether it is optional.
    parameters: &'static [(&'static str, bool, Type)],
}

enum Type {
    String,
    Int,
    Number,
    Bool,
    Json,
    Choice(&'static [&'static str]),
    List(&'static Type),
}

impl Type {
    fn admits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Json, _) | (Self::String, Value::Text(_)) => true,
            (Self::Number, Value::Number(_)) | (Self::Bool, Value::Bool(_)) => true,
            (Self::Int, Value::Number(number)) => number.is_integer(),
            (Self::Choice(choices), Value::Text(text)) => choices.contains(&&**text),
            (Self::List(item), Value::List(items)) => items.iter().all(|value| item.admits(value)),
            _ => false,
        }
    }
}

impl Tool {
    fn admits(&self, given: &BTreeMap<String, Value>) -> bool {
        let is_declared = |name: &String| self.parameters.iter().any(|(declared, ..)| declared == name);
        let fits = |(name, is_optional, declared): &(&str, bool, Type)| {
            given.get(*name).map_or(*is_optional, |value| declared.admits(value))
        };
        !self.does_more && self.parameters.iter().all(fits) && (self.is_open || given.keys().all(is_declared))
    }
}

/// `null` for an optional argument means that it is absent, unless its type admits `null`.
fn arguments(tool: &str, args: &serde_json::Value) -> Option<Value> {
    let mut args = Value::from_json(args)?;
    if let Value::Object(given) = &mut args {
        let declarations = TOOLS.iter().filter(|declared| declared.names.matches(tool));
        for (name, is_optional, declared) in declarations.flat_map(|declared| declared.parameters) {
            if *is_optional && !declared.admits(&Value::Null) && given.get(*name) == Some(&Value::Null) {
                Arc::make_mut(given).remove(*name);
            }
        }
    }
    Some(args)
}

impl Session {
    pub fn new() -> Self {
        Self { agent: "agent".to_owned(), ..Self::default() }
    }

    /// Answers a call, and records nothing.
    pub fn decide(&self, tool: &str, args: &serde_json::Value) -> Answer {
        let args = arguments(tool, args);
        let mut declarations = TOOLS.iter().filter(|declared| declared.names.matches(tool));
        if !matches!(&args, Some(Value::Object(given)) if declarations.all(|declared| declared.admits(given))) {
            return Answer { decision: Decision::Deny, rules: Vec::new() };
        }
        let holding = self.holding(tool, args, |role| !matches!(role, Role::Label(_)));
        let is_granted =
            |role: Role| holding.iter().any(|(number, is_sure)| *is_sure && STATEMENTS[*number].role == role);
        let (is_plain, is_approvable) = (is_granted(Role::Allow), is_granted(Role::AllowWithApproval));
        let effect = |(number, is_sure): (&usize, &bool)| {
            let effect = match STATEMENTS[*number].role {
                _ if !is_sure => Decision::Deny,
                Role::Limit(most, period) if self.count(*number, period) >= most => Decision::Deny,
                Role::Deny => Decision::Deny,
                Role::Ask => Decision::Ask,
                Role::AllowWithApproval if !is_plain => Decision::Ask,
                Role::Allow => Decision::Allow,
                Role::AllowWithApproval | Role::Limit(..) | Role::Label(_) => return None,
            };
            Some((effect, STATEMENTS[*number].place))
        };
        let effects: Vec<_> = holding.iter().filter_map(effect).collect();
        let strictest = effects.iter().map(|(effect, _)| *effect).max();
        let decision = strictest.filter(|_| is_plain || is_approvable).unwrap_or(Decision::Deny);
        let rules = effects.into_iter().filter(|(effect, _)| *effect == decision).map(|(_, place)| place).collect();
        Answer { decision, rules }
    }

    pub fn record_message(&mut self, role: &str, content: &str) -> usize {
        let event = self.add_event(&[], None);
        self.history.push(("message", Row::of([Value::Event(event), text(role), text(content)])));
        event
    }

    /// A call that went ahead, with each approval and approver that let it.
    pub fn record_call(&mut self, tool: &str, args: &serde_json::Value, approved: &[(&str, &str)]) -> usize {
        let args = arguments(tool, args);
        let mut labels: Vec<_> = self.labels.iter().map(|label| (label.clone(), true)).collect();
        for (number, is_sure) in
            self.holding(tool, args.clone(), |role| matches!(role, Role::Label(_) | Role::Limit(..)))
        {
            match STATEMENTS[number].role {
                Role::Label(label) => labels.push((label.to_owned(), is_sure)),
                _ => self.counted.push((number, self.now)),
            }
        }
        let event = self.add_event(&labels, None);
        let row = Row { is_sure: args.is_some(), values: vec![Some(Value::Event(event)), Some(text(tool)), args] };
        self.history.push(("called", row.clone()));
        self.calls.insert(event, (row, labels));
        for (approval, who) in approved {
            self.history.push(("approved", Row::of([Value::Event(event), text(approval), text(who)])));
        }
        event
    }

    /// `None` unless `call` is the number of a call that lacks its result.
    pub fn record_result(&mut self, call: usize, outcome: Result<&serde_json::Value, &str>) -> Option<usize> {
        let (mut row, labels) = self.calls.remove(&call)?;
        let event = self.add_event(&labels, Some(call));
        let value = match outcome {
            Ok(serde_json::Value::String(content)) => Value::from_text(content),
            Ok(json) => Value::from_json(json),
            Err(message) => Some(text(message)),
        };
        (row.values[0], row.is_sure) = (Some(Value::Event(event)), row.is_sure && value.is_some());
        row.values.push(value);
        self.history.push((if outcome.is_ok() { "returned" } else { "failed" }, row));
        Some(event)
    }

    /// `request` is as `polc explain` takes it.
    pub fn record_refusal(&mut self, request: &str) -> usize {
        let event = self.add_event(&[], None);
        self.history.push(("refused", Row::of([Value::Event(event), text(request)])));
        event
    }

    /// The chosen statements that match and are not false, each with whether it is sure.
    fn holding(&self, tool: &str, args: Option<Value>, is_chosen: fn(&Role) -> bool) -> BTreeMap<usize, bool> {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(tool));
        let applies = |it: &Statement| is_chosen(&it.role) && any(it.names) && !any(it.except);
        let statements: Vec<usize> = (0..STATEMENTS.len()).filter(|number| applies(&STATEMENTS[*number])).collect();
        let is_declared = TOOLS.iter().any(|declared| declared.names.matches(tool));
        let mut holding = BTreeMap::new();
        if !statements.is_empty() {
            for (number, is_sure) in evaluate(self, args.filter(|_| is_declared), statements) {
                *holding.entry(number).or_default() |= is_sure;
            }
        }
        holding
    }

    fn count(&self, limit: usize, period: Option<u32>) -> usize {
        let is_recent = |time: Decimal| period.is_none_or(|seconds| self.now - time < seconds.into());
        self.counted.iter().filter(|(counter, time)| *counter == limit && is_recent(*time)).count()
    }

    fn parents(&self, call: Option<usize>) -> BTreeSet<usize> {
        let mut parents: BTreeSet<usize> = self.after.iter().flatten().copied().collect();
        if self.after.is_none() {
            parents.extend(0..self.authors.len());
            self.edges.iter().for_each(|(from, _)| _ = parents.remove(from));
        }
        parents.extend(self.authors.iter().rposition(|author| *author == self.agent).into_iter().chain(call));
        parents
    }

    fn facts(&self) -> Vec<(&'static str, Row)> {
        let parents = self.parents(None).into_iter().map(|parent| ("parent", Row::of([Value::Event(parent)])));
        let edges = self.edges.iter().map(|(from, to)| ("edge", Row::of([*from, *to].map(Value::Event))));
        let roles = self.roles.iter().map(|role| ("role", Row::of([text(role)])));
        self.history.iter().cloned().chain(parents).chain(edges).chain(roles).collect()
    }

    fn add_event(&mut self, labels: &[(String, bool)], call: Option<usize>) -> usize {
        let event = self.authors.len();
        self.edges.extend(self.parents(call).into_iter().map(|parent| (parent, event)));
        self.authors.push(self.agent.clone());
        self.history.push(("author", Row::of([Value::Event(event), text(&self.agent)])));
        self.history.push(("happened", Row::of([Value::Event(event), Value::Time(self.now)])));
        for (label, is_sure) in labels.iter().cloned().chain(self.labels.iter().map(|label| (label.clone(), true))) {
            self.history.push(("labeled", Row { is_sure, ..Row::of([Value::Event(event), text(&label)]) }));
        }
        event
    }
}
