//! Path resolution on a caller's behalf, as path_resolution(7) describes it.
//!
//! Links are read here and spliced into the path. The kernel is only ever given paths with `RESOLVE_NO_SYMLINKS`, so
//! what it opens has the name that is decided, whatever is swapped meanwhile.

use std::os::fd::AsFd;

use polc_core::pattern::path;
use rustix::fs::{AtFlags, FileType, OFlags};
use rustix::io::Errno;

use super::answer::Result;
use super::caller::{At, Caller, Named};
use super::lookup::{Entry, Names, Object, in_process, is_planted, kind, read_link};
use crate::names::{encode_name, on_disk};

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;
pub enum Resolved {
    Entry(Entry),
    /// The open file behind a link in `/proc/PID/fd`.
    Descriptor(Object),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Follow {
    Always,
    /// As for `O_NOFOLLOW`.
    BeforeSlash,
    /// As for the calls that make or remove a name.
    Never,
}

impl Caller<'_> {
    pub(super) fn descriptor_link(number: i32) -> String {
        if number == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{number}") }
    }

    fn bad_descriptor(errno: Errno) -> Errno {
        if errno == Errno::NOENT { Errno::BADF } else { errno }
    }

    pub fn path(&self, at: At) -> Result<String> {
        self.text(at.path).map(encode_name)
    }

    /// The entry at a path, without following a link in the last component.
    pub fn entry(&self, directory: i32, path: &str) -> Result<Entry> {
        match self.resolve(directory, path, Follow::Never)? {
            Resolved::Entry(entry) => Ok(entry),
            Resolved::Descriptor(_) => Err(Errno::PERM),
        }
    }

    pub fn object(&self, named: Named) -> Result<Object> {
        let behind = |number| {
            let (anchors, link) = (&self.supervisor.anchors, Self::descriptor_link(number));
            anchors.object_behind(anchors.processes(), &format!("{}/{link}", self.thread)).map_err(Self::bad_descriptor)
        };
        match named {
            Named::Descriptor(..0) => Err(Errno::BADF),
            Named::Descriptor(number) => behind(number),
            Named::Path { at, follows, may_be_empty } => match self.path(at)? {
                path if path.is_empty() && may_be_empty => behind(at.directory),
                path => self.object_at(at.directory, &path, if follows { Follow::Always } else { Follow::BeforeSlash }),
            },
        }
    }

    pub(crate) fn object_at(&self, directory: i32, path: &str, follow: Follow) -> Result<Object> {
        match self.resolve(directory, path, follow)? {
            Resolved::Entry(entry) => entry.into_object(),
            Resolved::Descriptor(object) => Ok(object),
        }
    }

    pub fn resolve(&self, directory: i32, written: &str, follow: Follow) -> Result<Resolved> {
        let anchors = &self.supervisor.anchors;
        let mut whole = match written.chars().next() {
            None => return Err(Errno::NOENT),
            Some('/') => written.to_owned(),
            Some(_) => match self.link(&Self::descriptor_link(directory)).map_err(Self::bad_descriptor)? {
                start if start.starts_with('/') => path::child(&start, written),
                _ => return Err(Errno::NOTDIR),
            },
        };
        let mut aliases = Vec::new();
        for _ in 0..=MAX_LINKS {
            let trimmed = whole.trim_end_matches('/');
            let (above, leaf) = match trimmed.rsplit_once('/') {
                None | Some((_, "." | "..")) => (&*whole, "."),
                Some((above, leaf)) => (if above.is_empty() { "/" } else { above }, leaf),
            };
            let link_end = match anchors.open_directory(above, OFlags::PATH) {
                // If the link has gone by now, the next round sees what is there.
                Err(Errno::LOOP) => match anchors.first_link(above) {
                    Some(end) => end,
                    None => continue,
                },
                Err(errno) => return Err(errno),
                Ok(mut directory) => {
                    let real_above = path::join("/", above);
                    // Where `..` leads depends on where a directory is at that moment.
                    if above.contains("/..") {
                        directory = anchors.open_directory(&real_above, OFlags::PATH)?;
                    }
                    let real = if leaf == "." { real_above } else { path::child(&real_above, leaf) };
                    if anchors.is_supervisors(&directory, &real) {
                        return Err(Errno::ACCESS);
                    }
                    let found = match rustix::fs::statat(&directory, &*on_disk(leaf), AtFlags::SYMLINK_NOFOLLOW) {
                        Err(Errno::NOENT) => None,
                        found => Some(found?),
                    };
                    let has_slash = trimmed.len() < whole.len() && leaf != ".";
                    let follows = follow == Follow::Always || follow == Follow::BeforeSlash && has_slash;
                    let Some(link) = found.filter(|found| follows && kind(found) == FileType::Symlink) else {
                        let leaf = on_disk(&format!("{leaf}{}", if has_slash { "/" } else { "" })).into_owned();
                        return Ok(Resolved::Entry(Entry { directory, leaf, names: Names::of(real, aliases), found }));
                    };
                    if !has_slash
                        && in_process(&real).is_some_and(|(_, rest)| rest.starts_with("/fd/") || rest == "/exe")
                    {
                        return anchors.object_behind(directory.as_fd(), leaf).map(Resolved::Descriptor);
                    }
                    if is_planted(&directory, &link)? {
                        return Err(Errno::ACCESS);
                    }
                    trimmed.len()
                }
            };
            let (link, rest) = (path::join("/", &whole[..link_end]), &whole[link_end..]);
            if !rest.contains("/..") {
                aliases.push(path::join(&link, &format!(".{rest}")));
            }
            whole = match self.text_of_link(&link) {
                Ok(text) if text.starts_with('/') => format!("{text}{rest}"),
                Ok(text) => format!("{}{rest}", path::child(path::parent(&link).unwrap_or("/"), &text)),
                Err(Errno::INVAL | Errno::NOENT) => continue,
                Err(errno) => return Err(errno),
            };
        }
        Err(Errno::LOOP)
    }

    /// The target of a link. The kernel would resolve the first two links for the supervisor, not for the caller.
    fn text_of_link(&self, link: &str) -> Result<String> {
        match link {
            "/proc/self" => Ok(self.process()?.to_string()),
            "/proc/thread-self" => Ok(format!("{}/task/{}", self.process()?, self.thread)),
            _ => {
                let (from, path) = self.supervisor.anchors.locate(link);
                read_link(from, &path)
            }
        }
    }
}
