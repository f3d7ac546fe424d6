//! The `docker` target: a Compose file with the agent and its gate, and the host's rules for their bridge.

pub(crate) mod format;

use polc_core::policy::{Isolation, Resource, Setting, Verb};

use self::format::{bridge, own_variables, read, write};
use super::config::SandboxConfig;
use super::{Attachment, Export, ExportError, container, process};
use crate::account::NOBODY;
use crate::approximation::deny_all;
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::gate::coverage::record_container_gate;
use crate::job::Job;
use crate::nftables::deployment::interface_name;
use crate::oci::config::MOST_PROCESSES;
use crate::warning::Warning;
use crate::{gate, oci};

pub const EXPORT: Export = Export {
    documents: &["docker/compose.yaml", "docker/docker-user.rules"],
    attachments: &[
        ("docker/seccomp.json", Attachment::Profile),
        ("docker/monitor.json", Attachment::Monitor),
        ("docker/launcher.json", Attachment::LauncherPolicy),
        ("docker/empty", Attachment::Empty),
    ],
    verbs: container::VERBS,
    monitored: &gate::VERBS,
    has_settings: true,
    assumptions: &[
        "Docker Engine is 27 or later, so that an internal network forwards no DNS query, on Linux 5.12 or later",
        "Docker uses iptables, whose chain DOCKER-USER the rules go into",
        "docker-user.rules is loaded on the host; without it the agent reaches the host's own ports through the bridge",
        "nothing but the agent connects to the gate, which the host can also reach",
        "the image declares no VOLUME, and no other Compose file is merged with this one",
        "the sandbox cannot write these files, and nothing outside replaces a mount point while it runs",
        oci::NO_MOVES_ACROSS,
        oci::OPEN_SOCKETS,
        "a runtime that `isolation` names is installed, and applies the seccomp profile inside its guest",
        "the syscall filter holds on the assumptions that the `seccomp` target lists for seccomp.json",
    ],
    baseline: &[
        "reading the image, a fresh /proc and /sys, and the /etc/hosts, /etc/hostname and /etc/resolv.conf that Docker makes",
        "reading and writing the standard devices and /dev/mqueue, and reading a mask, which is empty",
        "writing to its own processes in /proc, and as root to the container's own /dev",
        "the image's own variables, HOME and HOSTNAME, and the variables and the file that tell programs of the gate",
        "the container's own loopback, and Docker's resolver on it",
    ],
    lower,
    write,
    read,
};

fn lower(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    container::check_names(job)?;
    interface_name(&bridge(job))?;
    let mut config = container::mounts_on_image(job, false, out)?;
    let (account, user) = process::account(job);
    process::record_settings(job, Isolation::Microvm, &mut out.coverage, |setting| match setting {
        Setting::User(_) => user.clone(),
        Setting::Limit(Resource::Timeout, _) => process::left_to_starter(setting),
        Setting::Limit(..) | Setting::Scratch { .. } | Setting::Isolation(_) => Enforcement::exact(),
    });
    config.account = account.or(Some(NOBODY));
    config.limits = container::limits(job, &[Resource::Memory, Resource::Cpus, Resource::Processes, Resource::Files]);
    config.limits.entry(Resource::Processes).and_modify(|most| *most = MOST_PROCESSES.min(*most));
    config.variables = process::variables(job, true, &mut out.coverage);
    let own = own_variables(job);
    config.variables.retain(|name| !own.contains_key(name));
    if process::isolation(job) == Isolation::Microvm {
        out.assumptions
            .push("nothing is mounted inside a read-only bind, since this runtime may not reach it".to_owned());
    }
    if process::wants_gvisor(job) && gate::is_needed(job) {
        out.warnings.push(Warning::RunscNeedsHostNetwork);
    }
    record_container_gate(job, &mut out.coverage);
    deny_all(job, &[Verb::Udp], "the gate carries no UDP", &mut out.coverage);
    deny_all(job, &[Verb::Capability], "all capabilities are dropped", &mut out.coverage);
    Ok(config)
}
