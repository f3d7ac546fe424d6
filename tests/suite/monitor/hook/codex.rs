//! Whether a command of Codex has returned or failed.

use serde_json::json;

use super::{CODEX, after, before, expect, hook, verdict};
use crate::monitor::{polc, unshared, with};
use crate::support::{Scratch, repository, require_programs, require_user_namespaces, run};

const POLICY: &str = r#"allow call Bash  allow run "test **", "touch always"
allow run "touch passed*" if returned(_, "Bash", A, _), A.command like "test *"
allow run "touch failed*" if failed(_, "Bash", A, _), A.command like "test *""#;

#[test]
#[ignore = "needs codex, python3, ip and user namespaces"]
fn under_the_real_codex_a_failed_command_has_not_returned() {
    let scratch = Scratch::with_policy(POLICY);
    require_programs(&["codex", "python3", "ip"]);
    require_user_namespaces();
    scratch.write("codex/hooks.json", run(polc(&scratch, &CODEX).arg("--print-settings")).success().stdout);
    let commands =
        ["touch failed1", "test -e missing", "touch passed1", "touch failed2", "test -e codex", "touch passed2"];
    scratch.write("commands", commands.join("\n"));
    let script = "ip link set lo up && python3 \"$MODEL\" codex exec --skip-git-repo-check --dangerously-bypass-hook-trust \
                  --sandbox danger-full-access go";
    let model = repository().join("tests/consumers/scripted_model.py");
    run(unshared(&scratch, script).env("MODEL", model).env("CODEX_HOME", scratch.path("codex"))).success();
    let made = ["failed1", "passed1", "failed2", "passed2"].map(|name| std::fs::exists(scratch.path(name)).unwrap());
    assert_eq!(made, [false, false, true, true]);
}

#[test]
fn a_command_whose_status_is_not_in_the_transcript_is_an_error() {
    for (transcript, passed) in [(json!(null), "deny"), (json!("other"), "deny"), (json!("own"), "allow")] {
        let scratch = Scratch::with_policy(POLICY);
        let call = before(&scratch, "Bash", json!({"command": "test -e a"}));
        let record = |id: &serde_json::Value, output: String| json!({"payload": {"type": "item_completed", "item": {"id": id, "status": "completed", "aggregated_output": output}}});
        let own = record(&call["tool_use_id"], "a".repeat(300_000));
        scratch.write("own", format!("{own}\n"));
        scratch.write("other", format!("{}\n", record(&json!("another"), format!("\n{own}\n"))));
        assert_eq!(verdict(&scratch, &CODEX, &call), "allow");
        hook(&scratch, &CODEX, &with(after(&call, json!("")), json!({"transcript_path": transcript}))).success();
        let touch = |name: &str, expected| ("Bash", json!({"command": format!("touch {name}")}), expected);
        expect(&scratch, &CODEX, &[touch("passed", passed), touch("failed", "deny"), touch("always", "allow")]);
    }
}
