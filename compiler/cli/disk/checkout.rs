//! The two sides of `diff --git`: an earlier commit and the work tree, each with its submodules.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};
use std::rc::Rc;

use polc_syntax::text::quote;

use super::error::{DiskError, cannot_read};
use super::git::{Git, GitError, Mode, Objects, TreeEntry};
use super::snapshot::{self, Entry, Snapshot};
use super::temporary;

#[derive(Debug, thiserror::Error)]
pub enum CheckoutError {
    #[error("git knows no commit {}; a shallow clone may have to fetch it", quote(.0))]
    UnknownCommit(String),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Disk(#[from] DiskError),
}

/// `PATH_MAX` on Linux.
const MAX_LINK_BYTES: u64 = 4_096;

/// Names are relative to the top of the repository.
pub struct Checkout {
    /// The path from the current directory to the top. It is empty or ends in a slash.
    pub up: String,
    /// The path from the top to the current directory, in the same form.
    pub down: String,
    /// The commit, and the files that are tracked or are neither tracked nor ignored. A change to `.gitignore` thus
    /// hides no tracked file.
    pub sides: [Snapshot; 2],
    /// For each side, the directory from which its policies are loaded. Each is empty or ends in a slash.
    pub tops: [String; 2],
    /// The old name of each file that git takes to be renamed.
    pub renamed: BTreeMap<String, String>,
    /// The submodules that changed and that one side cannot read, with each side's commit. Neither side has their
    /// files.
    pub unreadable: BTreeMap<String, [Option<String>; 2]>,
    _copies: Vec<temporary::Directory>,
}

impl Checkout {
    pub fn of(revision: &str) -> Result<Self, CheckoutError> {
        let [up, down] = ["--show-cdup", "--show-prefix"].map(|which| Git::current("").text(&["rev-parse", which]));
        let (up, down) = (up?, down?);
        let git = Git::current(&up);
        let commit = git
            .text(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
            .map_err(|_| CheckoutError::UnknownCommit(revision.to_owned()))?;
        let renamed = renames(&git, &commit)?;

        let git = git.with_submodule_objects()?;
        let objects = Rc::new(RefCell::new(git.objects()?));
        let [mut old, mut new] = [(); 2].map(|()| Side::new(&git, &objects));
        old.add_commit("", git.tree(&commit)?)?;
        new.add_work_tree("", &git, &old.submodules)?;

        let missing: BTreeSet<String> = old.missing.union(&new.missing).cloned().collect();
        let mut unreadable = BTreeMap::new();
        for name in missing {
            let commits = [&old, &new].map(|side| side.submodules.get(&name).cloned());
            for side in [&mut old, &mut new] {
                let inside: Vec<String> = side.snapshot.beneath(&name).map(|(name, _)| name.clone()).collect();
                for name in inside {
                    side.snapshot.entries.remove(&name);
                }
            }
            if commits[0] != commits[1] {
                unreadable.insert(name, commits);
            }
        }

        let sides = [old.snapshot, new.snapshot];
        let mut copies = vec![sides[0].copy_policies()?];
        if !sides[1].is_checked_out() {
            copies.push(sides[1].copy_policies()?);
        }
        let tops = [0, 1]
            .map(|side| copies.get(side).map_or_else(|| up.clone(), |copy| format!("{}/", copy.path().display())));
        Ok(Self { up, down, sides, tops, renamed, unreadable, _copies: copies })
    }

    /// Whether a name is in a submodule that changed and cannot be read.
    pub fn is_unreadable(&self, name: &str) -> bool {
        self.unreadable.keys().any(|submodule| snapshot::is_within(name, submodule))
    }
}

fn renames(git: &Git, commit: &str) -> Result<BTreeMap<String, String>, GitError> {
    // Without `--cached`, git would read the work tree, and run the filters that its configuration names.
    let options = ["--cached", "-z", "--name-status", "--find-renames", "--diff-filter=R", "--no-ext-diff"];
    let moves = git.text(&[&["diff"], &options[..], &["--no-textconv", commit, "--"]].concat())?;
    let moves: Vec<&str> = moves.split('\0').collect();
    Ok(moves.chunks_exact(3).map(|entry| (entry[2].to_owned(), entry[1].to_owned())).collect())
}

/// A byte that is not UTF-8 becomes U+FFFD and two hex digits, so that different paths keep different names.
fn name_of(path: &Path) -> String {
    let mut name = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        name += chunk.valid();
        name.extend(chunk.invalid().iter().map(|byte| format!("\u{fffd}{byte:02x}")));
    }
    name
}

/// A snapshot while it is being listed.
struct Side<'g> {
    git: &'g Git,
    snapshot: Snapshot,
    /// The commit of each submodule.
    submodules: BTreeMap<String, String>,
    /// The submodules whose commits are not on this machine.
    missing: BTreeSet<String>,
}

impl<'g> Side<'g> {
    fn new(git: &'g Git, objects: &Rc<RefCell<Objects>>) -> Self {
        let snapshot = Snapshot { entries: BTreeMap::new(), objects: Rc::clone(objects) };
        Self { git, snapshot, submodules: BTreeMap::new(), missing: BTreeSet::new() }
    }

    fn add_commit(&mut self, prefix: &str, entries: Vec<TreeEntry>) -> Result<(), CheckoutError> {
        for entry in entries {
            if entry.path.components().all(|part| matches!(part, Component::Normal(_))) {
                self.add_object(format!("{prefix}{}", name_of(&entry.path)), entry)?;
            }
        }
        Ok(())
    }

    fn add_object(&mut self, name: String, TreeEntry { mode, object, .. }: TreeEntry) -> Result<(), CheckoutError> {
        if mode == Mode::Submodule {
            match self.git.tree(&object) {
                Ok(entries) => self.add_commit(&format!("{name}/"), entries)?,
                Err(_) => _ = self.missing.insert(name.clone()),
            }
            self.submodules.insert(name, object);
            return Ok(());
        }
        let target = (mode == Mode::Link).then(|| self.snapshot.objects.borrow_mut().read(&object, MAX_LINK_BYTES));
        let target = target.transpose().map_err(|error| cannot_read(&name, error))?;
        let link = target.map(|target| name_of(Path::new(std::ffi::OsStr::from_bytes(&target))));
        let entry = Entry { link, is_executable: mode == Mode::Executable, object: Some(object), path: None };
        self.snapshot.entries.insert(name, entry);
        Ok(())
    }

    /// `earlier` has the commit of each submodule on the old side.
    fn add_work_tree(
        &mut self,
        prefix: &str,
        git: &Git,
        earlier: &BTreeMap<String, String>,
    ) -> Result<(), CheckoutError> {
        let trusts_modes = !git.text(&["config", "--bool", "core.fileMode"]).is_ok_and(|value| value == "false");
        for listed in git.index()? {
            let (name, path) = (format!("{prefix}{}", name_of(&listed.path)), git.directory().join(&listed.path));
            match on_disk(&path)? {
                Some(mut entry) => {
                    if !trusts_modes {
                        entry.is_executable = listed.mode == Mode::Executable;
                    }
                    self.snapshot.entries.insert(name, Entry { object: Some(listed.object), ..entry });
                }
                None if listed.mode == Mode::Submodule => self.add_submodule(name, listed, git, earlier)?,
                None if listed.is_skipped => self.add_object(name, listed)?,
                None => {}
            }
        }
        for path in git.untracked()? {
            if let Some(entry) = on_disk(&git.directory().join(&path))? {
                self.snapshot.entries.insert(format!("{prefix}{}", name_of(&path)), entry);
            }
        }
        Ok(())
    }

    /// A submodule's work tree counts, unless the index records a new commit that has not been checked out, as after a
    /// pull.
    fn add_submodule(
        &mut self,
        name: String,
        listed: TreeEntry,
        git: &Git,
        earlier: &BTreeMap<String, String>,
    ) -> Result<(), CheckoutError> {
        let Some(submodule) = git.submodule(&listed.path) else { return self.add_object(name, listed) };
        let (head, before) = (submodule.text(&["rev-parse", "HEAD"]).unwrap_or_default(), earlier.get(&name));
        let is_ahead = || submodule.text(&["merge-base", "--is-ancestor", &listed.object, &head]).is_ok();
        let is_stale =
            head != listed.object && before != Some(&listed.object) && (before == Some(&head) || !is_ahead());
        if is_stale {
            return self.add_object(name, listed);
        }
        self.add_work_tree(&format!("{name}/"), &submodule, earlier)?;
        self.submodules.insert(name, head);
        Ok(())
    }
}

/// `None` unless there is a regular file or a link.
fn on_disk(path: &Path) -> Result<Option<Entry>, DiskError> {
    let unreadable = |error: std::io::Error| cannot_read(path, error);
    let metadata = match path.symlink_metadata() {
        Ok(metadata) if metadata.is_file() || metadata.is_symlink() => metadata,
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Err(unreadable(error));
        }
        _ => return Ok(None),
    };
    let link = metadata.is_symlink().then(|| path.read_link()).transpose().map_err(unreadable)?;
    Ok(Some(Entry {
        link: link.as_deref().map(name_of),
        is_executable: metadata.is_file() && metadata.permissions().mode() & 0o100 != 0,
        object: None,
        path: Some(path.to_owned()),
    }))
}
