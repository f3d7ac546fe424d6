//! A directory that stands for the root of a sandbox.

use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use polc_syntax::text::quote;
use polc_targets::tree::{Entry, Tree, TreeError};

use super::error::{DiskError, ReadError, cannot, cannot_read};
use super::policies;

pub struct DiskTree(PathBuf);

impl DiskTree {
    pub fn open(directory: &str) -> Result<Self, DiskError> {
        let root = Path::new(directory).canonicalize().and_then(|root| fs::read_dir(&root).map(|_| root));
        root.map(Self).map_err(cannot("open", directory))
    }

    pub fn name(&self) -> String {
        self.0.to_string_lossy().into_owned()
    }

    fn real(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }
}

fn utf8(name: &std::ffi::OsStr) -> io::Result<String> {
    let invalid =
        || io::Error::new(ErrorKind::InvalidData, format!("the name {} is not UTF-8", quote(&name.to_string_lossy())));
    name.to_str().map(str::to_owned).ok_or_else(invalid)
}

fn classify(path: &Path, kind: FileType) -> io::Result<Entry> {
    Ok(match kind {
        _ if kind.is_symlink() => Entry::Link(utf8(fs::read_link(path)?.as_os_str())?),
        _ if kind.is_dir() => Entry::Directory,
        _ if kind.is_file() => Entry::File,
        _ => Entry::Special,
    })
}

fn cannot_examine(path: &Path, error: io::Error) -> TreeError {
    TreeError::new(cannot("examine", path)(error))
}

impl Tree for DiskTree {
    fn entry(&self, path: &str) -> Result<Option<Entry>, TreeError> {
        let real = self.real(path);
        match real.symlink_metadata().and_then(|metadata| classify(&real, metadata.file_type())) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            found => found.map(Some).map_err(|error| cannot_examine(&real, error)),
        }
    }

    fn list(&self, directory: &str) -> Result<Vec<(String, Entry)>, TreeError> {
        let real = self.real(directory);
        let named = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok((utf8(&entry.file_name())?, classify(&entry.path(), entry.file_type()?)?))
        };
        let listed = fs::read_dir(&real).and_then(|entries| entries.map(named).collect::<io::Result<Vec<_>>>());
        let mut entries = listed.map_err(|error| cannot_examine(&real, error))?;
        entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ok(entries)
    }

    fn text(&self, path: &str) -> Result<String, TreeError> {
        let cannot_read = |error| TreeError::new(cannot_read(self.real(path), error));
        if self.entry(path)? != Some(Entry::File) {
            return Err(cannot_read(ReadError::NotRegular));
        }
        policies::read_text(self.real(path)).map_err(cannot_read)
    }
}
