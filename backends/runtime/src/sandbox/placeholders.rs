//! Harmless files and empty directories that stand where a protected path is missing, since only what exists can be mounted on.
//!
//! One is known by its sticky bit, which means nothing where only the owner can write. So no list of them is kept, and a
//! run finds those that a killed one left. Each run that counts on one holds a shared lock on it, and the last removes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use polc_lang::pattern::path;
use polc_targets::launcher::{Account, Files, Shape};

use crate::stage::Overlay;
use crate::system::cannot;

const STICKY: u32 = 0o1000;
/// Another run may remove a placeholder between any two steps.
const ATTEMPTS: usize = 10;

pub fn is_placeholder(found: &Metadata) -> bool {
    found.mode() & (STICKY | 0o022) == STICKY
        && (found.is_dir() || found.is_file() && found.len() < 64 && found.mode() & 0o200 == 0)
}

/// What means the same as no file at all. Programs on the host see a placeholder too.
fn neutral_content(path: &str) -> &'static str {
    match path.rsplit('/').next().unwrap_or(path) {
        "commondir" => ".\n",
        ".bash_profile" | ".bash_login" => "[ ! -r ~/.profile ] || . ~/.profile\n",
        name if name.ends_with(".json") => "{}\n",
        _ => "",
    }
}

pub fn make(path: &str, shape: Shape) -> io::Result<()> {
    match shape {
        Shape::Directory => DirBuilder::new().mode(STICKY | 0o755).create(path),
        Shape::File => File::options()
            .write(true)
            .create_new(true)
            .mode(STICKY | 0o444)
            .open(path)?
            .write_all(neutral_content(path).as_bytes()),
    }
}

#[derive(Default)]
pub struct Placeholders {
    shared: BTreeMap<String, File>,
    /// Those that the command cannot have marked itself, in order to have them removed.
    removable: BTreeSet<String>,
}

impl Placeholders {
    pub fn share(&mut self, path: &str) -> io::Result<()> {
        if self.shared.contains_key(path) {
            return Ok(());
        }
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        // Only a run that is removing it holds it alone, and not for long.
        for _ in 0..100 * ATTEMPTS {
            if file.try_lock_shared().is_ok() {
                let is_there = fs::symlink_metadata(path)?.ino() == file.metadata()?.ino();
                return is_there
                    .then(|| _ = self.shared.insert(path.to_owned(), file))
                    .ok_or(ErrorKind::NotFound.into());
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Err(io::Error::other("another process keeps it locked"))
    }

    pub fn settle(&mut self, files: &Files) {
        let masks = files.masks.iter().filter(|mask| !files.mount_at(mask).is_writable());
        let needed = masks.chain(files.scratches.keys()).flat_map(|needed| path::ancestors(needed));
        self.removable = needed.map(str::to_owned).collect();
    }

    fn create(&mut self, path: &str, shape: Shape) -> io::Result<()> {
        let mut attempt = || {
            make(path, shape)
                .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
            if is_placeholder(&fs::symlink_metadata(path)?) { self.share(path) } else { Ok(()) }
        };
        let is_gone =
            |outcome: &io::Result<()>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        (0..ATTEMPTS).map(|_| attempt()).find(|outcome| !is_gone(outcome)).unwrap_or(Err(ErrorKind::NotFound.into()))
    }

    /// Leaves in `files` those that belong in an overlay, and takes out of it what the command cannot create either.
    pub fn create_all(&mut self, files: &mut Files, overlays: &[Overlay], account: Account) -> Result<(), String> {
        let mut skipped: Vec<String> = Vec::new();
        for (path, shape) in std::mem::take(&mut files.placeholders) {
            if skipped.iter().any(|above| path::is_within(&path, above)) {
                continue;
            }
            if overlays.iter().any(|overlay| path::is_within(&path, &overlay.root)) {
                files.placeholders.insert(path, shape);
                continue;
            }
            let is_others = || fs::metadata(path::parent(&path).unwrap_or("/")).is_ok_and(|it| it.uid() != account.uid);
            let is_for_scratch = files.scratches.keys().any(|scratch| path::is_within(scratch, &path));
            match self.create(&path, shape) {
                Err(error) if !is_for_scratch && error.kind() == ErrorKind::ReadOnlyFilesystem => skipped.push(path),
                Err(error) if !is_for_scratch && error.kind() == ErrorKind::PermissionDenied && is_others() => {
                    skipped.push(path)
                }
                made => made.map_err(cannot("make a placeholder to mount on at", Path::new(&path)))?,
            }
        }
        let is_kept = |path: &String| !skipped.iter().any(|above| path::is_within(path, above));
        files.mounts.retain(|path, _| is_kept(path));
        files.masks.retain(is_kept);
        files.pins.retain(is_kept);
        Ok(())
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        while let Some((path, file)) = self.shared.pop_last() {
            // Two runs that end together would each see the other's share.
            let is_last = file.unlock().is_ok() && file.try_lock().is_ok();
            let (Ok(own), Ok(there)) = (file.metadata(), fs::symlink_metadata(&path)) else { continue };
            if is_last && self.removable.contains(&path) && own.ino() == there.ino() && is_placeholder(&own) {
                let removed = if own.is_dir() { fs::remove_dir(&path) } else { fs::remove_file(&path) };
                // It has become an ordinary directory.
                if removed.is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty) {
                    _ = file.set_permissions(Permissions::from_mode(own.mode() & !STICKY));
                }
            }
        }
    }
}
