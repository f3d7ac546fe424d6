//! `assertion-failed`: an assertion with a counterexample.

use polc_core::eval::CauseKind;
use polc_core::policy::{Assertion, Block, Claim, Condition, Effect, Policy, Promise, Scope, Selector, Verb};
use polc_core::request::Request;
use polc_solver::{Formula, Model, SearchResult, Violation, Witness};
use polc_syntax::text::Word;

use super::checker::Checker;
use super::facts::{AssertionFailed, Failure};
use super::finding::{Finding, Role, Step};
use super::flows;
use crate::diff::{Support, ceiling};
use crate::graph::flow::{FlowQuery, TaintAnalysis};
use crate::rule_pattern::span_in;

pub fn run(checker: &Checker) {
    for assertion in &checker.policy.assertions {
        let findings_before = checker.finding_count();
        prove(checker, assertion);
        if checker.finding_count() == findings_before {
            super::possible_grants::report_doubts(checker, assertion);
        }
    }
}

fn prove(checker: &Checker, assertion: &Assertion) {
    match &assertion.claim {
        Claim::Answer { promise, selector, condition } => {
            prove_answer(checker, assertion, *promise, selector, condition.as_ref())
        }
        Claim::Possible { selector, condition } => prove_possible(checker, assertion, selector, condition.as_ref()),
        Claim::Invariant(condition) => prove_invariant(checker, assertion, condition),
        Claim::NoFlow { from, to } => prove_no_flow(checker, assertion, from, to),
        Claim::Within(ceiling) => prove_within(checker, assertion, ceiling),
    }
}

fn finding(assertion: &Assertion, failure: Failure) -> Finding {
    Finding::new(assertion.origin.span, AssertionFailed { because: assertion.because.clone(), failure })
}

fn prove_answer(
    checker: &Checker,
    assertion: &Assertion,
    promise: Promise,
    selector: &Selector,
    guard: Option<&Condition>,
) {
    let (model, policy) = (checker.model, checker.policy);
    let is_always = promise == Promise::Always;
    let scopes = if is_always { model.scope(assertion.block.into()) } else { model.block(assertion.block) };
    let bound = if promise == Promise::Never { Effect::Ask } else { Effect::Allow };
    let confirms = |witness: &Witness| {
        let session = witness.session(policy);
        let is_meant = session.matches(selector, guard, &witness.request).unwrap_or(!is_always);
        is_meant && (session.decide(&witness.request).effect <= bound) != is_always
    };
    let mut inconclusive = None;
    let others = Verb::ALL.iter().filter(|verb| selector.concerns(**verb) && !selector.verbs.contains(verb));
    for verb in selector.verbs.iter().chain(others).copied() {
        let truth = model.guard(selector, guard, verb, is_always);
        for pattern in &selector.patterns {
            let near = Some(pattern);
            let mut loose = model.at_most(&model.view(verb, near), near, bound);
            if is_always {
                loose = loose.and(&model.at_most_at_loopback(verb, near, bound));
            }
            let meant = Formula::all([
                scopes.clone(),
                model.selected(selector, pattern, verb, is_always),
                model.fits(verb, near),
            ]);
            // A request for which the guard is true makes the plainer counterexample.
            let guards = if is_always { vec![truth.yes.clone()] } else { vec![truth.yes.clone(), truth.error()] };
            for guard in guards {
                let counterexamples =
                    Formula::all([meant.clone(), guard, if is_always { loose.negated() } else { loose.clone() }]);
                match model.find_witness(verb, &counterexamples, &confirms) {
                    SearchResult::None => {}
                    SearchResult::Found(witness) => return refute(checker, assertion, promise, *witness),
                    unproved => inconclusive = Some(unproved),
                }
            }
        }
    }
    if let Some(unproved) = inconclusive {
        checker.report_shown(finding(assertion, Failure::Inconclusive), unproved);
    }
}

fn refute(checker: &Checker, assertion: &Assertion, promise: Promise, witness: Witness) {
    let policy = checker.policy;
    let answer = witness.answer(policy);
    let is_guard_error = matches!(&assertion.claim, Claim::Answer { selector, condition, .. }
        if witness.session(policy).matches(selector, condition.as_ref(), &witness.request).is_none());
    let ungranted = answer.causes.iter().find(|cause| matches!(cause.kind, CauseKind::Default { .. }));
    let ungranted = ungranted.map(|cause| Box::new(Request::clone(&cause.request)));
    let mut finding = finding(assertion, Failure::Answer { promise, effect: answer.effect, is_guard_error, ungranted });
    for cause in
        answer.causes.iter().filter(|cause| promise != Promise::Always || cause.effect == answer.effect).take(8)
    {
        let role = match cause.effect {
            Effect::Allow => Role::Grants,
            Effect::Ask => Role::Asks,
            Effect::Deny => Role::Denies,
        };
        finding.related.extend(cause.origin(policy).map(|origin| (origin.span, role)));
    }
    finding.related.dedup();
    checker.report(finding.shown_by(Some(witness)), &[]);
}

/// One request that some admitted session allows, or lets a person approve, is the proof.
fn prove_possible(checker: &Checker, assertion: &Assertion, selector: &Selector, guard: Option<&Condition>) {
    let (model, policy) = (checker.model, checker.policy);
    let confirms = |witness: &Witness| {
        let session = witness.session(policy);
        session.matches(selector, guard, &witness.request) == Some(true)
            && session.decide(&witness.request).effect != Effect::Deny
    };
    let mut inconclusive = None;
    for verb in Verb::ALL.iter().copied().filter(|verb| selector.concerns(*verb)) {
        let holds = model.block(assertion.block).and(&model.guard(selector, guard, verb, true).yes);
        for pattern in &selector.patterns {
            let permitted = model.at_most(&model.view(verb, Some(pattern)), Some(pattern), Effect::Ask);
            let requests = Formula::all([holds.clone(), model.selected(selector, pattern, verb, true), permitted]);
            match model.find_witness(verb, &requests, &confirms) {
                SearchResult::None => {}
                SearchResult::Found(_) => return,
                unproved => inconclusive = Some(unproved),
            }
        }
    }
    match inconclusive {
        Some(unproved) => checker.report_shown(finding(assertion, Failure::Inconclusive), unproved),
        None => checker.report(finding(assertion, Failure::Impossible), &[]),
    }
}

fn prove_invariant(checker: &Checker, assertion: &Assertion, invariant: &Condition) {
    match checker.model.find_violation(invariant, assertion.block) {
        SearchResult::None => {}
        SearchResult::Unproved(reason) => {
            checker.report_shown(finding(assertion, Failure::Inconclusive), SearchResult::Unproved(reason));
        }
        SearchResult::Found(violation) => {
            let Violation { witness, after, is_error } = *violation;
            let is_empty = witness.is_none() && after.is_empty();
            let finding = finding(assertion, Failure::Invariant { is_error, is_empty });
            checker.report(finding.along(after.into_iter().map(Step::Then).collect()).shown_by(witness), &[]);
        }
    }
}

fn prove_within(checker: &Checker, assertion: &Assertion, ceiling: &Policy) {
    let other = Model::new(ceiling);
    for excess in checker.model.beyond(&other, &checker.model.block(assertion.block)) {
        let (mut effects, mut related) = (None, Vec::new());
        if let SearchResult::Found(witness) = &excess.outcome {
            let (here, there) = (witness.answer(checker.policy), witness.answer(ceiling));
            effects = Some((here.effect, there.effect));
            let deciding = there.causes.iter().filter(|cause| cause.effect == there.effect);
            let origins = deciding.filter_map(|cause| cause.origin(ceiling));
            related.extend(origins.take(4).map(|origin| (origin.span, Role::RestrictsInCeiling)));
        }
        related.push((span_in(excess.grant.origin, excess.grant.target), Role::Grants));
        let failure = Failure::GrantBeyondCeiling { pattern: excess.grant.target.written.clone(), effects };
        checker.report_shown(Finding { related, ..finding(assertion, failure) }, excess.outcome);
    }

    // A pair needs two models with the same lifetime.
    let (own, scopes) = (Model::new(checker.policy), checker.model.block(assertion.block));
    let other = Model::new(ceiling);
    for weakening in ceiling::weakenings(&own, &other, &scopes) {
        let mut finding = finding(assertion, Failure::WeakerThanCeiling(Box::new(weakening.kind)));
        finding.related.extend(weakening.loose_origins.iter().map(|origin| (origin.span, Role::StatesInPolicy)));
        finding.related.extend(weakening.strict_origins.iter().map(|origin| (origin.span, Role::StatesInCeiling)));
        match weakening.support {
            Support::Certain => {}
            Support::Witness(witness) => finding.witness = Some(*witness),
            Support::Unproved(reason) => finding.unproved = Some(reason),
        }
        checker.report(finding, &[]);
    }
}

fn prove_no_flow(checker: &Checker, assertion: &Assertion, from: &str, to: &str) {
    let Some(reachability) = checker.reachability() else { return };
    let query = FlowQuery { from, taints: &[from], exempt: &|_| Formula::FALSE };
    let scopes = |scope: Scope| scope.includes(assertion.block);
    let found = TaintAnalysis::of(checker.graph(), reachability, &query).and_then(|spread| {
        // In a block, the assertion is about the data that leaves from there, and the data that starts there.
        let leaving = spread.flows_to(to, &scopes)?;
        if assertion.block == Block::Top || !leaving.is_empty() {
            return Ok(leaving);
        }
        TaintAnalysis::starting_in(checker.graph(), reachability, &query, &scopes)?.flows_to(to, &|_| true)
    });
    let mut inconclusive = None;
    for flow in checker.decided(assertion.origin.span, found).into_iter().flatten() {
        let failure = Failure::Flow { from: from.to_owned(), to: to.to_owned(), fix: flows::fix(&flow, &[from]) };
        let finding = flows::with_path(checker, finding(assertion, failure), &flow, [from, to]);
        match flows::replay(checker, &flow, &[]) {
            found @ SearchResult::Found(_) => return checker.report_shown(finding, found),
            unproved => inconclusive = inconclusive.or(Some((finding, unproved))),
        }
    }
    if let Some((finding, unproved)) = inconclusive {
        checker.report_shown(finding, unproved);
    }
}
