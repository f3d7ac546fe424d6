//! The `bwrap` target: a script with bubblewrap's arguments, and the filter that it loads.

pub(crate) mod format;

use polc_core::policy::{Isolation, Resource, Setting, Verb};

use self::format::{arguments, read, write};
use super::config::SandboxConfig;
use super::{Attachment, Export, ExportError, container, process};
use crate::approximation::deny_all;
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::gap_cause::GapCause;
use crate::job::{Job, Options};
use crate::oci;

pub const EXPORT: Export = Export {
    documents: &["bwrap/run.sh"],
    attachments: &[("bwrap/seccomp.bpf", Attachment::Filter), ("bwrap/empty", Attachment::Empty)],
    verbs: container::VERBS,
    monitored: &[],
    has_settings: true,
    assumptions: &[
        "the sandbox cannot write these files, and nothing outside replaces a mount point while it runs",
        "the script is started with no descriptor open beyond the standard three",
        oci::NO_MOVES_ACROSS,
        oci::OPEN_SOCKETS,
        "the syscall filter holds on the assumptions that the `seccomp` target lists for seccomp.bpf",
    ],
    baseline: &[
        "reading a fresh /proc, listing /dev, and reading and writing the standard devices",
        "listing the directories that lead to a mount, and reading a mask, which is empty",
        "the standard input, output and error, the variable PWD, and the sandbox's own loopback",
    ],
    lower,
    write,
    read,
};

/// bubblewrap takes at most 9,000 arguments, including those of the command.
const MOST_ARGUMENTS: usize = 8_900;

fn lower(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    let options = Options { launcher: None, ..job.options.clone() };
    let mut config = container::mounts(&Job { image: None, options: &options, ..*job }, out)?;
    if job.root.is_none() {
        out.requires.clear();
    }
    let (account, user) = process::account(job);
    process::record_settings(job, Isolation::Native, &mut out.coverage, |setting| match setting {
        Setting::User(_) => user.clone(),
        Setting::Limit(Resource::Memory | Resource::Cpus | Resource::Processes, _) => {
            Enforcement::gap(GapCause::BubblewrapLimit, None, &["use `polc run`, or the target `oci`"])
        }
        Setting::Limit(..) | Setting::Scratch { .. } | Setting::Isolation(_) => Enforcement::exact(),
    });
    config.account = account;
    config.limits = container::limits(job, &[Resource::Files, Resource::Timeout]);
    config.variables = process::variables(job, false, &mut out.coverage);
    let network = [Verb::Connect, Verb::Http, Verb::Udp];
    deny_all(job, &network, "the network namespace is empty; `polc run` has a gate", &mut out.coverage);
    deny_all(job, &[Verb::Capability], "all capabilities are dropped", &mut out.coverage);
    let count: usize = arguments(&config).iter().map(Vec::len).sum();
    if count > MOST_ARGUMENTS {
        return Err(ExportError::TooManyBwrapArguments { count, limit: MOST_ARGUMENTS });
    }
    Ok(config)
}
