//! Reads an artifact with polc's reader of its format, which shares no code with the target that wrote the artifact.

use polc_core::ResolveError;
use polc_core::document::{Document, Loader, LoaderError, Location, NoSuchFile};
use polc_core::pattern::path::Anchors;
use polc_core::policy::Policy;
use polc_formats::Format;
use polc_formats::layers::File;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::FileId;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file is beyond one of polc's own limits, which says nothing against the file.
    #[error("it is too large for polc's reader")]
    TooLarge,
    #[error("polc's reader of this format refuses it: {}", .0.message)]
    Invalid(Box<Diagnostic>),
    #[error(transparent)]
    Resolve(#[from] ResolveError),
}

/// A loader of one file, which imports nothing.
struct SingleFile<'a> {
    format: Format,
    text: &'a str,
    anchors: &'a Anchors,
}

impl Loader for SingleFile<'_> {
    fn locate(&mut self, _importer: &Location, _path: &str) -> Result<Location, LoaderError> {
        Err(NoSuchFile.into())
    }

    fn read(&mut self, location: &Location, id: FileId) -> Result<Document, LoaderError> {
        let (path, text) = (location.name.clone(), self.text.to_owned());
        let file = File { path, text, format: self.format, anchors: self.anchors.clone() };
        Ok(polc_formats::translate(&[&file], id).pop().ok_or(NoSuchFile)?.document)
    }
}

/// The policy that the other tool enforces when it is given this file.
pub fn read(format: Format, name: &str, text: &str, anchors: &Anchors) -> Result<Policy, ReadError> {
    let root = Location { name: name.to_owned(), identity: name.to_owned() };
    let params = [("workspace", &anchors.workspace), ("home", &anchors.home)];
    let params = params.map(|(name, value)| (name.to_owned(), value.clone())).into();
    let resolution = polc_core::resolve(&mut SingleFile { format, text, anchors }, &root, &params)?;
    resolution.policy.ok_or_else(|| {
        let mut errors = resolution.diagnostics.into_iter().filter(Diagnostic::is_error);
        errors
            .find(|error| error.code != Code::TooLarge)
            .map_or(ReadError::TooLarge, |it| ReadError::Invalid(it.into()))
    })
}
