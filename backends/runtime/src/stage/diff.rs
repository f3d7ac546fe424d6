//! What an overlay's upper layer would change in the real tree. The kernel's overlayfs.rst describes that layer.

use std::ffi::OsString;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::Path;

use super::change::{Change, Content, examine};
use super::error::StageError;
use super::{Stage, Stamp};
use crate::kernel::is_opaque;
use crate::system::cannot;

/// Each level is a frame on the stack, and no path that the kernel takes has more.
const DEEPEST: usize = 2_048;

/// The entries of a directory of the stage, sorted by name. If its owner cannot open the directory, its mode is changed
/// first.
pub(super) fn entries(directory: &Path) -> io::Result<Vec<(OsString, Metadata)>> {
    let mode = fs::symlink_metadata(directory)?.mode();
    if mode & 0o700 != 0o700 {
        fs::set_permissions(directory, Permissions::from_mode(mode | 0o700))?;
    }
    listed(directory)
}

fn listed(directory: &Path) -> io::Result<Vec<(OsString, Metadata)>> {
    let named = |entry: io::Result<fs::DirEntry>| entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?)));
    let mut entries = fs::read_dir(directory)?.map(named).collect::<io::Result<Vec<_>>>()?;
    entries.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(entries)
}

fn content(path: &Path, found: &Metadata) -> io::Result<Content> {
    Ok(match found {
        _ if found.is_dir() => Content::Directory { mode: found.mode() & 0o777 | 0o700 },
        _ if found.is_file() => Content::File { source: path.to_owned(), mode: found.mode() & 0o777 },
        _ if found.is_symlink() => Content::Link(fs::read_link(path)?),
        _ => Content::Special,
    })
}

fn is_same(before: &Content, after: &Content) -> io::Result<bool> {
    let (Content::File { source: old, mode }, Content::File { source: new, mode: new_mode }) = (before, after) else {
        return Ok(before == after);
    };
    let length = |path: &Path| fs::metadata(path).map(|found| found.len());
    let digest = |path: &Path| {
        let mut digest = <sha2::Sha256 as sha2::Digest>::new();
        io::copy(&mut fs::File::open(path)?, &mut digest).map(|_| sha2::Digest::finalize(digest))
    };
    Ok(mode == new_mode && length(old)? == length(new)? && digest(old)? == digest(new)?)
}

impl Stage {
    /// The stage's changes, in an order in which they can be applied.
    pub fn changes(&self) -> Result<Vec<Change>, StageError> {
        let mut changes = Vec::new();
        for (number, root) in self.manifest.roots.iter().map(Path::new).enumerate() {
            if root.canonicalize().ok().as_deref() != Some(root) {
                return Err(StageError::RootMoved(root.to_owned()));
            }
            self.compare(&self.layer(number, "upper"), root, Beneath::Merged, &mut changes)?;
        }
        Ok(changes)
    }

    pub(super) fn has_conflict(&self, path: &Path, found: Option<&Metadata>) -> bool {
        path.to_str().and_then(|path| self.manifest.files.get(path)).copied() != found.map(Stamp::from)
            && !self.journal.explains(path, found)
    }

    fn compare(
        &self,
        upper: &Path,
        real: &Path,
        beneath: Beneath,
        changes: &mut Vec<Change>,
    ) -> Result<(), StageError> {
        if real.components().count() > DEEPEST {
            return Err(StageError::TooDeep { limit: DEEPEST });
        }
        let staged = entries(upper).map_err(cannot("read", upper))?;
        if beneath == Beneath::Replaced {
            for (name, found) in listed(real).map_err(cannot("read", real))? {
                if staged.binary_search_by(|(other, _)| other.cmp(&name)).is_err() {
                    self.remove(&real.join(name), &found, changes)?;
                }
            }
        }
        for (name, new) in staged {
            let (source, path) = (upper.join(&name), real.join(&name));
            let mut old =
                if beneath == Beneath::Nothing { None } else { examine(&path).map_err(cannot("examine", &path))? };
            let has_conflict = self.has_conflict(&path, old.as_ref());
            let is_whiteout = new.file_type().is_char_device() && new.rdev() == 0;
            if let Some(old) = old.take_if(|old| is_whiteout || old.is_dir() != new.is_dir()) {
                self.remove(&path, &old, changes)?;
            }
            if is_whiteout || is_placeholder(&new) && !new.is_dir() {
                continue;
            }
            let unreadable = cannot("compare", &path);
            let before = old.as_ref().map(|old| content(&path, old)).transpose().map_err(&unreadable)?;
            let after = content(&source, &new).map_err(&unreadable)?;
            let first = changes.len();
            if !before.as_ref().map_or(Ok(false), |before| is_same(before, &after)).map_err(&unreadable)? {
                changes.push(Change { path: path.clone(), before, after: Some(after), has_conflict });
            }
            if new.is_dir() {
                let is_opaque = entries(&source).and_then(|_| is_opaque(&source)).map_err(&unreadable)?;
                let beneath = match old {
                    None => Beneath::Nothing,
                    Some(_) if is_opaque || beneath == Beneath::Replaced => Beneath::Replaced,
                    Some(_) => Beneath::Merged,
                };
                self.compare(&source, &path, beneath, changes)?;
                if is_placeholder(&new) && beneath == Beneath::Nothing && changes.len() == first + 1 {
                    changes.pop();
                }
            }
        }
        Ok(())
    }

    fn remove(&self, path: &Path, found: &Metadata, changes: &mut Vec<Change>) -> Result<(), StageError> {
        if found.is_dir() {
            let entries = listed(path).map_err(cannot("read", path))?;
            entries.iter().try_for_each(|(name, found)| self.remove(&path.join(name), found, changes))?;
        }
        let before = Some(content(path, found).map_err(cannot("examine", path))?);
        changes.push(Change {
            path: path.to_owned(),
            before,
            after: None,
            has_conflict: self.has_conflict(path, Some(found)),
        });
        Ok(())
    }
}

/// What the real tree has under the name of a staged directory.
#[derive(Clone, Copy, PartialEq)]
enum Beneath {
    Nothing,
    /// A directory whose other entries stay.
    Merged,
    /// A directory whose other entries are removed.
    Replaced,
}

/// A stage that release 0.1.0 made holds stand-ins for missing protected paths, which are marked by their sticky bit.
fn is_placeholder(found: &Metadata) -> bool {
    found.mode() & (libc::S_ISVTX | 0o022) == libc::S_ISVTX
        && (found.is_dir() || found.is_file() && found.len() < 64 && found.mode() & 0o200 == 0)
}
