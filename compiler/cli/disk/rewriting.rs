//! Changes a user's file in place, all or nothing.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use polc_syntax::text::quote;

use super::{atomic, policies, reason};

pub struct Original<'p> {
    path: &'p Path,
    metadata: Metadata,
    pub bytes: Vec<u8>,
}

impl<'p> Original<'p> {
    /// A link may come with a stranger's repository and lead anywhere, so none is followed.
    pub fn read(path: &'p Path) -> Result<Self, String> {
        let metadata = path.symlink_metadata().map_err(|error| reason(&error))?;
        if let Ok(target) = fs::read_link(path) {
            return Err(format!("it is a link to {}; name the file itself", quote(&target.to_string_lossy())));
        }
        if !metadata.is_file() {
            return Err("it is not a regular file".to_owned());
        }
        Ok(Self { path, metadata, bytes: policies::read_bytes(path)? })
    }

    /// The new file has the old one's mode, owner and group.
    pub fn replace(&self, bytes: &[u8]) -> Result<(), String> {
        if self.metadata.permissions().readonly() {
            return Err("it is read-only".to_owned());
        }
        if self.metadata.nlink() > 1 {
            return Err("it has another hard link, which would keep the old text".to_owned());
        }
        atomic::replace(self.path, bytes, |file| self.copy_ownership(file)).map_err(|error| reason(&error))
    }

    fn copy_ownership(&self, file: &tempfile::NamedTempFile) -> io::Result<()> {
        fchown(file.as_file(), Some(self.metadata.uid()), Some(self.metadata.gid()))?;
        file.as_file().set_permissions(self.metadata.permissions())?;
        // With such a list, the mode's bits for the group are its mask, and would become the group's own.
        #[cfg(target_os = "linux")]
        if polc_runtime::access_list(file.path())? != polc_runtime::access_list(self.path)? {
            return Err(io::Error::other("a new file would not have its access control list"));
        }
        Ok(())
    }
}
