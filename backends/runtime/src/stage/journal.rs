//! The intent log of `promote`. It is on disk before the real tree is touched, so that a later `promote` can tell the
//! traces of an interrupted one from other people's changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::change::{Change, examine};
use super::error::StageError;
use crate::system::{self, cannot};

const FILE_NAME: &str = "promote.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Journal {
    polc_promote: u32,
    /// The name under which an entry is prepared, in the directory that it goes to.
    pub temporary: String,
    paths: BTreeMap<PathBuf, Intent>,
}

#[derive(Default, Serialize, Deserialize)]
struct Intent {
    /// Whether the entry is removed, perhaps to make way for another kind of entry.
    removes: bool,
    /// The identity of a file with several hard links. Replacing another of its links alters its ctime, but not this
    /// identity.
    shared: Option<Identity>,
}

/// Inode, size, and the seconds and nanoseconds of the last write.
type Identity = (u64, u64, i64, i64);

fn identity(found: &Metadata) -> Identity {
    (found.ino(), found.len(), found.mtime(), found.mtime_nsec())
}

pub(super) fn sync_directory(directory: &Path) -> Result<(), StageError> {
    match File::open(directory).and_then(|directory| directory.sync_all()) {
        // The directory may be written but not read, or its file system cannot sync a directory.
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidInput) => {
            nix::unistd::sync();
            Ok(())
        }
        synced => Ok(synced.map_err(cannot("sync", directory))?),
    }
}

impl Journal {
    /// The stage's journal, which is empty if nothing has been promoted from the stage.
    pub fn read(stage: &Path) -> Result<Self, StageError> {
        let path = stage.join(FILE_NAME);
        let read = || match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            bytes => match serde_json::from_slice::<Self>(&bytes?)? {
                journal if journal.polc_promote == VERSION && journal.temporary.starts_with(".polc-") => Ok(journal),
                _ => Err(io::Error::other(format!("this polc reads only version {VERSION} of it"))),
            },
        };
        Ok(read().map_err(cannot("read", &path))?)
    }

    /// Adds the changes that are about to be made.
    pub fn record(&mut self, stage: &Path, changes: &[&Change]) -> Result<(), StageError> {
        if self.temporary.is_empty() {
            (self.polc_promote, self.temporary) = (VERSION, format!(".polc-{}.tmp", system::token()?));
        }
        for change in changes {
            let found = examine(&change.path).map_err(cannot("examine", &change.path))?;
            let intent = self.paths.entry(change.path.clone()).or_default();
            intent.removes |= change.after.is_none();
            let shared = found.filter(|found| !found.is_dir() && found.nlink() > 1);
            intent.shared = shared.as_ref().map(identity).or(intent.shared);
        }
        let path = stage.join(FILE_NAME);
        let write = || {
            let draft = path.with_extension("tmp");
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&*self)?)?;
            file.sync_all()?;
            fs::rename(draft, &path)
        };
        write().map_err(cannot("write", &path))?;
        sync_directory(stage)
    }

    pub(crate) fn has_change_within(&self, path: &Path) -> bool {
        self.paths.keys().any(|changed| changed.starts_with(path))
    }

    /// Whether an earlier `promote` is why a path is not as the run found it.
    pub(crate) fn explains(&self, path: &Path, found: Option<&Metadata>) -> bool {
        self.paths.get(path).is_some_and(|intent| match found {
            None => intent.removes,
            Some(found) => intent.shared == Some(identity(found)),
        })
    }

    /// The directories that are changed, or whose entries are.
    pub fn directories(&self) -> BTreeSet<&Path> {
        let mut directories: BTreeSet<&Path> = self.paths.keys().flat_map(|path| path.ancestors().take(2)).collect();
        directories.retain(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir()));
        directories
    }

    pub(crate) fn remove_temporary_files(&self) -> Result<(), StageError> {
        for directory in self.directories() {
            let path = directory.join(&self.temporary);
            let removed = match path.symlink_metadata() {
                Ok(found) if found.is_dir() => fs::remove_dir(&path),
                Ok(_) => fs::remove_file(&path),
                Err(_) => continue,
            };
            removed.map_err(cannot("remove", &path))?;
            sync_directory(directory)?;
        }
        Ok(())
    }
}
