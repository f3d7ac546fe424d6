//! File rules as mounts, for the tools that take a list of them. The plan and its account are the `oci` target's.

use std::collections::BTreeMap;

use polc_lang::policy::{Resource, Verb};

use super::design::{Design, Place};
use crate::job::{Emitted, Job};
use crate::oci::kernel;
use crate::oci::plan::{Content, Shape};
use crate::oci::root::{self, Mounts};
use crate::tree::{Entry, Tree};

pub const VERBS: &[Verb] = {
    use Verb::*;
    &[Read, Write, Delete, Connect, Http, Udp, Syscall, Capability, Env]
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
    let Mounts { places, scratches, links, working_directory, .. } = root::lay_out(job, out)?;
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
    Ok(design)
}

pub fn mounts_on_image(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    let mut design = mounts(&Job { image: job.image.or(Some(&Unseen)), ..*job }, out)?;
    if job.image.is_none() {
        out.assumptions.push("the image holds nothing that the policy restricts".to_owned());
        out.warnings.push(
            "a restriction holds for what is mounted, and the image is not examined; `--rootfs DIR` holds the policy \
             against an unpacked copy of it"
                .to_owned(),
        );
    }
    kernel::account_for_open(job, &[Verb::Read], &["/sys"], &mut out.ledger);
    kernel::account_for_open(job, &[Verb::Read, Verb::Write], &["/dev/mqueue"], &mut out.ledger);
    design.places.entry(kernel::SHARED_MEMORY.to_owned()).or_insert(Place::Mask(Shape::Directory));
    Ok(design)
}

/// It starts the names of Docker's and Kubernetes's objects.
pub fn check_name(job: &Job) -> Result<(), String> {
    let name = &job.options.name;
    let is_label = name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    let error = || "--name is a lower-case letter, and then up to 39 such letters, digits and inner `-`".to_owned();
    (is_label && name.len() <= 40).then_some(()).ok_or_else(error)
}

/// Those of these limits that the scope sets, each small enough to be read as a signed number after scaling.
pub fn limits(job: &Job, held: &[Resource]) -> BTreeMap<Resource, u64> {
    let limits = job.policy.sandbox_in(job.scope).limits.into_iter().filter(|(resource, _)| held.contains(resource));
    limits.map(|(resource, most)| (resource, most.min(1 << 52))).collect()
}
