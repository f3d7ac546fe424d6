//! The container's file tree: its mounts, and the root that they are mounted on.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};
use polc_syntax::text::quote;

use super::config::{Account, Mount, Root};
use super::mounts::{self, Mounter};
use super::plan::{self, Content, Places, Plan, Shape, image_rights};
use super::scratch::{self, Emptied, Scratches};
use super::{EMPTY_FILE, LAUNCHER_POLICY, ROOTFS, kernel, launch, losses, output, sockets, uncreated};
use crate::files::{self, Found, Layout, Nesting, Rights, beneath, nearest};
use crate::job::{Artifact, Emitted, Job};
use crate::ledger::{Ledger, Subject, Verdict};
use crate::phrase::some_paths;
use crate::standing::Standing;
use crate::tree::{Entry, Tree};

/// The default of the kernel's `fs.mount-max`.
const MOST_MOUNTS: usize = 100_000;

pub struct FileTree {
    pub root: Root,
    pub mounts: Vec<Mount>,
    pub cwd: String,
}

/// The mounts of a sandbox, whichever tool makes them.
pub struct Mounts {
    pub places: Places,
    pub scratches: Scratches,
    /// The symbolic links that an empty root needs, each with its text.
    pub links: BTreeMap<String, String>,
    pub working_directory: String,
    /// Without a tree, the statements that need a mount inside a writable bind, by its path.
    pub unseen: Vec<(String, Subject, Rights)>,
    /// Those that hold only where the tool is a runtime with a bundle.
    bundle_warnings: Vec<String>,
}

/// Adds all else that it has to say to `out`.
pub fn build(job: &Job, owner: Account, is_gvisor: bool, out: &mut Emitted) -> Result<FileTree, String> {
    let Mounts { mut places, scratches, links, working_directory, bundle_warnings, .. } = lay_out(job, is_gvisor, out)?;
    out.warnings.extend(bundle_warnings);
    out.files.extend(links.into_iter().map(|(link, text)| (format!("{ROOTFS}{link}"), Artifact::Link(text))));
    if job.image.is_none() {
        make_mount_points(&places, out);
    }
    places.remove("/");

    let image = job.options.rootfs.as_deref().filter(|_| job.image.is_some());
    let mut mounts = Mounter { image: image.unwrap_or("/"), scratches: &scratches, owner }.mounts(&places);
    if let Some(launcher) = &job.options.launcher {
        let binds = launcher.binds().into_iter().chain([(launch::policy_path(), LAUNCHER_POLICY)]);
        for (path, source) in binds {
            out.files.extend(image.is_none().then(|| (format!("{ROOTFS}{path}"), Artifact::File(Vec::new()))));
            mounts.push(mounts::bind(&path, source, image_rights()));
        }
        out.files.insert(LAUNCHER_POLICY.to_owned(), launch::policy(job, false)?.into());
    }
    if mounts.len() > MOST_MOUNTS {
        out.warnings
            .push(format!("the bundle has more than the {MOST_MOUNTS} mounts that `fs.mount-max` usually allows"));
    }
    if mounts.iter().any(|mount| mount.source == EMPTY_FILE) {
        out.files.insert(EMPTY_FILE.to_owned(), Artifact::File(Vec::new()));
    }
    let sources = mounts.iter().map(|mount| &*mount.source).filter(|source| source.starts_with('/'));
    out.requires.extend(image.into_iter().chain(sources).map(str::to_owned));
    let root = Root { path: image.unwrap_or(ROOTFS).to_owned(), readonly: true };
    Ok(FileTree { root, mounts, cwd: working_directory })
}

pub fn lay_out(job: &Job, is_gvisor: bool, out: &mut Emitted) -> Result<Mounts, String> {
    let mut scratches = scratch::collect(job)?;
    let host = job.root.map(|tree| Emptied { tree, scratches: &scratches });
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
        launcher.check(job, &layout)?;
    }

    out.ledger.absorb(layout.ledger(Nesting::Replaces)?);
    losses::account(&plan, job.policy, &mut out.ledger);
    kernel::account(job, &layout, &kernel::MASKED, &mut out.ledger);
    let writable = plan.places.iter().map(|(path, place)| (path.clone(), place.rights.has(Verb::Write)));
    uncreated::account(&on_host, writable.collect(), &mut out.ledger)?;
    sockets::account(job, &plan::bound(&plan.places), &mut out.ledger);
    out.assumptions.extend(layout.assumptions());
    out.warnings.extend(layout.warnings.iter().cloned());
    warn(job, &plan, &scratches, out);
    let links = place_links(job, &plan, out)?;
    let mut bundle_warnings = Vec::from_iter(unfitted(job, &plan));

    let mut unseen = Vec::new();
    for (path, mark) in layout.changes().filter(|(path, _)| job.root.is_none() && plan.places.contains_key(*path)) {
        if plan::is_in_writable_bind(&plan.places, path) {
            unseen.extend(mark.restrictions.iter().map(|(it, verbs)| (path.to_owned(), *it, *verbs & mark.lost())));
        }
    }

    output::guard(job, &mut plan, out);
    let mut places = plan.places;
    if let Some(tree) = job.image {
        let image = Emptied { tree, scratches: &scratches };
        bundle_warnings.extend(missing_mount_points(&image, &places)?);
        if job.options.launcher.is_none() {
            mask_image(job, &image, &mut places, &mut out.ledger)?;
        }
    }
    scratch::share_out(&mut scratches, &places, &mut out.ledger);
    Ok(Mounts {
        working_directory: working_directory(job, &places)?,
        places,
        scratches,
        links,
        unseen,
        bundle_warnings,
    })
}

pub fn is_of_std_base(job: &Job, subject: Subject) -> bool {
    let Subject::Rule(index) = subject else { return false };
    let file = job.sources.file(job.policy.rules[index].origin.span.file);
    file.is_std && file.name == "std/base"
}

fn paths_of_std_base(job: &Job) -> BTreeMap<String, ()> {
    let rules = job.policy.rules.iter_enumerated().filter(|(index, _)| is_of_std_base(job, Subject::Rule(*index)));
    let globs = rules.flat_map(|(_, rule)| &rule.selector.patterns).flat_map(Pattern::paths);
    globs.map(|glob| (glob.base().to_owned(), ())).collect()
}

/// The places that are mounted on the root itself, and not within another.
fn outermost(places: &Places) -> impl Iterator<Item = (&String, &Content)> {
    let is_on_root = |path: &str| path::parent(path).is_none_or(|parent| nearest(places, parent).is_none());
    let on_root = places.iter().filter(move |(path, _)| is_on_root(path) && !path::is_within(path, "/dev"));
    on_root.map(|(path, place)| (path, &place.content))
}

fn make_mount_points(places: &Places, out: &mut Emitted) {
    let directories = ["/proc", "/dev"].map(|path| (path, Artifact::Directory));
    let points = outermost(places).filter_map(|(path, content)| match content {
        Content::Host(Some(Shape::File)) | Content::Mask(Shape::File) => Some((&**path, Artifact::File(Vec::new()))),
        // The runtime makes the last step, once it has seen whether the source is a file.
        Content::Host(None) => path::parent(path).filter(|parent| *parent != "/").map(|it| (it, Artifact::Directory)),
        Content::Host(Some(Shape::Directory))
        | Content::Mask(Shape::Directory)
        | Content::Scratch(_)
        | Content::Image => Some((&**path, Artifact::Directory)),
    });
    out.files.extend(points.chain(directories).map(|(path, artifact)| (format!("{ROOTFS}{path}"), artifact)));
}

/// A warning of those that the image lacks. One that passes a link is an error.
fn missing_mount_points(image: &dyn Tree, places: &Places) -> Result<Option<String>, String> {
    let mut lacking = Vec::new();
    for path in outermost(places).map(|(path, _)| &**path).chain(["/proc", "/dev"]) {
        match files::real(image, path)? {
            Some((real, entry)) if real == path => lacking.extend(entry.is_none().then_some(path)),
            _ => {
                let path = quote(path);
                return Err(format!(
                    "{path} passes a symbolic link in the image, so nothing can be mounted under that name"
                ));
            }
        }
    }
    Ok(some_paths(lacking).map(|paths| format!("the runtime will make mount points in the image: {paths}")))
}

/// Adds the image's own masks to the host's places.
fn mask_image(job: &Job, image: &dyn Tree, places: &mut Places, ledger: &mut Ledger) -> Result<(), String> {
    let layout = Layout::regranted(&Job { root: Some(image), ..*job }, |_, _| false, image_rights())?;
    let plan = Plan::of_image(&layout, image, &job.policy.anchors)?;
    // Nothing in the image can be written, so its account of the other verbs has nothing to add.
    let own = layout.ledger(Nesting::Replaces)?;
    for verb in image_rights().verbs() {
        for part in Standing::new(job.policy, job.scope, verb).restrictions {
            own.get(part.subject, verb).into_iter().for_each(|it| ledger.record(part.subject, verb, it.clone()));
        }
    }
    losses::account_for_image(&plan, job.policy, ledger);
    let uncovered: Vec<_> = plan.places.into_iter().filter(|(path, _)| nearest(places, path).is_none()).collect();
    places.extend(uncovered);
    losses::account_for_excepts_in_image(&Job { root: Some(image), ..*job }, places, ledger)
}

/// A link inside a bind is there already, and those on an empty root are returned. Any other is lost.
fn place_links(job: &Job, plan: &Plan, out: &mut Emitted) -> Result<BTreeMap<String, String>, String> {
    let (mut on_root, mut lost) = (BTreeMap::new(), BTreeSet::new());
    for (link, text) in &plan.links {
        match (nearest(&plan.places, link).map(|place| &place.content), job.image) {
            (Some(Content::Host(_)), _) => {}
            (None, None) => drop(on_root.insert(link.clone(), text.clone())),
            (None, Some(image)) if has_link(image, link, text)? => {}
            (Some(_), _) | (None, Some(_)) => drop(lost.insert(&**link)),
        }
    }
    let Some(links) = some_paths(lost) else { return Ok(on_root) };
    let reason = format!("the container lacks symbolic links that grants lead through: {links}");
    for verb in Verb::FILES {
        for grant in Standing::new(job.policy, job.scope, verb).grants {
            let mut globs = grant.selector.patterns.iter().flat_map(Pattern::paths);
            if globs.any(|glob| nearest(&plan.links, glob.base()).is_some()) {
                out.ledger.record(grant.subject, verb, Verdict::stricter(&reason));
            }
        }
    }
    out.warnings.push(reason);
    Ok(on_root)
}

fn has_link(image: &dyn Tree, link: &str, text: &str) -> Result<bool, String> {
    let parent = path::parent(link).unwrap_or("/");
    Ok(files::real(image, parent)? == Some((parent.to_owned(), Some(Entry::Directory)))
        && image.entry(link)? == Some(Entry::Link(text.to_owned())))
}

/// The workspace, if the container has it or some of it.
fn working_directory(job: &Job, places: &Places) -> Result<String, String> {
    let mut workspace = job.policy.anchors.workspace.clone();
    if let Some(tree) = job.root {
        match files::real(tree, &workspace)? {
            Some((real, Some(Entry::Directory))) => workspace = real,
            _ if places.contains_key(&workspace) => {}
            _ => return Ok("/".to_owned()),
        }
    }
    let is_there = places.contains_key(&workspace)
        || beneath(places, &workspace).next().is_some()
        || nearest(places, &workspace).is_some_and(|place| matches!(place.content, Content::Host(_)));
    Ok(if is_there { workspace } else { "/".to_owned() })
}

fn warn(job: &Job, plan: &Plan, scratches: &Scratches, out: &mut Emitted) {
    let marks = || plan.layout.marks.iter().filter(|(path, _)| !kernel::owns(path));
    let own_grants = || marks().filter(|(_, mark)| mark.grants.iter().any(|(grant, _)| !is_of_std_base(job, *grant)));
    let is_in_scratch = |path: &str| path::parent(path).is_some_and(|parent| nearest(scratches, parent).is_some());
    let missing = own_grants().filter(|(path, mark)| {
        mark.found == Found::Missing && !mark.gained().is_empty() && !losses::is_scratch(plan, path)
    });
    let private = own_grants().filter(|(path, _)| is_in_scratch(path));
    let is_written = |path: &str| {
        plan.rights_at(path).has(Verb::Write) || beneath(&plan.places, path).any(|(_, it)| it.rights.has(Verb::Write))
    };
    let unwritten = scratches.iter().filter(|(path, scratch)| !scratch.settings.is_empty() && !is_written(path));

    let lists = [
        ("granted paths are missing under `--root`, and are left out", some_paths(missing.map(|(path, _)| path))),
        ("granted paths inside a scratch directory are not the host's", some_paths(private.map(|(path, _)| path))),
        ("`scratch` grants nothing, and no rule allows writing here", some_paths(unwritten.map(|(path, _)| path))),
        (
            "without `--root`, names decide which masks are files, and a wrong guess or a missing path stops the start",
            some_paths(&plan.guesses),
        ),
    ];
    out.warnings.extend(lists.into_iter().filter_map(|(what, paths)| Some(format!("{what}: {}", paths?))));

    if job.root.is_none() && job.image.is_none() && !plan.layout.rights_at("/").is_empty() {
        out.warnings.push("a grant on \"/\" binds nothing without `--root`".to_owned());
    }
}

/// A warning for a bundle that binds paths which polc has not seen.
fn unfitted(job: &Job, plan: &Plan) -> Option<String> {
    let binds = plan.places.values().any(|place| matches!(place.content, Content::Host(_)));
    let marks = plan.layout.marks.iter().filter(|(path, _)| !kernel::owns(path));
    let has_base = marks.flat_map(|(_, mark)| &mark.grants).any(|(grant, _)| is_of_std_base(job, *grant));
    let base = match has_base && job.image.is_none() {
        true => ", and few hosts have all of std/base's, such as /lib32 and /etc/pki",
        false => "",
    };
    (job.root.is_none() && binds).then(|| {
        format!(
            "the bundle starts only where every path under `requires` exists{base}; `--root /` fits it to this host"
        )
    })
}
