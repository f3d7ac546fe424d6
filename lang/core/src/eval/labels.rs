//! The labels that a primitive request carries into history.

use super::decision::{Quantifier, RuleMatcher};
use super::event::Labels;
use super::query::{QueryEvaluator, Truth};
pub use super::reachable::{labels_of_files, reachable_labels};
use crate::policy::{NETWORK_LABELS, TRUSTED, Verb};
use crate::region::Region;

impl RuleMatcher<'_> {
    pub fn labels(&self) -> Labels {
        let (primitive, verb) = (self.primitive, self.primitive.verb());
        let mut evaluator = QueryEvaluator::new(self.environment, &primitive.inputs, self.budget);
        let mut labels = Labels::new();
        let mut trusted = Vec::new();
        for index in self.environment.candidate_labels(primitive) {
            let label = &self.environment.policy().labels[index];
            if !primitive.scope.includes(label.block) || !primitive.may_match(&label.selector) {
                continue;
            }
            let needs = if label.name == TRUSTED { Quantifier::Every } else { Quantifier::Any };
            match self.truth(&mut evaluator, self.environment.label_guard(index), needs) {
                Truth::True(_) if label.name == TRUSTED => trusted.push(label.selector.region(verb).clone()),
                Truth::True(_) => labels.push((label.name.clone(), None)),
                Truth::Error(error) => labels.push((label.name.clone(), Some(error))),
                Truth::False => {}
            }
        }
        let untrusted = Region::any(trusted).negated();
        if !primitive.interpretations.iter().any(|interpretation| interpretation.meets(&untrusted)) {
            labels.push((TRUSTED.to_owned(), None));
        } else if verb.is_outbound() {
            labels.extend(NETWORK_LABELS.map(|label| (label.to_owned(), None)));
        }
        if verb == Verb::Run {
            labels.extend(self.environment.reachable_labels(primitive.scope).into_iter().map(|label| (label, None)));
        }
        labels
    }
}
