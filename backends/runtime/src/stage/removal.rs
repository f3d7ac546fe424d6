//! Removes a stage, in a way that can be interrupted and repeated.
//!
//! Half a stage must never be promoted: a directory that the run replaced would lose the files that are already gone
//! from it. So the manifest is renamed first, and under its new name it is the last file to go.

use std::fs;
use std::path::Path;

use super::error::StageError;
use super::journal::{Journal, sync_directory};
use super::{MANIFEST, Stage, diff};
use crate::system::cannot;

const APPLIED: &str = "stage.applied";
const DISCARDED: &str = "stage.discarded";

impl Stage {
    /// Removes a stage, or what an interrupted `run` or `promote` left of one.
    pub fn discard_at(directory: &Path) -> Result<(), StageError> {
        let stage = Self::locked(directory)?;
        if stage.is_remnant() {
            return stage.discard();
        }
        // Opening the directory verifies that it is a stage.
        drop(stage);
        Self::open(directory)?.map_or(Ok(()), Self::discard)
    }

    pub fn discard(self) -> Result<(), StageError> {
        Journal::read(&self.directory)?.remove_temporary_files()?;
        self.remove_as(DISCARDED)
    }

    /// Removes a stage whose changes are all in the real tree.
    pub fn remove_applied(self) -> Result<(), StageError> {
        self.remove_as(APPLIED)
    }

    pub(super) fn is_applied(&self) -> bool {
        self.directory.join(APPLIED).is_file()
    }

    /// Whether the directory is empty, was being removed, or holds the layers of a run and nothing foreign.
    pub(super) fn is_remnant(&self) -> bool {
        let Ok(entries) = fs::read_dir(&self.directory) else { return false };
        let names: Vec<String> = entries.flatten().map(|it| it.file_name().to_string_lossy().into_owned()).collect();
        let is_own = |name: &String| {
            name.parse::<usize>().is_ok() || name == MANIFEST || name == polc_targets::monitor::FILE_NAME
        };
        names.is_empty()
            || names.iter().any(|name| name == DISCARDED)
            || self.layer(0, "upper").is_dir() && names.iter().all(is_own)
    }

    fn remove_as(self, marker: &str) -> Result<(), StageError> {
        let (manifest, marker) = (self.directory.join(MANIFEST), self.directory.join(marker));
        if manifest.exists() {
            fs::rename(&manifest, &marker).map_err(cannot("remove", &manifest))?;
            sync_directory(&self.directory)?;
        }
        // The kernel and the command may both have left directories that their owner cannot open.
        let mut pending = vec![self.directory.clone()];
        while let Some(directory) = pending.pop() {
            let entries = diff::entries(&directory).map_err(cannot("remove", &directory))?;
            pending
                .extend(entries.into_iter().filter(|(_, found)| found.is_dir()).map(|(name, _)| directory.join(name)));
        }
        for (name, found) in diff::entries(&self.directory).map_err(cannot("remove", &self.directory))? {
            let path = self.directory.join(name);
            if found.is_dir() {
                fs::remove_dir_all(&path).map_err(cannot("remove", &path))?;
            } else if path != marker {
                fs::remove_file(&path).map_err(cannot("remove", &path))?;
            }
        }
        Ok(fs::remove_dir_all(&self.directory).map_err(cannot("remove", &self.directory))?)
    }
}
