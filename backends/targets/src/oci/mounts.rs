//! Places as the entries of `mounts`.

use polc_core::pattern::path;
use polc_core::policy::Verb;

use super::config::{Account, FileSystem, Mount};
use super::plan::{self, Content, Place, Places, Shape};
use super::scratch::{PAGE, Scratches};
use super::{EMPTY_FILE, kernel};
use crate::files::Rights;

/// Keeps a mount out of later recursive binds. If the bundle lies inside a grant, those would otherwise copy the
/// half-built root, whose masks are not yet in place.
const UNBINDABLE: &str = "runbindable";

pub struct Mounter<'a> {
    pub image: &'a str,
    pub scratches: &'a Scratches,
    pub owner: Account,
}

impl Mounter<'_> {
    pub fn mounts(&self, places: &Places) -> Vec<Mount> {
        let mounts = places.iter().flat_map(|(path, place)| {
            // A runtime would make a missing mount point in the host's directory, but it stops at a missing source.
            let is_checked = !matches!(place.content, Content::Host(_)) && plan::is_in_writable_bind(places, path);
            is_checked.then(|| bind(path, path, Rights::NONE)).into_iter().chain([self.mount(path, place)])
        });
        let (in_dev, others): (Vec<_>, Vec<_>) = mounts.partition(|mount| path::is_within(&mount.destination, "/dev"));
        // The runtime binds within /proc, so that cannot be unbindable, and comes after every recursive bind instead.
        others.into_iter().chain(kernel::mounts()).chain(in_dev).collect()
    }

    fn mount(&self, path: &str, place: &Place) -> Mount {
        match &place.content {
            Content::Host(_) => bind(path, path, place.rights),
            Content::Image => bind(path, &format!("{}{path}", path::subject(self.image)), place.rights),
            Content::Mask(Shape::File) => bind(path, EMPTY_FILE, place.rights),
            Content::Scratch(scratch) if place.rights.has(Verb::Write) => {
                self.tmpfs(path, place.rights, self.scratches[scratch].bytes_of_part())
            }
            Content::Scratch(_) | Content::Mask(Shape::Directory) => self.tmpfs(path, place.rights, Some(PAGE)),
        }
    }

    /// The process owns it, since runc 1.1 replaces the mode with that of the mount point.
    fn tmpfs(&self, path: &str, rights: Rights, bytes: Option<u64>) -> Mount {
        let Account { uid, gid } = self.owner;
        let data = ["mode=755".to_owned(), format!("uid={uid}"), format!("gid={gid}")];
        let flags = flags(rights).chain([UNBINDABLE]).map(str::to_owned);
        Mount::fresh(path, FileSystem::Tmpfs, flags.chain(data).chain(bytes.map(|bytes| format!("size={bytes}"))))
    }
}

/// The recursive options reach mounts beneath the source. The plain ones hold where a runtime ignores those.
pub fn bind(destination: &str, source: &str, rights: Rights) -> Mount {
    let flags = flags(rights).flat_map(|flag| [flag.to_owned(), format!("r{flag}")]);
    let options = ["rbind", UNBINDABLE].map(str::to_owned).into_iter().chain(flags).collect();
    Mount { destination: destination.to_owned(), kind: FileSystem::Bind, source: source.to_owned(), options }
}

fn flags(rights: Rights) -> impl Iterator<Item = &'static str> {
    let unless = |verb, flag| (!rights.has(verb)).then_some(flag);
    [unless(Verb::Write, "ro"), unless(Verb::Exec, "noexec"), Some("nosuid"), Some("nodev")].into_iter().flatten()
}
