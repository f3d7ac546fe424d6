//! What the wording of a finding can draw on beside its facts.

use polc_analysis::checks::Finding;
use polc_core::policy::Policy;
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::Sources;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub finding: &'a Finding,
    pub policy: &'a Policy,
    pub sources: &'a Sources,
}

impl Context<'_> {
    /// A diagnostic with the finding's code and span. Its related spans, path and witness are added afterwards.
    pub fn diagnostic(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.finding.code(), self.finding.span, message)
    }
}
