//! Gemini CLI's settings and policy files, through `polc check`, `explain` and `diff`.

use super::Policy;
use super::opencode::{compare_both_ways, ineffective_lines};

const SETTINGS: &str = ".gemini/settings.json";

fn settings(members: &str) -> Policy {
    Policy::named(SETTINGS, format!("{{{members}}}"))
}

/// A table of five lines for the shell.
fn rule(test: &str, decision: &str, priority: u32) -> String {
    format!("[[rule]]\ntoolName = 'run_shell_command'\n{test}\ndecision = '{decision}'\npriority = {priority}\n")
}

#[test]
fn an_empty_file_has_the_defaults() {
    settings("").reports(&[]).decides(
        r#"ask run "make"
           allow run "git status"
           allow read "./src/a"
           deny read "~/a"
           ask write "./src/a"
           ask http GET "https://a.example/"
           allow call google_web_search {}
           ask call mcp_docs_search {}"#,
    );
}

#[test]
fn one_allowed_command_denies_the_others() {
    let policy = settings("// a comment\n\"tools\": {\"allowed\": [\n\"run_shell_command(npm test)\"]}");
    policy.decides("allow run \"npm test -- a\"\ndeny run \"npm tests\"\ndeny run \"ls\"");
    assert_eq!(policy.lines_behind(r#"run "npm test""#), [3]);
    settings("\"tools\": {},\n").reports(&["2 syntax JSON"]);
}

#[test]
fn servers_are_trusted_filtered_and_excluded() {
    settings(
        r#""mcp": {"excluded": ["c"]}, "mcpServers": {"c": {"command": "c", "trust": true},
           "a": {"command": "a", "trust": true, "excludeTools": ["drop"]}, "b": {"command": "b", "includeTools": ["get"]}}"#,
    )
    .decides(
        "allow call mcp_a_get {}
         deny call mcp_a_drop {}
         ask call mcp_b_get {}
         deny call mcp_b_drop {}
         deny call mcp_c_get {}",
    );
}

#[test]
fn entries_that_do_not_do_what_they_appear_to_are_reported() {
    for (trap, control) in [
        (r#""tools": {"core": ["write_file"]}"#, r#""tools": {"core": ["read_file"]}"#),
        (r#""mcp": {"allowed": ["a"]}"#, r#""mcp": {"excluded": ["a"]}"#),
        (r#""tools": {"allowed": ["write_file(a)"]}"#, r#""tools": {"allowed": ["write_file"]}"#),
        (r#""tools": {"exclude": ["run_shell_command(rm)"]}"#, r#""tools": {"exclude": ["run_shell_command"]}"#),
        (r#""tools.exclude": ["replace"]"#, r#""tools": {"exclude": ["replace"]}"#),
        (r#""excludeTools": ["replace"]"#, r#""tools": {"exclude": ["replace"]}"#),
    ] {
        assert_eq!(ineffective_lines(&settings(trap)), [1], "{trap}");
        assert_eq!(ineffective_lines(&settings(control)), [0; 0], "{control}");
    }
    let lines = |name, text: String| ineffective_lines(&Policy::named(name, text));
    let denial = |priority| rule("commandPrefix = 'rm'", "deny", priority);
    assert_eq!(lines("rules.toml", denial(300)), [0; 0]);
    assert_eq!(lines("rules.toml", denial(100)), [3]);
    assert_eq!(lines(".gemini/policies/rules.toml", denial(300)), [1]);
    assert_eq!(lines("rules.toml", denial(300) + &rule("", "allow", 400)), [3]);
    assert_eq!(lines("rules.toml", rule("commandRegex = '^rm'", "deny", 300)), [3]);
    assert_eq!(lines("rules.toml", rule("commandRegex = 'rm'", "deny", 300)), [0; 0]);
}

#[test]
fn a_projects_settings_outrank_a_low_denial() {
    let policy = settings(r#""tools": {"allowed": ["run_shell_command(git)"]}"#);
    for (priority, expected) in [(299, "allow"), (300, "deny")] {
        policy.scratch.write("user.toml", rule("commandPrefix = 'git push'", "deny", priority));
        let requests = [r#"run "git push""#.to_owned()];
        assert_eq!(policy.scratch.decisions(&[SETTINGS, "--layer", "user.toml"], &requests), [expected]);
    }
}

#[test]
fn a_rule_that_gemini_cli_refuses_is_an_error() {
    let reports = |text: String, expected| _ = Policy::named("rules.toml", text).reports(&[expected]);
    reports(rule("", "ask", 1), "4 invalid-value no decision");
    reports(rule("", "allow", 1000), "5 invalid-value no priority");
    reports(rule("", "allow", 1).replace("priority = 1", ""), "2 invalid-value no `priority`");
}

#[test]
fn each_change_of_the_settings_has_its_direction() {
    let server = |rest: &str| format!(r#""mcpServers": {{"a": {{"command": "a"{rest}}}}}"#);
    let hook =
        |event: &str, rest: &str| format!(r#""hooks": {{"{event}": [{{"hooks": [{{"command": "a"{rest}}}]}}]}}"#);
    #[rustfmt::skip]
    compare_both_ways(SETTINGS, &[
        ["", r#""ui": {"theme": "a"}, "tools": {"sandbox": false}, "general": {}"#, "equivalent", "equivalent"],
        ["", r#""tools": {"exclude": ["web_fetch"]}"#, "narrows", "widens"],
        ["", r#""tools": {"allowed": ["run_shell_command(make)"]}"#, "mixed", "mixed"],
        ["", r#""general": {"defaultApprovalMode": "auto_edit"}"#, "widens", "narrows"],
        ["", r#""context": {"includeDirectories": ["~/notes"]}"#, "widens", "narrows"],
        ["", &server(""), "widens", "narrows"],
        [&server(""), &server(r#", "trust": true"#), "widens", "narrows"],
        [&server(""), &server(r#", "timeout": 5"#), "equivalent", "equivalent"],
        ["", &hook("AfterTool", ""), "widens", "narrows"],
        ["", &hook("BeforeTool", ""), "widens", "widens"],
        [&hook("AfterTool", ""), &hook("AfterTool", r#", "name": "b""#), "equivalent", "equivalent"],
        ["", r#""tools": {"discoveryCommand": "a"}"#, "widens", "narrows"],
        ["", r#""tools": {"sandbox": "docker"}"#, "narrows", "widens"],
        ["", r#""policyPaths": ["a"]"#, "unproved", "unproved"],
    ]);
}

#[test]
fn each_change_of_a_policy_file_has_its_direction() {
    let (make, force) = ("commandPrefix = 'make'", rule("commandRegex = 'make.*-f'", "deny", 500));
    let allowed = |more: &str| rule(&format!("{make}\n{more}"), "allow", 400);
    #[rustfmt::skip]
    compare_both_ways(".gemini/policies/a.toml", &[
        ["", &allowed(""), "widens", "narrows"],
        [&allowed(""), &rule(make, "allow", 600), "equivalent", "equivalent"],
        [&allowed(""), &(allowed("") + &force), "narrows", "widens"],
        [&(allowed("") + &force), &(rule(make, "allow", 600) + &force), "mixed", "mixed"],
        [&allowed(""), &allowed("allowRedirection = true"), "widens", "narrows"],
        [&allowed(""), &allowed("modes = ['default']"), "unproved", "unproved"],
        [&allowed("interactive = true"), &(allowed("interactive = true") + &rule("commandPrefix = 'make'\ninteractive = false", "deny", 300)), "narrows", "widens"],
        ["", &allowed("modes = ['autoEdit']"), "widens", "narrows"],
        ["", &rule("commandPrefix = 'cat'", "allow", 400), "unproved", "equivalent"],
    ]);
}
