//! Several files as one policy, merged as their tool would merge them.

use std::collections::BTreeMap;

use polc_analysis::overridden;
use polc_core::document::{Document, Loader, LoaderError, Location, Piece};
use polc_core::pattern::path::Anchors;
use polc_core::{Resolution, ResolveError};
use polc_formats::Format;
use polc_formats::layers::File;
use polc_syntax::build::Generated;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Authorship, FileId, Sources, Span};
use polc_syntax::text::quote;

use crate::disk::policies;

/// Each layer is translated once for every other one.
const MAX_LAYERS: usize = 16;
/// No file can be imported by such a name, so it cannot hide an import that the root has written.
const REFERENCE: &str = "layer://";

#[derive(Debug, thiserror::Error)]
pub enum LayerError {
    #[error("no file is named")]
    NoFile,
    #[error("there are more than the limit of {MAX_LAYERS} layers")]
    TooMany,
    #[error("{} is given twice", quote(.name))]
    Repeated { name: String },
    #[error("{} and {} are for different tools, so neither would layer them", quote(.lower), quote(.upper))]
    DifferentTools { lower: String, upper: String },
    #[error(transparent)]
    Resolve(#[from] ResolveError),
}

/// Two files that their tool would merge, of which at least one is imported.
#[derive(Debug, thiserror::Error)]
#[error("their tool would merge {} and {}, and an import does not say which takes precedence", quote(.0), quote(.1))]
struct UnorderedImports(String, String);

/// Serves the layers, of which the top one imports the others. What they import in turn comes from `inner`.
struct Layered<'l> {
    inner: &'l mut dyn Loader,
    given: Vec<(Location, Vec<u8>)>,
    format: Option<Format>,
    anchors: Anchors,
    /// The files that are translated together, lowest precedence first. Others add up, as imports do.
    merged: Vec<(Location, File)>,
    /// The files that `inner` has served and that a tool would merge.
    imported: Vec<(Location, File)>,
}

/// `given` has the lowest precedence first, and ends with the policy's root.
pub fn resolve(
    inner: &mut dyn Loader,
    given: Vec<(Location, Vec<u8>)>,
    format: Option<Format>,
    settings: &BTreeMap<String, String>,
) -> Result<Resolution, LayerError> {
    let root = given.last().ok_or(LayerError::NoFile)?.0.clone();
    let mut layered = Layered::new(inner, given, format, Anchors::from_settings(settings)?)?;
    let resolution = polc_core::resolve(&mut layered, &root, settings)?;
    match layered.merge_imported(&resolution.imported) {
        Ok(false) => Ok(resolution),
        Ok(true) => Ok(polc_core::resolve(&mut layered, &root, settings)?),
        Err(error) => {
            let help = "name them with --layer, lowest precedence first, or make one policy of them with `polc import`";
            let diagnostics = vec![Diagnostic::new(Code::Import, Span::default(), error.to_string()).help(help)];
            Ok(Resolution { diagnostics, policy: None, ..resolution })
        }
    }
}

/// The files that were named on the command line, lowest precedence first.
pub fn layers(sources: &Sources) -> Vec<FileId> {
    let references = sources.file(FileId::ROOT).references.iter();
    references.filter(|(name, _)| name.starts_with(REFERENCE)).map(|(_, file)| *file).chain([FileId::ROOT]).collect()
}

/// Reads the [`layers`] of a resolved policy again from their text, for the syntax trees that the readers build.
pub fn documents(
    sources: &Sources,
    format: Option<Format>,
    anchors: &Anchors,
) -> Result<Vec<(FileId, Document)>, LayerError> {
    let files = layers(sources);
    let given = files.iter().map(|id| {
        let file = sources.file(*id);
        (Location { name: file.name.clone(), identity: id.index().to_string() }, file.text.clone().into_bytes())
    });
    let mut no_imports = BTreeMap::new();
    let layered = Layered::new(&mut no_imports, given.collect(), format, anchors.clone())?;
    let document = |(id, (location, bytes)): (FileId, &(Location, Vec<u8>))| {
        (
            id,
            layered
                .merged_document(location, id)
                .unwrap_or_else(|| policies::document(&location.name, bytes, format, id)),
        )
    };
    Ok(files.into_iter().zip(&layered.given).map(document).collect())
}

impl<'l> Layered<'l> {
    fn new(
        inner: &'l mut dyn Loader,
        given: Vec<(Location, Vec<u8>)>,
        format: Option<Format>,
        anchors: Anchors,
    ) -> Result<Self, LayerError> {
        let mut layered = Self { inner, given, format, anchors, merged: Vec::new(), imported: Vec::new() };
        layered.merge_given()?;
        Ok(layered)
    }

    /// `None` unless a tool merges such files.
    fn file(&self, name: &str, bytes: &[u8], format: Option<Format>) -> Option<File> {
        let file = policies::file(name, bytes, format).filter(|file| file.format.tool().is_some())?;
        Some(File { anchors: self.anchors.clone(), ..file })
    }

    fn merge_given(&mut self) -> Result<(), LayerError> {
        if self.given.len() > MAX_LAYERS {
            return Err(LayerError::TooMany);
        }
        for (index, (location, bytes)) in self.given.iter().enumerate() {
            if self.given[..index].iter().any(|(lower, _)| lower.identity == location.identity) {
                return Err(LayerError::Repeated { name: location.name.clone() });
            }
            let Some(file) = self.file(&location.name, bytes, self.format) else { continue };
            if let Some((lower, _)) = self.merged.first().filter(|(_, lower)| lower.format.tool() != file.format.tool())
            {
                return Err(LayerError::DifferentTools { lower: lower.name.clone(), upper: location.name.clone() });
            }
            self.merged.push((location.clone(), file));
        }
        Ok(())
    }

    /// Merges the imported files that are for one tool, since read one by one they could allow more than they do together.
    /// Imports have no order, so the files' paths must give one. Returns whether any files are newly merged.
    fn merge_imported(&mut self, names: &[String]) -> Result<bool, UnorderedImports> {
        let mut imported = std::mem::take(&mut self.imported);
        imported.retain(|(location, file)| names.contains(&location.name) && polc_formats::precedence(file).is_some());
        imported.sort_by_key(|(_, file)| (file.format.tool(), polc_formats::precedence(file)));
        let (mut merged, mut is_changed) = (std::mem::take(&mut self.merged), false);
        let unordered = |one: &Location, other: &Location| Err(UnorderedImports(one.name.clone(), other.name.clone()));
        for ((one, lower), (other, upper)) in imported.iter().zip(imported.iter().skip(1)) {
            let is_pair = lower.format.tool() == upper.format.tool();
            if is_pair && polc_formats::precedence(lower) == polc_formats::precedence(upper) {
                return unordered(one, other);
            }
            is_changed |= is_pair;
        }
        if let Some((one, given)) = merged.first()
            && let Some((other, _)) = imported.iter().find(|(_, file)| file.format.tool() == given.format.tool())
        {
            return unordered(one, other);
        }
        merged.append(&mut imported);
        self.merged = merged;
        Ok(is_changed)
    }

    fn merged_document(&self, location: &Location, id: FileId) -> Option<Document> {
        let is_own = |(other, _): &&(Location, File)| other.identity == location.identity;
        let tool = self.merged.iter().find(is_own)?.1.format.tool();
        let peers = || self.merged.iter().filter(|(_, file)| file.format.tool() == tool);
        let files: Vec<&File> = peers().map(|(_, file)| file).collect();
        Some(overridden::read_layer(&files, peers().position(|peer| is_own(&peer))?, id))
    }
}

impl Loader for Layered<'_> {
    fn locate(&mut self, importer: &Location, path: &str) -> Result<Location, LoaderError> {
        self.inner.locate(importer, path)
    }

    fn read(&mut self, location: &Location, id: FileId) -> Result<Document, LoaderError> {
        let given = self.given.iter().find(|(given, _)| given.identity == location.identity);
        let mut document = match (self.merged_document(location, id), given) {
            (Some(document), _) => document,
            (None, Some((_, bytes))) => policies::document(&location.name, bytes, self.format, id),
            (None, None) => {
                let document = self.inner.read(location, id)?;
                let is_text = !document.pieces.is_empty();
                let Some(file) = self.file(&location.name, document.text.as_bytes(), None).filter(|_| is_text) else {
                    return Ok(document);
                };
                // `inner` knows nothing of `--set`.
                let document = overridden::read_layer(&[&file], 0, id);
                self.imported.push((location.clone(), file));
                document
            }
        };
        if id == FileId::ROOT {
            for (number, (layer, _)) in self.given[..self.given.len() - 1].iter().enumerate() {
                let name = format!("{REFERENCE}{number:02}");
                let statement = Generated::import(&name);
                document.pieces.push(Piece::Generated { statement, origin: 0..0, authorship: Authorship::Implied });
                document.pinned_references.insert(name, layer.clone());
            }
        }
        Ok(document)
    }
}
