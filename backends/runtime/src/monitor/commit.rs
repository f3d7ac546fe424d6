//! Group commit: writers add their files to the open batch, and the first of them to wait syncs it for all.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use crate::system::{self, cannot, locked};

/// What must be on the disk before an answer is given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Durability {
    Nothing,
    /// What a limit, a condition or an approval depends on.
    #[default]
    Needed,
    Everything,
}

#[derive(Default)]
pub struct GroupCommit {
    open: Mutex<Arc<Batch>>,
    /// Held while a batch is synced. The next one fills meanwhile.
    syncing: Mutex<()>,
}

#[derive(Default)]
struct Batch {
    paths: Mutex<BTreeSet<PathBuf>>,
    outcome: OnceLock<Result<(), String>>,
}

/// Writes that an answer must wait for.
#[derive(Default)]
#[must_use]
pub struct Commit(Option<(Arc<GroupCommit>, Arc<Batch>)>);

impl GroupCommit {
    /// For files and directories that have been written already.
    pub fn add(self: &Arc<Self>, paths: Vec<PathBuf>) -> Commit {
        if paths.is_empty() {
            return Commit::default();
        }
        let open = locked(&self.open);
        locked(&open.paths).extend(paths);
        Commit(Some((self.clone(), open.clone())))
    }

    /// Runs once for each batch, which is the open one until then.
    fn sync(&self, batch: &Batch) -> Result<(), String> {
        let _syncing = locked(&self.syncing);
        *locked(&self.open) = Arc::default();
        for path in locked(&batch.paths).iter() {
            match system::sync(path) {
                // A log may be moved away at any time.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                synced => synced.map_err(cannot("sync", path))?,
            }
        }
        Ok(())
    }
}

impl Commit {
    /// Whether [`Commit::wait`] has anything to wait for.
    pub fn is_pending(&self) -> bool {
        self.0.is_some()
    }

    pub fn wait(self) -> Result<(), String> {
        let Some((group, batch)) = self.0 else { return Ok(()) };
        batch.outcome.get_or_init(|| group.sync(&batch)).clone()
    }
}
