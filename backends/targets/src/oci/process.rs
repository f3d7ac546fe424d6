//! The capabilities and the environment of the container's process.

use polc_core::linux;
use polc_core::policy::Verb;
use polc_core::region::{Field, Point, Region};

use super::config::Capabilities;
use super::kernel::AROUND_MOUNTS;
use crate::approximation::UnderApproximation;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::job::Job;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The syscalls that are allowed with at least some arguments.
pub struct Syscalls(Region);

impl Syscalls {
    pub fn of(job: &Job) -> Self {
        Self(UnderApproximation::of(job, Verb::Syscall).allowed())
    }

    pub fn may_allow(&self, name: &str) -> bool {
        linux::syscall(name).is_some_and(|syscall| {
            self.0.given(&Point::default().with_number(Field::Syscall, syscall.index)) != Region::FALSE
        })
    }
}

pub fn capabilities(job: &Job, syscalls: &Syscalls, coverage: &mut CoverageEntries) -> Capabilities {
    let approximation = UnderApproximation::of(job, Verb::Capability);
    let allowed = approximation.allowed();
    let mut granted = Vec::new();
    for (number, name) in (0_u128..).zip(linux::CAPABILITIES) {
        let point = Point::default().with_number(Field::Capability, number);
        if !allowed.contains(&point) {
            continue;
        }
        granted.push(format!("CAP_{name}"));
        let mut ways_around = AROUND_MOUNTS.iter().filter(|(capability, _)| capability == name).flat_map(|way| way.1);
        let enforcement = match ways_around.find(|syscall| syscalls.may_allow(syscall)) {
            Some(syscall) => Enforcement::gap(
                GapCause::CapabilityBypassesMounts { capability: name, syscall },
                None,
                &["import \"std/protect/syscalls\", which denies such calls"],
            ),
            None if job.options.rootless.is_some() => {
                Enforcement::stricter("a rootless bundle has capabilities only within its own namespaces")
            }
            None => continue,
        };
        for grant in approximation.grants.iter().filter(|grant| grant.region.contains(&point)) {
            coverage.record(grant.subject, Verb::Capability, enforcement.clone());
        }
    }
    coverage.merge(approximation.coverage);
    // Only the ambient set outlives `execve` for an account other than root, and it must be within the others.
    Capabilities {
        bounding: granted.clone(),
        effective: granted.clone(),
        permitted: granted.clone(),
        inheritable: granted.clone(),
        ambient: granted,
    }
}

pub fn environment(job: &Job, coverage: &mut CoverageEntries) -> Vec<String> {
    let approximation = UnderApproximation::of(job, Verb::Env);
    let allowed = approximation.allowed();
    let reason = "a build cannot know the values of variables, so none is passed in; PATH and HOME get fixed values";
    for grant in &approximation.grants {
        coverage.record(grant.subject, Verb::Env, Enforcement::stricter(reason));
    }
    coverage.merge(approximation.coverage);
    [("PATH", PATH), ("HOME", &job.policy.anchors.home)]
        .into_iter()
        .filter(|(name, _)| allowed.contains(&Point::default().with_text(Field::Name, name)))
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}
