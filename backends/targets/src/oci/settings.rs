//! Lowers the `sandbox` block to the account, the cgroup limits and the resource limits.

use polc_core::policy::{Isolation, Resource, Sandbox, Setting};

use super::OciError;
use super::config::{
    CPU_PERIOD_MICROSECONDS, Cpu, DeviceRule, IdMapping, MOST_PROCESSES, Memory, Pids, QUOTA_PER_THOUSANDTH, Resources,
    Rlimit,
};
use crate::account::{Account, LookupError, NOBODY, look_up};
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::job::Job;

pub struct Settings {
    /// The account as the container sees it.
    pub account: Account,
    pub uid_mappings: Vec<IdMapping>,
    pub gid_mappings: Vec<IdMapping>,
    pub resources: Option<Resources>,
    pub rlimits: Vec<Rlimit>,
}

pub fn lower(
    job: &Job,
    sandbox: &Sandbox,
    provided: Isolation,
    coverage: &mut CoverageEntries,
) -> Result<Settings, OciError> {
    let starter = job.options.rootless.map(|(uid, gid)| Account { uid, gid });
    if starter.is_some_and(|starter| starter.uid == u32::MAX || starter.gid == u32::MAX) {
        return Err(OciError::InvalidRootlessId);
    }
    let wanted = sandbox.user.as_ref().map_or(Ok(NOBODY), |user| look_up(user, job.image.or(job.root)));

    for (subject, setting) in job.settings() {
        let enforcement = match setting {
            Setting::User(_) => user_enforcement(&wanted, starter),
            Setting::Limit(resource, _) => limit_enforcement(*resource, starter.is_some()),
            Setting::Scratch { .. } => Enforcement::exact(),
            Setting::Isolation(isolation) if *isolation <= provided => Enforcement::exact(),
            Setting::Isolation(isolation) => Enforcement::gap(
                GapCause::RuntimeNotChosen(*isolation),
                None,
                &["build for a target that isolates so much: `gvisor`, `docker`, `kubernetes` or `firecracker`"],
            ),
        };
        coverage.record(subject, None, enforcement);
    }

    // runc refuses a user namespace without id 0, and an account without privileges can map only one id.
    let as_zero = |host_id| IdMapping { container_id: 0, host_id, size: 1 };
    let open_files = |&most: &u64| Rlimit { kind: "RLIMIT_NOFILE".into(), soft: most, hard: most };
    Ok(Settings {
        account: if starter.is_some() { Account { uid: 0, gid: 0 } } else { wanted.unwrap_or(NOBODY) },
        uid_mappings: starter.iter().map(|starter| as_zero(starter.uid)).collect(),
        gid_mappings: starter.iter().map(|starter| as_zero(starter.gid)).collect(),
        resources: starter.is_none().then(|| cgroup(sandbox)),
        rlimits: sandbox.limits.get(&Resource::Files).map(open_files).into_iter().collect(),
    })
}

fn user_enforcement(wanted: &Result<Account, LookupError>, starter: Option<Account>) -> Enforcement {
    match (wanted, starter) {
        (Err(error), _) => Enforcement::detailed_gap(
            GapCause::UnknownUser,
            error.to_string(),
            None,
            &["name a tree that has the account with --rootfs or --root", "give the user as numbers"],
        ),
        (Ok(wanted), Some(starter)) if *wanted != starter => Enforcement::gap(
            GapCause::RootlessAccount { uid: starter.uid, gid: starter.gid },
            None,
            &[
                &format!("build with --uid {} --gid {}, and start it as that account", wanted.uid, wanted.gid),
                "build without --rootless",
            ],
        ),
        (Ok(_), _) => Enforcement::exact(),
    }
}

fn limit_enforcement(resource: Resource, is_rootless: bool) -> Enforcement {
    match resource {
        Resource::Timeout => Enforcement::elsewhere("a runtime has no time limit, so whatever starts it must keep one"),
        Resource::Memory | Resource::Cpus | Resource::Processes if is_rootless => {
            Enforcement::gap(GapCause::RootlessLimit, None, &["build without --rootless"])
        }
        Resource::Memory | Resource::Cpus | Resource::Processes | Resource::Files => Enforcement::exact(),
    }
}

fn cgroup(sandbox: &Sandbox) -> Resources {
    let limit = |resource| sandbox.limits.get(&resource).copied();
    // A negative number would mean no limit.
    let signed = |amount: u64| i64::try_from(amount).unwrap_or(i64::MAX);
    Resources {
        devices: vec![DeviceRule { allow: false, access: "rwm".into() }],
        memory: limit(Resource::Memory).map(signed).map(|bytes| Memory { limit: bytes, swap: bytes }),
        cpu: limit(Resource::Cpus).map(|thousandths| Cpu {
            quota: signed(thousandths.saturating_mul(QUOTA_PER_THOUSANDTH)),
            period: CPU_PERIOD_MICROSECONDS,
        }),
        pids: limit(Resource::Processes).map(|most| Pids { limit: signed(most.min(MOST_PROCESSES)) }),
    }
}
