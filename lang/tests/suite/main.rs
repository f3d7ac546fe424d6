//! The language, held against written examples and against independent oracles.

#![allow(clippy::unwrap_used, clippy::disallowed_methods)]

mod comparisons;
mod decision;
mod examples;
mod indexes;
mod languages;
mod limits;
mod monitor;
mod mutation;
mod numbers;
mod order;
mod random_sessions;
mod regions;

use std::collections::BTreeMap;

use polc_core::Resolution;
use polc_core::document::Location;
use polc_core::eval::{Answer, Session};
use polc_core::policy::{Policy, Scope};
use polc_core::request::Request;
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn resolve(text: &str) -> Resolution {
    let mut files = BTreeMap::from([("p.pol".to_owned(), text.to_owned())]);
    polc_core::resolve(&mut files, &Location { name: "p.pol".into(), identity: "p.pol".into() }, &BTreeMap::new())
        .unwrap()
}

#[track_caller]
fn policy(text: &str) -> Policy {
    let resolution = resolve(text);
    resolution.policy.unwrap_or_else(|| panic!("{text}\n{:#?}", resolution.diagnostics))
}

fn decide(policy: &Policy, request: &str) -> Answer {
    Session::new(policy, Scope::default()).decide(&Request::parse(request, &policy.anchors).unwrap())
}

/// The name and text of each file in a directory beside this one.
fn files_in(directory: &str) -> Vec<(String, String)> {
    let entries = std::fs::read_dir(format!("{}/{directory}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut files: Vec<_> = entries
        .map(|entry| entry.unwrap().path())
        .map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap()))
        .collect();
    files.sort();
    assert!(!files.is_empty());
    files
}

/// Runs the same cases every time, unless `POLC_SEED` and `POLC_CASES` ask for others.
fn seeded(cases: u32) -> TestRunner {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u32>().unwrap());
    let rng_seed = RngSeed::Fixed(setting("POLC_SEED").unwrap_or(1).into());
    TestRunner::new(Config {
        cases: setting("POLC_CASES").unwrap_or(cases),
        rng_seed,
        failure_persistence: None,
        ..Config::default()
    })
}
