//! Requests whose answer is the same, but easier to get past: a weaker approval, or a syscall that no longer kills.

use std::collections::HashSet;

use polc_core::policy::{Approval, Approver, Denial, Effect, Policy, Rule, Verb};
use polc_solver::{Formula, Part, SearchResult, View, Witness};
use polc_syntax::text::Word;

use super::answers::{in_each_scope, view};
use super::{Aspect, Pair, Side, Weakening, phrase};

pub fn weakenings(pair: Pair) -> Vec<Weakening> {
    let mut found = Vec::new();
    let mut reported = HashSet::new();
    for verb in Verb::ALL.iter().copied() {
        let protects = |rule: &Rule| rule.approver.is_some() || rule.denial == Some(Denial::Kill);
        for part in &pair.strict.model.parts_where(verb, protects) {
            let Some(rule) =
                part.rule(pair.strict.policy).filter(|_| !reported.contains(&std::ptr::from_ref(part.target)))
            else {
                continue;
            };
            let weaker = match (rule.approver, rule.denial) {
                (Some(approver), _) => weaker_approval(pair, verb, part, approver),
                (_, Some(Denial::Kill)) if !pair.is_ceiling => no_longer_kills(pair, part),
                _ => Vec::new(),
            };
            reported.extend((!weaker.is_empty()).then_some(std::ptr::from_ref(part.target)));
            found.extend(weaker);
        }
    }
    found
}

fn approval(policy: &Policy, approver: Approver) -> Option<&Approval> {
    if let Approver::Named(approval) = approver { Some(&policy.approvals[approval]) } else { None }
}

/// Whether whatever passes the first would pass the second. `None` is whoever started polc, who may be anyone.
fn is_as_strict(one: Option<&Approval>, other: Option<&Approval>) -> bool {
    let (Some(one), Some(other)) = (one, other) else { return one.is_none() && other.is_none() };
    let patience = |approval: &Approval| approval.timeout_seconds.unwrap_or(u64::MAX);
    one.users.iter().all(|user| other.users.contains(user))
        && one.groups.iter().all(|group| other.groups.contains(group))
        && one.quorum >= other.quorum
        && one.lifetime <= other.lifetime
        && patience(one) <= patience(other)
}

/// Where a part's approval is needed. A plain grant beside a grant `with approval` does away with it.
pub fn needs(part: &Part, view: &View) -> Formula {
    if part.needs_approval {
        part.holds.without(&view.granting(|grant| !grant.needs_approval).granted())
    } else {
        part.holds.clone()
    }
}

fn weaker_approval(pair: Pair, verb: Verb, part: &Part, approver: Approver) -> Vec<Weakening> {
    let Pair { loose, strict, .. } = pair;
    let (near, wanted) = (Some(part.target), approval(strict.policy, approver));
    let (here, there) = (view(loose, verb, near), view(strict, verb, near));
    let will_do = |approver: Approver| {
        pair.is_ceiling && wanted.is_none() || is_as_strict(approval(loose.policy, approver), wanted)
    };
    let stand_ins =
        here.parts.iter().filter(|other| other.rule(loose.policy).and_then(|rule| rule.approver).is_some_and(will_do));
    let (needed, met): (Formula, Vec<Formula>) =
        (needs(part, &there), stand_ins.map(|other| needs(other, &here)).collect());
    if met.contains(&needed) {
        return Vec::new();
    }
    let asks =
        |side: Side, view: &View| side.model.at_most(view, near, Effect::Ask).without(&view.at_most(Effect::Allow));
    let requests = Formula::all([
        pair.scopes.clone(),
        needed,
        asks(strict, &there),
        asks(loose, &here),
        Formula::any(met).negated(),
    ]);
    let confirms = |witness: &Witness| {
        let (now, then) = (witness.answer(loose.policy), witness.answer(strict.policy));
        now.effect == Effect::Ask && then.approvers.contains(&approver) && !now.approvers.iter().copied().any(will_do)
    };
    let action = phrase::action(&[verb], part.target, false);
    let name = wanted.map_or_else(|| "whoever started polc".to_owned(), |approval| phrase::quoted(&approval.name));
    let weakening = |shown: SearchResult| {
        let summaries = [
            format!("lets {action} pass an approval that is weaker than that of {name}, or that others give"),
            format!("holds {action} to the approval of {name} as it now stands"),
        ];
        let mut weakening =
            Weakening::new(Aspect::Approval, phrase::subject(verb, part.target), 42, summaries).strict(part.origin);
        weakening.origins[1].extend(wanted.map(|approval| approval.origin.clone()));
        if let SearchResult::Found(witness) = &shown {
            let answer = witness.answer(loose.policy);
            let asking = answer
                .causes
                .iter()
                .filter(|cause| cause.effect == Effect::Ask)
                .filter_map(|cause| cause.origin(loose.policy));
            let approvals = answer
                .approvers
                .iter()
                .filter_map(|approver| approval(loose.policy, *approver))
                .map(|approval| &approval.origin);
            weakening.origins[0].extend(asking.chain(approvals).cloned());
        }
        Weakening { shown, ..weakening }
    };
    in_each_scope(loose.model, verb, &requests, &confirms).into_iter().map(weakening).collect()
}

fn no_longer_kills(pair: Pair, part: &Part) -> Vec<Weakening> {
    let (loose, here) = (pair.loose, view(pair.loose, Verb::Syscall, Some(part.target)));
    let killing = here
        .parts
        .iter()
        .filter(|other| other.rule(loose.policy).is_some_and(|rule| rule.denial == Some(Denial::Kill)));
    let kills = Formula::any(killing.map(|other| other.holds.or(&other.fails)));
    let requests = Formula::all([pair.scopes.clone(), part.holds.without(&kills), here.at_most(Effect::Ask).negated()]);
    let confirms = |witness: &Witness| {
        witness.answer(pair.strict.policy).denial == Some(Denial::Kill)
            && matches!(witness.answer(loose.policy).denial, Some(Denial::Errno(_)))
    };
    let action = phrase::action(&[Verb::Syscall], part.target, false);
    let weakening = |shown| {
        let summaries = [format!("lets the process live after {action}"), format!("kills the process for {action}")];
        Weakening {
            shown,
            ..Weakening::new(Aspect::Answer, phrase::subject(Verb::Syscall, part.target), 15, summaries)
                .strict(part.origin)
        }
    };
    in_each_scope(loose.model, Verb::Syscall, &requests, &confirms).into_iter().map(weakening).collect()
}
