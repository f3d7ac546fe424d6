//! Unix sockets inside binds. The listeners are the tests' own.

use std::os::unix::net::UnixListener;

use super::{Fixture, PORTABLE_BASE, ROOTED, Starter, starters};
use crate::support;
use crate::support::require_system_programs;

#[test]
#[ignore = "needs runc, git, python3 and user namespaces"]
fn a_denied_socket_is_masked_and_a_granted_one_is_reached() {
    let policy = "allow read \"./run\"\nallow socket \"./run\"\ndeny socket \"./run/engine\", \"./run/*.d\"";
    let connect = |name| format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"run/{name}\")'");
    require_system_programs(&["git", "python3"]);
    for starter in starters() {
        let fixture = Fixture::new(starter, policy, &["run/a.d/"]);
        let _listeners = ["open", "engine", "a.d/inner"]
            .map(|name| UnixListener::bind(fixture.scratch.path(&format!("w/run/{name}"))).unwrap());
        fixture.build(ROOTED).success();
        fixture.expect_status(3, "socket", "snapshot");
        fixture.expect(&[(&connect("open"), true), (&connect("engine"), false), (&connect("a.d/inner"), false)]);
    }
}

#[test]
fn a_socket_that_no_mask_can_cover_is_a_gap() {
    for (policy, line, status) in [
        ("allow read \"./run\"\ndeny socket \"./run/engine\"", 2, "gap"),
        ("allow read \"./src\"\ndeny socket \"./run/engine\"", 2, "exact"),
        ("allow read \"/run\"", 0, "gap"),
        ("allow read \"/run\"\nallow socket \"/run\"", 0, "exact"),
    ] {
        let fixture = Fixture::on(PORTABLE_BASE, Starter::Root, policy, &[]);
        fixture.build(&[]).expect_code(i32::from(status == "gap"));
        fixture.build(&["--accept-gaps"]).success();
        fixture.expect_status(line, "socket", status);
    }
}

#[test]
#[ignore = "needs runc, git, python3 and user namespaces"]
fn a_socket_or_a_pipe_that_no_rule_names_is_masked() {
    let policy = "allow read \"./shown\"\nallow read, write \"./work\"\nallow socket \"./shown/open\"";
    let connect = |name| format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{name}\")'");
    require_system_programs(&["git", "python3"]);
    for starter in starters() {
        let fixture = Fixture::new(starter, policy, &["shown/f", "work/deep/"]);
        let _listeners = ["shown/open", "shown/other", "work/deep/other"]
            .map(|name| UnixListener::bind(fixture.scratch.path(&format!("w/{name}"))).unwrap());
        support::run(fixture.scratch.command("mkfifo").arg("w/shown/pipe")).success();
        fixture.build(ROOTED).success().says("is masked");
        fixture.expect(&[
            (&connect("shown/open"), true),
            ("grep -q text shown/f && echo >work/deep/new", true),
            (&connect("shown/other"), false),
            (&connect("work/deep/other"), false),
            ("true <>shown/pipe", false),
        ]);
    }
}
