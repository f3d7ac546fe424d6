//! The `landlock` target, checked against the kernel and by the format's schema.

mod agreement;
mod artifact;
mod holes;
mod links;
mod network;
mod pitfalls;

use std::fs;

use serde_json::Value;

use crate::support::{self, Output, POLC, Scratch, require};
use crate::workspace;

const OK: i32 = 0;
const EPERM: i32 = 1;
const EACCES: i32 = 13;
const EXDEV: i32 = 18;

const ROOTED: &[&str] = &["--root", "/"];

/// A policy whose workspace is the directory `w` of a scratch directory, and whose home is `home`.
struct Fixture {
    scratch: Scratch,
    /// The programs that run it, where any account can reach them.
    polc: String,
    probe: String,
    is_unprivileged: bool,
}

impl Fixture {
    fn new(policy: &str, entries: &[&str]) -> Self {
        let scratch = Scratch::new();
        // A build only needs the path to exist. Linking the real probe needs a static C library.
        let probe = scratch.install("/dev/null", "probe");
        let fixture = Self { scratch, polc: POLC.to_owned(), probe, is_unprivileged: false };
        fixture.set_policy(policy);
        fixture.plant(entries);
        fixture
    }

    fn unprivileged(mut self) -> Self {
        self.polc = self.scratch.install(POLC, "polc");
        self.is_unprivileged = true;
        self.scratch.chown_to_unprivileged();
        self
    }

    /// The probe's own grant comes last, so that line numbers are those of `policy`.
    fn set_policy(&self, policy: &str) {
        self.scratch.write("policy.pol", format!("{policy}\nallow read, exec \"{}\"\n", self.probe));
    }

    /// Makes the workspace afresh.
    fn plant(&self, entries: &[&str]) {
        fs::remove_dir_all(self.scratch.path("w")).ok();
        fs::create_dir(self.scratch.path("w")).unwrap();
        for entry in entries {
            workspace::plant(&self.scratch, entry, "text");
        }
        if self.is_unprivileged {
            self.scratch.chown_to_unprivileged();
        }
    }

    fn settings(&self) -> [String; 2] {
        workspace::settings(&self.scratch)
    }

    fn build(&self, flags: &[&str]) -> Output {
        let command = ["build", "policy.pol", "--target", "landlock"];
        support::run(self.scratch.command(POLC).args(command).args(self.settings()).args(flags))
    }

    fn installed_probe(&self) -> String {
        self.scratch.install(&support::probe("files"), "probe")
    }

    /// The errno of each operation of the probe, under the last build. Paths are relative to the workspace.
    fn attempt<S: AsRef<str>>(&self, operations: &[Vec<S>]) -> Vec<i32> {
        // Without this file, `polc run` applies landlock.json alone, as another loader would.
        fs::remove_file(self.scratch.path("polc-out/launcher.json")).ok();
        let mut command =
            if self.is_unprivileged { self.scratch.unprivileged(&self.polc) } else { self.scratch.command(&self.polc) };
        command.current_dir(self.scratch.path("w"));
        command.args([
            "run",
            "--artifacts",
            &self.scratch.path("polc-out"),
            "--accept-gaps",
            "--",
            &self.installed_probe(),
        ]);
        let printed = support::run(command.args(operations.iter().flatten().map(S::as_ref))).success().stdout;
        let errnos: Vec<i32> = printed.lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(errnos.len(), operations.len());
        errnos
    }

    /// Each operation is its words with spaces between them.
    #[track_caller]
    fn expect(&self, expected: &[(&str, i32)]) {
        let operations: Vec<Vec<&str>> = expected.iter().map(|(words, _)| words.split(' ').collect()).collect();
        let seen: Vec<_> = expected.iter().map(|(words, _)| *words).zip(self.attempt(&operations)).collect();
        assert_eq!(seen, expected);
    }

    fn coverage(&self) -> Value {
        self.scratch.json("polc-out/coverage.json")
    }

    #[track_caller]
    fn expect_status(&self, line: u64, verb: &str, status: &str) -> Value {
        let coverage = self.coverage();
        let verdict = verdict(&coverage, Some(line), verb);
        assert_eq!(verdict["status"], status, "line {line}, {verb}: {verdict}");
        verdict.clone()
    }
}

/// What `coverage.json` says of the statement on a line of `policy.pol`, or of the default denial.
#[track_caller]
fn verdict<'c>(coverage: &'c Value, line: Option<u64>, verb: &str) -> &'c Value {
    let is_it = |rule: &&Value| match line {
        Some(line) => rule["file"] == "policy.pol" && rule["line"] == line && rule["verb"] == verb,
        None => rule["kind"] == "default" && rule["verb"] == verb,
    };
    let rule = coverage["rules"].as_array().unwrap().iter().find(is_it);
    &rule.unwrap_or_else(|| panic!("no entry for line {line:?} and {verb}"))["targets"]["landlock"]
}

fn require_landlock() {
    let abi = support::run(std::process::Command::new(support::probe("files")).args(["abi", "6"])).success().stdout;
    require(abi.trim() == "0", "Landlock ABI 6");
}
