//! `polc.toml`, the baseline and `--allow-empty`.

use crate::support::{POLC, Scratch, run};

const BASELINE: &str = "polc-baseline.json";
/// A warning, `redundant`, and an error, `dead-allow`.
const POLICY: &str = "allow call a\nallow call a\nallow call b\ndeny call b\n";

/// The file, severity and code of each finding.
fn findings(scratch: &Scratch, paths: &[&str], code: i32) -> Vec<String> {
    let found = scratch.polc(&[&["check", "--format", "json"], paths].concat()).expect_code(code).json();
    let row = |it: &serde_json::Value| ["file", "severity", "code"].map(|key| it[key].as_str().unwrap()).join(" ");
    found["diagnostics"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_check_can_be_off_a_warning_or_an_error() {
    let scratch = Scratch::with_policy(POLICY);
    assert_eq!(findings(&scratch, &[], 1), ["policy.pol warning redundant", "policy.pol error dead-allow"]);
    scratch.write("polc.toml", "\u{feff}[checks]\r\nredundant = \"off\"\r\ndead-allow = \"warning\"\r\n");
    assert_eq!(findings(&scratch, &[], 0), ["policy.pol warning dead-allow"]);
    scratch.polc(&["check", "--deny-warnings"]).expect_code(1).says("warning[dead-allow]").says("ok, 1 warning");
    scratch.write("polc.toml", "[checks]\nredundant = \"error\"\ndead-allow = \"off\"\n");
    scratch.polc(&["check"]).expect_code(1).says("error[redundant]");
    scratch.polc(&["check", "--format", "github"]).expect_code(1).says("::error file=policy.pol,line=2");
}

#[test]
fn an_error_that_makes_a_policy_unreadable_is_never_lowered() {
    let scratch = Scratch::with_policy("test \"t\" { expect allow call a }\n");
    scratch.write(".codex/rules/a.rules", "prefix_rule(pattern = [\"a\"], match = [\"b\"])\n");
    scratch.write("polc.toml", "checks.test-failed = \"off\"");
    assert_eq!(findings(&scratch, &["."], 1), [".codex/rules/a.rules error test-failed"]);
    scratch.polc(&["check", ".", "--write-baseline"]).expect_code(2);
}

#[test]
fn an_assertion_that_is_excused_is_not_called_proved() {
    let scratch = Scratch::with_policy("allow read \"/a\"\nassert never read \"/a\"\n");
    scratch.write("polc.toml", "checks.assertion-failed = \"off\"");
    assert_eq!(scratch.polc(&["check"]).success().stdout, "policy.pol: ok\n");
}

#[test]
fn a_mistake_in_either_file_is_an_error_with_its_position() {
    for (name, text, message) in [
        ("polc.toml", &b"\nexlude = []"[..], "2:1: unknown key `exlude`; did you mean `exclude`?"),
        ("polc.toml", b"[checks]\nunusd = \"off\"", "2:1: unknown check"),
        ("polc.toml", b"[checks]\nunused = \"no\"", "2:10: unknown severity"),
        ("polc.toml", b"[checks]\nunused = false", "2:10: expected a string"),
        ("polc.toml", b"[checks]\nsyntax = \"warning\"", "2:1: `syntax` is no check"),
        ("polc.toml", b"exclude = \"a\"", "1:11: expected a list"),
        ("polc.toml", b"exclude = [\"!a\"]", "1:12: a pattern cannot"),
        ("polc.toml", b"exclude = [\"[z-a]\"]", "1:12: "),
        ("polc.toml", b"exclude = [", "1:12: invalid TOML"),
        ("polc.toml", b"\n# \xff", "2:3: it is not UTF-8"),
        (BASELINE, b"{\"known\": [],\n\"version\": 2}", "2:13: this polc reads version 1"),
        (BASELINE, b"{\"version\": 1, \"findings\": [{}]}", "1:30: missing field"),
        (BASELINE, b"", "1:1: "),
    ] {
        let scratch = Scratch::with_policy("");
        scratch.write(name, text);
        scratch.polc(&["check"]).expect_code(2).says(&format!("{name}:{message}"));
    }
    let scratch = Scratch::with_policy("");
    scratch.write("other", "");
    std::os::unix::fs::symlink("other", scratch.path("polc.toml")).unwrap();
    scratch.polc(&["check"]).expect_code(2).says("not a regular file");
}

#[test]
fn a_search_passes_over_what_is_excluded() {
    let scratch = Scratch::with_policy("");
    for name in ["vendor/a.pol", "app/fixtures/b.pol", "app/vendor/c.pol"] {
        scratch.write(name, "allow");
    }
    scratch.write(".git/HEAD", "");
    scratch.write("polc.toml", "exclude = [\"./vendor\", \"fixtures/\"]");
    assert_eq!(findings(&scratch, &["."], 1), ["app/vendor/c.pol error syntax"]);
    assert_eq!(findings(&scratch, &["vendor"], 1), ["vendor/a.pol error syntax"]);
    assert_eq!(findings(&scratch, &["vendor/a.pol"], 1), ["vendor/a.pol error syntax"]);
    let inside = run(scratch.command(POLC).current_dir(scratch.path("app")).args(["check", "."]));
    assert!(!inside.says("vendor/c.pol").stdout.contains("b.pol"));
}

#[test]
fn a_baseline_excuses_the_old_findings_and_no_new_one() {
    let scratch = Scratch::with_policy(POLICY);
    scratch.write("sub/p.pol", POLICY);
    scratch.polc(&["check", ".", "--write-baseline"]).success().says("4 findings");
    let written = scratch.read(BASELINE);
    scratch.write("policy.pol", format!("# Moved.\nallow call z\n{POLICY}"));
    scratch.polc(&["check", scratch.root(), "--deny-warnings"]).success().says("2 findings in the baseline");
    scratch.polc(&["check", "sub", "--write-baseline"]).success();
    assert_eq!(scratch.read(BASELINE), written);

    scratch.write("policy.pol", format!("{POLICY}allow call a\n"));
    assert_eq!(findings(&scratch, &["."], 0), ["policy.pol warning redundant"]);
    scratch.write("policy.pol", POLICY.replace("call b", "call c"));
    assert_eq!(findings(&scratch, &["."], 1), ["policy.pol error dead-allow"]);

    scratch.write("policy.pol", "allow");
    scratch.polc(&["check", ".", "--write-baseline"]).expect_code(2).says("not written");
    assert_eq!(scratch.read(BASELINE), written);
    scratch.write("policy.pol", "");
    scratch.polc(&["check", ".", "--write-baseline"]).success().says("with 2 findings");
}

#[test]
fn no_secret_goes_into_a_baseline() {
    let baseline_with = |token: &str| {
        let scratch = Scratch::new();
        scratch.write(".claude/settings.json", format!(r#"{{"env": {{"GITHUB_TOKEN": "ghp_{token}"}}}}"#));
        scratch.polc(&["check", ".", "--write-baseline"]).success();
        scratch.read(BASELINE)
    };
    let first = baseline_with("a8Fk2Lq9Zx7Cv4Bn6Mw1Er3Ty5Ui0OpSdGhJ");
    assert!(first.contains("inline-secret"), "{first}");
    assert_eq!(first, baseline_with("Zx7Cv4Bn6Mw1a8Fk2Lq9Er3Ty5Ui0OpSdGhK"));
}

#[test]
fn the_agents_other_files_are_checked_under_the_same_settings() {
    let servers =
        |package: &str| format!(r#"{{"mcpServers": {{"a": {{"command": "npx", "args": ["-y", "{package}"]}}}}}}"#);
    let scratch = Scratch::new();
    scratch.write("app/.mcp.json", servers("docs-server"));
    for path in [".", "app/.mcp.json"] {
        assert_eq!(findings(&scratch, &[path], 0), ["app/.mcp.json warning unpinned-server"]);
    }
    scratch.write("vendor/.mcp.json", "{");
    scratch.write("polc.toml", "exclude = [\"vendor\"]\nchecks.unpinned-server = \"error\"");
    assert_eq!(findings(&scratch, &["."], 1), ["app/.mcp.json error unpinned-server"]);
    assert_eq!(findings(&scratch, &["vendor"], 1), ["vendor/.mcp.json error syntax"]);

    scratch.polc(&["check", ".", "--write-baseline"]).success();
    scratch.write("app/.mcp.json", servers("docs-server").replace(' ', "\n  "));
    assert_eq!(findings(&scratch, &["app/.mcp.json"], 0), [""; 0]);
    scratch.write("app/.mcp.json", servers("other-server"));
    assert_eq!(findings(&scratch, &["."], 1), ["app/.mcp.json error unpinned-server"]);
}

#[test]
fn allow_empty_passes_only_a_directory_with_no_policy() {
    let scratch = Scratch::new();
    scratch.polc(&["check", "."]).expect_code(2);
    assert_eq!(findings(&scratch, &[".", "--allow-empty"], 0), [""; 0]);
    scratch.polc(&["check", "absent", "--allow-empty"]).expect_code(2);
    scratch.write("p.pol", "allow");
    scratch.polc(&["check", ".", "--allow-empty"]).expect_code(1);
}
