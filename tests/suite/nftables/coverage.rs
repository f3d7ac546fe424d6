//! The target's coverage entry for each rule, and the options that it refuses.

use super::{Built, try_build};

const GATE: &[&str] = &["--gate", "192.0.2.1:3128"];
const UID: &[&str] = &["--uid", "1000"];

#[track_caller]
fn assert_statuses(policy: &str, flags: &[&str], expected: &[&str]) {
    assert_eq!(Built::new(policy, flags).statuses("connect"), expected, "{policy}");
}

#[test]
fn names_and_programs_need_the_gate() {
    let policy = r#"
        allow connect "192.0.2.0/24:5432"
        allow connect "**.example.org"
        allow connect "db.example:5432" at "198.51.100.0/24"
        allow connect "198.51.100.7:22" from "/usr/bin/git"
        allow connect "pay.example" with approval
        deny connect "bad.example.org:443"
        deny connect "192.0.2.9""#;
    let alone = Built::new(policy, &[]);
    assert_eq!(alone.statuses("connect"), ["exact", "stricter", "stricter", "stricter", "stricter", "exact", "exact"]);
    assert!(alone.warnings()[0].as_str().unwrap().contains("policy.pol:3 and 3 more"));
    assert!(!alone.ruleset.contains("198.51.100"));

    let gated = Built::new(policy, GATE);
    assert_eq!(gated.statuses("connect"), [&["exact"][..], &["elsewhere"; 5], &["exact"]].concat());
    assert!(gated.warnings().is_empty());
}

#[test]
fn a_name_whose_every_address_is_granted_needs_no_gate() {
    let built = Built::new("allow connect \"192.0.2.0/24\"\nallow connect \"a.example\" at \"192.0.2.0/25\"", &[]);
    assert_eq!(built.statuses("connect"), ["exact", "exact"]);
    assert!(built.warnings().is_empty());
}

#[test]
fn only_an_account_shares_the_hosts_loopback() {
    for policy in ["allow connect \"localhost:3000\"", "allow connect \"127.0.0.1:3000\"", "allow connect \"**\""] {
        assert_statuses(policy, UID, &["exact"]);
        for flags in [&[], GATE, &["--iface", "veth0"]] {
            assert_statuses(policy, flags, &["stricter"]);
        }
    }
    assert_statuses("allow connect \"**\"\ndeny connect \"localhost\"", &[], &["exact", "exact"]);
}

#[test]
fn a_grant_is_exact_only_if_all_that_it_allows_passes() {
    let cases = [
        ("deny connect \"192.0.2.1\"", ["exact", "exact"]),
        ("ask connect \"192.0.2.1\"", ["exact", "stricter"]),
        ("deny connect \"192.0.2.1\" if tainted(\"private\")", ["stricter", "stricter"]),
        ("deny connect \"192.0.2.1:80\" if tainted(\"private\")", ["exact", "stricter"]),
        ("limit connect \"192.0.2.1\" to 5 per minute", ["stricter", "stricter"]),
        ("deny connect \"192.0.2.1\" except \"a.example\"", ["exact", "stricter"]),
    ];
    for (restriction, expected) in cases {
        assert_statuses(&format!("allow connect \"192.0.2.0/24\"\n{restriction}"), &[], &expected);
    }
}

#[test]
fn a_closed_name_at_an_open_address_is_a_gap() {
    let policies = [
        "allow connect \"**\"\ndeny connect \"evil.example\"",
        "allow connect \"192.0.2.0/24:5432\"\ndeny connect \"evil.example\"",
        "allow connect \"192.0.2.0/24\", \"evil.example\"\nask connect \"evil.example\"",
        "allow connect \"192.0.2.0/24\"\ndeny http POST \"https://evil.example/upload\"",
        "allow connect \"192.0.2.0/24\"\nlimit http \"https://evil.example\" to 5 per minute",
        "allow connect \"**\" except \"evil.example\"",
    ];
    for (policy, flags) in policies.iter().flat_map(|policy| [(policy, UID), (policy, GATE)]) {
        try_build(policy, flags).expect_code(1).says("evil.example").says("--gate");
        let built = Built::new(policy, &[flags, &["--accept-gaps"]].concat());
        let (_, gap) = built.verdicts("connect").last().unwrap();
        assert_eq!(gap["status"], "gap", "{policy}");
        let witness = gap["witness"].as_str().unwrap().to_owned();
        assert!(witness.starts_with("connect \"evil.example:"), "{witness}");
        assert_ne!(built.scratch.decisions(&["policy.pol"], &[witness]), ["allow"]);

        let waived = |name| format!("{policy}\nwaive gap nftables connect \"{name}\" because \"it has no address\"");
        try_build(&waived("evil.example"), flags).success();
        try_build(&waived("other.example"), flags).expect_code(1);
    }
}

#[test]
fn everyday_policies_have_no_gap() {
    let policies = [
        "import \"std/base\"\nallow connect \"api.anthropic.com\"\nallow http GET \"https://docs.example.org/manual/**\"",
        "import \"std/protect\"\nallow connect \"**\"\nallow udp \"192.0.2.53:53\"",
        "allow connect \"**\" except \"localhost\", \"198.51.100.0/24\"",
        "allow connect \"192.0.2.0/24:5432\", \"*.example.org\"\ndeny connect \"bad.example.org:443\"",
        "allow connect \"192.0.2.0/24\"\nallow connect \"*.example.org\" except \"bad.example.org\"",
        "allow connect \"192.0.2.0/24\"\nallow connect \"**\" with approval",
        "allow connect \"192.0.2.0/24\"\ndeny connect \"*.example.org\" except \"*.example.org:443\"",
    ];
    for policy in policies {
        try_build(policy, &[]).success();
        try_build(policy, UID).success();
    }
}

#[test]
fn only_the_chosen_scope_is_compiled() {
    let policy = "task a { allow udp \"192.0.2.1:53\" }\ntask b { allow udp \"192.0.2.2:53\" }";
    let ruleset = Built::new(policy, &["--task", "b"]).ruleset;
    assert!(ruleset.contains("192.0.2.2 . 53") && !ruleset.contains("192.0.2.1"));
}

#[test]
fn options_that_make_no_sense_are_refused() {
    let refused = |flags: &[&str], why| drop(try_build("version 1", flags).expect_code(2).says(why));
    refused(&["--uid", "1000", "--iface", "veth0"], "--iface");
    refused(&["--hook", "forward"], "--iface");
    refused(&["--uid", "4294967295"], "no account");
    refused(&["--iface", "lo"], "loopback");
    refused(&["--gate", "0.0.0.0:3128"], "can connect to");
    refused(&["--gate", "192.0.2.1:0"], "can connect to");
    refused(&["--iface", "veth0", "--gate", "[::ffff:127.0.0.1]:3128"], "cannot be reached");
    for name in ["", ".", "veth*", "a\" accept", "a b", "a;b", "a\nb", "$x", "a\\", "a/b", "é", "sixteen-letters0"] {
        refused(&["--iface", name], "not the name of one interface");
    }
}

#[test]
fn a_capability_that_gets_around_the_ruleset_is_warned_of() {
    for (capability, is_warned_of) in [("NET_ADMIN", true), ("NET_RAW", true), ("NET_BIND_SERVICE", false)] {
        let scratch = crate::support::Scratch::with_policy(&format!("allow capability {capability}"));
        let summary = scratch.polc(&["build", "--target", "nftables"]).success().stdout;
        assert_eq!(summary.contains("get around the ruleset"), is_warned_of, "{summary}");
    }
}
