//! Random file rules, held against what the kernel then lets a probe do.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::Site;
use crate::support::{probe, seeded};
use crate::workspace::{self, Rule};

const FILES: [&str; 7] = ["top", "a/x", "a/k.key", "a/b/x", "a/b/c/x", "d/x", "d/k.key"];
const TARGETS: [&str; 9] = [".", "./a", "./a/b", "./a/b/c", "./a/x", "./d", "./a/new", "**/*.key", "./*/x"];

fn rule() -> impl Strategy<Value = Rule> {
    let verbs = subsequence(vec!["read", "write", "delete", "exec"], 1..=3);
    let except = proptest::option::weighted(0.25, select(&TARGETS[1..]));
    (select(&["allow", "deny"][..]), verbs, select(&TARGETS[..]), except)
        .prop_map(|(effect, verbs, target, except)| Rule { effect, verbs, target, except })
}

#[test]
fn the_kernel_allows_nothing_that_the_policy_does_not() {
    if Site::new("", &[]).is_none() {
        return;
    }
    let counts = [std::cell::Cell::new(0), std::cell::Cell::new(0)];
    let check = |(is_broad, mut rules): (bool, Vec<Rule>)| {
        let broad = Rule { effect: "allow", verbs: vec!["read", "write", "exec"], target: ".", except: None };
        rules.extend(is_broad.then_some(broad));
        let rules: String = workspace::buildable(rules).iter().map(Rule::text).collect();
        let site = Site::new(&format!("allow read, exec \"SITE/probe\"\n{rules}"), &FILES).unwrap();
        let program = site.scratch.install(&probe("files"), "probe");
        let on = |operation, verb, paths: &[&'static str]| {
            paths.iter().map(|path| (operation, verb, *path)).collect::<Vec<_>>()
        };
        let attempts = [
            on("read", "read", &FILES),
            on("list", "read", &["a", "a/b", "d"]),
            on("exec", "exec", &FILES),
            on("append", "write", &FILES),
            on("create", "write", &["new", "a/new", "a/b/new", "a/b/c/new", "d/new"]),
            on("unlink", "delete", &FILES),
        ]
        .concat();
        let requests: Vec<String> = attempts.iter().map(|(_, verb, path)| format!("{verb} \"./{path}\"")).collect();
        let decisions = site.scratch.decisions(&["w/policy.pol"], &requests);
        let accounts = site.run(&["--dry-run", "--format", "json"]).success().json();
        let is_strict = |verb| {
            let mut rules = accounts["rules"].as_array().unwrap().iter().filter(|it| it["file"] == "policy.pol");
            rules.any(|it| it["verb"] == verb && it["targets"]["run"]["status"] != "exact")
        };
        let words = attempts.iter().flat_map(|(operation, _, path)| [*operation, *path]);
        let errors = site.run(&["--", &program].into_iter().chain(words).collect::<Vec<_>>()).success().stdout;
        assert_eq!(errors.lines().count(), attempts.len());
        for (((operation, verb, path), decision), errno) in attempts.iter().zip(&decisions).zip(errors.lines()) {
            let count = &counts[usize::from(errno == "0")];
            count.set(count.get() + 1);
            prop_assert!(errno != "0" || decision == "allow", "{operation} {path} went through\n{rules}");
            prop_assert!(
                errno == "0" || decision != "allow" || is_strict(*verb),
                "{operation} {path} gave {errno}\n{rules}"
            );
        }
        Ok(())
    };
    seeded(40).run(&(proptest::bool::weighted(0.7), proptest::collection::vec(rule(), 1..6)), check).unwrap();
    assert!(counts.iter().all(|count| count.get() > 200), "{counts:?}");
}
