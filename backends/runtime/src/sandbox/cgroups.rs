//! Limits on all of a sandbox's processes together, in new cgroups beneath polc's own. Both cgroup v1 and v2 work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nix::unistd::Pid;
use polc_core::policy::Resource;

use crate::system::{FileError, cannot};

pub const ROOT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "polc-";
const PERIOD_MICROSECONDS: u64 = 100_000;
/// The kernel's `PID_MAX_LIMIT`.
const MAX_PROCESSES: u64 = 1 << 22;
const CONTROLLERS: [(Resource, &str); 3] =
    [(Resource::Memory, "memory"), (Resource::Cpus, "cpu"), (Resource::Processes, "pids")];
/// These files exist only where swap is accounted.
const OF_SWAP: [&str; 2] = ["memory.swap.max", "memory.memsw.limit_in_bytes"];

#[derive(Default)]
pub(crate) struct Cgroups {
    directories: BTreeSet<PathBuf>,
    pub held: BTreeSet<Resource>,
}

/// The files to write, in order.
fn settings(resource: Resource, amount: u64, is_unified: bool) -> Vec<(&'static str, String)> {
    let quota = amount.saturating_mul(PERIOD_MICROSECONDS / 1_000);
    match (resource, is_unified) {
        (Resource::Memory, true) => vec![("memory.max", amount.to_string()), ("memory.swap.max", "0".to_owned())],
        (Resource::Memory, false) => {
            ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"].map(|file| (file, amount.to_string())).into()
        }
        (Resource::Cpus, true) => vec![("cpu.max", format!("{quota} {PERIOD_MICROSECONDS}"))],
        (Resource::Cpus, false) => {
            vec![("cpu.cfs_period_us", PERIOD_MICROSECONDS.to_string()), ("cpu.cfs_quota_us", quota.to_string())]
        }
        // One more is allowed for the sandbox's first process, which is polc's.
        (Resource::Processes, _) => vec![("pids.max", amount.saturating_add(1).min(MAX_PROCESSES).to_string())],
        (Resource::Files | Resource::Timeout, _) => Vec::new(),
    }
}

fn write(directory: &Path, file: &str, text: &str) -> io::Result<()> {
    io::Write::write_all(&mut fs::File::options().write(true).open(directory.join(file))?, text.as_bytes())
}

/// The machine's cgroups, as this process sees them.
struct Hierarchies<'a> {
    root: &'a Path,
    /// The lines of /proc/self/cgroup, which cgroups(7) describes.
    memberships: &'a str,
    /// Makes a cgroup, which comes with its files.
    make: &'a dyn Fn(&Path) -> io::Result<()>,
}

impl Hierarchies<'_> {
    /// polc's cgroup for a controller, and whether that is of the unified hierarchy.
    fn own(&self, controller: &str) -> Option<(PathBuf, bool)> {
        let rows = self.memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let legacy = rows.clone().find(|(controllers, _)| controllers.split(',').any(|it| it == controller));
        let (hierarchy, path) = legacy.or(rows.clone().find(|(controllers, _)| controllers.is_empty()))?;
        // A cgroup outside this process's cgroup namespace is named from above the mount.
        let is_in_sight = path.split('/').all(|part| part != "..");
        is_in_sight.then(|| (self.root.join(hierarchy).join(path.trim_start_matches('/')), hierarchy.is_empty()))
    }

    /// Enables a controller for the children of polc's cgroup. A v2 cgroup can do that only while it has no processes
    /// itself, unless it is the root, which has no type. So polc moves into a child cgroup if it has its own to itself.
    fn hand_down(&self, own: &Path, controller: &str, init: Pid) -> io::Result<()> {
        if !fs::read_to_string(own.join("cgroup.controllers"))?.split_whitespace().any(|it| it == controller) {
            return Err(ErrorKind::Unsupported.into());
        }
        let members = fs::read_to_string(own.join("cgroup.procs"))?;
        if !members.is_empty() && own.join("cgroup.type").exists() {
            let (ours, aside) = ([Pid::this(), init].map(|process| process.to_string()), own.join("supervisor"));
            if !members.lines().all(|member| ours.iter().any(|process| process == member)) {
                return Err(ErrorKind::ResourceBusy.into());
            }
            if !aside.exists() {
                (self.make)(&aside)?;
            }
            members.lines().try_for_each(|member| write(&aside, "cgroup.procs", member))?;
        }
        write(own, "cgroup.subtree_control", &format!("+{controller}"))
    }
}

/// Removes the cgroups of runs that were killed. The kernel refuses to remove a cgroup that has a process.
fn remove_stale(own: &Path) {
    for entry in fs::read_dir(own).into_iter().flatten().flatten() {
        let owner = entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse::<u32>().ok());
        if owner.is_some_and(|owner| owner == std::process::id() || !Path::new(&format!("/proc/{owner}")).exists()) {
            _ = fs::remove_dir(entry.path());
        }
    }
}

impl Cgroups {
    /// Enforces each limit that this account is able to.
    pub fn create(limits: &BTreeMap<Resource, u64>, init: Pid) -> Self {
        let is_needed = CONTROLLERS.iter().any(|(resource, _)| limits.contains_key(resource));
        let memberships = is_needed.then(|| fs::read_to_string("/proc/self/cgroup").ok()).flatten().unwrap_or_default();
        let make = |path: &Path| fs::create_dir(path);
        Self::create_in(&Hierarchies { root: Path::new(ROOT), memberships: &memberships, make: &make }, limits, init)
    }

    fn create_in(hierarchies: &Hierarchies, limits: &BTreeMap<Resource, u64>, init: Pid) -> Self {
        let mut cgroups = Self::default();
        for (resource, controller) in CONTROLLERS {
            let Some((amount, (own, is_unified))) = limits.get(&resource).zip(hierarchies.own(controller)) else {
                continue;
            };
            let directory = own.join(format!("{PREFIX}{}", std::process::id()));
            let mut hold = || {
                if is_unified {
                    hierarchies.hand_down(&own, controller, init)?;
                }
                if !cgroups.directories.contains(&directory) {
                    remove_stale(&own);
                    (hierarchies.make)(&directory)?;
                    cgroups.directories.insert(directory.clone());
                }
                let is_there = |file: &str| !OF_SWAP.contains(&file) || directory.join(file).exists();
                let mut present =
                    settings(resource, *amount, is_unified).into_iter().filter(|(file, _)| is_there(file));
                present.try_for_each(|(file, text)| write(&directory, file, &text))
            };
            if hold().is_ok() {
                cgroups.held.insert(resource);
            }
        }
        cgroups
    }

    pub fn enter(&self, process: Pid) -> Result<(), FileError> {
        let enter = |directory: &PathBuf| {
            write(directory, "cgroup.procs", &process.to_string()).map_err(cannot("enter", directory))
        };
        self.directories.iter().filter(|_| !self.held.is_empty()).try_for_each(enter)
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        for directory in &self.directories {
            _ = fs::remove_dir(directory);
        }
    }
}

/// Plain directories stand in for the unified hierarchy, with the files that the kernel's cgroup-v2.rst gives a cgroup.
#[cfg(test)]
mod tests {
    use super::*;

    const INIT: Pid = Pid::from_raw(4_000_000);
    const LIMITS: [&str; 4] = ["memory.max", "memory.swap.max", "cpu.max", "pids.max"];

    fn make(path: &Path) -> io::Result<()> {
        fs::create_dir(path)?;
        let core = ["cgroup.controllers", "cgroup.procs", "cgroup.subtree_control", "cgroup.type"];
        core.iter().chain(&LIMITS).try_for_each(|file| fs::write(path.join(file), ""))
    }

    /// Limits all three resources from within a scope that has these controllers, and these members beside polc's.
    fn in_scope(controllers: &str, others: &str) -> (Cgroups, PathBuf, tempfile::TempDir) {
        let root = tempfile::tempdir().unwrap();
        let own = root.path().join("a.scope");
        make(&own).unwrap();
        fs::write(own.join("cgroup.controllers"), controllers).unwrap();
        fs::write(own.join("cgroup.procs"), format!("{}\n{others}{INIT}\n", Pid::this())).unwrap();
        let limits = [(Resource::Memory, 1 << 30), (Resource::Cpus, 1_500), (Resource::Processes, 20)].into();
        let hierarchies = Hierarchies { root: root.path(), memberships: "0::/a.scope\n", make: &make };
        (Cgroups::create_in(&hierarchies, &limits, INIT), own, root)
    }

    #[test]
    fn a_delegated_scope_gets_each_limit_in_the_files_of_version_2() {
        let (cgroups, own, _root) = in_scope("cpu io memory pids\n", "");
        cgroups.enter(INIT).unwrap();
        let read = |file: &str| fs::read_to_string(own.join(format!("polc-{}/{file}", Pid::this()))).unwrap();
        assert_eq!(LIMITS.map(read), ["1073741824", "0", "150000 100000", "21"]);
        assert_eq!((read("cgroup.procs"), cgroups.held.len()), (INIT.to_string(), 3));
        assert_eq!(read("../supervisor/cgroup.procs"), INIT.to_string());
        assert!(read("../cgroup.subtree_control").starts_with("+pids"));
    }

    #[test]
    fn a_limit_is_held_only_by_a_controller_that_the_scope_can_hand_down() {
        assert_eq!(in_scope("cpuset memory pids\n", "").0.held, [Resource::Memory, Resource::Processes].into());
        for (controllers, others) in [("io\n", ""), ("cpu memory pids\n", "1\n")] {
            let (cgroups, own, _root) = in_scope(controllers, others);
            assert!(cgroups.held.is_empty() && !own.join("supervisor").exists());
        }
    }

    #[test]
    fn a_controller_is_found_in_either_hierarchy() {
        let own =
            |memberships, controller| Hierarchies { root: Path::new("/r"), memberships, make: &make }.own(controller);
        assert_eq!(own("4:memory:/a\n2:cpu,cpuacct:/b\n0::/c\n", "cpu"), Some(("/r/cpu,cpuacct/b".into(), false)));
        assert_eq!(own("0::/user.slice/a:b.scope\n", "pids"), Some(("/r/user.slice/a:b.scope".into(), true)));
        assert_eq!(own("0::/../other\n", "pids"), None);
    }
}
