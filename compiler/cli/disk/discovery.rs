//! Finds the policies beneath a directory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use polc_syntax::limits;
use polc_syntax::text::quote;

use super::git::Git;
use super::policies;

const SETTINGS_DIRECTORIES: [&str; 2] = [".claude", ".codex"];

pub fn policies_in(directory: &str) -> Result<Vec<String>, String> {
    let is_linked_settings =
        |path: &Path| SETTINGS_DIRECTORIES.iter().any(|name| path.ends_with(name)) && path.is_symlink();
    let names = files_in(directory, |path| policies::has_policy_extension(path) || is_linked_settings(path))?;
    let (links, names): (Vec<String>, Vec<String>) =
        names.into_iter().partition(|name| is_linked_settings(Path::new(name)));
    let real = |path: &Path| path.canonicalize().ok();
    let targets: Vec<(&String, PathBuf)> =
        links.iter().filter_map(|link| Some((link, real(Path::new(link))?))).collect();
    let mut found = Vec::new();
    for name in names {
        // An agent finds it through the link, and that name says whose it is.
        let linked = targets.iter().find_map(|(link, target)| {
            let place = real(&Path::new(&name).with_file_name("."))?.join(Path::new(&name).file_name()?);
            let linked = policies::tidy(&Path::new(link).join(place.strip_prefix(target).ok()?));
            polc_formats::is_policy(&linked, "").then_some(linked)
        });
        let name = linked.unwrap_or(name);
        found.extend(is_policy(Path::new(&name))?.then_some(name));
    }
    Ok(found)
}

/// In the order of their names: the files that git tracks, and the others that no `.gitignore` file names. No other
/// list of ignored files has a say, so every machine finds the same.
pub fn files_in(directory: &str, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<String>, String> {
    let real = Path::new(directory).canonicalize().unwrap_or_default();
    let top = real.ancestors().find(|above| above.join(".git").exists());
    let mut walk = WalkBuilder::new(directory);
    // As with git, a `.gitignore` above the repository has no say.
    walk.standard_filters(false).git_ignore(true).parents(top.is_some()).require_git(top.is_some());
    let mut found = walked(directory, &mut walk)?;

    let nested = found.iter().filter(|path| *path != Path::new(directory) && !path.is_symlink() && has_index(path));
    let around = top.is_some_and(has_index).then(|| PathBuf::from(directory));
    let repositories: Vec<PathBuf> = around.into_iter().chain(nested.cloned()).collect();
    for repository in repositories {
        match Git::at(&repository).tracked() {
            Ok(tracked) => found.extend(tracked.into_iter().filter(|path| path.symlink_metadata().is_ok())),
            // Git is missing or refuses, so any ignored file may be a tracked one.
            Err(_) => found.extend(walked(directory, WalkBuilder::new(&repository).standard_filters(false))?),
        }
    }
    Ok(found.iter().filter(|path| is_wanted(path)).map(|path| policies::tidy(path)).collect())
}

fn walked(directory: &str, walk: &mut WalkBuilder) -> Result<BTreeSet<PathBuf>, String> {
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build();
    let paths: Result<_, ignore::Error> = entries.map(|entry| entry.map(ignore::DirEntry::into_path)).collect();
    paths.map_err(|error| format!("cannot search {}: {error}", quote(directory)))
}

/// Whether this is the top of a repository that may track something.
fn has_index(directory: &Path) -> bool {
    directory.join(".git").is_file() || directory.join(".git/index").exists()
}

/// A link is held to the rule for imports, since errors quote what was read. What cannot be read counts, and is reported.
pub fn is_policy(path: &Path) -> Result<bool, String> {
    let name = path.to_string_lossy();
    // An agent loads a file of this name, whatever it holds.
    let (is_pol, is_an_agents) = (policies::is_pol(path), polc_formats::is_policy(&name, ""));
    let Ok(real) = path.canonicalize() else {
        let is_misread = name.contains(char::REPLACEMENT_CHARACTER) && path.symlink_metadata().is_err();
        return if is_misread {
            Err(format!("{} may be a policy, and its name is not UTF-8", quote(&name)))
        } else {
            Ok(is_pol)
        };
    };
    if !real.is_file() || !policies::has_policy_extension(&real) {
        let is_hidden = is_an_agents && real.is_file();
        return if is_hidden {
            Err(format!("{} is a link to another kind of file, which polc does not read", quote(&name)))
        } else {
            Ok(false)
        };
    }
    let looks_like_one = |bytes: Vec<u8>| {
        bytes.len() <= limits::FILE_BYTES
            && polc_formats::is_policy(&name, &policies::decode(&bytes).unwrap_or_else(|start| start))
    };
    Ok(is_pol || is_an_agents || policies::read_bytes(path).ok().is_none_or(looks_like_one))
}
