//! Replaces a user's file atomically, and keeps its mode and owner.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use super::error::{ReadError, quoted, reason};
use super::{atomic, policies};

/// Why a file cannot be replaced. The message does not name the file.
#[derive(Debug, thiserror::Error)]
pub enum ReplaceError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{}", reason(.0))]
    Io(#[from] io::Error),
    #[error("it is a link to {}; name the file itself", quoted(.0))]
    Link(PathBuf),
    #[error("it is read-only")]
    ReadOnly,
    #[error("it has another hard link, which would keep the old text")]
    HardLink,
}

/// A file as it was read.
pub struct Original<'p> {
    path: &'p Path,
    metadata: Metadata,
    pub bytes: Vec<u8>,
}

impl<'p> Original<'p> {
    /// A link may come with a stranger's repository and lead anywhere, so none is followed.
    pub fn read(path: &'p Path) -> Result<Self, ReplaceError> {
        let metadata = path.symlink_metadata()?;
        if let Ok(target) = fs::read_link(path) {
            return Err(ReplaceError::Link(target));
        }
        if !metadata.is_file() {
            return Err(ReadError::NotRegular.into());
        }
        Ok(Self { path, metadata, bytes: policies::read_bytes(path)? })
    }

    /// The new file has the old one's mode, owner and group.
    pub fn replace(&self, bytes: &[u8]) -> Result<(), ReplaceError> {
        if self.metadata.permissions().readonly() {
            return Err(ReplaceError::ReadOnly);
        }
        if self.metadata.nlink() > 1 {
            return Err(ReplaceError::HardLink);
        }
        Ok(atomic::replace(self.path, bytes, |file| self.copy_ownership(file))?)
    }

    fn copy_ownership(&self, file: &tempfile::NamedTempFile) -> io::Result<()> {
        fchown(file.as_file(), Some(self.metadata.uid()), Some(self.metadata.gid()))?;
        file.as_file().set_permissions(self.metadata.permissions())?;
        // With an access control list, the mode's group bits are the list's mask. Without the list, the group would get
        // them.
        #[cfg(target_os = "linux")]
        if polc_runtime::access_list(file.path())? != polc_runtime::access_list(self.path)? {
            return Err(io::Error::other("a new file would not have its access control list"));
        }
        Ok(())
    }
}
