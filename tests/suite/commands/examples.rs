//! The policies that users copy, from `examples/` and from the manual.

use std::fs;

use crate::support::{Scratch, repository, shared};

const ALL_TARGETS: &str = "landlock,seccomp,nftables,oci,monitor";

/// The fenced blocks of a page that start with this fence.
fn blocks<'p>(page: &'p str, fence: &str) -> Vec<&'p str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(fence)?.strip_prefix('\n')).collect()
}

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
fn every_policy_in_the_manual_passes() {
    let mut count = 0;
    for page in
        ["README.md", "docs/language.md", "docs/conditions.md", "docs/monitor.md", "docs/mcp.md", "docs/guide.md"]
    {
        for policy in blocks(&fs::read_to_string(repository().join(page)).unwrap(), "pol") {
            Scratch::with_policy(policy).polc(&["check"]).success();
            count += 1;
        }
    }
    assert!(count > 5);
}

#[test]
fn a_policy_with_a_little_of_everything_builds_for_every_target() {
    let scratch = Scratch::with_policy(include_str!("../../../examples/support-agent.pol"));
    insta::assert_snapshot!(scratch.polc(&["build", "--target", ALL_TARGETS]).success().stdout);
}

#[test]
fn the_opening_example_of_the_design_builds_for_every_target() {
    let Some(design) = shared("design/language.md") else { return };
    let scratch = Scratch::with_policy(blocks(&fs::read_to_string(design).unwrap(), "")[0]);
    scratch.polc(&["check", "--deny-warnings"]).success();
    scratch.polc(&["build", "--target", ALL_TARGETS]).success();
}
