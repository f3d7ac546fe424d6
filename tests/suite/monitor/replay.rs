//! `polc replay`.

use serde_json::json;

use super::{call, example, json_lines};
use crate::support::{Scratch, shared};

const POLICY: &str = r#"tool cancel(id: string)
allow call get, cancel
deny call cancel unless returned(_, "get", A, R), A.id == args.id, R.open == true because "it must be open"
"#;

pub fn airline_rows(corpus: &std::path::Path) -> Vec<Vec<String>> {
    let expected = std::fs::read_to_string(corpus.join("EXPECTED.tsv")).unwrap();
    expected.lines().skip(1).map(|row| row.split('\t').map(str::to_owned).collect()).collect()
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn the_airline_example_agrees_with_every_label() {
    let corpus = shared("corpus/airline");
    let rows = airline_rows(&corpus);
    let mut runs: Vec<&str> = rows.iter().map(|row| &*row[0]).collect();
    runs.dedup();
    let mut command = Scratch::new().command(crate::support::POLC);
    command.current_dir(corpus).args([
        "replay",
        &example("airline.pol"),
        "--now",
        "2024-05-15T15:00:00Z",
        "--format",
        "json",
    ]);
    let found = json_lines(&crate::support::run(command.args(runs)).expect_code(1).stdout);
    assert_eq!((found.len(), rows.len()), (2_365, 2_365));
    let differs = |(answer, row): &(&serde_json::Value, &Vec<String>)| {
        json!([answer["trace"], answer["index"].to_string(), answer["tool"], answer["decision"]]) != json!(row[..4])
            || !answer["error"].is_null()
    };
    assert_eq!(found.iter().zip(&rows).filter(differs).collect::<Vec<_>>(), []);
}

#[test]
fn each_form_of_trace_gets_the_same_answers() {
    // The second lookup fails, so it opens nothing. Every call has the same id.
    let calls = [
        ("cancel", "1", "done", false),
        ("get", "1", r#"{"open": true}"#, false),
        ("cancel", "1", "done", false),
        ("get", "2", r#"{"open": true}"#, true),
        ("cancel", "2", "done", false),
    ];
    let (mut openai, mut anthropic, mut events) =
        (vec![json!({"role": "developer", "content": "Help."})], Vec::new(), String::new());
    for (number, (tool, id, result, is_error)) in calls.into_iter().enumerate() {
        let args = json!({"id": id});
        openai.push(json!({"role": "assistant", "content": null, "tool_calls": [{"id": "x", "type": "function", "function": {"name": tool, "arguments": args.to_string()}}]}));
        openai.push(json!({"role": "tool", "tool_call_id": "x", "content": result, "error": is_error}));
        anthropic.push(json!({"role": "assistant", "content": [{"type": "text", "text": "Now."}, {"type": "tool_use", "id": "x", "name": tool, "input": args}]}));
        anthropic.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "x", "content": [{"type": "text", "text": result}], "is_error": is_error}]}));
        events += &format!(
            "{}\r\n{}\r\n",
            call(number, tool, args),
            json!({"type": "result", "call": number.to_string(), "value": result, "error": is_error})
        );
    }
    let scratch = Scratch::with_policy(POLICY);
    for trace in [
        format!("{:#}", json!(openai)),
        json!({"messages": openai}).to_string(),
        format!("{:#}", json!({"system": "Help.", "messages": anthropic})),
        events,
    ] {
        scratch.write("trace.json", format!("\u{feff}{trace}"));
        let found = json_lines(
            &scratch.polc(&["replay", "policy.pol", "trace.json", "--format", "json"]).expect_code(1).stdout,
        );
        assert_eq!(
            found.iter().map(|answer| answer["decision"].as_str().unwrap()).collect::<Vec<_>>(),
            ["deny", "allow", "allow", "allow", "deny"]
        );
    }

    scratch
        .write("new.pol", POLICY.replace("allow call get, cancel", "allow call cancel  allow call get with approval"));
    let summary = scratch.polc(&["replay", "policy.pol", "trace.json"]).expect_code(1).stdout;
    let changes = scratch.polc(&["replay", "new.pol", "trace.json", "--against", "policy.pol"]).expect_code(1).stdout;
    insta::assert_snapshot!(format!("{summary}\n{changes}"));
    scratch
        .polc(&["replay", "policy.pol", "trace.json", "--against", "policy.pol"])
        .success()
        .says("0 decided differently");
}

#[test]
fn what_cannot_be_read_is_never_counted_as_allowed() {
    let scratch = Scratch::with_policy(POLICY);
    let broken = json!({"id": "x", "function": {"name": "get", "arguments": "{\"id\": "}});
    scratch.write(
        "call.json",
        json!([{"role": "assistant", "tool_calls": [broken]}, {"role": "tool", "tool_call_id": "x", "content": "?"}])
            .to_string(),
    );
    scratch.polc(&["replay", "policy.pol", "call.json"]).expect_code(1).says("1 denied");
    for text in [
        "\n",
        r#"[{"role": "assistant", "content": [{"type": "tool-call"}]}]"#,
        "{\n\"messages\": [",
        "[{\"type\": \"function_call\"}]",
        "{\"type\": \"cal\"}",
    ] {
        scratch.write("bad.json", text);
        scratch.polc(&["replay", "policy.pol", "bad.json"]).expect_code(2).says("bad.json");
    }
}

#[test]
fn a_trace_past_the_limit_is_refused_and_not_cut() {
    let (scratch, allowed) = (Scratch::with_policy(POLICY), call(1, "get", json!({})).to_string() + "\n");
    scratch.write("trace.json", &allowed);
    scratch.polc(&["replay", "policy.pol", "trace.json"]).success();
    scratch.write("trace.json", format!("{allowed}{}\n{}", " ".repeat(128 << 20), call(2, "erase", json!({}))));
    scratch.polc(&["replay", "policy.pol", "trace.json"]).expect_code(2).says("limit of 128 MiB");
}
