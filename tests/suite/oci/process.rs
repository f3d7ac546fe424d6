//! The process under runc: its account, capabilities, environment, syscalls, namespaces and limits.

use super::{ROOTED, Site, Starter, starters, starters_among};

fn output(starter: Starter, policy: &str, script: &str) -> String {
    let site = Site::new(starter, policy, &[]);
    site.build(ROOTED).success();
    site.run(script).success().stdout
}

#[test]
fn the_account_is_nobody_unless_the_policy_names_one() {
    for starter in starters_among(&[Starter::Root]) {
        assert_eq!(output(starter, "", "id -u; id -G"), "65534\n65534\n");
        assert_eq!(output(starter, "sandbox { user 1234:5678 }", "id -u; id -G"), "1234\n5678\n");
        assert_eq!(output(starter, "sandbox { user \"daemon\" }", "id -un"), "daemon\n");
    }
}

#[test]
fn a_name_is_looked_up_in_the_tree_or_is_a_gap() {
    for (user, account) in
        [("app", Some((7, 8))), ("app:staff", Some((7, 9))), ("app:3", Some((7, 3))), ("ap", None), ("unchanged", None)]
    {
        let site =
            Site::new(Starter::Root, &format!("sandbox {{ user \"{user}\" }}"), &["../tree/etc/passwd -> /accounts"]);
        site.scratch.write("tree/accounts", "unchanged:x:4294967295:1::/:/bin/sh\napp:x:7:8::/:/bin/sh\n");
        site.scratch.write("tree/etc/group", "staff:x:9:\n");
        site.build(&[]).expect_code(1);
        site.build(&["--root", "tree", "--accept-gaps"]).success();
        site.expect_status(1, "", if account.is_some() { "exact" } else { "gap" });
        let (uid, gid) = account.unwrap_or((65_534, 65_534));
        assert_eq!(site.config()["process"]["user"], serde_json::json!({"uid": uid, "gid": gid}));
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
    let site = Site::new(Starter::Root, &policy, &[]);
    site.build(&["--accept-gaps"]).success();
    (1..).zip(settings).for_each(|(line, (_, status, _))| drop(site.expect_status(line, "", status)));
    site.build(&["--accept-gaps", "--rootless", "--uid=1000", "--gid=1000"]).success();
    (1..).zip(settings).for_each(|(line, (.., status))| drop(site.expect_status(line, "", status)));
    site.build(&["--accept-gaps", "--rootless", "--uid=1001", "--gid=1000"]).success();
    site.expect_status(1, "", "gap");
}

#[test]
fn the_process_has_the_granted_capabilities_and_no_others() {
    const SETS: &str = "grep -E '^(Cap|NoNewPrivs)' /proc/self/status | cut -f2";
    let expected = |bits: u64| format!("{bits:016x}\n").repeat(5) + "1\n";
    for starter in starters() {
        assert_eq!(output(starter, "", SETS), expected(0));
        let policy = "allow capability CHOWN, KILL, NET_RAW, SYS_NICE
            ask capability SYS_NICE
            task t { deny capability KILL }";
        let site = Site::new(starter, policy, &[]);
        site.build(&[ROOTED, &["--task", "t"]].concat()).success();
        assert_eq!(site.run(SETS).success().stdout, expected(1 | 1 << 13));

        for (policy, overrides) in [("", false), ("allow capability DAC_OVERRIDE", true)] {
            let site = Site::new(starter, &format!("allow read, write \".\"\n{policy}"), &["f"]);
            site.build(ROOTED).success();
            site.expect(&[("chmod 0 f", true), ("cat f", overrides)]);
        }
    }
}

#[test]
fn a_capability_that_undoes_mounts_is_a_gap() {
    for (syscalls, status) in [("", "exact"), ("allow syscall umount2", "gap")] {
        let site = Site::new(Starter::Root, &format!("allow capability SYS_ADMIN\n{syscalls}"), &[]);
        site.build(&["--accept-gaps"]).success();
        site.expect_status(1, "capability", status);
    }
}

#[test]
fn no_variable_is_passed_in() {
    for starter in starters() {
        for (policy, has_path) in [("allow env \"OUTSIDE\"", true), ("allow env \"OUTSIDE\"  deny env \"PATH\"", false)]
        {
            let site = Site::new(starter, policy, &[]);
            site.build(&["--root", "/", "--", "/usr/bin/env"]).success();
            site.expect_status(1, "env", "stricter");
            let printed = site.run("").success().stdout;
            let (paths, others): (Vec<_>, Vec<_>) = printed.lines().partition(|line| line.starts_with("PATH="));
            assert_eq!(others, [format!("HOME={}", site.scratch.path("home"))]);
            assert_eq!(!paths.is_empty(), has_path);
        }
    }
}

#[test]
fn the_syscall_filter_is_loaded() {
    for starter in starters() {
        for (policy, works) in [("", true), ("deny syscall mkdir, mkdirat", false)] {
            let site = Site::new(starter, &format!("allow read, write \".\"\n{policy}"), &[]);
            site.build(ROOTED).success();
            site.expect(&[("touch f", true), ("mkdir d", works), ("unshare --user true", false)]);
        }
    }
}

#[test]
fn every_namespace_is_new() {
    for starter in starters() {
        let site = Site {
            prelude: "readlink /proc/self/ns/cgroup /proc/self/ns/ipc /proc/self/ns/mnt /proc/self/ns/net \
                      /proc/self/ns/pid /proc/self/ns/uts",
            ..Site::new(starter, "allow connect \"192.0.2.1\"", &[])
        };
        site.build(ROOTED).success();
        let printed = site.run(&format!("{}; grep : /proc/net/dev | cut -d: -f1", site.prelude)).success().stdout;
        let lines: Vec<_> = printed.lines().map(str::trim).collect();
        assert!(lines[..6].iter().zip(&lines[6..12]).all(|(outside, inside)| outside != inside), "{printed}");
        assert!(lines[12..].contains(&"lo") && !lines[12..].iter().any(|name| name.starts_with('e')), "{printed}");
    }
}

/// The command works without the setting, and not with it.
fn expect_limit(starter: Starter, setting: &str, command: &str) {
    for (policy, works) in [(String::new(), true), (format!("sandbox {{ {setting} }}"), false)] {
        let site = Site::new(starter, &policy, &[]);
        site.build(ROOTED).success();
        site.expect(&[("/bin/true", true), (command, works)]);
    }
}

#[test]
fn the_memory_limit_holds() {
    for starter in starters_among(&[Starter::Root]) {
        expect_limit(starter, "memory 48MiB", "dd if=/dev/zero of=/dev/null bs=96M count=1");
    }
}

#[test]
fn the_limit_on_processes_holds() {
    for starter in starters_among(&[Starter::Root]) {
        expect_limit(starter, "processes 20", "for i in $(seq 30); do sleep 600 & done");
    }
}

#[test]
fn the_limit_on_open_files_holds() {
    for starter in starters() {
        expect_limit(starter, "files 200", "ulimit -n 400; paste $(yes /dev/null | head -n 300)");
    }
}

#[test]
fn the_kernel_gets_the_share_of_processors() {
    const QUOTAS: &str = r#"cat /sys/fs/cgroup/cpu.max || cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us"#;
    for starter in starters_among(&[Starter::Root]) {
        for (policy, is_limited) in [("", false), ("sandbox { cpus 0.75 }", true)] {
            let site = Site::new(starter, policy, &[]);
            site.build(ROOTED).success();
            // The container's view of its own cgroup, which no policy can grant.
            let mut config = site.config();
            let view = serde_json::json!({"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup", "options": ["ro"]});
            config["mounts"].as_array_mut().unwrap().push(view);
            site.scratch.write("out/config.json", config.to_string());
            assert_eq!(site.run(QUOTAS).success().stdout.starts_with("75000"), is_limited);
        }
    }
}
