//! The calls that make, remove and move names.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use polc_core::policy::Verb;
use rustix::fs::{AtFlags, Dir, FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::caller::{At, Caller, Named};
use super::git_files::is_lock;
use super::repositories::Part;
use super::resolving::{Entry, Names, kind};
use super::{Answer, Cause, Result, Supervisor};
use crate::names::{on_disk, spell};

fn done(result: Result<()>) -> Result<Answer> {
    result.map(|()| Answer::Done)
}

impl Caller<'_> {
    fn entry_at(&self, at: At) -> Result<Entry> {
        self.entry(at.directory, &self.path(at)?)
    }

    /// A name that is free. `mkdir -p` counts on EEXIST, also where it may not write.
    fn vacancy(&self, at: At) -> Result<Entry> {
        Some(self.entry_at(at)?).filter(|entry| entry.found.is_none()).ok_or(Errno::EXIST)
    }

    pub fn make_directory(&self, at: At, mode: u32) -> Result<Answer> {
        let (supervisor, _held) = (self.supervisor, self.supervisor.hold_names());
        let entry = self.vacancy(at)?;
        let is_for_hooks = supervisor.part_of_new_repository(&entry.names) == Some(Part::Hooks);
        supervisor.require(Verb::Write, &entry.names, is_for_hooks)?;
        rustix::fs::mkdirat(&entry.directory, &entry.leaf, self.mode_in(&entry.directory, mode)?)?;
        supervisor.note_if_of_git(&entry);
        Ok(Answer::Done)
    }

    pub fn make_node(&self, at: At, mode: u32) -> Result<Answer> {
        let node = match mode & libc::S_IFMT {
            0 | libc::S_IFREG => FileType::RegularFile,
            libc::S_IFIFO | libc::S_IFSOCK => FileType::from_raw_mode(mode),
            // A new device would open a disk or a terminal that no rule names.
            libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => return Err(Errno::PERM),
            _ => return Err(Errno::INVAL),
        };
        let _held = self.supervisor.hold_names();
        let entry = self.vacancy(at)?;
        self.supervisor.require(Verb::Write, &entry.names, false)?;
        self.supervisor.keep_git_content(&entry.names, node)?;
        done(rustix::fs::mknodat(&entry.directory, &entry.leaf, node, self.mode_in(&entry.directory, mode)?, 0))
    }

    pub fn make_symbolic_link(&self, text: u64, at: At) -> Result<Answer> {
        let (text, _held) = (self.text(text)?, self.supervisor.hold_names());
        let entry = self.vacancy(at)?;
        self.supervisor.require(Verb::Write, &entry.names, false)?;
        self.supervisor.may_hold(FileType::Symlink, &entry.names)?;
        done(rustix::fs::symlinkat(text, &entry.directory, &entry.leaf))
    }

    pub fn make_hard_link(&self, from: At, to: At, flags: i32) -> Result<Answer> {
        if flags & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        }
        let (follows, may_be_empty) = (flags & libc::AT_SYMLINK_FOLLOW != 0, flags & libc::AT_EMPTY_PATH != 0);
        let (supervisor, _held) = (self.supervisor, self.supervisor.hold_names());
        let (source, entry) = (self.object(Named::Path { at: from, follows, may_be_empty })?, self.vacancy(to)?);
        supervisor.require(Verb::Write, &entry.names, false)?;
        supervisor.may_hold(kind(&source.found), &entry.names)?;

        // Two names of one file must have the same rights to its content. On EXDEV, programs copy.
        let names = source.names.as_ref().ok_or(Errno::XDEV)?;
        let (old, new) = (supervisor.decide(names), supervisor.decide(&entry.names).allowed());
        if let Some(verb) =
            [Verb::Read, Verb::Write].into_iter().find(|verb| old.allowed().has(*verb) != new.has(*verb))
        {
            if let Some(subject) = old.restriction(verb) {
                supervisor.refuse(verb, names, Cause::Restricted(subject));
            }
            return Err(Errno::XDEV);
        }
        supervisor.keep_git_content(names, kind(&source.found))?;
        supervisor.keep_git_content(&entry.names, kind(&source.found))?;
        let (descriptors, number) = supervisor.anchors.through(&source.handle);
        done(rustix::fs::linkat(descriptors, number, &entry.directory, &entry.leaf, AtFlags::SYMLINK_FOLLOW))
    }

    pub fn remove(&self, at: At, flags: u32) -> Result<Answer> {
        let (supervisor, path) = (self.supervisor, self.path(at)?);
        // Another thread must not remove the command's own lock meanwhile, or this would remove the next one's.
        let _held = if is_lock(&path) {
            (None, Some(supervisor.hold_names_alone()))
        } else {
            (Some(supervisor.hold_names()), None)
        };
        let entry = self.entry(at.directory, &path)?;
        if entry.is_dot() && flags == AtFlags::REMOVEDIR.bits() && path.trim_end_matches('/').ends_with("..") {
            return Err(Errno::NOTEMPTY);
        }
        supervisor.may_remove(&entry)?;
        let flags = AtFlags::from_bits_retain(flags);
        done(supervisor.forgetting(&entry, || rustix::fs::unlinkat(&entry.directory, &entry.leaf, flags)))
    }

    pub fn rename(&self, from: At, to: At, flags: u32) -> Result<Answer> {
        let flags = RenameFlags::from_bits_retain(flags);
        if ![RenameFlags::empty(), RenameFlags::NOREPLACE, RenameFlags::EXCHANGE].contains(&flags) {
            return Err(Errno::INVAL);
        }
        let paths = (self.path(from)?, self.path(to)?);
        let (supervisor, _held) = (self.supervisor, self.supervisor.hold_names_alone());
        let (from, to) = (self.entry(from.directory, &paths.0)?, self.entry(to.directory, &paths.1)?);
        // The kernel gives these before it asks for any permission.
        if flags == RenameFlags::NOREPLACE
            && !from.is_dot()
            && (to.is_dot() || from.found.is_some() && to.found.is_some())
        {
            return Err(Errno::EXIST);
        }
        if from.is_dot() || to.is_dot() {
            return Err(Errno::BUSY);
        }
        if let Some(installed) = flags.is_empty().then(|| supervisor.install_git_config(&from, &to)).flatten() {
            return done(installed);
        }
        supervisor.may_move(&from, &to)?;
        if flags == RenameFlags::EXCHANGE {
            supervisor.may_move(&to, &from)?;
        } else if to.found.is_some() {
            supervisor.may_remove(&to)?;
        }
        // Network and FUSE file systems may know no flags.
        let rename = || match flags.is_empty() {
            true => rustix::fs::renameat(&from.directory, &from.leaf, &to.directory, &to.leaf),
            false => rustix::fs::renameat_with(&from.directory, &from.leaf, &to.directory, &to.leaf, flags),
        };
        done(if is_lock(&from.names.real) { supervisor.forgetting(&from, rename) } else { rename() })
    }
}

impl Supervisor {
    pub(super) fn may_remove(&self, entry: &Entry) -> Result<()> {
        entry.found.ok_or(Errno::NOENT)?;
        self.require(Verb::Delete, &entry.names, self.part_of_new_repository(&entry.names).is_some())?;
        self.keep_others_lock(Verb::Delete, &entry.names)
    }

    /// A link may not stand for a directory above a protected name.
    fn may_hold(&self, what: FileType, names: &Names) -> Result<()> {
        match (what == FileType::Symlink).then(|| self.restriction_through(names)).flatten() {
            Some(subject) => Err(self.refuse(Verb::Write, names, Cause::LeadsToRestricted(subject))),
            None => Ok(()),
        }
    }

    /// A move deletes each old name and writes each new one, and makes nothing readable.
    fn may_move(&self, from: &Entry, to: &Entry) -> Result<()> {
        self.may_remove(from)?;
        let what = kind(&from.found.ok_or(Errno::NOENT)?);
        self.may_arrive(what, &from.names, &to.names, false)?;
        self.keep_git_content(&to.names, what)?;

        // A repository that the run made may move as a whole, if its `.git` keeps that name and it comes from
        // where its settings were checked.
        let kept =
            if to.names.real.ends_with("/.git") { from.names.real.trim_end_matches("/.git") } else { &from.names.real };
        let is_with_repository = |names: &Names| {
            self.part_of_new_repository(names).is_some()
                && names.real[kept.len()..].contains("/.git/")
                && self.is_restricted(names)
        };
        let mut directories =
            Vec::from_iter((what == FileType::Directory).then(|| (from.names.clone(), to.names.clone())));
        while let Some((old, new)) = directories.pop() {
            if !self.varies_within(&old.real) && !self.varies_within(&new.real) {
                continue;
            }
            for (name, what) in self.list(&old.real)? {
                let (old, new) = (old.child(&name), new.child(&name));
                self.require(Verb::Delete, &old, is_with_repository(&old))?;
                self.may_carry_git_file(&old, &new, what)?;
                self.may_arrive(what, &old, &new, is_with_repository(&old))?;
                if what == FileType::Directory {
                    directories.push((old, new));
                }
            }
        }
        Ok(())
    }

    fn may_arrive(&self, what: FileType, old: &Names, new: &Names, is_with_repository: bool) -> Result<()> {
        self.require(Verb::Write, new, is_with_repository)?;
        self.may_hold(what, new)?;
        let before = self.decide(old);
        if before.allowed().has(Verb::Read) || !self.decide(new).allowed().has(Verb::Read) {
            return Ok(());
        }
        Err(self.refuse(Verb::Read, old, before.restriction(Verb::Read).map_or(Cause::NoGrant, Cause::Restricted)))
    }

    /// EXDEV if it cannot be listed, on which `mv` moves what it can by copying.
    fn list(&self, real: &str) -> Result<Vec<(String, FileType)>> {
        let directory = self.anchors.open_directory(real, OFlags::RDONLY).map_err(|_| Errno::XDEV)?;
        let mut entries = Vec::new();
        for entry in Dir::read_from(&directory)? {
            let entry = entry?;
            let name = spell(OsString::from_vec(entry.file_name().to_bytes().into()));
            let what = match entry.file_type() {
                _ if name == "." || name == ".." => continue,
                FileType::Unknown => {
                    kind(&rustix::fs::statat(&directory, &*on_disk(&name), AtFlags::SYMLINK_NOFOLLOW)?)
                }
                known => known,
            };
            entries.push((name, what));
        }
        Ok(entries)
    }
}
