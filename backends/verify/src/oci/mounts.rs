//! Works out what the entries of `mounts` leave visible, and with which rights.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::path;
use polc_core::policy::{Effect, TargetName, Verb};
use polc_core::request::Request;
use polc_syntax::text::quote;
use polc_targets::files::Rights;
use polc_targets::job::Artifact;
use polc_targets::oci::config::{FileSystem, Mount};
use polc_targets::oci::{EMPTY_FILE, kernel};

use super::kernel_files::is_kernel_path;
use crate::checker::Checker;
use crate::path_map::{beneath, nearest};
use crate::report::FindingKind;

#[derive(Debug, thiserror::Error)]
enum MountError {
    #[error("polc does not read the option {}", quote(.0))]
    UnknownOption(String),
    #[error("its destination is not a plain absolute path")]
    Destination,
    #[error("polc does not read a mount on the root")]
    OnRoot,
    #[error("polc reads only recursive binds")]
    PlainBind,
    #[error("`{EMPTY_FILE}` in the bundle is not an empty file")]
    MaskNotEmpty,
}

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
pub(crate) struct MountPoint {
    pub content: Content,
    /// With a plain option and without its recursive one, or the reverse, a right holds only in part.
    pub possibly: Rights,
    pub surely: Rights,
}

pub(crate) type MountTable = BTreeMap<String, MountPoint>;

/// The flags that are set once the options have been applied in order.
struct Options<'m> {
    flags: BTreeSet<&'m str>,
    size: Option<u64>,
}

impl<'m> Options<'m> {
    fn read(mount: &'m Mount) -> Result<Self, MountError> {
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
                _ => return Err(MountError::UnknownOption(option.to_owned())),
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

pub fn read(checker: &mut Checker, mounts: &[Mount]) -> MountTable {
    let mut table = MountTable::new();
    for mount in mounts {
        let destination = path::join("/", &mount.destination);
        let point = if !mount.destination.starts_with('/') || mount.destination.split('/').any(|name| name == "..") {
            Err(MountError::Destination)
        } else if destination == "/" {
            Err(MountError::OnRoot)
        } else {
            read_mount(checker, mount, &destination)
        };
        let point = match point {
            Ok(point) => point,
            Err(error) => {
                checker.report_unproved(format_args!("in the mount on {}: {error}", quote(&mount.destination)));
                continue;
            }
        };
        let is_writable_bind = |outer: &MountPoint| outer.content == Content::Host && outer.possibly.has(Verb::Write);
        let is_unchecked = point.content != Content::Host && !table.contains_key(&destination);
        if checker.target == TargetName::Gvisor {
            // The target's script checks the mount points.
            if table.contains_key(&destination) {
                checker
                    .report(FindingKind::Unproved, format!("runsc may show either mount on {}", quote(&destination)));
            }
        } else if is_unchecked && nearest(&table, &destination).is_some_and(is_writable_bind) {
            let message = format!("if {} is missing, the runtime makes it on the host", quote(&destination));
            checker.report(FindingKind::Unproved, message);
        }
        let hidden: Vec<String> = beneath(&table, &destination).map(|(path, _)| path.clone()).collect();
        for path in &hidden {
            table.remove(path);
        }
        table.insert(destination, point);
    }
    for fixed in kernel::mounts() {
        if table.get(&fixed.destination).is_none_or(|point| point.content != Content::Kernel) {
            checker.report(FindingKind::Unproved, format!("it lacks the container's own {}", fixed.destination));
        }
    }
    table
}

fn read_mount(checker: &mut Checker, mount: &Mount, destination: &str) -> Result<MountPoint, MountError> {
    if is_kernel_path(destination) || matches!(mount.kind, FileSystem::Proc | FileSystem::Devpts) {
        let words = |mount: &Mount| BTreeSet::from_iter(mount.options.clone());
        let is_same = |it: &Mount| (&*it.destination, it.kind, words(it)) == (destination, mount.kind, words(mount));
        if !kernel::mounts().iter().any(is_same) {
            checker.report(
                FindingKind::Widens,
                format!("the mount on {} is not that of the baseline", quote(destination)),
            );
        }
        return Ok(MountPoint { content: Content::Kernel, possibly: Rights::NONE, surely: Rights::NONE });
    }
    let options = Options::read(mount)?;
    let is_bind = mount.kind == FileSystem::Bind;
    if is_bind && !options.flags.contains("rbind") {
        return Err(MountError::PlainBind);
    }
    let is_whole = |flag: &str| options.flags.contains(flag) && (!is_bind || options.has_recursive(flag));
    for flag in ["nosuid", "nodev"].into_iter().filter(|flag| !is_whole(flag)) {
        checker.report(FindingKind::Widens, format!("the mount on {} is not wholly `{flag}`", quote(destination)));
    }
    if !options.flags.contains("runbindable") {
        let message = format!("the mount on {} is not `runbindable`, so a later bind can copy it", quote(destination));
        checker.report(FindingKind::Widens, message);
    }
    let possibly = options.rights(is_whole);
    let surely = options.rights(|flag| options.flags.contains(flag) || options.has_recursive(flag));

    let image = checker.job.options.rootfs.as_deref();
    let source = mount.source.trim_end_matches('/');
    let content = if !is_bind {
        Content::Fresh(options.size)
    } else if source == destination {
        Content::Host
    } else if image.is_some_and(|image| source.strip_prefix(path::subject(image)) == Some(destination)) {
        Content::Image
    } else if source == EMPTY_FILE {
        if checker.output.files.get(EMPTY_FILE) != Some(&Artifact::File(Vec::new())) {
            return Err(MountError::MaskNotEmpty);
        }
        Content::EmptyFile
    } else {
        let (message, request) = (
            format!("it shows {} under the name {}", quote(&mount.source), quote(destination)),
            Request::Path(Verb::Read, path::join("/", source)),
        );
        if checker.is_full(FindingKind::Widens) || checker.decide(&request).effect == Effect::Allow {
            checker.report(FindingKind::Widens, message);
        } else {
            checker.report_difference(FindingKind::Widens, &request, "allow", message);
        }
        Content::Host
    };
    Ok(MountPoint { content, possibly, surely })
}
