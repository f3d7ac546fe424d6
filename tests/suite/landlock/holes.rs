//! Restrictions inside a grant: the ruleset alone allows nothing more than the policy, unless a gap is accepted.

use super::{EACCES, OK, ROOTED, Site, kernel_available, verdict};
use crate::support::{self, POLC, Scratch};
use crate::workspace;

const POLICY: &str = "allow read, write \".\"\ndeny read, write \"**/.env\"\ndeny write \"**/.git/hooks\"";
const ENTRIES: &[&str] = &[".env", "README", "src/main", "vendor/.git/HEAD"];

#[test]
fn without_a_tree_only_the_grants_with_a_hole_are_left_out() {
    if !kernel_available() {
        return;
    }
    let policy = "allow read, write \".\"\nallow read, write \"out\"\ndeny write \"SOUL.md\"";
    let site = Site::new(policy, &["SOUL.md", "notes", "out/"]);
    site.build(&[]).success().says("can be changed, created or deleted (because of policy.pol:3)");
    site.expect(&[("read SOUL.md", OK), ("append SOUL.md", EACCES), ("append notes", EACCES), ("create out/new", OK)]);
    site.expect_status(1, "read", "exact");
    site.expect_status(1, "write", "stricter");
    site.expect_status(2, "write", "exact");
    site.expect_status(3, "write", "exact");
}

#[test]
fn a_wildcard_holds_for_what_the_command_or_anyone_else_makes_later() {
    if !kernel_available() {
        return;
    }
    let site = Site::new(POLICY, ENTRIES);
    site.build(ROOTED).success();
    ["src/.env", "vendor/.env/key"].iter().for_each(|later| workspace::plant(&site.scratch, later, "secret"));
    site.expect(&[
        ("read README", OK),
        ("read src/main", OK),
        ("append src/main", OK),
        ("append vendor/.git/HEAD", OK),
    ]);
    site.expect(&[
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
fn a_directory_in_which_no_wildcard_can_match_is_granted_whole() {
    if !kernel_available() {
        return;
    }
    let site = Site::new("allow read, write \".\"\ndeny read, write \"keys/*.pem\", \"*.key\"", &["keys/", "src/"]);
    site.build(ROOTED).success();
    site.expect(&[("create src/a.pem", OK), ("list src", OK), ("create keys/a.pem", EACCES), ("create a.key", EACCES)]);
}

#[test]
fn a_wildcard_that_starts_beyond_a_link_holds_for_later_files() {
    if !kernel_available() {
        return;
    }
    let site = Site::new("allow read \".\"\ndeny read \"way/**/*.key\"", &["data/in/notes", "way -> data", "src/"]);
    site.build(ROOTED).success();
    ["data/in/a.key", "src/a.key"].iter().for_each(|later| workspace::plant(&site.scratch, later, "text"));
    site.expect(&[("read way/in/notes", OK), ("read src/a.key", OK), ("read way/in/a.key", EACCES)]);
}

#[test]
fn a_waiver_loosens_what_it_names_and_records_the_gap() {
    if !kernel_available() {
        return;
    }
    let reading = "waive gap landlock read \"**/.env\" because \"none here\"";
    let site = Site::new(&format!("{POLICY}\n{reading}"), ENTRIES);
    site.build(&[]).success().says("waived: none here");
    site.expect(&[("read .env", OK), ("list .", OK), ("create new", EACCES)]);
    assert_eq!(site.expect_status(2, "read", "gap")["waived"], "none here");
    site.expect_status(2, "write", "exact");

    site.build(ROOTED).success();
    workspace::plant(&site.scratch, "src/.env", "secret");
    site.expect(&[("read .env", EACCES), ("list src", OK), ("read src/.env", OK), ("create src/new", EACCES)]);
    site.expect_status(2, "read", "gap");

    site.set_policy(&format!("{POLICY}\nwaive gap landlock because \"all\""));
    site.build(&[]).success();
    site.expect(&[("create new", OK), ("mkdir vendor/.git/hooks", OK)]);
    site.expect_status(3, "write", "gap");
}

#[test]
fn what_no_ruleset_sees_is_a_gap_that_the_launcher_closes() {
    let site = Site::new("allow write \"out\"", &[]);
    site.build(&[]).success().says("the mode, owner, times").says("unbound socket");
    for verb in ["write", "listen"] {
        let account = verdict(&site.coverage(), None, verb).clone();
        assert_eq!([&account["status"], &account["closed_by"]], ["gap", "run"], "{verb}");
    }
    site.set_policy("allow write \"/\"\nallow listen \"*\"");
    assert!(!site.build(&[]).success().stdout.contains("Gets past"));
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
