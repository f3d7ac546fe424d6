//! Order never matters, and a restriction never widens.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::{decide, policy, resolve, seeded};

const RELATIONS: &str = "tool t(v: json)
    fact edge_of(1, 2) fact edge_of(2, 3) fact edge_of(3, 1)
    rule reaches(A, B) if edge_of(A, B)
    rule reaches(A, C) if reaches(A, B), reaches(B, C)
    rule small(N) if N < 2
    rule item(N) if I in args.v.list, N = I.n";

const LITERALS: &[&str] = &[
    "X = args.v.x",
    "Y = args.v.y + 1",
    "X in args.v.numbers",
    "edge_of(X, Y)",
    "reaches(Y, X)",
    "item(Y)",
    "small(X)",
    "not small(Y)",
    "X != Y",
    "(X == 1 or edge_of(Y, _))",
    "(Y = 2 or Y = args.v.x)",
    "not (edge_of(X, Z), Z > args.v.y)",
    "Y = count { reaches(X, _) }",
    "X = max N { edge_of(Y, N) }",
];

fn request() -> impl Strategy<Value = String> {
    let fields = [
        &["\"x\": 1", "\"x\": 3", "\"x\": \"1\""][..],
        &["\"y\": 1", "\"y\": 2", "\"y\": null"],
        &["\"numbers\": [1, 2]", "\"numbers\": [3, \"a\"]", "\"numbers\": []"],
        &["\"list\": [{\"n\": 2}]", "\"list\": [{}, {\"n\": 3}]"],
    ];
    fields.map(|choices| prop::option::weighted(0.8, select(choices))).prop_map(|fields| {
        format!("call t {{\"v\": {{{}}}}}", fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
    })
}

#[test]
fn the_order_of_literals_changes_nothing() {
    let orders =
        subsequence(LITERALS, 2..6).prop_flat_map(|literals| (Just(literals.clone()), Just(literals).prop_shuffle()));
    let outcomes = std::cell::RefCell::new(std::collections::BTreeSet::new());
    seeded(400)
        .run(&(orders, prop::collection::vec(request(), 6)), |((first, second), requests)| {
            let [first, second] = [first, second]
                .map(|literals| resolve(&format!("{RELATIONS} allow call t if {}", literals.join(", "))).policy);
            prop_assert_eq!(first.is_some(), second.is_some());
            for request in requests.iter().filter(|_| first.is_some()) {
                let outcome = |policy| {
                    let answer = decide(policy, request);
                    (answer.effect, answer.causes[0].error.is_some())
                };
                let [a, b] = [&first, &second].map(|policy| outcome(policy.as_ref().unwrap()));
                prop_assert_eq!(a, b, "{}", request);
                outcomes.borrow_mut().insert(a);
            }
            Ok(())
        })
        .unwrap();
    assert_eq!(outcomes.borrow().len(), 3, "true, false and error must all occur");
}

#[test]
fn the_order_of_statements_changes_nothing_and_a_restriction_never_widens() {
    let target = || select(&["\".\"", "\"./a\"", "\"./a/b\"", "\"./*/b\"", "\"**/c\""][..]);
    let selector = || (select(&["read", "write", "delete"][..]), target(), prop::option::of(target()));
    let rule = |effects: &'static [(&str, &str)]| {
        (select(effects), selector()).prop_map(|((effect, suffix), (verb, target, except))| {
            format!(
                "{effect} {verb} {target}{}{suffix}",
                except.map_or(String::new(), |except| format!(" except {except}"))
            )
        })
    };
    let rules = prop::collection::vec(
        rule(&[("allow", ""), ("allow", ""), ("allow", " with approval"), ("ask", ""), ("deny", "")]),
        1..7,
    );
    seeded(200)
        .run(&(rules, rule(&[("ask", ""), ("deny", "")])), |(rules, restriction)| {
            let reversed: Vec<String> = rules.iter().rev().cloned().collect();
            let [plain, reversed, restricted] =
                [rules.join("\n"), reversed.join("\n"), rules.join("\n") + "\n" + &restriction]
                    .map(|text| policy(&text));
            for verb in ["read", "write", "delete"] {
                for path in ["a", "a/b", "a/c", "b/b", "a/b/c", "d"] {
                    let effect = |policy| decide(policy, &format!("{verb} \"{path}\"")).effect;
                    prop_assert_eq!(effect(&plain), effect(&reversed));
                    prop_assert!(effect(&restricted) >= effect(&plain));
                }
            }
            Ok(())
        })
        .unwrap();
}
