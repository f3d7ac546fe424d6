//! What the entries of `mounts` leave visible, and with which rights.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Effect, TargetName, Verb};
use polc_core::request::Request;
use polc_syntax::text::quote;
use polc_targets::files::{Rights, beneath, nearest};
use polc_targets::job::Artifact;
use polc_targets::oci::config::{FileSystem, Mount};
use polc_targets::oci::{EMPTY_FILE, kernel};

use crate::Kind;
use crate::audit::Audit;

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Host,
    Image,
    /// A new, empty directory, with its size in bytes if that is bounded.
    Fresh(Option<u64>),
    EmptyFile,
    /// /proc, /dev or /dev/pts.
    Kernel,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub content: Content,
    /// With a plain option and without its recursive one, or the reverse, a right holds only in part.
    pub possibly: Rights,
    pub surely: Rights,
}

pub type Places = BTreeMap<String, Place>;

/// The flags that are set once the options have been applied in order.
struct Options<'m> {
    flags: BTreeSet<&'m str>,
    size: Option<u64>,
}

impl<'m> Options<'m> {
    fn read(mount: &'m Mount) -> Result<Self, String> {
        const OPPOSITES: [(&str, &str); 8] = [
            ("ro", "rw"),
            ("rro", "rrw"),
            ("noexec", "exec"),
            ("rnoexec", "rexec"),
            ("nosuid", "suid"),
            ("rnosuid", "rsuid"),
            ("nodev", "dev"),
            ("rnodev", "rdev"),
        ];
        let is_bind = mount.kind == FileSystem::Bind;
        let mut options = Self { flags: BTreeSet::new(), size: None };
        for option in mount.options.iter().map(String::as_str) {
            let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
            match (option.split_once('='), OPPOSITES.iter().find(|(set, clear)| option == *set || option == *clear)) {
                (_, Some((flag, _))) if *flag == option => drop(options.flags.insert(option)),
                (_, Some((flag, _))) => drop(options.flags.remove(flag)),
                _ if option == "runbindable" || is_bind && option == "rbind" => drop(options.flags.insert(option)),
                // tmpfs reads a leading zero as octal, and 0 as no limit.
                (Some(("size", bytes)), _)
                    if !is_bind && is_number(bytes) && (bytes == "0" || !bytes.starts_with('0')) =>
                {
                    options.size = bytes.parse().ok().filter(|bytes| *bytes != 0);
                }
                (Some(("mode" | "uid" | "gid", number)), _) if !is_bind && is_number(number) => {}
                _ => return Err(format!("polc does not read the option {}", quote(option))),
            }
        }
        Ok(options)
    }

    fn rights(&self, is_refused: impl Fn(&str) -> bool) -> Rights {
        let is_allowed = |verb: &Verb| match verb {
            Verb::Write | Verb::Delete => !is_refused("ro"),
            Verb::Exec => !is_refused("noexec"),
            _ => true,
        };
        Verb::FILES.into_iter().filter(is_allowed).collect()
    }

    fn has_recursive(&self, flag: &str) -> bool {
        self.flags.contains(&*format!("r{flag}"))
    }
}

pub fn read(audit: &mut Audit, mounts: &[Mount]) -> Places {
    let mut places = Places::new();
    for mount in mounts {
        let destination = path::join("/", &mount.destination);
        let place = if !mount.destination.starts_with('/') || mount.destination.split('/').any(|name| name == "..") {
            Err("its destination is not a plain absolute path".to_owned())
        } else if destination == "/" {
            Err("polc does not read a mount on the root".to_owned())
        } else {
            place(audit, mount, &destination)
        };
        let place = place.map_err(|reason| format!("in the mount on {}: {reason}", quote(&mount.destination)));
        let Some(place) = audit.understood(place) else { continue };
        let is_writable_bind = |outer: &Place| outer.content == Content::Host && outer.possibly.has(Verb::Write);
        let is_unchecked = place.content != Content::Host && !places.contains_key(&destination);
        if audit.target == TargetName::Gvisor {
            // Its script checks the mount points.
            if places.contains_key(&destination) {
                audit.report(Kind::Unproved, format!("runsc may show either mount on {}", quote(&destination)));
            }
        } else if is_unchecked && nearest(&places, &destination).is_some_and(is_writable_bind) {
            let message = format!("if {} is missing, the runtime makes it on the host", quote(&destination));
            audit.report(Kind::Unproved, message);
        }
        let hidden: Vec<String> = beneath(&places, &destination).map(|(path, _)| path.clone()).collect();
        hidden.iter().for_each(|path| _ = places.remove(path));
        places.insert(destination, place);
    }
    for fixed in kernel::mounts() {
        if places.get(&fixed.destination).is_none_or(|place| place.content != Content::Kernel) {
            audit.report(Kind::Unproved, format!("it lacks the container's own {}", fixed.destination));
        }
    }
    places
}

fn place(audit: &mut Audit, mount: &Mount, destination: &str) -> Result<Place, String> {
    if kernel::owns(destination) || matches!(mount.kind, FileSystem::Proc | FileSystem::Devpts) {
        let words = |mount: &Mount| BTreeSet::from_iter(mount.options.clone());
        let is_same = |it: &Mount| (&*it.destination, it.kind, words(it)) == (destination, mount.kind, words(mount));
        if !kernel::mounts().iter().any(is_same) {
            audit.report(Kind::Widens, format!("the mount on {} is not that of the baseline", quote(destination)));
        }
        return Ok(Place { content: Content::Kernel, possibly: Rights::NONE, surely: Rights::NONE });
    }
    let options = Options::read(mount)?;
    let is_bind = mount.kind == FileSystem::Bind;
    if is_bind && !options.flags.contains("rbind") {
        return Err("polc reads only recursive binds".to_owned());
    }
    let is_whole = |flag: &str| options.flags.contains(flag) && (!is_bind || options.has_recursive(flag));
    for flag in ["nosuid", "nodev"].into_iter().filter(|flag| !is_whole(flag)) {
        audit.report(Kind::Widens, format!("the mount on {} is not wholly `{flag}`", quote(destination)));
    }
    if !options.flags.contains("runbindable") {
        let message = format!("the mount on {} is not `runbindable`, so a later bind can copy it", quote(destination));
        audit.report(Kind::Widens, message);
    }
    let possibly = options.rights(is_whole);
    let surely = options.rights(|flag| options.flags.contains(flag) || options.has_recursive(flag));

    let image = audit.job.options.rootfs.as_deref();
    let source = mount.source.trim_end_matches('/');
    let content = if !is_bind {
        Content::Fresh(options.size)
    } else if source == destination {
        Content::Host
    } else if image.is_some_and(|image| source.strip_prefix(path::subject(image)) == Some(destination)) {
        Content::Image
    } else if source == EMPTY_FILE {
        if audit.output.files.get(EMPTY_FILE) != Some(&Artifact::File(Vec::new())) {
            return Err(format!("`{EMPTY_FILE}` in the bundle is not an empty file"));
        }
        Content::EmptyFile
    } else {
        let (message, request) = (
            format!("it shows {} under the name {}", quote(&mount.source), quote(destination)),
            Request::Path(Verb::Read, path::join("/", source)),
        );
        if audit.is_full(Kind::Widens) || audit.decide(&request).effect == Effect::Allow {
            audit.report(Kind::Widens, message);
        } else {
            audit.differs(Kind::Widens, &request, "allow", message);
        }
        Content::Host
    };
    Ok(Place { content, possibly, surely })
}
