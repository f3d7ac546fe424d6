//! Real calls under `bwrap --seccomp`. Every one of them is harmless if it is let through.

use std::process::Command;

use polc_core::linux::{self, Arch};
use proptest::strategy::Just;

use super::Built;
use super::interpreter::{ALLOW, KILL_PROCESS};
use super::policies::{Call, Sample, request, sample};
use crate::support::{Output, RestrictionCounter, available, probe, require_programs, run, run_with_input, seeded};

const NATIVE: Arch = if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 };
const SIGSYS: &str = "signal 31";

struct Sandbox(Built);

#[derive(Clone, Copy)]
enum Way {
    Unfiltered,
    Filtered,
    FilteredWithoutPrivileges,
}

impl Sandbox {
    fn new(policy: &str) -> Self {
        let built = Built::new(policy, NATIVE);
        built.scratch.install(&probe("syscalls"), "probe");
        run(built.scratch.command("chmod").args(["-R", "a+rX", "."])).success();
        Self(built)
    }

    fn command(&self, way: Way) -> Command {
        let (scratch, filter) = (&self.0.scratch, "--seccomp 3");
        let (mut shell, filter) = match way {
            Way::Unfiltered => (scratch.command("sh"), ""),
            Way::Filtered => (scratch.command("sh"), filter),
            Way::FilteredWithoutPrivileges => (scratch.unprivileged("sh"), filter),
        };
        let mounts = r#"--ro-bind / / --proc /proc --dev /dev --tmpfs "$PWD/polc-out""#;
        shell.args(["-c", &format!(r#"exec bwrap --unshare-all {mounts} {filter} "$@" 3<polc-out/seccomp.bpf"#), "sh"]);
        shell
    }

    fn outcomes(&self, way: Way, lines: &[String]) -> Vec<String> {
        let printed = run_with_input(self.command(way).arg("./probe"), &lines.join("\n")).success().stdout;
        assert_eq!(printed.lines().count(), lines.len());
        printed.lines().map(str::to_owned).collect()
    }

    /// Each line of the probe's input, with its outcome outside the filter and under it.
    #[track_caller]
    fn expect(&self, cases: &[(String, &str, &str)]) {
        let lines: Vec<String> = cases.iter().map(|(line, ..)| line.clone()).collect();
        let (bare, filtered): (Vec<&str>, Vec<&str>) = cases.iter().map(|(_, bare, filtered)| (bare, filtered)).unzip();
        assert_eq!(self.outcomes(Way::Unfiltered, &lines), bare);
        assert_eq!(self.outcomes(Way::Filtered, &lines), filtered);
        assert_eq!(self.outcomes(Way::FilteredWithoutPrivileges, &lines), filtered);
    }

    /// Runs in a directory that it may write, with the system's own programs.
    fn script(&self, script: &str) -> Output {
        let mut command = self.command(Way::FilteredWithoutPrivileges);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", self.0.scratch.path("polc-out"));
        run(command.args(["sh", "-ec", &format!("cd; {script}")]))
    }
}

fn call(name: &str, arguments: &[u64]) -> String {
    let number = linux::syscall(name).unwrap().number(NATIVE).unwrap();
    arguments.iter().fold(format!("native {number}"), |line, argument| format!("{line} {argument}"))
}

#[test]
#[ignore = "needs bwrap and user namespaces"]
fn random_policies_agree_with_explain() {
    require_programs(&["bwrap"]);
    // They change nothing outside the process, and neither the probe nor bwrap needs them.
    let pool = ["getppid", "getegid", "sched_yield", "umask", "sched_get_priority_max"];
    let base = Just(format!("allow syscall @default except {}", pool[1..].join(", ")));
    let restrictions = RestrictionCounter::default();
    let agrees = |sample: Sample| {
        sample.count_in(&restrictions);
        let sandbox = Sandbox::new(&sample.text());
        let lines: Vec<String> =
            sample.calls.iter().map(|(syscall, arguments)| call(syscall.name, arguments)).collect();
        let bare = sandbox.outcomes(Way::Unfiltered, &lines);
        let filtered = sandbox.outcomes(Way::FilteredWithoutPrivileges, &lines);
        for (at, action) in sample.expected(&sample.calls).into_iter().enumerate() {
            assert!(["ok", "errno 22"].contains(&bare[at].as_str()), "{}", bare[at]);
            let expected = match action {
                ALLOW => bare[at].clone(),
                KILL_PROCESS => SIGSYS.to_owned(),
                errno => format!("errno {}", errno & 0xffff),
            };
            let call: &Call = &sample.calls[at];
            assert_eq!(filtered[at], expected, "{}", request(call));
        }
        Ok(())
    };
    seeded(8).run(&sample(&pool, base, 100), agrees).unwrap();
    restrictions.expect_many();
}

#[test]
#[ignore = "needs bwrap and user namespaces"]
fn a_denial_is_an_errno_or_the_end_of_the_whole_process() {
    require_programs(&["bwrap"]);
    let sandbox = Sandbox::new(
        "allow syscall @default except getegid
         deny syscall umask if arg0 >= 1
         deny syscall umask if arg0 >= 2 with errno EROFS
         deny syscall umask if arg0 >= 3 with kill",
    );
    sandbox.expect(&[
        (call("getegid", &[]), "ok", "errno 1"),
        (call("umask", &[0]), "ok", "ok"),
        (call("umask", &[1]), "ok", "errno 1"),
        (call("umask", &[2]), "ok", "errno 30"),
        (call("umask", &[3]), "ok", SIGSYS),
        (call("clone3", &[]), "errno 22", "errno 38"),
        ("native 1000".to_owned(), "errno 38", "errno 38"),
    ]);
}

/// The control shows that the kernel makes the same socket whatever the high half holds.
#[test]
#[ignore = "needs bwrap and user namespaces"]
fn the_high_half_of_an_int_changes_nothing() {
    require_programs(&["bwrap"]);
    let sandbox = Sandbox::new("allow syscall @default, socket\ndeny syscall socket if arg0 == AF_INET");
    let (unix, inet, stream, high) = (1, 2, 1, 1 << 32);
    sandbox.expect(&[
        (call("socket", &[unix, stream]), "ok", "ok"),
        (call("socket", &[high | unix, stream]), "ok", "ok"),
        (call("socket", &[inet, stream]), "ok", "errno 1"),
        (call("socket", &[high | inet, stream]), "ok", "errno 1"),
    ]);
}

#[test]
#[ignore = "needs bwrap and user namespaces"]
fn long_jumps_load_and_arrive() {
    require_programs(&["bwrap"]);
    let multiples = |step: u64| (0..700).map(|n| (n * step).to_string()).collect::<Vec<_>>().join(", ");
    let sandbox = Sandbox::new(&format!(
        "allow syscall @default except umask, getppid
         allow syscall umask if arg0 in [{}]
         allow syscall getppid if arg5 in [{}]",
        multiples(3),
        multiples(5),
    ));
    assert!(sandbox.0.program().long_jumps() > 2);
    let outcome = |is_allowed| if is_allowed { "ok" } else { "errno 1" };
    let both = |n: u64| {
        [
            (call("umask", &[n]), "ok", outcome(n.is_multiple_of(3) && n < 2_100)),
            (call("getppid", &[0, 0, 0, 0, 0, n]), "ok", outcome(n.is_multiple_of(5) && n < 3_500)),
        ]
    };
    sandbox.expect(&(0..3_600).step_by(31).flat_map(both).collect::<Vec<_>>());
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs bwrap and user namespaces"]
fn other_entry_points_are_killed() {
    require_programs(&["bwrap"]);
    let sandbox = Sandbox::new("allow syscall @all");
    let getpid_by = |entry: String| {
        let bare = sandbox.outcomes(Way::Unfiltered, std::slice::from_ref(&entry)).remove(0);
        (entry, bare)
    };
    // The filter sees an x32 call even where the kernel is built without that entry point.
    let (x32, bare) = getpid_by(format!("native {}", 0x4000_0000 + 39));
    assert!(["ok", "errno 38"].contains(&bare.as_str()), "{bare}");
    sandbox.expect(&[(call("getpid", &[]), "ok", "ok"), (x32, &bare, SIGSYS)]);

    let (i386, bare) = getpid_by("i386 20".to_owned());
    if available(bare == "ok", "the kernel's i386 emulation") {
        sandbox.expect(&[(i386, "ok", SIGSYS)]);
    }
}

const PYTHON: &str = r#"
import asyncio, concurrent.futures as futures, shutil, socket, sqlite3, ssl, subprocess, tempfile, time
for pool in futures.ThreadPoolExecutor, futures.ProcessPoolExecutor:
    with pool(2) as workers: assert list(workers.map(abs, [-1, -2])) == [1, 2]
asyncio.run(asyncio.sleep(0.001))
sqlite3.connect("db").execute("create table t(a)")
shutil.copy2("db", "copy")
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(("localhost", server.getsockname()[1]))
print(subprocess.check_output(["echo", "python works"], text=True))
"#;

/// curl fetches a page from Node over the sandbox's own loopback.
const NODE: &str = r#"
const server = require("http").createServer((_, response) => response.end("node and curl work"));
server.listen(0, "127.0.0.1", async () => {
  await require("fs/promises").writeFile("file", "text");
  new (require("worker_threads").Worker)("1", { eval: true });
  require("child_process").execFile("curl", ["-sS", "http://localhost:" + server.address().port], (error, page) => {
    console.log(error ?? page);
    server.close();
  });
});
"#;

#[test]
#[ignore = "needs bwrap, git, python3, node, curl and user namespaces"]
fn everyday_programs_work_under_the_standard_library() {
    require_programs(&["bwrap", "git", "python3", "node", "curl"]);
    let sandbox = Sandbox::new("import \"std/base\"\nimport \"std/protect/syscalls\"");
    sandbox
        .script("echo a > f; cp -p f g; tar cf t g; ls -l | sort; sleep 0.01 & wait; echo sh works")
        .success()
        .says("sh works");
    let commit = "git -c user.name=a -c user.email=a@example.org commit -m 'git works'";
    let git = format!("git init r; cd r; echo a > f; git add f; {commit}; git gc; git clone . ../s; git -C ../s log");
    sandbox.script(&git).success().says("git works");
    sandbox.script(&format!("python3 -c '{PYTHON}'")).success().says("python works");
    sandbox.script(&format!("node -e '{NODE}'")).success().says("node and curl work");

    let mut control = sandbox.command(Way::Unfiltered);
    run(control.args(["unshare", "--user", "true"])).success();
    sandbox.script("unshare --user true").expect_code(1).says("Operation not permitted");
}
