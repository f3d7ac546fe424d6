//! The forms of a recorded run.

use serde_json::{Value, json};

use crate::support::{Output, Scratch};

const POLICY: &str = r#"allow call look_up, pay
tool patch(input: string)
allow call patch if args.input == "small"
deny call pay unless returned(_, "look_up", _, _)"#;

fn replay(trace: &str) -> Output {
    let scratch = Scratch::with_policy(POLICY);
    scratch.write("trace.json", trace);
    scratch.polc(&["replay", "policy.pol", "trace.json", "--format", "json"])
}

#[track_caller]
fn decisions(trace: impl ToString) -> String {
    let outcome = replay(&trace.to_string());
    assert_ne!(outcome.code, Some(2), "{outcome:?}");
    let decision = |line| serde_json::from_str::<Value>(line).unwrap()["decision"].as_str().unwrap().to_owned();
    outcome.stdout.lines().map(decision).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_server_tool_that_failed_has_returned_nothing() {
    let after = |result: Value| {
        decisions(json!([{"role": "assistant", "content": [
            {"type": "mcp_tool_listing"},
            {"type": "server_tool_use", "id": "a", "name": "look_up", "input": {}},
            {"type": "web_search_tool_result", "tool_use_id": "a", "content": result},
            {"type": "tool_use", "id": "b", "name": "pay", "input": {}},
        ]}]))
    };
    assert_eq!(after(json!([{"type": "web_search_result"}])), "allow allow");
    assert_eq!(after(json!({"type": "web_search_tool_result_error", "error_code": "unavailable"})), "allow deny");
}

#[test]
fn a_result_that_has_failed_or_is_running_has_returned_nothing() {
    let after = |status: &str| {
        decisions(json!([{"role": "assistant", "content": [
            {"type": "tool_use", "id": "a", "name": "look_up", "input": {}},
            {"type": "tool_result", "tool_use_id": "a", "status": status},
            {"type": "tool_use", "id": "b", "name": "pay", "input": {}},
        ]}]))
    };
    assert_eq!(["completed", "failed", "running"].map(after), ["allow allow", "allow deny", "allow deny"]);
    assert_eq!(["success", "error"].map(after), ["allow allow", "allow deny"]);
    replay(r#"[{"role": "user", "content": [{"type": "tool_result", "status": "cancelled"}]}]"#)
        .expect_code(2)
        .says("may mean a failure");
    replay(r#"[{"role": "user", "content": [{"type": "tool_result", "status": 500}]}]"#)
        .expect_code(2)
        .says("no string");
}

#[test]
fn the_items_of_the_responses_api_are_read() {
    let call = |id: &str, name: &str| json!({"type": "function_call", "id": "i", "call_id": id, "name": name, "arguments": "{}"});
    let items = json!([
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Pay."}]},
        {"type": "reasoning", "summary": []},
        call("a", "pay"),
        call("b", "look_up"),
        {"type": "function_call_output", "call_id": "b", "output": "found"},
        call("c", "pay"),
        {"type": "custom_tool_call", "call_id": "d", "name": "patch", "input": "small"},
    ]);
    assert_eq!(decisions(&items), "deny allow allow allow");
    assert_eq!(decisions(json!({"instructions": "Help.", "input": items})), "deny allow allow allow");
    assert_eq!(decisions(json!({"input": [], "output": items})), "deny allow allow allow");
    for output in [json!(null), json!("Done.")] {
        assert_eq!(decisions(json!({"input": items, "output": output})), "deny allow allow allow");
    }
    replay(&json!({"input": [], "output": items.to_string()}).to_string()).expect_code(2).says("may hold calls");
    replay(r#"[{"type": "shell_call"}]"#).expect_code(2).says("may be a call");
}

#[test]
fn messages_may_stand_one_a_line_and_call_custom_tools() {
    let patch = |input: &str| json!({"role": "assistant", "tool_calls": [{"id": "a", "type": "custom", "custom": {"name": "patch", "input": input}}]});
    assert_eq!(decisions(format!("{}\n\n{}\n", patch("small"), patch("large"))), "allow deny");
}

#[test]
fn a_refusal_names_its_cause() {
    for (trace, cause) in [
        ("```json\n[]\n```", "fence of a Markdown block"),
        ("// a run\n[]", "JSON has no comments"),
        (r#"[{"type": "call", "id": "a", "tool": "pay"}]"#, "one a line"),
        ("{\"messages\": []}\n{\"messages\": []}", "a file of its own"),
    ] {
        replay(trace).expect_code(2).says(cause);
    }
}
