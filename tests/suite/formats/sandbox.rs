//! OpenShell's files, user and defaults.

use super::{Policy, preset};

const NETWORK: &str =
    "network_policies: { p: { endpoints: [{ host: a.example, port: 443 }], binaries: [{ path: /bin/a }] } }\n";

#[test]
fn paths_are_trees_and_reading_includes_running() {
    let policy = Policy::new("version: 1\nfilesystem_policy:\n  read_only:\n    - /opt/\n  read_write:\n    - /data\n");
    policy.reports(&[]).decides(
        r#"
        allow read "/opt/a/b"
        allow exec "/opt/a/b"
        deny  write "/opt/a/b"
        deny  read "/optional"
        allow read "/data/a"
        allow write "/data/a"
        allow delete "/data/a"
        allow exec "/data/a"
        deny  read "/usr/bin/sh"
        deny  write "/tmp/a""#,
    );
    assert_eq!(policy.lines_behind(r#"read "/data""#), [6]);
}

#[test]
fn the_working_directory_is_writable_by_default_only_without_the_section() {
    for (section, decision) in [
        ("", "allow"),
        ("filesystem_policy:", "allow"),
        ("filesystem_policy: { read_only: [/usr] }", "deny"),
        ("filesystem_policy: { read_only: [/usr], include_workdir: false }", "deny"),
        ("filesystem_policy: { include_workdir: true }", "allow"),
    ] {
        Policy::new(&format!("version: 1\n{section}"))
            .decides(&format!("{decision} write \"/sandbox/a\"\ndeny write \"./a\"\ndeny read \"/etc\""));
    }
}

#[test]
fn a_network_policy_brings_the_baseline_but_does_not_override_read_only() {
    let policy = Policy::new(&format!("version: 1\n{NETWORK}"));
    policy.decides("allow exec \"/usr/bin/sh\"\nallow write \"/tmp/a\"\nallow write \"/dev/null\"\ndeny write \"/etc/a\"\ndeny read \"/home\"");
    assert_eq!(policy.lines_behind(r#"read "/var/log""#), [2]);
    Policy::new("version: 1\nnetwork_policies: {}").decides("deny read \"/usr\"\nallow read \"/sandbox\"");
    Policy::new(&format!("version: 1\nfilesystem_policy: {{ read_only: [/tmp, /sandbox] }}\n{NETWORK}"))
        .reports(&[])
        .decides("allow read \"/tmp/a\"\ndeny write \"/tmp/a\"\ndeny write \"/sandbox/a\"");
}

#[test]
fn read_only_inside_writable_stays_writable_and_is_reported() {
    let files = "filesystem_policy:\n  read_write: [/w, /r/out]\n  read_only:\n    - /w/SOUL.md\n    - /r\n    - /w2\n    - /tmp/a\n";
    Policy::new(&format!("version: 1\n{files}{NETWORK}"))
        .reports(&["5:7 ineffective stays writable", "8:7 ineffective stays writable"])
        .decides("allow write \"/w/SOUL.md\"\ndeny write \"/w2/a\"\ndeny write \"/r/a\"\nallow write \"/r/out/a\"");
    Policy::new("version: 1\nfilesystem_policy: { include_workdir: true, read_only: [/sandbox/a] }")
        .reports(&["2 ineffective stays writable"]);
}

#[test]
fn no_paths_at_all_means_no_ruleset() {
    Policy::new("version: 1\nfilesystem_policy: { include_workdir: false }")
        .reports(&["2:1 ineffective every file is open"])
        .decides("allow write \"/etc/passwd\"");
}

#[test]
fn paths_are_never_patterns() {
    Policy::new(
        "version: 1\nfilesystem_policy:\n  read_only: [\"/a/*\", \"/b/${home}\", \"/c/{x,y}[z]?\", \"/d\\\" \\\"/e\"]",
    )
    .reports(&["3:15 ineffective no wildcards"])
    .decides(
        r#"
            allow read "/a/*"
            deny  read "/a/x"
            allow read "/b/${home}"
            deny  read "/b/home/agent"
            allow read "/c/{x,y}[z]?"
            deny  read "/c/xzq"
            allow read "/d\" \"/e"
            deny  read "/e""#,
    );
}

#[test]
fn more_paths_than_openshell_takes_are_read_with_a_warning() {
    let with = |count| {
        let paths: String = (0..count).map(|index| format!("    - /dev/gpu{index}\n")).collect();
        Policy::new(&format!("version: 1\nfilesystem_policy:\n  read_write:\n{paths}"))
    };
    with(256).reports(&[]);
    with(301)
        .reports(&["260 ineffective more than 256"])
        .decides("allow write \"/dev/gpu300\"\ndeny write \"/dev/gpu301\"");
}

#[test]
fn a_full_policy_supplies_what_openshell_leaves_open_and_a_preset_nothing() {
    let open = r#"
        allow env "AWS_SECRET_ACCESS_KEY"
        allow listen 8080
        allow socket "/run/a.sock"
        allow call anything
        allow run "rm -rf build"
        allow syscall openat
        allow syscall chroot
        allow syscall socket(AF_INET, SOCK_STREAM)
        allow syscall execveat(3, 0, 0, 0, 0)
        allow syscall clone(0x11)
        allow syscall unshare(CLONE_NEWNS)
        allow syscall seccomp(2)
        allow write "/sandbox/a""#;
    let closed = r#"
        deny syscall memfd_create
        deny syscall ptrace
        deny syscall kexec_file_load
        deny syscall clone3
        deny syscall socket(AF_NETLINK, SOCK_RAW, 9)
        allow syscall socket(AF_NETLINK, SOCK_RAW, 0)
        deny syscall socket(AF_PACKET)
        deny syscall execveat(3, 0, 0, 0, 0x1100)
        deny syscall clone(CLONE_NEWUSER | 0x11)
        deny syscall unshare(CLONE_NEWUSER)
        deny syscall seccomp(SECCOMP_SET_MODE_FILTER)
        deny capability NET_RAW
        deny connect "a.example:443"
        deny udp "192.0.2.53:53""#;
    Policy::new("version: 1").reports(&[]).decides(open).decides(closed);
    preset(&["host: a.example, port: 443"])
        .decides(&open.replace("allow", "deny"))
        .decides("deny read \"/usr\"\nallow connect \"a.example:443\"");
    Policy::new("preset: { name: p }\nfilesystem_policy: { read_only: [/opt] }")
        .reports(&["2:1 ineffective ignored"])
        .decides("deny read \"/opt\"");
}

#[test]
fn the_process_section_sets_the_user() {
    for (process, same) in [
        ("run_as_user: sandbox, run_as_group: sandbox", "\"sandbox\""),
        ("run_as_user: 1000, run_as_group: \"1001\"", "1000:1001"),
        ("run_as_user: \"1000\"", "1000:1000"),
        ("run_as_user: sandbox, run_as_group: 5", "\"sandbox:5\""),
    ] {
        // Two different users are a conflict, which shows which one was read.
        let beside = |user: &str| {
            let policy = Policy::named("p.pol", format!("import \"./p.yaml\"\nsandbox {{ user {user} }}"));
            policy.scratch.write("p.yaml", format!("version: 1\nprocess: {{ {process} }}"));
            policy.diagnostics().iter().any(|found| found["code"] == "conflict")
        };
        assert!(!beside(same) && beside("7:7"), "{process}");
    }
}

#[test]
fn real_faults_are_refused_in_one_run() {
    Policy::new(
        "version: 1
filesystem_policy:
  include_workdir: yes
  deny: [/a]
  read_only: [etc, /a/../b]
  read_write: [/]
landlock: { compatibility: strict }
process: { run_as_user: root, run_as_group: 0 }
",
    )
    .reports(&[
        "3:20 type-mismatch `true` or `false`",
        "4:3 unknown-name `deny`",
        "5:15 invalid-value absolute",
        "5:20 invalid-value `..`",
        "6:16 invalid-value writable",
        "7:28 unknown-name `strict`",
        "8:25 invalid-value `run_as_user`",
        "8:45 invalid-value `run_as_group`",
    ]);
    Policy::new(NETWORK).reports(&["1:1 invalid-value needs a `version`"]);
    Policy::new("version: 2").reports(&["1:10 invalid-value version 2"]);
}
