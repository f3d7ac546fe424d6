//! Writes and reads Firecracker's `vm.json`.

use polc_core::policy::{Effect, Resource, Verb};
use polc_core::region::Region;
use polc_syntax::text;
use serde_json::{Value, json};

use crate::export::ReadError;
use crate::export::config::SandboxConfig;
use crate::job::Job;

pub(super) const MEBIBYTE: u64 = 1 << 20;

pub(super) fn write(job: &Job, config: &SandboxConfig) -> Vec<String> {
    let workspace = Region::tree(&job.policy.anchors.workspace);
    let is_written = job.rules().any(|(_, rule)| {
        // A search that gives up leaves the drive read-only.
        rule.effect == Effect::Allow && matches!(rule.selector.region(Verb::Write).and(&workspace).find(), Ok(Some(_)))
    });
    let drive = |name: &str, is_root, is_writable: bool| json!({"drive_id": name, "path_on_host": format!("{name}.ext4"), "is_root_device": is_root, "is_read_only": !is_writable});
    let limit = |resource, unit| config.limits.get(&resource).map(|most| most / unit);
    let machine = json!({
        "boot-source": {"kernel_image_path": "vmlinux", "boot_args": "console=ttyS0 reboot=k panic=1"},
        "machine-config": {"vcpu_count": limit(Resource::Cpus, 1_000), "mem_size_mib": limit(Resource::Memory, MEBIBYTE), "smt": false},
        "drives": [drive("rootfs", true, false), drive("workspace", false, is_written)],
        "network-interfaces": [{"iface_id": "eth0", "host_dev_name": job.options.iface}],
    });
    vec![text::json(&machine, true)]
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    let machine: Value = serde_json::from_str(documents[0])?;
    let limit = |(resource, key, unit): (Resource, &str, u64)| {
        Some((resource, machine["machine-config"][key].as_u64()?.checked_mul(unit)?))
    };
    let limits = [(Resource::Cpus, "vcpu_count", 1_000), (Resource::Memory, "mem_size_mib", MEBIBYTE)];
    Ok(SandboxConfig { limits: limits.into_iter().filter_map(limit).collect(), ..SandboxConfig::default() })
}
