//! What the hook knows of its agent's tools, and what it keeps from all of them.

use serde_json::json;

use super::{CLAUDE, CODEX, before, expect, hook};
use crate::monitor::example;
use crate::support::Scratch;

const RULES: &str = r#"allow call "*"  allow read, write "."  deny read "./keys"  allow run "ls **"
    allow http GET "https://a.example/**""#;

#[test]
fn rules_govern_the_agents_tools_without_an_import() {
    let file = |name: &str| json!({"file_path": name});
    for start in [
        "",
        "import \"std/tools/codex\"",
        "tool Read(file_path: string, ..)  tool Bash(command: string, ..)",
        "tool Edit(file_path: string, ..) does write args.file_path",
    ] {
        let scratch = Scratch::with_policy(&format!("{start}\n{RULES}"));
        let cases = [
            ("Read", file("a"), "allow"),
            ("Read", file("keys/a"), "policy.pol:2"),
            ("Edit", file("keys/a"), "policy.pol:2"),
            ("Bash", json!({"command": "ls"}), "allow"),
            ("Bash", json!({"command": "id"}), "nothing grants run"),
            ("WebFetch", json!({"url": "https://a.example/"}), "allow"),
            ("WebFetch", json!({"url": "https://b.example/"}), "nothing grants http"),
        ];
        expect(&scratch, &CLAUDE, &cases);
    }
    let image = |name: &str| json!({"path": name});
    let cases = [("view_image", image("a.png"), "allow"), ("view_image", image("keys/a.png"), "policy.pol")];
    expect(&Scratch::with_policy(RULES), &CODEX, &cases);
    expect(&Scratch::with_policy("allow call Read"), &CLAUDE, &[("Read", file("a"), "nothing grants read")]);
}

#[test]
fn they_govern_them_from_a_bundle_and_from_another_format() {
    let scratch = Scratch::with_policy(RULES);
    let [workspace, home] = [format!("workspace={}", scratch.root()), format!("home={}", scratch.path("home"))];
    scratch.polc(&["build", "--target", "monitor", "--set", &workspace, "--set", &home]).success();
    scratch.write("settings.json", r#"{"permissions": {"allow": ["Read"], "deny": ["Read(./keys/**)"]}}"#);
    let cases = [("Read", json!({"file_path": "a"}), "allow"), ("Read", json!({"file_path": "keys/a"}), "deny")];
    for policy in ["polc-out/monitor.json", "settings.json"] {
        expect(&scratch, &[&CLAUDE[..], &[policy]].concat(), &cases);
    }
}

#[test]
fn a_tool_that_the_policy_describes_itself_is_counted_once() {
    let policy = r#"tool Bash(command: string, ..) does run args.command
        allow call Bash  allow run "ls"  limit run "ls" to 2 per session"#;
    let ls = |expected| ("Bash", json!({"command": "ls"}), expected);
    expect(&Scratch::with_policy(policy), &CLAUDE, &[ls("allow"), ls("allow"), ls("2 per session")]);
}

#[test]
fn an_undeclared_tool_may_not_name_a_restricted_path() {
    let scratch = Scratch::with_policy(&format!("{RULES}  deny write \"./kept\""));
    scratch.write("keys/a", "");
    scratch.write("kept", "");
    let cases = [
        ("mcp__files__read_file", json!({"path": "keys/a"}), "policy.pol"),
        ("mcp__files__read_files", json!({"paths": [format!("file://{}", scratch.path("keys/a"))]}), "policy.pol"),
        ("mcp__files__read_file", json!({"path": "kept"}), "allow"),
        ("mcp__files__write_file", json!({"path": "kept"}), "policy.pol"),
        ("mcp__notes__add", json!({"text": "rotate keys/a today"}), "allow"),
        ("PowerShell", json!({"command": "Get-Content keys\\a"}), "policy.pol"),
    ];
    expect(&scratch, &CLAUDE, &cases);
}

#[test]
fn no_tool_reads_the_state() {
    let scratch = Scratch::with_policy(
        r#"tool fetch(path: string) does read args.path  allow call "*"  allow run "**"  allow read, write "/""#,
    );
    scratch.write("src/a.rs", "");
    scratch.write(".claude/settings.json", "{}");
    std::os::unix::fs::symlink("polc", scratch.path("door")).unwrap();
    let bash = |line: &str, expected| ("Bash", json!({"command": line}), expected);
    let refused = "polc's state";
    let cases = [
        ("Grep", json!({"pattern": "a"}), refused),
        ("Grep", json!({"pattern": "a", "glob": "*.jsonl"}), refused),
        ("Grep", json!({"pattern": "a", "path": "door"}), refused),
        ("Grep", json!({"pattern": "a", "glob": "*.rs"}), "allow"),
        ("Glob", json!({"pattern": "**/*.jsonl"}), refused),
        ("Glob", json!({"pattern": "src/**"}), "allow"),
        ("Read", json!({"file_path": "polc/audit.jsonl"}), refused),
        ("Read", json!({"file_path": "door/sessions/a"}), refused),
        ("Read", json!({"file_path": "policy.pol"}), "allow"),
        ("fetch", json!({"path": "polc/audit.jsonl"}), refused),
        ("mcp__files__get", json!({"path": "door/audit.jsonl"}), refused),
        bash("cat p*/sessions/*", refused),
        bash("cd door && cat audit.jsonl", refused),
        bash("cat <\"$XDG_STATE_HOME\"/polc/audit.jsonl", refused),
        bash("grep -r token", refused),
        bash("tar cf /dev/null .", refused),
        bash("find . -name '*.jsonl' | xargs cat", refused),
        bash("/opt/polc audit show", "polc's log"),
        bash("grep -r token --include='*.rs' . && ls . && cat policy.pol", "allow"),
        bash("git commit -m 'Tighten policy.pol'", "allow"),
        bash("ls policy.pol | xargs rm", "belongs to polc"),
        bash("cd src && rm ../*.pol", "belongs to polc"),
        bash("rm -r .claude", "belongs to polc"),
    ];
    expect(&scratch, &CLAUDE, &cases);
}

#[test]
fn the_root_directory_is_no_default_workspace() {
    let scratch = Scratch::with_policy(RULES);
    let mut call = before(&scratch, "Read", json!({"file_path": "/a"}));
    call["cwd"] = "/".into();
    hook(&scratch, &CLAUDE, &call).expect_code(2).says("--set workspace");
    assert_eq!(hook(&scratch, &[&CLAUDE[..], &["--set", "workspace=/"]].concat(), &call).success().stdout, "");
}

/// git is the oracle for which pushes rewrite or delete a branch.
#[test]
#[ignore = "needs git"]
fn the_starting_policy_denies_each_push_that_loses_a_commit() {
    let scratch = Scratch::with_policy(&std::fs::read_to_string(example("coding-agent.pol")).unwrap());
    let shell = |script: &str| {
        let mut command = scratch.command("sh");
        command.args(["-c", script]).env("HOME", scratch.root()).env("GIT_CONFIG_NOSYSTEM", "1");
        crate::support::run(&mut command)
    };
    shell(
        "git config --global user.name t && git config --global user.email t@t.example && git init -q --bare remote.git &&
         git init -q -b main work && cd work && git remote add origin ../remote.git && git commit -q --allow-empty -m theirs &&
         git push -q origin main main:refs/heads/other && git commit -q --amend --allow-empty -m ours &&
         git branch fix-d && git -C ../remote.git symbolic-ref HEAD refs/heads/unborn && git -C ../remote.git rev-parse main >../theirs",
    )
    .success();
    let pushes = [
        "push -f origin main",
        "push -uf origin main",
        "push origin main -qfu",
        "push -4vf origin main",
        "push --force-w origin main",
        "push --mirror origin",
        "push --mi origin",
        "push -qd origin other",
        "push origin --del other",
        "push --pru origin refs/heads/fix*:refs/heads/othe*",
        "push origin :other",
        "push origin +main",
        "push origin +HEAD:main",
        "-c remote.origin.push=+refs/heads/main:refs/heads/main push origin",
        "push -u origin fix-d",
        "push --follow-tags origin fix-d",
        "push --dry-run origin main",
        "push origin HEAD:main",
        "push --progress --no-force origin main",
        "push -oci.draft origin fix-d",
    ];
    for push in pushes {
        let reset = "for b in main other; do git -C remote.git update-ref refs/heads/$b $(cat theirs); done
            git -C work fetch -q origin";
        let kept = "for b in main other; do git -C remote.git rev-parse -q --verify $b; done | grep -cFf theirs";
        let kept = shell(&format!("set -f; {reset}; git -C work {push} >/dev/null; {kept}")).stdout;
        let expected = if kept.trim() == "2" { "ask" } else { "deny" };
        let answer = scratch.polc(&["explain", &format!("run \"git {}\"", push.replace('*', "\\\\*"))]).stdout;
        assert!(answer.starts_with(expected), "git {push}: {answer}");
    }
}
