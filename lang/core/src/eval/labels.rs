//! The labels that an act carries into history.

use super::decision::{Quantifier, RuleMatcher};
use super::event::Labels;
use super::query::{QueryEvaluator, Truth};
use crate::policy::{Effect, NETWORK_LABELS, Policy, Scope, TRUSTED, Verb};
use crate::region::Region;

impl RuleMatcher<'_> {
    pub fn labels(&self) -> Labels {
        let (act, verb) = (self.primitive, self.primitive.verb());
        let mut solver = QueryEvaluator::new(self.environment, &act.inputs, self.budget);
        let mut labels = Labels::new();
        let mut trusted = Vec::new();
        for index in self.environment.candidate_labels(act) {
            let label = &self.environment.policy().labels[index];
            if !act.scope.includes(label.block) || !act.may_match(&label.selector) {
                continue;
            }
            let needs = if label.name == TRUSTED { Quantifier::Every } else { Quantifier::Any };
            match self.truth(&mut solver, self.environment.label_guard(index), needs) {
                Truth::True(_) if label.name == TRUSTED => trusted.push(label.selector.region(verb).clone()),
                Truth::True(_) => labels.push((label.name.clone(), None)),
                Truth::Error(fault) => labels.push((label.name.clone(), Some(fault))),
                Truth::False => {}
            }
        }
        let untrusted = Region::any(trusted).negated();
        if !act.interpretations.iter().any(|reading| reading.meets(&untrusted)) {
            labels.push((TRUSTED.to_owned(), None));
        } else if verb.is_outbound() {
            labels.extend(NETWORK_LABELS.map(|label| (label.to_owned(), None)));
        }
        if verb == Verb::Run {
            labels.extend(self.environment.reachable_labels(act.scope).into_iter().map(|label| (label, None)));
        }
        labels
    }
}

/// The labels of every file and host that a command could reach unseen.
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
