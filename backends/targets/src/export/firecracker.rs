//! The `firecracker` target: a microVM's machine, drives and network. The targets that come with it govern the verbs.

use polc_core::policy::{Effect, Isolation, Resource, Setting, TargetName, Verb};
use polc_core::region::Region;
use polc_syntax::text;
use serde_json::{Value, json};

use super::design::Design;
use super::{Export, process};
use crate::job::{Emitted, Job};
use crate::ledger::Verdict;

/// For the host, and for the guest.
pub const COMPANIONS: [TargetName; 3] = [TargetName::Nftables, TargetName::Landlock, TargetName::Seccomp];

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
    design,
    write,
    read,
};

const MEBIBYTE: u64 = 1 << 20;
const USUAL_MEBIBYTES: u64 = 512;
const MOST_PROCESSORS: u64 = 32;

fn design(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    if job.options.iface.is_none() {
        return Err("it needs --iface, the host's tap device for this machine".to_owned());
    }
    let limits = job.policy.sandbox_in(job.scope).limits;
    let memory = limits.get(&Resource::Memory).map_or(USUAL_MEBIBYTES, |bytes| (bytes / MEBIBYTE).max(1)) * MEBIBYTE;
    let cpus =
        limits.get(&Resource::Cpus).map_or(1, |thousandths| (thousandths / 1_000).clamp(1, MOST_PROCESSORS)) * 1_000;
    let design = Design { limits: [(Resource::Memory, memory), (Resource::Cpus, cpus)].into(), ..Design::default() };
    process::settle(job, Isolation::Microvm, &mut out.ledger, |setting| match setting {
        Setting::Limit(resource, wanted) if let Some(given) = design.limits.get(resource) => {
            if given > wanted {
                Verdict::gap("a machine has at least one processor and one MiB", None, &["raise the limit"])
            } else if *given < limits[resource] {
                Verdict::stricter(format!("a machine has whole MiB, and up to {MOST_PROCESSORS} whole processors"))
            } else {
                Verdict::exact()
            }
        }
        _ => Verdict::elsewhere("only the guest can hold this, with the target `oci` or with `polc run`"),
    });
    Ok(design)
}

fn write(job: &Job, design: &Design) -> Vec<String> {
    let workspace = Region::tree(&job.policy.anchors.workspace);
    let is_written = job.rules().any(|(_, rule)| {
        // A search that gives up leaves the drive read-only.
        rule.effect == Effect::Allow && matches!(rule.selector.region(Verb::Write).and(&workspace).find(), Ok(Some(_)))
    });
    let drive = |name: &str, is_root, is_writable: bool| json!({"drive_id": name, "path_on_host": format!("{name}.ext4"), "is_root_device": is_root, "is_read_only": !is_writable});
    let limit = |resource, unit| design.limits.get(&resource).map(|most| most / unit);
    let machine = json!({
        "boot-source": {"kernel_image_path": "vmlinux", "boot_args": "console=ttyS0 reboot=k panic=1"},
        "machine-config": {"vcpu_count": limit(Resource::Cpus, 1_000), "mem_size_mib": limit(Resource::Memory, MEBIBYTE), "smt": false},
        "drives": [drive("rootfs", true, false), drive("workspace", false, is_written)],
        "network-interfaces": [{"iface_id": "eth0", "host_dev_name": job.options.iface}],
    });
    vec![text::json(&machine, true)]
}

fn read(documents: &[&str]) -> Result<Design, String> {
    let machine: Value = serde_json::from_str(documents[0]).map_err(|error| error.to_string())?;
    let limit = |(resource, key, unit): (Resource, &str, u64)| {
        Some((resource, machine["machine-config"][key].as_u64()?.checked_mul(unit)?))
    };
    let limits = [(Resource::Cpus, "vcpu_count", 1_000), (Resource::Memory, "mem_size_mib", MEBIBYTE)];
    Ok(Design { limits: limits.into_iter().filter_map(limit).collect(), ..Design::default() })
}
