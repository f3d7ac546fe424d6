//! The `bwrap` target under bubblewrap.

use super::{Fixture, require_consumer};

const POLICY: &str = r#"allow read, write "."
deny read, write "./key", "./keys"
deny write "./kept"
allow env "PASSED"
deny syscall uname
allow read, write "/var/tmp"
sandbox { files 100  scratch "/var/tmp" 1MiB }"#;

#[test]
#[ignore = "needs bwrap and user namespaces"]
fn files_variables_syscalls_and_limits_are_as_the_policy_says() {
    let fixture = Fixture::started("bwrap", POLICY, &["key", "keys/a", "kept", "open"]);
    fixture.expect(&[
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
    assert_eq!([fixture.scratch.read("w/new"), fixture.scratch.read("w/kept")], ["x\n", "secret\n"]);
}

#[test]
#[ignore = "needs bwrap and user namespaces"]
fn the_network_is_its_own() {
    let fixture = Fixture::started("bwrap", "allow read \".\"\nallow connect \"a.example\"", &[]);
    fixture.expect_after(
        "ip link add outer type veth",
        &[("grep lo: /proc/net/dev", true), ("grep outer /proc/net/dev", false)],
    );
    fixture.expect_status(2, "connect", "stricter");
}

#[test]
#[ignore = "needs bwrap and user namespaces"]
fn the_time_and_the_account_are_held_and_a_cgroups_limits_are_gaps() {
    require_consumer("bwrap");
    let timed = Fixture::started("bwrap", "allow read \".\"\nsandbox { timeout 2s }", &[]);
    assert_eq!(timed.sh("echo before; sleep 100; echo after").expect_code(137).stdout, "before\n");
    let other = Fixture::started("bwrap", "allow read \".\"\nsandbox { user 4321:4321 }", &[]);
    other.sh("true").expect_code(125).says("to run as 4321:4321");
    Fixture::new("bwrap", "sandbox { memory 1GiB }", &[]).build(&[]).expect_code(1).says("no cgroup");
}

fn grants(count: usize) -> String {
    (0..count).map(|number| format!("allow read \"/srv/{number}\"\n")).collect()
}

#[test]
fn more_mounts_than_bubblewrap_takes_arguments_for_are_refused() {
    Fixture::new("bwrap", &grants(3_000), &[]).build(&[]).expect_code(2).says("bubblewrap has room for");
}

#[test]
#[ignore = "needs bwrap and user namespaces"]
fn nearly_as_many_mounts_as_bubblewrap_takes_arguments_for_start() {
    require_consumer("bwrap");
    let fixture = Fixture::new("bwrap", &grants(2_850), &[]);
    fixture.build(&[]).success();
    fixture.expect(&[("true", true)]);
}
