//! What the calls on files do, in the terms in which Landlock and a read-only mount would refuse them.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::process::{Process, real, target, through_descriptor, until_nul};
use super::trace::{Access, FileEvent};

pub(crate) const HERE: u64 = libc::AT_FDCWD as u64;

/// What a call does if it succeeds.
pub(crate) enum Intent {
    Open { named: PathBuf, flags: libc::c_int, is_new: bool },
    MakeDirectory(FileEvent),
    FileEvent(Vec<FileEvent>),
}

pub(crate) fn file_event(access: Access, named: PathBuf, follows: bool) -> Option<FileEvent> {
    Some(FileEvent { access, real: real(&named, follows)?, named })
}

pub(crate) fn intent(process: Process, call: &str, [a, b, c, d, e, _]: [u64; 6]) -> Option<Intent> {
    let named = |directory, path| process.absolute(directory, &process.text(path)?);
    let entry = |access, directory, path| file_event(access, named(directory, path)?, false);
    let has = |flags: u64, flag: libc::c_int| flags as libc::c_int & flag != 0;
    let change = |directory, path, flags| {
        let changed = file_event(Access::Write, named(directory, path)?, !has(flags, libc::AT_SYMLINK_NOFOLLOW))?;
        // A grant on a link is one on its target, so the link itself is changed by the right to replace it.
        Some(vec![if changed.real.is_symlink() { FileEvent { access: Access::Create, ..changed } } else { changed }])
    };
    let rename = |from: FileEvent, directory, path, flags: u64| {
        let to = entry(Access::Arrive(from.real.clone()), directory, path)?;
        let back = FileEvent { access: Access::Arrive(to.real.clone()), ..from.clone() };
        Some([from, to].into_iter().chain(has(flags, libc::RENAME_EXCHANGE as libc::c_int).then_some(back)).collect())
    };
    let link = |from: &Path, follows, directory, path| {
        Some(vec![entry(Access::Arrive(real(from, follows)?), directory, path)?])
    };
    let file_events = match call {
        "open" => return open(process, HERE, a, b),
        "creat" => return open(process, HERE, a, (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64),
        "openat" => return open(process, a, b, c),
        // The flags are the first field of `struct open_how`.
        "openat2" => return open(process, a, b, process.word(c)?),
        "mkdir" => return entry(Access::Create, HERE, a).map(Intent::MakeDirectory),
        "mkdirat" => return entry(Access::Create, a, b).map(Intent::MakeDirectory),
        "mknod" => vec![entry(Access::Create, HERE, a)?],
        "mknodat" => vec![entry(Access::Create, a, b)?],
        "symlink" => vec![entry(Access::Create, HERE, b)?],
        "symlinkat" => vec![entry(Access::Create, b, c)?],
        "unlink" | "rmdir" => vec![entry(Access::Remove, HERE, a)?],
        "unlinkat" => vec![entry(Access::Remove, a, b)?],
        "rename" => rename(entry(Access::Remove, HERE, a)?, HERE, b, 0)?,
        "renameat" => rename(entry(Access::Remove, a, b)?, c, d, 0)?,
        "renameat2" => rename(entry(Access::Remove, a, b)?, c, d, e)?,
        "link" => link(&named(HERE, a)?, false, HERE, b)?,
        "linkat" => link(&named(a, b)?, has(e, libc::AT_SYMLINK_FOLLOW), c, d)?,
        "truncate" | "chmod" | "chown" | "utime" | "utimes" | "setxattr" | "removexattr" => change(HERE, a, 0)?,
        "lchown" | "lsetxattr" | "lremovexattr" => change(HERE, a, libc::AT_SYMLINK_NOFOLLOW as u64)?,
        "fchmod" | "fchown" | "fsetxattr" | "fremovexattr" => change(a, 0, 0)?,
        "fchmodat" | "futimesat" => change(a, b, 0)?,
        "setxattrat" | "removexattrat" => change(a, b, c)?,
        "fchmodat2" | "utimensat" => change(a, b, d)?,
        "fchownat" => change(a, b, e)?,
        _ => return None,
    };
    Some(Intent::FileEvent(file_events))
}

fn open(process: Process, directory: u64, path: u64, flags: u64) -> Option<Intent> {
    let (path, flags) = (process.text(path)?, flags as libc::c_int);
    // Every sandbox may open its standard streams again.
    let is_stream = through_descriptor(&path).is_some_and(|(number, rest)| number <= 2 && rest == Path::new(""));
    if is_stream || flags & libc::O_PATH != 0 {
        return None;
    }
    let named = process.absolute(directory, &path)?;
    let is_new = flags & libc::O_TMPFILE == libc::O_TMPFILE || flags & libc::O_CREAT != 0 && !named.exists();
    Some(Intent::Open { named, flags, is_new })
}

impl Intent {
    pub fn file_events(self, process: Process, result: Result<u64, Errno>) -> Vec<FileEvent> {
        match (self, result) {
            (Self::Open { named, flags, is_new }, Ok(descriptor)) => {
                let (link, mode) = (process.descriptor(descriptor), flags & libc::O_ACCMODE);
                let Some(real) = target(&link) else { return Vec::new() };
                let accesses = [
                    is_new.then_some(Access::Create),
                    (mode != libc::O_WRONLY).then(|| if link.is_dir() { Access::List } else { Access::Read }),
                    (mode != libc::O_RDONLY || flags & libc::O_TRUNC != 0).then_some(Access::Write),
                ];
                let file_event = |access| FileEvent { access, real: real.clone(), named: named.clone() };
                accesses.into_iter().flatten().map(file_event).collect()
            }
            (Self::MakeDirectory(made), Ok(_)) => vec![made],
            (Self::MakeDirectory(found), Err(Errno::EEXIST)) => vec![FileEvent { access: Access::Ensure, ..found }],
            (Self::FileEvent(file_events), Ok(_)) => file_events,
            (_, Err(_)) => Vec::new(),
        }
    }
}

/// The files that a process has just executed: the scripts that led to its program, the program and its loader.
pub fn programs(process: Process) -> Option<Vec<FileEvent>> {
    /// As many as execve(2) follows, and the file that was asked for.
    const MAX_SCRIPTS: usize = 5;
    let vector = fs::read(process.entry("auxv")).ok()?;
    let words: Vec<u64> = vector.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    let [_, asked] = words.as_chunks().0.iter().find(|[key, _]| *key == libc::AT_EXECFN)?;
    let asked = process.absolute(HERE, &process.text(*asked)?);
    let scripts = std::iter::successors(asked, |script| process.absolute(HERE, &interpreter(script)?));
    // Nothing but the program and its loader is mapped yet.
    let mapped = fs::read_dir(process.entry("map_files")).ok()?.filter_map(|map| target(&map.ok()?.path()));
    Some(scripts.take(MAX_SCRIPTS).chain(mapped).filter_map(|named| file_event(Access::Execute, named, true)).collect())
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    const BINPRM_BUF_SIZE: u64 = 256;
    let mut start = Vec::new();
    File::open(script).ok()?.take(BINPRM_BUF_SIZE).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()).map(until_nul)
}
