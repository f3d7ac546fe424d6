//! `polc mcp` starts each server in the scope of its tools.

use serde_json::json;

use super::Fixture;
use super::web::{SECRET, Web};
use crate::process::Process;
use crate::support::{require_system_programs, run};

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
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn each_server_has_its_own_files_and_hosts_and_they_share_history() {
    let web = Web::new(POLICY);
    web.fixture.scratch.write("home/notes/today", "buy milk");
    let start = |flags: &[&str]| {
        Process::start(web.polc("mcp").args(["--session", "s"]).args(flags).args(["--", "python3", "-c", SERVER]))
    };
    let call = |server: &mut Process, tool: &str, command: &str| {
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
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn an_unconfined_server_gets_no_variable_that_holds_a_credential() {
    let credential = r#"credential c { source env "TOKEN"  basic "u"  for http "https://a.test" }"#;
    let web = Web::new("");
    let variables = |policy: &str| {
        web.set_policy(&format!("allow call look  {policy}"));
        let mut server = Process::start(web.polc("mcp").args(["--unconfined", "--", "python3", "-c", SERVER]));
        let params = json!({"name": "look", "arguments": {"command": "echo $LC_ALL,$TOKEN,$COPY"}});
        let answer = server.ask(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
        answer["result"]["content"][0]["text"].clone()
    };
    assert_eq!([variables(""), variables(credential)], [format!("C,{SECRET},x{SECRET}"), "C,,".to_owned()]);
}

fn tell(server: &mut Process, command: &str) -> String {
    let params = json!({"name": "look", "arguments": {"command": command}});
    server.ask(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})).to_string()
}

/// With a script outside the workspace, and a policy that imports nothing.
fn fixture_with_tools(policy: &str) -> Fixture {
    require_system_programs(&["python3"]);
    let fixture = Fixture::new("", &["open/a", "open/closed/a"]);
    fixture.scratch.write("server.py", SERVER);
    fixture.scratch.write("w/policy.pol", policy);
    fixture
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn under_a_policy_about_tools_a_server_gets_what_it_needs_to_start_and_no_more() {
    let policy = r#"allow call look  allow read "./open"  deny read "./open/closed", "/etc/passwd""#;
    let fixture = fixture_with_tools(policy);
    let start = |flags: &[&str]| {
        Process::start(fixture.polc(&["mcp"]).args(flags).args(["--", "python3", "../server.py", "../home/.ssh/id"]))
    };
    let (mut confined, mut unconfined) = (start(&[]), start(&["--unconfined"]));
    assert!(tell(&mut confined, "cat open/a").contains("secret"));
    let mut through_env =
        Process::start(&mut fixture.polc(&["mcp", "--", "env", "MODE=given", "python3", "../server.py"]));
    assert!(tell(&mut through_env, "echo $MODE").contains("given"));
    for (file, content) in [("open/closed/a", "secret"), ("~/.ssh/id", "the key"), ("/etc/passwd", "root:")] {
        assert!(!tell(&mut confined, &format!("cat {file}")).contains(content), "{file}");
        assert!(tell(&mut unconfined, &format!("cat {file}")).contains(content), "{file}");
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn what_a_server_needs_to_start_breaks_no_assertion_and_grants_no_call() {
    let policy =
        "tool look(command: string) does read args.command  allow call look  allow read \"/etc/hosts\" with approval";
    let fixture = fixture_with_tools(policy);
    let command = ["mcp", "--", "python3", "../server.py", "./open"];
    let mut server = Process::start(&mut fixture.polc(&command));
    assert!(tell(&mut server, "/usr/bin/true").contains("nothing grants read"));
    server.wait_for_stderr("add `allow read");
    server.wait_for_stderr("cannot wait for an approval");
    fixture.scratch.write("w/policy.pol", "allow call look  assert never exec \"/usr/bin/curl\"");
    run(&mut fixture.polc(&command)).expect_code(2).says("import \"std/base\"").says("--unconfined");
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_link_in_a_servers_installation_grants_nothing() {
    let fixture = fixture_with_tools("allow call look");
    fixture.scratch.write("w/bin/server.py", SERVER);
    fixture.scratch.write("w/lib/module", "its own");
    std::os::unix::fs::symlink("../home/.ssh", fixture.scratch.path("w/lib64")).unwrap();
    let seen = tell(
        &mut Process::start(&mut fixture.polc(&["mcp", "--", "python3", "bin/server.py"])),
        "cat lib/module lib64/id",
    );
    assert!(seen.contains("its own") && !seen.contains("the key"), "{seen}");
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_client_that_starts_in_the_root_gives_no_workspace() {
    let fixture = fixture_with_tools("allow call look  allow read \".\"");
    let [policy, script, workspace] = ["w/policy.pol", "server.py", "w"].map(|name| fixture.scratch.path(name));
    let from_root = |flags: &[&str]| {
        let mut polc = fixture.polc(&["mcp", &policy]);
        polc.current_dir("/").args(flags).args(["--", "python3", &script]);
        polc
    };
    run(&mut from_root(&[])).expect_code(2).says("--set workspace=DIR");
    let mut server = Process::start(&mut from_root(&["--set", &format!("workspace={workspace}")]));
    assert!(tell(&mut server, &format!("cat {workspace}/open/a")).contains("secret"));
    fixture.scratch.write("w/policy.pol", format!("allow call look  allow read \"{workspace}/open\""));
    assert!(tell(&mut Process::start(&mut from_root(&[])), &format!("cat {workspace}/open/a")).contains("secret"));
    std::fs::remove_file(&policy).unwrap();
    run(&mut from_root(&[])).expect_code(2).says("cannot read");
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn no_declared_credential_reaches_the_client() {
    for source in [r#"env "TOKEN""#, r#"file "../token""#, r#"command "cat ../token""#] {
        let policy =
            format!(r#"allow call look  credential c {{ source {source}  basic "u"  for http "https://a.test" }}"#);
        let web = Web::new(&policy);
        web.fixture.scratch.write("token", SECRET);
        web.fixture.scratch.write("w/log", format!("before {SECRET} after\n"));
        let script = SERVER.replace("    print(", "    print(text, file=sys.stderr, flush=True)\n    print(");
        for flags in [&[][..], &["--unconfined"]] {
            let mut server = Process::start(web.polc("mcp").args(flags).args(["--", "python3", "-c", &script]));
            assert!(tell(&mut server, "cat log").contains("before [redacted] after"), "{source}");
            server.wait_for_stderr(&format!("before {} after", "*".repeat(SECRET.len())));
            for spelling in ["base64 log", r"sed 's|/|\\/|; s|+|\\u002b|' log"] {
                assert!(tell(&mut server, spelling).contains("[redacted]"), "{source}: {spelling}");
            }
        }
    }
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn a_server_that_outstays_its_input_is_asked_to_end_before_it_is_killed() {
    let web = Web::new("");
    let script = "trap 'echo asked >&2; exit' TERM; echo ready >&2; while :; do sleep 0.1; done";
    let mut proxies = [&[][..], &["--unconfined"]]
        .map(|flags| Process::start(web.polc("mcp").args(flags).args(["--", "sh", "-c", script])));
    for proxy in &mut proxies {
        proxy.wait_for_stderr("ready");
        drop(proxy.input.take());
    }
    for proxy in &mut proxies {
        proxy.wait_for_stderr("asked");
        assert!(proxy.child.wait().unwrap().success());
    }
}
