//! `polc learn`, judged by the kernel: what it proposes must let the same command work under `polc run`, and no other.

mod files;
mod log;
mod network;
mod process;
mod programs;

use std::path::Path;
use std::process::Command;

use crate::support::{Outcome, POLC, Scratch, available, is_root, run};

/// A workspace `w`, and a home with a key and a diary in it. The policy is kept beside them.
struct Site {
    scratch: Scratch,
    is_privileged: bool,
    polc: String,
}

impl Site {
    fn of(is_privileged: bool, files: &[(&str, &str)]) -> Option<Self> {
        let scratch = Scratch::new();
        let usual =
            [("home/.ssh/id", "the key"), ("home/diary", "the diary"), ("w/unseen", "unseen"), ("policy.pol", "")];
        usual.iter().chain(files).for_each(|(name, content)| scratch.write(name, content));
        let is_reached = is_privileged || run(scratch.unprivileged("test").args(["-x", POLC])).code == Some(0);
        let polc = if is_reached { POLC.to_owned() } else { scratch.install(POLC, "polc") };
        let site = Self { scratch, is_privileged, polc };
        let refusal = site.polc(&["run", "../policy.pol", "--dry-run"]).stderr;
        let is_able = !refusal.contains("user namespaces") && !refusal.contains("no Landlock");
        available(is_able, "Landlock with user namespaces").then_some(site)
    }

    fn new(files: &[(&str, &str)]) -> Option<Self> {
        Self::of(false, files)
    }

    fn for_both(files: &[(&str, &str)]) -> impl Iterator<Item = Self> {
        Self::new(files).into_iter().chain(available(is_root(), "root").then(|| Self::of(true, files)).flatten())
    }

    /// It starts in the workspace, with the site's account and home.
    fn command(&self, program: &str) -> Command {
        let mut command = self.scratch.command(program);
        if !self.is_privileged {
            self.scratch.hand_over();
            command = self.scratch.unprivileged(program);
        }
        command.current_dir(self.scratch.path("w")).env_clear().env("NO_COLOR", "1").env("LC_ALL", "C");
        command.env("HOME", self.scratch.path("home")).env("PATH", "/usr/bin:/bin");
        command
    }

    fn polc(&self, arguments: &[&str]) -> Outcome {
        run(self.command(&self.polc).args(arguments))
    }

    #[track_caller]
    fn sh(&self, script: &str) -> Outcome {
        run(self.command("sh").args(["-ec", script])).success()
    }

    /// Keeps what `polc learn` printed as the policy, which must pass `polc check`.
    #[track_caller]
    fn keep(&self, learnt: Outcome) -> Outcome {
        self.scratch.write("policy.pol", &learnt.stdout);
        println!("{}{}", learnt.stdout, learnt.stderr);
        self.polc(&["check", "../policy.pol"]).success();
        learnt
    }

    #[track_caller]
    fn learn(&self, script: &str) -> Outcome {
        self.keep(self.polc(&["learn", "--", "sh", "-ec", script]).success())
    }

    fn confined(&self, script: &str) -> Outcome {
        self.polc(&["run", "../policy.pol", "--", "sh", "-ec", script])
    }

    /// Each fails under the policy, and then succeeds without it.
    #[track_caller]
    fn refuses(&self, scripts: &[&str]) {
        for script in scripts {
            let refused = self.confined(script);
            assert!(matches!(refused.code, Some(1..=123 | 126 | 128)), "{script}: {refused:?}");
        }
        scripts.iter().for_each(|script| _ = self.sh(script));
    }
}

/// The statements that allow something, other than reading about processes, which differs between systems.
fn grants(learnt: &Outcome) -> Vec<&str> {
    learnt.stdout.lines().filter(|line| line.starts_with("allow") && *line != "allow read \"/proc\"").collect()
}

/// Both in a comment of the policy and on stderr.
#[track_caller]
fn assert_flagged(learnt: &Outcome, text: &str) {
    let is_in_comment = learnt.stdout.lines().any(|line| line.starts_with('#') && line.contains(text));
    assert!(is_in_comment && learnt.stderr.contains(text), "{text}: {learnt:?}");
}

fn has_system(programs: &[&str]) -> bool {
    programs.iter().all(|program| available(Path::new("/usr/bin").join(program).exists(), program))
}
