//! Lets `git init` and `git clone` work under `std/protect/git`, which denies the very files that they write.
//!
//! That preset is there so that git outside the sandbox runs nothing that the command wrote. In a `.git` directory that
//! this run made, the command may therefore have sample hooks, which git never runs, and a `config` that the supervisor has
//! read and written itself. A policy's own rules on those files hold as they are written.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use polc_lang::policy::Verb;
use polc_lang::text::shorten;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, StatxFlags};
use rustix::io::Errno;

use super::resolving::{Entry, Names, kind, open_in};
use super::{Cause, Result, Supervisor, errno, git_config};
use crate::names::on_disk;
use crate::system::locked;

const LONGEST_CONFIG: u64 = 1 << 20;

/// The device, the inode, and the time of birth, since an inode's number is used again.
type Identity = (u32, u32, u64, i64, u32);

/// Each `.git` that this run made.
#[derive(Default)]
pub struct Made(Mutex<HashSet<Identity>>);

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Config,
    Hooks,
    SampleHook,
}

fn identity(directory: impl AsFd, path: &std::path::Path) -> Option<Identity> {
    let it = rustix::fs::statx(directory, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::INO | StatxFlags::BTIME).ok()?;
    Some((it.stx_dev_major, it.stx_dev_minor, it.stx_ino, it.stx_btime.tv_sec, it.stx_btime.tv_nsec))
}

impl Supervisor {
    /// For an entry that has just been made.
    pub(super) fn note_if_repository(&self, entry: &Entry) {
        if entry.names.real.ends_with("/.git") {
            locked(&self.repositories.0).extend(identity(&entry.directory, &entry.leaf));
        }
    }

    fn has_made(&self, real: &str) -> bool {
        let made = locked(&self.repositories.0);
        !made.is_empty() && identity(CWD, &on_disk(real)).is_some_and(|identity| made.contains(&identity))
    }

    pub(super) fn part_of_new_repository(&self, names: &Names) -> Option<Part> {
        let (above, inside) = names.real.rsplit_once("/.git/")?;
        let part = match inside.split_once('/') {
            None if inside == "config" => Part::Config,
            None if inside == "hooks" => Part::Hooks,
            Some(("hooks", name)) if name.ends_with(".sample") && !name.contains('/') => Part::SampleHook,
            _ => return None,
        };
        // A repository within another's hooks or modules is a part of that one.
        (!above.contains("/.git/") && self.has_made(&format!("{above}/.git"))).then_some(part)
    }

    pub(super) fn is_sample_hook(&self, names: &Names) -> bool {
        self.part_of_new_repository(names) == Some(Part::SampleHook)
    }

    pub(super) fn is_protected_config_of_new_repository(&self, names: &Names) -> bool {
        self.part_of_new_repository(names) == Some(Part::Config) && !self.decide(names).allowed().has(Verb::Write)
    }

    /// The `.git` of a linked work tree or a submodule is a file or a link that says where its `config` is, so it is protected
    /// like that.
    pub(super) fn keep_git_file(&self, verb: Verb, names: &Names, found: &Stat) -> Result<()> {
        let is_named_so = names.real.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
        if !is_named_so || kind(found) == FileType::Directory || self.has_made(&names.real) {
            return Ok(());
        }
        let restriction = self.decide(&names.child("config")).restriction(Verb::Write);
        restriction.map_or(Ok(()), |subject| Err(self.refuse(verb, names, Cause::LeadsToRestricted(subject))))
    }

    /// libgit2 creates `config` empty, after the directories, before it sets anything. Nothing can be written through the
    /// descriptor that this gives.
    pub(super) fn create_empty_git_config(&self, entry: &Entry, mode: Mode) -> Result<Option<OwnedFd>> {
        let has_objects = || rustix::fs::statat(&entry.directory, "objects", AtFlags::SYMLINK_NOFOLLOW).is_ok();
        if !self.is_protected_config_of_new_repository(&entry.names) || !has_objects() {
            return Ok(None);
        }
        self.require(Verb::Write, &entry.names, true)?;
        open_in(&entry.directory, &entry.leaf, OFlags::RDONLY | OFlags::CREATE | OFlags::EXCL, mode).map(Some)
    }

    /// git renames `config.lock` over `config`. The command may still have that file open, so a copy takes its place.
    pub(super) fn install_git_config(&self, lock: &Entry, config: &Entry) -> Result<()> {
        let found = lock.found.ok_or(Errno::NOENT)?;
        self.require(Verb::Write, &config.names, kind(&found) == FileType::RegularFile)?;
        for verb in [Verb::Read, Verb::Write, Verb::Delete] {
            self.require(verb, &lock.names, false)?;
        }
        let (file, mut text) = (open_in(&lock.directory, &lock.leaf, OFlags::NONBLOCK, Mode::empty())?, String::new());
        File::from(file).take(LONGEST_CONFIG).read_to_string(&mut text).map_err(|_| Errno::ACCESS)?;
        if text.len() as u64 == LONGEST_CONFIG {
            return Err(Errno::FBIG);
        }
        if let Some(setting) = git_config::first_unknown_setting(&text) {
            return Err(self.refuse(Verb::Write, &config.names, Cause::GitSetting(shorten(&setting, 100))));
        }
        rustix::fs::unlinkat(&lock.directory, &lock.leaf, AtFlags::empty())?;
        let (flags, mode) =
            (OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::from_bits_retain(found.st_mode & 0o777));
        File::from(open_in(&lock.directory, &lock.leaf, flags, mode)?).write_all(text.as_bytes()).map_err(errno)?;
        rustix::fs::renameat(&lock.directory, &lock.leaf, &config.directory, &config.leaf)
    }
}
