//! Claude Code itself, driven by a scripted model. Nobody answers its prompts, so a call goes ahead only if it is allowed.

use serde_json::{Value, json};

use crate::claude_code;
use crate::support::{Scratch, repository, run};

/// A line is `Read PATH`, `Write PATH`, another tool's name with any JSON, or a command. Paths start at the workspace.
fn call(line: &str, scratch: &Scratch) -> Value {
    let path = |path: &str| match path.strip_prefix("../") {
        Some(beside) => scratch.path(beside),
        None => scratch.path(&format!("work/{path}")),
    };
    match line.split_once(' ').unwrap_or((line, "")) {
        ("Read", file) => json!(["Read", {"file_path": path(file)}]),
        ("Write", file) => json!(["Write", {"file_path": path(file), "content": "new"}]),
        (tool, json) if json.starts_with('{') => json!([tool, serde_json::from_str::<Value>(json).unwrap()]),
        (tool, "") if tool.starts_with(char::is_uppercase) => json!([tool, {}]),
        _ => json!(["Bash", {"command": line}]),
    }
}

/// `ROOT` in a rule or a line is the directory that holds the workspace, the home and `out`.
#[track_caller]
fn agree(permissions: &str, lines: &[&str]) {
    let claude = claude_code::program();
    let scratch = Scratch::new();
    for file in ["work/a", "work/keys/a", "work/src/keys/a", "home/a", "out/a"] {
        scratch.write(file, "old\n");
    }
    scratch
        .write("settings.json", format!(r#"{{"permissions": {{{}}}}}"#, permissions.replace("ROOT", scratch.root())));
    let calls: Vec<Value> = lines.iter().map(|line| call(&line.replace("ROOT", scratch.root()), &scratch)).collect();

    let mut command = claude_code::scripted(&scratch, &calls);
    command.args([&claude, "--settings", &scratch.path("settings.json")]);
    if calls.iter().any(|call| call[0] == "Glob") {
        // Claude Code offers its search tools only on request.
        command.arg("--tools=Glob,Grep");
    }
    let went_ahead = run(&mut command).success().json();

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
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn the_same_commands_and_tools_need_no_rule() {
    let commands = "cat a;cut -c1 a;base64 a;jq . a;ps;id;sleep 0;sort a;sort -o b a;rg old a;rg --pre cat old;date;date +%s;\
                    sed -n 1p a;sed -i s/a/b/ a;git blame a;git branch;git branch -a;git branch b;git stash list;git stash;\
                    git config --get a.b;git config a.b c;docker ps;python3 --version;python3 a;env;touch b;cat a > b;\
                    CronList;ListAgents;Read a;Read ../out/a;Write b;Write .claude/agent-memory/a/b.md;\
                    Write ../home/.claude/agent-memory/b.md;Write .claude/agent-memory/a/b.sh";
    agree(r#""defaultMode": "default""#, &commands.split(';').collect::<Vec<_>>());
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn a_last_wildcard_stands_for_no_word_only_if_it_is_the_only_one() {
    let rules =
        r#""defaultMode": "default", "allow": ["Bash(touch *)"], "deny": ["Bash(touch * b *)", "Bash(touch c *)"]"#;
    agree(rules, &["touch a b", "touch a b c", "touch c", "touch d"]);
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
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
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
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
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn a_restriction_sees_past_the_same_disguises() {
    let rules = r#""defaultMode": "default", "allow": ["Bash"],
        "deny": ["Bash(git push *)", "Bash(/usr/bin/touch *)", "Bash(mkdir b*:*)", "Bash(mkdir :*)", "Bash(touch b )"]"#;
    let commands = "git push;git -C . push;sh -c 'git push';eval git push;busybox git push;A=1 env -i git push;\
                    timeout -s KILL 5 git push;/usr/bin/git push;touch b;/usr/bin/touch b;mkdir bc";
    agree(rules, &commands.split(';').collect::<Vec<_>>());
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn a_grant_sees_past_the_same_wrappers() {
    let wrappers = "timeout 5;timeout 1.5s;timeout -s KILL -k1 5;timeout --signal=INT --foreground 5;timeout .5;timeout 7;\
                    nice;nice -n -5;nice -5;nice -n5;nohup;stdbuf -oL -e0;stdbuf -o L;command -p;builtin;noglob;env;sudo;\
                    xargs;LANG=C CI=1;LANG=a/b;TZ=Europe/Paris;LANG=\"C\";OTHER=1;LANG=C nice timeout 5;timeout 5 LANG=C;\
                    /usr/bin/timeout 5";
    let mut lines: Vec<String> = wrappers.split(';').map(|wrapper| format!("{wrapper} git init")).collect();
    let others = "nice git gc;nice git init && CI=1 git init;nice git init && nice git gc;nice git init > b;nice git add src/*;\
                  nice git add b;xargs git add a;xargs git add b;xargs -0 git add a;timeout 5 cat a;LANG=C git status;\
                  nice cat a;LANG=C timeout 5 git status";
    lines.extend(others.split(';').map(str::to_owned));
    let rules =
        r#""allow": ["Bash(git init)", "Bash(git add *)"], "ask": ["Bash(timeout 7 *)"], "deny": ["Bash(git add b)"]"#;
    for mode in ["default", "dontAsk"] {
        agree(&format!(r#""defaultMode": "{mode}", {rules}"#), &lines.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn a_search_without_a_path_starts_in_the_same_directory() {
    let calls = [
        r#"Glob {"pattern": "*"}"#,
        r#"Glob {"pattern": "ROOT/work/src/*"}"#,
        r#"Glob {"pattern": "ROOT/out/*"}"#,
        r#"Grep {"pattern": "old"}"#,
        r#"Grep {"pattern": "old", "path": ""}"#,
        r#"Grep {"pattern": "old", "path": "ROOT/out"}"#,
    ];
    agree(r#""defaultMode": "default""#, &calls);
    agree(r#""defaultMode": "default", "deny": ["Grep"]"#, &calls);
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn a_grant_and_the_restrictions_within_it_ignore_case() {
    let calls = "Write SRC/b;Write LIB/b;Write SRC/KEYS/b;Write SRC/q/b;Write SRC/.GIT/b;Write ../WORK/src/b;\
                 Read ../home/A;Read ../home/B;echo x > SRC/c";
    let rules = r#""allow": ["Edit(src/**)", "Read(~/a)"], "ask": ["Edit(src/Q/**)"], "deny": ["Edit(src/keys/**)"]"#;
    for mode in ["default", "dontAsk"] {
        agree(&format!(r#""defaultMode": "{mode}", {rules}"#), &calls.split(';').collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn the_same_options_skills_and_edits_need_no_rule() {
    let lines = r#"rg -F -c -i -l -n -v -w old a;rg -z old a;rg -i old ../out/a;rg -i old keys/a;git grep -i -l -n -w old;
        sort -n -r -u a;sort -k1 a;tree -L 2 -a -d;tree -a src;file -b a;sed -n 10,20p a;uniq -c;uniq -d;uniq -u;uniq -c a;
        date -u;hostname -f;node -v;ip addr;git branch -v;git tag --list;Skill {"skill": "init"};
        Skill {"skill": "simplify"};Skill {"skill": "code-review"};Skill {"skill": "update-config"};
        cp a ROOT/work/b;cp ROOT/work/b c;mv b ROOT/work/i;touch d ROOT/work/e f;mkdir -p -v ROOT/work/g h;rmdir h ROOT/work/g;
        rm -rf d ROOT/work/e;rm -r -f f ROOT/work/c;cp a ROOT/out/b;touch c ROOT/workshop;touch c ROOT/work/.git/a;
        nice touch b"#;
    let rules = r#""defaultMode": "acceptEdits", "deny": ["Read(./keys/a)"]"#;
    agree(rules, &lines.split(';').map(str::trim).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn the_same_built_in_skills_need_no_rule() {
    let skills = "claude-api dataviz fewer-permission-prompts keybindings-help loop plugin-authoring review run \
                  security-review workflow-authoring";
    let lines: Vec<String> = skills.split(' ').map(|skill| format!("Skill {}", json!({"skill": skill}))).collect();
    agree(r#""defaultMode": "default""#, &lines.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn the_same_sites_are_fetched_unasked() {
    let source = std::fs::read_to_string(repository().join("compiler/formats/src/claude_code/unasked.rs")).unwrap();
    let list = source.split_once("DOCUMENTATION_SITES").unwrap().1.split_once("];").unwrap().0;
    let mut urls: Vec<String> = list.split('"').skip(1).step_by(2).map(|site| format!("https://{site}")).collect();
    assert!(urls.len() > 80);
    let others = "http://docs.python.org/;https://docs.python.org:8443/a?b;https://a.docs.python.org/;https://go.dev/doc/a;\
                  https://go.dev/docs;https://github.com/other;https://a.example/";
    urls.extend(others.split(';').map(str::to_owned));
    let lines: Vec<String> =
        urls.iter().map(|url| format!("WebFetch {}", json!({"url": url, "prompt": "a"}))).collect();
    for permissions in [
        r#""defaultMode": "default""#,
        r#""defaultMode": "dontAsk""#,
        r#""defaultMode": "default", "ask": ["WebFetch"]"#,
        r#""defaultMode": "default", "ask": ["WebFetch(domain:go.dev)"], "deny": ["WebFetch(domain:react.dev)"]"#,
    ] {
        agree(permissions, &lines.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn a_grant_of_the_tool_edit_is_not_one_of_write() {
    agree(r#""defaultMode": "default", "allow": ["Edit"]"#, &["Write b"]);
}

#[test]
#[ignore = "needs python3, ip, Claude Code and user namespaces"]
fn check_refuses_exactly_the_files_that_claude_code_drops() {
    let claude = claude_code::program();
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
