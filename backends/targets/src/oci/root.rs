//! The container's file tree: its mounts, and the root that they are mounted on.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};

use super::config::{Mount, Root};
use super::mount_table::{Content, FileKind, MountTable, image_rights, is_in_writable_bind};
use super::mounts::{self, Mounter};
use super::plan::{self, Plan};
use super::scratch::{self, Scratches, WithoutFreshMounts};
use super::{
    EMPTY_FILE, LAUNCHER_POLICY, OciError, ROOTFS, kernel, kernel_coverage, launch, launcher_policy, mount_coverage,
    output, sockets,
};
use crate::account::Account;
use crate::approximation::UnderApproximation;
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::{Found, Layout, Nesting, Rights, uncreated};
use crate::job::{Artifact, Job};
use crate::links;
use crate::path_map::{beneath, nearest};
use crate::subject::Subject;
use crate::tree::{Entry, Tree};
use crate::warning::Warning;

/// The default of the kernel's `fs.mount-max`.
const MOST_MOUNTS: usize = 100_000;

pub(crate) struct FileTree {
    pub root: Root,
    pub mounts: Vec<Mount>,
    pub cwd: String,
}

/// The mounts of a sandbox, whichever tool makes them.
pub struct Mounts {
    pub mount_table: MountTable,
    pub scratches: Scratches,
    /// The symbolic links that an empty root needs, each with its text.
    pub links: BTreeMap<String, String>,
    pub working_directory: String,
    /// Without a tree, each path that needs a mount inside a writable bind, with the statement and the verbs that need
    /// it.
    pub unseen: Vec<(String, Subject, Rights)>,
    /// The warnings that apply only if the mounts go into an OCI bundle.
    bundle_warnings: Vec<Warning>,
}

/// Also adds files, coverage, assumptions and warnings to `out`.
pub fn build(job: &Job, owner: Account, is_gvisor: bool, out: &mut Emitted) -> Result<FileTree, OciError> {
    let Mounts { mut mount_table, scratches, links, working_directory, bundle_warnings, .. } =
        lay_out(job, is_gvisor, out)?;
    out.warnings.extend(bundle_warnings);
    out.files.extend(links.into_iter().map(|(link, text)| (format!("{ROOTFS}{link}"), Artifact::Link(text))));
    if job.image.is_none() {
        make_mount_points(&mount_table, out);
    }
    mount_table.remove("/");

    let image = job.options.rootfs.as_deref().filter(|_| job.image.is_some());
    let mut mounts = Mounter { image: image.unwrap_or("/"), scratches: &scratches, owner }.mounts(&mount_table);
    if let Some(launcher) = &job.options.launcher {
        let binds = launcher.binds().into_iter().chain([(launcher_policy::policy_path(), LAUNCHER_POLICY)]);
        for (path, source) in binds {
            if image.is_none() {
                out.files.insert(format!("{ROOTFS}{path}"), Artifact::File(Vec::new()));
            }
            mounts.push(mounts::bind(&path, source, image_rights()));
        }
        out.files.insert(LAUNCHER_POLICY.to_owned(), launcher_policy::text(job, false).into());
    }
    if mounts.len() > MOST_MOUNTS {
        out.warnings.push(Warning::TooManyMounts { limit: MOST_MOUNTS });
    }
    if mounts.iter().any(|mount| mount.source == EMPTY_FILE) {
        out.files.insert(EMPTY_FILE.to_owned(), Artifact::File(Vec::new()));
    }
    let sources = mounts.iter().map(|mount| &*mount.source).filter(|source| source.starts_with('/'));
    out.requires.extend(image.into_iter().chain(sources).map(str::to_owned));
    let root = Root { path: image.unwrap_or(ROOTFS).to_owned(), readonly: true };
    Ok(FileTree { root, mounts, cwd: working_directory })
}

pub(crate) fn lay_out(job: &Job, is_gvisor: bool, out: &mut Emitted) -> Result<Mounts, OciError> {
    let mut scratches = scratch::collect(job)?;
    let host = job.root.map(|tree| WithoutFreshMounts { tree, scratches: &scratches });
    let host = host.as_ref().map(|tree| tree as &dyn Tree);
    let supplied = if job.image.is_some() { paths_of_std_base(job) } else { BTreeMap::new() };
    let is_from_host = |glob: &PathGlob, verbs: Rights| {
        let is_supplied = job.image.is_some() && (glob.covers("/") || nearest(&supplied, glob.base()).is_some());
        !is_supplied || verbs.has(Verb::Write)
    };
    let on_host = Job { root: host, ..*job };
    let layout = Layout::regranted(&on_host, is_from_host, Rights::NONE)?;
    let mut plan = Plan::of_host(&on_host, &layout, &scratches, is_gvisor)?;
    if let Some(launcher) = &job.options.launcher {
        launch::check(launcher, job, &layout)?;
    }

    out.coverage.merge(layout.coverage(Nesting::Replaces)?);
    mount_coverage::record(&plan, job.policy, &mut out.coverage);
    kernel_coverage::record(job, &layout, &kernel::MASKED, &mut out.coverage);
    let writable = plan.mount_table.iter().map(|(path, mount)| (path.clone(), mount.rights.has(Verb::Write)));
    uncreated::record(&on_host, writable.collect(), &mut out.coverage)?;
    sockets::record(job, &plan::bound(&plan.mount_table), &mut out.coverage);
    out.assumptions.extend(layout.assumptions());
    out.warnings.extend(layout.warnings.iter().cloned());
    warn(job, &plan, &scratches, out);
    let links = plan_links(job, &plan, out)?;
    let mut bundle_warnings = Vec::from_iter(unseen_paths_warning(job, &plan));

    let mut unseen = Vec::new();
    for (path, boundary) in
        layout.changes().filter(|(path, _)| job.root.is_none() && plan.mount_table.contains_key(*path))
    {
        if is_in_writable_bind(&plan.mount_table, path) {
            unseen.extend(
                boundary.restrictions.iter().map(|(it, verbs)| (path.to_owned(), *it, *verbs & boundary.lost())),
            );
        }
    }

    output::guard(job, &mut plan, out);
    let mut mount_table = plan.mount_table;
    if let Some(tree) = job.image {
        let image = WithoutFreshMounts { tree, scratches: &scratches };
        bundle_warnings.extend(missing_mount_points(&image, &mount_table)?);
        if job.options.launcher.is_none() {
            mask_image(job, &image, &mut mount_table, &mut out.coverage)?;
        }
    }
    scratch::share_out(&mut scratches, &mount_table, &mut out.coverage);
    Ok(Mounts {
        working_directory: working_directory(job, &mount_table)?,
        mount_table,
        scratches,
        links,
        unseen,
        bundle_warnings,
    })
}

fn paths_of_std_base(job: &Job) -> BTreeMap<String, ()> {
    let rules = job.policy.rules.iter_enumerated().filter(|(index, _)| job.is_from_std_base(Subject::Rule(*index)));
    let globs = rules.flat_map(|(_, rule)| &rule.selector.patterns).flat_map(Pattern::paths);
    globs.map(|glob| (glob.base().to_owned(), ())).collect()
}

/// The mounts that are on the root itself, and not within another mount.
fn outermost(mount_table: &MountTable) -> impl Iterator<Item = (&String, &Content)> {
    let is_on_root = |path: &str| path::parent(path).is_none_or(|parent| nearest(mount_table, parent).is_none());
    let on_root = mount_table.iter().filter(move |(path, _)| is_on_root(path) && !path::is_within(path, "/dev"));
    on_root.map(|(path, mount)| (path, &mount.content))
}

fn make_mount_points(mount_table: &MountTable, out: &mut Emitted) {
    let directories = ["/proc", "/dev"].map(|path| (path, Artifact::Directory));
    let points = outermost(mount_table).filter_map(|(path, content)| match content {
        Content::Host(Some(FileKind::File)) | Content::Mask(FileKind::File) => {
            Some((&**path, Artifact::File(Vec::new())))
        }
        // The runtime makes the last component, once it has seen whether the source is a file.
        Content::Host(None) => path::parent(path).filter(|parent| *parent != "/").map(|it| (it, Artifact::Directory)),
        Content::Host(Some(FileKind::Directory))
        | Content::Mask(FileKind::Directory)
        | Content::Scratch(_)
        | Content::Image => Some((&**path, Artifact::Directory)),
    });
    out.files.extend(points.chain(directories).map(|(path, artifact)| (format!("{ROOTFS}{path}"), artifact)));
}

/// A warning about the mount points that the image lacks. A mount point that passes a link is an error.
fn missing_mount_points(image: &dyn Tree, mount_table: &MountTable) -> Result<Option<Warning>, OciError> {
    let mut lacking = Vec::new();
    for path in outermost(mount_table).map(|(path, _)| &**path).chain(["/proc", "/dev"]) {
        match links::real(image, path)? {
            Some((real, None)) if real == path => lacking.push(path),
            Some((real, Some(_))) if real == path => {}
            _ => return Err(OciError::MountPointThroughLink(path.to_owned())),
        }
    }
    Ok(Warning::about(Warning::MountPointsMadeInImage, lacking))
}

/// Adds the image's own masks to the host's mount table.
fn mask_image(
    job: &Job,
    image: &dyn Tree,
    mount_table: &mut MountTable,
    coverage: &mut CoverageEntries,
) -> Result<(), OciError> {
    let layout = Layout::regranted(&Job { root: Some(image), ..*job }, |_, _| false, image_rights())?;
    let plan = Plan::of_image(&layout, image, &job.policy.anchors)?;
    // Nothing in the image can be written, so its coverage of the other verbs has nothing to add.
    let own = layout.coverage(Nesting::Replaces)?;
    for verb in image_rights().verbs() {
        for rule in UnderApproximation::of(job, verb).restrictions {
            if let Some(enforcement) = own.get(rule.subject, verb) {
                coverage.record(rule.subject, verb, enforcement.clone());
            }
        }
    }
    mount_coverage::record_image(&plan, job.policy, coverage);
    let uncovered: Vec<_> =
        plan.mount_table.into_iter().filter(|(path, _)| nearest(mount_table, path).is_none()).collect();
    mount_table.extend(uncovered);
    Ok(mount_coverage::record_excepts_in_image(&Job { root: Some(image), ..*job }, mount_table, coverage)?)
}

/// Returns the links to make on an empty root. A link inside a bind is there already, and any other is lost.
fn plan_links(job: &Job, plan: &Plan, out: &mut Emitted) -> Result<BTreeMap<String, String>, OciError> {
    let (mut on_root, mut lost) = (BTreeMap::new(), BTreeSet::new());
    for (link, text) in &plan.links {
        match (nearest(&plan.mount_table, link).map(|mount| &mount.content), job.image) {
            (Some(Content::Host(_)), _) => {}
            (None, None) => drop(on_root.insert(link.clone(), text.clone())),
            (None, Some(image)) if has_link(image, link, text)? => {}
            (Some(_), _) | (None, Some(_)) => drop(lost.insert(&**link)),
        }
    }
    let Some(warning) = Warning::about(Warning::LinksMissing, lost) else { return Ok(on_root) };
    let reason = warning.to_string();
    for verb in Verb::FILES {
        for grant in UnderApproximation::of(job, verb).grants {
            let mut globs = grant.selector.patterns.iter().flat_map(Pattern::paths);
            if globs.any(|glob| nearest(&plan.links, glob.base()).is_some()) {
                out.coverage.record(grant.subject, verb, Enforcement::stricter(&reason));
            }
        }
    }
    out.warnings.push(warning);
    Ok(on_root)
}

fn has_link(image: &dyn Tree, link: &str, text: &str) -> Result<bool, OciError> {
    let parent = path::parent(link).unwrap_or("/");
    Ok(links::real(image, parent)? == Some((parent.to_owned(), Some(Entry::Directory)))
        && image.entry(link)? == Some(Entry::Link(text.to_owned())))
}

/// The workspace if the container has all or part of it, and otherwise the root.
fn working_directory(job: &Job, mount_table: &MountTable) -> Result<String, OciError> {
    let mut workspace = job.policy.anchors.workspace.clone();
    if let Some(tree) = job.root {
        match links::real(tree, &workspace)? {
            Some((real, Some(Entry::Directory))) => workspace = real,
            _ if mount_table.contains_key(&workspace) => {}
            _ => return Ok("/".to_owned()),
        }
    }
    let is_there = mount_table.contains_key(&workspace)
        || beneath(mount_table, &workspace).next().is_some()
        || nearest(mount_table, &workspace).is_some_and(|mount| matches!(mount.content, Content::Host(_)));
    Ok(if is_there { workspace } else { "/".to_owned() })
}

fn warn(job: &Job, plan: &Plan, scratches: &Scratches, out: &mut Emitted) {
    let boundaries = || plan.layout.boundaries.iter().filter(|(path, _)| !kernel::owns(path));
    let own_grants =
        || boundaries().filter(|(_, boundary)| boundary.grants.iter().any(|(grant, _)| !job.is_from_std_base(*grant)));
    let is_in_scratch = |path: &str| path::parent(path).is_some_and(|parent| nearest(scratches, parent).is_some());
    let missing = own_grants().filter(|(path, boundary)| {
        boundary.found == Found::Missing && !boundary.gained().is_empty() && !mount_coverage::is_scratch(plan, path)
    });
    let private = own_grants().filter(|(path, _)| is_in_scratch(path));
    let is_written = |path: &str| {
        plan.rights_at(path).has(Verb::Write)
            || beneath(&plan.mount_table, path).any(|(_, it)| it.rights.has(Verb::Write))
    };
    let unwritten = scratches.iter().filter(|(path, scratch)| !scratch.settings.is_empty() && !is_written(path));

    out.warnings.extend(Warning::about(Warning::MissingGrantsLeftOut, missing.map(|(path, _)| path)));
    out.warnings.extend(Warning::about(Warning::GrantsInScratch, private.map(|(path, _)| path)));
    out.warnings.extend(Warning::about(Warning::ScratchNotWritable, unwritten.map(|(path, _)| path)));
    out.warnings.extend(Warning::about(Warning::MaskKindsGuessed, &plan.guesses));

    if job.root.is_none() && job.image.is_none() && !plan.layout.rights_at("/").is_empty() {
        out.warnings.push(Warning::RootGrantNeedsTree);
    }
}

/// A warning for a bundle that binds paths which polc has not seen.
fn unseen_paths_warning(job: &Job, plan: &Plan) -> Option<Warning> {
    let binds = plan.mount_table.values().any(|mount| matches!(mount.content, Content::Host(_)));
    let boundaries = plan.layout.boundaries.iter().filter(|(path, _)| !kernel::owns(path));
    let has_base = boundaries.flat_map(|(_, boundary)| &boundary.grants).any(|(grant, _)| job.is_from_std_base(*grant));
    let binds_std_base = has_base && job.image.is_none();
    (job.root.is_none() && binds).then_some(Warning::BundleNeedsPaths { binds_std_base })
}
