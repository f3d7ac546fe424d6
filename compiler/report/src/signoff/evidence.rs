//! Each claim with its status, and the first few cases against it.

use std::cmp::Reverse;
use std::collections::HashSet;

use polc_analysis::signoff::evidence::{Case, Evidence, Status, Topic};
use polc_analysis::signoff::{Capped, shortened};
use polc_core::policy::Policy;
use polc_syntax::diagnostic::{Code, Diagnostic, WitnessContext};
use polc_syntax::source::{Sources, Span};
use serde::Serialize;

use super::{cases, claims};
use crate::{checks, located, reason, witness};

const MOST_CASES: usize = 5;

#[derive(Serialize)]
pub struct DescribedEvidence {
    pub id: Topic,
    pub is_hardening: bool,
    pub claim: &'static str,
    pub status: Status,
    /// Why the claim does not simply hold, the worst first.
    pub cases: Capped<DescribedCase>,
}

#[derive(Serialize)]
pub struct DescribedCase {
    pub status: Status,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<usize>,
    /// A request that the evaluator has replayed.
    pub witness: Option<String>,
    #[serde(flatten)]
    context: WitnessContext,
    /// The witness and its context, for a person.
    #[serde(skip)]
    pub lines: Vec<String>,
}

impl DescribedEvidence {
    pub(super) fn of(Evidence { topic, objections }: &Evidence, policy: &Policy, sources: &Sources) -> Self {
        let mut all = Vec::new();
        for (findings, is_waived) in [(&objections.findings, false), (&objections.waived_findings, true)] {
            for diagnostic in checks::diagnostics(findings, policy, sources) {
                all.push((Status::of_finding(diagnostic.code, is_waived), Some(diagnostic.span), diagnostic));
            }
        }
        all.extend(objections.cases.iter().map(|case| (case.status, case.span, diagnostic(case, sources))));
        all.sort_by_key(|(status, ..)| Reverse(*status));
        // Cases that would read the same at one span are shown once, with their worst status.
        let mut seen = HashSet::new();
        all.retain(|(_, span, diagnostic)| seen.insert((*span, diagnostic.message.clone())));
        let cases = Capped::of(all, MOST_CASES, |(status, span, diagnostic)| DescribedCase {
            status,
            message: shortened(&diagnostic.message),
            file: span.map(|span| sources.file(span.file).name.clone()),
            line: span.map(|span| sources.line(span)),
            lines: located::evidence(&diagnostic),
            witness: diagnostic.witness,
            context: *diagnostic.context,
        });
        let (claim, status) = (claims::claim(*topic), objections.status());
        Self { id: *topic, is_hardening: topic.is_hardening(), claim, status, cases }
    }
}

/// A case's message and witness, in the form that a finding has. The code and the span are not shown.
fn diagnostic(case: &Case, sources: &Sources) -> Diagnostic {
    let mut message = cases::message(&case.kind);
    if let Some(why) = &case.unproved {
        message = reason::neither_proved_nor_refuted(&message, why, sources);
    }
    witness::attach(Diagnostic::new(Code::Unproved, Span::default(), message), case.witness.as_ref())
}
