//! Where the entries of sessions are kept: one JSON object a line, written before the answer is given.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::session::{Entered, Entry};
use crate::system::{self, cannot, create_directory, sha256};

const VERSION: u32 = 1;

pub enum Store {
    /// The policy never changes, and nothing survives.
    Nowhere,
    /// A file without a name, for all sessions. It serves a reload, and ends with the process.
    Scratch(File),
    /// A file for each session, which processes share under a lock.
    Directory { path: PathBuf, syncs: bool },
}

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    polc_session: u32,
    session: std::borrow::Cow<'a, str>,
}

/// One session's entries. No other process adds to them while this lives.
pub struct Journal<'a> {
    store: &'a Store,
    session: &'a str,
    locked: Option<(File, PathBuf)>,
}

impl Store {
    pub fn scratch() -> Result<Self, String> {
        tempfile::tempfile().map(Self::Scratch).map_err(cannot("create a file in", &std::env::temp_dir()))
    }

    pub fn directory(state: &Path, syncs: bool) -> Result<Self, String> {
        let path = state.join("sessions");
        create_directory(&path, 0o700).map(|()| Self::Directory { path, syncs })
    }

    pub(super) fn open<'a>(&'a self, session: &'a str) -> Result<Journal<'a>, String> {
        let Self::Directory { path, .. } = self else { return Ok(Journal { store: self, session, locked: None }) };
        let path = path.join(sha256(session) + ".jsonl");
        let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path);
        let file = file.and_then(|file| file.lock().map(|()| file)).map_err(cannot("open", &path))?;
        Ok(Journal { store: self, session, locked: Some((file, path)) })
    }

    /// Each entry of a scratch file, with its session.
    pub(super) fn scratch_entries(
        &self,
        mut visit: impl FnMut(String, Entry) -> Result<(), String>,
    ) -> Result<(), String> {
        let Self::Scratch(file) = self else { return Ok(()) };
        let parse = |line: &[u8], _| {
            serde_json::from_slice(line).map_err(|error| error.to_string()).and_then(|(name, entry)| visit(name, entry))
        };
        lines(file, 0, parse).map(drop)
    }
}

/// Visits each whole line with the offset of its start, and gives the offset after the last.
fn lines(
    mut file: &File,
    mut offset: u64,
    mut visit: impl FnMut(&[u8], u64) -> Result<(), String>,
) -> Result<u64, String> {
    file.seek(SeekFrom::Start(offset)).map_err(|error| error.to_string())?;
    let (mut reader, mut line) = (BufReader::new(file), Vec::new());
    loop {
        line.clear();
        reader.read_until(b'\n', &mut line).map_err(|error| error.to_string())?;
        if !line.ends_with(b"\n") {
            return Ok(offset);
        }
        visit(&line, offset)?;
        offset += line.len() as u64;
    }
}

fn append(mut file: &File, line: &[u8], syncs: bool) -> io::Result<u64> {
    let length = file.seek(SeekFrom::End(0))?;
    system::append(file, length, line, syncs)
}

/// A line break within JSON is only ever a blank.
fn line(value: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string(value).expect("polc's own types have only string keys").replace('\n', " ") + "\n").into()
}

impl Journal<'_> {
    pub fn path(&self) -> Option<&Path> {
        self.locked.as_ref().map(|(_, path)| &**path)
    }

    /// Visits the entries that others have added since an offset, and gives the new one.
    pub fn read(&self, offset: u64, mut visit: impl FnMut(Entry) -> Result<(), String>) -> Result<u64, String> {
        let Some((file, path)) = &self.locked else { return Ok(offset) };
        let length = file.metadata().map_err(cannot("read", path))?.len();
        if length == offset {
            return Ok(offset);
        }
        let parse = |line: &[u8], offset: u64| match offset {
            0 => match serde_json::from_slice(line).map_err(|error| error.to_string())? {
                Header { polc_session: VERSION, .. } => Ok(()),
                Header { polc_session, .. } => {
                    Err(format!("this polc reads version {VERSION} of it, not version {polc_session}"))
                }
            },
            _ => visit(
                serde_json::from_slice(line)
                    .map_err(|error| format!("the line at byte {offset} is damaged: {error}"))?,
            ),
        };
        let end = if length < offset { Err("it has been cut short".to_owned()) } else { lines(file, offset, parse) };
        let end = end.map_err(|why| cannot("restore the session from", path)(io::Error::other(why)))?;
        // Whoever wrote part of a line was killed before it could answer.
        if end < length {
            file.set_len(end).map_err(cannot("repair", path))?;
        }
        Ok(end)
    }

    /// Every event of the session so far.
    pub fn events(&self, mut visit: impl FnMut(Entered)) -> Result<(), String> {
        let mut visit = |entry| {
            if let Entry::Event(entered) = entry {
                visit(entered);
            }
            Ok(())
        };
        self.store.scratch_entries(|name, entry| if name == self.session { visit(entry) } else { Ok(()) })?;
        self.read(0, visit).map(drop)
    }

    /// Moves the offset past what it has written.
    pub fn write(&self, entry: &Entry<impl Serialize>, offset: &mut u64) -> Result<(), String> {
        match (self.store, &self.locked) {
            (Store::Directory { syncs, .. }, Some((file, path))) => {
                let header =
                    (*offset == 0).then(|| line(&Header { polc_session: VERSION, session: self.session.into() }));
                let bytes = [header.unwrap_or_default(), line(entry)].concat();
                *offset = append(file, &bytes, *syncs).map_err(cannot("write", path))?;
            }
            (Store::Scratch(file), _) => {
                append(file, &line(&(self.session, entry)), false)
                    .map_err(cannot("write a file in", &std::env::temp_dir()))?;
            }
            _ => {}
        }
        Ok(())
    }
}
