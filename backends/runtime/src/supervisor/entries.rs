//! The calls that make, remove and move names.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use polc_core::policy::Verb;
use rustix::fs::{AtFlags, Dir, FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::answer::{Answer, Cause, Result};
use super::caller::{At, Caller, Named};
use super::git_files::is_lock;
use super::lookup::{Entry, Names, kind};
use super::repositories::Part;
use super::state::Supervisor;
use crate::names::{encode_name, on_disk};

fn done(result: Result<()>) -> Result<Answer> {
    result.map(|()| Answer::Done)
}

impl Caller<'_> {
    fn entry_at(&self, at: At) -> Result<Entry> {
        self.entry(at.directory, &self.path(at)?)
    }

    /// An entry that does not exist yet. `mkdir -p` relies on EEXIST, also where it may not write.
    fn vacant_entry(&self, at: At) -> Result<Entry> {
        Some(self.entry_at(at)?).filter(|entry| entry.found.is_none()).ok_or(Errno::EXIST)
    }

    pub(crate) fn make_directory(&self, at: At, mode: u32) -> Result<Answer> {
        let (supervisor, _guard) = (self.supervisor, self.supervisor.lock_names_shared());
        let entry = self.vacant_entry(at)?;
        let is_for_hooks = supervisor.part_of_new_repository(&entry.names) == Some(Part::Hooks);
        supervisor.require(Verb::Write, &entry.names, is_for_hooks)?;
        rustix::fs::mkdirat(&entry.directory, &entry.leaf, self.mode_in(&entry.directory, mode)?)?;
        supervisor.track_if_git_file(&entry);
        Ok(Answer::Done)
    }

    pub(crate) fn make_node(&self, at: At, mode: u32) -> Result<Answer> {
        let node = match mode & libc::S_IFMT {
            0 | libc::S_IFREG => FileType::RegularFile,
            libc::S_IFIFO | libc::S_IFSOCK => FileType::from_raw_mode(mode),
            // A new device would open a disk or a terminal that no rule names.
            libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => return Err(Errno::PERM),
            _ => return Err(Errno::INVAL),
        };
        let _guard = self.supervisor.lock_names_shared();
        let entry = self.vacant_entry(at)?;
        self.supervisor.require(Verb::Write, &entry.names, false)?;
        self.supervisor.refuse_git_content(&entry.names, node)?;
        done(rustix::fs::mknodat(&entry.directory, &entry.leaf, node, self.mode_in(&entry.directory, mode)?, 0))
    }

    pub(crate) fn make_symbolic_link(&self, text: u64, at: At) -> Result<Answer> {
        let (text, _guard) = (self.text(text)?, self.supervisor.lock_names_shared());
        let entry = self.vacant_entry(at)?;
        self.supervisor.require(Verb::Write, &entry.names, false)?;
        self.supervisor.check_link_location(FileType::Symlink, &entry.names)?;
        done(rustix::fs::symlinkat(text, &entry.directory, &entry.leaf))
    }

    pub(crate) fn make_hard_link(&self, from: At, to: At, flags: i32) -> Result<Answer> {
        if flags & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        }
        let (follows, may_be_empty) = (flags & libc::AT_SYMLINK_FOLLOW != 0, flags & libc::AT_EMPTY_PATH != 0);
        let (supervisor, _guard) = (self.supervisor, self.supervisor.lock_names_shared());
        let (source, entry) = (self.object(Named::Path { at: from, follows, may_be_empty })?, self.vacant_entry(to)?);
        supervisor.require(Verb::Write, &entry.names, false)?;
        supervisor.check_link_location(kind(&source.found), &entry.names)?;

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
        supervisor.refuse_git_content(names, kind(&source.found))?;
        supervisor.refuse_git_content(&entry.names, kind(&source.found))?;
        let (descriptors, number) = supervisor.anchors.through(&source.handle);
        done(rustix::fs::linkat(descriptors, number, &entry.directory, &entry.leaf, AtFlags::SYMLINK_FOLLOW))
    }

    pub fn remove(&self, at: At, flags: u32) -> Result<Answer> {
        let (supervisor, path) = (self.supervisor, self.path(at)?);
        // Another thread must not remove the command's own lock file meanwhile, or this call would remove the next
        // holder's.
        let _guard = if is_lock(&path) {
            (None, Some(supervisor.lock_names_exclusive()))
        } else {
            (Some(supervisor.lock_names_shared()), None)
        };
        let entry = self.entry(at.directory, &path)?;
        if entry.is_dot() && flags == AtFlags::REMOVEDIR.bits() && path.trim_end_matches('/').ends_with("..") {
            return Err(Errno::NOTEMPTY);
        }
        supervisor.check_removal(&entry)?;
        let flags = AtFlags::from_bits_retain(flags);
        done(supervisor.remove_and_untrack(&entry, || rustix::fs::unlinkat(&entry.directory, &entry.leaf, flags)))
    }

    pub fn rename(&self, from: At, to: At, flags: u32) -> Result<Answer> {
        let flags = RenameFlags::from_bits_retain(flags);
        if ![RenameFlags::empty(), RenameFlags::NOREPLACE, RenameFlags::EXCHANGE].contains(&flags) {
            return Err(Errno::INVAL);
        }
        let paths = (self.path(from)?, self.path(to)?);
        let (supervisor, _guard) = (self.supervisor, self.supervisor.lock_names_exclusive());
        let (from, to) = (self.entry(from.directory, &paths.0)?, self.entry(to.directory, &paths.1)?);
        // The kernel returns these errors before it checks any permission.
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
        supervisor.check_move(&from, &to)?;
        if flags == RenameFlags::EXCHANGE {
            supervisor.check_move(&to, &from)?;
        } else if to.found.is_some() {
            supervisor.check_removal(&to)?;
        }
        // Network and FUSE file systems may know no flags.
        let rename = || match flags.is_empty() {
            true => rustix::fs::renameat(&from.directory, &from.leaf, &to.directory, &to.leaf),
            false => rustix::fs::renameat_with(&from.directory, &from.leaf, &to.directory, &to.leaf, flags),
        };
        done(if is_lock(&from.names.real) { supervisor.remove_and_untrack(&from, rename) } else { rename() })
    }
}

impl Supervisor {
    pub(super) fn check_removal(&self, entry: &Entry) -> Result<()> {
        entry.found.ok_or(Errno::NOENT)?;
        self.require(Verb::Delete, &entry.names, self.part_of_new_repository(&entry.names).is_some())?;
        self.refuse_foreign_lock(Verb::Delete, &entry.names)
    }

    /// A link may not stand for a directory above a protected name.
    fn check_link_location(&self, file_type: FileType, names: &Names) -> Result<()> {
        match (file_type == FileType::Symlink).then(|| self.restriction_through(names)).flatten() {
            Some(subject) => Err(self.refuse(Verb::Write, names, Cause::LeadsToRestricted(subject))),
            None => Ok(()),
        }
    }

    /// A move deletes each old name and writes each new one, and makes nothing readable.
    fn check_move(&self, from: &Entry, to: &Entry) -> Result<()> {
        self.check_removal(from)?;
        let file_type = kind(&from.found.ok_or(Errno::NOENT)?);
        self.check_moved_entry(file_type, &from.names, &to.names, false)?;
        self.refuse_git_content(&to.names, file_type)?;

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
            Vec::from_iter((file_type == FileType::Directory).then(|| (from.names.clone(), to.names.clone())));
        while let Some((old, new)) = directories.pop() {
            if !self.varies_within(&old.real) && !self.varies_within(&new.real) {
                continue;
            }
            for (name, file_type) in self.list(&old.real)? {
                let (old, new) = (old.child(&name), new.child(&name));
                self.require(Verb::Delete, &old, is_with_repository(&old))?;
                self.check_moved_git_file(&old, &new, file_type)?;
                self.check_moved_entry(file_type, &old, &new, is_with_repository(&old))?;
                if file_type == FileType::Directory {
                    directories.push((old, new));
                }
            }
        }
        Ok(())
    }

    fn check_moved_entry(&self, file_type: FileType, old: &Names, new: &Names, is_with_repository: bool) -> Result<()> {
        let after = self.decide(new);
        let is_readable_after = after.allowed().has(Verb::Read);
        self.require_of(&self.exempt_new_repository(after, is_with_repository), Verb::Write, new)?;
        self.check_link_location(file_type, new)?;
        let before = self.decide(old);
        if before.allowed().has(Verb::Read) || !is_readable_after {
            return Ok(());
        }
        Err(self.refuse(Verb::Read, old, before.restriction(Verb::Read).map_or(Cause::NoGrant, Cause::Restricted)))
    }

    /// Lists a directory. The error is EXDEV if the directory cannot be opened, on which `mv` moves what it can by
    /// copying.
    fn list(&self, real: &str) -> Result<Vec<(String, FileType)>> {
        let directory = self.anchors.open_directory(real, OFlags::RDONLY).map_err(|_| Errno::XDEV)?;
        let mut entries = Vec::new();
        for entry in Dir::read_from(&directory)? {
            let entry = entry?;
            let name = encode_name(OsString::from_vec(entry.file_name().to_bytes().into()));
            let file_type = match entry.file_type() {
                _ if name == "." || name == ".." => continue,
                FileType::Unknown => {
                    kind(&rustix::fs::statat(&directory, &*on_disk(&name), AtFlags::SYMLINK_NOFOLLOW)?)
                }
                known => known,
            };
            entries.push((name, file_type));
        }
        Ok(entries)
    }
}
