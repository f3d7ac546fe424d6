//! The container's files: its root, its mounts and its scratch directories.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Pattern, Setting, TargetName, Verb};
use polc_core::region::Region;
use polc_core::request::Request;
use polc_syntax::text::quote;
use polc_targets::files::{Rights, beneath, nearest};
use polc_targets::job::{Artifact, Job};
use polc_targets::ledger::{Ledger, Status, Subject};
use polc_targets::oci::config::Config;
use polc_targets::oci::kernel::{self, DEVICES, MASKED, READ_ONLY, SHARED_MEMORY};
use polc_targets::oci::scratch::{self, Emptied, PAGE, SHARED_MEMORY_BYTES};
use polc_targets::oci::{ROOTFS, sockets, uncreated};
use polc_targets::tree::Tree;

use super::launch;
use super::mounts::{self, Content, Place, Places};
use crate::Kind;
use crate::audit::Audit;
use crate::export;
use crate::files::{self, Access, Extent, Ground, Sight, Way};
use crate::gaps::Gap;

/// By real path: the size, and the settings that name it.
type Scratches = BTreeMap<String, (Option<u64>, Vec<Subject>)>;

struct Mounted<'m> {
    places: &'m Places,
    scratches: &'m Scratches,
}

/// The same mounts, for what they show of an image.
struct OfImage<'m> {
    places: &'m Places,
    top_level: Vec<String>,
}

fn extent(places: &Places, path: &str, sight: Sight, rights: Rights) -> Extent {
    let changing = Rights::from(Verb::Write) | Verb::Delete.into();
    let itself = if places.contains_key(path) { rights - Verb::Delete.into() } else { rights };
    match sight {
        Sight::Missing if !rights.has(Verb::Write) && !places.contains_key(path) => Extent::default(),
        Sight::Link | Sight::Nowhere => Extent { itself: itself & changing, beneath: Rights::NONE },
        Sight::File => Extent { itself, beneath: Rights::NONE },
        Sight::Unknown | Sight::Missing | Sight::Directory => Extent { itself, beneath: rights },
    }
}

/// What the baseline allows in /proc and /dev.
fn of_kernel(path: &str) -> Rights {
    let is_in = |directories: &[&str]| directories.iter().any(|directory| path::is_within(path, directory));
    match (is_in(&DEVICES), is_in(&["/proc"]) && !is_in(&MASKED)) {
        (true, _) => Rights::from(Verb::Read) | Verb::Write.into(),
        (_, true) => Verb::Read.into(),
        _ => Rights::NONE,
    }
}

/// The rights on anything that is there to use: an empty mount that cannot be written holds nothing.
fn exposed(place: &Place) -> Rights {
    match place.content {
        Content::Host => place.possibly,
        _ if place.possibly.has(Verb::Write) => place.possibly,
        Content::Image | Content::Fresh(_) | Content::EmptyFile | Content::Kernel => Rights::NONE,
    }
}

impl Access for Mounted<'_> {
    const WAY: Way = Way::Mounts;

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.places.keys().map(String::as_str).filter(|path| *path != "/dev/pts")
    }

    fn possibly(&self, path: &str, sight: Sight) -> Extent {
        // Nothing is there to use. That a restricted one can be created is a gap, which is derived apart.
        if sight == Sight::Missing && !self.places.contains_key(path) {
            return Extent::default();
        }
        extent(self.places, path, sight, nearest(self.places, path).map_or(Rights::NONE, exposed))
    }

    fn surely(&self, path: &str, sight: Sight) -> Extent {
        let Some(place) = nearest(self.places, path) else { return Extent::default() };
        let rights = match place.content {
            Content::Kernel => of_kernel(path),
            Content::Host => place.surely,
            Content::Fresh(_) if nearest(self.scratches, path).is_some() => place.surely,
            Content::Image => return Extent { itself: place.surely, beneath: place.surely },
            Content::Fresh(_) | Content::EmptyFile => Rights::NONE,
        };
        extent(self.places, path, sight, rights)
    }
}

impl Access for OfImage<'_> {
    const WAY: Way = Way::Image;

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.places.keys().chain(&self.top_level).map(String::as_str)
    }

    fn possibly(&self, path: &str, sight: Sight) -> Extent {
        match nearest(self.places, path).filter(|place| place.content == Content::Image) {
            Some(_) if path == "/" => Extent { itself: Verb::Read.into(), beneath: Rights::NONE },
            Some(place) => extent(self.places, path, sight, place.possibly),
            None => Extent::default(),
        }
    }

    fn surely(&self, _: &str, _: Sight) -> Extent {
        Extent::default()
    }
}

pub fn verify(audit: &mut Audit, config: &Config) -> Result<(), String> {
    if audit.job.options.launcher.is_some() {
        root(audit, config, &config.mounts.iter().map(|mount| (mount.destination.clone(), ())).collect());
        kernel_lists(audit, config);
        return launch::verify_mounts(audit, config);
    }
    let mut places = mounts::read(audit, &config.mounts);
    root(audit, config, &places);
    kernel_lists(audit, config);
    let contested = kernel_paths(audit);
    let scratches = scratches(audit)?;
    private_directories(audit, &places, &scratches);

    let fresh: BTreeSet<String> = scratches.keys().cloned().chain(["/proc", "/dev"].map(str::to_owned)).collect();
    let (mut host, mut image) = (Ground::new(audit.job.root, fresh.clone()), Ground::new(audit.job.image, fresh));
    for (path, place) in &places {
        let outer = path::parent(path).and_then(|parent| nearest(&places, parent)).map(|outer| outer.content);
        let is_on_host = place.content == Content::Host || outer == Some(Content::Host);
        let is_on_image = place.content == Content::Image || matches!(outer, None | Some(Content::Image));
        if is_on_host && !host.follow(path)?.links.is_empty() || is_on_image && !image.follow(path)?.links.is_empty() {
            audit.report(Kind::Unproved, format!("the mount on {} passes a symbolic link", quote(path)));
        }
    }
    if audit.job.image.is_some() {
        let rights = Rights::from(Verb::Read) | Verb::Exec.into();
        places.insert("/".to_owned(), Place { content: Content::Image, possibly: rights, surely: rights });
        let top_level = image.list("/")?.into_iter().map(|(name, _)| path::child("/", &name)).collect();
        files::compare(audit, &mut image, &OfImage { places: &places, top_level })?;
    }
    files::compare(audit, &mut host, &Mounted { places: &places, scratches: &scratches })?;
    pins(audit, &places);
    sockets_and_new_names(audit, &places)?;

    let shown = |place: &Place| if place.content == Content::Image { place.possibly } else { exposed(place) };
    audit.open = places.iter().map(|(path, place)| (path.clone(), shown(place))).collect();
    audit.open.extend(
        DEVICES.iter().chain(&MASKED).chain(&["/proc"]).map(|path| ((*path).to_owned(), of_kernel(path) & contested)),
    );
    Ok(())
}

/// The bundle's own root holds mount points and links, and nothing to read.
fn root<T>(audit: &mut Audit, config: &Config, places: &BTreeMap<String, T>) {
    let (files, image) = (audit.output.files, audit.job.options.rootfs.as_deref());
    if config.root.path != image.unwrap_or(ROOTFS) || !config.root.readonly {
        audit.report(Kind::Widens, format!("its root is not {}, read-only", quote(image.unwrap_or(ROOTFS))));
    }
    for (name, artifact) in files.iter().filter(|_| image.is_none()) {
        let Some(path) = name.strip_prefix(ROOTFS).filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
            continue;
        };
        let diverts = path.is_empty() || places.contains_key(path) || beneath(places, path).next().is_some();
        match artifact {
            Artifact::File(bytes) if !bytes.is_empty() || path.is_empty() => {
                audit.report(
                    Kind::Widens,
                    format!("{} is a file that is not the host's, and is not empty", quote(name)),
                );
            }
            Artifact::Link(_) if diverts => {
                audit.report(Kind::Widens, format!("{} is a symbolic link, which diverts a mount", quote(name)));
            }
            Artifact::File(_) | Artifact::Link(_) | Artifact::Directory => {}
        }
    }
}

/// Holds the sockets, and the names that can still be created, against the mounts that the bundle really has.
fn sockets_and_new_names(audit: &mut Audit, places: &Places) -> Result<(), String> {
    let each = |is_so: fn(&Place) -> bool| places.iter().map(|(path, it)| (path.clone(), is_so(it))).collect();
    let (bound, mut ledger) = (each(|place| place.content == Content::Host), Ledger::default());
    let scratches = scratch::collect(audit.job)?;
    let host = audit.job.root.map(|tree| Emptied { tree, scratches: &scratches });
    let on_host = Job { root: host.as_ref().map(|tree| tree as &dyn Tree), ..*audit.job };
    for socket in sockets::refused_within(&on_host, &bound, audit.target == TargetName::Gvisor)? {
        audit.allows(&Request::Path(Verb::Socket, socket));
    }
    sockets::account(audit.job, &bound, &mut ledger);
    uncreated::account(&on_host, each(|place| place.possibly.has(Verb::Write)), &mut ledger)?;
    export::adopt(audit, &ledger);
    Ok(())
}

fn kernel_lists(audit: &mut Audit, config: &Config) {
    let lists = [
        ("maskedPaths", &config.linux.masked_paths, &MASKED[..]),
        ("readonlyPaths", &config.linux.readonly_paths, &READ_ONLY),
    ];
    for (key, listed, fixed) in lists {
        for path in fixed.iter().filter(|path| !listed.iter().any(|it| it == *path)) {
            audit.report(Kind::Widens, format!("`{key}` lacks {path}"));
        }
        for path in listed.iter().filter(|path| !fixed.contains(&path.as_str())) {
            audit.report(Kind::Unproved, format!("`{key}` has {}, which some runtimes ignore", quote(path)));
        }
    }
}

/// Gives the verbs for which the policy speaks against the baseline.
fn kernel_paths(audit: &mut Audit) -> Rights {
    let trees = |paths: &[&str]| Region::any(paths.iter().map(|path| Region::tree(path)));
    let readable = Region::any([trees(&DEVICES), Region::tree("/proc").without(&trees(&MASKED))]);
    let mut contested = Rights::NONE;
    for (verb, open) in [(Verb::Read, readable), (Verb::Write, trees(&DEVICES))] {
        let standing = audit.standing(verb);
        let ungranted = standing.allowed().negated();
        let restricted = standing.restrictions.iter().map(|it| (it, &it.selector.patterns, it.region.clone()));
        let excepted = standing.grants.iter().filter(|it| !it.selector.except.is_empty()).map(|it| {
            (it, &it.selector.except, Region::any(it.selector.patterns.iter().map(Pattern::region)).and(&ungranted))
        });
        for (part, targets, refused) in restricted.chain(excepted) {
            let refused = Region::all([kernel::named_here(targets), refused, open.clone()]);
            if refused != Region::FALSE && refused.find() != Ok(None) {
                contested |= verb.into();
                audit.gaps.push(Gap::anywhere(part.subject, verb, "every container has /proc and /dev", refused));
            }
        }
    }
    contested
}

fn scratches(audit: &Audit) -> Result<Scratches, String> {
    let mut ground = Ground::new(audit.job.root, BTreeSet::new());
    let mut scratches = Scratches::new();
    for (subject, setting) in audit.job.settings() {
        if let Setting::Scratch { path, bytes } = setting {
            let (size, settings) =
                scratches.entry(ground.follow(path)?.real.unwrap_or_else(|| path.clone())).or_default();
            *size = size.iter().chain(bytes).copied().min();
            settings.push(subject);
        }
    }
    scratches.entry(SHARED_MEMORY.to_owned()).or_insert((Some(SHARED_MEMORY_BYTES), Vec::new()));
    Ok(scratches)
}

fn private_directories(audit: &mut Audit, places: &Places, scratches: &Scratches) {
    let mut sizes: BTreeMap<&str, Vec<Option<u64>>> = BTreeMap::new();
    for (path, place) in places.iter().filter(|(_, place)| place.content != Content::Kernel) {
        let scratch = path::ancestors(path).find(|above| scratches.contains_key(*above));
        match (scratch, place.content, place.possibly.has(Verb::Write)) {
            (Some(scratch), Content::Fresh(size), true) => sizes.entry(scratch).or_default().push(size),
            (Some(_), Content::Fresh(_), false) | (None, Content::Host, _) | (None, _, false) => {}
            (Some(_), ..) => {
                audit.report(Kind::Widens, format!("{} is in a scratch directory, and is not private", quote(path)))
            }
            (None, ..) => audit
                .report(Kind::Widens, format!("{} can be written, and is neither the host's nor scratch", quote(path))),
        }
    }
    for (path, (most, settings)) in scratches {
        let subject = settings.first().copied().unwrap_or(Subject::Default);
        if path != SHARED_MEMORY && !places.contains_key(path) {
            audit.report_on(
                Kind::Widens,
                subject,
                format!("nothing is mounted on the scratch directory {}", quote(path)),
            );
        }
        let Some(sizes) = sizes.get(&**path) else { continue };
        let pages = |bytes: u64| u128::from(bytes.div_ceil(PAGE));
        let total: Option<u128> = sizes.iter().map(|size| size.map(pages)).sum();
        let allowed = most.map(|bytes| u128::from(bytes / PAGE));
        if allowed.is_some_and(|allowed| total.is_none_or(|total| total > allowed.max(sizes.len() as u128))) {
            audit.report_on(Kind::Widens, subject, format!("{} can hold more than its size", quote(path)));
        }
        for &setting in settings {
            if allowed.is_some_and(|allowed| allowed < sizes.len() as u128) {
                audit.gaps.push(Gap::without_request(setting, None, "each mount holds at least one page"));
            } else if total != allowed || allowed.is_some() && sizes.len() > 1 {
                audit.derive(setting, None, Status::Stricter, "no one mount there has all of the size");
            }
        }
    }
}

/// A directory that can be renamed takes the mounts beneath it along, and leaves their names free.
fn pins(audit: &mut Audit, places: &Places) {
    for (path, place) in places {
        for directory in path::ancestors(path).skip(1).filter(|above| !places.contains_key(*above)) {
            let Some(outer) = nearest(places, directory).filter(|outer| outer.possibly.has(Verb::Write)) else {
                continue;
            };
            let lost = outer.possibly - exposed(place);
            let message = format!("{} can be renamed, with the mount that guards {}", quote(directory), quote(path));
            let Some(verb) = [Verb::Write, Verb::Read, Verb::Exec].into_iter().find(|verb| lost.has(*verb)) else {
                continue;
            };
            audit.differs(Kind::Widens, &Request::Path(verb, path.clone()), "allow", message);
            break;
        }
    }
}
