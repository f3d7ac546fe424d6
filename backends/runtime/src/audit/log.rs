//! Appends to a log that other processes may append to as well.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use polc_lang::text;
use polc_lang::value::Value as Moment;
use serde::Serialize;
use serde_json::Value;

use super::chain::{self, Head, Record, VERSION};
use crate::monitor::Loaded;
use crate::monitor::journal::append;
use crate::system::{self, cannot};

pub struct Log {
    pub path: PathBuf,
    /// Whether each record reaches the disk itself before the answer.
    pub syncs: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    polc_audit: u32,
    seq: u64,
    time: String,
    kind: &'a str,
    policy: &'a str,
    #[serde(flatten)]
    details: Value,
    prev: &'a str,
}

impl Log {
    /// `details` is an object. Its secrets are taken out, and so are its keys that have no value.
    pub fn append(&self, kind: &str, loaded: &Loaded, mut details: Value) -> Result<(), String> {
        details.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let details = loaded.redactor.scrubbed(details);
        let write = || {
            // Opened anew each time, so that a log which was moved away is followed by a new one.
            let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&self.path)?;
            file.lock()?;
            let (Head { seq, hash }, is_open) = head(&file)?;
            let (time, policy) = (Moment::Time(system::now()).to_string(), &loaded.digest);
            let line =
                Line { polc_audit: VERSION, seq: seq.saturating_add(1), time, kind, policy, details, prev: &hash };
            let (line, _) = chain::seal(&text::json(&line, false));
            append(&file, [if is_open { "\n" } else { "" }, &line].concat().as_bytes(), self.syncs).map(drop)
        };
        write().map_err(cannot("write the audit log", &self.path))
    }
}

/// The last record, and whether it lacks its line break. One that a killed writer left unfinished is dropped.
fn head(file: &File) -> io::Result<(Head, bool)> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (length, mut size) = (metadata.len(), 2_048);
    loop {
        let start = length.saturating_sub(size);
        let mut tail = vec![0; (length - start) as usize];
        file.read_exact_at(&mut tail, start)?;
        let from = match tail.trim_ascii_end().iter().rposition(|byte| *byte == b'\n') {
            None if start > 0 => {
                size *= 8;
                continue;
            }
            before => before.map_or(0, |before| before + 1),
        };
        let (last, is_open) = (&tail[from..], !tail.ends_with(b"\n"));
        return match Record::parse(last) {
            Ok(record) => Ok((record.head, is_open)),
            Err(_) if last.trim_ascii().is_empty() => Ok((Head::default(), false)),
            Err(_) if is_open && chain::is_torn(last) => file.set_len(start + from as u64).and_then(|()| head(file)),
            Err(why) => Err(io::Error::other(format!("its last line cannot be continued, since {why}"))),
        };
    }
}
