//! `assert invariant` and `assert possible`, and what `unproved` says.

use polc_core::policy::Effect;
use serde_json::Value;

use super::{findings, line, replay, text};
use crate::support::Scratch;

fn errors(policy: &str) -> Vec<Value> {
    let mut found = findings(&Scratch::with_policy(policy), "policy.pol");
    found.retain(|finding| finding["severity"] == "error");
    found
}

#[track_caller]
fn holds(policy: &str) {
    assert_eq!(errors(policy), [Value::Null; 0], "{policy}");
}

#[track_caller]
fn failure(policy: &str) -> Value {
    let mut found = errors(policy);
    assert!(found.len() == 1 && found[0]["code"] == "assertion-failed", "{policy}\n{found:#?}");
    found.remove(0)
}

/// The steps of a finding's session, and then its witness, which the policy must allow.
#[track_caller]
fn session(policy: &str) -> Vec<String> {
    let finding = failure(policy);
    assert_eq!(replay(policy, &finding), Effect::Allow, "{finding:#}");
    let steps = finding["given"].as_array().unwrap().iter().chain([&finding["witness"]]);
    steps.map(|step| step.as_str().unwrap().to_owned()).collect()
}

/// The arguments of a step that is a call with no outcome.
#[track_caller]
fn arguments(step: &str, tool: &str) -> Value {
    serde_json::from_str(step.strip_prefix(&format!("call {tool} ")).unwrap()).unwrap()
}

const TIPS: &str = r#"tool tip(table: int, amount: int)
allow call tip if args.amount > 0, args.amount <= 40
"#;

#[test]
fn a_budget_holds_for_sessions_of_any_length() {
    let budget = r#"deny call tip if args.amount + sum A.amount { called(_, "tip", A) } > 5000"#;
    holds(&format!(r#"{TIPS}{budget}  assert invariant sum A.amount {{ called(_, "tip", A) }} <= 5000"#));
}

#[test]
fn a_limit_bounds_a_sum() {
    let claim = |most| {
        format!(
            r#"{TIPS}limit call tip to 3 per session  assert invariant sum A.amount {{ called(_, "tip", A) }} <= {most}"#
        )
    };
    holds(&claim(120));
    assert_eq!(session(&claim(119)).len(), 3);
}

#[test]
fn a_broken_budget_has_the_session_that_overspends() {
    let policy = format!(r#"{TIPS}assert invariant sum A.amount {{ called(_, "tip", A) }} <= 60 because "the float""#);
    let finding = failure(&policy);
    assert_eq!(line(&finding), 3);
    assert!(text(&finding, "message").ends_with("the invariant is false after this session (the float)"));
    let amounts = Vec::from_iter(session(&policy).iter().map(|it| arguments(it, "tip")["amount"].as_i64().unwrap()));
    let total: i64 = amounts.iter().sum();
    assert!(amounts.iter().all(|amount| (1..=40).contains(amount)), "{amounts:?}");
    assert!(total > 60 && total - amounts.last().unwrap() <= 60, "{amounts:?}");
}

#[test]
fn an_invariant_for_each_key() {
    let policy = |most| {
        format!(
            r#"{TIPS}deny call tip if args.amount + sum A.amount {{ called(_, "tip", A), A.table == args.table }} > 50
assert invariant not (called(_, "tip", B), sum A.amount {{ called(_, "tip", A), A.table == B.table }} > {most})"#
        )
    };
    holds(&policy(50));
    let steps = session(&policy(49));
    let tables = Vec::from_iter(steps.iter().map(|step| arguments(step, "tip")["table"].clone()));
    assert!(tables.len() >= 2 && tables.iter().all(|table| *table == tables[0]), "{steps:?}");
}

#[test]
fn an_order_of_steps() {
    let policy = |step: &str| {
        format!(
            r#"allow call sign, publish
deny call publish unless {step}
assert invariant not (called(P, "publish", _), not (returned(S, "sign", _, _), S < P))"#
        )
    };
    holds(&policy(r#"returned(_, "sign", _, _)"#));
    assert_eq!(session(&policy(r#"called(_, "sign", _)"#)), ["call sign {}", "call publish {}"]);
}

#[test]
fn an_invariant_in_a_task_speaks_of_that_task() {
    let claim = r#"assert invariant count { called(_, "publish", _) } <= 1"#;
    let policy = |[top, careful, hasty]: [&str; 3]| {
        format!(
            "allow call publish {top}
task careful {{ limit call publish to 1 per session {careful} }}
task hasty {{ limit call publish to 2 per session {hasty} }}"
        )
    };
    holds(&policy(["", claim, ""]));
    assert_eq!(failure(&policy(["", "", claim]))["task"], "hasty");
    assert_ne!(failure(&policy([claim, "", ""]))["task"], "careful");
}

#[test]
fn an_invariant_must_hold_of_the_empty_session() {
    let finding = failure(r#"allow call sign  assert invariant called(_, "sign", _)"#);
    assert!(text(&finding, "message").contains("before anything has happened"));
    assert!(finding["witness"].is_null());
}

#[test]
fn possible_needs_a_session_that_gets_there() {
    let policy = |grants: &str| {
        format!(
            r#"{grants}
deny call publish unless returned(_, "sign", _, R), R.valid == true
assert possible call publish"#
        )
    };
    holds(&policy("allow call sign, publish"));
    holds(&policy("allow call sign, publish with approval"));
    let found = errors(&policy(r#"allow call sign, publish  deny call publish if called(_, "sign", _)"#));
    let finding = found.iter().find(|finding| finding["code"] == "assertion-failed").unwrap();
    assert_eq!(line(finding), 3);
    assert!(text(finding, "message").contains("no session gets to such a request"));
}

#[test]
fn possible_takes_a_guard() {
    holds(&format!("{TIPS}assert possible call tip if args.amount >= 40"));
    assert!(failure(&format!("{TIPS}assert possible call tip if args.amount > 40"))["witness"].is_null());
}

#[test]
fn unproved_names_the_literal_that_keeps_it_open() {
    let policy = |claim: &str| {
        format!(
            "tool carpet(width: number, length: number)
allow call carpet if args.width >= 0, args.width <= 4, args.length >= 0, args.length <= 4
assert never call carpet
  if args.width > 1,
     {claim}"
        )
    };
    holds(&policy("args.width * 4 > 16"));
    let found = errors(&policy("args.width * args.length > 16"));
    assert!(found.len() == 1 && found[0]["code"] == "unproved", "{found:#?}");
    assert!(text(&found[0], "message").contains("a product"), "{found:#?}");
    let related = found[0]["related"].as_array().unwrap();
    assert_eq!(Vec::from_iter(related.iter().map(line)), [5], "{found:#?}");
}

#[test]
fn a_session_has_the_approvals_that_its_requests_wait_for() {
    let policy = r#"approval ops { user "ana" }  allow call restart with approval by ops
        allow call report if approved(_, "ops", "§")  assert possible call report
        assert invariant not (called(E, "restart", _), not approved(E, "ops", _))"#;
    holds(&policy.replace('§', "ana"));
    assert!(errors(&policy.replace('§', "bo")).iter().any(|it| text(it, "message").contains("no session gets")));
}

#[test]
fn what_is_always_allowed_is_never_refused_in_a_session() {
    let policy = r#"§ allow call retry if refused(_, "call pay {}")  assert possible call retry"#;
    holds(&policy.replace('§', ""));
    assert_ne!(errors(&policy.replace('§', "allow call pay")), [Value::Null; 0]);
}

#[test]
fn a_step_in_a_tools_block_says_so() {
    let finding =
        failure(r#"tool t() { allow call x }  allow call t  allow call y if called(_, "x", _)  assert never call y"#);
    assert!(finding["tool"] == "t" || finding["given"][0] == r#"call x {}  # by the tool "t""#, "{finding:#}");
}

#[test]
fn sums_within_a_window_and_over_results_are_bounded_by_the_calls() {
    let paid =
        |relation: &str, hours: u32| format!("sum A.amount {{ {relation}, happened(E, T), now - T < {hours}h }}");
    let (called, returned) = (r#"called(E, "pay", A)"#, r#"returned(E, "pay", A, _)"#);
    let daily = format!(
        "tool pay(amount: number)  allow call pay if args.amount > 0, args.amount + {} <= 500",
        paid(called, 24)
    );
    holds(&format!("{daily}  assert invariant {} <= 500", paid(called, 1)));
    failure(&format!("{daily}  assert invariant {} <= 500", paid(returned, 1)));
    failure(&format!("{daily}  assert invariant sum A.amount {{ {called} }} <= 2000"));
    holds(&format!(
        "tool pay(amount: number)  allow call pay if args.amount > 0, args.amount + sum A.amount {{ {called} }} <= 500
         assert invariant sum A.amount {{ {returned} }} <= 500"
    ));
}

#[test]
fn an_approval_named_operator_does_not_restrict_the_built_in_one() {
    failure(
        r#"approval operator { user "al" }  allow call x with approval
        allow call y if approved(_, _, Who), Who != "al"  assert never call y"#,
    );
}

#[test]
fn the_unspecified_address_also_needs_loopback() {
    let claim = r#"assert always connect "0.0.0.0/8:80""#;
    failure(&format!(r#"allow connect "0.0.0.0/8:80"  {claim}"#));
    holds(&format!(r#"allow connect "0.0.0.0/8:80", "127.0.0.1:80"  {claim}"#));
    let tool =
        r#"tool f() does connect "0.0.0.0:80"  allow call f  assert always call f  allow connect "0.0.0.0/8:80""#;
    failure(tool);
    holds(&format!(r#"{tool}, "127.0.0.1:80""#));
}

#[test]
fn a_lost_message_is_an_error() {
    let rule = r#"allow call y if (message(_, "user", "go") or not message(_, "user", "go"))"#;
    assert_eq!(errors(&format!("{rule}  assert always call y")).len(), 1);
    holds(&format!(r#"{rule}  assert always call y if message(_, "user", "go")"#));
}
