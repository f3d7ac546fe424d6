//! OpenCode's settings, through `polc check`, `explain` and `diff`.

use super::soundness::verdict;
use super::{Policy, diagnostics};
use crate::support::Scratch;

fn settings(members: &str) -> Policy {
    Policy::named("opencode.json", format!("{{{members}}}"))
}

/// The lines of the warnings about entries that do not do what they appear to.
pub fn ineffective_lines(policy: &Policy) -> Vec<u64> {
    let found = policy.diagnostics();
    assert!(found.iter().all(|it| it["severity"] != "error" && it["code"] != "unmodelled"), "{found:#?}");
    found.iter().filter(|it| it["code"] == "ineffective").map(|it| it["line"].as_u64().unwrap()).collect()
}

/// Each row has the members of two versions, the verdict, and the verdict on the reverse change.
#[track_caller]
pub fn compare_both_ways(name: &str, rows: &[[&str; 4]]) {
    let text = |members: &str| if name.ends_with(".toml") { members.to_owned() } else { format!("{{{members}}}") };
    let verdicts =
        |[old, new, ..]: &[&str; 4]| [(old, new), (new, old)].map(|(a, b)| verdict(name, &text(a), &text(b)));
    let wrong: Vec<_> = rows.iter().map(|row| (row, verdicts(row))).filter(|(row, found)| row[2..] != *found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_empty_file_has_the_defaults() {
    settings("").reports(&[]).decides(
        r#"allow run "git push"
           allow write "./src/a"
           allow read "./.env.example"
           ask read "./api/.env"
           ask read "~/notes"
           allow http GET "https://a.example/"
           allow call docs_search {}"#,
    );
}

#[test]
fn the_last_rule_that_matches_decides() {
    let policy = settings(
        r#""permission": {"bash": {
            "*": "ask",
            "git *": "allow",
            "git push *": "deny",
            "git push origin wip*": "ask"}}"#,
    );
    policy.decides(
        r#"ask run "make"
           allow run "git"
           allow run "git log -3"
           deny run "git log && git push"
           ask run "git push origin wip-1"
           ask run "env git push"
           deny call bash {"command": "git push"}"#,
    );
    assert_eq!(policy.lines_behind(r#"run "git push""#), [4]);
    assert_eq!(ineffective_lines(&policy), [0; 0]);
}

#[test]
fn a_path_is_matched_as_text_from_the_top_of_the_work_tree() {
    settings(
        r#""permission": {"edit": {"*": "deny", "docs/*.md": "allow", "src": "allow", "**/gen/*": "ask"},
                          "external_directory": {"~/notes/*": "allow"}}"#,
    )
    .decides(
        r#"allow write "./docs/a/b.md"
           deny write "./docs/a.txt"
           allow write "./src"
           deny write "./src/a"
           ask write "./a/gen/b"
           deny write "./gen/b"
           allow read "~/notes/a"
           deny write "~/notes/a"
           ask read "~/other""#,
    );
}

#[test]
fn v2_rules_have_their_own_names() {
    let rule = |action, resource, effect| {
        format!(r#"{{"action": "{action}", "resource": "{resource}", "effect": "{effect}"}}"#)
    };
    let rules = [rule("shell", "*", "deny"), rule("shell", "ls *", "allow"), rule("subagent", "re*", "ask")];
    settings(&format!(r#""permissions": [{}]"#, rules.join(", "))).decides(
        r#"deny run "make"
           allow run "ls -l"
           ask call "task" {"subagent_type": "review"}
           allow call "task" {"subagent_type": "general"}"#,
    );
}

#[test]
fn entries_that_do_nothing_are_reported() {
    let policy = settings(
        r#""permission": {
            "bash": {"git push *": "deny",
                     "git log *": "allow",
                     "curl * | sh": "deny",
                     "git *": "allow"},
            "edit": {"./secrets/*": "deny",
                     "secrets/*": "deny"},
            "external_directory": {"/data": "allow",
                                   "/data/*": "allow"},
            "write": "deny"}"#,
    );
    assert_eq!(ineffective_lines(&policy), [2, 4, 6, 8, 10]);
}

#[test]
fn comments_trailing_commas_and_line_ends_make_no_difference() {
    let text =
        "\u{feff}// é\r\n{\"permission\": { /* \"bash\": \"allow\",\r\n */ \"bash\": {\"a//b\": \"deny\",},},}\r\n";
    let policy = Policy::named("opencode.jsonc", text);
    policy.decides("deny run \"a//b\"\nallow run \"a\"");
    assert_eq!(policy.lines_behind(r#"run "a//b""#), [3]);
    Policy::named("opencode.jsonc", "{\n/* open").reports(&["2 syntax JSON"]);
    settings("\n\"permission\": {\"bash\": \"never\"}").reports(&["2 invalid-value does not start"]);
}

#[test]
fn files_are_found_by_name_and_merged_by_key() {
    let scratch = Scratch::new();
    scratch.write("user/opencode.json", r#"{"permission": {"bash": {"rm *": "ask", "*": "deny"}}}"#);
    scratch.write("opencode.jsonc", r#"{"permission": {"bash": {"rm *": "allow", "ls *": "allow"}}}"#);
    scratch.write("tsconfig.jsonc", "{,");
    let requests = [r#"run "rm a""#.to_owned(), r#"run "ls""#.to_owned()];
    assert_eq!(scratch.decisions(&["opencode.jsonc", "--layer", "user/opencode.json"], &requests), ["deny", "allow"]);
    let found = diagnostics(&scratch, ".");
    assert!(found.iter().any(|it| it["code"] == "ineffective" && it["file"] == "user/opencode.json"), "{found:#?}");
    assert!(found.iter().all(|it| it["file"] != "tsconfig.jsonc"));
}

#[test]
fn each_change_has_its_direction() {
    let bash = |rules: &str| format!(r#""permission": {{"bash": {{{rules}}}}}"#);
    let agent = |mode: &str| format!(r#""agent": {{"a": {{"mode": "{mode}", "permission": "allow"}}}}"#);
    let server = |rest: &str| format!(r#""mcp": {{"a": {{"type": "local", "command": ["a"]{rest}}}}}"#);
    #[rustfmt::skip]
    compare_both_ways("opencode.json", &[
        ["", r#""model": "a/b", "agent": {"plan": {"prompt": "a"}}, "lsp": false"#, "equivalent", "equivalent"],
        ["", &bash(r#""rm *": "deny""#), "narrows", "widens"],
        [&bash(r#""rm *": "deny""#), &bash(r#""rm *": "deny", "sudo rm *": "deny""#), "narrows", "widens"],
        [&bash(r#""*": "ask", "rm *": "deny""#), &bash(r#""rm *": "deny", "*": "ask""#), "widens", "narrows"],
        [&bash(r#""a": "deny", "b": "deny""#), &bash(r#""b": "deny", "a": "deny""#), "equivalent", "equivalent"],
        ["", &bash(r#""* > *": "deny""#), "narrows", "widens"],
        [&bash(r#""a *": "allow", "* > *": "deny""#), &bash(r#""* > *": "deny", "a *": "allow""#), "mixed", "mixed"],
        [r#""tools": {"write": false}"#, r#""permission": {"edit": "deny"}"#, "equivalent", "equivalent"],
        [r#""permission": {"read": {"keys/*": "deny"}}"#, r#""permission": {"read": {"keys": "deny"}}"#, "mixed", "mixed"],
        // This overrides what keeps the agents `plan` and `explore` from editing.
        ["", r#""permission": {"edit": "allow"}"#, "widens", "narrows"],
        ["", r#""agent": {"review": {"permission": {"bash": "deny"}}}"#, "narrows", "widens"],
        [&agent("primary"), &agent("subagent"), "widens", "narrows"],
        ["", &server(""), "widens", "narrows"],
        ["", &server(r#", "enabled": false"#), "equivalent", "equivalent"],
        [&server(""), &server(r#", "environment": {"A": "b"}"#), "widens", "widens"],
        ["", r#""plugin": ["a"]"#, "widens", "narrows"],
        ["", r#""formatter": {"a": {"command": ["a"]}}"#, "widens", "narrows"],
        ["", r#""provider": {"a": {"options": {"baseURL": "https://a.example"}}}"#, "widens", "narrows"],
        ["", r#""command": {"a": {"template": "Say !`id`"}}"#, "widens", "narrows"],
        ["", r#""share": "auto""#, "widens", "narrows"],
        ["", r#""unheard_of": {"a": 1}"#, "unproved", "unproved"],
    ]);
}

#[test]
fn a_widening_has_a_witness_and_a_line_and_shows_no_secret() {
    let scratch = Scratch::new();
    scratch.write("old/opencode.json", r#"{"permission": {"bash": "ask"}}"#);
    scratch.write(
        "new/opencode.json",
        r#"{"permission": {"bash": {"*": "ask",
            "make test": "allow"}}, // a comment
            "mcp": {"a": {"type": "local", "command": ["a"], "environment": {"DB": "hunter2hunter2"}}}}"#,
    );
    let review = |format| scratch.polc(&["diff", "--format", format, "old/opencode.json", "new/opencode.json"]);
    let json = review("json").expect_code(1).json();
    let change = json["changes"].as_array().unwrap().iter().find(|it| it["witness"] == r#"run "make test""#).unwrap();
    assert!(change["rules"].as_array().unwrap().iter().any(|rule| rule["side"] == "new" && rule["line"] == 2));
    for format in ["human", "json", "markdown", "html"] {
        assert!(!review(format).expect_code(1).stdout.contains("hunter2"), "{format}");
    }
}
