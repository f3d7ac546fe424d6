//! Performs `open` for a caller.

use std::os::fd::OwnedFd;

use nix::unistd::{Pid, getsid};
use polc_core::policy::Verb;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::answer::{Answer, Result, errno};
use super::caller::{At, Caller};
use super::lookup::{Entry, Object, is_at, is_planted, kind, open_in};
use super::resolver::{Follow, Resolved};

/// The flags that the kernel knows. `open` ignores the others, and `openat2` would refuse them.
const KNOWN: OFlags = OFlags::from_bits_retain(0o37_777_703);
/// How often a call starts over because its file came, went or became a link meanwhile.
const MAX_ATTEMPTS: usize = 100;
/// `/dev/tty`, which is another device for each session.
const CONTROLLING_TERMINAL: (u32, u32) = (5, 0);
const PSEUDO_TERMINALS: u32 = 136;

fn writes(flags: OFlags) -> bool {
    flags & OFlags::ACCMODE != OFlags::RDONLY || flags.contains(OFlags::TRUNC)
}

/// Writing comes first, since only that is reported where it lacks a grant.
fn verbs_of(flags: OFlags) -> impl Iterator<Item = Verb> {
    let reads = flags & OFlags::ACCMODE != OFlags::WRONLY;
    writes(flags).then_some(Verb::Write).into_iter().chain(reads.then_some(Verb::Read))
}

fn waits_for_other_end(found: FileType, flags: OFlags) -> bool {
    found == FileType::Fifo && !flags.contains(OFlags::NONBLOCK) && flags & OFlags::ACCMODE != OFlags::RDWR
}

/// The flags with which an existing file is opened. Where possible, the file is truncated only once the caller has the
/// descriptor.
pub(crate) fn for_existing(flags: OFlags) -> OFlags {
    let is_for_writing = flags & OFlags::ACCMODE == OFlags::WRONLY || flags & OFlags::ACCMODE == OFlags::RDWR;
    flags - OFlags::CREATE - if is_for_writing { OFlags::TRUNC } else { OFlags::empty() }
}

impl Caller<'_> {
    pub fn open(&self, at: At, flags: u32, mode: u32) -> Result<Answer> {
        self.watch_missing(Verb::Read, at, self.open_path(at, flags, mode))
    }

    fn open_path(&self, at: At, flags: u32, mode: u32) -> Result<Answer> {
        let (path, flags) = (self.path(at)?, (OFlags::from_bits_retain(flags) & KNOWN) | OFlags::NOCTTY);
        if flags.contains(OFlags::CREATE | OFlags::DIRECTORY) {
            return Err(Errno::INVAL);
        }
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let creates_with_slash = flags.contains(OFlags::CREATE) && path.ends_with('/');
        let follow = match flags {
            _ if is_exclusive || creates_with_slash => Follow::Never,
            _ if flags.contains(OFlags::NOFOLLOW) => Follow::BeforeSlash,
            _ => Follow::Always,
        };
        let mut attempts = 1..MAX_ATTEMPTS;
        loop {
            let guard = self.supervisor.lock_names_shared();
            let opened = match self.resolve(at.directory, &path, follow)? {
                Resolved::Entry(entry) if creates_with_slash && !entry.is_dot() => Err(Errno::ISDIR),
                Resolved::Descriptor(object) => {
                    // It may wait for a lease.
                    drop(guard);
                    return self.open_again(object, flags);
                }
                Resolved::Entry(entry) if flags.contains(OFlags::TMPFILE) => {
                    return self.open_unnamed(&entry, flags, mode);
                }
                Resolved::Entry(Entry { found: None, .. }) if !flags.contains(OFlags::CREATE) => {
                    return Err(Errno::NOENT);
                }
                Resolved::Entry(entry @ Entry { found: None, .. }) => self.create(&entry, flags, mode),
                Resolved::Entry(_) if is_exclusive => return Err(Errno::EXIST),
                Resolved::Entry(entry) => self.open_existing(entry, flags),
            };
            let has_changed = match opened {
                Err(Errno::EXIST) => !is_exclusive,
                Err(Errno::NOENT) => flags.contains(OFlags::CREATE),
                Err(Errno::LOOP) => follow == Follow::Always,
                _ => false,
            };
            if !has_changed || attempts.next().is_none() {
                return opened;
            }
        }
    }

    /// Installs the descriptor in the caller. This fails if the caller has no free descriptor, and has then truncated
    /// nothing.
    pub(crate) fn hand_over(&self, file: OwnedFd, flags: OFlags) -> Result<Answer> {
        let number =
            self.supervisor.listener.wait().add_file(self.id, &file, flags.contains(OFlags::CLOEXEC)).map_err(errno)?;
        if (flags - for_existing(flags)).contains(OFlags::TRUNC)
            && kind(&rustix::fs::fstat(&file)?) == FileType::RegularFile
        {
            rustix::fs::ftruncate(&file, 0)?;
        }
        Ok(Answer::Descriptor(number))
    }

    /// Where a directory has a default ACL, the kernel goes by that and not by the umask.
    pub(crate) fn mode_in(&self, directory: &OwnedFd, mode: u32) -> Result<Mode> {
        let (mode, through) = (mode & 0o7777, crate::kernel::path_of(directory));
        let masked = mode & !self.umask()?;
        let has_default_acl = || rustix::fs::getxattr(through, "system.posix_acl_default", &mut [0_u8; 0][..]).is_ok();
        Ok(Mode::from_bits_retain(if masked != mode && has_default_acl() { mode } else { masked }))
    }

    /// Creates a file. The error is EEXIST if a file has appeared meanwhile, since that file is not what was decided.
    fn create(&self, entry: &Entry, flags: OFlags, mode: u32) -> Result<Answer> {
        let (supervisor, mode) = (self.supervisor, self.mode_in(&entry.directory, mode)?);
        if let Some(file) = supervisor.open_git_file(entry, flags, mode)? {
            return self.hand_over(file, flags - OFlags::TRUNC);
        }
        for verb in verbs_of(flags | OFlags::TRUNC) {
            supervisor.require(verb, &entry.names, supervisor.is_open_part(&entry.names))?;
        }
        let file = open_in(&entry.directory, &entry.leaf, flags | OFlags::EXCL, mode)?;
        supervisor.track_if_git_file(entry);
        let made = flags.contains(OFlags::EXCL).then(|| rustix::fs::fstat(&file)).transpose()?;
        self.hand_over(file, flags - OFlags::TRUNC).inspect_err(|_| {
            // The file would be a lock that nobody holds. A file that others may have opened meanwhile stays.
            if made.is_some_and(|made| is_at(&entry.names.real, &made)) {
                _ = supervisor.remove_and_untrack(entry, || {
                    rustix::fs::unlinkat(&entry.directory, &entry.leaf, AtFlags::empty())
                });
            }
        })
    }

    /// `O_TMPFILE`. The kernel calls such a file `#` and its inode.
    fn open_unnamed(&self, directory: &Entry, flags: OFlags, mode: u32) -> Result<Answer> {
        let handle = open_in(&directory.directory, &directory.leaf, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?;
        // Its content is the caller's own until it is linked, and that is decided then.
        self.supervisor.require(Verb::Write, &directory.names.child("#"), false)?;
        self.hand_over(open_in(&handle, ".".as_ref(), flags, self.mode_in(&handle, mode)?)?, flags)
    }

    fn open_existing(&self, entry: Entry, flags: OFlags) -> Result<Answer> {
        let (supervisor, found) = (self.supervisor, entry.found.ok_or(Errno::NOENT)?);
        let file_type = kind(&found);
        // The kernel returns these errors before it checks any permission.
        match file_type {
            FileType::Directory if writes(flags) || flags.contains(OFlags::CREATE) => return Err(Errno::ISDIR),
            FileType::Directory => {}
            _ if flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
            FileType::Symlink => return Err(Errno::LOOP),
            _ if flags.contains(OFlags::CREATE) && is_planted(&entry.directory, &found)? => return Err(Errno::ACCESS),
            _ => {}
        }
        let device = (rustix::fs::major(found.st_rdev), rustix::fs::minor(found.st_rdev));
        if file_type == FileType::CharacterDevice
            && device == CONTROLLING_TERMINAL
            && let Some(own) = self.own_terminal()?
        {
            return self.open_existing(self.entry(libc::AT_FDCWD, &own)?, flags);
        }

        if writes(flags) {
            if let Some(file) =
                supervisor.open_git_file(&entry, flags, Mode::from_bits_retain(found.st_mode & 0o777))?
            {
                return self.hand_over(file, flags - OFlags::TRUNC);
            }
            supervisor.refuse_git_content(&entry.names, file_type)?;
        }
        let mut decision = supervisor.decide_for(&entry.names, writes(flags) && supervisor.is_open_part(&entry.names));
        decision.granted |= supervisor.rights_as_stream(&found);
        for verb in verbs_of(flags) {
            supervisor.require_of(&decision, verb, &entry.names)?;
        }
        if waits_for_other_end(file_type, flags) {
            return self.open_later(entry.into_object()?.handle, flags);
        }
        // This thread must not wait: not for a lease, nor for a FIFO that has taken the file's place.
        let avoids_blocking = file_type == FileType::RegularFile && !flags.contains(OFlags::NONBLOCK)
            || file_type == FileType::Directory && !flags.intersects(OFlags::NONBLOCK | OFlags::DIRECTORY);
        let nonblocking = if avoids_blocking { OFlags::NONBLOCK } else { OFlags::empty() };
        match open_in(&entry.directory, &entry.leaf, for_existing(flags) | nonblocking, Mode::empty()) {
            Err(Errno::AGAIN) if avoids_blocking => self.open_later(entry.into_object()?.handle, flags),
            Ok(file) if avoids_blocking => {
                rustix::fs::fcntl_setfl(&file, flags).and_then(|()| self.hand_over(file, flags))
            }
            opened => self.hand_over(opened?, flags),
        }
    }

    /// The path of the caller's controlling terminal, if that is another than the supervisor's.
    fn own_terminal(&self) -> Result<Option<String>> {
        let supervisors = Caller { thread: std::process::id() as i32, ..*self }.terminal()?;
        // One of the sandbox's own terminals can have the same number as one of the host's.
        let is_in_session = getsid(Some(Pid::from_raw(self.thread))) == getsid(None);
        match self.terminal()? {
            0 => Err(Errno::NXIO),
            own if own == supervisors && is_in_session => Ok(None),
            own if rustix::fs::major(own) == PSEUDO_TERMINALS => {
                Ok(Some(format!("/dev/pts/{}", rustix::fs::minor(own))))
            }
            _ => Err(Errno::NXIO),
        }
    }

    /// Opens a file that the caller names through /dev/fd or the like.
    fn open_again(&self, object: Object, flags: OFlags) -> Result<Answer> {
        if flags.contains(OFlags::TMPFILE) {
            return Err(Errno::OPNOTSUPP);
        }
        for verb in verbs_of(flags) {
            self.supervisor.require_of_object(verb, &object, false)?;
        }
        if let Some(names) = object.names.as_ref().filter(|_| writes(flags)) {
            self.supervisor.refuse_git_content(names, kind(&object.found))?;
        }
        if object.names.is_some() && waits_for_other_end(kind(&object.found), flags) {
            return self.open_later(object.handle, flags);
        }
        self.hand_over(self.supervisor.anchors.reopen(&object.handle, for_existing(flags))?, flags)
    }
}
