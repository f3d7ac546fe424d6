//! What holds of every event in a session that began under the policy.

use std::rc::Rc;

use polc_core::policy::{Approver, Effect, Verb};
use polc_syntax::text::Word;

use crate::model::Model;
use crate::predicate::Formula;
use crate::requests;
use crate::smt::Interpretation;
use crate::term::{Attribute, Domain, EventType, Features, Relation, Term};
use crate::translation::term_of;

impl Model<'_> {
    /// The conjuncts of: the request being decided is allowed or is approved, and has only approvals that it asks for, from
    /// those who may give them.
    pub(crate) fn admitted(&self, verb: Verb) -> Term {
        let view = self.view(verb, None);
        let is_admitted = self.at_most(&view, None, Effect::Ask).and(&Formula::of(&requests::well_formed(verb)));
        // The parts of a request may ask for approvals of their own, and the host may add parts to any request.
        let has_parts = match verb {
            Verb::Call => {
                let tools = self.policy.tools.iter().filter(|tool| !tool.does.is_empty());
                Formula::any(tools.map(|tool| Formula::of(&tool.pattern().region())))
            }
            _ => Formula::Const(verb == Verb::Run),
        };
        let has_parts =
            term_of(&has_parts).or(&Term::some(Domain::Related(Relation::Part), &Term::this(), |_| Term::truth(true)));
        let is_asked_for = |approval: &Term| {
            let is_named = |approver: Approver| {
                approval.attribute(Attribute::Approval).equals(&Term::text(approver.name(self.policy)))
            };
            let asking = view.parts.iter().filter_map(|part| Some((part.rule(self.policy)?.approver?, &part.holds)));
            // A part is never a call.
            let on_parts = self.policy.rules.iter().filter(|rule| rule.selector.verbs != [Verb::Call]);
            let by_parts = Term::any(on_parts.filter_map(|rule| rule.approver).map(is_named)).and(&has_parts);
            Term::any(asking.map(|(approver, holds)| is_named(approver).and(&term_of(holds)))).or(&by_parts)
        };
        let has_other = Term::some(Domain::Related(Relation::Approval), &Term::this(), |it| is_asked_for(it).not());
        let is_admitted = term_of(&is_admitted).without(&has_other);
        if !self.reads_approvals {
            return is_admitted;
        }
        let by_account = |approval: &Term| {
            let [name, account] = [Attribute::Approval, Attribute::Text].map(|it| approval.attribute(it));
            Term::all(
                self.policy.approvals.iter().filter(|it| it.groups.is_empty() && it.name != Approver::OPERATOR).map(
                    |it| {
                        name.equals(&Term::text(&it.name))
                            .implies(&Term::any(it.users.iter().map(|user| account.equals(&Term::text(user)))))
                    },
                ),
            )
        };
        let has = |test: &dyn Fn(&Term) -> Term| Term::some(Domain::Related(Relation::Approval), &Term::this(), test);
        let is_approved = term_of(&view.at_most(Effect::Allow)).or(&has(&|_| Term::truth(true)));
        is_admitted.and(&is_approved).without(&has(&|approval| by_account(approval).not()))
    }

    /// The formulas on history that bear on the events of an interpretation. A proof needs few of them, so they are only
    /// asserted once they are broken.
    pub(crate) fn assumptions(&self, interpretation: &Interpretation, goal: &Term) -> Vec<Term> {
        let every_event =
            |holds: &dyn Fn(&Term) -> Term| Term::some(Domain::Earlier, &Term::this(), |it| holds(it).not()).not();
        let mut found = Vec::new();
        for verb in Verb::ALL.iter().copied() {
            if (0..interpretation.this())
                .any(|event| interpretation.event_type(event) == Some(EventType::Request(verb)))
            {
                let conjuncts = self.admission[verb as usize].get_or_init(|| {
                    let of_verb = |it: &Term| {
                        every_event(&|event| event.has_type(EventType::Request(verb)).implies(&it.at(event)))
                    };
                    self.admitted(verb).conjuncts().iter().map(of_verb).collect::<Rc<[_]>>()
                });
                found.extend_from_slice(conjuncts);
            }
        }
        if interpretation.this() > 0 {
            let has_approval =
                |event: &Term| Term::some(Domain::Related(Relation::Approval), event, |_| Term::truth(true));
            let is_request =
                |event: &Term| Term::any(Verb::ALL.iter().map(|verb| event.has_type(EventType::Request(*verb))));
            found.push(every_event(&|event| has_approval(event).implies(&is_request(event))));
        }
        if interpretation.this() > 0 && found.iter().chain([goal]).any(|term| term.has_feature(Features::CLOCK)) {
            // The clock never runs backwards.
            let is_latest =
                |event: &Term| Term::some(Domain::Earlier, event, |it| event.time().below(&it.time())).not();
            found.extend([is_latest(&Term::this()), every_event(&is_latest)]);
        }
        found
    }
}
