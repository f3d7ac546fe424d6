//! Limits on all of a sandbox's processes together, in new cgroups beneath polc's own. Either version of the interface serves.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nix::unistd::Pid;
use polc_lang::policy::Resource;

use crate::system::cannot;

pub const ROOT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "polc-";
const PERIOD_MICROSECONDS: u64 = 100_000;
/// The kernel's `PID_MAX_LIMIT`.
const MOST_PROCESSES: u64 = 1 << 22;

#[derive(Default)]
pub struct Cgroups {
    directories: BTreeSet<PathBuf>,
    pub held: BTreeSet<Resource>,
}

/// The files to write, in order. Those for swap exist only where it is accounted.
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
        // The sandbox's first process is polc's.
        (Resource::Processes, _) => vec![("pids.max", amount.saturating_add(1).min(MOST_PROCESSES).to_string())],
        (Resource::Files | Resource::Timeout, _) => Vec::new(),
    }
}

fn write(directory: &Path, file: &str, text: &str) -> io::Result<()> {
    io::Write::write_all(&mut fs::File::options().write(true).open(directory.join(file))?, text.as_bytes())
}

/// polc's cgroup for a controller, from the lines of cgroups(7), and whether that is of the unified hierarchy.
fn own_cgroup(memberships: &str, controller: &str) -> Option<(PathBuf, bool)> {
    let rows = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let legacy = rows.clone().find(|(controllers, _)| controllers.split(',').any(|it| it == controller));
    let (hierarchy, path) = legacy.or(rows.clone().find(|(controllers, _)| controllers.is_empty()))?;
    Some((Path::new(ROOT).join(hierarchy).join(path.trim_start_matches('/')), hierarchy.is_empty()))
}

/// A unified cgroup hands a controller down only while it has no processes itself. polc steps aside if it is alone.
fn hand_down(own: &Path, controller: &str, init: Pid) -> io::Result<()> {
    let enable = || write(own, "cgroup.subtree_control", &format!("+{controller}"));
    let members = fs::read_to_string(own.join("cgroup.procs"))?;
    let ours = [Pid::this(), init].map(|process| process.to_string());
    if !members.is_empty() && members.lines().all(|member| ours.iter().any(|process| process == member)) {
        let aside = own.join("supervisor");
        fs::create_dir_all(&aside)?;
        members.lines().try_for_each(|member| write(&aside, "cgroup.procs", member))?;
    } else if !members.is_empty() && own.join("cgroup.type").exists() {
        return Err(ErrorKind::ResourceBusy.into());
    }
    enable()
}

/// Removes the cgroups of runs that were killed. One that has a process cannot be removed.
fn sweep(own: &Path) {
    for entry in fs::read_dir(own).into_iter().flatten().flatten() {
        let owner = entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse::<u32>().ok());
        if owner.is_some_and(|owner| owner == std::process::id() || !Path::new(&format!("/proc/{owner}")).exists()) {
            _ = fs::remove_dir(entry.path());
        }
    }
}

impl Cgroups {
    /// Holds each limit that this account is able to.
    pub fn create(limits: &BTreeMap<Resource, u64>, init: Pid) -> Self {
        let (mut cgroups, memberships) =
            (Self::default(), std::cell::LazyCell::new(|| fs::read_to_string("/proc/self/cgroup")));
        for (resource, controller) in
            [(Resource::Memory, "memory"), (Resource::Cpus, "cpu"), (Resource::Processes, "pids")]
        {
            let Some(amount) = limits.get(&resource) else { continue };
            let Some((own, is_unified)) = memberships.as_ref().ok().and_then(|it| own_cgroup(it, controller)) else {
                continue;
            };
            let directory = own.join(format!("{PREFIX}{}", std::process::id()));
            let mut hold = || {
                if is_unified {
                    hand_down(&own, controller, init)?;
                }
                if !cgroups.directories.contains(&directory) {
                    sweep(&own);
                    fs::create_dir(&directory)?;
                    cgroups.directories.insert(directory.clone());
                }
                let settings = settings(resource, *amount, is_unified);
                let present = settings.iter().filter(|(file, _)| !file.contains("sw") || directory.join(file).exists());
                present.into_iter().try_for_each(|(file, text)| write(&directory, file, text))
            };
            if hold().is_ok() {
                cgroups.held.insert(resource);
            }
        }
        cgroups
    }

    pub fn enter(&self, process: Pid) -> Result<(), String> {
        let enter = |directory: &PathBuf| {
            write(directory, "cgroup.procs", &process.to_string()).map_err(cannot("enter", directory))
        };
        self.directories.iter().filter(|_| !self.held.is_empty()).try_for_each(enter)
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.directories.iter().for_each(|directory| _ = fs::remove_dir(directory));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_is_found_in_either_hierarchy() {
        let hybrid = "4:memory:/a\n2:cpu,cpuacct:/b\n0::/c\n";
        assert_eq!(own_cgroup(hybrid, "cpu"), Some(("/sys/fs/cgroup/cpu,cpuacct/b".into(), false)));
        assert_eq!(
            own_cgroup("0::/user.slice/a:b.scope\n", "pids"),
            Some(("/sys/fs/cgroup/user.slice/a:b.scope".into(), true))
        );
    }
}
