//! The `oci` target, checked against runc and by the schema of the runtime specification.

mod agreement;
mod artifact;
mod everyday;
mod image;
mod launcher;
mod mounts;
mod process;
mod sockets;

use std::fs;

use serde_json::Value;

use crate::support::{self, NOBODY, Output, Scratch, available, require, require_programs, require_root};
use crate::workspace;

const ROOTED: &[&str] = &["--root", "/"];
const BASE: &str = "import \"std/base\"";

/// Enough for a shell, in paths that every host has, so that a bundle starts without `--root`.
const PORTABLE_BASE: &str = if cfg!(target_arch = "x86_64") {
    r#"allow read, exec "/usr", "/bin", "/lib", "/lib64"  allow syscall @default"#
} else {
    r#"allow read, exec "/usr", "/bin", "/lib"  allow syscall @default"#
};

/// Who starts runc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Starter {
    Root,
    Rootless,
}

/// Rootless, and also root if the tests run as root.
fn starters() -> Vec<Starter> {
    require_programs(&["runc", "unshare", "setpriv"]);
    let unshared = support::run(Scratch::new().unprivileged("unshare").args(["--user", "--mount", "true"]));
    require(unshared.code == Some(0), "a user namespace without privileges");
    let root = available(support::is_root(), "root, to start runc with,").then_some(Starter::Root);
    root.into_iter().chain([Starter::Rootless]).collect()
}

fn root_starter() -> Starter {
    require_programs(&["runc", "unshare"]);
    require_root();
    Starter::Root
}

/// A policy whose workspace is the directory `w` of a scratch directory, and whose home is `home`.
struct Fixture {
    scratch: Scratch,
    starter: Starter,
    /// Where the bundle is written, within the scratch directory.
    bundle: &'static str,
    /// Shell commands that run before runc, in its mount namespace and in the workspace.
    prelude: &'static str,
}

impl Fixture {
    /// The base comes last, so that line numbers are those of `policy`.
    fn on(base: &str, starter: Starter, policy: &str, entries: &[&str]) -> Self {
        Self::within(Scratch::new(), starter, &format!("{policy}\n{base}\n"), entries)
    }

    /// For a whole policy that makes /tmp a scratch directory.
    fn outside_tmp(starter: Starter, policy: &str, entries: &[&str]) -> Self {
        Self::within(Scratch::within("/var/tmp"), starter, policy, entries)
    }

    fn within(scratch: Scratch, starter: Starter, policy: &str, entries: &[&str]) -> Self {
        scratch.write("policy.pol", policy);
        let fixture = Self { scratch, starter, bundle: "out", prelude: "" };
        for directory in ["w", "home", "state"] {
            fs::create_dir(fixture.scratch.path(directory)).unwrap();
        }
        for entry in entries {
            fixture.plant(entry);
        }
        fixture
    }

    fn new(starter: Starter, policy: &str, entries: &[&str]) -> Self {
        Self::on(BASE, starter, policy, entries)
    }

    /// Each file is a script that says `text`.
    fn plant(&self, entry: &str) {
        workspace::plant(&self.scratch, entry, "#!/bin/sh\necho text\n");
    }

    fn settings(&self) -> [String; 2] {
        workspace::settings(&self.scratch)
    }

    fn build(&self, flags: &[&str]) -> Output {
        let mut command = self.scratch.command(support::POLC);
        command.args(["build", "policy.pol", "--target", "oci", "--out", self.bundle]).args(self.settings());
        if self.starter == Starter::Rootless {
            command.arg("--rootless");
            if support::is_root() {
                command.args([format!("--uid={NOBODY}"), format!("--gid={NOBODY}")]);
            }
        }
        support::run(command.args(flags))
    }

    /// Runs the last build, whose command reads this input. runc names the cgroup after the container.
    fn run(&self, input: &str) -> Output {
        self.scratch.chown_to_unprivileged();
        let nobody = format!("setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups");
        let (user_namespace, account): (&[&str], &str) = match (self.starter, support::is_root()) {
            (Starter::Root, _) => (&[], ""),
            (Starter::Rootless, true) => (&[], &nobody),
            (Starter::Rootless, false) => {
                (&["--user", "--map-current-user", "--keep-caps"], "setpriv --inh-caps=-all --ambient-caps=-all")
            }
        };
        let script = format!("cd w\n{}\nexec {account} runc --root \"$1\" run --bundle \"$2\" \"$3\"", self.prelude);
        let name = self.scratch.root().rsplit('/').next().unwrap();
        let mut command = self.scratch.command("unshare");
        command.args(user_namespace).args(["--mount", "--net", "sh", "-ec", &script, "sh"]);
        command.args([&self.scratch.path("state"), &self.scratch.path(self.bundle), name]);
        support::run_with_input(command.env("OUTSIDE", "1").env("LANG", "C"), input)
    }

    /// Whether each shell command succeeds, one after another in one container.
    fn attempt(&self, commands: &[impl AsRef<str>]) -> Vec<bool> {
        let line = |command| format!("if ({command}) </dev/null >&2; then echo yes; else echo no; fi\n");
        let outcome = self.run(&commands.iter().map(AsRef::as_ref).map(line).collect::<String>()).success();
        eprint!("{}", outcome.stderr);
        let answers: Vec<bool> = outcome.stdout.lines().map(|line| line == "yes").collect();
        assert_eq!(answers.len(), commands.len(), "{outcome:?}");
        answers
    }

    #[track_caller]
    fn expect(&self, expected: &[(&str, bool)]) {
        let commands: Vec<&str> = expected.iter().map(|(command, _)| *command).collect();
        let wrong: Vec<_> = expected.iter().zip(self.attempt(&commands)).filter(|(it, seen)| it.1 != *seen).collect();
        assert!(wrong.is_empty(), "{:?}: ((command, expected), seen): {wrong:#?}", self.starter);
    }

    /// The names in a directory of the scratch directory, sorted.
    fn entries(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.scratch.path(directory)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn config(&self) -> Value {
        self.scratch.json(&format!("{}/config.json", self.bundle))
    }

    fn coverage(&self) -> Value {
        self.scratch.json(&format!("{}/coverage.json", self.bundle))
    }

    /// An empty verb stands for a setting, and line 0 for the default denial.
    #[track_caller]
    fn expect_status(&self, line: u64, verb: &str, status: &str) -> Value {
        let coverage = self.coverage();
        let verdict = verdict(&coverage, line, verb).unwrap_or_else(|| panic!("no entry for line {line}, {verb}"));
        assert_eq!(verdict["status"], status, "line {line}, {verb}: {verdict}");
        verdict.clone()
    }

    #[track_caller]
    fn expect_warning(&self, text: &str) {
        let warnings = self.coverage()["targets"]["oci"]["warnings"].clone();
        assert!(warnings.as_array().unwrap().iter().any(|it| it.as_str().unwrap().contains(text)), "{warnings}");
    }

    fn requires(&self, path: &str) -> bool {
        self.coverage()["targets"]["oci"]["requires"].as_array().unwrap().contains(&path.into())
    }
}

fn verdict<'c>(coverage: &'c Value, line: u64, verb: &str) -> Option<&'c Value> {
    let is_it = |rule: &&Value| {
        let is_here =
            if line == 0 { rule["kind"] == "default" } else { rule["file"] == "policy.pol" && rule["line"] == line };
        is_here && rule["verb"].as_str().unwrap_or("") == verb
    };
    coverage["rules"].as_array().unwrap().iter().find(is_it).map(|rule| &rule["targets"]["oci"])
}
