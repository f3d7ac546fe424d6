//! However a message is written, whoever waits for it gets a response, and history is not misled.

use serde_json::json;

use super::{is_denied, prepared, proxy, request, tool};
use crate::monitor::polc;
use crate::process::Process;

/// `pay` goes ahead until `look` has returned `bad`.
const POLICY: &str = r#"allow call look, pay
deny call pay if returned(_, "look", _, R), has R.bad
"#;
const FINE: &str = r#"{"content": [], "structuredContent": {"fine": 1}}"#;

fn response(result: &str) -> String {
    format!(r#"{{"jsonrpc": "2.0", "id": ID, "result": {result}}}"#)
}

/// The client's line for a call that the server answers with these bytes, and whether `pay` is allowed afterwards.
fn outcome(bytes: &str) -> (String, bool) {
    let scratch = prepared(POLICY);
    let mut proxy = proxy(&scratch, &[]);
    proxy.send(tool("look", json!({"bytes": bytes})));
    let line = proxy.line();
    assert!(line.contains(r#""id":1,"#), "{line}");
    (line, !is_denied(&proxy.ask(tool("pay", json!({})))))
}

#[test]
#[ignore = "needs python3"]
fn an_answer_that_cannot_be_passed_on_is_an_error_for_the_client_and_for_the_rules() {
    for (bytes, cause) in [
        (response(r#"{"text": "HUGE"}"#), "longer than the limit"),
        (r#"{"result": {"id": 7, "text": "\"}HUGE"}, "jsonrpc": "2.0", "id": ID}"#.to_owned(), "longer than the limit"),
        (response("{\"text\": \"caf\u{e9}\"}"), "not UTF-8"),
        (response(r#"{"p": NaN}"#), "not valid JSON"),
        (response(FINE).replace(", ", ",\n  "), "on one line"),
        (response(FINE)[..50].to_owned(), "not valid JSON"),
        (format!("working...{}", response(FINE)), "not valid JSON"),
        (r#"{"result": {"text": "5" wide"}, "jsonrpc": "2.0", "id": ID}"#.to_owned(), "not valid JSON"),
        (
            [r#"{"result": {"text": "a"#, r#"[info] a log"#, r#"b"}, "jsonrpc": "2.0", "id": ID}"#].join("\n"),
            "not valid JSON",
        ),
        (format!("loading {{ {}", response(FINE)), "not valid JSON"),
        (response("7"), "not an object"),
        (response("null"), "neither a result nor an error"),
        (response(FINE).replace("ID", "null"), "without a request's id"),
        (r#"{"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "own"}}"#.to_owned(), "own"),
    ] {
        let (line, may_pay) = outcome(&bytes);
        assert!(line.starts_with(r#"{"error":"#) && line.contains(cause) && !may_pay, "{bytes}: {line}");
    }
}

#[test]
#[ignore = "needs python3"]
fn an_answer_in_an_unusual_envelope_is_passed_on_and_recorded() {
    for (result, is_fine) in [(FINE.to_owned(), true), (FINE.replace("fine", "bad"), false)] {
        let usual = response(&result);
        for bytes in [
            format!("[{usual}]"),
            usual.replace("ID", "\"ID\""),
            usual.replace("ID", "ID.0"),
            usual.replace(r#""jsonrpc": "2.0""#, r#""error": null, "method": null"#),
            format!("sending {usual}\n{{\"level\": 30, \"error\": \"a log\"}}\n{usual}"),
        ] {
            let (line, may_pay) = outcome(&bytes);
            assert_eq!(
                (line, may_pay),
                (format!(r#"{{"id":1,"jsonrpc":"2.0","result":{result}}}"#), is_fine),
                "{bytes}"
            );
        }
    }
}

#[test]
#[ignore = "needs python3"]
fn a_result_that_no_value_stands_for_is_passed_on_and_fails_the_rules_that_read_it() {
    let deep = "[".repeat(5_000) + &"]".repeat(5_000);
    for content in [
        r#""structuredContent": {"bad": 1}, "structuredContent": {}"#,
        r#""content": [{"type": "text", "text": "{\"bad\": \"\ud83d\"}"}]"#,
        r#""content": [], "isError": "no""#,
        &format!(r#""structuredContent": {{"a": {deep}}}"#),
    ] {
        let (line, may_pay) = outcome(&response(&format!("{{{content}}}")));
        assert!(line.contains(content) && !may_pay, "{content}: {line}");
    }
}

#[test]
#[ignore = "needs python3"]
fn the_call_of_a_server_that_dies_is_not_taken_for_one_without_a_result() {
    let scratch = prepared(POLICY);
    let start = || proxy(&scratch, &["--session", "s"]);
    assert!(!is_denied(&start().ask(tool("pay", json!({})))));
    assert!(start().ask(tool("look", json!({"exit": true}))).to_string().contains("has ended"));
    assert!(is_denied(&start().ask(tool("pay", json!({})))));

    // A process that the server started holds its output open, until its input ends.
    let script = "exec 3<&0; read line; cat <&3 & exit 3";
    let mut proxy = Process::start(&mut polc(&scratch, &["mcp", "--unconfined", "--", "sh", "-c", script]));
    assert!(proxy.ask(tool("look", json!({}))).to_string().contains("has ended"));
}

#[test]
#[ignore = "needs python3"]
fn a_message_that_cannot_be_read_is_answered_under_its_own_id() {
    let scratch = prepared(POLICY);
    let mut proxy = proxy(&scratch, &[]);
    let look = tool("look", json!({"a": "VALUE"})).to_string();
    for line in [look.replace("VALUE", &"x".repeat(17 << 20)), look.replace("\"VALUE\"", "NaN"), format!("[{look}]")] {
        let answer = proxy.ask(line);
        assert!(answer["id"] == 1 && answer["error"].is_object(), "{answer}");
    }
    proxy.send(r#"{"jsonrpc": "2.0", "id": "of the server", "result": {"a": NaN}}"#);
    let bytes =
        format!("{}\n{}", r#"{"jsonrpc": "2.0", "id": "own", "method": "ping", "params": NaN}"#, response(FINE));
    assert!(!is_denied(&proxy.ask(tool("look", json!({"bytes": bytes})))));
    proxy.ask(request("ping", json!({})));
    let errors = crate::process::json_lines(&scratch.read("heard")).into_iter().filter(|it| it["error"].is_object());
    assert_eq!(errors.map(|error| error["id"].clone()).collect::<Vec<_>>(), ["of the server", "own"]);
}

#[test]
#[ignore = "needs python3"]
fn a_credential_is_taken_out_of_any_message_and_nothing_else_changes() {
    let credential = r#"credential c { source file "./token"  basic "u"  for http "https://a.example" }"#;
    let scratch = prepared(&format!("{POLICY}{credential}"));
    scratch.write("token", "first-value");
    let mut proxy = proxy(&scratch, &[]);
    let result = r#"{"z": 1.10000000000000000001, "first-value": "\u0066irst-value", "a": "\ud83d first-value"}"#;
    proxy.send(tool("look", json!({"bytes": response(result)})));
    let line = proxy.line();
    assert!(line.contains(r#"{"z": 1.10000000000000000001, "[redacted]": "[redacted]", "a": "#), "{line}");
    assert!(!line.contains("irst-value"), "{line}");

    scratch.write("token", "second-value");
    let notice = json!({"method": "notifications/message", "params": {"data": "first-value, second-value"}});
    assert_eq!(proxy.ask(tool("look", json!({"also_send": [notice]})))["params"]["data"], "[redacted], [redacted]");
}

#[test]
#[ignore = "needs python3"]
fn a_credential_is_found_in_xml_and_when_it_is_escaped_again() {
    let credential = r#"credential c { source file "./token"  basic "u"  for http "https://a.example" }"#;
    let scratch = prepared(&format!("{POLICY}{credential}"));
    scratch.write("token", "pass/word+1&");
    let mut proxy = proxy(&scratch, &[]);
    for (text, shown) in [
        ("pass/word+1&amp;", "[redacted]"),
        ("pass&#x2F;word&#43;1&#038;", "[redacted]"),
        (r"pass\\\/word\\u002B1\\u0026", "[redacted]"),
        ("pass%252Fword%252B1%2526", "[redacted]"),
        ("pass/word+2&amp;", "pass/word+2&amp;"),
    ] {
        let bytes = response(&json!({"text": text}).to_string());
        assert_eq!(proxy.ask(tool("look", json!({"bytes": bytes})))["result"]["text"], shown);
    }
}
