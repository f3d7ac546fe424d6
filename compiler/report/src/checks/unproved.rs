//! The page and the messages of `unproved`.

use polc_analysis::checks::facts::Unproved;
use polc_analysis::unproved::UnprovedReason;
use polc_core::region::OverBudget;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text;

use super::context::Context;
use super::page::Page;
use crate::reason::neither_proved_nor_refuted;

pub(crate) const PAGE: Page = Page {
    code: Code::Unproved,
    finds: "a claim that polc could neither prove nor refute",
    about: "polc is exact for patterns and for comparisons of one value with constants. It takes any other literal for an \
unknown, which is the same in two conditions only if they spell it the same and the rules beneath it agree. A claim that \
then seems to fail, though no request and history that polc tries shows it, is unproved. So is a search that passes \
[its budget](../language.md#limits-on-input). Neither is ever counted as safe.

Use the same literals, or one helper rule, in the assertion and in the rule that backs it.",
    examples: [
        r#"tool pay(amount: number)
allow call pay
ask call pay if args.amount * 2 > 100
assert gated call pay if args.amount + args.amount > 100"#,
        r#"tool pay(amount: number)
allow call pay
ask call pay if args.amount * 2 > 100
assert gated call pay if args.amount * 2 > 100"#,
    ],
};

pub fn describe(facts: &Unproved, context: Context) -> Diagnostic {
    match facts {
        Unproved::OverBudget => context
            .diagnostic(format!("this could not be checked: {OverBudget}"))
            .help("write the patterns that overlap here with fewer wildcards"),
        Unproved::UnmodelledEntry(entry) => {
            let entry = text::visible(&text::shorten(entry, 200));
            let message = format!(
                "neither proved nor refuted that this assertion holds: polc cannot represent {entry}, which could break it"
            );
            context
                .diagnostic(message)
                .help("remove that entry, or narrow the assertion to what the entry cannot reach")
        }
    }
}

/// Rewords another check's diagnostic, for a finding that may not be real.
pub(crate) fn qualify(diagnostic: Diagnostic, reason: &UnprovedReason) -> Diagnostic {
    Diagnostic { message: neither_proved_nor_refuted(&diagnostic.message, reason), ..diagnostic }
        .help("spell the condition the same in each statement, or put it in one helper rule")
}
