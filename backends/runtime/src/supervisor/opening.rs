//! `open`, for a caller.

use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use polc_lang::policy::Verb;
use polc_targets::files::Rights;
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;

use super::caller::{At, Caller};
use super::resolving::{Entry, Follow, Object, Resolved, kind, open_in};
use super::{Answer, Result, errno};
use crate::kernel::signals;

/// The flags that the kernel knows. `open` ignores the others, and `openat2` would refuse them.
const KNOWN: OFlags = OFlags::from_bits_retain(0o37_777_703);
/// The kernel turns it into EINTR, or starts the call again after the handler.
const ERESTARTSYS: i32 = 512;
/// How often a caller that waits for the other end of a FIFO is looked at.
const PATIENCE: Duration = Duration::from_millis(10);
/// `/dev/tty`, which is another device for each session.
const CONTROLLING_TERMINAL: (u32, u32) = (5, 0);
const PSEUDO_TERMINALS: u32 = 136;

fn verbs_of(flags: OFlags) -> Rights {
    let access = flags & OFlags::ACCMODE;
    let reads = (access != OFlags::WRONLY).then_some(Verb::Read);
    reads
        .into_iter()
        .chain((access != OFlags::RDONLY || flags.contains(OFlags::TRUNC)).then_some(Verb::Write))
        .collect()
}

fn waits_for_other_end(found: FileType, flags: OFlags) -> bool {
    found == FileType::Fifo && !flags.contains(OFlags::NONBLOCK) && flags & OFlags::ACCMODE != OFlags::RDWR
}

fn handed_over(file: OwnedFd, flags: OFlags) -> Answer {
    Answer::File { file, closes_on_exec: flags.contains(OFlags::CLOEXEC) }
}

impl Caller<'_> {
    pub fn open(&self, at: At, flags: u32, mode: u32) -> Result<Answer> {
        let flags = (OFlags::from_bits_retain(flags) & KNOWN) | OFlags::NOCTTY;
        let (path, _held) = (self.path(at)?, self.supervisor.hold_names());
        let creates_with_slash = flags.contains(OFlags::CREATE) && path.ends_with('/');
        let follow = match flags {
            _ if flags.contains(OFlags::CREATE | OFlags::EXCL) || creates_with_slash => Follow::Never,
            _ if flags.contains(OFlags::NOFOLLOW) => Follow::BeforeSlash,
            _ => Follow::Always,
        };
        match self.resolve(at.directory, &path, follow)? {
            Resolved::Entry(entry) if creates_with_slash && !entry.is_dot() => Err(Errno::ISDIR),
            Resolved::Descriptor(object) => self.open_again(object, flags),
            Resolved::Entry(entry) if flags.contains(OFlags::TMPFILE) => self.open_unnamed(&entry, flags, mode),
            Resolved::Entry(entry) if entry.found.is_none() => self.create(&entry, flags, mode),
            Resolved::Entry(entry) => self.open_existing(entry, flags, mode),
        }
    }

    /// Where a directory has a default ACL, the kernel goes by that and not by the umask.
    pub fn mode_in(&self, directory: &OwnedFd, mode: u32) -> Result<Mode> {
        let (mode, through) = (mode & 0o7777, crate::kernel::path_of(directory));
        let masked = mode & !self.umask()?;
        let has_default_acl = || rustix::fs::getxattr(through, "system.posix_acl_default", &mut [0_u8; 0][..]).is_ok();
        Ok(Mode::from_bits_retain(if masked != mode && has_default_acl() { mode } else { masked }))
    }

    fn create(&self, entry: &Entry, flags: OFlags, mode: u32) -> Result<Answer> {
        if !flags.contains(OFlags::CREATE) {
            return Err(Errno::NOENT);
        }
        let (supervisor, mode) = (self.supervisor, self.mode_in(&entry.directory, mode)?);
        if let Some(file) = supervisor.create_empty_git_config(entry, mode)? {
            return Ok(handed_over(file, flags));
        }
        for verb in (verbs_of(flags) | Verb::Write.into()).verbs() {
            supervisor.require(verb, &entry.names, supervisor.is_sample_hook(&entry.names))?;
        }
        let file = open_in(&entry.directory, &entry.leaf, flags, mode)?;
        supervisor.note_if_repository(entry);
        Ok(handed_over(file, flags))
    }

    /// `O_TMPFILE`. The kernel calls such a file `#` and its inode.
    fn open_unnamed(&self, directory: &Entry, flags: OFlags, mode: u32) -> Result<Answer> {
        let handle = open_in(&directory.directory, &directory.leaf, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?;
        // Its content is the caller's own until it is linked, and that is decided then.
        self.supervisor.require(Verb::Write, &directory.names.child("#"), false)?;
        Ok(handed_over(open_in(&handle, ".".as_ref(), flags, self.mode_in(&handle, mode)?)?, flags))
    }

    fn open_existing(&self, entry: Entry, mut flags: OFlags, mode: u32) -> Result<Answer> {
        let (supervisor, found, verbs) = (self.supervisor, entry.found.ok_or(Errno::NOENT)?, verbs_of(flags));
        // The kernel gives these before it asks for any permission.
        match kind(&found) {
            _ if flags.contains(OFlags::CREATE | OFlags::EXCL) => return Err(Errno::EXIST),
            FileType::Directory if verbs.has(Verb::Write) || flags.contains(OFlags::CREATE) => {
                return Err(Errno::ISDIR);
            }
            FileType::Directory => {}
            _ if flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
            FileType::Symlink => return Err(Errno::LOOP),
            _ => {}
        }
        let device = (rustix::fs::major(found.st_rdev), rustix::fs::minor(found.st_rdev));
        if kind(&found) == FileType::CharacterDevice
            && device == CONTROLLING_TERMINAL
            && let Some(own) = self.own_terminal()?
        {
            return self.open_existing(self.entry(libc::AT_FDCWD, &own)?, flags, mode);
        }

        let mut decision = supervisor.decide(&entry.names);
        // If the file goes meanwhile, only a caller that may write may make it anew.
        if !decision.allowed().has(Verb::Write) {
            flags -= OFlags::CREATE;
        }
        decision.granted |= supervisor.rights_as_stream(&found);
        for verb in verbs.verbs() {
            supervisor.require_of(&decision, verb, &entry.names)?;
        }
        if verbs.has(Verb::Write) {
            supervisor.keep_git_file(Verb::Write, &entry.names, &found)?;
        }
        if waits_for_other_end(kind(&found), flags) {
            return self.open_fifo(entry.into_object()?.handle, flags);
        }
        let mode = if flags.contains(OFlags::CREATE) { self.mode_in(&entry.directory, mode)? } else { Mode::empty() };
        Ok(handed_over(open_in(&entry.directory, &entry.leaf, flags, mode)?, flags))
    }

    /// The path of the caller's controlling terminal, if that is another than the supervisor's.
    fn own_terminal(&self) -> Result<Option<String>> {
        let supervisors = Caller { thread: std::process::id() as i32, ..*self }.terminal()?;
        match self.terminal()? {
            0 => Err(Errno::NXIO),
            own if own == supervisors => Ok(None),
            own if rustix::fs::major(own) == PSEUDO_TERMINALS => {
                Ok(Some(format!("/dev/pts/{}", rustix::fs::minor(own))))
            }
            _ => Err(Errno::NXIO),
        }
    }

    /// Through /dev/fd or the like.
    fn open_again(&self, object: Object, flags: OFlags) -> Result<Answer> {
        if flags.contains(OFlags::TMPFILE) {
            return Err(Errno::OPNOTSUPP);
        }
        for verb in verbs_of(flags).verbs() {
            self.supervisor.require_of_object(verb, &object, false)?;
        }
        if let Some(names) = object.names.as_ref().filter(|_| verbs_of(flags).has(Verb::Write)) {
            self.supervisor.keep_git_file(Verb::Write, names, &object.found)?;
        }
        if object.names.is_some() && waits_for_other_end(kind(&object.found), flags) {
            return self.open_fifo(object.handle, flags);
        }
        Ok(handed_over(self.supervisor.anchors.reopen(&object.handle, flags - OFlags::CREATE)?, flags))
    }

    /// One thread waits in `open`. Another interrupts it when the caller has a signal to handle, or has gone.
    fn open_fifo(&self, handle: OwnedFd, flags: OFlags) -> Result<Answer> {
        let (supervisor, id, thread) = (self.supervisor.clone(), self.id, self.thread);
        let watch = move || {
            let (caller, opener, (sender, receiver)) =
                (Caller { supervisor: &supervisor, id, thread }, supervisor.clone(), mpsc::channel());
            let opening = supervisor.spawn(move || {
                signals::allow_interruption();
                _ = sender.send(opener.anchors.reopen(&handle, flags - OFlags::CREATE));
            });
            let mut earlier_signals = 0;
            let opened = opening.map_err(errno).and_then(|opening| {
                loop {
                    match receiver.recv_timeout(PATIENCE) {
                        Ok(Err(Errno::INTR)) => break Err(Errno::from_raw_os_error(ERESTARTSYS)),
                        Ok(opened) => break opened,
                        Err(RecvTimeoutError::Disconnected) => break Err(Errno::IO),
                        Err(RecvTimeoutError::Timeout) => {}
                    }
                    // A signal that another of its threads could take would have gone by the second look.
                    let signals = caller.pending_signals().unwrap_or(u64::MAX);
                    if signals & earlier_signals != 0 || !supervisor.listener.wait().is_waiting(id) {
                        signals::interrupt(&opening);
                    }
                    earlier_signals = signals;
                }
            });
            supervisor.reply(id, opened.map(|file| handed_over(file, flags)));
        };
        self.supervisor.spawn(watch).map(|_| Answer::Later).map_err(errno)
    }
}
