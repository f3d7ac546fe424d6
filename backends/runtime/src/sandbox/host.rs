//! The machine's own file tree, as the launcher plans against it.

use std::cell::RefCell;
use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::path::Path;

use polc_targets::tree::{Entry, Tree};

use super::placeholders::{Placeholders, is_placeholder};
use crate::system::cannot;

/// It takes a share in each placeholder that it comes across, so that the run which made it does not remove it.
#[derive(Default)]
pub struct Host(RefCell<Placeholders>);

impl Host {
    pub fn settle(&self, files: &polc_targets::launcher::Files) {
        self.0.borrow_mut().settle(files);
    }

    pub fn into_placeholders(self) -> Placeholders {
        self.0.into_inner()
    }
}

/// The launcher refuses a name that is not UTF-8 once something depends on it.
fn classify(kind: FileType, path: impl FnOnce() -> std::path::PathBuf) -> io::Result<Entry> {
    Ok(match kind {
        _ if kind.is_symlink() => Entry::Link(fs::read_link(path())?.to_string_lossy().into_owned()),
        _ if kind.is_dir() => Entry::Directory,
        _ if kind.is_file() => Entry::File,
        _ => Entry::Special,
    })
}

impl Tree for Host {
    /// What this account cannot look up, the command cannot either. If it could change that, no placeholder can be
    /// made there, which stops the start.
    fn entry(&self, path: &str) -> Result<Option<Entry>, String> {
        let examine = || {
            let found = fs::symlink_metadata(path)?;
            if is_placeholder(&found) {
                self.0.borrow_mut().share(path)?;
            }
            classify(found.file_type(), || path.into())
        };
        match examine() {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied
                ) =>
            {
                Ok(None)
            }
            found => found.map(Some).map_err(cannot("examine", Path::new(path))),
        }
    }

    fn list(&self, directory: &str) -> Result<Vec<(String, Entry)>, String> {
        let list = || {
            let mut entries = Vec::new();
            for entry in fs::read_dir(directory)? {
                let entry = entry?;
                match entry.file_type().and_then(|kind| classify(kind, || entry.path())) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    kind => entries.push((entry.file_name().to_string_lossy().into_owned(), kind?)),
                }
            }
            // A directory that can be listed and not entered tells nothing of what is deeper.
            if !entries.is_empty() {
                fs::symlink_metadata(format!("{directory}/."))?;
            }
            entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
            io::Result::Ok(entries)
        };
        match list() {
            // Something else is at work in the tree.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed.map_err(cannot("list", Path::new(directory))),
        }
    }

    fn text(&self, path: &str) -> Result<String, String> {
        fs::read_to_string(path).map_err(cannot("read", Path::new(path)))
    }
}
