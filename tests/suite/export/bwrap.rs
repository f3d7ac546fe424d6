//! The `bwrap` target under bubblewrap.

use super::{Site, can_start};

const POLICY: &str = r#"allow read, write "."
deny read, write "./key", "./keys"
deny write "./kept"
allow env "PASSED"
deny syscall uname
allow read, write "/var/tmp"
sandbox { files 100  scratch "/var/tmp" 1MiB }"#;

#[test]
fn files_variables_syscalls_and_limits_are_as_the_policy_says() {
    let Some(site) = Site::started("bwrap", POLICY, &["key", "keys/a", "kept", "open"]) else { return };
    site.expect(&[
        ("grep -q secret open && echo x >open && echo x >new && grep -q secret kept", true),
        ("grep -qs secret key keys/a ../home/.ssh/id", false),
        ("echo x >kept", false),
        ("echo x >key", false),
        ("echo x >keys/b", false),
        ("echo x >/new", false),
        (r#"test "$PASSED" = "\$ 'a\" b" -a -z "$OUTSIDE""#, true),
        ("grep -qs secret /proc/[0-9]*/environ", false),
        ("uname", false),
        ("unshare -U true", false),
        ("grep -q 'CapEff:.0*$' /proc/self/status && test $(ulimit -Hn) = 100", true),
        ("head -c 500000 /dev/zero >/var/tmp/a", true),
        ("head -c 900000 /dev/zero >/var/tmp/b", false),
    ]);
    assert_eq!([site.scratch.read("w/new"), site.scratch.read("w/kept")], ["x\n", "secret\n"]);
}

#[test]
fn the_network_is_its_own() {
    let Some(site) = Site::started("bwrap", "allow read \".\"\nallow connect \"a.example\"", &[]) else { return };
    site.expect_after(
        "ip link add outer type veth",
        &[("grep lo: /proc/net/dev", true), ("grep outer /proc/net/dev", false)],
    );
    site.expect_status(2, "connect", "stricter");
}

#[test]
fn the_time_and_the_account_are_held_and_a_cgroups_limits_are_gaps() {
    if !can_start("bwrap") {
        return;
    }
    let timed = Site::started("bwrap", "allow read \".\"\nsandbox { timeout 2s }", &[]).unwrap();
    assert_eq!(timed.sh("echo before; sleep 100; echo after").expect_code(137).stdout, "before\n");
    let other = Site::started("bwrap", "allow read \".\"\nsandbox { user 4321:4321 }", &[]).unwrap();
    other.sh("true").expect_code(125).says("to run as 4321:4321");
    Site::new("bwrap", "sandbox { memory 1GiB }", &[]).build(&[]).expect_code(1).says("no cgroup");
}

#[test]
fn more_mounts_than_bubblewrap_takes_arguments_for_are_refused() {
    let policy = |count| (0..count).map(|number| format!("allow read \"/srv/{number}\"\n")).collect::<String>();
    Site::new("bwrap", &policy(3_000), &[]).build(&[]).expect_code(2).says("bubblewrap has room for");
    if can_start("bwrap") {
        let site = Site::new("bwrap", &policy(2_850), &[]);
        site.build(&[]).success();
        site.expect(&[("true", true)]);
    }
}
