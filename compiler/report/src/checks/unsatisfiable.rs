//! The page and the messages of `unsatisfiable`.

use polc_analysis::checks::facts::Unsatisfiable;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::Unsatisfiable,
    finds: "a condition that can never hold",
    about: "A restriction whose condition never holds restricts nothing, and an assertion with one proves nothing. The check \
covers the guards of rules, labels and assertions, the bodies of helper rules, and groups under `not` and `unless`. It \
knows the types of a tool's arguments and the widths of a syscall's. A condition that a param switches off is not reported.

A comma means \"and\". Often `or` was meant, or a comparison points the wrong way.",
    examples: [
        "tool refund(amount: number)
allow call refund
deny call refund if args.amount <= 0, args.amount > 500",
        "tool refund(amount: number)
allow call refund
deny call refund if args.amount <= 0 or args.amount > 500",
    ],
};

pub fn describe(facts: &Unsatisfiable, context: Context) -> Diagnostic {
    let message = match facts {
        Unsatisfiable::Condition => "this condition can never hold",
        Unsatisfiable::Literals => "these literals can never hold together",
    };
    context.diagnostic(message).help("a comma means \"and\"; check each comparison, and the declared types")
}
