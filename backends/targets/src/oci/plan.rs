//! Lowers the boundaries of a layout to a mount table.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path::{self, Anchors};
use polc_core::policy::Verb;

use super::mount_table::{Content, FileKind, MountTable, PlannedMount, image_rights};
use super::scratch::Scratches;
use super::sockets::{self, Bound};
use super::{OciError, kernel};
use crate::files::{Found, Layout, Rights};
use crate::job::Job;
use crate::links;
use crate::path_map::{beneath, nearest};
use crate::tree::{Entry, Tree};

/// The mounts for one tree: the host's or the image's.
pub struct Plan<'a> {
    pub layout: &'a Layout<'a>,
    pub mount_table: MountTable,
    /// For each path that was considered, other than a link, the rights of the mount that comes nearest to the policy.
    pub wanted: BTreeMap<String, Rights>,
    /// The links that the container should have, each with its text.
    pub links: BTreeMap<String, String>,
    /// The masks whose kind was guessed from their name.
    pub guesses: BTreeSet<String>,
    /// Whether a launcher enforces the restrictions, so that a mount never takes a right away.
    only_adds: bool,
    tree: Option<&'a dyn Tree>,
    anchors: &'a Anchors,
}

impl<'a> Plan<'a> {
    /// `job.root` is the host's tree.
    pub(crate) fn of_host(
        job: &Job<'a>,
        layout: &'a Layout<'a>,
        scratches: &Scratches,
        is_gvisor: bool,
    ) -> Result<Self, OciError> {
        let (tree, has_image) = (job.root, job.image.is_some());
        let mut plan =
            Self { only_adds: job.options.launcher.is_some(), ..Self::new(layout, tree, &job.policy.anchors) };
        plan.links.clone_from(&layout.links);
        let mut paths = plan.marked();
        paths.entry(kernel::SHARED_MEMORY.to_owned()).or_insert(Found::Unknown);
        for path in scratches.keys() {
            paths.entry(path.clone()).or_insert(Found::Unknown);
        }
        // Nothing can be bound on the root itself, so a grant on the root becomes a bind of each of its entries.
        if let Some(tree) = tree.filter(|_| !has_image && !layout.rights_at("/").is_empty()) {
            for (name, entry) in tree.list("/")? {
                if let Entry::Link(text) = &entry {
                    plan.links.insert(path::child("/", &name), text.clone());
                }
                paths.insert(path::child("/", &name), Found::Entry(entry));
            }
        }
        plan.fit_paths(&paths, scratches)?;
        if !plan.only_adds {
            for socket in sockets::refused_within(job, &bound(&plan.mount_table), is_gvisor)? {
                plan.mount(&socket, Content::Mask(FileKind::File), Rights::NONE);
            }
        }
        Ok(plan)
    }

    pub(crate) fn of_image(
        layout: &'a Layout<'a>,
        image: &'a dyn Tree,
        anchors: &'a Anchors,
    ) -> Result<Self, OciError> {
        let mut plan = Self::new(layout, Some(image), anchors);
        plan.mount_table.insert("/".to_owned(), PlannedMount { content: Content::Image, rights: image_rights() });
        let mut paths = plan.marked();
        if layout.rights_at("/") != image_rights() {
            let entries = image.list("/")?.into_iter();
            paths.extend(entries.map(|(name, entry)| (path::child("/", &name), Found::Entry(entry))));
        }
        plan.fit_paths(&paths, &Scratches::new())?;
        Ok(plan)
    }

    fn new(layout: &'a Layout<'a>, tree: Option<&'a dyn Tree>, anchors: &'a Anchors) -> Self {
        Self {
            layout,
            mount_table: MountTable::new(),
            wanted: BTreeMap::new(),
            links: BTreeMap::new(),
            guesses: BTreeSet::new(),
            only_adds: false,
            tree,
            anchors,
        }
    }

    /// What the kernel allows at a path.
    pub fn rights_at(&self, path: &str) -> Rights {
        nearest(&self.mount_table, path).map_or(Rights::NONE, |mount| mount.rights)
    }

    fn marked(&self) -> BTreeMap<String, Found> {
        self.layout.boundaries.iter().map(|(path, boundary)| (path.clone(), boundary.found.clone())).collect()
    }

    /// Parents come first, so each path is compared with the mounts above it.
    fn fit_paths(&mut self, paths: &BTreeMap<String, Found>, scratches: &Scratches) -> Result<(), OciError> {
        for (path, found) in paths {
            if path == "/" || kernel::owns(path) || matches!(found, Found::Entry(Entry::Link(_))) {
                continue;
            }
            let outer = self.rights_at(path);
            let is_private = scratches.contains_key(path);
            let wanted =
                self.nearest_mountable(path) | if self.only_adds && !is_private { outer } else { Rights::NONE };
            self.wanted.insert(path.clone(), wanted);
            match path::ancestors(path).find(|path| scratches.contains_key(*path)) {
                Some(kernel::SHARED_MEMORY) if wanted == outer => {}
                Some(scratch) if scratch == path => self.start_scratch(path, wanted)?,
                _ if wanted == outer => {}
                Some(scratch) => self.mount(path, Content::Scratch(scratch.to_owned()), wanted),
                None => self.change(path, found, wanted, outer)?,
            }
        }
        Ok(())
    }

    /// Whatever is mounted can be read, and whatever can be written can be deleted.
    fn nearest_mountable(&self, path: &str) -> Rights {
        let rights = self.layout.rights_at(path);
        let boundaries = || path::ancestors(path).filter_map(|path| self.layout.boundaries.get(path));
        let is_secret =
            || boundaries().flat_map(|boundary| &boundary.restrictions).any(|(_, verbs)| verbs.has(Verb::Read));
        if !rights.has(Verb::Read) && (!rights.has(Verb::Write) || is_secret()) {
            return Rights::NONE;
        }
        let is_mounted = |verb: &Verb| match verb {
            Verb::Read => true,
            Verb::Delete => rights.has(Verb::Write),
            verb => rights.has(*verb),
        };
        Verb::FILES.into_iter().filter(is_mounted).collect()
    }

    fn change(&mut self, path: &str, found: &Found, wanted: Rights, outer: Rights) -> Result<(), OciError> {
        let kind = match found {
            Found::Missing if outer.has(Verb::Write) && !(outer - wanted).is_empty() => {
                return self.pin_file_above(path);
            }
            Found::Missing | Found::Entry(Entry::Link(_)) => return Ok(()),
            Found::Entry(Entry::Special) if outer.is_empty() || self.only_adds => return Ok(()),
            // No mount option keeps a process from writing to a pipe or a socket.
            Found::Entry(Entry::Special) => {
                self.mount(path, Content::Mask(FileKind::File), Rights::NONE);
                return Ok(());
            }
            Found::Entry(Entry::Directory) => Some(FileKind::Directory),
            Found::Entry(Entry::File) => Some(FileKind::File),
            Found::Unknown => self.is_surely_directory(path).then_some(FileKind::Directory),
        };
        let content = if wanted.is_empty() {
            Content::Mask(kind.unwrap_or_else(|| {
                self.guesses.insert(path.to_owned());
                guess_kind(path)
            }))
        } else if !self.mount_table.contains_key("/") {
            Content::Host(kind)
        } else if outer == image_rights() {
            Content::Image
        } else {
            // The image is the root, so by now the source is behind the mount above it.
            return Ok(());
        };
        self.mount(path, content, wanted);
        Ok(())
    }

    fn is_surely_directory(&self, path: &str) -> bool {
        [&self.anchors.workspace, &self.anchors.home].iter().any(|anchor| path::is_within(anchor, path))
            || beneath(&self.layout.boundaries, path).next().is_some()
    }

    /// Nothing is mounted on a missing path, since the runtime would make it on the host. But a missing path beneath a
    /// file, as with the `.git` of a work tree, stays missing if that file is a mount point.
    fn pin_file_above(&mut self, path: &str) -> Result<(), OciError> {
        for above in path::ancestors(path).skip(1) {
            match self.entry(above)? {
                None => {}
                Some(Entry::Directory) => break,
                Some(Entry::File | Entry::Special | Entry::Link(_)) => {
                    if !self.mount_table.contains_key(above) {
                        self.mount(above, Content::Host(Some(FileKind::File)), self.rights_at(above));
                    }
                    break;
                }
            }
        }
        Ok(())
    }

    fn start_scratch(&mut self, path: &str, rights: Rights) -> Result<(), OciError> {
        let is_in_bind =
            nearest(&self.mount_table, path).is_some_and(|outer| matches!(outer.content, Content::Host(_)));
        if is_in_bind && self.tree.is_some() && self.entry(path)? != Some(Entry::Directory) {
            return Err(OciError::ScratchMissing(path.to_owned()));
        }
        self.mount(path, Content::Scratch(path.to_owned()), rights);
        Ok(())
    }

    fn entry(&self, path: &str) -> Result<Option<Entry>, OciError> {
        let real = self.tree.map(|tree| links::real(tree, path)).transpose()?;
        Ok(real.flatten().and_then(|(_, entry)| entry))
    }

    /// Adds a mount, and pins each directory between the path and a writable mount above it. A directory that could be
    /// renamed would take the mount along, and leave the mount's name free.
    pub fn mount(&mut self, path: &str, content: Content, rights: Rights) {
        if let Some(outer) = nearest(&self.mount_table, path).filter(|outer| outer.rights.has(Verb::Write)) {
            let mut pin = outer.clone();
            if let Content::Host(kind) = &mut pin.content {
                *kind = Some(FileKind::Directory);
            }
            for directory in path::ancestors(path).skip(1) {
                if self.mount_table.contains_key(directory) {
                    break;
                }
                self.mount_table.insert(directory.to_owned(), pin.clone());
            }
        }
        self.mount_table.insert(path.to_owned(), PlannedMount { content, rights });
    }
}

pub fn bound(mount_table: &MountTable) -> Bound {
    mount_table.iter().map(|(path, mount)| (path.clone(), matches!(mount.content, Content::Host(_)))).collect()
}

/// The kernel mounts no directory on a file, nor a file on a directory, so a wrong guess only stops the start.
pub(crate) fn guess_kind(path: &str) -> FileKind {
    const FILES: [&str; 7] = ["config", "credentials", "gshadow", "passwd", "shadow", ".emacs", ".env"];
    const DOTFILE_ENDINGS: [&str; 9] =
        ["rc", "profile", "login", "logout", "shenv", "gitconfig", "credentials", "token", "pass"];
    let name = path.rsplit('/').next().unwrap_or(path);
    let has_extension = name.trim_start_matches('.').contains('.') && !name.ends_with(".d");
    let is_dotfile = name.starts_with('.') && DOTFILE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    if has_extension || is_dotfile || FILES.contains(&name) { FileKind::File } else { FileKind::Directory }
}
