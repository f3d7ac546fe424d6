//! `monitor.json`, checked against the commands that take it in place of the policy.

use crate::support::{POLC, Scratch, repository, run_with_input};

const REQUESTS: &str = r#"read "/data/a"
read "/usr/bin/sh"
read "~/.ssh/id"
connect "api.example.com:443"
call refund {"amount": 500}
call refund {"amount": "5"}
run "git push"
write "./out/a"
"#;

fn answers(scratch: &Scratch, arguments: &[&str]) -> String {
    run_with_input(scratch.command(POLC).args(["explain", "--format", "json"]).args(arguments).arg("-"), REQUESTS)
        .success()
        .stdout
}

fn project() -> Scratch {
    let scratch = Scratch::with_policy(
        "import \"std/base\" import \"std/protect\"\nimport \"./team/net.yaml\"\nparam data = \"/srv\"\nallow read \"${data}\"\n
tool refund(amount: number)\nallow call refund\nask call refund\n  if args.amount > 100 because \"${args.amount} is a lot\"
task ship {\n  # A comment\n  allow write \"./out\"\n}\n",
    );
    scratch.write(
        "team/net.yaml",
        "network:\n  egress:\n    allow: [api.example.com]\nrules: |\n  allow run \"git **\"\n",
    );
    scratch
}

#[test]
fn it_answers_as_the_policy_does_without_any_other_file() {
    let scratch = project();
    let options = ["--set", "data=/data", "--task", "ship"];
    let expected = answers(&scratch, &[&["policy.pol"], &options[..]].concat());
    assert_eq!(expected.matches("\"decision\":\"allow\"").count(), 5);
    scratch.polc(&[&["build", "--target", "monitor"], &options[..]].concat()).success();

    let elsewhere = Scratch::new();
    elsewhere.write("monitor.json", scratch.read("polc-out/monitor.json"));
    assert_eq!(answers(&elsewhere, &["monitor.json"]), expected);
    elsewhere.polc(&["build", "monitor.json", "--target", "monitor"]).success();
    assert_eq!(answers(&elsewhere, &["polc-out/monitor.json"]), expected);
}

#[test]
fn version_1_still_opens() {
    let stored = repository().join("tests/stored/monitor-1.json");
    let requests = [
        "call refund {\"amount\": 5}",
        "call refund {\"amount\": 500}",
        "read \"/data/a\"",
        "read \"/srv\"",
        "connect \"api.example.com:443\"",
    ];
    assert_eq!(
        Scratch::new().decisions(&[stored.to_str().unwrap()], &requests.map(str::to_owned)),
        ["allow", "ask", "allow", "deny", "allow"]
    );
}

#[test]
fn a_damaged_or_newer_file_is_refused() {
    let scratch = project();
    scratch.polc(&["build", "--target", "monitor"]).success();
    let built = scratch.read("polc-out/monitor.json");
    for (text, cause) in [
        (built.replace("\"polc_monitor\": 1", "\"polc_monitor\": 2"), "version 2"),
        (built.replace("\"line\": 3", "\"line\": 99999999999"), "no file has a line"),
        (built.replace("\"std/base\": 1", "\"std/base\": 99"), "missing"),
        (built.replace("\"wording\"", "\"wordng\""), "wordng"),
        (built[..built.len() / 2].to_owned(), "error"),
    ] {
        scratch.write("monitor.json", text);
        scratch.polc(&["explain", "monitor.json", "read", "a"]).expect_code(2).says(cause);
    }
}
