//! The bytes that a session has sent under each limit: in memory, or in a file that its gates share.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::monitor::ClockReading;
use crate::system::{FileError, cannot, locked};

const VERSION: u32 = 1;
/// A period is divided into this many slices. The bytes of one slice expire together.
const SLICES: u64 = 100;

/// A sliding-window counter. Times are in milliseconds, which in a file count from the Unix epoch.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Count {
    pub total: u64,
    /// The first and the last moment of each slice, with its bytes.
    slices: VecDeque<(u64, u64, u64)>,
}

impl Count {
    pub(crate) fn expire(&mut self, period: u64, now: u64) {
        while let Some((.., bytes)) = self.slices.pop_front_if(|(_, last, _)| now.saturating_sub(*last) >= period) {
            self.total = self.total.saturating_sub(bytes);
        }
    }

    pub fn add(&mut self, bytes: u64, period: Option<u64>, now: u64) {
        self.total = self.total.saturating_add(bytes);
        let Some(period) = period else { return };
        match self.slices.back_mut().filter(|(first, ..)| now.saturating_sub(*first) < period / SLICES) {
            Some((_, last, sum)) => (*last, *sum) = (now.max(*last), sum.saturating_add(bytes)),
            None => self.slices.push_back((now, now, bytes)),
        }
    }
}

pub type Counts = BTreeMap<String, Count>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    polc_bytes: u32,
    limits: Counts,
    /// When the counts were saved, so that a jump of the clock since then can be undone.
    clock: ClockReading,
}

pub enum Store {
    /// Times count from this start, by the monotonic clock.
    Memory(Instant, Mutex<Counts>),
    File(PathBuf),
}

impl Store {
    /// Runs `work` on the counts and the present time, locked against other gates. With `saves`, the counts are saved
    /// if it succeeds.
    pub fn update<E: From<FileError>>(
        &self,
        saves: bool,
        work: impl FnOnce(&mut Counts, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let path = match self {
            Self::Memory(start, counts) => return work(&mut locked(counts), start.elapsed().as_millis() as u64),
            Self::File(path) => path,
        };
        let (file, length, mut stored) = read(path).map_err(cannot("read the session's byte counts in", path))?;
        stored.clock = ClockReading::now().after(&stored.clock);
        work(&mut stored.limits, stored.clock.steady_time())?;
        if !saves {
            return Ok(());
        }
        let write = || {
            let mut text = serde_json::to_vec(&stored)?;
            // One write replaces all of the old text, so a kill cannot leave a part of it.
            text.resize(text.len().max(length), b' ');
            file.write_all_at(&text, 0)
        };
        Ok(write().map_err(cannot("write", path))?)
    }
}

/// The locked file, its length and its counts.
fn read(path: &Path) -> io::Result<(File, usize, Stored)> {
    let mut file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
    file.lock()?;
    let mut text = Vec::new();
    if file.read_to_end(&mut text)? == 0 {
        return Ok((file, 0, Stored { polc_bytes: VERSION, limits: Counts::new(), clock: ClockReading::now() }));
    }
    match serde_json::from_slice(&text) {
        Ok(stored @ Stored { polc_bytes: VERSION, .. }) => Ok((file, text.len(), stored)),
        _ => Err(io::Error::other("it is damaged or of a later version; remove it to count from zero")),
    }
}
