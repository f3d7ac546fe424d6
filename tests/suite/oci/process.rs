//! The process under runc: its account, capabilities, environment, syscalls, namespaces and limits.

use super::{Fixture, ROOTED, Starter, root_starter, starters};

fn output(starter: Starter, policy: &str, script: &str) -> String {
    let fixture = Fixture::new(starter, policy, &[]);
    fixture.build(ROOTED).success();
    fixture.run(script).success().stdout
}

#[test]
#[ignore = "needs runc and root"]
fn the_account_is_nobody_unless_the_policy_names_one() {
    let starter = root_starter();
    assert_eq!(output(starter, "", "id -u; id -G"), "65534\n65534\n");
    assert_eq!(output(starter, "sandbox { user 1234:5678 }", "id -u; id -G"), "1234\n5678\n");
    assert_eq!(output(starter, "sandbox { user \"daemon\" }", "id -un"), "daemon\n");
}

#[test]
fn a_name_is_looked_up_in_the_tree_or_is_a_gap() {
    for (user, account) in
        [("app", Some((7, 8))), ("app:staff", Some((7, 9))), ("app:3", Some((7, 3))), ("ap", None), ("unchanged", None)]
    {
        let fixture = Fixture::new(
            Starter::Root,
            &format!("sandbox {{ user \"{user}\" }}"),
            &["../tree/etc/passwd -> /accounts"],
        );
        fixture.scratch.write("tree/accounts", "unchanged:x:4294967295:1::/:/bin/sh\napp:x:7:8::/:/bin/sh\n");
        fixture.scratch.write("tree/etc/group", "staff:x:9:\n");
        fixture.build(&[]).expect_code(1);
        fixture.build(&["--root", "tree", "--accept-gaps"]).success();
        fixture.expect_status(1, "", if account.is_some() { "exact" } else { "gap" });
        let (uid, gid) = account.unwrap_or((65_534, 65_534));
        assert_eq!(fixture.config()["process"]["user"], serde_json::json!({"uid": uid, "gid": gid}));
    }
}

#[test]
fn each_setting_is_accounted_for() {
    let settings = [
        ("user 1000:1000", "exact", "exact"),
        ("memory 1GiB", "exact", "gap"),
        ("cpus 0.5", "exact", "gap"),
        ("processes 64", "exact", "gap"),
        ("files 64", "exact", "exact"),
        ("timeout 1m", "elsewhere", "elsewhere"),
        ("isolation container", "exact", "exact"),
        ("isolation gvisor", "gap", "gap"),
    ];
    let policy: String = settings.iter().map(|(setting, ..)| format!("sandbox {{ {setting} }}\n")).collect();
    let fixture = Fixture::new(Starter::Root, &policy, &[]);
    fixture.build(&["--accept-gaps"]).success();
    (1..).zip(settings).for_each(|(line, (_, status, _))| drop(fixture.expect_status(line, "", status)));
    fixture.build(&["--accept-gaps", "--rootless", "--uid=1000", "--gid=1000"]).success();
    (1..).zip(settings).for_each(|(line, (.., status))| drop(fixture.expect_status(line, "", status)));
    fixture.build(&["--accept-gaps", "--rootless", "--uid=1001", "--gid=1000"]).success();
    fixture.expect_status(1, "", "gap");
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn the_process_has_the_granted_capabilities_and_no_others() {
    const SETS: &str = "grep -E '^(Cap|NoNewPrivs)' /proc/self/status | cut -f2";
    let expected = |bits: u64| format!("{bits:016x}\n").repeat(5) + "1\n";
    for starter in starters() {
        assert_eq!(output(starter, "", SETS), expected(0));
        let policy = "allow capability CHOWN, KILL, NET_RAW, SYS_NICE
            ask capability SYS_NICE
            task t { deny capability KILL }";
        let fixture = Fixture::new(starter, policy, &[]);
        fixture.build(&[ROOTED, &["--task", "t"]].concat()).success();
        assert_eq!(fixture.run(SETS).success().stdout, expected(1 | 1 << 13));

        for (policy, overrides) in [("", false), ("allow capability DAC_OVERRIDE", true)] {
            let fixture = Fixture::new(starter, &format!("allow read, write \".\"\n{policy}"), &["f"]);
            fixture.build(ROOTED).success();
            fixture.expect(&[("chmod 0 f", true), ("cat f", overrides)]);
        }
    }
}

#[test]
fn a_capability_that_undoes_mounts_is_a_gap() {
    for (syscalls, status) in [("", "exact"), ("allow syscall umount2", "gap")] {
        let fixture = Fixture::new(Starter::Root, &format!("allow capability SYS_ADMIN\n{syscalls}"), &[]);
        fixture.build(&["--accept-gaps"]).success();
        fixture.expect_status(1, "capability", status);
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn no_variable_is_passed_in() {
    for starter in starters() {
        for (policy, has_path) in [("allow env \"OUTSIDE\"", true), ("allow env \"OUTSIDE\"  deny env \"PATH\"", false)]
        {
            let fixture = Fixture::new(starter, policy, &[]);
            fixture.build(&["--root", "/", "--", "/usr/bin/env"]).success();
            fixture.expect_status(1, "env", "stricter");
            let printed = fixture.run("").success().stdout;
            let (paths, others): (Vec<_>, Vec<_>) = printed.lines().partition(|line| line.starts_with("PATH="));
            assert_eq!(others, [format!("HOME={}", fixture.scratch.path("home"))]);
            assert_eq!(!paths.is_empty(), has_path);
        }
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn the_syscall_filter_is_loaded() {
    for starter in starters() {
        for (policy, works) in [("", true), ("deny syscall mkdir, mkdirat", false)] {
            let fixture = Fixture::new(starter, &format!("allow read, write \".\"\n{policy}"), &[]);
            fixture.build(ROOTED).success();
            fixture.expect(&[("touch f", true), ("mkdir d", works), ("unshare --user true", false)]);
        }
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn every_namespace_is_new() {
    for starter in starters() {
        let fixture = Fixture {
            prelude: "readlink /proc/self/ns/cgroup /proc/self/ns/ipc /proc/self/ns/mnt /proc/self/ns/net \
                      /proc/self/ns/pid /proc/self/ns/uts",
            ..Fixture::new(starter, "allow connect \"192.0.2.1\"", &[])
        };
        fixture.build(ROOTED).success();
        let printed = fixture.run(&format!("{}; grep : /proc/net/dev | cut -d: -f1", fixture.prelude)).success().stdout;
        let lines: Vec<_> = printed.lines().map(str::trim).collect();
        assert!(lines[..6].iter().zip(&lines[6..12]).all(|(outside, inside)| outside != inside), "{printed}");
        assert!(lines[12..].contains(&"lo") && !lines[12..].iter().any(|name| name.starts_with('e')), "{printed}");
    }
}

/// The command works without the setting, and not with it.
fn expect_limit(starter: Starter, setting: &str, command: &str) {
    for (policy, works) in [(String::new(), true), (format!("sandbox {{ {setting} }}"), false)] {
        let fixture = Fixture::new(starter, &policy, &[]);
        fixture.build(ROOTED).success();
        fixture.expect(&[("/bin/true", true), (command, works)]);
    }
}

#[test]
#[ignore = "needs runc and root"]
fn the_memory_limit_holds() {
    let starter = root_starter();
    expect_limit(starter, "memory 48MiB", "dd if=/dev/zero of=/dev/null bs=96M count=1");
}

#[test]
#[ignore = "needs runc and root"]
fn the_limit_on_processes_holds() {
    let starter = root_starter();
    expect_limit(starter, "processes 20", "for i in $(seq 30); do sleep 600 & done");
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn the_limit_on_open_files_holds() {
    for starter in starters() {
        expect_limit(starter, "files 200", "ulimit -n 400; paste $(yes /dev/null | head -n 300)");
    }
}

#[test]
#[ignore = "needs runc and root"]
fn the_kernel_gets_the_share_of_processors() {
    const QUOTAS: &str = r#"cat /sys/fs/cgroup/cpu.max || cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us"#;
    let starter = root_starter();
    for (policy, is_limited) in [("", false), ("sandbox { cpus 0.75 }", true)] {
        let fixture = Fixture::new(starter, policy, &[]);
        fixture.build(ROOTED).success();
        // The container's view of its own cgroup, which no policy can grant.
        let mut config = fixture.config();
        let view = serde_json::json!({"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup", "options": ["ro"]});
        config["mounts"].as_array_mut().unwrap().push(view);
        fixture.scratch.write("out/config.json", config.to_string());
        assert_eq!(fixture.run(QUOTAS).success().stdout.starts_with("75000"), is_limited);
    }
}
