//! All that a reviewer is shown of a change to a policy: the difference in meaning, new findings and the graph.

pub mod agents;
pub mod changed;
mod findings;
mod secrets;

use polc_analysis::diff::{Change, changes, follow_renamed_tasks, restrictions};
use polc_analysis::finding::Finding;
use polc_analysis::graph::Graph;
use polc_analysis::graph::listing::Listing;
use polc_core::policy::ScopeNames;
use polc_solver::{Model, Vocabulary};
use polc_syntax::source::Sources;
use polc_syntax::text::quote;

use crate::loading::ScopedPolicy;

pub struct Diff {
    pub changes: Vec<Change>,
    /// What `check` finds in the new policy and not in the old, and the old assertions that it breaks.
    pub findings: Vec<Finding>,
    pub note: Option<&'static str>,
    /// The old side's files and the new one's.
    pub sources: [Sources; 2],
    /// The new policy's graph, with the edges marked that the old one lacks.
    pub graph: Option<Listing>,
}

/// A changed file that polc cannot compare by meaning.
pub struct Unproved {
    /// The old name and the new one.
    pub names: [Option<String>; 2],
    pub summaries: Vec<String>,
}

impl Unproved {
    /// It has no sources, so that no report shows the file's text. That may hold secrets.
    pub fn diff(&self) -> Diff {
        let subject = quote(self.names.iter().flatten().last().map_or("", String::as_str));
        let changes = self.summaries.iter().map(|summary| Change::unproved(subject.clone(), summary.clone())).collect();
        Diff { changes, findings: Vec::new(), note: None, sources: Default::default(), graph: None }
    }
}

pub fn compare(
    mut old: ScopedPolicy,
    mut new: ScopedPolicy,
    only: &ScopeNames,
    with_graph: bool,
) -> Result<Diff, String> {
    follow_renamed_tasks(&mut old.policy, &new.policy);
    let are_libraries = restrictions::are_libraries(&old.policy, &new.policy);
    let (mut findings, compared) = if are_libraries {
        (findings::introduced(&old, &new), restrictions::changes_when_imported(&mut old, &mut new, only))
    } else {
        polc_runtime::system::both(|| findings::introduced(&old, &new), || changes(&old, &new, only))?
    };
    let (changes, lost) = compared?;

    let note = (are_libraries && !changes.is_empty())
        .then_some("neither side grants anything, so each is compared as a part of a policy that grants everything");
    let listing = |side: &ScopedPolicy| {
        Listing::of(&Graph::whole(&Model::new(&side.policy, &Vocabulary::default())), &side.sources, None)
    };
    let graph = with_graph.then(|| listing(&new).marked_against(&listing(&old)));
    let settings = [&old, &new].map(secrets::settings_files);
    findings.extend(findings::broken_assertions(old.policy, &old.sources, &mut new, &lost));
    let mut diff = Diff { changes, findings, note, sources: [old.sources, new.sources], graph };
    secrets::redact(&mut diff, &settings);
    Ok(diff)
}
