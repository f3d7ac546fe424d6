//! Relocates a build's policy to the workspace and the home in which it is run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use polc_core::BUILT_IN_PARAMS;
use polc_core::pattern::path::{self, Anchors};
use polc_core::policy::Effect;
use polc_core::policy::ScopeNames;
use polc_runtime::monitor::RuntimePolicy;
use polc_runtime::paths::{self, linked_repository};
use polc_syntax::text::quote;
use polc_targets::job::Options;
use polc_targets::monitor::Bundle;

use crate::disk::{self, output};
use crate::error::Result;
use crate::loading::{self, LoadedPolicy};

#[derive(Debug, thiserror::Error)]
pub enum RelocationError {
    #[error("cannot read {}: it is not what `polc build` wrote", disk::quoted(.0))]
    NotABundle(PathBuf),
    #[error("the workspace would be `/`, the whole machine; start in the project's directory")]
    RootWorkspace,
    #[error("cannot tell where the {param} is; build with --set {param}=DIR")]
    UnknownDirectory { param: &'static str },
    #[error(
        "this build protects the {param} {}, and here that is {}; build it again with --here",
        quote(built),
        quote(here)
    )]
    OtherDirectory { param: &'static str, built: String, here: String },
}

fn real(directory: &str) -> String {
    loading::real_path(directory.as_ref()).unwrap_or_else(|| directory.to_owned())
}

/// Loads a `launcher.json`. `built_with` is `None` in a container, where the policy keeps the build's directories,
/// since the mounts were made for those.
pub fn load(file: &Path, built_with: Option<&Options>) -> Result<RuntimePolicy> {
    let parsed = Bundle::parse(&String::from_utf8_lossy(&output::read(file)?));
    let mut bundle = parsed
        .ok_or_else(|| RelocationError::NotABundle(file.into()))?
        .map_err(|error| disk::cannot_parse(file, error))?;
    relocate(&mut bundle.params, built_with)?;
    let root = bundle.location(0).map_err(|error| disk::cannot_parse(file, error))?;
    let names = ScopeNames { task: bundle.task.clone(), tool: bundle.tool.clone() };
    let loaded = LoadedPolicy::from(polc_core::resolve(&mut bundle, &root, &BTreeMap::new())?).compile(&names)?;
    if built_with.is_some() {
        let (policy, scope) = (loaded.policy(), loaded.scope);
        let grants = || policy.rules.iter().filter(|rule| rule.effect == Effect::Allow && scope.includes(rule.block));
        let globs = || grants().flat_map(|rule| &rule.selector.patterns).flat_map(|pattern| pattern.paths());
        refuse_other_directories(&policy.anchors, |here| globs().any(|glob| path::is_within(here, glob.base())))?;
    }
    Ok(loaded)
}

/// Replaces the default workspace and home by this machine's, also in the params that lie within the defaults.
fn relocate(params: &mut BTreeMap<String, String>, built_with: Option<&Options>) -> Result<(), RelocationError> {
    let as_built = params.clone();
    for ((name, here), (_, default)) in loading::directories_here(".").into_iter().zip(BUILT_IN_PARAMS) {
        let Some(built) = as_built.get(name).filter(|built| *built != "/") else { continue };
        let is_default = built == default && built_with.is_some_and(|options| !options.set.contains_key(name));
        let relocated = match here {
            _ if !is_default => real(built),
            Some(here) if name == "workspace" && here == "/" => {
                return Err(RelocationError::RootWorkspace);
            }
            Some(here) => here,
            None => return Err(RelocationError::UnknownDirectory { param: name }),
        };
        for (param, value) in as_built.iter().filter(|(_, value)| path::is_within(value, built)) {
            params.insert(param.clone(), path::join(&relocated, &format!(".{}", &value[built.len()..])));
        }
    }
    let repository = params.get("workspace").and_then(|workspace| linked_repository(workspace));
    if let Some((value, repository)) = params.get_mut("git_dir").filter(|value| *value == ".git").zip(repository) {
        *value = repository;
    }
    Ok(())
}

/// Rules on `./.env` and `~/.ssh` protect nothing in another project or another home, so such a directory is refused
/// if the build grants it.
pub fn refuse_other_directories(built: &Anchors, is_granted: impl Fn(&str) -> bool) -> Result<(), RelocationError> {
    for ((name, here), built) in loading::directories_here(".").into_iter().zip([&built.workspace, &built.home]) {
        let exists = |here: &String| paths::existing(here).is_some();
        if let Some(here) = here.filter(|here| !path::is_within(here, &real(built)) && exists(here) && is_granted(here))
        {
            return Err(RelocationError::OtherDirectory { param: name, built: built.clone(), here });
        }
    }
    Ok(())
}
