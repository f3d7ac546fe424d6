//! File rules as mounts, for the tools that take a list of mounts. The `oci` target plans them and gives their
//! coverage.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use polc_core::policy::{Resource, Verb};

use super::config::{PathAccess, SandboxConfig};
use super::{ExportError, process};
use crate::container_launcher::Launcher;
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::gap_cause::GapCause;
use crate::gate;
use crate::gvisor::{self, GvisorError};
use crate::job::{Job, Options};
use crate::oci::mount_table::{Content, FileKind};
use crate::oci::root::{self, Mounts};
use crate::oci::{kernel, kernel_coverage};
use crate::tree::{Entry, Tree, TreeError};
use crate::warning::Warning;

pub(crate) const VERBS: &[Verb] = {
    use Verb::*;
    &[Read, Write, Delete, Connect, Http, Udp, Socket, Syscall, Capability, Env]
};

/// An image that polc has not been shown.
struct Unseen;

impl Tree for Unseen {
    fn entry(&self, _: &str) -> Result<Option<Entry>, TreeError> {
        Ok(None)
    }

    fn list(&self, _: &str) -> Result<Vec<(String, Entry)>, TreeError> {
        Ok(Vec::new())
    }

    fn text(&self, _: &str) -> Result<String, TreeError> {
        Ok(String::new())
    }
}

/// The mounts of a sandbox whose root is empty.
pub fn mounts(job: &Job, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    let mounts = root::lay_out(job, false, out)?;
    Ok(config_of(job, mounts, out))
}

fn config_of(
    job: &Job,
    Mounts { mount_table, scratches, links, working_directory, .. }: Mounts,
    out: &mut Emitted,
) -> SandboxConfig {
    let mut config = SandboxConfig { links, directory: working_directory, ..SandboxConfig::default() };
    for (path, mount) in mount_table {
        let is_writable = mount.rights.has(Verb::Write);
        let access = match mount.content {
            Content::Image => continue,
            Content::Host(_) => PathAccess::host(is_writable),
            Content::Scratch(scratch) if is_writable => PathAccess::Scratch(scratches[&scratch].bytes_of_part()),
            Content::Scratch(_) => PathAccess::Mask(FileKind::Directory),
            Content::Mask(shape) => PathAccess::Mask(shape),
        };
        if matches!(access, PathAccess::Host(_)) {
            out.requires.push(path.clone());
        }
        config.paths.insert(path, access);
    }
    // These tools mask other parts of /proc than a bundle does, or none.
    kernel_coverage::record_restrictions(job, &[], &mut out.coverage);
    config
}

/// The mounts of a container whose root is an image. `makes_sources` is for a tool that makes the source of a bind if
/// it is missing. Every such tool makes a missing mount point.
pub(crate) fn mounts_on_image(job: &Job, makes_sources: bool, out: &mut Emitted) -> Result<SandboxConfig, ExportError> {
    let mounts = root::lay_out(&Job { image: job.image.or(Some(&Unseen)), ..*job }, process::wants_gvisor(job), out)?;
    for (path, subject, verbs) in &mounts.unseen {
        if makes_sources || !matches!(mounts.mount_table[path].content, Content::Host(_)) {
            for verb in verbs.verbs() {
                let remedy = "build with `--root DIR`, to hold it against the files that are there now";
                out.coverage.record(*subject, verb, Enforcement::gap(GapCause::UnseenMountPoint, None, &[remedy]));
            }
        }
    }
    let mut config = config_of(job, mounts, out);
    if let Some(launcher) = &job.options.launcher {
        if process::wants_gvisor(job) {
            return Err(GvisorError::Launcher.into());
        }
        out.requires.extend(launcher.binds().into_values().map(str::to_owned));
    } else if job.image.is_none() {
        out.assumptions.push("the image holds nothing that the policy restricts".to_owned());
        out.warnings.push(Warning::ImageNotExamined);
    }
    kernel_coverage::record_runtime_paths(job, &[Verb::Read], &["/sys"], &mut out.coverage);
    kernel_coverage::record_runtime_paths(job, &[Verb::Read, Verb::Write], &["/dev/mqueue"], &mut out.coverage);
    kernel_coverage::record_runtime_paths(job, &[Verb::Write], &["/proc"], &mut out.coverage);
    if process::wants_gvisor(job) {
        gvisor::record_runsc(job, &mut out.coverage);
        out.assumptions.push(gvisor::LOOSE_DENIALS.to_owned());
        // runsc would otherwise make a writable /tmp.
        if !config.paths.keys().any(|name| path::is_within(name, "/tmp")) {
            config.paths.insert("/tmp".to_owned(), PathAccess::Mask(FileKind::Directory));
        }
    }
    config.paths.entry(kernel::SHARED_MEMORY.to_owned()).or_insert(PathAccess::Mask(FileKind::Directory));
    Ok(config)
}

/// The entry point that replaces the image's own, and the command that follows it.
pub(crate) fn entry_point_and_command<'j>(job: &Job<'j>) -> (Option<Vec<String>>, Option<&'j [String]>) {
    let Options { launcher, command, .. } = job.options;
    let is_given = launcher.is_some() || *command != Options::default().command;
    (launcher.as_ref().map(Launcher::command), is_given.then_some(command))
}

/// Refuses the names that Docker or Kubernetes would refuse, or would read as more than a name.
pub(crate) fn check_names(job: &Job) -> Result<(), ExportError> {
    let Options { name, image, gate_image, .. } = job.options;
    // `--name` is the prefix of the names of their objects.
    let is_label = name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    if !is_label || name.len() > 40 {
        return Err(ExportError::InvalidName(name.clone()));
    }
    for (flag, image) in [("--image", image), ("--gate-image", gate_image)] {
        let is_reference = image.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
            && image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
        if !is_reference {
            return Err(ExportError::InvalidImage { flag, image: image.clone() });
        }
    }
    // Compose takes what follows `=` for a value, and a Secret's keys are no freer than this.
    let placeholders = gate::placeholders(job.policy, job.scope).map(|(name, _)| name);
    let mut variables = gate::secrets(job).into_iter().map(str::to_owned).chain(placeholders);
    match variables.find(|name| gate::is_needed(job) && !process::is_variable_name(name)) {
        Some(name) => Err(ExportError::InvalidCredentialVariable(name)),
        None => Ok(()),
    }
}

/// The limits on `held` that the scope sets, each capped so that it fits a signed number after scaling.
pub fn limits(job: &Job, held: &[Resource]) -> BTreeMap<Resource, u64> {
    let limits = job.policy.sandbox_in(job.scope).limits.into_iter().filter(|(resource, _)| held.contains(resource));
    limits.map(|(resource, most)| (resource, most.min(1 << 52))).collect()
}
