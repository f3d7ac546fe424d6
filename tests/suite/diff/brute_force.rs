//! Random pairs over a small world, in which every request that can tell two policies apart can be listed.

use proptest::prelude::*;
use proptest::sample::select;

use super::{changes, diff_of, replay, two};
use crate::support::seeded;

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
    let places = ["a.x:443", "a.x:1", "b.x:443", "b.x:1"];
    let urls = places.iter().flat_map(|place| {
        ["GET \"https", "PUT \"https", "GET \"http", "PUT \"http"]
            .into_iter()
            .flat_map(move |start| ["/", "/p"].map(|path| format!("http {start}://{place}{path}\"")))
    });
    let calls =
        ["t {}", r#"t {"n": 0}"#, r#"t {"n": 1}"#, r#"t {"n": 2}"#, "u", "v"].map(|call| format!("call {call}"));
    paths.into_iter().chain(places.map(|place| format!("connect \"{place}\""))).chain(urls).chain(calls).collect()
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

#[test]
fn the_verdict_is_exact_each_witness_holds_and_swapping_mirrors_it() {
    let pairs = (0..SELECTORS.len()).prop_flat_map(|family| prop::collection::vec((rule(family), 0..4), 1..7));
    let seen = std::cell::RefCell::new(std::collections::BTreeSet::new());
    seeded(90)
        .run(&pairs, |rules| {
            let side = |without| {
                policy(&rules.iter().filter(|(_, only)| *only != without).map(|(rule, _)| rule).collect::<Vec<_>>())
            };
            // Two files that grant nothing are compared by another measure than their own answers.
            let scratch = two(&(side(0) + "allow listen 80"), &(side(1) + "allow listen 80"));
            let [old, new] = ["old.pol", "new.pol"].map(|side| {
                [scratch.decisions(&[side], &requests()), scratch.decisions(&[side, "--task", "k"], &requests())]
                    .concat()
            });
            // In the alphabet, the answers run from the loosest to the strictest.
            let (widens, narrows) =
                (old.iter().zip(&new).any(|(old, new)| new < old), old.iter().zip(&new).any(|(old, new)| new > old));
            let verdict = |widens: bool, narrows: bool| {
                ["equivalent", "narrows", "widens", "mixed"][2 * usize::from(widens) + usize::from(narrows)]
            };

            let (forth, back) =
                (diff_of(&scratch, &["old.pol", "new.pol"]), diff_of(&scratch, &["new.pol", "old.pol"]));
            prop_assert_eq!(&forth["verdict"], verdict(widens, narrows), "{:#}", forth);
            prop_assert_eq!(&back["verdict"], verdict(narrows, widens));
            prop_assert_eq!(changes(&forth).len(), changes(&back).len());
            prop_assert!(changes(&forth).iter().all(|change| change["witness"].is_string()
                && change["old"] != change["new"]
                && change["rules"][0]["line"].is_number()));
            replay(&scratch, &forth, ["old.pol", "new.pol"]);
            seen.borrow_mut().insert(verdict(widens, narrows));
            Ok(())
        })
        .unwrap();
    assert_eq!(seen.borrow().len(), 4);
}
