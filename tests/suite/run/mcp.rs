//! `polc mcp` starts each server in the scope of its tools.

use serde_json::json;

use super::web::{SECRET, Web};
use crate::talk::Talk;

const POLICY: &str = r#"tool "notes_*"(..) { allow read "SITE/home/notes" }
tool "web_*"(..) { allow http GET "http://a.test:HTTP" HERE }
tool extra_narrow(..) { deny read "." }
allow call "notes_*", "web_*", "extra_*"
label untrusted http "http://a.test"
deny call notes_late if tainted("untrusted") because "a page was read""#;

/// Its one tool runs a command.
const SERVER: &str = r#"import json, subprocess, sys
for line in sys.stdin:
    call = json.loads(line)
    text = subprocess.getoutput(call["params"]["arguments"]["command"])
    print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": {"content": [{"type": "text", "text": text}]}}), flush=True)"#;

#[test]
fn each_server_has_its_own_files_and_hosts_and_they_share_history() {
    let Some(web) = Web::new(POLICY) else { return };
    web.site.scratch.write("home/notes/today", "buy milk");
    let start = |flags: &[&str]| {
        Talk::start(web.polc("mcp").args(["--session", "s"]).args(flags).args(["--", "python3", "-c", SERVER]))
    };
    let call = |server: &mut Talk, tool: &str, command: &str| {
        let params = json!({"name": tool, "arguments": {"command": web.fill(command)}});
        server.ask(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})).to_string()
    };
    let (mut notes, mut pages) = (start(&["--prefix", "notes_"]), start(&["--prefix", "web_"]));
    let (read, fetch) = ("cat ~/notes/today", "curl -s http://a.test:HTTP/");
    assert!(call(&mut notes, "late", read).contains("buy milk"));
    assert!(call(&mut pages, "get", read).contains("Permission denied"));
    assert!(call(&mut notes, "get", fetch).contains("Refused by polc"));
    assert!(call(&mut pages, "get", fetch).contains("hello"));
    assert!(call(&mut notes, "late", read).contains("a page was read"));
    assert!(call(&mut start(&["--prefix", "web_", "--unconfined"]), "get", read).contains("buy milk"));
    let mut extra = start(&["--prefix", "extra_"]);
    assert!(call(&mut extra, "wide", "cat policy.pol").contains("extra_narrow"));
    assert!(call(&mut extra, "narrow", "cat policy.pol").contains("not the server's sandbox"));
    drop(pages.input.take());
    assert!(pages.child.wait().unwrap().success());
}

#[test]
fn an_unconfined_server_gets_no_variable_that_holds_a_credential() {
    let credential = r#"credential c { source env "TOKEN"  basic "u"  for http "https://a.test" }"#;
    let Some(web) = Web::new("") else { return };
    let variables = |policy: &str| {
        web.set_policy(&format!("allow call look  {policy}"));
        let mut server = Talk::start(web.polc("mcp").args(["--unconfined", "--", "python3", "-c", SERVER]));
        let params = json!({"name": "look", "arguments": {"command": "echo $LC_ALL,$TOKEN,$COPY"}});
        let answer = server.ask(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
        answer["result"]["content"][0]["text"].clone()
    };
    assert_eq!([variables(""), variables(credential)], [format!("C,{SECRET},x{SECRET}"), "C,,".to_owned()]);
}

#[test]
fn a_server_that_outstays_its_input_is_asked_to_end_before_it_is_killed() {
    let Some(web) = Web::new("") else { return };
    let script = "trap 'echo asked >&2; exit' TERM; echo ready >&2; while :; do sleep 0.1; done";
    let mut proxies = [&[][..], &["--unconfined"]]
        .map(|flags| Talk::start(web.polc("mcp").args(flags).args(["--", "sh", "-c", script])));
    for proxy in &mut proxies {
        proxy.await_note("ready");
        drop(proxy.input.take());
    }
    for proxy in &mut proxies {
        proxy.await_note("asked");
        assert!(proxy.child.wait().unwrap().success());
    }
}
