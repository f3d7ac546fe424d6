//! `polc import`, checked against `polc diff`.

use std::fs;

use serde_json::Value;

use crate::support::{Scratch, shared};

/// What the diff between a file and its import lists beside the entries that polc cannot represent, and what the import
/// said that it lost.
fn differences(scratch: &Scratch, file: &str) -> (Vec<Value>, String) {
    let imported = scratch.polc(&["import", file]).success();
    scratch.write("imported.pol", &imported.stdout);
    let diff = scratch.polc(&["diff", file, "imported.pol", "--format", "json"]).json();
    let (unmodelled, others): (Vec<Value>, _) = diff["changes"]
        .as_array()
        .unwrap()
        .iter()
        .cloned()
        .partition(|change| change["kind"] == "unmodelled" || change["kind"] == "entry");
    assert!(unmodelled.is_empty() || imported.stderr.contains("not carried over"), "{file}");
    (others, imported.stderr)
}

#[test]
fn settings_become_a_tidy_policy_with_the_same_answers() {
    let scratch = Scratch::new();
    let settings = r#"{"network": {"allowedDomains": ["a.example", "b.example"], "deniedDomains": []},
        "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []}}"#;
    scratch.write("srt-settings.json", settings);
    assert_eq!(differences(&scratch, "srt-settings.json"), (Vec::new(), String::new()));
    scratch.polc(&["diff", "srt-settings.json", "imported.pol"]).success().says("equivalent");
    let imported = scratch.read("imported.pol");
    assert!(imported.lines().any(|line| line.contains("a.example") && line.contains("b.example")), "{imported}");

    scratch.write("imported.pol", imported.replace("b.example", "c.example"));
    scratch.polc(&["diff", "srt-settings.json", "imported.pol"]).expect_code(1).says("c.example");
}

#[test]
fn what_cannot_be_carried_over_is_listed_with_its_line() {
    let scratch = Scratch::new();
    scratch.write("settings.json", "{\"sandbox\": {\"enabled\": true,\n\"excludedCommands\": [\"docker\"]}}");
    let (others, said) = differences(&scratch, "settings.json");
    assert_eq!(others, [Value::Null; 0]);
    assert!(said.contains("settings.json:2") && scratch.read("imported.pol").contains("settings.json:2"), "{said}");
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn each_file_of_the_corpus_keeps_its_meaning() {
    let corpus = shared("corpus");
    let folders = [
        "claude-code",
        "codex",
        "srt",
        "seccomp",
        "openshell/openshell",
        "openshell/nemoclaw-march",
        "openshell/nemoclaw-august",
    ];
    let (scratch, mut compared) = (Scratch::new(), 0);
    for file in folders.iter().flat_map(|folder| fs::read_dir(corpus.join(folder)).unwrap()) {
        let file = file.unwrap().path().to_str().unwrap().to_owned();
        if scratch.polc(&["explain", &file, "env \"A\""]).code != Some(0) {
            continue;
        }
        let (others, said) = differences(&scratch, &file);
        let is_owned_up_to = |change: &Value| change["direction"] == "narrows" && said.contains("now holds for all");
        assert!(others.iter().all(is_owned_up_to), "{file}: {others:#?}");
        compared += 1;
    }
    assert!(compared > 70, "{compared}");
}

#[test]
fn a_tool_may_have_the_name_of_a_keyword() {
    let scratch = Scratch::new();
    scratch.write("opencode.json", r#"{"permission": {"task": "deny"}}"#);
    assert_eq!(differences(&scratch, "opencode.json").0, [Value::Null; 0]);
    assert!(scratch.read("imported.pol").contains(r#"tool "task"("#));
}
