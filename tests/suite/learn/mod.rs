//! `polc learn`, checked against the kernel: what it proposes must let the same command work under `polc run`, and no other.

mod files;
mod log;
mod network;
mod process;
mod programs;

use std::process::Command;

use crate::support::{Output, POLC, Scratch, available, is_root, require, run};

/// A workspace `w`, and a home with a key and a diary in it. The policy is kept beside them.
struct Fixture {
    scratch: Scratch,
    is_privileged: bool,
    polc: String,
}

impl Fixture {
    fn of(is_privileged: bool, files: &[(&str, &str)]) -> Self {
        let scratch = Scratch::new();
        let usual =
            [("home/.ssh/id", "the key"), ("home/diary", "the diary"), ("w/unseen", "unseen"), ("policy.pol", "")];
        usual.iter().chain(files).for_each(|(name, content)| scratch.write(name, content));
        let is_reached = is_privileged || run(scratch.unprivileged("test").args(["-x", POLC])).code == Some(0);
        let polc = if is_reached { POLC.to_owned() } else { scratch.install(POLC, "polc") };
        let fixture = Self { scratch, is_privileged, polc };
        let refusal = fixture.polc(&["run", "../policy.pol", "--dry-run"]).stderr;
        let is_able = !refusal.contains("user namespaces") && !refusal.contains("no Landlock");
        require(is_able, "Landlock with user namespaces");
        fixture
    }

    fn new(files: &[(&str, &str)]) -> Self {
        Self::of(false, files)
    }

    fn for_both(files: &[(&str, &str)]) -> impl Iterator<Item = Self> {
        std::iter::once(Self::new(files)).chain(available(is_root(), "root").then(|| Self::of(true, files)))
    }

    /// It starts in the workspace, with the fixture's account and home.
    fn command(&self, program: &str) -> Command {
        let mut command = self.scratch.command(program);
        if !self.is_privileged {
            self.scratch.chown_to_unprivileged();
            command = self.scratch.unprivileged(program);
        }
        command.current_dir(self.scratch.path("w")).env_clear().env("NO_COLOR", "1").env("LC_ALL", "C");
        command.env("HOME", self.scratch.path("home")).env("PATH", "/usr/bin:/bin");
        command
    }

    fn polc(&self, arguments: &[&str]) -> Output {
        run(self.command(&self.polc).args(arguments))
    }

    #[track_caller]
    fn sh(&self, script: &str) -> Output {
        run(self.command("sh").args(["-ec", script])).success()
    }

    /// Keeps what `polc learn` printed as the policy, which must pass `polc check`.
    #[track_caller]
    fn keep(&self, learnt: Output) -> Output {
        self.scratch.write("policy.pol", &learnt.stdout);
        println!("{}{}", learnt.stdout, learnt.stderr);
        self.polc(&["check", "../policy.pol"]).success();
        learnt
    }

    #[track_caller]
    fn learn(&self, script: &str) -> Output {
        self.keep(self.polc(&["learn", "--", "sh", "-ec", script]).success())
    }

    fn confined(&self, script: &str) -> Output {
        self.polc(&["run", "../policy.pol", "--", "sh", "-ec", script])
    }

    /// Each fails under the policy, and then succeeds without it.
    #[track_caller]
    fn refuses(&self, scripts: &[&str]) {
        for script in scripts {
            let refused = self.confined(script);
            assert!(matches!(refused.code, Some(1..=123 | 126 | 128)), "{script}: {refused:?}");
        }
        for script in scripts {
            self.sh(script);
        }
    }
}

/// The statements that allow something, other than reading about processes, which differs between systems.
fn grants(learnt: &Output) -> Vec<&str> {
    learnt.stdout.lines().filter(|line| line.starts_with("allow") && *line != "allow read \"/proc\"").collect()
}

/// Both in a comment of the policy and on stderr.
#[track_caller]
fn assert_flagged(learnt: &Output, text: &str) {
    let is_in_comment = learnt.stdout.lines().any(|line| line.starts_with('#') && line.contains(text));
    assert!(is_in_comment && learnt.stderr.contains(text), "{text}: {learnt:?}");
}
