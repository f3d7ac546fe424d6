//! What a review shows of one changed policy or file.

use polc_analysis::diff::{Direction, Verdict};
use polc_analysis::graph::listing::Listing;
use polc_report::diff::DescribedChange;
use polc_report::located::LocatedDiagnostic;
use polc_syntax::source::Sources;
use polc_syntax::text::quote;

pub struct Diff {
    pub changes: Vec<DescribedChange>,
    /// What `check` finds in the new policy and not in the old, and the old assertions that the new policy breaks.
    pub findings: Vec<LocatedDiagnostic>,
    pub note: Option<&'static str>,
    /// The old side's files and the new one's.
    pub sources: [Sources; 2],
    /// The new policy's graph, with the edges marked that the old one lacks.
    pub graph: Option<Listing>,
}

/// A changed file that is not compared as a policy.
pub struct ChangedFile {
    /// The old name and the new one.
    pub names: [Option<String>; 2],
    pub diff: Diff,
}

impl Diff {
    pub fn verdict(&self) -> Verdict {
        polc_report::diff::verdict(&self.changes)
    }

    /// Adds what another comparison found in the same file. Its widening replaces a narrowing of the same subject.
    pub fn add(&mut self, mut changes: Vec<DescribedChange>) {
        if changes.is_empty() {
            return;
        }
        let widens =
            |subject: &str| changes.iter().any(|it| it.direction == Direction::Widens && it.subject == subject);
        self.changes.retain(|change| change.direction != Direction::Narrows || !widens(&change.subject));
        // A version that is missing or has errors was compared as another text.
        for change in &mut changes {
            change.rules.retain(|cited| {
                let file = self.sources[cited.side as usize].files.first();
                file.is_some_and(|file| cited.last_line <= file.text.lines().count())
            });
        }
        self.changes.extend(changes);
        self.changes.sort_by_key(DescribedChange::rank);
    }
}

impl ChangedFile {
    /// The result has no sources, so that no report shows the file's text, which may hold secrets.
    pub fn unproved(names: [Option<String>; 2], summaries: Vec<String>) -> Self {
        let subject = quote(names.iter().flatten().last().map_or("", String::as_str));
        let changes =
            summaries.into_iter().map(|summary| DescribedChange::unproved(subject.clone(), summary)).collect();
        Self {
            names,
            diff: Diff { changes, findings: Vec::new(), note: None, sources: Default::default(), graph: None },
        }
    }
}
