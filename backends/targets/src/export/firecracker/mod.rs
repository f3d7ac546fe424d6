//! The `firecracker` target: a microVM's machine, drives and network. Its companion targets govern the verbs.

pub(crate) mod format;

use polc_core::policy::{Isolation, Resource, Setting, TargetName};

use self::format::{MEBIBYTE, read, write};
use super::config::SandboxConfig;
use super::{Export, ExportError, process};
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::gap_cause::GapCause;
use crate::job::Job;

/// `nftables` is for the host, and the other two are for the guest.
pub(crate) const COMPANIONS: [TargetName; 3] = [TargetName::Nftables, TargetName::Landlock, TargetName::Seccomp];

pub const EXPORT: Export = Export {
    documents: &["firecracker/vm.json"],
    attachments: &[],
    verbs: &[],
    monitored: &[],
    has_settings: true,
    assumptions: &[
        "ruleset.nft is loaded before the machine starts, in the network namespace that holds the tap",
        "Firecracker runs under its jailer",
        "the guest's init starts the agent with `polc run --artifacts`, on a kernel that has Landlock",
        "the drives hold nothing that a guest may not have, should the agent take over its kernel",
    ],
    baseline: &["the serial console"],
    lower,
    write,
    read,
};

const USUAL_MEBIBYTES: u64 = 512;
const MOST_PROCESSORS: u64 = 32;

fn lower(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    if job.options.iface.is_none() {
        return Err(ExportError::NoTapDevice);
    }
    let limits = job.policy.sandbox_in(job.scope).limits;
    let memory = limits.get(&Resource::Memory).map_or(USUAL_MEBIBYTES, |bytes| (bytes / MEBIBYTE).max(1)) * MEBIBYTE;
    let cpus =
        limits.get(&Resource::Cpus).map_or(1, |thousandths| (thousandths / 1_000).clamp(1, MOST_PROCESSORS)) * 1_000;
    let config = SandboxConfig {
        limits: [(Resource::Memory, memory), (Resource::Cpus, cpus)].into(),
        ..SandboxConfig::default()
    };
    process::record_settings(job, Isolation::Microvm, &mut out.coverage, |setting| match setting {
        Setting::Limit(resource, wanted) if let Some(given) = config.limits.get(resource) => {
            if given > wanted {
                Enforcement::gap(GapCause::MachineTooSmall, None, &["raise the limit"])
            } else if *given < limits[resource] {
                Enforcement::stricter(format!("a machine has whole MiB, and up to {MOST_PROCESSORS} whole processors"))
            } else {
                Enforcement::exact()
            }
        }
        _ => Enforcement::elsewhere("only the guest can hold this, with the target `oci` or with `polc run`"),
    });
    Ok(config)
}
