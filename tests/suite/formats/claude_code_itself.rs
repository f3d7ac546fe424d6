//! Claude Code itself, driven by a scripted model. Nobody answers its prompts, so a call goes ahead only if it is allowed.

use serde_json::{Value, json};

use crate::claude_code;
use crate::support::{Scratch, run};

/// A line is `Read PATH`, `Write PATH`, another tool's name, or a command. Paths start at the workspace.
fn call(line: &str, scratch: &Scratch) -> Value {
    let path = |path: &str| match path.strip_prefix("../") {
        Some(beside) => scratch.path(beside),
        None => scratch.path(&format!("work/{path}")),
    };
    match line.split_once(' ').unwrap_or((line, "")) {
        ("Read", file) => json!(["Read", {"file_path": path(file)}]),
        ("Write", file) => json!(["Write", {"file_path": path(file), "content": "new"}]),
        (tool, "") if tool.starts_with(char::is_uppercase) => json!([tool, {}]),
        _ => json!(["Bash", {"command": line}]),
    }
}

/// `ROOT` in a rule is the directory that holds the workspace, the home and `out`.
#[track_caller]
fn agree(permissions: &str, lines: &[&str]) {
    let Some(claude) = claude_code::program() else { return };
    let scratch = Scratch::new();
    for file in ["work/a", "work/keys/a", "work/src/keys/a", "home/a", "out/a"] {
        scratch.write(file, "old\n");
    }
    scratch
        .write("settings.json", format!(r#"{{"permissions": {{{}}}}}"#, permissions.replace("ROOT", scratch.root())));
    let calls: Vec<Value> = lines.iter().map(|line| call(line, &scratch)).collect();

    let mut command = claude_code::scripted(&scratch, &calls);
    let went_ahead = run(command.args([&claude, "--settings", &scratch.path("settings.json")])).success().json();

    let requests: Vec<String> = calls.iter().map(|call| format!("call {} {}", call[0], call[1])).collect();
    let [workspace, home] =
        [("workspace", "work"), ("home", "home")].map(|(name, at)| format!("{name}={}", scratch.path(at)));
    let decisions = scratch.decisions(&["settings.json", "--set", &workspace, "--set", &home], &requests);
    let answers = lines.iter().zip(decisions).zip(went_ahead.as_array().unwrap());
    let differing: Vec<_> =
        answers.filter(|((_, decision), went_ahead)| **went_ahead != (decision == "allow")).collect();
    assert!(differing.is_empty(), "{permissions}: polc's answer, and whether it went ahead: {differing:#?}");
}

#[test]
fn the_same_commands_and_tools_need_no_rule() {
    let commands = "cat a;cut -c1 a;base64 a;jq . a;ps;id;sleep 0;sort a;sort -o b a;rg old a;rg --pre cat old;date;date +%s;\
                    sed -n 1p a;sed -i s/a/b/ a;git blame a;git branch;git branch -a;git branch b;git stash list;git stash;\
                    git config --get a.b;git config a.b c;docker ps;python3 --version;python3 a;env;touch b;cat a > b;\
                    CronList;ListAgents;Read a;Read ../out/a;Write b;Write .claude/agent-memory/a/b.md;\
                    Write ../home/.claude/agent-memory/b.md;Write .claude/agent-memory/a/b.sh";
    agree(r#""defaultMode": "default""#, &commands.split(';').collect::<Vec<_>>());
}

#[test]
fn a_last_wildcard_stands_for_no_word_only_if_it_is_the_only_one() {
    let rules =
        r#""defaultMode": "default", "allow": ["Bash(touch *)"], "deny": ["Bash(touch * b *)", "Bash(touch c *)"]"#;
    agree(rules, &["touch a b", "touch a b c", "touch c", "touch d"]);
}

#[test]
fn a_rule_without_a_path_governs_the_same_tools() {
    let calls = ["Read a", "Write b", "cat a", "echo x > c", "echo x > ../out/c"];
    for rules in [
        r#""deny": ["Edit"]"#,
        r#""ask": ["Edit"]"#,
        r#""deny": ["Read"]"#,
        r#""ask": ["Read"]"#,
        r#""allow": ["Bash"]"#,
    ] {
        agree(&format!(r#""defaultMode": "acceptEdits", {rules}"#), &calls);
    }
}

#[test]
fn a_path_matches_the_same_files() {
    let calls = [
        "Read keys/a",
        "Read src/keys/a",
        "Read a",
        "Read ../out/a",
        "Read ../home/a",
        "Write ../out/b",
        "Write keys/b",
    ];
    for rules in [
        r#""allow": ["Edit(/ROOT/out/**)", "Edit(keys/**)"], "deny": ["Read(src/keys/**)"]"#,
        r#""allow": ["Read(//**)"], "deny": ["Read(keys/**)", "Read(~/**)"]"#,
        r#""allow": ["Read(//**)", "Edit(../out/**)", "Edit(.)"],
           "deny": ["Read(../out/**)", "Read(src/../keys/a)", "Read(./)", "Read(~)", "Read(~/)", "Read(//)", "Read([!b])"]"#,
    ] {
        agree(&format!(r#""defaultMode": "default", {rules}"#), &calls);
    }
}

#[test]
fn a_restriction_sees_past_the_same_disguises() {
    let rules = r#""defaultMode": "default", "allow": ["Bash"],
        "deny": ["Bash(git push *)", "Bash(/usr/bin/touch *)", "Bash(mkdir b*:*)", "Bash(mkdir :*)", "Bash(touch b )"]"#;
    let commands = "git push;git -C . push;sh -c 'git push';eval git push;busybox git push;A=1 env -i git push;\
                    timeout -s KILL 5 git push;/usr/bin/git push;touch b;/usr/bin/touch b;mkdir bc";
    agree(rules, &commands.split(';').collect::<Vec<_>>());
}

#[test]
fn a_grant_of_the_tool_edit_is_not_one_of_write() {
    agree(r#""defaultMode": "default", "allow": ["Edit"]"#, &["Write b"]);
}

#[test]
fn check_refuses_exactly_the_files_that_claude_code_drops() {
    let Some(claude) = claude_code::program() else { return };
    let bad_hook = json!([{"hooks": [{"type": "command"}]}]);
    for extra in [
        json!({}),
        json!({"verbose": "true"}),
        json!({"tui": "wide"}),
        json!({"theme": 1, "env": {"A": 1}, "disableArtifact": null}),
        json!({"statusLine": {"command": "true"}}),
        json!({"sandbox": {"network": {"allowLocalPorts": ["80"]}}}),
        json!({"hooks": {"PreToolUse": bad_hook}}),
        json!({"hooks": {"Stop": bad_hook, "Unknown": []}}),
        json!({"old": {"PreToolUse": bad_hook}}),
    ] {
        let scratch = Scratch::new();
        let mut settings = extra.clone();
        settings["permissions"] = json!({"deny": ["Read(a)"]});
        scratch.write("work/.claude/settings.json", settings.to_string());
        scratch.write("work/a", "old\n");
        scratch.write("home/a", "old\n");
        let mut command = claude_code::scripted(&scratch, &[call("Read a", &scratch)]);
        let is_dropped = run(command.arg(&claude)).success().json() == json!([true]);
        assert_eq!(scratch.polc(&["check", "work/.claude/settings.json"]).code != Some(0), is_dropped, "{extra}");
    }
}
