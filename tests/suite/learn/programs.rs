//! Real programs.

use super::{Fixture, assert_flagged, grants};
use crate::support::{require, require_system_programs, run};

const IDENTITY: (&str, &str) = ("home/.gitconfig", "[user]\nname = A Tester\nemail = a@a.example\n");

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn git_makes_a_repository_again() {
    let script = "git init -q . && git add code && git commit -qm first && git log --format='%an %s'";
    require_system_programs(&["git"]);
    for fixture in Fixture::for_both(&[IDENTITY, ("w/code", "one")]) {
        let learnt = fixture.learn(script);
        assert_flagged(&learnt, "write \"./.git/config\"");
        assert!(learnt.stderr.contains("A Tester first") && !learnt.stdout.contains("Tester"), "{learnt:?}");
        fixture.sh("rm -r .git");
        assert_eq!(fixture.confined(script).success().stdout, "A Tester first\n");
        assert_eq!(fixture.sh("git fsck && git ls-files").stdout, "code\n");
        fixture.refuses(&["cat ~/diary", "echo x >~/new", "echo x >.git/hooks/pre-commit"]);
    }
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn git_commits_through_std_git_and_cannot_change_the_work_tree() {
    let script = "git add -A && git commit -qm next && git log --format=%s";
    require_system_programs(&["git"]);
    for fixture in Fixture::for_both(&[IDENTITY, ("w/code", "one")]) {
        fixture.sh("git init -q . && git add -A && git commit -qm first && echo two >code");
        let learnt = fixture.learn(script).says("import \"std/git\"");
        assert_eq!(grants(&learnt), ["allow read \".\"", "allow read \"~/.gitconfig\""]);
        fixture.sh("echo three >code");
        assert_eq!(fixture.confined(script).success().stdout, "next\nnext\nfirst\n");
        fixture.refuses(&["echo x >code", "git config core.pager evil"]);
    }
}

#[test]
#[ignore = "needs git, Landlock and user namespaces"]
fn git_commits_in_a_linked_work_tree() {
    require_system_programs(&["git"]);
    let fixture = Fixture::new(&[IDENTITY]);
    fixture.sh("git init -q ../main && cd ../main && git commit -qm first --allow-empty && rm -r ../w && git worktree add -q ../w");
    let script = "echo x >>new && git add new && git commit -qm next";
    fixture.learn(script).says("import \"std/git\"");
    fixture.confined(script).success();
    assert_eq!(fixture.sh("git log --format=%s").stdout, "next\nnext\nfirst\n");
    fixture.refuses(&["echo x >../main/file"]);
}

const TESTS: &str = r#"
import subprocess
import threading
from pathlib import Path

from shop import total


def test_total() -> None:
    assert total([1, 2]) == 3


def test_temporary_files(tmp_path: Path) -> None:
    (tmp_path / "a").write_text("x")
    assert subprocess.check_output(["cat", tmp_path / "a"]) == b"x"


def test_a_thread_reads_outside() -> None:
    found: list[str] = []
    thread = threading.Thread(target=lambda: found.append(Path("~/prices").expanduser().read_text()))
    thread.start()
    thread.join()
    assert found == ["7"]
"#;

#[test]
#[ignore = "needs python3, pytest, Landlock and user namespaces"]
fn pytest_passes_again_with_and_without_its_caches() {
    let files = [("w/tests/test_shop.py", TESTS), ("w/shop.py", "total = sum\n"), ("home/prices", "7")];
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_both(&files) {
        require(run(fixture.command("python3").args(["-c", "import pytest"])).code == Some(0), "pytest");
        let script = "python3 -m pytest -q";
        fixture.learn(script).says("3 passed").says("scratch \"/tmp\"").says("allow read \"~/prices\"");
        fixture.confined(script).success().says("3 passed");
        fixture.sh("rm -r .pytest_cache __pycache__ tests/__pycache__");
        fixture.confined(script).success().says("3 passed");
        fixture.refuses(&["cat ~/diary", "cat ~/.ssh/id", "echo x >~/prices.new"]);

        // pytest's own directory in /tmp is there by now, and is still not needed.
        fixture.learn(script).says("scratch \"/tmp\"");
        fixture.confined(script).success().says("3 passed");
    }
}
