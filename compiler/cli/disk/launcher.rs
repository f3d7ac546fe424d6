//! Finds the files of the polc that `--launcher` mounts in a container.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use polc_syntax::text::quote;
use polc_targets::container_launcher::Launcher;

use super::error::{DiskError, ReadError, cannot_read};

#[derive(Debug, thiserror::Error)]
pub enum LauncherError {
    #[error("this polc cannot run in a container; name one for Linux with --launcher=POLC")]
    NotLinux,
    #[error("{} needs the library {}, which is missing", quote(program), quote(library))]
    MissingLibrary { program: String, library: String },
    #[error(transparent)]
    Disk(#[from] DiskError),
}

/// Finds a program with its dynamic loader and libraries. The default is the running polc.
pub fn find(program: Option<&str>) -> Result<Launcher, LauncherError> {
    let program = match program {
        Some(program) => real_name(Path::new(program))?,
        None if cfg!(target_os = "linux") => real_name(Path::new("/proc/self/exe"))?,
        None => return Err(LauncherError::NotLinux),
    };
    // This is how `ldd` asks. A program that is static, or is for another machine, lists nothing.
    let mut listing = Command::new(&program);
    let listing = listing.arg("--version").env_clear().env("LD_TRACE_LOADED_OBJECTS", "1").stdin(Stdio::null());
    let listing = listing.output().map(|output| output.stdout).unwrap_or_default();

    let (mut loader, mut libraries) = (None, BTreeMap::new());
    for line in String::from_utf8_lossy(&listing).lines() {
        let object = line.trim().rsplit_once(" (0x").map_or(line.trim(), |(object, _)| object);
        match object.split_once(" => ") {
            Some((name, path)) if !path.starts_with('/') => {
                return Err(LauncherError::MissingLibrary { program, library: name.to_owned() });
            }
            Some((name, path)) if name.starts_with('/') => loader = Some(real_name(Path::new(path))?),
            Some((name, path)) => drop(libraries.insert(name.to_owned(), real_name(Path::new(path))?)),
            None if object.starts_with('/') => loader = Some(real_name(Path::new(object))?),
            None => {}
        }
    }
    Ok(Launcher { program, loader, libraries })
}

fn real_name(path: &Path) -> Result<String, DiskError> {
    let real = path.canonicalize().map_err(|error| cannot_read(path, error))?;
    if !real.is_file() {
        return Err(cannot_read(path, ReadError::NotRegular));
    }
    real.into_os_string().into_string().map_err(|_| cannot_read(path, ReadError::NameNotUtf8))
}
