//! The editor's buffers, laid over the disk, and the policies that they belong to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use polc_core::Resolution;
use polc_core::document::{Document, Loader, LoaderError, Location};
use polc_core::editing::Symbols;
use polc_syntax::source::{FileId, Sources, Span};
use serde_json::{Value, json};

use super::positions::{self, Range};
use super::std_files::StdFiles;
use crate::arguments::DEFAULT_POLICY;
use crate::disk::ReadError;
use crate::disk::policies::{self, Disk};
use crate::layering::{self, LayerError};

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("an import has changed")]
    ImportChanged,
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Resolve(#[from] polc_core::ResolveError),
    #[error(transparent)]
    Layer(#[from] LayerError),
}

#[derive(Clone)]
pub struct Buffer {
    pub uri: String,
    pub version: Option<i64>,
    /// The file's real path, or its URI if it has no path. This identifies the file.
    pub path: String,
    /// The text, with LF line ends.
    pub text: Arc<str>,
    /// False after a message that may have changed the text could not be read.
    pub is_synchronized: bool,
    /// Whether the text had a CR without an LF. Editors differ on whether that ends a line, so an edit could land on
    /// the wrong line.
    pub has_lone_return: bool,
}

#[derive(Clone, Default)]
pub struct Workspace {
    /// The buffer that changed last comes first.
    buffers: Vec<Buffer>,
    revision: u64,
    latest_revision: Arc<AtomicU64>,
    pub std_files: Arc<StdFiles>,
}

/// A policy whose files are named as `polc check` in its directory would name them, since some checks use the names.
pub struct Resolved {
    pub resolution: Resolution,
    /// Each file's path, indexed by its id.
    pub paths: Vec<String>,
}

impl Buffer {
    pub fn is_in_the_language(&self) -> bool {
        policies::is_in_the_language(Path::new(&self.path))
    }

    /// The buffer's id among files that are named by their paths.
    pub fn file_in(&self, sources: &Sources) -> Result<FileId, WorkspaceError> {
        sources.ids().find(|id| sources.file(*id).name == self.path).ok_or(WorkspaceError::ImportChanged)
    }
}

impl Workspace {
    pub fn open(&mut self, uri: String, version: Option<i64>, text: &str) {
        let path = positions::path_of(&uri).map_or_else(|| uri.clone(), |path| real(Path::new(&path)));
        let has_lone_return = text.split('\r').skip(1).any(|rest| !rest.starts_with('\n'));
        // The editor counts a byte-order mark as a character, and in the language a space does no harm.
        let marked = text.strip_prefix('\u{feff}').filter(|_| policies::is_in_the_language(Path::new(&path)));
        let text = marked.map_or_else(|| policies::plain(text), |rest| policies::plain(&format!(" {rest}")));
        self.close(&uri);
        self.buffers
            .insert(0, Buffer { uri, version, path, text: text.into(), is_synchronized: true, has_lone_return });
    }

    pub fn close(&mut self, uri: &str) {
        self.buffers.retain(|buffer| buffer.uri != uri);
        self.advance();
    }

    /// Starts a new revision, which makes every copy of the workspace outdated.
    pub fn advance(&mut self) {
        self.revision += 1;
        self.latest_revision.store(self.revision, Ordering::Relaxed);
    }

    pub fn is_outdated(&self) -> bool {
        self.latest_revision.load(Ordering::Relaxed) != self.revision
    }

    pub fn mark_unsynchronized(&mut self) {
        for buffer in &mut self.buffers {
            buffer.is_synchronized = false;
        }
    }

    /// A copy in which one buffer has another text.
    pub fn with_text(&self, buffer: &Buffer, text: &str) -> Self {
        let mut copy = self.clone();
        copy.buffers.insert(0, Buffer { text: text.into(), ..buffer.clone() });
        copy
    }

    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    pub fn buffer(&self, uri: &str) -> Option<&Buffer> {
        self.buffers.iter().find(|buffer| buffer.uri == uri)
    }

    fn buffer_at(&self, path: &str) -> Option<&Buffer> {
        self.buffers.iter().find(|buffer| buffer.path == path)
    }

    /// The root file of each buffer's policy. An imported file may use its importer's names, so a buffer belongs to the
    /// largest policy that imports it, among the open files and each `policy.pol` beside or above the buffer.
    pub fn roots_of(&self, buffers: &[Buffer]) -> Vec<String> {
        let directories = buffers.iter().flat_map(|buffer| Path::new(&buffer.path).ancestors().skip(1));
        let defaults =
            directories.filter(|directory| directory.is_absolute()).map(|directory| directory.join(DEFAULT_POLICY));
        let defaults = defaults.filter(|path| path.is_file()).map(|path| real(&path));
        let defaults = defaults.filter(|path| policies::has_policy_extension(Path::new(path)));
        let mut candidates: BTreeSet<String> =
            defaults.chain(self.buffers.iter().map(|buffer| buffer.path.clone())).collect();
        candidates.retain(|candidate| buffers.iter().any(|buffer| buffer.path != *candidate));
        let imports = |root: String| Some((self.symbols(&root).ok()?.imported(), root));
        let policies: Vec<(BTreeSet<String>, String)> = candidates.into_iter().filter_map(imports).collect();
        let root_of = |buffer: &Buffer| {
            let importers = policies.iter().filter(|(files, _)| files.contains(&buffer.path));
            importers.max_by_key(|(files, _)| files.len()).map_or(&buffer.path, |(_, root)| root).clone()
        };
        buffers.iter().map(root_of).collect()
    }

    pub fn root_of(&self, buffer: &Buffer) -> String {
        self.roots_of(std::slice::from_ref(buffer)).remove(0)
    }

    /// The symbols of the policy with this root. Its files are named by their paths.
    pub fn symbols(&self, root: &str) -> Result<Symbols, WorkspaceError> {
        Ok(Symbols::read(&mut &*self, &file_location(root))?)
    }

    pub fn resolve(&self, root: &str) -> Result<Resolved, WorkspaceError> {
        let given = vec![(file_location(root), self.bytes(root)?)];
        let mut resolution = layering::resolve(&mut &*self, given, None, &BTreeMap::new())?;
        let sources = &mut resolution.sources;
        let names: Vec<String> = sources.ids().map(|id| sources.portable_name(id).to_owned()).collect();
        let paths = sources.files.iter_mut().zip(names).map(|(file, name)| std::mem::replace(&mut file.name, name));
        Ok(Resolved { paths: paths.collect(), resolution })
    }

    fn bytes(&self, path: &str) -> Result<Vec<u8>, ReadError> {
        self.buffer_at(path).map_or_else(|| policies::read_bytes(path), |buffer| Ok(buffer.text.as_bytes().to_vec()))
    }

    pub fn uri_of(&self, path: &str) -> String {
        self.buffer_at(path).map_or_else(|| positions::uri_of(Path::new(path)), |buffer| buffer.uri.clone())
    }

    /// The protocol's `Location`, unless the span is in `std` and no copy of its file can be made.
    pub fn location(&self, span: Span, sources: &Sources, path: &str) -> Option<Value> {
        let file = sources.file(span.file);
        let uri = if file.is_std { positions::uri_of(&self.std_files.copy_of(file).ok()?) } else { self.uri_of(path) };
        Some(json!({"uri": uri, "range": Range::of(span, sources)}))
    }
}

impl Loader for &Workspace {
    fn locate(&mut self, importer: &Location, path: &str) -> Result<Location, LoaderError> {
        let on_disk = Disk::default().locate(importer, path);
        on_disk.map(|found| file_location(&found.identity)).or_else(|reason| {
            let unsaved = real(&Path::new(&importer.identity).with_file_name(path));
            let is_importable = Path::new(path).is_relative() && policies::has_policy_extension(Path::new(&unsaved));
            self.buffer_at(&unsaved).filter(|_| is_importable).map(|_| file_location(&unsaved)).ok_or(reason)
        })
    }

    fn read(&mut self, location: &Location, file: FileId) -> Result<Document, LoaderError> {
        Ok(policies::document(&location.name, &self.bytes(&location.identity)?, None, file))
    }
}

fn file_location(path: &str) -> Location {
    Location { name: path.to_owned(), identity: path.to_owned() }
}

/// The real path of a file, which need not exist yet.
fn real(path: &Path) -> String {
    let beside = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    policies::tidy(&path.canonicalize().ok().or_else(beside).unwrap_or_else(|| path.to_owned()))
}
