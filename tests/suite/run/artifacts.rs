//! `polc run --artifacts`: everyday programs under a real ruleset and filter, without privileges.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::process::eventually;
use crate::support::{Output, POLC, Scratch, available, require, require_root, require_system_programs, run, shared};

const EXAMPLE: &str = include_str!("../../../examples/support-agent.pol");

/// A workspace and a home with a key in it, owned by an account without privileges.
struct Project(Scratch);

impl Project {
    fn new(policy: &str) -> Self {
        let project = Self(Scratch::with_policy("allow read, exec \"/\""));
        project.0.install(POLC, "polc");
        project.0.write("home/.ssh/id", "the key");
        project.0.write("home/.gitconfig", "[user]\n");
        project.0.write("work/handbook/refunds", "be kind");
        project.0.write("work/out/.keep", "");
        project.build(&["--target", "landlock"]).success();
        let is_enforced = !project.sh("true").stderr.contains("this kernel");
        project.0.write("policy.pol", policy);
        require(is_enforced, "Landlock ABI 6");
        project
    }

    fn build(&self, arguments: &[&str]) -> Output {
        let [workspace, home] =
            [("workspace", "work"), ("home", "home")].map(|(param, name)| format!("{param}={}", self.0.path(name)));
        self.0.polc(
            &[&["build", "--arch", std::env::consts::ARCH, "--set", &workspace, "--set", &home], arguments].concat(),
        )
    }

    /// As for a loader that knows only `landlock.json`.
    fn build_without_policy(&self, arguments: &[&str]) {
        self.build(arguments).success();
        std::fs::remove_file(self.0.path("polc-out/launcher.json")).unwrap();
    }

    fn start(&self, program: &str, arguments: &[&str]) -> Output {
        self.0.chown_to_unprivileged();
        let mut command = self.0.unprivileged(program);
        command
            .current_dir(self.0.path("work"))
            .env("HOME", self.0.path("home"))
            .env("PATH", "/usr/bin:/bin")
            .env_remove("GIT_CONFIG_GLOBAL");
        run(command.args(arguments))
    }

    fn run(&self, arguments: &[&str]) -> Output {
        self.start(&self.0.path("polc"), &[&["run", "--artifacts", &self.0.path("polc-out")], arguments].concat())
    }

    fn sh(&self, script: &str) -> Output {
        self.run(&["--", "sh", "-c", script])
    }

    #[track_caller]
    fn refuses(&self, script: &str) {
        self.start("/bin/sh", &["-c", script]).success();
        let refused = self.sh(script);
        assert!(!matches!(refused.code, Some(0 | 125)) && refused.stderr.contains("Permission denied"), "{refused:?}");
    }
}

#[test]
#[ignore = "needs git, python3 and Landlock ABI 6"]
fn sh_git_and_python_write_the_output_and_cannot_read_keys() {
    require_system_programs(&["git", "python3"]);
    let project = Project::new(EXAMPLE);
    project.build(&["--target", "landlock,seccomp,nftables,oci,monitor"]).success();

    project
        .sh("echo one > out/sh && cat out/sh")
        .success()
        .says("one")
        .says("not applied: the artifacts for nftables, oci and monitor");
    project.sh("cd out && git init -q . && git add sh && git -c user.name=a -c user.email=a@a.example commit -qm first && git log --oneline").success().says("first");
    let python = "import json, ssl, subprocess, threading; t = threading.Thread(); t.start(); t.join(); open('out/py', 'w').write(subprocess.getoutput('echo two'))";
    project.run(&["--", "python3", "-c", python]).success();
    assert_eq!(project.0.read("work/out/py"), "two");

    project.refuses("cat ~/.ssh/id");
    project.refuses("git hash-object ~/.ssh/id");
    project.refuses("python3 -c \"import os; open(os.path.expanduser('~/.ssh/id'))\"");
    project.refuses("echo a > elsewhere");
    let unix_then_netlink = "python3 -c 'import socket; socket.socketpair(); print(\"unix\"); socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)'";
    project.start("/bin/sh", &["-c", unix_then_netlink]).success();
    project.sh(unix_then_netlink).expect_code(1).says("unix").says("Operation not permitted");
}

#[test]
#[ignore = "needs Landlock ABI 6 and POLC_SHARED"]
fn a_nemoclaw_policy_confines_a_process() {
    let policy = shared("corpus/openshell/nemoclaw-march/openclaw-sandbox.yaml");
    let project = Project::new("");
    project.build(&[policy.to_str().unwrap(), "--target", "landlock"]).success();
    // The policy grants /tmp, where the project is.
    project.sh("cat /etc/passwd > out/copy").success();
    project.refuses("ls /");
    project.refuses("ls /var");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn it_exits_as_the_command_does() {
    let project = Project::new(EXAMPLE);
    project.build(&["--target", "landlock,seccomp"]).success();
    project.sh("exit 7").expect_code(7);
    let with_descriptor =
        format!("{} run --artifacts ../polc-out -- sh -c 'cat <&5' 5<handbook/refunds", project.0.path("polc"));
    project.start("/bin/sh", &["-c", &with_descriptor]).success().says("be kind");
    assert_eq!(project.sh("kill -TERM $$").code, None);
    assert_eq!(project.run(&["--quiet", "--", "true"]).success().stderr, "");
    project.run(&["--", "no-such-program"]).expect_code(127);
    project.run(&["--", &project.0.path("polc")]).expect_code(126).says("read and exec");
    project.run(&[]).expect_code(125);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn it_refuses_what_it_cannot_enforce() {
    let project = Project::new(EXAMPLE);
    let other_arch = if cfg!(target_arch = "x86_64") { "aarch64" } else { "x86_64" };
    for (artifact, from, to, cause) in [
        ("landlock.json", "\"abi\": 6", "\"abi\": 200", "needs Landlock ABI 200"),
        ("landlock.json", "read_dir", "read_everything", "landlock.json"),
        ("coverage.json", "\"version\": 1", "\"version\": 2", "version 2"),
        ("coverage.json", std::env::consts::ARCH, other_arch, "--arch"),
        ("launcher.json", "", "", "cannot read"),
        ("launcher.json", "\"polc_monitor\": 1", "\"polc_monitor\": 2", "version 2"),
        ("seccomp.bpf", "", "", "refused seccomp.bpf"),
    ] {
        if artifact == "launcher.json" {
            project.build(&["--target", "landlock"]).success();
        } else {
            project.build_without_policy(&["--target", "landlock,seccomp"]);
        }
        project.sh("true").success();
        let name = format!("polc-out/{artifact}");
        let original = std::fs::read(project.0.path(&name)).unwrap();
        project.0.write(
            &name,
            if from.is_empty() {
                original[..16].to_vec()
            } else {
                project.0.read(&name).replace(from, to).into_bytes()
            },
        );
        project.sh("echo > out/started").expect_code(125).says(cause);
        assert!(!Path::new(&project.0.path("work/out/started")).exists());
        project.0.write(&name, original);
    }
    project.build(&["--target", "nftables"]).success();
    project.sh("true").expect_code(125).says("nothing that `run` can apply");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_ruleset_with_a_gap_is_applied_alone_only_with_a_word_of_it() {
    let project = Project::new("import \"std/base\" allow read \".\" deny read \"./handbook\"");
    project.build(&["--target", "landlock", "--accept-gaps"]).success();
    project.sh("ls out").success();
    project.refuses("cat handbook/refunds");
    project.build_without_policy(&["--target", "landlock", "--accept-gaps"]);
    project.sh("cat handbook/refunds").success().says("has a gap");
}

#[test]
#[ignore = "needs git, python3 and Landlock ABI 6"]
fn the_starting_policy_works_with_no_flags_in_whichever_directory_it_starts() {
    require_system_programs(&["git", "python3"]);
    require_system_programs(&["cc"]);
    let project = Project::new("");
    project.0.write("home/.gitconfig", "[user]\nname = A Tester\nemail = a@a.example\n");
    let polc = project.0.path("polc");
    let set_up =
        format!("git init -q && echo secret >.env && {polc} init && {polc} build --target landlock && cp -r . ../copy");
    project.start("/bin/sh", &["-c", &set_up]).success();
    for directory in ["work", "copy"] {
        let confined = |script: &str| {
            project.start(
                "/bin/sh",
                &["-c", &format!("cd ../{directory} && {polc} run --artifacts polc-out -- sh -c '{script}'")],
            )
        };
        let work = "echo \"int main(){}\" >m.c && sed -i s/main/main/ m.c && cc m.c && ./a.out && git add -A && git commit -qm x";
        confined(&format!("{work} && git log --format=%an && echo done >/dev/null")).success().says("A Tester");
        for script in [
            "cat .env",
            "true >.git/hooks/pre-commit",
            "true >.mcp.json",
            "true >polc-out/launcher.json",
            "rm -r polc-out",
        ] {
            let refused = confined(script).says("the sandbox refused");
            assert!(refused.code != Some(0) && !refused.stdout.contains("secret"), "{refused:?}");
        }
    }
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_build_for_one_directory_refuses_to_leave_another_unprotected() {
    let project = Project::new("");
    project
        .0
        .write("policy.pol", format!("import \"std/base\" allow read \"{}\" deny read \"./out\"", project.0.root()));
    let elsewhere = |directory| {
        let command = format!(
            "cd {directory} && {} run --artifacts {} -- true",
            project.0.path("polc"),
            project.0.path("polc-out")
        );
        project.start("/bin/sh", &["-c", &command])
    };
    project.build(&["--target", "landlock"]).success();
    elsewhere("handbook").success();
    elsewhere("/").success();
    elsewhere("../home").expect_code(125).says("--here");
    project.build_without_policy(&["--target", "landlock", "--accept-gaps"]);
    elsewhere("../home").expect_code(125).says("--here");
}

#[test]
#[ignore = "needs bwrap, Landlock ABI 6 and root"]
fn a_project_beneath_the_default_workspace_is_still_the_workspace() {
    let project = Project::new("import \"std/base\" allow read \".\" deny read \"./out\"");
    require_root();
    require_system_programs(&["bwrap"]);
    project.0.polc(&["build", "--target", "landlock"]).success();
    let system = "--ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev";
    let list = |directory| {
        let mut command = project.0.command("bwrap");
        command.args(system.split(' ')).args(["--bind", project.0.root(), "/workspace", "--chdir", "/workspace/work"]);
        run(command
            .args(["../polc", "run", "--artifacts", "../polc-out", "--", "/bin/ls", directory])
            .env("HOME", "/workspace/home"))
    };
    list("handbook").success().says("refunds");
    list("out").expect_code(2).says("Permission denied");
}

#[test]
#[ignore = "needs git, python3 and Landlock ABI 6"]
fn variables_and_ports_are_those_that_the_policy_grants() {
    let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [granted, other] = ports.map(|listener| listener.local_addr().unwrap().port());
    let policy = format!(
        "import \"std/base\" allow env \"OPEN\", \"TOKEN\" allow listen {granted}
        credential api {{ source env \"TOKEN\"  header \"Authorization: {{}}\"  for http \"https://api.example\" }}"
    );
    require_system_programs(&["git", "python3"]);
    let project = Project::new(&policy);
    project.build(&["--target", "landlock"]).success();
    let command =
        format!("OPEN=1 CLOSED=1 TOKEN=made-up {} run --artifacts ../polc-out -- env", project.0.path("polc"));
    let variables = project.start("/bin/sh", &["-c", &command]).success().stdout;
    assert!(
        variables.contains("OPEN=1") && !variables.contains("CLOSED") && !variables.contains("made-up"),
        "{variables}"
    );
    let listen = |bind: &str| format!("python3 -c 'import socket; s = socket.socket(); {bind} s.listen()'");
    project.sh(&listen(&format!("s.bind((\"127.0.0.1\", {granted}));"))).success();
    project.refuses(&listen(&format!("s.bind((\"127.0.0.1\", {other}));")));
    // This would take any port, on every address, so its control stays in a network namespace.
    project.sh(&listen("")).expect_code(1).says("listen 0: no rule allows it");
    project.start("/bin/sh", &["-c", &format!("unshare -Un {}", listen(""))]).success();
}

#[test]
#[ignore = "needs git, python3, MPTCP and Landlock ABI 6"]
fn no_other_protocol_reaches_a_port_that_is_not_granted() {
    require_system_programs(&["git", "python3"]);
    let project = Project::new("allow read, exec \"/\"");
    project.build(&["--target", "landlock"]).success();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("(\"127.0.0.1\", {})", server.local_addr().unwrap().port());
    let connect = |protocol| format!("python3 -c 'import socket; socket.socket(proto={protocol}).connect({address})'");
    project.refuses(&connect(0));
    if available(project.start("/bin/sh", &["-c", &connect(262)]).code == Some(0), "MPTCP") {
        project.sh(&connect(262)).expect_code(1).says("MPTCP");
    }
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn what_the_command_leaves_in_the_background_stays_supervised() {
    let project = Project::new("import \"std/base\" allow read, write \".\" deny write \"./late\"");
    project.build(&["--target", "landlock"]).success();
    project
        .sh("(until test -e go; do sleep 0.01; done; true >late; echo $? >next; mv next done) >/dev/null 2>&1 &")
        .success();
    project.0.write("work/go", "");
    assert_eq!(eventually(|| std::fs::read_to_string(project.0.path("work/done")).ok()), "2\n");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn a_granted_link_does_not_lead_out() {
    let project = Project::new("import \"std/base\" allow read \"./handbook\", \"./src\", \"./absent\"");
    symlink("../home/.ssh", project.0.path("work/src")).unwrap();
    project.build(&["--target", "landlock"]).success();
    project.sh("cat handbook/refunds").success().says("leads out of the workspace");
    project.refuses("cat src/id");
    project.build_without_policy(&["--target", "landlock"]);
    project
        .sh("cat handbook/refunds")
        .success()
        .says("src\" grants nothing: it leads through a symbolic link")
        .says("absent\" grants nothing");
    project.refuses("cat src/id");

    // The workspace itself may be reached through a link.
    std::fs::rename(project.0.path("work"), project.0.path("real")).unwrap();
    symlink("real", project.0.path("work")).unwrap();
    project.sh("cat handbook/refunds").success();
    project.refuses("cat src/id");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn it_says_what_will_not_hold_under_a_ruleset_alone() {
    let project = Project::new(EXAMPLE);
    let (artifacts, tree) = (project.0.path("polc-out"), project.0.path("tree"));
    project.0.write("tree/f", "");
    std::fs::create_dir(project.0.path("tree/usr")).unwrap();
    let cases: [(String, &[&str], &str); 3] = [
        ("sandbox { memory 1GiB isolation microvm }".into(), &[], "not enforced: sandbox { memory 1GiB } and"),
        (format!("allow write \"{artifacts}\""), &[], "can rewrite"),
        (String::new(), &["--root", &tree], "was fitted to"),
    ];
    project.build_without_policy(&["--target", "landlock", "--root", "/"]);
    let control = project.sh("true").success().stderr;
    for (rules, flags, note) in cases {
        project.0.write("policy.pol", format!("import \"std/base\" {rules}"));
        project.build_without_policy(&[&["--target", "landlock"], flags].concat());
        project.sh("true").says(note);
        assert!(!control.contains(note), "{control}");
    }
}
