//! Gives the sandbox its view of the files. This runs in the first process, in the new mount namespace.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use nix::mount::{MsFlags, mount};
use polc_core::pattern::path;
use polc_targets::launcher::Mount;

use super::error::InitError;
use super::launch_spec::{LaunchSpec, runtime_directory};
use crate::kernel;
use crate::kernel::mounts::{attach, copy, restrict};
use crate::names::on_disk;
use crate::stage::Overlay;
use crate::system::{FileError, cannot};

fn open_entry(path: &str) -> io::Result<File> {
    kernel::open_entry(on_disk(path))
}

fn open_without_links(path: &str) -> io::Result<File> {
    kernel::open_without_links(on_disk(path))
}

fn mount_new(kind: &str, path: &str, flags: MsFlags, options: &str) -> io::Result<()> {
    Ok(mount(Some(kind), &*on_disk(path), Some(kind), flags | MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some(options))?)
}

fn failed(verb: &'static str, path: &str) -> impl Fn(io::Error) -> FileError {
    cannot(verb, Path::new(path))
}

/// Mounts a new /proc for the sandbox's pid namespace, and returns it.
pub(crate) fn show_own_processes() -> Result<File, InitError> {
    mount_new("proc", "/proc", MsFlags::MS_NOEXEC, "").map_err(InitError::MountProc)?;
    Ok(File::open("/proc").map_err(failed("open", "/proc"))?)
}

pub fn make(spec: &LaunchSpec) -> Result<(), InitError> {
    let LaunchSpec { files, overlays, runtime_files, .. } = spec;
    overlays.iter().try_for_each(|overlay| lay_over(overlay).map_err(failed("stage", &overlay.root)))?;
    let has_runtime_files = !runtime_files.is_empty();
    make_scratches(spec, has_runtime_files)?;
    if has_runtime_files {
        mount_runtime_files(spec).map_err(failed("fill", &runtime_directory(files)))?;
    }

    // Each source is copied before any is attached, while it still has the host's mount flags.
    let beneath_root = files.mounts.iter().filter(|(path, _)| *path != "/");
    let copies = beneath_root.map(|(path, mount)| Ok((path, source(path, *mount).map_err(failed("open", path))?)));
    let copies = copies.collect::<Result<Vec<_>, FileError>>()?;
    if !files.mount_at("/").writable {
        open_entry("/").and_then(|root| restrict(&root, libc::MOUNT_ATTR_RDONLY)).map_err(failed("protect", "/"))?;
    }
    for (path, copy) in copies {
        open_without_links(path).and_then(|onto| attach(&copy, &onto)).map_err(failed("mount on", path))?;
    }
    Ok(())
}

/// The layers are named by their descriptors, since a comma or a colon in a name would be read as more options.
fn lay_over(Overlay { root, upper, work }: &Overlay) -> io::Result<()> {
    let layers = [open_without_links(root)?, File::open(upper)?, File::open(work)?];
    let [lower, upper, work] = layers.each_ref().map(kernel::path_of);
    let options = format!("userxattr,lowerdir={lower},upperdir={upper},workdir={work}");
    mount_new("overlay", root, MsFlags::empty(), &options).map_err(|error| match error.raw_os_error() {
        Some(libc::EINVAL) => {
            io::Error::other("the kernel refuses the overlay, as it does if anything is mounted within")
        }
        _ => error,
    })
}

fn make_scratches(LaunchSpec { files, .. }: &LaunchSpec, has_runtime_files: bool) -> Result<(), FileError> {
    let take = |path: &String| open_without_links(path).and_then(|source| copy(&source)).map_err(failed("open", path));
    let mut carried: BTreeMap<_, _> =
        files.carried.iter().map(|path| Ok((path, take(path)?))).collect::<Result<_, FileError>>()?;
    let stores = files.scratches.iter().filter_map(|(path, scratch)| Some((path, scratch.store.as_ref()?)));
    let stores: BTreeMap<_, _> =
        stores.map(|(path, store)| Ok((path, take(store)?))).collect::<Result<_, FileError>>()?;
    for (path, scratch) in &files.scratches {
        if let Some(store) = stores.get(path) {
            open_without_links(path).and_then(|onto| attach(store, &onto)).map_err(failed("mount a cache on", path))?;
            continue;
        }
        let is_granted = files.landlock.keys().any(|rule| path::is_within(path, rule) || path::is_within(rule, path));
        if *path == files.shared_memory && !has_runtime_files && !is_granted && scratch.directories.is_empty() {
            continue;
        }
        let size = scratch.bytes.map(|bytes| format!(",size={bytes},nr_inodes={}", bytes / 1_024 + 1_024));
        let mut make = || {
            mount_new("tmpfs", path, MsFlags::empty(), &format!("mode=1777{}", size.as_deref().unwrap_or_default()))?;
            let mut directories = DirBuilder::new();
            directories.recursive(true).mode(0o777);
            for used in &scratch.directories {
                match carried.remove(used) {
                    Some(copy) if !copy.metadata()?.is_dir() => {
                        directories.create(on_disk(path::parent(used).unwrap_or(path)))?;
                        attach(&copy, &File::create_new(on_disk(used))?)?;
                    }
                    Some(copy) => {
                        directories.create(on_disk(used)).and_then(|()| attach(&copy, &open_without_links(used)?))?
                    }
                    None => directories.create(on_disk(used))?,
                }
            }
            Ok(())
        };
        make().map_err(failed("make a scratch directory at", path))?;
    }
    Ok(())
}

/// Mounts a read-only tmpfs with the runtime files.
fn mount_runtime_files(LaunchSpec { files, runtime_files, .. }: &LaunchSpec) -> io::Result<()> {
    let directory = runtime_directory(files);
    fs::create_dir(on_disk(&directory))?;
    mount_new("tmpfs", &directory, MsFlags::MS_NOEXEC, "mode=711")?;
    for (name, content) in runtime_files {
        fs::write(on_disk(&path::child(&directory, name)), content)?;
    }
    restrict(&open_entry(&directory)?, libc::MOUNT_ATTR_RDONLY)
}

fn source(path: &str, Mount { writable, executable }: Mount) -> io::Result<File> {
    let copy = copy(&open_without_links(path)?)?;
    let flags = [(!writable, libc::MOUNT_ATTR_RDONLY), (!executable, libc::MOUNT_ATTR_NOEXEC)];
    match flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum() {
        0 => Ok(copy),
        flags => restrict(&copy, flags).map(|()| copy),
    }
}
