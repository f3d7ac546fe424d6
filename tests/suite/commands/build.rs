//! What is the same for every target: coverage entries, gaps and their remedies, and the output directory.

use std::path::Path;

use serde_json::Value;

use crate::support::{POLC, Scratch, run};

const NESTED_DENIAL: &str = "allow read \".\"\ndeny read \"./keys\", \"./tokens\"\n";
const WILDCARDS: &str = "allow read \".\"\ndeny read \"./*.key\", \"./*.token\"\n";

fn coverage_entry(scratch: &Scratch, line: u64, target: &str) -> Value {
    let coverage = scratch.json("polc-out/coverage.json");
    coverage["rules"].as_array().unwrap().iter().find(|entry| entry["line"] == line).unwrap()["targets"][target].clone()
}

fn listing(scratch: &Scratch) -> String {
    run(scratch.command("sh").args(["-c", "du -a polc-out | cut -f2 | sort; cat polc-out/*.* | cksum"]))
        .success()
        .stdout
}

#[test]
fn a_gap_stops_the_build_with_a_request_and_the_ways_out() {
    let scratch = Scratch::with_policy(WILDCARDS);
    let stopped = scratch.polc(&["build", "--target", "bwrap"]).expect_code(1);
    insta::assert_snapshot!(format!("{WILDCARDS}\n{}", stopped.stderr));
    assert!(!Path::new(&scratch.path("polc-out")).exists());

    let waiver = stopped.stderr.lines().find_map(|line| line.split_once("in the policy: ")).unwrap().1;
    scratch.write("policy.pol", format!("{WILDCARDS}{waiver}"));
    scratch.polc(&["build", "--target", "bwrap"]).success().says("waived");
}

#[test]
fn an_accepted_gap_is_still_a_gap() {
    let scratch = Scratch::with_policy(NESTED_DENIAL);
    scratch.polc(&["build", "--target", "landlock", "--accept-gaps"]).success().says("OPEN");
    let coverage_entry = coverage_entry(&scratch, 2, "landlock");
    assert_eq!(coverage_entry["status"], "gap");
    assert_eq!(scratch.decisions(&[], &[coverage_entry["witness"].as_str().unwrap().to_owned()]), ["deny"]);
}

#[test]
fn another_target_closes_a_gap() {
    let scratch = Scratch::with_policy(WILDCARDS);
    scratch.polc(&["build", "--target", "oci,seccomp,monitor"]).expect_code(1);
    scratch.polc(&["build", "--target", "landlock,oci"]).success().says("closed by landlock");
    assert_eq!(coverage_entry(&scratch, 2, "oci")["closed_by"], "landlock");
}

#[test]
fn a_waiver_accepts_only_what_it_names() {
    let build =
        |waivers: &str| Scratch::with_policy(&format!("{WILDCARDS}{waivers}")).polc(&["build", "--target", "oci"]);
    let keys = "waive gap oci read \"./*.key\" because \"none here\"\n";
    build(keys).expect_code(1).says("read \"/workspace/.token\"");
    build("waive gap landlock because \"another target\"").expect_code(1);
    build("waive gap oci write \".\" because \"another verb\"").expect_code(1);
    build("waive gap oci default read because \"another statement\"").expect_code(1);
    build("task other { waive gap oci because \"another scope\" }").expect_code(1);
    build(&format!("{keys}waive gap oci read \"./*.t*\" because \"nor these\"")).success();
    build("waive gap oci because \"all\" waive gap oci read \"/etc\" because \"idle\"")
        .success()
        .says("warning[unused]");
}

#[test]
fn every_statement_is_accounted_for_by_every_target() {
    let scratch = Scratch::with_policy(
        "allow read, write \"./out\"\nask write \"./out\"\nlimit call t to 1 per day\nsandbox { files 64 }\ntask other { allow read \"/\" }
         credential c { source env \"TOKEN\" header \"Authorization: {}\" for http \"https://a.example\" }",
    );
    scratch
        .polc(&["build", "--target", "landlock,seccomp,nftables", "--target", "oci,monitor"])
        .success()
        .says("--task other");
    let coverage = scratch.json("polc-out/coverage.json");
    let entries = coverage["rules"].as_array().unwrap();
    assert_eq!(entries.len(), 3 + 2 + 1 + 1 + 1 + 1 + 14);
    for entry in entries {
        let by_target = entry["targets"].as_object().unwrap();
        assert_eq!(by_target.len(), 5);
        let is_open =
            |coverage_entry: &Value| coverage_entry["status"] == "gap" && coverage_entry["closed_by"].is_null();
        assert!(
            by_target.values().all(|coverage_entry| !is_open(coverage_entry) && coverage_entry["reason"] != ""),
            "{entry}"
        );
    }
    assert_eq!(
        [2, 3, 5].map(|line| coverage_entry(&scratch, line, "landlock")["status"].clone()),
        ["stricter", "elsewhere", "elsewhere"]
    );
}

#[test]
fn the_same_policy_gives_the_same_bytes_wherever_it_is_kept() {
    let built = |path: &str| {
        let scratch = Scratch::new();
        scratch.write(path, include_str!("../../../examples/support-agent.pol"));
        scratch.polc(&["build", &scratch.path(path), "--target", "landlock,seccomp,nftables,oci,monitor"]).success();
        listing(&scratch)
    };
    assert_eq!(built("p.pol"), built("a/b/p.pol"));
}

#[test]
fn a_failed_build_leaves_the_directory_as_it_was() {
    let scratch = Scratch::with_policy("allow read \"./a\"");
    scratch.polc(&["build", "--target", "landlock,oci"]).success();
    scratch.write("polc-out/ruleset.nft", "written by hand");
    let before = listing(&scratch);
    for (policy, target, code) in [
        ("allow", "landlock", 2),
        (WILDCARDS, "oci", 1),
        ("test \"t\" { expect allow env \"A\" }", "oci", 1),
        ("", "nftables", 2),
    ] {
        scratch.write("policy.pol", policy);
        scratch.polc(&["build", "--target", target]).expect_code(code);
        assert_eq!(listing(&scratch), before, "{policy}");
    }
}

#[test]
fn a_build_replaces_the_one_before_it_and_nothing_else() {
    let scratch = Scratch::with_policy("allow read \"./a\"");
    scratch.polc(&["build", "--target", "landlock,oci"]).success();
    scratch.write("polc-out/notes.txt", "mine");
    scratch.write("polc-out/rootfs/data", "mine too");
    scratch.polc(&["build", "--target", "monitor"]).expect_code(2).says("rootfs/data");
    std::fs::remove_file(scratch.path("polc-out/rootfs/data")).unwrap();
    scratch.polc(&["build", "--target", "monitor"]).success();
    let left = "polc-out\npolc-out/.gitignore\npolc-out/coverage.json\npolc-out/monitor.json\npolc-out/notes.txt\n";
    assert!(listing(&scratch).starts_with(left));
}

#[test]
fn a_target_does_not_close_a_gap_that_it_has_too() {
    let closer = |policy| {
        let scratch = Scratch::with_policy(policy);
        scratch.polc(&["build", "--target", "landlock,oci", "--accept-gaps"]).success();
        assert_eq!(coverage_entry(&scratch, 1, "landlock")["status"], "gap");
        coverage_entry(&scratch, 1, "landlock")["closed_by"].take()
    };
    assert_eq!(closer("allow read \"/srv\" except \"/srv/version\""), "oci");
    assert_eq!(closer("allow read \"/proc\" except \"/proc/version\""), Value::Null);
}

#[test]
fn each_of_many_gaps_finds_its_own_waiver() {
    let pair = |number| {
        format!(
            "deny read \"d{number}/x\" waive gap landlock read \"d{number}\" because \"none\"
             deny connect \"h{number}.example\" waive gap nftables connect \"h{number}.example\" because \"none\"\n"
        )
    };
    let policy = format!("allow read \".\" allow connect \"**\"\n{}", (0..300).map(pair).collect::<String>());
    let build = |policy: &str| Scratch::with_policy(policy).polc(&["build", "--target", "landlock,nftables"]);
    assert!(!build(&policy).success().stderr.contains("unused"));
    build(&format!("{policy}deny connect \"h300.example\"")).expect_code(1).says("1 gap");
    build(&format!("{policy}deny read \"d300\"")).success().says("can be read or listed (because of policy.pol:602)");
}

#[test]
fn only_the_first_gaps_get_a_witness() {
    let denials: String = (0..150).map(|number| format!("deny read \"d{number}.*\"\n")).collect();
    let scratch = Scratch::with_policy(&format!("allow read \".\"\n{denials}"));
    scratch.polc(&["build", "--target", "oci"]).expect_code(1).says("150 gaps").says("… and 138 others");
    scratch.polc(&["build", "--target", "landlock", "--accept-gaps"]).success();
    assert_eq!(scratch.read("polc-out/coverage.json").matches("\"witness\"").count(), 100);
}

#[test]
fn a_pipe_in_the_place_of_the_accounts_is_not_read() {
    let scratch = Scratch::with_policy("");
    run(scratch.command("sh").args(["-c", "mkdir polc-out; mkfifo pipe; ln -s ../pipe polc-out/coverage.json"]))
        .success();
    scratch.polc(&["build", "--target", "monitor"]).expect_code(2).says("in the way");
    scratch.polc(&["run", "--artifacts", "polc-out", "--", "true"]).expect_code(125).says("not a regular file");
}

#[test]
fn minus_one_is_no_account_for_a_rootless_bundle() {
    let scratch = Scratch::with_policy("");
    let build = |uid, gid| scratch.polc(&["build", "--target", "oci", "--rootless", "--uid", uid, "--gid", gid]);
    build("4294967295", "1000").expect_code(2).says("-1");
    build("1000", "4294967295").expect_code(2).says("-1");
    build("4294967294", "4294967294").success();
}

#[test]
fn a_summary_that_cannot_be_printed_does_not_fail_a_finished_build() {
    let scratch = Scratch::with_policy("allow call search");
    run(scratch.command("sh").args(["-c", "\"$0\" build --target monitor >/dev/full", POLC]))
        .success()
        .says("cannot write the result")
        .says("the build is complete in \"polc-out\"");
    scratch.polc(&["verify", "policy.pol", "polc-out"]).success();
}
