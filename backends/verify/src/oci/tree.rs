//! Compares the container's files with the policy: its root, its mounts and its scratch directories.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Pattern, Setting, Verb};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_syntax::text::quote;
use polc_targets::coverage::Status;
use polc_targets::files::Rights;
use polc_targets::job::{Artifact, Job};
use polc_targets::oci::ROOTFS;
use polc_targets::oci::config::Config;
use polc_targets::oci::kernel::{DEVICES, MASKED, PAGE, SHARED_MEMORY, SHARED_MEMORY_BYTES};
use polc_targets::subject::Subject;

use super::kernel_files::{self, baseline_rights};
use super::mounts::{self, Content, MountPoint, MountTable};
use super::path_set::PathSet;
use super::sockets;
use crate::checker::Checker;
use crate::error::VerifyError;
use crate::files::{self, FileAccess, FileKind, Mechanism, PathRights, TreeView};
use crate::fresh_build;
use crate::gap::{Gap, UNAVOIDABLE};
use crate::path_map::{beneath, nearest};
use crate::report::FindingKind;

/// For the real path of each scratch directory, its size and the settings that name it.
type Scratches = BTreeMap<String, (Option<u64>, Vec<Subject>)>;

/// The mounts, for what they show of the host.
struct HostMounts<'m> {
    table: &'m MountTable,
    scratches: &'m Scratches,
}

/// The same mounts, for what they show of an image.
struct ImageMounts<'m> {
    table: &'m MountTable,
    top_level: Vec<String>,
}

fn rights_at(table: &MountTable, path: &str, kind: FileKind, rights: Rights) -> PathRights {
    let changing = Rights::from(Verb::Write) | Verb::Delete.into();
    let itself = if table.contains_key(path) { rights - Verb::Delete.into() } else { rights };
    match kind {
        FileKind::Missing if !rights.has(Verb::Write) && !table.contains_key(path) => PathRights::default(),
        FileKind::Link | FileKind::Nowhere => PathRights { itself: itself & changing, beneath: Rights::NONE },
        FileKind::File => PathRights { itself, beneath: Rights::NONE },
        FileKind::Unknown | FileKind::Missing | FileKind::Directory => PathRights { itself, beneath: rights },
    }
}

/// The rights on anything that is there to use: an empty mount that cannot be written holds nothing.
fn exposed(point: &MountPoint) -> Rights {
    match point.content {
        Content::Host => point.possibly,
        _ if point.possibly.has(Verb::Write) => point.possibly,
        Content::Image | Content::Fresh(_) | Content::EmptyFile | Content::Kernel => Rights::NONE,
    }
}

impl FileAccess for HostMounts<'_> {
    const MECHANISM: Mechanism = Mechanism::Mounts;

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.table.keys().map(String::as_str).filter(|path| *path != "/dev/pts")
    }

    fn possibly(&self, path: &str, kind: FileKind) -> PathRights {
        // A missing path has nothing to use. That a restricted one can be created is among the `creation_gaps`.
        if kind == FileKind::Missing && !self.table.contains_key(path) {
            return PathRights::default();
        }
        rights_at(self.table, path, kind, nearest(self.table, path).map_or(Rights::NONE, exposed))
    }

    fn surely(&self, path: &str, kind: FileKind) -> PathRights {
        let Some(point) = nearest(self.table, path) else { return PathRights::default() };
        let rights = match point.content {
            Content::Kernel => baseline_rights(path),
            Content::Host => point.surely,
            Content::Fresh(_) if nearest(self.scratches, path).is_some() => point.surely,
            Content::Image => return PathRights { itself: point.surely, beneath: point.surely },
            Content::Fresh(_) | Content::EmptyFile => Rights::NONE,
        };
        rights_at(self.table, path, kind, rights)
    }
}

impl FileAccess for ImageMounts<'_> {
    const MECHANISM: Mechanism = Mechanism::Image;

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.table.keys().chain(&self.top_level).map(String::as_str)
    }

    fn possibly(&self, path: &str, kind: FileKind) -> PathRights {
        match nearest(self.table, path).filter(|point| point.content == Content::Image) {
            Some(_) if path == "/" => PathRights { itself: Verb::Read.into(), beneath: Rights::NONE },
            Some(point) => rights_at(self.table, path, kind, point.possibly),
            None => PathRights::default(),
        }
    }

    fn surely(&self, _: &str, _: FileKind) -> PathRights {
        PathRights::default()
    }
}

pub fn verify(checker: &mut Checker, config: &Config) -> Result<(), VerifyError> {
    if checker.job.options.launcher.is_some() {
        check_root(checker, config, &config.mounts.iter().map(|mount| (mount.destination.clone(), ())).collect());
        kernel_files::check_lists(checker, config);
        return fresh_build::compare_launcher_mounts(checker, config);
    }
    let mut table = mounts::read(checker, &config.mounts);
    check_root(checker, config, &table);
    kernel_files::check_lists(checker, config);
    let kernel_gaps = kernel_files::gaps(checker);
    let contested: Rights = kernel_gaps.iter().filter_map(|gap| gap.verb).collect();
    checker.gaps.extend(kernel_gaps);
    let scratches = scratches(checker.job)?;
    check_scratch_directories(checker, &table, &scratches);

    let fresh = private_directories(checker.job)?;
    let (mut host, mut image) =
        (TreeView::new(checker.job.root, fresh.clone()), TreeView::new(checker.job.image, fresh));
    for (path, point) in &table {
        let outer = path::parent(path).and_then(|parent| nearest(&table, parent)).map(|outer| outer.content);
        let is_on_host = point.content == Content::Host || outer == Some(Content::Host);
        let is_on_image = point.content == Content::Image || matches!(outer, None | Some(Content::Image));
        if is_on_host && !host.follow(path)?.links.is_empty() || is_on_image && !image.follow(path)?.links.is_empty() {
            checker.report(FindingKind::Unproved, format!("the mount on {} passes a symbolic link", quote(path)));
        }
    }
    if checker.job.image.is_some() {
        let rights = Rights::from(Verb::Read) | Verb::Exec.into();
        table.insert("/".to_owned(), MountPoint { content: Content::Image, possibly: rights, surely: rights });
        let top_level = image.list("/")?.into_iter().map(|(name, _)| path::child("/", &name)).collect();
        files::compare(checker, &mut image, &ImageMounts { table: &table, top_level })?;
    }
    files::compare(checker, &mut host, &HostMounts { table: &table, scratches: &scratches })?;
    check_renames(checker, &table);
    let bound = PathSet(table.iter().map(|(path, it)| (path.clone(), it.content == Content::Host)).collect());
    sockets::check_existing(checker, &mut host, &bound)?;
    let mut gaps = sockets::gaps(checker, &bound);
    gaps.extend(creation_gaps(checker, &mut host, &table)?);
    gaps.sort_by_key(|gap| (gap.subject, gap.verb));
    checker.gaps.extend(gaps);

    let shown = |point: &MountPoint| if point.content == Content::Image { point.possibly } else { exposed(point) };
    checker.open = table.iter().map(|(path, point)| (path.clone(), shown(point))).collect();
    checker.open.extend(
        DEVICES
            .iter()
            .chain(&MASKED)
            .chain(&["/proc"])
            .map(|path| ((*path).to_owned(), baseline_rights(path) & contested)),
    );
    Ok(())
}

/// The bundle's own root holds mount points and links, and nothing to read.
fn check_root<T>(checker: &mut Checker, config: &Config, table: &BTreeMap<String, T>) {
    let (files, image) = (checker.output.files, checker.job.options.rootfs.as_deref());
    if config.root.path != image.unwrap_or(ROOTFS) || !config.root.readonly {
        checker.report(FindingKind::Widens, format!("its root is not {}, read-only", quote(image.unwrap_or(ROOTFS))));
    }
    for (name, artifact) in files.iter().filter(|_| image.is_none()) {
        let Some(path) = name.strip_prefix(ROOTFS).filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
            continue;
        };
        let diverts = path.is_empty() || table.contains_key(path) || beneath(table, path).next().is_some();
        match artifact {
            Artifact::File(bytes) if !bytes.is_empty() || path.is_empty() => {
                checker.report(
                    FindingKind::Widens,
                    format!("{} is a file that is not the host's, and is not empty", quote(name)),
                );
            }
            Artifact::Link(_) if diverts => {
                checker
                    .report(FindingKind::Widens, format!("{} is a symbolic link, which diverts a mount", quote(name)));
            }
            Artifact::File(_) | Artifact::Link(_) | Artifact::Directory => {}
        }
    }
}

/// A mount cannot keep a restricted name that nothing has yet from being created. Without a tree, a wildcard is a gap
/// already, and a missing path stops the start.
fn creation_gaps(checker: &Checker, host: &mut TreeView, table: &MountTable) -> Result<Vec<Gap>, VerifyError> {
    let mut gaps = Vec::new();
    if !host.has_tree() {
        return Ok(gaps);
    }
    let mut creatable = PathSet(BTreeMap::new());
    for (path, point) in table {
        creatable.0.insert(path.clone(), point.possibly.has(Verb::Write) && host.kind(path)? != FileKind::File);
    }
    let rules = checker.static_rules(Verb::Write);
    let ungranted = rules.granted().negated();
    let restricted = rules.restrictions.iter().map(|it| (it.subject, &it.selector.patterns, &it.region));
    let excepted = rules.grants.iter().map(|it| (it.subject, &it.selector.except, &ungranted));
    for (subject, patterns, refused) in restricted.chain(excepted) {
        for glob in patterns.iter().flat_map(Pattern::paths) {
            let Some(real) = host.follow(glob.base())?.real else { continue };
            let exists = matches!(host.kind(&real)?, FileKind::File | FileKind::Directory | FileKind::Link);
            if glob.is_literal() && exists || !creatable.meets(&real) {
                continue;
            }
            let open = Region::paths([&glob.moved_to(&real)]).and(&creatable.within(&real));
            // The policy refuses the name that it gives, which is not the real one if it passes a link.
            let leak = refused.and(&if real == glob.base() { open.clone() } else { Region::paths([glob]) });
            if leak.find() != Ok(None) && (real == glob.base() || open.find() != Ok(None)) {
                gaps.push(Gap::anywhere(subject, Verb::Write, UNAVOIDABLE, leak));
            }
        }
    }
    Ok(gaps)
}

/// The directories that a container gets afresh, so that the host's tree says nothing of what is in them.
pub fn private_directories(job: &Job) -> Result<BTreeSet<String>, VerifyError> {
    Ok(scratches(job)?.into_keys().chain(["/proc", "/dev"].map(str::to_owned)).collect())
}

fn scratches(job: &Job) -> Result<Scratches, VerifyError> {
    let mut tree = TreeView::new(job.root, BTreeSet::new());
    let mut scratches = Scratches::new();
    for (subject, setting) in job.settings() {
        if let Setting::Scratch { path, bytes } = setting {
            let real = tree.follow(path)?.real.filter(|real| real != "/" && !kernel_files::is_kernel_path(real));
            let (size, settings) =
                scratches.entry(real.ok_or_else(|| VerifyError::ScratchPath(path.clone()))?).or_default();
            *size = size.iter().chain(bytes).copied().min();
            settings.push(subject);
        }
    }
    scratches.entry(SHARED_MEMORY.to_owned()).or_insert((Some(SHARED_MEMORY_BYTES), Vec::new()));
    Ok(scratches)
}

fn check_scratch_directories(checker: &mut Checker, table: &MountTable, scratches: &Scratches) {
    let mut sizes: BTreeMap<&str, Vec<Option<u64>>> = BTreeMap::new();
    for (path, point) in table.iter().filter(|(_, point)| point.content != Content::Kernel) {
        let scratch = path::ancestors(path).find(|above| scratches.contains_key(*above));
        match (scratch, point.content, point.possibly.has(Verb::Write)) {
            (Some(scratch), Content::Fresh(size), true) => sizes.entry(scratch).or_default().push(size),
            (Some(_), Content::Fresh(_), false) | (None, Content::Host, _) | (None, _, false) => {}
            (Some(_), ..) => checker
                .report(FindingKind::Widens, format!("{} is in a scratch directory, and is not private", quote(path))),
            (None, ..) => checker.report(
                FindingKind::Widens,
                format!("{} can be written, and is neither the host's nor scratch", quote(path)),
            ),
        }
    }
    for (path, (most, settings)) in scratches {
        let subject = settings.first().copied().unwrap_or(Subject::Default);
        if path != SHARED_MEMORY && !table.contains_key(path) {
            checker.report_on(
                FindingKind::Widens,
                subject,
                format!("nothing is mounted on the scratch directory {}", quote(path)),
            );
        }
        let Some(sizes) = sizes.get(&**path) else { continue };
        let pages = |bytes: u64| u128::from(bytes.div_ceil(PAGE));
        let total: Option<u128> = sizes.iter().map(|size| size.map(pages)).sum();
        let allowed = most.map(|bytes| u128::from(bytes / PAGE));
        if allowed.is_some_and(|allowed| total.is_none_or(|total| total > allowed.max(sizes.len() as u128))) {
            checker.report_on(FindingKind::Widens, subject, format!("{} can hold more than its size", quote(path)));
        }
        for &setting in settings {
            if allowed.is_some_and(|allowed| allowed < sizes.len() as u128) {
                checker.gaps.push(Gap::without_request(setting, None, "each mount holds at least one page"));
            } else if total != allowed || allowed.is_some() && sizes.len() > 1 {
                checker.require_status(setting, None, Status::Stricter, "no one mount there has all of the size");
            }
        }
    }
}

/// A directory that can be renamed takes the mounts beneath it along, and leaves their names free.
fn check_renames(checker: &mut Checker, table: &MountTable) {
    for (path, point) in table {
        for directory in path::ancestors(path).skip(1).filter(|above| !table.contains_key(*above)) {
            let Some(outer) = nearest(table, directory).filter(|outer| outer.possibly.has(Verb::Write)) else {
                continue;
            };
            let lost = outer.possibly - exposed(point);
            let message = format!("{} can be renamed, with the mount that guards {}", quote(directory), quote(path));
            let Some(verb) = [Verb::Write, Verb::Read, Verb::Exec].into_iter().find(|verb| lost.has(*verb)) else {
                continue;
            };
            checker.report_difference(FindingKind::Widens, &Request::Path(verb, path.clone()), "allow", message);
            break;
        }
    }
}
