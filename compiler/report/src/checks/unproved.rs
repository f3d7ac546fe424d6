//! The page and the messages of `unproved`.

use polc_analysis::checks::facts::Unproved;
use polc_analysis::unproved::UnprovedReason;
use polc_core::region::OverBudget;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Sources;
use polc_syntax::text;

use super::context::Context;
use super::page::Page;
use crate::reason::neither_proved_nor_refuted;

pub(crate) const PAGE: Page = Page {
    code: Code::Unproved,
    finds: "a claim that polc could neither prove nor refute",
    about: "polc [decides](../analysis.md) patterns, linear arithmetic, lists, times and facts, and looks for a proof or a session \
where a condition reads history. What it cannot solve for is a product of two unknown values, a computed pattern, or a recursive \
rule beyond a few steps. A search can also run out of its budget. The finding names the literal, and is never counted as safe.

Make one factor a constant, or use the same helper rule in the assertion and in the rule that backs it.",
    examples: [
        r#"tool order(price: number, count: number)
allow call order if args.price >= 0, args.count >= 0
ask call order if args.price > 10 or args.count > 10
assert gated call order if args.price * args.count > 100"#,
        r#"tool order(price: number, count: number)
allow call order if args.price >= 0, args.count >= 0
ask call order if args.price * args.count > 100
assert gated call order if args.price * args.count > 100"#,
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
pub(crate) fn qualify(diagnostic: Diagnostic, reason: &UnprovedReason, sources: &Sources) -> Diagnostic {
    let message = neither_proved_nor_refuted(&diagnostic.message, reason, sources);
    let mut diagnostic = Diagnostic { message, help: None, ..diagnostic };
    let Some(culprit) = reason.culprit() else { return diagnostic };
    diagnostic.related.push((culprit.span, "this keeps it open".to_owned()));
    diagnostic.help("a literal need not be solved if the claim and the rule that backs it have the same one")
}
