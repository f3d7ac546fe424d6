//! A file that is new, gone or repaired is compared with its tool's defaults.

use serde_json::Value;

use super::git::{committed, git, verdicts};
use super::{changes, diff_of};
use crate::support::Scratch;

const SETTINGS: &str = ".claude/settings.json";
const DENIAL: &str = r#"{"permissions": {"deny": ["Bash(rm *)"]}}"#;
const GRANT: &str = r#"{"permissions": {"allow": ["Bash(make deploy)"]}}"#;

/// For each tool's format: a name, a file that only restricts, and one that grants.
const FILES: [(&str, &str, &str); 6] = [
    (SETTINGS, DENIAL, GRANT),
    (".codex/config.toml", "sandbox_mode = \"read-only\"\n", "sandbox_mode = \"danger-full-access\"\n"),
    (
        ".codex/rules/a.rules",
        "prefix_rule(pattern = [\"rm\"], decision = \"forbidden\")\n",
        "prefix_rule(pattern = [\"make\"], decision = \"allow\")\n",
    ),
    (
        ".srt-settings.json",
        r#"{"network": {"allowedDomains": [], "deniedDomains": []},
            "filesystem": {"denyRead": ["/srv"], "allowWrite": [], "denyWrite": []}}"#,
        r#"{"network": {"allowedDomains": ["a.example"], "deniedDomains": []},
            "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}"#,
    ),
    (
        "opencode.json",
        r#"{"permission": {"bash": {"rm *": "deny"}}}"#,
        r#"{"permission": {"external_directory": "allow"}}"#,
    ),
    (
        ".gemini/settings.json",
        r#"{"tools": {"exclude": ["write_file"]}}"#,
        r#"{"tools": {"allowed": ["run_shell_command"]}}"#,
    ),
];

fn passes(diff: &Value) -> bool {
    diff["verdict"] == "narrows" || diff["verdict"] == "equivalent"
}

#[test]
#[ignore = "needs git"]
fn a_new_file_widens_only_by_what_it_grants() {
    for (name, restriction, grant) in FILES {
        let scratch = committed(&[("empty", "")]);
        for arguments in [["--git", "HEAD"], ["/dev/null", name], ["empty", name]] {
            scratch.write(name, restriction);
            assert!(passes(&diff_of(&scratch, &arguments)), "{name}: {arguments:?}");
            scratch.write(name, grant);
            assert_eq!(diff_of(&scratch, &arguments)["verdict"], "widens", "{name}: {arguments:?}");
        }
    }
}

#[test]
#[ignore = "needs git"]
fn a_removed_file_widens_only_by_what_it_restricted() {
    for (text, verdict) in [(DENIAL, "widens"), (GRANT, "narrows"), ("{}", "equivalent")] {
        let scratch = committed(&[(SETTINGS, text)]);
        assert_eq!(diff_of(&scratch, &[SETTINGS, "/dev/null"])["verdict"], verdict);
        git(&scratch, &["rm", "-q", SETTINGS]);
        assert_eq!(verdicts(&diff_of(&scratch, &["--git", "HEAD"])), [format!("{SETTINGS} - {verdict}")]);
    }
}

#[test]
#[ignore = "needs git"]
fn a_file_that_moves_into_place_grants_anew() {
    let scratch = committed(&[(".claude/example.json", GRANT)]);
    git(&scratch, &["mv", ".claude/example.json", SETTINGS]);
    assert!(verdicts(&diff_of(&scratch, &["--git", "HEAD"])).contains(&format!("- {SETTINGS} widens")));
}

#[test]
#[ignore = "needs git"]
fn a_name_that_the_tool_reads_too_loses_nothing() {
    for ((name, text, _), other) in [(FILES[2], ".codex/rules/b.rules"), (FILES[4], "opencode.jsonc")] {
        let scratch = committed(&[(name, text)]);
        git(&scratch, &["mv", name, other]);
        assert_eq!(verdicts(&diff_of(&scratch, &["--git", "HEAD"])), [format!("{name} {other} equivalent")]);
    }
}

#[test]
fn a_tools_file_in_toml_has_defaults_too() {
    let (scratch, name) = (Scratch::new(), "policies/a.toml");
    scratch.write(name, "[[rule]]\ntoolName = \"write_file\"\ndecision = \"deny\"\npriority = 100\n");
    assert_eq!(diff_of(&scratch, &["--from", "gemini", "/dev/null", name])["verdict"], "narrows");
}

#[test]
fn formats_without_defaults_start_from_nothing() {
    let scratch = Scratch::new();
    scratch.write("p.pol", "allow call t");
    scratch.write("empty.pol", "");
    scratch.write(SETTINGS, DENIAL);
    scratch.write(
        "profile.json",
        r#"{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"names": ["read"], "action": "SCMP_ACT_ALLOW"}]}"#,
    );
    for (sides, verdict) in [
        (["/dev/null", "p.pol"], "widens"),
        (["p.pol", "/dev/null"], "narrows"),
        (["/dev/null", "profile.json"], "widens"),
        (["profile.json", "/dev/null"], "unproved"),
        (["empty.pol", SETTINGS], "widens"),
    ] {
        assert_eq!(diff_of(&scratch, &sides)["verdict"], verdict, "{sides:?}");
    }
}

#[test]
#[ignore = "needs git"]
fn a_repair_passes_only_where_the_old_file_surely_had_no_effect() {
    let trailing_comma: &[u8] = br#"{"permissions": {"deny": ["Bash(rm *)", "Bash(curl *)"],}}"#;
    for (old, new, verdict) in [
        (trailing_comma, DENIAL, "narrows"),
        (b"", DENIAL, "narrows"),
        (trailing_comma, GRANT, "widens"),
        // Claude Code reads each of these, and applies its denial of curl.
        (br#"{"permissions": {"deny": ["Bash(curl *)", "Bash(ls"]}}"#, DENIAL, "unproved"),
        (br#"{"permissions": {"deny": [], "deny": ["Bash(curl *)"]}}"#, DENIAL, "unproved"),
        (br#"{"model": "\ud800", "permissions": {"deny": ["Bash(curl *)"]}}"#, DENIAL, "unproved"),
        (b"{\"model\": \"\xff\", \"permissions\": {\"deny\": [\"Bash(curl *)\"]}}", DENIAL, "unproved"),
    ] {
        let scratch = committed(&[("notes", "")]);
        scratch.write(SETTINGS, old);
        git(&scratch, &["add", "."]);
        git(&scratch, &["commit", "-qm", "broken"]);
        scratch.write(SETTINGS, new);
        let elsewhere = Scratch::new();
        elsewhere.write(SETTINGS, old);
        for arguments in [["--git", "HEAD"], [&elsewhere.path(SETTINGS), SETTINGS]] {
            let diff = diff_of(&scratch, &arguments);
            assert_eq!(diff["verdict"], verdict, "{}", String::from_utf8_lossy(old));
            assert!(diff["policies"][0]["note"].is_string());
        }
    }
}

#[test]
#[ignore = "needs git"]
fn a_file_that_polc_did_not_read_may_have_had_restrictions() {
    let scratch = committed(&[("s.txt", DENIAL), (".claude/notes.md", "")]);
    std::os::unix::fs::symlink("../s.txt", scratch.path(SETTINGS)).unwrap();
    git(&scratch, &["add", "."]);
    git(&scratch, &["commit", "-qm", "link"]);
    std::fs::remove_file(scratch.path(SETTINGS)).unwrap();
    scratch.write(SETTINGS, "{}");
    assert_eq!(diff_of(&scratch, &["--git", "HEAD"])["verdict"], "unproved");
}

#[test]
fn a_repaired_policy_shows_all_that_it_grants() {
    let diff = diff_of(&super::two("allow raed \"/a\"", "allow read \"/a\""), &["old.pol", "new.pol"]);
    assert_eq!((&diff["verdict"], changes(&diff).len()), (&"widens".into(), 1));
    assert!(diff["policies"][0]["note"].as_str().unwrap().contains("added file"));
    // This file may have been a sound part of a policy that defines the name.
    assert_eq!(diff_of(&super::two("deny read keys", ""), &["old.pol", "new.pol"])["verdict"], "unproved");
}
