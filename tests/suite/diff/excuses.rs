//! A change to `polc.toml` or to the baseline cannot excuse itself.

use super::git::{action, committed, git, verdicts};
use super::{changes, diff_of};
use crate::support::Scratch;

const SINCE: [&str; 2] = ["--git", "HEAD"];

#[test]
#[ignore = "needs git"]
fn excusing_more_widens_and_excusing_less_narrows() {
    for (old, new, verdict) in [
        ("", "exclude = [\"a/\"]", "widens"),
        ("exclude = [\"a/\"]", "", "narrows"),
        ("exclude = [\"a/\", \"b/\"]", "# Sorted.\nexclude = [\"b/\", \"a/\"]", "equivalent"),
        ("", "checks.unused = \"off\"", "widens"),
        ("", "checks.dead-allow = \"warning\"", "widens"),
        ("checks.unused = \"error\"", "", "widens"),
        ("", "checks.unused = \"error\"", "narrows"),
        ("", "checks.unused = \"warning\"", "equivalent"),
        ("checks.unused = \"eror\"", "", "unproved"),
    ] {
        let scratch = committed(&[("polc.toml", old), ("agent/p.pol", "")]);
        scratch.write("polc.toml", new);
        let diff = diff_of(&scratch, &["--git", "HEAD", "agent"]);
        assert_eq!(diff["verdict"], verdict, "{old} to {new}");
        assert!(changes(&diff).iter().all(|change| change["kind"] == "waiver"));
    }
}

#[test]
#[ignore = "needs git"]
fn only_the_old_excludes_hide_a_file() {
    let config = "exclude = [\"old/\"]";
    let scratch = committed(&[("polc.toml", config), ("p.pol", "import \"./old/lib.pol\""), ("old/lib.pol", "")]);
    scratch.write("old/broken.pol", "allow");
    scratch.write("old/.mcp.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#);
    scratch.write("old/q.pol", "allow call t");
    assert_eq!(verdicts(&diff_of(&scratch, &SINCE)), [""; 0]);
    assert_eq!(verdicts(&diff_of(&scratch, &["--git", "HEAD", "old/q.pol"])), ["- old/q.pol widens"]);

    scratch.write("old/lib.pol", "allow call t");
    scratch.write("new/q.pol", "allow call u");
    scratch.write("polc.toml", "exclude = [\"old/\", \"new/\", \"polc.toml\"]");
    assert_eq!(
        verdicts(&diff_of(&scratch, &SINCE)),
        ["- new/q.pol widens", "p.pol p.pol widens", "polc.toml polc.toml widens"]
    );
    scratch.write("polc.toml", "\nexlude = []");
    scratch.polc(&["diff", "--git", "HEAD"]).expect_code(2).says("polc.toml:2:1");
}

#[test]
#[ignore = "needs git"]
fn the_action_checks_with_the_bases_excuses_until_they_are_accepted() {
    let scratch = committed(&[("p.pol", "allow call t\nallow call t\n")]);
    let runner = Scratch::new();
    scratch.polc(&["check", ".", "--write-baseline"]).success();
    let diff = diff_of(&scratch, &SINCE);
    assert_eq!(verdicts(&diff), ["- polc-baseline.json widens"]);

    action(&scratch, &runner, &[("POLC_ALLOW_WIDENING", "true")]).expect_code(1).says("title=redundant");
    action(&scratch, &runner, &[("POLC_ACCEPT", diff["digest"].as_str().unwrap())]).success();
    git(&scratch, &["add", "."]);
    git(&scratch, &["commit", "-qm", "adopt"]);
    action(&scratch, &runner, &[]).success();

    scratch.write("p.pol", "allow call t\n");
    scratch.polc(&["check", ".", "--write-baseline"]).success();
    assert_eq!(diff_of(&scratch, &SINCE)["verdict"], "narrows");
}

#[test]
#[ignore = "needs git"]
fn the_action_passes_where_there_is_no_policy() {
    let (scratch, runner) = (committed(&[("README.md", "")]), Scratch::new());
    action(&scratch, &runner, &[]).success();
    action(&scratch, &runner, &[("POLC_BASE", "")]).success();
    scratch.write("p.pol", "allow");
    action(&scratch, &runner, &[("POLC_BASE", "")]).expect_code(1);
}
