//! Real programs under the policies that most people will write.

use super::{Fixture, ROOTED, Starter, starters};
use crate::support;
use crate::support::require_system_programs;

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

#[test]
fn the_first_example_builds_with_no_flags() {
    let fixture = Fixture::new(Starter::Root, FIRST_EXAMPLE, &[]);
    fixture.scratch.polc(&["build", "--target", "oci", "--out", fixture.bundle]).success();
    assert!(
        fixture.coverage()["rules"].as_array().unwrap().iter().all(|rule| rule["targets"]["oci"]["status"] != "gap")
    );
    assert_eq!(fixture.config()["process"]["cwd"], "/workspace");
    assert_eq!(fixture.config()["process"]["args"], serde_json::json!(["/bin/sh"]));
}

#[test]
#[ignore = "needs runc, git, python3 and user namespaces"]
fn the_first_example_runs_sh_git_and_python() {
    require_system_programs(&["git", "python3"]);
    for starter in starters() {
        let fixture = Fixture::new(starter, FIRST_EXAMPLE, &["src/f", "tests/", "out/", "../home/.ssh/key"]);
        fixture.build(ROOTED).success();
        // The mount points are all there, so the runtime need not write the root.
        let fixture = Fixture { prelude: "mount --bind -o ro ../out ../out", ..fixture };
        fixture.expect(&[
            ("cp src/f out/f", true),
            (&format!("cd out && git init -q && git add f && {GIT} commit -qm first"), true),
            ("python3 -c 'import json, ssl, threading; threading.Thread().start(); open(\"out/p\", \"w\")'", true),
            ("python3 -c 'open(\"src/p\", \"w\")'", false),
            ("cat ~/.ssh/key", false),
        ]);
    }
}

#[test]
#[ignore = "needs runc, git, python3 and user namespaces"]
fn git_commits_in_a_protected_workspace() {
    let policy = "import \"std/protect\"\nallow read, write \".\", \"~\"";
    require_system_programs(&["git", "python3"]);
    for starter in starters() {
        let fixture =
            Fixture::new(starter, policy, &["f", ".env", "app/.env.local", ".env.example", "../home/.ssh/key"]);
        fixture.scratch.write("w/.gitignore", ".env\n.env.local\n");
        support::run(fixture.scratch.command("git").args(["init", "-q", "w"])).success();
        fixture.build(ROOTED).expect_code(1).says("--launcher");
        fixture.build(&["--root", "/", "--accept-gaps"]).success();
        fixture.expect(&[
            (&format!("echo >>f && git add -A && {GIT} commit -qm first"), true),
            ("test \"$(git ls-files | xargs)\" = '.env.example .gitignore f'", true),
            ("grep -q text .env.example && touch ~/new app/new && rm app/new", true),
            ("grep -q . .env || grep -q . app/.env.local || grep -q . ~/.ssh/key", false),
            ("touch .git/hooks/pre-commit || echo >>.git/config || mv .git other", false),
            ("touch ~/.ssh/new", false),
        ]);
        assert_eq!(fixture.entries("w"), [".env", ".env.example", ".git", ".gitignore", "app", "f"]);
        assert_eq!(fixture.entries("home"), [".ssh", "new"]);
    }
}
