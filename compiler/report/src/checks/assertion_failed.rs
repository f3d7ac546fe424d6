//! The page and the messages of `assertion-failed`.

use polc_analysis::checks::facts::{AssertionFailed, Failure};
use polc_core::policy::{Effect, Promise};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::quote;

use super::context::Context;
use super::page::Page;
use super::phrase::flow_fix;
use crate::diff::{Baseline, summary};

pub(crate) const PAGE: Page = Page {
    code: Code::AssertionFailed,
    finds: "an assertion with a counterexample",
    about: r#"Each assertion is proved for every request and every session that [began under the policy](../analysis.md#what-a-proof-assumes), or refuted by a request that the evaluator has replayed.

| Assertion | Holds if |
|---|---|
| `never SELECTOR [GUARD]` | every such request is denied |
| `gated SELECTOR [GUARD]` | none is allowed without approval |
| `always SELECTOR [GUARD]` | each is allowed without approval. Calls that do not fit their declaration are left aside; a `limit` on requests counts against it, and one on bytes does not |
| `possible SELECTOR [GUARD]` | some session ends with such a request, which is allowed or can be approved. A failure has no request to show |
| `invariant CONDITION` | the [condition on history](../language.md#assertions) holds throughout every session. A failure shows the last request, the `given` steps before it, and any result or time after it |
| `never flow A to B` | every [path](../graph.md#flow) from a request labelled A to one labelled B has an approval or a taint rule on it |
| `within "FILE"` | no request gets a looser answer than that policy gives it, and approvals, limits and `sandbox` settings are as strict as its own. Where it asks without `by`, any approval will do. Tasks and tools are matched by name, and what would [record a session differently](../review.md#what-counts-as-looser) is `unproved` |

At the top level, `always` speaks of the top-level scope, `possible` of some scope and the others of every scope. In a block they speak of that block.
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
};

pub fn describe(facts: &AssertionFailed, context: Context) -> Diagnostic {
    let because = facts.because.as_ref().map(|because| format!(" ({because})")).unwrap_or_default();
    let diagnostic = |message: String| context.diagnostic(message + &because);
    match &facts.failure {
        // The words "neither proved nor refuted that" are put before the message of an unproved finding.
        Failure::Inconclusive => diagnostic("this assertion holds".to_owned()),
        Failure::Impossible => diagnostic("this assertion fails: no session gets to such a request".to_owned())
            .help("look for a denial that always applies, or for an earlier call that it needs and that is denied"),
        Failure::Invariant { is_error, is_empty } => {
            let outcome = if *is_error { "an error" } else { "false" };
            let (when, help) = match (is_empty, is_error) {
                (true, _) => ("before anything has happened", "state it so that it holds of an empty session"),
                (_, true) => {
                    ("after this session", "declare the tool's arguments, or test with `has` for what may be absent")
                }
                _ => ("after this session", "deny the last request in such a session"),
            };
            diagnostic(format!("this assertion fails: the invariant is {outcome} {when}")).help(help)
        }
        Failure::Answer { promise, effect, is_guard_error, ungranted } => {
            let doubt = if *is_guard_error { ", and the guard is an error for it" } else { "" };
            let help = match (promise, ungranted) {
                _ if *is_guard_error => {
                    "start the guard with `has` for what may be absent, or restrict such requests too".to_owned()
                }
                (Promise::Never, _) => "narrow the grant, or add a `deny` with the assertion's selector".to_owned(),
                (Promise::Gated, _) => "add an `ask` with the assertion's selector".to_owned(),
                (Promise::Always, Some(request)) => {
                    format!("nothing grants it; add `allow {}`, or narrow the assertion", request.as_selector())
                }
                (Promise::Always, None) => "give the restriction an `except`, or narrow the assertion".to_owned(),
            };
            diagnostic(format!("this assertion fails: a request is {}{doubt}", answer(*effect))).help(help)
        }
        Failure::GrantBeyondCeiling { pattern, effects } => {
            let pattern = quote(pattern);
            let message = match effects.map(|(here, there)| (answer(here), answer(there))) {
                Some((here, there)) => format!(
                    "the grant of {pattern} goes beyond the ceiling: a request is {here} here and {there} there"
                ),
                None => format!("the grant of {pattern} stays within the ceiling"),
            };
            diagnostic(message).help("narrow the grant, or have the ceiling raised")
        }
        Failure::WeakerThanCeiling(kind) => {
            let what = summary(kind, Baseline::Ceiling).looser;
            let message = match context.finding.unproved {
                Some(_) => format!("the policy is within the ceiling; perhaps it {what}"),
                None => format!("the policy goes beyond the ceiling: it {what}"),
            };
            diagnostic(message).help("state it as strictly as the ceiling does")
        }
        Failure::Flow { from, to, fix } => diagnostic(format!(
            "`{from}` data can reach a request labelled `{to}`, with no approval or taint rule in the way"
        ))
        .help(flow_fix(fix)),
    }
}

fn answer(effect: Effect) -> &'static str {
    match effect {
        Effect::Allow => "allowed",
        Effect::Ask => "allowed with approval",
        Effect::Deny => "denied",
    }
}
