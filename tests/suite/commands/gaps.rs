//! How gaps are reported: by cause, each with a waiver of its own.

use std::collections::BTreeSet;

use crate::support::{Output, Scratch};

fn build(policy: &str, flags: &str) -> (Scratch, Output) {
    let scratch = Scratch::with_policy(policy);
    let outcome = scratch.polc(&["build"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>());
    (scratch, outcome)
}

/// The open gaps, each as its statement's text. A default denial is shown as its verb.
fn open_gaps(policy: &str, flags: &str) -> BTreeSet<String> {
    let (scratch, outcome) = build(policy, &format!("{flags} --accept-gaps"));
    assert!(!outcome.success().stderr.contains("unused"), "{policy}");
    let coverage = scratch.json("polc-out/coverage.json");
    let mut open = BTreeSet::new();
    for entry in coverage["rules"].as_array().unwrap() {
        let mut by_target = entry["targets"].as_object().unwrap().values();
        if by_target.any(|it| it["status"] == "gap" && it["waived"].is_null() && it["closed_by"].is_null()) {
            let verb = entry["verb"].as_str().filter(|_| entry["kind"] == "default").unwrap_or("");
            open.insert(format!("{} {}", entry["text"], verb.replace("delete", "write")));
        }
    }
    open
}

#[test]
fn each_suggested_waiver_removes_its_own_gap_and_no_other() {
    let files =
        "import \"std/base\"\nimport \"std/protect/dotenv\"\nallow read, write \".\"\ndeny write \"**/*.pol\"\n";
    let hosts =
        "allow connect \"192.0.2.0/24:443\"\ndeny connect \"a.example\"\ndeny http POST \"https://b.example/x\"\n";
    for (policy, flags) in [
        (&*format!("{files}sandbox {{ processes 64 memory 1GiB }}"), "--target bwrap"),
        (&format!("{files}allow connect \"api.example\""), "--target codex"),
        (hosts, "--target nftables"),
        ("allow read \"/a\" except \"/a/*.key\"\nallow read \"/b\" except \"/b/*.key\"", "--target oci"),
        ("allow listen 80\ndeny listen 22\ndeny write \"/etc\"", "--target landlock --abi 2"),
    ] {
        let stopped = build(policy, flags).1.expect_code(1).stderr;
        let waivers: Vec<&str> = stopped.lines().filter_map(|line| Some(&line[line.find("waive gap")?..])).collect();
        let before = open_gaps(policy, flags);
        assert!(waivers.len() > 1 && waivers.len() == before.len(), "{stopped}\n{before:#?}");
        let mut removed = BTreeSet::new();
        for waiver in &waivers {
            let after = open_gaps(&format!("{policy}\n{waiver}"), flags);
            let gone: Vec<String> = before.difference(&after).cloned().collect();
            assert!(gone.len() == 1 && after.is_subset(&before), "{waiver} removes {gone:#?}");
            removed.extend(gone);
        }
        assert_eq!(removed, before);
        build(&format!("{policy}\n{}", waivers.join("\n")), flags).1.success();
    }
}

#[test]
fn gaps_with_one_cause_are_one_error_and_each_way_out_is_given_once() {
    let policy =
        "allow read, write \".\"\ndeny read, write \"**/.env\"\ndeny write \"**/*.pol\"\nsandbox { processes 64 }\n";
    let stopped = build(policy, "--target bwrap").1.expect_code(1).says("3 gaps").stderr;
    let counts = ["error[gap]", "--accept-gaps", "waive gap", "`delete`"].map(|text| stopped.matches(text).count());
    assert_eq!(counts, [2, 1, 3, 0], "{stopped}");
}

#[test]
fn a_waiver_must_name_a_setting_or_a_verb_that_exists() {
    for (named, said) in
        [("setting proceses", "processes"), ("default reed", "read"), ("setting cpus, files", "one word")]
    {
        let scratch = Scratch::with_policy(&format!("waive gap oci {named} because \"why\""));
        let outcome = scratch.polc(&["check"]).says(said);
        assert_ne!(outcome.code, Some(0), "{named}");
    }
}
