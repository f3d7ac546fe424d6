//! The page and the messages of `repeated-item`.

use polc_analysis::checks::facts::RepeatedItem;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::RepeatedItem,
    finds: "a cap that is passed, or a minimum that is met, by repeating an item of a list",
    about: "In `sum R.price { returned(_, \"lookup\", _, R), R.id in args.ids }`, the `in` only tests each row that was looked up. \
So `[1, 1, 1]` costs as much as `[1]`. Take the list apart, and compare each item. If the list is meant as a set, waive it.

The reverse holds for a minimum: `count { X in args.reviewers, staff(X) } >= 2` is met by naming one reviewer twice. \
[Group the items in a rule](../conditions.md#expressions), and count its rows.

Only lists that the agent writes are reported. A test against a constant list or a tool's result is not, nor is one that \
picks among earlier calls, such as `called(_, \"send\", A), A.to in args.to`.",
    examples: [
        r#"tool merge(reviewers: [string])
let staff = ["ana", "bo", "cy"]
allow call merge if count { X in args.reviewers, X in staff } >= 2"#,
        r#"tool merge(reviewers: [string])
let staff = ["ana", "bo", "cy"]
rule distinct(X) if _ = min (1) { X in args.reviewers, X in staff }
allow call merge if count { distinct(_) } >= 2"#,
    ],
};

pub fn describe(facts: &RepeatedItem, context: Context) -> Diagnostic {
    match facts {
        RepeatedItem::Filter => filter(context),
        RepeatedItem::Minimum => context.diagnostic("this minimum can be met by repeating one item").help(
            "to count distinct items, move the braces into `rule distinct(X) if _ = min (1) { … }`, and write \
             `count { distinct(_) }`",
        ),
    }
}

/// Quotes both sides of the `in` as they are written, and suggests a variable that the file does not use.
fn filter(context: Context) -> Diagnostic {
    let span = context.finding.span;
    let text = &context.sources.file(span.file).text;
    let written = text.get(span.range()).and_then(|written| written.rsplit_once(" in "));
    let (key, list) = written.map_or(("KEY", "LIST"), |(key, list)| (key.trim(), list.trim()));
    let is_used = |name: &&str| text.split(|c: char| !c.is_alphanumeric()).any(|word| word == *name);
    let item = ["Item", "Each", "Listed"].into_iter().find(|name| !is_used(name)).unwrap_or("ListedItem");
    let is_within_braces = context.finding.related.is_empty();
    let help = match is_within_braces {
        true => format!("to count each item, write `({item} in {list}, {item} == {key})`"),
        false => format!(
            "to count each item, move the test into the braces: `{item} in {list}`, and compare `{item}` with the row's key"
        ),
    };
    context.diagnostic(format!("this only tests each row, so an item that `{list}` repeats counts once")).help(help)
}
