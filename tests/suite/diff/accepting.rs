//! `polc diff --accept`.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;

use super::git::{action, committed, git};
use super::{diff_of, two};
use crate::support::{POLC, Scratch, run};

const SETTINGS: &str = ".claude/settings.json";

fn hook(token: &str) -> String {
    let hooks = r#"{"Stop": [{"hooks": [{"type": "command", "command": "./stop.sh"}]}]}"#;
    format!(r#"{{"env": {{"API_TOKEN": "{token}"}}, "hooks": {hooks}}}"#)
}

/// A repository with a widening in a policy, in a script and in a list of servers.
fn widened() -> Scratch {
    let scratch = committed(&[
        ("a/p.pol", "import \"../lib.pol\"\n"),
        ("lib.pol", "allow call t\n"),
        (SETTINGS, &hook("first-value")),
        ("stop.sh", "true\n"),
    ]);
    scratch.write("a/p.pol", "import \"../lib.pol\"\nallow call u\n");
    scratch.write("stop.sh", "make\n");
    scratch.write(".mcp.json", r#"{"mcpServers": {"a": {"command": "a", "env": {"KEY": "one"}}}}"#);
    scratch
}

fn digest_of(scratch: &Scratch, arguments: &[&str]) -> String {
    diff_of(scratch, arguments)["digest"].as_str().unwrap().to_owned()
}

#[test]
fn only_the_reviews_own_digest_passes() {
    let scratch = two("allow call t", "allow call t, u");
    let digest = digest_of(&scratch, &["old.pol", "new.pol"]);
    assert!((32..=45).contains(&digest.len()));
    let accept =
        |digest: &str, format| scratch.polc(&["diff", "old.pol", "new.pol", "--accept", digest, "--format", format]);
    for format in ["human", "markdown", "html", "json"] {
        accept(&digest, format).success();
        accept("", format).expect_code(1).says(&digest);
    }
    let accepted = accept(&digest, "json").json();
    assert!(accepted["accepted"] == true && accepted["verdict"] == "widens");
    accept(&digest[..32], "json").expect_code(1);
    scratch.write("new.pol", "allow call t, v");
    accept(&digest, "json").expect_code(1);
    scratch.write("new.pol", "allow");
    accept(&digest, "json").expect_code(2);
    scratch.write("new.pol", "allow call t");
    assert!(accept(&digest, "json").success().json()["digest"].is_null());
}

#[test]
#[ignore = "needs git"]
fn each_change_to_a_file_under_review_gives_another_digest() {
    let scratch = widened();
    let mut seen = HashSet::from([digest_of(&scratch, &["--git", "HEAD"])]);
    scratch.write("README.md", "Unrelated.");
    assert!(!seen.insert(digest_of(&scratch, &["--git", "HEAD"])));
    for (name, text) in [
        ("stop.sh", "make install\n"),
        ("stop.sh", "make install\r\n"),
        ("lib.pol", "allow call t # A comment.\n"),
        (".mcp.json", r#"{"mcpServers": {"a": {"command": "a", "env": {"KEY": "two"}}}}"#),
        (SETTINGS, &hook("second-value")),
        (SETTINGS, &hook("third-value")),
        ("polc.toml", "exclude = [\"b\"]"),
    ] {
        scratch.write(name, text);
        assert!(seen.insert(digest_of(&scratch, &["--git", "HEAD"])), "{name}: {text}");
    }
    std::fs::set_permissions(scratch.path("stop.sh"), std::fs::Permissions::from_mode(0o755)).unwrap();
    assert!(seen.insert(digest_of(&scratch, &["--git", "HEAD"])));
}

#[test]
#[ignore = "needs git"]
fn the_digest_is_the_same_in_another_clone() {
    let (scratch, clone) = (widened(), Scratch::new());
    let digest = digest_of(&scratch, &["--git", "HEAD"]);
    git(&scratch, &["add", "."]);
    git(&scratch, &["commit", "-qm", "widen"]);
    git(&clone, &["clone", "-q", "--config", "core.autocrlf=true", scratch.root(), "."]);
    assert_eq!(clone.read("stop.sh"), "make\r\n");
    let mut command = clone.command(POLC);
    command.current_dir(clone.path("a")).env("HOME", clone.path("home"));
    run(command.args(["diff", "--git", "HEAD^", "--accept", &digest])).success();
}

#[test]
#[ignore = "needs git"]
fn the_action_accepts_a_label_until_the_next_change() {
    let (scratch, runner) = (committed(&[("p.pol", "allow call t")]), Scratch::new());
    scratch.write("p.pol", "allow call t, u");
    action(&scratch, &runner, &[]).expect_code(1);
    let output = runner.read("output");
    let label = format!("polc:{}", output.lines().find_map(|line| line.strip_prefix("digest=")).unwrap());
    assert!(label.len() <= 50 && runner.read("comment-7").contains(&label[5..]));
    action(&scratch, &runner, &[("POLC_ACCEPT", &label)]).success();
    action(&scratch, &runner, &[("POLC_ACCEPT", "polc: --help")]).expect_code(1);
    scratch.write("p.pol", "allow call t, u, v");
    action(&scratch, &runner, &[("POLC_ACCEPT", &label)]).expect_code(1);
}
