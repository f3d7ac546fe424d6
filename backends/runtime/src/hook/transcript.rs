//! Finds out whether a command of Codex failed. The hook is given only the output, and the status is in the transcript.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, Instant};

use memchr::memmem;
use serde::Deserialize;

/// Codex writes the transcript in the background, so the record may come just after the hook starts.
const TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How much of the transcript's end is searched, at first and on a second try. The record holds the command's output,
/// and so may be long.
const TAIL_BYTES: [u64; 2] = [256 << 10, 32 << 20];

#[derive(Deserialize)]
struct Record {
    payload: Payload,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Payload {
    ItemCompleted { item: Item },
}

#[derive(Deserialize)]
struct Item {
    id: String,
    status: String,
}

/// `None` if the transcript does not say.
pub fn has_failed(transcript: &Path, call: &str) -> Option<bool> {
    let deadline = Instant::now() + TIMEOUT;
    while transcript.is_file() {
        let found = TAIL_BYTES.into_iter().find_map(|bytes| find(&tail(transcript, bytes)?, call));
        if found.is_some() || Instant::now() > deadline {
            return found.map(|item| item.status != "completed");
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    None
}

fn tail(path: &Path, most: u64) -> Option<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    let start = file.metadata().ok()?.len().saturating_sub(most);
    file.seek(SeekFrom::Start(start)).and_then(|_| file.take(most).read_to_end(&mut bytes)).ok()?;
    Some(bytes)
}

fn find(text: &[u8], call: &str) -> Option<Item> {
    let lines = text.rsplit(|byte| *byte == b'\n').filter(|line| memmem::find(line, call.as_bytes()).is_some());
    let records = lines.filter_map(|line| serde_json::from_slice(line).ok());
    records.map(|Record { payload: Payload::ItemCompleted { item } }| item).find(|item| item.id == call)
}
