//! The `gvisor` target under runsc.

use super::Site;

const POLICY: &str = r#"allow read, write "."
deny read, write "./key", "./keys"
deny write "./kept"
deny syscall uname
sandbox { isolation gvisor  files 100 }"#;

#[test]
fn the_bundle_holds_in_gvisors_own_kernel() {
    let Some(site) = Site::started("gvisor", POLICY, &["key", "keys/a", "kept", "open"]) else { return };

    site.expect_after(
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
    assert_eq!([site.scratch.read("w/new"), site.scratch.read("w/kept")], ["x\n", "secret\n"]);
}

#[test]
fn without_the_scripts_flag_runsc_would_pass_over_the_filter() {
    let Some(site) = Site::started("gvisor", POLICY, &["key", "keys/a", "kept"]) else { return };
    site.scratch.write("out/gvisor/run.sh", site.text("run.sh").replace("--oci-seccomp", ""));
    site.expect(&[("uname", true)]);
}

#[test]
fn runsc_is_given_no_room_for_a_tmp_of_its_own() {
    if !super::can_start("gvisor") {
        return;
    }
    let site = Site::new("gvisor", "", &[]);
    site.build(super::ROOTED).success();
    site.expect(&[("test -d /tmp", true), ("echo x >/tmp/new", false)]);
    Site::new("gvisor", "deny read \"/sys\"", &[]).build(&[]).expect_code(1).says("its own /sys");
}

#[test]
fn docker_and_kubernetes_are_fitted_to_runsc_too() {
    let Some(bundle) = Site::started("gvisor", POLICY, &["key", "keys/a", "kept"]) else { return };
    for (target, document) in [("docker", "compose.yaml"), ("kubernetes", "pod.yaml")] {
        let site =
            Site::new(target, "deny syscall uname  deny syscall mount with kill  sandbox { isolation gvisor }", &[]);
        site.build(&[]).success();
        site.polc(&["verify", "policy.pol", "out"], &[]).success();
        assert!(site.text(document).contains("/tmp"), "{}", site.text(document));
        let mut config = bundle.document("config.json");
        config["linux"]["seccomp"] = site.document("seccomp.json");
        bundle.scratch.write("out/gvisor/config.json", config.to_string());
        bundle.expect(&[("uname", false), ("python3 -c 'import threading; threading.Thread().start()'", true)]);

        for (policy, gap) in
            [("deny write \"/proc\"", "its own /proc"), ("deny read \"/dev/fuse\"", "its own /dev/fuse")]
        {
            Site::new(target, &format!("{policy}  sandbox {{ isolation gvisor }}"), &[])
                .build(&[])
                .expect_code(1)
                .says(gap);
        }
    }
}

#[test]
fn a_pipe_of_the_host_needs_no_mask() {
    if !super::can_start("gvisor") {
        return;
    }
    let site = Site::new("gvisor", "allow read, write \".\"", &["open"]);
    crate::support::run(site.scratch.command("mkfifo").arg("w/pipe")).success();
    site.build(super::ROOTED).success();
    assert!(!site.text("config.json").contains("w/pipe"));
    site.expect(&[("true <>open", true), ("true <>pipe", false)]);
}
