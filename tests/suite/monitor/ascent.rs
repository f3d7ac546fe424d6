//! `--target ascent`, compiled by cargo and compared with the labels of recorded runs and against the monitor's engine.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;

use polc_core::document::Location;
use polc_core::eval::{CallResult, Context, HistoryEvent};
use polc_core::policy::Scope;
use polc_core::request::Request;
use polc_monitor::{Engine, Session};
use serde_json::{Value, json};

use super::random_sessions::{Dice, HEAD, Kind, statement, steps};
use super::{consumer, example, json_lines, with};
use crate::support::{Scratch, run_with_input, shared_if_set};

const TEXT_RULES: &str = r#"
deny call a if has args.id, (args.id matches "(?i)X|\"\\}" or args.id under "~/a*" or args.id like "*/\\n y"), args.n == 2.5

tool pay(amounts: [number], note?: string)
allow call pay, measure
rule paid(X) if called(_, "pay", A), X in A.amounts
deny call pay if sum X { X in args.amounts } + sum X { paid(X) } > 100
ask call pay if has args.note or (called(_, "pay", A), has A.note)
ask call pay if returned(_, "measure", _, R), R.long / 3 * 3 == 1e40 + 1, R.tiny > 0, R.tiny < 2.2e-308, 1h / 8 == 450s
"#;

/// Steps about equal items, `null` and long numbers, each call with its answer.
fn exact_steps() -> Vec<(Value, Option<&'static str>)> {
    let call = |tool: &str, args: Value, answer| {
        (json!({"type": "call", "tool": tool, "args": args, "seconds": 0}), Some(answer))
    };
    let start = || (json!({"type": "start"}), None);
    let result = |text: &str| (json!({"type": "result", "call": 0, "error": false, "value": text}), None);
    let measured = |long: &str, answer| {
        let value = result(&format!(r#"{{"long": {long}, "tiny": 5e-324}}"#));
        [start(), call("measure", json!({}), "allow"), value, call("pay", json!({"amounts": []}), answer)]
    };
    let mut steps = vec![
        start(),
        call("pay", json!({"amounts": [20, 20], "note": null}), "allow"),
        call("pay", json!({"amounts": [20, 20]}), "allow"),
        call("pay", json!({"amounts": [10, 10], "note": "a"}), "ask"),
        call("pay", json!({"amounts": [1e-300]}), "deny"),
    ];
    steps.extend(measured("10000000000000000000000000000000000000001", "ask"));
    steps.extend(measured("10000000000000000000000000000000000000002", "allow"));
    steps.extend(measured("NaN", "deny"));
    steps
}

fn resolve(text: &str) -> polc_core::Resolution {
    let (mut files, name) = (BTreeMap::from([("policy.pol".to_owned(), text.to_owned())]), "policy.pol".to_owned());
    polc_core::resolve(&mut files, &Location { identity: name.clone(), name }, &BTreeMap::new()).unwrap()
}

/// The source, which `verify` accepts only as it is.
fn built(policy: &str) -> String {
    let scratch = Scratch::with_policy(policy);
    scratch.polc(&["build", "--target", "ascent"]).success();
    scratch.polc(&["verify", "policy.pol", "polc-out"]).success();
    let source = scratch.read("polc-out/policy.rs");
    scratch.write("polc-out/policy.rs", source.replacen("Role::Deny", "Role::Ask", 1));
    scratch.polc(&["verify", "policy.pol", "polc-out"]).expect_code(1);
    source
}

fn random_policy() -> String {
    let dice = &mut Dice(7);
    let is_sound = |own: &String| Scratch::with_policy(&format!("{HEAD}{own}")).polc(&["check"]).code == Some(0);
    let statements = (0..).map(|number| statement(dice, number)).filter(is_sound);
    format!("{HEAD}{TEXT_RULES}{}", statements.take(30).collect::<String>())
}

#[test]
#[ignore = "needs crates from the registry"]
fn the_compiled_program_is_a_second_opinion() {
    let policy = random_policy();
    let airline = built(&std::fs::read_to_string(example("airline.pol")).unwrap());
    let host = consumer("ascent", &[("src/airline.rs".into(), airline), ("src/random.rs".into(), built(&policy))]);
    let answers = |name: &str, steps: &[Value]| {
        json_lines(
            &run_with_input(
                Command::new(&host).arg(name),
                &steps.iter().map(|step| format!("{step}\n")).collect::<String>(),
            )
            .success()
            .stdout,
        )
    };

    let (steps, expected) = random_runs(&policy);
    for (number, (found, expected)) in answers("random", &steps).iter().zip(&expected).enumerate() {
        let mut places: Vec<String> = serde_json::from_value(found[1].clone()).unwrap();
        places.sort();
        assert_eq!(json!([found[0], places]), *expected, "call {number} under\n{policy}");
    }

    let (steps, expected): (Vec<Value>, Vec<_>) = exact_steps().into_iter().unzip();
    let found: Vec<Value> = answers("random", &steps).into_iter().map(|answer| answer[0].clone()).collect();
    assert_eq!(found, expected.into_iter().flatten().collect::<Vec<_>>());

    let Some(corpus) = shared_if_set("corpus/airline") else { return };
    let rows = super::replay::airline_rows(&corpus);
    let mut runs: Vec<&str> = rows.iter().map(|row| &*row[0]).collect();
    runs.dedup();
    let steps: Vec<Value> =
        runs.iter().flat_map(|run| transcript(&std::fs::read_to_string(corpus.join(run)).unwrap())).collect();
    let found: Vec<Value> = answers("airline", &steps).into_iter().map(|answer| answer[0].clone()).collect();
    assert_eq!(found, rows.iter().map(|row| json!(row[3])).collect::<Vec<_>>());
}

fn transcript(text: &str) -> Vec<Value> {
    let (mut steps, mut calls) = (vec![json!({"type": "start"})], Vec::new());
    for message in serde_json::from_str::<Value>(text).unwrap()["messages"].as_array().unwrap() {
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let args: Value = serde_json::from_str(call["function"]["arguments"].as_str().unwrap()).unwrap();
            calls.push((call["id"].clone(), steps.len() - 1));
            steps.push(
                json!({"type": "call", "tool": call["function"]["name"], "args": args, "seconds": 1_715_785_200}),
            );
        }
        if let Some(index) = calls.iter().position(|(id, _)| *id == message["tool_call_id"]) {
            steps.push(json!({"type": "result", "call": calls.remove(index).1, "value": message["content"], "error": message["error"]}));
        }
    }
    steps
}

/// The steps of many sessions, and the engine's decision and rules for each call.
fn random_runs(policy: &str) -> (Vec<Value>, Vec<Value>) {
    let polc_core::Resolution { policy, sources, .. } = resolve(policy);
    let (engine, mut lines, mut expected) = (Arc::new(Engine::new(policy.unwrap())), Vec::new(), Vec::new());
    for seed in 0..60 {
        let mut session = Session::new(engine.clone());
        lines.push(json!({"type": "start"}));
        for step in steps(&mut Dice(seed), 14, if seed % 2 == 0 { 1_000 } else { 20 }) {
            let common = json!({"agent": step.agent, "seconds": step.seconds, "after": step.after, "labels": step.labels, "roles": step.roles});
            let (agent, now, roles, labels, after) =
                (step.agent.to_owned(), step.seconds.into(), step.roles, step.labels, step.after);
            let context = Context { agent, now, roles, labels, after, ..Context::new(Scope::default()) };
            let parse = |tool: &str, args: &str| {
                Request::parse(&format!("call {tool} {args}"), &engine.policy.anchors).unwrap()
            };
            lines.push(with(common, match step.kind {
                Kind::Message { role, text } => {
                    session.enter(HistoryEvent::Message { role, text }, &context);
                    json!({"type": "message", "role": role, "text": text})
                }
                Kind::Refusal => {
                    session.enter(HistoryEvent::Refusal(&parse("c", "{}")), &context);
                    json!({"type": "refusal"})
                }
                Kind::Result(call, value) => {
                    let returned = value.as_ref().map(|value| CallResult::Returned(polc_syntax::value::Value::text(value)));
                    session.enter(HistoryEvent::Result(call, &returned.unwrap_or(CallResult::Failed("no".into()))), &context);
                    json!({"type": "result", "call": call, "error": value.is_none(), "value": value})
                }
                Kind::Call { tool, args, is_approved } => {
                    let (request, approvals) = (parse(tool, &args), Vec::from_iter(is_approved.then(|| ("ops".to_owned(), "u".to_owned()))));
                    let answer = session.decide(&request, &context);
                    let mut places: Vec<String> = answer.causes.iter().filter_map(|cause| Some(sources.location(cause.origin(&engine.policy)?.span))).collect();
                    places.sort();
                    expected.push(json!([answer.effect, places]));
                    session.enter(HistoryEvent::Request(&request, &approvals), &context);
                    json!({"type": "call", "tool": tool, "args": serde_json::from_str::<Value>(&args).unwrap(), "approved": is_approved})
                }
            }));
        }
    }
    (lines, expected)
}

#[test]
fn what_it_cannot_decide_is_accounted_for() {
    let scratch = Scratch::with_policy(
        "tool edit(path: string) does write args.path\nallow call edit\nallow call look\nallow write \"./out\"",
    );
    scratch.polc(&["build", "--target", "ascent"]).success().says("Refused, though the policy allows it");
    assert!(scratch.read("polc-out/coverage.json").contains("denies such tools"));
}
