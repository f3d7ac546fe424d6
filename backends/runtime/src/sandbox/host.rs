//! The machine's own file tree, as the launcher plans against it.

use std::cell::RefCell;
use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::path::Path;

use polc_targets::launcher::Files;
use polc_targets::tree::{Entry, Tree};

use super::names::{on_disk, spell};
use super::placeholders::{Placeholders, is_placeholder};
use crate::system::cannot;

/// It takes a share in each placeholder that it comes across, so that the run which made it does not remove it.
#[derive(Default)]
pub struct Host(RefCell<Placeholders>);

impl Host {
    pub fn settle(&self, files: &Files, workspace: &str) {
        self.0.borrow_mut().settle(files, workspace);
    }

    pub fn take_placeholders(&self) -> Placeholders {
        self.0.take()
    }
}

fn classify(kind: FileType, path: impl FnOnce() -> std::path::PathBuf) -> io::Result<Entry> {
    Ok(match kind {
        _ if kind.is_symlink() => Entry::Link(spell(fs::read_link(path())?.into())),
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
            let found = fs::symlink_metadata(on_disk(path))?;
            if is_placeholder(&found) {
                self.0.borrow_mut().share(path)?;
            }
            classify(found.file_type(), || on_disk(path).into())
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
            for entry in fs::read_dir(on_disk(directory))? {
                let entry = entry?;
                match entry.file_type().and_then(|kind| classify(kind, || entry.path())) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    kind => entries.push((spell(entry.file_name()), kind?)),
                }
            }
            // A directory that can be listed and not entered tells nothing of what is deeper.
            if !entries.is_empty() {
                fs::symlink_metadata(on_disk(directory).join("."))?;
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
        fs::read_to_string(on_disk(path)).map_err(cannot("read", Path::new(path)))
    }
}
