//! Mistakes that other sandboxes have made with Landlock.

use super::{EACCES, EXDEV, Fixture, OK, ROOTED, require_landlock};
use crate::support;

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_restriction_inside_a_grant_holds_unless_its_gap_is_accepted() {
    require_landlock();
    for restricted in ["SOUL.md", "*.md"] {
        let policy = format!("allow read, write \".\"\ndeny write \"{restricted}\"");
        let fixture = Fixture::new(&policy, &["SOUL.md", "notes", "src/main"]);
        fixture.build(&[]).success().says("--here");
        fixture.expect(&[("read SOUL.md", OK), ("append SOUL.md", EACCES)]);
        fixture.build(&["--accept-gaps"]).success();
        fixture.expect_status(2, "write", "gap");
        fixture.expect(&[("append SOUL.md", OK)]);

        fixture.build(ROOTED).success();
        fixture.expect_status(1, "read", "exact");
        fixture.expect_status(1, "write", "stricter");
        fixture.expect_status(2, "write", "snapshot");
        fixture.expect(&[
            ("read SOUL.md", OK),
            ("append SOUL.md", EACCES),
            ("unlink SOUL.md", EACCES),
            ("rename notes SOUL.md", EACCES),
            ("append notes", OK),
            ("create src/new", OK),
            ("create new", EACCES),
        ]);
    }
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_split_directory_can_be_listed_unless_a_denied_directory_is_beneath_it() {
    require_landlock();
    let entries = ["a/.env", "a/f", "b/private/f", "b/c/f"];
    let fixture = Fixture::new("allow read \"a\"\nallow read \"b\"\ndeny read \"a/.env\", \"b/private\"", &entries);
    fixture.build(ROOTED).success();
    fixture.expect(&[("list a", OK), ("read a/f", OK), ("read a/.env", EACCES)]);
    fixture.expect(&[("list b", EACCES), ("list b/c", OK), ("list b/private", EACCES)]);
    fixture.expect_status(1, "read", "snapshot");
    fixture.expect_status(2, "read", "stricter");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn missing_paths_switch_nothing_off_and_leave_nothing_behind() {
    require_landlock();
    let fixture =
        Fixture::new("allow read \"nope\", \"here\"\nallow write \"docs/specs\"", &["here", "other", "docs/"]);
    for flags in [&[], ROOTED] {
        fixture.build(flags).success();
        fixture.expect(&[("read here", OK), ("read other", EACCES), ("mkdir docs/specs", EACCES)]);
    }
    fixture.build(ROOTED).says("docs/specs\" is missing");
    fixture.expect_status(2, "write", "stricter");

    fixture.set_policy("allow write \".\"\ndeny write \".bashrc\"");
    fixture.build(ROOTED).success();
    fixture.expect(&[("append here", OK), ("create .bashrc", EACCES)]);
    assert!(!std::fs::exists(fixture.scratch.path("w/.bashrc")).unwrap());
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn single_files_and_devices_can_be_granted() {
    require_landlock();
    let policy = "allow read \"/dev/urandom\"\nallow read, write \"state.json\"\nallow delete \"old\"";
    let fixture = Fixture::new(policy, &["state.json", "old"]);
    for flags in [&[], ROOTED] {
        fixture.build(flags).success();
        fixture.expect(&[("read /dev/urandom", OK), ("read /dev/zero", EACCES), ("append state.json", OK)]);
        fixture.expect(&[("create state.json.tmp", EACCES), ("unlink old", EACCES)]);
        fixture.expect_status(3, "delete", "stricter");
    }
    fixture.build(ROOTED).says("saving by rename");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_restricted_link_and_its_target_are_both_protected() {
    require_landlock();
    let entries = ["user/.zshrc -> ../src/zshrc", "user/notes", "src/zshrc", "src/main"];
    let fixture = Fixture::new("allow write \"user\"\nallow write \"src\"\ndeny write \"user/.zshrc\"", &entries);
    fixture.build(ROOTED).success();
    fixture.expect(&[("append src/main", OK), ("append src/zshrc", EACCES)]);
    fixture.expect(&[("append user/notes", OK), ("unlink user/.zshrc", EACCES)]);
    fixture.expect_status(2, "write", "stricter");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_rename_works_within_a_grant_and_never_gains_a_right() {
    require_landlock();
    let policy = "allow read, write \"d\", \"repo\", \"app\"\nallow write \"drop\"\nallow read \"docs\"\n\
                  deny write \"repo/.git/hooks\"\ndeny read \"app/.env\"";
    let entries = ["d/a", "d/sub/", "drop/f", "docs/f", "repo/.git/hooks/h", "app/.env", "app/notes", "app/src/"];
    let fixture = Fixture::new(policy, &entries);
    fixture.build(ROOTED).success();
    fixture.expect(&[
        ("rename d/a d/sub/a", OK),
        ("link d/sub/a d/b", OK),
        ("rename d/b drop/b", OK),
        ("rename drop/f d/f", EXDEV),
        ("link docs/f d/f", EXDEV),
        ("rename repo/.git repo/g", EACCES),
        ("rename app/.env app/src/e", EXDEV),
        ("link app/.env app/src/e", EXDEV),
        ("rename app/.env app/notes", EACCES),
        ("unlink app/notes", OK),
        ("symlink .env app/notes", EACCES),
    ]);
}

#[test]
fn a_grant_that_a_run_could_redirect_gets_a_warning() {
    let fixture = Fixture::new("allow write \".\"\nallow read \"public\"", &[]);
    fixture.build(&[]).success().says("in the next");
    fixture.set_policy("allow read, write \".\"\nallow read \"public\"");
    fixture.build(&[]).success();
    assert_eq!(fixture.coverage()["targets"]["landlock"]["warnings"], serde_json::json!([]));
    assert!(!fixture.scratch.read("polc-out/landlock.json").contains("public"));
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn exec_needs_read_and_does_not_bring_it() {
    require_landlock();
    let fixture = Fixture::new("allow exec \"a\"\nallow read, exec \"b\"\nallow read \"c\"", &["a", "b", "c"]);
    fixture.build(&[]).success();
    fixture.expect(&[("exec a", EACCES), ("read a", EACCES), ("exec b", OK), ("exec c", EACCES)]);
    fixture.expect_status(1, "exec", "stricter");
    fixture.expect_status(2, "exec", "exact");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn no_device_can_be_made() {
    require_landlock();
    let fixture = Fixture::new("allow read, write \".\"", &[]);
    fixture.build(&[]).success();
    fixture.expect(&[("create file", OK), ("mknod device", EACCES)]);
    // Outside the sandbox it works, or fails for want of a capability.
    let outside =
        support::run(fixture.scratch.command(&fixture.installed_probe()).args(["mknod", "w/device"])).success().stdout;
    assert!(["0", "1"].contains(&outside.trim()), "{outside}");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn each_abi_enforces_what_it_can_and_reports_the_rest() {
    require_landlock();
    for abi in 1..=6 {
        let fixture = Fixture::new("allow read \"r\"\nallow write \"d\"\ndeny listen 22", &["r", "d/a", "d/sub/"]);
        let flag = format!("--abi={abi}");
        fixture.build(&[&flag]).expect_code(i32::from(abi < 4));
        fixture.build(&[&flag, "--accept-gaps"]).success();
        let since = |first, errno, before| if abi >= first { errno } else { before };
        fixture.expect(&[
            ("read r", OK),
            ("append r", EACCES),
            ("rename d/a d/sub/a", since(2, OK, EXDEV)),
            ("truncate r", since(3, EACCES, OK)),
            ("listen 0", since(4, EACCES, OK)),
        ]);
        let gap_below = |first| if abi < first { "gap" } else { "exact" };
        fixture.expect_status(2, "write", if abi < 2 { "stricter" } else { "exact" });
        fixture.expect_status(3, "listen", gap_below(4));
        for (verb, first) in [("write", 3), ("listen", 4)] {
            assert_eq!(super::verdict(&fixture.coverage(), None, verb)["closed_by"] == "run", abi >= first);
        }
    }
    for abi in ["0", "7"] {
        Fixture::new("", &[]).build(&["--abi", abi]).expect_code(2).says("--abi");
    }
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn hostile_names_stay_names() {
    require_landlock();
    let names = ["$HOME", "${x}", "$$", "a\nb", "q\"'\\", "*", "\u{202e}é"];
    let fixture = Fixture::new("allow read \".\"\ndeny read \"secret\"", &[&names[..], &["secret", "$"]].concat());
    let reads: Vec<_> = names.iter().chain(&["secret", "$"]).map(|name| vec!["read", name]).collect();
    fixture.build(ROOTED).success();
    assert_eq!(fixture.attempt(&reads), [OK, OK, OK, OK, OK, OK, OK, EACCES, OK]);

    fixture.set_policy(r#"allow read "[$]HOME", "[$][{]x[}]", "[$][$]", "a\nb", "q\"'\\", "[*]", "\u202eé""#);
    fixture.build(&[]).success();
    assert_eq!(fixture.attempt(&reads), [OK, OK, OK, OK, OK, OK, OK, EACCES, EACCES]);
    let written = fixture.scratch.read("polc-out/landlock.json");
    assert!(["/$$HOME\"", "/$${x}\"", "/$$$$\"", "/\\u202eé\""].iter().all(|name| written.contains(name)), "{written}");
}
