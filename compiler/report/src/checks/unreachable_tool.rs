//! The page and the messages of `unreachable-tool`.

use polc_analysis::checks::facts::UnreachableTool;
use polc_syntax::diagnostic::{Code, Diagnostic};

use super::context::Context;
use super::page::Page;
use super::phrase::name;

pub(crate) const PAGE: Page = Page {
    code: Code::UnreachableTool,
    finds: "a granted tool whose required earlier calls can never happen",
    about: "A rule can make a call wait for an earlier one. If that one is denied, or waits in turn for the first, the tool can \
never be used. A session has one task, so the earlier call must be possible in the same task.

Grant the earlier call there, or break the cycle.",
    examples: [
        r#"allow call deploy
deny call deploy unless returned(_, "run_tests", _, _)"#,
        r#"allow call deploy, run_tests
deny call deploy unless returned(_, "run_tests", _, _)"#,
    ],
};

pub fn describe(facts: &UnreachableTool, context: Context) -> Diagnostic {
    match facts {
        UnreachableTool::Cycle { tool } => context
            .diagnostic(format!("{} can never be called: the calls that it needs wait for one another", name(tool)))
            .help("let one of them go first"),
        UnreachableTool::NeedsDenied { tool, denied } => context
            .diagnostic(format!("{} can never be called: it needs {}, which is denied", name(tool), name(denied)))
            .help(format!("grant {} in the same task, or drop the requirement", name(denied))),
    }
}
