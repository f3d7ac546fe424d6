//! Why an export cannot be written, or read back.

use std::net::SocketAddr;

use polc_syntax::text::quote;

use crate::files::LayoutError;
use crate::gvisor::GvisorError;
use crate::nftables::deployment::DeploymentError;
use crate::oci::OciError;
use crate::seccomp::FilterTooLarge;

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("--name {} is not a lower-case letter and up to 39 such letters, digits and inner `-`", quote(.0))]
    InvalidName(String),
    #[error("{flag} {} is not a reference such as registry.example/agent:1", quote(image))]
    InvalidImage { flag: &'static str, image: String },
    #[error("a credential's variable has letters, digits and `_`, and cannot be {}", quote(.0))]
    InvalidCredentialVariable(String),
    #[error("the sandbox cannot keep commands from writing {}, which the hook relies on", quote(.0))]
    HookFilesWritable(String),
    #[error(
        "the mounts need {count} arguments, and bubblewrap has room for {limit}; grant or restrict whole \
         directories, or use the target `oci`"
    )]
    TooManyBwrapArguments { count: usize, limit: usize },
    #[error("it needs --iface, the host's tap device for this machine")]
    NoTapDevice,
    #[error("a Pod cannot open {} inside a hidden directory; hide its neighbours instead", quote(.0))]
    PodMountInsideMask(String),
    #[error("a Pod cannot mount on {}, which has a colon", quote(.0))]
    PodMountWithColon(String),
    #[error("OpenShell takes at most {limit} paths, and this policy needs {count}")]
    TooManyOpenShellPaths { count: usize, limit: usize },
    #[error("a profile cannot spell the path {}", quote(.0))]
    SeatbeltPath(String),
    #[error("a profile can name no host but this one, and --gate {0} is on another")]
    SeatbeltRemoteGate(SocketAddr),
    #[error("the sandbox would take {} for a pattern", quote(.0))]
    SrtPatternInPath(String),
    #[error(transparent)]
    Gvisor(#[from] GvisorError),
    #[error(transparent)]
    Interface(#[from] DeploymentError),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Oci(#[from] OciError),
    #[error(transparent)]
    Seccomp(#[from] FilterTooLarge),
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{}", .0.message())]
    Toml(toml::de::Error),
    #[error("it is not YAML: {0}")]
    Yaml(Box<serde_saphyr::Error>),
    #[error("a quote in it is never closed")]
    UnclosedQuote,
    #[error("it starts no program")]
    NoProgram,
    #[error("cannot read {0}")]
    SeatbeltFilter(String),
}
