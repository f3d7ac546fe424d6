//! The `sandbox` block, through cgroups as root and through resource limits otherwise.

use super::{Site, has_system};
use crate::support::available;

fn python(script: &str) -> String {
    format!("python3 -c '{script}'")
}

#[test]
fn memory_processes_and_files_are_bounded() {
    let policy = "sandbox { memory 200MiB  processes 10  files 40 }";
    for site in Site::for_both(policy, &[]).filter(|_| has_system(&["python3"])) {
        let has_cgroups = !site.run(&["--dry-run"]).stdout.contains("cgroup");
        if site.is_privileged && !available(has_cgroups, "a cgroup that root can write") {
            continue;
        }
        let fill = |megabytes| python(&format!("b\"x\" * ({megabytes} << 20)"));
        let fork = |count| {
            python(&format!("import subprocess; [subprocess.Popen([\"sleep\", \"9\"]) for _ in range({count})]"))
        };
        let open = |count| python(&format!("import os; [os.dup(0) for _ in range({count})]"));
        for script in [fill(50), fork(9), open(30)] {
            assert_eq!(site.sh(&format!("exec {script}")).success().stderr.contains("not their sum"), !has_cgroups);
        }
        for script in [fill(400), fork(10), open(50)] {
            assert!(matches!(site.sh(&format!("exec {script}")).code, Some(1) | None), "{script}");
        }
    }
}

#[test]
fn a_cgroup_bounds_the_sum_and_is_removed() {
    let Some(site) = Site::as_root("sandbox { memory 100MiB  cpus 0.5 }  allow read \"/proc\"", &[]) else { return };
    if !has_system(&["python3"])
        || !available(!site.run(&["--dry-run"]).stdout.contains("cgroup"), "a cgroup that root can write")
    {
        return;
    }
    let hold = python("import sys; held = b\"x\" * (60 << 20); print(flush=True); sys.stdin.read()");
    site.sh(&format!("true | {hold}")).success();
    let both = python(
        "import subprocess as s; held = b\"x\" * (60 << 20); s.run([\"python3\", \"-c\", \"bytes([1]) * (60 << 20)\"], check=True)",
    );
    assert!(matches!(site.sh(&both).code, Some(1 | 137) | None));
    let name = site.sh("grep -o 'polc-[0-9]*' /proc/self/cgroup | tail -1").success().stdout;
    assert!(name.starts_with("polc-"));
    assert_eq!(site.unconfined(&format!("find /sys/fs/cgroup -name {name}")).stdout, "");
}

#[test]
fn without_a_cgroup_whole_processors_are_held_by_affinity() {
    let Some(site) = Site::new("sandbox { cpus 1 }", &[]).filter(|_| has_system(&["taskset"])) else { return };
    assert_eq!(site.sh("nproc").success().stdout, "1\n");
    site.refuses(&["taskset ffff true"]);
}

#[test]
fn the_timeout_ends_a_command_even_if_it_has_stopped() {
    let Some(site) = Site::new("sandbox { timeout 1s }", &[]) else { return };
    site.sh("true").success();
    site.sh("trap '' TERM; sleep 1000 & kill -STOP $$").expect_code(124).says("`timeout`");
}

#[test]
fn root_starts_the_command_as_the_policys_user() {
    let Some(site) = Site::as_root("sandbox { user \"nobody\" }  allow read \".\"", &["private", "public"]) else {
        return;
    };
    site.unconfined("chmod 600 private").success();
    assert_eq!(site.sh("cat public >/dev/null && id -u && id -G").success().stdout, "65534\n65534\n");
    site.refuses(&["cat private"]);
}

#[test]
fn beside_a_cgroup_there_is_no_clone3_to_leave_it_by() {
    let Some(site) = Site::as_root("allow syscall @all", &[]).filter(|_| has_system(&["python3"])) else { return };
    let errno = python(
        "import ctypes as c, errno; c.CDLL(None, use_errno=True).syscall(435, 0, 0); print(errno.errorcode[c.get_errno()])",
    );
    assert_eq!(site.sh(&errno).stdout, "EINVAL\n");
    site.set_policy("allow syscall @all  sandbox { memory 200MiB }");
    if available(!site.sh("true").stderr.contains("cgroup"), "a cgroup that root can write") {
        assert_eq!(site.sh(&errno).stdout, "ENOSYS\n");
    }
}
