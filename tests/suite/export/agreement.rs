//! Random file rules in the real sandboxes, checked against what became of the real files.

use std::path::Path;

use super::coverage::{FILES, Tally, file_policies};
use super::{ANYWAY, Fixture, require_consumer};
use crate::support::seeded;

const MISSING: [&str; 4] = ["new", "a/new", "a/b/c/new", "d/new"];

fn agree(target: &'static str, cases: u32) {
    require_consumer(target);
    let tally = Tally::default();
    let outcome = seeded(cases).run(&file_policies(), |policy| {
        let fixture = Fixture::new(target, &policy, &FILES);
        fixture.build(ANYWAY).success();
        let real = |name: &str| fixture.scratch.path(&format!("w/{name}"));
        let each = |names: &[&str], command: &str| -> Vec<String> {
            names.iter().map(|name| format!("exec 2>/dev/null; {command}{}", real(name))).collect()
        };
        let written = [&FILES[..], &MISSING].concat();
        let read =
            fixture.attempt_after("", &[each(&FILES, "grep -q secret "), each(&written, "echo changed >>")].concat());
        let mut trials: Vec<_> =
            FILES.iter().zip(read).map(|(name, seen)| (format!("read \"./{name}\""), seen)).collect();
        let is_changed = |name: &str| std::fs::read_to_string(real(name)).is_ok_and(|text| text.contains("changed"));
        trials.extend(written.iter().map(|name| (format!("write \"./{name}\""), is_changed(name))));
        fixture.attempt_after("", &each(&FILES, "unlink "));
        trials.extend(FILES.map(|name| (format!("delete \"./{name}\""), !Path::new(&real(name)).exists())));
        tally.judge(&fixture, &trials)
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    tally.expect_both();
}

#[test]
#[ignore = "needs bwrap and user namespaces"]
fn in_bubblewrap() {
    agree("bwrap", 16);
}

#[test]
#[ignore = "needs runsc, user namespaces and root"]
fn in_gvisor() {
    agree("gvisor", 6);
}

#[test]
#[ignore = "needs srt and user namespaces"]
fn in_srt() {
    agree("srt", 8);
}

#[test]
#[ignore = "needs codex and user namespaces"]
fn in_codex() {
    agree("codex", 16);
}

/// A rule that goes by name is left behind when a directory above it is renamed.
#[test]
#[ignore = "needs bwrap, runsc, srt, codex and user namespaces"]
fn a_restricted_path_cannot_be_moved_out_from_under_its_rule() {
    let policy = "allow read, write \".\"\ndeny read, write \"./a/b/key\"\ndeny write \"./d/e/kept\"";
    for target in super::shell_targets() {
        let fixture = Fixture::started(target, policy, &["a/b/key", "d/e/kept", "free/x"]);
        fixture
            .sh("mv free moved; mv a/b a/c; mv a z; mv d/e d/f; mv d y; mkdir -p d/e; echo changed > d/e/kept; true")
            .success();
        fixture.expect(&[("grep -q secret moved/x", true), ("grep -qs secret a/c/key z/b/key z/c/key", false)]);
        assert_eq!(fixture.scratch.read("w/d/e/kept"), "secret\n", "{target}");
    }
}
