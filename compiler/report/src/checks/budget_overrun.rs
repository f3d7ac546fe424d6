//! The page and the messages of `budget-overrun`.

use polc_analysis::checks::facts::BudgetOverrun;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, quote};

use super::context::Context;
use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::BudgetOverrun,
    finds: "a budget that a session can overspend",
    about: r#"A budget is a bound, in a rule on calls, on a `sum` or a `count` of earlier calls, or on an amount by a field that was looked up.

| Fault | Example | Fix |
|---|---|---|
| A negative amount buys budget | `args.amount + sum A.amount { called(_, "refund", A) } > 1000` lets -1 and then 1001 through | Deny the call if `args.amount <= 0` |
| Calls in flight are not counted | With `returned` for `called`, an agent makes many calls before the first has a result | Count `called`. To give a failed call's share back, subtract the same total over `failed` |
| One lookup pays twice | `args.amount <= O.total`, or `==`, lets the whole total through again and again | Add the earlier amounts for that key, or deny a second call |

Each finding comes with a session that overspends, and in which none of the spending needs approval. A search that ends undecided
reports nothing, so to be sure of a budget, state it as an [`assert invariant`](../language.md#assertions).

A sum that is also bounded from below is taken for a balance, whose amounts may be negative. Whether calls use up a looked-up field
is judged by names: `amount` or `quantity` against `total` or `balance` does, and `page` against `total`, or `amount` against
`max_amount`, does not. If the tool itself refuses what the finding shows, waive it."#,
    examples: [
        r#"tool refund(amount: number)
allow call refund
deny call refund if args.amount + sum A.amount { called(_, "refund", A) } > 1000"#,
        r#"tool refund(amount: number)
allow call refund if args.amount > 0
deny call refund if args.amount + sum A.amount { called(_, "refund", A) } > 1000"#,
    ],
};

pub fn describe(facts: &BudgetOverrun, context: Context) -> Diagnostic {
    let (message, help) = match facts {
        BudgetOverrun::NegativeAmount { amount } => (
            "a negative amount lowers this sum, so the other calls can overspend the budget",
            match amount {
                Some(amount) => format!("deny the calls that it adds up if `args.{} <= 0`", text::visible(amount)),
                None => "deny a call that would add a negative amount to it".to_owned(),
            },
        ),
        BudgetOverrun::CallsInFlight => (
            "this leaves out the calls that have no result yet, so calls in flight can overspend the budget",
            "count `called` in place of `returned`; to leave out the calls that failed, subtract the same total over `failed`"
                .to_owned(),
        ),
        BudgetOverrun::LookupPaysTwice { tool, amount, keys } => {
            let calls = tool.as_deref().map_or_else(|| "TOOL".to_owned(), quote);
            let same_keys: String = keys.iter().map(|key| format!(", A.{key} == args.{key}")).collect();
            let earlier = format!("sum A.{amount} {{ called(_, {calls}, A){same_keys} }}");
            (
                "this bounds each call by itself, so several calls can together overspend what was looked up",
                text::visible(&format!("add `{earlier}` to `args.{amount}`, or deny a second call")),
            )
        }
    };
    context.diagnostic(message).help(help)
}
