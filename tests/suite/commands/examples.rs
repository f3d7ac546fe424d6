//! The policies that users copy from `examples/`.

use std::fs;
use std::path::PathBuf;

use polc_core::policy::TargetName;

use crate::support::{Scratch, repository};

const ALL_TARGETS: &str = "landlock,seccomp,nftables,oci,monitor";

fn examples() -> Vec<PathBuf> {
    let files = fs::read_dir(repository().join("examples")).unwrap().map(|entry| entry.unwrap().path());
    let mut examples: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "pol")).collect();
    examples.sort();
    assert!(examples.len() >= 3);
    examples
}

#[test]
fn every_example_passes_without_a_warning() {
    for example in examples() {
        Scratch::new().polc(&["check", "--deny-warnings", example.to_str().unwrap()]).success().says("passed");
    }
}

#[test]
fn a_policy_with_a_little_of_everything_builds_for_every_target() {
    let scratch = Scratch::with_policy(include_str!("../../../examples/support-agent.pol"));
    insta::assert_snapshot!(scratch.polc(&["build", "--target", ALL_TARGETS]).success().stdout);
}

/// The starting policies are among them.
#[test]
fn every_example_builds_for_landlock_with_no_flags_and_a_short_summary() {
    for example in examples() {
        let scratch = Scratch::with_policy(&fs::read_to_string(&example).unwrap());
        let built = scratch.polc(&["build", "--target", "landlock"]).success().says("polc run --artifacts polc-out --");
        assert!(built.stdout.lines().count() + built.stderr.lines().count() < 20, "{built:?}");
        scratch.polc(&["verify", "policy.pol", "polc-out"]).success();
    }
    let scratch = Scratch::new();
    scratch.polc(&["init"]).success();
    insta::assert_snapshot!(scratch.polc(&["build", "--target", "landlock"]).success().stdout);
}

/// Why a build stops, without the paths and lines of one policy.
fn limits(example: &str, target: &str) -> Vec<String> {
    let flags: &[&str] = if target == "firecracker" { &["--iface", "tap0"] } else { &[] };
    let built = Scratch::new().polc(&[&["build", example, "--target", target], flags].concat());
    let headlines = built.stderr.lines().filter_map(|line| match built.code {
        Some(0) => None,
        Some(1) => line.strip_prefix("  × "),
        _ => line.strip_prefix("polc: "),
    });
    let reason = |headline: &str| {
        let reason = headline.split_once(": ").unwrap().1.split("; likewise").next().unwrap();
        reason.rsplit("stays open: ").next().unwrap().to_owned()
    };
    let limits: Vec<String> = headlines.map(reason).collect();
    assert_eq!(limits.is_empty(), built.code == Some(0), "{built:?}");
    limits
}

#[test]
fn the_table_of_examples_and_targets_is_current() {
    const START: &str = "| Target | agent-approval";
    let examples = examples();
    let names: Vec<_> = examples.iter().map(|path| path.file_stem().unwrap().to_str().unwrap()).collect();
    let mut table = format!("| Target | {} |\n|---{}|\n", names.join(" | "), "|---".repeat(names.len()));
    let mut notes: Vec<String> = Vec::new();
    for target in TargetName::built().map(|target| target.to_string()) {
        table += &format!("| {target} |");
        for example in &examples {
            let mut numbers = Vec::new();
            for limit in limits(example.to_str().unwrap(), &target) {
                if !notes.contains(&limit) {
                    notes.push(limit.clone());
                }
                numbers.push(notes.iter().position(|note| *note == limit).unwrap() + 1);
            }
            numbers.sort_unstable();
            numbers.dedup();
            let numbers: Vec<String> = numbers.iter().map(usize::to_string).collect();
            table += &format!(" {} |", if numbers.is_empty() { "✓".to_owned() } else { numbers.join(", ") });
        }
        table += "\n";
    }
    table += "\n";
    for (number, note) in (1..).zip(notes) {
        table += &format!("{number}. {note}\n");
    }

    let path = repository().join("docs/targets/README.md");
    let page = fs::read_to_string(&path).unwrap();
    let (before, shown) = page.split_at(page.find(START).unwrap());
    if std::env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        fs::write(path, format!("{before}{table}")).unwrap();
    } else {
        assert!(shown == table, "INSTA_UPDATE=always rewrites the table, which is now:\n{table}");
    }
}
