//! Why a policy cannot be lowered to the mounts and settings of a container.

use polc_syntax::text::quote;

use crate::files::LayoutError;
use crate::tree::TreeError;
use crate::warning::Warning;

#[derive(Debug, thiserror::Error)]
pub enum OciError {
    #[error("--uid and --gid cannot be {}: the kernel reads it as -1", u32::MAX)]
    InvalidRootlessId,
    #[error("a bundle cannot have a scratch directory at {}", quote(.0))]
    ScratchNotAllowed(String),
    #[error("the scratch directory {} is inside a grant, so it must exist there", quote(.0))]
    ScratchMissing(String),
    #[error("{} passes a symbolic link in the image, so nothing can be mounted under that name", quote(.0))]
    MountPointThroughLink(String),
    #[error("{}", Warning::CommandCannotStart)]
    ExecveNotGranted,
    #[error(
        "the policy lets the launcher's {} be written; deny that, or name another polc with --launcher=POLC",
        quote(.0)
    )]
    LauncherWritable(String),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Tree(#[from] TreeError),
}
