//! The command's variables, syscalls and ending, and where the policy goes.

use std::path::Path;

use super::{Fixture, assert_flagged, grants};
use crate::process::{Process, eventually};
use crate::support::{require_system_programs, run};

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn a_failing_command_is_reported_and_a_missing_one_gives_no_policy() {
    let fixture = Fixture::new(&[("w/a", "")]);
    for (script, how) in [("cat a; exit 3", "exit code 3"), ("cat a; kill -40 $$", "signal 40")] {
        let learnt = fixture.keep(fixture.polc(&["learn", "--", "sh", "-c", script]).expect_code(1));
        assert_flagged(&learnt, &format!("the command failed with {how}"));
        assert_eq!(grants(&learnt), ["allow read \"./a\""]);
    }
    assert_eq!(fixture.polc(&["learn", "--", "no-such-program"]).expect_code(2).says("no such file").stdout, "");
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn out_replaces_no_file_and_the_policy_guards_itself() {
    let fixture = Fixture::new(&[]);
    let learn = |out: &str, script: &str| fixture.polc(&["learn", "--out", out, "--", "sh", "-ec", script]);
    assert_eq!(learn("own.pol", "echo output | tee made").success().stdout, "output\n");
    fixture.polc(&["check", "--deny-warnings", "own.pol"]).success();
    let policy = fixture.scratch.read("w/own.pol");
    assert!(policy.contains("deny write \"./own.pol\"") && !policy.contains("output"), "{policy}");

    fixture.sh("ln -s nowhere dangling");
    for taken in ["own.pol", "dangling", ".", "missing/p.pol"] {
        assert_eq!(learn(taken, "echo started").expect_code(2).stdout, "");
    }
    assert_eq!(fixture.scratch.read("w/own.pol"), policy);
    learn("late.pol", "echo mine >late.pol").expect_code(2).says("import \"std/base\"");
    assert_eq!(fixture.scratch.read("w/late.pol"), "mine\n");
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn only_named_variables_are_passed_and_no_value_enters_the_policy() {
    let fixture = Fixture::new(&[("w/keys/hunter2-hunter2", "")]);
    let polc = |arguments: &[&str]| {
        let variables = [("MODE", "plain-value"), ("API_TOKEN", "hunter2-hunter2"), ("OTHER", "x")];
        run(fixture.command(&fixture.polc).args(arguments).envs(variables))
    };
    let script = "test \"$MODE.$OTHER\" = plain-value.";
    let both = format!("{script}; cat keys/$API_TOKEN");
    let learnt =
        fixture.keep(polc(&["learn", "--env", "MODE", "--env", "API_TOKEN", "--", "sh", "-ec", &both]).success());
    assert_eq!(grants(&learnt), ["allow env \"API_TOKEN\"", "allow env \"MODE\""]);
    assert_flagged(&learnt, "./keys/[redacted]");
    assert!(!format!("{learnt:?}").contains("hunter2") && !learnt.stdout.contains("plain-value"), "{learnt:?}");
    polc(&["run", "../policy.pol", "--", "sh", "-ec", script]).success();
    assert!(!polc(&["learn", "--env", "A=hunter2", "--", "true"]).expect_code(2).stderr.contains("hunter2"));
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn an_unusual_syscall_is_granted_and_a_protected_one_is_flagged() {
    require_system_programs(&["python3", "unshare"]);
    let fixture = Fixture::new(&[]);
    let netlink = "python3 -I -c 'from socket import *; socket(AF_NETLINK, SOCK_RAW, 16)'";
    fixture.learn("true");
    fixture.refuses(&[netlink]);
    let learnt = fixture.learn(&format!("{netlink}; unshare -U true"));
    assert_eq!(grants(&learnt), ["allow syscall socket if arg0 == AF_NETLINK, arg1 & 0xf == 3, arg2 == 16"]);
    assert_flagged(&learnt, "syscall unshare");
    fixture.confined(netlink).success();
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_thread_may_execute_and_a_process_may_be_suspended() {
    require_system_programs(&["python3"]);
    let fixture = Fixture::new(&[("w/a", ""), ("w/b", "")]);
    let script = "sh -c 'kill -STOP $$; cat a' & until grep -q '^State:.[tT]' /proc/$!/status; do :; done
        while kill -CONT $! 2>/dev/null; do sleep 0.05; done
        python3 -I -c 'import os, threading; threading.Thread(target=os.execvp, args=(\"cat\", [\"cat\", \"b\"])).start()'";
    let learnt = fixture.learn(script);
    assert_eq!(grants(&learnt), ["allow read \"./a\"", "allow read \"./b\""]);
    assert!(!learnt.stdout.contains("FLAGGED"), "{learnt:?}");
}

fn has_ended(process: &str) -> bool {
    let status = std::fs::read_to_string(Path::new("/proc").join(process.trim()).join("status"));
    status.map_or(true, |status| status.contains("State:\tZ"))
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn nothing_is_left_running_even_if_polc_is_killed() {
    let fixture = Fixture::new(&[]);
    let daemon = "setsid sh -c 'echo $$ >pid; exec sleep 300' & until test -s pid; do :; done";
    assert_flagged(&fixture.learn(daemon), "left processes running");
    assert!(has_ended(&fixture.scratch.read("w/pid")));

    let script = format!("rm pid; {daemon}; cat pid; wait");
    let mut learn = fixture.command(&fixture.polc);
    let learning =
        Process::start(learn.args(["learn", "--out", "p.pol", "--", "sh", "-c", &script]).env("TMPDIR", "."));
    let process = learning.line();
    assert!(!has_ended(&process));
    learning.signal("KILL");
    eventually(|| has_ended(&process).then_some(()));
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn an_interrupt_ends_only_the_command() {
    let fixture = Fixture::new(&[("w/a", "")]);
    // Tests that are started in the background inherit an ignored SIGINT.
    let arguments = ["learn", "--", "env", "--default-signal=INT", "sh", "-c", "cat a; kill -INT $PPID $$"];
    let learnt = fixture.keep(fixture.polc(&arguments).expect_code(1));
    assert_flagged(&learnt, "signal 2");
    assert_eq!(grants(&learnt), ["allow read \"./a\""]);
}
