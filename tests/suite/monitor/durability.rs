//! What is kept by default, when it reaches the disk, and what the disk then shows.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use super::{Process, at_home, call, hosted, json_lines, polc, waiting_request, with};
use crate::support::{POLC, Scratch, paths_under, require_programs, run, run_with_input};

const BUDGET: &str = "allow call pay, look  limit call pay to 100 per session";

/// The syncs of a command, each by the end of its path, and its writes to stdout as `answer`.
fn traced(scratch: &Scratch, arguments: &[&str], input: &str) -> Vec<String> {
    let mut command = scratch.command("strace");
    at_home(scratch, &mut command).args(["-fyo", "trace", "-e", "trace=fsync,fdatasync,write", POLC]).args(arguments);
    run_with_input(&mut command, input).success();
    let step = |line: &str| match line.split_once("sync(") {
        Some((_, rest)) => rest.split('>').next()?.rsplit(['/', '.']).next().map(str::to_owned),
        None => line.contains("write(1<").then(|| "answer".to_owned()),
    };
    scratch.read("trace").replace("audit.jsonl", "log").replace(".jsonl", ".journal").lines().filter_map(step).collect()
}

#[test]
#[ignore = "needs strace"]
fn only_what_a_rule_depends_on_is_synced_and_before_its_answer() {
    require_programs(&["strace"]);
    let scratch = Scratch::with_policy(BUDGET);
    let trace = |flags: &[&str], ids: std::ops::Range<u32>, tool: &str| {
        let input: String = ids.map(|id| format!("{}\n", call(id, tool, json!({})))).collect();
        traced(&scratch, &[&["monitor", "--state", "polc"], flags].concat(), &input).join(" ")
    };
    assert!(trace(&[], 0..1, "look").starts_with("key polc "));
    assert_eq!(trace(&[], 1..2, "look"), "answer");
    assert_eq!(trace(&[], 2..3, "pay"), "polc log sessions journal answer");
    assert_eq!(trace(&[], 3..6, "pay"), "log journal answer answer answer");
    assert_eq!(trace(&["--no-sync"], 6..7, "pay"), "answer");
    assert!(trace(&["--sync"], 7..8, "look").ends_with("journal answer"));

    for (id, (flags, is_synced)) in [(&[][..], true), (&["--sync"], true), (&["--no-sync"], false)].iter().enumerate() {
        let input = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": scratch.root(),
            "tool_name": "pay", "tool_use_id": id.to_string(), "tool_input": {}});
        let steps = traced(&scratch, &[&["hook", "--agent", "codex"], *flags].concat(), &input.to_string());
        assert_eq!(steps.contains(&"journal".to_owned()), *is_synced, "{steps:?}");
    }
}

#[test]
fn a_monitor_on_a_socket_keeps_its_state_and_its_socket_to_itself() {
    let scratch = Scratch::with_policy("allow call pay  limit call pay to 1 per session");
    for (id, socket, expected) in [(1, "events", "allow"), (2, "./events", "deny"), (1, "other", "allow")] {
        let mut command = scratch.command("sh");
        at_home(&scratch, &mut command).args(["-c", "umask 0; exec \"$0\" monitor --socket $1", POLC, socket]);
        let monitor = Process::start(&mut command);
        monitor.wait_for_stderr("listening");
        assert_eq!(std::fs::metadata(scratch.path(socket)).unwrap().permissions().mode() & 0o777, 0o600);
        let stream = UnixStream::connect(scratch.path(socket)).unwrap();
        writeln!(&stream, "{}", call(id, "pay", json!({}))).unwrap();
        let answer = BufReader::new(&stream).lines().next().unwrap().unwrap();
        assert_eq!(json_lines(&answer)[0]["decision"], expected);
    }
    run(&mut polc(&scratch, &["audit", "verify"])).success().says("6 records");
}

#[test]
fn a_request_that_waits_is_listed_after_a_restart_and_only_under_its_own_policy() {
    let scratch = Scratch::with_policy("allow call wire with approval");
    scratch.write("other.pol", "allow call \"*\" with approval");
    let start = |policy: &str| {
        let mut monitor = Process::start(&mut hosted(&scratch, &["monitor", policy, "--state", "polc"]));
        assert!(monitor.ask("{}")["error"].is_string());
        monitor
    };
    let stop = |mut monitor: Process| {
        drop(monitor.input.take());
        monitor.child.wait().unwrap();
    };
    let mut first = start("policy.pol");
    let ticket = first.ask(with(call(1, "wire", json!({})), json!({"session": "shop"})))["ticket"].clone();
    stop(first);
    let other = start("other.pol");
    run(&mut polc(&scratch, &["approve"])).success().says("nothing waits");
    stop(other);

    scratch.write("policy.pol", "allow call wire with approval  allow call look");
    let second = start("policy.pol");
    assert_eq!(waiting_request(&scratch)["ticket"], ticket);
    run(&mut polc(&scratch, &["approve", "yes", ticket.as_str().unwrap()])).success();
    stop(second);
    let mut third = start("policy.pol");
    assert_eq!(third.ask(json!({"type": "ticket", "ticket": ticket}))["decision"], "allow");
    run(&mut polc(&scratch, &["approve"])).success().says("nothing waits");
    assert_eq!(std::fs::read_dir(scratch.path("polc/waiting")).unwrap().count(), 0);
}

fn is_in_state_directory(scratch: &Scratch, text: &str) -> bool {
    let mut files = paths_under(scratch.path("polc")).into_iter().filter(|path| path.is_file());
    files.any(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(text))
}

#[test]
fn no_secret_is_on_the_disk_in_clear_and_rules_still_read_it() {
    let policy = r#"tool post(text: string)
        allow call fetch, post, probe  allow call sign with approval
        deny call post if returned(_, "fetch", _, R), args.text in R.found
        deny call probe if returned(_, "fetch", _, R), Found in R.found, Found like "ghp_*9"
        allow http GET "https://one.example", "https://two.example"
        credential one { source env "FIRST"  header "X-Key: {}"  for http "https://one.example" }
        credential two { source command "cat second"  header "X-Key: {}"  for http "https://two.example" }"#;
    let scratch = Scratch::with_policy(policy);
    let secrets = ["purple-monkey-dishwasher", "orange-badger-toaster", "ghp_abcdefghijklmnopqrstuvwxyz0123456789"];
    scratch.write("second", format!("{}\n", secrets[1]));
    let hook = |event: &str, id: &str, tool: &str, input: Value| {
        let input = json!({"hook_event_name": event, "session_id": "s", "cwd": scratch.root(), "permission_mode": "default",
            "tool_name": tool, "tool_use_id": id, "tool_input": input, "tool_response": {"found": secrets}, "prompt": secrets.join(" ")});
        let mut command = polc(&scratch, &["hook", "--agent", "claude-code"]);
        run_with_input(command.env("FIRST", secrets[0]), &input.to_string()).success().stdout
    };
    hook("UserPromptSubmit", "", "", json!({}));
    assert_eq!(hook("PreToolUse", "early", "probe", json!({})), "");
    for event in ["PreToolUse", "PostToolUse"] {
        hook(event, "f", "fetch", json!({}));
    }
    assert!(hook("PreToolUse", "s", "sign", json!({"with": secrets})).contains("\"ask\""));
    for (id, secret) in secrets.iter().enumerate() {
        assert!(hook("PreToolUse", &id.to_string(), "post", json!({"text": secret})).contains("\"deny\""));
        assert!(!is_in_state_directory(&scratch, secret), "{secret}");
        std::fs::remove_file(super::journal_in(&scratch, "polc").with_extension("cache")).unwrap();
    }
    assert!(hook("PreToolUse", "late", "probe", json!({})).contains("\"deny\""));
    assert_eq!(hook("PreToolUse", "plain", "post", json!({"text": "ghp_zyxwvutsrqponmlkjihgfedcba0123456789"})), "");
}

#[test]
fn a_damaged_log_or_key_names_the_command_that_recovers() {
    for file in ["polc/audit.jsonl", "polc/sessions.key"] {
        let scratch = Scratch::with_policy("allow call pay, look  limit call pay to 1 per session");
        let submit = |id: u32, tool: &str| {
            run_with_input(&mut polc(&scratch, &["monitor", "--state", "polc"]), &call(id, tool, json!({})).to_string())
        };
        submit(1, "pay").success().says("\"allow\"");
        scratch.write("polc/audit.jsonl", scratch.read("polc/audit.jsonl") + "{\"polc_au\0\0\0\0");
        submit(2, "look").success().says("\"allow\"");
        run(&mut polc(&scratch, &["audit", "verify"])).success();

        scratch.write(file, scratch.read(file) + "rubbish\n");
        let refusal = submit(3, "look").expect_code(2).stderr;
        run(scratch.command("sh").args(["-c", refusal.split_once("run: ").unwrap().1])).success();
        assert_eq!(submit(4, "look").success().json()["decision"], "allow");
        assert_eq!(submit(5, "pay").success().json()["decision"], "deny");
        run(&mut polc(&scratch, &["audit", "verify"])).success();
    }
}

#[test]
fn the_hook_runs_a_source_command_once_in_a_session_and_redacts_its_value_in_each_call() {
    let scratch = Scratch::with_policy(
        r#"allow call note  allow call sign with approval  allow http GET "https://one.example", "https://two.example"
        credential one { source command "echo >>runs; cat value"  header "X-Key: {}"  for http "https://one.example" }
        credential failing { source command "false"  header "X-Other: {}"  for http "https://two.example" }
        credential two { source env "PIN"  header "X-Key: {}"  for http "https://two.example" }"#,
    );
    let secret = "orange-badger-\"toaster\"-\u{e9}";
    scratch.write("value", format!("{secret}\n"));
    let hook = |session: &str, event: &str, id: usize, tool: &str, text: &str| {
        let input = json!({"hook_event_name": event, "session_id": session, "cwd": scratch.root(), "permission_mode": "default",
            "tool_name": tool, "tool_use_id": id.to_string(), "tool_input": {"text": text}, "prompt": "go on"});
        let mut command = polc(&scratch, &["hook", "--agent", "claude-code"]);
        run_with_input(command.env("PIN", "zq9x"), &input.to_string()).success();
    };
    hook("s", "PreToolUse", 0, "note", "kept zq9x");
    hook("s", "PreToolUse", 1, "sign", &format!("kept {secret}"));
    // The hook logs the waiting call again, as withdrawn.
    hook("s", "UserPromptSubmit", 2, "", "");
    hook("s", "PreToolUse", 3, "other", &format!("\u{e9}{secret} {}", secret.repeat(40)));
    assert_eq!(scratch.read("runs"), "\n");
    assert!(scratch.read("polc/audit.jsonl").matches("kept [redacted]").count() >= 3);
    assert!(!is_in_state_directory(&scratch, "orange-badger") && !is_in_state_directory(&scratch, "kept zq9x"));
    hook("next", "PreToolUse", 0, "note", "");
    assert_eq!(scratch.read("runs"), "\n\n");
}

#[test]
fn the_hook_runs_a_source_command_again_after_a_failure_and_after_its_lifetime() {
    let scratch = Scratch::with_policy(
        r#"allow call note  allow http GET "https://one.example"
        credential one { source command "cat value"  header "X-Key: {}"  for http "https://one.example"  lifetime 1s }"#,
    );
    let note = |id: &str, text: &str| {
        let input = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": scratch.root(),
            "tool_name": "note", "tool_use_id": id, "tool_input": {"text": text}});
        run_with_input(&mut polc(&scratch, &["hook", "--agent", "claude-code"]), &input.to_string()).success();
    };
    note("1", "before the login");
    scratch.write("value", "first-badger");
    note("2", "one first-badger");
    scratch.write("value", "second-badger");
    std::thread::sleep(std::time::Duration::from_secs(1));
    note("3", "both first-badger second-badger");
    let log = scratch.read("polc/audit.jsonl");
    assert!(log.contains("both [redacted] [redacted]") && !log.contains("badger"), "{log}");
}

#[test]
fn a_result_counts_even_if_its_client_left_without_reading_an_answer() {
    let scratch = Scratch::with_policy(r#"allow call look, ship  deny call ship if returned(_, "look", _, "broken")"#);
    let monitor = Process::start(&mut polc(&scratch, &["monitor", "--socket", "events"]));
    monitor.wait_for_stderr("listening");
    let connect = || UnixStream::connect(scratch.path("events")).unwrap();
    let ask = |event: Value| {
        let (mut stream, mut line) = (connect(), String::new());
        stream.write_all(format!("{event}\n").as_bytes()).unwrap();
        BufReader::new(stream).read_line(&mut line).unwrap();
        json_lines(&line)[0]["decision"].clone()
    };
    assert_eq!([ask(call("l", "look", json!({}))), ask(call("s", "ship", json!({})))], ["allow"; 2]);
    let mut leaving = connect();
    leaving.shutdown(std::net::Shutdown::Read).unwrap();
    let result = json!({"type": "result", "call": "l", "value": "broken"});
    leaving.write_all(format!("{}\n{result}\n", call("unread", "ship", json!({}))).as_bytes()).unwrap();
    drop(leaving);
    super::eventually(|| scratch.read("polc/audit.jsonl").contains("\"kind\":\"result\"").then_some(()));
    assert_eq!(ask(call("late", "ship", json!({}))), "deny");
}
