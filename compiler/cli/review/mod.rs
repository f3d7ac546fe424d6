//! All that a reviewer is shown of a change to a policy: the difference in meaning, new findings and the graph.

pub mod agents;
pub mod changed;
pub mod digest;
mod excuses;
mod findings;
mod reviewed;
mod secrets;
pub mod sides;

use polc_analysis::diff::{self, Comparison};
use polc_analysis::graph::Graph;
use polc_analysis::graph::listing::Listing;
use polc_core::ScopedPolicy;
use polc_core::policy::{ScopeError, ScopeNames};
use polc_runtime::system::{self, ThreadError};
use polc_solver::Model;

pub use self::reviewed::{ChangedFile, Diff};

#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    #[error(transparent)]
    Scope(#[from] ScopeError),
    #[error(transparent)]
    Thread(#[from] ThreadError),
}

pub fn compare(
    mut old: ScopedPolicy,
    mut new: ScopedPolicy,
    only: &ScopeNames,
    with_graph: bool,
) -> Result<Diff, CompareError> {
    diff::follow_renamed_tasks(&mut old.policy, &new.policy);
    let are_libraries = diff::are_libraries(&old.policy, &new.policy);
    let (mut findings, compared) = if are_libraries {
        (findings::introduced(&old, &new), diff::compare_libraries(&mut old, &mut new, only))
    } else {
        system::both(|| findings::introduced(&old, &new), || diff::compare(&old.policy, &new.policy, only))?
    };
    let Comparison { changes, lost_assertions } = compared?;
    let changes = polc_report::diff::describe(&changes, [&old.sources, &new.sources]);

    let note = (are_libraries && !changes.is_empty())
        .then_some("neither side grants anything, so each is compared as a part of a policy that grants everything");
    let listing = |side: &ScopedPolicy| Listing::of(&Graph::whole(&Model::new(&side.policy)), &side.sources, None);
    let graph = with_graph.then(|| listing(&new).marked_against(&listing(&old)));
    let settings = [&old, &new].map(secrets::settings_files);
    findings.extend(findings::broken_assertions(old.policy, &old.sources, &mut new, &lost_assertions));
    let mut diff = Diff { changes, findings, note, sources: [old.sources, new.sources], graph };
    secrets::redact(&mut diff, &settings);
    Ok(diff)
}
