//! What `check` has to say about a change.

use std::collections::HashMap;

use polc_analysis::checks;
use polc_analysis::finding::Finding;
use polc_core::policy::Policy;
use polc_formats::secrets::Redaction;
use polc_syntax::diagnostic::{Code, Diagnostic, Severity};
use polc_syntax::source::{FileId, Sources, Span};

use crate::loading::ScopedPolicy;

/// Findings are told apart by what they say, since lines move and files are renamed.
pub fn introduced(old: &ScopedPolicy, new: &ScopedPolicy) -> Vec<Finding> {
    let findings =
        |side: &ScopedPolicy| checks::run(&side.policy, &side.sources, side.warnings.clone(), Severity::Warning);
    let key = |finding: &Diagnostic, side: &ScopedPolicy| {
        let name = &side.sources.file(FileId::ROOT).name;
        let mut assertions = side.policy.assertions.iter().filter(|assertion| assertion.origin.span == finding.span);
        let message = if finding.code == Code::WritableConfig {
            finding.message.replace(name.trim_start_matches("./"), "")
        } else {
            finding.message.clone()
        };
        (
            finding.code,
            message,
            finding.context.path.clone(),
            assertions.next().map(|assertion| assertion.origin.summary()),
        )
    };
    let mut known: HashMap<_, usize> = HashMap::new();
    let found = findings(new);
    if !found.is_empty() {
        findings(old).iter().for_each(|finding| *known.entry(key(finding, old)).or_default() += 1);
    }
    let mut is_new = |finding: &Diagnostic| {
        known.get_mut(&key(finding, new)).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    };
    let mut introduced: Vec<Diagnostic> =
        found.into_iter().filter(|finding| finding.code != Code::Unmodelled && is_new(finding)).collect();
    introduced.sort_by_key(|finding| !finding.is_error());
    Finding::all(&introduced, &new.sources)
}

/// Holds the new policy to the old assertions that it has dropped. That uses both up.
pub fn broken_assertions(old: Policy, old_sources: &Sources, new: &mut ScopedPolicy, lost: &[usize]) -> Vec<Finding> {
    if lost.is_empty() {
        return Vec::new();
    }
    new.policy.adopt_assertions(old, lost);
    let spans: Vec<_> = new.policy.assertions.iter().map(|assertion| assertion.origin.span).collect();
    let failures =
        checks::assertions(&new.policy, &new.sources).into_iter().filter(|failure| spans.contains(&failure.span));
    let of_the_old = |failure: Diagnostic| {
        let message = format!("the old policy asserted this, and in the new one {}", failure.message);
        Diagnostic { message, related: Vec::new(), ..failure }
    };
    // The witnesses come from the new policy's files.
    let redaction = Redaction::of(&new.sources);
    let without_secrets = |failure: Diagnostic| Diagnostic {
        span: failure.span,
        ..redaction.diagnostic(&Diagnostic { span: Span::default(), ..failure })
    };
    Finding::all(&failures.map(of_the_old).map(without_secrets).collect::<Vec<_>>(), old_sources)
}
