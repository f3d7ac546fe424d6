//! What `std/protect/git` needs beyond its names, so that git works in the sandbox and runs nothing of the command's outside.
//!
//! That preset denies the very files that `git init`, `git clone` and `git worktree add` write. In a `.git` directory that this
//! run made, the command may therefore have sample hooks, which git never runs, and a `config` that the supervisor has read and
//! written itself. A policy's own rules on those files hold as they are written.
//!
//! Two other kinds of file choose what a protected `config` is: a `.git` that is no directory, and the lock that git renames
//! over it. The command may change only those that it made.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::sync::Mutex;

use polc_lang::pattern::path;
use polc_lang::policy::Verb;
use polc_lang::text::shorten;
use polc_targets::ledger::Subject;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, StatxFlags};
use rustix::io::Errno;

use super::resolving::{Entry, Names, kind, open_in};
use super::{Cause, Result, Supervisor, errno, git_config};
use crate::names::on_disk;
use crate::system::locked;

const LONGEST_CONFIG: u64 = 1 << 20;

/// The device, the inode, and the time of birth, since an inode's number is used again.
type Identity = (u32, u32, u64, i64, u32);

/// Each `.git`, work tree's directory and lock of a configuration that this run made.
#[derive(Default)]
pub struct Made(Mutex<HashSet<Identity>>);

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Config,
    Hooks,
    SampleHook,
    /// The `commondir` or `gitdir` of a linked work tree.
    WorkTreeLink,
}

fn identity(directory: impl AsFd, path: &std::path::Path) -> Option<Identity> {
    let it = rustix::fs::statx(directory, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::INO | StatxFlags::BTIME).ok()?;
    Some((it.stx_dev_major, it.stx_dev_minor, it.stx_ino, it.stx_btime.tv_sec, it.stx_btime.tv_nsec))
}

fn last_name(real: &str) -> &str {
    real.rsplit('/').next().unwrap_or(real)
}

/// In any spelling, for the file systems that ignore case.
pub fn is_config_lock(path: &str) -> bool {
    ["config.lock", "config.worktree.lock"].iter().any(|name| last_name(path).eq_ignore_ascii_case(name))
}

fn read_config(entry: &Entry) -> Result<String> {
    let (file, mut text) = (open_in(&entry.directory, &entry.leaf, OFlags::NONBLOCK, Mode::empty())?, String::new());
    File::from(file).take(LONGEST_CONFIG).read_to_string(&mut text).map_err(|_| Errno::ACCESS)?;
    if text.len() as u64 == LONGEST_CONFIG { Err(Errno::FBIG) } else { Ok(text) }
}

impl Supervisor {
    /// For an entry that has just been made.
    pub(super) fn note_if_of_git(&self, entry: &Entry) {
        let real = &entry.names.real;
        if real.ends_with("/.git")
            || is_config_lock(real)
            || path::parent(real).is_some_and(|it| it.ends_with("/.git/worktrees"))
        {
            locked(&self.repositories.0).extend(identity(&entry.directory, &entry.leaf));
        }
    }

    /// For an entry that is about to go. An inode's number is soon used again, and not every file system tells the time of birth.
    pub(super) fn forget_lock(&self, entry: &Entry) {
        if let Some(identity) =
            is_config_lock(&entry.names.real).then(|| identity(&entry.directory, &entry.leaf)).flatten()
        {
            locked(&self.repositories.0).remove(&identity);
        }
    }

    fn has_made(&self, real: &str) -> bool {
        let made = locked(&self.repositories.0);
        !made.is_empty() && identity(CWD, &on_disk(real)).is_some_and(|identity| made.contains(&identity))
    }

    pub(super) fn part_of_new_repository(&self, names: &Names) -> Option<Part> {
        let (above, inside) = names.real.rsplit_once("/.git/")?;
        let (part, made) = match inside.split('/').collect::<Vec<_>>()[..] {
            ["config" | "config.worktree"] => (Part::Config, format!("{above}/.git")),
            ["hooks"] => (Part::Hooks, format!("{above}/.git")),
            ["hooks", name] if name.ends_with(".sample") => (Part::SampleHook, format!("{above}/.git")),
            ["worktrees", name, "commondir" | "gitdir"] => {
                (Part::WorkTreeLink, format!("{above}/.git/worktrees/{name}"))
            }
            _ => return None,
        };
        // A repository within another's hooks or modules is a part of that one.
        (!above.contains("/.git/") && self.has_made(&made)).then_some(part)
    }

    pub(super) fn may_create_in_new_repository(&self, names: &Names) -> bool {
        matches!(self.part_of_new_repository(names), Some(Part::SampleHook | Part::WorkTreeLink))
    }

    fn is_protected_config_of_new_repository(&self, names: &Names) -> bool {
        self.part_of_new_repository(names) == Some(Part::Config) && !self.decide(names).allowed().has(Verb::Write)
    }

    /// libgit2 creates `config` empty, between the directories and `HEAD`, before it sets anything.
    pub(super) fn is_empty_git_config(&self, entry: &Entry) -> bool {
        let has = |name| rustix::fs::statat(&entry.directory, name, AtFlags::SYMLINK_NOFOLLOW).is_ok();
        self.is_protected_config_of_new_repository(&entry.names) && has("objects") && !has("HEAD")
    }

    /// The statement that protects the configuration for which a `.git` file or a lock stands.
    fn restriction_behind(&self, names: &Names, what: FileType) -> Option<Subject> {
        let config = match &*names.real {
            real if is_config_lock(real) => Names::of(real[..real.len() - ".lock".len()].to_owned(), Vec::new()),
            real if last_name(real).eq_ignore_ascii_case(".git") && what != FileType::Directory => {
                names.child("config")
            }
            _ => return None,
        };
        self.decide(&config).restriction(Verb::Write)
    }

    /// Refuses a change to such a file, unless the run made it.
    pub(super) fn keep_for_git(&self, verb: Verb, names: &Names, what: FileType) -> Result<()> {
        let restriction = self.restriction_behind(names, what).filter(|_| !self.has_made(&names.real));
        restriction.map_or(Ok(()), |subject| Err(self.refuse(verb, names, Cause::LeadsToRestricted(subject))))
    }

    /// A lock is written only through the descriptor that made it. By the next moment, the name may be that of another git's.
    pub(super) fn keep_lock(&self, names: &Names) -> Result<()> {
        let restriction = is_config_lock(&names.real).then(|| self.restriction_behind(names, FileType::RegularFile));
        restriction
            .flatten()
            .map_or(Ok(()), |subject| Err(self.refuse(Verb::Write, names, Cause::LeadsToRestricted(subject))))
    }

    pub(super) fn keep_content_for_git(&self, names: &Names, what: FileType) -> Result<()> {
        self.keep_lock(names).and_then(|()| self.keep_for_git(Verb::Write, names, what))
    }

    /// git renames `config.lock` over `config`. `None` if this is another kind of move, or the configuration is not protected.
    pub(super) fn install_git_config(&self, lock: &Entry, config: &Entry) -> Option<Result<()>> {
        let is_new = self.is_protected_config_of_new_repository(&config.names);
        let is_from_lock =
            is_config_lock(&lock.names.real) && lock.names.real.strip_suffix(".lock") == Some(&config.names.real);
        let is_protected = || !self.decide(&config.names).allowed().has(Verb::Write);
        (is_new || is_from_lock && is_protected()).then(|| self.replace_config(lock, config, is_new))
    }

    fn replace_config(&self, lock: &Entry, config: &Entry, is_new: bool) -> Result<()> {
        let found = lock.found.ok_or(Errno::NOENT)?;
        self.may_remove(lock)?;
        self.require(Verb::Read, &lock.names, false)?;
        let text = read_config(lock)?;
        // git writes it anew even where nothing changes, as when a branch is renamed.
        let is_unchanged =
            self.decide(&config.names).allowed().has(Verb::Read) && read_config(config).as_ref() == Ok(&text);
        if !is_unchanged {
            self.require(Verb::Write, &config.names, is_new && kind(&found) == FileType::RegularFile)?;
            self.require(Verb::Write, &lock.names, false)?;
            if let Some(setting) = git_config::first_unknown_setting(&text) {
                return Err(self.refuse(Verb::Write, &config.names, Cause::GitSetting(shorten(&setting, 100))));
            }
        }
        self.forget_lock(lock);
        rustix::fs::unlinkat(&lock.directory, &lock.leaf, AtFlags::empty())?;
        if is_unchanged {
            return Ok(());
        }
        // The command may still have the lock open, so a copy takes its place.
        let (flags, mode) =
            (OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::from_bits_retain(found.st_mode & 0o777));
        File::from(open_in(&lock.directory, &lock.leaf, flags, mode)?).write_all(text.as_bytes()).map_err(errno)?;
        rustix::fs::renameat(&lock.directory, &lock.leaf, &config.directory, &config.leaf)
    }
}
