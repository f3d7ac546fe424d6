//! Compares what a target really lets through with the gaps that its coverage entries report.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::Value;

use super::{Fixture, TARGETS};
use crate::support::{POLC, run_with_input};
use crate::workspace::{self, Rule};

pub const FILES: [&str; 7] = ["top", "a/x", "a/k.key", "a/b/x", "a/b/c/x", "d/x", "d/k.key"];
const PATTERNS: [&str; 9] = [".", "./a", "./a/b", "./a/b/c", "./a/x", "./d", "./a/new", "**/*.key", "./*/x"];

pub fn file_policies() -> impl Strategy<Value = String> {
    let verbs = subsequence(vec!["read", "write", "delete"], 1..=3);
    let except = prop::option::weighted(0.2, select(&PATTERNS[1..]));
    let rule = (select(&["allow", "allow", "deny", "deny", "ask"][..]), verbs, select(&PATTERNS[..]), except)
        .prop_map(|(effect, verbs, target, except)| Rule { effect, verbs, target, except });
    (prop::bool::weighted(0.6), prop::collection::vec(rule, 1..6)).prop_map(|(is_broad, mut rules)| {
        rules.extend(is_broad.then(|| Rule {
            effect: "allow",
            verbs: vec!["read", "write"],
            target: ".",
            except: None,
        }));
        workspace::buildable(rules).iter().map(Rule::text).collect()
    })
}

/// How many requests were refused and let through, so that a sandbox that does nothing cannot pass.
#[derive(Debug, Default)]
pub struct Tally([Cell<usize>; 2]);

impl Tally {
    /// A request that passes against the policy needs a gap in a statement that bears on it, and a refusal against the
    /// policy needs a statement that is not exact.
    pub fn judge(&self, fixture: &Fixture, trials: &[(String, bool)]) -> Result<(), TestCaseError> {
        let mut explain = fixture.scratch.command(POLC);
        explain
            .args(["explain", "--format", "json"])
            .args(workspace::settings(&fixture.scratch))
            .args(["policy.pol", "-"]);
        let requests: String = trials.iter().map(|(request, _)| format!("{request}\n")).collect();
        let answers = crate::process::json_lines(&run_with_input(&mut explain, &requests).success().stdout);
        assert_eq!(answers.len(), trials.len());
        let (policy, coverage_entries) = (fixture.scratch.read("policy.pol"), fixture.coverage_entries());
        let text = |line: u64| policy.lines().nth(line as usize - 1).unwrap();
        for ((request, has_passed), answer) in trials.iter().zip(answers) {
            self.0[usize::from(*has_passed)].update(|count| count + 1);
            let verb = request.split(' ').next().unwrap();
            let is_behind = |line: u64| answer["rules"].as_array().unwrap().iter().any(|rule| rule["line"] == line);
            // `explain` does not name a grant that an `except` kept out, nor the default denial behind a restriction.
            let bears = |line: u64| {
                if line == 0 { !is_granted(&answer) } else { is_behind(line) || text(line).contains("except") }
            };
            let admits = |(line, of, entry): &(u64, String, Value)| match has_passed {
                true => of == verb && bears(*line) && entry["status"] == "gap",
                false => entry["status"] != "exact" && (of == verb || verb == "http" && of == "connect"),
            };
            let is_right = *has_passed == (answer["decision"] == "allow") || coverage_entries.iter().any(admits);
            prop_assert!(is_right, "{}: {request} passed: {has_passed}\n{policy}", fixture.target);
        }
        Ok(())
    }

    #[track_caller]
    pub fn expect_both(&self) {
        let [refused, passed] = [0, 1].map(|side| self.0[side].get());
        assert!(passed * 40 > refused && refused * 40 > passed, "{self:?}");
    }
}

fn is_granted(answer: &Value) -> bool {
    !answer["rules"].as_array().unwrap().is_empty()
}

#[test]
fn a_target_that_isolates_less_than_the_policy_asks_has_a_gap() {
    let levels = ["native", "container", "gvisor", "microvm"];
    for target in TARGETS.into_iter().filter(|target| *target != "prompt") {
        let provided = match target {
            "docker" | "kubernetes" | "firecracker" => "microvm",
            "gvisor" => "gvisor",
            "openshell" => "container",
            _ => "native",
        };
        let mut is_held = true;
        for level in levels {
            let fixture =
                Fixture::new(target, &format!("sandbox {{ isolation {level} }}\nallow read, write \".\""), &[]);
            // OpenShell has a gap in the default denial of `write` under any policy.
            fixture.build(&[]).expect_code(i32::from(!is_held || target == "openshell"));
            fixture.build(&["--accept-gaps"]).success();
            fixture.expect_status(1, "", if is_held { "exact" } else { "gap" });
            is_held &= level != provided;
        }
    }
}

#[test]
fn every_example_builds_for_every_target_with_an_account_of_each_statement() {
    for entry in std::fs::read_dir(crate::support::repository().join("examples")).unwrap() {
        let path = entry.unwrap().path();
        let Some(policy) = path.to_str().filter(|name| name.ends_with(".pol")) else { continue };
        let scratch = crate::support::Scratch::new();
        let targets = TARGETS.join(",");
        scratch.polc(&["build", policy, "--target", &targets, "--iface=tap0", "--accept-gaps"]).success();
        assert!(!scratch.read("polc-out/coverage.json").contains("a fault in polc"), "{policy}");
        scratch.polc(&["verify", policy, "polc-out", "--accept-gaps"]).success();
    }
}

#[test]
fn one_sandbox_does_not_close_the_gap_of_another() {
    let fixture = Fixture::new("wasi", "allow read, write \".\"\ndeny read \"./key\"", &["key"]);
    fixture.build(&["--root", "/", "--target", "bwrap,oci"]).expect_code(1).says("wasi cannot enforce `read`");
    Fixture { target: "bwrap", ..fixture }.build(&["--root", "/"]).success();
}

#[test]
fn a_grant_that_would_reach_something_else_is_not_exact() {
    for (target, policy, verb, absent) in [
        ("srt", "allow connect \"0.0.0.0:*\"", "connect", ("settings.json", "\"0.0.0.0\"")),
        ("docker", "allow connect \"localhost:8080\"", "connect", ("compose.yaml", "network_mode")),
        ("openshell", "allow read, write \"/proc/sys\"", "write", ("policy.yaml", "read_write: [/proc")),
        ("wasi", "allow read, write \"./link\" sandbox { scratch \"./link\" }", "write", ("run.sh", "--dir")),
    ] {
        let fixture = Fixture::new(target, policy, &["real/", "link -> real"]);
        fixture.build(super::ANYWAY).success();
        fixture.expect_status(1, verb, "stricter");
        assert!(!fixture.text(absent.0).contains(absent.1), "{target}");
    }
}
