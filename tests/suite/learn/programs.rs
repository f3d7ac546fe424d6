//! Real programs.

use super::{Site, assert_flagged, grants, has_system};
use crate::support::{available, run};

const IDENTITY: (&str, &str) = ("home/.gitconfig", "[user]\nname = A Tester\nemail = a@a.example\n");

#[test]
fn git_makes_a_repository_again() {
    let script = "git init -q . && git add code && git commit -qm first && git log --format='%an %s'";
    for site in Site::for_both(&[IDENTITY, ("w/code", "one")]).filter(|_| has_system(&["git"])) {
        let learnt = site.learn(script);
        assert_flagged(&learnt, "write \"./.git/config\"");
        assert!(learnt.stderr.contains("A Tester first") && !learnt.stdout.contains("Tester"), "{learnt:?}");
        site.sh("rm -r .git");
        assert_eq!(site.confined(script).success().stdout, "A Tester first\n");
        assert_eq!(site.sh("git fsck && git ls-files").stdout, "code\n");
        site.refuses(&["cat ~/diary", "echo x >~/new", "echo x >.git/hooks/pre-commit"]);
    }
}

#[test]
fn git_commits_through_std_git_and_cannot_change_the_work_tree() {
    let script = "git add -A && git commit -qm next && git log --format=%s";
    for site in Site::for_both(&[IDENTITY, ("w/code", "one")]).filter(|_| has_system(&["git"])) {
        site.sh("git init -q . && git add -A && git commit -qm first && echo two >code");
        let learnt = site.learn(script).says("import \"std/git\"");
        assert_eq!(grants(&learnt), ["allow read \".\"", "allow read \"~/.gitconfig\""]);
        site.sh("echo three >code");
        assert_eq!(site.confined(script).success().stdout, "next\nnext\nfirst\n");
        site.refuses(&["echo x >code", "git config core.pager evil"]);
    }
}

#[test]
fn git_commits_in_a_linked_work_tree() {
    let Some(site) = Site::new(&[IDENTITY]).filter(|_| has_system(&["git"])) else { return };
    site.sh("git init -q ../main && cd ../main && git commit -qm first --allow-empty && rm -r ../w && git worktree add -q ../w");
    let script = "echo x >>new && git add new && git commit -qm next";
    site.learn(script).says("import \"std/git\"");
    site.confined(script).success();
    assert_eq!(site.sh("git log --format=%s").stdout, "next\nnext\nfirst\n");
    site.refuses(&["echo x >../main/file"]);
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
fn pytest_passes_again_with_and_without_its_caches() {
    let files = [("w/tests/test_shop.py", TESTS), ("w/shop.py", "total = sum\n"), ("home/prices", "7")];
    for site in Site::for_both(&files).filter(|_| has_system(&["python3"])) {
        if !available(run(site.command("python3").args(["-c", "import pytest"])).code == Some(0), "pytest") {
            return;
        }
        let script = "python3 -m pytest -q";
        site.learn(script).says("3 passed").says("scratch \"/tmp\"").says("allow read \"~/prices\"");
        site.confined(script).success().says("3 passed");
        site.sh("rm -r .pytest_cache __pycache__ tests/__pycache__");
        site.confined(script).success().says("3 passed");
        site.refuses(&["cat ~/diary", "cat ~/.ssh/id", "echo x >~/prices.new"]);

        // pytest's own directory in /tmp is there by now, and is still not needed.
        site.learn(script).says("scratch \"/tmp\"");
        site.confined(script).success().says("3 passed");
    }
}
