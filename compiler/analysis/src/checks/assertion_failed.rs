use polc_core::eval::CauseKind;
use polc_core::policy::{Assertion, Block, Claim, Condition, Effect, Policy, Promise, Selector, Verb};
use polc_solver::{Formula, Model, SearchResult, Witness};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{Word, quote};

use super::Check;
use super::checker::{Checker, span_in};
use super::flows::{describe, remedy, replay};
use crate::diff::ceiling::{self, Lapse};
use crate::finding::ShownBy;
use crate::graph::flow::{Question, Spread};

pub const CHECK: Check = Check {
    code: Code::AssertionFailed,
    finds: "an assertion with a counterexample",
    about: r#"Each assertion is proved for every request and every history, or refuted by a request that the evaluator has replayed.

| Assertion | Holds if |
|---|---|
| `never SELECTOR [GUARD]` | every such request is denied |
| `gated SELECTOR [GUARD]` | none is allowed without approval |
| `always SELECTOR [GUARD]` | each is allowed without approval. Calls that do not fit their declaration are left aside; a `limit` on requests counts against it, and one on bytes does not |
| `never flow A to B` | every [path](../graph.md#flow) from a request labelled A to one labelled B has an approval or a taint rule on it |
| `within "FILE"` | no request gets a looser answer than that policy gives it, and approvals, limits and `sandbox` settings are as strict as its own. Where it asks without `by`, any approval will do. Tasks and tools are matched by name, and what would [record a session differently](../review.md#what-counts-as-looser) is `unproved` |

At the top level, `always` speaks of the top-level scope and the others of every scope. In a block they speak of that block.
`never` and `gated` also cover the requests for which their guard is an error. A flow takes a tool to make the requests that
its block grants, and those that it `does`.

An assertion is [`unproved`](unproved.md) if an `unmodelled` entry of another tool's file could break it: a grant for `never`,
`gated`, `flow` and `within`, and a restriction for `always` or in a ceiling."#,
    examples: [
        r#"allow read "/srv"
assert never read "/srv/keys""#,
        r#"allow read "/srv" except "/srv/keys"
assert never read "/srv/keys""#,
    ],
    run,
};

fn run(checker: &Checker) {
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
        Claim::NoFlow { from, to } => prove_no_flow(checker, assertion, from, to),
        Claim::Within(ceiling) => prove_within(checker, assertion, ceiling),
    }
}

fn failure(assertion: &Assertion, what: &str) -> Diagnostic {
    let reason = assertion.because.as_ref().map(|because| format!(" ({because})")).unwrap_or_default();
    Diagnostic::new(Code::AssertionFailed, assertion.origin.span, format!("{what}{reason}"))
}

fn described(effect: Effect) -> &'static str {
    match effect {
        Effect::Allow => "allowed",
        Effect::Ask => "allowed with approval",
        Effect::Deny => "denied",
    }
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
    let mut open = None;
    let others = Verb::ALL.iter().filter(|verb| selector.concerns(**verb) && !selector.verbs.contains(verb));
    for verb in selector.verbs.iter().chain(others).copied() {
        let truth = model.guard(selector, guard, verb, is_always);
        for target in &selector.patterns {
            let near = Some(target);
            let loose = model.at_most(&model.view(verb, near), near, bound);
            let meant = Formula::all([
                scopes.clone(),
                model.selected(selector, target, verb, is_always),
                model.fits(verb, near),
            ]);
            // A request for which the guard is true makes the plainer counterexample.
            let guards = if is_always { vec![truth.yes.clone()] } else { vec![truth.yes.clone(), truth.error()] };
            for guard in guards {
                match model.find_witness(
                    verb,
                    &Formula::all([meant.clone(), guard, if is_always { loose.negated() } else { loose.clone() }]),
                    &confirms,
                ) {
                    SearchResult::None => {}
                    SearchResult::Found(witness) => return refute(checker, assertion, promise, &witness),
                    unproved => open = Some(unproved),
                }
            }
        }
    }
    open.into_iter().for_each(|unproved| checker.report_shown(failure(assertion, "this assertion holds"), unproved));
}

fn refute(checker: &Checker, assertion: &Assertion, promise: Promise, witness: &Witness) {
    let policy = checker.policy;
    let answer = witness.answer(policy);
    let is_doubtful = matches!(&assertion.claim, Claim::Answer { selector, condition, .. }
        if witness.session(policy).matches(selector, condition.as_ref(), &witness.request).is_none());
    let doubt = if is_doubtful { ", and the guard is an error for it" } else { "" };
    let mut finding =
        failure(assertion, &format!("this assertion fails: a request is {}{doubt}", described(answer.effect)));
    for cause in
        answer.causes.iter().filter(|cause| promise != Promise::Always || cause.effect == answer.effect).take(8)
    {
        let label = match cause.effect {
            Effect::Allow => "granted here",
            Effect::Ask => "held for approval here",
            Effect::Deny => "denied here",
        };
        finding.related.extend(cause.origin(policy).map(|origin| (origin.span, label.to_owned())));
    }
    finding.related.dedup();
    let ungranted = answer.causes.iter().find(|cause| matches!(cause.kind, CauseKind::Default { .. }));
    let help = match (promise, ungranted) {
        _ if is_doubtful => {
            "start the guard with `has` for what may be absent, or restrict such requests too".to_owned()
        }
        (Promise::Never, _) => "narrow the grant, or add a `deny` with the assertion's selector".to_owned(),
        (Promise::Gated, _) => "add an `ask` with the assertion's selector".to_owned(),
        (Promise::Always, Some(cause)) => {
            format!("nothing grants it; add `allow {}`, or narrow the assertion", cause.request.as_selector())
        }
        (Promise::Always, None) => "give the restriction an `except`, or narrow the assertion".to_owned(),
    };
    checker.report(finding.help(help).shown_by(witness), &[]);
}

fn prove_within(checker: &Checker, assertion: &Assertion, ceiling: &Policy) {
    let other = Model::new(ceiling, checker.vocabulary);
    for excess in checker.model.beyond(&other, &checker.model.block(assertion.block)) {
        let target = quote(&excess.grant.target.written);
        let mut finding = failure(assertion, &format!("the grant of {target} stays within the ceiling"));
        if let SearchResult::Found(witness) = &excess.outcome {
            let (here, there) = (witness.answer(checker.policy), witness.answer(ceiling));
            let answers = format!("a request is {} here and {} there", described(here.effect), described(there.effect));
            finding = failure(assertion, &format!("the grant of {target} goes beyond the ceiling: {answers}"));
            let stricter = there
                .causes
                .iter()
                .filter(|cause| cause.effect == there.effect)
                .filter_map(|cause| cause.origin(ceiling));
            finding
                .related
                .extend(stricter.take(4).map(|origin| (origin.span, "the ceiling restricts it here".to_owned())));
        }
        let finding = finding.related(span_in(excess.grant.origin, excess.grant.target), "granted here");
        checker.report_shown(finding.help("narrow the grant, or have the ceiling raised"), excess.outcome);
    }

    // A pair needs two models that borrow for just as long.
    let (own, scopes) = (Model::new(checker.policy, checker.vocabulary), checker.model.block(assertion.block));
    let other = Model::new(ceiling, checker.vocabulary);
    for Lapse { what, shown, origins } in ceiling::lapses(&own, &other, &scopes, checker.vocabulary) {
        let claim = match shown {
            SearchResult::Unproved(_) => format!("the policy is within the ceiling; perhaps it {what}"),
            _ => format!("the policy goes beyond the ceiling: it {what}"),
        };
        let mut finding = failure(assertion, &claim).help("state it as strictly as the ceiling does");
        for (origins, label) in origins.into_iter().zip(["the policy says this", "the ceiling says this"]) {
            finding.related.extend(origins.into_iter().map(|origin| (origin.span, label.to_owned())));
        }
        match shown {
            SearchResult::None => checker.report(finding, &[]),
            shown => checker.report_shown(finding, shown),
        }
    }
}

fn prove_no_flow(checker: &Checker, assertion: &Assertion, from: &str, to: &str) {
    let Some(reach) = checker.reach() else { return };
    let question = Question { from, taints: &[from], exempt: &|_| Formula::FALSE };
    let scopes = |scope: polc_core::policy::Scope| scope.includes(assertion.block);
    let flows = Spread::of(checker.graph(), reach, &question).and_then(|spread| {
        // In a block, the assertion is about the data that leaves from there, and the data that starts there.
        let leaving = spread.flows_to(to, &scopes)?;
        if assertion.block == Block::Top || !leaving.is_empty() {
            return Ok(leaving);
        }
        Spread::starting_in(checker.graph(), reach, &question, &scopes)?.flows_to(to, &|_| true)
    });
    let mut open = None;
    for flow in checker.decided(assertion.origin.span, flows).into_iter().flatten() {
        let finding = failure(
            assertion,
            &format!("`{from}` data can reach a request labelled `{to}`, with no approval or taint rule in the way"),
        );
        let finding = describe(checker, finding, &flow, [from, to]).help(remedy(&flow, &[from]));
        match replay(checker, &flow, &[]) {
            found @ SearchResult::Found(_) => return checker.report_shown(finding, found),
            unproved => open = open.or(Some((finding, unproved))),
        }
    }
    open.into_iter().for_each(|(finding, unproved)| checker.report_shown(finding, unproved));
}
