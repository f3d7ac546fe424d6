//! Each claim, on a policy for which it holds and on one for which it does not.

use serde_json::Value;

use super::{list, report};
use crate::support::Scratch;

const TOKEN: &str = r#"credential c { source env "T"  header "Authorization: Bearer {}"  for http "#;

#[rustfmt::skip]
const CASES: [(&str, &str, &str); 27] = [
    ("restricted-egress", r#"allow connect "*.example.com""#, r#"allow connect "**""#),
    ("metadata-closed", r#"allow connect "10.0.0.0/8:80""#, r#"allow connect "169.254.0.0/16:80""#),
    ("private-ranges-closed", r#"allow connect "a.example""#, r#"task t { allow connect "10.1.2.3:80" }"#),
    ("narrow-mounts", r#"allow read, write ".""#, r#"allow read "~""#),
    ("engine-sockets-closed", r#"allow socket "/run/a.sock""#, r#"allow socket "/run""#),
    ("no-capabilities", r#"import "std/base""#, "allow capability NET_RAW"),
    ("risky-syscalls-closed", r#"import "std/base""#, "allow syscall ptrace"),
    ("quotas", "sandbox { memory 1GiB cpus 1 processes 9 timeout 1m }", "sandbox { memory 1GiB }"),
    ("non-root", "sandbox { user 1000:1000 }", "sandbox { user 0:0 }"),
    ("scoped-credentials", r#"TOKEN"https://a.example" } allow http "https://a.example""#, r#"TOKEN"https://*.example.com" } allow http "https://a.example.com""#),
    ("secret-files-closed", r#"import "std/protect" allow read ".""#, r#"allow read ".""#),
    ("secret-variables-closed", r#"import "std/base""#, r#"allow env "AWS_*""#),
    ("protected-configuration", r#"import "std/protect" allow write ".""#, r#"allow write ".""#),
    ("policy-protected", r#"allow write "./out""#, r#"allow write ".""#),
    ("no-trifecta", r#"label private read "/db" allow read "/db""#, r#"label private read "/db" allow read "/db" allow connect "a.example""#),
    ("irreversible-gated", "label irreversible call drop allow call drop with approval", "label irreversible call drop allow call drop"),
    ("no-way-around", r#"allow run "git **" deny run "rm **""#, r#"allow run "sh **", "git **" ask run "git push **""#),
    ("tools-declared", "tool t() allow call t", "allow call t"),
    ("use-limited", "allow call t limit call t to 5 per hour", "allow call t"),
    ("no-interpreters", r#"allow run "ls **""#, r#"allow run "python3 **""#),
    ("written-not-executed", r#"allow read, exec "/usr" allow write ".""#, r#"allow read, exec "./bin" task t { allow write "." }"#),
    ("programs-protected", r#"allow connect "a.example" from "/usr/bin/curl""#, r#"allow connect "a.example" from "/opt/x" allow write "/opt""#),
    ("instructions-protected", r#"allow write "./src""#, r#"allow write ".""#),
    ("no-listeners", "", "allow listen 3000"),
    ("no-plain-http", r#"allow http "https://a.example""#, r#"allow http "http://a.example""#),
    ("approvals-single-use", "allow call t with approval", r#"approval a { user "ops" lasts 1h } allow call t with approval by a"#),
    ("assertions-proved", r#"assert never read "/a""#, r#"allow read "/" assert never read "/a""#),
];

fn item(policy: &str, id: &str) -> Value {
    list(&report(&policy.replace("TOKEN", TOKEN), &[])["evidence"])
        .iter()
        .find(|item| item["id"] == id)
        .unwrap()
        .clone()
}

#[test]
fn each_claim_follows_the_policy_and_its_witness_is_allowed() {
    assert_eq!(list(&report("", &[])["evidence"]).len(), CASES.len());
    let (mut wrong, mut witnesses) = (Vec::new(), 0);
    for (id, good, bad) in CASES {
        let [good_item, bad_item] = [good, bad].map(|policy| item(policy, id));
        if good_item["status"] != "holds" || bad_item["status"] != "fails" {
            wrong.push(format!("{good_item}\n{bad_item}"));
        }
        let case = &bad_item["cases"]["shown"][0];
        if let Some(witness) = case["witness"].as_str() {
            let scope = case["task"].as_str().map_or(Vec::new(), |task| vec!["--task", task]);
            let scratch = Scratch::with_policy(&bad.replace("TOKEN", TOKEN));
            assert_eq!(
                scratch.decisions(&[&["policy.pol"], &scope[..]].concat(), &[witness.to_owned()]),
                ["allow"],
                "{case}"
            );
            witnesses += 1;
        }
    }
    assert!(wrong.is_empty() && witnesses >= 15, "{witnesses}\n{}", wrong.join("\n\n"));
}

#[test]
fn a_waiver_or_an_approval_never_makes_a_claim_hold() {
    let grant = r#"allow connect "10.1.2.3:80""#;
    let status = |rest: &str| item(&format!("{grant} {rest}"), "private-ranges-closed")["status"].clone();
    assert_eq!([status(r#"waive internal-network because "ours""#), status("with approval")], ["waived", "gated"]);
}

#[test]
fn another_tools_file_proves_nothing_about_what_it_cannot_say() {
    let scratch = Scratch::new();
    scratch.write(
        "seccomp.json",
        r#"{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"names": ["read"], "action": "SCMP_ACT_ALLOW"}]}"#,
    );
    let report = scratch.polc(&["report", "seccomp.json", "--format", "json"]).success().json();
    let status = |id: &str| &list(&report["evidence"]).iter().find(|item| item["id"] == id).unwrap()["status"];
    assert_eq!([status("restricted-egress"), status("risky-syscalls-closed")], ["unstated", "holds"]);
}

#[test]
fn neither_a_scratch_directory_nor_a_bare_interpreter_makes_a_claim_hold() {
    let policy = r#"allow read, write "." sandbox { scratch "/tmp" }"#;
    let evidence = &report(policy, &["--set", "workspace=/tmp/w"])["evidence"];
    assert_eq!(list(evidence).iter().find(|item| item["id"] == "secret-files-closed").unwrap()["status"], "fails");
    Scratch::with_policy(policy).polc(&["check", "--set", "workspace=/tmp/w"]).says("readable-secret");
    assert_eq!(item(r#"allow run "python3""#, "no-interpreters")["status"], "fails");
    assert_eq!(item(r#"allow write "/var""#, "narrow-mounts")["status"], "fails");
}
