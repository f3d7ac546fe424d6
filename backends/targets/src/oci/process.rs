//! The capabilities and the environment of the container's process.

use polc_core::linux;
use polc_core::policy::Verb;
use polc_core::region::{Field, Point, Region};

use super::config::Capabilities;
use super::launch::Launcher;
use crate::job::Job;
use crate::ledger::{Ledger, Verdict};
use crate::standing::Standing;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Capabilities that get around the mounts, each with the syscalls through which it does.
pub const AROUND_MOUNTS: &[(&str, &[&str])] = &[
    ("SYS_ADMIN", &["mount", "umount2", "mount_setattr", "move_mount", "open_tree", "open_tree_attr", "fsopen"]),
    ("DAC_READ_SEARCH", &["open_by_handle_at"]),
    ("SYS_MODULE", &["init_module", "finit_module"]),
];

/// The syscalls that are allowed with at least some arguments.
pub struct Syscalls(Region);

impl Syscalls {
    pub fn of(job: &Job) -> Self {
        Self(Standing::new(job.policy, job.scope, Verb::Syscall).allowed())
    }

    pub fn may_allow(&self, name: &str) -> bool {
        linux::syscall(name).is_some_and(|syscall| {
            self.0.given(&Point::default().with_number(Field::Syscall, syscall.index)) != Region::FALSE
        })
    }
}

pub fn capabilities(job: &Job, syscalls: &Syscalls, ledger: &mut Ledger) -> Capabilities {
    let standing = Standing::new(job.policy, job.scope, Verb::Capability);
    let allowed = standing.allowed();
    let mut granted = Vec::new();
    for (number, name) in (0_u128..).zip(linux::CAPABILITIES) {
        let point = Point::default().with_number(Field::Capability, number);
        if !allowed.contains(&point) {
            continue;
        }
        granted.push(format!("CAP_{name}"));
        let mut ways_around = AROUND_MOUNTS.iter().filter(|(capability, _)| capability == name).flat_map(|way| way.1);
        let verdict = match ways_around.find(|syscall| syscalls.may_allow(syscall)) {
            Some(syscall) => Verdict::gap(
                format!("with {name} and `{syscall}` a process gets around the mounts that enforce the file rules"),
                None,
                &["import \"std/protect/syscalls\", which denies such calls"],
            ),
            None if job.options.rootless.is_some() => {
                Verdict::stricter("a rootless bundle has capabilities only within its own namespaces")
            }
            None => continue,
        };
        for grant in standing.grants.iter().filter(|grant| grant.region.contains(&point)) {
            ledger.record(grant.subject, Verb::Capability, verdict.clone());
        }
    }
    ledger.absorb(standing.ledger);
    // Only the ambient set outlives `execve` for an account other than root, and it must be within the others.
    Capabilities {
        bounding: granted.clone(),
        effective: granted.clone(),
        permitted: granted.clone(),
        inheritable: granted.clone(),
        ambient: granted,
    }
}

/// The command, after the launcher's words if there is one.
pub fn arguments(job: &Job) -> Vec<String> {
    job.options.launcher.iter().flat_map(Launcher::command).chain(job.options.command.clone()).collect()
}

pub fn environment(job: &Job, ledger: &mut Ledger) -> Vec<String> {
    let standing = Standing::new(job.policy, job.scope, Verb::Env);
    let allowed = standing.allowed();
    let reason = "a build cannot know the values of variables, so none is passed in; PATH and HOME get fixed values";
    for grant in &standing.grants {
        ledger.record(grant.subject, Verb::Env, Verdict::stricter(reason));
    }
    ledger.absorb(standing.ledger);
    [("PATH", PATH), ("HOME", &job.policy.anchors.home)]
        .into_iter()
        .filter(|(name, _)| allowed.contains(&Point::default().with_text(Field::Name, name)))
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}
