//! The command's environment, signals, terminal and end.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::sync::mpsc::RecvTimeoutError;

use super::Fixture;
use crate::process::{Process, TIMEOUT, eventually};
use crate::support::{require_system_programs, run};

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn it_exits_as_the_command_does() {
    for fixture in Fixture::for_both("allow read \".\"", &["script"]) {
        let failed = fixture.run(&["--quiet", "--", "sh", "-c", "echo out; echo err >&2; exit 7"]);
        assert_eq!(failed.expect_code(7).stderr, "err\n");
        for signal in [15, 9, 11, 35] {
            let status = fixture.polc(&["run", "--", "sh", "-c", &format!("kill -{signal} $$")]).status().unwrap();
            assert_eq!(status.signal(), Some(signal));
        }
        assert_eq!(fixture.sh("yes | head -1").success().stderr, "");
        fixture.run(&["--", "no-such-program"]).expect_code(127);
        fixture.run(&["--", "./script"]).expect_code(126).says("read and exec");
        fixture.run(&[]).expect_code(125);
        fixture.scratch.write("w/policy.pol", "allow read, exec \"/\"");
        fixture.run(&["--", "true"]).expect_code(126).says("the syscalls to start");
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn only_granted_variables_and_the_standard_streams_pass() {
    let fixture = Fixture::new(r#"allow env "APP_*" except "APP_KEY"  allow read "/proc""#, &[]);
    let variables = [("APP_MODE", "granted"), ("APP_KEY", "withheld"), ("OTHER", "withheld"), ("no_proxy", "withheld")];
    let script = "env; cat /proc/*/environ; ls /proc/self/fd /proc/1/fd; ls /proc | grep -c '^[0-9]'";
    let seen = run(fixture.polc(&["run", "--", "sh", "-c", script]).envs(variables)).says("APP_MODE=granted").stdout;
    assert!(!seen.contains("withheld") && seen.contains("fd:\n0\n1\n2\n3\n"), "{seen}");
    assert!(seen.lines().last().unwrap().parse::<u32>().unwrap() <= 4, "{seen}");
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_signal_arrives_once_whether_it_is_for_polc_or_its_group() {
    require_system_programs(&["python3"]);
    let fixture = Fixture::new("", &[]);
    let script = "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, {2, 10, 15}); print(0, flush=True)\n\
        while True: print(s.sigwait({2, 10, 15}), flush=True)";
    let running = Process::start(fixture.polc(&["run", "--", "python3", "-c", script]).process_group(0));
    assert_eq!(running.next(), 0);
    for (signal, target) in [(15, ""), (2, "-"), (10, ""), (10, "-"), (15, "")] {
        fixture.unconfined(&format!("kill -{signal} {target}{}", running.child.id())).success();
        assert_eq!(running.next(), signal);
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn it_stops_and_goes_on_with_the_command() {
    let fixture = Fixture::new("", &[]);
    let mut running = Process::start(fixture.polc(&["run", "--", "cat"]).process_group(0));
    let stat = format!("/proc/{}/stat", running.child.id());
    for round in 0..2 {
        assert_eq!(running.ask(round), round);
        running.signal("TSTP");
        eventually(|| std::fs::read_to_string(&stat).unwrap().contains(") T ").then_some(()));
        running.signal("CONT");
    }
    assert_eq!(running.ask(2), 2);
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_terminal_works_and_cannot_be_typed_into() {
    require_system_programs(&["python3"]);
    let fixture = Fixture::new("allow syscall @all", &[]);
    let driver = r#"
import os, pty, sys
child, terminal = pty.fork()
if not child:
    os.execve("/bin/bash", ["bash", "--norc"], {**os.environ, "PS1": "> "})
def exchange(keys, expected):
    os.write(terminal, keys.encode())
    heard = b""
    while expected.encode() not in heard:
        heard += os.read(terminal, 999)
        print(heard, file=sys.stderr)
polc = sys.argv[1] + " run -- "
exchange(polc + "sh -c 'stty size >/dev/tty && echo $((6*7)) >/dev/stdout; exec cat'\n", "42")
exchange("\x1a", "Stopped")
exchange("fg; echo $?\n", "exec cat")
exchange("back\n", "back\r\nback")
exchange("\x03", "> ")
exchange("echo $?\n", "130")
exchange(polc + "python3 -c 'import fcntl; fcntl.ioctl(0, 0x5412, b\"x\")'\n", "not permitted")
exchange("sh -c '" + polc + "bash --norc -i; read line; echo got $line'\n", "bash-")
exchange("exit\n", "exit\r\n")
exchange("it\n", "got it")
"#;
    run(fixture.command("timeout").args(["60", "python3", "-c", driver, &fixture.polc])).success();
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn nothing_outlives_the_command_or_a_kill() {
    for fixture in Fixture::for_both("", &[]) {
        for is_killed in [false, true] {
            // The output ends only when no process holds it any more.
            let mut running =
                fixture.start(&[], "setsid sh -c 'trap \"\" TERM HUP; echo ready; sleep 1000' & read line");
            if is_killed {
                running.child.kill().unwrap()
            } else {
                running.send("")
            }
            assert_eq!(running.lines.recv_timeout(TIMEOUT), Err(RecvTimeoutError::Disconnected));
        }
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn no_signal_reaches_outside() {
    let fixture = Fixture::new("", &[]);
    let script =
        |prefix: &str| format!("trap 'echo reached' USR1; {prefix} sh -c 'trap : USR1; kill -USR1 0'; echo done");
    let outside = |prefix: &str| run(fixture.command("sh").args(["-c", &script(prefix)]).process_group(0)).stdout;
    assert_eq!(outside(""), "reached\ndone\n");
    for flags in ["", "--abi 5"] {
        assert_eq!(outside(&format!("{} run {flags} --", fixture.polc)), "done\n");
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn no_process_group_or_device_is_reached_by_a_side_door() {
    require_system_programs(&["python3"]);
    let fixture = Fixture::new("allow syscall @all", &[]);
    let openat2 = "c.CDLL(None, use_errno=True).syscall(437, 0, 0, 0, 0); assert c.get_errno() != errno.ENOSYS";
    for (abi, refused, control) in [
        ("6", "os.setpriority(os.PRIO_PGRP, 0, 19)", "os.setpriority(os.PRIO_PROCESS, 0, 19)"),
        ("5", "fcntl.fcntl(1, fcntl.F_SETFL, os.O_ASYNC)", "fcntl.fcntl(1, fcntl.F_SETFL, os.O_NONBLOCK)"),
        ("4", "os.open('/dev/full', 3)", "os.open('/dev/null', os.O_RDWR)"),
        ("4", openat2, "os.open('/dev/null', os.O_WRONLY)"),
    ] {
        let script = |call| format!("import ctypes as c, errno, fcntl, os; {call}");
        // In a group of its own, so that a miss reaches no test.
        let confined =
            |call| run(fixture.polc(&["run", "--abi", abi, "--", "python3", "-c", &script(call)]).process_group(0));
        confined(control).success();
        confined(refused).expect_code(1);
        run(fixture.command("python3").args(["-c", &script(refused)]).process_group(0)).success();
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn it_refuses_to_start_and_names_the_cause() {
    require_system_programs(&["unshare"]);
    let fixture = Fixture::new("", &[]);
    let started = "allow write \".\"";
    for (policy, cause, way_out) in [
        ("sandbox { isolation gvisor }", "weaker than `gvisor`", "waive gap run"),
        ("sandbox { user 4321:4321 }", "only root can", "as that account"),
        ("assert never write \"SITE/w/x\"", "assertion-failed", "write"),
        ("allow reed \"x\"", "reed", "error"),
        (
            "credential c { source env \"ABSENT\" basic \"u\" for http \"https://a.example\" }",
            "credential `c`",
            "ABSENT",
        ),
    ] {
        fixture.set_policy(&format!("{started}\n{policy}"));
        fixture.sh("touch started").expect_code(125).says(cause).says(way_out);
        assert!(!fixture.has("started"));
    }
    fixture.set_policy("sandbox { isolation gvisor }");
    fixture.run(&["--dry-run"]).expect_code(125).says("OPEN");
    fixture.run(&["--accept-gaps", "--", "true"]).success().says("weaker than");
    fixture.set_policy("sandbox { isolation gvisor }  waive gap run because \"a laptop\"");
    fixture.sh("true").success();

    let limited = |most| {
        format!("unshare -Ur sh -c 'echo {most} >/proc/sys/user/max_user_namespaces && {} run -- true'", fixture.polc)
    };
    fixture.unconfined(&limited(5)).success();
    fixture.unconfined(&limited(0)).expect_code(125).says("needs user namespaces").says("--artifacts");
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn each_run_is_logged_and_an_account_without_a_home_is_told() {
    let fixture = Fixture::new("", &[]);
    fixture.sh("exit 3").expect_code(3);
    let log = fixture.log();
    assert_eq!((&log[0]["command"][2], &log[1]["code"]), (&"exit 3".into(), &3.into()));
    run(fixture.polc(&["run", "--", "true"]).env("HOME", "/nonexistent")).success().says("no audit log is kept");
    fixture.run(&["--state", "/nonexistent/state", "--", "true"]).expect_code(125);
}
