//! What could not be recorded is an error for the rules that would have read it, and for no others.

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Process, call, eventually, journal_in, json_lines, polc, unshared, with};
use crate::support::{Output, Scratch, require_user_namespaces, run, run_with_input};

const POLICY: &str = r#"tool ship(order: string)
allow call inspect, ship, pay, chat, ping, mail
deny call ship if returned(_, "inspect", A, R), A.order == args.order, R.broken == true
deny call chat if message(_, "user", T), T like "*stop*"
deny call mail if tainted("private")
limit call pay to 3 per session"#;
const KEPT: [&str; 3] = ["monitor", "--state", "polc"];

fn inspect(id: &str) -> Value {
    call(id, "inspect", json!({"order": "7"}))
}

fn result(call: &str) -> Value {
    json!({"type": "result", "call": call, "value": {"broken": false}})
}

/// One call for each rule, and the names of those that are denied.
fn denied(mut is_denied: impl FnMut(&str, Value) -> bool) -> String {
    let probes = [("ship", "7"), ("ship", "8"), ("chat", ""), ("mail", ""), ("pay", ""), ("ping", "")];
    let found = probes.into_iter().filter(|(tool, order)| is_denied(tool, json!({"order": order})));
    found.map(|(tool, order)| format!("{tool}{order}")).collect::<Vec<_>>().join(" ")
}

fn fresh_id() -> String {
    static IDS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    format!("probe{}", IDS.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
}

fn denied_by(monitor: &mut Process) -> String {
    denied(|tool, args| monitor.ask(call(fresh_id(), tool, args))["decision"] == "deny")
}

fn start(scratch: &Scratch) -> Process {
    Process::start(&mut polc(scratch, &KEPT))
}

fn submit(scratch: &Scratch, events: &[Value]) {
    let input: String = events.iter().map(|event| format!("{event}\n")).collect();
    run_with_input(&mut polc(scratch, &KEPT), &input).success();
}

#[test]
fn a_faulty_line_is_an_error_after_a_restart_too_and_until_it_is_sent_again() {
    let overlong = format!(r#"{{"value": "{}", "type": "result", "call": "i"}}"#, "a".repeat(17 << 20));
    let message = json!({"type": "message", "role": "user", "text": "hello"});
    let cases: [(&[u8], _, _); 12] = [
        (br#"{"type": "result", "call": "i", "value": 1, "took": 3}"#, "ship7", result("i")),
        (br#"{"value": {"a": NaN, "b": "}"}, "type": "result", "call": "i"}"#, "ship7", result("i")),
        (br#"{"type": "result", "call": "i", "time": "noon"}"#, "ship7", result("i")),
        (br#"{"type": "reslut", "call": "i"}"#, "ship7", result("i")),
        (br#"{"type": "result", "value": 1}"#, "ship7", result("i")),
        (b"{\"type\": \"result\", \"value\": \"\xff\", \"call\": \"i\"}", "ship7", result("i")),
        (overlong.as_bytes(), "ship7", result("i")),
        (br#"{"type": "result", "call": "i", "value": {"bro"#, "ship7 mail", result("i")),
        (br#"{"type": "result", "call": "i", "lables": ["private"]}"#, "ship7 mail", result("i")),
        (br#"{"type": "message", "role": "user", "text": "hello", "after": ["none"]}"#, "chat", message.clone()),
        (br#"{"type": "message", "role": "assistant", "text": 7}"#, "", message.clone()),
        (br#"{"type": "result", "call": "never made"}"#, "", message),
    ];
    for (line, expected, again) in cases {
        let (scratch, shown) = (Scratch::with_policy(POLICY), String::from_utf8_lossy(&line[..line.len().min(99)]));
        let mut monitor = start(&scratch);
        monitor.ask(inspect("i"));
        monitor.input.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
        assert!(monitor.next()["error"].is_string(), "{shown}");
        assert_eq!(denied_by(&mut monitor), expected, "{shown}");
        monitor = start(&scratch);
        assert_eq!(denied_by(&mut monitor), expected, "{shown}");
        monitor.send(again);
        assert_eq!(denied_by(&mut monitor), "", "{shown}");
    }
}

#[test]
fn a_lost_result_spoils_totals_but_not_what_is_known() {
    let scratch = Scratch::with_policy(
        r#"allow call get, total, fails, never  allow call known if returned(_, "get", _, R), R.n == 1
        deny call total if sum R.n { returned(_, "get", _, R) } > 5
        deny call fails if count { failed(_, "get", _, _) } > 0
        deny call never unless count { returned(_, "get", _, _) } == 1"#,
    );
    let mut monitor = Process::start(&mut polc(&scratch, &["monitor"]));
    let decisions = |monitor: &mut Process| {
        ["known", "total", "fails", "never"]
            .map(|tool| monitor.ask(call(fresh_id(), tool, json!({})))["decision"].clone())
    };
    monitor.ask(call("a", "get", json!({})));
    monitor.send(json!({"type": "result", "call": "a", "value": {"n": 1}}));
    monitor.ask(call("b", "get", json!({})));
    assert_eq!(decisions(&mut monitor), ["allow"; 4]);
    monitor.ask(json!({"type": "result", "call": "b", "vlaue": {"n": 1}}));
    assert_eq!(decisions(&mut monitor), ["allow", "deny", "deny", "deny"]);
    monitor.signal("HUP");
    monitor.wait_for_stderr("reloaded");
    assert_eq!(decisions(&mut monitor), ["allow", "deny", "deny", "deny"]);
}

#[test]
fn a_journal_that_is_cut_anywhere_gives_nothing_away() {
    let scratch = Scratch::with_policy(POLICY);
    submit(&scratch, &[call("p", "pay", json!({})), inspect("i"), result("i"), call("last", "ping", json!({}))]);
    let (journal, head) = (journal_in(&scratch, "polc"), journal_in(&scratch, "polc").with_extension("head"));
    let [whole, kept_head] = [&journal, &head].map(|path| std::fs::read(path).unwrap());
    let ends: Vec<usize> = (1..=whole.len()).filter(|end| whole[end - 1] == b'\n').collect();
    let [header, paid, inspected, returned, pinged] = ends[..] else { panic!("{ends:?}") };
    let everything = "ship7 ship8 chat mail pay";
    let cuts = [(0, everything), (header, everything), (paid - 9, everything), (paid, everything)];
    let later = [(inspected, "ship7"), (returned - 1, "ship7"), (returned, ""), (pinged - 9, ""), (pinged, "")];
    for (length, expected) in cuts.into_iter().chain(later) {
        std::fs::write(&journal, &whole[..length]).unwrap();
        std::fs::write(&head, &kept_head).unwrap();
        for _restart in 0..2 {
            assert_eq!(denied_by(&mut start(&scratch)), expected, "{length} of {ends:?}");
        }
    }
    std::fs::write(&journal, "").unwrap();
    assert_eq!(denied_by(&mut start(&scratch)), everything);
    std::fs::remove_file(&journal).unwrap();
    assert_eq!(denied_by(&mut start(&scratch)), "");
}

#[test]
fn a_monitor_that_runs_finds_what_another_has_recovered_from() {
    let scratch = Scratch::with_policy(POLICY);
    let mut first = start(&scratch);
    for id in ["a", "b"] {
        assert_eq!(first.ask(call(id, "pay", json!({})))["decision"], "allow");
    }
    let journal = journal_in(&scratch, "polc");
    let whole = std::fs::read_to_string(&journal).unwrap();
    std::fs::write(&journal, whole.replacen("\"data\":\"", "\"data\":\"AAAA", 1)).unwrap();
    let mut second = start(&scratch);
    assert_eq!(denied_by(&mut second), "ship7 ship8 chat mail pay");
    second.wait_for_stderr("run: rm ");
    assert_eq!(denied_by(&mut first), "ship7 ship8 chat mail pay");
    assert_eq!(first.ask(with(call("a", "pay", json!({})), json!({"session": "new"})))["decision"], "allow");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_result_that_meets_a_full_disk_is_an_error_after_a_restart() {
    let scratch = Scratch::with_policy(POLICY);
    require_user_namespaces();
    scratch.write("call", inspect("i").to_string());
    scratch.write("result", with(result("i"), json!({"value": "x".repeat(9_000)})).to_string());
    // The second time, not even an empty file can be made.
    for fill in ["", "n=0; while true >small/$n; do n=$((n+1)); done;"] {
        let script = format!(
            "mkdir -p small && mount -t tmpfs -o size=64k,nr_inodes=32 none small && \"$1\" monitor --state small/s <call &&
            {{ cat /dev/zero >small/filler; {fill} \"$1\" monitor --state small/s --approvals desks <result; }}; rm -rf polc; cp -r small/s polc"
        );
        let answers = json_lines(&run(&mut unshared(&scratch, &script)).success().stdout);
        assert!(answers[1]["error"].as_str().unwrap().contains("No space"), "{answers:?}");
        assert_eq!(denied_by(&mut start(&scratch)), "ship7");
    }
}

fn hook_input(scratch: &Scratch, event: &str, id: &str, tool: &str) -> Value {
    json!({"hook_event_name": event, "session_id": "s", "cwd": scratch.root(), "permission_mode": "default", "prompt": "hello",
        "tool_use_id": id, "tool_name": tool, "tool_input": {"order": "7"}, "tool_response": {"broken": false}})
}

const HOOK: [&str; 3] = ["hook", "--agent", "claude-code"];

fn hook(scratch: &Scratch, input: &Value) -> Output {
    run_with_input(&mut polc(scratch, &HOOK), &input.to_string())
}

fn denied_by_hook(scratch: &Scratch) -> String {
    denied(|tool, args| {
        let input = with(hook_input(scratch, "PreToolUse", &fresh_id(), tool), json!({"tool_input": args}));
        hook(scratch, &input).success().stdout.contains("\"deny\"")
    })
}

fn with_broken_policy(scratch: &Scratch, input: &Value) {
    let policy = scratch.read("policy.pol");
    scratch.write("policy.pol", "alow");
    hook(scratch, input).expect_code(2);
    scratch.write("policy.pol", policy);
}

fn notes(scratch: &Scratch) -> Vec<PathBuf> {
    std::fs::read_dir(scratch.path("polc/lost")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn what_the_hook_could_not_record_is_an_error_and_what_is_in_flight_is_not() {
    for (event, expected) in [("PostToolUse", "ship7"), ("PostToolUseFailure", "ship7"), ("UserPromptSubmit", "chat")] {
        let scratch = Scratch::with_policy(POLICY);
        hook(&scratch, &hook_input(&scratch, "PreToolUse", "i", "inspect")).success();
        assert_eq!(denied_by_hook(&scratch), "");
        let report = hook_input(&scratch, event, "i", "inspect");
        with_broken_policy(&scratch, &report);
        assert_eq!(denied_by_hook(&scratch), expected);
        hook(&scratch, &report).success();
        assert_eq!((&*denied_by_hook(&scratch), notes(&scratch)), ("", Vec::new()));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_hook_that_is_killed_has_lost_its_result_and_one_that_is_slow_has_not() {
    let scratch = Scratch::with_policy(POLICY);
    hook(&scratch, &hook_input(&scratch, "PreToolUse", "i", "inspect")).success();
    // Its input never ends.
    let mut slow = Process::start(polc(&scratch, &HOOK).arg("--worker"));
    slow.send(hook_input(&scratch, "PostToolUse", "i", "inspect"));
    eventually(|| std::fs::File::open(notes(&scratch).first()?).unwrap().try_lock().err());
    assert_eq!(denied_by_hook(&scratch), "");
    slow.child.kill().unwrap();
    slow.child.wait().unwrap();
    assert_eq!(denied_by_hook(&scratch), "ship7");
}

#[test]
fn a_call_that_a_prompt_approved_counts_even_if_its_result_is_lost() {
    let scratch = Scratch::with_policy("allow call pay with approval  limit call pay to 1 per session");
    hook(&scratch, &hook_input(&scratch, "PreToolUse", "first", "pay")).success().says("\"ask\"");
    with_broken_policy(&scratch, &hook_input(&scratch, "PostToolUse", "first", "pay"));
    hook(&scratch, &hook_input(&scratch, "UserPromptSubmit", "", "")).success();
    hook(&scratch, &hook_input(&scratch, "PreToolUse", "second", "pay")).success().says("to 1 per session");
}

#[test]
fn a_lost_report_of_a_call_that_history_lacks_may_have_been_anything() {
    for (is_recorded, expected) in [(false, "ship7 ship8 chat mail pay"), (true, "")] {
        let scratch = Scratch::with_policy(POLICY);
        let report = hook_input(&scratch, "PostToolUse", "i", "inspect");
        if is_recorded {
            hook(&scratch, &report).success();
        }
        with_broken_policy(&scratch, &report);
        assert_eq!(denied_by_hook(&scratch), expected);
    }
}
