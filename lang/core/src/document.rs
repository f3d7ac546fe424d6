//! The input of the resolver: documents, and the loaders that serve them. A reader of another format builds statements of
//! the language, so that every format has one meaning and one set of checks.

use std::collections::BTreeMap;
use std::ops::Range;

use polc_syntax::ast;
use polc_syntax::build::Generated;
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::{Authorship, FileId};

use crate::policy::{PossibleGrant, Unmodelled};

/// A file that a [`Loader`] can read.
#[derive(Clone, Debug)]
pub struct Location {
    /// As shown to the user.
    pub name: String,
    /// Equal for two names of one file.
    pub identity: String,
}

/// One file's text and statements, and what its reader could not translate.
#[derive(Default)]
pub struct Document {
    pub text: String,
    pub pieces: Vec<Piece>,
    pub diagnostics: Vec<Diagnostic>,
    pub unmodelled: Vec<Unmodelled>,
    /// See [`crate::policy::Policy::modelled`].
    pub modelled: Vec<String>,
    pub possible_grants: Vec<PossibleGrant<ast::Selector>>,
    /// Imports that were resolved when the document was written, `std` included.
    pub pinned_references: BTreeMap<String, Location>,
    /// The values that params had when the document was written. Only those of the root document are used.
    pub pinned_params: BTreeMap<String, String>,
}

impl Document {
    /// A file in the policy language.
    pub fn policy(text: String) -> Self {
        Self { pieces: vec![Piece::Written(0..text.len())], text, ..Self::default() }
    }
}

/// Some of a document's statements. Each `origin` is the range of the document's text at which they are reported.
pub enum Piece {
    /// Source that stands in the document's text.
    Written(Range<usize>),
    /// Source that the author wrote but that is not verbatim in the text, such as that in a quoted YAML string.
    Quoted { statements: String, origin: Range<usize> },
    /// A syntax tree that a reader built. It is not parsed.
    Generated { statement: Generated, origin: Range<usize>, authorship: Authorship },
    /// The stored source of an [`Authorship::Translated`] statement, from a `monitor.json`.
    Translated { statements: String, origin: Range<usize> },
    /// The stored source of an [`Authorship::Implied`] statement, from a `monitor.json`.
    Implied { statements: String, origin: Range<usize> },
}

/// A [`Loader`]'s own error. Its message follows "cannot read FILE: ".
pub type LoaderError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("no such file")]
pub struct NoSuchFile;

/// Finds and reads files.
pub trait Loader {
    fn locate(&mut self, importer: &Location, path: &str) -> Result<Location, LoaderError>;

    /// Spans in the document refer to `file`.
    fn read(&mut self, location: &Location, file: FileId) -> Result<Document, LoaderError>;
}

/// Policies held in memory, by name.
impl Loader for BTreeMap<String, String> {
    fn locate(&mut self, _importer: &Location, path: &str) -> Result<Location, LoaderError> {
        let name = path.trim_start_matches("./");
        Ok(Location { name: name.to_owned(), identity: name.to_owned() })
    }

    fn read(&mut self, location: &Location, _file: FileId) -> Result<Document, LoaderError> {
        self.get(&location.identity).cloned().map(Document::policy).ok_or_else(|| NoSuchFile.into())
    }
}
