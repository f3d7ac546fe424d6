//! How many single edits of a policy with business rules `diff` decides, and how quickly.
//!
//! Each time is that of a whole process. Each witness is pasted into a `test` block, which `check` then runs.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::single_edits;
use crate::timing::polc;

const POLICIES: [(&str, &str); 3] = [
    ("airline", include_str!("../../examples/airline.pol")),
    ("bank", include_str!("policies/bank.pol")),
    ("deployment", include_str!("policies/deployment.pol")),
];

/// `None` if the policy is invalid.
fn json(directory: &Path, arguments: &[&str]) -> Option<Value> {
    let output = polc(directory).args(arguments).args(["--format", "json"]).output().unwrap();
    serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.code() != Some(2))
}

/// Whether each policy gives the witness its stated answer, and the looser one admits each request before it.
fn replays(directory: &Path, change: &Value, [old, new]: [String; 2]) -> bool {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let given: Vec<String> = change["given"].as_array().unwrap().iter().map(text).collect();
    let is_passed = |policy: &str, steps: &[String], request: &str, effects: &[&str]| {
        let steps: String = steps.iter().map(|step| format!("given {step}\n")).collect();
        effects.iter().any(|effect| {
            let test = format!("{policy}\ntest \"witness\" {{\n{steps}expect {effect} {request}\n}}\n");
            std::fs::write(directory.join("test.pol"), test).unwrap();
            json(directory, &["check", "test.pol"]).is_some_and(|it| !it.to_string().contains("\"test-failed\""))
        })
    };
    let answers = |policy, effect: &Value| {
        let effect = effect.as_str().unwrap();
        is_passed(
            policy,
            &given,
            &text(&change["witness"]),
            &[&[effect][..], &["error"][..usize::from(effect == "deny")]].concat(),
        )
    };
    let last_call = given.iter().rposition(|step| step.starts_with("call "));
    let is_admitted = last_call.is_none_or(|index| {
        let request = given[index].split(" returns ").next().and_then(|it| it.split(" fails ").next()).unwrap();
        is_passed(&new, &given[..index], request, &["allow", "ask"])
    });
    answers(&old, &change["old"]) && answers(&new, &change["new"]) && is_admitted
}

pub fn run(directory: &Path) {
    println!(
        "| policy | edits | decided | witnesses that replay | median | 95th percentile | slowest |\n|---|---|---|---|---|---|---|"
    );
    let mut open = Vec::new();
    for (name, old) in POLICIES {
        std::fs::write(directory.join("old.pol"), old).unwrap();
        let (mut times, mut decided, mut witnesses, mut replayed) = (Vec::<Duration>::new(), 0, 0, 0);
        for edit in single_edits::of(old) {
            let new = edit.applied_to(old);
            std::fs::write(directory.join("new.pol"), &new).unwrap();
            let start = Instant::now();
            let Some(diff) = json(directory, &["diff", "old.pol", "new.pol"]) else { continue };
            times.push(start.elapsed());
            match diff["verdict"].as_str().unwrap() {
                "unproved" => open.push(format!("{name}, {}", edit.describe(old))),
                _ => decided += 1,
            }
            let changes = diff["changes"].as_array().unwrap().iter();
            if let Some(change) = changes.filter(|it| it["direction"] == "widens").find(|it| it["witness"].is_string())
            {
                witnesses += 1;
                replayed += usize::from(replays(directory, change, [old, &new].map(single_edits::without_claims)));
            }
        }
        times.sort();
        let [median, high, slowest] =
            [50, 95, 100].map(|percent| times[(times.len() - 1) * percent / 100].as_secs_f64());
        let (count, share) = (times.len(), 100.0 * f64::from(decided) / times.len() as f64);
        println!(
            "| {name} | {count} | {share:.1}% | {replayed} of {witnesses} | {median:.2} s | {high:.2} s | {slowest:.2} s |"
        );
    }
    open.iter().for_each(|edit| println!("\nunproved: {edit}"));
}
