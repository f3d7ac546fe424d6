//! Read-only copies of the files of `std`. They are built into polc, and an editor can only open what is on disk.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use polc_syntax::source::SourceFile;
use tempfile::TempDir;

#[derive(Default)]
pub struct StdFiles(Mutex<Copies>);

#[derive(Default)]
enum Copies {
    #[default]
    NoneYet,
    In(TempDir),
    Removed,
}

impl StdFiles {
    fn copies(&self) -> MutexGuard<'_, Copies> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn copy_of(&self, file: &SourceFile) -> io::Result<PathBuf> {
        let mut copies = self.copies();
        if let Copies::NoneYet = *copies {
            let mut directory = tempfile::Builder::new();
            directory.prefix("polc-").permissions(fs::Permissions::from_mode(0o700));
            *copies = Copies::In(directory.tempdir_in(std::env::temp_dir().canonicalize()?)?);
        }
        let Copies::In(directory) = &*copies else { return Err(ErrorKind::NotFound.into()) };
        let path = directory.path().join(format!("{}.pol", file.name));
        if !path.exists() {
            fs::create_dir_all(path.with_file_name(""))?;
            OpenOptions::new().write(true).create_new(true).mode(0o400).open(&path)?.write_all(file.text.as_bytes())?;
        }
        Ok(path)
    }

    pub fn holds(&self, path: &str) -> bool {
        matches!(&*self.copies(), Copies::In(directory) if Path::new(path).starts_with(directory.path()))
    }

    /// Other threads may still hold a reference when the process ends, so `Drop` might never remove the copies.
    pub fn remove(&self) {
        *self.copies() = Copies::Removed;
    }
}
