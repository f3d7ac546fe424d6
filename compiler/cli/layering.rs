//! Several files as one policy, merged as their tool would merge them.

use std::collections::BTreeMap;

use polc_core::Resolution;
use polc_core::document::{Document, Loader, Location, Piece};
use polc_core::pattern::path::Anchors;
use polc_formats::Format;
use polc_formats::layers::{self, File};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{FileId, Sources, Span};
use polc_syntax::text::quote;

use crate::disk::policies;

/// Each layer is translated once for every other one.
const MOST_LAYERS: usize = 16;
/// No file can be imported by such a name, so it cannot hide an import that the root has written.
const REFERENCE: &str = "layer://";

/// Serves the layers, of which the top one imports the others. What they import in turn comes from `inner`.
struct Layered<'l> {
    inner: &'l mut dyn Loader,
    given: Vec<(Location, Vec<u8>)>,
    format: Option<Format>,
    anchors: Anchors,
    /// The files that are translated together, lowest precedence first. Others add up, as imports do.
    merged: Vec<(Location, File)>,
    /// Those that a tool would merge and that `inner` has served.
    met: Vec<(Location, File)>,
}

/// `given` has the lowest precedence first, and ends with the policy's root.
pub fn resolve(
    inner: &mut dyn Loader,
    given: Vec<(Location, Vec<u8>)>,
    format: Option<Format>,
    settings: &BTreeMap<String, String>,
) -> Result<Resolution, String> {
    let root = given.last().ok_or("no file is named")?.0.clone();
    let anchors = layers::anchors(settings)?;
    let mut layered = Layered { inner, given, format, anchors, merged: Vec::new(), met: Vec::new() };
    layered.merge_given()?;
    let resolution = polc_core::resolve(&mut layered, &root, settings)?;
    match layered.merge_imported(&resolution.imported) {
        Ok(false) => Ok(resolution),
        Ok(true) => polc_core::resolve(&mut layered, &root, settings),
        Err(message) => {
            let help = "name them with --layer, lowest precedence first, or make one policy of them with `polc import`";
            let diagnostics = vec![Diagnostic::new(Code::Import, Span::default(), message).help(help)];
            Ok(Resolution { diagnostics, policy: None, ..resolution })
        }
    }
}

/// The files that were named on the command line, lowest precedence first.
pub fn layers(sources: &Sources) -> Vec<FileId> {
    let references = sources.file(FileId::ROOT).references.iter();
    references.filter(|(name, _)| name.starts_with(REFERENCE)).map(|(_, file)| *file).chain([FileId::ROOT]).collect()
}

impl Layered<'_> {
    /// `None` unless a tool merges such files.
    fn file(&self, name: &str, bytes: &[u8], format: Option<Format>) -> Option<File> {
        let file = policies::file(name, bytes, format).filter(|file| file.format.tool().is_some())?;
        Some(File { anchors: self.anchors.clone(), ..file })
    }

    fn merge_given(&mut self) -> Result<(), String> {
        if self.given.len() > MOST_LAYERS {
            return Err(format!("there are more than the limit of {MOST_LAYERS} layers"));
        }
        for (place, (location, bytes)) in self.given.iter().enumerate() {
            if self.given[..place].iter().any(|(lower, _)| lower.identity == location.identity) {
                return Err(format!("{} is given twice", quote(&location.name)));
            }
            let Some(file) = self.file(&location.name, bytes, self.format) else { continue };
            if let Some((lower, _)) = self.merged.first().filter(|(_, lower)| lower.format.tool() != file.format.tool())
            {
                let (lower, upper) = (quote(&lower.name), quote(&location.name));
                return Err(format!("{lower} and {upper} are for different tools, so neither would layer them"));
            }
            self.merged.push((location.clone(), file));
        }
        Ok(())
    }

    /// Read one by one, such files could mean more than they do together. Imports have no order, so the files' names must
    /// give one. Says whether anything is merged that was not before.
    fn merge_imported(&mut self, imported: &[String]) -> Result<bool, String> {
        let mut met = std::mem::take(&mut self.met);
        met.retain(|(location, file)| imported.contains(&location.name) && polc_formats::precedence(file).is_some());
        met.sort_by_key(|(_, file)| (file.format.tool(), polc_formats::precedence(file)));
        let (mut merged, mut is_changed) = (std::mem::take(&mut self.merged), false);
        let unordered = |one: &Location, other: &Location| {
            let (one, other) = (quote(&one.name), quote(&other.name));
            Err(format!("their tool would merge {one} and {other}, and an import does not say which takes precedence"))
        };
        for ((one, lower), (other, upper)) in met.iter().zip(met.iter().skip(1)) {
            let is_pair = lower.format.tool() == upper.format.tool();
            if is_pair && polc_formats::precedence(lower) == polc_formats::precedence(upper) {
                return unordered(one, other);
            }
            is_changed |= is_pair;
        }
        if let Some((one, given)) = merged.first()
            && let Some((other, _)) = met.iter().find(|(_, file)| file.format.tool() == given.format.tool())
        {
            return unordered(one, other);
        }
        merged.append(&mut met);
        self.merged = merged;
        Ok(is_changed)
    }

    fn merged_document(&self, location: &Location, id: FileId) -> Option<Document> {
        let is_own = |(other, _): &&(Location, File)| other.identity == location.identity;
        let tool = self.merged.iter().find(is_own)?.1.format.tool();
        let peers = || self.merged.iter().filter(|(_, file)| file.format.tool() == tool);
        let files: Vec<&File> = peers().map(|(_, file)| file).collect();
        Some(layers::read(&files, peers().position(|peer| is_own(&peer))?, id))
    }
}

impl Loader for Layered<'_> {
    fn locate(&mut self, importer: &Location, path: &str) -> Result<Location, String> {
        self.inner.locate(importer, path)
    }

    fn read(&mut self, location: &Location, id: FileId) -> Result<Document, String> {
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
                let document = layers::read(&[&file], 0, id);
                self.met.push((location.clone(), file));
                document
            }
        };
        if id == FileId::ROOT {
            for (number, (layer, _)) in self.given[..self.given.len() - 1].iter().enumerate() {
                let name = format!("{REFERENCE}{number:02}");
                document.pieces.push(Piece::Implied { statements: format!("import {}", quote(&name)), origin: 0..0 });
                document.pinned_references.insert(name, layer.clone());
            }
        }
        Ok(document)
    }
}
