//! Reads back what a build wrote. No link is followed, so what is read is what is in the directory.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use polc_core::policy::TargetName;
use polc_syntax::text::Word;
use polc_targets::catalogue;
use polc_targets::job::Artifact;

use super::error::{DiskError, ReadError, cannot_read};

const MAX_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: usize = 1_000_000;

/// Why an entry cannot be an artifact. It travels inside an `io::Error`.
#[derive(Debug, thiserror::Error)]
enum InvalidEntry {
    #[error("a name in it is not UTF-8")]
    ChildName,
    #[error("it is a device, a pipe or a socket")]
    Special,
    #[error("it is larger than the limit of {} megabytes", MAX_BYTES >> 20)]
    TooLarge,
}

/// Every entry that some target could have written, whatever `coverage.json` lists.
pub fn read(directory: &Path) -> Result<BTreeMap<String, Artifact>, DiskError> {
    let mut pending: Vec<String> =
        TargetName::ALL.iter().flat_map(|target| catalogue::entries(*target)).map(str::to_owned).collect();
    let mut files = BTreeMap::new();
    while let Some(name) = pending.pop() {
        let path = directory.join(&name);
        match entry(&path, &name, &mut pending) {
            Ok(artifact) => drop(files.insert(name, artifact)),
            Err(error) if error.kind() == ErrorKind::NotFound && !name.contains('/') => {}
            Err(error) => return Err(cannot_read(&path, error)),
        }
        if files.len() + pending.len() > MAX_ENTRIES {
            return Err(cannot_read(&path, ReadError::TooManyEntries { limit: MAX_ENTRIES }));
        }
    }
    Ok(files)
}

fn entry(path: &Path, name: &str, pending: &mut Vec<String>) -> io::Result<Artifact> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_symlink() {
        Ok(Artifact::Link(fs::read_link(path)?.to_string_lossy().into_owned()))
    } else if metadata.is_dir() {
        for child in fs::read_dir(path)? {
            let child = child?.file_name().into_string().map_err(|_| io::Error::other(InvalidEntry::ChildName))?;
            pending.push(format!("{name}/{child}"));
        }
        Ok(Artifact::Directory)
    } else if !metadata.is_file() {
        Err(io::Error::other(InvalidEntry::Special))
    } else if metadata.len() > MAX_BYTES {
        Err(io::Error::other(InvalidEntry::TooLarge))
    } else {
        // Of a file in a bundle's root, all that matters is whether it is empty.
        let mut bytes = Vec::new();
        fs::File::open(path)?
            .take(if polc_verify::is_in_root(name) { 1 } else { MAX_BYTES })
            .read_to_end(&mut bytes)?;
        Ok(Artifact::File(bytes))
    }
}
