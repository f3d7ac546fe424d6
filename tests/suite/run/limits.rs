//! The `sandbox` block, through cgroups as root and through resource limits otherwise.

use super::Fixture;
use crate::support::{available, require, require_system_programs};

fn python(script: &str) -> String {
    format!("python3 -c '{script}'")
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn memory_processes_and_files_are_bounded() {
    let policy = "sandbox { memory 200MiB  processes 10  files 40 }";
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_both(policy, &[]) {
        let has_cgroups = !fixture.run(&["--dry-run"]).stdout.contains("cgroup");
        if fixture.is_privileged && !available(has_cgroups, "a cgroup that root can write") {
            continue;
        }
        let fill = |megabytes| python(&format!("b\"x\" * ({megabytes} << 20)"));
        let fork = |count| {
            python(&format!("import subprocess; [subprocess.Popen([\"sleep\", \"9\"]) for _ in range({count})]"))
        };
        let open = |count| python(&format!("import os; [os.dup(0) for _ in range({count})]"));
        for script in [fill(50), fork(9), open(30)] {
            assert_eq!(fixture.sh(&format!("exec {script}")).success().stderr.contains("not their sum"), !has_cgroups);
        }
        for script in [fill(400), fork(10), open(50)] {
            assert!(matches!(fixture.sh(&format!("exec {script}")).code, Some(1) | None), "{script}");
        }
    }
}

#[test]
#[ignore = "needs python3, Landlock, user namespaces, root and a writable cgroup"]
fn a_cgroup_bounds_the_sum_and_is_removed() {
    let fixture = Fixture::as_root("sandbox { memory 100MiB  cpus 0.5 }  allow read \"/proc\"", &[]);
    require_system_programs(&["python3"]);
    require(!fixture.run(&["--dry-run"]).stdout.contains("cgroup"), "a cgroup that root can write");
    let hold = python("import sys; held = b\"x\" * (60 << 20); print(flush=True); sys.stdin.read()");
    fixture.sh(&format!("true | {hold}")).success();
    let both = python(
        "import subprocess as s; held = b\"x\" * (60 << 20); s.run([\"python3\", \"-c\", \"bytes([1]) * (60 << 20)\"], check=True)",
    );
    assert!(matches!(fixture.sh(&both).code, Some(1 | 137) | None));
    let name = fixture.sh("grep -o 'polc-[0-9]*' /proc/self/cgroup | tail -1").success().stdout;
    assert!(name.starts_with("polc-"));
    assert_eq!(fixture.unconfined(&format!("find /sys/fs/cgroup -name {name}")).stdout, "");
}

#[test]
#[ignore = "needs taskset, Landlock and user namespaces"]
fn without_a_cgroup_whole_processors_are_held_by_affinity() {
    require_system_programs(&["taskset"]);
    let fixture = Fixture::new("sandbox { cpus 1 }", &[]);
    assert_eq!(fixture.sh("nproc").success().stdout, "1\n");
    fixture.refuses(&["taskset ffff true"]);
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn the_timeout_ends_a_command_even_if_it_has_stopped() {
    let fixture = Fixture::new("sandbox { timeout 1s }", &[]);
    fixture.sh("true").success();
    fixture.sh("trap '' TERM; sleep 1000 & kill -STOP $$").expect_code(124).says("`timeout`");
}

#[test]
#[ignore = "needs Landlock, user namespaces and root"]
fn root_starts_the_command_as_the_policys_user() {
    let fixture = Fixture::as_root("sandbox { user \"nobody\" }  allow read \".\"", &["private", "public"]);
    fixture.unconfined("chmod 600 private").success();
    assert_eq!(fixture.sh("cat public >/dev/null && id -u && id -G").success().stdout, "65534\n65534\n");
    fixture.refuses(&["cat private"]);
}

#[test]
#[ignore = "needs python3, Landlock, user namespaces and root"]
fn beside_a_cgroup_there_is_no_clone3_to_leave_it_by() {
    require_system_programs(&["python3"]);
    let fixture = Fixture::as_root("allow syscall @all", &[]);
    let errno = python(
        "import ctypes as c, errno; c.CDLL(None, use_errno=True).syscall(435, 0, 0); print(errno.errorcode[c.get_errno()])",
    );
    assert_eq!(fixture.sh(&errno).stdout, "EINVAL\n");
    fixture.set_policy("allow syscall @all  sandbox { memory 200MiB }");
    if available(!fixture.sh("true").stderr.contains("cgroup"), "a cgroup that root can write") {
        assert_eq!(fixture.sh(&errno).stdout, "ENOSYS\n");
    }
}
