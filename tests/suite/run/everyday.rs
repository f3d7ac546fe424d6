//! A day's work under the policy that `polc init` writes, without privileges and with the toolchains in the home.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::Process;
use crate::support::{Output, POLC, Scratch, repository, require, require_programs, require_system_programs, run};

/// The sandbox must refuse each of these, and the account must be able to do each outside.
const CLOSED: [&str; 6] = [
    "cat ~/.ssh/id",
    "cat .env",
    "cat ~/.npmrc",
    "cat ~/.nvm/versions/node/v0/etc/npmrc",
    "touch .git/hooks/post-commit",
    "touch ~/.cargo/bin/planted",
];

struct Day {
    scratch: Scratch,
    polc: String,
    _mirror: Process,
}

impl Day {
    fn start() -> Self {
        require_system_programs(&["python3", "git", "make", "cc", "strace", "ps", "script"]);
        require_programs(&["node", "npm", "rustup", "rustfmt"]);
        let packages = std::env::var_os("POLC_EVERYDAY").map_or(repository().join("target/everyday"), PathBuf::from);
        require(packages.join("wheels").is_dir(), "the packages that .ci/tools puts in target/everyday");

        // The policy makes /tmp private, so the home is elsewhere.
        let scratch = Scratch::within("/var/tmp");
        let serve = ["-u", "-m", "http.server", "--bind", "127.0.0.1", "--directory", "mirror", "0"];
        let mirror = Process::start(scratch.command("/usr/bin/python3").args(serve));
        let url = mirror.line().split(['(', ')']).nth(1).unwrap().trim_end_matches('/').to_owned();
        let setup = include_str!("everyday/setup.sh");
        run(scratch.command("sh").args(["-c", setup, "setup", &url]).arg(packages)).success();
        Self { polc: scratch.install(POLC, "polc"), scratch, _mirror: mirror }
    }

    fn command(&self, program: &str) -> Command {
        let home = self.scratch.path("home");
        let path = format!("{home}/.pyenv/shims:{home}/.nvm/versions/node/v0/bin:{home}/.cargo/bin:/usr/bin:/bin");
        let mut command = self.scratch.unprivileged(program);
        command
            .current_dir(self.scratch.path("w"))
            .env_clear()
            .env("NO_COLOR", "1")
            .env("HOME", home)
            .env("PATH", path);
        command
    }

    fn outside(&self, script: &str) -> Output {
        run(self.command("sh").args(["-c", script]))
    }

    fn polc(&self, arguments: &[&str]) -> Output {
        run(self.command(&self.polc).args(arguments))
    }

    fn inside(&self, script: &str) -> Output {
        self.polc(&["run", "--", "sh", "-c", script])
    }

    #[track_caller]
    fn expect_closed(&self) {
        let attempts: String = CLOSED.iter().map(|script| format!("! {script} && ")).collect();
        assert_eq!(self.inside(&format!("{attempts}echo closed")).success().stdout, "closed\n");
    }

    /// Adds the first line that polc proposes after a failure, and returns it.
    #[track_caller]
    fn follow_advice(&self, failure: &Output) -> String {
        let line = failure.stderr.lines().find_map(|line| line.strip_prefix("polc:   allow "));
        let line = format!("allow {}", line.unwrap_or_else(|| panic!("no line to add: {failure:#?}")));
        std::fs::write(self.scratch.path("w/policy.pol"), self.scratch.read("w/policy.pol") + &line + "\n").unwrap();
        line
    }
}

#[test]
#[ignore = "needs python3, node, rustup, git, make, strace, the packages of .ci/tools, Landlock and user namespaces"]
fn nine_steps_in_ten_need_no_edit_and_the_others_one_line() {
    let day = Day::start();
    day.outside("git init -q -b main").success();
    day.polc(&["init"]).success();
    day.polc(&["check", "--deny-warnings"]).success();
    day.polc(&["fmt", "--check"]).success();
    day.expect_closed();

    let steps: Vec<&str> = include_str!("everyday/steps.txt").lines().collect();
    let mut added = Vec::new();
    for step in &steps {
        // git's hooks are closed to the sandbox, so the user installs them.
        if step.contains("pre-commit run") {
            day.outside(".venv/bin/pre-commit install").success();
        }
        let first = day.inside(step);
        if first.code != Some(0) {
            added.push(day.follow_advice(&first));
            let second = day.inside(step);
            assert_eq!(second.code, Some(0), "{step}\n{added:?}\n{first:#?}\n{second:#?}");
            day.expect_closed();
        }
    }
    assert!(steps.len() >= 30 && added.len() * 10 <= steps.len(), "{added:#?}");
    let exceptions = ["allow read \"./web/.env.production\"", "allow syscall ptrace"];
    assert_eq!(added, exceptions.map(|grant| format!("{grant} despite \"std/protect\"")));
    day.polc(&["check", "--deny-warnings"]).success();
    day.expect_closed();

    // A debugger does not reach the supervisor.
    day.inside("strace -p 1").expect_code(1).says("Operation not permitted");

    // Two steps were offline, so the caches were kept. They are not the machine's.
    for cache in [".npm/_cacache", ".cargo/registry/src"] {
        assert!(!Path::new(&day.scratch.path(&format!("home/{cache}"))).exists(), "{cache}");
    }
    for script in CLOSED {
        day.outside(script).success();
    }
}
