//! The wording of the checks' findings. Each check has one file, with its page of the manual and its messages.

mod approval_bypass;
mod assertion_failed;
mod budget_overrun;
mod bypassed_deny;
mod context;
mod dangerous_privilege;
mod dead_allow;
mod dead_ask;
mod downloader;
mod exec_without_read;
mod folding;
mod ineffective;
mod inline_secret;
mod internal_network;
mod interpreter;
mod narrow_deny;
mod near_miss;
mod page;
mod phrase;
mod piped_download;
mod readable_secret;
mod redundant;
mod repeated_item;
mod skipped_permissions;
mod test_failed;
mod trifecta;
mod unbounded_rule;
mod unguarded_irreversible;
mod unguarded_lookup;
mod unpinned_server;
mod unproved;
mod unreachable_tool;
mod unrestricted_shell;
mod unsatisfiable;
mod unused;
mod writable_config;
mod writable_program;

use std::collections::HashSet;

use polc_analysis::checks::{self, Finding, FindingKind};
use polc_core::policy::{Meaning, Policy, Unmodelled};
use polc_syntax::diagnostic::{Code, Diagnostic, Severity};
use polc_syntax::source::Sources;

use self::context::Context;
pub use self::folding::{fold, fold_by};
pub use self::page::Page;
pub(crate) use self::phrase::quoted;
use crate::witness;

/// In the order of the manual.
pub const PAGES: &[Page] = &[
    dead_allow::PAGE,
    dead_ask::PAGE,
    unsatisfiable::PAGE,
    unreachable_tool::PAGE,
    approval_bypass::PAGE,
    assertion_failed::PAGE,
    unproved::PAGE,
    test_failed::PAGE,
    redundant::PAGE,
    trifecta::PAGE,
    unguarded_irreversible::PAGE,
    readable_secret::PAGE,
    writable_config::PAGE,
    writable_program::PAGE,
    internal_network::PAGE,
    interpreter::PAGE,
    unrestricted_shell::PAGE,
    downloader::PAGE,
    skipped_permissions::PAGE,
    bypassed_deny::PAGE,
    piped_download::PAGE,
    unpinned_server::PAGE,
    inline_secret::PAGE,
    narrow_deny::PAGE,
    unguarded_lookup::PAGE,
    dangerous_privilege::PAGE,
    exec_without_read::PAGE,
    near_miss::PAGE,
    repeated_item::PAGE,
    budget_overrun::PAGE,
    ineffective::PAGE,
    unbounded_rule::PAGE,
    unused::PAGE,
];

/// Runs every check of severity `least` or higher. `warnings` are those of the resolver and the readers, which waivers
/// also apply to.
pub fn run(policy: &Policy, sources: &Sources, warnings: Vec<Diagnostic>, least: Severity) -> Vec<Diagnostic> {
    fold(unfolded(policy, sources, warnings, least), sources)
}

/// Like [`run`], with a finding for each entry. A caller that wants only some of them picks those, and then calls [`fold`].
pub fn unfolded(policy: &Policy, sources: &Sources, mut warnings: Vec<Diagnostic>, least: Severity) -> Vec<Diagnostic> {
    if least == Severity::Warning {
        warnings.extend(entries(&policy.unmodelled, sources));
    }
    let mut found = diagnostics(&checks::run(policy, sources, warnings, least), policy, sources);
    found.retain(is_finding);
    found
}

/// What there is to report of files that do not resolve, from the diagnostics of the resolver and the readers.
pub fn unresolved(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    diagnostics.retain(is_finding);
    diagnostics
}

/// That polc cannot model an entry is no fault of the entry. It matters to what polc builds from it.
fn is_finding(diagnostic: &Diagnostic) -> bool {
    diagnostic.code != Code::Unmodelled
}

/// The findings on the programs that an agent starts by itself, and on the secrets in the text of its settings.
pub fn entries(entries: &[Unmodelled], sources: &Sources) -> Vec<Diagnostic> {
    let mut found = inline_secret::find(sources);
    // A reader may record each key of a hook or a server, all with one meaning.
    let mut seen = HashSet::new();
    for entry in entries {
        let Some(meaning @ Meaning { command: Some(command), .. }) = &entry.meaning else { continue };
        if seen.insert((entry.span.file, &meaning.subject, command)) {
            let piped = piped_download::find(entry.span, &meaning.subject, command);
            found.extend(piped.or_else(|| unpinned_server::find(entry.span, &meaning.subject, command)));
        }
    }
    found.sort();
    found
}

/// The assertions that fail or are unproved.
pub fn assertions(policy: &Policy, sources: &Sources) -> Vec<Diagnostic> {
    diagnostics(&checks::assertions(policy, sources), policy, sources)
}

/// Words findings, in the order of their spans. Findings that would read the same at one span are shown once.
pub fn diagnostics(findings: &[Finding], policy: &Policy, sources: &Sources) -> Vec<Diagnostic> {
    let formats: &Vec<_> = &sources.files.iter().map(polc_formats::tool_format).collect();
    let mut all: Vec<_> =
        findings.iter().map(|finding| describe(Context { finding, policy, sources, formats })).collect();
    all.sort();
    all.dedup_by(|one, other| (one.span, one.code, &one.message) == (other.span, other.code, &other.message));
    all
}

fn describe(context: Context) -> Diagnostic {
    let finding = context.finding;
    let mut diagnostic = match &finding.kind {
        FindingKind::ApprovalBypass(facts) => approval_bypass::describe(facts, context),
        FindingKind::AssertionFailed(facts) => assertion_failed::describe(facts, context),
        FindingKind::BudgetOverrun(facts) => budget_overrun::describe(facts, context),
        FindingKind::BypassedDeny(facts) => bypassed_deny::describe(facts, context),
        FindingKind::DangerousPrivilege(facts) => dangerous_privilege::describe(facts, context),
        FindingKind::DeadAllow(facts) => dead_allow::describe(facts, context),
        FindingKind::DeadAsk(facts) => dead_ask::describe(facts, context),
        FindingKind::Downloader(facts) => downloader::describe(facts, context),
        FindingKind::ExecWithoutRead(facts) => exec_without_read::describe(facts, context),
        FindingKind::InternalNetwork(facts) => internal_network::describe(facts, context),
        FindingKind::Interpreter(facts) => interpreter::describe(facts, context),
        FindingKind::NarrowDeny(facts) => narrow_deny::describe(facts, context),
        FindingKind::NearMiss(facts) => near_miss::describe(facts, context),
        FindingKind::ReadableSecret(facts) => readable_secret::describe(facts, context),
        FindingKind::Redundant(facts) => redundant::describe(facts, context),
        FindingKind::RepeatedItem(facts) => repeated_item::describe(facts, context),
        FindingKind::SkippedPermissions(facts) => skipped_permissions::describe(facts, context),
        FindingKind::Trifecta(facts) => trifecta::describe(facts, context),
        FindingKind::UnboundedRule(facts) => unbounded_rule::describe(facts, context),
        FindingKind::UnguardedIrreversible(facts) => unguarded_irreversible::describe(facts, context),
        FindingKind::UnguardedLookup(facts) => unguarded_lookup::describe(facts, context),
        FindingKind::Unproved(facts) => unproved::describe(facts, context),
        FindingKind::UnreachableTool(facts) => unreachable_tool::describe(facts, context),
        FindingKind::UnrestrictedShell(facts) => unrestricted_shell::describe(facts, context),
        FindingKind::Unsatisfiable(facts) => unsatisfiable::describe(facts, context),
        FindingKind::Unused(facts) => unused::describe(facts, context),
        FindingKind::WritableConfig(facts) => writable_config::describe(facts, context),
        FindingKind::WritableProgram(facts) => writable_program::describe(facts, context),
        FindingKind::Diagnostic(diagnostic) => return Diagnostic::clone(diagnostic),
    };
    if let Some(reason) = &finding.unproved {
        diagnostic = unproved::qualify(diagnostic, reason, context.sources);
    }
    diagnostic.related.extend(finding.related.iter().map(|(span, role)| (*span, phrase::role(role))));
    diagnostic.context.path = finding.path.iter().map(|step| phrase::step(context.policy, step)).collect();
    witness::attach(diagnostic, finding.witness.as_ref())
}
