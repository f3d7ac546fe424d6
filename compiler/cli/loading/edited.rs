//! Loads a policy as if one of its files had another text.

use std::path::Path;

use polc_core::document::{Document, Loader, LoaderError, Location};
use polc_syntax::source::FileId;

use crate::disk::policies::{self, Disk};

/// The disk, with one file's text replaced.
pub(super) struct Edited<'e> {
    pub real_path: &'e Path,
    pub text: &'e str,
}

impl Loader for Edited<'_> {
    fn locate(&mut self, importer: &Location, path: &str) -> Result<Location, LoaderError> {
        Disk::default().locate(importer, path)
    }

    fn read(&mut self, location: &Location, file: FileId) -> Result<Document, LoaderError> {
        match Path::new(&location.identity) == self.real_path {
            true => Ok(policies::document(&location.name, self.text.as_bytes(), None, file)),
            false => Disk::default().read(location, file),
        }
    }
}
