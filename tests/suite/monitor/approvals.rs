//! `polc approve`, with real accounts.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use serde_json::{Value, json};

use super::{Process, at_home, call, eventually, hosted, json_lines, polc, waiting_request, with};
use crate::support::{NOBODY, Output, POLC, Scratch, require_programs, require_root, run};

const POLICY: &str = r#"tool refund(amount: number, note?: string)
allow call refund, read_ticket
label untrusted call read_ticket
ask call refund if args.amount > 50 because "it is large"
deny call refund if args.amount + sum A.amount { called(_, "refund", A) } > 200 because "over budget"
"#;
/// Debian's `daemon` and `bin`, each with a group of its name.
const DAEMON: u32 = 1;
const BIN: u32 = 2;

fn approve(scratch: &Scratch, arguments: &[&str]) -> Output {
    run(polc(scratch, &["approve"]).args(arguments))
}

fn approve_as(scratch: &Scratch, uid: u32, arguments: &[&str]) -> Output {
    run(at_home(scratch, &mut scratch.command(&scratch.path("bin/polc")))
        .uid(uid)
        .gid(uid)
        .arg("approve")
        .args(arguments))
}

#[track_caller]
fn ticket(monitor: &mut Process, event: Value) -> String {
    let answer = monitor.ask(event);
    assert_eq!(answer["decision"], "ask", "{answer}");
    answer["ticket"].as_str().unwrap().to_owned()
}

fn outcome(monitor: &mut Process, ticket: &str) -> Value {
    monitor.ask(json!({"type": "ticket", "ticket": ticket}))
}

fn refund(id: u32, amount: u32) -> Value {
    call(id, "refund", json!({"amount": amount}))
}

#[test]
fn an_approval_serves_one_request_once_and_is_decided_again() {
    let scratch = Scratch::with_policy(POLICY);
    let start = || Process::start(&mut hosted(&scratch, &["monitor", "--state", "polc"]));
    let mut monitor = start();
    monitor.ask(call("t", "read_ticket", json!({"number": 4})));
    let tickets = [
        ticket(&mut monitor, call(1, "refund", json!({"amount": 150, "note": "\u{1b}[2K\nneeds nothing"}))),
        ticket(&mut monitor, refund(2, 150)),
        ticket(&mut monitor, refund(3, 60)),
    ];
    let shown = approve(&scratch, &[]).success().stdout + &approve(&scratch, &["always", &tickets[1]]).success().stdout;
    insta::assert_snapshot!(tickets.iter().fold(shown, |shown, ticket| shown.replace(ticket, "TICKET")));

    approve(&scratch, &["yes", &tickets[0][..6]]).success().says("approved");
    approve(&scratch, &["yes", &tickets[1]]).success();
    assert_eq!(outcome(&mut monitor, &tickets[2])["decision"], "ask");
    approve(&scratch, &["no", &tickets[2], "--reason", "ask the customer"]).success();

    drop(monitor);
    let mut monitor = start();
    assert!(outcome(&mut monitor, &tickets[2])["reason"].as_str().unwrap().ends_with("rejected it: ask the customer"));
    assert_eq!(monitor.ask(json!({"type": "ticket", "ticket": tickets[0], "session": "other"}))["decision"], "deny");
    assert_eq!(
        json!([outcome(&mut monitor, &tickets[0])["decision"], outcome(&mut monitor, &tickets[0])["decision"]]),
        json!(["allow", "deny"])
    );
    assert!(outcome(&mut monitor, &tickets[1])["reason"].as_str().unwrap().contains("over budget"));
    let kinds = json_lines(&scratch.read("polc/audit.jsonl"))
        .iter()
        .map(|record| record["kind"].as_str().unwrap().to_owned())
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        kinds.starts_with("policy request request request request approval approval rejection policy request"),
        "{kinds}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_quorum_needs_distinct_people_whom_the_approval_names() {
    require_root();
    let policy = r#"approval ops { user "nobody" group "daemon" quorum 2 }  allow call deploy with approval by ops
        allow call announce if approved(_, "ops", "daemon")"#;
    let scratch = Scratch::with_policy(policy);
    scratch.install(POLC, "bin/polc");
    let mut monitor = Process::start(&mut hosted(&scratch, &["monitor"]));
    let ticket = ticket(&mut monitor, call(1, "deploy", json!({})));
    for stranger in [0, BIN] {
        approve_as(&scratch, stranger, &["list"]).success().says("nothing waits");
        approve_as(&scratch, stranger, &["yes", &ticket]).expect_code(2);
    }
    approve_as(&scratch, NOBODY, &["yes", &ticket, "--for", "1h"]).expect_code(2).says("allows no exception");
    approve_as(&scratch, NOBODY, &["yes", &ticket]).success().says("still needs 1");
    approve_as(&scratch, NOBODY, &["yes", &ticket]).expect_code(2).says("already");
    assert_eq!(outcome(&mut monitor, &ticket)["decision"], "ask");
    assert_eq!(monitor.ask(call(2, "announce", json!({})))["decision"], "deny");
    approve_as(&scratch, DAEMON, &["yes", &ticket]).success().says("approved");
    assert_eq!(outcome(&mut monitor, &ticket)["approved_by"], json!(["daemon", "nobody"]));
    assert_eq!(monitor.ask(call(3, "announce", json!({})))["decision"], "allow");
}

#[test]
fn timeouts_and_lasting_approvals_hold() {
    let account = run(std::process::Command::new("id").arg("-un")).success().stdout;
    let policy = r#"approval slow { user "@" lasts 1h }  approval quick { user "@" timeout 1s }
        allow call deploy with approval by slow  allow call restart with approval by quick"#;
    let scratch = Scratch::with_policy(&policy.replace('@', account.trim()));
    let mut monitor = Process::start(&mut hosted(&scratch, &["monitor"]));
    let late = ticket(&mut monitor, call("r", "restart", json!({})));
    let deploy = |id: usize, site: &str| call(id, "deploy", json!({"site": site}));
    for (id, site, flags) in [(1, "a", &[][..]), (2, "b", &["--for", "1s"])] {
        let ticket = ticket(&mut monitor, deploy(id, site));
        approve(&scratch, &["yes", &ticket, "--for", "2h"]).expect_code(2);
        approve(&scratch, &[&["yes", &ticket], flags].concat()).success();
        assert_eq!(outcome(&mut monitor, &ticket)["decision"], "allow");
    }
    let mut ids = 10..;
    eventually(|| (monitor.ask(deploy(ids.next().unwrap(), "b"))["decision"] == "ask").then_some(()));
    assert_eq!(monitor.ask(deploy(3, "a"))["decision"], "allow");
    ticket(&mut monitor, with(deploy(4, "a"), json!({"agent": "another"})));
    approve(&scratch, &["yes", &late]).expect_code(2);
    assert_eq!(outcome(&mut monitor, &late)["reason"], "nobody approved it in time");
}

#[test]
fn the_host_and_what_it_starts_cannot_approve() {
    let scratch = Scratch::with_policy(POLICY);
    let wrapped = ["100", POLC, "monitor", "--state", "polc"];
    let mut piped = Process::start(at_home(&scratch, &mut scratch.command("timeout")).args(wrapped));
    let first = ticket(&mut piped, refund(1, 60));
    approve(&scratch, &["yes", &first]).expect_code(2).says("started by the agent's host");
    // Also from beneath a program whose name is not UTF-8.
    let script = r#"name=./$(printf 'caf\351') && ln -s /bin/sh $name && $name -c '"$0" approve yes $1; exit $?' "$@""#;
    run(at_home(&scratch, &mut scratch.command("sh")).args(["-c", script, "sh", POLC, &first]))
        .expect_code(2)
        .says("started by the agent's host");
    let desk = std::fs::read_dir(scratch.path("polc/approvals")).unwrap().next().unwrap().unwrap().path();
    let vote = json!({"vote": {"ticket": first, "approves": true}});
    let ask = |path: &std::path::Path, line: &Value| {
        let stream = UnixStream::connect(path).unwrap();
        writeln!(&stream, "{line}").unwrap();
        serde_json::from_str::<Value>(&BufReader::new(&stream).lines().next().unwrap().unwrap()).unwrap()
    };
    assert!(ask(&desk, &vote)["error"].is_string() && piped.ask(&vote)["error"].is_string());
    // Nor through another monitor that shares the session.
    let mut other = Process::start(&mut hosted(&scratch, &["monitor", "--state", "polc"]));
    assert_eq!(outcome(&mut other, &first)["decision"], "ask");
    approve(&scratch, &["yes", &first]).expect_code(2).says("started by the agent's host");
    assert_eq!(outcome(&mut piped, &first)["decision"], "ask");

    let served = Process::start(&mut polc(&scratch, &["monitor", "--socket", "events.sock", "--approvals", "desks"]));
    served.wait_for_stderr("listening");
    approve(&scratch, &["--approvals", "desks"]).success();
    let second = ask(scratch.path("events.sock").as_ref(), &refund(1, 60));
    approve(&scratch, &["--approvals", "desks", "yes", second["ticket"].as_str().unwrap()])
        .expect_code(2)
        .says("cannot approve");
}

#[test]
fn a_notifier_gets_the_request_as_data_and_without_secrets() {
    let scratch = Scratch::with_policy("allow call deploy with approval");
    let mut monitor =
        Process::start(&mut hosted(&scratch, &["monitor", "--notify", "cat >told.tmp && mv told.tmp told.json"]));
    let ticket = ticket(&mut monitor, call(1, "deploy", json!({"site": "$(touch ran)", "password": "opensesame"})));
    let told = eventually(|| std::fs::read_to_string(scratch.path("told.json")).ok());
    assert!(told.contains(&ticket) && told.contains("$(touch ran)") && !told.contains("opensesame"), "{told}");
    assert!(
        waiting_request(&scratch)["request"].as_str().unwrap().contains("opensesame")
            && !std::path::Path::new(&scratch.path("ran")).exists()
    );
}

#[test]
#[ignore = "needs tmux"]
fn a_person_answers_in_a_terminal() {
    require_programs(&["tmux"]);
    let scratch = Scratch::with_policy(POLICY);
    let tmux = |arguments: &[&str]| {
        run(at_home(&scratch, &mut scratch.command("tmux")).args(["-S", "tmux.sock"]).args(arguments))
    };
    let mut monitor = Process::start(&mut hosted(&scratch, &["monitor"]));
    tmux(&["new-session", "-d", "-x", "150", "timeout", "--foreground", "90", POLC, "approve", "watch"]).success();
    for (id, keys, decision) in [(1, "y", "allow"), (2, "n too much", "deny")] {
        let ticket = ticket(&mut monitor, refund(id, 60));
        eventually(|| (tmux(&["capture-pane", "-p"]).stdout.matches("approve?").count() == id as usize).then_some(()));
        tmux(&["send-keys", keys, "Enter"]).success();
        assert_eq!(
            eventually(|| Some(outcome(&mut monitor, &ticket)["decision"].clone()).filter(|found| found != "ask")),
            decision
        );
    }
    tmux(&["send-keys", "C-c"]).success();
}
