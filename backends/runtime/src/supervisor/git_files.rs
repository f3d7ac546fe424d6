//! The files that choose what a protected git configuration is: the lock that git renames over it, a `.git` that is a
//! file, and a work tree's `commondir`. The command never writes what git outside would read from them. Where git in
//! the sandbox needs one, the supervisor writes it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::text::shorten;
use polc_targets::subject::Subject;
use rustix::fs::{AtFlags, CWD, FileType, MemfdFlags, Mode, OFlags};
use rustix::io::Errno;

use super::answer::{Cause, Result, errno};
use super::lookup::{Entry, Names, kind, open_in};
use super::repositories::Part;
use super::state::Supervisor;
use super::{git_config, git_tracking};
use crate::names::{self, on_disk};

const MAX_FILE_BYTES: u64 = 1 << 20;
const LOCK: &str = ".lock";

/// Strips a suffix in any case, for the file systems that ignore case.
fn without_suffix<'p>(path: &'p str, suffix: &str) -> Option<&'p str> {
    let (start, end) = path.split_at_checked(path.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(start)
}

pub(crate) fn is_lock(path: &str) -> bool {
    without_suffix(path, LOCK).is_some()
}

fn read(file: Result<OwnedFd>) -> Result<String> {
    let mut text = String::new();
    File::from(file?).take(MAX_FILE_BYTES).read_to_string(&mut text).map_err(|_| Errno::ACCESS)?;
    if text.len() as u64 == MAX_FILE_BYTES { Err(Errno::FBIG) } else { Ok(text) }
}

fn open(entry: &Entry, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    open_in(&entry.directory, &entry.leaf, flags | OFlags::NONBLOCK, mode)
}

fn write(entry: &Entry, flags: OFlags, mode: Mode, content: &[u8]) -> Result<()> {
    File::from(open(entry, OFlags::WRONLY | OFlags::CREATE | flags, mode)?).write_all(content).map_err(errno)
}

impl Supervisor {
    /// The statement that protects the file over which git would rename this one.
    pub(super) fn restriction_behind_lock(&self, real: &str) -> Option<Subject> {
        let locked = without_suffix(real, LOCK)?;
        let is_config = without_suffix(locked, "/config").is_some();
        let decision = self.decide(&Names::of(locked.to_owned(), Vec::new()));
        decision.restrictions_of(Verb::Write).find(|subject| is_config || self.rules.git_statements.contains(subject))
    }

    /// The statement that protects the configuration for which a `.git` file stands.
    fn restriction_behind_git_file(&self, names: &Names, file_type: FileType) -> Option<Subject> {
        without_suffix(&names.real, "/.git").filter(|_| file_type != FileType::Directory)?;
        self.decide(&names.child("config")).restriction(Verb::Write)
    }

    fn refuse_for(&self, restriction: Option<Subject>, verb: Verb, names: &Names) -> Result<()> {
        restriction.map_or(Ok(()), |subject| Err(self.refuse(verb, names, Cause::LeadsToRestricted(subject))))
    }

    /// Refuses to give content to a protected lock or `.git` file. A lock is written only through the descriptor that
    /// created it, since its name may belong to another git's lock a moment later.
    pub(super) fn refuse_git_content(&self, names: &Names, file_type: FileType) -> Result<()> {
        let restriction =
            self.restriction_behind_lock(&names.real).or_else(|| self.restriction_behind_git_file(names, file_type));
        self.refuse_for(restriction, Verb::Write, names)
    }

    /// Refuses any change to a lock that the run did not make.
    pub(super) fn refuse_foreign_lock(&self, verb: Verb, names: &Names) -> Result<()> {
        self.refuse_for(self.restriction_behind_lock(&names.real).filter(|_| !self.has_made(&names.real)), verb, names)
    }

    /// Checks an entry of a directory that moves. A `.git` file from before the run may hold a relative path, which
    /// would then lead elsewhere, and one from an unprotected directory may hold anything.
    pub(super) fn check_moved_git_file(&self, old: &Names, new: &Names, file_type: FileType) -> Result<()> {
        match self.restriction_behind_git_file(old, file_type) {
            Some(_) if self.has_made(&old.real) => Ok(()),
            Some(subject) => self.refuse_for(Some(subject), Verb::Delete, old),
            None => self.refuse_git_content(new, file_type),
        }
    }

    /// Whether git outside would find only protected settings from a work tree's directory. A repository that the run
    /// made could be replaced by a link.
    fn is_of_protected_repository(&self, directory: &str) -> bool {
        let repository = path::join(directory, "../..");
        let files = [(directory, "commondir"), (directory, "config"), (&repository, "config"), (&repository, "hooks")];
        let is_protected = |(above, name)| self.is_restricted(&Names::of(path::child(above, name), Vec::new()));
        !self.has_made(&repository) && files.into_iter().all(is_protected)
    }

    /// The new work tree whose `gitdir` names this `.git` file. git writes that first.
    fn work_tree_of(&self, git_file: &str) -> Option<String> {
        self.new_work_trees().into_iter().find(|directory| {
            let named =
                read(open_in(CWD, &on_disk(&path::child(directory, "gitdir")), OFlags::NONBLOCK, Mode::empty()));
            named.is_ok_and(|named| path::join(directory, named.trim_end_matches('\n')) == git_file)
                && self.has_made(directory)
                && self.is_of_protected_repository(directory)
        })
    }

    /// The descriptor that the command gets instead of a protected git file that it opens for writing. `None` for any
    /// other file. `mode` is used if the file is created.
    pub(super) fn open_git_file(&self, entry: &Entry, flags: OFlags, mode: Mode) -> Result<Option<OwnedFd>> {
        let (names, file_type) = (&entry.names, entry.found.as_ref().map_or(FileType::RegularFile, kind));
        let (part, behind) = (self.part_of_new_repository(names), self.restriction_behind_git_file(names, file_type));
        let is_protected = || self.is_restricted(names);
        let has = |name| rustix::fs::statat(&entry.directory, name, AtFlags::SYMLINK_NOFOLLOW).is_ok();
        let (is_empty, replaces) = (entry.found.is_none_or(|found| found.st_size == 0), flags.contains(OFlags::TRUNC));
        let content = match part {
            _ if file_type != FileType::RegularFile => return Ok(None),
            // libgit2 creates an empty `config`, between the directories and `HEAD`, before it sets anything.
            Some(Part::Config) if is_empty && replaces && has("objects") && !has("HEAD") && is_protected() => None,
            Some(Part::CommonDirectory) if replaces && is_protected() => Some("../..\n".to_owned()),
            _ if behind.is_none() => return Ok(None),
            // An empty `.git` file only keeps git from looking further up.
            _ if is_empty && !flags.intersects(OFlags::TRUNC | OFlags::EXCL) => None,
            _ => {
                match self.work_tree_of(&names.real).filter(|_| replaces && (is_empty || self.has_made(&names.real))) {
                    Some(directory) => Some(format!("gitdir: {directory}\n")),
                    None => return self.refuse_for(behind, Verb::Write, names).map(|()| None),
                }
            }
        };
        self.require(Verb::Write, names, part.is_some())?;
        let file = match content {
            // The descriptor is read-only, so nothing can be written through it.
            None => {
                self.require(Verb::Read, names, false).and_then(|()| open(entry, OFlags::RDONLY | OFlags::CREATE, mode))
            }
            // What the command writes is discarded.
            Some(content) => write(entry, OFlags::TRUNC, mode, &names::bytes(&content))
                .and_then(|()| rustix::fs::memfd_create("discarded", MemfdFlags::CLOEXEC)),
        }?;
        if entry.found.is_none() {
            self.track_if_git_file(entry);
        }
        Ok(Some(file))
    }

    /// git renames `config.lock` over `config`. `None` if this is another kind of move, or the configuration is not
    /// protected.
    pub(super) fn install_git_config(&self, lock: &Entry, config: &Entry) -> Option<Result<()>> {
        let is_from_lock = lock.names.real.strip_suffix(LOCK) == Some(&config.names.real);
        let is_protected = is_from_lock && self.restriction_behind_lock(&lock.names.real).is_some();
        is_protected.then(|| self.replace_config(lock, config))
    }

    fn replace_config(&self, lock: &Entry, config: &Entry) -> Result<()> {
        let is_new = self.part_of_new_repository(&config.names) == Some(Part::Config);
        let found = lock.found.ok_or(Errno::NOENT)?;
        self.check_removal(lock)?;
        self.require(Verb::Read, &lock.names, false)?;
        let [new, old] = [lock, config].map(|entry| read(open(entry, OFlags::RDONLY, Mode::empty())));
        let remove_lock = || rustix::fs::unlinkat(&lock.directory, &lock.leaf, AtFlags::empty());
        // git rewrites the configuration even where nothing changes, as when a branch is renamed.
        if new.is_ok() && new == old && self.decide(&config.names).allowed().has(Verb::Read) {
            return self.remove_and_untrack(lock, remove_lock);
        }
        let (is_file, is_of_work_tree) =
            (kind(&found) == FileType::RegularFile, config.names.real.ends_with(".worktree"));
        // Of a repository from before the run, only what its branches track may change.
        let earlier = old.ok().zip(config.found).filter(|_| {
            !is_new && config.names.real.ends_with("/config") && self.decide(&config.names).allowed().has(Verb::Read)
        });
        self.require(Verb::Write, &config.names, is_file && (is_new || earlier.is_some()))?;
        self.require(Verb::Write, &lock.names, false)?;
        let text = new?;
        let refused = match &earlier {
            Some((old, _)) => git_tracking::first_other_change(old, &text).map(|setting| {
                let rule = self.decide(&config.names).restriction(Verb::Write).unwrap_or(Subject::Default);
                Cause::GitChange(rule, shorten(&setting, 100))
            }),
            None => {
                git_config::first_unknown_setting(&text, is_of_work_tree).map(|it| Cause::GitSetting(shorten(&it, 100)))
            }
        };
        if let Some(cause) = refused {
            return Err(self.refuse(Verb::Write, &config.names, cause));
        }
        let mode = earlier.map_or(found, |(_, found)| found).st_mode & 0o777;
        // The command may still have the lock open, so a copy takes its place.
        self.remove_and_untrack(lock, remove_lock)?;
        write(lock, OFlags::EXCL, Mode::from_bits_retain(mode), text.as_bytes())
            .and_then(|()| rustix::fs::renameat(&lock.directory, &lock.leaf, &config.directory, &config.leaf))
            .inspect_err(|errno| _ = (*errno != Errno::EXIST).then(remove_lock))
    }
}
