//! An over-approximation of the labels that a command could pick up from what the policy grants.

use crate::policy::{Effect, NETWORK_LABELS, Policy, Scope, TRUSTED, Verb};
use crate::region::Region;

/// The labels of every file and host that a command could reach without making a request of its own.
pub fn reachable_labels(policy: &Policy, scope: Scope) -> Vec<String> {
    let hosts = labels_of_granted(policy, scope, [Verb::Connect, Verb::Http, Verb::Udp]);
    [labels_of_files(policy, scope), hosts].concat()
}

/// The labels of every file and Unix socket that is granted.
pub fn labels_of_files(policy: &Policy, scope: Scope) -> Vec<String> {
    labels_of_granted(policy, scope, Verb::FILES.into_iter().chain([Verb::Socket]))
}

fn labels_of_granted(policy: &Policy, scope: Scope, verbs: impl IntoIterator<Item = Verb>) -> Vec<String> {
    let mut reached = Vec::new();
    for verb in verbs {
        let rules =
            |effect| policy.rules.iter().filter(move |rule| scope.includes(rule.block) && rule.effect == effect);
        let denied = Region::any(
            rules(Effect::Deny).filter(|rule| rule.condition.is_none()).map(|rule| rule.selector.region(verb).clone()),
        );
        let granted = Region::any(rules(Effect::Allow).map(|rule| rule.selector.region(verb).clone())).without(&denied);
        let is_reached = |region: &Region| granted.and(region).find() != Ok(None);

        let (trusted, others): (Vec<_>, Vec<_>) =
            policy.labels.iter().filter(|label| scope.includes(label.block)).partition(|label| label.name == TRUSTED);
        reached.extend(
            others.into_iter().filter(|label| is_reached(label.selector.region(verb))).map(|label| label.name.clone()),
        );
        let trusted = trusted
            .into_iter()
            .filter(|label| label.condition.is_none())
            .map(|label| label.selector.region(verb).clone());
        if verb.is_outbound() && is_reached(&Region::any(trusted).negated()) {
            reached.extend(NETWORK_LABELS.map(str::to_owned));
        }
    }
    reached
}
