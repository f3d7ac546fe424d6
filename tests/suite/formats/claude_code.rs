//! Claude Code's `settings.json`.

use super::{Policy, diagnostics};
use crate::support::{Scratch, shared};

fn settings(json: &str) -> Policy {
    Policy::named(".claude/settings.json", json)
}

#[test]
fn deny_comes_before_ask_and_ask_before_allow_and_the_rest_prompts() {
    settings(
        r#"{"permissions": {
          "allow": ["Bash(git *)", "Bash(npm test)", "Bash(make*)", "Bash(cargo * --offline)", "Bash(gh pr view:*)",
                    "Bash(printf 'a b' ${X} ?)", "mcp__docs", "mcp__tracker__get_*", "WebFetch(domain:*.docs.example)"],
          "ask": ["Bash(git push:*)"],
          "deny": ["Bash(git push --force*)", "mcp__docs__drop", "WebFetch(domain:Bad.docs.example.)", "Agent(Plan)"]}}"#,
    )
    .decides(
        r#"
        allow run "git commit -m x"
        ask run "gitk"
        ask run "git push"
        deny run "git push --force-with-lease origin"
        deny call Bash {"command": "git fetch && git push --force"}
        allow call Bash {"command": "npm test | wc -l"}
        ask call Bash {"command": "npm test > /etc/motd"}
        ask run "npm test -- x"
        allow run "makepkg -s"
        allow run "cargo build -q --offline"
        ask run "cargo --offline"
        allow run "gh pr view"
        allow run "printf 'a b' '${X}' '?'"
        ask run "printf 'a b' '${X}' z"
        allow run "find . -name x"
        ask run "find . -delete"
        allow call mcp__docs__search
        ask call mcp__docs2__search
        deny call mcp__docs__drop
        allow call mcp__tracker__get_issue
        ask call mcp__tracker__close
        allow call WebFetch {"url": "https://a.b.docs.example/x"}
        ask call WebFetch {"url": "https://docs.example/x"}
        deny http GET "https://bad.docs.example/"
        ask connect "a.docs.example:443"
        deny call Agent {"subagent_type": "Plan"}
        allow call Agent {}
        ask call WebSearch
        "#,
    );
}

#[test]
fn paths_have_the_anchors_and_depths_of_a_rule() {
    settings(
        r#"{"permissions": {"additionalDirectories": ["../docs"],
          "allow": ["Edit(src/**)", "Edit(/build/*.o)", "Read(//usr/share/**)", "Edit(.claude/**)", "Grep"],
          "deny": ["Read(.env)", "Read(~/.ssh/**)", "Edit(vendor/**)", "Read(./{a,b})"]}}"#,
    )
    .decides(
        r#"
        allow read "./README.md"
        allow read "/docs/a"
        ask write "/docs/a"
        allow call Read {"file_path": "/usr/share/x"}
        ask call Read {"file_path": "/etc/hosts"}
        allow call Grep {"path": "/etc"}
        deny call Grep {"path": "~/.ssh"}
        allow call Write {"file_path": "/workspace/src/a.rs"}
        ask write "./lib/src/a.rs"
        deny write "./src/vendor/a.rs"
        allow write "./build/a.o"
        ask write "/build/a.o"
        deny read "./a/b/.env"
        deny call Edit {"file_path": "./src/.env"}
        ask write "./.claude/settings.json"
        deny read "./{a,b}"
        allow read "./a"
        "#,
    );
}

#[test]
fn the_mode_answers_what_no_rule_names() {
    let requests =
        ["write \"./a\"", "write \"/a\"", "run \"make\"", "run \"rm a\"", "run \"rm /a\"", "run \"git push\""];
    for (keys, answers) in [
        (r#""defaultMode": "default""#, "ask ask ask ask ask ask"),
        (r#""defaultMode": "acceptEdits""#, "allow ask ask allow ask ask"),
        (r#""defaultMode": "dontAsk""#, "deny deny deny deny deny deny"),
        (r#""defaultMode": "bypassPermissions""#, "allow allow allow allow allow ask"),
        (r#""defaultMode": "bypassPermissions", "disableBypassPermissionsMode": "disable""#, "ask ask ask ask ask ask"),
    ] {
        let policy = settings(&format!(r#"{{"permissions": {{"ask": ["Bash(git push *)"], {keys}}}}}"#));
        assert_eq!(policy.scratch.decisions(&[policy.name], &requests.map(String::from)).join(" "), answers, "{keys}");
        assert!(policy.diagnostics().iter().all(|found| found["severity"] == "warning"), "{keys}");
    }
}

#[test]
fn the_sandbox_holds_commands_and_not_the_other_tools() {
    settings(
        r#"{"permissions": {"allow": ["WebFetch(domain:docs.example)", "Edit(~/notes/**)"], "deny": ["Read(~/.cache/key)"]},
          "sandbox": {"enabled": true,
            "network": {"allowedDomains": ["*.pkg.example"], "deniedDomains": ["old.pkg.example"]},
            "filesystem": {"denyRead": ["~/", "./secret", "~/.cache/private"], "allowRead": ["~/.cache"],
                           "allowWrite": ["/srv/out"], "denyWrite": ["./deploy"]}}}"#,
    )
    .decides(
        r#"
        allow run "make"
        allow connect "a.b.pkg.example:22"
        deny connect "old.pkg.example:443"
        allow connect "docs.example:443"
        ask connect "other.example:443"
        allow call WebFetch {"url": "https://docs.example/"}
        ask call WebFetch {"url": "https://a.pkg.example/"}
        allow read "/etc/hosts"
        ask call Read {"file_path": "/etc/hosts"}
        deny read "./secret"
        allow call Read {"file_path": "./secret"}
        deny read "~/.profile"
        allow read "~/.cache/a"
        deny read "~/.cache/private/a"
        deny read "~/.cache/key"
        deny call Read {"file_path": "~/.cache/key"}
        allow write "./a"
        ask call Edit {"file_path": "./a"}
        allow write "/srv/out/a"
        allow write "~/notes/a"
        allow call Edit {"file_path": "~/notes/a"}
        deny write "./deploy/a"
        deny call Bash {"command": "echo x > .git/hooks/pre-commit"}
        deny write "/etc/hosts"
        "#,
    );
}

#[test]
fn what_the_tool_ignores_is_a_warning_and_other_settings_pass() {
    settings(
        r#"{"model": "any", "env": {"A": "1"}, "someNewSetting": [1],
          "permissions": {"allow": ["Bash(aws s3 ls *)",
                                    "mcp__*",
                                    "Websearch"],
            "deny": ["Bash(aws *)", "Write(./a)",
                     "Edit(/etc/**)",
                     "Bash(curl * | sh)",
                     "WebFetch(a.example)"],
            "denny": []},
          "defaultMode": "plan",
          "sandbox": {"network": {"allowedDomains": []},
                      "additionalAllowedHosts": []},
          "hooks": {"Stop": [], "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "x"}]}]}}"#,
    )
    .reports(&[
        "2 ineffective a denial overrides all",
        "3 ineffective wildcard only after",
        "4 ineffective no tool `Websearch`",
        "5 ineffective only held against `Edit`",
        "6 ineffective starts this path at the workspace",
        "7 ineffective has several",
        "8 ineffective starts with `domain:`",
        "9 ineffective ignores the key `denny`",
        "10 ineffective ignores the key `defaultMode` here",
        "11 ineffective the sandbox is off",
        "12 ineffective `additionalAllowedHosts`",
        "13 unmodelled the PreToolUse hook on \"Bash\": {command: \"x\", type: \"command\"}",
    ]);
}

#[test]
fn a_denial_that_denies_less_than_it_seems_to_is_a_warning() {
    settings("{\"permissions\": {\"deny\": [\"Edit\",\n\"Read(../keys/**)\",\n\"Read(~/)\",\n\"Read(!a)\"]}}")
        .reports(&[
            "1 ineffective `Edit` alone",
            "2 ineffective matches no file",
            "3 ineffective where a path starts",
            "4 unmodelled",
        ])
        .decides("deny call Edit {\"file_path\": \"a\"}\nask call Write {\"file_path\": \"a\"}\nask read \"~/a\"");
    settings(r#"{"permissions": {"deny": ["Edit", "Write"]}}"#).reports(&[]);
}

#[test]
fn what_the_tool_refuses_is_an_error() {
    settings("{\"permissions\": {\"allow\": [\"Bash(ls\",\n\"Edit()\"],\n\"deny\": \"Bash\"},\n\"sandbox\": {\"enabled\": \"true\"}}")
        .reports(&["1 invalid-pattern", "2 invalid-pattern", "3 type-mismatch", "4 unmodelled", "4 type-mismatch"]);
    settings("{\"permissions\": {\n\"allow\": [\"Read\",]}}").reports(&["2 syntax invalid JSON"]);
}

#[test]
fn a_file_as_an_editor_saves_it_means_the_same() {
    settings("\u{feff}{\r\n\t\"permissions\":\t{\r\n\t\t\"deny\":[\"Read(.\\/\\ud83d\\ude00)\"]}}")
        .decides("deny read \"./😀\"\nallow read \"./a\"");
}

#[test]
fn dozens_of_command_rules_are_checked_within_the_budget() {
    let denied: Vec<String> =
        (0..40).map(|number| format!("\"Bash({}tool{number} drop * -f *)\"", ["x", "y", "zz"][number % 3])).collect();
    let rules =
        format!(r#""allow": ["Bash(some-program *)"], "deny": ["Bash(some-program disable)", {}]"#, denied.join(", "));
    settings(&format!(r#"{{"permissions": {{{rules}}}}}"#)).reports(&["1 narrow-deny"]);
}

#[test]
fn a_directory_is_searched_for_settings_but_not_for_their_lookalikes() {
    let scratch = Scratch::new();
    scratch.write("a/.claude/settings.json", r#"{"permissions": {"allow": ["Bash(make)"]}}"#);
    scratch.write("srt.json", super::srt::file("", ""));
    scratch.write(".cursor/cli.json", r#"{"permissions": {"allow": ["Shell(ls)", "Read(a)"]}}"#);
    scratch.write("manifest.json", r#"{"permissions": ["tabs"], "sandbox": {"pages": []}}"#);
    scratch.write(".vscode/settings.json", r#"{"editor.tabSize": 2}"#);
    assert_eq!(
        scratch.polc(&["check", "."]).success().stdout,
        "a/.claude/settings.json: ok\nsrt.json: ok\n.cursor/cli.json: ok\n"
    );
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn real_settings_have_no_errors_but_for_malformed_rules() {
    let corpus = shared("corpus");
    let scratch = Scratch::new();
    for file in ["claude-code", "srt"].iter().flat_map(|folder| corpus.join(folder).read_dir().unwrap()) {
        let path = file.unwrap().path().to_str().unwrap().to_owned();
        let found = diagnostics(&scratch, &path);
        let errors: Vec<_> = found.iter().filter(|found| found["severity"] == "error").collect();
        assert_eq!(errors.is_empty(), !path.contains("negative_test"), "{path}: {errors:#?}");
    }
}

#[test]
fn a_command_in_the_sandbox_is_held_only_to_a_denial_as_it_is_written() {
    let settings = r#"{"sandbox": {"enabled": true, "allowUnsandboxedCommands": false},
        "permissions": {"defaultMode": "acceptEdits", "deny": ["Edit(conf)", "Read(.env)",
        "Edit(**/*.pem)",
        "Read(//**/*.key)"]}}"#;
    Policy::named("any.json", settings).reports(&["3 ineffective no command", "4 ineffective no command"]).decides(
        r#"deny write "./conf"
           allow write "./a/conf"
           deny call Write {"file_path": "./a/conf"}
           allow call Write {"file_path": "./a/other"}
           deny read "./.env"
           allow read "./a/.env"
           deny call Read {"file_path": "./a/.env"}
           allow write "./a.pem"
           deny call Edit {"file_path": "./a.pem"}
           allow read "./a.key"
           deny call Read {"file_path": "./a.key"}"#,
    );
}

#[test]
fn with_the_sandbox_on_an_ask_rule_is_for_the_tools_alone() {
    settings(r#"{"sandbox": {"enabled": true}, "permissions": {"defaultMode": "acceptEdits", "ask": ["Edit(/a)"]}}"#)
        .decides("allow write \"./a\"\nask call Write {\"file_path\": \"a\"}\nallow call Write {\"file_path\": \"b\"}");
}

#[test]
fn accepting_edits_covers_absolute_paths_in_the_workspace() {
    settings(r#"{"permissions": {"defaultMode": "acceptEdits"}}"#).decides(
        r#"allow run "rm -f /workspace/a"
           allow run "cp /workspace/a /workspace/b"
           ask run "cp /workspace/a /b"
           ask run "rm /workspace/../a""#,
    );
}

#[test]
fn explain_cites_what_the_tool_allows_by_itself_and_says_what_it_may() {
    let policy = settings(
        r#"{"permissions": {"defaultMode": "default", "ask": ["Bash(rg -U *)"],
          "allow": ["Bash(npm test)",
                    "Edit(src/**)", "Edit(v[a-c]/**)"]}}"#,
    );
    let explain = |request| policy.scratch.polc(&["explain", policy.name, request]).success();
    explain("run \"nice npm test\"").says("allow run").says("run \"npm test\" is granted by .claude/settings.json:2");
    explain("write \"./SRC/a\"").says("allow write").says("itself, under .claude/settings.json:3");
    explain("write \"./Vz/a\"").says("allow write").says("Claude Code may allow it");
    explain("run \"rg -z a\"").says("allow run").says("the answer is ask");
    for request in ["run \"rg -U a\"", "run \"rg -z a && make\""] {
        assert!(!explain(request).says("ask run").stdout.contains("may allow"), "{request}");
    }
    let json = |request| policy.scratch.polc(&["explain", "--format", "json", policy.name, request]).success().json();
    assert_eq!(json("write \"./SRC/a\"")["rules"][0]["line"], 3);
    assert_eq!(json("write \"./Vz/a\"")["may_allow"][0]["line"], 3);

    // polc enforces a policy that imports the settings, and grants none of this.
    policy.scratch.write("policy.pol", "import \"./.claude/settings.json\"");
    let requests = ["run \"npm test\"", "run \"nice npm test\"", "write \"./SRC/a\""].map(String::from);
    assert_eq!(policy.scratch.decisions(&["policy.pol"], &requests), ["allow", "ask", "ask"]);
}

#[test]
fn with_the_sandbox_on_only_the_tools_ignore_case() {
    for (mode, otherwise) in [("default", "ask"), ("dontAsk", "deny")] {
        let rules = r#""allow": ["Edit(~/notes/**)"], "deny": ["Edit(~/notes/old/**)"]"#;
        settings(&format!(
            r#"{{"sandbox": {{"enabled": true}}, "permissions": {{"defaultMode": "{mode}", {rules}}}}}"#
        ))
        .decides(&format!(
            r#"allow call Write {{"file_path": "~/NOTES/a"}}
                   {otherwise} call Write {{"file_path": "~/NOTES/old/a"}}
                   deny write "~/NOTES/a""#
        ));
    }
}

#[test]
fn what_the_files_classifier_or_hook_may_approve_is_never_said_to_ask() {
    let rules = r#""ask": ["Bash(git push *)", "Edit(./held)"], "deny": ["Bash(rm *)"]"#;
    let hook = r#", "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "x"}]}]}"#;
    let requests = [
        r#"run "make $TARGET""#,
        r#"run "make""#,
        r#"call Write {"file_path": "/a"}"#,
        r#"call Write {"file_path": "./.git/a"}"#,
        r#"call WebFetch {"url": "http://a.example/"}"#,
        r#"call Write {"file_path": "./held"}"#,
        r#"run "make && git push""#,
        r#"run "rm a""#,
    ];
    let sandbox = r#", "sandbox": {"enabled": true, "autoAllowBashIfSandboxed": false}"#;
    for (mode, more, answers) in [
        ("", "", "mode mode mode mode mode ask ask deny"),
        ("", hook, "may may mode mode mode ask ask deny"),
        (r#", "defaultMode": "auto""#, sandbox, "may may may may may ask ask deny"),
        (r#", "defaultMode": "auto""#, "", "may may may may may ask ask deny"),
        (r#", "defaultMode": "plan""#, "", "may may ask ask ask ask ask deny"),
        (r#", "defaultMode": "default""#, hook, "may may ask ask ask ask ask deny"),
        (r#", "defaultMode": "default""#, "", "ask ask ask ask ask ask ask deny"),
        (r#", "disableAutoMode": "disable""#, "", "ask ask ask ask ask ask ask deny"),
    ] {
        let policy = settings(&format!(r#"{{"permissions": {{{rules}{mode}}}{more}}}"#));
        let found = requests.map(|request| {
            let answer = policy.scratch.polc(&["explain", "--format", "json", policy.name, request]).success().json();
            assert!(answer["otherwise"].is_null() || answer["decision"] == "allow", "{answer}");
            if answer["otherwise"] == "ask" {
                "may".to_owned()
            } else if answer["may_allow"].is_array() && answer["decision"] == "ask" {
                "mode".to_owned()
            } else {
                answer["decision"].as_str().unwrap().to_owned()
            }
        });
        assert_eq!(found.join(" "), answers, "{mode}{more}");
    }
}

#[test]
fn a_rule_or_a_hook_for_something_else_leaves_the_answer_as_it_is() {
    let rules = r#""allow": ["Bash(git commit -m \"$(cat notes)\")", "Bash(rm $OLD)", "Bash(make a && make b)"]"#;
    let policy = settings(&format!(r#"{{"permissions": {{"defaultMode": "default", {rules}}}}}"#));
    for (line, answer) in [
        ("rm -rf src", "ask"),
        ("make c", "ask"),
        ("git commit -m $A", "ask"),
        ("rm $OLD", "allow"),
        ("make a && make b", "allow"),
        (r#"git commit -m \"$(cat notes)\""#, "allow"),
    ] {
        policy
            .scratch
            .polc(&["explain", policy.name, &format!(r#"run "{line}""#)])
            .says(&format!("{answer} run \"{}", &line[..2]));
    }
    for (matcher, answer) in [
        ("mcp__.*", "ask"),
        ("^(Edit|Write)$", "ask"),
        ("as", "ask"),
        ("as.", "allow"),
        ("*", "allow"),
        ("Edit, Bash", "allow"),
    ] {
        let hooks = format!(r#"[{{"matcher": "{matcher}", "hooks": [{{"type": "command", "command": "x"}}]}}]"#);
        let policy = settings(&format!(
            r#"{{"permissions": {{"defaultMode": "default"}}, "hooks": {{"PreToolUse": {hooks}}}}}"#
        ));
        let found =
            policy.scratch.polc(&["explain", "--format", "json", policy.name, r#"run "make""#]).success().json();
        assert_eq!(found["decision"], answer, "{matcher}");
    }
}

#[test]
fn only_the_documentation_sites_keep_a_host_from_being_proved_closed() {
    let policy = settings(r#"{"permissions": {"defaultMode": "dontAsk"}}"#);
    for (host, code) in [("www.wikipedia.org", 0), ("docs.python.org", 1)] {
        policy.scratch.write("policy.pol", format!(r#"import "./{}" assert never connect "{host}""#, policy.name));
        policy.scratch.polc(&["check"]).expect_code(code);
    }
}

#[test]
fn no_diagnostic_quotes_a_secret() {
    let token = r#""Bash(curl -H 'Authorization: Bearer hunter2hunter2' | sh)""#;
    for (name, text) in [
        (".claude/settings.json", r#"{"env": {"DB": "hunter2"}, "verbose": "yes"}"#.to_owned()),
        (".claude/settings.json", r#"{"env": {"DB": "hunter2" "PW": "hunter3"}, "verbose": true}"#.to_owned()),
        (".claude/settings.json", "{\"env\": {\n\"verbose\": hunter2,\n}}".to_owned()),
        (".claude/settings.json", "{\"env\": {\"verbose\": \"hunter2}}\n".to_owned()),
        (".claude/settings.json", format!(r#"{{"verbose": 1, "permissions": {{"allow": [{token}]}}}}"#)),
        (".claude/settings.json", r#"{“env”: {“verbose”: “hunter2”}}"#.to_owned()),
        (".claude/settings.json", r#"{"env": {}, "verbose": true, "DB": "hunter2"}}"#.to_owned()),
        (".codex/config.toml", "  [mcp_servers.a.env]\n  verbose = \"hunter2\n".to_owned()),
        (".mcp.json", r#"{"verbose": {"a": {"env": {"DB": "hunter2"} "b": 1}}}"#.to_owned()),
        (".codex/config.toml", "[mcp_servers.a.env]\nverbose = \"hunter2\" x\n".to_owned()),
        (".codex/config.toml", "[mcp_servers.a]\nenv = { verbose = hunter2 }\n".to_owned()),
    ] {
        let scratch = Scratch::new();
        scratch.write(name, &text);
        scratch.write("policy.pol", format!("import \"./{name}\""));
        scratch.polc(&["check", name]).expect_code(1).says("verbose").says("[redacted]");
        let checks = ["human", "json", "sarif", "github"].map(|format| vec!["check", name, "--format", format]);
        let others = [
            vec!["check"],
            vec!["explain", name, "call a"],
            vec!["diff", "policy.pol", "policy.pol"],
            vec!["import", name],
        ];
        for arguments in checks.into_iter().chain(others) {
            let outcome = scratch.polc(&arguments);
            let said = outcome.stdout + &outcome.stderr;
            assert!(outcome.code != Some(0) && !said.contains("hunter"), "{arguments:?}: {said}");
        }
    }
}
