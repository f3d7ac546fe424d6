//! Lets git make a repository or a work tree under `std/protect/git`, which denies the very files that it writes then.
//!
//! That preset is there so that git outside the sandbox runs nothing that the command wrote. In a git directory that this run
//! made, the command may therefore have sample hooks, which git never runs, and the files that [`super::git_files`] writes for
//! it. A policy's own rules on those files hold as they are written.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::sync::Mutex;

use polc_core::pattern::path;
use rustix::fs::{AtFlags, CWD, StatxFlags};

use super::Supervisor;
use super::resolving::{Entry, Names};
use crate::names::on_disk;
use crate::system::locked;

/// The device, the inode, and the time of birth, since an inode's number is used again.
type Identity = (u32, u32, u64, i64, u32);

/// Each `.git`, work tree's directory and lock of a protected file that this run made, with the path that it had then.
#[derive(Default)]
pub struct Made(Mutex<HashMap<Identity, String>>);

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Config,
    Hooks,
    SampleHook,
    /// A work tree's `commondir`, which says where its configuration is.
    CommonDirectory,
    /// A work tree's `gitdir`, which says where its files are.
    BackLink,
}

fn identity(directory: impl AsFd, path: &std::path::Path) -> Option<Identity> {
    let it = rustix::fs::statx(directory, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::INO | StatxFlags::BTIME).ok()?;
    Some((it.stx_dev_major, it.stx_dev_minor, it.stx_ino, it.stx_btime.tv_sec, it.stx_btime.tv_nsec))
}

fn is_work_trees_directory(real: &str) -> bool {
    path::parent(real).is_some_and(|above| above.ends_with("/.git/worktrees"))
}

impl Supervisor {
    fn identity_if_of_git(&self, entry: &Entry) -> Option<Identity> {
        let real = &entry.names.real;
        let is_of_git =
            real.ends_with("/.git") || is_work_trees_directory(real) || self.restriction_behind_lock(real).is_some();
        is_of_git.then(|| identity(&entry.directory, &entry.leaf))?
    }

    /// For an entry that has just been made.
    pub(super) fn note_if_of_git(&self, entry: &Entry) {
        if let Some(identity) = self.identity_if_of_git(entry) {
            locked(&self.repositories.0).insert(identity, entry.names.real.clone());
        }
    }

    /// Removes an entry, or moves a lock away. Not every file system tells the time of birth, so its identity is forgotten.
    pub(super) fn forgetting(&self, entry: &Entry, remove: impl FnOnce() -> super::Result<()>) -> super::Result<()> {
        let identity = self.identity_if_of_git(entry);
        remove()?;
        if let Some(identity) = identity {
            locked(&self.repositories.0).remove(&identity);
        }
        Ok(())
    }

    pub(super) fn has_made(&self, real: &str) -> bool {
        let made = locked(&self.repositories.0);
        !made.is_empty() && identity(CWD, &on_disk(real)).is_some_and(|identity| made.contains_key(&identity))
    }

    /// The directories in `.git/worktrees` that this run made.
    pub(super) fn new_work_trees(&self) -> Vec<String> {
        locked(&self.repositories.0).values().filter(|real| is_work_trees_directory(real)).cloned().collect()
    }

    pub(super) fn part_of_new_repository(&self, names: &Names) -> Option<Part> {
        let (above, inside) = names.real.rsplit_once("/.git/")?;
        let (part, work_tree) = match inside.split('/').collect::<Vec<_>>()[..] {
            ["config" | "config.worktree"] => (Part::Config, None),
            ["hooks"] => (Part::Hooks, None),
            ["hooks", name] if name.ends_with(".sample") => (Part::SampleHook, None),
            ["worktrees", name, "commondir"] => (Part::CommonDirectory, Some(name)),
            ["worktrees", name, "gitdir"] => (Part::BackLink, Some(name)),
            _ => return None,
        };
        let made = work_tree.map_or(format!("{above}/.git"), |name| format!("{above}/.git/worktrees/{name}"));
        // A repository within another's hooks or modules is a part of that one.
        (!above.contains("/.git/") && self.has_made(&made)).then_some(part)
    }

    /// Whether the command may give it any content.
    pub(super) fn is_open_part(&self, names: &Names) -> bool {
        matches!(self.part_of_new_repository(names), Some(Part::SampleHook | Part::BackLink))
    }
}
