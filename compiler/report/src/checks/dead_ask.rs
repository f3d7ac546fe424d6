//! The page and the messages of `dead-ask`.

use polc_analysis::checks::facts::DeadAsk;
use polc_syntax::diagnostic::{Code, Diagnostic, Fix};

use super::context::Context;
use super::page::Page;
use super::phrase::{quoted, selector};

pub(crate) const PAGE: Page = Page {
    code: Code::DeadAsk,
    finds: "an `ask` on something that nothing grants",
    about:
        "`ask` only restricts what an `allow` grants. Without a grant the answer is deny, and nobody is ever asked. A \
file that grants nothing, itself or by an import, is taken for a library of restrictions and is not reported.

Write `allow … with approval`, or add the grant.",
    examples: [
        "allow call search
ask call deploy",
        "allow call search
allow call deploy with approval",
    ],
};

pub fn describe(facts: &DeadAsk, context: Context) -> Diagnostic {
    let (verb, pattern) = (facts.selector.verb, quoted(&facts.selector.pattern));
    let diagnostic = context.diagnostic(format!("nobody will be asked: nothing grants `{verb}` of {pattern}"));
    match &facts.meant {
        Some(meant) => diagnostic.suggest(Fix::string(quoted(meant))),
        None => {
            diagnostic.help(format!("`ask` grants nothing; write `allow {} with approval`", selector(&facts.selector)))
        }
    }
}
