//! The page and the messages of `dead-allow`.

use polc_analysis::checks::facts::DeadAllow;
use polc_syntax::diagnostic::{Code, Diagnostic, Fix};
use polc_syntax::text::Word;

use super::context::Context;
use super::page::Page;
use super::phrase::quoted;

pub(crate) const PAGE: Page = Page {
    code: Code::DeadAllow,
    finds: "a grant that restrictions deny entirely",
    about:
        "A `deny` always wins, so an `allow` cannot make an exception to it. The check takes each verb and target of a \
grant, in every scope where the grant applies, and counts all restrictions together. A `connect` grant is alive while \
some HTTP request gets through it. A denial that a param switches on does not count.

To make an exception, give the restriction an `except`. Otherwise remove the grant.",
    examples: [
        r#"deny run "aws **"
allow run "aws s3 ls **""#,
        r#"deny run "aws **" except "aws s3 ls **"
allow run "aws s3 ls **""#,
    ],
};

pub fn describe(DeadAllow { verb, pattern }: &DeadAllow, context: Context) -> Diagnostic {
    let pattern = quoted(pattern);
    let is_denied_by_std = context.finding.related.iter().any(|(span, _)| context.sources.file(span.file).is_std);
    let help = match is_denied_by_std {
        true => {
            "a denial always wins; remove the grant, or import only the parts of `std/protect` that you want".to_owned()
        }
        false => format!("a denial always wins; add `except {pattern}` to it, or remove the grant"),
    };
    context
        .diagnostic(format!("this grants nothing: every `{verb}` of {pattern} is denied"))
        .help(help)
        .with_fix(Fix::remove_verb(verb.word()))
}
