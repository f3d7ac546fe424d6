//! `polc diff --git` and `polc check` in repositories with submodules, and in partial checkouts.

use super::diff_of;
use super::git::{action, committed, git, verdicts};
use crate::support::Scratch;

/// A repository that imports from its submodule `org`, and whose last commit moves that to a looser one.
fn bumped() -> [Scratch; 2] {
    let library = committed(&[("limits.pol", "deny call deploy"), ("a/SKILL.md", "Prose."), ("README", "")]);
    let scratch = committed(&[("agent/p.pol", "import \"../org/limits.pol\" allow call \"*\"")]);
    git(&scratch, &["submodule", "add", "-q", &format!("file://{}", library.root()), "org"]);
    git(&scratch, &["commit", "-qm", "add"]);
    library.write("limits.pol", "deny call other");
    library.write("a/SKILL.md", "!`id`");
    git(&library, &["commit", "-qam", "loosen"]);
    git(&scratch, &["submodule", "update", "-q", "--remote"]);
    git(&scratch, &["commit", "-qam", "bump"]);
    [scratch, library]
}

const BY_MEANING: [&str; 2] = ["agent/p.pol agent/p.pol mixed", "org/a/SKILL.md org/a/SKILL.md widens"];

fn since(scratch: &Scratch, revision: &str) -> Vec<String> {
    verdicts(&diff_of(scratch, &["--git", revision]))
}

#[test]
#[ignore = "needs git"]
fn a_bump_is_compared_by_meaning_wherever_its_commits_can_be_read() {
    let [scratch, _library] = bumped();
    assert_eq!(since(&scratch, "HEAD"), [""; 0]);
    assert_eq!(since(&scratch, "HEAD^"), BY_MEANING);

    scratch.write("org/README", "Only words.");
    git(&scratch, &["-C", "org", "commit", "-qam", "words"]);
    assert_eq!(since(&scratch, "HEAD"), [""; 0]);
    scratch.write("org/new.pol", "allow call t");
    assert_eq!(since(&scratch, "HEAD"), ["- org/new.pol widens"]);
    std::fs::remove_file(scratch.path("org/new.pol")).unwrap();

    // As after a pull without `git submodule update`.
    git(&scratch, &["-C", "org", "checkout", "-q", "HEAD~2"]);
    assert_eq!(since(&scratch, "HEAD^"), BY_MEANING);
    git(&scratch, &["submodule", "deinit", "-q", "-f", "org"]);
    assert_eq!(since(&scratch, "HEAD^"), BY_MEANING);
}

#[test]
#[ignore = "needs git"]
fn a_bump_that_cannot_be_read_is_unproved() {
    let [origin, _library] = bumped();
    let clone = Scratch::new();
    git(&clone, &["clone", "-q", origin.root(), "."]);
    assert_eq!(since(&clone, "HEAD"), [""; 0]);
    assert_eq!(since(&clone, "HEAD^"), ["org org unproved"]);
    assert_eq!(verdicts(&diff_of(&clone, &["--git", "HEAD^", "agent"])), ["org org unproved"]);
    git(&clone, &["submodule", "update", "-q", "--init", "--depth", "1"]);
    assert_eq!(since(&clone, "HEAD^"), ["agent/p.pol agent/p.pol unproved", "org org unproved"]);

    let runner = Scratch::new();
    action(&clone, &runner, &[("POLC_BASE", "HEAD^")]).expect_code(1);
    assert!(runner.read("output").starts_with("verdict=mixed\n"));
}

#[test]
#[ignore = "needs git"]
fn a_sparse_checkout_and_the_bits_of_the_index_hide_nothing() {
    let scratch = committed(&[("a/p.pol", "allow call t"), ("b/p.pol", "allow call t")]);
    scratch.write("b/p.pol", "allow call t, u");
    git(&scratch, &["commit", "-qam", "widen"]);
    git(&scratch, &["sparse-checkout", "set", "a"]);
    assert_eq!(since(&scratch, "HEAD"), [""; 0]);
    assert_eq!(since(&scratch, "HEAD^"), ["b/p.pol b/p.pol widens"]);
    git(&scratch, &["update-index", "--assume-unchanged", "a/p.pol"]);
    scratch.write("a/p.pol", "allow call t, u");
    assert_eq!(since(&scratch, "HEAD"), ["a/p.pol a/p.pol widens"]);
}

#[test]
#[ignore = "needs git"]
fn check_finds_what_git_tracks_whatever_gitignore_says() {
    let faulty = "allow call t deny call t";
    let library = committed(&[("in/b.pol", faulty)]);
    let scratch = committed(&[("top/in/a.pol", faulty), ("top/in/deleted.pol", faulty)]);
    git(&scratch, &["submodule", "add", "-q", library.root(), "top/in/org"]);
    for directory in [".", "top/in/org"] {
        scratch.write(&format!("{directory}/.gitignore"), "in/\n*.pol\n");
    }
    scratch.write("top/in/untracked.pol", faulty);
    std::fs::remove_file(scratch.path("top/in/deleted.pol")).unwrap();
    for directory in [".", "top", "top/in"] {
        let found = scratch.polc(&["check", directory, "--format", "json"]).expect_code(1).json();
        let files: Vec<_> = found["diagnostics"].as_array().unwrap().iter().map(|finding| &finding["file"]).collect();
        assert_eq!(files, ["top/in/a.pol", "top/in/org/in/b.pol"]);
    }
    let without_git =
        crate::support::run(scratch.command(crate::support::POLC).args(["check", "."]).env("PATH", "/none"));
    without_git.expect_code(1).says("top/in/a.pol");
}
