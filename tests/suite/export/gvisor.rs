//! The `gvisor` target under runsc.

use super::Fixture;

const POLICY: &str = r#"allow read, write "."
deny read, write "./key", "./keys"
deny write "./kept"
deny syscall uname
sandbox { isolation gvisor  files 100 }"#;

#[test]
#[ignore = "needs runsc, user namespaces and root"]
fn the_bundle_holds_in_gvisors_own_kernel() {
    let fixture = Fixture::started("gvisor", POLICY, &["key", "keys/a", "kept", "open"]);

    fixture.expect_after(
        "ip link add outer type veth",
        &[
            ("grep -q 'Linux version 4.4' /proc/version && test $(ulimit -Hn) = 100", true),
            ("echo >/dev/null && grep -q secret open && echo x >open && echo x >new && grep -q secret kept", true),
            ("grep -qs secret key keys/a ../home/.ssh/id", false),
            ("echo x >kept", false),
            ("echo x >/dev/new", false),
            ("echo x >keys/b", false),
            ("test -n \"$OUTSIDE\"", false),
            ("uname", false),
            ("grep outer /proc/net/dev", false),
            // glibc starts a thread only if the refused `clone3` seems not to exist.
            ("seq 200000 | sort --parallel=2 -S 50M >/dev/null", true),
        ],
    );
    assert_eq!([fixture.scratch.read("w/new"), fixture.scratch.read("w/kept")], ["x\n", "secret\n"]);
}

#[test]
#[ignore = "needs runsc, user namespaces and root"]
fn without_the_scripts_flag_runsc_would_pass_over_the_filter() {
    let fixture = Fixture::started("gvisor", POLICY, &["key", "keys/a", "kept"]);
    fixture.scratch.write("out/gvisor/run.sh", fixture.text("run.sh").replace("--oci-seccomp", ""));
    fixture.expect(&[("uname", true)]);
}

#[test]
#[ignore = "needs runsc, user namespaces and root"]
fn runsc_is_given_no_room_for_a_tmp_of_its_own() {
    super::require_consumer("gvisor");
    let fixture = Fixture::new("gvisor", "", &[]);
    fixture.build(super::ROOTED).success();
    fixture.expect(&[("test -d /tmp", true), ("echo x >/tmp/new", false)]);
    Fixture::new("gvisor", "deny read \"/sys\"", &[]).build(&[]).expect_code(1).says("its own /sys");
}

#[test]
#[ignore = "needs runsc, user namespaces and root"]
fn docker_and_kubernetes_are_fitted_to_runsc_too() {
    let bundle = Fixture::started("gvisor", POLICY, &["key", "keys/a", "kept"]);
    for (target, document) in [("docker", "compose.yaml"), ("kubernetes", "pod.yaml")] {
        let fixture =
            Fixture::new(target, "deny syscall uname  deny syscall mount with kill  sandbox { isolation gvisor }", &[]);
        fixture.build(&[]).success();
        fixture.polc(&["verify", "policy.pol", "out"], &[]).success();
        assert!(fixture.text(document).contains("/tmp"), "{}", fixture.text(document));
        let mut config = bundle.document("config.json");
        config["linux"]["seccomp"] = fixture.document("seccomp.json");
        bundle.scratch.write("out/gvisor/config.json", config.to_string());
        bundle.expect(&[("uname", false), ("python3 -c 'import threading; threading.Thread().start()'", true)]);

        for (policy, gap) in
            [("deny write \"/proc\"", "its own /proc"), ("deny read \"/dev/fuse\"", "its own /dev/fuse")]
        {
            Fixture::new(target, &format!("{policy}  sandbox {{ isolation gvisor }}"), &[])
                .build(&[])
                .expect_code(1)
                .says(gap);
        }
    }
}

#[test]
#[ignore = "needs runsc, user namespaces and root"]
fn a_pipe_of_the_host_needs_no_mask() {
    super::require_consumer("gvisor");
    let fixture = Fixture::new("gvisor", "allow read, write \".\"", &["open"]);
    crate::support::run(fixture.scratch.command("mkfifo").arg("w/pipe")).success();
    fixture.build(super::ROOTED).success();
    assert!(!fixture.text("config.json").contains("w/pipe"));
    fixture.expect(&[("true <>open", true), ("true <>pipe", false)]);
}
