//! Limits that are raised, narrowed or gone.

use polc_core::policy::{Amount, Effect, Limit, LimitId, Pattern, Period, Verb};
use polc_solver::{Formula, Source};

use super::answers::view;
use super::{Aspect, Pair, Weakening, phrase};

/// Of some requests, those for which a protection still matters: all but the ones that lost their grant along with it.
pub fn still_relevant(pair: Pair, verb: Verb, near: &Pattern) -> Formula {
    let [now, then] = [pair.loose, pair.strict].map(|side| view(side, verb, Some(near)).at_most(Effect::Ask));
    pair.scopes.and(&if pair.is_ceiling { now } else { now.or(&then.negated()) })
}

pub fn weakenings(pair: Pair) -> Vec<Weakening> {
    let mut found = Vec::new();
    for limit in &pair.strict.policy.limits {
        let verb = limit.selector.verbs[0];
        let near = |target| {
            pair.loose
                .model
                .view(verb, Some(target))
                .parts
                .into_iter()
                .filter_map(|part| if let Source::Limit(other) = part.source { Some(other) } else { None })
        };
        let mut rivals: Vec<LimitId> = limit.selector.patterns.iter().flat_map(near).collect();
        rivals.sort_unstable();
        rivals.dedup();
        let rivals: Vec<&Limit> = rivals.into_iter().map(|other| &pair.loose.policy.limits[other]).collect();
        let verbs = || limit.selector.verbs.iter().copied().chain((verb == Verb::Connect).then_some(Verb::Http));
        // One limit has to count them all, since two would each have room of their own.
        let escapes = |other: Option<&Limit>| {
            let pair = if other.is_some() { Pair { scopes: pair.sessions, ..pair } } else { pair };
            let mut escapes = Ok(false);
            for (verb, target) in
                verbs().flat_map(|verb| limit.selector.patterns.iter().map(move |target| (verb, target)))
            {
                let counted = pair
                    .strict
                    .model
                    .block(limit.block)
                    .and(&Formula::of(&target.region().without(&limit.selector.excepted())));
                let still = other.map_or(Formula::FALSE, |other| {
                    pair.loose.model.block(other.block).and(&Formula::of(other.selector.region(verb)))
                });
                let requests = counted.without(&still).and(&still_relevant(pair, verb, target));
                escapes = escapes.and_then(|before| Ok(before || pair.loose.model.is_possible(&requests, None)?));
            }
            escapes
        };
        if rivals.iter().any(|other| is_as_tight(other, limit) && escapes(Some(other)) == Ok(false)) {
            continue;
        }
        let target = &limit.selector.patterns[0];
        let what = format!("{} on {}", rate(limit), phrase::action(&[verb], target, false));
        let lapse = if pair.is_ceiling { "does not keep" } else { "no longer keeps" };
        let summaries = [format!("{lapse} to the limit of {what}"), format!("keeps to a limit of {what}")];
        let weakening =
            Weakening::new(Aspect::Limit, phrase::subject(verb, target), 35, summaries).strict(&limit.origin);
        let weakening = rivals.iter().take(3).fold(weakening, |weakening, other| weakening.loose(&other.origin));
        found.extend(weakening.within(pair.strict.policy, limit.block).given(escapes(None)));
    }
    found
}

fn rate(limit: &Limit) -> String {
    match limit.amount {
        Amount::Requests(count) => format!("{count} per {}", limit.period),
        Amount::Bytes(bytes) => format!("{bytes} bytes per {}", limit.period),
    }
}

/// Whether what keeps to the first keeps to the second.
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
