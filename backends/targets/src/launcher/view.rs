//! The host's tree as the sandbox will find it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use polc_lang::pattern::path;
use polc_lang::policy::{Effect, Target};
use polc_lang::text::quote;

use crate::files;
use crate::job::Job;
use crate::oci::kernel::SHARED_MEMORY;
use crate::oci::scratch::{PAGE, SHARED_MEMORY_BYTES};
use crate::tree::{Entry, Tree};

/// What git would run, or take commands from. A pattern finds these in each repository, whether they exist or not.
const IN_EVERY_REPOSITORY: [&str; 4] = ["commondir", "config", "config.worktree", "hooks"];

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Scratch {
    pub bytes: Option<u64>,
    /// What must be there for a rule or a mount, parents first.
    pub directories: BTreeSet<String>,
}

pub struct View<'a> {
    pub host: &'a dyn Tree,
    /// By real path.
    pub scratches: BTreeMap<String, Scratch>,
    /// The real name of /dev/shm.
    pub shared_memory: String,
    /// The workspace or the home, if a scratch directory would hide it and something in it is granted.
    pub carried: Vec<String>,
    granted: Vec<String>,
    /// Directories in which a pattern could not be looked for.
    pub unlisted: RefCell<BTreeSet<String>>,
}

/// A reason that was worded for a build, as it holds for a run.
pub fn at_the_start(reason: &str) -> String {
    reason.replace("under `--root`", "at the start")
}

/// The scratch directory that holds a path, unless the path is in something that is carried into that.
pub fn scratch_of<'p>(scratches: &BTreeMap<String, Scratch>, carried: &[String], named: &'p str) -> Option<&'p str> {
    let is_own = |above: &&str| scratches.contains_key(*above) || carried.iter().any(|it| it == above);
    path::ancestors(named).find(is_own).filter(|above| scratches.contains_key(*above))
}

impl<'a> View<'a> {
    pub fn new(job: &Job, host: &'a dyn Tree) -> Result<Self, String> {
        let real = |named: &str| {
            let real = files::real(host, named)?.map(|(real, _)| real);
            real.filter(|real| real != "/" && !path::is_within(real, "/proc"))
                .ok_or_else(|| format!("there cannot be a scratch directory at {}", quote(named)))
        };
        let mut scratches: BTreeMap<String, Scratch> = BTreeMap::new();
        for (named, bytes) in job.policy.sandbox_in(job.scope).scratch {
            let scratch = scratches.entry(real(&named)?).or_default();
            scratch.bytes = scratch.bytes.into_iter().chain(bytes.map(|it| (it / PAGE).max(1) * PAGE)).min();
        }
        let shared_memory = real(SHARED_MEMORY)?;
        let usual = Scratch { bytes: Some(SHARED_MEMORY_BYTES), ..Scratch::default() };
        scratches.entry(shared_memory.clone()).or_insert(usual);

        let grants = job.policy.rules.iter().filter(|it| it.effect == Effect::Allow && job.scope.includes(it.block));
        let globs = grants.flat_map(|rule| &rule.selector.targets).flat_map(Target::paths);
        let granted = globs.map(|glob| glob.base().to_owned()).collect();
        let mut view =
            Self { host, scratches, shared_memory, granted, carried: Vec::new(), unlisted: RefCell::default() };
        let mut anchors = [&job.policy.anchors.workspace, &job.policy.anchors.home];
        anchors.sort();
        for anchor in anchors {
            let is_hidden = view.is_scratch(anchor) && !view.scratches.contains_key(anchor);
            if is_hidden
                && view.granted.iter().any(|granted| path::is_within(granted, anchor))
                && files::real(host, anchor)? == Some((anchor.clone(), Some(Entry::Directory)))
            {
                view.carried.push(anchor.clone());
            }
        }
        Ok(view)
    }

    /// For a directory that cannot be listed: its entries that lead to a grant.
    fn guess(&self, directory: &str) -> Result<Vec<(String, Entry)>, String> {
        self.unlisted.borrow_mut().insert(directory.to_owned());
        let mut entries = BTreeMap::new();
        for granted in &self.granted {
            let real = files::real(self.host, granted)?.map(|(real, _)| real);
            let steps = path::ancestors(granted).chain(real.iter().flat_map(|real| path::ancestors(real)));
            for step in steps.filter(|step| path::parent(step) == Some(directory)) {
                let name = step.rsplit('/').next().unwrap_or(step).to_owned();
                entries.extend(self.host.entry(step)?.map(|entry| (name, entry)));
            }
        }
        Ok(entries.into_iter().collect())
    }

    pub fn scratch_of<'p>(&self, named: &'p str) -> Option<&'p str> {
        scratch_of(&self.scratches, &self.carried, named)
    }

    pub fn is_scratch(&self, named: &str) -> bool {
        self.scratch_of(named).is_some()
    }
}

/// The sandbox has other processes than the host.
fn is_of_a_process(named: &str) -> bool {
    named.strip_prefix("/proc/").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

impl Tree for View<'_> {
    /// What a rule names in a scratch directory is made there, as a directory.
    fn entry(&self, named: &str) -> Result<Option<Entry>, String> {
        match named {
            _ if self.is_scratch(named) => Ok(Some(Entry::Directory)),
            _ if is_of_a_process(named) => Ok(None),
            _ => self.host.entry(named),
        }
    }

    fn list(&self, directory: &str) -> Result<Vec<(String, Entry)>, String> {
        if self.is_scratch(directory) {
            let leading = self.carried.iter().flat_map(|anchor| path::ancestors(anchor));
            let inside = leading.filter(|step| path::parent(step) == Some(directory));
            let names: BTreeSet<&str> = inside.filter_map(|step| step.rsplit('/').next()).collect();
            return Ok(names.into_iter().map(|name| (name.to_owned(), Entry::Directory)).collect());
        }
        let is_repository = directory.ends_with("/.git");
        let mut entries = match directory {
            _ if is_repository && self.host.entry(directory)? == Some(Entry::File) => Vec::new(),
            _ => self.host.list(directory).or_else(|_| self.guess(directory))?,
        };
        entries.retain(|(name, _)| directory != "/proc" || !name.starts_with(|c: char| c.is_ascii_digit()));
        // The `.git` of a work tree is a file that says where those are, so it stands for them.
        for (_, entry) in entries.iter_mut().filter(|(name, entry)| name == ".git" && *entry == Entry::File) {
            *entry = Entry::Directory;
        }
        for name in IN_EVERY_REPOSITORY.into_iter().filter(|_| is_repository) {
            if let Err(place) = entries.binary_search_by(|(listed, _)| listed.as_str().cmp(name)) {
                entries.insert(place, (name.to_owned(), Entry::File));
            }
        }
        Ok(entries)
    }

    fn text(&self, named: &str) -> Result<String, String> {
        self.host.text(named)
    }
}
