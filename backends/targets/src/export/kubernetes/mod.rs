//! The `kubernetes` target: the agent's Pod, and the objects that must exist before the Pod starts.

pub(crate) mod format;

use polc_core::policy::{Isolation, Resource, Setting, Verb};

use self::format::{read, write};
use super::config::{PathAccess, SandboxConfig};
use super::{Attachment, Export, ExportError, container, process};
use crate::account::NOBODY;
use crate::approximation::deny_all;
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::gap_cause::GapCause;
use crate::gate;
use crate::gate::coverage::record_container_gate;
use crate::job::{Job, Options};
use crate::oci::mount_table::FileKind;
use crate::oci::{self, kernel_coverage};
use crate::path_map::beneath;

pub const EXPORT: Export = Export {
    documents: &["kubernetes/pod.yaml", "kubernetes/cluster.yaml"],
    attachments: &[
        ("kubernetes/seccomp.json", Attachment::Profile),
        ("kubernetes/monitor.json", Attachment::Monitor),
        ("kubernetes/launcher.json", Attachment::LauncherPolicy),
    ],
    verbs: container::VERBS,
    monitored: &gate::VERBS,
    has_settings: true,
    assumptions: &[
        "cluster.yaml is applied first, and the network plugin enforces NetworkPolicy from the Pod's start",
        "no other NetworkPolicy selects these Pods, no other Pod has their labels, and no webhook changes them",
        "the agent cannot reach its own node, which a NetworkPolicy does not close in every network plugin",
        "the agent opens only TCP, UDP and Unix sockets, as under std/base, since a NetworkPolicy need not stop ICMP",
        "the kubelet ends the agent within seconds of its `timeout`",
        "the claim holds the granted paths under their own names, and nothing else replaces a mount point in it",
        "nothing is mounted inside the claim on the node, since `readOnly` does not reach such a mount",
        "seccomp.json is on every node, and a RuntimeClass that `isolation` names applies it inside its guest",
        "the image declares no VOLUME, and the node gives the Pod no swap",
        "history, limits and the audit log end with the gate's Pod, so the agent's is deleted with it",
        oci::NO_MOVES_ACROSS,
        oci::OPEN_SOCKETS,
        "the syscall filter holds on the assumptions that the `seccomp` target lists for seccomp.json",
    ],
    baseline: &[
        "reading the image, a fresh /proc and /sys, and the /etc/hosts, /etc/hostname and /etc/resolv.conf of the Pod",
        "reading and writing the standard devices, /dev/mqueue and /dev/termination-log, and reading a mask",
        "writing to its own processes in /proc",
        "the image's own variables, HOME and HOSTNAME, the addresses of Services, and what tells programs of the gate",
        "the Pod's own loopback",
    ],
    lower,
    write,
    read,
};

const LONGEST_DEADLINE: u64 = i32::MAX as u64;

fn lower(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    container::check_names(job)?;
    // A Pod's files are those of its claim, and the build is not among them.
    let options = Options { output: None, ..job.options.clone() };
    let mut config = container::mounts_on_image(&Job { options: &options, ..*job }, true, out)?;
    let masks = config.paths.iter().filter(|(_, access)| **access == PathAccess::Mask(FileKind::Directory));
    if let Some((inner, _)) = masks.flat_map(|(path, _)| beneath(&config.paths, path)).next() {
        return Err(ExportError::PodMountInsideMask(inner.clone()));
    }
    if let Some(path) = config.paths.keys().find(|path| path.contains(':')) {
        return Err(ExportError::PodMountWithColon(path.clone()));
    }
    kernel_coverage::record_runtime_paths(
        job,
        &[Verb::Read, Verb::Write],
        &["/dev/termination-log"],
        &mut out.coverage,
    );
    let (account, user) = process::account(job);
    let is_root = account.is_some_and(|account| account.uid == 0);
    process::record_settings(job, Isolation::Microvm, &mut out.coverage, |setting| match setting {
        Setting::User(_) if is_root => {
            Enforcement::stricter("the restricted standard forbids root, so it runs as 65534")
        }
        Setting::User(_) => user.clone(),
        Setting::Limit(Resource::Processes, _) => {
            Enforcement::gap(GapCause::PodLimit, None, &["set the kubelet's `podPidsLimit`, and waive the gap"])
        }
        Setting::Limit(Resource::Files, _) => {
            Enforcement::gap(GapCause::PodLimit, None, &["set it in the nodes' runtime, and waive the gap"])
        }
        Setting::Limit(..) | Setting::Scratch { .. } | Setting::Isolation(_) => Enforcement::exact(),
    });
    config.account = account.filter(|_| !is_root).or(Some(NOBODY));
    config.limits = container::limits(job, &[Resource::Memory, Resource::Cpus, Resource::Timeout]);
    config.limits.entry(Resource::Timeout).and_modify(|most| *most = LONGEST_DEADLINE.min(*most));
    record_container_gate(job, &mut out.coverage);
    deny_all(job, &[Verb::Env], "a Pod inherits no variables", &mut out.coverage);
    deny_all(job, &[Verb::Udp], "the gate carries no UDP", &mut out.coverage);
    deny_all(job, &[Verb::Capability], "all capabilities are dropped", &mut out.coverage);
    Ok(config)
}
