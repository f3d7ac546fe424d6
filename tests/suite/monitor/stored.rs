//! What a release wrote must open in every later one.

use serde_json::json;

use super::{Process, call, polc};
use crate::support::{Scratch, repository};

#[test]
fn a_session_and_a_log_of_version_1_open() {
    let scratch = Scratch::new();
    let stored = |name: &str| std::fs::read(repository().join("tests/stored").join(name)).unwrap();
    let default_session = "37a8eec1ce19687d132fe29051dca629d164e2c4958ba141d5f4133a33f0688f";
    scratch.write(&format!("kept/sessions/{default_session}.jsonl"), stored("session-1.jsonl"));
    scratch.write("kept/audit.jsonl", stored("audit-1.jsonl"));
    scratch.write(
        "policy.pol",
        r#"allow call look  allow call pay if approved(_, "operator", _), returned(_, "look", _, 7), tainted("private")"#,
    );
    let mut monitor = Process::start(&mut polc(&scratch, &["monitor", "--state", "kept"]));
    assert_eq!(monitor.ask(call("new", "pay", json!({})))["decision"], "allow");
    scratch.polc(&["audit", "verify", "--state", "kept"]).success();
}

#[test]
#[ignore = "needs python3"]
fn pins_of_version_1_open() {
    let scratch = Scratch::new();
    scratch.write("pins.json", include_str!("../../stored/pins-1.json"));
    scratch.write("tools.json", r#"{"tools": [{"name": "look", "inputSchema": {"type": "object"}}]}"#);
    scratch.write("policy.pol", "allow call look");
    let server = repository().join("tests/consumers/scripted_server.py");
    let mut proxy =
        Process::start(polc(&scratch, &["mcp", "--unconfined", "--pins", "pins.json", "--", "python3"]).arg(server));
    assert_eq!(
        proxy.ask(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))["result"]["tools"][0]["name"],
        "look"
    );
}

#[test]
fn a_session_of_version_1_keeps_its_budget_its_open_call_and_its_ticket() {
    let scratch = Scratch::with_policy(
        r#"allow call pay, look  allow call wire with approval  limit call pay to 2 per session
        allow call ship if returned(_, "look", A, true), A.id == "7""#,
    );
    let shop = "8d9001d32c6a703d95921a77115050f33dd823d3f1730bd35215dcbecad6dc20";
    let stored = std::fs::read(repository().join("tests/stored/session-1-waiting.jsonl")).unwrap();
    scratch.write(&format!("kept/sessions/{shop}.jsonl"), stored);
    let start = || Process::start(&mut polc(&scratch, &["monitor", "--state", "kept"]));
    let in_shop = |event| super::with(event, json!({"session": "shop"}));

    let mut monitor = start();
    assert_eq!(monitor.ask(json!({"type": "ticket", "ticket": "d402d30ee2278179"}))["decision"], "ask");
    monitor.send(in_shop(json!({"type": "result", "call": "l1", "value": true})));
    assert_eq!(monitor.ask(in_shop(call("p2", "pay", json!({}))))["decision"], "allow");
    monitor = start();
    assert_eq!(monitor.ask(in_shop(call("p3", "pay", json!({}))))["events"], json!(["p1", "p2"]));
    assert_eq!(monitor.ask(in_shop(call("s", "ship", json!({}))))["decision"], "allow");
}
