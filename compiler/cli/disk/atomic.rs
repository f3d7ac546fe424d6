//! Writes a file whole or not at all: into a temporary file beside it, which is synced and then renamed.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// Fails if the file exists.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write(path, bytes, 0o666, |file| {
        file.as_file().sync_all()?;
        Ok(file.persist_noclobber(path)?)
    })
}

/// `prepare` gives the new file its owner and mode.
pub fn replace(path: &Path, bytes: &[u8], prepare: impl FnOnce(&NamedTempFile) -> io::Result<()>) -> io::Result<()> {
    write(path, bytes, 0o600, |file| {
        prepare(&file)?;
        file.as_file().sync_all()?;
        Ok(file.persist(path)?)
    })
}

/// The temporary file is named after a hash of the file's name, so the next write removes what a killed process left.
fn write(
    path: &Path,
    bytes: &[u8],
    mode: u32,
    finish: impl FnOnce(NamedTempFile) -> io::Result<File>,
) -> io::Result<()> {
    let directory = path.with_file_name(".");
    // The lock keeps two writers from sharing that name. Not every file system can lock or sync a directory.
    let handle = File::open(&directory).inspect(|handle| _ = handle.lock());
    let mut hasher = DefaultHasher::new();
    path.file_name().hash(&mut hasher);
    let name = format!(".polc-{:016x}.tmp", hasher.finish());
    _ = fs::remove_file(directory.join(&name));
    let open = |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
    let mut file = tempfile::Builder::new().prefix(&name).rand_bytes(0).make_in(&directory, open)?;
    file.as_file_mut().write_all(bytes)?;
    finish(file)?;
    _ = handle.and_then(|handle| handle.sync_all());
    Ok(())
}
