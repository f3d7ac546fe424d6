//! Random pairs over a small world, in which every request that can tell two policies apart can be listed.

use std::cell::RefCell;
use std::collections::BTreeSet;

use polc_analysis::diff::{self, Comparison, Verdict};
use polc_core::eval::Session;
use polc_core::policy::{Effect, Policy, ScopeNames};
use polc_core::request::Request;
use proptest::prelude::*;
use proptest::sample::select;

use crate::alphabets::{self, Alphabet, written};
use crate::support::{replay, resolved, seeded};

const SELECTORS: &[&[&str]] = &[
    &[r#"read "/a""#, r#"read "/a/b""#, r#"read "/*/b""#, r#"read "/" except "/a/b""#, r#"read "/a", "/b""#],
    &[r#"connect "a.x""#, r#"connect "*.x:*""#, r#"http GET "https://a.x""#, r#"http "https://*.x/p/**""#],
    &[
        "call t",
        "call t if args.n > 1",
        "call t if args.n == 1",
        "call t unless has args.n",
        r#"call "*" except u"#,
        "call u",
    ],
];

fn requests() -> Vec<String> {
    let paths = ["/", "/a", "/a/b", "/b", "/b/b", "/c/b"].map(|path| format!("read \"{path}\""));
    let authorities = ["a.x:443", "a.x:1", "b.x:443", "b.x:1"];
    let urls = authorities.iter().flat_map(|authority| {
        ["GET \"https", "PUT \"https", "GET \"http", "PUT \"http"]
            .into_iter()
            .flat_map(move |start| ["/", "/p"].map(|path| format!("http {start}://{authority}{path}\"")))
    });
    let calls =
        ["t {}", r#"t {"n": 0}"#, r#"t {"n": 1}"#, r#"t {"n": 2}"#, "u", "v"].map(|call| format!("call {call}"));
    paths
        .into_iter()
        .chain(authorities.map(|authority| format!("connect \"{authority}\"")))
        .chain(urls)
        .chain(calls)
        .collect()
}

fn rule(family: usize) -> impl Strategy<Value = String> {
    let effects = select(&["allow §", "allow §", "allow §", "allow § with approval", "ask §", "deny §"][..]);
    let blocks = select(&["§", "§", "§", "task k { § }"][..]);
    (blocks, effects, select(SELECTORS[family]))
        .prop_map(|(block, effect, selector)| block.replace('§', &effect.replace('§', selector)))
}

/// A task is declared once, so its statements are gathered.
fn policy(rules: &[&String]) -> String {
    let inner = rules.iter().filter_map(|rule| rule.strip_prefix("task k { ")?.strip_suffix('}'));
    let outer = rules.iter().filter(|rule| !rule.starts_with("task")).map(|rule| format!("{rule}\n"));
    format!("tool t(n?: int)\n{}task k {{ {} }}\n", outer.collect::<String>(), inner.collect::<String>())
}

/// The answer to each request at the top level, and then in the task.
fn answers(policy: &Policy, requests: &[String]) -> Vec<Effect> {
    let mut answers = Vec::new();
    for task in [None, Some("k")] {
        let session = Session::new(policy, policy.scope(task, None).unwrap());
        answers
            .extend(requests.iter().map(|text| session.decide(&Request::parse(text, &policy.anchors).unwrap()).effect));
    }
    answers
}

/// Effects are ordered from the loosest to the strictest.
fn expected_verdict(old: &[Effect], new: &[Effect]) -> Verdict {
    let pairs = || old.iter().zip(new);
    match (pairs().any(|(old, new)| new < old), pairs().any(|(old, new)| new > old)) {
        (false, false) => Verdict::Equivalent,
        (false, true) => Verdict::Narrows,
        (true, false) => Verdict::Widens,
        (true, true) => Verdict::Mixed,
    }
}

fn compare(old: &Policy, new: &Policy) -> Comparison {
    diff::compare(old, new, &ScopeNames::default()).unwrap()
}

#[test]
fn the_verdict_is_exact_each_witness_holds_and_swapping_mirrors_it() {
    // The number says which side lacks the rule, if any.
    let pairs = (0..SELECTORS.len()).prop_flat_map(|family| prop::collection::vec((rule(family), 0..4), 1..7));
    let (requests, seen) = (requests(), RefCell::new(BTreeSet::new()));
    let result = seeded(2_000).run(&pairs, |rules| {
        let texts = [0, 1].map(|side| {
            policy(&rules.iter().filter(|(_, lacking)| *lacking != side).map(|(rule, _)| rule).collect::<Vec<_>>())
        });
        let [old, new] = texts.each_ref().map(|text| resolved(text));
        let [before, after] = [&old, &new].map(|policy| answers(policy, &requests));
        let (forth, back) = (compare(&old, &new), compare(&new, &old));
        let context = texts.join("--- new\n");
        prop_assert_eq!(forth.verdict(), expected_verdict(&before, &after), "\n{}", context);
        prop_assert_eq!(back.verdict(), expected_verdict(&after, &before), "\n{}", context);
        prop_assert_eq!(forth.changes.len(), back.changes.len(), "\n{}", context);
        for change in &forth.changes {
            let replayed = change.support.witness().map(|witness| texts.each_ref().map(|text| replay(text, witness)));
            prop_assert!(replayed.is_some_and(|[old, new]| old != new), "\n{}", context);
            prop_assert_eq!(replayed, change.effects, "\n{}", context);
            prop_assert!(!change.statements.is_empty(), "\n{}", context);
        }
        seen.borrow_mut().insert(forth.verdict());
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    assert_eq!(seen.borrow().len(), 4);
}

/// With guards, histories and tool blocks, a verdict may say more than the answers show, and never less.
fn no_widening_is_missed(alphabet: &Alphabet) {
    let statement = alphabet.statement(&["allow", "allow", "allow", "deny", "deny", "ask"]);
    let result = seeded(300).run(&prop::collection::vec((statement, 0..4), 1..7), |rules| {
        let texts = [0, 1].map(|side| {
            let kept = rules.iter().filter(|(_, lacking)| *lacking != side).map(|(rule, _)| rule.clone());
            written(alphabet.declarations, &kept.collect::<Vec<_>>()).0
        });
        let [before, after] = texts.each_ref().map(|text| alphabet.answers(text));
        let comparison = compare(&resolved(&texts[0]), &resolved(&texts[1]));
        let context = texts.join("\n--- new\n");
        prop_assert!(
            !expected_verdict(&before, &after).needs_review() || comparison.verdict().needs_review(),
            "\n{}",
            context
        );
        for change in &comparison.changes {
            let replayed = change.support.witness().map(|witness| texts.each_ref().map(|text| replay(text, witness)));
            prop_assert_eq!(replayed, change.effects, "\n{}", context);
        }
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn no_widening_is_missed_with_guards_on_arguments() {
    no_widening_is_missed(&alphabets::arguments());
}

#[test]
fn no_widening_is_missed_with_guards_on_queries() {
    no_widening_is_missed(&alphabets::queries());
}

#[test]
fn no_widening_is_missed_with_guards_on_history() {
    no_widening_is_missed(&alphabets::histories());
}

#[test]
fn no_widening_is_missed_with_declared_effects() {
    no_widening_is_missed(&alphabets::declared_effects());
}
