//! The audit log, under edits, kills and a full disk.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use serde_json::json;

use super::random_sessions::Dice;
use super::{Process, call, json_lines, polc, unshared, with};
use crate::support::{Scratch, require_programs, require_user_namespaces, run, run_with_input};

const MONITOR: [&str; 3] = ["monitor", "--audit", "log"];

fn logged(policy: &str, events: &[serde_json::Value]) -> Scratch {
    let scratch = Scratch::with_policy(policy);
    let input: String = events.iter().map(|event| format!("{event}\n")).collect();
    run_with_input(polc(&scratch, &MONITOR).env("DEPLOY_KEY", "correct \"horse\" battery"), &input).success();
    scratch
}

#[test]
fn every_edit_removal_and_reordering_is_found() {
    let scratch = logged(
        "allow call a",
        &["a", "b", "a", "b"].iter().enumerate().map(|(id, tool)| call(id, tool, json!({}))).collect::<Vec<_>>(),
    );
    let (whole, head) = (scratch.read("log"), scratch.polc(&["audit", "head", "log"]).success().stdout);
    let verify = |lines: &[&str], flags: &[&str]| {
        scratch.write("copy", lines.join("\n") + "\n");
        scratch.polc(&[&["audit", "verify", "copy"], flags].concat())
    };
    let (lines, kept): (Vec<&str>, _) = (whole.lines().collect(), ["--head", head.trim()]);
    verify(&lines, &kept).success().says("5 records");
    verify(&[&format!("\u{feff}{}", lines.join("\r\n"))], &kept).success();
    for place in 0..lines.len() {
        let edited = lines[place].replace("\"time\":\"2", "\"time\":\"1");
        verify(&[&lines[..place], &[&*edited], &lines[place + 1..]].concat(), &[])
            .expect_code(1)
            .says(&format!("line {}: it has been edited", place + 1));
        verify(&[&lines[..place], &lines[place + 1..]].concat(), &kept).expect_code(1);
        verify(&[&lines[..=place], &lines[place..]].concat(), &[]).expect_code(1);
        let mut swapped = lines.clone();
        swapped.swap(place, (place + 1) % lines.len());
        verify(&swapped, &[]).expect_code(1).says("reordered");
    }
    verify(&lines[..3], &[]).success().says("cannot show");
    verify(&lines[..3], &kept).expect_code(1).says("cut short");
    let rewritten = logged("allow call a", &(0..5).map(|id| call(id, "a", json!({}))).collect::<Vec<_>>()).read("log");
    verify(&rewritten.lines().collect::<Vec<_>>(), &kept).expect_code(1).says("rewritten");

    let shown = |filters: &[&str]| {
        scratch.polc(&[&["audit", "show", "log"], filters].concat()).success().stdout.lines().count()
    };
    assert_eq!(
        [
            shown(&[]),
            shown(&["--decision", "deny"]),
            shown(&["--tool", "a", "--format", "json"]),
            shown(&["--until", "2001-01-01"])
        ],
        [5, 2, 2, 0]
    );
}

#[test]
#[ignore = "needs python3"]
fn the_chain_is_as_the_manual_says() {
    require_programs(&["python3"]);
    let script = "import hashlib, json\nprev = '0' * 64\nfor line in open('log', 'rb'):\n  record = json.loads(line)\n  \
            assert (record['prev'], record['hash']) == (prev, hashlib.sha256(line.rpartition(b',\"hash\":')[0]).hexdigest())\n  prev = record['hash']\nprint(record['seq'])";
    let scratch = logged("allow call a", &[call(1, "a", json!({"hash": ",\"hash\":\"é\u{202e}"}))]);
    assert_eq!(run(scratch.command("python3").args(["-c", script])).success().stdout, "2\n");
}

#[test]
fn secrets_never_reach_the_log() {
    let policy = r#"tool send(text: string, password?: string)
        deny call send because "not ${args.text} ${args.password}"
        allow http GET "https://api.example"
        credential key { source env "DEPLOY_KEY"  header "X-Key: {}"  for http "https://api.example" }"#;
    let body = "0123456789abcdefghijABCDEFGHIJ012345";
    let texts = [
        "ghp_",
        "sk-ant-",
        "xoxb-",
        "Authorization: Bearer ",
        "https://me:$@host.example",
        "curl -d token=",
        "-----BEGIN RSA PRIVATE KEY-----\n",
    ];
    let texts =
        texts.map(|start| if start.contains('$') { start.replace('$', body) } else { format!("{start}{body}") });
    let mut events: Vec<_> =
        (0..).zip(texts).map(|(id, text)| call(id, "send", json!({"text": format!("kept; {text}; kept")}))).collect();
    events.push(call("known", "send", json!({"text": "kept correct \"horse\" battery", "password": "opensesame"})));
    events.push(call(
        "named",
        "login",
        json!({"user": "kept", "credentials": {"pin": "horse"}, "cookies": ["opensesame"]}),
    ));
    events.push(json!({"type": "request", "id": "url", "request": format!("http GET \"https://api.example/kept?api_key={body}\"")}));
    let log = logged(policy, &events).read("log");
    assert!([&body[..12], "horse", "opensesame"].iter().all(|secret| !log.contains(secret)), "{log}");
    assert_eq!(
        json_lines(&log)
            .iter()
            .filter(|record| record["request"]
                .as_str()
                .is_some_and(|it| it.contains("kept") && it.contains("[redacted]")))
            .count(),
        events.len()
    );
}

#[test]
fn two_hundred_kills_of_two_writers_lose_no_acknowledged_record() {
    let scratch = Scratch::with_policy("allow call a");
    let writer = |name: u64| {
        let (dice, mut acknowledged) = (&mut Dice(name), Vec::new());
        for round in 0..100 {
            let mut monitor = Process::start(&mut polc(&scratch, &["monitor", "--state", "kept"]));
            let (mut input, padding) = (monitor.input.take().unwrap(), "x".repeat(dice.below(20_000)));
            let event = move |number| {
                with(
                    call(format!("{name}-{round}-{number}"), "a", json!({"padding": padding})),
                    json!({"session": round.to_string()}),
                )
            };
            let feeder = std::thread::spawn(move || {
                (0..).try_for_each(|number: u64| input.write_all(format!("{}\n", event(number)).as_bytes()))
            });
            acknowledged.extend((round % 10 != 0).then(|| monitor.next()));
            std::thread::sleep(Duration::from_micros(dice.below(5_000) as u64));
            monitor.child.kill().unwrap();
            acknowledged.extend(monitor.lines.iter().filter_map(|line| serde_json::from_str(&line).ok()));
            feeder.join().unwrap().unwrap_err();
        }
        acknowledged
    };
    let acknowledged = std::thread::scope(|threads| {
        [1, 2].map(|name| threads.spawn(move || writer(name))).map(|writer| writer.join().unwrap())
    })
    .concat();
    scratch.polc(&["audit", "verify", "--state", "kept"]).success();
    let records = json_lines(&scratch.polc(&["audit", "show", "--state", "kept", "--format", "json"]).success().stdout);
    let logged: HashSet<&str> = records.iter().filter_map(|record| record["id"].as_str()).collect();
    println!("{} acknowledged, {} logged", acknowledged.len(), logged.len());
    assert!(
        acknowledged.len() >= 180
            && acknowledged
                .iter()
                .all(|answer| answer["decision"] == "allow" && logged.contains(answer["id"].as_str().unwrap()))
    );
}

#[test]
fn an_unfinished_line_is_dropped_but_a_foreign_file_is_left_alone() {
    let scratch = logged("allow call a", &[call(1, "a", json!({}))]);
    let whole = scratch.read("log");
    for (text, records) in [(&whole[..whole.len() - 30], "2 records"), (whole.trim_end(), "3 records")] {
        scratch.write("log", text);
        scratch.polc(&["audit", "verify", "log"]).success();
        scratch.polc(&MONITOR).success();
        scratch.polc(&["audit", "verify", "log"]).success().says(records);
    }
    scratch.write("log", "my notes");
    scratch.polc(&MONITOR).expect_code(2).says("cannot be continued");
    assert_eq!(scratch.read("log"), "my notes");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_is_a_denial() {
    let scratch = Scratch::with_policy("allow call a  limit call a to 1000 per session");
    require_user_namespaces();
    let script =
        "mkdir small && mount -t tmpfs -o size=16k none small && \"$1\" monitor --audit small/log; cp small/log log";
    let input: String = (0..100).map(|id| format!("{}\n", call(id, "a", json!({})))).collect();
    let answers = json_lines(&run_with_input(&mut unshared(&scratch, script), &input).success().stdout);
    let allowed = answers.iter().take_while(|answer| answer["decision"] == "allow").count();
    assert!(
        (1..100).contains(&allowed)
            && answers[allowed..].iter().all(|answer| answer["error"].as_str().unwrap().contains("No space"))
    );
    scratch.polc(&["audit", "verify", "log"]).success();
    assert_eq!(scratch.read("log").matches("\"decision\":\"allow\"").count(), allowed);
}

#[test]
fn a_writer_that_stays_notices_a_move_another_writer_and_an_edit() {
    let scratch = Scratch::with_policy("allow call a");
    let mut monitor = Process::start(&mut polc(&scratch, &MONITOR));
    let mut decide = |id: u32| monitor.ask(call(id, "a", json!({})))["decision"].clone();
    assert_eq!(decide(1), "allow");
    std::fs::rename(scratch.path("log"), scratch.path("old")).unwrap();
    assert_eq!(decide(2), "allow");
    scratch.polc(&MONITOR).success();
    assert_eq!(decide(3), "allow");
    scratch.polc(&["audit", "verify", "old"]).success().says("2 records");
    scratch.polc(&["audit", "verify", "log"]).success().says("3 records");

    scratch.write("log", scratch.read("log").replace("\"id\":\"3\"", "\"id\":\"9\""));
    assert_eq!(decide(4), "deny");
}

#[test]
fn a_credential_that_is_replaced_in_its_file_stays_out_of_the_log() {
    let scratch = Scratch::with_policy(
        r#"allow call a  allow http GET "https://api.example"
        credential key { source file "./key"  header "X-Key: {}"  for http "https://api.example" }"#,
    );
    let workspace = format!("workspace={}", scratch.root());
    let mut monitor = Process::start(polc(&scratch, &MONITOR).args(["--set", &workspace]));
    for secret in ["first of its kind", "another in its place"] {
        scratch.write("key", secret);
        monitor.ask(call(secret.len(), "a", json!({"text": format!("kept {secret}")})));
        assert!(!scratch.read("log").contains(secret));
    }
    assert_eq!(scratch.read("log").matches("kept [redacted]").count(), 2);
}
