//! Several files as one policy.

use crate::support::{POLC, Scratch, run};

const USER: &str = "home/.claude/settings.json";
const PROJECT: &str = ".claude/settings.json";
const LOCAL: &str = ".claude/settings.local.json";
const MANAGED: &str = "managed-settings.json";

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        USER,
        r#"{"permissions": {"allow": ["Bash(make)"], "deny": ["Read(/keys)"], "defaultMode": "bypassPermissions"}}"#,
    );
    scratch.write(PROJECT, r#"{"permissions": {"allow": ["Bash(npm *)"], "deny": ["Read(/data)"]}}"#);
    scratch.write(LOCAL, r#"{"permissions": {"defaultMode": "default", "deny": ["Bash(npm publish)"]}}"#);
    scratch.write(MANAGED, r#"{"allowManagedPermissionRulesOnly": true, "permissions": {"allow": ["Bash(cc)"]}}"#);
    scratch
}

/// With `home` as the home of whoever runs polc.
fn answers(scratch: &Scratch, files: &[&str], requests: &[&str]) -> String {
    let (top, lower) = files.split_last().unwrap();
    let answer = |request: &&str| {
        let mut command = scratch.command(POLC);
        command.env("HOME", scratch.path("home")).args(["explain", top, request]);
        command.args(lower.iter().flat_map(|layer| ["--layer", layer]));
        run(&mut command).success().stdout.split(' ').next().unwrap().to_owned()
    };
    requests.iter().map(answer).collect::<Vec<_>>().join(" ")
}

const COMMANDS: [&str; 4] = ["run \"make\"", "run \"npm ci\"", "run \"npm publish\"", "run \"cc\""];

#[test]
fn lists_add_up_and_the_last_single_value_holds() {
    let scratch = scratch();
    assert_eq!(answers(&scratch, &[USER, PROJECT], &COMMANDS), "allow allow allow allow");
    assert_eq!(answers(&scratch, &[USER, PROJECT, LOCAL], &COMMANDS), "allow allow deny ask");
    assert_eq!(answers(&scratch, &[USER, PROJECT, LOCAL, MANAGED], &COMMANDS), "ask ask ask allow");
}

#[test]
fn each_file_keeps_its_own_anchor_and_its_own_lines() {
    let scratch = scratch();
    let reads = ["read \"~/.claude/keys\"", "read \"./keys\"", "read \"./data\"", "read \"~/.claude/data\""];
    assert_eq!(answers(&scratch, &[USER, PROJECT], &reads), "deny allow deny allow");
    scratch.polc(&["explain", LOCAL, "--layer", PROJECT, "run \"npm ci\""]).success().says(".claude/settings.json:1");
}

#[test]
fn imports_are_layered_by_their_names_in_any_order() {
    let scratch = scratch();
    for (first, second) in [(USER, LOCAL), (LOCAL, USER)] {
        scratch.write("policy.pol", format!("import \"./{first}\"\nimport \"./{second}\""));
        assert_eq!(answers(&scratch, &["policy.pol"], &COMMANDS), "allow ask deny ask");
    }
}

#[test]
fn files_with_no_order_or_no_common_tool_are_refused() {
    let scratch = scratch();
    scratch.write("a.json", scratch.read(USER));
    scratch.write("b.json", scratch.read(LOCAL));
    scratch.write("srt.json", super::srt::file("", ""));
    scratch.write("policy.pol", "import \"./a.json\"\nimport \"./b.json\"");
    scratch.polc(&["check"]).expect_code(1).says("which takes precedence");
    scratch.polc(&["check", "b.json", "--layer", "a.json"]).success();
    scratch.polc(&["check", "b.json", "--layer", "srt.json"]).expect_code(2).says("different tools");
    scratch.polc(&["check", "b.json", "--layer", "./b.json"]).expect_code(2).says("given twice");
}

#[test]
fn a_policy_on_top_makes_claims_about_the_layers() {
    let scratch = scratch();
    scratch.write("policy.pol", "assert never read \"./data\"");
    scratch.polc(&["check", "--layer", LOCAL]).expect_code(1).says("assertion-failed");
    scratch.polc(&["check", "--layer", PROJECT, "--layer", LOCAL]).success();
}

#[test]
fn a_project_cannot_make_the_allowlist_strict_nor_widen_a_strict_one() {
    let scratch = scratch();
    let sandbox = |host: &str| {
        format!(
            r#"{{"permissions": {{"defaultMode": "default"}},
                "sandbox": {{"enabled": true, "network": {{"strictAllowlist": true, "allowedDomains": ["{host}"]}}}}}}"#
        )
    };
    scratch.write(USER, sandbox("user.example"));
    scratch.write(PROJECT, sandbox("project.example"));
    let hosts = ["connect \"user.example:443\"", "connect \"project.example:443\""];
    assert_eq!(answers(&scratch, &[PROJECT], &hosts), "ask allow");
    assert_eq!(answers(&scratch, &[USER, PROJECT], &hosts), "allow deny");
}

#[test]
fn what_a_project_has_no_say_in_it_cannot_tighten() {
    let layered = |user: &str, project: &str, request: &str| {
        let scratch = Scratch::new();
        scratch.write(USER, user);
        scratch.write(PROJECT, project);
        answers(&scratch, &[USER, PROJECT], &[request])
    };
    let files =
        |disabled: bool| format!(r#"{{"sandbox": {{"enabled": true, "filesystem": {{"disabled": {disabled}}}}}}}"#);
    assert_eq!([true, false].map(|user| layered(&files(user), &files(false), "write \"/etc/a\"")), ["allow", "deny"]);
    let user = r#"{"permissions": {"defaultMode": "acceptEdits", "disableBypassPermissionsMode": "disable"}}"#;
    let project = |mode: &str| format!(r#"{{"permissions": {{"defaultMode": "{mode}"}}}}"#);
    assert_eq!(
        ["bypassPermissions", "default"].map(|mode| layered(user, &project(mode), "write \"./a\"")),
        ["allow", "ask"]
    );
    let user = user.replace("acceptEdits", "dontAsk");
    let projects = ["{}".to_owned(), project("bypassPermissions")];
    assert_eq!(projects.map(|project| layered(&user, &project, "run \"make\"")), ["deny", "ask"]);
}

#[test]
fn a_sandbox_that_leaves_files_alone_holds_no_command_to_a_denial() {
    let scratch = Scratch::new();
    let requests = ["read \"./secret\"", "write \"./keep\"", "call Read {\"file_path\": \"./secret\"}"];
    let with_files = |disabled: bool| {
        let sandbox = serde_json::json!({"enabled": true, "filesystem": {"disabled": disabled}});
        let permissions = serde_json::json!({"deny": ["Read(./secret)", "Edit(./keep)"]});
        scratch.write(USER, serde_json::json!({"sandbox": sandbox, "permissions": permissions}).to_string());
        answers(&scratch, &[USER], &requests)
    };
    assert_eq!([false, true].map(with_files), ["deny deny deny", "allow allow deny"]);
}
