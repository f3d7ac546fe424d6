//! Verdicts on assertions and on edits, held to brute force over small sessions with history, errors and approvals.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use polc_analysis::checks::{self, Finding, Step};
use polc_analysis::diff::{self, Category, Verdict, Version};
use polc_core::eval::{Session, run_tests};
use polc_core::policy::{Claim, Condition, Effect, Policy, Promise, ScopeNames};
use polc_core::request::Request;
use polc_solver::{Given, Witness};
use polc_syntax::diagnostic::Code;

use crate::business_rules::{HEAD, assertion, edited, shuffle, statements};
use crate::random_sessions::Dice;
use crate::small_sessions::{admitted_sessions, after, is_admitted, requests};
use crate::support::{resolve, resolved, seeded};

/// At most one case in this many may be unproved.
const CASES_FOR_EACH_UNPROVED: usize = 10;

type Failure = String;

fn require(holds: bool, what: &str, given: &[Given]) -> Result<(), Failure> {
    holds
        .then_some(())
        .ok_or_else(|| given.iter().fold(what.to_owned(), |text, step| format!("{text}\n  given {step}")))
}

fn written(statements: &[String]) -> String {
    format!("{HEAD}{}\n", statements.join("\n"))
}

/// Runs each case, which says what it tests and gives a verdict. All the `expected` verdicts must occur.
fn for_each_case(cases: u32, expected: &[&str], case: impl Fn(&mut Dice, &mut String) -> Result<String, Failure>) {
    let mut runner = seeded(cases);
    let (cases, mut verdicts, mut failures) =
        (runner.config().cases, BTreeMap::<String, Vec<String>>::new(), Vec::new());
    for _ in 0..cases {
        let (mut dice, mut subject) = (Dice(proptest::prelude::Rng::next_u64(runner.rng())), String::new());
        let outcome = catch_unwind(AssertUnwindSafe(|| case(&mut dice, &mut subject)));
        match outcome.unwrap_or_else(|_| Err("it panics".to_owned())) {
            Ok(verdict) => verdicts.entry(verdict).or_default().push(subject),
            Err(failure) => failures.push(format!("{subject}\n{failure}")),
        }
    }
    let unproved = verdicts.get("unproved").cloned().unwrap_or_default();
    println!("unproved:\n{}", unproved.join("\n\n"));
    println!("{:?}", Vec::from_iter(verdicts.iter().map(|(verdict, cases)| (verdict, cases.len()))));
    failures.sort_by_key(String::len);
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n\n"));
    assert!(expected.iter().all(|verdict| verdicts.contains_key(*verdict)));
    assert!(unproved.len() * CASES_FOR_EACH_UNPROVED <= cases as usize);
}

/// The policy admits the steps, and `shows_it` accepts them, but not without any one of them.
fn require_minimal(policy: &Policy, given: &[Given], shows_it: impl Fn(&[Given]) -> bool) -> Result<(), Failure> {
    require(is_admitted(policy, given), "the witness is not admitted", given)?;
    require(shows_it(given), "the witness shows nothing", given)?;
    let mut shorter = (0..given.len()).map(|at| [&given[..at], &given[at + 1..]].concat());
    require(!shorter.any(|it| is_admitted(policy, &it) && shows_it(&it)), "the witness is not minimal", given)
}

/// Pasted into a test, each request of the session gets the answer that it gets in the witness.
fn require_pasted(text: &str, given: &[Given], request: Option<&Request>) -> Result<(), Failure> {
    let policy = resolved(text);
    let expect = |at: usize, request: &Request| {
        let answer = after(&policy, &given[..at]).decide(request);
        let is_error = answer.causes.iter().any(|cause| cause.error.is_some());
        format!("expect {} {request}\n", if is_error { "error".to_owned() } else { answer.effect.to_string() })
    };
    let steps = given.iter().enumerate().map(|(at, step)| match step {
        Given::Request { request, .. } | Given::Approved(request, _) => {
            format!("{}given {step}\n", expect(at, request))
        }
        _ => format!("given {step}\n"),
    });
    let steps: String = steps.chain(request.map(|request| expect(given.len(), request))).collect();
    let pasted = resolved(&format!("{text}test \"witness\" {{\n{steps}expect deny call unknown\n}}"));
    require(run_tests(&pasted).is_empty(), "the witness does not replay as a test", given)
}

/// Whether a request is a counterexample to a claim on answers, or an example for `possible`.
fn settles(claim: &Claim, session: &Session, request: &Request) -> bool {
    let (Claim::Answer { selector, condition, .. } | Claim::Possible { selector, condition }) = claim else {
        return false;
    };
    let (matches, effect) = (session.matches(selector, condition.as_ref(), request), || session.decide(request).effect);
    match claim {
        Claim::Answer { promise: Promise::Never, .. } => matches != Some(false) && effect() != Effect::Deny,
        Claim::Answer { promise: Promise::Always, .. } => matches == Some(true) && effect() != Effect::Allow,
        Claim::Answer { .. } => matches != Some(false) && effect() == Effect::Allow,
        _ => matches == Some(true) && effect() != Effect::Deny,
    }
}

/// It is false, or it is an error at the start or by a request.
fn breaks(policy: &Policy, invariant: &Condition, given: &[Given]) -> bool {
    match (after(policy, given).holds(invariant), given.split_last()) {
        (Some(holds), _) => !holds,
        (None, None) => true,
        (None, Some((Given::Request { result: None, .. } | Given::Approved(..), before))) => {
            after(policy, before).holds(invariant) == Some(true)
        }
        (None, Some(_)) => false,
    }
}

fn checked(text: &str) -> (&'static str, Option<Finding>) {
    let (policy, sources) = resolve(&[("policy.pol", text)]);
    let finding = checks::assertions(&policy, &sources).pop();
    (finding.as_ref().map_or("proved", |it| if it.code() == Code::Unproved { "unproved" } else { "failed" }), finding)
}

/// The whole session of a finding on an invariant.
fn violation(policy: &Policy, finding: &Finding) -> Vec<Given> {
    let before = finding.witness.iter().flat_map(|Witness { request, given, .. }| {
        given.iter().cloned().chain([Given::Request { request: request.clone(), tool: None, result: None }])
    });
    let later = finding.path.iter().filter_map(|step| if let Step::Then(it) = step { Some(it.clone()) } else { None });
    let mut session = Vec::from_iter(before.chain(later));
    // The finding does not say whether the witness was approved.
    if let (Some(witness), Claim::Invariant(invariant)) = (&finding.witness, &policy.assertions[0].claim)
        && !(breaks(policy, invariant, &session) && is_admitted(policy, &session))
    {
        session[witness.given.len()] = Given::Approved(witness.request.clone(), ("ops".to_owned(), "u".to_owned()));
    }
    session
}

#[test]
fn no_small_session_contradicts_the_verdict_on_an_assertion() {
    for_each_case(60, &["proved", "failed"], |dice, subject| {
        let mut statements = statements(dice);
        statements.push(assertion(dice));
        *subject = statements[3..].join("\n");
        let text = written(&statements);
        let (policy, (verdict, finding)) = (&resolved(&text), checked(&text));
        shuffle(dice, &mut statements);
        require(checked(&written(&statements)).0 == verdict, "the order of statements matters", &[])?;

        let claim = &policy.assertions[0].claim;
        match (claim, verdict, finding) {
            (Claim::Possible { .. }, "failed", _) | (Claim::Answer { .. }, "proved", _) => {
                let requests = requests(policy);
                for given in admitted_sessions(policy, dice) {
                    let session = after(policy, &given);
                    if let Some(request) = requests.iter().find(|request| settles(claim, &session, request)) {
                        require(false, &format!("{verdict}, against {request}"), &given)?;
                    }
                }
            }
            (Claim::Invariant(invariant), "proved", _) => {
                for given in admitted_sessions(policy, dice) {
                    require(!breaks(policy, invariant, &given), "proved, against", &given)?;
                }
            }
            (Claim::Answer { .. }, "failed", Some(Finding { witness: Some(Witness { request, given, .. }), .. })) => {
                require_minimal(policy, &given, |given| settles(claim, &after(policy, given), &request))?;
                require_pasted(&text, &given, Some(&request))?;
            }
            (Claim::Invariant(invariant), "failed", Some(finding)) => {
                let given = violation(policy, &finding);
                require_minimal(policy, &given, |given| breaks(policy, invariant, given))?;
                require_pasted(&text, &given, None)?;
            }
            _ => require(verdict != "failed", "there is no witness", &[])?,
        }
        Ok(verdict.to_owned())
    });
}

#[test]
fn the_empty_session_has_no_first_event() {
    assert_eq!(checked("allow call get\nassert invariant X = first T by E { happened(E, T) }").0, "failed");
}

fn require_never_looser(loose: &Policy, strict: &Policy, dice: &mut Dice) -> Result<(), Failure> {
    let requests = requests(loose);
    admitted_sessions(loose, dice).into_iter().try_for_each(|given| {
        let [here, there] = [loose, strict].map(|policy| after(policy, &given));
        let looser = requests.iter().find(|request| here.decide(request).effect < there.decide(request).effect);
        looser.map_or(Ok(()), |request| require(false, &format!("a looser answer to {request} is missed"), &given))
    })
}

#[test]
fn no_small_session_contradicts_the_verdict_on_an_edit() {
    for_each_case(30, &["equivalent", "narrows", "widens"], |dice, subject| {
        let before = statements(dice);
        let mut versions = [edited(dice, &before), before];
        shuffle(dice, &mut versions);
        *subject = versions.each_ref().map(|it| it[3..].join("\n")).join("\n--- new\n");
        let texts = versions.each_ref().map(|it| written(it));
        let [old, new] = &texts.each_ref().map(|text| resolved(text));
        let comparison = diff::compare(old, new, &ScopeNames::default()).unwrap();
        let verdict = comparison.verdict();
        versions.iter_mut().for_each(|it| shuffle(dice, it));
        let [one, other] = &versions.map(|it| resolved(&written(&it)));
        let shuffled = diff::compare(one, other, &ScopeNames::default()).unwrap().verdict();
        require(shuffled == verdict, &format!("{verdict}, but {shuffled} in another order"), &[])?;

        if !verdict.needs_review() {
            require_never_looser(new, old, dice)?;
        }
        if verdict == Verdict::Equivalent {
            require_never_looser(old, new, dice)?;
        }
        for change in comparison.changes.iter().filter(|change| change.kind.category() == Category::Answer) {
            let Some(Witness { request, given, .. }) = change.support.witness() else { continue };
            let effects = |given: &[Given]| [old, new].map(|policy| after(policy, given).decide(request).effect);
            let loose = if change.loose == Version::New { new } else { old };
            require_minimal(loose, given, |given| Some(effects(given)) == change.effects)?;
            texts.iter().try_for_each(|text| require_pasted(text, given, Some(request)))?;
        }
        Ok(verdict.to_string())
    });
}
