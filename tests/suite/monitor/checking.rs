//! Nothing enforces a policy that fails `polc check`.

use serde_json::json;

use super::{Process, call, polc};
use crate::support::{Scratch, run, run_with_input};

const SOUND: &str = r#"param granted = "look"  allow call "${granted}"
    assert never call pay"#;
const UNSOUND: [&str; 2] = ["--set", "granted=pay"];

#[test]
fn no_command_starts_with_a_failed_assertion() {
    let scratch = Scratch::with_policy(SOUND);
    let start = |command: &[&str], flags: &[&str]| {
        run_with_input(polc(&scratch, &command[..1]).args(flags).args(&command[1..]), "")
    };
    let mcp = ["mcp", "--unconfined", "--", "touch", "started"];
    let settings = ["hook", "--agent", "codex", "--print-settings"];
    for command in [&["monitor"][..], &mcp, &["gate", "--listen", "127.0.0.1:0"], &settings] {
        start(command, &UNSOUND).expect_code(2).says("assertion-failed");
    }
    assert!(!std::path::Path::new(&scratch.path("started")).exists());
    start(&["monitor"], &[]).success();
    start(&settings, &[]).success();

    let mut options = ::polc::monitor::Options::default();
    assert!(::polc::monitor::Monitor::open(scratch.path("policy.pol"), &options).is_ok());
    options.set.push(("granted".to_owned(), "pay".to_owned()));
    let refusal = ::polc::monitor::Monitor::open(scratch.path("policy.pol"), &options).unwrap_err();
    assert!(refusal.to_string().contains("policy.pol:2"), "{refusal}");

    scratch.write("trace.jsonl", call(1, "pay", json!({})).to_string());
    run(polc(&scratch, &["replay", "policy.pol", "trace.jsonl"]).args(UNSOUND)).success();
}

#[test]
fn a_reload_keeps_the_old_policy_if_the_new_one_fails_its_check() {
    let scratch = Scratch::with_policy(SOUND);
    let mut monitor = Process::start(&mut polc(&scratch, &["monitor"]));
    assert_eq!(monitor.ask(call(1, "look", json!({})))["decision"], "allow");
    scratch.write("policy.pol", SOUND.replace("look", "pay"));
    monitor.signal("HUP");
    monitor.wait_for_stderr("keeping the old policy");
    assert_eq!(monitor.ask(call(2, "pay", json!({})))["decision"], "deny");
}

#[test]
fn the_hook_checks_each_policy_and_each_set_of_params_once() {
    let scratch = Scratch::with_policy(SOUND);
    let hook = |id: &str, flags: &[&str]| {
        let input = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": scratch.root(),
            "tool_name": "look", "tool_use_id": id, "tool_input": {}});
        run_with_input(polc(&scratch, &["hook", "--agent", "codex"]).args(flags), &input.to_string())
    };
    let written = || {
        let records = std::fs::read_dir(scratch.path("polc/checked")).unwrap();
        records.map(|record| record.unwrap().metadata().unwrap().modified().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(hook("1", &[]).success().stdout, "");
    let first = written();
    assert_eq!(hook("2", &[]).success().stdout, "");
    hook("3", &UNSOUND).expect_code(2).says("assertion-failed");
    scratch.write("policy.pol", SOUND.replace("look", "pay"));
    hook("4", &[]).expect_code(2).says("assertion-failed");
    assert_eq!((first.len(), first), (1, written()));
}
