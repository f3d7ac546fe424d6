//! Makes staged changes in the real tree.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::Path;

use super::Stage;
use super::change::{Change, Content, examine};
use super::error::StageError;
use super::journal::sync_directory;
use crate::system::cannot;

impl Stage {
    /// Applies the changes. Nothing is applied if any change has a conflict by now, since a person may have taken long
    /// to agree. After another failure the earlier changes stand, and the stage still holds the rest. On success, all
    /// changes are on disk.
    pub fn apply(&mut self, changes: &[&Change]) -> Result<(), StageError> {
        for Change { path, before, .. } in changes.iter().copied() {
            let directory = path.parent().and_then(|directory| directory.ancestors().find(|above| above.is_dir()));
            let is_direct =
                directory.is_some_and(|directory| directory.canonicalize().is_ok_and(|real| real == directory));
            let is_writable = |directory| nix::unistd::access(directory, nix::unistd::AccessFlags::W_OK);
            directory.map(is_writable).transpose().map_err(|errno| cannot("change", path)(errno.into()))?;
            // What stands in the way of a new entry is removed by an earlier change, which is checked in its turn.
            let is_cleared = || changes.iter().any(|other| other.after.is_none() && path.starts_with(&other.path));
            let found = examine(path).map_err(cannot("examine", path))?;
            if (!is_direct || self.has_conflict(path, found.as_ref())) && (before.is_some() || !is_cleared()) {
                return Err(StageError::Conflict(path.clone()));
            }
        }
        self.journal.record(&self.directory, changes)?;
        for change in changes {
            if let Err(error) = make(change, &self.journal.temporary) {
                _ = self.journal.remove_temporary_files();
                return Err(cannot("change", &change.path)(error).into());
            }
        }
        // This includes the directories that an interrupted `promote` changed.
        self.journal.directories().into_iter().try_for_each(sync_directory)
    }
}

/// A new entry gets its content, owner and mode under the temporary name, so it appears whole or not at all.
fn make(Change { path, before, after, .. }: &Change, temporary: &str) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("/"));
    // Root would otherwise take over the files of whoever owns the tree.
    let owner = fs::symlink_metadata(if before.is_some() { path } else { directory })?;
    let temporary = directory.join(temporary);
    let hand_over = || _ = lchown(&temporary, Some(owner.uid()), Some(owner.gid()));
    let set_directory_mode = |path: &Path, mode: u32| {
        let inherited = fs::symlink_metadata(path)?.mode() & 0o2000;
        fs::set_permissions(path, Permissions::from_mode(mode | inherited))
    };
    match after {
        None if matches!(before, Some(Content::Directory { .. })) => {
            // A directory that is not empty holds something that was left out, and stays.
            fs::remove_dir(path)
                .or_else(|error| if error.kind() == ErrorKind::DirectoryNotEmpty { Ok(()) } else { Err(error) })
        }
        None => fs::remove_file(path),
        Some(Content::Directory { mode }) if before.is_some() => set_directory_mode(path, *mode),
        Some(Content::Directory { mode }) => {
            fs::create_dir(&temporary)?;
            hand_over();
            set_directory_mode(&temporary, *mode)?;
            fs::rename(&temporary, path)
        }
        Some(Content::File { source, mode }) => {
            let mut copy = File::options().write(true).create_new(true).mode(0o600).open(&temporary)?;
            io::copy(&mut File::open(source)?, &mut copy)?;
            hand_over();
            copy.set_permissions(Permissions::from_mode(*mode))?;
            copy.sync_all()?;
            fs::rename(&temporary, path)
        }
        Some(Content::Link(target)) => {
            symlink(target, &temporary)?;
            hand_over();
            fs::rename(&temporary, path)
        }
        Some(Content::Special) => Err(io::Error::other("a pipe or a socket cannot be promoted")),
    }
}
