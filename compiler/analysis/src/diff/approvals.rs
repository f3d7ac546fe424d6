//! Requests whose answer is the same, but easier to get past: a weaker approval, or a syscall that no longer kills.

use std::collections::HashSet;

use polc_core::policy::{Approval, Approver, Denial, Effect, Policy, Rule, Verb};
use polc_solver::{Formula, Part, View, Witness};
use polc_syntax::text::Word;

use super::action::Action;
use super::answers::{in_each_scope, view};
use super::change::{ChangeKind, Support};
use super::pair::{Pair, Side, Weakening};

pub(crate) fn weakenings(pair: Pair) -> Vec<Weakening> {
    let mut found = Vec::new();
    let mut reported = HashSet::new();
    for verb in Verb::ALL.iter().copied() {
        let protects = |rule: &Rule| rule.approver.is_some() || rule.denial == Some(Denial::Kill);
        for part in &pair.strict.model.parts_where(verb, protects) {
            let Some(rule) = part.rule(pair.strict.policy).filter(|_| !reported.contains(&part.target.id())) else {
                continue;
            };
            let weaker = match (rule.approver, rule.denial) {
                (Some(approver), _) => weaker_approval(pair, verb, part, approver),
                (_, Some(Denial::Kill)) if !pair.is_ceiling => no_longer_kills(pair, part),
                _ => Vec::new(),
            };
            if !weaker.is_empty() {
                reported.insert(part.target.id());
            }
            found.extend(weaker);
        }
    }
    found
}

fn approval(policy: &Policy, approver: Approver) -> Option<&Approval> {
    if let Approver::Named(approval) = approver { Some(&policy.approvals[approval]) } else { None }
}

/// Whether every request that passes `one` would pass `other`. `None` is whoever started polc, who may be anyone.
fn is_as_strict(one: Option<&Approval>, other: Option<&Approval>) -> bool {
    let (Some(one), Some(other)) = (one, other) else { return one.is_none() && other.is_none() };
    let timeout = |approval: &Approval| approval.timeout_seconds.unwrap_or(u64::MAX);
    one.users.iter().all(|user| other.users.contains(user))
        && one.groups.iter().all(|group| other.groups.contains(group))
        && one.quorum >= other.quorum
        && one.lifetime <= other.lifetime
        && timeout(one) <= timeout(other)
}

/// The requests that need a part's approval. A plain grant beside a grant `with approval` makes the approval needless.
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
    let is_strict_enough = |approver: Approver| {
        pair.is_ceiling && wanted.is_none() || is_as_strict(approval(loose.policy, approver), wanted)
    };
    let substitutes = here
        .parts
        .iter()
        .filter(|other| other.rule(loose.policy).and_then(|rule| rule.approver).is_some_and(is_strict_enough));
    let (needed, met): (Formula, Vec<Formula>) =
        (needs(part, &there), substitutes.map(|other| needs(other, &here)).collect());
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
        now.effect == Effect::Ask
            && then.approvers.contains(&approver)
            && !now.approvers.iter().copied().any(is_strict_enough)
    };
    let weakening = |support: Support| {
        let kind = ChangeKind::WeakerApproval {
            action: Action::all(verb, part.target),
            approval: wanted.map(|approval| approval.name.clone()),
        };
        let mut weakening = Weakening::new(kind, 42).strict(part.origin);
        weakening.strict_origins.extend(wanted.map(|approval| approval.origin.clone()));
        if let Some(witness) = support.witness() {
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
            weakening.loose_origins.extend(asking.chain(approvals).cloned());
        }
        Weakening { support, ..weakening }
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
    let weakening = |support| {
        let kind = ChangeKind::NoKill(Action::all(Verb::Syscall, part.target));
        Weakening { support, ..Weakening::new(kind, 15).strict(part.origin) }
    };
    in_each_scope(loose.model, Verb::Syscall, &requests, &confirms).into_iter().map(weakening).collect()
}
