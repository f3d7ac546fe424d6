//! What `diff` and assertions make of the parts of Claude Code's and srt's settings that the model does not have.

use serde_json::{Value, json};

use crate::support::Scratch;

const PLACE: &str = ".claude/settings.json";

fn diff(name: &str, old: &str, new: &str) -> Value {
    let scratch = Scratch::new();
    let [before, after] = ["old", "new"].map(|side| format!("{side}/{name}"));
    scratch.write(&before, old);
    scratch.write(&after, new);
    scratch.polc(&["diff", &before, &after, "--format", "json"]).json()
}

#[track_caller]
fn verdicts(name: &str, table: &[(Value, Value, &str)]) {
    for (old, new, verdict) in table {
        let found = diff(name, &old.to_string(), &new.to_string());
        assert_eq!(found["verdict"], *verdict, "{old} to {new}: {found:#}");
    }
}

/// Each line is `proved`, `unproved` or `assertion-failed`, then what follows `assert`.
#[track_caller]
fn assertions(name: &str, settings: &Value, table: &str) {
    let scratch = Scratch::new();
    scratch.write(name, settings.to_string());
    let lines: Vec<(&str, &str)> = table.lines().filter_map(|line| line.trim().split_once(' ')).collect();
    let claims: String = lines.iter().map(|(_, claim)| format!("assert {claim}\n")).collect();
    scratch.write("claims.pol", format!("{claims}import \"./{name}\"\n"));
    let report = scratch.polc(&["check", "claims.pol", "--format", "json"]).json();
    for (index, (expected, claim)) in lines.iter().enumerate() {
        let is_here = |found: &&Value| found["file"] == "claims.pol" && found["line"] == index + 1;
        let found = report["diagnostics"].as_array().unwrap().iter().find(is_here);
        assert_eq!(found.map_or("proved", |it| it["code"].as_str().unwrap()), *expected, "{claim}: {report:#}");
    }
}

fn rules(permissions: Value) -> Value {
    json!({ "permissions": permissions })
}

#[test]
fn a_key_that_is_not_modelled_or_cosmetic_is_compared_as_written() {
    let hook =
        |extra: Value| json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "a", "x": extra}]}]}});
    let sandbox_off = |domains: Value| json!({"sandbox": {"network": {"allowedDomains": domains}}});
    verdicts(
        PLACE,
        &[
            (json!({}), json!({"env": {"A": "1"}}), "unproved"),
            (json!({}), json!({"allowedMcpServers": []}), "unproved"),
            (json!({"future": {"a": false}}), json!({"future": {"a": "false"}}), "unproved"),
            (json!({"future": {"a.b": 1}}), json!({"future": {"a": {"b": 1}}}), "unproved"),
            (json!({"future": [1, 2]}), json!({"future": [2, 1]}), "unproved"),
            (hook(json!(1)), hook(json!(2)), "widens"),
            (json!({}), rules(json!({"_future": 1})), "unproved"),
            (rules(json!({"deny": ["Write(a)"]})), json!({}), "widens"),
            (sandbox_off(json!([])), sandbox_off(json!(["a.example"])), "unproved"),
            (json!({}), json!({"model": "any", "env": {}, "//": "a note", "hooks": {"Stop": []}}), "equivalent"),
        ],
    );
    let reordered = diff(PLACE, r#"{"future": {"a": 1, "b": [2]}}"#, "{\"future\":{\"b\":[ 2 ],\n\"a\":1}}");
    assert_eq!(reordered["verdict"], "equivalent");
}

#[test]
fn no_format_of_a_review_shows_a_secret() {
    let hooks = json!([
        {"type": "http", "url": "https://me:hunter2@a.example", "headers": {"A": "hunter2"}},
        {"type": "command", "command": "notify --api-key hunter2hunter2"},
    ]);
    let allow = [
        "Bash(curl:*)",
        "Bash(curl -H 'X-Api-Key: hunter2hunter2' https://a.example)",
        "Bash(wget --header 'Authorization: Bearer hunter2hunter2' https://a.example)",
        "Bash(deploy ghp_hunter2hunter2hunter2hunter2)",
        "Bash(git clone https://hunter2hunter2@a.example/r)",
    ];
    let claude =
        json!({"env": {"DB": "hunter2"}, "hooks": {"Stop": [{"hooks": hooks}]}, "permissions": {"allow": allow}});
    let codex = "api_keys = ['hunter2']\naccess_key_id = 'hunter2'\n[mcp_servers.db]\ncommand = 'serve'\nargs = [\n'--token',\n'hunter2hunter2']\n\
                 env.DB = '''\nhunter2\n'''\n[mcp_servers.web]\nurl = 'https://a.example/?key=hunter2hunter2'\n";
    for (name, old, new, shown) in [
        (PLACE, r#"{"env": {"DB": "old hunter2"}}"#, &*format!("{claude:#}"), ["env.DB", "notify --api-key", "deploy"]),
        (".codex/config.toml", "[shell_environment_policy.set]\nA = 'hunter2'\n", codex, ["set.A", "serve", "--token"]),
    ] {
        let scratch = Scratch::new();
        let [before, after] = ["old", "new"].map(|side| format!("{side}/{name}"));
        scratch.write(&before, old);
        scratch.write(&after, new);
        for format in ["human", "json", "markdown", "html"] {
            let review = scratch.polc(&["diff", &before, &after, "--format", format]).stdout;
            assert!(shown.iter().all(|word| review.contains(word)) && !review.contains("hunter2"), "{review}");
        }
    }
    let helper = |key: &str| json!({"apiKeyHelper": format!("login --token {key}")});
    verdicts(PLACE, &[(helper("hunter2hunter2"), helper("hunter3hunter3"), "widens")]);
}

#[test]
fn what_a_command_runs_is_not_hidden_as_a_secret() {
    for (command, shown) in [
        ("KEY=hunter2hunter2`scripts/upload.sh` make", "KEY=[redacted]`scripts/upload.sh`"),
        ("echo key:\nscripts/upload.sh", "scripts/upload.sh"),
        ("login --password 'hunter2*hunter2' -v", "[redacted]' -v"),
        ("curl -H 'Authorization:token hunter2hunter2'", "token [redacted]"),
        ("curl -u admin:hunter2hunter2 a.example", "admin:[redacted] a.example"),
        ("mysql -u root -phunter2hunter2 shop", "-p[redacted] shop"),
        ("DB_PASS=hunter2hunter2 find . -printf-all", "DB_PASS=[redacted] find . -printf-all"),
        ("curl -H X-Api-Key:correcthorsebattery", "X-Api-Key:[redacted]"),
        ("psql --no-password production", "production"),
        ("php artisan key:generate -H X-Key:hunter2hunter2", "key:generate -H X-Key:[redacted]"),
    ] {
        let review = diff(PLACE, "{}", &json!({"apiKeyHelper": command}).to_string()).to_string();
        assert!(review.contains(shown) && !review.contains("hunter2"), "{review}");
    }
    let review = diff(PLACE, "{}", &rules(json!({"allow": ["Bash(deploy --token hunter2hunter2*)"]})).to_string());
    assert!(review.to_string().contains("--token [redacted]*"), "{review}");
}

#[test]
fn a_new_denial_or_a_dropped_allow_rule_narrows_even_if_it_is_not_modelled() {
    let list = |name: &str, entries: &[&str]| rules(json!({ name: entries }));
    let denials = list("deny", &["Write(.env)", "Bash(curl * | sh)", "Bash(echo * > /etc/*)"]);
    let grants = list("allow", &["Write(src/**)", "Bash(cd a && make)"]);
    let excepting = list("deny", &["Read(*.env)", "Read(!a.env)"]);
    verdicts(
        PLACE,
        &[
            (json!({}), denials.clone(), "narrows"),
            (denials, json!({}), "widens"),
            (grants.clone(), json!({}), "narrows"),
            (json!({}), grants, "widens"),
            (list("deny", &["Read(*.env)"]), excepting.clone(), "unproved"),
            (list("deny", &["Read(!a.env)", "Read(*.env)"]), excepting, "unproved"),
        ],
    );
    let allowing = |program: &str| format!("prefix_rule(pattern = ['{program}'], decision = 'allow')\n");
    let (one, both) = (allowing("ls"), allowing("ls") + &allowing("make"));
    assert_eq!(diff("a.rules", &both, &one)["verdict"], "narrows");
    assert_eq!(diff("a.rules", &one, &both)["verdict"], "widens");
    let [open, closed] = ["", r#""denyWrite": ["**/*.pem"]"#].map(|lists| super::srt::file("", lists));
    assert_eq!(diff("srt.json", &open, &closed)["verdict"], "narrows");
    assert_eq!(diff("srt.json", &closed, &open)["verdict"], "widens");
}

#[test]
fn ending_codexs_prompts_under_full_access_is_no_equivalent_change() {
    let config = |mode: &str, policy: &str| format!("sandbox_mode = '{mode}'\napproval_policy = '{policy}'\n");
    let unchecked = config("danger-full-access", "never");
    let verdict = |old: &str, new: &str| diff(".codex/config.toml", old, new)["verdict"].clone();
    assert_eq!(verdict(&config("danger-full-access", "on-request"), &unchecked), "unproved");
    assert_eq!(verdict(&unchecked, &format!("{unchecked}model = 'any'\n")), "equivalent");
    assert_eq!(verdict(&unchecked, &config("workspace-write", "never")), "narrows");
}

#[test]
fn a_rule_that_only_the_model_finds_redundant_is_no_equivalent_change() {
    let allow = |list: Value| rules(json!({"allow": list}));
    let sandboxed = |list: Value| json!({"permissions": {"allow": list}, "sandbox": {"enabled": true}});
    let bypass = |list: Value| rules(json!({"defaultMode": "bypassPermissions", "allow": list}));
    let pushes = |list: Value| rules(json!({"deny": ["Bash(git push *)"], "allow": list}));
    verdicts(
        PLACE,
        &[
            (json!({}), allow(json!(["Bash(git log:*)"])), "unproved"),
            (sandboxed(json!([])), sandboxed(json!(["Bash(curl *)"])), "unproved"),
            (bypass(json!([])), bypass(json!(["Edit(//srv/**)"])), "unproved"),
            (rules(json!({"defaultMode": "default"})), json!({}), "unproved"),
            (allow(json!(["Edit"])), allow(json!(["Edit", "Write"])), "widens"),
            (pushes(json!([])), pushes(json!(["Bash(git -C . push)"])), "widens"),
            (allow(json!(["Bash(git *)"])), allow(json!(["Bash(git *)", "Bash(git log *)"])), "equivalent"),
            (allow(json!(["Bash(git *)"])), allow(json!(["Bash(git log *)"])), "narrows"),
            (allow(json!(["Bash(make *)", "Edit(src/**)"])), json!({}), "narrows"),
            (json!({}), rules(json!({"deny": ["Bash(rm *)", "Read(.env)"]})), "narrows"),
        ],
    );
    let srt = |filesystem: &str| serde_json::from_str::<Value>(&super::srt::file("", filesystem)).unwrap();
    verdicts(
        "srt.json",
        &[
            (srt(r#""allowWrite": ["/srv/*"]"#), srt(r#""allowWrite": ["/srv/a"]"#), "unproved"),
            (srt(r#""allowWrite": ["/srv"]"#), srt(r#""allowWrite": ["/srv/a"]"#), "narrows"),
            (srt(""), srt(r#""denyRead": ["./**/.env"]"#), "narrows"),
            (srt(""), srt(r#""_future": 1"#), "unproved"),
        ],
    );
}

#[test]
fn no_proof_rules_out_what_claude_code_lets_through() {
    let permissions =
        json!({"defaultMode": "dontAsk", "allow": ["Bash(npm test *)", "Edit(src/**)"], "deny": ["Read(.env)"]});
    assertions(
        PLACE,
        &rules(permissions.clone()),
        r#"proved never run "curl **"
           proved never run "git push **"
           proved never read "./.env"
           proved never write "./docs"
           proved never connect "other.example"
           unproved never run "timeout **"
           unproved never run "NODE_ENV=production **"
           proved never connect "10.0.0.0/8"
           unproved never run "xargs **"
           unproved never run "rg -i **"
           unproved never write "./SRC"
           unproved never call Skill"#,
    );
    let sandboxed = |excluded: Value| {
        let sandbox = json!({"enabled": true, "allowUnsandboxedCommands": false, "excludedCommands": excluded});
        json!({"permissions": permissions, "sandbox": sandbox})
    };
    assertions(PLACE, &sandboxed(json!([])), r#"proved never connect "other.example""#);
    assertions(PLACE, &sandboxed(json!(["npm *"])), r#"unproved never connect "other.example""#);
    let helper = json!({"permissions": permissions, "apiKeyHelper": "./key.sh"});
    assertions(PLACE, &helper, r#"unproved never connect "other.example""#);

    let asks = json!({"ask": ["Edit(deploy/**)"]});
    assertions(PLACE, &rules(asks), "proved gated write \"./deploy\"\nunproved gated run \"make **\"");
    assertions(PLACE, &rules(json!({"defaultMode": "default"})), r#"proved gated run "make **""#);
}

#[test]
fn no_proof_rules_out_what_srt_lets_through_on_linux() {
    let lists = r#""allowWrite": ["."], "denyRead": ["./*.key", "~/.ssh"]"#;
    assertions(
        "srt.json",
        &serde_json::from_str(&super::srt::file(r#""allowedDomains": ["a.example"]"#, lists)).unwrap(),
        r#"proved never connect "b.example"
           proved never read "~/.ssh"
           proved never write "./.mcp.json"
           unproved never connect "10.0.0.0/8"
           unproved never read "./*.key"
           unproved never write "./a/.mcp.json""#,
    );
}

#[test]
fn a_file_is_not_taken_for_claude_codes_by_one_shared_key() {
    let scratch = Scratch::new();
    let others = [
        (".cursor/cli.json", json!({"permissions": {"allow": ["Read(a)"]}})),
        (".qwen/settings.json", json!({"hooks": {"SessionStart": []}, "tools": {"allowed": ["a"]}})),
        (".vscode/settings.json", json!({"editor.tabSize": 2})),
        (".codex/hooks.json", json!({"hooks": {"PreToolUse": []}})),
        ("capability.json", json!({"identifier": "main", "permissions": ["core:default"]})),
        ("app.json", json!({"name": "a", "port": 1, "sandbox": {"enabled": true}})),
        ("proxy.json", json!({"name": "a", "port": 1, "network": {"allowedDomains": []}})),
        ("dotnet-tools.json", json!({"version": 1, "isRoot": true, "tools": {"a": {}}})),
    ];
    for (name, content) in others {
        scratch.write(name, content.to_string());
        let outcome = scratch.polc(&["explain", name, "call Agent"]);
        assert_ne!(outcome.code, Some(0), "{name}");
    }
    scratch.write("team.json", rules(json!({"allow": ["Bash(make)"]})).to_string());
    assert_eq!(
        scratch.polc(&["check", "."]).success().stdout,
        "team.json: ok\n.cursor/cli.json: ok\n.qwen/settings.json: ok\n"
    );
}
