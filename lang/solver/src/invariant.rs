//! Invariants, by induction on the length of a session.

use polc_core::policy::{Block, Condition, Verb};
use polc_core::request::Request;
use polc_syntax::text::Word;
use polc_syntax::value::Value;

use crate::assumptions::at_the_start;
use crate::blame::Suspects;
use crate::model::Model;
use crate::predicate::Truth;
use crate::search::{STEPS_OF_WITNESS, SearchResult, UnprovedReason};
use crate::shrink;
use crate::smt::Interpretation;
use crate::term::{Attribute, Domain, EventType, Features, Op, Relation, Term};
use crate::translation::term_of;
use crate::witness::{Given, Witness};

/// A session after which an invariant does not hold.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The last request of the session, and what comes before it. `None` if the session has no request.
    pub witness: Option<Witness>,
    /// The steps after that request.
    pub after: Vec<Given>,
    /// Whether the invariant is an error there, and not false.
    pub is_error: bool,
}

impl Model<'_> {
    /// An invariant must be true of the empty session. No event and no passing of time may make it false, and no request
    /// may make it an error. A result may: it can be anything, and an error denies.
    pub fn find_violation(&self, invariant: &Condition, block: Block) -> SearchResult<UnprovedReason, Violation> {
        let now = self.on_history(invariant);
        let (this, next) = (Term::this(), now.map(|term| term.at(&Term::this().after())));
        let is_a = |event_type| this.has_type(event_type);
        let has_approval = Term::some(Domain::Related(Relation::Approval), &this, |_| Term::truth(true));
        let is_external = Term::any([
            is_a(EventType::Message),
            is_a(EventType::LostMessage),
            is_a(EventType::Refusal),
            this.is_result(),
        ])
        .without(&has_approval);
        let (turns_false, turns_error) = (next.no.without(&now.no), next.error().and(&now.yes));
        // The hypothesis of the induction, which also makes the step the first at which it fails.
        let held = Term::some(Domain::Earlier, &this, |event| now.no.at(event).or(&now.no.at(&event.after()))).not();

        let mut goals = vec![(now.yes.rewritten(&mut at_the_start).not(), false)];
        for step in [&turns_false, &turns_error] {
            let is_granted = |verb: &&Verb| self.grants_near(**verb, None).next().is_some();
            for verb in Verb::ALL.iter().filter(is_granted) {
                let of_verb = step.rewritten(&mut |term| with_type(term, EventType::Request(*verb)));
                if !of_verb.is_false() {
                    goals.push((Term::all([is_a(EventType::Request(*verb)), of_verb, self.admitted(*verb)]), true));
                }
            }
        }
        goals.push((is_external.and(&turns_false), true));
        if now.no.has_feature(Features::CLOCK) {
            goals.push((now.no.and(&Term::some(Domain::Earlier, &this, |_| Term::truth(true))), false));
        }

        let mut unproved = None;
        for (index, (goal, has_event)) in goals.into_iter().enumerate() {
            let goal = goal.and(&term_of(&self.session_scopes(block)));
            let replay = |interpretation: &Interpretation, mut given: Vec<Given>| {
                if has_event {
                    given.extend(interpretation.steps(interpretation.this(), self.policy)?);
                }
                let request = Request::Call(String::new(), Value::Null);
                Some(Witness { request, task: interpretation.task_name(), tool: None, given })
                    .filter(|it| self.breaks(invariant, it))
            };
            // Most steps are proved from the guards alone, and the hypothesis has a copy of the invariant for each event.
            let hypothesis = if index > 0 { held.clone() } else { Term::truth(true) };
            let found = self.search_sessions(&goal, STEPS_OF_WITNESS / 8, &replay);
            match found.or_else(|_| self.search_sessions(&goal.and(&hypothesis), STEPS_OF_WITNESS, &replay)) {
                Ok(None) => {}
                Ok(Some(session)) => {
                    let session = shrink::minimised(session, 0, &|it| self.breaks(invariant, it));
                    return SearchResult::Found(Box::new(self.violation(invariant, session)));
                }
                Err(undecided) => unproved = unproved.or(Some(undecided)),
            }
        }
        let formula = || {
            Term::unknown(&"".into(), crate::term::Sort::Bool, []).with_suspects(&Suspects::of(self.policy, invariant))
        };
        unproved.map_or(SearchResult::None, |it| SearchResult::Unproved(it.reason(&formula())))
    }

    /// The sessions of which a block's statements speak.
    fn session_scopes(&self, block: Block) -> crate::Formula {
        self.block(if let Block::Tool(_) = block { Block::Top } else { block })
    }

    /// Whether the steps of a witness, without its request, are admitted and break the invariant.
    fn breaks(&self, invariant: &Condition, session: &Witness) -> bool {
        let is_broken = session.session(self.policy).holds(invariant).map_or_else(
            || match session.given.split_last() {
                Some((Given::Request { result: None, .. } | Given::Approved(..), before)) => {
                    Witness { given: before.to_vec(), ..session.clone() }.session(self.policy).holds(invariant)
                        == Some(true)
                }
                _ => session.given.iter().all(|step| matches!(step, Given::Time(_))),
            },
            |holds| !holds,
        );
        is_broken && session.is_admitted(self, 0)
    }

    fn violation(&self, invariant: &Condition, session: Witness) -> Violation {
        let is_error = session.session(self.policy).holds(invariant).is_none();
        let Witness { mut given, task, .. } = session;
        let last = given.iter().enumerate().rev().find_map(|(index, step)| match step {
            Given::Request { request, tool, result } => Some((index, request.clone(), tool.clone(), result.clone())),
            Given::Approved(request, _) => Some((index, request.clone(), None, None)),
            _ => None,
        });
        let Some((index, request, tool, result)) = last else {
            return Violation { witness: None, after: given, is_error };
        };
        // A witness cannot state its approval, so an approved request is also the first of the steps after it.
        let is_bare = matches!(given[index], Given::Request { .. });
        let later = given.split_off(index).into_iter().skip(is_bare.into());
        let after = result.map(|result| Given::Result(request.clone(), result)).into_iter().chain(later).collect();
        Violation { witness: Some(Witness { request, task, tool, given }), after, is_error }
    }

    /// Whether one of this policy's invariants is true whenever one of another policy's is, and false only where that is.
    pub fn implies_invariant(
        &self,
        own: &[&Condition],
        other: &Model,
        invariant: &Condition,
    ) -> Result<bool, polc_core::region::OverBudget> {
        let known = Truth::any(own.iter().map(|it| self.on_history(it).negated()).collect()).negated();
        let wanted = other.on_history(invariant);
        let has_gap = known.yes.without(&wanted.yes).or(&wanted.no.without(&known.no));
        Ok(!self.is_possible(&has_gap.as_formula(), None)?)
    }
}

/// A test of the type of the request being decided, once that is known.
fn with_type(term: &Term, event_type: EventType) -> Option<Term> {
    match term.op {
        Op::Attribute(Attribute::Type) if term.args[0] == Term::this() => Some(Term::text(event_type.word())),
        _ => (!term.has_feature(Features::THIS)).then(|| term.clone()),
    }
}
