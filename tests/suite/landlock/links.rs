//! Symbolic links, with a tree and without one.

use serde_json::{Value, json};

use super::{EACCES, Fixture, OK, ROOTED, require_landlock};
use crate::support::Scratch;

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_neighbour_that_links_to_a_hole_is_not_granted() {
    require_landlock();
    let entries = [".env", "notes", "x -> .env", "here -> .", "out -> ../policy.pol"];
    let fixture = Fixture::new("allow read \".\"\ndeny read \".env\"", &entries);
    fixture.build(ROOTED).success();
    fixture.expect(&[("read notes", OK), ("read here/notes", OK), ("read x", EACCES), ("read out", EACCES)]);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_wildcard_grant_does_not_follow_the_links_that_it_matches() {
    require_landlock();
    let entries =
        ["docs/a.md", "docs/b.txt", "docs/c.md -> ../secret", "docs/d -> ../private", "secret", "private/e.md"];
    let fixture = Fixture::new("allow read \"docs/**/*.md\"", &entries);
    fixture.build(ROOTED).success();
    fixture.expect_status(1, "read", "snapshot");
    fixture.expect(&[
        ("read docs/a.md", OK),
        ("read docs/b.txt", EACCES),
        ("read docs/c.md", EACCES),
        ("read docs/d/e.md", EACCES),
    ]);
    fixture.build(&[]).success();
    fixture.expect_status(1, "read", "stricter");
    fixture.expect(&[("read docs/a.md", EACCES)]);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_granted_link_is_followed_unless_it_could_be_a_trick() {
    require_landlock();
    let policy = "allow write \"drop\"\nallow read \"fair\"\nallow read \"drop/planted\"\nallow read \"to-vault\"\n\
                  allow read \"loop\"\nallow read \"closed/way\"\ntask t { deny read \"vault\", \"closed\" }";
    let entries = [
        "data/f",
        "fair -> data",
        "private/f",
        "drop/planted -> ../private",
        "vault/f",
        "to-vault -> vault",
        "loop -> loop",
        "closed/way -> ../private",
    ];
    let fixture = Fixture::new(policy, &entries);
    fixture.build(&[ROOTED, &["--task", "t"]].concat()).success().says("the sandbox can write");
    fixture.expect(&[("read fair/f", OK), ("read private/f", EACCES), ("read to-vault/f", EACCES)]);
    fixture.expect_status(2, "read", "snapshot");
    (3..=6).for_each(|line| drop(fixture.expect_status(line, "read", "stricter")));
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn restrictions_hold_beyond_a_link_in_the_middle_of_a_path() {
    require_landlock();
    let entries = ["repo/.git -> ../store", "store/hooks/pre-commit", "store/HEAD", "up -> .."];
    for restricted in ["repo/.git/hooks", "**/.git/hooks", "repo/.git/h*"] {
        let fixture = Fixture::new(&format!("allow read, write \".\"\ndeny write \"{restricted}\""), &entries);
        fixture.build(ROOTED).success();
        fixture.expect(&[("append store/HEAD", OK), ("append store/hooks/pre-commit", EACCES)]);
    }
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn an_except_that_is_a_link_frees_nothing_else() {
    require_landlock();
    let policy = "allow read \".\"\ndeny read \"keys\" except \"keys/public\", \"keys/*.pub\"";
    let entries = ["keys/private", "keys/public -> private", "keys/a.pub -> private", "keys/b.pub"];
    let fixture = Fixture::new(policy, &entries);
    fixture.build(ROOTED).success();
    fixture.expect(&[("read keys/b.pub", OK), ("read keys/private", EACCES), ("read keys/public", EACCES)]);
}

#[test]
fn links_stay_within_the_root() {
    let fixture = Fixture::new("", &["image/srv/data/f", "image/absolute -> /srv/data", "image/up -> ../../../srv"]);
    fixture.scratch.write("policy.pol", "allow read \"/absolute/f\"\nallow write \"/up/data\"");
    fixture.build(&["--root", "w/image"]).success();
    let rules = fixture.scratch.json("polc-out/landlock.json")["pathBeneath"].take();
    let paths: Vec<&Value> = rules.as_array().unwrap().iter().map(|rule| &rule["parent"]).collect();
    assert_eq!(paths, [&json!(["/srv/data"]), &json!(["/srv/data/f"])]);
}

#[test]
fn a_link_that_differs_by_process_is_not_followed() {
    let fixture = Fixture::new("allow read \"/proc/self/status\"", &[]);
    fixture.build(ROOTED).success();
    fixture.expect_status(1, "read", "stricter");
    assert!(!fixture.scratch.read("polc-out/landlock.json").contains("/proc"));
}

#[test]
fn the_usual_aliases_count_without_a_tree() {
    for (granted, restricted, witness) in [
        ("/usr", "/bin/su", Some("/bin/su")),
        ("/bin", "/usr/bin/su", Some("/usr/bin/su")),
        ("/lib64", "/usr/**/x.so", Some("/usr/lib64/x.so")),
        ("/bin/su", "/usr/*/su", Some("/usr/bin/su")),
        ("/run", "/var/run/secrets", Some("/var/run/secrets")),
        ("/run", "/var", None),
        ("/usr/share", "/bin/su", None),
    ] {
        let scratch = Scratch::with_policy(&format!("allow read \"{granted}\"\ndeny read \"{restricted}\""));
        scratch.polc(&["build", "policy.pol", "--target", "landlock", "--accept-gaps"]).success();
        let coverage = scratch.json("polc-out/coverage.json");
        let seen = super::verdict(&coverage, Some(2), "read")["witness"].as_str();
        assert_eq!(seen, witness.map(|path| format!("read \"{path}\"")).as_deref(), "{granted}, {restricted}");
    }
    let scratch = Scratch::with_policy("allow read \"/bin\", \"/opt\"\ndeny read \"/usr\"");
    scratch.polc(&["build", "policy.pol", "--target", "landlock"]).success();
    assert_eq!(scratch.json("polc-out/landlock.json")["pathBeneath"][0]["parent"], json!(["/opt"]));
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_granted_link_cannot_itself_be_deleted() {
    require_landlock();
    let fixture = Fixture::new("allow write \"data\"\nallow delete \"way\"", &["data/in/f", "way -> data/in"]);
    fixture.build(ROOTED).success();
    fixture.expect(&[("unlink way/f", OK), ("unlink way", EACCES)]);
    fixture.expect_status(2, "delete", "stricter");
}
