//! A review for a script.

use polc_analysis::diff::Verdict;
use polc_report::diff::DescribedChange;
use polc_report::located::LocatedDiagnostic;
use polc_syntax::text;
use serde::Serialize;

use super::Review;
use super::lines::QuotedLine;

#[derive(Serialize)]
struct Change<'a> {
    #[serde(flatten)]
    change: &'a DescribedChange,
    lines: &'a [QuotedLine],
    policy: &'a str,
}

#[derive(Serialize)]
struct Finding<'a> {
    #[serde(flatten)]
    finding: &'a LocatedDiagnostic,
    policy: &'a str,
}

#[derive(Serialize)]
struct Policy<'a> {
    old: &'a Option<String>,
    new: &'a Option<String>,
    verdict: Verdict,
    note: Option<&'a str>,
}

#[derive(Serialize)]
struct Whole<'a> {
    verdict: Verdict,
    summary: String,
    digest: &'a Option<String>,
    accepted: bool,
    changes: Vec<Change<'a>>,
    findings: Vec<Finding<'a>>,
    policies: Vec<Policy<'a>>,
}

impl Review {
    pub fn json(&self) -> String {
        let mut whole = Whole {
            verdict: self.verdict,
            summary: self.overview(),
            digest: &self.digest,
            accepted: self.is_accepted,
            changes: Vec::new(),
            findings: Vec::new(),
            policies: Vec::new(),
        };
        for shown in &self.policies {
            let ([old, new], policy) = (&shown.names, shown.name());
            whole.changes.extend(shown.changes.iter().map(|it| Change {
                change: &it.change,
                lines: &it.lines,
                policy,
            }));
            whole.findings.extend(shown.diff.findings.iter().map(|finding| Finding { finding, policy }));
            whole.policies.push(Policy { old, new, verdict: shown.verdict(), note: shown.diff.note });
        }
        whole.changes.sort_by_key(|change| change.change.rank());
        text::json(&whole, false)
    }
}
