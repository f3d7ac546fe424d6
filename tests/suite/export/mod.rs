//! The targets that configure other sandboxes, each tested against its real consumer.

mod agents;
mod agreement;
mod bwrap;
mod coverage;
mod docker;
mod firecracker;
mod gvisor;
mod hostile;
mod kubernetes;
mod prompt;
mod read_back;
mod wasi;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{
    Output, POLC, Scratch, available, is_root, require_programs, require_root, require_user_namespaces, run,
    run_with_input,
};
use crate::workspace;

#[rustfmt::skip]
pub const TARGETS: [&str; 12] = [
    "bwrap", "gvisor", "docker", "kubernetes", "firecracker", "wasi", "seatbelt", "openshell", "claude-code", "srt",
    "codex", "prompt",
];
const ROOTED: &[&str] = &["--root", "/"];
const ANYWAY: &[&str] = &["--root", "/", "--accept-gaps"];

/// A policy for one target, whose workspace is the directory `w` of a scratch directory.
struct Fixture {
    scratch: Scratch,
    target: &'static str,
}

/// Fails unless the real consumer of a target can start a command here.
fn require_consumer(target: &str) {
    require_user_namespaces();
    match target {
        "gvisor" => {
            require_programs(&["runsc"]);
            require_root();
        }
        "srt" => require_programs(&["srt", "bwrap", "socat", "rg"]),
        "wasi" => require_programs(&["wasmtime"]),
        program => require_programs(&[program]),
    }
}

/// The targets whose consumers start a shell. Only root can start runsc.
fn shell_targets() -> Vec<&'static str> {
    let mut targets = vec!["bwrap", "gvisor", "srt", "codex"];
    targets.retain(|target| *target != "gvisor" || available(is_root(), "root, to start runsc with,"));
    for target in &targets {
        require_consumer(target);
    }
    targets
}

/// The grant of the directory in which an agent's sandbox is installed, since it starts a helper from there.
fn installation(target: &str) -> String {
    let path = std::env::var_os("PATH").unwrap();
    let program = std::env::split_paths(&path).find_map(|directory| directory.join(target).canonicalize().ok());
    let program = program.filter(|_| matches!(target, "srt" | "codex"));
    let grant = |directory: &Path| format!("allow read \"{}\"\n", directory.display());
    program.as_ref().and_then(|program| program.ancestors().nth(2)).map(grant).unwrap_or_default()
}

impl Fixture {
    /// `std/base` comes last, so that line numbers are those of `policy`. Each file of `entries` says `secret`.
    fn new(target: &'static str, policy: &str, entries: &[&str]) -> Self {
        let scratch = Scratch::with_policy(&format!("{policy}\nimport \"std/base\"\n{}", installation(target)));
        scratch.write("home/.ssh/id", "secret\n");
        fs::create_dir(scratch.path("w")).unwrap();
        for entry in entries {
            workspace::plant(&scratch, entry, "secret\n");
        }
        Self { scratch, target }
    }

    /// A fixture that is built for this machine's files, ready for its consumer.
    #[track_caller]
    fn started(target: &'static str, policy: &str, entries: &[&str]) -> Self {
        require_consumer(target);
        let fixture = Self::new(target, policy, entries);
        fixture.build(ROOTED).success();
        fixture
    }

    fn polc(&self, command: &[&str], flags: &[&str]) -> Output {
        let mut polc = self.scratch.command(POLC);
        polc.args(command).args(["--target", self.target]).args(workspace::settings(&self.scratch));
        run(polc
            .args((self.target == "firecracker" && !flags.contains(&"--iface")).then_some("--iface=tap0"))
            .args(flags))
    }

    fn build(&self, flags: &[&str]) -> Output {
        self.polc(&["build", "policy.pol", "--out", "out"], flags)
    }

    fn path(&self, artifact: &str) -> String {
        self.scratch.path(&format!("out/{}/{artifact}", self.target))
    }

    fn text(&self, artifact: &str) -> String {
        fs::read_to_string(self.path(artifact)).unwrap()
    }

    /// JSON is YAML too.
    fn document(&self, artifact: &str) -> Value {
        serde_yaml::from_str(&self.text(artifact)).unwrap()
    }

    /// The statements of `policy.pol`, and the default denial as line 0: line, verb and this target's coverage entry.
    fn coverage_entries(&self) -> Vec<(u64, String, Value)> {
        let coverage = self.scratch.json("out/coverage.json");
        let own = coverage["rules"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["file"] == "policy.pol" || it["file"].is_null());
        let verb = |rule: &Value| rule["verb"].as_str().unwrap_or("").to_owned();
        own.map(|it| (it["line"].as_u64().unwrap_or(0), verb(it), it["targets"][self.target].clone())).collect()
    }

    #[track_caller]
    fn expect_status(&self, line: u64, verb: &str, status: &str) -> Value {
        let (.., entry) = self.coverage_entries().into_iter().find(|it| it.0 == line && it.1 == verb).unwrap();
        assert_eq!(entry["status"], status, "{}, line {line}, {verb}: {entry}", self.target);
        entry
    }

    /// Gives a script to a shell in the real sandbox, which starts after `prelude` in namespaces of its own.
    fn sh_after(&self, prelude: &str, script: &str) -> Output {
        // Codex refuses to set itself up beneath the directory for temporary files.
        let own = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let start = match self.target {
            "bwrap" => r#"sh "$OUT/run.sh" sh"#,
            "gvisor" => r#"RUNSC_ROOT=$OWN sh "$OUT/run.sh" "polc-test${OWN##*/}""#,
            "srt" => {
                r#"mkdir -p ~/.cache/srt-sockets; TMPDIR=~/.cache/srt-sockets srt --settings "$OUT/settings.json" sh"#
            }
            "codex" => r#"cp "$OUT/config.toml" "$OWN"; CODEX_HOME=$OWN codex sandbox -- sh"#,
            other => panic!("{other} starts no shell"),
        };
        if self.target == "gvisor" {
            self.scratch.chown_to_unprivileged();
        }
        let mut command = self.scratch.command("unshare");
        command.args((!is_root()).then_some("-Ur")).args(["--mount", "--net", "sh", "-ec"]);
        command.arg(format!("ip link set lo up\n{prelude}\ncd w\n{start}"));
        command.env("OUT", self.path(".")).env("OWN", own.path()).env("HOME", self.scratch.path("home"));
        let script = format!("cd '{}' 2>/dev/null\n{script}", self.scratch.path("w"));
        run_with_input(command.env("OUTSIDE", "secret").env("PASSED", "$ 'a\" b"), &script)
    }

    fn sh(&self, script: &str) -> Output {
        self.sh_after("", script)
    }

    /// Whether each command succeeds, one after another in one sandbox.
    fn attempt_after(&self, prelude: &str, commands: &[impl AsRef<str>]) -> Vec<bool> {
        let line = |command: &str| format!("if ({command}) </dev/null >&2; then echo yes; else echo no; fi\n");
        let outcome =
            self.sh_after(prelude, &commands.iter().map(|it| line(it.as_ref())).collect::<String>()).success();
        eprint!("{}", outcome.stderr);
        let answers: Vec<bool> = outcome.stdout.lines().map(|line| line == "yes").collect();
        assert_eq!(answers.len(), commands.len(), "{outcome:?}");
        answers
    }

    #[track_caller]
    fn expect_after(&self, prelude: &str, expected: &[(&str, bool)]) {
        let commands: Vec<&str> = expected.iter().map(|(command, _)| *command).collect();
        let seen = self.attempt_after(prelude, &commands);
        let wrong: Vec<_> = expected.iter().zip(seen).filter(|(it, seen)| it.1 != *seen).map(|(it, _)| it).collect();
        assert!(wrong.is_empty(), "{}: (command, expected): {wrong:#?}", self.target);
    }

    #[track_caller]
    fn expect(&self, expected: &[(&str, bool)]) {
        self.expect_after("", expected);
    }
}
