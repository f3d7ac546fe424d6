//! Kinds of fault that other sandboxes have had with Landlock.

use super::{EACCES, EXDEV, OK, ROOTED, Site, kernel_available};
use crate::support;

#[test]
fn a_restriction_inside_a_grant_holds_unless_its_gap_is_accepted() {
    if !kernel_available() {
        return;
    }
    for restricted in ["SOUL.md", "*.md"] {
        let policy = format!("allow read, write \".\"\ndeny write \"{restricted}\"");
        let site = Site::new(&policy, &["SOUL.md", "notes", "src/main"]);
        site.build(&[]).success().says("--here");
        site.expect(&[("read SOUL.md", OK), ("append SOUL.md", EACCES)]);
        site.build(&["--accept-gaps"]).success();
        site.expect_status(2, "write", "gap");
        site.expect(&[("append SOUL.md", OK)]);

        site.build(ROOTED).success();
        site.expect_status(1, "read", "exact");
        site.expect_status(1, "write", "stricter");
        site.expect_status(2, "write", "snapshot");
        site.expect(&[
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
fn a_split_directory_can_be_listed_unless_a_denied_directory_is_beneath_it() {
    if !kernel_available() {
        return;
    }
    let entries = ["a/.env", "a/f", "b/private/f", "b/c/f"];
    let site = Site::new("allow read \"a\"\nallow read \"b\"\ndeny read \"a/.env\", \"b/private\"", &entries);
    site.build(ROOTED).success();
    site.expect(&[("list a", OK), ("read a/f", OK), ("read a/.env", EACCES)]);
    site.expect(&[("list b", EACCES), ("list b/c", OK), ("list b/private", EACCES)]);
    site.expect_status(1, "read", "snapshot");
    site.expect_status(2, "read", "stricter");
}

#[test]
fn missing_paths_switch_nothing_off_and_leave_nothing_behind() {
    if !kernel_available() {
        return;
    }
    let site = Site::new("allow read \"nope\", \"here\"\nallow write \"docs/specs\"", &["here", "other", "docs/"]);
    for flags in [&[], ROOTED] {
        site.build(flags).success();
        site.expect(&[("read here", OK), ("read other", EACCES), ("mkdir docs/specs", EACCES)]);
    }
    site.build(ROOTED).says("docs/specs\" is missing");
    site.expect_status(2, "write", "stricter");

    site.set_policy("allow write \".\"\ndeny write \".bashrc\"");
    site.build(ROOTED).success();
    site.expect(&[("append here", OK), ("create .bashrc", EACCES)]);
    assert!(!std::fs::exists(site.scratch.path("w/.bashrc")).unwrap());
}

#[test]
fn single_files_and_devices_can_be_granted() {
    if !kernel_available() {
        return;
    }
    let policy = "allow read \"/dev/urandom\"\nallow read, write \"state.json\"\nallow delete \"old\"";
    let site = Site::new(policy, &["state.json", "old"]);
    for flags in [&[], ROOTED] {
        site.build(flags).success();
        site.expect(&[("read /dev/urandom", OK), ("read /dev/zero", EACCES), ("append state.json", OK)]);
        site.expect(&[("create state.json.tmp", EACCES), ("unlink old", EACCES)]);
        site.expect_status(3, "delete", "stricter");
    }
    site.build(ROOTED).says("saving by rename");
}

#[test]
fn a_restricted_link_and_its_target_are_both_protected() {
    if !kernel_available() {
        return;
    }
    let entries = ["user/.zshrc -> ../src/zshrc", "user/notes", "src/zshrc", "src/main"];
    let site = Site::new("allow write \"user\"\nallow write \"src\"\ndeny write \"user/.zshrc\"", &entries);
    site.build(ROOTED).success();
    site.expect(&[("append src/main", OK), ("append src/zshrc", EACCES)]);
    site.expect(&[("append user/notes", OK), ("unlink user/.zshrc", EACCES)]);
    site.expect_status(2, "write", "stricter");
}

#[test]
fn a_rename_works_within_a_grant_and_never_gains_a_right() {
    if !kernel_available() {
        return;
    }
    let policy = "allow read, write \"d\", \"repo\", \"app\"\nallow write \"drop\"\nallow read \"docs\"\n\
                  deny write \"repo/.git/hooks\"\ndeny read \"app/.env\"";
    let entries = ["d/a", "d/sub/", "drop/f", "docs/f", "repo/.git/hooks/h", "app/.env", "app/notes", "app/src/"];
    let site = Site::new(policy, &entries);
    site.build(ROOTED).success();
    site.expect(&[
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
    let site = Site::new("allow write \".\"\nallow read \"public\"", &[]);
    site.build(&[]).success().says("in the next");
    site.set_policy("allow read, write \".\"\nallow read \"public\"");
    site.build(&[]).success();
    assert_eq!(site.coverage()["targets"]["landlock"]["warnings"], serde_json::json!([]));
    assert!(!site.scratch.read("polc-out/landlock.json").contains("public"));
}

#[test]
fn exec_needs_read_and_does_not_bring_it() {
    if !kernel_available() {
        return;
    }
    let site = Site::new("allow exec \"a\"\nallow read, exec \"b\"\nallow read \"c\"", &["a", "b", "c"]);
    site.build(&[]).success();
    site.expect(&[("exec a", EACCES), ("read a", EACCES), ("exec b", OK), ("exec c", EACCES)]);
    site.expect_status(1, "exec", "stricter");
    site.expect_status(2, "exec", "exact");
}

#[test]
fn no_device_can_be_made() {
    if !kernel_available() {
        return;
    }
    let site = Site::new("allow read, write \".\"", &[]);
    site.build(&[]).success();
    site.expect(&[("create file", OK), ("mknod device", EACCES)]);
    // Outside the sandbox it works, or fails for want of a capability.
    let outside = support::run(site.scratch.command(&site.probe).args(["mknod", "w/device"])).success().stdout;
    assert!(["0", "1"].contains(&outside.trim()), "{outside}");
}

#[test]
fn each_abi_enforces_what_it_can_and_reports_the_rest() {
    if !kernel_available() {
        return;
    }
    for abi in 1..=6 {
        let site = Site::new("allow read \"r\"\nallow write \"d\"\ndeny listen 22", &["r", "d/a", "d/sub/"]);
        let flag = format!("--abi={abi}");
        site.build(&[&flag]).expect_code(i32::from(abi < 4));
        site.build(&[&flag, "--accept-gaps"]).success();
        let since = |first, errno, before| if abi >= first { errno } else { before };
        site.expect(&[
            ("read r", OK),
            ("append r", EACCES),
            ("rename d/a d/sub/a", since(2, OK, EXDEV)),
            ("truncate r", since(3, EACCES, OK)),
            ("listen 0", since(4, EACCES, OK)),
        ]);
        let gap_below = |first| if abi < first { "gap" } else { "exact" };
        site.expect_status(2, "write", if abi < 2 { "stricter" } else { "exact" });
        site.expect_status(3, "listen", gap_below(4));
        for (verb, first) in [("write", 3), ("listen", 4)] {
            assert_eq!(super::verdict(&site.coverage(), None, verb)["closed_by"] == "run", abi >= first);
        }
    }
    for abi in ["0", "7"] {
        Site::new("", &[]).build(&["--abi", abi]).expect_code(2).says("--abi");
    }
}

#[test]
fn hostile_names_stay_names() {
    if !kernel_available() {
        return;
    }
    let names = ["$HOME", "${x}", "$$", "a\nb", "q\"'\\", "*", "\u{202e}é"];
    let site = Site::new("allow read \".\"\ndeny read \"secret\"", &[&names[..], &["secret", "$"]].concat());
    let reads: Vec<_> = names.iter().chain(&["secret", "$"]).map(|name| vec!["read", name]).collect();
    site.build(ROOTED).success();
    assert_eq!(site.attempt(&reads), [OK, OK, OK, OK, OK, OK, OK, EACCES, OK]);

    site.set_policy(r#"allow read "[$]HOME", "[$][{]x[}]", "[$][$]", "a\nb", "q\"'\\", "[*]", "\u202eé""#);
    site.build(&[]).success();
    assert_eq!(site.attempt(&reads), [OK, OK, OK, OK, OK, OK, OK, EACCES, EACCES]);
    let written = site.scratch.read("polc-out/landlock.json");
    assert!(["/$$HOME\"", "/$${x}\"", "/$$$$\"", "/\\u202eé\""].iter().all(|name| written.contains(name)), "{written}");
}
