//! Writes a build's files atomically. They replace what an earlier build wrote, and nothing else.
//!
//! The new files are staged in a directory inside the output directory, and then swapped with the old ones by renaming.
//! If that fails, or the build is killed, the swap is rolled back: at once, or by the next build.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use polc_syntax::text::quote;
use polc_targets::coverage::{self, Coverage};
use polc_targets::job::Artifact;

use super::error::{DiskError, ReadError, cannot, cannot_parse, cannot_read, quoted};

const STAGING_PREFIX: &str = ".polc-build-";
/// In a staging directory: the new entries, the old ones once they are swapped out, and the list of the new ones.
const NEW: &str = "new";
const OLD: &str = "old";
const NEW_NAMES: &str = "new-names-v1.json";
const GITIGNORE: &str = ".gitignore";

/// Why a build's files cannot be put in place. It travels inside an `io::Error`.
#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error("{} is in the way, and no build wrote it; move it, or choose another --out", quoted(.0))]
    ForeignFile(PathBuf),
    #[error("{} would lead out of the directory", quote(.0))]
    Escape(String),
}

/// Reads a file of a build. Only a regular file is read, since a pipe or a device might never end.
pub fn read(path: &Path) -> Result<Vec<u8>, DiskError> {
    let read = || if fs::metadata(path)?.is_file() { Ok(fs::read(path)?) } else { Err(ReadError::NotRegular) };
    read().map_err(|error| cannot_read(path, error))
}

/// The real name of a directory that may not exist yet.
pub fn real_name(directory: &Path) -> Option<String> {
    let directory = std::path::absolute(directory).ok()?;
    let (existing, real) = directory.ancestors().find_map(|above| Some((above, above.canonicalize().ok()?)))?;
    Some(polc_core::pattern::path::join(real.to_str()?, directory.strip_prefix(existing).ok()?.to_str()?))
}

pub fn read_coverage(directory: &Path) -> Result<Coverage, DiskError> {
    let path = directory.join(coverage::FILE_NAME);
    if !path.exists() && !staging_directories(directory).is_empty() {
        return Err(cannot_read(&path, ReadError::UnfinishedBuild));
    }
    Coverage::parse(&String::from_utf8_lossy(&read(&path)?)).map_err(|error| cannot_parse(&path, error))
}

/// With `hides_from_git`, a directory that holds nothing else also gets a `.gitignore`.
pub fn write(directory: &Path, files: BTreeMap<String, Artifact>, hides_from_git: bool) -> Result<(), DiskError> {
    let missing: Vec<&Path> =
        directory.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).collect();
    let written = fs::create_dir_all(directory).and_then(|()| replace(directory, files, hides_from_git));
    if written.is_err() {
        for made in missing {
            _ = fs::remove_dir(made);
        }
    }
    written.map_err(cannot("write to", directory))
}

/// The entries of the output directory that these paths are in.
fn top_entries<'a>(paths: impl Iterator<Item = &'a String>) -> BTreeSet<&'a Path> {
    let top = |path: &'a String| match Path::new(path).components().next() {
        Some(Component::Normal(name)) => Some(Path::new(name)),
        _ => None,
    };
    paths.filter_map(top).collect()
}

fn replace(directory: &Path, mut files: BTreeMap<String, Artifact>, hides_from_git: bool) -> io::Result<()> {
    // Two builds at once would mix their artifacts.
    let lock = fs::File::open(directory)?;
    lock.lock()?;
    for staging in staging_directories(directory) {
        clean_up(directory, &staging)?;
    }
    if hides_from_git && fs::read_dir(directory)?.next().is_none() {
        files.insert(GITIGNORE.to_owned(), Artifact::File(b"*\n".to_vec()));
    }
    let earlier =
        read_coverage(directory).map(|coverage| [coverage.files, vec![coverage::FILE_NAME.to_owned()]].concat());
    let earlier: BTreeSet<String> = earlier.unwrap_or_default().into_iter().collect();
    let new = top_entries(files.keys());
    let mut old: BTreeSet<&Path> = top_entries(earlier.iter()).union(&new).copied().collect();
    old.retain(|name| directory.join(name).symlink_metadata().is_ok());
    for name in &old {
        if let Some(foreign) = foreign_file(directory, name, &earlier)? {
            return Err(io::Error::other(Obstacle::ForeignFile(foreign)));
        }
    }

    let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(directory)?.keep();
    let swapped = stage(&staging, &files).and_then(|()| swap(directory, &staging, old, new));
    swapped.and(clean_up(directory, &staging))
}

fn is_coverage(name: &Path) -> bool {
    name == Path::new(coverage::FILE_NAME)
}

/// `coverage.json` leaves first and arrives last, so a build that is killed leaves nothing that `run` would trust.
fn swap(directory: &Path, staging: &Path, old: BTreeSet<&Path>, new: BTreeSet<&Path>) -> io::Result<()> {
    let (mut old, mut new) = (Vec::from_iter(old), Vec::from_iter(new));
    old.sort_by_key(|name| !is_coverage(name));
    new.sort_by_key(|name| is_coverage(name));
    write_synced(&staging.join(NEW_NAMES), &serde_json::to_vec(&new)?)?;
    for name in old {
        fs::rename(directory.join(name), staging.join(OLD).join(name))?;
    }
    for name in new {
        fs::rename(staging.join(NEW).join(name), directory.join(name))?;
    }
    // The build has succeeded, even on a file system that cannot sync a directory.
    _ = fs::File::open(directory).and_then(|directory| directory.sync_all());
    Ok(())
}

fn is_real_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn staging_directories(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX));
    named.map(|entry| entry.path()).filter(|path| is_real_directory(path)).collect()
}

/// Rolls back a swap that did not finish, and removes the staging directory. The rollback is idempotent, so it may
/// be interrupted.
fn clean_up(directory: &Path, staging: &Path) -> io::Result<()> {
    let (new, old, list) = (staging.join(NEW), staging.join(OLD), staging.join(NEW_NAMES));
    let exists = |path: &Path| path.symlink_metadata().is_ok();
    let names = read(&list).ok().and_then(|bytes| serde_json::from_slice::<Vec<String>>(&bytes).ok());
    let is_unfinished = is_real_directory(&new) && is_real_directory(&old) && exists(&new.join(coverage::FILE_NAME));
    if let Some(names) = names.filter(|_| is_unfinished) {
        for name in top_entries(names.iter()) {
            if !exists(&new.join(name)) && exists(&directory.join(name)) {
                fs::rename(directory.join(name), new.join(name))?;
            }
        }
        let retired = fs::read_dir(&old)?.map(|entry| entry.map(|entry| PathBuf::from(entry.file_name())));
        let mut retired = retired.collect::<io::Result<Vec<_>>>()?;
        retired.sort_by_key(|name| is_coverage(name));
        for name in retired {
            if exists(&directory.join(&name)) {
                return Err(io::Error::other(Obstacle::ForeignFile(name)));
            }
            fs::rename(old.join(&name), directory.join(&name))?;
        }
    }
    // The list is removed first, since it is accurate only while the staged entries are all there.
    if !exists(&list) || fs::remove_file(&list).is_ok() {
        // A container runtime may have left directories of another owner in an old bundle.
        _ = fs::remove_dir_all(staging);
    }
    Ok(())
}

fn write_synced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = fs::File::create(path)?;
    file.write_all(bytes)?;
    // A bundle has many empty files.
    if bytes.is_empty() { Ok(()) } else { file.sync_data() }
}

/// A file with content, at or beneath `name`, that the earlier build did not write. A runtime may leave empty ones.
fn foreign_file(directory: &Path, name: &Path, earlier: &BTreeSet<String>) -> io::Result<Option<PathBuf>> {
    let mut pending = vec![name.to_owned()];
    while let Some(name) = pending.pop() {
        let metadata = directory.join(&name).symlink_metadata()?;
        if metadata.is_dir() {
            for entry in fs::read_dir(directory.join(&name))? {
                pending.push(name.join(entry?.file_name()));
            }
        } else if metadata.len() > 0 && !name.to_str().is_some_and(|name| earlier.contains(name)) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

fn stage(staging: &Path, files: &BTreeMap<String, Artifact>) -> io::Result<()> {
    fs::write(staging.join(GITIGNORE), "*\n")?;
    fs::create_dir(staging.join(OLD))?;
    let directory = &staging.join(NEW);
    for (name, artifact) in files {
        let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let is_link =
            |above: &Path| matches!(above.to_str().and_then(|above| files.get(above)), Some(Artifact::Link(_)));
        if !is_plain || Path::new(name).ancestors().skip(1).any(is_link) {
            return Err(io::Error::other(Obstacle::Escape(name.clone())));
        }
        let path = directory.join(name);
        fs::create_dir_all(path.parent().unwrap_or(directory))?;
        match artifact {
            Artifact::File(bytes) => write_synced(&path, bytes)?,
            Artifact::Directory => fs::create_dir_all(path)?,
            Artifact::Link(target) => std::os::unix::fs::symlink(target, path)?,
        }
    }
    Ok(())
}
