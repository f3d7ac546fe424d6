//! Lost assertions and labels, and new waivers and trust. None changes an answer, but each lets a later change pass.

use polc_core::policy::{Assertion, Block, Claim, Policy, Promise, Selector, TRUSTED, Verb, Waived, Waiver};
use polc_core::region::OverBudget;
use polc_solver::{Formula, Model};
use polc_syntax::text::Word;

use super::action::Action;
use super::change::{ChangeKind, WaiverSubject};
use super::limits::still_relevant;
use super::pair::{Pair, Side, Weakening};
use super::settings::{is_gone, same_block};
use super::{answers, approvals, history, limits, settings};

pub(crate) fn weakenings(pair: Pair) -> Vec<Weakening> {
    let mut found = Vec::new();
    for assertion in &pair.strict.policy.assertions {
        let kind = ChangeKind::LostAssertion { statement: assertion.origin.summary() };
        let weakening = Weakening::new(kind, 75).strict(&assertion.origin);
        found.extend(weakening.within(pair.strict.policy, assertion.block).unless_ruled_out(is_lost(pair, assertion)));
    }
    for waiver in &pair.loose.policy.waivers {
        let subject = match &waiver.subject {
            Waived::Check(check) => WaiverSubject::Check(check.clone()),
            Waived::Gap(target, _) => WaiverSubject::Gap(*target),
        };
        let kind = ChangeKind::NewWaiver { subject, because: waiver.because.clone() };
        let weakening = Weakening::new(kind, 50).loose(&waiver.origin);
        found.extend(weakening.within(pair.loose.policy, waiver.block).unless_ruled_out(is_new(pair, waiver)));
    }
    found.extend(labels(pair, pair.strict, false).into_iter().chain(labels(pair, pair.loose, true)));
    found
}

/// The indices of the strict side's assertions that the loose side's do not make up for.
pub fn lost_assertions(pair: Pair) -> Vec<usize> {
    (0..pair.strict.policy.assertions.len())
        .filter(|index| is_lost(pair, &pair.strict.policy.assertions[*index]) != Ok(false))
        .collect()
}

/// Three-valued "or": true if any result is, and otherwise an error if any result is.
fn any_of(results: impl IntoIterator<Item = Result<bool, OverBudget>>) -> Result<bool, OverBudget> {
    let mut found = Ok(false);
    for result in results {
        match result {
            Ok(true) => return result,
            Ok(false) => {}
            Err(_) => found = result,
        }
    }
    found
}

fn concerned(selector: &Selector) -> impl Iterator<Item = Verb> {
    Verb::ALL.iter().copied().filter(|verb| selector.concerns(*verb))
}

/// The requests of a verb that an assertion makes this promise of, or a stronger one.
fn promised(model: &Model, assertion: &Assertion, verb: Verb, wanted: Promise) -> Formula {
    let Claim::Answer { promise, selector, condition } = &assertion.claim else { return Formula::FALSE };
    if !selector.concerns(verb) || *promise != wanted && (*promise, wanted) != (Promise::Never, Promise::Gated) {
        return Formula::FALSE;
    }
    let truth = model.guard(selector, condition.as_ref(), verb, wanted == Promise::Always);
    let (scopes, guard) = if wanted == Promise::Always {
        (model.scope(assertion.block.into()), truth.yes)
    } else {
        (model.block(assertion.block), truth.no.negated())
    };
    Formula::all([scopes, Formula::of(selector.region(verb)), guard])
}

fn is_lost(pair: Pair, assertion: &Assertion) -> Result<bool, OverBudget> {
    let Pair { loose, strict, .. } = pair;
    let scopes = pair.scopes.and(&strict.model.block(assertion.block));
    if is_gone(strict.policy, assertion.block, loose.policy) || !strict.model.is_possible(&scopes, None)? {
        return Ok(false);
    }
    let scope = same_block(strict.policy, assertion.block, loose.policy);
    let mut around =
        loose.policy.assertions.iter().filter(|other| scope.includes(other.block)).map(|other| &other.claim);
    match &assertion.claim {
        Claim::Answer { promise, selector, .. } => any_of(concerned(selector).map(|verb| {
            let (before, kept): (_, Vec<_>) = (
                promised(strict.model, assertion, verb, *promise),
                loose.policy.assertions.iter().map(|other| promised(loose.model, other, verb, *promise)).collect(),
            );
            let fits = Formula::all(selector.patterns.iter().map(|pattern| loose.model.fits(verb, Some(pattern))));
            Ok(!kept.contains(&before)
                && loose
                    .model
                    .is_possible(&Formula::all([scopes.clone(), before, fits]).without(&Formula::any(kept)), None)?)
        })),
        Claim::Possible { .. } => {
            let is_kept = |other: &Assertion| has_fewer_requests((loose.model, other), (strict.model, assertion));
            any_of(loose.policy.assertions.iter().map(is_kept)).map(|is_kept| !is_kept)
        }
        Claim::Invariant(invariant) => {
            let kept = around.filter_map(|other| if let Claim::Invariant(kept) = other { Some(kept) } else { None });
            loose.model.implies_invariant(&Vec::from_iter(kept), strict.model, invariant).map(|is_kept| !is_kept)
        }
        Claim::NoFlow { from, to } => {
            Ok(!around
                .any(|other| matches!(other, Claim::NoFlow { from: start, to: end } if (start, end) == (from, to))))
        }
        Claim::Within(ceiling) => {
            Ok(!around.any(|other| matches!(other, Claim::Within(now) if is_no_higher(pair, now, ceiling))))
        }
    }
}

/// Whether both assertions say `possible`, and each request that would prove the first proves the second.
fn has_fewer_requests(one: (&Model, &Assertion), other: (&Model, &Assertion)) -> Result<bool, OverBudget> {
    let proofs = |(model, assertion): (&Model, &Assertion), verb| {
        let Claim::Possible { selector, condition } = &assertion.claim else { return None };
        let selected = Formula::any(
            selector
                .patterns
                .iter()
                .map(|it| model.selected(selector, it, verb, true).and(&model.fits(verb, Some(it)))),
        );
        let holds = || model.guard(selector, condition.as_ref(), verb, true).yes;
        Some(if selector.concerns(verb) {
            Formula::all([model.block(assertion.block), selected, holds()])
        } else {
            Formula::FALSE
        })
    };
    let has_further = Verb::ALL.iter().map(|verb| match (proofs(one, *verb), proofs(other, *verb)) {
        (Some(own), Some(others)) => Ok(own != others && one.0.is_possible(&own.without(&others), None)?),
        _ => Ok(true),
    });
    any_of(has_further).map(|has_further| !has_further)
}

/// A ceiling that is raised along with the policy proves less than it did.
fn is_no_higher(pair: Pair, now: &Policy, before: &Policy) -> bool {
    let models = [now, before].map(Model::new);
    let [loose, strict] = models.each_ref().map(Side::of);
    let ceilings = Pair { loose, strict, ..pair };
    answers::weakenings(ceilings, &answers::differing_parts(ceilings)).is_empty()
        && [approvals::weakenings, limits::weakenings, history::weakenings]
            .into_iter()
            .all(|part| part(ceilings).is_empty())
        && before.sandbox.iter().all(|entry| settings::weaker_setting(ceilings, entry).is_none())
}

fn is_new(pair: Pair, waiver: &Waiver) -> Result<bool, OverBudget> {
    let accepted = |model: &Model, waiver: &Waiver, verb: Option<Verb>| {
        let named = waiver
            .selector
            .as_ref()
            .map_or(Formula::TRUE, |selector| verb.map_or(Formula::FALSE, |verb| Formula::of(selector.region(verb))));
        model.block(waiver.block).and(&named)
    };
    let verbs: Vec<Option<Verb>> =
        waiver.selector.as_ref().map_or(vec![None], |selector| concerned(selector).map(Some).collect());
    any_of(verbs.into_iter().map(|verb| {
        let known = pair.strict.policy.waivers.iter().filter(|other| other.subject.includes(&waiver.subject));
        let before = Formula::any(known.map(|other| accepted(pair.strict.model, other, verb)));
        pair.loose.model.is_possible(&pair.scopes.and(&accepted(pair.loose.model, waiver, verb)).without(&before), None)
    }))
}

/// The labels of one side that the other lacks: `trusted` on the loose side, and any other on the strict one.
fn labels(pair: Pair, side: Side, is_trust: bool) -> Vec<Weakening> {
    let other = if is_trust { pair.strict } else { pair.loose };
    let mut found = Vec::new();
    for label in side.policy.labels.iter().filter(|label| (label.name == TRUSTED) == is_trust) {
        let is_moot = label.block != Block::Top && is_gone(side.policy, label.block, other.policy) && !is_trust;
        for pattern in label.selector.patterns.iter().filter(|_| !is_moot) {
            let is_missing = any_of(concerned(&label.selector).map(|verb| {
                let marked = side
                    .model
                    .labelled(label, pattern, verb, is_trust)
                    .and(&pair.loose.model.fits(verb, Some(pattern)));
                let missing = marked.without(&other.model.marked(&label.name, verb, Some(pattern)));
                side.model.is_possible(&missing.and(&still_relevant(pair, verb, pattern)), None)
            }));
            let action = Action::all(label.selector.verbs[0], pattern);
            let weakening = match is_trust {
                true => Weakening::new(ChangeKind::NewTrust(action), 48).loose(&label.origin),
                false => Weakening::new(ChangeKind::LostLabel { action, label: label.name.clone() }, 48)
                    .strict(&label.origin),
            };
            found.extend(weakening.within(side.policy, label.block).unless_ruled_out(is_missing));
        }
    }
    found
}
