//! Real programs under the policies that most people will write.

use std::path::Path;

use super::{ROOTED, Site, Starter, starters};
use crate::support;

/// The rules of the manual's first example that reach a bundle, and some that do not.
const FIRST_EXAMPLE: &str = r#"allow read "./src", "./tests"
allow read, write "./out"
allow connect "api.anthropic.com"
allow http GET, HEAD "https://docs.example.org/manual/**"
tool refund(order: string, amount: number)
allow call refund if args.amount > 0
limit call refund to 5 per session
assert never read "~/.ssh""#;

pub const GIT: &str = "git -c user.name=test -c user.email=test@example.org";

/// The container has the system's programs, and not those of the test's own PATH.
pub fn programs_available() -> bool {
    ["/usr/bin/git", "/usr/bin/python3"].iter().all(|program| support::available(Path::new(program).exists(), program))
}

#[test]
fn the_first_example_builds_with_no_flags() {
    let site = Site::new(Starter::Root, FIRST_EXAMPLE, &[]);
    site.scratch.polc(&["build", "--target", "oci", "--out", site.bundle]).success();
    assert!(site.coverage()["rules"].as_array().unwrap().iter().all(|rule| rule["targets"]["oci"]["status"] != "gap"));
    assert_eq!(site.config()["process"]["cwd"], "/workspace");
    assert_eq!(site.config()["process"]["args"], serde_json::json!(["/bin/sh"]));
}

#[test]
fn the_first_example_runs_sh_git_and_python() {
    for starter in starters().into_iter().filter(|_| programs_available()) {
        let site = Site::new(starter, FIRST_EXAMPLE, &["src/f", "tests/", "out/", "../home/.ssh/key"]);
        site.build(ROOTED).success();
        // The mount points are all there, so the runtime need not write the root.
        let site = Site { prelude: "mount --bind -o ro ../out ../out", ..site };
        site.expect(&[
            ("cp src/f out/f", true),
            (&format!("cd out && git init -q && git add f && {GIT} commit -qm first"), true),
            ("python3 -c 'import json, ssl, threading; threading.Thread().start(); open(\"out/p\", \"w\")'", true),
            ("python3 -c 'open(\"src/p\", \"w\")'", false),
            ("cat ~/.ssh/key", false),
        ]);
    }
}

#[test]
fn git_commits_in_a_protected_workspace() {
    let policy = "import \"std/protect\"\nallow read, write \".\", \"~\"";
    for starter in starters().into_iter().filter(|_| programs_available()) {
        let site = Site::new(starter, policy, &["f", ".env", "app/.env.local", ".env.example", "../home/.ssh/key"]);
        site.scratch.write("w/.gitignore", ".env\n.env.local\n");
        support::run(site.scratch.command("git").args(["init", "-q", "w"])).success();
        site.build(ROOTED).expect_code(1).says("--launcher");
        site.build(&["--root", "/", "--accept-gaps"]).success();
        site.expect(&[
            (&format!("echo >>f && git add -A && {GIT} commit -qm first"), true),
            ("test \"$(git ls-files | xargs)\" = '.env.example .gitignore f'", true),
            ("grep -q text .env.example && touch ~/new app/new && rm app/new", true),
            ("grep -q . .env || grep -q . app/.env.local || grep -q . ~/.ssh/key", false),
            ("touch .git/hooks/pre-commit || echo >>.git/config || mv .git other", false),
            ("touch ~/.ssh/new", false),
        ]);
        assert_eq!(site.entries("w"), [".env", ".env.example", ".git", ".gitignore", "app", "f"]);
        assert_eq!(site.entries("home"), [".ssh", "new"]);
    }
}
