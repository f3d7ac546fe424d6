//! Formulas on the labels that a request carries.

use std::collections::BTreeSet;
use std::rc::Rc;

use polc_core::index::Index;
use polc_core::policy::{Label, NETWORK_LABELS, Pattern, TRUSTED, Verb};
use polc_syntax::text::Word;

use super::encode::TooComplex;
use super::model::{LabelIndex, Model};
use super::predicate::{Formula, Truth};
use super::term::{Attribute, Binder, Domain, EventType, Relation, Term};
use super::translation::term_of;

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

    pub(crate) fn label_names(&self) -> BTreeSet<&str> {
        self.policy.labels.iter().map(|label| &*label.name).chain(NETWORK_LABELS).collect()
    }

    /// Whether an earlier event has a label: from the host, by a statement, or from its call if it is a result.
    pub(crate) fn has_label(&self, event: &Term, name: &str) -> Result<Truth<Term>, TooComplex> {
        let [stated, reachable] = self.stated(name)?;
        let own = |event: &Term| {
            let part = Binder::new(Domain::Related(Relation::Part), event);
            let is_run = event.has_type(EventType::Request(Verb::Run));
            let [by_part, by_reach] = [&stated, &reachable].map(|truth| truth.map(|term| term.at(&part.variable)));
            let by_part = Truth::any(vec![by_part, Truth::of(is_run.and(&by_reach.yes))]);
            let is_request = Term::any(
                [EventType::Message, EventType::LostMessage, EventType::Refusal].map(|it| event.has_type(it)),
            )
            .or(&event.is_result())
            .not();
            Truth::any(vec![
                Truth::of(event.attribute(Attribute::Labels).has(&Term::text(name))),
                stated.map(|term| term.at(event)),
                Truth {
                    yes: is_request.and(&part.exists(&by_part.yes)),
                    no: is_request.implies(&part.for_all(&by_part.no)),
                },
            ])
        };
        let (is_result, of_call) = (event.is_result(), own(&event.attribute(Attribute::Call)));
        Ok(Truth::any(vec![own(event), Truth { yes: is_result.and(&of_call.yes), no: is_result.implies(&of_call.no) }]))
    }

    /// Whether the statements give the request being decided a label, and whether they would with any guard but that of
    /// `trusted` true, as they do for what a command could reach.
    fn stated(&self, name: &str) -> Result<[Truth<Term>; 2], TooComplex> {
        let is_outermost = self.open_labels.borrow().is_empty();
        if let Some(known) = self.stated_labels.borrow().get(name).filter(|_| is_outermost) {
            return Ok(known.clone());
        }
        if self.open_labels.borrow().iter().any(|open| open == name) {
            return Err(TooComplex);
        }
        self.open_labels.borrow_mut().push(name.to_owned());
        let truths = [true, false].map(|is_guarded| {
            Truth::any(Verb::ALL.iter().map(|verb| self.stated_for(name, *verb, is_guarded)).collect())
        });
        self.open_labels.borrow_mut().pop();
        if is_outermost {
            self.stated_labels.borrow_mut().insert(name.to_owned(), truths.clone());
        }
        Ok(truths)
    }

    fn stated_for(&self, name: &str, verb: Verb, is_guarded: bool) -> Truth<Term> {
        let by_statements = |name: &str| {
            let (labels, permits) = (self.policy.labels.iter(), name == TRUSTED);
            let each = labels.filter(|label| label.name == name && label.selector.concerns(verb)).map(|label| {
                let selected =
                    label.selector.patterns.iter().map(|it| self.selected(&label.selector, it, verb, permits));
                let matches = self.block(label.block).and(&Formula::any(selected));
                let truth = match (&label.condition, is_guarded) {
                    (Some(_), false) if permits => Truth::FALSE,
                    (condition, _) => {
                        self.guard(&label.selector, condition.as_ref().filter(|_| is_guarded), verb, permits)
                    }
                };
                (matches.and(&truth.yes), matches.without(&truth.no))
            });
            let (surely, possibly): (Vec<_>, Vec<_>) = each.unzip();
            (Formula::any(surely), Formula::any(possibly))
        };
        let (surely, possibly) = by_statements(name);
        let is_implied = verb.is_outbound() && NETWORK_LABELS.contains(&name);
        let implied = if is_implied { by_statements(TRUSTED).0.negated() } else { Formula::FALSE };
        let of_verb = |it: Formula| Term::this().has_type(EventType::Request(verb)).and(&term_of(&it.or(&implied)));
        Truth { yes: of_verb(surely), no: of_verb(possibly).not() }
    }
}
