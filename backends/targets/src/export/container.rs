//! File rules as mounts, for the tools that take a list of them. The plan and its account are the `oci` target's.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use polc_core::policy::{Resource, Verb};
use polc_syntax::text::quote;

use super::design::{Design, Place};
use super::{gate, process};
use crate::gvisor;
use crate::job::{Emitted, Job, Options};
use crate::ledger::Verdict;
use crate::oci::kernel;
use crate::oci::launch::Launcher;
use crate::oci::plan::{Content, Shape};
use crate::oci::root::{self, Mounts};
use crate::tree::{Entry, Tree};

pub const VERBS: &[Verb] = {
    use Verb::*;
    &[Read, Write, Delete, Connect, Http, Udp, Socket, Syscall, Capability, Env]
};

/// An image that polc has not been shown.
struct Unseen;

impl Tree for Unseen {
    fn entry(&self, _: &str) -> Result<Option<Entry>, String> {
        Ok(None)
    }

    fn list(&self, _: &str) -> Result<Vec<(String, Entry)>, String> {
        Ok(Vec::new())
    }

    fn text(&self, _: &str) -> Result<String, String> {
        Ok(String::new())
    }
}

/// On an empty root.
pub fn mounts(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    let mounts = root::lay_out(job, false, out)?;
    Ok(design_of(job, mounts, out))
}

fn design_of(
    job: &Job,
    Mounts { places, scratches, links, working_directory, .. }: Mounts,
    out: &mut Emitted,
) -> Design {
    let mut design = Design { links, directory: working_directory, ..Design::default() };
    for (path, place) in places {
        let is_writable = place.rights.has(Verb::Write);
        let place = match place.content {
            Content::Image => continue,
            Content::Host(_) => Place::host(is_writable),
            Content::Scratch(scratch) if is_writable => Place::Scratch(scratches[&scratch].bytes_of_part()),
            Content::Scratch(_) => Place::Mask(Shape::Directory),
            Content::Mask(shape) => Place::Mask(shape),
        };
        out.requires.extend(matches!(place, Place::Host(_)).then(|| path.clone()));
        design.places.insert(path, place);
    }
    // These tools mask other parts of /proc than a bundle does, or none.
    kernel::account_for_restrictions(job, &[], &mut out.ledger);
    design
}

/// `makes_sources` is for a tool that makes the source of a bind if it is missing. Each makes a missing mount point.
pub fn mounts_on_image(job: &Job, makes_sources: bool, out: &mut Emitted) -> Result<Design, String> {
    let mounts = root::lay_out(&Job { image: job.image.or(Some(&Unseen)), ..*job }, process::wants_gvisor(job), out)?;
    for (path, subject, verbs) in &mounts.unseen {
        if makes_sources || !matches!(mounts.places[path].content, Content::Host(_)) {
            let reason = "polc cannot tell whether a restricted path exists, and a mount on a missing one leaves an \
                          empty one among the host's files";
            for verb in verbs.verbs() {
                let way_out = "build with `--root DIR`, to hold it against the files that are there now";
                out.ledger.record(*subject, verb, Verdict::gap(reason, None, &[way_out]));
            }
        }
    }
    let mut design = design_of(job, mounts, out);
    if let Some(launcher) = &job.options.launcher {
        if process::wants_gvisor(job) {
            return Err(gvisor::NO_LAUNCHER.to_owned());
        }
        out.requires.extend(launcher.binds().into_values().map(str::to_owned));
    } else if job.image.is_none() {
        out.assumptions.push("the image holds nothing that the policy restricts".to_owned());
        out.warnings.push(
            "a restriction holds for what is mounted, and the image is not examined; `--rootfs DIR` holds the policy \
             against an unpacked copy of it"
                .to_owned(),
        );
    }
    kernel::account_for_open(job, &[Verb::Read], &["/sys"], &mut out.ledger);
    kernel::account_for_open(job, &[Verb::Read, Verb::Write], &["/dev/mqueue"], &mut out.ledger);
    kernel::account_for_open(job, &[Verb::Write], &["/proc"], &mut out.ledger);
    if process::wants_gvisor(job) {
        gvisor::account_for_runsc(job, &mut out.ledger);
        out.assumptions.push(gvisor::LOOSE_DENIALS.to_owned());
        // runsc would make a writable one.
        if !design.places.keys().any(|name| path::is_within(name, "/tmp")) {
            design.places.insert("/tmp".to_owned(), Place::Mask(Shape::Directory));
        }
    }
    design.places.entry(kernel::SHARED_MEMORY.to_owned()).or_insert(Place::Mask(Shape::Directory));
    Ok(design)
}

/// What the container runs in the place of its image's entry point, and after that.
pub fn entry_point_and_command<'j>(job: &Job<'j>) -> (Option<Vec<String>>, Option<&'j [String]>) {
    let Options { launcher, command, .. } = job.options;
    let is_given = launcher.is_some() || *command != Options::default().command;
    (launcher.as_ref().map(Launcher::command), is_given.then_some(command))
}

/// Refuses the names that Docker or Kubernetes would refuse, or would read as more than a name.
pub fn check_names(job: &Job) -> Result<(), String> {
    let Options { name, image, gate_image, .. } = job.options;
    // It starts the names of their objects.
    let is_label = name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    if !is_label || name.len() > 40 {
        let name = quote(name);
        return Err(format!(
            "--name {name} is not a lower-case letter and up to 39 such letters, digits and inner `-`"
        ));
    }
    for (flag, image) in [("--image", image), ("--gate-image", gate_image)] {
        let is_reference = image.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
            && image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
        if !is_reference {
            return Err(format!("{flag} {} is not a reference such as registry.example/agent:1", quote(image)));
        }
    }
    // Compose takes what follows `=` for a value, and a Secret's keys are no freer than this.
    let placeholders = gate::placeholders(job.policy, job.scope).map(|(name, _)| name);
    let mut variables = gate::secrets(job).into_iter().map(str::to_owned).chain(placeholders);
    match variables.find(|name| gate::is_needed(job) && !process::is_variable_name(name)) {
        Some(name) => {
            Err(format!("a credential's variable has letters, digits and `_`, and cannot be {}", quote(&name)))
        }
        None => Ok(()),
    }
}

/// Those of these limits that the scope sets, each small enough to be read as a signed number after scaling.
pub fn limits(job: &Job, held: &[Resource]) -> BTreeMap<Resource, u64> {
    let limits = job.policy.sandbox_in(job.scope).limits.into_iter().filter(|(resource, _)| held.contains(resource));
    limits.map(|(resource, most)| (resource, most.min(1 << 52))).collect()
}
