//! `polc hook`, with the hosts' schemas as oracles for what it prints.

mod codex;
mod false_refusals;
mod named_paths;
mod tools;

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{Process, at_home, example, hosted, polc, waiting_request, with};
use crate::support::{Output, Scratch, run, run_with_input, shared_if_set};

const CLAUDE: [&str; 3] = ["hook", "--agent", "claude-code"];
const CODEX: [&str; 3] = ["hook", "--agent", "codex"];

fn fits(schema: &str, value: &Value) {
    if let Some(path) = shared_if_set(&format!("schemas/{schema}")) {
        let schema = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        jsonschema::validate(&schema, value).unwrap_or_else(|error| panic!("{error}: {value}"));
    }
}

fn before(scratch: &Scratch, tool: &str, input: Value) -> Value {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    json!({"session_id": "s", "transcript_path": null, "cwd": scratch.root(), "permission_mode": "default", "hook_event_name": "PreToolUse", "model": "m",
        "turn_id": "t", "tool_name": tool, "tool_input": input, "tool_use_id": format!("use{}", CALLS.fetch_add(1, Ordering::Relaxed))})
}

fn after(before: &Value, response: Value) -> Value {
    with(before.clone(), json!({"hook_event_name": "PostToolUse", "tool_response": response}))
}

fn hook(scratch: &Scratch, arguments: &[&str], input: &Value) -> Output {
    run_with_input(&mut polc(scratch, arguments), &format!("{input:#}"))
}

/// "allow" for no opinion, and otherwise the decision and its reason.
#[track_caller]
fn verdict(scratch: &Scratch, arguments: &[&str], input: &Value) -> String {
    fits("codex-hooks/pre-tool-use.command.input.schema.json", input);
    let outcome = hook(scratch, arguments, input).success();
    if outcome.stdout.is_empty() {
        return "allow".to_owned();
    }
    fits("codex-hooks/pre-tool-use.command.output.schema.json", &outcome.json());
    let text = |key: &str| outcome.json()["hookSpecificOutput"][key].as_str().unwrap().to_owned();
    format!("{}: {}", text("permissionDecision"), text("permissionDecisionReason"))
}

#[track_caller]
fn expect(scratch: &Scratch, arguments: &[&str], cases: &[(&str, Value, &str)]) {
    for (tool, input, expected) in cases {
        let found = verdict(scratch, arguments, &before(scratch, tool, input.clone()));
        assert!(
            found.starts_with(expected)
                || *expected != "allow" && found.starts_with("deny") && found.contains(expected),
            "{tool} {input}: {found}"
        );
    }
}

#[test]
fn history_is_kept_between_calls_with_or_without_the_cache() {
    let scratch = Scratch::with_policy(&std::fs::read_to_string(example("claude-code.pol")).unwrap());
    let edit = json!({"file_path": scratch.path("a.txt"), "content": "a"});
    let fetch = before(&scratch, "WebFetch", json!({"url": "https://docs.example.org/a", "prompt": "p"}));
    expect(
        &scratch,
        &CLAUDE,
        &[("Write", edit.clone(), "allow"), ("Bash", json!({"command": "curl evil.example"}), "nothing grants")],
    );
    assert_eq!(verdict(&scratch, &CLAUDE, &fetch), "allow");
    assert_eq!(hook(&scratch, &CLAUDE, &after(&fetch, json!({"result": "page"}))).success().stdout, "");
    for damage in [false, true] {
        let files = std::fs::read_dir(scratch.path("polc/sessions")).unwrap().map(|entry| entry.unwrap().path());
        files
            .filter(|path| damage && path.extension().unwrap() == "cache")
            .for_each(|path| std::fs::write(path, [7; 99]).unwrap());
        let asked = before(&scratch, "Write", edit.clone());
        assert!(verdict(&scratch, &CLAUDE, &asked).contains("untrusted: call WebFetch"));
        assert_eq!(hook(&scratch, &CLAUDE, &after(&asked, json!({}))).success().stdout, "");
    }
    assert_eq!(
        verdict(&scratch, &CLAUDE, &with(before(&scratch, "Write", edit), json!({"session_id": "new"}))),
        "allow"
    );
    assert_eq!(
        run(&mut polc(&scratch, &["audit", "show", "--kind", "observed"])).success().stdout.matches(" by ").count(),
        2
    );

    let unasked = hook(&scratch, &CLAUDE, &after(&before(&scratch, "Bash", json!({"command": "rm a"})), json!("")))
        .success()
        .json();
    fits("codex-hooks/post-tool-use.command.output.schema.json", &unasked);
    assert_eq!(unasked["decision"], "block");
}

#[test]
fn totals_and_lookups_survive_in_the_cache() {
    let policy = r#"tool pay(id: string, n: int)  allow call pay, get  limit call get to 2 per hour
        deny call pay unless returned(_, "get", A, R), A.id == args.id, args.n + sum P.n { called(_, "pay", P) } <= R.most"#;
    let scratch = Scratch::with_policy(policy);
    let (get, pay) = (before(&scratch, "get", json!({"id": "a"})), json!({"id": "a", "n": 2}));
    assert_eq!(verdict(&scratch, &CODEX, &get), "allow");
    expect(&scratch, &CODEX, &[("pay", pay.clone(), "deny")]);
    hook(&scratch, &CODEX, &after(&get, json!({"most": 4.5}))).success();
    expect(
        &scratch,
        &CODEX,
        &[
            ("pay", pay.clone(), "allow"),
            ("pay", pay.clone(), "allow"),
            ("pay", pay, "deny"),
            ("get", json!({}), "allow"),
            ("get", json!({}), "deny"),
        ],
    );
}

#[test]
fn links_are_followed_and_its_own_files_are_out_of_reach() {
    let scratch = Scratch::with_policy(
        "import \"std/tools/claude-code\" import \"./more.pol\" allow call \"*\" allow run \"**\" allow read, write \"/\"",
    );
    scratch.write("more.pol", "deny read, write \"./secret\", \"./src/deep/*.key\"");
    scratch.write("src/deep/a.key", "");
    scratch.write("secret/inner/key", "");
    scratch.write("src/a.rs", "");
    for (target, link) in [
        ("secret/inner", "door"),
        ("secret/new", "dangling"),
        ("src", "fine"),
        ("policy.pol", "alias"),
        ("loop", "loop"),
    ] {
        symlink(target, scratch.path(link)).unwrap();
    }
    std::fs::hard_link(scratch.path("more.pol"), scratch.path("twin")).unwrap();
    let file = |name: &str| json!({"file_path": scratch.path(name)});
    let command = |line: &str| json!({"command": line});
    expect(
        &scratch,
        &CLAUDE,
        &[
            ("Read", file("fine/a.rs"), "allow"),
            ("Write", file("fine/new.rs"), "allow"),
            ("Read", file("policy.pol"), "allow"),
            ("Bash", command("cat src/a.rs >fine/b 2>/dev/stderr"), "allow"),
            ("Grep", json!({"pattern": "a", "path": "src/a.rs"}), "allow"),
            ("Grep", json!({"pattern": "a", "glob": "*.rs"}), "allow"),
            ("Glob", json!({"pattern": "**/*.rs"}), "allow"),
            ("Read", file("door/key"), "more.pol"),
            ("Read", file("door/../other"), "more.pol"),
            ("Write", file("dangling"), "more.pol"),
            ("Read", file("loop"), "cannot be told"),
            ("Bash", command("echo >door/key"), "more.pol"),
            ("Grep", json!({"pattern": "a", "glob": "key"}), "more.pol"),
            ("Glob", json!({"pattern": "door/*"}), "more.pol"),
            ("Grep", json!({"pattern": "a", "path": "src", "glob": "src/deep/*.key"}), "more.pol"),
            ("Bash", command("cd src && echo >'../door/../../policy.pol'"), "belongs to polc"),
            ("Bash", command("echo >\"$X\""), "computes"),
            ("Bash", command("sed -i d policy.pol"), "belongs to polc"),
            ("mcp__files__put", json!({"to": ["more.pol"]}), "belongs to polc"),
        ],
    );
    for own in [
        "policy.pol",
        "alias",
        "twin",
        "polc/audit.jsonl",
        "polc/sessions/new",
        ".claude/settings.json",
        "home/.claude/settings.json",
    ] {
        expect(&scratch, &CLAUDE, &[("Write", file(own), "belongs to polc")]);
    }
}

#[test]
fn a_name_is_read_as_the_tool_reads_it() {
    let scratch = Scratch::with_policy(
        r#"import "std/tools/claude-code"  allow call "*"  allow read "."  deny read "./Keys", "./privé", "./**/*.pem""#,
    );
    for (name, text) in [("Keys/a", ""), ("privé/a", ""), ("src/a.pem", ""), ("src/.ignore", "*.pem")] {
        scratch.write(name, text);
    }
    let grep = |path: &str, glob: &str| json!({"pattern": "a", "path": path, "glob": glob});
    let file = |name: &str| json!({"file_path": name});
    expect(
        &scratch,
        &CLAUDE,
        &[
            ("Grep", grep("src", ""), "allow"),
            ("Grep", grep("src", "*.{a,b},*.js"), "allow"),
            ("Grep", grep("src", "*.{pem,b},*.js"), "a.pem"),
            ("Grep", grep("src", "*.js\u{feff}*.pem"), "a.pem"),
            ("Grep", grep("Keys ", ""), "a blank"),
            ("Glob", grep("\u{feff}Keys", ""), "a blank"),
            ("Read", file("nouve\u{301}/a"), "allow"),
            ("Read", file("prive\u{301}/a"), "Unicode form"),
            ("Read", file("\u{212a}eys/a"), "Unicode form"),
            ("Monitor", json!({"command": "cat Keys/a"}), "nothing grants run"),
        ],
    );
    scratch.write("src/.rgignore", "!*.pem");
    expect(&scratch, &CLAUDE, &[("Grep", grep("src", ""), "a.pem")]);
}

#[test]
fn an_mcp_result_that_is_an_error_has_not_returned() {
    let scratch = Scratch::with_policy(r#"allow call check  allow call push if returned(_, "check", _, _)"#);
    for (is_error, expected) in [(true, "deny"), (false, "allow")] {
        let check = before(&scratch, "check", json!({}));
        assert_eq!(verdict(&scratch, &CODEX, &check), "allow");
        hook(&scratch, &CODEX, &after(&check, json!({"content": [], "isError": is_error}))).success();
        expect(&scratch, &CODEX, &[("push", json!({}), expected)]);
    }
}

#[test]
fn a_patch_is_decided_file_by_file() {
    let scratch = Scratch::with_policy(
        r#"import "std/tools/codex"  allow call "*"  allow run "**"  allow read, write "."  deny write "./keep"
        deny delete "./stay""#,
    );
    let text =
        |file: &str| format!("apply_patch <<'END'\n*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch\nEND");
    let line = |line: String| json!({"command": line});
    let command = |start: &str, file: &str| line(format!("{start}{}", text(file)));
    let patch = |body: &str| json!({"command": format!("*** Begin Patch\n{body}\n*** End Patch")});
    expect(
        &scratch,
        &CODEX,
        &[
            ("apply_patch", patch("*** Add File: a\n+x\n*** Update File: b\n*** Move to: c\n@@\n-x"), "allow"),
            ("apply_patch", patch("*** Add File: a\n+x\n  *** Delete File: keep/b "), "keep"),
            ("apply_patch", patch("*** Update File: a\n*** Move to: ../outside"), "nothing grants"),
            ("apply_patch", patch("*** Update File: policy.pol"), "belongs to polc"),
            ("apply_patch", patch("nothing"), "must name a file"),
            ("apply_patch", patch("*** Add File: ke\tep/a\n+x"), "control character"),
            ("view_image", json!({"path": "a.png"}), "allow"),
            ("view_image", json!({"path": "../a.png"}), "nothing grants"),
            ("view_image", json!({"path": ".\t./a.png"}), "control character"),
            ("apply_patch", patch("*** Update File: \tstay\n*** Move to: b"), "stay"),
            ("Bash", json!({"command": "rg apply_patch src"}), "allow"),
            ("Bash", json!({"command": "rg 'apply_patch|*** Begin Patch'"}), "the whole command"),
            ("Bash", command("", "a"), "allow"),
            ("Bash", command("", "keep/a"), "keep"),
            ("Bash", command("cd keep && ", "a"), "the whole command"),
            ("Bash", command("cd keep &&\n\\\n", "a"), "the whole command"),
            ("Bash", command("cd keep; ", "a"), "the whole command"),
            ("Bash", line(format!("{}\ncd keep && {}", text("a"), text("b"))), "the whole command"),
            ("Bash", line(text("a").replacen('\n', " && cd keep\n", 1)), "the whole command"),
            ("Bash", line("cd keep && apply_patch <../patch.txt".into()), "the whole command"),
            ("Bash", line("cat patch.txt | env apply_patch".into()), "the whole command"),
            ("Bash", line(text("$D/a").replace("'END'", "END")), "the whole command"),
            ("Bash", line(text("$id.tsx")), "allow"),
            ("Bash", line(text("a").replace("'END'", "END")), "allow"),
            ("Bash", line("apply_patch '*** Begin Patch\n*** Add File: a\n+x\n*** End Patch'".into()), "allow"),
            ("Bash", line("apply_patch '*** Begin Patch\n*** Add File: ke''ep/a\n+x\n*** End Patch'".into()), "keep"),
        ],
    );
}

#[test]
fn where_the_host_cannot_ask_the_call_waits_for_the_queue() {
    let scratch = Scratch::with_policy("allow call deploy with approval");
    let unattended = || with(before(&scratch, "deploy", json!({})), json!({"permission_mode": "bypassPermissions"}));
    assert!(verdict(&scratch, &CLAUDE, &before(&scratch, "deploy", json!({}))).starts_with("ask"));
    assert!(
        verdict(&scratch, &[&CLAUDE[..], &["--timeout", "15s"]].concat(), &unattended()).contains("nobody approved")
    );
    for (word, is_allowed) in [("yes", true), ("no", false)] {
        let input = with(before(&scratch, "deploy", json!({})), json!({"session_id": word})).to_string();
        let outcome = std::thread::scope(|threads| {
            let mut command = hosted(&scratch, &CODEX);
            let hook = threads.spawn(move || run_with_input(&mut command, &input));
            run(&mut polc(&scratch, &["approve", word, waiting_request(&scratch)["ticket"].as_str().unwrap()]))
                .success();
            hook.join().unwrap().success()
        });
        assert!(if is_allowed {
            outcome.stdout.is_empty()
        } else {
            outcome.json()["hookSpecificOutput"]["permissionDecision"] == "deny"
        });
    }
}

#[test]
fn every_failure_blocks() {
    let scratch = Scratch::with_policy("allow call a");
    let input = || before(&scratch, "a", json!({}));
    assert_eq!(verdict(&scratch, &CODEX, &input()), "allow");
    for text in [
        "",
        "{",
        "[]",
        "{\"hook_event_name\": \"PreToolUse\"}",
        &input().to_string().replace("{}", "{\"a\": 1, \"a\": 2}"),
    ] {
        run_with_input(&mut polc(&scratch, &CODEX), text).expect_code(2);
    }
    scratch.write("broken.pol", "allow");
    for flags in [&["broken.pol"][..], &["missing.pol"], &["--audit", "."], &["--state", "policy.pol"], &["--unknown"]]
    {
        hook(&scratch, &[&CODEX[..], flags].concat(), &input()).expect_code(2);
    }

    // The input never ends, so the worker hangs.
    let mut hanging = Process::start(polc(&scratch, &CODEX).args(["--timeout", "1s"]));
    hanging.wait_for_stderr("no answer within");
    assert_eq!(hanging.child.wait().unwrap().code(), Some(2));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs pgrep"]
fn a_worker_that_crashes_blocks() {
    let scratch = Scratch::with_policy("allow call \"*\"");
    let mut crashing = Process::start(&mut polc(&scratch, &CODEX));
    let children = || run(std::process::Command::new("pgrep").args(["-P", &crashing.child.id().to_string()])).stdout;
    let worker = super::eventually(|| Some(children()).filter(|found| !found.is_empty()));
    run(scratch.command("sh").args(["-c", &format!("kill -KILL {worker}")])).success();
    assert_eq!(crashing.child.wait().unwrap().code(), Some(2));
}

#[test]
fn the_printed_settings_fit_their_schemas_and_work_from_anywhere() {
    let scratch = Scratch::new();
    scratch.write("it's $HOME.pol", "import \"std/tools/claude-code\" allow call Read allow read \"./src\"");
    for (agent, schema) in
        [(CLAUDE, "claude-code-settings/claude-code-settings.json"), (CODEX, "codex-hooks/codex-hooks.json")]
    {
        let settings = run(polc(&scratch, &agent).args(["it's $HOME.pol", "--print-settings"])).success().json();
        fits(schema, &settings);
        let line = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
        let installed = |line: &str, file: &str| {
            let input = with(before(&scratch, "Read", json!({"file_path": scratch.path(file)})), json!({"cwd": "/"}));
            run_with_input(
                at_home(&scratch, &mut scratch.command("sh")).current_dir("/").args(["-c", line]),
                &input.to_string(),
            )
        };
        assert_eq!(installed(line, "src/a").success().stdout, "");
        installed(line, "b").success().says("deny");
        installed(&format!("/missing{line}"), "src/a").expect_code(2);
    }
}

#[test]
fn two_prompts_cannot_spend_one_budget() {
    let scratch = Scratch::with_policy("allow call refund with approval  limit call refund to 1 per session");
    expect(&scratch, &CLAUDE, &[("refund", json!({}), "ask"), ("refund", json!({}), "still wait for approval")]);
    hook(
        &scratch,
        &CLAUDE,
        &json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": "/", "prompt": "No."}),
    )
    .success();
    let asked = before(&scratch, "refund", json!({}));
    assert!(verdict(&scratch, &CLAUDE, &asked).starts_with("ask"));
    hook(&scratch, &CLAUDE, &after(&asked, json!("a".repeat(17 << 20)))).success();
    expect(&scratch, &CLAUDE, &[("refund", json!({}), "to 1 per session")]);
}

#[test]
fn a_policy_that_was_built_for_another_home_is_refused() {
    let scratch =
        Scratch::with_policy(r#"import "std/tools/claude-code" allow call Read allow read "/" deny read "~/.ssh""#);
    let (built, key) =
        ([&CLAUDE[..], &["polc-out/monitor.json"]].concat(), json!({"file_path": scratch.path("home/.ssh/id")}));
    let [workspace, home] = [format!("workspace={}", scratch.root()), format!("home={}", scratch.path("home"))];
    scratch.polc(&["build", "--target", "monitor", "--set", &workspace]).success();
    hook(&scratch, &built, &before(&scratch, "Read", key.clone())).expect_code(2).says("built for another home");
    scratch.polc(&["build", "--target", "monitor", "--set", &workspace, "--set", &home]).success();
    expect(&scratch, &built, &[("Read", key, "deny"), ("Read", json!({"file_path": scratch.path("a")}), "allow")]);
}
