//! Scratch directories, and the trees as they look with those in place.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use polc_core::policy::{Setting, Verb};

use super::OciError;
use super::kernel::{self, PAGE, SHARED_MEMORY_BYTES};
use super::mount_table::{Content, MountTable};
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::links;
use crate::path_map::nearest;
use crate::subject::Subject;
use crate::tree::{Entry, Tree, TreeError};

/// The scratch directories, by real path.
pub type Scratches = BTreeMap<String, Scratch>;

#[derive(Default)]
pub struct Scratch {
    pub bytes: Option<u64>,
    pub settings: Vec<Subject>,
    /// How many writable mounts share the size.
    pub parts: u64,
}

impl Scratch {
    pub(crate) fn bytes_of_part(&self) -> Option<u64> {
        self.bytes.map(|bytes| (bytes / self.parts.max(1) / PAGE).max(1) * PAGE)
    }
}

pub fn collect(job: &Job) -> Result<Scratches, OciError> {
    let mut scratches = Scratches::new();
    for (subject, setting) in job.settings() {
        let Setting::Scratch { path, bytes } = setting else { continue };
        // The grants for a scratch directory are resolved too, and must not end up on the host's directory of the real
        // name.
        let real = match job.root {
            Some(tree) => links::real(tree, path)?.map(|(real, _)| real),
            None => Some(path.clone()),
        };
        let real = real.filter(|real| real != "/" && !kernel::owns(real));
        let scratch = real.ok_or_else(|| OciError::ScratchNotAllowed(path.clone()))?;
        let scratch = scratches.entry(scratch).or_default();
        scratch.bytes = scratch.bytes.iter().chain(bytes).copied().min();
        scratch.settings.push(subject);
    }
    let shared_memory = || Scratch { bytes: Some(SHARED_MEMORY_BYTES), ..Scratch::default() };
    scratches.entry(kernel::SHARED_MEMORY.to_owned()).or_insert_with(shared_memory);
    Ok(scratches)
}

/// Shares out the size of each scratch directory, since rules inside one split it into several file systems.
pub(crate) fn share_out(scratches: &mut Scratches, mount_table: &MountTable, coverage: &mut CoverageEntries) {
    for mount in mount_table.values().filter(|mount| mount.rights.has(Verb::Write)) {
        if let Content::Scratch(path) = &mount.content {
            scratches.entry(path.clone()).or_default().parts += 1;
        }
    }
    for scratch in scratches.values() {
        let enforcement = match (scratch.bytes, scratch.parts) {
            (Some(bytes), parts) if bytes < parts * PAGE => {
                Enforcement::gap(GapCause::ScratchTooSmall { least_bytes: parts * PAGE }, None, &["raise the size"])
            }
            (Some(_), parts @ 2..) => {
                Enforcement::stricter(format!("rules inside it split it into {parts} mounts, each with an equal share"))
            }
            (Some(_) | None, _) => continue,
        };
        for setting in &scratch.settings {
            coverage.record(*setting, None, enforcement.clone());
        }
    }
}

/// A tree without what the container has afresh: the content of /proc, /dev and the scratch directories.
pub(crate) struct WithoutFreshMounts<'a> {
    pub tree: &'a dyn Tree,
    pub scratches: &'a Scratches,
}

impl WithoutFreshMounts<'_> {
    fn is_empty(&self, directory: &str) -> bool {
        kernel::owns(directory) || nearest(self.scratches, directory).is_some()
    }
}

impl Tree for WithoutFreshMounts<'_> {
    fn entry(&self, path: &str) -> Result<Option<Entry>, TreeError> {
        if path::parent(path).is_some_and(|parent| self.is_empty(parent)) { Ok(None) } else { self.tree.entry(path) }
    }

    fn list(&self, directory: &str) -> Result<Vec<(String, Entry)>, TreeError> {
        if self.is_empty(directory) { Ok(Vec::new()) } else { self.tree.list(directory) }
    }

    fn text(&self, path: &str) -> Result<String, TreeError> {
        self.tree.text(path)
    }
}
