//! `polc diff --git`, and the action and the hooks that run it.

use std::path::Path;

use serde_json::Value;

use super::diff_of;
use crate::support::{Output, POLC, Scratch, repository, require_programs, run};

pub fn git(scratch: &Scratch, arguments: &[&str]) {
    let settings = ["user.name=polc", "user.email=polc@polc.example", "protocol.file.allow=always"];
    run(scratch.command("git").args(settings.iter().flat_map(|setting| ["-c", setting])).args(arguments)).success();
}

pub fn committed(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    for (name, text) in files {
        scratch.write(name, text);
    }

    git(&scratch, &["init", "-q"]);
    git(&scratch, &["add", "."]);
    git(&scratch, &["commit", "-qm", "first"]);
    scratch
}

pub fn verdicts(diff: &Value) -> Vec<String> {
    let row = |policy: &Value| ["old", "new", "verdict"].map(|key| policy[key].as_str().unwrap_or("-")).join(" ");
    let mut rows: Vec<String> = diff["policies"].as_array().unwrap().iter().map(row).collect();
    rows.sort();
    rows
}

#[test]
#[ignore = "needs git"]
fn it_finds_what_changed_also_through_an_import() {
    let scratch = committed(&[
        ("a/agent.pol", "import \"../org.pol\" param secret = \"keys\" allow read \".\""),
        ("org.pol", "deny read \"./${secret}\""),
        ("same.pol", "allow read \".\""),
        ("broken.pol", "allow"),
        ("gone.pol", "allow call gone"),
        (
            "before.pol",
            "# A long comment, so that git knows the file by it.\n# And another line of the same.\nallow call t",
        ),
        ("package.json", "{\"name\": \"a\"}"),
    ]);
    scratch.polc(&["diff", "--git", "HEAD"]).success().says("no policy changed");

    scratch.write("org.pol", "deny read \"./${secret}/old\"");
    scratch.write("added.yaml", "tools:\n  allow: [t]\n");
    scratch.write("package.json", "{\"name\": \"b\"}");
    git(&scratch, &["rm", "-q", "gone.pol"]);
    git(&scratch, &["mv", "before.pol", "after.pol"]);
    scratch.write("after.pol", scratch.read("after.pol") + " with approval");
    assert_eq!(
        verdicts(&diff_of(&scratch, &["--git", "HEAD"])),
        ["- added.yaml widens", "a/agent.pol a/agent.pol widens", "before.pol after.pol narrows", "gone.pol - narrows"]
    );
    assert_eq!(verdicts(&diff_of(&scratch, &["--git", "HEAD", "org.pol"])), ["a/agent.pol a/agent.pol widens"]);
    let from_inside = run(scratch.command(POLC).current_dir(scratch.path("a")).args(["diff", "--git", "HEAD", "."]));
    assert!(!from_inside.expect_code(1).says(" org.pol:1").stdout.contains("added.yaml"));
}

#[test]
#[ignore = "needs git"]
fn a_change_cannot_hide_a_policy() {
    let scratch = committed(&[("p.yaml", "tools:\n  allow: [t]\n"), ("real.pol", "")]);
    std::os::unix::fs::symlink("real.pol", scratch.path("link.pol")).unwrap();
    git(&scratch, &["add", "."]);
    git(&scratch, &["commit", "-qm", "second"]);
    scratch.write(".gitignore", "*.yaml\n");
    scratch.write("p.yaml", "tools:\n  allow: [t, u]\n");
    assert_eq!(verdicts(&diff_of(&scratch, &["--git", "HEAD"])), ["p.yaml p.yaml widens"]);
    scratch.write("p.yaml", "a: 1\nb: 2\ntools:\n  allow: [t, u]\n");
    assert_eq!(scratch.polc(&["diff", "--git", "HEAD"]).expect_code(2).says("p.yaml:1").stdout, "");
}

#[test]
#[ignore = "needs git"]
fn no_new_file_is_passed_over_in_silence() {
    use std::os::unix::ffi::OsStrExt;
    let scratch = committed(&[("p.pol", ""), ("s.txt", "{}"), (".claude/notes", "")]);
    let review = || scratch.polc(&["diff", "--git", "HEAD"]);
    let settings = scratch.path(".claude/settings.json");
    review().success();
    std::os::unix::fs::symlink("../s.txt", &settings).unwrap();
    review().expect_code(2).says("another kind of file");
    std::fs::remove_file(&settings).unwrap();
    std::fs::write(&settings, "{}".to_owned() + &" ".repeat(polc_syntax::limits::FILE_BYTES)).unwrap();
    review().expect_code(2).says("limit");
    std::fs::remove_file(&settings).unwrap();
    std::fs::write(Path::new(scratch.root()).join(std::ffi::OsStr::from_bytes(b"\xff.pol")), "allow call t").unwrap();
    review().expect_code(2).says("not UTF-8");
}

#[test]
#[ignore = "needs git"]
fn gits_filters_are_not_run() {
    let scratch = committed(&[("p.pol", "allow call t"), (".gitattributes", "* filter=marking")]);
    git(&scratch, &["config", "filter.marking.clean", "touch marked; cat"]);
    git(&scratch, &["mv", "p.pol", "q.pol"]);
    scratch.write("q.pol", "allow call u");
    _ = std::fs::remove_file(scratch.path("marked"));
    assert_eq!(verdicts(&diff_of(&scratch, &["--git", "HEAD"])).len(), 1);
    assert!(!Path::new(&scratch.path("marked")).exists());
    git(&scratch, &["diff", "HEAD"]);
    assert!(Path::new(&scratch.path("marked")).exists());
}

#[test]
#[ignore = "needs git"]
fn it_says_what_it_cannot_do() {
    let scratch = committed(&[("p.pol", "")]);
    scratch.polc(&["diff", "--git", "nowhere"]).expect_code(2).says("no commit \"nowhere\"");
    scratch.polc(&["diff", "--git=--output=x"]).expect_code(2).says("no commit");
    scratch.polc(&["diff", "--git", "HEAD", "typo.pol"]).expect_code(2).says("typo.pol");
    Scratch::new().polc(&["diff", "--git", "HEAD"]).expect_code(2).says("not a git repository");
}

/// Runs the action's script, with a `gh` that only keeps the comment.
pub fn action(scratch: &Scratch, runner: &Scratch, overrides: &[(&str, &str)]) -> Output {
    runner.write("gh.sh", "#!/bin/sh\ncp \"$5\" \"$RUNNER_TEMP/comment-$3\"\n");
    runner.install(&runner.path("gh.sh"), "bin/gh");
    let path = format!(
        "{}:{}:{}",
        runner.path("bin"),
        Path::new(POLC).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let settings = [
        ("POLC_PATH", "."),
        ("POLC_BASE", "HEAD"),
        ("POLC_DENY_WARNINGS", "true"),
        ("POLC_COMMENT_ON", "7"),
        ("POLC_ALLOW_WIDENING", "false"),
        ("GITHUB_EVENT_NAME", "pull_request"),
    ];
    let mut command = scratch.command("bash");
    command
        .arg(repository().join(".github/review.sh"))
        .envs(settings)
        .envs(overrides.iter().copied())
        .env("PATH", path)
        .env("RUNNER_TEMP", runner.root());
    run(command.env("GITHUB_OUTPUT", runner.path("output")).env("GITHUB_STEP_SUMMARY", runner.path("summary")))
}

#[test]
#[ignore = "needs git"]
fn the_action_fails_on_a_widening_and_comments() {
    let scratch = committed(&[("p.pol", "allow call t")]);
    let runner = Scratch::new();
    action(&scratch, &runner, &[]).success();
    assert!(runner.read("output").starts_with("verdict=equivalent\n"));

    scratch.write("p.pol", "allow call t, deploy");
    action(&scratch, &runner, &[]).expect_code(1);
    assert!(runner.read("comment-7").contains("`deploy`"));
    action(&scratch, &runner, &[("POLC_ALLOW_WIDENING", "true")]).success();

    scratch.write("p.pol", "allow call t deny ##[stop-commands]x");
    let broken = action(&scratch, &runner, &[("POLC_ALLOW_WIDENING", "true")])
        .says("::error file=p.pol")
        .says("[stop-commands]");
    assert!(broken.code != Some(0) && !(broken.stdout + &broken.stderr).contains("##["));
}

#[test]
#[ignore = "needs git"]
fn the_action_compares_with_the_first_parent_of_the_merge_also_in_a_shallow_clone() {
    let origin = committed(&[("old.pol", "allow call a"), ("p.pol", "allow call t")]);
    let hash = |name| run(origin.command("git").args(["rev-parse", name])).success().stdout.trim().to_owned();
    let stale = hash("HEAD");
    git(&origin, &["checkout", "-qb", "request"]);
    origin.write("old.pol", "allow call a\n\n# Unchanged in meaning.");
    git(&origin, &["commit", "-qam", "comment"]);
    git(&origin, &["checkout", "-qb", "merge", &stale]);
    origin.write("old.pol", "");
    git(&origin, &["commit", "-qam", "close"]);
    // The merge brings back the grant. Its message is no header.
    git(&origin, &["merge", "-q", "-X", "theirs", "-m", &format!("merge\n\nparent {stale}"), "request"]);
    let (merge, head) = (hash("HEAD"), hash("request"));

    let verdict = |settings: &[(&str, &str)]| {
        let (clone, runner) = (Scratch::new(), Scratch::new());
        git(&clone, &["clone", "-q", "--depth", "1", &format!("file://{}", origin.root()), "."]);
        let outcome = action(&clone, &runner, &[&[("POLC_BASE", &*stale)], settings].concat());
        (outcome.code, runner.read("output").lines().next().unwrap().to_owned())
    };
    let [widens, equivalent] =
        [(1, "widens"), (0, "equivalent")].map(|(code, word)| (Some(code), format!("verdict={word}")));
    assert_eq!(verdict(&[("GITHUB_SHA", &merge)]), widens);
    assert_eq!(verdict(&[("GITHUB_EVENT_NAME", "pull_request_target"), ("POLC_HEAD", &head)]), widens);
    assert_eq!(verdict(&[("GITHUB_SHA", &merge), ("POLC_BASE_IS_CHOSEN", "true")]), equivalent);
    // The workflow has checked out the pull request's own head, which happens to be a merge.
    assert_eq!(verdict(&[("GITHUB_SHA", &stale), ("POLC_HEAD", &merge)]), equivalent);
}

#[test]
#[ignore = "needs git"]
fn the_hooks_stop_a_widening_and_a_conflict() {
    let scratch = committed(&[("p.pol", "allow call t")]);
    let hooks = std::fs::read_to_string(repository().join(".pre-commit-hooks.yaml")).unwrap();
    let codes = || -> Vec<Option<i32>> {
        let entries = hooks.lines().filter_map(|line| line.strip_prefix("  entry: polc "));
        entries.map(|entry| scratch.polc(&entry.split(' ').collect::<Vec<_>>()).code).collect()
    };
    assert_eq!(codes(), [Some(0), Some(0)]);
    scratch.write("p.pol", "allow call t, u");
    assert_eq!(codes(), [Some(0), Some(1)]);
    scratch.write("p.pol", "allow call t deny call t");
    assert_eq!(codes(), [Some(1), Some(0)]);
}

#[test]
#[ignore = "needs git and actionlint"]
fn actionlint_accepts_the_workflow() {
    require_programs(&["actionlint"]);
    let [action, workflow] = ["action.yml", ".github/workflows/policy.yml"]
        .map(|name| (name, std::fs::read_to_string(repository().join(name)).unwrap()));
    let scratch = committed(&[(action.0, &action.1), (workflow.0, &workflow.1)]);
    run(&mut scratch.command("actionlint")).success();
    // It does read the action's inputs.
    scratch.write(workflow.0, workflow.1.replace("deny-warnings", "deny-warning"));
    run(&mut scratch.command("actionlint")).expect_code(1);
}

#[test]
#[ignore = "needs git"]
fn a_tools_file_cannot_slip_out_of_the_review() {
    let (settings, denials) = (".claude/settings.json", r#"{"permissions": {"deny": ["Bash(rm *)"]}}"#);
    let verdict = |before: &str, change: &dyn Fn(&Scratch)| {
        let scratch = committed(&[(settings, before)]);
        change(&scratch);
        diff_of(&scratch, &["--git", "HEAD"])["verdict"].clone()
    };
    let unfamiliar = r#"{"permissions": {"allow": ["Bash", "Shell(ls)"]}}"#;
    let rewritten = verdict("{}", &|scratch| scratch.write(settings, unfamiliar));
    assert_eq!(rewritten, "widens");
    assert_eq!(verdict(denials, &|scratch| git(scratch, &["rm", "-q", settings])), "widens");
    assert_eq!(verdict(denials, &|scratch| git(scratch, &["mv", settings, ".claude/off.json"])), "mixed");
    let move_down = |scratch: &Scratch| {
        scratch.write("docs/a", "");
        git(scratch, &["mv", ".claude", "docs"]);
    };
    assert_eq!(verdict(denials, &move_down), "mixed");
    let untrack = |scratch: &Scratch| {
        scratch.write(".gitignore", ".claude");
        git(scratch, &["rm", "-q", "--cached", settings]);
    };
    assert_eq!(verdict(denials, &untrack), "widens");
}

#[test]
#[ignore = "needs git"]
fn a_change_beyond_what_can_be_read_is_no_pass() {
    let scratch = committed(&[("p.pol", "")]);
    scratch.write(".claude/settings.json", b"{\"model\": \"\xff\"}");
    git(&scratch, &["add", "."]);
    git(&scratch, &["commit", "-qm", "not UTF-8"]);
    scratch.polc(&["diff", "--git", "HEAD"]).success();
    scratch.write(".claude/settings.json", b"{\"model\": \"\xff\", \"permissions\": {\"allow\": [\"Bash\"]}}");
    scratch.polc(&["diff", "--git", "HEAD"]).expect_code(2).says("not UTF-8");
}

#[test]
#[ignore = "needs git"]
fn a_rules_file_that_becomes_a_link_loses_its_rules() {
    let (name, rules) = (".codex/rules/a.rules", "prefix_rule(pattern = [\"rm\"], decision = \"forbidden\")\n");
    let scratch = committed(&[(name, rules), ("copy.rules", rules)]);
    std::fs::remove_file(scratch.path(name)).unwrap();
    std::os::unix::fs::symlink("../../copy.rules", scratch.path(name)).unwrap();
    scratch.polc(&["diff", "--git", "HEAD"]).expect_code(1).says(name);
}

#[test]
#[ignore = "needs git"]
fn an_importer_that_narrows_does_not_hide_a_widening() {
    let files = [("p.pol", r#"import "./base.pol" deny read "/a/s", "/etc""#), ("base.pol", r#"allow read "/a""#)];
    let scratch = committed(&files);
    scratch.write("base.pol", r#"allow read "/a/x", "/etc""#);
    assert_eq!(verdicts(&diff_of(&scratch, &["--git", "HEAD"])), ["base.pol base.pol mixed", "p.pol p.pol narrows"]);
}

#[test]
#[ignore = "needs git"]
fn artifacts_are_reviewed_only_where_they_would_be_committed() {
    let scratch = committed(&[("policy.pol", "allow syscall read")]);
    scratch.polc(&["build", "--target", "seccomp"]).success();
    assert_eq!(diff_of(&scratch, &["--git", "HEAD"])["verdict"], "equivalent");
    git(&scratch, &["add", "--force", "polc-out/seccomp.json"]);
    assert_eq!(diff_of(&scratch, &["--git", "HEAD"])["verdict"], "widens");
}

#[test]
#[ignore = "needs git"]
fn a_killed_review_leaves_no_copy() {
    let scratch = committed(&[("policy.pol", "allow call a"), ("tmp/.keep", "")]);
    // Opening a pipe that nobody writes to holds polc while it has its copy.
    run(scratch.command("mkfifo").arg("layer.pol")).success();
    let mut command = scratch.command(POLC);
    command.args(["diff", "--git", "HEAD", "--layer", "layer.pol"]).env("TMPDIR", scratch.path("tmp"));
    let mut child = command.spawn().unwrap();
    let _writer = std::fs::File::create(scratch.path("layer.pol")).unwrap();
    let copies = || std::fs::read_dir(scratch.path("tmp")).unwrap().count() - 1;
    assert_eq!(copies(), 1);
    child.kill().unwrap();
    child.wait().unwrap();
    let is_gone = (0..3_000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        copies() == 0
    });
    assert!(is_gone);
}
