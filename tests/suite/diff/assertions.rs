//! What `diff` makes of a change to an `invariant` or a `possible`.

use super::{changes, diff_of, two};

const POLICY: &str = r#"tool tip(amount: int)
allow call tip if args.amount > 0, args.amount + sum A.amount { called(_, "tip", A) } <= 50
"#;
const TOTAL: &str = r#"sum A.amount { called(_, "tip", A) }"#;

/// `§` in an assertion stands for the total.
#[track_caller]
fn expect(old: &str, new: &str, verdict: &str) {
    let [old, new] = [old, new].map(|assertions| POLICY.to_owned() + &assertions.replace('§', TOTAL));
    let diff = diff_of(&two(&old, &new), &["old.pol", "new.pol"]);
    assert_eq!(diff["verdict"], verdict, "{old}\n{new}\n{diff:#}");
    assert!(changes(&diff).iter().all(|change| change["kind"] == "assertion"), "{diff:#}");
}

#[test]
fn a_lost_assertion_widens_and_a_new_one_narrows() {
    for assertion in ["assert invariant § <= 50", "assert possible call tip if args.amount > 10"] {
        expect(assertion, "", "widens");
        expect("", assertion, "narrows");
    }
}

#[test]
fn a_weaker_assertion_widens() {
    for (strong, weak) in [
        ("assert invariant § <= 50", "assert invariant § <= 60"),
        ("assert invariant § <= 50, § >= 0", "assert invariant § <= 50"),
        ("assert possible call tip if args.amount > 20", "assert possible call tip if args.amount > 10"),
        ("assert possible call tip if args.amount > 20", "assert possible call tip"),
    ] {
        expect(strong, weak, "widens");
        expect(weak, strong, "narrows");
    }
}

#[test]
fn an_invariant_that_moves_into_a_task_widens() {
    let tasks = |inner: &str| format!("task lunch {{ allow call menu {inner} }}");
    let invariant = "assert invariant § <= 50";
    expect(&format!("{invariant} {}", tasks("")), &tasks(invariant), "widens");
}

#[test]
fn a_reworded_assertion_is_kept() {
    for (old, new) in [
        (
            "assert invariant § <= 50",
            r#"assert invariant 50 >= sum B.amount { called(_, "tip", B) } because "the float""#,
        ),
        ("assert invariant § <= 50", "rule spent(N) if N = §  assert invariant not (spent(N), N > 50)"),
        ("assert invariant § <= 50, § >= 0", "assert invariant § >= 0  assert invariant § <= 50"),
        ("assert possible call tip if args.amount > 10", "assert possible call tip if 11 <= args.amount"),
    ] {
        expect(old, new, "equivalent");
    }
}

#[test]
fn an_invariant_that_is_an_error_does_not_stand_in_for_one_that_is_false() {
    let [old, new] = ["not has R.ok", "R.ok != R.ok"]
        .map(|test| format!(r#"allow call check  assert invariant not (returned(_, "check", _, R), {test})"#));
    let verdict = |new| diff_of(&two(&old, new), &["old.pol", "new.pol"])["verdict"].clone();
    assert_eq!(verdict(&old), "equivalent");
    assert!(["widens", "mixed"].contains(&verdict(&new).as_str().unwrap()));
}
