//! The errors that stop a verification. A fault in an artifact is a finding, and never one of these.

use polc_core::policy::TargetName;
use polc_syntax::text::quote;
use polc_targets::catalogue::EmitError;
use polc_targets::tree::TreeError;

#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    /// The tree of `--root` or `--rootfs` could not be examined.
    #[error(transparent)]
    Tree(#[from] TreeError),
    /// A target refuses the policy or the options in force.
    #[error(transparent)]
    Rebuild(EmitError),
    #[error(transparent)]
    RebuiltConfig(serde_json::Error),
    #[error("a bundle cannot have a scratch directory at {}", quote(.0))]
    ScratchPath(String),
    #[error("`{0}` has no artifacts to verify")]
    NoArtifacts(TargetName),
}
