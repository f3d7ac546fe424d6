//! What the analyses prove of two policies, where the evaluator reads a request other than as it is written.

use polc_solver::{Formula, Model, SearchResult};

use crate::policy;

/// Whether the policy with `new` for the `§` allows more than that with `old`. `None` if neither is proved.
fn widens(frame: &str, old: &str, new: &str) -> Option<bool> {
    let policies = [old, new].map(|text| policy(&frame.replace('§', text)));
    let [old, new] = policies.each_ref().map(Model::new);
    let excesses = new.beyond(&old, &Formula::TRUE);
    let is_shown = excesses.iter().any(|excess| matches!(excess.outcome, SearchResult::Found(_)));
    (is_shown || excesses.is_empty()).then_some(is_shown)
}

#[test]
fn null_means_absent_under_one_policy_and_not_under_the_other() {
    let frame = |guard: &str| format!("tool t(x?: §, y: int) allow call t deny call t if {guard}");
    assert_eq!(widens(&frame("has args.x"), "json", "string"), Some(true));
    assert_eq!(widens(&frame("has args.x"), "string", "json"), Some(false));
    for guard in ["len(args) > 1", r#"called(_, "t", A), has A.x"#, r#"called(_, "t", A), "x" in keys(A)"#] {
        assert_ne!(widens(&frame(guard), "json", "string"), Some(false), "{guard}");
    }
    assert_eq!(widens(&frame(r#"called(_, "t", A), A.y > 1"#), "json", "string"), Some(false));
    assert_eq!(
        widens("tool t(x?: string) allow call t §", "deny call t if has args.x, args.x == null", ""),
        Some(false)
    );
}

#[test]
fn an_encoded_slash_is_followed_into_its_other_reading() {
    let frame = r#"allow http GET "https://a.example/@team%2Flib" §"#;
    assert_eq!(widens(frame, r#"deny http "https://a.example/@team/lib""#, ""), Some(true));
    assert_eq!(widens(frame, "", r#"allow http GET "https://a.example/@team/lib""#), Some(true));
    assert_eq!(widens(r#"allow http "https://a.example/§""#, "**", "*%2F*"), Some(false));
    assert_eq!(widens(r#"allow http "https://a.example/§""#, "*", "a%2Fb"), Some(true));
    assert_eq!(widens("§", "", &frame.replace('§', r#"deny http "https://a.example/@team%2Flib""#)), Some(false));
}

#[test]
fn an_inlined_helper_rule_is_not_taken_for_its_body() {
    let frame = "tool t(xs: [number]) allow call t rule item(X) if X in args.xs rule ours(X) if X in args.xs, role(_)
        deny call t if count { § } > 2";
    assert_eq!(widens(frame, "X in args.xs", "item(X)"), Some(false));
    assert_ne!(widens(frame, "X in args.xs, role(_)", "ours(X)"), Some(false));
}

#[test]
fn bounds_are_exact_however_close() {
    let frame = "tool t(x: number) allow call t if args.x §";
    assert_eq!(widens(frame, "< 1e-320", "<= 1e-320"), Some(true));
    assert_eq!(widens(frame, "<= 0.3333333333333333333333333333", "< 1 / 3"), Some(true));
    assert_eq!(widens(frame, "< 1 / 3", "<= 1 / 3"), Some(false));
}

#[test]
fn a_pattern_is_followed_into_a_helper_rule() {
    let frame = "tool t(a: string, b: string) rule fits(T, P) if T like P allow call t if §";
    assert_eq!(widens(frame, r#"args.a like "x*""#, r#"fits(args.a, "x?")"#), Some(false));
    assert_eq!(widens(frame, "fits(args.a, args.b)", r#"fits(args.a, args.b + "*")"#), Some(true));
}
