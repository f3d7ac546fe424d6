//! The file tree that a sandbox will see, as far as it is known.

use std::collections::{BTreeSet, HashMap};

use polc_core::pattern::path;
use polc_targets::tree::{Entry, Tree};

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// What is at a path if no link is followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    Unknown,
    Missing,
    File,
    Directory,
    Link,
    /// Beneath a file or a link, where nothing can be.
    Nowhere,
}

pub struct Ground<'t> {
    tree: Option<&'t dyn Tree>,
    /// Directories that the sandbox gets afresh, so that the tree says nothing of what is in them.
    fresh: BTreeSet<String>,
    known: HashMap<String, Sight>,
}

/// Where a path leads.
pub struct Way {
    /// `None` for a loop, or a link that leads elsewhere for each process.
    pub real: Option<String>,
    pub links: Vec<String>,
}

fn sight_of(entry: Option<&Entry>) -> Sight {
    match entry {
        None => Sight::Missing,
        Some(Entry::Directory) => Sight::Directory,
        Some(Entry::Link(_)) => Sight::Link,
        Some(Entry::File | Entry::Special) => Sight::File,
    }
}

impl<'t> Ground<'t> {
    pub fn new(tree: Option<&'t dyn Tree>, fresh: BTreeSet<String>) -> Self {
        Self { tree, fresh, known: HashMap::new() }
    }

    pub fn has_tree(&self) -> bool {
        self.tree.is_some()
    }

    pub fn sight(&mut self, path: &str) -> Result<Sight, String> {
        let Some(tree) = self.tree else { return Ok(Sight::Unknown) };
        let unknown: Vec<&str> = path::ancestors(path).take_while(|it| !self.known.contains_key(*it)).collect();
        for step in unknown.into_iter().rev() {
            let sight = match path::parent(step).map(|parent| self.known[parent]) {
                None => Sight::Directory,
                Some(Sight::File | Sight::Link | Sight::Nowhere) => Sight::Nowhere,
                Some(_) if self.fresh.contains(step) => Sight::Unknown,
                Some(Sight::Directory) => sight_of(tree.entry(step)?.as_ref()),
                Some(above @ (Sight::Missing | Sight::Unknown)) => above,
            };
            self.known.insert(step.to_owned(), sight);
        }
        Ok(self.known[path])
    }

    /// Nothing, for what is not known to be a directory.
    pub fn list(&mut self, directory: &str) -> Result<Vec<(String, Sight)>, String> {
        let is_directory = self.sight(directory)? == Sight::Directory;
        let Some(tree) = self.tree.filter(|_| is_directory) else { return Ok(Vec::new()) };
        Ok(tree.list(directory)?.into_iter().map(|(name, entry)| (name, sight_of(Some(&entry)))).collect())
    }

    pub fn follow(&mut self, start: &str) -> Result<Way, String> {
        let mut links = Vec::new();
        let mut pending: Vec<String> = start.rsplit('/').map(str::to_owned).collect();
        let mut here = "/".to_owned();
        while let Some(name) = pending.pop() {
            let next = path::join(&here, &name);
            let is_link = self.sight(&next)? == Sight::Link;
            match self.tree.filter(|_| is_link).map(|tree| tree.entry(&next)).transpose()?.flatten() {
                Some(Entry::Link(text)) => {
                    if links.len() == MOST_LINKS || matches!(&*next, "/proc/self" | "/proc/thread-self") {
                        return Ok(Way { real: None, links });
                    }
                    links.push(next);
                    pending.extend(text.rsplit('/').map(str::to_owned));
                    here = if text.starts_with('/') { "/".to_owned() } else { here };
                }
                _ => here = next,
            }
        }
        Ok(Way { real: Some(here), links })
    }
}
