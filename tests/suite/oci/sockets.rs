//! Unix sockets inside binds. The listeners are the tests' own.

use std::os::unix::net::UnixListener;

use super::everyday::programs_available;
use super::{PORTABLE_BASE, ROOTED, Site, Starter, starters};
use crate::support;

#[test]
fn a_denied_socket_is_masked_and_a_granted_one_is_reached() {
    let policy = "allow read \"./run\"\nallow socket \"./run\"\ndeny socket \"./run/engine\", \"./run/*.d\"";
    let connect = |name| format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"run/{name}\")'");
    for starter in starters().into_iter().filter(|_| programs_available()) {
        let site = Site::new(starter, policy, &["run/a.d/"]);
        let _listeners = ["open", "engine", "a.d/inner"]
            .map(|name| UnixListener::bind(site.scratch.path(&format!("w/run/{name}"))).unwrap());
        site.build(ROOTED).success();
        site.expect_status(3, "socket", "snapshot");
        site.expect(&[(&connect("open"), true), (&connect("engine"), false), (&connect("a.d/inner"), false)]);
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
        let site = Site::on(PORTABLE_BASE, Starter::Root, policy, &[]);
        site.build(&[]).expect_code(i32::from(status == "gap"));
        site.build(&["--accept-gaps"]).success();
        site.expect_status(line, "socket", status);
    }
}

#[test]
fn a_socket_or_a_pipe_that_no_rule_names_is_masked() {
    let policy = "allow read \"./shown\"\nallow read, write \"./work\"\nallow socket \"./shown/open\"";
    let connect = |name| format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{name}\")'");
    for starter in starters().into_iter().filter(|_| programs_available()) {
        let site = Site::new(starter, policy, &["shown/f", "work/deep/"]);
        let _listeners = ["shown/open", "shown/other", "work/deep/other"]
            .map(|name| UnixListener::bind(site.scratch.path(&format!("w/{name}"))).unwrap());
        support::run(site.scratch.command("mkfifo").arg("w/shown/pipe")).success();
        site.build(ROOTED).success().says("is masked");
        site.expect(&[
            (&connect("shown/open"), true),
            ("grep -q text shown/f && echo >work/deep/new", true),
            (&connect("shown/other"), false),
            (&connect("work/deep/other"), false),
            ("true <>shown/pipe", false),
        ]);
    }
}
