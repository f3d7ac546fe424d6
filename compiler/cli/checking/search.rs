//! Finds and loads what `polc check` is to check.

use std::collections::HashSet;
use std::path::Path;

use polc_core::Resolution;
use polc_core::policy::Effect;

use crate::arguments::{DEFAULT_POLICY, LoadArgs};
use crate::disk::discovery::{self, DiscoveryError};
use crate::loading::{self, LoadError, LoadedPolicy};
use crate::project::Project;
use crate::report::progress;

/// The policies in a directory that are not checked as a part of another, or else the one that the path names.
pub fn policies_at(
    path: &str,
    project: &Project,
    input: &LoadArgs,
) -> Result<Vec<Result<LoadedPolicy, LoadError>>, DiscoveryError> {
    let load = |path: &str| {
        progress::step(&format!("reading {path}"));
        loading::load(path, input)
    };
    if !Path::new(path).is_dir() {
        return Ok(vec![load(path)]);
    }
    progress::step(&format!("searching {path}"));
    let names = discovery::policies_in(path, |file| project.is_excluded(file, path))?;
    let loaded: Vec<_> = names.iter().map(|name| load(name)).collect();
    // An imported file may use its importer's names, and so is checked as a part of the importer.
    let imports: Vec<HashSet<&str>> = loaded
        .iter()
        .map(|loaded| loaded.iter().flat_map(|loaded| &loaded.resolution.imported).map(String::as_str).collect())
        .collect();
    let mut is_part = vec![false; names.len()];
    for (index, name) in names.iter().enumerate().rev() {
        is_part[index] = !loaded[index].as_ref().is_ok_and(|loaded| stands_alone(name, &loaded.resolution))
            && (0..names.len()).any(|other| other != index && !is_part[other] && imports[other].contains(&**name));
    }
    Ok(loaded.into_iter().zip(is_part).filter(|(_, is_part)| !is_part).map(|(loaded, _)| loaded).collect())
}

/// Whether a file is a policy in its own right, whose findings an importer's rules and waivers must not hide.
fn stands_alone(name: &str, loaded: &Resolution) -> bool {
    loaded.policy.as_ref().is_some_and(|policy| {
        Path::new(name).file_stem() == Path::new(DEFAULT_POLICY).file_stem()
            || !policy.assertions.is_empty() && policy.rules.iter().any(|rule| rule.effect == Effect::Allow)
    })
}
