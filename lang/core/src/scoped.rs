//! A loaded policy, with what its users need beside it.

use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::Sources;

use crate::policy::{Policy, Scope, ScopeNames};

/// A policy without errors.
pub struct ScopedPolicy {
    pub policy: Policy,
    pub sources: Sources,
    pub warnings: Vec<Diagnostic>,
    pub scope: Scope,
    pub names: ScopeNames,
}
