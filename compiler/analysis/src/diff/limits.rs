//! Limits that are raised, narrowed or gone.

use polc_core::policy::{Amount, Effect, Limit, LimitId, Pattern, Period, Verb};
use polc_solver::{Formula, Source};

use super::action::Action;
use super::answers::view;
use super::change::ChangeKind;
use super::pair::{Pair, Weakening};

/// The requests for which a limit or a label still matters: all but those that have lost their grant too.
pub fn still_relevant(pair: Pair, verb: Verb, near: &Pattern) -> Formula {
    let [now, then] = [pair.loose, pair.strict].map(|side| view(side, verb, Some(near)).at_most(Effect::Ask));
    pair.scopes.and(&if pair.is_ceiling { now } else { now.or(&then.negated()) })
}

pub(crate) fn weakenings(pair: Pair) -> Vec<Weakening> {
    let mut found = Vec::new();
    for limit in &pair.strict.policy.limits {
        let verb = limit.selector.verbs[0];
        let near = |pattern| {
            pair.loose
                .model
                .view(verb, Some(pattern))
                .parts
                .into_iter()
                .filter_map(|part| if let Source::Limit(other) = part.source { Some(other) } else { None })
        };
        let mut counterparts: Vec<LimitId> = limit.selector.patterns.iter().flat_map(near).collect();
        counterparts.sort_unstable();
        counterparts.dedup();
        let counterparts: Vec<&Limit> =
            counterparts.into_iter().map(|other| &pair.loose.policy.limits[other]).collect();
        let verbs = || limit.selector.verbs.iter().copied().chain((verb == Verb::Connect).then_some(Verb::Http));
        // One limit has to count them all, since two would each have room of their own.
        let escapes = |other: Option<&Limit>| {
            let pair = if other.is_some() { Pair { scopes: pair.sessions, ..pair } } else { pair };
            let mut escapes = Ok(false);
            for (verb, pattern) in
                verbs().flat_map(|verb| limit.selector.patterns.iter().map(move |pattern| (verb, pattern)))
            {
                let counted = pair
                    .strict
                    .model
                    .block(limit.block)
                    .and(&Formula::of(&pattern.region().without(&limit.selector.excepted())));
                let still = other.map_or(Formula::FALSE, |other| {
                    pair.loose.model.block(other.block).and(&Formula::of(other.selector.region(verb)))
                });
                let requests = counted.without(&still).and(&still_relevant(pair, verb, pattern));
                escapes = escapes.and_then(|before| Ok(before || pair.loose.model.is_possible(&requests, None)?));
            }
            escapes
        };
        if counterparts.iter().any(|other| is_as_tight(other, limit) && escapes(Some(other)) == Ok(false)) {
            continue;
        }
        let action = Action::all(verb, &limit.selector.patterns[0]);
        let kind = ChangeKind::Limit { action, amount: limit.amount, period: limit.period };
        let weakening = Weakening::new(kind, 35).strict(&limit.origin);
        let weakening = counterparts.iter().take(3).fold(weakening, |weakening, other| weakening.loose(&other.origin));
        found.extend(weakening.within(pair.strict.policy, limit.block).unless_ruled_out(escapes(None)));
    }
    found
}

/// Whether every session that keeps to `one` keeps to `other`.
fn is_as_tight(one: &Limit, other: &Limit) -> bool {
    let (amount, most) = match (one.amount, other.amount) {
        (Amount::Requests(0), _) => return true,
        (Amount::Requests(amount), Amount::Requests(most)) | (Amount::Bytes(amount), Amount::Bytes(most)) => {
            (amount, most)
        }
        _ => return false,
    };
    let windows = match (one.period.seconds(), other.period.seconds()) {
        _ if one.period >= other.period => Some(1),
        (Some(short), Some(long)) if other.period != Period::Session => Some(u64::from(long.div_ceil(short))),
        _ => None,
    };
    windows.and_then(|windows| amount.checked_mul(windows)).is_some_and(|total| total <= most)
}
