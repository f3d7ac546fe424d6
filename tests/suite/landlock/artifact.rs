//! The files that the target writes, and their coverage entries.

use std::fs;

use polc_targets::landlock::Config;
use serde_json::Value;

use super::{EACCES, Fixture, OK, ROOTED, require_landlock, verdict};
use crate::support::{self, Output, Scratch};

const AGENT: &str = r#"allow read, exec "/usr"
allow read "./src", "./tests", "./price[$]"
allow read, write "./out"
allow write "./logs"
deny delete "./logs"
deny read "~/.ssh"
allow listen 8080, "9000-9002"
allow connect "api.example.org"
"#;

fn build(scratch: &Scratch, flags: &[&str]) -> Output {
    scratch.polc(&[&["build", "policy.pol", "--target", "landlock"], flags].concat())
}

#[test]
fn snapshot() {
    let scratch = Scratch::with_policy(AGENT);
    build(&scratch, &[]).success();
    insta::assert_snapshot!(format!("{AGENT}\n{}", scratch.read("polc-out/landlock.json")));
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn every_abi_passes_the_schema() {
    let schema = support::shared("schemas/landlockconfig/landlockconfig.json");
    let schema = jsonschema::validator_for(&serde_json::from_slice(&fs::read(schema).unwrap()).unwrap()).unwrap();
    for policy in ["", AGENT, "import \"std/base\"", "allow listen \"*\"\nallow connect \"**:*\""] {
        let scratch = Scratch::with_policy(policy);
        for abi in 1..=6 {
            build(&scratch, &["--accept-gaps", &format!("--abi={abi}")]).success();
            let mut config = scratch.json("polc-out/landlock.json");
            schema.validate(&config).unwrap_or_else(|error| panic!("ABI {abi}: {error}\n{policy}"));
            config["netPort"] = Value::Array(Vec::new());
            assert!(!schema.is_valid(&config));
        }
    }
}

#[test]
fn a_policy_that_grants_nothing_handles_everything() {
    let scratch = Scratch::with_policy("");
    build(&scratch, &[]).success();
    let written = scratch.read("polc-out/landlock.json");
    let handled = serde_json::from_str::<Config>(&written).unwrap().handled();
    assert_eq!((handled.handled_access_fs.len(), handled.handled_access_net.len(), handled.scoped.len()), (16, 2, 2));
    assert!(!written.contains("[]"), "{written}");
}

#[test]
fn reading_refuses_what_polc_would_not_write() {
    let read = |right: &str, path: &str, more: &str| {
        let rule = format!(r#"{{"allowedAccess": ["{right}"], "parent": ["{path}"]}}"#);
        serde_json::from_str::<Config>(&format!(r#"{{"abi": 6, "ruleset": [], "pathBeneath": [{rule}]{more}}}"#))
    };
    assert_eq!(read("read_file", "/a$$$$b", "").unwrap().path_beneath[0].parent, ["/a$$b"]);
    assert!(read("abi.all", "/a", "").is_err());
    assert!(read("read_file", "/${x}", "").is_err());
    assert!(read("read_file", "/$$$", "").is_err());
    assert!(read("read_file", "a", "").is_err());
    assert!(read("read_file", "/a", r#", "variable": []"#).is_err());
}

#[test]
fn a_gap_is_reported_only_where_something_gets_through() {
    for (policy, line, status, witness) in [
        ("allow read \"/a\"\ndeny read \"/a/b\"", 2, "gap", Some("/a/b")),
        ("allow read \"/a\"\ndeny read \"/a/b\"\ndeny read \"/a/b/c\"", 3, "gap", Some("/a/b/c")),
        ("allow read \"/a\"\ndeny read \"/a-b\", \"/ab/*\"", 2, "exact", None),
        ("allow read \"/a/b\"\ntask t { deny read \"/a\" }", 2, "exact", None),
        ("allow read \"/a/b\"\ndeny read \"/a\" except \"/a/b\"", 2, "exact", None),
        ("allow read \"/a/b\"\ndeny read \"/**/x\"", 2, "gap", Some("/a/b/x")),
        ("allow read \"/a/b\"\ndeny read \"/*/c\"", 2, "exact", None),
        ("allow read \"/a/x\"\ntask t { deny read \"/**/x\" }", 2, "exact", None),
        ("allow read \"/a/b\"\ndeny read \"/**/x\" except \"/a\"", 2, "exact", None),
        ("allow read \"/a\"\ndeny read \"/a\" except \"/a/*.md\"", 2, "stricter", None),
        ("allow read \"/a\" except \"/a/b\"", 1, "gap", Some("/a/b")),
        ("allow read \"/a\" except \"/a/b\"\nallow read \"/a/b\"", 1, "exact", None),
        ("allow read \"/a\" except \"/a/?\"\nallow read \"/a/[!z]\"", 1, "gap", Some("/a/z")),
        ("allow read \"/a\"\nask read \"/a/b\"", 2, "gap", Some("/a/b")),
        ("allow read \"/a\"\nlimit read \"/a/b\" to 1 per session", 2, "gap", None),
        ("allow read \"/a\" with approval", 1, "stricter", None),
    ] {
        let scratch = Scratch::with_policy(policy);
        let scope: &[&str] = if policy.contains("task t") { &["--task", "t"] } else { &[] };
        build(&scratch, &[scope, &["--accept-gaps"]].concat()).success();
        let coverage = scratch.json("polc-out/coverage.json");
        let verdict = verdict(&coverage, Some(line), "read");
        assert_eq!(verdict["status"], status, "{policy}");
        assert_eq!(verdict["witness"].as_str(), witness.map(|path| format!("read \"{path}\"")).as_deref(), "{policy}");
    }
}

#[test]
fn a_waiver_keeps_only_the_grants_in_which_it_covers_every_wildcard() {
    let grants: String = (0..2_000).map(|number| format!("allow read \"p{number}\"\n")).collect();
    let denials: String = (0..20).map(|number| format!("deny read \"**/x{number}\"\n")).collect();
    for (waived, granted) in [("**/x*", 2_000), ("p0", 1)] {
        let waiver = format!("waive gap landlock read \"{waived}\" because \"none exist\"");
        let scratch = Scratch::with_policy(&format!("{grants}{denials}{waiver}"));
        build(&scratch, &[]).success();
        assert_eq!(scratch.read("polc-out/landlock.json").matches("/workspace/p").count(), granted);
    }
}

#[test]
fn the_walk_keeps_out_of_what_is_not_granted() {
    let policy = "allow read \"open\"\nallow exec \"closed\"\ndeny read \"**/.env\", \"open/private\"";
    let fixture = Fixture::new(policy, &["open/.env", "open/private/", "closed/"]).unprivileged();
    support::run(fixture.scratch.command("chmod").args(["0", "w/closed", "w/open/private"])).success();
    let build = || {
        let command = ["build", "policy.pol", "--target", "landlock", "--root", "/"];
        support::run(fixture.scratch.unprivileged(&fixture.polc).args(command).args(fixture.settings()))
    };
    build().success();
    fixture.set_policy(&format!("{policy}\nallow read \"closed\""));
    build().expect_code(2).says("closed");
    support::run(fixture.scratch.command("chmod").args(["755", "w/closed", "w/open/private"])).success();
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_shell_runs_under_the_standard_library() {
    require_landlock();
    let policy = "import \"std/base\"\nimport \"std/protect\"\nallow read \".\"\nallow read, write \"out\"";
    let fixture = Fixture::new(policy, &["src/main", ".env", ".env.example", "out/copy", "../home/.ssh/id"]);
    fixture.build(ROOTED).success();
    fixture.expect(&[("read .env.example", OK), ("read .env", EACCES), ("read ../home/.ssh/id", EACCES)]);
    let script = "cat w/src/main >> w/out/copy 2>/dev/null";
    fixture.scratch.polc(&["run", "--artifacts", "polc-out", "--", "/bin/sh", "-c", script]).success();
    assert_eq!(fixture.scratch.read("w/out/copy"), "texttext");
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn a_nemoclaw_policy_builds_without_a_gap() {
    let policy = support::shared("corpus/openshell/nemoclaw-march/openclaw-sandbox.yaml");
    let scratch = Scratch::new();
    scratch.polc(&["build", policy.to_str().unwrap(), "--target", "landlock"]).success();
    let config: Config = serde_json::from_str(&scratch.read("polc-out/landlock.json")).unwrap();
    assert!(config.path_beneath.iter().flat_map(|rule| &rule.parent).any(|path| path == "/sandbox"));
}
