//! `polc report`.

mod evidence;
mod hostile;
pub mod hostile_policy;
mod page;

use serde_json::{Value, json};

use crate::support::Scratch;

fn report(policy: &str, flags: &[&str]) -> Value {
    Scratch::with_policy(policy).polc(&[&["report", "--format", "json"], flags].concat()).success().json()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Each row as `ability answer targets`.
fn access(scope: &Value) -> Vec<String> {
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let row = |row: &Value| {
        [&row["ability"], &row["answer"]].into_iter().chain(list(&row["targets"])).map(word).collect::<Vec<_>>()
    };
    list(&scope["access"]).iter().map(|it| row(it).join(" ")).collect()
}

#[test]
fn each_scope_lists_what_gets_through_and_not_what_is_denied() {
    let policy = r#"
        approval ops { group "ops" }
        tool refund(n: int)
        allow read "/db", "/dead"
        deny read "/dead"
        allow call refund
        ask call refund if args.n > 100
        limit call refund to 5 per hour
        task release { allow connect "prod.example" with approval by ops  deny read "/db" }"#;
    let report = report(policy, &[]);
    let [top, release] = list(&report["scopes"]["shown"]) else { panic!("{report:#}") };
    assert_eq!(access(top), ["read allow /db", "run ask-for-some refund"]);
    assert!(top["access"][1]["is_limited"] == true && list(&top["limits"]["shown"]).len() == 1);
    assert_eq!(access(release), ["reach ask prod.example"]);
    assert_eq!(release["withdrawn"], json!([{"verbs": ["read"], "target": "/db"}]));
    assert_eq!(release["approvals"]["shown"][0]["approvers"]["shown"], json!(["group ops"]));
    assert!(report["errors"] == 1 && report["version"] == 1);
}

#[test]
fn targets_stand_side_by_side_with_every_waiver() {
    let policy = r#"allow read, write "."
        deny read, write "./key"
        waive gap wasi because "the key is a test key"
        waive gap srt because "it is not built"
        waive interpreter because "nothing needs this""#;
    let report = report(policy, &["--target", "bwrap,openshell,wasi,firecracker"]);
    let denial = list(&report["coverage"]["statements"]["shown"]).iter().find(|row| row["place"] == "policy.pol:2");
    let statuses = ["openshell", "wasi", "bwrap"].map(|target| &denial.unwrap()["targets"][target]);
    assert_eq!(statuses, ["gap", "waived", "exact"]);
    assert!(report["coverage"]["targets"].to_string().contains("it needs --iface"));
    let needed: Vec<&Value> = list(&report["waivers"]).iter().map(|waiver| &waiver["is_needed"]).collect();
    assert_eq!(json!(needed), json!([true, null, false]));
}

#[test]
fn a_long_policy_gives_a_page_that_says_what_it_leaves_out() {
    let policy: String = (0..2_500).map(|number| format!("allow read \"/srv/{number}\"\n")).collect();
    let page = Scratch::with_policy(&policy).polc(&["report"]).success().says("2350 more, not examined");
    assert!(page.says("The graph is too large").stdout.len() < 100_000);
}
