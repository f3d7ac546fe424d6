//! From the acts of a request to its answer, and to what it leaves in history if it goes ahead.

use std::borrow::Cow;
use std::collections::BTreeMap;

use polc_syntax::value::Value;

use super::decision::RuleMatcher;
use super::environment::Environment;
use super::event::{Context, Labels};
use super::primitive::{Expansion, PrimitiveRequest};
use super::query::{Budget, Inputs};
use super::{Answer, Cause, CauseKind};
use crate::pattern::path::Anchors;
use crate::policy::{Amount, Denial, Effect, Input, LimitId, Scope};
use crate::request::Request;

const UNCOUNTABLE: &str = "a limit cannot count a command in a loop, a function or a script that polc cannot read, or under `xargs`, `find`, `watch` or `trap`; write each run out";

pub fn expand<'a>(
    knowledge: &'a dyn Environment,
    request: &Request,
    occasion: &Context,
    budget: &'a Budget,
) -> Expansion<'a> {
    let context =
        Inputs::default().with(Input::Agent, Value::text(&occasion.agent)).with(Input::Now, Value::Time(occasion.now));
    let policy = knowledge.policy();
    let moved = |directory: &String| Cow::Owned(Anchors { workspace: directory.clone(), ..policy.anchors.clone() });
    let anchors = occasion.directory.as_ref().map_or(Cow::Borrowed(&policy.anchors), moved);
    // An act is large, and most requests are one.
    let acts = Vec::with_capacity(1);
    let mut expansion = Expansion {
        environment: knowledge,
        policy,
        anchors,
        budget,
        context,
        primitives: acts,
        mismatches: Vec::new(),
    };
    expansion.add(request, occasion.scope);
    for implied in &occasion.also {
        let block = if let Request::Call(tool, _) = request { policy.tool_block(tool) } else { None };
        expansion.add(implied, Scope { tool: block.or(occasion.scope.tool), ..occasion.scope });
    }
    expansion
}

pub fn decide(knowledge: &dyn Environment, request: &Request, occasion: &Context) -> Answer {
    let (policy, budget) = (knowledge.policy(), &Budget::new());
    let Expansion { primitives: acts, mismatches: misfits, .. } = expand(knowledge, request, occasion, budget);
    let judge = |act| RuleMatcher { environment: knowledge, budget, primitive: act };
    let mut causes: Vec<Cause> = misfits
        .into_iter()
        .map(|misfit| Cause {
            error: Some(misfit.error),
            ..judge(&acts[0]).cause(Effect::Deny, CauseKind::Tool(misfit.tool))
        })
        .collect();
    if causes.is_empty() {
        causes.extend(acts.iter().flat_map(|act| judge(act).causes()));
        for (index, acts) in counted_primitives(knowledge, &acts) {
            let (limit, (counted, events)) = (&policy.limits[index], knowledge.counted(index));
            let room = match limit.amount {
                Amount::Requests(most) => most.saturating_sub(counted),
                // A request as it is written here has no size. The gate, which sees the bytes, counts them.
                Amount::Bytes(_) => u64::MAX,
            };
            let past = (0..).zip(&acts).find(|(before, (act, _))| *before >= room || limit.selector.is_raw(act.verb()));
            let past = past.map(|(_, (act, _))| (*act, limit.because.clone()));
            let endless = acts.iter().find(|(_, is_endless)| *is_endless);
            let endless = endless.map(|(act, _)| (*act, Some(UNCOUNTABLE.to_owned())));
            causes.extend(past.or(endless).map(|(act, because)| Cause {
                because,
                events,
                ..judge(act).cause(Effect::Deny, CauseKind::Limit(index))
            }));
        }
    }

    let effect = causes.iter().map(|cause| cause.effect).max().unwrap_or(Effect::Deny);
    causes.retain(|cause| effect != Effect::Deny || cause.effect == Effect::Deny);
    causes.sort_by_key(|cause| (std::cmp::Reverse(cause.effect), matches!(cause.kind, CauseKind::Default { .. })));
    let rules = |effect| {
        let chosen = causes.iter().filter(move |cause| cause.effect == effect);
        chosen.filter_map(|cause| if let CauseKind::Rule(rule) = cause.kind { Some(&policy.rules[rule]) } else { None })
    };
    let approvers = rules(Effect::Ask).filter_map(|rule| rule.approver).collect();
    let denial = match (request, effect) {
        (Request::Syscall(syscall, _), Effect::Deny) => {
            rules(Effect::Deny).filter_map(|rule| rule.denial).max().or(Some(Denial::Errno(syscall.default_errno())))
        }
        _ => None,
    };
    Answer { effect, causes, approvers, denial }
}

/// The labels of a request, and each limit as often as it counts a part of the request.
pub fn labels_and_counts(knowledge: &dyn Environment, request: &Request, occasion: &Context) -> (Labels, Vec<LimitId>) {
    let budget = &Budget::new();
    let acts = expand(knowledge, request, occasion, budget).primitives;
    let labels =
        acts.iter().flat_map(|act| RuleMatcher { environment: knowledge, budget, primitive: act }.labels()).collect();
    let counts = counted_primitives(knowledge, &acts).into_iter().flat_map(|(limit, acts)| vec![limit; acts.len()]);
    (labels, counts.collect())
}

/// By limit, each act as often as it counts, with whether it may be repeated without a bound.
fn counted_primitives<'a>(
    knowledge: &dyn Environment,
    acts: &'a [PrimitiveRequest],
) -> BTreeMap<LimitId, Vec<(&'a PrimitiveRequest, bool)>> {
    let mut counted: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for act in acts {
        for index in knowledge.candidate_limits(act) {
            let limit = &knowledge.policy().limits[index];
            if act.scope.includes(limit.block) && act.may_match(&limit.selector) {
                let times = act.times(&limit.selector);
                let each = std::iter::repeat_n((act, times.is_none()), times.unwrap_or(1));
                counted.entry(index).or_default().extend(each);
            }
        }
    }
    counted
}
