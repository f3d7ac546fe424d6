//! Finds the policies beneath a directory.

use std::path::Path;

use ignore::WalkBuilder;
use polc_lang::limits;
use polc_lang::text::quote;

use super::policies;
use crate::formats;

pub fn policies_in(directory: &str) -> Result<Vec<String>, String> {
    files_in(directory, |path| policies::has_policy_extension(path) && is_policy(path))
}

/// In the order of their names. Only `.gitignore` files decide what is skipped, so every machine finds the same.
pub fn files_in(directory: &str, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<String>, String> {
    let mut walk = WalkBuilder::new(directory);
    // As with git, a `.gitignore` above the repository has no say.
    let is_in_repository =
        Path::new(directory).canonicalize().is_ok_and(|real| real.ancestors().any(|above| above.join(".git").exists()));
    walk.standard_filters(false).git_ignore(true).parents(is_in_repository).require_git(is_in_repository);
    walk.sort_by_file_name(Ord::cmp).filter_entry(|entry| entry.file_name() != ".git");
    let mut found = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| format!("cannot search {}: {error}", quote(directory)))?;
        if is_wanted(entry.path()) {
            found.push(policies::tidy(entry.path()));
        }
    }
    Ok(found)
}

/// A link is held to the rule for imports, since errors quote what was read. What cannot be read counts, and is reported.
pub fn is_policy(path: &Path) -> bool {
    let is_pol = policies::is_pol(path);
    let Ok(real) = path.canonicalize() else { return is_pol };
    let looks_like_one = |bytes: Vec<u8>| {
        bytes.len() <= limits::FILE_BYTES
            && formats::is_policy(&path.to_string_lossy(), &policies::decode(&bytes).unwrap_or_else(|start| start))
    };
    real.is_file()
        && policies::has_policy_extension(&real)
        && (is_pol || policies::read_bytes(path).ok().is_none_or(looks_like_one))
}
