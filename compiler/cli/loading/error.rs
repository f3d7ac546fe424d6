//! Why a policy cannot be loaded.

use polc_runtime::hook::Agent;
use polc_syntax::text::quote;

use crate::disk::DiskError;
use crate::error::PolicyErrors;
use crate::layering::LayerError;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0}; `polc init` writes one")]
    NoDefaultPolicy(#[source] DiskError),
    #[error(transparent)]
    Layer(#[from] LayerError),
    #[error(transparent)]
    Resolve(#[from] polc_core::ResolveError),
    #[error(transparent)]
    Scope(#[from] polc_core::policy::ScopeError),
    #[error("{} has {errors}", quote(name))]
    Invalid {
        name: String,
        #[source]
        errors: PolicyErrors,
    },
    #[error("{} is a whole policy already, and takes no --layer", quote(path))]
    LayeredBundle { path: String },
    #[error("cannot tell where the {param} is; give it with --set {param}=DIR")]
    UnknownDirectory { param: &'static str },
    #[error("the workspace would be `/`, the whole machine; say which is meant with --set workspace=DIR")]
    RootWorkspace,
    #[error(
        "{} was built for another {param} than {}; say which is meant with --set {param}=DIR",
        quote(path),
        quote(here)
    )]
    BuiltElsewhere { path: String, param: String, here: String },
    #[error("cannot read std/tools/{0}")]
    AgentTools(Agent),
}

/// A policy's errors as plain lines, for a caller that has no terminal to draw them on.
#[derive(Debug, thiserror::Error)]
#[error("{}", lines(.0))]
pub struct PlainErrors(pub PolicyErrors);

fn lines(PolicyErrors { errors, sources }: &PolicyErrors) -> String {
    let redaction = polc_formats::secrets::Redaction::of(sources);
    let lines =
        errors.iter().map(|error| format!("{}: {}", sources.location(error.span), redaction.diagnostic(error).message));
    lines.collect::<Vec<_>>().join("\n")
}
