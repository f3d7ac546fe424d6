//! Staged output: a run writes into overlays, and a person decides later what reaches the real files.
//!
//! A stage is a directory with `stage.json`, the run's policy as `monitor.json`, and `N/upper` for the Nth tree.
//! `promote` adds its journal.

mod apply;
mod change;
mod diff;
mod error;
mod journal;
mod removal;

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufReader};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use polc_core::pattern::path;
use polc_targets::job::Job;
use polc_targets::launcher::Files;
use serde::{Deserialize, Serialize};

pub use self::change::{Change, Content};
pub use self::error::StageError;
use self::journal::Journal;
use crate::system::{cannot, create_directory};

const MANIFEST: &str = "stage.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Overlay {
    pub root: String,
    pub upper: String,
    pub work: String,
}

/// Identifies one state of a file. Unlike the mtime, the ctime cannot be set back.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Stamp {
    #[serde(rename = "directory")]
    Directory,
    /// Inode, size, and the seconds and nanoseconds of the last change.
    #[serde(untagged)]
    Other(u64, u64, i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(found: &Metadata) -> Self {
        if found.is_dir() {
            Self::Directory
        } else {
            Self::Other(found.ino(), found.len(), found.ctime(), found.ctime_nsec())
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    polc_stage: u32,
    roots: Vec<String>,
    /// Every entry of those trees at the start of the run.
    files: BTreeMap<String, Stamp>,
}

/// An open stage. It is locked against other processes while this value lives.
pub struct Stage {
    pub directory: PathBuf,
    manifest: Manifest,
    journal: Journal,
    _lock: File,
}

impl Stage {
    fn locked(directory: &Path) -> Result<Self, StageError> {
        let directory = directory.canonicalize().map_err(cannot("open", directory))?;
        let lock = File::open(&directory).map_err(cannot("open", &directory))?;
        lock.try_lock().map_err(|_| StageError::InUse(directory.clone()))?;
        Ok(Self { directory, manifest: Manifest::default(), journal: Journal::default(), _lock: lock })
    }

    pub fn create(directory: &Path) -> Result<Self, StageError> {
        create_directory(directory, 0o700)?;
        let stage = Self::locked(directory)?;
        match fs::read_dir(directory).map_err(cannot("read", directory))?.next() {
            None => Ok(stage),
            Some(_) => Err(StageError::NotEmpty(directory.to_owned())),
        }
    }

    /// Cleans up after a `promote` that was killed. `None` if that had applied everything, and the stage is gone now.
    pub fn open(directory: &Path) -> Result<Option<Self>, StageError> {
        let (stage, path) = (Self::locked(directory)?, directory.join(MANIFEST));
        if stage.is_applied() {
            return stage.remove_applied().map(|()| None);
        }
        let read = || match serde_json::from_reader(BufReader::new(File::open(&path)?))? {
            manifest @ Manifest { polc_stage: VERSION, .. } => Ok(manifest),
            Manifest { polc_stage, .. } => {
                Err(io::Error::other(format!("this polc reads version {VERSION} of it, not {polc_stage}")))
            }
        };
        let manifest = read().map_err(cannot("read", &path)).map_err(|source| match stage.is_remnant() {
            true => StageError::Remnant { directory: directory.to_owned(), source },
            false => StageError::File(source),
        })?;
        let journal = Journal::read(&stage.directory)?;
        journal.remove_temporary_files()?;
        Ok(Some(Self { manifest, journal, ..stage }))
    }

    /// Whether an earlier `promote` set out to change something at or beneath this path.
    pub fn was_promoted_within(&self, path: &Path) -> bool {
        self.journal.has_change_within(path)
    }

    pub fn policy(&self) -> PathBuf {
        self.directory.join(polc_targets::monitor::FILE_NAME)
    }

    fn layer(&self, number: usize, name: &str) -> PathBuf {
        self.directory.join(format!("{number}/{name}"))
    }

    /// Makes an overlay for each tree of the host that the command can write, and notes what is in it now.
    pub(crate) fn lay_over(&mut self, files: &Files, job: &Job) -> Result<Vec<Overlay>, StageError> {
        let is_written = |named: &&String| {
            let is_kernels = ["/dev", "/proc"].iter().any(|own| path::is_within(named, own));
            files.mount_at(named).writable
                && !files.is_scratch(named)
                && (!is_kernels || files.carried.iter().any(|it| path::is_within(named, it)))
        };
        let written: std::collections::BTreeSet<&String> =
            files.mounts.keys().chain(&files.carried).filter(is_written).collect();
        let mut overlays: Vec<Overlay> = Vec::new();
        for root in written {
            if overlays.iter().any(|outer| path::is_within(root, &outer.root)) {
                continue;
            }
            let found = fs::symlink_metadata(root).map_err(cannot("examine", Path::new(root)))?;
            if root == "/" || !found.is_dir() {
                return Err(StageError::NotStageable(root.clone()));
            }
            let [upper, work] = ["upper", "work"].map(|name| self.layer(overlays.len(), name));
            [&upper, &work].into_iter().try_for_each(|layer| create_directory(layer, 0o700))?;
            // The top of an overlay has the upper layer's mode and owner. Only root can change the owner.
            _ = chown(&upper, Some(found.uid()), Some(found.gid()));
            fs::set_permissions(&upper, found.permissions()).map_err(cannot("create", &upper))?;
            let directory = self.directory.clone();
            let mut walk = ignore::WalkBuilder::new(root);
            walk.standard_filters(false).same_file_system(true).filter_entry(move |entry| entry.path() != directory);
            // What cannot be examined will count as changed.
            let stamps = walk
                .build()
                .flatten()
                .filter_map(|it| Some((it.path().to_str()?.to_owned(), (&it.metadata().ok()?).into())));
            self.manifest.files.extend(stamps);
            let [upper, work] = [upper, work].map(|layer| layer.to_string_lossy().into_owned());
            overlays.push(Overlay { root: root.clone(), upper, work });
        }
        self.manifest.polc_stage = VERSION;
        self.manifest.roots = overlays.iter().map(|overlay| overlay.root.clone()).collect();
        let write = |path: PathBuf, text: String| fs::write(&path, text).map_err(cannot("write", &path));
        write(self.policy(), polc_targets::monitor::bundle(job))?;
        write(self.directory.join(MANIFEST), serde_json::to_string(&self.manifest)?)?;
        Ok(overlays)
    }
}
