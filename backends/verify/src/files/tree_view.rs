//! The file tree that a sandbox will see, as far as it is known.

use std::collections::{BTreeSet, HashMap};

use polc_core::pattern::path;
use polc_targets::tree::{Entry, Tree};

use crate::error::VerifyError;

/// The most links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// What is at a path if no link is followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Unknown,
    Missing,
    File,
    Directory,
    Link,
    /// Beneath a file or a link, where nothing can be.
    Nowhere,
}

pub struct TreeView<'t> {
    tree: Option<&'t dyn Tree>,
    /// Directories that the sandbox gets afresh, so that the tree says nothing of what is in them.
    fresh: BTreeSet<String>,
    known: HashMap<String, FileKind>,
}

/// Where a path leads.
pub(crate) struct ResolvedPath {
    /// `None` for a loop, or a link that leads elsewhere for each process.
    pub real: Option<String>,
    pub links: Vec<String>,
}

fn kind_of(entry: Option<&Entry>) -> FileKind {
    match entry {
        None => FileKind::Missing,
        Some(Entry::Directory) => FileKind::Directory,
        Some(Entry::Link(_)) => FileKind::Link,
        Some(Entry::File | Entry::Special) => FileKind::File,
    }
}

impl<'t> TreeView<'t> {
    pub fn new(tree: Option<&'t dyn Tree>, fresh: BTreeSet<String>) -> Self {
        Self { tree, fresh, known: HashMap::new() }
    }

    pub(crate) fn has_tree(&self) -> bool {
        self.tree.is_some()
    }

    pub fn kind(&mut self, path: &str) -> Result<FileKind, VerifyError> {
        let Some(tree) = self.tree else { return Ok(FileKind::Unknown) };
        let unknown: Vec<&str> = path::ancestors(path).take_while(|it| !self.known.contains_key(*it)).collect();
        for step in unknown.into_iter().rev() {
            let kind = match path::parent(step).map(|parent| self.known[parent]) {
                None => FileKind::Directory,
                Some(FileKind::File | FileKind::Link | FileKind::Nowhere) => FileKind::Nowhere,
                Some(_) if self.fresh.contains(step) => FileKind::Unknown,
                Some(FileKind::Directory) => kind_of(tree.entry(step)?.as_ref()),
                Some(above @ (FileKind::Missing | FileKind::Unknown)) => above,
            };
            self.known.insert(step.to_owned(), kind);
        }
        Ok(self.known[path])
    }

    /// The entries of a directory. A path that is not known to be a directory has none.
    pub fn list(&mut self, directory: &str) -> Result<Vec<(String, FileKind)>, VerifyError> {
        let is_directory = self.kind(directory)? == FileKind::Directory;
        let Some(tree) = self.tree.filter(|_| is_directory) else { return Ok(Vec::new()) };
        Ok(tree.list(directory)?.into_iter().map(|(name, entry)| (name, kind_of(Some(&entry)))).collect())
    }

    /// The sockets, pipes and devices at and beneath a real path, in the directories that `enters` picks. No link is
    /// followed. With `skips_unreadable`, a directory that cannot be listed counts as empty.
    pub(crate) fn special_files(
        &mut self,
        top: &str,
        enters: impl Fn(&str) -> bool,
        skips_unreadable: bool,
    ) -> Result<Vec<String>, VerifyError> {
        let exists = matches!(self.kind(top)?, FileKind::File | FileKind::Directory);
        let Some(tree) = self.tree.filter(|_| exists) else { return Ok(Vec::new()) };
        let mut pending = Vec::from_iter(tree.entry(top)?.map(|entry| (top.to_owned(), entry)));
        let mut special = Vec::new();
        while let Some((path, entry)) = pending.pop() {
            match entry {
                Entry::Special => special.push(path),
                Entry::Directory if !self.fresh.contains(&path) && enters(&path) => match tree.list(&path) {
                    Ok(entries) => {
                        pending.extend(entries.into_iter().map(|(name, it)| (path::child(&path, &name), it)))
                    }
                    Err(_) if skips_unreadable => {}
                    Err(error) => return Err(error.into()),
                },
                Entry::Directory | Entry::File | Entry::Link(_) => {}
            }
        }
        Ok(special)
    }

    /// Resolves the links in a path as the kernel would.
    pub fn follow(&mut self, start: &str) -> Result<ResolvedPath, VerifyError> {
        let mut links = Vec::new();
        let mut pending: Vec<String> = start.rsplit('/').map(str::to_owned).collect();
        let mut here = "/".to_owned();
        while let Some(name) = pending.pop() {
            let next = path::join(&here, &name);
            let is_link = self.kind(&next)? == FileKind::Link;
            match self.tree.filter(|_| is_link).map(|tree| tree.entry(&next)).transpose()?.flatten() {
                Some(Entry::Link(text)) => {
                    if links.len() == MAX_LINKS || matches!(&*next, "/proc/self" | "/proc/thread-self") {
                        return Ok(ResolvedPath { real: None, links });
                    }
                    links.push(next);
                    pending.extend(text.rsplit('/').map(str::to_owned));
                    here = if text.starts_with('/') { "/".to_owned() } else { here };
                }
                _ => here = next,
            }
        }
        Ok(ResolvedPath { real: Some(here), links })
    }
}
