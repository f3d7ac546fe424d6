//! Writes a mount table as the `mounts` of `config.json`.

use polc_core::pattern::path;
use polc_core::policy::Verb;

use super::EMPTY_FILE;
use super::config::{FileSystem, Mount};
use super::kernel::{self, PAGE};
use super::mount_table::{Content, FileKind, MountTable, PlannedMount, is_in_writable_bind};
use super::scratch::Scratches;
use crate::account::Account;
use crate::files::Rights;

/// Keeps a mount out of later recursive binds. If the bundle lies inside a grant, those binds would otherwise copy the
/// half-built root, whose masks are not yet in place.
const UNBINDABLE: &str = "runbindable";

pub(crate) struct Mounter<'a> {
    pub image: &'a str,
    pub scratches: &'a Scratches,
    pub owner: Account,
}

impl Mounter<'_> {
    pub fn mounts(&self, mount_table: &MountTable) -> Vec<Mount> {
        let mounts = mount_table.iter().flat_map(|(path, mount)| {
            // A runtime would make a missing mount point in the host's directory, but it stops at a missing source.
            let is_checked = !matches!(mount.content, Content::Host(_)) && is_in_writable_bind(mount_table, path);
            is_checked.then(|| bind(path, path, Rights::NONE)).into_iter().chain([self.mount(path, mount)])
        });
        let (in_dev, others): (Vec<_>, Vec<_>) = mounts.partition(|mount| path::is_within(&mount.destination, "/dev"));
        // The runtime binds within /proc, so /proc cannot be unbindable, and comes after every recursive bind instead.
        others.into_iter().chain(kernel::mounts()).chain(in_dev).collect()
    }

    fn mount(&self, path: &str, mount: &PlannedMount) -> Mount {
        match &mount.content {
            Content::Host(_) => bind(path, path, mount.rights),
            Content::Image => bind(path, &format!("{}{path}", path::subject(self.image)), mount.rights),
            Content::Mask(FileKind::File) => bind(path, EMPTY_FILE, mount.rights),
            Content::Scratch(scratch) if mount.rights.has(Verb::Write) => {
                self.tmpfs(path, mount.rights, self.scratches[scratch].bytes_of_part())
            }
            Content::Scratch(_) | Content::Mask(FileKind::Directory) => self.tmpfs(path, mount.rights, Some(PAGE)),
        }
    }

    /// The process owns the tmpfs, since runc 1.1 replaces its mode with that of the mount point.
    fn tmpfs(&self, path: &str, rights: Rights, bytes: Option<u64>) -> Mount {
        let Account { uid, gid } = self.owner;
        let data = ["mode=755".to_owned(), format!("uid={uid}"), format!("gid={gid}")];
        let flags = flags(rights).chain([UNBINDABLE]).map(str::to_owned);
        Mount::fresh(path, FileSystem::Tmpfs, flags.chain(data).chain(bytes.map(|bytes| format!("size={bytes}"))))
    }
}

/// The recursive options reach mounts beneath the source. The plain options apply under a runtime that ignores the
/// recursive ones.
pub fn bind(destination: &str, source: &str, rights: Rights) -> Mount {
    let flags = flags(rights).flat_map(|flag| [flag.to_owned(), format!("r{flag}")]);
    let options = ["rbind", UNBINDABLE].map(str::to_owned).into_iter().chain(flags).collect();
    Mount { destination: destination.to_owned(), kind: FileSystem::Bind, source: source.to_owned(), options }
}

fn flags(rights: Rights) -> impl Iterator<Item = &'static str> {
    let unless = |verb, flag| (!rights.has(verb)).then_some(flag);
    [unless(Verb::Write, "ro"), unless(Verb::Exec, "noexec"), Some("nosuid"), Some("nodev")].into_iter().flatten()
}
