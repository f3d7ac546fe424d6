//! Makes staged changes in the real tree.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;

use super::changes::examine;
use super::{Change, Content, Stage};
use crate::system::cannot;

impl Stage {
    /// Nothing is made if any has a conflict by now, since a person may have taken long to agree. After another failure
    /// the earlier ones stand, and the stage still holds the rest.
    pub fn apply(&self, changes: &[&Change]) -> Result<(), String> {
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
                return Err(cannot("change", path)(io::Error::other("it has changed since the run began")));
            }
        }
        changes.iter().try_for_each(|change| make(change).map_err(cannot("change", &change.path)))
    }
}

fn make(Change { path, before, after, .. }: &Change) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("/"));
    // Root would otherwise take over the files of whoever owns the tree.
    let owner = fs::symlink_metadata(if before.is_some() { path } else { directory })?;
    let hand_over = |made: &Path| _ = lchown(made, Some(owner.uid()), Some(owner.gid()));
    let mut temporary = tempfile::Builder::new();
    temporary.prefix(".polc-");
    match after {
        None if matches!(before, Some(Content::Directory { .. })) => {
            // It holds something that was left out.
            fs::remove_dir(path)
                .or_else(|error| if error.kind() == ErrorKind::DirectoryNotEmpty { Ok(()) } else { Err(error) })
        }
        None => fs::remove_file(path),
        Some(Content::Directory { mode }) => {
            if before.is_none() {
                fs::create_dir(path).map(|()| hand_over(path))?;
            }
            let inherited = fs::symlink_metadata(path)?.mode() & 0o2000;
            fs::set_permissions(path, Permissions::from_mode(mode | inherited))
        }
        Some(Content::File { source, mode }) => {
            let mut copy = temporary.tempfile_in(directory)?;
            io::copy(&mut File::open(source)?, copy.as_file_mut())?;
            hand_over(copy.path());
            copy.as_file().set_permissions(Permissions::from_mode(*mode))?;
            copy.persist(path).map(drop).map_err(io::Error::from)
        }
        Some(Content::Link(target)) => {
            let link = temporary.make_in(directory, |name| symlink(target, name))?;
            hand_over(link.path());
            link.persist(path).map_err(io::Error::from)
        }
        Some(Content::Special) => Err(io::Error::other("a pipe or a socket cannot be promoted")),
    }
}
