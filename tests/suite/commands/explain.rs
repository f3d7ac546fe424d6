use serde_json::json;

use crate::support::{POLC, Scratch, run_with_input};

const POLICY: &str = r#"allow read "./src" except "./src/vendor"
allow write "./out"
allow connect "api.example.com"
allow run "git **"
ask run "git push **" by ops because "a push is public"
approval ops { group "ops" }
tool refund(amount: number)
allow call refund if args.amount < 100
deny syscall ptrace with kill
task deploy { allow read "./keys" }
"#;

#[test]
fn an_answer_comes_with_its_rules_and_a_default_denial_with_a_way_forward() {
    let requests = r#"read "./src/main.rs"
read "./src/vendor/a"
read "./out/a"
read "./keys"
read "./srv/[a]"
connect "api.example.com:80"
run "git status && git -C . push"
run "git log | head > log"
run "cat $A"
call refund {"amount": 500}
call refund {"amount": "5"}
syscall ptrace
"#;
    let answers = run_with_input(Scratch::with_policy(POLICY).command(POLC).args(["explain", "-"]), requests).success();
    insta::assert_snapshot!(format!("{POLICY}\n{}", answers.stdout));
}

#[test]
fn the_suggested_line_allows_the_request() {
    for request in [
        r#"read "~/a*/${b}/{c,d}""#,
        r#"connect "db.example:5432" at "10.0.0.1" from "/usr/bin/psql""#,
        r#"connect "[2001:db8::1]:22""#,
        r#"http POST "http://a.example:8080/x*/%7Ey?q=1""#,
        r#"run "printf '%s *' '${a}' > 'out file'""#,
        r#"call "mcp server[1]""#,
        r#"call "deny""#,
        "syscall bpf(1)",
        "listen 80",
    ] {
        let scratch = Scratch::with_policy("");
        let answer = scratch.polc(&["explain", "--format", "json", request]).success().json();
        assert_eq!(answer["decision"], "deny");
        scratch.write("policy.pol", answer["suggestion"].as_str().unwrap());
        assert_eq!(scratch.decisions(&[], &[request.to_owned()]), ["allow"], "{answer}");
    }
}

#[test]
fn json_names_the_rules() {
    let answer = Scratch::with_policy(POLICY)
        .polc(&["explain", "policy.pol", "run \"git push\"", "--format", "json"])
        .success()
        .json();
    assert_eq!(answer["request"], "run \"git push\"");
    assert_eq!(answer["decision"], "ask");
    assert_eq!(answer["approvals"], json!(["ops"]));
    assert_eq!(
        answer["rules"][0],
        json!({"file": "policy.pol", "line": 5, "because": "a push is public", "effect": "ask"})
    );
}

#[test]
fn a_request_may_lose_its_quotes_to_the_shell() {
    let scratch = Scratch::with_policy(POLICY);
    scratch.polc(&["explain", "read", "src/a b"]).success().says("allow read \"/workspace/src/a b\"");
    scratch
        .polc(&["explain", "policy.pol", "http", "GET", "https://api.example.com/", "at", "10.0.0.1"])
        .success()
        .says("deny http");
    scratch.polc(&["explain", "call", "refund", "{\"amount\": 5}"]).success().says("allow call");
    scratch.polc(&["explain", "policy.pol"]).expect_code(2).says("a request is missing");
}

#[test]
fn options_choose_the_scope_the_params_and_the_time() {
    let scratch = Scratch::with_policy(&format!("{POLICY} allow call t if now < time(\"2000-01-01\")"));
    let decision = |options: &[&str], request: &str| scratch.decisions(options, &[request.to_owned()]).remove(0);
    assert_eq!(decision(&["--task", "deploy"], "read \"./keys\""), "allow");
    assert_eq!(decision(&["--set", "workspace=/w"], "read \"/w/src\""), "allow");
    assert_eq!(decision(&["--set", "workspace=/w"], "read \"/workspace/src\""), "deny");
    assert_eq!([decision(&["--now", "1999-12-31"], "call t"), decision(&[], "call t")], ["allow", "deny"]);
    scratch.polc(&["explain", "--task", "delpoy", "read", "a"]).expect_code(2).says("did you mean `deploy`");
}

#[test]
fn a_line_that_is_no_request_is_denied_and_the_rest_are_answered() {
    let scratch = Scratch::with_policy(POLICY);
    let input = format!("raed \"a\"\r\n\r\n# a comment\nread \"{}\"\nread \"./src\"", "a".repeat(2 << 20));
    let answers = run_with_input(scratch.command(POLC).args(["explain", "--format", "json", "-"]), &input)
        .expect_code(2)
        .says("line 1")
        .says("limit");
    let decisions: Vec<_> = answers
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["decision"].clone())
        .collect();
    assert_eq!(decisions, ["deny", "deny", "allow"]);
}
