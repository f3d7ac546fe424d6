//! Harmless files and empty directories that stand where a protected path is missing, since only what exists can be mounted on.
//!
//! One is known by its sticky bit, which means nothing where only the owner can write. So no list of them is kept, and a
//! run finds those that a killed one left. Each run that counts on one holds a shared lock on it, and the last removes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File, Metadata, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use polc_lang::pattern::path;
use polc_targets::launcher::{Account, Files, Shape};

use super::exclusions;
use super::names::on_disk;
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
        ".mcp.json" | "mcp.json" => "{\"mcpServers\": {}}\n",
        name if name.ends_with(".json") => "{}\n",
        _ => "",
    }
}

pub fn make(path: &str, shape: Shape) -> io::Result<()> {
    match shape {
        Shape::Directory => DirBuilder::new().mode(STICKY | 0o755).create(on_disk(path)),
        Shape::File => File::options()
            .write(true)
            .create_new(true)
            .mode(STICKY | 0o444)
            .open(on_disk(path))?
            .write_all(neutral_content(path).as_bytes()),
    }
}

/// Whether nobody has written into it since it was made.
fn is_neutral(file: &File, path: &str) -> bool {
    let mut content = [0; 64];
    file.read_at(&mut content, 0).is_ok_and(|length| content[..length] == *neutral_content(path).as_bytes())
}

/// Runs hold a lock alone only for a moment. A command may hold it for ever.
pub fn keep_trying(lock: impl Fn() -> Result<(), TryLockError>) -> io::Result<()> {
    for _ in 0..1_000 {
        match lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_millis(1)),
            locked => return Ok(locked?),
        }
    }
    Err(io::Error::other("another process keeps it locked"))
}

#[derive(Default)]
pub struct Placeholders {
    /// Known once there is a plan.
    workspace: Option<String>,
    shared: BTreeMap<String, File>,
    /// Those that the command cannot have marked itself, in order to have them removed.
    removable: BTreeSet<String>,
}

impl Placeholders {
    pub fn share(&mut self, path: &str) -> io::Result<()> {
        if self.shared.contains_key(path) {
            return Ok(());
        }
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(on_disk(path))?;
        keep_trying(|| file.try_lock_shared())?;
        let is_there = fs::symlink_metadata(on_disk(path))?.ino() == file.metadata()?.ino();
        is_there.then(|| _ = self.shared.insert(path.to_owned(), file)).ok_or(ErrorKind::NotFound.into())
    }

    pub fn settle(&mut self, files: &Files, workspace: &str) {
        self.workspace = Some(workspace.to_owned());
        let masks = files.masks.iter().filter(|mask| !files.mount_at(mask).is_writable());
        let needed = masks.chain(files.scratches.keys()).flat_map(|needed| path::ancestors(needed));
        self.removable = needed.map(str::to_owned).collect();
    }

    fn create(&mut self, path: &str, shape: Shape) -> io::Result<()> {
        let mut attempt = || {
            make(path, shape)
                .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
            if is_placeholder(&fs::symlink_metadata(on_disk(path))?) { self.share(path) } else { Ok(()) }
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
            let is_others =
                || fs::metadata(on_disk(path::parent(&path).unwrap_or("/"))).is_ok_and(|it| it.uid() != account.uid);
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

    /// Has git on the host pass over those in the workspace that are files. Gives the ones that it still sees in the sandbox.
    pub fn hide_from_git(&self, files: &Files) -> Vec<String> {
        let Some(workspace) = &self.workspace else { return Vec::new() };
        let is_in_sight = |path: &&str| path::is_within(path, workspace) && !path.contains("/.git/");
        let is_file = |file: &File| file.metadata().is_ok_and(|found| found.is_file());
        let real = self.shared.iter().filter(|(path, file)| self.removable.contains(*path) && is_file(file));
        let real: Vec<&str> = real.map(|(path, _)| &**path).filter(is_in_sight).collect();
        let seen = if real.is_empty() { real } else { exclusions::update(workspace, real) };
        let staged = files.placeholders.iter().filter(|(_, shape)| **shape == Shape::File).map(|(path, _)| &**path);
        staged.filter(is_in_sight).chain(seen).map(str::to_owned).collect()
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        while let Some((path, file)) = self.shared.pop_last() {
            // Two runs that end together would each see the other's share.
            let is_last = file.unlock().is_ok() && file.try_lock().is_ok();
            let (Ok(own), Ok(there)) = (file.metadata(), fs::symlink_metadata(on_disk(&path))) else { continue };
            if is_last && self.removable.contains(&path) && own.ino() == there.ino() && is_placeholder(&own) {
                let is_in_use = match own.is_dir() {
                    true => fs::remove_dir(on_disk(&path)).is_err_and(|it| it.kind() == ErrorKind::DirectoryNotEmpty),
                    false => is_neutral(&file, &path).then(|| fs::remove_file(on_disk(&path))).is_none(),
                };
                if is_in_use {
                    _ = file.set_permissions(Permissions::from_mode(own.mode() & !STICKY));
                }
            }
        }
        self.workspace.iter().for_each(|workspace| _ = exclusions::update(workspace, Vec::new()));
    }
}
