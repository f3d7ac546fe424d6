//! The errors that stop a verification. A fault in an artifact is a finding, and never one of these.

use polc_core::policy::TargetName;
use polc_syntax::text::quote;

#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    /// The tree of `--root` or `--rootfs` could not be examined.
    #[error("{0}")]
    Tree(String),
    /// A target refuses the policy or the options in force.
    #[error("{0}")]
    Rebuild(String),
    #[error(transparent)]
    RebuiltConfig(serde_json::Error),
    #[error("a bundle cannot have a scratch directory at {}", quote(.0))]
    ScratchPath(String),
    #[error("`{0}` has no artifacts to verify")]
    NoArtifacts(TargetName),
}
impl From<String> for VerifyError {
    fn from(it: String) -> Self {
        Self::Tree(it)
    }
}
