//! Lost restrictions that change no answer in the model, but that held back an unmodelled grant.

use std::collections::HashSet;

use polc_core::policy::{Effect, GrantKind, Verb};
use polc_solver::{Formula, Part, View};

use super::action::Action;
use super::answers::view;
use super::change::ChangeKind;
use super::pair::{Pair, Weakening};
use crate::unproved::UnprovedReason;

/// The restrictions that only the strict side has, and that held back something which the loose side may grant.
pub(crate) fn lost_over_possible_grants<'a>(pair: Pair<'a>, differing: &[[View<'a>; 2]]) -> Vec<Weakening> {
    let loose = pair.loose;
    let grants: Vec<_> = loose
        .policy
        .possible_grants
        .iter()
        .filter(|grant| grant.yields_to_denials && grant.kind != GrantKind::Subsumed)
        .collect();
    let mut found = Vec::new();
    let mut reported = HashSet::new();
    for [kept, before] in differing.iter().filter(|[view, _]| grants.iter().any(|grant| grant.concerns(view.verb))) {
        let verb = kept.verb;
        let known: HashSet<_> = kept.parts.iter().map(|part| part.signature()).collect();
        for part in before.uncounted().parts {
            if part.effect == Effect::Allow || known.contains(&part.signature()) {
                continue;
            }
            let opened = opened_by_losing(pair, verb, &part);
            let is_opened = |reach: Formula| loose.model.is_possible(&opened.and(&reach), None) != Ok(false);
            let Some(grant) = grants.iter().find(|grant| is_opened(Formula::of(&grant.reach(verb)))) else { continue };
            if reported.insert(part.origin.span) {
                let weakening = Weakening::new(ChangeKind::UnmodelledGrant(Some(Action::some(verb, part.target))), 0);
                found.push(weakening.strict(part.origin).unproved(UnprovedReason::UnmodelledGrant(grant.what.clone())));
            }
        }
    }
    found
}

/// The requests that a restriction held back and the loose side does not, but for those that it allows in the model:
/// these are shown as changed answers.
fn opened_by_losing(pair: Pair, verb: Verb, restriction: &Part) -> Formula {
    let [now, then] = [pair.loose, pair.strict].map(|side| view(side, verb, Some(restriction.target)));
    let still_held = match restriction.effect {
        Effect::Deny => now.denied().or(&now.at_most(Effect::Ask)),
        Effect::Ask | Effect::Allow => {
            Formula::any([now.denied(), now.asked(), then.denied(), now.at_most(Effect::Allow)])
        }
    };
    pair.scopes.and(&restriction.holds).without(&still_held)
}
