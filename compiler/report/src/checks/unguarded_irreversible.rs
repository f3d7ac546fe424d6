//! The page and the messages of `unguarded-irreversible`.

use polc_analysis::checks::facts::UnguardedIrreversible;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::{quoted, selector};

pub(crate) const PAGE: Page = Page {
    code: Code::UnguardedIrreversible,
    finds: "an `irreversible` action that is allowed with no approval",
    about: "What cannot be undone should wait for a person. A grant in a tool's block is not reported if every way to that tool \
needs approval.

Add an `ask`. If small cases may go ahead, give the label a guard that leaves them out.",
    examples: [
        "allow call drop_table
label irreversible call drop_table",
        "allow call drop_table with approval
label irreversible call drop_table",
    ],
};

pub fn describe(facts: &UnguardedIrreversible, context: Context) -> Diagnostic {
    context
        .diagnostic(format!("{} is irreversible, and is allowed with no approval", quoted(&facts.selector.pattern)))
        .help(format!("add `ask {}`", selector(&facts.selector)))
}
