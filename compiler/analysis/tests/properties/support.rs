//! Resolving, replaying and seeding, for every test here.

use std::collections::BTreeMap;

use polc_core::document::Location;
use polc_core::eval::Session;
use polc_core::policy::{Effect, Policy, TestStep};
use polc_solver::Witness;
use polc_syntax::source::Sources;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Resolves the first of these files, each of which has its name and its text.
#[track_caller]
pub fn resolve(files: &[(&str, &str)]) -> (Policy, Sources) {
    let root = Location { identity: files[0].0.to_owned(), name: files[0].0.to_owned() };
    let mut texts: BTreeMap<_, _> = files.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
    let resolution = polc_core::resolve(&mut texts, &root, &BTreeMap::new()).unwrap();
    let policy = resolution.policy.unwrap_or_else(|| panic!("{}\n{:#?}", files[0].1, resolution.diagnostics));
    (policy, resolution.sources)
}

#[track_caller]
pub fn resolved(policy: &str) -> Policy {
    resolve(&[("policy.pol", policy)]).0
}

/// The answer to a witness, read back from the text that a user would paste into a test.
#[track_caller]
pub fn replay(policy: &str, witness: &Witness) -> Effect {
    let given: String = witness.given.iter().map(|step| format!("given {step}\n")).collect();
    let policy = resolved(&format!("{policy}\ntest \"witness\" {{\n{given}expect deny {}\n}}", witness.request));
    let mut session = Session::new(&policy, policy.scope(witness.task.as_deref(), witness.tool.as_deref()).unwrap());
    for (_, step) in &policy.tests[0].steps {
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

/// Runs the same cases every time, unless `POLC_SEED` and `POLC_CASES` ask for others.
pub fn seeded(cases: u32) -> TestRunner {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u32>().unwrap());
    let rng_seed = RngSeed::Fixed(setting("POLC_SEED").unwrap_or(1).into());
    TestRunner::new(Config {
        cases: setting("POLC_CASES").unwrap_or(cases),
        rng_seed,
        failure_persistence: None,
        ..Config::default()
    })
}
