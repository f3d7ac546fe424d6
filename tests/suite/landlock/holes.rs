//! Restrictions inside a grant: the ruleset alone allows nothing more than the policy, unless a gap is accepted.

use super::{EACCES, Fixture, OK, ROOTED, require_landlock, verdict};
use crate::support::{self, POLC, Scratch};
use crate::workspace;

const POLICY: &str = "allow read, write \".\"\ndeny read, write \"**/.env\"\ndeny write \"**/.git/hooks\"";
const ENTRIES: &[&str] = &[".env", "README", "src/main", "vendor/.git/HEAD"];

#[test]
#[ignore = "needs Landlock ABI 6"]
fn without_a_tree_only_the_grants_with_a_hole_are_left_out() {
    require_landlock();
    let policy = "allow read, write \".\"\nallow read, write \"out\"\ndeny write \"SOUL.md\"";
    let fixture = Fixture::new(policy, &["SOUL.md", "notes", "out/"]);
    fixture.build(&[]).success().says("can be changed, created or deleted (because of policy.pol:3)");
    fixture.expect(&[
        ("read SOUL.md", OK),
        ("append SOUL.md", EACCES),
        ("append notes", EACCES),
        ("create out/new", OK),
    ]);
    fixture.expect_status(1, "read", "exact");
    fixture.expect_status(1, "write", "stricter");
    fixture.expect_status(2, "write", "exact");
    fixture.expect_status(3, "write", "exact");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_wildcard_holds_for_what_the_command_or_anyone_else_makes_later() {
    require_landlock();
    let fixture = Fixture::new(POLICY, ENTRIES);
    fixture.build(ROOTED).success();
    ["src/.env", "vendor/.env/key"].iter().for_each(|later| workspace::plant(&fixture.scratch, later, "secret"));
    fixture.expect(&[
        ("read README", OK),
        ("read src/main", OK),
        ("append src/main", OK),
        ("append vendor/.git/HEAD", OK),
    ]);
    fixture.expect(&[
        ("read .env", EACCES),
        ("read src/.env", EACCES),
        ("append src/.env", EACCES),
        ("unlink src/.env", EACCES),
        ("list vendor/.env", EACCES),
        ("mkdir vendor/.git/hooks", EACCES),
        ("mkdir src/.git", EACCES),
    ]);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_directory_in_which_no_wildcard_can_match_is_granted_whole() {
    require_landlock();
    let fixture =
        Fixture::new("allow read, write \".\"\ndeny read, write \"keys/*.pem\", \"*.key\"", &["keys/", "src/"]);
    fixture.build(ROOTED).success();
    fixture.expect(&[
        ("create src/a.pem", OK),
        ("list src", OK),
        ("create keys/a.pem", EACCES),
        ("create a.key", EACCES),
    ]);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_wildcard_that_starts_beyond_a_link_holds_for_later_files() {
    require_landlock();
    let fixture =
        Fixture::new("allow read \".\"\ndeny read \"way/**/*.key\"", &["data/in/notes", "way -> data", "src/"]);
    fixture.build(ROOTED).success();
    ["data/in/a.key", "src/a.key"].iter().for_each(|later| workspace::plant(&fixture.scratch, later, "text"));
    fixture.expect(&[("read way/in/notes", OK), ("read src/a.key", OK), ("read way/in/a.key", EACCES)]);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_waiver_loosens_what_it_names_and_records_the_gap() {
    require_landlock();
    let reading = "waive gap landlock read \"**/.env\" because \"none here\"";
    let fixture = Fixture::new(&format!("{POLICY}\n{reading}"), ENTRIES);
    fixture.build(&[]).success().says("waived: none here");
    fixture.expect(&[("read .env", OK), ("list .", OK), ("create new", EACCES)]);
    assert_eq!(fixture.expect_status(2, "read", "gap")["waived"], "none here");
    fixture.expect_status(2, "write", "exact");

    fixture.build(ROOTED).success();
    workspace::plant(&fixture.scratch, "src/.env", "secret");
    fixture.expect(&[("read .env", EACCES), ("list src", OK), ("read src/.env", OK), ("create src/new", EACCES)]);
    fixture.expect_status(2, "read", "gap");

    fixture.set_policy(&format!("{POLICY}\nwaive gap landlock because \"all\""));
    fixture.build(&[]).success();
    fixture.expect(&[("create new", OK), ("mkdir vendor/.git/hooks", OK)]);
    fixture.expect_status(3, "write", "gap");
}

#[test]
fn what_no_ruleset_sees_is_a_gap_that_the_launcher_closes() {
    let fixture = Fixture::new("allow write \"out\"", &[]);
    fixture.build(&[]).success().says("the mode, owner, times").says("unbound socket");
    for verb in ["write", "listen"] {
        let coverage_entry = verdict(&fixture.coverage(), None, verb).clone();
        assert_eq!([&coverage_entry["status"], &coverage_entry["closed_by"]], ["gap", "run"], "{verb}");
    }
    fixture.set_policy("allow write \"/\"\nallow listen \"*\"");
    assert!(!fixture.build(&[]).success().stdout.contains("Gets past"));
}

#[test]
fn here_is_this_machine_this_directory_and_my_home() {
    let scratch = Scratch::with_policy("allow read \"./a\", \"~/b\"");
    ["a", "home/b", "other/a"].iter().for_each(|name| scratch.write(name, ""));
    let polc = |words: &[&str]| support::run(scratch.command(POLC).env("HOME", scratch.path("home")).args(words));
    let granted = || scratch.json("polc-out/landlock.json")["pathBeneath"][0]["parent"].take();

    polc(&["build", "--target", "landlock", "--here"]).success();
    assert_eq!(granted(), serde_json::json!([scratch.path("a"), scratch.path("home/b")]));
    assert_eq!(scratch.json("polc-out/coverage.json")["options"]["root"], "/");
    polc(&["verify", "policy.pol", "polc-out", "--here"]).success();
    polc(&["report", "--target", "landlock", "--here"]).success().says(scratch.root());

    polc(&["build", "--target", "landlock", "--here", "--set", &format!("workspace={}", scratch.path("other"))])
        .success();
    assert_eq!(granted()[1], scratch.path("other/a"));
    polc(&["build", "--target", "landlock", "--here", "--root", "."]).expect_code(2);
}
