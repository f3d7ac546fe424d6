//! Fits a build's policy to the directory and the home in which it is run.

use std::collections::BTreeMap;
use std::path::Path;

use polc_core::BUILT_IN_PARAMS;
use polc_core::pattern::path::{self, Anchors};
use polc_core::policy::Effect;
use polc_core::policy::ScopeNames;
use polc_runtime::monitor::Loaded;
use polc_runtime::paths::{self, linked_repository};
use polc_syntax::text::quote;
use polc_targets::job::Options;
use polc_targets::monitor::Bundle;

use crate::disk::{self, output};
use crate::{keeping, loading};

fn real(directory: &str) -> String {
    loading::real_path(directory.as_ref()).unwrap_or_else(|| directory.to_owned())
}

/// `built_with` is `None` in a container, whose mounts were made for the build's directories whatever its own are.
pub fn load(file: &Path, built_with: Option<&Options>) -> Result<Loaded, String> {
    let cannot_read = |reason: String| disk::cannot_read(file, &reason);
    let parsed = Bundle::parse(&String::from_utf8_lossy(&output::read(file)?));
    let mut bundle =
        parsed.unwrap_or_else(|| Err("it is not what `polc build` wrote".to_owned())).map_err(cannot_read)?;
    fit(&mut bundle.params, built_with)?;
    let root = bundle.location(0).map_err(cannot_read)?;
    let names = ScopeNames { task: bundle.task.clone(), tool: bundle.tool.clone() };
    let loaded = keeping::prepare(polc_core::resolve(&mut bundle, &root, &BTreeMap::new())?.into(), &names)?;
    if built_with.is_some() {
        let (policy, scope) = (loaded.policy(), loaded.scope);
        let grants = || policy.rules.iter().filter(|it| it.effect == Effect::Allow && scope.includes(it.block));
        let globs = || grants().flat_map(|rule| &rule.selector.patterns).flat_map(|target| target.paths());
        refuse_other_directories(&policy.anchors, |here| globs().any(|glob| path::is_within(here, glob.base())))?;
    }
    Ok(loaded)
}

/// Puts this directory and this home in the place of the defaults, also in the params that lie within those.
fn fit(params: &mut BTreeMap<String, String>, built_with: Option<&Options>) -> Result<(), String> {
    let as_built = params.clone();
    for ((name, here), (_, default)) in loading::directories_here(".").into_iter().zip(BUILT_IN_PARAMS) {
        let Some(built) = as_built.get(name).filter(|built| *built != "/") else { continue };
        let is_default = built == default && built_with.is_some_and(|options| !options.set.contains_key(name));
        let fitted = match here {
            _ if !is_default => real(built),
            Some(here) if name == "workspace" && here == "/" => {
                return Err("the workspace would be `/`, the whole machine; start in the project's directory".into());
            }
            Some(here) => here,
            None => return Err(format!("cannot tell where the {name} is; build with --set {name}=DIR")),
        };
        for (param, value) in as_built.iter().filter(|(_, value)| path::is_within(value, built)) {
            params.insert(param.clone(), path::join(&fitted, &format!(".{}", &value[built.len()..])));
        }
    }
    let repository = params.get("workspace").and_then(|workspace| linked_repository(workspace));
    if let Some((value, repository)) = params.get_mut("git_dir").filter(|value| *value == ".git").zip(repository) {
        *value = repository;
    }
    Ok(())
}

/// Rules on `./.env` and `~/.ssh` protect nothing in another project or another home. That matters if it is granted.
pub fn refuse_other_directories(built: &Anchors, is_granted: impl Fn(&str) -> bool) -> Result<(), String> {
    for ((name, here), built) in loading::directories_here(".").into_iter().zip([&built.workspace, &built.home]) {
        let exists = |here: &String| paths::existing(here).is_some();
        if let Some(here) = here.filter(|here| !path::is_within(here, &real(built)) && exists(here) && is_granted(here))
        {
            return Err(format!(
                "this build protects the {name} {}, and here that is {}; build it again with --here",
                quote(built),
                quote(&here)
            ));
        }
    }
    Ok(())
}
