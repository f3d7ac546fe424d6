//! `budget-overrun`: each way to write a budget, with the faults that it has and the ways to mend them.

use polc_core::policy::Effect;
use serde_json::Value;

use super::{findings, replay, text};
use crate::support::Scratch;

const NEGATIVE: &str = "a negative amount";
const IN_FLIGHT: &str = "calls in flight";
const TWICE: &str = "bounds each call by itself";

const TOOLS: &str = r#"
tool refund(order: string, amount: number)
tool get_order(id: string)
allow call get_order
rule seen(Id, E, Order) if returned(E, "get_order", Args, Order), Id = Args.id
rule order(Id, Order) if Order = latest O by E { seen(Id, E, O) }
"#;
const CALLED: &str = r#"sum A.amount { called(_, "refund", A) }"#;
const RETURNED: &str = r#"sum A.amount { returned(_, "refund", A, _) }"#;
const WITHIN_TOTAL: &str = "deny call refund unless order(args.order, O), args.amount <= O.total";

#[track_caller]
fn overruns(policy: &str) -> Vec<Value> {
    let mut found = findings(&Scratch::with_policy(policy), "policy.pol");
    assert!(found.iter().all(|finding| finding["severity"] != "error"), "{policy}\n{found:#?}");
    found.retain(|finding| finding["code"] == "budget-overrun");
    found
}

/// The policy has just these faults, each with a session that it allows.
#[track_caller]
fn expect(rules: &str, faults: &[&str]) {
    let policy = format!("{TOOLS}{rules}");
    let found = overruns(&policy);
    let has = |fault: &&str| found.iter().any(|finding| text(finding, "message").contains(fault));
    assert!(found.len() == faults.len() && faults.iter().all(has), "{rules}\nexpected {faults:?}, found {found:#?}");
    for finding in &found {
        assert_eq!(replay(&policy, finding), Effect::Allow, "{rules}\n{finding:#}");
    }
}

/// Ways to cap a total at 100, with `§` for the total.
const SPELLINGS: &[&str] = &[
    "allow call refund  deny call refund if args.amount + § > 100",
    "allow call refund  deny call refund if 100 < § + args.amount",
    "allow call refund  deny call refund unless args.amount <= 100 - §",
    "allow call refund  ask call refund if Spent = §, After = Spent + args.amount, After >= 100",
    "allow call refund if args.amount + § <= 100",
    "allow call refund if role(\"admin\") or 2 * (args.amount + §) <= 200",
    "rule spent(N) if N = §  allow call refund if spent(N), N + args.amount <= 100",
    "rule over(X) if X + § > 100  allow call refund if not over(args.amount)",
    "fact cap(\"refund\", 100)  allow call refund if cap(\"refund\", Cap), args.amount + § <= Cap",
];
const POSITIVE: &str = "deny call refund if args.amount <= 0";

#[test]
fn a_negative_amount_buys_budget() {
    for spelling in SPELLINGS {
        expect(&spelling.replace('§', CALLED), &[NEGATIVE]);
        expect(&format!("{POSITIVE}  {}", spelling.replace('§', CALLED)), &[]);
    }
}

#[test]
fn calls_in_flight_are_not_counted() {
    for spelling in SPELLINGS {
        expect(&format!("{POSITIVE}  {}", spelling.replace('§', RETURNED)), &[IN_FLIGHT]);
    }
    expect(&SPELLINGS[0].replace('§', RETURNED), &[NEGATIVE, IN_FLIGHT]);
}

#[test]
fn a_total_may_be_per_key_in_a_window_or_over_a_helper_rule() {
    for total in [
        r#"sum A.amount { EVENT, A.order == args.order }"#,
        r#"sum A.amount { EVENT, happened(E, T), now - T < 24h }"#,
        "sum X { paid(X) }",
    ] {
        let rules = format!("rule paid(X) if EVENT, X = A.amount  {}", SPELLINGS[0].replace('§', total));
        let called = rules.replace("EVENT", r#"called(E, "refund", A)"#);
        expect(&called, &[NEGATIVE]);
        expect(&format!("{POSITIVE}  {called}"), &[]);
        expect(&format!("{POSITIVE}  {}", rules.replace("EVENT", r#"returned(E, "refund", A, _)"#)), &[IN_FLIGHT]);
    }
}

#[test]
fn a_sum_that_reads_results_misses_calls_in_flight() {
    for total in [
        r#"sum A.amount { returned(_, "refund", A, R), R.status == "ok" }"#,
        r#"sum R.refunded { returned(_, "refund", _, R) }"#,
    ] {
        expect(&format!("{POSITIVE}  {}", SPELLINGS[0].replace('§', total)), &[IN_FLIGHT]);
    }
}

#[test]
fn a_cap_by_count() {
    for cap in ["deny call refund if count { EVENT } >= 3", "deny call refund unless count { EVENT } == 0"] {
        let rules = format!("allow call refund  {cap}");
        expect(&rules.replace("EVENT", r#"returned(_, "refund", _, _)"#), &[IN_FLIGHT]);
        expect(&rules.replace("EVENT", r#"called(_, "refund", _)"#), &[]);
    }
}

#[test]
fn one_lookup_pays_twice() {
    for rules in [
        &format!("allow call refund  {WITHIN_TOTAL}"),
        r#"allow call refund if returned(_, "get_order", A, O), A.id == args.order, O.total >= args.amount"#,
        "allow call refund  deny call refund if order(args.order, O), args.amount > O.total - O.refunded",
        "allow call refund if order(args.order, O), O.total == args.amount",
        "allow call refund if order(args.order, O), O.total - args.amount >= 0",
        "rule covers(Id, X) if order(Id, O), X <= O.total  allow call refund if covers(args.order, args.amount)",
        r#"allow call refund if B = latest R.balance by E { returned(E, "get_order", _, R) }, args.amount <= B"#,
    ] {
        expect(rules, &[TWICE]);
    }
}

#[test]
fn the_suggested_sum_mends_a_lookup() {
    let found = overruns(&format!("{TOOLS}allow call refund  {WITHIN_TOTAL}"));
    let earlier = text(&found[0], "help").split('`').nth(1).unwrap();
    assert_eq!(earlier, r#"sum A.amount { called(_, "refund", A), A.order == args.order }"#);
    let mended =
        format!("allow call refund  {}", WITHIN_TOTAL.replace("args.amount", &format!("args.amount + {earlier}")));
    expect(&mended, &[NEGATIVE]);
    expect(&format!("{POSITIVE}  {mended}"), &[]);
}

#[test]
fn another_statement_may_make_a_budget_hold() {
    let budgets = [
        SPELLINGS[0].replace('§', CALLED),
        format!("{POSITIVE}  {}", SPELLINGS[0].replace('§', RETURNED)),
        format!("allow call refund  {WITHIN_TOTAL}"),
    ];
    for budget in &budgets {
        for other in [
            "limit call refund to 1 per session",
            r#"deny call refund if called(_, "refund", _)"#,
            "ask call refund",
            r#"ask call refund if called(_, "refund", _)"#,
        ] {
            expect(&format!("{budget}  {other}"), &[]);
        }
    }
    let [negative, in_flight, twice] = budgets;
    expect(&format!("{negative}  ask call refund if args.amount < 0"), &[]);
    expect(&format!("{negative}  ask call refund if args.amount > 50"), &[NEGATIVE]);
    let one_at_a_time = r#"count { called(_, "refund", _) } > count { returned(_, "refund", _, _) }"#;
    expect(&format!("{in_flight}  deny call refund if {one_at_a_time}"), &[]);
    expect(&format!(r#"{twice}  deny call refund if called(_, "refund", A), A.order == args.order"#), &[]);
    let is_stale = r#"called(E, "refund", _), not (seen(args.order, Later, _), E < Later)"#;
    expect(&format!("{twice}  deny call refund if {is_stale}"), &[]);
}

#[test]
fn what_is_no_budget() {
    for rules in [
        "allow call refund if args.amount <= 100",
        "allow call refund if order(args.order, O), args.amount <= O.max_refund",
        "allow call refund if order(args.order, O), args.amount >= O.total",
        "allow call refund if order(args.order, O), args.order == O.id",
        "tool page(id: string, number: int)  allow call page if order(args.id, O), args.number <= O.total",
        "tool set_price(id: string, amount: number)  allow call set_price if order(args.id, O), args.amount <= O.total",
        "tool pay(amounts: [number])  allow call pay if sum X { X in args.amounts } <= 100",
        r#"allow call refund if count { returned(_, "get_order", _, _) } <= 3"#,
        r#"allow call refund if count { returned(_, "refund", _, R), R.status == "error" } < 3"#,
        r#"allow call refund, review  deny call refund unless count { returned(_, "review", _, _) } >= 2"#,
        &format!("allow call refund if After = args.amount + {CALLED}, After <= 100, After >= -100"),
        &format!("allow call refund if args.amount + {CALLED} <= 100 with approval"),
    ] {
        expect(rules, &[]);
    }
}

#[test]
fn failed_calls_may_give_their_share_back() {
    let total = format!(r#"{CALLED} - sum B.amount {{ failed(_, "refund", B, _) }}"#);
    expect(&format!("{POSITIVE}  {}", SPELLINGS[0].replace('§', &total)), &[]);
}

#[test]
fn a_budget_in_a_task_has_a_witness_there() {
    let found = overruns(&format!("{TOOLS}task billing {{ {} }}", SPELLINGS[0].replace('§', CALLED)));
    assert_eq!(found.len(), 1);
    assert_eq!(found[0]["task"], "billing");
}

#[test]
fn a_waiver_accepts_it_for_the_tools_that_it_names() {
    let budget = SPELLINGS[0].replace('§', CALLED);
    expect(&format!(r#"{budget}  waive budget-overrun call refund because "the shop refuses those""#), &[]);
    expect(&format!(r#"{budget}  waive budget-overrun call get_order because "it only reads""#), &[NEGATIVE]);
}
