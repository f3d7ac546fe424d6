//! Sessions in which nobody had to approve some calls.

use polc_core::policy::{Effect, Verb};
use polc_core::region::Region;

use crate::model::Model;
use crate::predicate::Formula;
use crate::term::{Domain, EventType, Term};
use crate::translation::term_of;

impl Model<'_> {
    /// Of the histories that the policy admits, those in which no rule asked for the approval of one of these calls.
    pub fn none_needed_approval(&self, calls: &Region) -> Formula {
        let view = self.view(Verb::Call, None);
        let mut asked = view.asked();
        if view.parts.iter().any(|part| part.needs_approval) {
            let plain = view.parts.iter().filter(|part| part.effect == Effect::Allow && !part.needs_approval);
            asked = asked.or(&Formula::any(plain.map(|part| part.holds.clone())).negated());
        }
        let asked = term_of(&asked.and(&Formula::of(calls)));
        let was_asked = |event: &Term| event.has_type(EventType::Request(Verb::Call)).and(&asked.at(event));
        Term::some(Domain::Earlier, &Term::this(), was_asked).not().as_formula()
    }
}
