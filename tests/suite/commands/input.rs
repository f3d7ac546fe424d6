//! Files as people save them, files that are no policies, and text that tries to act.

use crate::support::{POLC, Scratch, run};

const POLICY: &str =
    "# A comment\nallow read \"./src\"\nallow connect \"api.example.com\"\n\ndeny read \"./src/keys\"\n";

#[test]
fn how_a_file_was_saved_changes_no_artifact() {
    let built = |text: &str| {
        let scratch = Scratch::with_policy(text);
        scratch.polc(&["build", "--target", "landlock,nftables,monitor", "--accept-gaps"]).success();
        ["landlock.json", "ruleset.nft", "monitor.json", "coverage.json"]
            .map(|name| scratch.read(&format!("polc-out/{name}")))
    };
    for variant in [
        POLICY.replace('\n', "\r\n"),
        POLICY.replace('\n', "\r"),
        format!("\u{feff}{POLICY}"),
        POLICY.trim_end().to_owned(),
    ] {
        assert_eq!(built(&variant), built(POLICY), "{variant:?}");
    }
}

#[test]
fn what_is_not_utf8_is_refused_at_its_line() {
    let scratch = Scratch::new();
    scratch.write("policy.pol", b"allow read \"./a\"\nallow read \"./caf\xe9\"\n");
    scratch.polc(&["check"]).expect_code(1).says("not UTF-8").says("policy.pol:2");
}

#[test]
fn a_file_past_the_limit_is_refused() {
    Scratch::with_policy(&"#".repeat((16 << 20) + 1)).polc(&["check"]).expect_code(1).says("16 MiB");
    Scratch::new().polc(&["check", "/dev/zero"]).expect_code(1).says("16 MiB");
}

#[test]
fn an_import_is_relative_to_its_file_and_reaches_only_policies() {
    let scratch = Scratch::with_policy("import \"./team/a.pol\"");
    scratch.write("team/a.pol", "import \"../org.pol\" import \"./b.pol\"");
    scratch.write("team/b.pol", "import \"../org.pol\"");
    scratch.write("org.pol", "let open = [\"./src\"]\nallow read open");
    scratch.polc(&["explain", "read", "src"]).success().says("granted by org.pol:2");

    scratch.write("secret", "hunter2");
    std::os::unix::fs::symlink("secret", scratch.path("link.pol")).unwrap();
    for path in [
        "./secret",
        "./link.pol",
        "./team",
        "./absent.pol",
        "./policy.pol",
        "https://a.example/p.pol",
        &scratch.path("org.pol"),
    ] {
        scratch.write("policy.pol", format!("import \"{path}\""));
        let outcome = scratch.polc(&["check"]).expect_code(1).says("error[import]");
        assert!(!outcome.stdout.contains("hunter2"));
    }
}

#[test]
fn control_and_direction_characters_are_shown_escaped() {
    let hostile = "\\u001b[2J\u{202e}";
    let scratch = Scratch::with_policy(&format!(
        "allow read \".\" deny read \"./{hostile}]\" because \"{hostile}\" # \u{1b}[2J\n"
    ));
    scratch.write("broken.pol", "allow raed \"\u{202e}\" # \u{1b}[2J\n");
    let request = "read \"./\\u001b2\"";
    for arguments in [
        &["check", "broken.pol"][..],
        &["check", "\u{1b}[2J"],
        &["explain", request],
        &["explain", request, "--format", "json"],
        &["build", "--target", "openshell"],
    ] {
        let outcome = scratch.polc(arguments);
        let shown = outcome.stdout + &outcome.stderr;
        assert!(shown.contains("\\u001b") && !shown.contains(['\u{1b}', '\u{202e}']), "{shown:?}");
    }
}

#[test]
fn a_long_line_is_shown_around_the_mistake() {
    let padding = "allow read \"./a\" ".repeat(2_000);
    let outcome = Scratch::with_policy(&format!("{padding}allow raed \"b\" {padding}"))
        .polc(&["check"])
        .expect_code(1)
        .says(":1:34007]")
        .says("raed");
    assert!(outcome.stdout.len() < 2_000);
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_code() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let scratch = Scratch::with_policy("allow");
    let output = scratch.command(POLC).arg("check").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &[][..]));
    assert!(!run(scratch.command(POLC).arg("check")).stdout.is_empty());
}
