//! The page and the messages of `interpreter`.

use polc_analysis::checks::facts::Interpreter;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::quoted;

pub(crate) const PAGE: Page = Page {
    code: Code::Interpreter,
    finds: "a `run` restriction that a granted shell, interpreter or wrapper walks around",
    about: "A restriction sees through `sh -c`, but not into a script or into Python. If a grant lets the agent choose the code \
that such a program runs, the agent can start any command from there. A grant of one fixed script or module is not reported.

Narrow the grant or put an `ask` on it. If the sandbox confines the program well enough, waive the finding and say so.",
    examples: [
        r#"allow run "git **", "python3 **"
ask run "git push **""#,
        r#"allow run "git **", "python3 -m pytest **"
ask run "git push **""#,
    ],
};

pub fn describe(facts: &Interpreter, context: Context) -> Diagnostic {
    let pattern = quoted(&facts.pattern);
    let waiver = format!("waive interpreter run {pattern} because \"…\"");
    context
        .diagnostic(format!("{pattern} can run any code, and so any command"))
        .help(format!("grant fixed scripts only, add an `ask`, or rely on the sandbox: {waiver}"))
}
