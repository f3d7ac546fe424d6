//! Symbolic links: how a path is resolved in a tree, and the links that are assumed without a tree.

use std::collections::HashMap;

use polc_core::pattern::path;

use crate::tree::{Entry, Tree, TreeError};

/// Links that most systems have, each with its target.
pub const ALIASES: [(&str, &str); 6] = [
    ("/bin", "/usr/bin"),
    ("/sbin", "/usr/sbin"),
    ("/lib", "/usr/lib"),
    ("/lib32", "/usr/lib32"),
    ("/lib64", "/usr/lib64"),
    ("/var/run", "/run"),
];

/// As many links as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// These links lead somewhere else for each process, so their target at planning time is of no use.
const PER_PROCESS: [&str; 2] = ["/proc/self", "/proc/thread-self"];

/// The other name of a path that is within either end of an alias.
pub fn alias(name: &str) -> Option<String> {
    let mut ends = ALIASES.into_iter().flat_map(|(link, target)| [(link, target), (target, link)]);
    ends.find(|(from, _)| path::is_within(name, from)).map(|(from, to)| format!("{to}{}", &name[from.len()..]))
}

/// The links that a path passes, and the real path that it names.
pub struct Resolution {
    pub links: Vec<FollowedLink>,
    /// The real path, which need not exist. `None` for a loop, a per-process link, or a `..` that follows what is not a
    /// directory.
    pub real: Option<String>,
}

pub struct FollowedLink {
    pub link: String,
    pub text: String,
    /// The link with the rest of the path after it.
    pub name: String,
}

/// What is at a path if no link is followed.
pub(crate) enum Lookup {
    Entry(Entry),
    Missing,
    BeneathLink(String),
}

/// Resolves paths in a tree, and caches each lookup.
pub(crate) struct Resolver<'t> {
    pub tree: &'t dyn Tree,
    entries: HashMap<String, Option<Entry>>,
}

impl<'t> Resolver<'t> {
    pub fn new(tree: &'t dyn Tree) -> Self {
        Self { tree, entries: HashMap::new() }
    }

    fn entry(&mut self, path: &str) -> Result<Option<Entry>, TreeError> {
        if let Some(known) = self.entries.get(path) {
            return Ok(known.clone());
        }
        let entry = self.tree.entry(path)?;
        self.entries.insert(path.to_owned(), entry.clone());
        Ok(entry)
    }

    pub fn look(&mut self, target: &str) -> Result<Lookup, TreeError> {
        let downwards: Vec<&str> = path::ancestors(target).collect();
        for step in downwards.into_iter().rev().skip(1) {
            match self.entry(step)? {
                Some(entry) if step == target => return Ok(Lookup::Entry(entry)),
                Some(Entry::Directory) => {}
                Some(Entry::Link(_)) => return Ok(Lookup::BeneathLink(step.to_owned())),
                Some(Entry::File | Entry::Special) | None => return Ok(Lookup::Missing),
            }
        }
        Ok(Lookup::Entry(Entry::Directory))
    }

    pub fn is_directory(&mut self, path: &str) -> Result<bool, TreeError> {
        Ok(matches!(self.look(path)?, Lookup::Entry(Entry::Directory)))
    }

    /// Follows links as the kernel would with the tree as its root, so neither `..` nor an absolute link leaves it.
    pub fn resolve(&mut self, start: &str) -> Result<Resolution, TreeError> {
        let backwards = |text: &str| -> Vec<String> {
            text.rsplit('/').filter(|part| !matches!(*part, "" | ".")).map(str::to_owned).collect()
        };
        let mut resolution = Resolution { links: Vec::new(), real: None };
        let mut pending = backwards(start);
        let (mut here, mut is_directory) = ("/".to_owned(), true);
        while let Some(part) = pending.pop() {
            if part == ".." {
                if !is_directory {
                    return Ok(resolution);
                }
                here = path::join(&here, "..");
                continue;
            }
            let next = path::child(&here, &part);
            match if is_directory { self.entry(&next)? } else { None } {
                Some(Entry::Link(text)) => {
                    let rest = pending.iter().rev().take_while(|part| *part != "..");
                    let name = rest.fold(next.clone(), |name, part| path::child(&name, part));
                    let is_end = resolution.links.len() == MOST_LINKS || PER_PROCESS.contains(&&*next);
                    if text.starts_with('/') {
                        here = "/".to_owned();
                    }
                    pending.extend(backwards(&text));
                    resolution.links.push(FollowedLink { link: next, text, name });
                    if is_end {
                        return Ok(resolution);
                    }
                }
                entry => (here, is_directory) = (next, entry == Some(Entry::Directory)),
            }
        }
        resolution.real = Some(here);
        Ok(resolution)
    }
}

impl Resolution {
    /// Every name that the path takes on the way, the real one last; none if it passes no link.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let real = self.real.as_deref().filter(|_| !self.links.is_empty());
        self.links.iter().map(|passed| &*passed.name).chain(real)
    }
}

/// Where a path leads once its links are followed, and what is there. `None` if it leads to no fixed path.
pub fn real(tree: &dyn Tree, path: &str) -> Result<Option<(String, Option<Entry>)>, TreeError> {
    let mut resolver = Resolver::new(tree);
    let Some(real) = resolver.resolve(path)?.real else { return Ok(None) };
    let entry = if let Lookup::Entry(entry) = resolver.look(&real)? { Some(entry) } else { None };
    Ok(Some((real, entry)))
}
