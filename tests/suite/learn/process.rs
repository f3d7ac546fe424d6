//! The command's variables, syscalls and ending, and where the policy goes.

use std::path::Path;

use super::{Site, assert_flagged, grants, has_system};
use crate::support::run;
use crate::talk::{Talk, eventually};

#[test]
fn a_failing_command_is_reported_and_a_missing_one_gives_no_policy() {
    let Some(site) = Site::new(&[("w/a", "")]) else { return };
    for (script, how) in [("cat a; exit 3", "exit code 3"), ("cat a; kill -40 $$", "signal 40")] {
        let learnt = site.keep(site.polc(&["learn", "--", "sh", "-c", script]).expect_code(1));
        assert_flagged(&learnt, &format!("the command failed with {how}"));
        assert_eq!(grants(&learnt), ["allow read \"./a\""]);
    }
    assert_eq!(site.polc(&["learn", "--", "no-such-program"]).expect_code(2).says("no such file").stdout, "");
}

#[test]
fn out_replaces_no_file_and_the_policy_guards_itself() {
    let Some(site) = Site::new(&[]) else { return };
    let learn = |out: &str, script: &str| site.polc(&["learn", "--out", out, "--", "sh", "-ec", script]);
    assert_eq!(learn("own.pol", "echo output | tee made").success().stdout, "output\n");
    site.polc(&["check", "--deny-warnings", "own.pol"]).success();
    let policy = site.scratch.read("w/own.pol");
    assert!(policy.contains("deny write \"./own.pol\"") && !policy.contains("output"), "{policy}");

    site.sh("ln -s nowhere dangling");
    for taken in ["own.pol", "dangling", ".", "missing/p.pol"] {
        assert_eq!(learn(taken, "echo started").expect_code(2).stdout, "");
    }
    assert_eq!(site.scratch.read("w/own.pol"), policy);
    learn("late.pol", "echo mine >late.pol").expect_code(2).says("import \"std/base\"");
    assert_eq!(site.scratch.read("w/late.pol"), "mine\n");
}

#[test]
fn only_named_variables_are_passed_and_no_value_enters_the_policy() {
    let Some(site) = Site::new(&[("w/keys/hunter2-hunter2", "")]) else { return };
    let polc = |arguments: &[&str]| {
        let variables = [("MODE", "plain-value"), ("API_TOKEN", "hunter2-hunter2"), ("OTHER", "x")];
        run(site.command(&site.polc).args(arguments).envs(variables))
    };
    let script = "test \"$MODE.$OTHER\" = plain-value.";
    let both = format!("{script}; cat keys/$API_TOKEN");
    let learnt = site.keep(polc(&["learn", "--env", "MODE", "--env", "API_TOKEN", "--", "sh", "-ec", &both]).success());
    assert_eq!(grants(&learnt), ["allow env \"API_TOKEN\"", "allow env \"MODE\""]);
    assert_flagged(&learnt, "./keys/[redacted]");
    assert!(!format!("{learnt:?}").contains("hunter2") && !learnt.stdout.contains("plain-value"), "{learnt:?}");
    polc(&["run", "../policy.pol", "--", "sh", "-ec", script]).success();
    assert!(!polc(&["learn", "--env", "A=hunter2", "--", "true"]).expect_code(2).stderr.contains("hunter2"));
}

#[test]
fn an_unusual_syscall_is_granted_and_a_protected_one_is_flagged() {
    let Some(site) = Site::new(&[]).filter(|_| has_system(&["python3", "unshare"])) else { return };
    let netlink = "python3 -I -c 'from socket import *; socket(AF_NETLINK, SOCK_RAW)'";
    site.learn("true");
    site.refuses(&[netlink]);
    let learnt = site.learn(&format!("{netlink}; unshare -U true"));
    assert_eq!(grants(&learnt), ["allow syscall socket if arg0 == AF_NETLINK, arg1 & 0xf == 3, arg2 == 0"]);
    assert_flagged(&learnt, "syscall unshare");
    site.confined(netlink).success();
}

#[test]
fn a_thread_may_execute_and_a_process_may_be_suspended() {
    let Some(site) = Site::new(&[("w/a", ""), ("w/b", "")]).filter(|_| has_system(&["python3"])) else { return };
    let script = "sh -c 'kill -STOP $$; cat a' & until grep -q '^State:.[tT]' /proc/$!/status; do :; done
        while kill -CONT $! 2>/dev/null; do sleep 0.05; done
        python3 -I -c 'import os, threading; threading.Thread(target=os.execvp, args=(\"cat\", [\"cat\", \"b\"])).start()'";
    let learnt = site.learn(script);
    assert_eq!(grants(&learnt), ["allow read \"./a\"", "allow read \"./b\""]);
    assert!(!learnt.stdout.contains("FLAGGED"), "{learnt:?}");
}

fn has_ended(process: &str) -> bool {
    let status = std::fs::read_to_string(Path::new("/proc").join(process.trim()).join("status"));
    status.map_or(true, |status| status.contains("State:\tZ"))
}

#[test]
fn nothing_is_left_running_even_if_polc_is_killed() {
    let Some(site) = Site::new(&[]) else { return };
    let daemon = "setsid sh -c 'echo $$ >pid; exec sleep 300' & until test -s pid; do :; done";
    assert_flagged(&site.learn(daemon), "left processes running");
    assert!(has_ended(&site.scratch.read("w/pid")));

    let script = format!("rm pid; {daemon}; cat pid; wait");
    let mut learn = site.command(&site.polc);
    let talk = Talk::start(learn.args(["learn", "--out", "p.pol", "--", "sh", "-c", &script]).env("TMPDIR", "."));
    let process = talk.line();
    assert!(!has_ended(&process));
    talk.signal("KILL");
    eventually(|| has_ended(&process).then_some(()));
}

#[test]
fn an_interrupt_ends_only_the_command() {
    let Some(site) = Site::new(&[("w/a", "")]) else { return };
    // Tests that are started in the background inherit an ignored SIGINT.
    let arguments = ["learn", "--", "env", "--default-signal=INT", "sh", "-c", "cat a; kill -INT $PPID $$"];
    let learnt = site.keep(site.polc(&arguments).expect_code(1));
    assert_flagged(&learnt, "signal 2");
    assert_eq!(grants(&learnt), ["allow read \"./a\""]);
}
