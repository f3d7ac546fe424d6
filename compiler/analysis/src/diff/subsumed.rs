//! Grants that change no answer, because the model over-approximates another one, and that may still widen the tool.

use std::collections::HashSet;

use polc_core::policy::{GrantKind, Pattern, Policy, PossibleGrant, Selector, Verb};
use polc_solver::{Formula, SearchResult};
use polc_syntax::source::{Authorship, Origin};

use super::answers::view;
use super::{Aspect, Pair, Weakening, phrase};

type Grant = PossibleGrant<Selector>;

pub fn weakenings(pair: Pair) -> Vec<Weakening> {
    let before = subsumed(pair.strict.policy);
    // A policy in the language has none, and means just what it says.
    if before.is_empty() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for grant in subsumed(pair.loose.policy) {
        let alike: Vec<&Grant> = before.iter().copied().filter(|old| old.what == grant.what).collect();
        if alike.is_empty() {
            found.push(weakening(grant, "entries that polc cannot represent".to_owned(), "allows more"));
            continue;
        }
        let known: HashSet<_> =
            alike.iter().flat_map(|old| targets(old)).map(|(verb, it)| (verb, &it.written)).collect();
        for (verb, target) in targets(grant).filter(|(verb, target)| !known.contains(&(*verb, &target.written))) {
            let rules = view(pair.loose, verb, Some(target));
            let reached = Formula::any(alike.iter().map(|old| Formula::of(&old.reach(verb))));
            let further =
                Formula::of(&target.region()).without(&Formula::any([reached, rules.denied(), rules.asked()]));
            if pair.loose.model.is_possible(&pair.scopes.and(&further), Some(target)) != Ok(false) {
                let summary = format!("allows {}", phrase::action(&[verb], target, true));
                found.push(weakening(grant, phrase::subject(verb, target), &summary));
            }
        }
    }
    found
}

fn subsumed(policy: &Policy) -> Vec<&Grant> {
    policy.possible_grants.iter().filter(|grant| grant.kind == GrantKind::Subsumed).collect()
}

fn targets(grant: &Grant) -> impl Iterator<Item = (Verb, &Pattern)> {
    grant.selectors.iter().flat_map(|selector| selector.patterns.iter().map(|target| (selector.verbs[0], target)))
}

fn weakening(grant: &Grant, subject: String, summary: &str) -> Weakening {
    let origin = Origin { span: grant.span, text: grant.what.as_str().into(), authorship: Authorship::Implied };
    let shown = SearchResult::Unproved(format!("polc cannot represent {}", polc_syntax::text::quote(&grant.what)));
    let weakening = Weakening::new(Aspect::Unmodelled, subject, 0, [summary.to_owned(), String::new()]);
    Weakening { shown, ..weakening.loose(&origin) }
}
