//! Formulas on the labels that a request carries.

use std::rc::Rc;

use polc_core::index::Index;
use polc_core::policy::{Label, NETWORK_LABELS, Pattern, TRUSTED, Verb};

use super::model::{LabelIndex, Model};
use super::predicate::Formula;

impl Model<'_> {
    fn label_index(&self, name: &str, verb: Verb) -> Rc<LabelIndex> {
        let new = || {
            let (mut index, labels) = (Index::default(), self.policy.labels.iter_enumerated());
            for (position, label) in labels.filter(|(_, label)| label.name == name && label.selector.concerns(verb)) {
                for (at, pattern) in label.selector.patterns.iter().enumerate() {
                    index.insert(pattern, verb, (position, at));
                }
            }
            Rc::new(index)
        };
        self.labels.borrow_mut().entry((name.to_owned(), verb)).or_insert_with(new).clone()
    }

    /// The requests near a pattern that may carry a label. For `trusted`, those that surely do.
    pub fn marked(&self, name: &str, verb: Verb, near: Option<&Pattern>) -> Formula {
        let index = self.label_index(name, verb);
        let stated = Formula::any(index.near(near, verb).into_iter().map(|(label, pattern)| {
            let label = &self.policy.labels[label];
            self.labelled(label, &label.selector.patterns[pattern], verb, name == TRUSTED)
        }));
        let is_implied = verb.is_outbound() && NETWORK_LABELS.contains(&name);
        if is_implied { stated.or(&self.marked(TRUSTED, verb, near).negated()) } else { stated }
    }

    /// The requests that one pattern of a label surely marks if it `permits`, as `trusted` does, and otherwise may mark.
    pub fn labelled(&self, label: &Label, pattern: &Pattern, verb: Verb, permits: bool) -> Formula {
        let truth = self.guard(&label.selector, label.condition.as_ref(), verb, permits);
        let holds = if permits { truth.yes } else { truth.no.negated() };
        Formula::all([self.block(label.block), self.selected(&label.selector, pattern, verb, permits), holds])
    }
}
