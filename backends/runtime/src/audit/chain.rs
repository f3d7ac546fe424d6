//! Seals records, and checks their seals.

use std::io::{self, BufRead};

use serde::Deserialize;

use crate::system::sha256;

pub const VERSION: u32 = 1;
const SEAL: &str = ",\"hash\":\"";

/// The last record of a log. Kept elsewhere, it vouches for all up to there.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub seq: u64,
    pub hash: String,
}

impl Default for Head {
    fn default() -> Self {
        Self { seq: 0, hash: "0".repeat(64) }
    }
}

impl std::fmt::Display for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.seq, self.hash)
    }
}

impl std::str::FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (seq, hash) = text.trim().split_once(':').unwrap_or_default();
        let head =
            seq.parse().ok().filter(|_| hash.len() == 64).map(|seq| Self { seq, hash: hash.to_ascii_lowercase() });
        head.ok_or("expected NUMBER:HASH, as `polc audit head` prints it")
    }
}

pub struct Record<'a> {
    pub line: &'a str,
    pub head: Head,
    previous: String,
}

/// The line for a JSON object, and its hash.
pub fn seal(object: &str) -> (String, String) {
    let open = object.trim_end().strip_suffix('}').unwrap_or(object);
    let hash = sha256(open);
    (format!("{open}{SEAL}{hash}\"}}\n"), hash)
}

impl<'a> Record<'a> {
    /// Only if its own hash is right.
    pub fn parse(line: &'a [u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Link {
            polc_audit: u32,
            seq: u64,
            prev: String,
        }
        let line =
            str::from_utf8(line).map_err(|_| "it is not UTF-8 text")?.trim_start_matches('\u{feff}').trim_ascii_end();
        let (open, hash) =
            line.strip_suffix("\"}").and_then(|line| line.rsplit_once(SEAL)).ok_or("it is not a record")?;
        if sha256(open) != hash {
            return Err("it has been edited: its hash is wrong".to_owned());
        }
        match serde_json::from_str(line).map_err(|error| format!("it is not a record: {error}"))? {
            Link { polc_audit: VERSION, seq, prev } => {
                Ok(Self { line, head: Head { seq, hash: hash.to_owned() }, previous: prev })
            }
            Link { polc_audit, .. } => {
                Err(format!("this polc reads version {VERSION} of the log, not version {polc_audit}"))
            }
        }
    }
}

/// Whether a last line without its line break is the start of a record, as a writer that was killed leaves it. After a
/// power cut, zeros may stand for the rest.
pub fn is_torn(line: &[u8]) -> bool {
    let written = line.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let (line, has_zeros) = (&line[..written], written < line.len());
    let start = b"{\"polc_audit\":";
    let is_unfinished = serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err_and(|error| error.is_eof());
    (is_unfinished || has_zeros) && line.iter().zip(start).all(|(found, expected)| found == expected)
}

#[derive(Default)]
pub struct Verdict {
    /// The last record whose own hash is right.
    pub head: Head,
    /// The first few, each with its line.
    pub faults: Vec<(u64, String)>,
    pub is_torn: bool,
}

/// Checks a log, and visits each record whose own hash is right for as long as `visit` says to go on.
pub fn read(mut log: impl BufRead, mut visit: impl FnMut(&Record) -> bool) -> io::Result<Verdict> {
    const MOST_FAULTS: usize = 20;
    let (mut verdict, mut line, mut follows_fault) = (Verdict::default(), Vec::new(), false);
    for number in 1.. {
        line.clear();
        if log.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        verdict.is_torn = !line.ends_with(b"\n") && is_torn(&line);
        let (record, expected) = (Record::parse(&line), verdict.head.seq.saturating_add(1));
        let fault = match &record {
            Err(_) if verdict.is_torn => None,
            Err(why) => Some(why.clone()),
            Ok(_) if follows_fault => None,
            Ok(Record { head, .. }) if head.seq != expected => Some(format!(
                "record {} stands where {expected} should: records were removed, added or reordered",
                head.seq
            )),
            Ok(record) => (record.previous != verdict.head.hash)
                .then(|| "the record before it is not the one that it followed".to_owned()),
        };
        follows_fault = record.is_err();
        verdict.faults.extend(fault.filter(|_| verdict.faults.len() < MOST_FAULTS).map(|fault| (number, fault)));
        if let Ok(record) = record {
            verdict.head = record.head.clone();
            if !visit(&record) {
                break;
            }
        }
    }
    Ok(verdict)
}
