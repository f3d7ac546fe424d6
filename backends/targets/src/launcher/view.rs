//! The host's tree as the sandbox will find it.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Effect, Pattern};

use super::PlanError;
use crate::job::Job;
use crate::links;
use crate::oci::kernel::{PAGE, SHARED_MEMORY, SHARED_MEMORY_BYTES};
use crate::tree::{Entry, Tree, TreeError};

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Scratch {
    pub bytes: Option<u64>,
    /// The paths that must exist for a rule or a mount, parents first. They include the carried paths, which may be
    /// files.
    pub directories: BTreeSet<String>,
    /// The host's directory that keeps the content from run to run, if this is a cache.
    pub store: Option<String>,
}

pub struct View<'a> {
    pub host: &'a dyn Tree,
    /// The scratch directories, by real path.
    pub scratches: BTreeMap<String, Scratch>,
    /// The real name of /dev/shm.
    pub shared_memory: String,
    /// The granted paths beneath a scratch directory that exist on the host. They are carried into the scratch
    /// directory, so that they stay visible.
    pub carried: Vec<String>,
}

/// The scratch directory that contains a path, unless the path is within one of the `carried` paths.
pub fn scratch_of<'p>(scratches: &BTreeMap<String, Scratch>, carried: &[String], named: &'p str) -> Option<&'p str> {
    let is_own = |above: &&str| scratches.contains_key(*above) || carried.iter().any(|it| it == above);
    path::ancestors(named).find(is_own).filter(|above| scratches.contains_key(*above))
}

impl<'a> View<'a> {
    /// The host's tree as it is.
    pub fn plain(host: &'a dyn Tree) -> Self {
        Self { host, scratches: BTreeMap::new(), shared_memory: String::new(), carried: Vec::new() }
    }

    /// The host's tree with the scratch directories that a mount namespace gives.
    pub(crate) fn with_scratches(job: &Job, host: &'a dyn Tree) -> Result<Self, PlanError> {
        let real = |named: &str| {
            let real = links::real(host, named)?.map(|(real, _)| real);
            real.filter(|real| real != "/" && !path::is_within(real, "/proc"))
                .ok_or_else(|| PlanError::ScratchNotAllowed(named.to_owned()))
        };
        let mut view = Self { shared_memory: real(SHARED_MEMORY)?, ..Self::plain(host) };
        for (named, bytes) in job.policy.sandbox_in(job.scope).scratch {
            let scratch = view.scratches.entry(real(&named)?).or_default();
            scratch.bytes = scratch.bytes.into_iter().chain(bytes.map(|it| (it / PAGE).max(1) * PAGE)).min();
        }
        let usual = Scratch { bytes: Some(SHARED_MEMORY_BYTES), ..Scratch::default() };
        view.scratches.entry(view.shared_memory.clone()).or_insert(usual);

        let grants = job.policy.rules.iter().filter(|it| it.effect == Effect::Allow && job.scope.includes(it.block));
        let globs = grants.flat_map(|rule| &rule.selector.patterns).flat_map(Pattern::paths);
        let mut granted: BTreeSet<&str> = globs.map(|glob| glob.base()).collect();
        let workspace = &job.policy.anchors.workspace;
        if granted.iter().any(|granted| path::is_within(granted, workspace)) {
            granted.insert(workspace);
        }
        for granted in granted {
            let is_hidden = view.is_scratch(granted) && !view.scratches.contains_key(granted);
            if is_hidden && links::real(host, granted)?.is_some_and(|(real, entry)| real == granted && entry.is_some())
            {
                view.carried.push(granted.to_owned());
            }
        }
        Ok(view)
    }

    pub fn scratch_of<'p>(&self, named: &'p str) -> Option<&'p str> {
        scratch_of(&self.scratches, &self.carried, named)
    }

    pub fn is_scratch(&self, named: &str) -> bool {
        self.scratch_of(named).is_some()
    }
}

/// Whether a path is in /proc/PID. Processes come and go, and the sandbox may have others than the host.
fn is_of_a_process(named: &str) -> bool {
    named.strip_prefix("/proc/").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

impl Tree for View<'_> {
    /// What a grant names in a scratch directory is made there, as a directory.
    fn entry(&self, named: &str) -> Result<Option<Entry>, TreeError> {
        match named {
            _ if self.is_scratch(named) => Ok(Some(Entry::Directory)),
            _ if is_of_a_process(named) => Ok(None),
            _ => self.host.entry(named),
        }
    }

    fn list(&self, directory: &str) -> Result<Vec<(String, Entry)>, TreeError> {
        if self.is_scratch(directory) {
            let leading = self.carried.iter().flat_map(|carried| path::ancestors(carried));
            let inside: BTreeSet<&str> = leading.filter(|step| path::parent(step) == Some(directory)).collect();
            let mut entries = Vec::new();
            for step in inside {
                entries.extend(step.rsplit('/').next().map(str::to_owned).zip(self.entry(step)?));
            }
            return Ok(entries);
        }
        // Names are decided when they are used, so a directory that cannot be listed hides nothing but links.
        let mut entries = self.host.list(directory).unwrap_or_default();
        entries.retain(|(name, _)| directory != "/proc" || !name.starts_with(|c: char| c.is_ascii_digit()));
        Ok(entries)
    }

    fn text(&self, named: &str) -> Result<String, TreeError> {
        self.host.text(named)
    }
}
