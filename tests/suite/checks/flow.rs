//! `assert never flow` on random call graphs, against playing the calls out with the evaluator.

use std::collections::BTreeSet;

use polc_core::eval::{Cause, CauseKind, Session};
use polc_core::policy::{Effect, Policy, Scope};
use polc_core::request::Request;
use proptest::prelude::*;
use proptest::sample::select;

use super::{findings, replay, resolved};
use crate::support::{Scratch, seeded};

const TOOLS: [&str; 4] = ["a", "b", "get", "send"];

fn leaks(policy: &Policy, task: Option<&str>) -> bool {
    let call = |tool: &str| Request::parse(&format!("call {tool} {{}}"), &policy.anchors).unwrap();
    let may_call = |caller: Option<&str>, tool: &str, is_tainted: bool| {
        let mut session = Session::new(policy, policy.scope(task, caller).unwrap());
        if is_tainted {
            session.record(&call("get"), None, None);
        }
        let answer = session.decide(&call(tool));
        // A tool makes the calls that its own block grants.
        let is_own = |cause: &Cause| {
            matches!(cause.kind, CauseKind::Rule(rule) if Scope::from(policy.rules[rule].block).tool == session.context.scope.tool
                && policy.rules[rule].approver.is_none())
        };
        answer.effect == Effect::Allow && answer.causes.iter().any(is_own)
    };
    // A state is the stack of tools that are running, and whether the secret has been fetched.
    let (mut pending, mut seen) = (vec![(Vec::new(), false)], BTreeSet::new());
    while let Some((stack, is_tainted)) = pending.pop() {
        if stack.len() > 3 || !seen.insert((stack.clone(), is_tainted)) {
            continue;
        }
        pending.extend(stack.split_last().map(|(_, callers): (_, &[&str])| (callers.to_vec(), is_tainted)));
        for tool in TOOLS.into_iter().filter(|tool| may_call(stack.last().copied(), tool, is_tainted)) {
            match tool {
                "send" if is_tainted => return true,
                "send" => {}
                "get" => pending.push((stack.clone(), true)),
                _ => pending.push(([&stack[..], &[tool]].concat(), is_tainted)),
            }
        }
    }
    false
}

#[test]
fn a_flow_is_reported_just_where_calls_can_make_one() {
    let forms = [
        "allow call T",
        "allow call T",
        "allow call T",
        "allow call T with approval",
        "allow call T unless tainted(\"secret\")",
        "ask call T if tainted(\"secret\")",
        "deny call T",
    ];
    let rule = (select(forms.to_vec()), select(TOOLS.to_vec())).prop_map(|(form, tool)| form.replace('T', tool));
    let block = |most| proptest::collection::vec(rule.clone(), 1..most).prop_map(|rules| rules.join("\n"));
    let result = seeded(40).run(&(block(6), block(4), block(4), block(4)), |(top, task, a, b)| {
        let policy = format!(
            "assert never flow secret to leaves\nlabel secret call get\nlabel leaves call send\n\
             {top}\ntask k {{\n{task}\n}}\ntool a() {{\n{a}\n}}\ntool b() {{\n{b}\n}}"
        );
        let found = findings(&Scratch::with_policy(&policy), "policy.pol");
        let failure = found.iter().find(|finding| finding["line"] == 1);
        let model = resolved(&policy);
        prop_assert_eq!(
            failure.is_some(),
            leaks(&model, None) || leaks(&model, Some("k")),
            "\n{}\n{:#?}",
            policy,
            found
        );
        prop_assert!(
            failure.is_none_or(|failure| replay(&policy, failure) == Effect::Allow),
            "\n{}\n{:#?}",
            policy,
            found
        );
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}
