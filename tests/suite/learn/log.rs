//! Learning from the logs that the monitor writes.

use serde_json::{Value, json};

use super::{Fixture, assert_flagged, grants};
use crate::support::run_with_input;

/// Leaves `audit.jsonl` beside the workspace.
fn monitor(fixture: &Fixture, policy: &str, events: &[Value]) {
    fixture.scratch.write("old.pol", policy);
    let mut events = events.to_vec();
    (0..).zip(&mut events).for_each(|(id, event)| event["id"] = format!("e{id}").into());
    let anchors =
        [("workspace", "w"), ("home", "home")].map(|(name, at)| format!("--set={name}={}", fixture.scratch.path(at)));
    let mut command = fixture.command(&fixture.polc);
    command.args(["monitor", "../old.pol", "--audit", "../audit.jsonl"]).args(anchors);
    run_with_input(&mut command, &events.iter().map(|event| format!("{event}\n")).collect::<String>()).success();
}

fn request(text: &str) -> Value {
    json!({"type": "request", "request": text})
}

fn call(tool: &str, arguments: Value) -> Value {
    json!({"type": "call", "tool": tool, "args": arguments})
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn what_a_log_allowed_is_granted_and_what_it_refused_is_not() {
    let fixture = Fixture::new(&[]);
    let policy = r#"allow read "/" except "./docs/private"
        allow connect "**.example"
        allow call search, pay
        limit call search to 1 per session
        ask call pay
        deny call wipe"#;
    let documents = (1..=5).flat_map(|number| [format!("./docs/{number}"), format!("./src/{number}")]);
    let reads = documents.chain(["./docs/private", "~/.ssh/id", "~"].map(str::to_owned));
    let mut events: Vec<Value> = reads.map(|path| request(&format!("read \"{path}\""))).collect();
    events.extend(["connect \"a.example:443\"", "connect \"b.test:443\""].map(request));
    events.push(request("http POST \"https://api.example/v1/private-path?token=private-value\""));
    events.extend(["search", "search", "pay", "wipe"].map(|tool| call(tool, json!({"text": "private-argument"}))));
    events.push(json!({"type": "request", "request": "read \"./other\"", "session": "other"}));
    monitor(&fixture, policy, &events);

    let learnt = fixture.keep(fixture.polc(&["learn", "--log", "../audit.jsonl", "--session", "default"]).success());
    let documents = (1..=5).map(|number| format!("allow read \"./docs/{number}\""));
    let others =
        ["read \"./src\"", "connect \"a.example:443\"", "http POST \"https://api.example:443\"", "call search"];
    assert_eq!(grants(&learnt), documents.chain(others.map(|it| format!("allow {it}"))).collect::<Vec<_>>());
    for flagged in ["\"./docs/private\"", "\"~/.ssh/id\"", "all of \"~\"", "b.test", "call wipe", "is now granted"] {
        assert_flagged(&learnt, flagged);
    }
    assert!(!format!("{learnt:?}").contains("private-"), "{learnt:?}");
    fixture.polc(&["learn", "--log", "../audit.jsonl"]).success().says("allow read \"./other\"");
    fixture.polc(&["learn", "--log", "../audit.jsonl", "--session", "none"]).expect_code(2).says("holds no request");
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn the_calls_of_a_known_agent_are_granted_by_what_they_do() {
    let fixture = Fixture::new(&[]);
    let policy = "import \"std/tools/claude-code\"\nallow call Bash, Read\nallow run \"**\"\nallow read, write \"/\"";
    let commands = ["git status && ls '*' >out", "MODE=private-value make", "rm $(cat list)"];
    let mut events = commands.map(|command| call("Bash", json!({"command": command}))).to_vec();
    events.extend(["a", ".env"].map(|path| call("Read", json!({"file_path": path}))));
    monitor(&fixture, policy, &events);

    let learnt = fixture.keep(fixture.polc(&["learn", "--log", "../audit.jsonl"]).success());
    ["./.env", "the value of a variable", "the shell computes", "look for passwords"]
        .iter()
        .for_each(|text| assert_flagged(&learnt, text));
    assert!(!learnt.stdout.contains("private-"), "{learnt:?}");
    let requests = [
        r#"call Bash {"command": "git status && ls '*' >out"}"#,
        r#"call Read {"file_path": "a"}"#,
        r#"call Bash {"command": "ls x"}"#,
        r#"call Bash {"command": "rm list"}"#,
        r#"call Read {"file_path": "unseen"}"#,
    ];
    let decisions = fixture.scratch.decisions(&["policy.pol"], &requests.map(str::to_owned));
    assert_eq!(decisions, ["allow", "allow", "deny", "deny", "deny"]);
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn a_refused_call_that_would_now_go_ahead_is_flagged_with_what_it_does() {
    let fixture = Fixture::new(&[]);
    let policy = r#"import "std/tools/claude-code" allow call Glob, Read allow read "." deny read "./kept""#;
    let search = call("Glob", json!({"pattern": "*", "path": "."}));
    let [open, kept] = ["notes", "kept/key"].map(|path| call("Read", json!({"file_path": path})));
    monitor(&fixture, policy, &[search, open, kept]);
    assert_flagged(&fixture.polc(&["learn", "--log", "../audit.jsonl"]).success(), "read \"./kept/key\"");
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn an_approved_call_still_asks_and_an_edited_log_teaches_nothing() {
    let fixture = Fixture::new(&[]);
    let stored = std::fs::read_to_string(crate::support::repository().join("tests/stored/audit-1.jsonl")).unwrap();
    fixture.scratch.write("w/log", &stored);
    fixture.keep(fixture.polc(&["learn", "--log", "log"]).success());
    let requests = ["call look {}", "call pay {}", "read \"/a\""].map(str::to_owned);
    assert_eq!(fixture.scratch.decisions(&["policy.pol"], &requests), ["allow", "ask", "deny"]);

    fixture.scratch.write("w/log", stored.replace("\"decision\":\"deny\"", "\"decision\":\"allow\""));
    assert_eq!(fixture.polc(&["learn", "--log", "log"]).expect_code(2).says("does not verify").stdout, "");
}
