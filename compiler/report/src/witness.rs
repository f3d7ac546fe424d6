//! A witness as the text that a user can paste into a test.

use polc_solver::Witness;
use polc_syntax::diagnostic::Diagnostic;

pub(crate) fn attach(mut diagnostic: Diagnostic, witness: Option<&Witness>) -> Diagnostic {
    if let Some(Witness { request, task, tool, given }) = witness {
        diagnostic.witness = Some(request.to_string());
        (diagnostic.context.task, diagnostic.context.tool) = (task.clone(), tool.clone());
        diagnostic.context.given = given.iter().map(ToString::to_string).collect();
    }
    diagnostic
}
