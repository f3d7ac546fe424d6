//! Restarts, reloads and many clients.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use super::{Process, call, polc, with};
use crate::support::Scratch;

const BUDGET: &str = "allow call pay, look  limit call pay to 3 per session";

fn pay(monitor: &mut Process, id: &str) -> Value {
    monitor.ask(call(id, "pay", json!({})))
}

fn journal(scratch: &Scratch) -> std::path::PathBuf {
    super::journal_in(scratch, "kept")
}

#[test]
fn a_kill_does_not_reset_a_budget() {
    let scratch = Scratch::with_policy(BUDGET);
    let start = || Process::start(&mut polc(&scratch, &["monitor", "--state", "kept"]));
    for id in ["a", "b", "c"] {
        assert_eq!(pay(&mut start(), id)["decision"], "allow");
        std::fs::File::options().append(true).open(journal(&scratch)).unwrap().write_all(b"{\"event\":{\"ev").unwrap();
    }
    assert_eq!(pay(&mut start(), "d")["events"], json!(["a", "b", "c"]));
    assert_eq!(start().ask(with(call("a", "pay", json!({})), json!({"session": "../other"})))["decision"], "allow");
    assert_eq!(pay(&mut Process::start(&mut polc(&scratch, &["monitor"])), "d")["decision"], "allow");
}

#[test]
fn a_damaged_journal_denies() {
    let scratch = Scratch::with_policy(BUDGET);
    let start = || Process::start(&mut polc(&scratch, &["monitor", "--state", "kept"]));
    let mut monitor = start();
    assert_eq!(
        (&pay(&mut monitor, "a")["decision"], &pay(&mut monitor, "b")["decision"]),
        (&json!("allow"), &json!("allow"))
    );
    let whole = std::fs::read_to_string(journal(&scratch)).unwrap();
    std::fs::remove_file(journal(&scratch)).unwrap();
    assert!(pay(&mut monitor, "c")["reason"].as_str().unwrap().contains("history was lost"));
    for (from, to, complaint) in
        [("\"data\"", "\"dat", "history was lost"), ("\"polc_session\":2", "\"polc_session\":3", "version 3")]
    {
        std::fs::write(journal(&scratch), whole.replacen(from, to, 1)).unwrap();
        assert!(pay(&mut start(), "c")["reason"].as_str().unwrap().contains(complaint));
    }
}

#[test]
fn a_reload_keeps_history_and_a_bad_one_keeps_the_policy() {
    for arguments in [&["monitor"][..], &["monitor", "--state", "kept"]] {
        let scratch = Scratch::with_policy(BUDGET);
        let mut monitor = Process::start(&mut polc(&scratch, arguments));
        assert_eq!(monitor.ask(call("l", "look", json!({})))["decision"], "allow");

        scratch.write("policy.pol", "deny call");
        monitor.signal("HUP");
        monitor.wait_for_stderr("keeping the old policy");
        assert_eq!(pay(&mut monitor, "a")["decision"], "allow");

        scratch.write("policy.pol", format!("{BUDGET} label new call look  deny call pay if tainted(\"new\")"));
        monitor.signal("HUP");
        monitor.wait_for_stderr("reloaded");
        assert_eq!(pay(&mut monitor, "b")["events"], json!(["l"]));
    }
}

#[test]
fn clients_of_two_monitors_share_one_budget() {
    let scratch = Scratch::with_policy("allow call pay  limit call pay to 50 per session");
    let serve = |socket| {
        let monitor = Process::start(&mut polc(&scratch, &["monitor", "--state", "kept", "--socket", socket]));
        monitor.wait_for_stderr("listening");
        monitor
    };
    drop(serve("0.sock"));
    let monitors = [serve("0.sock"), serve("1.sock")];
    let _silent = UnixStream::connect(scratch.path("0.sock")).unwrap();
    let allowed = |client: usize| {
        let stream = UnixStream::connect(scratch.path(&format!("{}.sock", client % 2))).unwrap();
        (0..20)
            .for_each(|number| writeln!(&stream, "{}", call(format!("{client}-{number}"), "pay", json!({}))).unwrap());
        BufReader::new(&stream)
            .lines()
            .take(20)
            .filter(|line| line.as_ref().unwrap().contains("\"decision\":\"allow\""))
            .count()
    };
    let total: usize = std::thread::scope(|threads| {
        let clients: Vec<_> = (0..6).map(|client| threads.spawn(move || allowed(client))).collect();
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    assert_eq!(total, 50);
    crate::support::run(&mut polc(&scratch, &["monitor", "--socket", "0.sock"])).expect_code(2).says("cannot listen");
    monitors[0].signal("TERM");
    super::eventually(|| (!std::path::Path::new(&scratch.path("0.sock")).exists()).then_some(()));
    scratch.polc(&["audit", "verify", "--state", "kept"]).success().says("123 records");
}

#[test]
fn a_session_keeps_to_its_task() {
    let scratch = Scratch::with_policy(&format!("{BUDGET}  task a {{ allow call x }}  task b {{ allow call y }}"));
    let start = |task| Process::start(&mut polc(&scratch, &["monitor", "--state", "kept", "--task", task]));
    assert_eq!(pay(&mut start("a"), "1")["decision"], "allow");
    let refused = pay(&mut start("b"), "2");
    assert!(refused["decision"] == "deny" && refused.to_string().contains("began under the task"), "{refused}");
    assert_eq!(start("b").ask(with(call("2", "pay", json!({})), json!({"session": "other"})))["decision"], "allow");
    assert_eq!(pay(&mut start("a"), "2")["decision"], "allow");
}
