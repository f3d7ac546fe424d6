//! The output of one target.

use std::collections::BTreeMap;

use crate::enforcement::CoverageEntries;
use crate::job::Artifact;
use crate::warning::Warning;

#[derive(Default)]
#[must_use]
pub struct Emitted {
    /// By path within the output directory. Directories above an entry are implied.
    pub files: BTreeMap<String, Artifact>,
    /// Needs an entry for the default denial and for each statement in scope, for every verb that the target governs.
    pub coverage: CoverageEntries,
    /// What the target takes for granted.
    pub assumptions: Vec<String>,
    /// What the artifact allows whatever the policy says.
    pub baseline: Vec<String>,
    /// Paths that must exist where the artifact is used.
    pub requires: Vec<String>,
    pub warnings: Vec<Warning>,
    /// What stops working because the artifact is stricter than the policy, if the target can say so in a few sentences.
    pub limitations: Vec<String>,
}
