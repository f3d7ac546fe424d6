//! The page and the messages of `exec-without-read`.

use polc_analysis::checks::facts::ExecWithoutRead;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::quoted;

pub(crate) const PAGE: Page = Page {
    code: Code::ExecWithoutRead,
    finds: "a program that cannot start",
    about: "The kernel opens a program for reading when it starts it, and an interpreter reads its script. So `exec` without \
`read` fails with \"Permission denied\". A few files that a restriction hides within a readable directory are not reported.

Grant both verbs.",
    examples: [r#"allow exec "/opt/tool/bin""#, r#"allow read, exec "/opt/tool/bin""#],
};

pub fn describe(facts: &ExecWithoutRead, context: Context) -> Diagnostic {
    let pattern = quoted(&facts.pattern);
    context
        .diagnostic(format!("a program in {pattern} cannot start, since it cannot be read"))
        .help(format!("write `allow read, exec {pattern}`"))
}
