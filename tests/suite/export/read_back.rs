//! Random policies, exported and then decided by a reader that shares no code with the export.

use proptest::prelude::*;
use proptest::sample::select;

use super::coverage::{FILES, Tally, file_policies};
use super::{Fixture, ROOTED};
use crate::support::{self, seeded};
use crate::workspace;

const HOSTS: [&str; 5] = ["a.x.example", "b.x.example", "c.a.x.example", "x.example", "y.example"];

fn network_policies() -> impl Strategy<Value = String> {
    let host = || {
        select(&["a.x.example", "b.x.example", "*.x.example", "**.x.example", "{a,b}.x.example", "a*.x.example"][..])
    };
    let connect = (host(), select(&["", "", ":80", ":*", ":{80,443}"][..]))
        .prop_map(|(host, port)| format!("connect \"{host}{}\"", if port.contains('{') { ":80" } else { port }));
    let (methods, paths) = (["", "GET ", "POST ", "GET, HEAD "], ["", "/a", "/a/**", "/*/b", "/**/b"]);
    let http = (select(methods.to_vec()), host(), select(paths.to_vec()))
        .prop_map(|(methods, host, path)| format!("http {methods}\"https://{host}{path}\""));
    let selector = prop_oneof![connect, http];
    let rule = (select(&["allow", "allow", "allow", "deny", "deny", "ask"][..]), selector);
    prop::collection::vec(rule, 1..6).prop_map(|rules| {
        let text: String = rules.iter().map(|(effect, selector)| format!("{effect} {selector}\n")).collect();
        support::buildable(&format!("{text}allow read, write \".\"")).join("\n")
    })
}

fn network_requests() -> Vec<String> {
    let mut requests = Vec::new();
    for host in HOSTS {
        requests.extend([80, 443, 8443].map(|port| format!("connect \"{host}:{port}\" from \"/usr/bin/curl\"")));
        for method in ["GET", "HEAD", "POST"] {
            let urls = ["/", "/a", "/a/b", "/c/b", "/c/d/b"].map(|path| format!("https://{host}{path}"));
            let urls = urls.into_iter().chain([format!("http://{host}/a"), format!("http://{host}:443/a")]);
            requests.extend(urls.map(|url| format!("http {method} \"{url}\" from \"/usr/bin/curl\"")));
        }
    }
    requests
}

fn file_requests() -> Vec<String> {
    workspace::requests(&["read", "write", "delete"], &FILES)
}

fn by_polc(artifact: &'static str) -> impl Fn(&Fixture, &[String]) -> Vec<bool> {
    move |fixture, requests| {
        let [workspace, home] = workspace::settings(&fixture.scratch);
        let decisions = fixture.scratch.decisions(&[&fixture.path(artifact), &workspace, &home], requests);
        decisions.iter().map(|decision| decision == "allow").collect()
    }
}

fn holds(
    target: &'static str,
    policies: impl Strategy<Value = String>,
    requests: &[String],
    reader: impl Fn(&Fixture, &[String]) -> Vec<bool>,
) {
    let tally = Tally::default();
    let outcome = seeded(30).run(&(policies, any::<bool>()), |(policy, is_rooted)| {
        let fixture = Fixture::new(target, &policy, &FILES);
        fixture.build(&[if is_rooted { ROOTED } else { &[] }, &["--accept-gaps"]].concat()).success();
        tally.judge(&fixture, &requests.iter().cloned().zip(reader(&fixture, requests)).collect::<Vec<_>>())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    tally.expect_both();
}

fn round_trip(target: &'static str, artifact: &'static str) {
    holds(target, file_policies(), &file_requests(), by_polc(artifact));
    holds(target, network_policies(), &network_requests(), by_polc(artifact));
}

#[test]
fn openshell() {
    round_trip("openshell", "policy.yaml");
}

#[test]
fn srt() {
    round_trip("srt", "settings.json");
}

#[test]
fn claude_code() {
    round_trip("claude-code", "settings.json");
}

#[test]
fn codex() {
    round_trip("codex", "config.toml");
}

/// In a profile the last rule that matches decides.
fn by_seatbelt(fixture: &Fixture, requests: &[String]) -> Vec<bool> {
    let profile = fixture.text("profile.sb");
    assert!(profile.contains("\n(deny default)\n"));
    let passes = |request: &String| {
        let (verb, name) = request.split_once(' ').unwrap();
        let path = fixture.scratch.path(&format!("w/{}", name.trim_matches('"')));
        let path =
            if path.starts_with("/tmp/") || path.starts_with("/var/") { format!("/private{path}") } else { path };
        let operation = match verb {
            "read" => " file-read-data ",
            "write" => " file-write-data ",
            _ => " file-write-unlink ",
        };
        let matches = |rule: &&str| {
            let name = rule.split('"').nth(1).unwrap_or_default();
            rule.contains(operation)
                && (path == name || rule.contains("(subpath") && path.starts_with(&format!("{name}/")))
        };
        profile.lines().rfind(matches).is_some_and(|rule| rule.starts_with("(allow"))
    };
    requests.iter().map(passes).collect()
}

#[test]
fn seatbelt() {
    holds("seatbelt", file_policies(), &file_requests(), by_seatbelt);
}

#[test]
fn a_seatbelt_profile_opens_the_gates_port_and_no_other() {
    let fixture = Fixture::new("seatbelt", "allow connect \"a.example\"", &[]);
    fixture.build(&[]).success();
    assert!(!fixture.text("profile.sb").contains("network"));
    fixture.expect_status(1, "connect", "stricter");
    fixture.build(&["--gate", "127.0.0.1:3128"]).success();
    assert!(fixture.text("profile.sb").ends_with("\n(allow network-outbound (remote tcp \"localhost:3128\"))\n"));
    fixture.build(&["--gate", "192.0.2.1:3128"]).expect_code(2).says("no host but this one");
}

#[test]
fn an_openshell_policy_enforces_and_is_no_wider_by_diff() {
    let policy = "allow read, write \".\"\nallow connect \"a.example\"\nallow http POST \"https://b.example/v1/**\"";
    let fixture = Fixture::new("openshell", policy, &[]);
    fixture.build(&[]).expect_code(1).says("either scheme");
    fixture.build(&["--accept-gaps"]).success();
    let document = fixture.document("policy.yaml");
    let endpoint = &document["network_policies"]["polc_1"]["endpoints"][1];
    assert_eq!([&endpoint["protocol"], &endpoint["enforcement"]], ["rest", "enforce"]);
    assert_eq!(document["landlock"]["compatibility"], "hard_requirement");
    fixture.scratch.polc(&["check", "--deny-warnings", &fixture.path("policy.yaml")]).success();

    // The policy, with the gap that was declared and the baseline.
    let admitted = "allow http POST \"http://b.example:443/v1/**\"\n\
        allow http GET, POST \"https://inference.local\"\n\
        allow read \"/etc\", \"/app\", \"/var/log\", \"/proc\", \"/tmp\"\n";
    fixture.scratch.write("admitted.pol", fixture.scratch.read("policy.pol") + admitted);
    let [workspace, home] = workspace::settings(&fixture.scratch);
    let looser = |old: &str| -> Vec<String> {
        let diff =
            fixture.scratch.polc(&["diff", old, &fixture.path("policy.yaml"), "--format", "json", &workspace, &home]);
        let report = diff.json();
        let changes = report["changes"].as_array().unwrap_or_else(|| panic!("{report:#}")).iter();
        let governed = ["read", "write", "delete", "connect", "http", "udp"];
        let is_governed = |witness: &str| governed.iter().any(|verb| witness.split(' ').next() == Some(verb));
        let changes =
            changes.filter(|it| it["direction"] != "narrows" && it["witness"].as_str().is_none_or(is_governed));
        // The language has no setting for a kernel without Landlock.
        changes.map(|change| change.to_string()).filter(|change| !change.contains("hard_requirement")).collect()
    };
    assert_eq!(looser("admitted.pol"), [""; 0]);
    assert!(looser("policy.pol").iter().any(|change| change.contains("http://b.example:443/v1")));
}

#[test]
fn openshell_admits_truncation_and_lists_only_what_an_image_is_known_to_have() {
    let fixture = Fixture::new("openshell", "allow read \".\"", &["../image/lib32/", "../image/usr/"]);
    fixture.build(&[]).expect_code(1).says("truncating");
    let lists = |flags: &[&str], path: &str| {
        fixture.build(&[flags, &["--accept-gaps"]].concat()).success();
        fixture.document("policy.yaml")["filesystem_policy"]["read_only"].as_array().unwrap().contains(&path.into())
    };
    assert_eq!([lists(&[], "/usr"), lists(&[], "/lib32"), lists(&["--root", "image"], "/lib32")], [true, false, true]);
}

#[test]
fn one_waiver_accepts_what_openshell_does_not_see_and_no_other_gap() {
    let policy = "allow read, write \".\"\ndeny write \"~/.ssh\", \"/etc/shadow\"";
    let waiver = "waive gap openshell default write because \"…\"";
    let refused = Fixture::new("openshell", policy, &[]).build(&[]).expect_code(1).says("mode").says(waiver);
    assert_eq!(refused.stderr.matches("waive gap").count(), 1);
    Fixture::new("openshell", &format!("{policy}\n{waiver}"), &[]).build(&[]).success();
    let with_wildcard = format!("{policy}\n{waiver}\ndeny write \"**/.env\"");
    Fixture::new("openshell", &with_wildcard, &[]).build(&[]).expect_code(1).says("wildcard");
}

#[test]
fn a_build_inside_a_writable_grant_is_read_only_or_is_warned_of() {
    for (target, said) in [("bwrap", "holds this build"), ("docker", "holds this build"), ("srt", "can rewrite")] {
        let fixture = Fixture::new(target, "allow read, write \".\"", &[]);
        fixture.polc(&["build", "policy.pol", "--out", "w/out"], &["--accept-gaps"]).success().says(said);
        fixture.polc(&["verify", "policy.pol", "w/out"], &["--accept-gaps"]).success();
        assert!(!fixture.build(&["--accept-gaps"]).success().stdout.contains(said));
    }
}

#[test]
fn an_exception_holds_under_both_of_a_paths_names_on_macos() {
    let fixture = Fixture::new("seatbelt", "allow read \"/\" except \"/private\"", &[]);
    fixture.build(&["--accept-gaps"]).success();
    assert!(!fixture.text("profile.sb").contains("(subpath \"/private/var\")"), "{}", fixture.text("profile.sb"));
}

/// `(deny default)` leaves `process-info*` allowed, and either it or the sysctl tells another process's environment.
#[test]
fn a_seatbelt_profile_hides_the_processes_outside() {
    let fixture = Fixture::new("seatbelt", "", &[]);
    fixture.build(&[]).success();
    let profile = fixture.text("profile.sb");
    let last = |operation: &str| profile.lines().rfind(|it| it.contains(operation) && !it.contains("same-sandbox"));
    assert!(last(" process-info*").unwrap().starts_with("(deny"));
    assert_eq!(last(" sysctl-read"), Some("(deny sysctl-read (sysctl-name-prefix \"kern.procargs\"))"));
}

#[test]
fn no_link_can_take_the_place_of_a_missing_directory_above_a_denial() {
    let fixture = Fixture::new("seatbelt", "allow read, write \".\"\ndeny write \"./a/b\"", &[]);
    fixture.build(&[]).success();
    let profile = fixture.text("profile.sb");
    let last = profile.lines().rfind(|rule| rule.contains("file-write-create") && rule.ends_with("/w/a\"))"));
    assert!(last.unwrap().starts_with("(deny file-write-create (literal "), "{profile}");
    fixture.expect_status(1, "write", "stricter");
}
