//! Holds the rules against one act.

use std::collections::BTreeMap;

use polc_syntax::limits;
use polc_syntax::value::Value;

use super::acts::{Act, Extent};
use super::knowledge::{Knowledge, List};
use super::solver::{Budget, Inputs, Solver, Truth};
use super::table::{Fault, Row};
use super::{Cause, Ground};
use crate::policy::{Because, Condition, Effect, Input, Rule, Verb};
use crate::region::Region;
use crate::request::Request;

pub struct Judge<'a> {
    pub knowledge: &'a dyn Knowledge,
    pub budget: &'a Budget,
    pub act: &'a Act,
}

/// Which values of a repeated query name have to fit.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Every,
    Any,
}

impl<'a> Judge<'a> {
    pub fn cause(&self, effect: Effect, ground: Ground) -> Cause {
        let Act { request, scope, .. } = self.act;
        Cause {
            effect,
            ground,
            because: None,
            fault: None,
            request: request.clone(),
            scope: *scope,
            events: Vec::new(),
        }
    }

    /// Every rule that applies, and the default denial if it does.
    pub fn causes(&self) -> Vec<Cause> {
        let (act, verb, policy) = (self.act, self.act.verb(), self.knowledge.policy());
        let mut solver = Solver::new(self.knowledge, &act.inputs, self.budget);
        let (mut causes, mut grants, mut unmet) = (Vec::new(), Vec::new(), Vec::new());
        let mut read_by_unmet = Vec::new();
        for index in self.knowledge.near(List::Rules, act) {
            let rule = &policy.rules[index];
            if !act.scope.includes(rule.block) || !act.may_match(&rule.selector) {
                continue;
            }
            let is_grant = rule.effect == Effect::Allow;
            if is_grant && !self.is_granted_by(rule) {
                continue;
            }
            let needs = if is_grant { Needs::Every } else { Needs::Any };
            let truth = self.truth(&mut solver, self.knowledge.rule_guard(index), needs);
            let events = self.knowledge.take_evidence();
            if !events.is_empty() {
                // What it remembers would hide from the next rule which events that one reads.
                solver.forget();
            }
            match truth {
                Truth::False if is_grant => {
                    unmet.push(index);
                    read_by_unmet.extend(events);
                }
                Truth::False => {}
                Truth::Error(fault) => {
                    let because = rule.because.as_ref().map(|because| because.written.clone());
                    causes.push(Cause {
                        fault: Some(fault),
                        because,
                        events,
                        ..self.cause(Effect::Deny, Ground::Rule(index))
                    });
                }
                Truth::True(row) => {
                    let because = rule.because.as_ref().map(|because| self.show(because, &row));
                    let cause = Cause { because, events, ..self.cause(rule.effect, Ground::Rule(index)) };
                    if is_grant { grants.push((rule, cause)) } else { causes.push(cause) }
                }
            }
        }

        let outside = |kept: fn(&Rule) -> bool| {
            // A grant is here only if it meets a reading, so with a single point it covers all.
            if matches!(act.readings[..], [Extent::One(_)]) {
                return Region::Const(!grants.iter().any(|(rule, _)| kept(rule)));
            }
            Region::any(
                grants.iter().filter(|(rule, _)| kept(rule)).map(|(rule, _)| rule.selector.region(verb).clone()),
            )
            .negated()
        };
        let (ungranted, not_plainly_granted) = (outside(|_| true), outside(|rule| rule.approver.is_none()));
        // A grant that failed might have matched, so the error is the only cause.
        let has_failed_grant = causes
            .iter()
            .any(|cause| matches!(cause.ground, Ground::Rule(index) if policy.rules[index].effect == Effect::Allow));
        if let Some(reading) =
            act.readings.iter().find(|reading| reading.meets(&ungranted)).filter(|_| !has_failed_grant)
        {
            let example = match reading {
                Extent::AnyOf(possible) => {
                    possible.and(&ungranted).find().ok().flatten().map(|point| Request::from_point(verb, &point))
                }
                Extent::One(_) => None,
            };
            read_by_unmet.sort_unstable();
            read_by_unmet.dedup();
            causes
                .push(Cause { events: read_by_unmet, ..self.cause(Effect::Deny, Ground::Default { unmet, example }) });
        }
        for (rule, cause) in grants {
            let is_needed = || {
                act.readings.iter().any(|reading| reading.meets(&rule.selector.region(verb).and(&not_plainly_granted)))
            };
            match rule.approver {
                None => causes.push(cause),
                Some(_) if is_needed() => causes.push(Cause { effect: Effect::Ask, ..cause }),
                Some(_) => {}
            }
        }
        causes
    }

    /// A grant never sees through a disguise, but its `except` does.
    fn is_granted_by(&self, rule: &Rule) -> bool {
        let Act { readings, disguises, .. } = self.act;
        readings.iter().any(|reading| reading.meets(rule.selector.region(self.act.verb())))
            && (disguises.is_empty() || {
                let excepted = rule.selector.excepted();
                !disguises.iter().any(|disguise| disguise.meets(&excepted))
            })
    }

    pub fn truth(&self, solver: &mut Solver<'a>, condition: Option<&'a Condition>, needs: Needs) -> Truth {
        let Some(condition) = condition else { return Truth::True(Row::default()) };
        let Some(read_at) = condition.uses.inputs.get(&Input::Query) else { return solver.truth(condition) };
        if self.act.verb() != Verb::Http {
            // A raw connection could carry any query.
            return if needs == Needs::Any {
                Truth::True(Row { values: vec![None; condition.variable_count], fault: None })
            } else {
                Truth::False
            };
        }
        let Some(readings) = self.query_readings(condition) else {
            let message =
                format!("the query's repeated names combine in more than the limit of {} ways", limits::QUERY_READINGS);
            return Truth::Error(Fault { span: *read_at, message: message.into() });
        };
        let truths = readings.iter().map(|inputs| Solver::new(self.knowledge, inputs, self.budget).truth(condition));
        let weight = |truth: &Truth| match (truth, needs) {
            (Truth::True(_), Needs::Any) | (Truth::False, Needs::Every) => 0,
            (Truth::Error(_), _) => 1,
            (Truth::True(_), Needs::Every) | (Truth::False, Needs::Any) => 2,
        };
        truths.min_by_key(weight).unwrap_or(Truth::False)
    }

    /// The inputs for each choice of one value for every name that the condition reads.
    fn query_readings(&self, condition: &Condition) -> Option<Vec<Inputs>> {
        let is_read = |name: &String| {
            condition.uses.whole_query || condition.uses.fields.contains_key(&(Input::Query, name.clone()))
        };
        let mut queries = vec![BTreeMap::new()];
        for (name, values) in self.act.query.iter().filter(|(name, _)| is_read(name)) {
            if queries.len() * values.len() > limits::QUERY_READINGS {
                return None;
            }
            let choices = queries.len();
            let copied = choices * (values.len() - 1) * queries[0].len();
            self.budget.spend(choices * values.len() + copied).ok()?;
            queries.extend((1..values.len()).flat_map(|_| queries.clone()).collect::<Vec<_>>());
            for (place, query) in queries.iter_mut().enumerate() {
                query.insert(name.clone(), values[place / choices].clone());
            }
        }
        let with_query =
            |query: BTreeMap<String, Value>| self.act.inputs.clone().with(Input::Query, Value::Object(query.into()));
        Some(queries.into_iter().map(with_query).collect())
    }

    fn show(&self, because: &Because, row: &Row) -> String {
        let mut inputs = self.act.inputs.clone();
        let firsts = self.act.query.iter().map(|(name, values)| (name.clone(), values[0].clone()));
        inputs.insert(Input::Query, Value::Object(firsts.collect::<BTreeMap<_, _>>().into()));
        let solver = Solver::new(self.knowledge, &inputs, self.budget);
        let piece = |piece| match solver.value(piece, row) {
            Ok(Ok(Value::Text(text))) => text.to_string(),
            Ok(Ok(value)) => value.to_string(),
            Ok(Err(_)) | Err(_) => "?".to_owned(),
        };
        because.pieces.iter().map(piece).collect()
    }
}
