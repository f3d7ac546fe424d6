//! Scratch directories, and the trees as they look with those in place.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use polc_core::policy::{Setting, Verb};
use polc_syntax::text::quote;

use super::kernel;
use super::plan::{Content, Places};
use crate::files;
use crate::job::Job;
use crate::ledger::{Ledger, Subject, Verdict};
use crate::tree::{Entry, Tree};

/// tmpfs rounds a size up to whole pages, and takes a size of 0 for no limit.
pub const PAGE: u64 = 4096;
pub const SHARED_MEMORY_BYTES: u64 = 64 << 20;

/// By real path.
pub type Scratches = BTreeMap<String, Scratch>;

#[derive(Default)]
pub struct Scratch {
    pub bytes: Option<u64>,
    pub settings: Vec<Subject>,
    /// How many writable mounts share the size.
    pub parts: u64,
}

impl Scratch {
    pub fn bytes_of_part(&self) -> Option<u64> {
        self.bytes.map(|bytes| (bytes / self.parts.max(1) / PAGE).max(1) * PAGE)
    }
}

pub fn collect(job: &Job) -> Result<Scratches, String> {
    let mut scratches = Scratches::new();
    for (subject, setting) in job.settings() {
        let Setting::Scratch { path, bytes } = setting else { continue };
        // The grants for it are resolved too, and must not end up on the host's directory of the other name.
        let real = match job.root {
            Some(tree) => files::real(tree, path)?.map(|(real, _)| real),
            None => Some(path.clone()),
        };
        let real = real.filter(|real| real != "/" && !kernel::owns(real));
        let scratch = real.ok_or_else(|| format!("a bundle cannot have a scratch directory at {}", quote(path)))?;
        let scratch = scratches.entry(scratch).or_default();
        scratch.bytes = scratch.bytes.iter().chain(bytes).copied().min();
        scratch.settings.push(subject);
    }
    let shared_memory = || Scratch { bytes: Some(SHARED_MEMORY_BYTES), ..Scratch::default() };
    scratches.entry(kernel::SHARED_MEMORY.to_owned()).or_insert_with(shared_memory);
    Ok(scratches)
}

/// Rules inside a scratch directory split it into several file systems.
pub fn share_out(scratches: &mut Scratches, places: &Places, ledger: &mut Ledger) {
    for place in places.values().filter(|place| place.rights.has(Verb::Write)) {
        if let Content::Scratch(path) = &place.content {
            scratches.entry(path.clone()).or_default().parts += 1;
        }
    }
    for scratch in scratches.values() {
        let verdict = match (scratch.bytes, scratch.parts) {
            (Some(bytes), parts) if bytes < parts * PAGE => {
                Verdict::gap(format!("the size cannot be kept below {} bytes", parts * PAGE), None, &["raise the size"])
            }
            (Some(_), parts @ 2..) => {
                Verdict::stricter(format!("rules inside it split it into {parts} mounts, each with an equal share"))
            }
            (Some(_) | None, _) => continue,
        };
        scratch.settings.iter().for_each(|setting| ledger.record(*setting, None, verdict.clone()));
    }
}

/// A tree without what the container has afresh: the content of /proc, /dev and the scratch directories.
pub struct Emptied<'a> {
    pub tree: &'a dyn Tree,
    pub scratches: &'a Scratches,
}

impl Emptied<'_> {
    fn is_empty(&self, directory: &str) -> bool {
        kernel::owns(directory) || files::nearest(self.scratches, directory).is_some()
    }
}

impl Tree for Emptied<'_> {
    fn entry(&self, path: &str) -> Result<Option<Entry>, String> {
        if path::parent(path).is_some_and(|parent| self.is_empty(parent)) { Ok(None) } else { self.tree.entry(path) }
    }

    fn list(&self, directory: &str) -> Result<Vec<(String, Entry)>, String> {
        if self.is_empty(directory) { Ok(Vec::new()) } else { self.tree.list(directory) }
    }

    fn text(&self, path: &str) -> Result<String, String> {
        self.tree.text(path)
    }
}
