//! Keeps git on the host from listing or adding a placeholder that is a file, by two lines in the repository's `info/exclude`.
//!
//! The first line names the placeholder. The pair stays for as long as that does, whichever run wrote it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};

use polc_lang::pattern::path;

use super::names::{self, on_disk};
use super::placeholders::{is_placeholder, keep_trying};
use crate::kernel::open_to_edit;
use crate::paths::linked_repository;

const MARK: &str = "# polc removes this pair of lines along with its placeholder at ";
const MOST_BYTES: u64 = 1 << 20;

/// The top of the work tree that holds a path, or is that path.
pub fn work_tree(inside: &str) -> Option<&str> {
    path::ancestors(inside).find(|directory| on_disk(directory).join(".git").exists())
}

/// A line of gitignore(5) for a file. Outside any work tree it holds for the name, since one may yet be made.
pub fn pattern(file: &str) -> Option<String> {
    let top = work_tree(path::parent(file)?);
    let named = top.map_or(file.rsplit('/').next()?, |top| &file[path::subject(top).len()..]);
    let is_special = |c: &char| c.is_ascii() && !c.is_alphanumeric() && !"/.".contains(*c);
    let escaped = named.chars().flat_map(|c| is_special(&c).then_some('\\').into_iter().chain([c]));
    (!file.contains('\n')).then(|| escaped.chain(['\n']).collect())
}

/// Adds these placeholders to the list of the workspace's repository, and takes out those that have gone. Gives the ones
/// that git will still see: the repository has no such list, or they are in another.
pub fn update<'p>(workspace: &str, placeholders: Vec<&'p str>) -> Vec<&'p str> {
    let Some(top) = work_tree(workspace) else { return placeholders };
    let is_own = |file: &&str| path::parent(file).and_then(work_tree) == Some(top);
    let (own, others): (Vec<&str>, Vec<&str>) = placeholders.iter().copied().partition(is_own);
    let repository = linked_repository(top).unwrap_or_else(|| path::child(top, ".git"));
    let rewritten = open_to_edit(path::child(&repository, "info/exclude")).and_then(|list| rewrite(&list, &own));
    if rewritten.is_ok() { others } else { placeholders }
}

/// In place, since a mask may lie on the list, and only from the first byte that changes.
fn rewrite(mut list: &File, placeholders: &[&str]) -> io::Result<()> {
    let found = list.metadata()?;
    if !found.is_file() || found.nlink() > 1 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    keep_trying(|| list.try_lock())?;
    let mut old = Vec::new();
    list.by_ref().take(MOST_BYTES + 1).read_to_end(&mut old)?;
    if old.len() as u64 > MOST_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let new = names::bytes(&revised(&names::spell(OsString::from_vec(old.clone())), placeholders));
    let same = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    if new != old {
        list.write_all_at(&new[same..], same as u64)?;
        list.set_len(new.len() as u64)?;
    }
    Ok(())
}

fn revised(list: &str, placeholders: &[&str]) -> String {
    let (mut kept, mut lines) = (String::new(), list.split_inclusive('\n').peekable());
    while let Some(line) = lines.next() {
        let is_there = |file: &&str| fs::symlink_metadata(on_disk(file)).is_ok_and(|found| is_placeholder(&found));
        match line.strip_prefix(MARK).and_then(|rest| rest.strip_suffix('\n')).filter(|file| !is_there(file)) {
            // The next line stays if someone has made it another.
            Some(gone) => _ = lines.next_if(|next| gone.replace('\\', "").ends_with(&next.replace(['\\', '\n'], ""))),
            None => kept += line,
        }
    }
    for file in placeholders {
        let pair = pattern(file).map(|pattern| format!("{MARK}{file}\n{pattern}"));
        if let Some(pair) = pair.filter(|pair| !kept.contains(pair)) {
            kept.extend([if kept.is_empty() || kept.ends_with('\n') { "" } else { "\n" }, &pair]);
        }
    }
    kept
}
