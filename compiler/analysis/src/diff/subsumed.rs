//! Grants that change no answer, because the model over-approximates another grant, and that may still widen what the other
//! tool allows.

use std::collections::HashSet;

use polc_core::policy::{GrantKind, Pattern, Policy, PossibleGrant, Selector, Verb};
use polc_solver::Formula;
use polc_syntax::source::{Authorship, Origin};

use super::action::Action;
use super::answers::view;
use super::change::ChangeKind;
use super::pair::{Pair, Weakening};
use crate::unproved::UnprovedReason;

type Grant = PossibleGrant<Selector>;

pub(crate) fn weakenings(pair: Pair) -> Vec<Weakening> {
    let before = subsumed(pair.strict.policy);
    // A `.pol` file has no subsumed grants: its model is exact.
    if before.is_empty() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for grant in subsumed(pair.loose.policy) {
        let alike: Vec<&Grant> = before.iter().copied().filter(|old| old.what == grant.what).collect();
        if alike.is_empty() {
            found.push(weakening(grant, None));
            continue;
        }
        let known: HashSet<_> =
            alike.iter().flat_map(|old| patterns(old)).map(|(verb, it)| (verb, &it.written)).collect();
        for (verb, pattern) in patterns(grant).filter(|(verb, pattern)| !known.contains(&(*verb, &pattern.written))) {
            let rules = view(pair.loose, verb, Some(pattern));
            let reached = Formula::any(alike.iter().map(|old| Formula::of(&old.reach(verb))));
            let further =
                Formula::of(&pattern.region()).without(&Formula::any([reached, rules.denied(), rules.asked()]));
            if pair.loose.model.is_possible(&pair.scopes.and(&further), Some(pattern)) != Ok(false) {
                found.push(weakening(grant, Some(Action::some(verb, pattern))));
            }
        }
    }
    found
}

fn subsumed(policy: &Policy) -> Vec<&Grant> {
    policy.possible_grants.iter().filter(|grant| grant.kind == GrantKind::Subsumed).collect()
}

fn patterns(grant: &Grant) -> impl Iterator<Item = (Verb, &Pattern)> {
    grant.selectors.iter().flat_map(|selector| selector.patterns.iter().map(|pattern| (selector.verbs[0], pattern)))
}

fn weakening(grant: &Grant, action: Option<Action>) -> Weakening {
    let origin = Origin { span: grant.span, text: grant.what.as_str().into(), authorship: Authorship::Implied };
    let weakening = Weakening::new(ChangeKind::UnmodelledGrant(action), 0).loose(&origin);
    weakening.unproved(UnprovedReason::SubsumedGrant(grant.what.clone()))
}
