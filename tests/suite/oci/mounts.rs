//! File rules under runc: binds, masks, pins, missing paths and scratch directories.

use std::path::Path;

use super::{Fixture, PORTABLE_BASE, ROOTED, Starter, starters};

#[test]
#[ignore = "needs runc and user namespaces"]
fn a_bind_allows_only_its_verbs() {
    let policy = r#"allow read "./ro"  allow read, write "./rw"  allow read, exec "./rx"  allow read "./one.txt""#;
    for starter in starters() {
        let fixture = Fixture::new(starter, policy, &["ro/f", "rw/f", "rx/f", "one.txt", "other/f", "../home/f"]);
        fixture.build(ROOTED).success();
        fixture.expect(&[
            ("grep -q text ro/f && grep -q text one.txt", true),
            ("test -e other/f || test -e ~/f || test -e /etc/shadow", false),
            ("echo >>rw/f && mkdir rw/d && mv rw/d rw/e && rmdir rw/e", true),
            ("echo >>ro/f || touch ro/new || rm -f ro/f || chmod 600 ro/f || echo >>one.txt", false),
            ("touch new || touch /new || touch /dev/new || touch /dev/shm/new || touch /usr/new", false),
            ("rx/f", true),
            ("ro/f || rw/f || ./one.txt", false),
            ("echo >/dev/null && head -c1 /dev/urandom >/dev/null && grep -q . /proc/cpuinfo", true),
            ("echo name >/proc/self/comm || grep -q . /proc/interrupts", false),
        ]);
        assert_eq!(fixture.scratch.read("w/rw/f"), "#!/bin/sh\necho text\n\n");
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn mounts_beneath_a_source_get_its_options() {
    for starter in starters() {
        let fixture = Fixture {
            prelude: "for d in ro rwx; do mount -t tmpfs -o mode=777 none $d/sub; cp -p $d/f $d/sub; done",
            ..Fixture::new(
                starter,
                r#"allow read "./ro"  allow read, write, exec "./rwx""#,
                &["ro/sub/", "ro/f", "rwx/sub/", "rwx/f"],
            )
        };
        fixture.build(ROOTED).success();
        fixture.expect(&[
            ("touch rwx/sub/new && rwx/sub/f && grep -q text ro/sub/f", true),
            ("touch ro/sub/new", false),
            ("ro/sub/f", false),
        ]);
    }
}

const MASKS: &str = r#"allow read, write, exec "."
deny read, write "./a/b/key.pem", "./a/vault" except "./a/vault/open"
deny write "./c/d/hooks"
deny exec "./e/bin"
deny read "./notes.txt""#;

const MASKED: &[&str] =
    &["a/b/key.pem", "a/b/f", "a/vault/f", "a/vault/open/f", "c/d/hooks/f", "e/bin/f", "notes.txt", "free/b/f"];

#[test]
#[ignore = "needs runc and user namespaces"]
fn masks_hold_with_and_without_a_tree() {
    for (starter, flags) in starters().into_iter().flat_map(|starter| [(starter, ROOTED), (starter, &[])]) {
        let fixture = Fixture::on(PORTABLE_BASE, starter, MASKS, MASKED);
        fixture.build(flags).success();
        fixture.expect(&[
            ("grep -q text a/b/f && echo >>a/b/f && touch a/b/new && rm a/b/new && a/b/f", true),
            ("grep -q . a/b/key.pem || grep -q . a/vault/f || grep -q . notes.txt", false),
            ("echo x >a/b/key.pem || echo x >>notes.txt || touch a/vault/new || chmod 600 a/b/key.pem", false),
            ("rm -f a/b/key.pem || mv a/b/key.pem a/b/x || ln a/b/key.pem a/b/y || mv a/b/f a/b/key.pem", false),
            ("grep -q text a/vault/open/f && touch a/vault/open/new", true),
            ("grep -q text c/d/hooks/f && c/d/hooks/f", true),
            ("touch c/d/hooks/new || echo >>c/d/hooks/f || rm -f c/d/hooks/f", false),
            ("touch e/bin/new", true),
            ("e/bin/f", false),
            ("mv free/b free/c && mv free moved", true),
            ("mv a/b a/x || mv a x || mv c/d c/x || mv c x || mv c/d/hooks c/d/x || mv e x", false),
        ]);
        for secret in ["w/a/b/key.pem", "w/notes.txt", "w/c/d/hooks/f"] {
            assert_eq!(fixture.scratch.read(secret), "#!/bin/sh\necho text\n");
        }
        (2..=3).for_each(|line| drop(fixture.expect_status(line, "write", "exact")));
        fixture.expect_status(5, "read", "exact");
        assert!(fixture.expect_status(1, "write", "stricter")["reason"].as_str().unwrap().contains("notes.txt"));
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn a_bundle_inside_a_grant_shows_no_second_copy_of_it() {
    for starter in starters() {
        let policy = r#"allow read, write "."  deny read, write "./z.key"  deny write "./build/out""#;
        let fixture = Fixture { bundle: "w/build/out", ..Fixture::new(starter, policy, &["z.key", "f", "build/out/"]) };
        fixture.build(ROOTED).success();
        fixture
            .expect(&[("test -s build/out/config.json", true), ("find build -name f -o -name z.key | grep .", false)]);
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn a_restricted_path_beneath_a_file_stays_missing() {
    for starter in starters() {
        let fixture = Fixture::new(starter, "allow read, write \".\"\ndeny write \"./.git/hooks\"", &[".git"]);
        fixture.build(ROOTED).success();
        fixture.expect_status(2, "write", "snapshot");
        fixture.expect(&[("echo >.other && echo >>.git", true), ("rm -f .git || mv .git x", false)]);
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn a_mount_point_that_has_gone_stops_the_start_and_is_not_made() {
    let policy = r#"allow read, write "."  deny read, write "./x.key", "./vault"  sandbox { scratch "./cache" }"#;
    for (starter, flags) in starters().into_iter().flat_map(|starter| [(starter, ROOTED), (starter, &[])]) {
        let fixture = Fixture::on(PORTABLE_BASE, starter, policy, &["x.key", "vault/", "cache/"]);
        fixture.build(flags).success();
        fixture.run("true").success();
        for name in ["x.key", "vault", "cache"] {
            let [here, away] = [format!("w/{name}"), "away".to_owned()].map(|name| fixture.scratch.path(&name));
            std::fs::rename(&here, &away).unwrap();
            assert!(fixture.run("true").code != Some(0) && fixture.entries("w").len() == 2, "{name}");
            std::fs::rename(&away, &here).unwrap();
        }
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn without_a_tree_a_wrong_guess_or_a_missing_source_stops_the_start() {
    for starter in starters() {
        for (restriction, starts) in [
            (r#"deny read "./file.txt", "./directory""#, true),
            (r#"deny read "./file""#, false),
            (r#"deny read "./directory.old""#, false),
            (r#"deny write "./missing""#, false),
        ] {
            let entries = ["file.txt", "directory/f", "file", "directory.old/f"];
            let fixture =
                Fixture::on(PORTABLE_BASE, starter, &format!("allow read, write \".\"\n{restriction}"), &entries);
            fixture.build(&[]).success();
            fixture.expect_warning(if restriction.contains("read") { "names decide" } else { "`--root /`" });
            let outcome = fixture.run("echo started");
            assert_eq!(outcome.stdout == "started\n", starts, "{restriction}: {outcome:?}");
        }
    }
}

#[test]
fn a_tree_drops_missing_sources() {
    let fixture = Fixture::new(Starter::Root, "allow read \"./gone\"\nallow read \"./here\"", &["here/"]);
    let [gone, here] = ["w/gone", "w/here"].map(|name| fixture.scratch.path(name));
    fixture.build(&[]).success();
    assert!(fixture.requires(&gone) && fixture.requires(&here) && fixture.requires("/lib32"));
    fixture.expect_warning("/lib32");
    fixture.build(ROOTED).success();
    assert!(!fixture.requires(&gone) && fixture.requires(&here));
    fixture.expect_warning("w/gone");
    fixture.expect_status(1, "read", "snapshot");
    fixture.expect_status(2, "read", "exact");
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn links_lead_to_what_is_granted_and_no_further() {
    let policy = r#"allow read "./granted", "./open"  deny read "./open/link""#;
    for starter in starters() {
        let entries =
            ["granted -> real", "real/f", "open/f", "open/secret", "open/link -> secret", "open/out -> ../f", "f"];
        let fixture = Fixture::new(starter, policy, &entries);
        fixture.build(ROOTED).success();
        fixture.expect(&[
            ("grep -q text granted/f && grep -q text open/f", true),
            ("grep -q . open/link || grep -q . open/secret || grep -q . open/out", false),
        ]);
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn each_gap_stops_the_build_and_is_real() {
    for starter in starters() {
        for (policy, line, verb, command) in [
            ("allow write \"./d\"", 0, "read", "grep -q text d/f"),
            ("allow read, write \".\"\ndeny delete \"./d\"", 2, "delete", "rm d/f"),
            ("allow read, write \".\"\ndeny write \"./link\"", 2, "write", "! echo >>link && rm link && echo >link"),
            ("allow read, write \".\"\ndeny write \"./a/gone\"", 2, "write", "mkdir a && echo >a/gone"),
            ("allow read, write \".\"\ndeny write \"**/f\"", 2, "write", "! echo >>d/f && echo >f"),
            ("allow read, write \".\" except \"./gone\"", 1, "write", "echo >gone"),
            ("deny read \"/proc/cpuinfo\"", 1, "read", "grep -q . /proc/cpuinfo"),
            ("deny read \"/**/environ\"", 1, "read", "grep -q . /proc/1/environ"),
            ("allow read \"/proc\" except \"/proc/version\"", 1, "read", "grep -q . /proc/version"),
        ] {
            let fixture = Fixture::new(starter, policy, &["d/f", "link -> d/f"]);
            fixture.build(ROOTED).expect_code(1);
            fixture.build(&["--root", "/", "--accept-gaps"]).success();
            assert!(fixture.expect_status(line, verb, "gap")["witness"].as_str().unwrap().starts_with(verb));
            fixture.expect(&[(command, true)]);
        }
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn what_a_mount_cannot_allow_alone_is_refused() {
    let policy = "allow exec \"./x\"\nallow read, delete \"./d\"\nallow read \"./pipe\"\nallow read \"/dev/kmsg\"";
    for starter in starters() {
        let fixture = Fixture::new(starter, policy, &["x/f", "d/f"]);
        crate::support::run(fixture.scratch.command("mkfifo").arg("w/pipe")).success();
        fixture.build(ROOTED).success();
        for (line, verb) in [(1, "exec"), (2, "delete"), (3, "read"), (4, "read")] {
            fixture.expect_status(line, verb, "stricter");
        }
        fixture
            .expect(&[("test -s d/f", true), ("test -e x/f || rm -f d/f || test -e pipe || test -e /dev/kmsg", false)]);
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn a_grant_on_the_root_binds_its_entries() {
    for starter in starters() {
        let fixture =
            Fixture::new(starter, r#"allow read "/"  allow socket "/"  deny read "./secret""#, &["f", "secret"]);
        fixture.build(ROOTED).success();
        fixture.expect(&[("grep -q text f && ls /var /etc", true), ("grep -q . secret || touch new || ./f", false)]);
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn scratch_is_private_bounded_and_grants_nothing() {
    let policy = r#"sandbox { scratch "/scratch" 1MiB  scratch "./cache"  scratch "/ungranted" 1MiB }
allow read, write "/scratch", ".", "/dev/shm""#;
    for starter in starters() {
        let fixture = Fixture::new(starter, policy, &["cache/old"]);
        fixture.build(ROOTED).success();
        fixture.expect_warning("/ungranted");
        fixture.expect(&[
            ("head -c 1048576 /dev/zero >/scratch/f && rm /scratch/f", true),
            ("head -c 1048577 /dev/zero >/scratch/f", false),
            ("test -e cache/old", false),
            ("touch cache/new /dev/shm/new", true),
            ("cp /bin/true cache && cache/true", false),
            ("touch /ungranted/f", false),
        ]);
        assert!(!Path::new(&fixture.scratch.path("w/cache/new")).exists());
        fixture.expect(&[("test -e /scratch/f || test -e cache/new || test -e /dev/shm/new", false)]);
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn rules_inside_scratch_hold_and_share_its_size() {
    let policy = r#"sandbox { scratch "/scratch" 1MiB }
allow read, write "/scratch"  deny write "/scratch/a/b""#;
    for starter in starters() {
        let fixture = Fixture::new(starter, policy, &[]);
        fixture.build(ROOTED).success();
        fixture.expect_status(1, "", "stricter");
        fixture.expect(&[
            ("cd /scratch && head -c 524288 /dev/zero | tee f >a/f", true),
            ("cd /scratch && { echo >>f || echo >>a/f || touch a/b/f || mv -T a x; }", false),
        ]);
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn scratch_named_through_a_link_is_not_the_hosts_directory() {
    for starter in starters() {
        let policy = r#"sandbox { scratch "./link" }  allow read, write "./link""#;
        let fixture = Fixture::new(starter, policy, &["link -> real", "real/old"]);
        fixture.build(ROOTED).success();
        fixture.expect(&[("touch link/new", true), ("test -e link/old || test -e real/old", false)]);
        assert!(!Path::new(&fixture.scratch.path("w/real/new")).exists());
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn a_bundle_inside_a_writable_grant_cannot_be_rewritten() {
    for starter in starters() {
        for flags in [ROOTED, &[]] {
            let fixture = Fixture::on(PORTABLE_BASE, starter, "allow read, write \".\"", &[]);
            let fixture = Fixture { bundle: "w/build/out", ..fixture };
            fixture.build(flags).success().says("holds this build");
            fixture.expect(&[
                ("echo >new && echo >build/new && test -s build/out/config.json", true),
                ("echo >>build/out/config.json || mv build/out other || mv build other", false),
            ]);
        }
    }
    let fixture = Fixture { bundle: "w", ..Fixture::new(Starter::Root, "allow read, write \".\"", &[]) };
    fixture.build(ROOTED).success().says("can rewrite this build");
}
