use serde_json::json;

use crate::support::Scratch;

#[test]
fn mistakes_are_drawn_with_their_cause_and_a_next_step() {
    let policy = r#"import "./org.pol"
param region = "eu"
tool refund(order: string, amount: number)
allow raed "./src"
allow connect "api.example.com:70000"
deny call refund if args.amuont > 5
deny call refund if Amount > 3
allow read "./b" unles role("a")
"#;
    let scratch = Scratch::with_policy(policy);
    scratch.write("org.pol", "param region = \"us\"\n");
    insta::assert_snapshot!(format!("{policy}\n{}", scratch.polc(&["check"]).expect_code(1).stdout));
}

#[test]
fn a_failed_test_shows_the_rule_that_decided() {
    let policy = "allow read \".\"\ndeny read \"./keys\"\n\ntest \"keys\" {\n  expect allow read \"./keys/a\"\n  expect allow read \"/etc\"\n}\n";
    insta::assert_snapshot!(format!(
        "{policy}\n{}",
        Scratch::with_policy(policy).polc(&["check"]).expect_code(1).stdout
    ));
}

#[test]
fn json_gives_each_diagnostic_its_place() {
    let scratch = Scratch::with_policy("allow read \"é\" test \"t\" { expect allow read \"/a\" }");
    let found = scratch.polc(&["check", "--format", "json"]).expect_code(1).json();
    let keys =
        ["code", "severity", "file", "line", "column", "witness"].map(|key| found["diagnostics"][0][key].clone());
    assert_eq!(json!(keys), json!(["test-failed", "error", "policy.pol", 1, 27, "read \"/a\""]));

    scratch.write("clean.pol", "allow read \"./a\"");
    assert_eq!(scratch.polc(&["check", "clean.pol", "--format", "json"]).success().json(), json!({"diagnostics": []}));
}

#[test]
fn exit_codes_tell_findings_from_failure() {
    let scratch = Scratch::with_policy("param cache = \"/c\" allow read \"${cache}\"");
    scratch.write("broken.pol", "allow");
    scratch.polc(&["check"]).success();
    scratch.polc(&["check", "policy.pol", "broken.pol"]).expect_code(1);
    scratch.polc(&["check", "absent.pol", "broken.pol"]).expect_code(2).says("absent.pol").says("1 error");
    scratch.polc(&["check", "--set", "cahce=/d"]).expect_code(2).says("did you mean `cache`");
    scratch.polc(&["check", "--format", "xml"]).expect_code(2);
    scratch.polc(&["explain", "broken.pol", "read \"a\""]).expect_code(2).says("broken.pol:1");
    scratch.polc(&["build", "broken.pol", "--target", "monitor"]).expect_code(2);
}
