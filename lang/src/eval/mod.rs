//! The decision. This evaluator is plain on purpose: it holds every rule against every request and scans the whole
//! history, so that anything faster can be checked against it.

mod acts;
mod aggregate;
mod decision;
mod history;
mod labels;
mod matching;
pub(crate) mod operations;
mod relations;
mod shell;
mod solver;
mod table;
mod testing;

use std::collections::BTreeSet;

pub(crate) use self::shell::{launchers_language, literal_words};
pub use self::table::Fault;
pub use self::testing::run_tests;

use self::acts::{Act, Expansion};
use self::decision::Judge;
use self::history::{History, Labels};
use self::solver::{Budget, Inputs};
use self::table::Row;
use crate::policy::{Amount, Approver, Builtin, Denial, Effect, Input, Limit, Policy, Scope, Verb};
use crate::request::Request;
use crate::source::{Origin, Span};
use crate::value::{Decimal, Value};

#[derive(Clone, Debug)]
pub struct Answer {
    pub effect: Effect,
    /// For a denial, all that denies. Otherwise every rule that applies, those that ask first.
    pub causes: Vec<Cause>,
    /// For `ask`: all of them must approve.
    pub approvers: BTreeSet<Approver>,
    /// What a syscall that is denied does.
    pub denial: Option<Denial>,
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub effect: Effect,
    pub ground: Ground,
    pub because: Option<String>,
    /// Set if it denies because of an error.
    pub fault: Option<Fault>,
    /// The request, or the part of it that this concerns.
    pub request: Request,
    pub scope: Scope,
}

/// Numbers are places in the policy's lists.
#[derive(Clone, Debug)]
pub enum Ground {
    Rule(usize),
    Limit(usize),
    /// A call that does not fit, or whose `does` cannot be computed.
    Tool(usize),
    Default {
        /// The grants that would match if their conditions held.
        unmet: Vec<usize>,
        /// Where the shell computes a word: something that it could become, and that nothing grants.
        example: Option<Request>,
    },
}

impl Cause {
    pub fn origin<'p>(&self, policy: &'p Policy) -> Option<&'p Origin> {
        match self.ground {
            Ground::Rule(rule) => Some(&policy.rules[rule].origin),
            Ground::Limit(limit) => Some(&policy.limits[limit].origin),
            Ground::Tool(tool) => Some(&policy.tools[tool].origin),
            Ground::Default { .. } => None,
        }
    }
}

/// A policy and what has happened under it.
#[derive(Clone)]
pub struct Session<'p> {
    policy: &'p Policy,
    pub scope: Scope,
    pub agent: String,
    /// Seconds since 1970 began.
    pub now: Decimal,
    history: History,
    /// For each limit, when each request that it counts was made.
    counted: Vec<Vec<Decimal>>,
}

impl<'p> Session<'p> {
    pub fn new(policy: &'p Policy, scope: Scope) -> Self {
        let counted = vec![Vec::new(); policy.limits.len()];
        Self { policy, scope, agent: "agent".to_owned(), now: Decimal::ZERO, history: History::default(), counted }
    }

    /// Answers a request, and records nothing.
    pub fn decide(&self, request: &Request) -> Answer {
        let budget = Budget::new();
        let Expansion { acts, misfits, .. } = self.expand(request, &budget);
        let judge = |act| self.judge(act, &budget);
        let mut causes: Vec<Cause> = misfits
            .into_iter()
            .map(|misfit| Cause {
                fault: Some(misfit.fault),
                ..judge(&acts[0]).cause(Effect::Deny, Ground::Tool(misfit.tool))
            })
            .collect();
        if causes.is_empty() {
            causes.extend(acts.iter().flat_map(|act| judge(act).causes()));
            for (index, limit) in self.policy.limits.iter().enumerate() {
                let cause = |act| Cause {
                    because: limit.because.clone(),
                    ..judge(act).cause(Effect::Deny, Ground::Limit(index))
                };
                causes.extend(self.past_limit(limit, &self.counted[index], &acts).map(cause));
            }
        }

        let effect = causes.iter().map(|cause| cause.effect).max().unwrap_or(Effect::Deny);
        causes.retain(|cause| effect != Effect::Deny || cause.effect == Effect::Deny);
        causes.sort_by_key(|cause| (std::cmp::Reverse(cause.effect), matches!(cause.ground, Ground::Default { .. })));
        let rules = |effect| {
            let chosen = causes.iter().filter(move |cause| cause.effect == effect);
            chosen.filter_map(
                |cause| if let Ground::Rule(rule) = cause.ground { Some(&self.policy.rules[rule]) } else { None },
            )
        };
        let approvers = rules(Effect::Ask).filter_map(|rule| rule.approver).collect();
        let denial = match (request, effect) {
            (Request::Syscall(syscall, _), Effect::Deny) => rules(Effect::Deny)
                .filter_map(|rule| rule.denial)
                .max()
                .or(Some(Denial::Errno(syscall.default_errno()))),
            _ => None,
        };
        Answer { effect, causes, approvers, denial }
    }

    /// The first act that the limit has no room for.
    fn past_limit<'a>(&self, limit: &Limit, counted: &[Decimal], acts: &'a [Act]) -> Option<&'a Act> {
        let room = match limit.amount {
            Amount::Requests(most) => {
                let is_recent =
                    |time: &&Decimal| limit.period.seconds().is_none_or(|seconds| self.now - **time < seconds.into());
                most.saturating_sub(counted.iter().filter(is_recent).count() as u64)
            }
            // A request as it is written here has no size. The gate, which sees the bytes, counts them.
            Amount::Bytes(_) => u64::MAX,
        };
        let is_uncountable = |act: &Act| act.verb() == Verb::Connect && limit.selector.verbs == [Verb::Http];
        (0..)
            .zip(counted_by(limit, acts))
            .find(|(before, act)| *before >= room || is_uncountable(act))
            .map(|(_, act)| act)
    }

    fn expand<'a>(&'a self, request: &Request, budget: &'a Budget) -> Expansion<'a> {
        let context = Inputs::from([(Input::Agent, Value::text(&self.agent)), (Input::Now, Value::Time(self.now))]);
        let mut expansion = Expansion { policy: self.policy, budget, context, acts: Vec::new(), misfits: Vec::new() };
        expansion.add(request, self.scope);
        expansion
    }

    fn judge<'a>(&'a self, act: &'a Act, budget: &'a Budget) -> Judge<'a> {
        Judge { policy: self.policy, history: &self.history, budget, act }
    }

    fn new_event(&mut self, labels: &Labels) -> Value {
        self.history.new_event(&self.agent, self.now, labels)
    }

    pub fn add_role(&mut self, role: &str) {
        self.history.state(Builtin::Role, [Value::text(role)]);
    }

    pub fn record_message(&mut self, role: &str, text: &str) {
        let event = self.new_event(&Labels::new());
        self.history.state(Builtin::Message, [event, Value::text(role), Value::text(text)]);
    }

    pub fn record_refusal(&mut self, request: &Request) {
        let event = self.new_event(&Labels::new());
        self.history.state(Builtin::Refused, [event, Value::text(&request.to_string())]);
    }

    /// Records a request that went ahead, with the approval and the approver that let it, and a call's outcome.
    pub fn record(
        &mut self,
        request: &Request,
        approved: Option<&(String, String)>,
        outcome: Option<&Result<Value, String>>,
    ) {
        let budget = Budget::new();
        let acts = self.expand(request, &budget).acts;
        let labels: Labels = acts.iter().flat_map(|act| self.judge(act, &budget).labels()).collect();
        for (limit, counted) in self.policy.limits.iter().zip(&mut self.counted) {
            counted.extend(counted_by(limit, &acts).map(|_| self.now));
        }
        let event = self.new_event(&labels);
        if let Some((approval, approver)) = approved {
            self.history.state(Builtin::Approved, [event.clone(), Value::text(approval), Value::text(approver)]);
        }
        let Request::Call(tool, arguments) = request else { return };
        self.history.state(Builtin::Called, [event, Value::text(tool), arguments.clone()]);
        let (relation, value) = match outcome {
            None => return,
            Some(Ok(Value::Text(text))) => {
                (Builtin::Returned, crate::syntax::parse_json(text).unwrap_or_else(|| Ok(Value::text(text))))
            }
            Some(Ok(value)) => (Builtin::Returned, Ok(value.clone())),
            Some(Err(text)) => (Builtin::Failed, Ok(Value::text(text))),
        };
        let mut row = Row::of([self.new_event(&labels), Value::text(tool), arguments.clone()]);
        // As mere text it would have no fields, and a rule that looks for one would pass over it.
        if let Err(why) = &value {
            row.fail(Span::default(), &format!("the JSON that `{tool}` returned cannot be read: {why}"));
        }
        row.values.push(value.ok());
        self.history.insert(relation, row);
    }
}

fn counted_by<'a>(limit: &Limit, acts: &'a [Act]) -> impl Iterator<Item = &'a Act> {
    acts.iter().filter(|act| act.scope.includes(limit.block) && act.may_match(&limit.selector))
}
