//! Lets git make a repository or a work tree under `std/protect/git`, which denies the very files that it writes then.
//!
//! That preset is there so that git outside the sandbox runs nothing that the command wrote. In a git directory that
//! this run made, the command may therefore have sample hooks, which git never runs, and the files that
//! [`super::git_files`] writes for it. A policy's own rules on those files hold as they are written.

use std::os::fd::AsFd;

use polc_core::pattern::path;
use rustix::fs::{AtFlags, CWD, StatxFlags};

use super::lookup::{Entry, Names};
use super::state::{Identity, Supervisor};
use crate::names::on_disk;
use crate::system::locked;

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
    fn identity_if_git_file(&self, entry: &Entry) -> Option<Identity> {
        let real = &entry.names.real;
        let is_of_git =
            real.ends_with("/.git") || is_work_trees_directory(real) || self.restriction_behind_lock(real).is_some();
        is_of_git.then(|| identity(&entry.directory, &entry.leaf))?
    }

    /// Records an entry that has just been created, if it is a `.git`, a work tree's directory or a protected lock.
    pub(super) fn track_if_git_file(&self, entry: &Entry) {
        if let Some(identity) = self.identity_if_git_file(entry) {
            locked(&self.created_git_files).insert(identity, entry.names.real.clone());
        }
    }

    /// Removes an entry, or moves a lock away, and forgets its identity. Not every file system has birth times, so the
    /// identity could be reused.
    pub(super) fn remove_and_untrack(
        &self,
        entry: &Entry,
        remove: impl FnOnce() -> super::Result<()>,
    ) -> super::Result<()> {
        let identity = self.identity_if_git_file(entry);
        remove()?;
        if let Some(identity) = identity {
            locked(&self.created_git_files).remove(&identity);
        }
        Ok(())
    }

    pub(super) fn has_made(&self, real: &str) -> bool {
        let made = locked(&self.created_git_files);
        !made.is_empty() && identity(CWD, &on_disk(real)).is_some_and(|identity| made.contains_key(&identity))
    }

    /// The directories in `.git/worktrees` that this run made.
    pub(super) fn new_work_trees(&self) -> Vec<String> {
        locked(&self.created_git_files).values().filter(|real| is_work_trees_directory(real)).cloned().collect()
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

    /// Whether this is a part of a new repository that the command may give any content.
    pub(super) fn is_open_part(&self, names: &Names) -> bool {
        matches!(self.part_of_new_repository(names), Some(Part::SampleHook | Part::BackLink))
    }
}
