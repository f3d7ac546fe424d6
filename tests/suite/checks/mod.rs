//! `polc check` and `polc graph`.

mod agent_settings;
mod budgets;
mod corpus;
mod directories;
mod fixes;
mod flow;
mod graph;
mod projects;
mod reports;
mod sessions;
mod tables;
mod unmodelled;

use std::collections::BTreeMap;

use polc_core::document::Location;
use polc_core::eval::Session;
use polc_core::policy::{Effect, Policy, TestStep};
use serde_json::Value;

use crate::support::Scratch;

#[track_caller]
fn findings(scratch: &Scratch, path: &str) -> Vec<Value> {
    let outcome = scratch.polc(&["check", path, "--format", "json"]);
    let found = outcome.json()["diagnostics"].as_array().unwrap().clone();
    outcome.expect_code(found.iter().any(|finding| finding["severity"] == "error").into());
    found
}

fn text<'v>(finding: &'v Value, key: &str) -> &'v str {
    finding[key].as_str().unwrap()
}

fn line(finding: &Value) -> usize {
    finding["line"].as_u64().unwrap() as usize
}

#[track_caller]
fn resolved(policy: &str) -> Policy {
    let name = "policy.pol".to_owned();
    let mut files = BTreeMap::from([(name.clone(), policy.to_owned())]);
    let resolution =
        polc_core::resolve(&mut files, &Location { identity: name.clone(), name }, &BTreeMap::new()).unwrap();
    resolution.policy.unwrap_or_else(|| panic!("{policy}\n{:#?}", resolution.diagnostics))
}

/// The answer to a finding's witness, read back from the text that a user would paste into a test.
#[track_caller]
fn replay(policy: &str, finding: &Value) -> Effect {
    let given = finding["given"].as_array().unwrap().iter().map(|step| format!("given {}\n", step.as_str().unwrap()));
    let steps = given.collect::<String>() + "expect deny " + text(finding, "witness");
    let policy = resolved(&format!("{policy}\ntest \"witness\" {{\n{steps}\n}}"));
    let mut session = Session::new(&policy, policy.scope(finding["task"].as_str(), finding["tool"].as_str()).unwrap());
    for (_, step) in &policy.tests.iter().find(|test| test.name == "witness").unwrap().steps {
        match step {
            TestStep::Message { role, text } => session.record_message(role, text),
            TestStep::Time(time) => session.context.now = *time,
            TestStep::Role(role) => session.add_role(role),
            TestStep::Agent(agent) => session.context.agent.clone_from(agent),
            TestStep::Label(name) => session.add_label(name),
            TestStep::Request { request, approved, result } => {
                session.record(request, approved.as_ref(), result.as_ref())
            }
            TestStep::Result { request, result } => session.record_result(request, result),
            TestStep::Refused(request) => session.record_refusal(request),
            TestStep::Expect { request, .. } => return session.decide(request).effect,
        }
    }
    unreachable!("the test ends with its `expect`")
}
