//! What a project has decided about polc's checks: its `polc.toml` and its baseline.

mod baseline;
mod config;
mod error;
pub mod fingerprint;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use polc_syntax::limits;

pub use self::baseline::{Baseline, KnownFinding};
pub use self::config::{Config, Level, is_adjustable};
use self::error::Mistake;
pub use self::error::ProjectError;
use crate::disk::checkout::Checkout;
use crate::disk::in_place::Original;
use crate::disk::snapshot::Snapshot;
use crate::disk::{self, ReadError, cannot_read, policies};

pub const CONFIG_FILE: &str = "polc.toml";
pub const BASELINE_FILE: &str = "polc-baseline.json";

pub struct Project {
    /// The absolute path of the directory that has both files.
    pub root: PathBuf,
    pub config: Config,
    pub baseline: Baseline,
}

impl Project {
    /// The top of the current repository if the path is in that, and else of the one around the path. Outside any, it is
    /// the current directory or else the path's own.
    pub fn root_of(path: &str) -> PathBuf {
        let (path, current) = (absolute(path), absolute("."));
        let directory = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        let top_of = |start: &Path| start.ancestors().find(|above| above.join(".git").exists()).map(Path::to_owned);
        let roots = [top_of(&current), top_of(directory), Some(current.clone())];
        roots.into_iter().flatten().find(|root| path.starts_with(root)).unwrap_or_else(|| directory.to_owned())
    }

    pub fn at(root: PathBuf) -> Result<Self, ProjectError> {
        let config = read_from_disk(&root, CONFIG_FILE, Config::parse)?;
        let baseline = read_from_disk(&root, BASELINE_FILE, Baseline::parse)?;
        Ok(Self { root, config, baseline })
    }

    /// The current repository, with both files as they are in a commit.
    pub fn in_commit(revision: &str) -> Result<Self, ProjectError> {
        let checkout = Checkout::of(revision)?;
        let (root, commit) = (absolute(format!("./{}", checkout.up)), &checkout.sides[0]);
        Ok(Self { root, config: config_in(commit)?, baseline: baseline_in(commit)? })
    }

    /// A path as the project's files name it: from the root, unless it lies outside.
    pub fn name_of(&self, path: impl AsRef<Path>) -> String {
        let path = absolute(path);
        path.strip_prefix(&self.root).unwrap_or(&path).to_string_lossy().into_owned()
    }

    /// Whether a search of `directory` passes over a file.
    pub fn is_excluded(&self, path: &Path, directory: &str) -> bool {
        self.config.excludes_within(&self.name_of(path), &self.name_of(directory))
    }

    pub fn write_baseline(&self, baseline: &Baseline) -> Result<(), ProjectError> {
        let (path, text) = (self.root.join(BASELINE_FILE), baseline.text());
        if path.symlink_metadata().is_err() {
            return Ok(disk::create(&path, &text)?);
        }
        let replaced = Original::read(&path).and_then(|old| old.replace(text.as_bytes()));
        replaced.map_err(|source| ProjectError::Write { name: BASELINE_FILE, source })
    }
}

pub fn config_in(snapshot: &Snapshot) -> Result<Config, ProjectError> {
    read_from_snapshot(snapshot, CONFIG_FILE, Config::parse)
}

pub fn baseline_in(snapshot: &Snapshot) -> Result<Baseline, ProjectError> {
    read_from_snapshot(snapshot, BASELINE_FILE, Baseline::parse)
}

type Parser<T> = fn(&str) -> Result<T, Mistake>;

fn read_from_disk<T: Default>(root: &Path, name: &'static str, parse: Parser<T>) -> Result<T, ProjectError> {
    let path = root.join(name);
    match fs::symlink_metadata(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(T::default()),
        Ok(found) if !found.is_file() => Err(cannot_read(name, ReadError::NotRegular).into()),
        _ => parsed(name, &policies::read_bytes(&path).map_err(|error| cannot_read(name, error))?, parse),
    }
}

/// A link is refused, since it could lead to a file that no review shows.
fn read_from_snapshot<T: Default>(side: &Snapshot, name: &'static str, parse: Parser<T>) -> Result<T, ProjectError> {
    if side.entry(name).is_some_and(|entry| entry.link.is_some()) || side.is_directory(name) {
        return Err(cannot_read(name, ReadError::NotRegular).into());
    }
    side.read(name)?.map_or_else(|| Ok(T::default()), |bytes| parsed(name, &bytes, parse))
}

fn parsed<T>(name: &'static str, bytes: &[u8], parse: Parser<T>) -> Result<T, ProjectError> {
    if bytes.len() > limits::FILE_BYTES {
        return Err(cannot_read(name, ReadError::TooLarge { limit: limits::FILE_BYTES }).into());
    }
    let text = policies::decode(bytes).map_err(|error| {
        let valid = error.valid_prefix();
        ProjectError::Invalid { name, mistake: Mistake::at(valid, valid.len(), error.to_string()) }
    })?;
    parse(&text).map_err(|mistake| ProjectError::Invalid { name, mistake })
}

fn absolute(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    policies::tidy(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned())).into()
}
