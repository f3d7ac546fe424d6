//! Writes a build's files, all or nothing. It replaces what an earlier build wrote, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use polc_lang::text::quote;
use polc_targets::coverage::{self, Coverage};
use polc_targets::job::Artifact;

use super::{cannot_read, reason};

/// A file of a build. A pipe or a device in its place, or a link to one, might never end.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = fs::metadata(path).and_then(|metadata| {
        if metadata.is_file() { fs::read(path) } else { Err(io::Error::other("it is not a regular file")) }
    });
    bytes.map_err(|error| cannot_read(path, &reason(&error)))
}

pub fn read_coverage(directory: &Path) -> Result<Coverage, String> {
    let path = directory.join(coverage::FILE_NAME);
    Coverage::parse(&String::from_utf8_lossy(&read(&path)?)).map_err(|reason| cannot_read(&path, &reason))
}

pub fn write(directory: &Path, files: &BTreeMap<String, Artifact>) -> Result<(), String> {
    let missing: Vec<&Path> =
        directory.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).collect();
    let written = fs::create_dir_all(directory).and_then(|()| replace(directory, files));
    if written.is_err() {
        missing.into_iter().for_each(|made| _ = fs::remove_dir(made));
    }
    written.map_err(|error| format!("cannot write to {}: {}", quote(&directory.to_string_lossy()), reason(&error)))
}

/// The entries of the output directory that these paths are in.
fn tops<'a>(paths: impl Iterator<Item = &'a String>) -> BTreeSet<&'a Path> {
    let top = |path: &'a String| match Path::new(path).components().next() {
        Some(Component::Normal(name)) => Some(Path::new(name)),
        _ => None,
    };
    paths.filter_map(top).collect()
}

fn replace(directory: &Path, files: &BTreeMap<String, Artifact>) -> io::Result<()> {
    // Two builds at once would mix their artifacts.
    let lock = fs::File::open(directory)?;
    lock.lock()?;
    let earlier =
        read_coverage(directory).map(|coverage| [coverage.files, vec![coverage::FILE_NAME.to_owned()]].concat());
    let earlier: BTreeSet<String> = earlier.unwrap_or_default().into_iter().collect();
    let new = tops(files.keys());
    let mut old: BTreeSet<&Path> = tops(earlier.iter()).union(&new).copied().collect();
    old.retain(|name| directory.join(name).symlink_metadata().is_ok());
    for name in &old {
        if let Some(foreign) = foreign_file(directory, name, &earlier)? {
            let name = quote(&foreign.to_string_lossy());
            return Err(io::Error::other(format!(
                "{name} is in the way, and no build wrote it; move it, or choose another --out"
            )));
        }
    }

    let staging = tempfile::Builder::new().prefix(".polc-").tempdir_in(directory)?;
    let [staged, retired] = ["new", "old"].map(|name| staging.path().join(name));
    fs::create_dir(&retired)?;
    stage(&staged, files)?;

    // `coverage.json` leaves first and arrives last, so a build that is killed leaves nothing that `run` would trust.
    let is_coverage = |name: &&Path| *name == Path::new(coverage::FILE_NAME);
    let (mut old, mut new) = (Vec::from_iter(old), Vec::from_iter(new));
    old.sort_by_key(|name| !is_coverage(name));
    new.sort_by_key(is_coverage);
    let leaving = old.iter().map(|name| (directory.join(name), retired.join(name)));
    let moves: Vec<(PathBuf, PathBuf)> =
        leaving.chain(new.iter().map(|name| (staged.join(name), directory.join(name)))).collect();
    for (done, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            moves[..done].iter().rev().for_each(|(from, to)| _ = fs::rename(to, from));
            return Err(error);
        }
    }
    Ok(())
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

fn stage(directory: &Path, files: &BTreeMap<String, Artifact>) -> io::Result<()> {
    for (name, artifact) in files {
        let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let is_link =
            |above: &Path| matches!(above.to_str().and_then(|above| files.get(above)), Some(Artifact::Link(_)));
        if !is_plain || Path::new(name).ancestors().skip(1).any(is_link) {
            return Err(io::Error::other(format!("{} would lead out of the directory", quote(name))));
        }
        let path = directory.join(name);
        fs::create_dir_all(path.parent().unwrap_or(directory))?;
        match artifact {
            Artifact::File(bytes) => fs::write(path, bytes)?,
            Artifact::Directory => fs::create_dir_all(path)?,
            Artifact::Link(target) => std::os::unix::fs::symlink(target, path)?,
        }
    }
    Ok(())
}
