//! Runs a policy's `test` blocks.

use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Span;
use polc_syntax::text::{self, quote};

use super::{Answer, Cause, CauseKind, Session};
use crate::policy::{Effect, Expected, Policy, Test, TestStep};

/// One error for each `expect` that fails.
pub fn run_tests(policy: &Policy) -> Vec<Diagnostic> {
    policy.tests.iter().flat_map(|test| run_test(policy, test)).collect()
}

fn run_test(policy: &Policy, test: &Test) -> Vec<Diagnostic> {
    let mut session = Session::new(policy, test.block.into());
    let mut failures = Vec::new();
    for (span, step) in &test.steps {
        match step {
            TestStep::Message { role, text } => session.record_message(role, text),
            TestStep::Time(time) => session.context.now = *time,
            TestStep::Role(role) => session.add_role(role),
            TestStep::Agent(agent) => session.context.agent.clone_from(agent),
            TestStep::Label(name) => session.add_label(name),
            TestStep::Request { request, approved, result } => {
                session.record(request, approved.as_ref(), result.as_ref())
            }
            TestStep::Result { request, result } => session.record_result(request, result),
            TestStep::Refused(request) => session.record_refusal(request),
            TestStep::Expect { expected, request, because } => {
                let answer = session.decide(request);
                let Some(message) = failure_message(*expected, because.as_deref(), &answer) else { continue };
                let failure =
                    Diagnostic::new(Code::TestFailed, *span, format!("test {}: {message}", quote(&test.name)));
                failures.push(explained(Diagnostic { witness: Some(request.to_string()), ..failure }, policy, &answer));
            }
        }
    }
    failures
}

fn failure_message(expected: Expected, because: Option<&str>, answer: &Answer) -> Option<String> {
    let outcome = |cause: &Cause| match cause.effect {
        Effect::Allow => Expected::Allow,
        Effect::Ask => Expected::Ask,
        Effect::Deny if cause.error.is_some() => Expected::Error,
        Effect::Deny => Expected::Deny,
    };
    let deciding = || answer.causes.iter().filter(|cause| cause.effect == answer.effect);
    let fitting: Vec<&Cause> = deciding().filter(|cause| outcome(cause) == expected).collect();
    if fitting.is_empty() {
        let is_error = deciding().all(|cause| cause.error.is_some());
        let found = if is_error { "a denial caused by an error".to_owned() } else { answer.effect.to_string() };
        return Some(format!("expected {expected}, but the answer is {found}"));
    }
    let wanted = because?;
    let reasons = || {
        fitting.iter().flat_map(|cause| {
            cause.because.as_deref().into_iter().chain(cause.error.as_ref().map(|error| &*error.message))
        })
    };
    if reasons().any(|reason| reason.contains(wanted)) {
        return None;
    }
    let given = if reasons().next().is_none() {
        "none is given".to_owned()
    } else {
        format!("it is {}", text::list(reasons().map(quote), "and"))
    };
    Some(format!("expected a reason with {}, but {given}", quote(wanted)))
}

fn explained(mut failure: Diagnostic, policy: &Policy, answer: &Answer) -> Diagnostic {
    const MOST_SHOWN: usize = 4;
    let indexes = |cause: &Cause| -> Vec<(Span, String)> {
        match (&cause.error, &cause.kind, cause.origin(policy)) {
            (Some(error), ..) => vec![(error.span, error.message.to_string())],
            (_, CauseKind::Default { unmet, .. }, _) => unmet
                .iter()
                .map(|rule| (policy.rules[*rule].origin.span, "the condition of this grant does not hold".to_owned()))
                .collect(),
            (_, _, origin) => {
                let what = match cause.effect {
                    Effect::Allow => "this allows it",
                    Effect::Ask => "this asks for approval",
                    Effect::Deny => "this denies it",
                };
                origin.map(|origin| (origin.span, what.to_owned())).into_iter().collect()
            }
        }
    };
    failure
        .related
        .extend(answer.causes.iter().filter(|cause| cause.effect == answer.effect).flat_map(indexes).take(MOST_SHOWN));
    failure.related.dedup();
    match answer.causes.iter().find(|cause| matches!(cause.kind, CauseKind::Default { .. })) {
        Some(cause) => failure.help(format!("nothing grants {}", text::shorten(&cause.request.to_string(), 200))),
        None => failure,
    }
}
