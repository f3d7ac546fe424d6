//! The machine's own file tree, as the launcher plans against it.

use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::path::Path;

use polc_targets::tree::{Entry, Tree, TreeError};

use crate::names::{encode_name, on_disk};
use crate::system::cannot;

pub struct Host;

/// Whether this account could change a file or a directory, were it not confined.
pub fn is_writable(path: &str) -> bool {
    nix::unistd::access(&*on_disk(path), nix::unistd::AccessFlags::W_OK).is_ok()
}

fn classify(kind: FileType, path: impl FnOnce() -> std::path::PathBuf) -> io::Result<Entry> {
    Ok(match kind {
        _ if kind.is_symlink() => Entry::Link(encode_name(fs::read_link(path())?.into())),
        _ if kind.is_dir() => Entry::Directory,
        _ if kind.is_file() => Entry::File,
        _ => Entry::Special,
    })
}

impl Tree for Host {
    /// A path that this account cannot look up counts as missing, since the command cannot look it up either.
    fn entry(&self, path: &str) -> Result<Option<Entry>, TreeError> {
        let examine = || classify(fs::symlink_metadata(on_disk(path))?.file_type(), || on_disk(path).into());
        match examine() {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied
                ) =>
            {
                Ok(None)
            }
            found => found.map(Some).map_err(cannot("examine", Path::new(path))).map_err(TreeError::new),
        }
    }

    fn list(&self, directory: &str) -> Result<Vec<(String, Entry)>, TreeError> {
        let list = || {
            let mut entries = Vec::new();
            for entry in fs::read_dir(on_disk(directory))? {
                let entry = entry?;
                match entry.file_type().and_then(|kind| classify(kind, || entry.path())) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    kind => entries.push((encode_name(entry.file_name()), kind?)),
                }
            }
            entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
            io::Result::Ok(entries)
        };
        match list() {
            // Another process has removed the directory meanwhile.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed.map_err(cannot("list", Path::new(directory))).map_err(TreeError::new),
        }
    }

    fn text(&self, path: &str) -> Result<String, TreeError> {
        fs::read_to_string(on_disk(path)).map_err(cannot("read", Path::new(path))).map_err(TreeError::new)
    }
}
