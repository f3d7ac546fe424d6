//! The policies that users copy from `examples/`.

use std::fs;

use crate::support::{Scratch, repository, shared};

const ALL_TARGETS: &str = "landlock,seccomp,nftables,oci,monitor";

#[test]
fn every_example_passes_without_a_warning() {
    let files = fs::read_dir(repository().join("examples")).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "pol")).collect();
    assert!(examples.len() >= 3);
    for example in examples {
        Scratch::new().polc(&["check", "--deny-warnings", example.to_str().unwrap()]).success().says("passed");
    }
}

#[test]
fn a_policy_with_a_little_of_everything_builds_for_every_target() {
    let scratch = Scratch::with_policy(include_str!("../../../examples/support-agent.pol"));
    insta::assert_snapshot!(scratch.polc(&["build", "--target", ALL_TARGETS]).success().stdout);
}

#[test]
fn the_opening_example_of_the_design_builds_for_every_target() {
    let Some(design) = shared("design/language.md") else { return };
    let scratch = Scratch::with_policy(fs::read_to_string(design).unwrap().split("```\n").nth(1).unwrap());
    scratch.polc(&["check", "--deny-warnings"]).success();
    scratch.polc(&["build", "--target", ALL_TARGETS]).success();
}
