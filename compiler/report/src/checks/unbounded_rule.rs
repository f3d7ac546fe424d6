//! The page and the messages of `unbounded-rule`.

use polc_analysis::checks::facts::UnboundedRule;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::UnboundedRule,
    finds: "a condition whose cost in the monitor grows with the length of the session",
    about: "The monitor keeps what each rule asks of history in a form that one lookup answers. That is not possible when a \
rule must hold the request against every earlier row in turn. Such a rule still gives the right answer, but ever more slowly, \
and past the work budget it is an error and denies. [The monitor's page](../monitor.md#cost) lists the forms that are bounded.

Look rows up by `==` with a value of the request, or reduce them with an aggregate. If the rows stay few, waive it.",
    examples: [
        r#"tool pay(account: string)
allow call list_accounts, pay
deny call pay unless returned(_, "list_accounts", _, R), A in R, lower(A) like args.account"#,
        r#"tool pay(account: string)
allow call list_accounts, pay
deny call pay unless returned(_, "list_accounts", _, R), A in R, lower(A) == args.account"#,
    ],
};

pub fn describe(UnboundedRule(cause): &UnboundedRule, context: Context) -> Diagnostic {
    context.diagnostic("this gets slower as the session grows").help(cause.remedy).related(cause.span, cause.reason)
}
