//! Formulas on the labels that a request carries.

use std::rc::Rc;

use polc_core::index::Index;
use polc_core::policy::{Label, LabelId, NETWORK_LABELS, Pattern, TRUSTED, Verb};

use super::model::Model;
use super::predicate::Formula;

/// Places in the labels, and among their targets.
pub type LabelIndex = Index<(LabelId, usize)>;

impl Model<'_> {
    fn label_index(&self, name: &str, verb: Verb) -> Rc<LabelIndex> {
        let new = || {
            let (mut index, labels) = (Index::default(), self.policy.labels.iter_enumerated());
            for (place, label) in labels.filter(|(_, label)| label.name == name && label.selector.concerns(verb)) {
                for (at, target) in label.selector.patterns.iter().enumerate() {
                    index.insert(target, verb, (place, at));
                }
            }
            Rc::new(index)
        };
        self.labels.borrow_mut().entry((name.to_owned(), verb)).or_insert_with(new).clone()
    }

    /// The requests near a target that may carry a label. For `trusted`, those that surely do.
    pub fn marked(&self, name: &str, verb: Verb, near: Option<&Pattern>) -> Formula {
        let index = self.label_index(name, verb);
        let stated = Formula::any(index.near(near, verb).into_iter().map(|(label, target)| {
            let label = &self.policy.labels[label];
            self.labelled(label, &label.selector.patterns[target], verb, name == TRUSTED)
        }));
        let is_implied = verb.is_outbound() && NETWORK_LABELS.contains(&name);
        if is_implied { stated.or(&self.marked(TRUSTED, verb, near).negated()) } else { stated }
    }

    /// The requests that one target of a label surely marks if it `permits`, as `trusted` does, and otherwise may mark.
    pub fn labelled(&self, label: &Label, target: &Pattern, verb: Verb, permits: bool) -> Formula {
        let truth = self.guard(&label.selector, label.condition.as_ref(), verb, permits);
        let holds = if permits { truth.yes } else { truth.no.negated() };
        Formula::all([self.block(label.block), self.selected(&label.selector, target, verb, permits), holds])
    }
}
