//! Quick fixes. Each is tried on a copy and compared with the policy as it is, as by `polc diff`, and its title ends
//! with the verdict.

use polc_analysis::diff::Verdict;
use polc_core::ScopedPolicy;
use polc_core::editing::Repair;
use polc_core::policy::ScopeNames;
use polc_syntax::diagnostic::Code;
use polc_syntax::source::{FileId, Span};
use serde_json::{Value, json};

use super::diagnostics::{self, SOURCE};
use super::positions::Range;
use super::request::{HandlerResult, RequestContext, parse};
use super::workspace::{Buffer, Workspace};
use crate::loading::LoadedPolicy;
use crate::review;

pub const KIND: &str = "quickfix";
/// Each fix costs one comparison of two policies.
const MAX_FIXES: usize = 8;

pub fn actions(request: &RequestContext) -> HandlerResult {
    let (workspace, lines) = (&request.workspace, parse::<Range>(&request.params["range"])?);
    // Editors ask whenever the cursor moves.
    let context = &request.params["context"];
    let is_marked =
        context["diagnostics"].as_array().is_some_and(|all| all.iter().any(|marked| marked["source"] == SOURCE));
    let is_wanted = context["only"].as_array().is_none_or(|kinds| kinds.iter().any(|kind| kind == KIND || kind == ""));
    if !is_marked || !is_wanted || !request.buffer()?.is_in_the_language() {
        return Ok(json!([]));
    }
    // An error response would pop up at each move of the cursor.
    let Ok(buffer) = request.buffer_to_edit() else { return Ok(json!([])) };
    let root = workspace.root_of(buffer);
    let (symbols, resolved) = (workspace.symbols(&root)?, workspace.resolve(&root)?);
    let (sources, file) = (&symbols.sources, buffer.file_in(&symbols.sources)?);
    let mut findings = diagnostics::findings(&resolved.resolution);
    findings.retain(|finding| {
        let line = |offset| sources.line(Span::new(file, offset..offset)) - 1;
        let std::ops::Range { start, end } = finding.span.range();
        finding.span.file == file && line(start) <= lines.end.line && lines.start.line <= line(end)
    });

    let trial = Trial { workspace, root: &root, buffer, file, resolves: resolved.resolution.policy.is_some() };
    let repairs =
        findings.iter().flat_map(|finding| symbols.repairs(finding).into_iter().map(move |repair| (finding, repair)));
    let mut actions: Vec<Value> = Vec::new();
    for (finding, repair) in repairs.take(MAX_FIXES) {
        request.check_cancelled()?;
        let edit = |(range, text): &(std::ops::Range<usize>, String)| json!({"range": Range::of(Span::new(file, range.clone()), sources), "newText": text});
        let edit = json!({"changes": {&buffer.uri: repair.edits.iter().map(edit).collect::<Value>()}});
        let is_new = actions.iter().all(|action| action["edit"] != edit);
        let Some(verdict) = is_new.then(|| trial.verdict(&repair)).flatten() else { continue };
        // A restriction that has no effect here may have an effect in a policy that imports this file and is not open.
        let may_loosen_importers =
            matches!(verdict, Verdict::Equivalent | Verdict::Narrows) && finding.code == Code::DeadAsk;
        let elsewhere = if may_loosen_importers { " here, but may widen a policy that imports this" } else { "" };
        // No fix is marked as preferred, since an editor may apply such a fix without showing its title.
        actions.push(json!({
            "title": format!("{} ({}{elsewhere})", repair.title, consequence(verdict)),
            "kind": KIND,
            "diagnostics": [diagnostics::to_protocol(workspace, &resolved, finding)],
            "edit": edit,
        }));
    }
    Ok(actions.into())
}

fn consequence(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Equivalent => "changes no answer",
        Verdict::Narrows => "narrows the policy",
        Verdict::Unproved => "may widen the policy",
        Verdict::Widens | Verdict::Mixed => "widens the policy",
    }
}

/// Tries fixes on a copy of one buffer.
struct Trial<'w> {
    workspace: &'w Workspace,
    root: &'w str,
    buffer: &'w Buffer,
    file: FileId,
    /// Whether the policy resolves as it is.
    resolves: bool,
}

impl Trial<'_> {
    /// `None` if the repair would break the policy.
    fn verdict(&self, repair: &Repair) -> Option<Verdict> {
        let repaired = repair.applied_to(&self.buffer.text);
        let Some(new) = self.policy_with(&repaired) else { return (!self.resolves).then_some(Verdict::Unproved) };
        let old = match self.resolves {
            true => self.policy_with(&self.buffer.text),
            false => self.without_statement(repaired, repair).and_then(|text| self.policy_with(&text)),
        };
        let diff = old.and_then(|old| review::compare(old, new, &ScopeNames::default(), false).ok());
        // The diff has a note if neither side grants anything. The fix's effect then depends on the importing policy.
        let diff = diff.filter(|diff| diff.note.is_none());
        Some(diff.map_or(Verdict::Unproved, |diff| diff.verdict()))
    }

    /// A policy with an error means nothing, so the repaired statement is compared with its absence.
    fn without_statement(&self, mut repaired: String, repair: &Repair) -> Option<String> {
        let symbols = self.workspace.with_text(self.buffer, &repaired).symbols(self.root).ok()?;
        let start = repair.edits.first()?.0.start;
        repaired.replace_range(symbols.statement_at(Span::new(self.file, start..start + 1))?.span.range(), "");
        Some(repaired)
    }

    fn policy_with(&self, text: &str) -> Option<ScopedPolicy> {
        let resolution = self.workspace.with_text(self.buffer, text).resolve(self.root).ok()?.resolution;
        LoadedPolicy::from(resolution).without_errors().ok()?.into_scoped(&ScopeNames::default()).ok()
    }
}
