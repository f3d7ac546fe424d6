//! What `check` has to say about a change.

use std::collections::HashMap;

use polc_core::ScopedPolicy;
use polc_core::policy::Policy;
use polc_formats::secrets::Redaction;
use polc_report::checks;
use polc_report::located::LocatedDiagnostic;
use polc_syntax::diagnostic::{Code, Diagnostic, Severity};
use polc_syntax::source::{FileId, Sources, Span};

/// The findings that a reviewer has not seen on the old policy. They are compared as they read, since spans and ids
/// mean nothing across versions: lines move and files are renamed.
pub fn introduced(old: &ScopedPolicy, new: &ScopedPolicy) -> Vec<LocatedDiagnostic> {
    let findings =
        |side: &ScopedPolicy| checks::unfolded(&side.policy, &side.sources, side.warnings.clone(), Severity::Warning);
    let key = |finding: &Diagnostic, side: &ScopedPolicy| {
        let name = &side.sources.file(FileId::ROOT).name;
        let mut assertions = side.policy.assertions.iter().filter(|assertion| assertion.origin.span == finding.span);
        let message = if finding.code == Code::WritableConfig {
            finding.message.replace(name.trim_start_matches("./"), "")
        } else if matches!(finding.code, Code::Ineffective | Code::InlineSecret) {
            // These messages do not name their entries.
            let entry = side.sources.file(finding.span.file).text.get(finding.span.range()).unwrap_or_default();
            format!("{} {}", finding.message, entry.trim_matches(['"', '\'']))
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
        for finding in findings(old) {
            *known.entry(key(&finding, old)).or_default() += 1;
        }
    }
    let mut is_new = |finding: &Diagnostic| {
        known.get_mut(&key(finding, new)).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    };
    let mut introduced = checks::fold(found.into_iter().filter(|finding| is_new(finding)).collect(), &new.sources);
    introduced.sort_by_key(|finding| !finding.is_error());
    LocatedDiagnostic::all(&introduced, &new.sources)
}

/// Tests the new policy against the old assertions that it has dropped. They replace its own assertions.
pub fn broken_assertions(
    old: Policy,
    old_sources: &Sources,
    new: &mut ScopedPolicy,
    lost: &[usize],
) -> Vec<LocatedDiagnostic> {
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
    LocatedDiagnostic::all(&failures.map(of_the_old).map(without_secrets).collect::<Vec<_>>(), old_sources)
}
